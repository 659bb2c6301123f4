package verify_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/verify"
)

// note is a whole kind of stream: a creator's private note, whose id is their mid. Each change replaces its text, or purges it.
type note struct {
	facts *storedpb.Facts
	text  string
}

var (
	errNoNote = errors.New("there is no such note")
	noteKind  = decider.Kind[idgen.MID, *note]{
		Kind:     eventlog.Kind[idgen.MID]{Number: 9, Name: "note", MaxID: math.MaxInt64},
		NotFound: errNoNote,
		Decode: func(mid idgen.MID, snapshot eventlog.Snapshot) (*note, error) {
			n := &note{facts: &storedpb.Facts{Mid: int64(mid)}}
			return n, proto.UnmarshalOptions{Merge: true}.Unmarshal(snapshot.State, n.facts)
		},
	}
)

func (n *note) Snapshot() decider.Snapshot {
	snapshot := decider.Snapshot{State: n.facts, Owner: idgen.MID(n.facts.GetMid())}
	if text := n.facts.GetLiveText(); text != 0 {
		snapshot.Refs = []eventlog.Position{eventlog.Position(text)}
	}
	return snapshot
}

func (n *note) Queues() []eventlog.Queue { return nil }
func (n *note) Erased() bool             { return n.facts.GetPurged() }

func (n *note) LoadTexts(texts eventlog.Texts) error {
	for _, ref := range n.Snapshot().Refs {
		if texts[ref] == nil {
			return errors.New("the note lacks its text")
		}
		n.text = string(texts[ref])
	}
	return nil
}

func (n *note) Replay(entry eventlog.Entry) error {
	var purges wrapperspb.BoolValue
	err := proto.Unmarshal(entry.Payload, &purges)
	n.evolve(entry.Position, entry.Version, purges.GetValue())
	return err
}

func (n *note) TextCheck(eventlog.Position) func([]byte) error {
	return func([]byte) error { return nil }
}

func (n *note) evolve(at eventlog.Position, version eventlog.Version, purges bool) {
	n.facts.Version, n.facts.LiveText, n.facts.Purged = int64(version), int64(at), purges
	if purges {
		n.facts.LiveText = 0
	}
}

// writeNote purges the note if the text is empty.
func writeNote(ctx context.Context, shard *dbproxy.Shard, call command.Call, mid idgen.MID, text string) command.Outcome[*note] {
	return command.Run(ctx, shard, noteKind, command.Write[idgen.MID, *note]{
		Call: call, ID: mid, Request: call.RequestOn(noteKind.Stream(mid)),
		Decide: func(n *note, now dbproxy.Moment, _ dbproxy.Totals) (decider.Decision[*note], error) {
			event := decider.Event{Type: eventlog.TypeChange, Version: eventlog.Version(n.facts.GetVersion()).Next(now.Era), Payload: wrapperspb.Bool(text == "")}
			if text != "" {
				event.Text = []byte(text)
			}
			n.text = text
			n.evolve(now.Position+1, event.Version, text == "")
			return decider.Decision[*note]{State: n, Events: []decider.Event{event}}, nil
		},
	})[0]
}

// The note shares its id, and its request ids, with an archive.
func TestAnotherKindIsWrittenVerifiedRepairedAndPurged(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		const id = 7
		ctx, store := t.Context(), dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1})
		shard, verifier := store.Shards()[0], verify.New(store, append(command.Kinds(), noteKind.Untyped()))
		call := func(requestID string) command.Call {
			return command.Call{Actor: "admin:ann", Origin: eventlog.OriginAPI, RequestID: requestID, Body: new(emptypb.Empty)}
		}
		findings := func(repair bool) (found []string) {
			for req := (&apiv1.VerifyRequest{Repair: repair}); ; {
				page, err := verifier.Page(ctx, req)
				testenv.OK(t, err)
				for _, f := range page.GetFindings() {
					found = append(found, fmt.Sprintf("%s %v %q repaired=%t", f.GetSubject(), f.GetProblem(), f.GetDetail(), f.GetRepaired()))
				}
				req.PageToken = page.GetNextPageToken()
				if req.GetPageToken() == "" {
					return found
				}
			}
		}
		expect := func(repair bool, want ...string) {
			t.Helper()
			testenv.Equal(t, "the findings", strings.Join(findings(repair), "; "), strings.Join(want, "; "))
		}
		damage := func(statement string, args ...any) {
			testenv.OK(t, shard.CheckDatabase(func(db *sqldb.DB) error {
				return db.Write(ctx, func(tx *sqldb.Tx) error { tx.Queue(statement, args...); return nil })
			}))
		}
		row := archive.Import{MID: id, Input: archive.Input{Content: &storedpb.Content{Title: "kept"}}}
		testenv.OK(t, command.New(store).Execute(ctx, command.Order{Call: call("1"), AID: id, Command: row}).Err)

		first := writeNote(ctx, shard, call("1"), id, "first")
		testenv.OK(t, errors.Join(first.Err, writeNote(ctx, shard, call("2"), id, "second").Err))
		testenv.Equal(t, "the first write made the note", first.Created, true)
		retry := writeNote(ctx, shard, call("1"), id, "first")
		testenv.OK(t, retry.Err)
		testenv.Equal(t, "a retry", fmt.Sprint(retry.State.text, retry.Changed, retry.Mark), fmt.Sprint("first", false, first.Mark))
		expect(false)

		damage("DELETE FROM snapshots WHERE kind = ?", noteKind.Number)
		expect(true, `snapshot PROBLEM_MISSING "note 7" repaired=true`)
		damage("UPDATE snapshots SET owner = 8 WHERE kind = ?", noteKind.Number)
		expect(true, `snapshot PROBLEM_DIFFERS "note 7" repaired=true`)
		expect(false)

		testenv.OK(t, writeNote(ctx, shard, call("3"), id, "").Err)
		testenv.Is(t, writeNote(ctx, shard, call("1"), id, "first").Err, errNoNote)
		texts, _, err := dbproxy.ReadRows(ctx, shard, dbproxy.ScanColumn[string], "SELECT body FROM texts")
		testenv.OK(t, err)
		testenv.Equal(t, "only the archive's text is left", len(texts) == 1 && strings.Contains(texts[0], "kept"), true)
		expect(false)
		damage("INSERT INTO texts (shard, position, body) VALUES (0, ?, ?)", first.Mark.Position, []byte("first"))
		expect(false, fmt.Sprintf(`log PROBLEM_EXTRA "note 7: the text at position %d outlived its note's purge" repaired=false`, first.Mark.Position))
	})
}
