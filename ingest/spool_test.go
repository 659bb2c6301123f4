package ingest_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/ingest/rowfile"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestSpool(t *testing.T) {
	row := func(aid, mid int64, title string) rowfile.Row {
		return rowfile.Row{Archive: &apiv1.ImportRow{Aid: aid, Mid: mid, Title: title}}
	}
	for name, test := range map[string]struct {
		rows    []rowfile.Row
		want    string
		ordered bool
	}{
		"no rows":                 {nil, "", false},
		"the last counts":         {[]rowfile.Row{row(1, 7, "a"), row(2, 7, "b"), row(1, 7, "c"), row(1, 7, "d")}, "(a) b (c) d ", false},
		"derived aids":            {[]rowfile.Row{row(0, 7, "a"), row(0, 7, "b"), row(0, 7, "a")}, "(a) b a ", false},
		"invalid rows stay":       {[]rowfile.Row{row(1, 7, ""), row(1, 7, "a"), row(1, 7, "")}, " a  ", false},
		"bad rows keep the cause": {[]rowfile.Row{row(1, 7, "a"), {Err: errors.New("torn")}, row(1, 7, "b")}, "(a) torn! b ", false},
		"two creators, one aid":   {[]rowfile.Row{row(1, 7, "a"), row(1, 8, "b")}, "a b ", true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("TMPDIR", dir)
			for i := range test.rows {
				test.rows[i].Line = i + 1
			}
			spool, err := ingest.NewSpool(t.Context(), slices.Values(test.rows))
			testenv.OK(t, err)
			got, line := "", 0
			testenv.OK(t, spool.Each(t.Context(), func(r ingest.Row) error {
				line++
				testenv.Equal(t, "line", r.Line, line)
				switch {
				case r.Err != nil:
					got += fmt.Sprintf("%v! ", r.Err)
				case r.Superseded:
					got += "(" + r.Archive.GetTitle() + ") "
				default:
					got += r.Archive.GetTitle() + " "
				}
				return nil
			}))
			testenv.Equal(t, "rows", got, test.want)
			testenv.Equal(t, "ordered", spool.Ordered(), test.ordered)

			testenv.OK(t, spool.Close())
			left, err := os.ReadDir(dir)
			testenv.OK(t, err)
			testenv.Equal(t, "files left", len(left), 0)
		})
	}
}
