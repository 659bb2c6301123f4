package acceptance_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// listsCategories reports an error unless a caller with that token, which may be empty, gets the list, one on each page.
func listsCategories(t *testing.T, s *servertest.Server, token, want string) error {
	t.Helper()
	req := &apiv1.ListCategoriesRequest{PageSize: 1}
	var got []string
	err := rpc.EachPage(client.WithToken(t.Context(), token), apiv1.NewCategoryServiceClient(s.Conn).ListCategories, req, &req.PageToken,
		func(page *apiv1.ListCategoriesResponse) error {
			for _, c := range page.GetCategories() {
				got = append(got, fmt.Sprint(c.GetId(), " ", c.GetName()))
			}
			got = append(got, "|")
			return nil
		})
	if text := strings.Join(got, ""); err == nil && text != want {
		return fmt.Errorf("the categories are %s, want %s", text, want)
	}
	return err
}

func TestEveryInstanceHasTheStoresCategories(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		first := servertest.Start(t, u, oneShard)
		second := servertest.Start(t, u)
		reviewer := first.Token(auth.Principal{Role: auth.Reviewer})
		first.CLI("categories", "add", "5", " 动画 ")
		first.CLI("categories", "add", "7", "Games")
		testenv.Equal(t, "adding", first.REST(reviewer, "POST /v1/categories", `{"id": 1, "name": "Tunes"}`).Status, http.StatusOK)
		testenv.Equal(t, "adding over it", first.REST(reviewer, "POST /v1/categories", `{"id": 1, "name": "Other"}`).Status, http.StatusConflict)
		testenv.Equal(t, "renaming", first.REST(reviewer, "POST /v1/categories/1:rename", `{"name": "Music"}`).Status, http.StatusOK)
		testenv.Equal(t, "a stale rename's status", first.TryCLI("categories", "rename", "1", "Songs", "--expected-name", "Tunes").Status, 1)
		for range 2 {
			testenv.Equal(t, "removing", first.REST(reviewer, "DELETE /v1/categories/7?request_id=once", "").Status, http.StatusOK)
		}
		testenv.Equal(t, "a damaged page token", first.REST("", "GET /v1/categories?page_token=x", "").Status, http.StatusBadRequest)

		const want = "1 Music|5 动画|"
		testenv.Eventually(t, func() error { return listsCategories(t, second, "", want) })
		refusal := second.REST(second.Token(auth.Principal{Role: auth.Creator, MID: 7}), "POST /v1/archives", `{"title": "a", "category_id": 7, "parts": [{"filename": "a.mp4"}]}`)
		testenv.Equal(t, "a submit's refusal in "+refusal.Body, refusal.Status == http.StatusBadRequest && strings.Contains(refusal.Body, "category_id is 7"), true)

		backup, restored, moved := filepath.Join(t.TempDir(), "backup"), testenv.SQLite(t), u.Sibling("moved")
		first.CLI("backup", backup)
		first.CLI("restore", backup, "--store", servertest.StoreFlag(restored))
		testenv.OK(t, listsCategories(t, servertest.Start(t, restored), "", want))
		first.Stop()
		second.Stop()
		first.CLI("shard", "move-control", "--store", servertest.StoreFlag(u), "--to", servertest.StoreFlag(moved))
		testenv.OK(t, listsCategories(t, servertest.Start(t, moved), "", want))
	})
}

func TestTheShadowStoreAndASecondSiteShowTheCategories(t *testing.T) {
	t.Parallel()
	home := servertest.Start(t, testenv.SQLite(t), oneShard)
	home.CLI("categories", "add", "1", "Music")

	shadow := home.Token(auth.Principal{Role: auth.Admin, Shadow: true})
	home.CLI("categories", "add", "2", "Load", "--token", shadow)
	testenv.OK(t, listsCategories(t, home, shadow, "1 Music|2 Load|"))

	site := servertest.Start(t, sqldb.URL{}, func(c *server.Config) {
		c.Home, c.HomeToken = home.Address.URL(), home.Token(auth.Principal{Role: auth.Subscriber})
	})
	reply := site.REST("", "GET /v1/categories", "")
	testenv.Equal(t, "only the real one is in "+reply.Body, strings.Contains(reply.Body, "Music") && !strings.Contains(reply.Body, "Load"), true)
}
