package web_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

const stepPatience = time.Minute

// startBrowser starts Chromium, which can resolve no name, so only loopback addresses answer it.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	path := testenv.Program(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(stepPatience), chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("accept-lang", "en"),
	)
	allocator, release := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(release)
	browser, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	testenv.OK(t, chromedp.Do(browser))
	return browser
}

// tab is one person's window, with cookies of its own. A script error or a breach of the content policy fails its test.
type tab struct {
	t    testing.TB
	ctx  context.Context
	root string
	// questions counts the dialogs that have opened. Each is answered with yes.
	questions *atomic.Int32
}

func (s site) tab(browser context.Context) tab {
	return openTab(browser, s.t, s.Address.URL(), chromedp.WithNewBrowserContext())
}

// beside opens another tab with the same cookies.
func (b tab) beside() tab { return openTab(b.ctx, b.t, b.root) }

func openTab(parent context.Context, t testing.TB, root string, options ...chromedp.ContextOption) tab {
	ctx, closeTab := chromedp.NewContext(parent, options...)
	testenv.OK(t, chromedp.Do(ctx))
	var watching sync.WaitGroup
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			} else if message.IsException() || message.Type == "error" && message.Source != "network" {
				t.Errorf("the browser says: %s", message)
			}
		}
	})
	dialogs, questions := chromedp.Events(ctx, cdppage.JavascriptDialogOpening), new(atomic.Int32)
	watching.Go(func() {
		for _, err := range dialogs {
			if err != nil {
				return
			}
			questions.Add(1)
			_, _ = chromedp.Call(ctx, cdppage.HandleJavaScriptDialog, cdppage.HandleJavaScriptDialogParams{Accept: true}) // The tab may have closed.
		}
	})
	t.Cleanup(func() { closeTab(); watching.Wait() })
	_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Shanghai"})
	testenv.OK(t, err)
	return tab{t: t, ctx: ctx, root: root, questions: questions}
}

func (s site) tabOf(browser context.Context, person auth.Principal) tab {
	s.t.Helper()
	b := s.tab(browser)
	b.open(strings.TrimPrefix(s.link(person), b.root))
	b.follow(click("#continue"))
	return b
}

type step = chromedp.Action[chromedp.Void]

func click(selector string) step { return chromedp.Click(chromedp.CSS(selector)) }

func write(selector, text string) step { return chromedp.SendKeys(chromedp.CSS(selector), text) }

// replace types over all of a box's text.
func replace(selector, text string) step {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		return chromedp.Do(ctx, click(selector), run("document.activeElement.select()"), chromedp.KeyEvent(kb.Backspace+text))
	})
}

// pick sets a date or a choice, as its picker would.
func pick(selector, value string) step {
	return run(fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event("input", {bubbles: true}))`, selector, value))
}

func run(script string) step {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Run(ctx, chromedp.Evaluate[bool](script+"; true"))
		return err
	})
}

func back() step { return run("history.back()") }

// press is a key as a keyboard sends it. KeyEvent types its letter even when the page has taken the key.
func press(key string) step {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key, Text: key})
		return err
	})
}

func (b tab) do(steps ...step) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, stepPatience)
	defer cancel()
	_, err := chromedp.Call(ctx, cdppage.BringToFront, cdp.Empty{})
	testenv.OK(b.t, err)
	testenv.OK(b.t, chromedp.Do(ctx, steps...))
}

func (b tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.root + path))
}

// follow takes steps that lead to another page, and waits until that has loaded.
func (b tab) follow(steps ...step) {
	b.t.Helper()
	b.await(`(window.left = true)`)
	b.do(steps...)
	b.await(`!window.left && document.readyState === "complete"`)
}

func (b tab) await(condition string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		if holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); !holds {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("location.href + document.body.innerText"))
			return fmt.Errorf("%s does not hold (%w) at %s", condition, err, text)
		}
		return nil
	})
}

// firstID returns the id of the list's first video.
func (b tab) firstID() string {
	b.t.Helper()
	row, err := chromedp.Run(b.ctx, chromedp.Value(chromedp.CSS("[name=id]")))
	testenv.OK(b.t, err)
	id, _, _ := strings.Cut(row, "@")
	return id
}

func (b tab) holds(selector, value string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].map((box) => box.value).join() === %q", selector, value))
}

// approve presses A, once the page has been still for long enough to take it.
func (b tab) approve() {
	b.t.Helper()
	b.await(`document.querySelector("#approve:not([aria-disabled])")`)
	b.follow(press("a"))
}

func (b tab) sees(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
}

func TestInChromium(t *testing.T) {
	t.Parallel()
	browser, server := startBrowser(t), start(t).Server
	t.Run("from submit to restore", func(t *testing.T) { testLifecycle(browser, t, site{server, t}) })
	t.Run("search as you type", func(t *testing.T) { testSearch(browser, site{server, t}) })
	t.Run("markup stays text", func(t *testing.T) { testMarkup(browser, t, site{server, t}) })
}

func testLifecycle(browser context.Context, t *testing.T, s site) {
	owner, staff := s.tabOf(browser, creator(1)), s.tabOf(browser, reviewer)
	owner.sees("#results", "No videos yet")

	owner.follow(click("#results .button"))
	owner.do(
		write("#parts li:last-child [name=part_filename]", "second.mp4"), click("[data-part=add]"),
		write("#parts li:last-child [name=part_filename]", "first.mp4"), write("#parts li:last-child [name=part_duration_seconds]", "4:05"),
		click("#parts li:last-child [data-part=up]"),
	)
	owner.follow(click("#save"))
	owner.sees("#title-error", "Fill this in.")
	owner.await(`document.activeElement.id === "title"`)
	owner.follow(write("#title", "橘猫 at home"), chromedp.DoubleClick(chromedp.CSS("#save")))
	owner.sees("#results tbody", "In review")
	owner.sees(".pager", "1–1 of 1")
	id := owner.firstID()
	a := s.archive(id)
	testenv.Equal(t, "first part", fmt.Sprint(a.GetParts()[0].GetFilename(), " ", a.GetParts()[0].GetDurationSeconds()), "first.mp4 245")

	staff.open("/review")
	staff.follow(press("j"))
	staff.follow(press("r"), chromedp.KeyEvent("a bad title"), chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	staff.sees("#results", "Nothing is waiting")
	owner.sees("#results", "Rejected: a bad title") // without a reload
	s.visitor().get("/video/" + id).is(http.StatusNotFound)

	owner.follow(click("#edit-" + id))
	owner.follow(write("#title", kb.End+" again"), click("#save"))
	owner.sees("#results", "橘猫 at home again")
	staff.open("/review/" + id)
	staff.approve()
	staff.sees("#notice", "Approved")

	public := func(want int) {
		t.Helper()
		testenv.Eventually(t, func() error {
			if got := s.visitor().get("/video/" + id).status; got != want {
				return fmt.Errorf("the public page has the status %d, want %d", got, want)
			}
			return nil
		})
	}
	public(http.StatusOK)
	viewer := s.tab(browser)
	viewer.open("/video/" + id)
	viewer.sees("h1", "橘猫 at home again")
	viewer.await(`!document.documentElement.outerHTML.includes(".mp4")`)

	s.submit(1, "Another")
	owner.open("/studio")
	owner.sees(".pager", "of 2")
	owner.follow(click("#select-all"), click("[value=delete]"))
	owner.sees("#notice", "Moved to the trash: 2.")
	owner.sees("#tab-trash", "2")
	public(http.StatusNotFound)

	owner.follow(click("#tab-trash"))
	owner.follow(click("#select-all"), click("[value=restore]"))
	owner.sees("#results", "The trash is empty")
	owner.sees("#tab-all", "2")
	public(http.StatusOK)

	owner.follow(click(".top summary"), click("[value=zh-Hans]"))
	owner.sees("#results", "回收站是空的")
	owner.follow(click(".top summary"), click("[value=dark]"))
	owner.await(`getComputedStyle(document.documentElement).colorScheme === "dark"`)
	owner.follow(click(".top summary"), click("#sign-out"))
	owner.sees("#notice", "已退出")
}

func testSearch(browser context.Context, s site) {
	s.fill(2, 40)
	owner := s.tabOf(browser, creator(2))
	owner.do(press("/"), chromedp.KeyEvent("VIDEO 37"))
	owner.sees(".pager", "1–1 of 1")
	owner.sees("#announcer", "Videos found: 1")
	owner.await(`document.activeElement.id === "q"`)
	owner.follow(chromedp.Reload())
	owner.sees("#results tbody", "Video 37")
	owner.sees("#tab-all .size", "1")
	owner.await(`document.getElementById("q").value === "VIDEO 37"`)
}

func testMarkup(browser context.Context, t *testing.T, s site) {
	const markup = `"'></title></textarea><b class=injected>x</b><script>throw 1</script>`
	id := s.submit(3, markup)
	path, first := "/studio/archives/"+id, s.archive(id).GetVersion()
	s.edit(3, id, &apiv1.ArchiveChanges{
		Description: markup, Tags: []string{markup}, Source: markup, CoverUrl: s.Address.URL() + "/" + markup,
		Parts: []*apiv1.PartInput{{Filename: markup, Title: new(markup)}, {Filename: "b.mp4"}},
	})
	s.judge(id, approve, markup)
	s.edit(3, id, &apiv1.ArchiveChanges{Title: markup + "!"})
	s.judge(id, reject, markup)
	s.edit(3, id, &apiv1.ArchiveChanges{Title: markup + "?"})
	versions := fmt.Sprintf("%s/versions/%d?from=%d", path, s.archive(id).GetVersion(), first)
	testenv.Eventually(t, func() error {
		_, err := s.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: id})
		return err
	})

	for b, addresses := range map[tab][]string{
		s.tabOf(browser, creator(3)):                                        {"/studio", "/studio?q=" + markup, path, path + "/edit", path + "/history", versions, "/video/" + id},
		s.tabOf(browser, auth.Principal{Role: auth.Admin, Subject: markup}): {"/review", "/review/" + id, "/operations", "/lookup?id=" + markup},
	} {
		b.do(chromedp.EmulateViewport(360, 740))
		for _, address := range addresses {
			b.open(address)
			b.sees("body", markup)
			b.await(`!document.querySelector(".injected, [style], style") && [...document.scripts].every((script) => script.src)`)
			// While here: the page fits a phone, and a screen reader has a name for each control.
			b.await(`document.documentElement.scrollWidth <= innerWidth && document.querySelectorAll("h1").length === 1`)
			b.await(`[...document.querySelectorAll("a, button, summary, select, textarea, input:not([type=hidden])")]
				.every((control) => control.ariaLabel || control.labels?.length || control.textContent.trim())`)
		}
	}
	policy := s.visitor().get("/video/" + id).header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'; script-src 'self';") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}
}
