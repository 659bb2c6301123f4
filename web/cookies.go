package web

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"
	"time"
)

// cookie names something that the browser keeps.
type cookie string

const (
	sessionCookie  cookie = "gaojian_session"
	formCookie     cookie = "gaojian_form"
	oidcCookie     cookie = "gaojian_oidc"
	writtenCookie  cookie = "gaojian_written"
	nextCookie     cookie = "gaojian_next"
	noticeCookie   cookie = "gaojian_notice"
	languageCookie cookie = "gaojian_language"
	themeCookie    cookie = "gaojian_theme"
	// The page's script sets this cookie, so it has no __Host- prefix under TLS.
	zoneCookie = "gaojian_zone"
)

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
		// The token belongs to the browser, in which somebody else may have signed in since.
		if v.User != nil && v.r.PostForm.Has("account") && v.r.PostForm.Get("account") != v.User.Actor() {
			return errOtherAccount
		}
		return page(v)
	}
}

func sameSecret(kept, sent string) bool {
	return kept != "" && subtle.ConstantTimeCompare([]byte(kept), []byte(sent)) == 1
}
