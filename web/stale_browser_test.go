package web_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func part(n int, box string) string {
	return fmt.Sprintf("#parts li:nth-child(%d) [name=part_%s]", n, box)
}

func partButton(n int, name string) string {
	return fmt.Sprintf("#parts li:nth-child(%d) [data-part=%s]", n, name)
}

func TestStalePagesInChromium(t *testing.T) {
	t.Parallel()
	browser, server := startBrowser(t), start(t).Server
	for name, test := range map[string]func(context.Context, *testing.T, site){
		"two tabs":                            testTwoTabs,
		"Back after a save":                   testBackAfterSave,
		"Back to an unsaved form":             testBackToUnsaved,
		"a draft of a video that has changed": testOldDraft,
		"a colleague's lock":                  testStaleLocks,
		"a sign-out in another tab":           testSignOutElsewhere,
		"a schedule is never dropped":         testSchedulePicker,
		"a rejected video goes round again":   testResubmit,
	} {
		t.Run(name, func(t *testing.T) { test(browser, t, site{server, t}) })
	}
}

func testTwoTabs(browser context.Context, t *testing.T, s site) {
	id := s.submitParts(1, "1.mp4", "2.mp4", "3.mp4", "4.mp4")
	a, b := s.tabOf(browser, creator(1)), s.tabOf(browser, creator(1))
	a.open(editPath(id))
	b.open(editPath(id))
	a.follow(
		replace(part(2, "filename"), "new.mp4"), click(partButton(3, "remove")), click(partButton(3, "up")),
		replace("#tags", "b"), pick("#publish_at", someday), click("#save"),
	)
	b.follow(write(part(2, "title"), "Second"), replace("#tags", "a, b, c, c"), click("#save"))
	b.sees("#notice", "What was saved elsewhere meanwhile is kept.")
	got := s.archive(id)
	testenv.Equal(t, "parts", partsOf(got), "1.mp4: 4.mp4: new.mp4:Second")
	testenv.Equal(t, "tags", fmt.Sprint(got.GetTags()), "[b c]")
	testenv.Equal(t, "schedule", got.GetPublishAt().AsTime().Format(time.RFC3339), "2200-01-02T00:00:00Z")
}

func testBackAfterSave(browser context.Context, t *testing.T, s site) {
	owner := s.tabOf(browser, creator(2))
	owner.open("/studio/new")
	owner.do(write("#title", "Once"), write(part(1, "filename"), "a.mp4"))
	id := owner.draftSaved()
	owner.follow(click("#save"))
	owner.follow(back())
	owner.sees("#standing", "In review") // It is the editor of the video, so it cannot make a second one.

	owner.open(editPath(id))
	owner.follow(replace("#title", "Older"), click("#save"))
	s.edit(2, id, &apiv1.ArchiveChanges{Title: "Newer", Visibility: private})
	owner.follow(back())
	owner.holds("#title", "Newer")
	owner.follow(write("#description", "Added"), click("#save"))
	owner.sees(".pager", "1–1 of 1")
	got := s.archive(id)
	testenv.Equal(t, "saved", fmt.Sprint(got.GetTitle(), " ", got.GetDescription(), " ", got.GetVisibility()), "Newer Added VISIBILITY_PRIVATE")
}

func testBackToUnsaved(browser context.Context, t *testing.T, s site) {
	id, owner := s.submitParts(3, "1.mp4", "2.mp4"), s.tabOf(browser, creator(3))
	owner.open(editPath(id))
	owner.do(write(part(2, "title"), "Second"), click(partButton(2, "up")), click("[data-part=add]"), write(part(3, "filename"), "3.mp4"))
	owner.follow(click(".top summary"), click("[value=dark]"))
	owner.holds("[name=part_filename]", "2.mp4,1.mp4,3.mp4")
	testenv.Equal(t, "questions about a change of theme", owner.questions.Load(), 0)

	owner.follow(click(".side a"))
	s.edit(3, id, &apiv1.ArchiveChanges{Title: "Newer", Parts: []*apiv1.PartInput{{Filename: "0.mp4"}, {Filename: "1.mp4"}, {Filename: "2.mp4"}}})
	owner.follow(back())
	owner.await(`!document.getElementById("restored").hidden`)
	owner.holds("[name=part_title]", "Second,,")
	owner.follow(click("#save"))
	testenv.Equal(t, "saved", s.archive(id).GetTitle()+" "+partsOf(s.archive(id)), "Newer 2.mp4:Second 0.mp4: 1.mp4: 3.mp4:")

	owner.open(editPath(id))
	owner.follow(replace("#title", "Abandoned"), click("a.quiet[data-forget]"))
	owner.open(editPath(id))
	owner.holds("#title", "Newer")
}

func testOldDraft(browser context.Context, t *testing.T, s site) {
	id, owner := s.submit(9, "First"), s.tabOf(browser, creator(9))
	s.edit(9, id, &apiv1.ArchiveChanges{Visibility: private})
	owner.open(editPath(id))
	owner.do(write("#description", "Mine"))
	s.edit(9, id, &apiv1.ArchiveChanges{Visibility: public, Description: "Theirs"})
	owner.follow(chromedp.Reload())
	owner.holds("[name=publishing]:checked", "now")
	owner.follow(click("[value=private]"), click("#save"))
	owner.sees("#publish_at-error", "Saved elsewhere: Public")

	owner.follow(replace("#title", "Second"), click(".top summary"), click("[value=dark]"))
	owner.sees("#restored", "Description — Saved elsewhere: Theirs")
	owner.follow(click("#save"))
	testenv.Equal(t, "visibility", s.archive(id).GetVisibility(), private)

	// The newer choice that an old draft shows is not the person's own.
	owner.open(editPath(id))
	owner.do(replace("#title", "Third"))
	s.edit(9, id, &apiv1.ArchiveChanges{Visibility: public})
	owner.follow(chromedp.Reload())
	s.edit(9, id, &apiv1.ArchiveChanges{Visibility: private})
	owner.follow(click("#save"))
	testenv.Equal(t, "saved", fmt.Sprint(s.archive(id).GetTitle(), " ", s.archive(id).GetVisibility()), "Third VISIBILITY_PRIVATE")
}

func testStaleLocks(browser context.Context, t *testing.T, s site) {
	id := s.submit(4, "Claimed")
	ann, bob := s.tabOf(browser, reviewer), s.tabOf(browser, colleague)
	s.judge(id, approve, "") // The page of an open video does not refresh itself.
	lock := func(b tab, reason string) {
		b.follow(replace("#lock-reason", reason), click("[action$='/lock'] button"))
	}
	ann.open("/studio/archives/" + id)
	bob.open("/studio/archives/" + id)
	s.edit(4, id, &apiv1.ArchiveChanges{Visibility: private}) // The creator's change does not stand in a lock's way.
	lock(ann, "Music")
	lock(bob, "Spam")
	bob.sees("#notice", "Nothing was done")
	bob.sees("#notice", "You had typed: Spam")
	testenv.Equal(t, "reason", s.archive(id).GetLockReason(), "Music")

	bob.follow(click("[action$=unlock] button"))
	lock(bob, "Music")
	ann.follow(click("[action$=unlock] button"))
	ann.sees("#notice", "Nothing was done")
	testenv.Equal(t, "state", s.archive(id).GetState(), apiv1.State_STATE_LOCKED)

	other, v := "/studio/archives/"+s.submit(4, "Other"), s.signIn(reviewer)
	v.post(other+"/lock", v.get(other).fields("reason", " \u3000")).is(http.StatusBadRequest, "Give a reason")
}

func testSignOutElsewhere(browser context.Context, t *testing.T, s site) {
	id, typing := s.submit(5, "First"), s.tabOf(browser, creator(5))
	other := typing.beside()
	signIn := func(person auth.Principal) {
		other.open(strings.TrimPrefix(s.link(person), other.root))
		other.follow(click("#continue"))
	}
	typing.open(editPath(id))
	typing.do(replace("#title", "Typed"))
	other.open("/studio")
	other.follow(click(".top summary"), click("#sign-out"))
	typing.follow(click("#save"))
	typing.sees("#problem", "Your session has ended")

	signIn(creator(6))
	typing.follow(chromedp.Reload())
	typing.sees("#problem", "another account")
	other.follow(click(".top summary"), click("#sign-out"))
	other.open("/studio?q=first&from=2020-01-01")
	signIn(creator(5))
	other.holds("#q", "first")
	typing.follow(chromedp.Reload())
	testenv.Equal(t, "title", s.archive(id).GetTitle(), "Typed")
}

func testSchedulePicker(browser context.Context, t *testing.T, s site) {
	id, owner := s.scheduled(7), s.tabOf(browser, creator(7))
	owner.open(editPath(id))
	for at, problem := range map[string]string{"2020-01-02T08:00": "That time has passed", "": "Enter a time"} {
		owner.follow(pick("#publish_at", at), click("#save"))
		owner.sees("#publish_at-error", problem)
	}
	testenv.Equal(t, "state", s.archive(id).GetState(), apiv1.State_STATE_SCHEDULED)
	owner.do(pick("#publish_at", someday), click("[value=private]"), click("[value=scheduled]"))
	owner.holds("#publish_at", someday)
	owner.follow(click("[value=now]"), click("#save"))
	testenv.Equal(t, "state", s.archive(id).GetState(), apiv1.State_STATE_OPEN)
}

func testResubmit(browser context.Context, t *testing.T, s site) {
	id, owner := s.submit(8, "Fine as it is"), s.tabOf(browser, creator(8))
	s.judge(id, reject, "A mistake")
	owner.open(editPath(id))
	owner.follow(click("[value=private]"), click("#save"))
	owner.sees("#notice", "still rejected")
	owner.follow(click("#resubmit"))
	testenv.Equal(t, "state", s.archive(id).GetState(), apiv1.State_STATE_IN_REVIEW)
	owner.open("/studio/archives/" + id + "/history")
	owner.sees(".events", "Resubmitted")
}

// Firefox refills forms by rules of its own, on a reload as well as on Back.
func TestBackAndReloadInFirefox(t *testing.T) {
	t.Parallel()
	s := start(t)
	id, owner := s.submitParts(1, "1.mp4", "2.mp4"), s.firefoxOf(creator(1))
	boxes := func(selector string) string {
		owner.await("#save")
		return owner.evaluate(fmt.Sprintf("[...document.querySelectorAll(%q)].map((box) => box.value)", selector))
	}
	owner.open(editPath(id))
	owner.write("#title", "Older")
	owner.write(part(2, "title"), "Second")
	owner.click(partButton(2, "up"))
	s.edit(1, id, &apiv1.ArchiveChanges{Parts: []*apiv1.PartInput{{Filename: "0.mp4"}, {Filename: "1.mp4"}, {Filename: "2.mp4"}}})
	owner.reload()
	owner.open("/studio")
	owner.back()
	testenv.Equal(t, "refilled", boxes("#title, [name=part_filename], [name=part_title]"), "Older,2.mp4,Second,1.mp4,")
	owner.click("#save")
	owner.await("#notice.good")
	testenv.Equal(t, "parts", partsOf(s.archive(id)), "2.mp4:Second 0.mp4: 1.mp4:")

	s.edit(1, id, &apiv1.ArchiveChanges{Title: "Newer", Visibility: private})
	owner.back()
	owner.await("#title[value=Newer]")
	owner.write("#description", "Added")
	owner.click("#save")
	owner.await("#notice.good")
	got := s.archive(id)
	testenv.Equal(t, "saved", fmt.Sprint(got.GetTitle(), " ", got.GetDescription(), " ", got.GetVisibility()), "Newer Added VISIBILITY_PRIVATE")

	owner.open("/studio/new")
	owner.write("#title", "Once")
	owner.write(part(1, "filename"), "a.mp4")
	owner.await("#autosave[data-state=saved]")
	owner.click("#save")
	owner.await("#notice.good")
	owner.back()
	owner.await("#standing")
	testenv.Equal(t, "the form after a submit", boxes("#title, #save-draft"), "Once")
}
