package acceptance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestOnlyAnArchivesLastRowIsEverStored(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t))
	var text strings.Builder
	text.WriteString("aid,mid,title,visibility\n")
	for i := range ingest.MaxRows + 1 {
		fmt.Fprintf(&text, "%d,7,early,public\n", i+1)
	}
	text.WriteString("1,7,late,private\n")
	file := filepath.Join(t.TempDir(), "twice.csv")
	testenv.OK(t, os.WriteFile(file, []byte(text.String()), 0o600))

	for _, want := range []string{"1001 created, 0 updated, 1 unchanged", "0 created, 0 updated, 1002 unchanged"} {
		if got := s.CLI("import", file); !strings.Contains(got, want) {
			t.Errorf("import printed %q, want %q", got, want)
		}
		a, err := s.Archives.GetArchive(s.As(auth.Admin), &apiv1.GetArchiveRequest{Id: "1"})
		testenv.OK(t, err)
		testenv.Equal(t, "title", a.GetTitle(), "late")
		testenv.Equal(t, "version", a.GetVersion(), 1)
		testenv.Equal(t, "ever public", a.GetPublishedAt() != nil, false)
	}
}

func TestAPartialRowNeitherPublishesNorErases(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t))
	run := func(text string, flags ...string) servertest.Outcome {
		file := filepath.Join(t.TempDir(), "rows")
		testenv.OK(t, os.WriteFile(file, []byte(text), 0o600))
		return s.TryCLI(append([]string{"import", file}, flags...)...)
	}
	check := func(views int, want ...string) {
		t.Helper()
		for i, standing := range want {
			a, err := s.Archives.GetArchive(s.As(auth.Admin), &apiv1.GetArchiveRequest{Id: fmt.Sprint(i + 1)})
			testenv.OK(t, err)
			testenv.Equal(t, "the archive", fmt.Sprintln(a.GetState(), a.GetVisibility(), a.GetDescription(), a.GetTags(), a.GetCounts().GetView(), a.GetCounts().GetLike()),
				fmt.Sprintln(standing, "about [a b]", views, 2))
		}
	}
	hidden := []string{"STATE_LOCKED VISIBILITY_PUBLIC", "STATE_OPEN VISIBILITY_PRIVATE", "STATE_REJECTED VISIBILITY_PUBLIC", "STATE_DELETED VISIBILITY_PUBLIC"}
	whole, partial, rest := "aid,mid,title,description,tags,views,likes,state,visibility\n", "aid,mid,title,views\n", []string{}
	for i, standing := range hidden {
		whole += fmt.Sprintf("%d,7,old,about,a|b,1,2,%s\n", i+1, strings.ReplaceAll(standing, " ", ","))
		partial += fmt.Sprintf("%d,7,new,5\n", i+1)
		rest = append(rest, fmt.Sprintf(`{"aid": %d, "mid": 7, "title": "newer", "counts": {"view": 6}}`, i+1))
	}
	testenv.Equal(t, "exit statuses", run(whole).Status+run(partial).Status, 0)
	check(5, hidden...)
	reply := s.REST(s.Token(auth.Principal{Role: auth.Admin}), "POST /v1/archives:import", `{"rows": [`+strings.Join(rest, ",")+`]}`)
	testenv.Equal(t, "rows updated", strings.Count(reply.Body, "IMPORT_OUTCOME_UPDATED"), 4)
	check(6, hidden...)

	const opening = "aid,mid,title,state\n1,7,t,open\n"
	refused := run(opening)
	testenv.Equal(t, refused.Stderr, refused.Status == 1 && strings.HasPrefix(refused.Stderr, "line 2: the archive is locked"), true)
	check(6, hidden...)
	testenv.Equal(t, "exit status", run(opening, "--reopen").Status, 0)
	check(6, "STATE_OPEN VISIBILITY_PUBLIC")

	// What a file's later row leaves out is taken from its earlier one.
	run(`{"aid": 1, "mid": 7, "title": "t", "state": "rejected"}` + "\n" + `{"aid": 1, "mid": 7, "title": "t", "views": 8}`)
	check(8, "STATE_REJECTED VISIBILITY_PUBLIC")
	s.CLI("verify")
}
