package idgen_test

import (
	"context"
	"encoding/csv"
	"os"
	"testing"
	"time"

	"github.com/gaojian/gaojian/idgen"
)

func oneNode(context.Context) (idgen.Block, error) {
	from := idgen.TickAt(time.Now())
	return idgen.Block{Node: 5, From: from, Until: from + 100_000}, nil
}

func TestOneNodeFillsTheShardsEvenly(t *testing.T) {
	const shards, each = 8, 500
	generator := idgen.NewGenerator(oneNode)
	var sizes [shards]int
	for range shards * each {
		id, err := generator.Next(t.Context())
		if err != nil || id <= 1<<32 || id >= 1<<51 {
			t.Fatalf("got the id %d and the error %v", id, err)
		}
		sizes[idgen.AID(id).Shard(shards)]++
	}
	for shard, size := range sizes {
		if size < each*3/4 || size > each*5/4 {
			t.Errorf("shard %d has %d of %v", shard, size, sizes)
		}
	}
}

func TestPoolKeepsAidsForTheirOwnShards(t *testing.T) {
	pool := idgen.NewPool(idgen.NewGenerator(oneNode))
	take := func(shard idgen.Shard) idgen.AID {
		aid, err := pool.Take(t.Context(), shard, 8)
		if err != nil || aid.Shard(8) != shard {
			t.Fatalf("for shard %d: got the aid %d and the error %v", shard, aid, err)
		}
		return aid
	}
	var newest idgen.AID
	for range 100 {
		newest = take(0)
	}
	for shard := idgen.Shard(1); shard < 8; shard++ {
		if aid := take(shard); aid > newest {
			t.Errorf("shard %d got a new aid, not one made while shard 0 was served", shard)
		}
	}
}

func TestBVIDsConvertBothWays(t *testing.T) {
	pairs := [][]string{{"170001", "BV17x411w7KC"}, {"2", "BV1xx411c7mD"}}
	if file, err := os.Open("../../shared/data/bvid_pairs.csv"); err == nil {
		defer file.Close()
		rows, err := csv.NewReader(file).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		pairs = append(pairs, rows[1:]...)
	}
	for _, pair := range pairs {
		aid, err := idgen.Parse(pair[1])
		if err != nil || aid.String() != pair[0] || aid.BVID() != pair[1] {
			t.Errorf("%s is aid %d (%v), which is %s; want %s", pair[1], aid, err, aid.BVID(), pair[0])
		}
	}
}

func TestParseRefusesWhatNamesNoArchive(t *testing.T) {
	for _, id := range []string{"", "0", "-1", "+1", " 1", "1.0", "2251799813685248", "BV", "BV1xx411c7m", "BV1xx411c7m0", "BV2xx411c7mD", "BV1FFFFFFFFF", "BV1fffffffff"} {
		if aid, err := idgen.Parse(id); err == nil {
			t.Errorf("%q was read as aid %d", id, aid)
		}
	}
}
