package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
)

const servedFile = "store.json"

// servedStore is what a data directory remembers of the store that it last served.
type servedStore struct {
	ID      control.StoreID `json:"id"`
	Lineage control.Lineage `json:"lineage"`
	Place   string          `json:"place"` // only for messages, since a store can move; it has no password
}

// openControl opens the control database, unless the data directory belongs to another store. So a forgotten
// or mistyped --store is refused, while a store that has moved, failed over or been restored is not.
func (in *Instance) openControl(ctx context.Context) (*control.Control, error) {
	before, err := in.readServed()
	if err != nil {
		return nil, err
	}
	config, open := in.Config.Control(in.Config.DataDir), control.Open
	if before.ID != "" || in.hasDataFile("directory.id") || in.hasDataFile("site.db") { // A directory of format 1 has only these files.
		open = control.OpenExisting
	}
	ctl, err := open(ctx, config)
	if errors.Is(err, control.ErrNoStore) {
		return nil, in.refuseStore(before, fmt.Sprintf("there is no store at %s", config.URL))
	} else if err != nil {
		return nil, err
	}

	now := servedStore{ID: ctl.ID(), Place: config.URL.String()}
	now.Lineage, err = ctl.Lineage(ctx)
	switch {
	case err != nil:
	case before.ID != "" && before.ID != now.ID && before.Lineage != now.Lineage:
		err = in.refuseStore(before, fmt.Sprintf("%s is another store", config.URL))
	case before != now:
		err = in.writeServed(now)
	}
	if err != nil {
		return nil, errors.Join(err, ctl.Close())
	}
	in.addTask("lineage", func(ctx context.Context) error { return in.followLineage(ctx, ctl, now) })
	return ctl, nil
}

// followLineage records the lineage that a restore gives the store while this instance runs.
// Every restore turns purges off, so that switch tells it when to look.
func (in *Instance) followLineage(ctx context.Context, ctl *control.Control, served servedStore) error {
	return ctl.Switches().While(ctx, func(s *control.Switches) bool { return s.On(control.PurgesOff) }, func(ctx context.Context) error {
		lineage, err := ctl.Lineage(ctx)
		if err == nil && lineage != served.Lineage {
			served.Lineage = lineage
			err = in.writeServed(served)
		}
		if err != nil && ctx.Err() == nil {
			in.Log.Warn("the data directory learns of a restore only at the next start", "error", err)
		}
		<-ctx.Done()
		return nil
	})
}

func (in *Instance) refuseStore(before servedStore, found string) error {
	served := "a store or a second site"
	if before.ID != "" {
		served = "the store at " + before.Place
	}
	return fault.New(fault.Precondition, "OTHER_STORE",
		"the data directory %s has served %s, and %s; give the --store or --home that it had, restore that store first, or give another store a new --data directory",
		in.Config.DataDir, served, found)
}

func (in *Instance) hasDataFile(name string) bool {
	_, err := os.Stat(in.dataFile(name))
	return err == nil
}

func (in *Instance) readServed() (served servedStore, err error) {
	text, err := os.ReadFile(in.dataFile(servedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return served, nil
	} else if err != nil {
		return served, err
	}
	if err := json.Unmarshal(text, &served); err != nil {
		return served, fmt.Errorf("%s is damaged; check --store, and then delete the file: %w", in.dataFile(servedFile), err)
	}
	return served, nil
}

func (in *Instance) writeServed(served servedStore) error {
	text, err := json.Marshal(served)
	if err != nil {
		return err
	}
	return auth.ReplaceFile(in.dataFile(servedFile), text)
}
