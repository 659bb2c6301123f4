package acceptance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/ingest"
	"github.com/gaojian/gaojian/internal/app/apptest"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestOnlyAnArchivesLastRowIsEverStored(t *testing.T) {
	t.Parallel()
	s := apptest.Start(t, testenv.SQLite(t))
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
