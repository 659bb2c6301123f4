package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

const settingsPoll = 500 * time.Millisecond

// currentFlows is the flows that new revisions take.
type currentFlows struct {
	atomic.Pointer[flow.Set]

	reading sync.Mutex    // keeps an older reading from replacing a newer
	text    control.Flows // that they were parsed from
}

// Has reports whether any flow has a step of that name.
func (f *currentFlows) Has(step string) bool { return f.Load().Has(step) }

func parseFlows(text control.Flows) (flow.Set, error) {
	if text == "" {
		return flow.Set{}, nil
	}
	return flow.Parse([]byte(text))
}

// StoredFlows returns the text of the store's flows, and has new revisions take them.
func (s *Service) StoredFlows(ctx context.Context) (control.Flows, error) {
	s.flows.reading.Lock()
	defer s.flows.reading.Unlock()
	text, err := s.store.Control().Flows(ctx)
	if err != nil || text == nil || *text == s.flows.text {
		return s.flows.text, err
	}
	flows, err := parseFlows(*text)
	if err != nil {
		return "", fmt.Errorf("read the store's flows: %w", err)
	}
	s.flows.text = *text
	s.flows.Store(&flows)
	return *text, nil
}

// SetFlows replaces the store's flows. This instance obeys at once, and the others within a second.
func (s *Service) SetFlows(ctx context.Context, text control.Flows) error {
	if _, err := parseFlows(text); err != nil {
		return fault.BadField("yaml", "is not valid: %v", err)
	}
	if err := s.store.Control().SetFlows(ctx, text); err != nil {
		return err
	}
	_, err := s.StoredFlows(ctx)
	return err
}

// ErrOtherFlows refuses flows that differ from those of the store.
var ErrOtherFlows = fault.New(fault.Precondition, "OTHER_FLOWS",
	"the store has other flows; start without --flows to use those, and change them for every instance with `gaojian flows set FILE`")

// ExpectFlows gives flows to a store that was never given any, and otherwise makes sure that they are the store's.
func (s *Service) ExpectFlows(ctx context.Context, text control.Flows) error {
	expected, err := flow.Parse([]byte(text))
	if err != nil {
		return err
	}
	if err := s.store.Control().OfferFlows(ctx, text); err != nil {
		return err
	}
	if _, err := s.StoredFlows(ctx); err != nil {
		return err
	}
	if !s.flows.Load().Equal(expected) {
		return ErrOtherFlows
	}
	return nil
}

// FollowSettings takes up changes to the store's flows and categories until ctx ends. It keeps the last ones through an outage.
func (s *Service) FollowSettings(ctx context.Context, log *slog.Logger) error {
	outage := retry.Outage{
		Log: log, Level: slog.LevelWarn,
		Began: "changes to the flows and categories cannot be followed", Ended: "changes to the flows and categories are followed again",
	}
	for retry.Sleep(ctx, settingsPoll) == nil {
		_, err := s.StoredFlows(ctx)
		outage.Note(ctx, errors.Join(err, s.categories.Refresh(ctx)))
	}
	return nil
}
