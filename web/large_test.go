package web_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAPageIsWholeThoughItsVideosNeedSeveralReplies(t *testing.T) {
	t.Parallel()
	s := start(t)
	parts := slices.Repeat([]*apiv1.PartInput{{Filename: strings.Repeat("f", 400)}}, 1000)
	for range 5 {
		_, err := s.Archives.SubmitArchive(s.Creator(1), &apiv1.SubmitArchiveRequest{Title: "Large", Parts: parts})
		testenv.OK(t, err)
	}
	s.Verify() // The list has caught up afterwards.
	v := s.signIn(creator(1))
	testenv.Equal(t, "rows", len(v.get("/studio").is(http.StatusOK, "1–5 of 5").links("open-")), 5)
	testenv.Equal(t, "reviews", len(s.signIn(reviewer).get("/review").is(http.StatusOK, "1–5 of 5").links("open-")), 5)
}
