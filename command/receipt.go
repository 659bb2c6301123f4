package command

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/replymem"
)

func encodeReceipt[ID ~int64, S decider.State](id ID, outcome Outcome[S], snapshot eventlog.Snapshot) ([]byte, error) {
	receipt := &storedpb.Receipt{Id: int64(id), Era: int64(outcome.Mark.Era), Position: int64(outcome.Mark.Position), State: snapshot.State}
	for _, lease := range outcome.Leases {
		receipt.Leases = append(receipt.Leases, int64(lease))
	}
	return proto.Marshal(receipt)
}

// replay answers a retry with the stream as the first attempt left it, and its
// present totals and run. Once the stream is purged, only the purge can be answered.
func replay[ID ~int64, S decider.State](ctx context.Context, shard *dbproxy.Shard, kind decider.Kind[ID, S], encoded []byte) (outcome Outcome[S], err error) {
	var receipt storedpb.Receipt
	if err := proto.Unmarshal(encoded, &receipt); err != nil {
		return outcome, fmt.Errorf("decode a receipt: %w", err)
	}
	id, streams := ID(receipt.GetId()), dbproxy.StreamsOf(kind.Kind, shard)
	sizes, err := streams.Sizes(ctx, []ID{id})
	if err != nil {
		return outcome, err
	}
	if err := replymem.Await(ctx, sizes[id]); err != nil {
		return outcome, err
	}
	present, _, err := streams.Record(ctx, id)
	if err != nil {
		return outcome, err
	}
	if outcome.State, err = kind.Decode(id, eventlog.Snapshot{State: receipt.GetState(), Run: present.Run}); err != nil {
		return outcome, err
	}
	outcome.Counts = present.Totals.Counts
	outcome.Mark = eventlog.Mark{Shard: shard.Number(), Era: eventlog.Era(receipt.GetEra()), Position: eventlog.Position(receipt.GetPosition())}
	for _, lease := range receipt.GetLeases() {
		outcome.Leases = append(outcome.Leases, eventlog.Version(lease))
	}
	return outcome, LoadPastTexts(ctx, shard, kind, id, outcome.State)
}

// LoadPastTexts gives an earlier state of a stream its texts. If a purge has erased them, the stream is not found.
func LoadPastTexts[ID ~int64, S decider.State](ctx context.Context, shard *dbproxy.Shard, kind decider.Kind[ID, S], id ID, past S) error {
	texts, err := shard.Texts(ctx, past.Snapshot().Refs)
	if err != nil {
		return err
	}
	lacking := past.LoadTexts(texts)
	if lacking == nil {
		return nil
	}
	record, _, err := dbproxy.StreamsOf(kind.Kind, shard).Record(ctx, id)
	if err != nil {
		return err
	}
	if present, err := kind.Decode(id, record.Snapshot); err == nil && present.Erased() {
		return kind.NotFound
	}
	return lacking
}
