package web

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"net/http"
	"time"
)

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
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(readerPatience)) // Only a connection that has been taken over has none.
		server.ServeHTTP(w, r)
	}
}
