package alarm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// failurePatience is longer than the pause of a shard's move or a reconnection.
const failurePatience = 5 * time.Second

// Failures knows which of some loops that try again for ever are getting nowhere. The zero value knows of none.
type Failures struct {
	mu      sync.Mutex
	failing map[string]failure // by the loop's name
}

type failure struct {
	since time.Time
	last  error
}

// Note records the outcome of a loop's try. A loop that ends notes nil.
func (f *Failures) Note(loop string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		delete(f.failing, loop)
		return
	}
	if f.failing == nil {
		f.failing = map[string]failure{}
	}
	since := time.Now()
	if earlier, ok := f.failing[loop]; ok {
		since = earlier.since
	}
	f.failing[loop] = failure{since: since, last: err}
}

// Probe is a Probe that names the loops whose every try has failed for some seconds.
func (f *Failures) Probe(context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var stopped []error
	for _, loop := range slices.Sorted(maps.Keys(f.failing)) {
		if failure := f.failing[loop]; time.Since(failure.since) > failurePatience {
			stopped = append(stopped, fmt.Errorf("%s keeps failing: %w", loop, failure.last))
		}
	}
	return errors.Join(stopped...)
}
