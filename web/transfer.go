package web

import (
	"net/http"
	"net/url"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/media"
)

// A browser has a session, and the API takes only tokens. These paths stand in for media.UploadsPath and media.FilesPath.
const (
	// UploadsPath takes whole files, so the server must not limit the bodies of requests under it.
	UploadsPath = "/studio/uploads"
	filesPath   = "/studio/media"
)

// upload passes a tus request on. It has no form, so its headers carry what a form's hidden fields would.
func (s *site) upload(w http.ResponseWriter, r *http.Request) {
	v := s.newVisit(w, r)
	token, err := s.useSession(v)
	account, _ := url.QueryUnescape(r.Header.Get("Gaojian-Account")) // A damaged one matches nobody.
	switch {
	case err != nil:
		s.fail(v, err)
	case !sameSecret(v.formToken, r.Header.Get("Gaojian-Form-Token")):
		s.fail(v, errForged)
	case account != v.User.Actor():
		s.fail(v, errOtherAccount)
	default:
		s.handOver(v, token, media.UploadsPath+strings.TrimPrefix(r.URL.Path, UploadsPath))
	}
}

// file serves any file that the person who is signed in may read.
func (s *site) file(w http.ResponseWriter, r *http.Request) {
	v := s.newVisit(w, r)
	token, err := s.useSession(v)
	if err != nil {
		s.fail(v, err)
		return
	}
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	s.handOver(v, token, media.FilesPath+strings.TrimPrefix(r.URL.Path, filesPath))
}

func (s *site) handOver(v *visit, token, path string) {
	r := v.r.Clone(v.r.Context())
	r.URL = &url.URL{Path: path}
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Del(apiv1.MIDHeader)
	s.Transfers.ServeHTTP(v.w, r)
}

// bySession returns the address at which a signed-in page reads a file. One in another store stays as it is.
func bySession(address string) string {
	if rest, ours := strings.CutPrefix(address, media.FilesPath+"/"); ours {
		return filesPath + "/" + rest
	}
	return address
}
