// Package timings_test times what creators, viewers and staff do, at a usual size and at ten times that:
//
//	go test ./server/timings -run '^$' -bench . -benchtime 1x
//
// Every run draws new text. GAOJIAN_TIMINGS keeps only the rows whose names hold it.
package timings_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// size is the usual one times a scale.
type size struct{ archives, history, parts, batch, waiting, fileMiB int }

func sizeAt(scale int) size {
	return size{archives: 1000 * scale, history: 100 * scale, parts: 20 * scale, batch: 10 * scale, waiting: 50 * scale, fileMiB: 10 * scale}
}

// row is one thing to time. Its set-up is not timed, and returns what is.
type row struct {
	name  string
	setUp func() func()
}

// median times a row until it has enough tries, or has had its time.
func (r row) median() time.Duration {
	var tries []time.Duration
	for began := time.Now(); len(tries) < 15 && (len(tries) < 2 || time.Since(began) < 100*time.Millisecond); {
		work := r.setUp()
		start := time.Now()
		work()
		tries = append(tries, time.Since(start))
	}
	slices.Sort(tries)
	return tries[(len(tries)-1)/2]
}

func BenchmarkTable(b *testing.B) {
	var names []string
	times := map[string][]float64{}
	for _, scale := range []int{1, 10} {
		w := newWorld(b, sizeAt(scale))
		for _, rows := range []func() []row{w.pages, w.commands, w.calls, w.transfers} {
			for _, r := range slices.DeleteFunc(rows(), func(r row) bool { return !strings.Contains(r.name, os.Getenv("GAOJIAN_TIMINGS")) }) {
				times[r.name] = append(times[r.name], r.median().Seconds()*1000)
				if scale == 1 {
					names = append(names, r.name)
				}
			}
		}
		w.Stop()
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Median ms on SQLite, at %+v\n\tusual\t×10\tratio\n", sizeAt(1))
	for _, name := range names {
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.1f\n", name, times[name][0], times[name][1], times[name][1]/times[name][0])
	}
	_ = table.Flush() // It is standard output.
}
