package main

import (
	"fmt"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// maxDifferences bounds the differences that verify keeps and prints.
const maxDifferences = 1000

type legacyVerifyCmd struct{ adoption }

func (c *legacyVerifyCmd) Run(e *env) error {
	all, differing := new(apiv1.VerifyAdoptionResponse), 0
	var stopped string
	bar := e.progress(-1, "comparing")
	err := c.call(e, func(client apiv1.LegacyServiceClient) error {
		for req := new(apiv1.VerifyAdoptionRequest); ; {
			page, err := retrying(e, client.VerifyAdoption, req)
			if err != nil {
				return err
			}
			all.Compared, all.Waived, all.Busy = all.GetCompared()+page.GetCompared(), all.GetWaived()+page.GetWaived(), all.GetBusy()+page.GetBusy()
			differing += len(page.GetDifferences())
			all.Differences = append(all.Differences, page.GetDifferences()...)[:min(differing, maxDifferences)]
			_ = bar.Set64(all.GetCompared())
			if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
				a, err := retrying(e, client.GetAdoption, new(apiv1.GetAdoptionRequest))
				stopped = a.GetStopped()
				return err
			}
		}
	})
	_ = bar.Close()
	switch {
	case err != nil:
	case c.JSON:
		err = e.printJSON(all)
	default:
		for _, d := range all.GetDifferences() {
			e.printf("%d %s\n", d.GetAid(), describeDifference(d))
		}
		e.printf("Compared %d archives: %d differ, %d are waived, and %d changed too often to tell.\n", all.GetCompared(), differing, all.GetWaived(), all.GetBusy())
	}
	switch {
	case err != nil:
		return err
	case stopped != "":
		return fmt.Errorf("the adoption has stopped: %s", stopped)
	case differing > 0:
		return errReported
	}
	return nil
}

func describeDifference(d *apiv1.LegacyDifference) string {
	switch {
	case !d.GetHere():
		return "is only in legacy"
	case !d.GetInLegacy():
		return "is only here"
	}
	return "differs in " + strings.Join(d.GetFields(), ", ")
}

type legacyProblemsCmd struct{ adoption }

func (c *legacyProblemsCmd) Run(e *env) error {
	return c.call(e, func(client apiv1.LegacyServiceClient) error {
		for req := new(apiv1.ListLegacyProblemsRequest); ; {
			page, err := retrying(e, client.ListLegacyProblems, req)
			if err != nil {
				return err
			}
			for _, p := range page.GetProblems() {
				if err := c.print(e, p); err != nil {
					return err
				}
			}
			if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
				return nil
			}
		}
	})
}

func (c *legacyProblemsCmd) print(e *env, p *apiv1.LegacyProblem) error {
	if c.JSON {
		return e.printJSON(p)
	}
	name := fmt.Sprint(p.GetAid())
	if p.GetWaived() {
		name += " (waived)"
	}
	e.printf("%s: %s\n", name, printable(p.GetCause()))
	return nil
}
