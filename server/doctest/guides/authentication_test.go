package guides_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
)

func TestAuthentication(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"keys": []}`)) }))
	t.Cleanup(issuer.Close)
	g := doctest.Open(t, "docs/authentication.md")
	g.Export("GAOJIAN_SHARDS", "2")
	g.Replace("https://id.example.com", issuer.URL)
	g.Sh("gaojian serve; gaojian verify")
	g.Through("curl").Want(`"tab_counts"`)

	g.Rest()
	const list = `curl --no-fail -H "Authorization: Bearer $TOKEN" http://127.0.0.1:8080/v1/creators/1001/archives`
	old := g.Sh("gaojian keys list").Want(`[0-9a-f]{16}`)
	g.Sh("gaojian keys rotate; gaojian verify; " + list).Want(`"tab_counts"`)
	g.Sh("gaojian keys retire " + old + "; gaojian serve; " + list).Want("TOKEN_KEY_UNKNOWN")
}
