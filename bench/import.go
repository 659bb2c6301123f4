package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

func init() {
	register(scenario{name: "import", unit: "rows/s", target: 0.4, prepare: prepareImport})
}

// prepareImport has `gaojian import` read a JSONL file into a new store in each round.
func prepareImport(ctx context.Context, r *run) (ours, baseline side) {
	rows, dir := cmp.Or(r.Archives, sized(r, 1_000_000, 20_000)), r.tempDir()
	binary, file := filepath.Join(dir, "gaojian"), filepath.Join(dir, "archives.jsonl")
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", binary, "./cmd/gaojian").CombinedOutput(); err != nil {
		ok(fmt.Errorf("build gaojian (is this the bench directory?): %w: %s", err, out))
	}
	writeJSONL(file, r.corpus, rows)
	ours = r.fillNewStore(rows, func(ctx context.Context, g *gaojian) sample { return runImporter(ctx, binary, g.dataDir, file) })
	return ours, func(ctx context.Context) sample { return insertRows(ctx, r, rows) }
}

// runImporter stops the clock at the report, when every row is durable. The
// importer would go on to wait for the list, whose projector is off.
func runImporter(ctx context.Context, binary, dataDir, file string) sample {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	importer, began := exec.CommandContext(ctx, binary, "import", "--json", "--data", dataDir, file), time.Now()
	importer.Stderr = os.Stderr
	out := must(importer.StdoutPipe())
	ok(importer.Start())
	var report struct{ Created int }
	err := json.NewDecoder(out).Decode(&report)
	s := rateOf(report.Created, time.Since(began))
	stop()
	_ = importer.Wait() // Verify counts what it stored.
	if err != nil || s.ops == 0 {
		ok(errors.Join(errors.New("gaojian import stored nothing"), err))
	}
	cpu := importer.ProcessState.UserTime() + importer.ProcessState.SystemTime()
	s.extra = map[string]float64{"importer_cpu_us_per_op": float64(cpu.Microseconds()) / float64(s.ops)}
	return s
}

func writeJSONL(path string, c corpus, rows int) {
	file := must(os.Create(path))
	out := bufio.NewWriter(file)
	for row := range c.rows(rows) {
		line := must(protojson.MarshalOptions{UseProtoNames: true}.Marshal(row))
		must(out.Write(append(line, '\n')))
	}
	ok(errors.Join(out.Flush(), file.Close()))
}

// insertRows is the limit: one table with no index but its key, and no file to parse.
func insertRows(ctx context.Context, r *run, rows int) sample {
	const connections, perStatement = 4, 1000
	db := r.newDatabase(ctx).open(connections)
	defer db.Close()
	must(db.ExecContext(ctx, "CREATE TABLE archives (aid BIGINT PRIMARY KEY, mid BIGINT NOT NULL, body MEDIUMBLOB NOT NULL)"))
	insert := func(ctx context.Context, batch []*apiv1.ImportRow) error {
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
	}
	return r.measureMySQL(func() sample {
		return timed(rows, func() { inParallel(ctx, connections, batches(r.corpus.rows(rows), perStatement), insert) })
	})
}
