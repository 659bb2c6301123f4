package web

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
	_ "time/tzdata" // A creator's zone must not depend on the machine's files.
	"unicode"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	maxForm        = 4 << 20
	readerPatience = time.Minute // for the browser to take a page
	noticeLife     = time.Minute
	year           = 365 * 24 * time.Hour
)

// cookie names something that the browser keeps.
type cookie string

const (
	sessionCookie  cookie = "gaojian_session"
	formCookie     cookie = "gaojian_form"
	oidcCookie     cookie = "gaojian_oidc"
	writtenCookie  cookie = "gaojian_written"
	noticeCookie   cookie = "gaojian_notice"
	languageCookie cookie = "gaojian_language"
	themeCookie    cookie = "gaojian_theme"
	// The page's script sets this cookie, so it has no __Host- prefix under TLS.
	zoneCookie = "gaojian_zone"
)

// visit is one request for a page. Templates get it as their data.
type visit struct {
	*locale
	User   *auth.Pass // nil unless signed in
	Zone   *time.Location
	Theme  string
	Notice notice
	Data   any // the page's own

	ctx       context.Context //nolint:containedctx // It is the request's context. signedIn adds the visitor's bearer token to it.
	w         http.ResponseWriter
	r         *http.Request
	secure    bool
	formToken string
	written   []string // the consistency tokens of this browser's last writes
}

// notice says how the last action went.
type notice struct {
	Text   string
	Failed bool
}

// handler answers a visit, or returns the error to show in its place.
type handler func(*visit) error

func (s *site) serve(page handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")

		v := &visit{Zone: time.UTC, ctx: r.Context(), w: w, r: r, secure: r.TLS != nil || s.URL.Scheme == "https"}
		v.locale = s.localeFor(v.cookie(languageCookie), r.Header.Get("Accept-Language"))
		v.Theme, v.formToken, v.written = v.cookie(themeCookie), v.cookie(formCookie), strings.Fields(v.cookie(writtenCookie))
		if zone, err := r.Cookie(zoneCookie); err == nil {
			v.useZone(zone.Value)
		}
		err := v.readForm()
		if err == nil {
			err = page(v)
		}
		if err != nil {
			s.fail(v, err)
		}
	}
}

func (v *visit) readForm() error {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	err := v.r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "That is too much to save at once. Go back and shorten it.")
	} else if err != nil && fault.From(err).Code == fault.Unavailable {
		return errBusy
	} else if err != nil {
		return errBadAddress
	}
	return nil
}

func (v *visit) useZone(name string) {
	if zone, err := time.LoadLocation(name); err == nil && zone != time.Local {
		v.Zone = zone
	}
}

// value returns a field of the form or the query.
func (v *visit) value(name string) string { return v.r.Form.Get(name) }

// cookieName has the browser refuse the cookie from other hosts, where it can.
func (v *visit) cookieName(c cookie) string {
	if v.secure {
		return "__Host-" + string(c)
	}
	return string(c)
}

func (v *visit) cookie(c cookie) string {
	found, err := v.r.Cookie(v.cookieName(c))
	if err != nil {
		return ""
	}
	value, _ := url.QueryUnescape(found.Value) // A damaged one is as good as none.
	return value
}

func (v *visit) setCookie(c cookie, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{ //nolint:gosec // It is Secure wherever there is TLS.
		Name: v.cookieName(c), Value: url.QueryEscape(value), Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, Secure: v.secure, SameSite: http.SameSiteLaxMode,
	})
}

func (v *visit) dropCookie(c cookie) { v.setCookie(c, "", -time.Second) }

// FormToken returns what a form must send back. It outlives the session, so that
// a form can be sent again after signing in again.
func (v *visit) FormToken() string {
	// A post from another site comes without the cookie, and must not replace it.
	if v.formToken == "" && v.r.Method != http.MethodPost {
		v.formToken = rand.Text()
		v.setCookie(formCookie, v.formToken, year)
	}
	return v.formToken
}

// withFormToken covers the browsers that do not say where a request comes from.
func withFormToken(page handler) handler {
	return func(v *visit) error {
		if !sameSecret(v.formToken, v.r.PostForm.Get("form_token")) {
			return errForged
		}
		return page(v)
	}
}

func sameSecret(kept, sent string) bool {
	return kept != "" && subtle.ConstantTimeCompare([]byte(kept), []byte(sent)) == 1
}

// Here returns the address to come back to after an action.
func (v *visit) Here() string { return v.r.URL.RequestURI() }

// Under reports whether the page's path starts with prefix.
func (v *visit) Under(prefix string) bool { return strings.HasPrefix(v.r.URL.Path, prefix) }

func (v *visit) render(status int, page string, data any) error {
	v.Data = data
	// Another window's refresh must not take the notice from the page that it is meant for.
	if kept := v.cookie(noticeCookie); kept != "" && v.r.Header.Get("Sec-Fetch-Dest") != "empty" {
		v.dropCookie(noticeCookie)
		if v.Notice.Text == "" {
			v.Notice = notice{Text: kept[1:], Failed: kept[0] == '!'}
		}
	}
	var html bytes.Buffer
	if err := v.pages[page].Execute(&html, v); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	limitWriting(v.w)
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // A failure means that the visitor has left.
	return nil
}

// limitWriting keeps a browser that stops reading from holding a reply for long.
func limitWriting(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(readerPatience)) // It fails only on a hijacked connection.
}

// redirect never leaves this site, since its address may come from a form.
func (v *visit) redirect(to string) error {
	// Browsers read a backslash as a slash and skip tabs and line breaks, and cleaning the path can bring any of them to the front.
	if !strings.HasPrefix(to, "/") || strings.HasPrefix(to, "//") || strings.Contains(to, `\`) || strings.ContainsFunc(to, unicode.IsControl) {
		to = "/"
	}
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

// finish ends an action, and has the next page say how it went.
func (v *visit) finish(to string, n notice) error {
	mark := "."
	if n.Failed {
		mark = "!"
	}
	v.setCookie(noticeCookie, mark+n.Text, noticeLife)
	return v.redirect(to)
}

func (s *site) prefer(v *visit) error {
	if language := v.value("language"); language != "" {
		v.setCookie(languageCookie, s.localeFor(language, "").Language, year)
	}
	switch theme := v.value("theme"); theme {
	case "light", "dark":
		v.setCookie(themeCookie, theme, year)
	case "system":
		v.dropCookie(themeCookie)
	}
	return v.redirect(v.value("back"))
}
