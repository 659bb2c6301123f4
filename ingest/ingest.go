// Package ingest loads archives that were made elsewhere, through the ordinary write loop.
//
// Loading is safe to repeat: a row names its archive by its aid, or else by an
// aid derived from the row, and one that would change nothing stores nothing.
package ingest

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// MaxRows is the most rows in one call.
const MaxRows = 1000

// identity is the archive that a row speaks of. Another creator's row with that aid is refused, and replaces nothing.
type identity struct {
	aid idgen.AID
	mid int64
}

func identityOf(row *apiv1.ImportRow) identity {
	if row.GetAid() == 0 {
		return identity{deriveAID(row), row.GetMid()}
	}
	return identity{idgen.AID(row.GetAid()), row.GetMid()}
}

// Load imports rows, and returns a result for each and a cursor that covers them.
// The valid rows for one archive count as one, in which the later wins. A bad row is
// refused in its result; an error means an outage, and that the call should be repeated.
func Load(ctx context.Context, commands *command.Service, call command.Call, rows []*apiv1.ImportRow) ([]*apiv1.ImportResult, eventlog.Cursor, error) {
	if len(rows) > MaxRows {
		return nil, nil, fault.BadField("rows", "has %d rows; the most is %d", len(rows), MaxRows)
	}
	results := make([]*apiv1.ImportResult, len(rows))
	var (
		orders []command.Order
		joined []*apiv1.ImportRow // the row of each order
		owners []*apiv1.ImportResult
	)
	placed := make(map[identity]int, len(rows))
	for i, row := range rows {
		order, err := Order(call, row)
		id := identity{order.AID, row.GetMid()}
		earlier, repeated := placed[id]
		if repeated && err == nil {
			row = join(joined[earlier], row)
			order, err = Order(call, row)
		}
		results[i] = &apiv1.ImportResult{Aid: int64(order.AID), Outcome: apiv1.ImportOutcome_IMPORT_OUTCOME_UNCHANGED}
		switch {
		case err != nil:
			refuse(results[i], err)
		case repeated:
			orders[earlier], joined[earlier], owners[earlier] = order, row, results[i]
		default:
			placed[id] = len(orders)
			orders, joined, owners = append(orders, order), append(joined, row), append(owners, results[i])
		}
	}

	var cursor eventlog.Cursor
	for i, result := range commands.ExecuteAll(ctx, orders) {
		switch {
		case errors.Is(result.Err, archive.ErrChangedHere):
			owners[i].Outcome = apiv1.ImportOutcome_IMPORT_OUTCOME_KEPT
		case errors.Is(result.Err, archive.ErrAIDTaken), errors.Is(result.Err, archive.ErrLiftsLock), errors.Is(result.Err, archive.ErrUndoesRemoval),
			errors.Is(result.Err, archive.ErrNotADraft):
			refuse(owners[i], result.Err)
		case result.Err != nil && fault.From(result.Err).Code == fault.Invalid: // such as a category that is not on the list
			refuse(owners[i], result.Err)
		case result.Err != nil:
			return nil, nil, result.Err
		case result.Created:
			owners[i].Outcome = apiv1.ImportOutcome_IMPORT_OUTCOME_CREATED
		case result.Changed:
			owners[i].Outcome = apiv1.ImportOutcome_IMPORT_OUTCOME_UPDATED
		}
		if result.Err == nil {
			cursor = cursor.Cover(result.Mark)
		}
	}
	return results, cursor, nil
}

func refuse(result *apiv1.ImportResult, err error) {
	result.Outcome, result.Cause = apiv1.ImportOutcome_IMPORT_OUTCOME_REFUSED, fault.From(err).Message
}

// deriveAID names a row that has no aid by what it says, leaving out what
// changes over an archive's life: its state, visibility and counts. The result
// is in the upper half of the aids, which the generator reaches in 2046. The
// encoding is part of the storage format.
func deriveAID(row *apiv1.ImportRow) idgen.AID {
	h := sha256.New()
	// Writing to a hash never fails.
	_, _ = fmt.Fprintf(h, "%d %+q %+q %+q %d %+q %+q %d %d", row.GetMid(), row.GetTitle(), row.GetDescription(), row.GetTags(),
		row.GetCategoryId(), row.GetCoverUrl(), row.GetSource(), eventlog.TimeOfProto(row.GetCreatedAt()), eventlog.TimeOfProto(row.GetPublishedAt()))
	for _, part := range row.GetParts() {
		_, _ = fmt.Fprintf(h, " %d %+q %+q %d", part.GetCid(), part.GetFilename(), part.GetTitle(), part.GetDurationSeconds())
	}
	const upperHalf = 1 << 50
	return idgen.AID(upperHalf | binary.BigEndian.Uint64(h.Sum(nil))%upperHalf)
}
