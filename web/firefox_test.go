package web_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// firefoxPreferences keep Firefox on loopback: it resolves no name, and has nothing to report or fetch.
const firefoxPreferences = `
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("app.update.disabledForTesting", true);
user_pref("app.normandy.enabled", false);
user_pref("extensions.update.enabled", false);
user_pref("media.gmp-manager.updateEnabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("datareporting.usage.uploadEnabled", false);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.startup.page", 0);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("intl.accept_languages", "en");
user_pref("marionette.port", 0);
`

// firefox is one person's Firefox. It takes WebDriver's commands over Marionette, the protocol that is built into it.
// It leaves a page without asking, even one that has unsaved changes.
type firefox struct {
	t       testing.TB
	root    string
	conn    net.Conn
	replies *bufio.Reader
}

// firefoxOf starts a Firefox in Shanghai's time zone, and signs a person in.
func (s site) firefoxOf(person auth.Principal) firefox {
	s.t.Helper()
	profile := s.t.TempDir()
	testenv.OK(s.t, os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxPreferences), 0o600))
	cmd := exec.Command(testenv.Program(s.t, "firefox"), "--headless", "--marionette", "--no-remote", "--profile", profile)
	cmd.Env = append(os.Environ(), "HOME="+profile, "TZ=Asia/Shanghai", "MOZ_CRASHREPORTER_DISABLE=1")
	servertest.Companion(s.t, cmd)

	f := firefox{t: s.t, root: s.Address.URL()}
	testenv.Eventually(s.t, func() error {
		port, err := os.ReadFile(filepath.Join(profile, "MarionetteActivePort"))
		if err == nil {
			f.conn, err = net.Dial("tcp", "127.0.0.1:"+string(port))
		}
		return err
	})
	testenv.Close(s.t, f.conn)
	f.replies = bufio.NewReader(f.conn)
	_, err := f.receive() // its greeting
	testenv.OK(s.t, err)
	f.do("NewSession", parameters{})
	f.do("Navigate", parameters{URL: s.link(person)})
	f.click("#continue")
	f.await("body.signed-in")
	return f
}

func (f firefox) open(path string) {
	f.t.Helper()
	f.do("Navigate", parameters{URL: f.root + path})
}

func (f firefox) back() {
	f.t.Helper()
	f.do("Back", parameters{})
}

func (f firefox) reload() {
	f.t.Helper()
	f.do("Refresh", parameters{})
}

// click may return before the page that it leads to has come. Await something that only that page has.
func (f firefox) click(selector string) {
	f.t.Helper()
	f.do("ElementClick", parameters{Element: f.await(selector)})
}

// write replaces the text of a box.
func (f firefox) write(selector, text string) {
	f.t.Helper()
	box := f.await(selector)
	f.do("ElementClear", parameters{Element: box})
	f.do("ElementSendKeys", parameters{Element: box, Text: text})
}

// evaluate returns the value of a JavaScript expression, as a string.
func (f firefox) evaluate(expression string) (text string) {
	f.t.Helper()
	testenv.OK(f.t, json.Unmarshal(f.do("ExecuteScript", parameters{Script: "return String(" + expression + ")"}), &text))
	return text
}

// element is Firefox's id for an element of the page.
type element string

// await waits until a page that has loaded has a match for a selector.
func (f firefox) await(selector string) element {
	f.t.Helper()
	script := fmt.Sprintf(`
		const found = document.readyState === "complete" && document.querySelector(%[1]q);
		if (!found) throw new Error("nothing matches " + %[1]q + " at " + location.href + "\n" + document.body?.innerText);
		return found;`, selector)
	var found struct {
		ID element `json:"element-6066-11e4-a52e-4f735466cecf"` // The WebDriver standard fixes this name.
	}
	testenv.Eventually(f.t, func() error {
		value, err := f.call("ExecuteScript", parameters{Script: script})
		if err != nil {
			return err
		}
		return json.Unmarshal(value, &found)
	})
	return found.ID
}

type parameters struct {
	URL     string  `json:"url,omitempty"`
	Element element `json:"id,omitempty"`
	Text    string  `json:"text"`
	Script  string  `json:"script,omitempty"`
}

func (f firefox) do(command string, with parameters) json.RawMessage {
	f.t.Helper()
	value, err := f.call(command, with)
	testenv.OK(f.t, err)
	return value
}

// call sends [0, id, command, parameters], to which Firefox answers [1, id, error, result].
// One command runs at a time, so all can have the same id.
func (f firefox) call(command string, with parameters) (json.RawMessage, error) {
	request, err := json.Marshal([]any{0, 1, "WebDriver:" + command, with})
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintf(f.conn, "%d:%s", len(request), request); err != nil {
		return nil, err
	}
	reply, err := f.receive()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", command, err)
	}
	var (
		failure struct{ Error, Message string }
		result  struct{ Value json.RawMessage }
	)
	if err := json.Unmarshal(reply, &[]any{new(int), new(int), &failure, &result}); err != nil {
		return nil, err
	}
	if failure.Error != "" {
		return nil, fmt.Errorf("%s: %s: %s", command, failure.Error, failure.Message)
	}
	return result.Value, nil
}

// receive reads a message, which follows its length and a colon.
func (f firefox) receive() ([]byte, error) {
	if err := f.conn.SetReadDeadline(time.Now().Add(stepPatience)); err != nil {
		return nil, err
	}
	var length int
	if _, err := fmt.Fscanf(f.replies, "%d:", &length); err != nil {
		return nil, err
	}
	message := make([]byte, length)
	_, err := io.ReadFull(f.replies, message)
	return message, err
}

func TestSubmittingInFirefox(t *testing.T) {
	t.Parallel()
	owner := start(t).firefoxOf(creator(1))
	owner.open("/studio/new")
	owner.write("#title", "A slip")
	owner.write("#title", "橘猫 at home")
	owner.write("[name=part_filename]", "a.mp4")
	owner.click("#save")
	owner.await("#notice")

	owner.reload()
	owner.click("#results a.title")
	owner.await("#timeline")
	owner.back()
	testenv.Equal(t, "the list", owner.evaluate(`[...document.querySelectorAll("#results a.title")].map((a) => a.textContent)`), "橘猫 at home")
}
