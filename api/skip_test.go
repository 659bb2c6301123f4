package api_test

import (
	"fmt"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestHistoryAndTimelineAreCountedAndSkipped(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		const revisions = 5 // Each makes one version, and one review in the timeline.
		s := servertest.Start(t, store, func(c *server.Config) { c.Shards = 2 })
		owner := s.Creator(1)
		saved, err := s.Archives.SubmitArchive(owner, &apiv1.SubmitArchiveRequest{Title: "A", Parts: []*apiv1.PartInput{{Filename: "a"}}})
		testenv.OK(t, err)
		id := saved.GetArchive().GetBvid()
		for title := range revisions - 1 {
			_, err := s.Archives.EditArchive(owner, &apiv1.EditArchiveRequest{Id: id, Changes: &apiv1.ArchiveChanges{Title: fmt.Sprint(title)}})
			testenv.OK(t, err)
		}
		for _, tt := range []struct {
			token string
			skip  int32
			want  string
		}{
			{"", 1, "[2 3]"},
			{"2", 1, "[4 5]"},
			{"", revisions, "[]"},
			{"2", revisions, "[]"},
		} {
			history, err := s.Archives.ListHistory(owner, &apiv1.ListHistoryRequest{Id: id, PageSize: 2, PageToken: tt.token, Skip: tt.skip, WithTotal: true})
			testenv.OK(t, err)
			timeline, err := apiv1.NewProductionServiceClient(s.Conn).GetTimeline(owner, &apiv1.GetTimelineRequest{Id: id, PageSize: 2, PageToken: tt.token, Skip: tt.skip})
			testenv.OK(t, err)
			var inHistory, inTimeline []int32
			for _, event := range history.GetEvents() {
				inHistory = append(inHistory, event.GetRevision())
			}
			for _, step := range timeline.GetSteps() {
				inTimeline = append(inTimeline, step.GetRevision())
			}
			where := fmt.Sprintf(" after the token %q and %d more", tt.token, tt.skip)
			testenv.Equal(t, "history"+where, fmt.Sprint(inHistory, history.GetTotalSize()), fmt.Sprint(tt.want, " ", revisions))
			testenv.Equal(t, "timeline"+where, fmt.Sprint(inTimeline, timeline.GetTotalSize()), fmt.Sprint(tt.want, " ", revisions))
		}
	})
}
