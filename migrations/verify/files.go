package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/diff"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/projections"
)

const (
	filePage     = 1000
	subjectMedia = "media"
	// listPatience is well within a call's, so that a store which hangs is a finding.
	listPatience = 30 * time.Second
)

// WithMedia returns a verifier that also compares the uploads with the files in a place.
func (v *Verifier) WithMedia(place *media.Place) *Verifier {
	with := *v
	with.media = place
	return &with
}

// files compares a page of the uploads that follow an id with the media store, and returns the last id that the page covers.
// It repairs nothing: a file that no upload accounts for may be the only copy of one whose stream was lost.
func (c *check) files(ctx context.Context, after media.ID) (media.ID, error) {
	if used, err := c.media.Used(ctx); err != nil || !used {
		return media.MaxID, err
	}
	var files []media.Object
	err := c.media.Check(ctx)
	if err == nil {
		listing, cancel := context.WithTimeout(ctx, listPatience)
		defer cancel()
		files, err = c.media.List(listing, after, filePage)
	}
	if err != nil {
		c.report(subjectMedia, 0, apiv1.Problem_PROBLEM_STALLED, "the files were not checked: "+err.Error())
		return media.MaxID, ctx.Err()
	}
	through := media.MaxID
	if len(files) == filePage {
		through = files[filePage-1].ID
	}

	var uploads []*upload.State
	for _, shard := range c.store.Shards() {
		page, err := command.UploadsOn(shard).PageAfter(ctx, after, filePage)
		if err != nil {
			return 0, err
		}
		through = min(through, page.Through)
		for _, record := range page.Records {
			if u, damage := upload.Kind.Decode(record.ID, record.Snapshot); damage == nil { // An earlier page has reported any damage.
				uploads = append(uploads, u)
			}
		}
	}
	slices.SortFunc(uploads, func(a, b *upload.State) int { return cmp.Compare(a.ID, b.ID) })

	for u, file := range diff.Pairs(uploads, func(u *upload.State) media.ID { return u.ID }, files, func(o media.Object) media.ID { return o.ID }) {
		pair := filePair{file: file}
		if u != nil {
			pair.upload, pair.id = *u, (*u).ID
		} else {
			pair.id = file.ID
		}
		if pair.id > through {
			break
		}
		if file != nil {
			c.Files++
		}
		if problem, _ := pair.problem(); problem != apiv1.Problem_PROBLEM_UNSPECIFIED {
			if err := c.recheckFile(ctx, pair); err != nil {
				return 0, err
			}
		}
	}
	return through, nil
}

// filePair is what the shards and the media store have of one upload. Either may be nil.
type filePair struct {
	id     media.ID
	upload *upload.State
	file   *media.Object
}

func (p filePair) problem() (apiv1.Problem, string) {
	switch {
	case p.upload == nil || p.upload.Removed():
		if p.file != nil {
			return apiv1.Problem_PROBLEM_EXTRA, "no upload accounts for the file; after a restore an archive may still use it, and otherwise it can be deleted"
		}
	case !p.upload.Finished() || p.upload.Ended():
	case p.file == nil:
		return apiv1.Problem_PROBLEM_MISSING, "the media store lacks the file; copy it back from a backup of the media"
	case p.file.Size != p.upload.Object().Size:
		return apiv1.Problem_PROBLEM_DIFFERS, fmt.Sprintf("the file has %d bytes, and the upload had %d", p.file.Size, p.upload.Object().Size)
	}
	return apiv1.Problem_PROBLEM_UNSPECIFIED, ""
}

// recheckFile reports a problem unless it comes of an upload's changing between the two reads. The file is read again, and then the upload.
func (c *check) recheckFile(ctx context.Context, pair filePair) error {
	var err error
	if pair.file, err = c.fileOf(ctx, pair.id); err != nil {
		return err
	}
	shard := c.store.ShardOf(upload.Kind.Stream(pair.id))
	now, err := command.ReadUploads(ctx, shard, []media.ID{pair.id})
	if err != nil || len(now) > 0 && (pair.upload == nil || now[0].Version() != pair.upload.Version()) {
		return err
	}
	if problem, detail := pair.problem(); problem != apiv1.Problem_PROBLEM_UNSPECIFIED {
		var aid idgen.AID
		if pair.upload != nil && len(pair.upload.Claimants()) > 0 {
			aid = pair.upload.Claimants()[0]
		}
		c.report(subjectMedia, aid, problem, pair.id.String()+": "+detail).Shard = int32(shard.Number())
	}
	return nil
}

// fileOf returns the media store's file, or nil if it has none.
func (c *check) fileOf(ctx context.Context, id media.ID) (*media.Object, error) {
	file, err := c.media.Open(ctx, id)
	if errors.Is(err, media.ErrMissing) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	return &media.Object{ID: id, Size: size}, err
}

// namedFiles finds the files that archives name, and that no upload stands for any more, as after a restore. The walk along the uploads does not meet those.
func (c *check) namedFiles(ctx context.Context, items []projections.Item) error {
	users := map[media.ID]idgen.AID{}
	for _, item := range items {
		for file := range item.Files() {
			users[media.ID(file.GetUpload())] = item.AID
		}
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(users)), filePage) {
		for _, shard := range c.store.Shards() {
			uploads, err := command.ReadUploads(ctx, shard, command.UploadsOn(shard).OnShard(ids))
			if err != nil {
				return err
			}
			for _, u := range uploads {
				if u.Present() {
					delete(users, u.ID)
				}
			}
		}
	}
	if len(users) == 0 || c.media.Check(ctx) != nil { // The walk along the uploads reports a store that does not answer.
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(users)) {
		file, err := c.fileOf(ctx, id)
		if err != nil {
			return err
		}
		now, err := projections.ReadItems(ctx, c.shard, []idgen.AID{users[id]})
		if err != nil {
			return err
		}
		if file == nil && len(now) > 0 && !now[0].Purged() {
			c.report(subjectMedia, users[id], apiv1.Problem_PROBLEM_MISSING, id.String()+": the archive names a file that is gone; copy it back, or give the archive another")
		}
	}
	return nil
}
