package timings_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const mid = 1001

var (
	creator = auth.Principal{Role: auth.Creator, MID: mid}
	admin   = auth.Principal{Role: auth.Admin}
)

// world is a server with one creator's archives.
type world struct {
	*servertest.Server
	size
	b            *testing.B
	owner, staff context.Context //nolint:containedctx // They carry the tokens.

	imported []string
	spared   int
	long     *apiv1.Archive // has the long history and the parts, and an edit that awaits review
	first    int64          // its first version
}

func newWorld(b *testing.B, s size) *world {
	w := &world{b: b, size: s, Server: servertest.Start(b, testenv.SQLite(b), func(c *server.Config) { c.CreatorRate, c.AnonymousRate = 0, 0 })}
	w.owner, w.staff = w.Creator(mid), w.As(auth.Admin)
	for rows := range slices.Chunk(w.rows(s.archives, mid), 1000) {
		_, err := w.Imports.ImportArchives(w.staff, &apiv1.ImportArchivesRequest{Rows: rows})
		testenv.OK(b, err)
		for _, row := range rows {
			w.imported = append(w.imported, strconv.FormatInt(row.GetAid(), 10))
		}
	}
	w.long = w.submit()
	w.first = w.long.GetVersion()
	for range s.history / 2 {
		w.long = w.edit(w.approve(w.long))
	}
	for range s.waiting {
		w.submit()
	}
	w.Verify()
	return w
}

func text(words int) string {
	picked := make([]string, words)
	for i := range picked {
		picked[i] = string([]rune{0x4E00 + rand.Int32N(3000), 0x4E00 + rand.Int32N(3000)})
		if rand.N(3) == 0 {
			picked[i] = strconv.FormatInt(rand.Int64N(1e9), 36)
		}
	}
	return strings.Join(picked, " ")
}

func (w *world) rows(n int, mid int64) []*apiv1.ImportRow {
	rows := make([]*apiv1.ImportRow, n)
	for i := range rows {
		rows[i] = &apiv1.ImportRow{
			Aid: 1 + rand.Int64N(1<<50), Mid: mid, Title: text(6), Description: text(40), Tags: strings.Fields(text(5)),
			Parts: []*apiv1.Part{{Filename: text(1) + ".mp4"}}, Counts: &apiv1.Counts{View: rand.Int64N(1e6)},
		}
	}
	return rows
}

func (w *world) submission() *apiv1.SubmitArchiveRequest {
	req := &apiv1.SubmitArchiveRequest{RequestId: text(4), Title: text(6), Description: text(40), Tags: strings.Fields(text(5))}
	for i := range w.parts {
		req.Parts = append(req.Parts, &apiv1.PartInput{Filename: fmt.Sprint(text(1), i, ".mp4"), Title: new(text(3)), DurationSeconds: new(rand.Int32N(3000))})
	}
	return req
}

func (w *world) changed(change *apiv1.ArchiveChange, err error) *apiv1.Archive {
	w.b.Helper()
	testenv.OK(w.b, err)
	return change.GetArchive()
}

func (w *world) submit() *apiv1.Archive {
	return w.changed(w.Archives.SubmitArchive(w.owner, w.submission()))
}

func (w *world) saveDraft() *apiv1.Archive {
	req := w.submission()
	req.Draft = true
	return w.changed(w.Archives.SubmitArchive(w.owner, req))
}

func (w *world) edit(a *apiv1.Archive) *apiv1.Archive {
	return w.changed(w.Archives.EditArchive(w.owner, &apiv1.EditArchiveRequest{Id: a.GetBvid(), Changes: &apiv1.ArchiveChanges{Title: text(6)}}))
}

func (w *world) approve(a *apiv1.Archive) *apiv1.Archive {
	return w.changed(w.Archives.ReviewArchive(w.staff, &apiv1.ReviewArchiveRequest{Id: a.GetBvid(), Revision: a.GetRevision(), Verdict: apiv1.Verdict_VERDICT_APPROVE}))
}

func (w *world) trashed() string {
	return w.changed(w.Archives.DeleteArchive(w.owner, &apiv1.DeleteArchiveRequest{Id: w.submit().GetBvid()})).GetBvid()
}

func (w *world) locked() string {
	return w.changed(w.Archives.LockArchive(w.staff, &apiv1.LockArchiveRequest{Id: w.submit().GetBvid(), Reason: text(5)})).GetBvid()
}

// some returns a batch from the first half of the imported archives.
func (w *world) some() []string {
	start := rand.N(len(w.imported)/2 - w.batch)
	return slices.Clone(w.imported[start : start+w.batch])
}

// spare returns the next batch from the second half, which may go to the trash.
func (w *world) spare() []string {
	half := w.imported[len(w.imported)/2:]
	w.spared = (w.spared + w.batch) % len(half)
	return slices.Clone(half[w.spared : w.spared+w.batch])
}
