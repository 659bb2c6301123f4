// Package format_test holds every version to the promise that it opens what earlier ones stored.
package format_test

import (
	"archive/zip"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

var write = flag.String("write", "", "write a new fixture to this zip file")

// A fixture is a data directory without its keys, with these two files added.
const (
	backupFile = "store.backup"
	listFile   = "archives.json"
	creator    = 7
)

// forever outlasts the years for which a fixture is kept.
const forever = 100 * 365 * 24 * time.Hour

func TestEveryEarlierStoreAndBackupOpens(t *testing.T) {
	fixtures, err := filepath.Glob("testdata/*.zip")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("found the fixtures %v and the error %v", fixtures, err)
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			stored, want := unpack(t, fixture)
			restored := t.TempDir()
			if got := servertest.Exec(t, "restore", "--data", restored, filepath.Join(stored, backupFile)); got.Status != 0 {
				t.Fatalf("restore ended with %+v", got)
			}
			for _, dir := range []string{stored, restored} {
				holds(t, servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.DataDir = dir }), want)
			}
		})
	}
}

// unpack returns a fixture's data directory, and the archives that it holds.
func unpack(t *testing.T, fixture string) (dir string, archives []*apiv1.Archive) {
	t.Helper()
	packed, err := zip.OpenReader(fixture)
	testenv.OK(t, err)
	defer packed.Close()
	dir = t.TempDir()
	testenv.OK(t, os.CopyFS(dir, packed))
	text, err := os.ReadFile(filepath.Join(dir, listFile))
	testenv.OK(t, err)
	list := new(apiv1.ListArchivesResponse)
	testenv.OK(t, protojson.Unmarshal(text, list))
	return dir, list.GetArchives()
}

// hasFieldsOf compares the fields that the earlier version had.
func hasFieldsOf(t *testing.T, got, want *apiv1.Archive) {
	t.Helper()
	want.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if now := got.ProtoReflect().Get(field); !now.Equal(value) {
			t.Errorf("%s: %s is %v, and was %v", want.GetTitle(), field.Name(), now, value)
		}
		return true
	})
}

// holds checks that each archive is as it was, is indexed by its owner and can be changed, and that the store then verifies.
func holds(t *testing.T, s *servertest.Server, archives []*apiv1.Archive) {
	t.Helper()
	owned, err := dbproxy.Gather(s.Store, func(shard *dbproxy.Shard) ([]idgen.AID, error) {
		return command.Archives(shard).OwnedBy(t.Context(), creator, 0, 1000)
	})
	testenv.OK(t, err)
	for _, want := range archives {
		testenv.Equal(t, want.GetTitle()+" is found by its owner", slices.Contains(owned, idgen.AID(want.GetAid())), true)
		got, err := s.Archives.GetArchive(s.Creator(creator), &apiv1.GetArchiveRequest{Id: want.GetBvid()})
		testenv.OK(t, err)
		hasFieldsOf(t, got, want)
		_, err = s.Archives.LockArchive(s.As(auth.Admin), &apiv1.LockArchiveRequest{Id: want.GetBvid()})
		testenv.OK(t, err)
	}
	s.Verify()
}

// A release that changes what is stored adds a fixture: go test -run TestWrite -write testdata/N.zip
func TestWriteAFixture(t *testing.T) {
	if *write == "" {
		t.Skip("it runs only with -write")
	}
	flows := filepath.Join(t.TempDir(), "flows.yaml")
	testenv.OK(t, os.WriteFile(flows, []byte("flows: [{name: f, categories: [9], steps: [{name: probe, per: part}, {name: review}]}]"), 0o600))
	s := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.Shards, c.Flows, c.TrashLife = 2, flows, forever })
	fill(t, s)
	s.Verify()

	dir, all := s.Config.DataDir, new(apiv1.ListArchivesResponse)
	for _, tab := range []apiv1.Tab{apiv1.Tab_TAB_ALL, apiv1.Tab_TAB_TRASH} {
		page, err := s.Lists.ListArchives(s.Creator(creator), &apiv1.ListArchivesRequest{Mid: creator, Tab: tab})
		testenv.OK(t, err)
		all.Archives = append(all.Archives, page.GetArchives()...)
	}
	testenv.OK(t, os.WriteFile(filepath.Join(dir, listFile), []byte(protojson.Format(all)), 0o600))
	s.CLI("backup", filepath.Join(dir, backupFile))
	s.Stop()
	keys, err := filepath.Glob(filepath.Join(dir, auth.KeyringFile+"*"))
	testenv.OK(t, err)
	for _, file := range keys {
		testenv.OK(t, os.Remove(file))
	}

	file, err := os.Create(*write)
	testenv.OK(t, err)
	packed := zip.NewWriter(file)
	testenv.OK(t, errors.Join(packed.AddFS(os.DirFS(dir)), packed.Close(), file.Close()))
}

func fill(t *testing.T, s *servertest.Server) {
	t.Helper()
	submit := func(title string, flags ...string) string {
		change := new(apiv1.ArchiveChange)
		out := s.CLI(append([]string{"archive", "submit", "--json", "--mid=7", "--part=a.mp4", "--part=b.mp4", "--tag=标签", "--title", title}, flags...)...)
		testenv.OK(t, protojson.Unmarshal([]byte(out), change))
		return change.GetArchive().GetBvid()
	}
	then := func(id string, commands ...[]string) {
		for _, args := range commands {
			s.CLI(append([]string{"archive", args[0], id}, args[1:]...)...)
		}
	}
	approve, remove := []string{"approve", "--revision=1"}, []string{"delete"}
	submit("in review")
	then(submit("open 稿件"), approve)
	then(submit("private", "--visibility=private"), approve)
	then(submit("live"), approve, []string{"edit", "--title=pending"})
	then(submit("rejected"), []string{"reject", "--revision=1", "--reason=blurred"})
	then(submit("locked"), approve, []string{"lock", "--reason=a claim"})
	then(submit("scheduled", "--publish-at=2200-01-01T00:00:00Z"), approve)
	then(submit("processing", "--category-id=9"), approve)
	then(submit("deleted"), remove)
	then(submit("purged"), remove, []string{"purge"})
	_, err := s.Imports.ImportArchives(s.As(auth.Admin), &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{
		{Aid: 170001, Mid: creator, Title: "imported", PublishedAt: timestamppb.New(time.Unix(1.6e9, 0)), Counts: &apiv1.Counts{View: 12, Like: 3}},
	}})
	testenv.OK(t, err)
}
