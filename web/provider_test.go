package web_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// clientSecret has characters that HTTP's basic scheme must escape.
const clientSecret = "a secret: 100%+"

// startProvider runs testdata/provider.cjs, and returns its issuer.
func startProvider(t *testing.T, certificate testenv.Certificate, trusting http.RoundTripper, publicURL string) string {
	t.Helper()
	address := testenv.SpareAddress(t)
	cmd := exec.Command(testenv.Program(t, "node-with-oidc-provider"), "testdata/provider.cjs")
	cmd.Env = append(os.Environ(),
		fmt.Sprint("PORT=", address.Port), "CERT_FILE="+certificate.CertFile, "KEY_FILE="+certificate.KeyFile,
		"CLIENT_SECRET="+clientSecret, "REDIRECT_URI="+publicURL+"/signin/callback",
	)
	servertest.Companion(t, cmd)
	issuer := "https://" + address.String()
	testenv.Eventually(t, func() error {
		resp, err := (&http.Client{Transport: trusting}).Get(issuer + "/.well-known/openid-configuration")
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
	return issuer
}

// TestARealProvider has the real binary behind a proxy that ends TLS, and a provider with a private authority.
func TestARealProvider(t *testing.T) {
	t.Parallel()
	certificate := testenv.NewCertificate(t)
	trusting := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: certificate.Roots}}
	front := httptest.NewUnstartedServer(nil)
	defer front.Close()
	publicURL := "https://" + front.Listener.Addr().String()

	flags := []string{"--shards=1", "--public-url", publicURL, "--oidc-issuer", startProvider(t, certificate, trusting, publicURL), "--oidc-client-id=studio"}
	p := servertest.SpawnWith(t, []string{"SSL_CERT_FILE=" + certificate.AuthorityFile, "GAOJIAN_OIDC_CLIENT_SECRET=" + clientSecret}, testenv.SQLite(t), flags...)
	pair, err := tls.LoadX509KeyPair(certificate.CertFile, certificate.KeyFile)
	testenv.OK(t, err)
	front.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	front.Config.Handler = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.Address.HTTP})
	front.StartTLS()

	// askConsent goes from one of the site's addresses to the provider's last question.
	askConsent := func(t *testing.T, address, account string) document {
		t.Helper()
		v := visitorAt(t, publicURL)
		v.client.Transport = trusting
		return v.open(address).press("id", "continue").fill("login", account).fill("password", "any").press("type", "submit")
	}
	refused := func(t *testing.T, d document, server *servertest.Process, log string) {
		t.Helper()
		testenv.Equal(t, "the next page", d.visitor.get("/studio").url.Path, "/signin")
		if !strings.Contains(server.Output(), log) {
			t.Errorf("the log lacks %q", log)
		}
	}

	t.Run("a creator comes back to a bookmark, and submits", func(t *testing.T) {
		const bookmark = "/studio?q=%E7%8C%AB+%26+dog&sort=view+desc&visibility=private"
		list := askConsent(t, bookmark, "mei").press("type", "submit")
		list.is(http.StatusOK, "Creator 9007199254740993", `value="猫 & dog"`)
		testenv.Equal(t, "address", list.url.String(), publicURL+bookmark)
		list.visitor.open("/studio/new").fill("title", "Mei's first").fill("part_filename", "a.mp4").press("id", "save").is(http.StatusOK, "Mei's first")
		list.visitor.get("/review").is(http.StatusForbidden)
	})

	t.Run("a reviewer comes to the queue, and signs out", func(t *testing.T) {
		queue := askConsent(t, "/", "ann").press("type", "submit")
		queue.is(http.StatusOK, "Reviewer ann")
		testenv.Equal(t, "address", queue.url.String(), publicURL+"/review")
		queue.press("id", "sign-out").is(http.StatusOK, "You are signed out.")
		testenv.Equal(t, "the next page", queue.visitor.get("/review").url.Path, "/signin")
	})

	t.Run("an account with no role is refused", func(t *testing.T) {
		answer := askConsent(t, "/", "guest").press("type", "submit")
		answer.is(http.StatusForbidden, "not set up")
		refused(t, answer, p, "names no creator, reviewer or admin")
	})

	t.Run("a person who declines is refused", func(t *testing.T) {
		question := askConsent(t, "/", "mei")
		answer := question.press("href", question.url.String()+"/abort")
		answer.is(http.StatusUnauthorized, "did not finish")
		refused(t, answer, p, `error=access_denied description="End-User aborted interaction"`)
	})

	t.Run("a server that lacks the authority sends nobody there", func(t *testing.T) {
		wary := servertest.Spawn(t, testenv.SQLite(t), flags...)
		answer := visitorAt(t, wary.Address.URL()).open("/signin").press("id", "continue")
		answer.is(http.StatusServiceUnavailable)
		refused(t, answer, wary, "certificate signed by unknown authority")
	})
}
