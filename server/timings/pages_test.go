package timings_test

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/internal/testenv"
)

func (w *world) pages() (rows []row) {
	id := w.long.GetBvid()
	fill := strings.NewReplacer("ID", id, "VERSION", fmt.Sprint(w.first), "WORD", url.QueryEscape(text(1)))
	visit := func(as auth.Principal, verb, path string, form url.Values) *http.Request {
		session, err := w.Keyring.IssuePass(auth.Session, as, time.Hour)
		testenv.OK(w.b, err)
		req := w.request(verb, fill.Replace(path), form.Encode())
		req.Header.Set("Cookie", "gaojian_zone=Asia/Shanghai; gaojian_form=token; gaojian_session="+session)
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		return req
	}
	get := func(as auth.Principal, paths ...string) {
		for _, path := range paths {
			rows = append(rows, row{"page " + path, func() func() {
				req := visit(as, http.MethodGet, path, nil)
				return func() { w.send(req, http.StatusOK) }
			}})
		}
	}
	post := func(as auth.Principal, path string, typed func() url.Values) {
		rows = append(rows, row{"form " + path, func() func() {
			form := typed()
			form.Set("form_token", "token")
			req := visit(as, http.MethodPost, path, form)
			return func() { w.send(req, http.StatusSeeOther) }
		}})
	}
	get(creator, "/studio", "/studio?tab=published", "/studio?sort=view+desc", "/studio?q=WORD", "/studio?page=1000", "/studio/new", "/studio/archives/ID", "/studio/archives/ID/edit",
		"/studio/archives/ID/history", "/studio/archives/ID/versions/VERSION", "/video/ID", "/studio/export?format=csv", "/studio/export?format=jsonl")
	get(admin, "/review", "/review/ID", "/operations", "/operations/stuck", "/lookup")

	draft := func() url.Values {
		req := w.submission()
		form := url.Values{"title": {req.GetTitle()}, "description": {req.GetDescription()}, "tags": {strings.Join(req.GetTags(), ", ")}, "publishing": {"now"}}
		for _, part := range req.GetParts() {
			for name, value := range map[string]string{"cid": "", "filename": part.GetFilename(), "title": part.GetTitle(), "duration_seconds": "4:05"} {
				form.Add("part_"+name, value)
			}
		}
		return form
	}
	post(creator, "/studio/new", draft)
	post(creator, "/studio/archives/ID/edit", func() url.Values {
		a, form := w.edit(w.long), draft()
		form.Set("version", fmt.Sprint(a.GetVersion()))
		return form
	})
	post(admin, "/review/ID", func() url.Values {
		return url.Values{"verdict": {"VERDICT_APPROVE"}, "revision": {fmt.Sprint(w.edit(w.long).GetRevision())}}
	})
	post(creator, "/studio", func() url.Values { return url.Values{"id": w.some(), "action": {"add_tags"}, "tags": {text(1)}} })
	return rows
}

// commands runs the real binary, so each time includes its start.
func (w *world) commands() (rows []row) {
	file := filepath.Join(w.b.TempDir(), "export")
	for _, line := range []string{
		"token --role admin", "archive get ID", "archive history ID", "archive list MID", "archive list MID --limit 0",
		"archive submit --mid MID --title WORD --part a.mp4", "archive edit ID --title WORD",
		"export MID --output FILE.csv", "export MID --output FILE.jsonl", "bulk edit MID --add-tag WORD --dry-run", "bulk edit MID --add-tag WORD --yes",
	} {
		rows = append(rows, row{"gaojian " + line, func() func() {
			args, fill := strings.Fields(line), strings.NewReplacer("MID", fmt.Sprint(mid), "ID", w.long.GetBvid(), "WORD", text(1), "FILE", file)
			for i := range args {
				args[i] = fill.Replace(args[i])
			}
			return func() { w.CLI(args...) }
		}})
	}
	return rows
}
