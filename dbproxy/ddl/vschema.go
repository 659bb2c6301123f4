package ddl

import (
	"encoding/json"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// VSchema returns the VSchema of a Vitess keyspace that holds the shards.
//
// Every table is routed by its shard column. Reversing that number's bits spreads
// the logical shards evenly over any power of two of Vitess's own.
func VSchema() []byte {
	type (
		vindex struct {
			Type string `json:"type"`
		}
		columnVindex struct {
			Column string `json:"column"`
			Name   string `json:"name"`
		}
		table struct {
			ColumnVindexes []columnVindex `json:"column_vindexes"`
		}
	)
	tables := map[string]table{}
	for _, name := range Shard.Steps(sqldb.MySQL).Tables() {
		tables[name] = table{[]columnVindex{{Column: "shard", Name: "by_shard"}}}
	}
	text, _ := json.MarshalIndent(struct { // Nothing in it can fail to encode.
		Sharded  bool              `json:"sharded"`
		Vindexes map[string]vindex `json:"vindexes"`
		Tables   map[string]table  `json:"tables"`
	}{true, map[string]vindex{"by_shard": {"reverse_bits"}}, tables}, "", "  ")
	return append(text, '\n')
}
