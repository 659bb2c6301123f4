package legacy_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
	"github.com/gaojian/gaojian/server/servertest"
)

// rig is the real binary beside a legacy database.
type rig struct {
	*servertest.Process
	t   *testing.T
	url string
	db  *sql.DB
}

func newRig(t *testing.T, store sqldb.URL, legacyURL string, flags ...string) *rig {
	t.Helper()
	r := sourceRig(t, legacyURL)
	r.Process = servertest.Spawn(t, store, append(flags, "--shards=2")...)
	return r
}

// sourceRig makes the legacy database, and starts no server.
func sourceRig(t *testing.T, legacyURL string) *rig {
	t.Helper()
	u, err := sqldb.ParseURL(legacyURL)
	testenv.OK(t, err)
	created, err := sqldb.Open(t.Context(), u, sqldb.Options{Create: true})
	testenv.OK(t, err)
	testenv.OK(t, created.Close())
	db, err := legacy.Connect(u)
	testenv.OK(t, err)
	testenv.Close(t, db)
	return &rig{t: t, url: legacyURL, db: db}
}

func quickRig(t *testing.T, flags ...string) *rig {
	t.Helper()
	t.Parallel()
	return newRig(t, sqldb.URL{}, testenv.MySQLText(t, testenv.MySQL2Var), flags...)
}

// fill makes the sample database, of real archives if there are any at hand.
func (r *rig) fill(archives int) {
	r.t.Helper()
	content := sample.Row
	if text, err := os.ReadFile("../../../shared/data/archives.jsonl"); err == nil {
		var rows []*apiv1.ImportRow
		for line := range strings.Lines(string(text)) {
			rows = append(rows, new(apiv1.ImportRow))
			testenv.OK(r.t, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(line), rows[len(rows)-1]))
		}
		r.t.Logf("filling from %d real archives", len(rows))
		content = func(i int) *apiv1.ImportRow { return rows[i%len(rows)] }
	}
	testenv.OK(r.t, sample.Create(r.t.Context(), r.db, archives, content))
}

func (r *rig) startArgs(mapping string, flags ...string) []string {
	r.t.Helper()
	if mapping != "" {
		file := filepath.Join(r.t.TempDir(), "mapping.yaml")
		testenv.OK(r.t, os.WriteFile(file, []byte(mapping), 0o600))
		flags = append(flags, "--mapping", file)
	}
	return append([]string{"legacy", "start", "--from", r.url}, flags...)
}

func (r *rig) start(mapping string, flags ...string) {
	r.t.Helper()
	r.CLI(r.startArgs(mapping, flags...)...)
}

// refused runs a command that must fail, and say all of some words.
func (r *rig) refused(args []string, words ...string) {
	r.t.Helper()
	outcome := r.TryCLI(args...)
	testenv.Equal(r.t, fmt.Sprint("the exit status of ", args), outcome.Status, 1)
	contains(r.t, outcome.Stdout+outcome.Stderr, words...)
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func (r *rig) exec(statements ...string) {
	r.t.Helper()
	for _, statement := range statements {
		_, err := r.db.ExecContext(r.t.Context(), statement)
		testenv.OK(r.t, err)
	}
}

// holds waits until a query of one text gives what is wanted. No row is "none".
func (r *rig) holds(want, query string, args ...any) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		got := "none"
		if err := r.db.QueryRowContext(r.t.Context(), query, args...).Scan(&got); got != want {
			return errors.Join(fmt.Errorf("%s gives %q, want %q", query, got, want), err)
		}
		return nil
	})
}

func (r *rig) service() apiv1.LegacyServiceClient { return apiv1.NewLegacyServiceClient(r.Conn) }

func (r *rig) await(what string, reached func(*apiv1.Adoption) bool) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		a, err := r.service().GetAdoption(r.As(auth.Admin), new(apiv1.GetAdoptionRequest))
		if err == nil && !reached(a) {
			return fmt.Errorf("want %s, have %v", what, a)
		}
		return err
	})
}

func (r *rig) awaitPhase(phase legacy.Phase) {
	r.t.Helper()
	r.await(string(phase), func(a *apiv1.Adoption) bool { return a.GetPhase() == string(phase) })
}

func id(aid int64) string { return strconv.FormatInt(aid, 10) }

func (r *rig) get(aid int64) *apiv1.Archive {
	r.t.Helper()
	a, err := r.Archives.GetArchive(r.As(auth.Admin), &apiv1.GetArchiveRequest{Id: id(aid)})
	testenv.OK(r.t, err)
	return a
}

func (r *rig) awaitState(aid int64, want apiv1.State) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		a, err := r.Archives.GetArchive(r.As(auth.Admin), &apiv1.GetArchiveRequest{Id: id(aid)})
		if err == nil && a.GetState() != want {
			return fmt.Errorf("archive %d is in %s, want %s", aid, a.GetState(), want)
		}
		return err
	})
}

func (r *rig) trySubmit(mid idgen.MID, title string) (*apiv1.Archive, error) {
	change, err := r.Archives.SubmitArchive(r.Creator(mid), &apiv1.SubmitArchiveRequest{
		Title: title, Tags: []string{"here"}, Parts: []*apiv1.PartInput{{Filename: "one.mp4"}, {Filename: "two.mp4"}},
	})
	return change.GetArchive(), err
}

func (r *rig) submit(mid idgen.MID, title string) *apiv1.Archive {
	r.t.Helper()
	a, err := r.trySubmit(mid, title)
	testenv.OK(r.t, err)
	return a
}

// edit changes an archive by a JSON body, as its owner.
func (r *rig) edit(aid int64, body string) servertest.Reply {
	r.t.Helper()
	return r.REST(r.Token(auth.Principal{Role: auth.Creator, MID: idgen.MID(r.get(aid).GetMid())}), "PATCH /v1/archives/"+id(aid), body)
}

func (r *rig) mustEdit(aid int64, body string) {
	r.t.Helper()
	if reply := r.edit(aid, body); reply.Status != 200 {
		r.t.Fatalf("edit %d: %+v", aid, reply)
	}
}

// do makes a call on an archive as an admin, such as "POST :lock".
func (r *rig) do(aid int64, call, body string) {
	r.t.Helper()
	method, verb, _ := strings.Cut(call, " ")
	if reply := r.REST(r.Token(auth.Principal{Role: auth.Admin}), method+" /v1/archives/"+id(aid)+verb, body); reply.Status != 200 {
		r.t.Fatalf("%s on %d: %+v", call, aid, reply)
	}
}

func (r *rig) approve(aid int64) {
	r.t.Helper()
	r.do(aid, "POST :review", fmt.Sprintf(`{"revision": %d, "verdict": "VERDICT_APPROVE"}`, r.get(aid).GetRevision()))
}

// traffic writes to each side in turn until it is stopped, and then returns the
// sides that took writes, in order. Had both ever been open, they would alternate.
func (r *rig) traffic() (stop func() string) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var (
		writer sync.WaitGroup
		sides  string
	)
	took := func(side string, err error) {
		if err == nil && !strings.HasSuffix(sides, side) {
			sides += side
		}
	}
	writer.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		for n, last := 0, false; !last; n++ {
			last = ctx.Err() != nil
			took("L", sample.Write(r.t.Context(), r.db, random))
			a, err := r.trySubmit(idgen.MID(5000+n%100), fmt.Sprint("新稿件 ", n))
			took("G", err)
			if err == nil && n%2 == 0 { // It may meet a change of master.
				_, _ = r.Archives.ReviewArchive(r.As(auth.Admin), &apiv1.ReviewArchiveRequest{Id: id(a.GetAid()), Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	stop = func() string {
		cancel()
		writer.Wait()
		return sides
	}
	r.t.Cleanup(func() { stop() })
	return stop
}

// agree runs `legacy verify`, and then compares the archives changed last without the mapping's help.
func (r *rig) agree() {
	r.t.Helper()
	out := r.CLI("legacy", "verify")
	contains(r.t, out, "0 differ, 0 are waived, and 0 changed")
	r.t.Log(strings.TrimSpace(out))
	rows, err := r.db.QueryContext(r.t.Context(), `SELECT id, CONCAT_WS('|', mid, title, content, typeid, copyright, only_self + 1, UNIX_TIMESTAMP(ctime),
		CASE WHEN state >= 0 THEN 'OPEN' WHEN state = -2 THEN 'REJECTED' WHEN state = -4 THEN 'LOCKED' WHEN state = -100 THEN 'DELETED' ELSE 'IN_REVIEW' END,
		(SELECT GROUP_CONCAT(id, ':', filename, ':', duration ORDER BY index_order) FROM archive_video WHERE aid = recent.id HAVING COUNT(*) < 20))
		FROM (SELECT id FROM archive ORDER BY mtime DESC, id DESC LIMIT 600) AS recent JOIN archive USING (id)`)
	testenv.OK(r.t, err)
	defer rows.Close()
	want := map[int64]string{}
	for rows.Next() {
		var (
			aid  int64
			text string
		)
		testenv.OK(r.t, rows.Scan(&aid, &text))
		want[aid] = text
	}
	testenv.OK(r.t, rows.Err())
	for aid, text := range want {
		a := r.get(aid)
		got := fmt.Sprintf("%d|%s|%s|%d|%d|%d|%d|%s", a.GetMid(), a.GetTitle(), a.GetDescription(), a.GetCategoryId(), a.GetCopyright(), a.GetVisibility(),
			a.GetCreatedAt().GetSeconds(), strings.TrimPrefix(a.GetState().String(), "STATE_"))
		var parts []string
		for _, p := range a.GetParts() {
			parts = append(parts, fmt.Sprintf("%d:%s:%d", p.GetCid(), p.GetFilename(), p.GetDurationSeconds()))
		}
		if len(parts) > 0 && len(parts) < 20 {
			got += "|" + strings.Join(parts, ",")
		}
		testenv.Equal(r.t, "archive "+id(aid), got, text)
	}
}
