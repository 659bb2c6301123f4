package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // A creator's zone must not depend on the machine's files.
	"unicode"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	maxForm        = 4 << 20
	readerPatience = time.Minute // for the browser to take a page
	noticeLife     = time.Minute
	year           = 365 * 24 * time.Hour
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
	address   *url.URL // at which a GET shows this page
	secure    bool
	formToken string
	written   []string // the consistency tokens of this browser's last writes

	categories func() []*apiv1.Category // read at most once, and only if the page wants them
}

// notice says how the last action went.
type notice struct {
	Text   string
	Failed bool `json:",omitempty"`
	// Draft names the form that was saved, whose copy the page's script can now forget.
	Draft string `json:",omitempty"`
	// Unsaved is what the person typed, in case the page no longer has a box for it.
	Unsaved string `json:"-"`
}

// signedOut, in place of a form's name, has the script forget every form.
const signedOut = "signed-out"

// handler answers a visit, or returns the error to show in its place.
type handler func(*visit) error

func (s *site) serve(page handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := s.newVisit(w, r)
		err := v.readForm()
		if err == nil {
			err = page(v)
		}
		if err != nil {
			s.fail(v, err)
		}
	}
}

// newVisit leaves the request's body unread.
func (s *site) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")

	v := &visit{Zone: time.UTC, ctx: r.Context(), w: w, r: r, address: r.URL, secure: r.TLS != nil || s.URL.Scheme == "https"}
	v.locale = s.localeFor(v.cookie(languageCookie), r.Header.Get("Accept-Language"))
	v.Theme, v.formToken, v.written = v.cookie(themeCookie), v.cookie(formCookie), strings.Fields(v.cookie(writtenCookie))
	if zone, err := r.Cookie(zoneCookie); err == nil {
		v.useZone(zone.Value)
	}
	v.categories = sync.OnceValue(func() []*apiv1.Category {
		list, _ := s.listCategories(v) // Without it, the page shows numbers.
		return list
	})
	return v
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

// setting returns a field of the page's address, even if its form has one of the same name.
func (v *visit) setting(name string) string { return v.address.Query().Get(name) }

// showAs gives the page an address other than the request's.
func (v *visit) showAs(address string) {
	if parsed, err := url.Parse(address); err == nil { // Callers escape what they put in it.
		v.address = parsed
	}
}

// refreshing reports whether the page's script is asking, and not a person.
func (v *visit) refreshing() bool { return v.r.Header.Get("Gaojian-Refresh") != "" }

// Here returns the address to come back to after an action.
func (v *visit) Here() string { return v.address.RequestURI() }

// Reloadable reports whether the page's script may put Here in the address bar, so that reloading sends no form again.
func (v *visit) Reloadable() bool {
	_, failed := v.Data.(errorPage) // There, sending the form again is the way on.
	return !failed && (v.r.Method == http.MethodPost || v.address != v.r.URL)
}

// Posted reports whether the page is the answer to a form, and so holds what was typed in it.
func (v *visit) Posted() bool { return v.r.Method == http.MethodPost }

// Under reports whether the page's path starts with prefix.
func (v *visit) Under(prefix string) bool { return strings.HasPrefix(v.address.Path, prefix) }

func (v *visit) render(status int, page string, data any) error {
	v.Data = data
	// Another window's refresh must not take the notice from the page that it is meant for.
	if kept := v.cookie(noticeCookie); kept != "" && !v.refreshing() {
		v.dropCookie(noticeCookie)
		if v.Notice.Text == "" {
			_ = json.Unmarshal([]byte(kept), &v.Notice) // A damaged one is as good as none.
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
	http.Redirect(v.w, v.r, to, http.StatusSeeOther) //nolint:gosec // The check above keeps it on this site.
	return nil
}

// finish ends an action that has succeeded, and has the next page say what it did.
func (v *visit) finish(to string, sentences ...string) error {
	return v.redirectWith(to, notice{Text: strings.Join(sentences, " "), Draft: v.r.PostForm.Get("draft")})
}

func (v *visit) redirectWith(to string, n notice) error {
	kept, err := json.Marshal(n)
	if err != nil {
		return err
	}
	v.setCookie(noticeCookie, string(kept), noticeLife)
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
