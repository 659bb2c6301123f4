package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	es "github.com/olivere/elastic/v7"
	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/api"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/projections/elastic"
)

type countsSettings struct {
	Store         database
	Search, Index string
	Seed          uint64
	Archives      int
	Window        time.Duration
}

const (
	// Every call locks the hottest rows, so more connections would only wait.
	counterPool = 16
	counterBulk = 1000
	// counterShards is the default of --search-shards.
	counterShards = 8
)

// counters is the conventional way to count: a transaction for each call, with its
// batch id and one upsert, and once a window a partial update of each changed document.
type counters struct {
	apiv1.UnimplementedInteractionServiceServer
	countsSettings
	db     *sql.DB
	search *es.Client
	mids   map[int64]int64 // by aid, for routing

	flushing sync.Mutex
	mu       sync.Mutex
	changed  map[int64]bool
}

var countsProgram = newProgram("counters", func(ctx context.Context, h host, settings countsSettings) error {
	c := &counters{
		countsSettings: settings, db: settings.Store.open(counterPool), search: must(es.NewSimpleClient(es.SetURL(settings.Search))),
		mids: map[int64]int64{}, changed: map[int64]bool{},
	}
	defer c.db.Close()
	c.fill(ctx)
	service := api.Interactions(nil)
	service.Impl = c

	return h.serveBeside(ctx, service, func(ctx context.Context) error {
		for sleep(ctx, c.Window) == nil {
			if err := c.flush(ctx); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
})

// fill makes a row for each archive, and the same index that Gaojian has.
func (c *counters) fill(ctx context.Context) {
	var index map[string]map[string]any
	ok(json.Unmarshal([]byte(elastic.IndexTemplate), &index))
	index["settings"]["number_of_shards"], index["settings"]["refresh_interval"] = counterShards, "1s"
	must(c.search.CreateIndex(c.Index).BodyJson(index).Do(ctx))
	must(c.db.ExecContext(ctx, "CREATE TABLE batches (id VARBINARY(128) PRIMARY KEY)"))
	must(c.db.ExecContext(ctx, "CREATE TABLE totals (aid BIGINT PRIMARY KEY, c0 BIGINT, c1 BIGINT, c2 BIGINT, c3 BIGINT, c4 BIGINT, c5 BIGINT, c6 BIGINT)"))
	for rows := range batches(corpus{seed: c.Seed, creators: 10_000}.rows(c.Archives), counterBulk) {
		bulk, zeros := c.search.Bulk().Index(c.Index), map[int64]archive.Counts{}
		for _, row := range rows {
			open := archiveOf(row)
			open.State, open.CreatedAt = apiv1.State_STATE_OPEN, row.GetPublishedAt()
			c.mids[row.GetAid()], zeros[row.GetAid()] = row.GetMid(), archive.Counts{}
			bulk.Add(es.NewBulkIndexRequest().Id(fmt.Sprint(row.GetAid())).Routing(fmt.Sprint(row.GetMid())).Doc(must(elastic.DocumentOf(open, 0))))
		}
		must(c.db.ExecContext(ctx, upsertCounters(zeros)))
		ok(sendCounters(ctx, bulk))
	}
}

// upsertCounters sorts its rows, or calls would deadlock.
func upsertCounters(sums map[int64]archive.Counts) string {
	text := []byte("INSERT INTO totals VALUES ")
	for _, aid := range slices.Sorted(maps.Keys(sums)) {
		text = strconv.AppendInt(append(text, '('), aid, 10)
		for _, n := range sums[aid] {
			text = strconv.AppendInt(append(text, ','), n, 10)
		}
		text = append(text, "),"...)
	}
	return string(text[:len(text)-1]) + " ON DUPLICATE KEY UPDATE c0 = c0 + VALUES(c0), c1 = c1 + VALUES(c1), c2 = c2 + VALUES(c2)," +
		" c3 = c3 + VALUES(c3), c4 = c4 + VALUES(c4), c5 = c5 + VALUES(c5), c6 = c6 + VALUES(c6)"
}

func sendCounters(ctx context.Context, bulk *es.BulkService) error {
	reply, err := bulk.Do(ctx)
	if err == nil && reply.Errors {
		return fmt.Errorf("the index refused a document: %+v", reply.Failed()[0].Error)
	}
	return err
}

func (c *counters) RecordInteractions(ctx context.Context, req *apiv1.RecordInteractionsRequest) (*apiv1.RecordInteractionsResponse, error) {
	if len(req.GetInteractions()) == 0 { // the harness's way to wait for the index
		return new(apiv1.RecordInteractionsResponse), c.drain(ctx)
	}
	sums := make(map[int64]archive.Counts, len(req.GetInteractions()))
	for _, in := range req.GetInteractions() {
		counts := sums[in.GetAid()]
		counts[in.GetKind()-apiv1.Kind_KIND_VIEW] += in.GetDelta()
		sums[in.GetAid()] = counts
	}
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "INSERT INTO batches VALUES (?)", req.GetBatchId()); err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(ctx, upsertCounters(sums)); err != nil {
		return nil, err
	}
	if err := tx.Commit(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for aid := range sums {
		c.changed[aid] = true
	}
	return new(apiv1.RecordInteractionsResponse), nil
}

func (c *counters) flush(ctx context.Context) error {
	c.flushing.Lock()
	defer c.flushing.Unlock()
	c.mu.Lock()
	aids := slices.Sorted(maps.Keys(c.changed))
	clear(c.changed)
	c.mu.Unlock()

	updating, ctx := errgroup.WithContext(ctx)
	updating.SetLimit(4)
	for some := range slices.Chunk(aids, counterBulk) {
		updating.Go(func() error { return c.update(ctx, some) })
	}
	return updating.Wait()
}

func (c *counters) update(ctx context.Context, aids []int64) error {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(aids), "[]"), " ", ",")
	rows, err := c.db.QueryContext(ctx, "SELECT * FROM totals WHERE aid IN ("+list+")")
	if err != nil {
		return err
	}
	defer rows.Close()
	bulk := c.search.Bulk().Index(c.Index)
	for rows.Next() {
		var (
			aid int64
			n   archive.Counts
		)
		if err := rows.Scan(&aid, &n[0], &n[1], &n[2], &n[3], &n[4], &n[5], &n[6]); err != nil {
			return err
		}
		fields := make(map[string]int64, len(n))
		for counter, count := range n {
			fields[archive.Counter(counter).String()] = count
		}
		bulk.Add(es.NewBulkUpdateRequest().Id(fmt.Sprint(aid)).Routing(fmt.Sprint(c.mids[aid])).Doc(fields))
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return sendCounters(ctx, bulk)
}

// drain waits for the window that takes the last changes.
func (c *counters) drain(ctx context.Context) error {
	for sleep(ctx, 20*time.Millisecond) == nil {
		c.flushing.Lock()
		c.mu.Lock()
		waiting := len(c.changed)
		c.mu.Unlock()
		c.flushing.Unlock()
		if waiting == 0 {
			break
		}
	}
	return ctx.Err()
}
