package web_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// startOnEngines starts a site on MySQL, whose lists are in the search cluster at an address.
func startOnEngines(t *testing.T, search string, changes ...func(*server.Config)) site {
	t.Helper()
	s := servertest.Start(t, testenv.MySQL(t), append(changes, twoShards, func(c *server.Config) { c.Search, c.SearchShards = search, 1 })...)
	elastictest.Open(t, s.Store.Control().ID())
	t.Cleanup(s.Stop) // The server must stop before its indexes are deleted.
	return site{s, t}
}

// titles returns those of a list's rows.
func (d document) titles() string {
	var titles []string
	for n := range d.root.Descendants() {
		if n.Type == html.ElementNode && strings.HasPrefix(attribute(n, "id"), "open-") {
			titles = append(titles, textOf(n))
		}
	}
	return strings.Join(titles, "|")
}

// awaitList reloads a list until it has the titles, since a page waits only so long for search to catch up.
func awaitList(d document, titles string) document {
	d.t.Helper()
	testenv.Eventually(d.t, func() error {
		if got := d.titles(); got != titles {
			d = d.visitor.open(d.url.String())
			return fmt.Errorf("%s (status %d) lists %q, want %q", d.url, d.status, got, titles)
		}
		return nil
	})
	return d
}

func TestPagesOnMySQLAndOpenSearch(t *testing.T) {
	t.Parallel()
	s := startOnEngines(t, testenv.Require(t, testenv.SearchVar))
	owner, staff := s.signIn(creator(1)), s.signIn(reviewer)
	search := func(words, titles string) {
		t.Helper()
		awaitList(owner.open("/studio?q="+url.QueryEscape(words)), titles)
	}
	awaitPublic := func(id string, status int) {
		t.Helper()
		testenv.Eventually(t, func() error {
			if got := s.visitor().get("/video/" + id).status; got != status {
				return fmt.Errorf("the public page has the status %d, want %d", got, status)
			}
			return nil
		})
	}

	s.submit(2, "橘猫 of a neighbour")
	s.submit(1, "A dog")
	form := owner.open("/studio/new").fill("title", "橘猫 at home 🐈").fill("tags", "pets, 日常").fill("part_filename", "a.mp4")
	list := awaitList(form.press("id", "save"), "橘猫 at home 🐈|A dog")
	id := strings.TrimPrefix(list.links("open-")[0], "/studio/archives/")
	for _, words := range []string{"橘猫", "HOME", "日常", id} {
		search(words, "橘猫 at home 🐈")
	}

	list.press("id", "edit-"+id).fill("title", "橘猫 in the garden 🐈").press("id", "save").is(http.StatusOK)
	search("garden", "橘猫 in the garden 🐈")
	owner.get("/studio?q=home").is(http.StatusOK, "No videos match")
	testenv.Equal(t, "tags after the edit", fmt.Sprint(s.archive(id).GetTags()), "[pets 日常]")

	awaitPublic(id, http.StatusNotFound)
	staff.get("/review").is(http.StatusOK, "橘猫 in the garden 🐈")
	staff.open("/review/"+id).press("id", "approve").is(http.StatusOK, "Approved")
	testenv.Equal(t, "state", s.archive(id).GetState(), apiv1.State_STATE_OPEN)
	awaitPublic(id, http.StatusOK)
	awaitList(list.press("id", "tab-in_progress"), "A dog")

	file := owner.get("/studio/export?format=csv&q=garden").is(http.StatusOK)
	rows, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(file.body, "\ufeff"))).ReadAll()
	testenv.OK(t, err)
	if len(rows) != 2 || !slices.Contains(rows[1], id) || !slices.Contains(rows[1], "橘猫 in the garden 🐈") {
		t.Errorf("the export is %q", rows)
	}

	list = awaitList(owner.open("/studio").tick("pick-"+id).press("value", "delete"), "A dog")
	awaitPublic(id, http.StatusNotFound)
	trash := awaitList(list.press("id", "tab-trash"), "橘猫 in the garden 🐈")
	trash.tick("pick-"+id).press("value", "restore").is(http.StatusOK)
	search("garden", "橘猫 in the garden 🐈")
	awaitPublic(id, http.StatusOK)
	s.Verify()
}

func TestSigningOutEndsTheSessionOnEveryInstance(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		first := site{servertest.Start(t, store, twoShards), t}
		second := site{servertest.Start(t, store, twoShards, func(c *server.Config) {
			testenv.OK(t, os.Symlink(filepath.Join(first.Config.DataDir, "keys.json"), filepath.Join(c.DataDir, "keys.json")))
		}), t}
		id := first.submit(1, "Stays")

		// The copy keeps the cookies that signing out takes from the browser.
		browser, copied := first.signIn(creator(1)), second.visitor()
		copied.client.Jar.SetCookies(copied.root, browser.client.Jar.Cookies(browser.root))
		otherDevice := second.signIn(creator(1))
		form := copied.open("/studio/archives/"+id+"/edit").fill("title", "Changed")

		browser.open("/studio").press("id", "sign-out").is(http.StatusOK, "You are signed out.")
		testenv.Equal(t, "page", copied.get("/studio").url.Path, "/signin")
		form.press("id", "save").is(http.StatusUnauthorized)
		testenv.Equal(t, "title", first.archive(id).GetTitle(), "Stays")
		testenv.Equal(t, "page on another device", otherDevice.get("/studio").url.Path, "/studio")
	})
}
