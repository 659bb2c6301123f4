package command

import (
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/media"
)

// Kinds returns every kind of stream. Their numbers are stored, and no two are the same.
func Kinds() []decider.Untyped {
	return []decider.Untyped{archive.Kind.Untyped(), upload.Kind.Untyped()}
}

// Archives returns a shard's archives.
func Archives(shard *dbproxy.Shard) dbproxy.Streams[idgen.AID] {
	return dbproxy.StreamsOf(archive.Kind.Kind, shard)
}

// UploadsOn returns a shard's uploads.
func UploadsOn(shard *dbproxy.Shard) dbproxy.Streams[media.ID] {
	return dbproxy.StreamsOf(upload.Kind.Kind, shard)
}
