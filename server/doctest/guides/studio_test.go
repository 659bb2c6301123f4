package guides_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
)

func TestStudio(t *testing.T) {
	t.Parallel()
	provider := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(provider.Close)
	g := doctest.Open(t, "docs/studio.md")
	g.Export("GAOJIAN_SHARDS", "2")
	g.Replace("https://id.example.com", provider.URL)
	g.Sh("gaojian serve --demo")
	link := g.Through("--role creator").Want(`http://\S+`)
	g.Sh("curl '" + link + "'").Want("Creator 1001")
	g.Through("--role reviewer").Want(`^https://studio\.example\.com/signin/link\?pass=`)
	g.Rest()
	g.Sh("curl localhost:8080/signin").Want(`href="/signin/oidc`)
}
