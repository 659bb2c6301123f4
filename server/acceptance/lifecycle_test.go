package acceptance_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// pair is two instances on one store. Writes go to the first.
type pair [2]*servertest.Server

// comesToShow waits until both instances show a title. Each read fills their caches.
func (p pair) comesToShow(t *testing.T, id, title string) {
	t.Helper()
	began := time.Now()
	for _, s := range p {
		testenv.Eventually(t, func() error { return shows(t.Context(), s.Client, id, title) })
	}
	if took := time.Since(began); long && took > time.Second {
		t.Errorf("viewers waited %v to see %q", took, title)
	}
}

// stillShows checks the title once the C side is known to be past every write so
// far: it has shown a later archive on each shard.
func (p pair) stillShows(t *testing.T, id, title string) {
	t.Helper()
	s, ok := p[0], must(t)
	for passed := map[int]bool{}; len(passed) < len(s.Store.Shards()); {
		later := ok(s.Archives.SubmitArchive(s.Creator(99), draft("later"))).GetArchive()
		ok(s.Archives.ReviewArchive(s.As(auth.Reviewer), approval(later)))
		p.comesToShow(t, later.GetBvid(), "later")
		passed[shardOf(later, len(s.Store.Shards()))] = true
	}
	for _, s := range p {
		testenv.OK(t, shows(t.Context(), s.Client, id, title))
	}
}

func TestViewersSeeOnlyWhatIsApproved(t *testing.T) {
	t.Parallel()
	withVitess(t, 2, func(t *testing.T, store sqldb.URL) {
		p := pair{servertest.Start(t, store, twoShards), servertest.Start(t, store)}
		s, ok := p[0], must(t)
		creator, reviewer := s.Creator(7), s.As(auth.Reviewer)

		var a *apiv1.Archive
		for i := range 10 {
			change := ok(s.Archives.SubmitArchive(creator, draft("first")))
			a = change.GetArchive()
			for _, s := range []*servertest.Server{p[i%2], p[1-i%2]} {
				listed, err := listAll(s.Creator(7), s.Client, &apiv1.ListArchivesRequest{Mid: 7, ConsistencyToken: []string{change.GetConsistencyToken()}})
				testenv.OK(t, err)
				testenv.Equal(t, "the submit is listed at once", slices.ContainsFunc(listed, func(l *apiv1.Archive) bool { return l.GetAid() == a.GetAid() }), true)
			}
		}
		id := a.GetBvid()
		p.stillShows(t, id, "")
		ok(s.Archives.ReviewArchive(reviewer, approval(a)))
		p.comesToShow(t, id, "first")

		edited := ok(s.Archives.EditArchive(creator, retitle(id, "second"))).GetArchive()
		p.stillShows(t, id, "first")
		ok(s.Archives.ReviewArchive(reviewer, approval(edited)))
		p.comesToShow(t, id, "second")

		for range size(1, 20) {
			ok(s.Archives.LockArchive(reviewer, &apiv1.LockArchiveRequest{Id: id}))
			p.comesToShow(t, id, "")
			ok(s.Archives.UnlockArchive(reviewer, &apiv1.UnlockArchiveRequest{Id: id}))
			p.comesToShow(t, id, "second")
			ok(s.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: id}))
			p.comesToShow(t, id, "")
			ok(s.Archives.RestoreArchive(creator, &apiv1.RestoreArchiveRequest{Id: id}))
			p.comesToShow(t, id, "second")
		}

		for _, order := range []string{"edr", "erd", "der", "dre", "red", "rde"} {
			a := ok(s.Archives.SubmitArchive(creator, draft("first"))).GetArchive()
			id := a.GetBvid()
			ok(s.Archives.ReviewArchive(reviewer, approval(a)))
			ok(s.Archives.LockArchive(reviewer, &apiv1.LockArchiveRequest{Id: id}))
			for _, step := range order + "r" {
				switch step {
				case 'e':
					if edit, err := s.Archives.EditArchive(creator, retitle(id, "second")); status.Code(err) != codes.FailedPrecondition {
						ok(s.Archives.ReviewArchive(reviewer, approval(ok(edit, err).GetArchive())))
					}
				case 'd':
					ok(s.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: id}))
				case 'r':
					a = ok(s.Archives.RestoreArchive(creator, &apiv1.RestoreArchiveRequest{Id: id})).GetArchive()
				}
			}
			testenv.Equal(t, "the state after "+order, a.GetState(), apiv1.State_STATE_LOCKED)
			p.stillShows(t, id, "")
		}
		p[0].Verify()
		p[1].Verify()
	})
}
