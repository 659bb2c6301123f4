// Package inspect lets a DBA look into the shards: a query, an archive's place, a log.
//
// A query cannot write. Vitess's parser admits one SELECT on the shard's tables,
// and the database runs it in a read-only transaction with a time limit.
package inspect

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	defaultRows, maxRows       = 1000, 10_000
	defaultTimeout, maxTimeout = 10 * time.Second, 50 * time.Second
	defaultPage, maxPage       = 100, 1000
	maxBytes                   = 16 << 20
)

// Inspector looks into one store.
type Inspector struct{ Store *dbproxy.Store }

func (in Inspector) shard(number int32) (*dbproxy.Shard, error) {
	if err := in.Store.Control().CheckShard(idgen.Shard(number)); err != nil {
		return nil, err
	}
	return in.Store.Shards()[number], nil
}

// Query runs a SELECT on shards in turn, until they or the rows allowed run out.
func (in Inspector) Query(ctx context.Context, req *apiv1.QueryShardsRequest) (*apiv1.QueryShardsResponse, error) {
	limit, timeout := cmp.Or(int(req.GetMaxRows()), defaultRows), cmp.Or(req.GetTimeout().AsDuration(), defaultTimeout)
	switch {
	case limit < 0 || limit > maxRows:
		return nil, fault.BadField("max_rows", "must be from 1 to %d", maxRows)
	case timeout < 0 || timeout > maxTimeout:
		return nil, fault.BadField("timeout", "must be positive and at most %s", maxTimeout)
	}
	query, err := parse(req.GetSql())
	if err != nil {
		return nil, err
	}
	var shards []*dbproxy.Shard
	for _, number := range slices.Compact(slices.Sorted(slices.Values(req.GetShards()))) {
		shard, err := in.shard(number)
		if err != nil {
			return nil, err
		}
		shards = append(shards, shard)
	}
	if shards == nil {
		shards = in.Store.Shards()
	}

	result := &result{QueryShardsResponse: new(apiv1.QueryShardsResponse), limit: limit}
	deadline := time.Now().Add(timeout)
	for _, shard := range shards {
		place, err := in.Store.Control().Placement(ctx, shard.Number())
		if err != nil {
			return nil, err
		}
		result.Columns, err = sqldb.Sandbox(ctx, place.URL, query.on(place.Shard, place.URL.Engine()), limit-len(result.Rows)+1, time.Until(deadline),
			func(values []sql.NullString) bool { return result.add(place.Shard, values) })
		switch _, outage := errors.AsType[*fault.Error](err); {
		case err != nil && time.Until(deadline) < 2*time.Millisecond: // The database's limit is in whole milliseconds.
			return nil, fault.New(fault.Precondition, "QUERY_TIMED_OUT", "the query was stopped after %s, on shard %d; narrow it, or allow more time", timeout, place.Shard)
		case outage:
			return nil, fault.New(fault.Unavailable, fault.From(err).Reason, "shard %d: %s", place.Shard, fault.From(err).Message).Because(err)
		case err != nil:
			return nil, fault.BadField("sql", "failed on shard %d: %v", place.Shard, err)
		case result.GetTruncated():
			return result.QueryShardsResponse, nil
		}
	}
	return result.QueryShardsResponse, nil
}

type result struct {
	*apiv1.QueryShardsResponse
	limit, bytes int
}

// add takes a row if there is room.
func (r *result) add(shard idgen.Shard, values []sql.NullString) bool {
	for _, value := range values {
		r.bytes += len(value.String)
	}
	r.Truncated = len(r.Rows) == r.limit || r.bytes > maxBytes
	if r.Truncated {
		return false
	}
	row := &apiv1.ShardRow{Shard: int32(shard)}
	for _, value := range values {
		cell := structpb.NewNullValue()
		if value.Valid {
			cell = structpb.NewStringValue(escape(value.String))
		}
		row.Values = append(row.Values, cell)
	}
	r.Rows = append(r.Rows, row)
	return true
}

func escape(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// Locate says where an archive is, or would be.
func (in Inspector) Locate(ctx context.Context, id string) (*apiv1.ArchiveLocation, error) {
	aid, err := idgen.Parse(id)
	if err != nil {
		return nil, err
	}
	shard := in.Store.ShardOf(archive.Kind.Stream(aid))
	place, err := in.Store.Control().Placement(ctx, shard.Number())
	if err != nil {
		return nil, err
	}
	record, _, err := command.Archives(shard).Record(ctx, aid)
	if err != nil {
		// The place matters most when it is down.
		f := fault.From(err)
		return nil, fault.New(f.Code, f.Reason, "archive %d belongs on shard %d, at %s: %s", aid, place.Shard, place.URL, f.Message).Because(err)
	}
	return &apiv1.ArchiveLocation{Aid: int64(aid), Bvid: aid.BVID(), Shard: int32(place.Shard), Place: place.URL.String(), Position: int64(record.Position)}, nil
}

// Log reads a page of a shard's log.
func (in Inspector) Log(ctx context.Context, req *apiv1.ReadShardLogRequest) (*apiv1.ReadShardLogResponse, error) {
	shard, err := in.shard(req.GetShard())
	if err != nil {
		return nil, err
	}
	size := cmp.Or(int(req.GetPageSize()), defaultPage)
	if size < 0 || size > maxPage {
		return nil, fault.BadField("page_size", "must be from 1 to %d", maxPage)
	}
	entries, _, err := shard.Log(ctx, eventlog.Position(req.GetAfter()), size)
	page := new(apiv1.ReadShardLogResponse)
	for _, e := range entries {
		page.Entries = append(page.Entries, describe(e))
	}
	return page, err
}

// describe shows even an entry that is damaged, since that is when a DBA looks.
func describe(e eventlog.Entry) *apiv1.ShardLogEntry {
	out := &apiv1.ShardLogEntry{
		Position: int64(e.Position), Aid: int64(archive.AIDOf(e)), Kind: strconv.Itoa(int(e.Stream.Kind.Code(e.Type))), Version: int64(e.Version), Time: e.Time.Proto(),
		Actor: escape(string(e.Actor)), Origin: int32(e.Origin), Trace: escape(string(e.Trace)), Undecoded: e.Payload,
	}
	if e.Stream.Kind != archive.Kind.Number {
		out.Kind = fmt.Sprintf("type %d of stream %s", e.Type, e.Stream)
		return out
	}
	var event proto.Message
	switch e.Type {
	case eventlog.TypeChange:
		out.Kind, event = "archive", new(storedpb.Event)
	case eventlog.TypeStep:
		out.Kind, event = "step", new(storedpb.StepEvent)
	case eventlog.TypePurge:
		out.Kind = "purge"
	case eventlog.TypeRepair:
		out.Kind = "repair"
	}
	if event != nil && proto.Unmarshal(e.Payload, event) == nil {
		fields := new(structpb.Struct)
		if text, err := (protojson.MarshalOptions{UseProtoNames: true}).Marshal(event); err == nil && protojson.Unmarshal(text, fields) == nil {
			out.Event, out.Undecoded = fields, nil
		}
	}
	return out
}
