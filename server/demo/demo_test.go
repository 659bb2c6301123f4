package demo_test

import (
	"net/http"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/demo"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestTheSamplesOfEveryTabHaveTheirFiles(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t))
	samples, err := demo.Seed(t.Context(), s.Store, s.Commands, s.Uploads)
	testenv.OK(t, err)
	s.Verify()
	testenv.Equal(t, "a viewer's status", s.REST("", "GET "+samples.Video, "").Status, http.StatusOK)
	testenv.Equal(t, "categories", len(s.Commands.Categories().List()), 5)

	owner := s.Token(auth.Principal{Role: auth.Creator, MID: samples.MID})
	servedAs := func(path string) string { return s.REST(owner, "GET "+path, "").Header.Get("Content-Type") }
	for _, tab := range []apiv1.Tab{apiv1.Tab_TAB_PUBLISHED, apiv1.Tab_TAB_IN_PROGRESS, apiv1.Tab_TAB_FAILED, apiv1.Tab_TAB_DRAFT} {
		page, err := s.Lists.ListArchives(s.Creator(samples.MID), &apiv1.ListArchivesRequest{Mid: int64(samples.MID), Tab: tab})
		testenv.OK(t, err)
		testenv.Equal(t, tab.String()+" has samples", len(page.GetArchives()) > 0, true)
		for _, listed := range page.GetArchives() {
			a, err := s.Archives.GetArchive(s.Creator(samples.MID), &apiv1.GetArchiveRequest{Id: listed.GetBvid()})
			testenv.OK(t, err)
			testenv.Equal(t, "the cover of "+a.GetTitle(), servedAs(a.GetCoverUrl()), "image/jpeg")
			testenv.Equal(t, "the video of "+a.GetTitle(), servedAs(a.GetParts()[0].GetMedia()[0].GetUrl()), "video/mp4")
		}
	}

	again, err := demo.Seed(t.Context(), s.Store, s.Commands, s.Uploads)
	testenv.OK(t, err)
	testenv.Equal(t, "the samples at a second start", again, samples)
}
