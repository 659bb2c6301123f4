package web_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestShortPagesOfLargeVideosAreNumberedInTurn(t *testing.T) {
	t.Parallel()
	s := start(t)
	parts := slices.Repeat([]*apiv1.PartInput{{Filename: strings.Repeat("f", 400)}}, 1000)
	for range 5 {
		_, err := s.Archives.SubmitArchive(s.Creator(1), &apiv1.SubmitArchiveRequest{Title: "Large", Parts: parts})
		testenv.OK(t, err)
	}
	s.Verify() // The list has caught up afterwards.
	v := s.signIn(creator(1))
	second := v.get(v.get("/studio").is(http.StatusOK, "1–2 of 5").links("next")[0]).is(http.StatusOK, "3–4 of 5")
	third := v.get(second.links("next")[0]).is(http.StatusOK, "5–5 of 5")
	v.get(third.links("previous")[0]).is(http.StatusOK, "3–4 of 5")
}
