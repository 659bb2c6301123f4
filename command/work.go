package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
)

// work is an order on its way through a shard.
type work struct {
	Order
	service *Service
	index   int // among the caller's orders
	request dbproxy.Request
	issue   *control.Issue // under which its ids were taken
	cids    []idgen.CID
	result  Result          // of the last decide
	queues  dbproxy.Requeue // likewise
}

// takeCIDs gets the ids that deciding may need, since under the head lock is no place to wait for them.
func (w *work) takeCIDs(ctx context.Context, generator idgen.Source) error {
	w.cids = make([]idgen.CID, archive.CIDsWanted(w.Command))
	for i := range w.cids {
		id, err := generator.Next(ctx)
		if err != nil {
			return err
		}
		w.cids[i] = idgen.CID(id)
	}
	return nil
}

// awaitSalvage holds a purge back until any lock that the shard has lost is in place again. Other commands can be undone.
func (w *work) awaitSalvage(ctx context.Context, shard *dbproxy.Shard) error {
	if _, purges := w.Command.(archive.Purge); !purges {
		return nil
	}
	head, err := shard.Head(ctx)
	if err != nil {
		return err
	}
	return shard.AwaitSalvage(ctx, head.Era, dbproxy.NoWitness)
}

func (w *work) submits() bool {
	_, is := w.Command.(archive.Submit)
	return is
}

func (w *work) imports() bool {
	_, is := w.Command.(archive.Import)
	return is
}

// continues reports whether the work carries on what the revision's own call began, and so belongs in its trace.
func (w *work) continues() bool {
	switch w.Command.(type) {
	case archive.Claim, archive.Answer, archive.Wake:
		return true
	default:
		return false
	}
}

// decode reads an archive with its run.
func decode(record dbproxy.Record) (archive.Archive, error) {
	a, err := archive.Decode(record.AID, record.State, record.Texts)
	if err == nil {
		a.Run, err = flow.Decode(record.Run)
	}
	return a, err
}

func (w *work) decide(head dbproxy.Head, record dbproxy.Record) (dbproxy.Change, error) {
	before, err := decode(record)
	if err != nil {
		return dbproxy.Change{}, err
	}
	if w.Owner != 0 && before.MID != w.Owner && !w.submits() {
		return dbproxy.Change{}, archive.ErrNotFound
	}
	if err := w.admit(record.Mastery, before); err != nil {
		return dbproxy.Change{}, err
	}
	decision, err := archive.Decide(before, w.Command, archive.Given{
		Era: head.Era, Next: head.Position + 1, Now: head.Now, CIDs: w.cids, TrashLife: w.service.trashLife, Flows: *w.service.flows.Load(), Trace: w.Trace,
		ByCreator: w.Owner != 0, PurgesHeld: w.service.purgesHeld(head), Sharing: record.Mastery.Master == dbproxy.WeAreMaster,
	})
	if err != nil {
		return dbproxy.Change{}, err
	}

	steps := events.Position(len(decision.Steps))
	w.result = Result{
		Archive: decision.Archive,
		Counts:  record.Totals.Counts,
		Mark:    head.Mark(record.Position),
		Created: !before.Exists(),
		Changed: steps > 0,
		Leases:  decision.Leases,
	}
	if w.Origin == events.OriginImport {
		// A call's thousand small rows can name a thousand large archives, and its reply needs none of their texts.
		w.result.Archive = archive.Archive{AID: decision.AID, State: decision.State}
	}
	totals := record.Totals
	counts := w.countsOver(totals.Counts)
	recount := counts != totals.Counts && (totals.Imported || totals.Sequence == 0 || w.Origin == events.OriginLegacy)
	if recount {
		w.result.Counts, w.result.Changed = counts, true
	}
	if w.DryRun {
		return dbproxy.Change{}, nil
	}
	if steps > 0 {
		w.result.Mark.Position = head.Position + steps
	}

	trace := w.Trace
	if w.continues() {
		trace = cmp.Or(trace, events.Trace(before.Run.GetTrace()))
	}
	change, err := w.encode(decision, trace)
	change.Queues = dbproxy.Requeue{From: before.Queues(), To: decision.Queues()}
	w.queues = change.Queues
	if recount {
		change.ImportedCounts, w.result.Mark.Sequence = new(counts), int64(head.NextSequence())
	} else if w.Counts != nil {
		w.result.Mark.Sequence = int64(totals.Sequence) // An earlier try may have set them.
	}
	return change, err
}

func (w *work) encode(decision archive.Decision, trace events.Trace) (change dbproxy.Change, err error) {
	marshal := func(m proto.Message) []byte {
		encoded, failed := proto.Marshal(m)
		err = errors.Join(err, failed)
		return encoded
	}

	change.Texts = make(events.Texts, 1)
	for _, step := range decision.Steps {
		entry := step.Entry
		entry.Actor, entry.Origin, entry.Trace = w.Actor, w.Origin, trace
		if entry.Kind == events.KindStep {
			entry.Payload = marshal(step.Production)
		} else {
			entry.Payload = marshal(step.Event)
		}
		change.Entries = append(change.Entries, entry)
		if step.Content != nil {
			change.Texts[entry.Position] = marshal(step.Content)
		} else if step.Reason != "" {
			change.Texts[entry.Position] = []byte(step.Reason)
		}
	}
	if decision.Purged {
		last := change.Entries[len(change.Entries)-1]
		last.Position, last.Kind, last.Payload = last.Position+1, events.KindPurge, []byte{}
		change.Entries, w.result.Mark.Position = append(change.Entries, last), last.Position
	}
	change.Snapshot = dbproxy.Snapshot{State: marshal(decision.Facts()), Run: marshal(decision.Run), Refs: decision.Texts(), Due: decision.Due()}
	if w.request != (dbproxy.Request{}) {
		mark := w.result.Mark
		receipt := &events.Receipt{Aid: int64(w.AID), Era: int64(mark.Era), Position: int64(mark.Position), Facts: change.Snapshot.State}
		for _, lease := range decision.Leases {
			receipt.Leases = append(receipt.Leases, int64(lease))
		}
		change.Result = marshal(receipt)
	}
	return change, err
}

// finish returns the result of a work that has been stored, and tells the workers who wait for it.
func (w *work) finish(ctx context.Context, shard *dbproxy.Shard) Result {
	for _, q := range w.queues.To {
		waited := func(old flow.Queue) bool { return old.Step == q.Step && old.Status == q.Status && old.Tasks >= q.Tasks }
		if q.Status == flow.Waiting && q.Step != flow.Review && !slices.ContainsFunc(w.queues.From, waited) {
			w.service.lines.wake(q.Step)
		}
	}
	if message := w.result.Failure.Message; message != 0 && w.result.Reasons.Failure == "" {
		texts, err := shard.Texts(ctx, []events.Position{message})
		if err != nil {
			return Result{Err: err}
		}
		w.result.Reasons.Failure = string(texts[message])
	}
	return w.result
}

// replay answers a retry with the archive as the first attempt left it, and its
// present counts and run. Once the archive is purged, only the purge can be answered.
func replay(ctx context.Context, shard *dbproxy.Shard, stored []byte) Result {
	var receipt events.Receipt
	if err := proto.Unmarshal(stored, &receipt); err != nil {
		return Result{Err: fmt.Errorf("decode a receipt: %w", err)}
	}
	aid := idgen.AID(receipt.GetAid())
	state, err := archive.DecodeState(receipt.GetFacts())
	if err != nil {
		return Result{Err: err}
	}
	record, _, err := shard.Record(ctx, aid)
	if err != nil {
		return Result{Err: err}
	}
	then, err := loadState(ctx, shard, aid, state)
	if err != nil {
		return Result{Err: err}
	}
	if then.Run, err = flow.Decode(record.Run); err != nil {
		return Result{Err: err}
	}
	var leases []events.Version
	for _, lease := range receipt.GetLeases() {
		leases = append(leases, events.Version(lease))
	}
	mark := events.Mark{Shard: shard.Number(), Era: events.Era(receipt.GetEra()), Position: events.Position(receipt.GetPosition())}
	return Result{Archive: then, Counts: record.Totals.Counts, Mark: mark, Leases: leases}
}
