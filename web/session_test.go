package web_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
	"github.com/gaojian/gaojian/web"
)

func stayPut(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func TestALinkWorksOnce(t *testing.T) {
	t.Parallel()
	for engine, open := range map[string]func(testing.TB) sqldb.URL{"sqlite": testenv.SQLite, "mysql": testenv.MySQL} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			store := open(t)
			first := site{servertest.Start(t, store, twoShards), t}
			link := strings.TrimSpace(first.CLI("login", "--role", "creator", "--mid", "7"))

			var (
				racers  sync.WaitGroup
				winners atomic.Int32
				form    url.Values
				v       *visitor
			)
			var visits []func()
			for range 6 {
				racer := first.visitor()
				fields := racer.get(link).is(http.StatusOK, "Creator 7").fields() // A preview uses nothing up.
				v, form = racer, fields
				visits = append(visits, func() {
					if racer.post("/signin/link", fields).status == http.StatusOK {
						winners.Add(1)
					}
				})
			}
			for _, visit := range visits {
				racers.Go(visit)
			}
			racers.Wait()
			testenv.Equal(t, "sign-ins", winners.Load(), 1)

			// Another instance has only the keys and the store in common with the first.
			first.Stop()
			second := site{servertest.Start(t, store, twoShards, func(c *server.Config) { c.DataDir = first.Config.DataDir }), t}
			v.post(second.Address.URL()+"/signin/link", form).is(http.StatusUnauthorized, "has been used")
			form.Set("pass", form.Get("pass")+"\n")
			v.post(second.Address.URL()+"/signin/link", form).is(http.StatusUnauthorized)
			second.signIn(creator(7))
		})
	}
}

func TestSessions(t *testing.T) {
	t.Parallel()
	s := start(t)

	t.Run("a link, a session and a token are each good for one thing", func(t *testing.T) {
		_, link, _ := strings.Cut(s.link(admin), "pass=")
		session, err := s.Keyring.IssuePass(auth.Session, admin, time.Hour)
		testenv.OK(t, err)
		for _, pass := range []string{link, session} {
			testenv.Equal(t, "the API's answer", s.REST(pass, "GET /v1/reviews", "").Status, http.StatusUnauthorized)
		}
		for _, other := range []string{session, s.Token(admin)} {
			s.visitor().get("/signin/link?pass=" + other).is(http.StatusUnauthorized)
		}
		for _, other := range []string{link, s.Token(admin)} {
			v := s.visitor()
			v.header.Set("Cookie", "gaojian_session="+other)
			testenv.Equal(t, "page", v.get("/review").url.Path, "/signin")
		}
	})

	t.Run("links are for people, and short-lived", func(t *testing.T) {
		for args, status := range map[string]int{"--role worker": 2, "--role creator": 1, "--role admin --ttl 2h": 1} {
			testenv.Equal(t, "exit status of "+args, s.TryCLI(strings.Fields("login "+args)...).Status, status)
		}
		link, err := web.SignInLink(s.Keyring, s.PublicURL, admin, time.Nanosecond)
		testenv.OK(t, err)
		testenv.Eventually(t, func() error {
			if status := s.visitor().get(link).status; status != http.StatusUnauthorized {
				return fmt.Errorf("status %d", status)
			}
			return nil
		})
	})

	t.Run("signing out ends a copied session too", func(t *testing.T) {
		v, copied := s.signIn(creator(1)), s.visitor()
		copied.client.Jar.SetCookies(v.root, v.client.Jar.Cookies(v.root))
		form := copied.get("/studio/new").is(http.StatusOK, "Add a part").fields()
		v.post("/signout", form).is(http.StatusOK, "You are signed out.")
		testenv.Equal(t, "page", copied.get("/studio?tab=trash").url.RequestURI(), "/signin?next=%2Fstudio%3Ftab%3Dtrash")
		copied.post("/studio/new", form).is(http.StatusUnauthorized, "reload this page")
	})

	t.Run("a form from elsewhere changes nothing", func(t *testing.T) {
		v, id := s.signIn(creator(1)), s.submit(1, "Stays")
		path := "/studio/archives/" + id
		form := v.get(path).fields()
		v.post(path+"/delete", nil).is(http.StatusForbidden)
		v.post(path+"/delete", s.signIn(creator(2)).get("/studio").fields()).is(http.StatusForbidden)
		v.get(path + "/delete").is(http.StatusNotFound)
		for name, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "https://elsewhere.example"} {
			v.header = http.Header{name: {value}}
			v.post(path+"/delete", form).is(http.StatusForbidden)
		}
		testenv.Equal(t, "in the trash", s.archive(id).GetDeletedAt() != nil, false)
		v.header = http.Header{"Sec-Fetch-Site": {"same-origin"}}
		v.post(path+"/delete", form).is(http.StatusOK, "moved to the trash")
	})

	t.Run("a redirect stays on the site", func(t *testing.T) {
		v := s.visitor()
		v.client.CheckRedirect = stayPut
		v.post("/preferences", url.Values{"theme": {"dark"}}).is(http.StatusForbidden)
		testenv.Equal(t, "cookies from a refused post", len(v.client.Jar.Cookies(v.root)), 0)
		signIn := v.get("/signin")
		for _, back := range []string{"https://elsewhere.example", "//elsewhere.example", `/\elsewhere.example`, "/\t/elsewhere.example", "/#/../\t/elsewhere.example", ""} {
			testenv.Equal(t, back, v.post("/preferences", signIn.fields("back", back)).header.Get("Location"), "/")
		}
	})
}

func TestCookiesBehindTLS(t *testing.T) {
	t.Parallel()
	s := start(t, func(c *server.Config) { c.PublicURL = "https://studio.example" })
	v := s.visitor()
	v.client.CheckRedirect = stayPut
	form := v.get(strings.TrimPrefix(s.link(admin), "https://studio.example")).fields()
	v.client.Jar = nil
	v.header.Set("Cookie", "__Host-gaojian_form="+form.Get("form_token"))
	cookie, err := http.ParseSetCookie(v.post("/signin/link", form).is(http.StatusSeeOther).header.Get("Set-Cookie"))
	testenv.OK(t, err)
	if cookie.Name != "__Host-gaojian_session" || !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("the session's cookie is %+v", cookie)
	}
}

// issuer is an identity provider that signs everyone in. A code is the request that asked for it.
type issuer struct {
	*httptest.Server
	claims atomic.Value // members of a JSON object, which replace the usual ones
	forged atomic.Bool
	down   atomic.Bool
}

func newIssuer(t *testing.T) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.OK(t, err)
	otherKey, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.OK(t, err)
	discovery := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.RS256}}}
	mux, i := http.NewServeMux(), new(issuer)
	mux.Handle("/", discovery)
	mux.HandleFunc("/auth", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+url.Values{"state": {r.FormValue("state")}, "code": {r.URL.RawQuery}}.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		asked, _ := url.ParseQuery(r.FormValue("code"))
		if _, secret, _ := r.BasicAuth(); secret != "secret" || oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != asked.Get("code_challenge") {
			http.Error(w, "invalid_grant", http.StatusBadRequest)
			return
		}
		var claims map[string]json.RawMessage
		text := fmt.Sprintf(`{"iss": %q, "aud": "studio", "sub": "ann", "exp": %d, "nonce": %q, %s}`, i.URL, time.Now().Add(time.Hour).Unix(), asked.Get("nonce"), i.claims.Load())
		if err := json.Unmarshal([]byte(text), &claims); err != nil {
			t.Error(err)
		}
		signed, _ := json.Marshal(claims)
		signer := key
		if i.forged.Load() {
			signer = otherKey
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "unused", "token_type": "Bearer", "id_token": %q}`, oidctest.SignIDToken(signer, "k", oidc.RS256, string(signed)))
	})
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if i.down.Load() {
			http.Error(w, "down", http.StatusBadGateway)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(i.Close)
	discovery.SetIssuer(i.URL)
	return i
}

func TestOIDC(t *testing.T) {
	t.Parallel()
	provider := newIssuer(t)
	s := start(t, func(c *server.Config) {
		c.OIDCIssuer, c.OIDCClientID, c.OIDCClientSecret, c.OIDCRoleClaim = provider.URL, "studio", "secret", "realm.roles"
	})
	const isAdmin = `"realm": {"roles": ["admin"]}`
	signIn := func(claims string) page {
		provider.claims.Store(claims)
		v := s.visitor()
		return v.get(v.get("/studio?tab=trash").links("continue")[0])
	}

	signIn(`"realm": {"roles": ["other", "creator"]}, "mid": 9007199254740993`).is(http.StatusOK, "Creator 9007199254740993", "The trash is empty")
	signIn(isAdmin).is(http.StatusOK, "Admin ann")
	for _, claims := range []string{`"role": "admin"`, `"realm": {"roles": ["worker"]}`, `"realm": {"roles": ["creator"]}`} {
		signIn(claims).is(http.StatusForbidden, "not set up")
	}
	for _, wrong := range []string{`"nonce": "another"`, `"aud": "another"`, `"iss": "https://another.example"`, `"exp": 1`} {
		signIn(isAdmin + "," + wrong).is(http.StatusUnauthorized)
	}
	provider.forged.Store(true)
	signIn(isAdmin).is(http.StatusUnauthorized)
	provider.forged.Store(false)

	// A browser drops a cookie of over 4,096 bytes.
	far := s.visitor()
	far.client.CheckRedirect = stayPut
	if cookie := far.get("/signin/oidc?next=" + url.QueryEscape("/studio?q="+url.QueryEscape(strings.Repeat("猫", 400)))).header.Get("Set-Cookie"); cookie == "" || len(cookie) > 4096 {
		t.Errorf("signing in from a long address sets a cookie of %d bytes", len(cookie))
	}

	// An answer is good only in the browser that asked for it.
	callback := func(v *visitor) *url.URL {
		v.client.CheckRedirect = stayPut
		to, err := url.Parse(v.get(v.get("/signin/oidc").header.Get("Location")).header.Get("Location"))
		testenv.OK(t, err)
		return to
	}
	asker, other := s.visitor(), s.visitor()
	answer, othersAnswer := callback(asker), callback(other)
	s.visitor().get(answer.String()).is(http.StatusUnauthorized)
	mixed := func(state, code *url.URL) string {
		return "/signin/callback?" + url.Values{"state": state.Query()["state"], "code": code.Query()["code"]}.Encode()
	}
	other.get(mixed(answer, othersAnswer)).is(http.StatusUnauthorized)
	other.get(mixed(othersAnswer, answer)).is(http.StatusUnauthorized)
	asker.get(answer.String()).is(http.StatusSeeOther)
}

func TestSigningInWhileTheProviderIsDown(t *testing.T) {
	t.Parallel()
	provider := newIssuer(t)
	provider.claims.Store(`"role": "reviewer"`)
	provider.down.Store(true)
	s := start(t, func(c *server.Config) {
		c.OIDCIssuer, c.OIDCClientID, c.OIDCClientSecret = provider.URL, "studio", "secret"
	})
	v := s.visitor()
	v.get("/signin/oidc").is(http.StatusServiceUnavailable)
	s.signIn(admin).get("/review").is(http.StatusOK, "Admin")

	provider.down.Store(false)
	v.get("/signin/oidc").is(http.StatusOK, "Reviewer ann")
	provider.down.Store(true)
	v.get("/review").is(http.StatusOK, "Reviewer ann")
}

func TestARefusedCallbackIsLogged(t *testing.T) {
	t.Parallel()
	p := servertest.Spawn(t, testenv.SQLite(t), "--shards=1", "--oidc-issuer", newIssuer(t).URL, "--oidc-client-id=studio")
	v := visitorAt(t, p.Address.URL())
	v.client.CheckRedirect = stayPut
	logged := func(callback url.Values) string {
		t.Helper()
		before := len(p.Output())
		v.get("/signin/callback?" + callback.Encode()).is(http.StatusUnauthorized)
		return p.Output()[before:]
	}
	check := func(log, want string) {
		t.Helper()
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q:\n%s", want, log)
		}
	}

	check(logged(url.Values{"state": {"any"}, "code": {"any"}}), "came without its cookie")
	asked, err := url.Parse(v.get("/signin/oidc").header.Get("Location"))
	testenv.OK(t, err)
	check(logged(url.Values{"state": {"another"}, "code": {"any"}}), "state is not that of the browser's latest sign-in")

	log := logged(url.Values{
		"state": asked.Query()["state"], "error": {"access_denied\r\nlevel=ERROR"},
		"error_description": {"No\"\n\x1b[2J\u2028level=ERROR " + strings.Repeat("long", 1000)},
	})
	check(log, `refused a sign-in" error="access_denied\r\nlevel=ERROR" description="No\"\n\x1b[2J\u2028level=ERROR long`)
	testenv.Equal(t, "the whole description is logged", strings.Contains(log, strings.Repeat("long", 100)), false)
}
