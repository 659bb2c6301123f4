package web_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

var colleague = auth.Principal{Role: auth.Reviewer, Subject: "bob"}

func (s site) submitMany(mid idgen.MID, n int) (ids []string) {
	s.t.Helper()
	for i := range n {
		ids = append(ids, s.submit(mid, fmt.Sprint("Video ", i)))
	}
	return ids
}

func (p page) idInReview() string { return strings.TrimPrefix(p.url.Path, "/review/") }

func (v *visitor) decide(on page, verdict apiv1.Verdict, reason string) page {
	action := regexp.MustCompile(`action="(/review/[^"]*)"`).FindStringSubmatch(on.body)[1]
	return v.post(html.UnescapeString(action), on.fields("verdict", verdict.String(), "reason", reason))
}

func TestReviewersKeepTheirPlaceAndOutOfEachOthersWay(t *testing.T) {
	t.Parallel()
	s := start(t)
	ids := s.submitMany(1, 33)
	ann, bob := s.signIn(reviewer), s.signIn(colleague)
	follow := func(v *visitor, from page, link, want string) page {
		t.Helper()
		to := v.get(from.links(link)[0]).is(http.StatusOK)
		testenv.Equal(t, link, to.idInReview(), want)
		return to
	}
	first := ann.get("/review/next").is(http.StatusOK, "1 of 33 waiting")
	testenv.Equal(t, "Bob's first", bob.get("/review/next").idInReview(), ids[1])
	bob.get("/review").is(http.StatusOK, "1–30 of 33", "With Reviewer ann")
	follow(ann, follow(ann, first, "skip", ids[2]), "back", ids[0])
	bob.get("/review/"+ids[0]).is(http.StatusOK, "Reviewer ann is reviewing")

	deep := ann.get("/review/" + ids[30])
	next := ann.decide(deep, approve, "").is(http.StatusOK, "Approved: Video 30", "31 of 32 waiting")
	testenv.Equal(t, "after a verdict", next.idInReview(), ids[31])
	follow(ann, next, "back", ids[29])
	follow(ann, follow(ann, next, "skip", ids[32]), "skip", "/review")
	ann.get("/review?page=2").is(http.StatusOK, "31–32 of 32")
}

func TestEveryVerdictThatIsConfirmedIsStored(t *testing.T) {
	t.Parallel()
	s := start(t)
	reviewers := map[string]*visitor{"ann": s.signIn(reviewer), "bob": s.signIn(colleague)}
	for _, id := range s.submitMany(1, 10) {
		shown, confirmed := map[string]page{}, make(chan string, 2)
		for name, v := range reviewers {
			shown[name] = v.get("/review/" + id)
		}
		var deciding sync.WaitGroup
		for name, v := range reviewers {
			deciding.Go(func() {
				if answer := v.decide(shown[name], reject, "by "+name); answer.status == http.StatusOK {
					confirmed <- "by " + name
				} else if !strings.Contains(answer.body, "had already been rejected") || !strings.Contains(answer.body, "You had typed: by "+name) {
					t.Errorf("the loser got %d: %s", answer.status, answer.body)
				}
			})
		}
		deciding.Wait()
		testenv.Equal(t, "verdicts confirmed", len(confirmed), 1)
		testenv.Equal(t, "reason", s.archive(id).GetRejectReason(), <-confirmed)
	}
}

func TestAVerdictIsOnWhatThePageShowed(t *testing.T) {
	t.Parallel()
	s := start(t)
	v, id := s.signIn(reviewer), s.submit(1, "Harmless")
	shown := v.get("/review/" + id)
	s.edit(1, id, &apiv1.ArchiveChanges{Title: "Swapped"})
	again := v.decide(shown, approve, "").is(http.StatusConflict, "changed meanwhile", "Swapped")
	v.decide(again, reject, " ").is(http.StatusBadRequest, `id="reason-error"`)

	// A change that is no new revision does not stand in the way, and a second click is told the same.
	s.edit(1, id, &apiv1.ArchiveChanges{Visibility: private})
	for range 2 {
		v.decide(again, approve, "An abandoned reason").is(http.StatusOK, "Approved: Swapped")
	}
	v.get("/studio/archives/" + id + "/history").lacks("An abandoned reason")
	_, err := s.Archives.LockArchive(s.As(auth.Admin), &apiv1.LockArchiveRequest{Id: id})
	testenv.OK(t, err)
	v.get("/review/"+id).is(http.StatusOK, "not waiting").lacks(`id="approve"`)
}
