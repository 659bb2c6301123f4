package ingest

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// counterNamed finds a counter by the name of its field, such as "counts.view".
var counterNamed = func() map[string]archive.Counter {
	named := map[string]archive.Counter{}
	for counter := range archive.Counter(len(archive.Counts{})) {
		named["counts."+counter.String()] = counter
	}
	return named
}()

// Order returns the order that imports a row, or a fault naming every bad field.
func Order(call command.Call, row *apiv1.ImportRow) (command.Order, error) {
	cmd := archive.Import{
		MID:         idgen.MID(row.GetMid()),
		Channel:     row.GetChannel(),
		State:       row.GetState(),
		CreatedAt:   eventlog.TimeOfProto(row.GetCreatedAt()),
		PublishedAt: eventlog.TimeOfProto(row.GetPublishedAt()),
		Input:       archive.InputOf(row),
		Standing:    standingOf(row),
		Reopen:      row.GetReopen(),
	}
	cmd.Parts = partInputs(row.GetParts())
	var cleared []archive.Counter
	for _, name := range row.GetClearFields() {
		if counter, ok := counterNamed[name]; ok {
			cleared = append(cleared, counter)
		} else {
			cmd.Clear = append(cmd.Clear, archive.Field(name))
		}
	}
	order := command.Order{Call: call, AID: identityOf(row).aid, Command: cmd}

	var bad fault.Fields
	if err := cmd.Validate(); err != nil {
		bad = fault.From(err).Fields
	}
	if !order.AID.Valid() {
		bad.Add("aid", "must be from 1 to %d", idgen.MaxAID)
	}
	if len(row.ProtoReflect().GetUnknown()) > 0 {
		// One of them may say that the archive is hidden.
		bad.Add("row", "has fields that this server does not know; upgrade the server")
	}
	if row.GetCounts() != nil || cleared != nil {
		order.Counts, order.Counters = new(archive.CountsOf(row.GetCounts())), make([]archive.Counter, 0, len(counterNamed))
		for i, count := range order.Counts {
			counter := archive.Counter(i)
			if count < 0 {
				bad.Add("counts."+counter.String(), "must not be negative")
			}
			if count != 0 || slices.Contains(cleared, counter) {
				order.Counters = append(order.Counters, counter)
			}
		}
	}
	return order, bad.Err()
}

func partInputs(parts []*apiv1.Part) (inputs []archive.PartInput) {
	for _, part := range parts {
		inputs = append(inputs, archive.PartInput{
			CID: idgen.CID(part.GetCid()), Filename: part.GetFilename(), Title: &part.Title, Duration: &part.DurationSeconds,
		})
	}
	return inputs
}

func standingOf(row *apiv1.ImportRow) archive.Standing {
	standing := archive.Standing{
		OtherStates:    row.GetOtherStates(),
		Reasons:        archive.Reasons{Lock: row.GetLockReason(), Reject: row.GetRejectReason()},
		DeletedByStaff: row.DeletedByStaff,
	}
	if live := row.GetLiveContent(); live != nil {
		parts := live.GetParts()
		if row.GetLiveSharesParts() {
			parts = row.GetParts()
		}
		standing.Live = &archive.Input{Content: content.Copy(new(storedpb.Content), live), Parts: partInputs(parts)}
	}
	return standing
}

// MayPublish reports whether a row could leave its archive open to viewers, now or by its schedule.
func MayPublish(row *apiv1.ImportRow) bool {
	if row.GetVisibility() == apiv1.Visibility_VISIBILITY_PRIVATE {
		return false
	}
	switch row.GetState() {
	case apiv1.State_STATE_UNSPECIFIED, apiv1.State_STATE_OPEN:
		return true
	case apiv1.State_STATE_LOCKED, apiv1.State_STATE_DELETED:
		return false
	default:
		return row.GetLiveContent() != nil
	}
}

// join returns one row for two that name the same archive. The earlier gives what the later leaves out.
func join(earlier, later *apiv1.ImportRow) *apiv1.ImportRow {
	kept, row := proto.CloneOf(earlier), proto.CloneOf(later)
	if kept.GetLiveSharesParts() && kept.GetLiveContent() != nil {
		kept.LiveContent.Parts = kept.GetParts() // The later row may bring others, which nobody approved.
	}
	kept.LiveSharesParts = false
	if later.GetState() != apiv1.State_STATE_UNSPECIFIED {
		// These belong to the state that is replaced.
		kept.Reopen, kept.OtherStates, kept.LiveContent = false, nil, nil
		kept.LockReason, kept.RejectReason, kept.DeletedByStaff = "", "", nil
	}
	inherit(row.ProtoReflect(), kept.ProtoReflect(), "", later.GetClearFields())
	if later.GetCounts() != nil || earlier.GetCounts() != nil {
		row.Counts = new(apiv1.Counts)
		proto.Merge(row.GetCounts(), later.GetCounts())
		inherit(row.GetCounts().ProtoReflect(), earlier.GetCounts().ProtoReflect(), "counts.", later.GetClearFields())
	}
	row.Aid = int64(identityOf(later).aid)
	row.ClearFields = slices.Compact(slices.Sorted(slices.Values(slices.Concat(earlier.GetClearFields(), later.GetClearFields()))))
	return row
}

// inherit gives a message the fields of another that it neither has nor clears.
func inherit(to, from protoreflect.Message, prefix string, cleared []string) {
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !to.Has(field) && !slices.Contains(cleared, prefix+string(field.Name())) {
			to.Set(field, value)
		}
		return true
	})
}
