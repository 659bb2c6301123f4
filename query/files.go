package query

import (
	"context"
	"errors"
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// ErrNoFile is the answer for a file that does not exist, or that the caller may not read.
var ErrNoFile = fault.New(fault.NotFound, "FILE_NOT_FOUND", "there is no such file")

// CheckFile fails unless an archive is public and its public view has the URL.
func (v *Viewers) CheckFile(ctx context.Context, aid idgen.AID, url string) error {
	found, err := v.get(ctx, aid)
	if err != nil || found[0].GetCoverUrl() == url {
		return err
	}
	for _, part := range found[0].GetParts() {
		if slices.ContainsFunc(part.GetMedia(), func(m *apiv1.Media) bool { return m.GetUrl() == url }) {
			return nil
		}
	}
	return ErrNoFile
}

// withRun is Get for one who needs the archive's tasks.
func (q *Archives) withRun(ctx context.Context, owner idgen.MID, aid idgen.AID) (*archive.Archive, eventlog.Time, error) {
	record, head, err := command.Archives(q.shardOf(aid)).Record(ctx, aid)
	if err != nil {
		return nil, 0, err
	}
	a, err := archive.Kind.Load(aid, record.Snapshot, record.Texts)
	if err == nil && absentTo(owner, a.State) {
		err = archive.ErrNotFound
	}
	return a, head.Now, err
}

// FileReader is who asks for a file that viewers may not get.
type FileReader struct {
	Owner  idgen.MID // unless zero, it may read only that creator's files
	Worker bool      // it may read only the files of archives with a task under way
}

// CheckFile fails unless the archive's live or pending revision has a file at the URL, and the reader may have it.
func (q *Archives) CheckFile(ctx context.Context, reader FileReader, aid idgen.AID, url string) error {
	a, _, err := q.withRun(ctx, reader.Owner, aid)
	if errors.Is(err, archive.ErrNotFound) {
		return ErrNoFile
	} else if err != nil {
		return err
	}
	if reader.Worker && !slices.ContainsFunc(a.Run.GetTasks(), func(task *storedpb.Task) bool { return task.GetStatus() == flow.Running }) {
		return ErrNoFile
	}
	for file := range a.Files() {
		if a.URLOf(file) == url {
			return nil
		}
	}
	return ErrNoFile
}

// CreatorOfTask returns whose archive a task is for, if the task's lease is in force.
func (q *Archives) CreatorOfTask(ctx context.Context, aid idgen.AID, lease eventlog.Version) (idgen.MID, error) {
	a, now, err := q.withRun(ctx, 0, aid)
	switch {
	case err != nil && !errors.Is(err, archive.ErrNotFound):
		return 0, err
	case err != nil || flow.Leased(a.Run, lease, now) == nil:
		return 0, archive.ErrLeaseEnded
	}
	return a.MID(), nil
}

// PublicParts returns the parts of an archive's live revision, with their files, if viewers may see it.
func (q *Archives) PublicParts(ctx context.Context, aid idgen.AID) ([]*apiv1.Part, error) {
	a, _, err := q.Get(ctx, 0, aid)
	if err != nil {
		return nil, err
	} else if a.Shown() == 0 {
		return nil, archive.ErrNotFound
	}
	return a.ContentView(a.LiveContent).GetParts(), nil
}
