package main

import (
	"fmt"

	"github.com/gaojian/gaojian/idgen"
)

type bvidCmd struct {
	output
	IDs []string `arg:"" name:"id" help:"Aids or bvids."`
}

func (c *bvidCmd) Run(e *env) error {
	for _, id := range c.IDs {
		aid, err := idgen.Parse(id)
		if err != nil {
			return fmt.Errorf("%q: %w", id, err)
		}
		if !c.JSON {
			e.printf("%d\t%s\n", aid, aid.BVID())
		} else if err := e.printJSON(map[string]string{"aid": aid.String(), "bvid": aid.BVID()}); err != nil {
			return err
		}
	}
	return nil
}
