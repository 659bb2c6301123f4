package verify_test

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server/servertest"
)

// writeAsNewer carries out a command as a newer program would, whose stored messages all have one more field.
func writeAsNewer(t *testing.T, store *dbproxy.Store, aid idgen.AID, cmd archive.Command) {
	t.Helper()
	flows, err := flow.Parse([]byte("flows: [{name: f, steps: [{name: scan}, {name: review}]}]"))
	testenv.OK(t, err)
	outcome := command.Run(t.Context(), store.ShardOf(archive.Kind.Stream(aid)), archive.Kind, command.Write[idgen.AID, *archive.Archive]{
		Call: command.Call{Actor: "admin:newer", Origin: eventlog.OriginAPI}, ID: aid,
		Decide: func(before *archive.Archive, now dbproxy.Moment, _ dbproxy.Totals) (decider.Decision[*archive.Archive], error) {
			d, err := archive.Decide(*before, cmd, archive.Given{Era: now.Era, Next: now.Position + 1, Now: now.Now, CIDs: []idgen.CID{1}, Flows: flows})
			if err != nil {
				return decider.Decision[*archive.Archive]{}, err
			}
			for _, step := range d.Steps {
				testenv.AddNewerField(step.Event, step.Content) // An event holds the facts too.
			}
			// The run's field is in no event, as if the newer program worked it out while it replays.
			d.Run = proto.CloneOf(d.Run)
			testenv.AddNewerField(d.Run)
			return d.Stored()
		},
	})[0]
	testenv.OK(t, outcome.Err)
}

func TestProgramsOfDifferentAgesKeepWhatTheOtherWrote(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		older := servertest.Start(t, u, oneShard)
		check := func(after, title, description string) {
			t.Helper()
			record, _, err := command.Archives(older.Store.ShardOf(archive.Kind.Stream(1))).Record(t.Context(), 1)
			testenv.OK(t, err)
			a, err := archive.Kind.Load(1, record.Snapshot, record.Texts)
			testenv.OK(t, err)
			for name, m := range map[string]proto.Message{
				"facts": a.Facts(), "content": a.Content, "part": a.Content.GetParts()[0], "run": a.Run, "flow": a.Run.GetFlow(),
			} {
				testenv.Equal(t, after+": the newer field of the "+name, testenv.HasNewerField(m), true)
			}
			testenv.Equal(t, after+": the older program's title", a.Content.GetTitle(), title)
			testenv.Equal(t, after+": the newer program's description", a.Content.GetDescription(), description)
			pt.Settle(t, older.Store, older.List, older.Public)
			older.Verify()
		}
		draft := archive.Input{Content: &storedpb.Content{Title: "first"}, Parts: []archive.PartInput{{Filename: "a.mp4"}}}
		writeAsNewer(t, older.Store, 1, archive.Submit{MID: 7, Input: draft})
		check("the newer program's submit", "first", "")

		admin := older.As(auth.Admin)
		_, err := older.Archives.EditArchive(admin, &apiv1.EditArchiveRequest{
			Id: "1", Changes: &apiv1.ArchiveChanges{Title: "older", Parts: []*apiv1.PartInput{{Cid: 1, Filename: "b.mp4"}}},
			UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"title", "parts"}},
		})
		testenv.OK(t, err)
		_, err = older.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: "1"})
		testenv.OK(t, err)
		check("the older program's edit and lock", "older", "")

		draft.Content.Description = "newer"
		writeAsNewer(t, older.Store, 1, archive.Edit{Input: draft, Mask: []archive.Field{archive.FieldDescription}})
		check("the newer program's edit", "older", "newer")

		pt.Exec(t, u.Sibling("shard_0"), "UPDATE snapshots SET state = x'ff'")
		testenv.Equal(t, "the damage is found", len(older.Findings(true)) > 0, true)
		check("the older program's repair", "older", "newer")
	})
}
