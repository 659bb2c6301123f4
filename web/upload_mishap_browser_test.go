package web_test

import (
	"context"
	"fmt"
	"testing"

	"golang.org/x/time/rate"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestUploadMishapsInChromium(t *testing.T) {
	t.Parallel()
	browser, server := startBrowser(t), start(t).Server
	for name, test := range map[string]func(context.Context, *testing.T, site){
		"a move to the trash waits":    testTrashWaitsForUpload,
		"cancelled in the first tab":   testCancelSparesFileFinishedElsewhere,
		"cancelled with no room left":  testCancelWithFullStorage,
		"finished in another tab":      testUploadFinishedElsewhere,
		"progress when it has stopped": testProgressOfStoppedUpload,
		"resumed between two tries":    testResumeBetweenTries,
	} {
		t.Run(name, func(t *testing.T) { test(browser, t, site{server, t}) })
	}
}

// slowSize is small enough for the system's buffers to take a whole file at once, and slowLink delivers it in half a minute.
const slowSize, slowLink = 2 << 20, 64 << 10

// beginSlowUpload drops a file on a creator's form, and returns once the server has a part of it.
func (s site) beginSlowUpload(browser context.Context, path string) (owner tab, link *testenv.Proxy, name string) {
	s.t.Helper()
	owner, link = s.proxied(s.tabOf(browser, creator(1)))
	owner.openForm(path)
	link.Narrow(slowLink)
	owner.do(drop(fileWith(s.t, "slow.mp4", servertest.Video(slowSize, 1))))
	return owner, link, s.awaitPartOf(owner, slowSize)
}

func testTrashWaitsForUpload(browser context.Context, t *testing.T, s site) {
	id := s.draft(1, "First")
	owner, link, name := s.beginSlowUpload(browser, editPath(id))
	owner.draftSaved()
	owner.do(click("#delete-draft"))
	owner.await(`!unfinished.hidden`)
	link.Narrow(rate.Inf)
	owner.holds("[name=part_filename]", "a.mp4,"+name)
	owner.draftSaved()
	testenv.Equal(t, "parts", partsOf(s.archive(id)), "a.mp4: "+name+":slow")
}

func testUploadFinishedElsewhere(browser context.Context, t *testing.T, s site) {
	id := s.submit(1, "First")
	owner, link, name := s.beginSlowUpload(browser, editPath(id))
	other := owner.beside()
	other.openForm(editPath(id))
	other.uploadsAre("fileless")
	link.Narrow(rate.Inf)
	owner.holds("[name=part_filename]", "a.mp4,"+name)
	other.uploadsAre("") // Its Cancel would delete the file that the first tab has yet to save.
	owner.follow(click("#save"))
	testenv.Equal(t, "parts", partsOf(s.archive(id)), "a.mp4: "+name+":slow")
}

func testCancelSparesFileFinishedElsewhere(browser context.Context, t *testing.T, s site) {
	id, file := s.submit(1, "First"), fileWith(t, "slow.mp4", servertest.Video(slowSize, 1))
	first, link := s.proxied(s.tabOf(browser, creator(1)))
	first.openForm(editPath(id))
	link.Narrow(slowLink)
	first.do(drop(file))
	name := s.awaitPartOf(first, slowSize)
	first.do(click("[data-upload=pause]"))

	second := first.beside()
	second.openForm(editPath(id))
	second.uploadsAre("fileless")
	second.do(drop(file))
	link.Narrow(rate.Inf)
	second.holds("[name=part_filename]", "a.mp4,"+name)
	first.do(run(`window.sent = []; XMLHttpRequest.prototype.open = (method) => sent.push(method)`), click("[data-upload=cancel]"))
	first.uploadsAre("")
	first.await(`!sent.includes("DELETE")`)
	second.follow(click("#save"))
	testenv.Equal(t, "parts", partsOf(s.archive(id)), "a.mp4: "+name+":slow")
}

func testCancelWithFullStorage(browser context.Context, t *testing.T, s site) {
	owner, link := s.proxied(s.tabOf(browser, creator(1)))
	owner.openForm(editPath(s.submit(1, "First")))
	link.Narrow(slowLink)
	owner.do(run(`Storage.prototype.setItem = () => { throw new DOMException("full", "QuotaExceededError"); }`))
	owner.do(drop(fileWith(t, "slow.mp4", servertest.Video(slowSize, 1))))
	owner.await(`document.querySelector("#uploads progress")?.value > 0`)
	owner.do(run(`window.sent = []; XMLHttpRequest.prototype.open = (method) => sent.push(method)`), click("[data-upload=cancel]"))
	owner.await(`sent.includes("DELETE")`)
}

func testProgressOfStoppedUpload(browser context.Context, _ *testing.T, s site) {
	const shown = `document.querySelector("#uploads progress").value`
	owner, link, _ := s.beginSlowUpload(browser, "/studio/new")
	owner.do(click("[data-upload=pause]"))
	owner.await(fmt.Sprintf("%s > 0 && %[1]s < %d", shown, slowSize/2))
	owner.do(click("[data-upload=resume]"))
	owner.await(fmt.Sprintf("%s > %d", shown, slowSize/2))
	link.Cut()
	owner.uploadsAre("retrying")
	owner.await(fmt.Sprintf("%s < %d", shown, slowSize/2))
}

func testResumeBetweenTries(browser context.Context, _ *testing.T, s site) {
	owner, link, name := s.beginSlowUpload(browser, "/studio/new")
	// From here on no wait ends by itself.
	owner.do(run(`window.setTimeout = () => 0`))
	link.Cut()
	owner.uploadsAre("retrying")
	link.Narrow(rate.Inf)
	link.Mend()
	owner.do(click("[data-upload=pause]"), click("[data-upload=resume]"))
	owner.holds("[name=part_filename]", name)
}
