package web_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gaojian/gaojian/internal/testenv"
)

// draftSaved waits until the form says that its draft is saved, and returns the draft's id.
func (b tab) draftSaved() string {
	b.t.Helper()
	b.await(`document.querySelector("#autosave[data-state=saved]")`)
	id, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`location.pathname.split("/")[3]`))
	testenv.OK(b.t, err)
	return id
}

// loseReplies lets the page's requests reach the server, and fails them afterwards.
func loseReplies() step {
	return run(`const real = fetch; window.fetch = async (...request) => { await real(...request); throw new TypeError("lost"); }`)
}

func TestDraftsInChromium(t *testing.T) {
	t.Parallel()
	browser, server := startBrowser(t), start(t).Server
	t.Run("one form, one draft", func(t *testing.T) { testOneDraft(browser, t, site{server, t}) })
	t.Run("two tabs", func(t *testing.T) { testDraftInTwoTabs(browser, t, site{server, t}) })
}

func testOneDraft(browser context.Context, t *testing.T, s site) {
	owner := s.tabOf(browser, creator(1))
	owner.open("/studio/new")
	owner.follow(chromedp.Reload())
	owner.follow(click(".side a"))
	owner.sees("#tab-draft", "Drafts 0")

	// The reply is lost first to the save that makes the draft, and then to one that changes it.
	owner.open("/studio/new")
	var id string
	for _, word := range []string{"One", " two"} {
		owner.do(loseReplies(), write("#title", kb.End+word))
		owner.sees("#autosave", "The draft is not saved. The server did not answer.")
		owner.do(write("#title", kb.End+"!"))
		owner.follow(chromedp.Reload())
		id = owner.draftSaved()
	}
	testenv.Equal(t, "title", s.archive(id).GetTitle(), "One! two!")

	owner.do(write("#cover_url", "nonsense"))
	owner.sees("#autosave", "The draft is not saved. Cover:")
	owner.do(replace("#cover_url", ""), write(part(1, "filename"), "a.mp4"), click("[value=private]"))
	owner.draftSaved()
	asked := owner.questions.Load()
	owner.follow(click(".side a"))
	testenv.Equal(t, "questions on leaving a saved draft", owner.questions.Load(), asked)
	owner.sees("#tab-draft", "Drafts 1")
	owner.follow(back())
	owner.holds("#title", "One! two!")

	owner.follow(write("#title", kb.Enter))
	testenv.Equal(t, "the state after Enter", s.archive(id).GetState(), draft)

	owner.follow(write("#description", "Last words"), click("#save"))
	owner.sees("#tab-draft", "Drafts 0")
	owner.sees("#tab-all", "All 1")
	a := s.archive(id)
	testenv.Equal(t, "submitted", fmt.Sprint(a.GetDescription(), " ", a.GetState(), a.GetVisibility()), "Last words STATE_IN_REVIEW VISIBILITY_PRIVATE")
	owner.open("/studio/new")
	owner.holds("#title", "")
}

func testDraftInTwoTabs(browser context.Context, t *testing.T, s site) {
	a := s.tabOf(browser, creator(2))
	a.open("/studio/new")
	a.do(write("#title", "First"), write(part(1, "filename"), "1.mp4"))
	id, b := a.draftSaved(), a.beside()
	b.open(editPath(id))
	b.do(write("#description", "From B"), click("[data-part=add]"), write(part(2, "filename"), "2.mp4"), click("[value=private]"))
	b.draftSaved()

	a.do(write(part(1, "title"), "From A"))
	a.sees("#autosave", "Draft saved.")
	a.holds("#description, [name=part_filename], [name=publishing]:checked", "From B,1.mp4,2.mp4,private")
	testenv.Equal(t, "parts", partsOf(s.archive(id)), "1.mp4:From A 2.mp4:")

	a.do(replace("#title", "A's"))
	a.draftSaved()
	b.do(replace("#title", "B's"))
	b.sees("#autosave", "not saved. This draft was also changed elsewhere")
	b.follow(click("#save-draft"))
	b.sees("#title-error", "Saved elsewhere: A's")
	b.sees("#autosave", "not saved")
	testenv.Equal(t, "title", s.archive(id).GetTitle(), "A's")
	b.follow(click("#save-draft"))
	got := s.archive(id)
	testenv.Equal(t, "saved", fmt.Sprint(got.GetTitle(), " ", partsOf(got), " ", got.GetState()), "B's 1.mp4:From A 2.mp4: STATE_DRAFT")
}
