package web_test

import (
	"net/http"
	"testing"

	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestNoSlipApprovesInChromium(t *testing.T) {
	t.Parallel()
	s := start(t)
	ids, staff := s.submitMany(1, 4), s.tabOf(startBrowser(t), reviewer)
	waits := func(i int) {
		t.Helper()
		testenv.Equal(t, "state", s.archive(ids[i]).GetState(), apiv1.State_STATE_IN_REVIEW)
	}
	// The second A comes from inside the next page as it loads, so that no delay in the test can make it late.
	const pressOnLoad = `addEventListener("load", () => {
		if (!document.getElementById("notice")) return;
		addEventListener("submit", (event) => { window.approved = true; event.preventDefault(); }, {once: true});
		document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "a", bubbles: true}));
		setTimeout(() => { window.pressed = true; }, 500); // A key that was taken has acted by then.
	})`
	script, err := chromedp.Call(staff.ctx, cdppage.AddScriptToEvaluateOnNewDocument, cdppage.AddScriptToEvaluateOnNewDocumentParams{Source: pressOnLoad})
	testenv.OK(t, err)
	staff.follow(press("j"))
	staff.do(press("r"), chromedp.KeyEvent("second thoughts"), chromedp.KeyEvent(kb.Escape))
	staff.approve()
	staff.sees("h1", "Video 1")
	staff.await(`window.pressed && !window.approved`)
	s.signIn(creator(1)).get("/studio/archives/"+ids[0]+"/history").is(http.StatusOK, "Approved").lacks("second thoughts")
	_, err = chromedp.Call(staff.ctx, cdppage.RemoveScriptToEvaluateOnNewDocument, cdppage.RemoveScriptToEvaluateOnNewDocumentParams(script))
	testenv.OK(t, err)

	// A colleague decides first, so R has no box to lead to.
	s.judge(ids[1], approve, "")
	staff.follow(chromedp.Reload())
	for _, key := range "rjust spam" {
		staff.do(press(string(key)))
	}
	staff.await(`!document.getElementById("paused").hidden`)
	staff.sees("h1", "Video 1")
	staff.follow(chromedp.KeyEvent(kb.Escape), press("j"))
	staff.sees("#place", "1 of 2 waiting")
	waits(2)

	// Typing misses the box from its first letter. One script sends the keys, so that none is late.
	staff.await(`document.querySelector("#approve:not([aria-disabled])")`)
	staff.do(run(`for (const key of "ad") document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
		addEventListener("submit", (event) => { window.approved ||= event.submitter.matches("#approve"); });
		setTimeout(() => { window.waited = true; }, 500)`))
	staff.await(`window.waited && !window.approved && !document.getElementById("paused").hidden`)
	staff.do(chromedp.KeyEvent(kb.Escape))

	// A colleague decides while the reason is typed.
	staff.do(press("r"), chromedp.KeyEvent("my reason"))
	s.judge(ids[2], reject, "their reason")
	staff.follow(click("#reject"))
	staff.sees("#notice", "had already been rejected")
	staff.sees("#notice", "my reason")
	staff.follow(press("j"))
	staff.sees("h1", "Video 3")
	waits(3)
}

func TestAReasonOutlastsTheCreatorsEditInChromium(t *testing.T) {
	t.Parallel()
	s := start(t)
	id, staff := s.submit(1, "First"), s.tabOf(startBrowser(t), reviewer)
	staff.open("/review/" + id)
	staff.do(write("#reason", "my reason"))

	// The page learns of the edit when it next renews its claim, and asks to be reloaded.
	s.edit(1, id, &apiv1.ArchiveChanges{Title: "Second"})
	staff.await(`!document.getElementById("superseded").hidden`)
	staff.follow(chromedp.Reload())
	staff.sees("h1", "Second")
	staff.holds("#reason", "my reason")

	// This time the verdict is sent before the page has learnt of the edit.
	s.edit(1, id, &apiv1.ArchiveChanges{Title: "Third"})
	staff.follow(click("#reject"))
	staff.sees("#notice", "was changed meanwhile")
	staff.follow(chromedp.Reload())
	staff.holds("#reason", "my reason")

	// A reason that was left behind does not come back for a later revision.
	staff.open("/review")
	s.edit(1, id, &apiv1.ArchiveChanges{Title: "Fourth"})
	staff.open("/review/" + id)
	staff.holds("#reason", "")
}
