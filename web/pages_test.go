package web_test

import (
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/demo"
	"github.com/gaojian/gaojian/web"
)

const approve, reject = apiv1.Verdict_VERDICT_APPROVE, apiv1.Verdict_VERDICT_REJECT

// fill imports archives for a creator, and waits until the list has them.
func (s site) fill(mid idgen.MID, archives int) {
	s.t.Helper()
	rows := make([]*apiv1.ImportRow, archives)
	for i := range rows {
		rows[i] = &apiv1.ImportRow{Aid: int64(mid)*1e6 + int64(i), Mid: int64(mid), Title: fmt.Sprint("Video ", i), Counts: &apiv1.Counts{View: int64(i), Like: int64(i * 37 % archives)}}
	}
	loaded := 0
	for batch := range slices.Chunk(rows, 1000) {
		_, err := s.Imports.ImportArchives(s.As(auth.Admin), &apiv1.ImportArchivesRequest{Rows: batch})
		testenv.OK(s.t, err)
		loaded += len(batch)
		testenv.Eventually(s.t, func() error {
			found, err := s.Lists.ListArchives(s.As(auth.Admin), &apiv1.ListArchivesRequest{Mid: int64(mid)})
			if int(found.GetTotalSize()) != loaded {
				return fmt.Errorf("the list has %d: %w", found.GetTotalSize(), err)
			}
			return nil
		})
	}
}

func numbers(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}

func TestPages(t *testing.T) {
	t.Parallel()
	server := start(t).Server
	for name, test := range map[string]func(*testing.T, site){
		"one creator cannot reach another's pages": testOwnership,
		"a formula stays text in an export":        testExport,
		"errors stand beside their fields":         testFieldErrors,
		"the language is typed and shown":          testLanguage,
		"a form sent twice makes one archive":      testSubmitTwice,
		"an untouched form changes nothing":        testUntouched,
		"adding a tag keeps the others":            testAddingTags,
		"going back to an earlier revision":        testRevert,
		"paging, both ways":                        testPaging,
		"bulk edits from a stale page":             testStaleBulk,
		"bulk edits":                               testBulk,
	} {
		t.Run(name, func(t *testing.T) { test(t, site{server, t}) })
	}
}

func testOwnership(t *testing.T, s site) {
	id := s.submit(1, "A secret")
	path, before := "/studio/archives/"+id, s.archive(id)
	version := fmt.Sprint(before.GetVersion())
	owner, other := s.signIn(creator(1)), s.signIn(creator(2))
	form := other.get("/studio/new").fields("title", "Mine now", "version", version, "revision", "1", "id", id, "action", "delete")

	var seen []page
	for _, address := range []string{path, path + "/edit", path + "/history", path + "/versions/" + version} {
		owner.get(address).is(http.StatusOK, "A secret")
		seen = append(seen, other.get(address).is(http.StatusNotFound))
	}
	for _, address := range []string{"/studio?mid=1", "/studio/export?mid=1", "/review", "/review/" + id, "/operations", "/lookup?id=" + id} {
		seen = append(seen, other.get(address).is(http.StatusForbidden))
	}
	for _, action := range []string{"edit", "delete", "restore", "purge", "discard", "resubmit", "revert", "retry", "skip", "lock", "unlock"} {
		seen = append(seen, other.post(path+"/"+action, form).is(http.StatusNotFound))
	}
	seen = append(seen,
		other.post("/studio", form).is(http.StatusOK, "Did not go through: 1"),
		other.get("/studio?q="+id).is(http.StatusOK, "No videos match"),
		other.get("/video/"+id).is(http.StatusNotFound),
		s.visitor().get(path).is(http.StatusOK, "Sign in"),
	)
	for _, p := range seen {
		testenv.Equal(t, "the title is in "+p.url.String(), strings.Contains(p.body, "A secret"), false)
	}
	owner.post(path+"/lock", owner.get(path).fields("reason", "Mine")).is(http.StatusForbidden)
	owner.post("/review/"+id, owner.get(path).fields("verdict", "VERDICT_APPROVE")).is(http.StatusForbidden)
	testenv.Equal(t, "version", s.archive(id).GetVersion(), before.GetVersion())
}

func testExport(t *testing.T, s site) {
	s.fill(3, 150)
	v := s.signIn(creator(3))
	v.post("/studio/new", v.get("/studio/new").fields("title", "=1+1", "description", "@SUM(A1)", "tags", "+2", "part_filename", "a.mp4")).is(http.StatusOK)
	rows, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(v.get("/studio/export?format=csv").is(http.StatusOK, "=1+1").body, "\ufeff"))).ReadAll()
	testenv.OK(t, err)
	testenv.Equal(t, "rows", len(rows), 152)
	for _, cell := range slices.Concat(rows...) {
		if cell != "" && strings.ContainsAny(cell[:1], "=+-@") {
			t.Errorf("a spreadsheet would run %q", cell)
		}
	}
	v.header.Set("Cookie", "gaojian_zone=Asia/Shanghai")
	rows, err = csv.NewReader(strings.NewReader(v.get("/studio/export?format=csv&sort=like+desc&tab=published").body)).ReadAll()
	testenv.OK(t, err)
	cell := func(row int, column string) string { return rows[row][slices.Index(rows[0], column)] }
	for row := 1; row <= 150; row++ {
		testenv.Equal(t, "likes", cell(row, "counts.like"), fmt.Sprint(150-row))
	}
	created, err := time.Parse(time.RFC3339, cell(1, "created_at"))
	testenv.OK(t, err)
	testenv.Equal(t, "local time", cell(1, "local_created"), created.Add(8*time.Hour).Format(time.DateTime))
	testenv.Equal(t, "lines that match", strings.Count(v.get("/studio/export?format=jsonl&tab=in_progress").body, "\n"), 1)
}

func testLanguage(t *testing.T, s site) {
	v, id := s.signIn(creator(40)), s.submit(40, "A")
	page := "/studio/archives/" + id
	v.post(page+"/edit", v.get(page+"/edit").fields("language", "not a tag")).is(http.StatusBadRequest, `id="language-error"`)
	v.post(page+"/edit", v.get(page+"/edit").fields("language", "ZH_hans"))
	v.get(page).is(http.StatusOK, "<dt>Language</dt><dd>zh-Hans</dd>")

	older := v.get(page+"/edit").fields("title", "B")
	older.Del("language")
	v.post(page+"/edit", older)
	a := s.archive(id)
	testenv.Equal(t, "after a form without the input", a.GetTitle()+" "+a.GetLanguage(), "B zh-Hans")

	older = v.get(page+"/edit").fields("title", "")
	older.Del("language")
	refused := v.post(page+"/edit", older)
	refused.is(http.StatusBadRequest, `id="title-error"`)
	v.post(page+"/edit", refused.fields("title", "C"))
	a = s.archive(id)
	testenv.Equal(t, "after such a form was refused and sent again", a.GetTitle()+" "+a.GetLanguage(), "C zh-Hans")
}

func testFieldErrors(_ *testing.T, s site) {
	v := s.signIn(creator(4))
	v.header.Set("Accept-Language", "zh-CN,zh;q=0.9,en;q=0.8")
	form := v.get("/studio/new").fields("title", strings.Repeat("长", 201), "description", "Kept", "cover_url", "javascript:x", "tags", strings.Join(numbers(101), ","))
	v.post("/studio/new", form).is(http.StatusBadRequest, "Kept</textarea>",
		`id="title-error">现有 201 个字符，最多 200 个。`, `id="cover_url-error">请上传图片`, `id="tags-error">现有 101 个标签`, `id="part-0-filename-error">请填写此项。`)

	form = v.get("/studio/new").fields("title", "A", "part_filename", "a", "zone", "America/New_York")
	edit := "/studio/archives/" + s.submit(4, "A") + "/edit"
	for address, form := range map[string]url.Values{"/studio/new": form, edit: v.get(edit).fields("zone", "America/New_York")} {
		for _, unreadable := range [][3]string{
			{"part_duration_seconds", "long", `id="part-0-duration_seconds-error">请输入`},
			{"category_id", "cats", `id="category_id-error">`},
			{"publish_at", "2040-03-11T02:30", `id="publish_at-error">America/New_York`},
		} {
			form := maps.Clone(form)
			form.Set(unreadable[0], unreadable[1])
			v.post(address, form).is(http.StatusBadRequest, unreadable[2])
			form.Set("title", "")
			v.post(address, form).is(http.StatusBadRequest, unreadable[2], `id="title-error"`)
		}
	}
}

func testSubmitTwice(t *testing.T, s site) {
	v := s.signIn(creator(5))
	form := v.get("/studio/new").fields("title", "Once", "part_filename", "a.mp4")
	for range 2 {
		testenv.Equal(t, "rows", len(v.post("/studio/new", form).is(http.StatusOK, "was submitted").links("open-")), 1)
	}
	// Going back and typing another title is asked about, and then allowed.
	form.Set("title", "Another")
	asked := v.post("/studio/new", form)
	asked.is(asked.status, "saved once already")
	testenv.Equal(t, "rows", len(v.post("/studio/new", asked.fields()).links("open-")), 2)
}

func testUntouched(_ *testing.T, s site) {
	v, id := s.signIn(creator(7)), s.submit(7, " Two\nlines ")
	s.edit(7, id, &apiv1.ArchiveChanges{Description: "\nOne\r\ntwo\rthree", Tags: []string{"a, b"}})
	path := "/studio/archives/" + id + "/edit"
	v.post(path, v.get(path).fields()).is(http.StatusOK, "nothing to save")
}

func testAddingTags(t *testing.T, s site) {
	v, id := s.signIn(creator(12)), s.submit(12, "Tagged")
	path := "/studio/archives/" + id + "/edit"
	for _, tags := range [][]string{{"a", "b"}, {"one, two"}} {
		s.edit(12, id, &apiv1.ArchiveChanges{Tags: tags})
		form := v.get(path).fields()
		form.Set("tags", form.Get("tags")+"\r\nc, \"d, e\"")
		v.post(path, form).is(http.StatusOK, "were saved")
		testenv.Equal(t, "tags", strings.Join(s.archive(id).GetTags(), "|"), strings.Join(tags, "|")+"|c|d, e")
	}
}

func testRevert(t *testing.T, s site) {
	v, id := s.signIn(creator(8)), s.submit(8, "The old title")
	path, first := "/studio/archives/"+id, s.archive(id).GetVersion()
	s.judge(id, approve, "")
	approved := s.archive(id).GetVersion()
	s.edit(8, id, &apiv1.ArchiveChanges{Title: "The new title", Parts: []*apiv1.PartInput{{Filename: "b.mp4"}}, Visibility: apiv1.Visibility_VISIBILITY_PRIVATE})
	v.get(path).is(http.StatusOK, "The <del>old</del> title", "The <ins>new</ins> title")
	v.get(path+"/history").is(http.StatusOK, fmt.Sprintf("?from=%d", approved), "Visibility changed")

	v.post(path+"/revert", v.get(fmt.Sprint(path, "/versions/", first)).fields()).is(http.StatusOK, "saved as a new edit")
	a := s.archive(id)
	testenv.Equal(t, "content", a.GetTitle()+" "+a.GetParts()[0].GetFilename(), "The old title a.mp4")
	testenv.Equal(t, "visibility", a.GetVisibility(), apiv1.Visibility_VISIBILITY_PRIVATE)
}

func testPaging(t *testing.T, s site) {
	s.fill(9, 70)
	v := s.signIn(creator(9))
	first := v.get("/studio?sort=view+desc&q=video").is(http.StatusOK, "1–30 of 70", ">Video 69<")
	second := v.get(first.links("next")[0]).is(http.StatusOK, "31–60 of 70", ">Video 39<")
	third := v.get(second.links("next")[0]).is(http.StatusOK, "61–70 of 70", ">Video 0<")
	testenv.Equal(t, "links onward", len(third.links("next")), 0)
	v.get(v.get(third.links("previous")[0]).is(http.StatusOK, "31–60", ">Video 39<").links("previous")[0]).is(http.StatusOK, "1–30", ">Video 69<")

	v.get(first.links("last")[0]).is(http.StatusOK, "61–70 of 70")
	v.get(third.links("first")[0]).is(http.StatusOK, "1–30 of 70")
	for _, page := range []string{"4", "99999999999999999"} {
		v.get("/studio?page="+page).is(http.StatusOK, "61–70 of 70")
	}
	today := time.Now().UTC()
	v.get("/studio?to="+today.Format(time.DateOnly)).is(http.StatusOK, "of 70")
	v.get("/studio?from="+today.AddDate(0, 0, 1).Format(time.DateOnly)).is(http.StatusOK, "No videos match")
	for _, query := range []string{"tab=nope", "sort=nope", "from=nope", "category=-1", "mid=x", "q=%zz"} {
		v.get("/studio?" + query).is(http.StatusBadRequest)
	}
	v.header.Set("Cookie", "gaojian_written=damaged")
	v.get("/studio").is(http.StatusOK, "of 70")
}

func testStaleBulk(t *testing.T, s site) {
	s.fill(13, 32)
	v, hidden := s.signIn(creator(13)), "13000000"
	shown := v.get("/studio?q=video").body
	all := regexp.MustCompile(`name="all" value="([^"]*)"`).FindStringSubmatch(shown)[1]
	row := fmt.Sprint(s.archive(hidden).GetBvid(), "@", s.archive(hidden).GetVersion())
	s.edit(13, hidden, &apiv1.ArchiveChanges{Visibility: private})
	s.Verify() // The list has caught up afterwards.
	for _, action := range []string{"public", "category", "delete"} {
		v.post("/studio", v.get("/studio").fields("action", action, "category", "3", "id", row)).is(http.StatusOK, "No video was changed", "changed meanwhile")
	}
	v.post("/studio?q=video", v.get("/studio").fields("action", "public", "all", all)).is(http.StatusOK, "Already that way: 31. Did not go through: 1.")
	testenv.Equal(t, "visibility", s.archive(hidden).GetVisibility(), private)
}

func testBulk(t *testing.T, s site) {
	v, ids := s.signIn(creator(10)), []string{s.submit(10, "One"), s.submit(10, "Two")}
	form := v.get("/studio").fields("tags", "猫，狗", "category", "17")
	tick := func() {
		form.Del("id")
		for _, id := range ids {
			form.Add("id", fmt.Sprint(id, "@", s.archive(id).GetVersion()))
		}
	}
	for action, done := range map[string]string{"private": "Made private: 2.", "add_tags": "sent to review: 2.", "category": "sent to review: 2."} {
		form.Set("action", action)
		tick()
		v.post("/studio", form).is(http.StatusOK, done)
		tick()
		v.post("/studio", form).is(http.StatusOK, "No video was changed. Already that way: 2.")
	}
	for _, id := range ids {
		a := s.archive(id)
		testenv.Equal(t, "archive", fmt.Sprint(a.GetVisibility(), a.GetTags(), a.GetCategoryId()), "VISIBILITY_PRIVATE [猫 狗] 17")
	}

	ticked := func(p page) int { return strings.Count(p.body, `form="bulk" checked`) }
	form.Set("action", "category")
	form.Set("category", "cats")
	refused := v.post("/studio?visibility=private", form).is(http.StatusBadRequest, "whole number", `value="猫，狗"`, `value="cats"`, `value="private" selected`)
	testenv.Equal(t, "rows still ticked", ticked(refused), 2)

	s.edit(10, ids[0], &apiv1.ArchiveChanges{Tags: numbers(100)})
	form.Set("action", "add_tags")
	testenv.Equal(t, "rows still ticked", ticked(v.post("/studio", form).is(http.StatusOK, "Already that way: 1. Did not go through: 1.")), 1)
}

// behindList is a connection whose list never catches up with a write.
type behindList struct{ grpc.ClientConnInterface }

func (c behindList) Invoke(ctx context.Context, method string, req, reply any, options ...grpc.CallOption) error {
	if list, ok := req.(*apiv1.ListArchivesRequest); ok && len(list.GetConsistencyToken()) > 0 {
		refusal, _ := status.New(codes.Unavailable, "").WithDetails(&errdetails.ErrorInfo{Reason: "LIST_BEHIND"})
		return refusal.Err()
	}
	return c.ClientConnInterface.Invoke(ctx, method, req, reply, options...)
}

func TestAnExportOfAListThatIsBehindSaysSo(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.fill(1, 150)
	pages, err := web.New(web.Config{Conn: behindList{s.Conn}, Keyring: s.Keyring, Verifier: s.Verifier, Ledger: s.Store.Control(), Log: s.Log, URL: s.PublicURL})
	testenv.OK(t, err)
	behind := httptest.NewServer(pages)
	defer behind.Close()

	v := s.signIn(creator(1))
	v.post("/studio", v.get("/studio").fields("id", "1000000", "action", "private")).is(http.StatusOK, "Made private: 1.")
	file := v.get(behind.URL + "/studio/export?format=jsonl").is(http.StatusOK)
	testenv.Equal(t, "lines", strings.Count(file.body, "\n"), 150)
	testenv.Equal(t, "name", file.header.Get("Content-Disposition"), `attachment; filename="archives-1-before-your-last-change.jsonl"`)
}

func TestTheDemoFillsEveryPage(t *testing.T) {
	t.Parallel()
	target := testenv.SQLite(t) // made first, so that it outlasts the server
	s := start(t)
	samples, err := demo.Seed(t.Context(), s.Store, s.Commands, s.Uploads)
	testenv.OK(t, err)
	shows := func(v *visitor, address string, texts ...string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			body := v.get(address).is(http.StatusOK).body
			if i := slices.IndexFunc(texts, func(text string) bool { return !strings.Contains(body, text) }); i >= 0 {
				return fmt.Errorf("%s lacks %q", address, texts[i])
			}
			return nil
		})
	}
	owner := s.signIn(creator(samples.MID))
	shows(owner, "/studio", ">Processing<", "3 of 5 steps", "Rejected: The cover", "The step transcode failed", "Locked: A rights", "Earlier revision is live")
	for _, address := range owner.get("/studio").links("open-") {
		owner.get(address).is(http.StatusOK, "Timeline")
	}
	shows(s.signIn(admin), "/operations", `class="chart"`, ">17<", ">13<", "transcode", `<th scope="row">list`, "Shard 1", "Healthy", "No shard is moving")
	_, err = apiv1.NewShardServiceClient(s.Conn).MoveShard(s.As(auth.Admin), &apiv1.MoveShardRequest{Shard: 1, To: target.String()})
	testenv.OK(t, err)
	shows(s.signIn(admin), "/operations", `<span class="badge busy">Running`)
	staff := s.signIn(reviewer)
	shows(staff, "/review", "New video", ">Description<")
	shows(staff, "/operations", "Steps waiting", "Admins also see")
	staff.get("/lookup?id=https://videos.example/video/"+samples.Open.BVID()+"?p=2").is(http.StatusOK, "Timeline")
	staff.get(fmt.Sprint("/lookup?id=av", int64(samples.Open))).is(http.StatusOK, "Timeline")
	staff.get("/lookup?id=nope").is(http.StatusNotFound, "No video has that id.")
}
