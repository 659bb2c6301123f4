package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/internal/fault"
)

// MaxLinkLife is the longest that a sign-in link may last.
const MaxLinkLife = time.Hour

const (
	sessionLife = 12 * time.Hour
	// tokenLife covers the longest export. The token never leaves the process.
	tokenLife = time.Hour
	// nextLife is how long the page that asked for a sign-in is remembered, while its visitor gets a link.
	nextLife = 30 * time.Minute
	// channel is where the studio's submits come from, unless a link names another.
	channel = "web"
)

var (
	errBadPass      = refuse(http.StatusUnauthorized, "This sign-in link has expired or has been used. Ask for a new one.")
	errSignedOut    = refuse(http.StatusUnauthorized, "Your session has ended. Sign in again in a new tab, then reload this page to send what you typed.")
	errSessionOver  = refuse(http.StatusUnauthorized, "Your session has ended. Reload the page to sign in again.")
	errOtherAccount = refuse(http.StatusUnauthorized, "This form was opened under another account. Sign in to that one in a new tab, then reload this page to send what you typed.")
)

// SignInLink returns an address under root that signs a person in, once.
func SignInLink(ring *auth.Keyring, root *url.URL, person auth.Principal, life time.Duration) (string, error) {
	if life <= 0 || life > MaxLinkLife {
		return "", fault.BadField("ttl", "must be positive and at most 1h")
	}
	pass, err := ring.IssuePass(auth.SignInLink, person, life)
	return root.JoinPath("signin/link").String() + "?pass=" + pass, err
}

// ParseRoot reads the address at which browsers reach a server.
func ParseRoot(address string) (*url.URL, error) {
	root, err := url.Parse(address)
	if err != nil || root.Scheme != "http" && root.Scheme != "https" || root.Host == "" ||
		root.Path != "" && root.Path != "/" || root.User != nil || root.RawQuery != "" || root.Fragment != "" {
		return nil, fault.BadField("--public-url", "must be a scheme and a host with no path, such as https://studio.example.com")
	}
	return root, nil
}

// check returns errBadPass unless a pass is good and unspent.
func (s *site) check(v *visit, purpose auth.Purpose, text string) (auth.Pass, error) {
	pass, err := s.Verifier.VerifyPass(v.ctx, purpose, text)
	if err != nil {
		if fault.From(err).Code == fault.Unauthenticated {
			err = errBadPass
		}
		return pass, err
	}
	spent, err := s.Ledger.Spent(v.ctx, pass.ID, pass.Issued)
	if spent {
		err = errBadPass
	}
	return pass, err
}

// signedIn has a page's calls made as the person whose session the browser holds.
func (s *site) signedIn(page handler) handler {
	return func(v *visit) error {
		_, err := s.useSession(v)
		switch {
		case errors.Is(err, errSessionOver) && v.r.Method == http.MethodPost:
			return errSignedOut
		case errors.Is(err, errSessionOver) && !v.refreshing():
			return v.redirect("/signin?next=" + url.QueryEscape(v.Here()))
		case err != nil:
			return err
		}
		return page(v)
	}
}

// useSession gives a visit its user, and returns the token that stands for them.
func (s *site) useSession(v *visit) (token string, err error) {
	session, err := s.check(v, auth.Session, v.cookie(sessionCookie))
	if errors.Is(err, errBadPass) {
		return "", errSessionOver
	} else if err != nil {
		return "", err
	}
	if token, err = s.Keyring.Issue(session.Principal, tokenLife); err == nil {
		v.User, v.ctx = &session, client.WithToken(v.ctx, token)
	}
	return token, err
}

func (s *site) startSession(v *visit, person auth.Principal, next string) error {
	person.Channel = cmp.Or(person.Channel, channel)
	session, err := s.Keyring.IssuePass(auth.Session, person, sessionLife)
	if err != nil {
		return err
	}
	if err := s.endSession(v); err != nil {
		return err
	}
	v.setCookie(sessionCookie, session, sessionLife)
	v.dropCookie(nextCookie)
	return v.redirect(next)
}

// endSession makes every copy of the browser's session useless.
func (s *site) endSession(v *visit) error {
	session, err := s.check(v, auth.Session, v.cookie(sessionCookie))
	if errors.Is(err, errBadPass) {
		return nil
	} else if err == nil {
		_, err = s.Ledger.Spend(v.ctx, session.ID, session.Expires)
	}
	return err
}

func (s *site) signOut(v *visit) error {
	v.dropCookie(sessionCookie)
	if err := s.endSession(v); err != nil {
		return err
	}
	return v.redirectWith("/signin", notice{Text: v.t("You are signed out."), Draft: signedOut})
}

type signInPage struct {
	OIDC   bool
	Next   string
	Pass   string
	Person auth.Principal
}

func (s *site) signInPage(v *visit) error {
	// A sign-in link comes from elsewhere and cannot carry the address, nor can a second try after a refusal.
	next := cmp.Or(v.value("next"), v.cookie(nextCookie))
	if v.value("next") != "" {
		v.setCookie(nextCookie, next, nextLife)
	}
	return v.render(http.StatusOK, "signin", signInPage{OIDC: s.provider != nil, Next: next})
}

// offerLink leaves the link unused, because chat programs and mail scanners fetch links too.
func (s *site) offerLink(v *visit) error {
	link, err := s.check(v, auth.SignInLink, v.value("pass"))
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "signin", signInPage{Pass: v.value("pass"), Person: link.Principal})
}

func (s *site) useLink(v *visit) error {
	link, err := s.check(v, auth.SignInLink, v.value("pass"))
	if err != nil {
		return err
	}
	if first, err := s.Ledger.Spend(v.ctx, link.ID, link.Expires); err != nil {
		return err
	} else if !first {
		return errBadPass
	}
	return s.startSession(v, link.Principal, v.cookie(nextCookie))
}
