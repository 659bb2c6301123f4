// Package idgen names things: aids, cids and mids, an aid's public spelling
// (its bvid) and its logical shard.
//
// Generated ids lie between 2^32 and 2^51, so they never meet a 32-bit legacy
// id and survive a trip through a JavaScript number. They are unique whatever
// the clocks do, because each comes from a Block that was leased exactly once.
package idgen

import (
	"strconv"
	"strings"

	"github.com/gaojian/gaojian/internal/fault"
)

type (
	// AID names an archive.
	AID int64
	// CID names a part of an archive.
	CID int64
	// MID names a creator. Another system issues mids; any positive number will do.
	MID int64
	// Shard is the number of a logical shard, from zero.
	Shard int
)

// MaxAID is the largest aid that has a bvid.
const MaxAID AID = 1<<51 - 1

// Valid reports whether a is in the range of aids.
func (a AID) Valid() bool { return a >= 1 && a <= MaxAID }

func (a AID) String() string { return strconv.FormatInt(int64(a), 10) }

// Shard returns the logical shard that holds a in a store of count shards.
//
// The hash is SplitMix64's finalizer and is part of the storage format. A plain
// modulus would not do: an id's low bits are its node number.
func (a AID) Shard(count int) Shard { return ShardOf(a, count) }

// ShardOf is AID.Shard for an id of any type.
func ShardOf[ID ~int64](id ID, count int) Shard {
	h := uint64(id)
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return Shard((h ^ h>>31) % uint64(count))
}

// ErrBadID is the fault for text that names no archive.
var ErrBadID = fault.New(fault.Invalid, "INVALID_ID",
	"an archive id is an aid from 1 to %d, or a bvid of 12 characters that starts with BV1", MaxAID)

// Parse reads an aid in decimal or a bvid.
func Parse(id string) (AID, error) {
	if len(id) > 2 && strings.EqualFold(id[:2], "BV") {
		return ParseBVID(id)
	}
	n, err := strconv.ParseUint(id, 10, 51)
	if err != nil || n == 0 {
		return 0, ErrBadID
	}
	return AID(n), nil
}
