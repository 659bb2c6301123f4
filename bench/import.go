package main

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

func init() {
	register(scenario{name: "import", unit: "rows/s", target: 0.4, prepare: prepareImport})
}

// prepareImport has `gaojian import` read a JSONL file into a new store in each round.
func prepareImport(ctx context.Context, r *run) (ours, baseline side, err error) {
	rows := cmp.Or(r.Archives, sized(r, 1_000_000, 20_000))
	dir, err := r.tempDir()
	if err != nil {
		return nil, nil, err
	}
	binary, file := filepath.Join(dir, "gaojian"), filepath.Join(dir, "archives.jsonl")
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", binary, "./cmd/gaojian").CombinedOutput(); err != nil {
		return nil, nil, fmt.Errorf("build gaojian (is this the bench directory?): %w: %s", err, out)
	}
	if err := writeJSONL(file, r.corpus, rows); err != nil {
		return nil, nil, err
	}

	ours = func(ctx context.Context) (sample, error) {
		g, err := r.startGaojian(ctx, setup{NoProjectors: true})
		if err != nil {
			return sample{}, err
		}
		r.afterwards(func(context.Context) error { return errors.Join(g.holds(rows), g.stop()) })
		measured, err := g.measure(ctx, func() (sample, error) { return runImporter(ctx, binary, g.dataDir, file) })
		return measured, errors.Join(err, g.stop())
	}
	return ours, func(ctx context.Context) (sample, error) { return insertRows(ctx, r, rows) }, nil
}

// runImporter stops the clock at the report, when every row is durable. The
// importer would go on to wait for the list, whose projector is off.
func runImporter(ctx context.Context, binary, dataDir, file string) (sample, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	importer, began := exec.CommandContext(ctx, binary, "import", "--json", "--data", dataDir, file), time.Now()
	importer.Stderr = os.Stderr
	out, err := importer.StdoutPipe()
	if err := errors.Join(err, importer.Start()); err != nil {
		return sample{}, err
	}
	var report struct{ Created int }
	err = json.NewDecoder(out).Decode(&report)
	s := rateOf(report.Created, time.Since(began))
	stop()
	_ = importer.Wait() // Verify counts what it stored.
	if err != nil || s.ops == 0 {
		return sample{}, errors.Join(errors.New("gaojian import stored nothing"), err)
	}
	cpu := importer.ProcessState.UserTime() + importer.ProcessState.SystemTime()
	s.extra = map[string]float64{"importer_cpu_us_per_op": float64(cpu.Microseconds()) / float64(s.ops)}
	return s, nil
}

func writeJSONL(path string, c corpus, rows int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	for row := range c.rows(rows) {
		line, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(row)
		if err != nil {
			return errors.Join(err, file.Close())
		}
		_, _ = out.Write(append(line, '\n')) // Flush reports it.
	}
	return errors.Join(out.Flush(), file.Close())
}

// insertRows is the limit: one table with no index but its key, and no file to parse.
func insertRows(ctx context.Context, r *run, rows int) (sample, error) {
	const connections, perStatement = 4, 1000
	at, err := r.newDatabase(ctx)
	if err != nil {
		return sample{}, err
	}
	db, err := at.open(connections)
	if err != nil {
		return sample{}, err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, "CREATE TABLE archives (aid BIGINT PRIMARY KEY, mid BIGINT NOT NULL, body MEDIUMBLOB NOT NULL)"); err != nil {
		return sample{}, err
	}
	return r.measureMySQL(func() (sample, error) { return insertBatches(ctx, db, batches(r.corpus.rows(rows), perStatement)) })
}

func insertBatches(ctx context.Context, db *sql.DB, all iter.Seq[[]*apiv1.ImportRow]) (sample, error) {
	inserting, ctx := errgroup.WithContext(ctx)
	inserting.SetLimit(db.Stats().MaxOpenConnections)
	rows, began := 0, time.Now()
	for batch := range all {
		if ctx.Err() != nil {
			break
		}
		rows += len(batch)
		inserting.Go(func() error {
			values := make([]any, 0, 3*len(batch))
			for _, row := range batch {
				body, err := proto.Marshal(row)
				if err != nil {
					return err
				}
				values = append(values, row.GetAid(), row.GetMid(), body)
			}
			_, err := db.ExecContext(ctx, "INSERT INTO archives VALUES (?,?,?)"+strings.Repeat(",(?,?,?)", len(batch)-1), values...)
			return err
		})
	}
	err := inserting.Wait()
	return rateOf(rows, time.Since(began)), err
}
