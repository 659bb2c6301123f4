package web_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
	"github.com/gaojian/gaojian/web"
)

var (
	reviewer = auth.Principal{Role: auth.Reviewer, Subject: "ann"}
	admin    = auth.Principal{Role: auth.Admin}
)

func creator(mid idgen.MID) auth.Principal { return auth.Principal{Role: auth.Creator, MID: mid} }

type site struct {
	*servertest.Server
	t testing.TB
}

func twoShards(c *server.Config) { c.Shards = 2 }

func start(t testing.TB, changes ...func(*server.Config)) site {
	t.Helper()
	return site{servertest.Start(t, testenv.SQLite(t), append(changes, twoShards)...), t}
}

func (s site) link(person auth.Principal) string {
	s.t.Helper()
	link, err := web.SignInLink(s.Keyring, s.PublicURL, person, time.Hour)
	testenv.OK(s.t, err)
	return link
}

func (s site) submit(mid idgen.MID, title string) string {
	s.t.Helper()
	saved, err := s.Archives.SubmitArchive(s.Creator(mid), &apiv1.SubmitArchiveRequest{Title: title, Parts: []*apiv1.PartInput{{Filename: "a.mp4"}}})
	testenv.OK(s.t, err)
	return saved.GetArchive().GetBvid()
}

func (s site) archive(id string) *apiv1.Archive {
	s.t.Helper()
	a, err := s.Archives.GetArchive(s.As(auth.Admin), &apiv1.GetArchiveRequest{Id: id})
	testenv.OK(s.t, err)
	return a
}

func (s site) edit(mid idgen.MID, id string, changes *apiv1.ArchiveChanges) {
	s.t.Helper()
	_, err := s.Archives.EditArchive(s.Creator(mid), &apiv1.EditArchiveRequest{Id: id, Changes: changes})
	testenv.OK(s.t, err)
}

func (s site) judge(id string, verdict apiv1.Verdict, reason string) {
	s.t.Helper()
	_, err := s.Archives.ReviewArchive(s.As(auth.Reviewer), &apiv1.ReviewArchiveRequest{Id: id, Revision: s.archive(id).GetRevision(), Verdict: verdict, Reason: reason})
	testenv.OK(s.t, err)
}

// visitor is a browser without a script.
type visitor struct {
	t      testing.TB
	root   *url.URL
	client *http.Client
	header http.Header
}

type page struct {
	t      testing.TB
	status int
	url    *url.URL
	header http.Header
	body   string
}

func (s site) visitor() *visitor {
	jar, err := cookiejar.New(nil)
	testenv.OK(s.t, err)
	root, err := url.Parse(s.Address.URL())
	testenv.OK(s.t, err)
	return &visitor{t: s.t, root: root, client: &http.Client{Jar: jar}, header: http.Header{}}
}

func (s site) signIn(person auth.Principal) *visitor {
	s.t.Helper()
	v := s.visitor()
	v.post("/signin/link", v.get(s.link(person)).fields()).is(http.StatusOK)
	return v
}

func (v *visitor) get(address string) page { return v.send(http.MethodGet, address, nil) }

func (v *visitor) post(address string, form url.Values) page {
	return v.send(http.MethodPost, address, form)
}

func (v *visitor) send(method, address string, form url.Values) page {
	v.t.Helper()
	to, err := v.root.Parse(address)
	testenv.OK(v.t, err)
	req, err := http.NewRequest(method, to.String(), strings.NewReader(form.Encode()))
	testenv.OK(v.t, err)
	req.Header = v.header.Clone()
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := v.client.Do(req)
	testenv.OK(v.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	testenv.OK(v.t, err)
	return page{t: v.t, status: resp.StatusCode, url: resp.Request.URL, header: resp.Header, body: string(body)}
}

// is ends the test unless the page has a status and all the texts.
func (p page) is(status int, texts ...string) page {
	p.t.Helper()
	_, main, _ := strings.Cut(p.body, "<main")
	if p.status != status {
		p.t.Fatalf("%s: status %d, want %d\n%.1500s", p.url, p.status, status, main)
	}
	for _, text := range texts {
		if !strings.Contains(html.UnescapeString(p.body), text) {
			p.t.Fatalf("%s lacks %q\n%.3000s", p.url, text, main)
		}
	}
	return p
}

var (
	inputs    = regexp.MustCompile(`<input [^>]*?name="(\w+)" value="([^"]*)"([^>]*)>`)
	textareas = regexp.MustCompile(`<textarea [^>]*?name="(\w+)"[^>]*>\n([^<]*)`)
	tickable  = regexp.MustCompile(`type="(radio|checkbox)"`)
	templates = regexp.MustCompile(`(?s)<template.*?</template>`)
)

// fields returns the page's inputs as they stand, but for its selects.
func (p page) fields(changes ...string) url.Values {
	form, body := url.Values{}, templates.ReplaceAllString(p.body, "")
	for _, match := range inputs.FindAllStringSubmatch(body, -1) {
		if !tickable.MatchString(match[0]) || strings.Contains(match[3], "checked") {
			form.Add(match[1], html.UnescapeString(match[2]))
		}
	}
	for _, match := range textareas.FindAllStringSubmatch(body, -1) {
		form.Add(match[1], strings.ReplaceAll(html.UnescapeString(match[2]), "\n", "\r\n"))
	}
	form.Set("copyright", "COPYRIGHT_UNSPECIFIED")
	for i := 0; i < len(changes); i += 2 {
		form.Set(changes[i], changes[i+1])
	}
	return form
}

// links returns the addresses of the links that have an id starting with prefix.
func (p page) links(prefix string) (addresses []string) {
	for _, match := range regexp.MustCompile(`id="`+prefix+`[^>]*?href="([^"]*)"`).FindAllStringSubmatch(p.body, -1) {
		addresses = append(addresses, html.UnescapeString(match[1]))
	}
	return addresses
}

// address returns what the page's script puts in the address bar.
func (p page) address() string {
	p.t.Helper()
	match := regexp.MustCompile(`data-address="([^"]*)"`).FindStringSubmatch(p.body)
	if match == nil {
		p.t.Fatalf("%s gives itself no address", p.url)
	}
	return html.UnescapeString(match[1])
}

// awaitPage waits until a page has a status and a text, as one that a read model fills soon does.
func (v *visitor) awaitPage(address string, status int, text string) (p page) {
	v.t.Helper()
	testenv.Eventually(v.t, func() error {
		if p = v.get(address); p.status != status || !strings.Contains(p.body, text) {
			return fmt.Errorf("%s has the status %d, want %d with %q", address, p.status, status, text)
		}
		return nil
	})
	return p
}
