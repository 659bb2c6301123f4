// Package web serves the creator studio, the staff console and the public page.
//
// A page knows only what the API tells the person who is signed in: it calls the
// generated clients with their token, and has no access rules of its own. Users'
// text reaches a page only through html/template, and no page has inline script
// or style. No archive changes on a GET.
//
// Every form and button carries the version that its page showed. An edit is merged with what has been
// saved since (merge.go), and a button is refused (change.go). A notice says only what the API's reply proves.
package web

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

//go:embed static templates zh.json
var files embed.FS

// Only covers and renditions may come from elsewhere. A blob is a cover that has just been picked.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' https: http: blob:; " +
	"media-src 'self' https: http:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Ledger records, for every instance, the links that were used and the sessions that were ended.
type Ledger interface {
	Spend(ctx context.Context, id string, expires time.Time) (first bool, err error)
	Spent(ctx context.Context, id string, issued time.Time) (bool, error)
}

// Config is what the pages need.
type Config struct {
	Conn      grpc.ClientConnInterface
	Transfers http.Handler // the API's routes for uploads and files
	Keyring   *auth.Keyring
	Verifier  *auth.Verifier
	Ledger    Ledger
	Log       *slog.Logger
	URL       *url.URL // where browsers reach the server
	OIDC      OIDC
}

type site struct {
	Config
	locales  []*locale
	provider *provider // nil without OIDC

	archives   apiv1.ArchiveServiceClient
	lists      apiv1.ListServiceClient
	bulk       apiv1.BulkServiceClient
	viewers    apiv1.PublicServiceClient
	production apiv1.ProductionServiceClient
	categories apiv1.CategoryServiceClient
}

// New returns the handler of every page.
func New(config Config) (_ http.Handler, err error) {
	s := &site{
		Config:     config,
		archives:   apiv1.NewArchiveServiceClient(config.Conn),
		lists:      apiv1.NewListServiceClient(config.Conn),
		bulk:       apiv1.NewBulkServiceClient(config.Conn),
		viewers:    apiv1.NewPublicServiceClient(config.Conn),
		categories: apiv1.NewCategoryServiceClient(config.Conn),
		production: apiv1.NewProductionServiceClient(config.Conn),
	}
	assets, err := assetsVersion()
	if err != nil {
		return nil, err
	}
	if s.locales, err = loadLocales(assets); err != nil {
		return nil, err
	}
	if s.provider, err = newProvider(config.OIDC, config.URL.JoinPath("signin/callback")); err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /static/{name}", serveAsset(assets))
	mux.HandleFunc(UploadsPath, s.upload)
	mux.HandleFunc(UploadsPath+"/", s.upload)
	mux.HandleFunc("GET "+filesPath+"/{id}/{file}", s.file)
	for pattern, page := range map[string]handler{ // for anyone
		"/":                    func(*visit) error { return errNoPage },
		"GET /video/{id}":      s.video,
		"POST /preferences":    withFormToken(s.prefer),
		"GET /signin":          s.signInPage,
		"GET /signin/link":     s.offerLink,
		"POST /signin/link":    withFormToken(s.useLink),
		"GET /signin/oidc":     s.startOIDC,
		"GET /signin/callback": s.finishOIDC,
		"POST /signout":        withFormToken(s.signOut),
	} {
		mux.Handle(pattern, s.serve(page))
	}
	for pattern, page := range map[string]handler{ // for those who are signed in
		"GET /{$}":                                     s.home,
		"GET /studio":                                  s.list,
		"GET /studio/export":                           s.export,
		"POST /studio":                                 s.changeMany,
		"GET /studio/new":                              s.submitForm,
		"POST /studio/new":                             s.submit,
		"POST /studio/drafts":                          s.autosaveNew,
		"POST /studio/drafts/{id}":                     s.autosave,
		"GET /studio/archives/{id}":                    s.overview,
		"GET /studio/archives/{id}/edit":               s.editForm,
		"POST /studio/archives/{id}/edit":              s.edit,
		"GET /studio/archives/{id}/history":            s.history,
		"GET /studio/archives/{id}/versions/{version}": s.version,
		"POST /studio/archives/{id}/{action}":          s.act,
		"GET /review":                                  s.queue,
		"GET /review/next":                             s.nextReview,
		"GET /review/{id}":                             s.reviewForm,
		"POST /review/{id}":                            s.review,
		"GET /operations":                              s.operations,
		"GET /operations/failed":                       s.failed,
		"GET /operations/stuck":                        s.stuck,
		"GET /categories":                              s.categoryList,
		"POST /categories":                             s.changeCategory,
		"GET /lookup":                                  s.lookup,
	} {
		if strings.HasPrefix(pattern, http.MethodPost) {
			page = withFormToken(page)
		}
		mux.Handle(pattern, s.serve(s.signedIn(page)))
	}

	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.fail(s.newVisit(w, r), errForged) }))
	// A proxy may pass on a Host other than the one that the browser asked for.
	if err := protection.AddTrustedOrigin(config.URL.Scheme + "://" + config.URL.Host); err != nil {
		return nil, err
	}
	return protection.Handler(mux), nil
}

func (s *site) home(v *visit) error {
	switch v.User.Role {
	case auth.Admin:
		return v.redirect("/operations")
	case auth.Reviewer:
		return v.redirect("/review")
	default:
		return v.redirect("/studio")
	}
}

// assetsVersion names the content of the static files, so that browsers may keep them for good.
func assetsVersion() (string, error) {
	names, err := fs.Glob(files, "static/*")
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, name := range names {
		content, err := files.ReadFile(name)
		if err != nil {
			return "", err
		}
		sum.Write(content)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6]), nil
}

func serveAsset(version string) http.HandlerFunc {
	server := http.FileServerFS(files)
	return func(w http.ResponseWriter, r *http.Request) {
		// During a roll-out, a page of one release may ask an instance of another.
		if r.URL.Query().Get("v") == version {
			w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
		}
		limitWriting(w)
		server.ServeHTTP(w, r)
	}
}
