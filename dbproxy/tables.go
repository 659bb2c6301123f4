package dbproxy

import "github.com/gaojian/gaojian/internal/sqldb"

// The tables of a shard. Every key starts with the shard's number.
var (
	headTable      = sqldb.NewTable("head", "shard", "store, generation, fence, era, position, seq")
	logTable       = sqldb.NewTable("log", "shard, position", "kind, aid, version, time, actor, origin, trace, payload")
	textsTable     = sqldb.NewTable("texts", "shard, position", "body")
	snapshotsTable = sqldb.NewTable("snapshots", "shard, aid", "position, due, refs, state")
	receiptsTable  = sqldb.NewTable("receipts", "shard, seq", "request, digest, time, result")
	totalsTable    = sqldb.NewTable("totals", "shard, aid", "seq, imported, views, likes, coins, favorites, shares, replies, danmakus")
	journalTable   = sqldb.NewTable("journal", "shard, seq", "deltas")
)
