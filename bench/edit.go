package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

func init() {
	register(scenario{name: "edit-hot", unit: "edits/s", target: 5, prepare: prepareHotEdits})
}

func prepareHotEdits(ctx context.Context, r *run) (ours, baseline side) {
	g, conventional := r.startGaojian(ctx, setup{NoProjectors: true}), r.startBaseline(ctx)
	return hotEdits(ctx, r, g.process), hotEdits(ctx, r, conventional)
}

// hotEdits retitles a few archives. Their versions must add up afterwards, so that no edit is lost or idle.
func hotEdits(ctx context.Context, r *run, s *process) side {
	var hot [16]*apiv1.Archive
	for i := range hot {
		hot[i] = must(s.submit(ctx)).GetArchive()
	}
	var edits [len(hot)]atomic.Int64
	retitle := func(ctx context.Context, i int) (*apiv1.ArchiveChange, error) {
		id := r.requestID()
		edits[i].Add(1)
		return s.archives().EditArchive(s.asCreator(ctx, hot[i].GetMid()), &apiv1.EditArchiveRequest{
			Id: hot[i].GetBvid(), RequestId: id,
			Changes:    &apiv1.ArchiveChanges{Title: hot[i].GetTitle() + id},
			UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"title"}},
		})
	}
	r.afterwards(func() {
		for i, first := range hot {
			last := must(retitle(ctx, i))
			if made := last.GetArchive().GetVersion() - first.GetVersion(); made != edits[i].Load() {
				ok(fmt.Errorf("%s made %d versions of %d edits", s.program, made, edits[i].Load()))
			}
		}
	})
	return r.saturate(s, 256, func(ctx context.Context, random *rand.Rand) error {
		_, err := retitle(ctx, random.IntN(len(hot)))
		return err
	})
}
