package web_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestTheListInChromium(t *testing.T) {
	t.Parallel()
	browser, server := startBrowser(t), start(t).Server
	for name, test := range map[string]func(context.Context, *testing.T, site){
		"ticks outlast paging and search": testTicks,
		"a partly refused action":         testPartlyRefused,
		"a search that fails":             testFailedSearch,
		"the bar fits a phone":            testBarOnAPhone,
		"Enter is held down on a row":     testHeldEnter,
	} {
		t.Run(name, func(t *testing.T) { test(browser, t, site{server, t}) })
	}
}

const firstRow = "#results tbody tr:first-child"

func testTicks(browser context.Context, t *testing.T, s site) {
	s.fill(1, 250)
	owner := s.tabOf(browser, creator(1))
	owner.open("/studio?sort=coin+desc&page=8")
	owner.sees("th.figure", "Coins")
	owner.follow(click(firstRow+" [name=id]"), click("#previous"))
	owner.sees(".pager", "181–210 of 250")
	owner.do(click(firstRow+" [name=id]"), write("#q", "#video，249"))
	owner.sees(".pager", "1–1 of 1")
	owner.follow(click(".top summary"), click("[value=light]"))
	owner.holds("#q", "#video，249")

	// One Tab and Enter lead from a row to the bar.
	owner.do(click(firstRow+" [name=id]"), chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
	owner.await(`document.activeElement.matches("#bulk")`)
	owner.sees("#elsewhere", "2 not on this page")
	owner.follow(click("[value=private][name=action]"))
	owner.sees("#notice", "Made private: 3.")
	owner.sees("#selected", "0")

	owner.open("/studio")
	owner.follow(click("#select-all"), click("#all"), click("#next"))
	owner.follow(click("#bulk summary"), write("#bulk [name=category]", "abc"), click("[value=category]"))
	owner.sees("#notice", "whole number")
	owner.follow(click("[value=private][name=action]"))
	owner.sees("#notice", "Made private: 247. Already that way: 3.")
	testenv.Equal(t, "questions", owner.questions.Load(), 2)

	owner.do(click("#select-all"), click("#all"))
	s.submit(1, "Unseen")
	s.Verify() // The list has caught up afterwards.
	owner.follow(click("[value=delete]"))
	owner.sees("#notice", "the videos that match have changed")
	owner.sees("#tab-trash", "0")
}

func testPartlyRefused(browser context.Context, t *testing.T, s site) {
	full, roomy := s.submit(2, "Full"), s.submit(2, "Roomy")
	s.edit(2, full, &apiv1.ArchiveChanges{Tags: numbers(100)})
	s.Verify()
	owner := s.tabOf(browser, creator(2))
	owner.follow(click("#select-all"), click("#bulk summary"), write("[name=tags]", "new"), click("[value=add_tags]"))
	owner.sees("#notice", "Did not go through: 1.")
	s.edit(2, roomy, &apiv1.ArchiveChanges{Tags: []string{"other"}})
	owner.follow(chromedp.Reload())
	owner.holds("[name=id]:checked", full+"@2")
	owner.holds("[name=tags]", "new")
	testenv.Equal(t, "tags", fmt.Sprint(s.archive(roomy).GetTags()), "[other]")
}

func testFailedSearch(browser context.Context, t *testing.T, s site) {
	s.fill(3, 2)
	owner := s.tabOf(browser, creator(3))
	switchSearch := func(off bool) {
		_, err := apiv1.NewSwitchServiceClient(s.Conn).SetSwitches(s.As(auth.Admin), &apiv1.Switches{SearchOff: &off})
		testenv.OK(t, err)
	}
	const rowsAndExport = `["results", "export"].map((id) => document.getElementById(id).checkVisibility())`
	switchSearch(true)
	owner.do(write("#q", "video"))
	owner.sees("#stale", "Search is switched off")
	owner.await(`!` + rowsAndExport + `.includes(true)`)
	switchSearch(false)
	owner.do(write("#q", " 1"))
	owner.await(`!` + rowsAndExport + `.includes(false) && document.getElementById("stale").hidden`)

	other := owner.beside()
	other.open("/studio")
	other.follow(click(".top summary"), click("#sign-out"))
	owner.do(write("#q", "0"))
	owner.sees("#stale", "Your session has ended")
}

func testBarOnAPhone(browser context.Context, _ *testing.T, s site) {
	s.fill(4, 31)
	owner := s.tabOf(browser, creator(4))
	owner.do(chromedp.EmulateViewport(360, 640), click("#select-all"), click("#bulk summary"))
	owner.await(`(({left, right, top}) => left >= 0 && right <= innerWidth && top >= document.querySelector(".top").offsetHeight)(
		document.querySelector("#bulk .popup").getBoundingClientRect())`)
}

// Enter in a form presses its first button, which for an admin moves the ticked videos to the trash.
func testHeldEnter(browser context.Context, t *testing.T, s site) {
	s.fill(5, 1)
	staff := s.tabOf(browser, admin)
	staff.open("/studio?mid=5")
	staff.do(click("[name=id]"), run(`addEventListener("submit", (event) => { window.sent = event.submitter.value; event.preventDefault(); })`))
	for _, repeat := range []bool{false, true} {
		_, err := chromedp.Call(staff.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "Enter", Text: "\r", AutoRepeat: &repeat})
		testenv.OK(t, err)
	}
	sent, err := chromedp.Run(staff.ctx, chromedp.Evaluate[string](`window.sent ?? "nothing"`))
	testenv.OK(t, err)
	testenv.Equal(t, "sent", sent, "nothing")
}
