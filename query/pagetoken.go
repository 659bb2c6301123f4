package query

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/list"
)

// pageToken spells the anchor of q's next page. Its checksum covers the filter
// and the order too, since under others the anchor would silently skip archives.
func pageToken(q list.Query, anchor list.Anchor) string {
	buf := binary.BigEndian.AppendUint64(nil, uint64(anchor.Value))
	buf = binary.BigEndian.AppendUint64(buf, uint64(anchor.AID))
	sum := crc32.ChecksumIEEE(fmt.Append(slices.Clip(buf), q.Filter, q.Tab, q.Key, q.Descending))
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(buf, sum))
}

// parsePageToken returns nil for a token that pageToken did not make for q.
func parsePageToken(q list.Query, token string) *list.Anchor {
	buf, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(buf) < 16 {
		return nil
	}
	anchor := list.Anchor{Value: int64(binary.BigEndian.Uint64(buf)), AID: idgen.AID(binary.BigEndian.Uint64(buf[8:]))}
	if pageToken(q, anchor) != token {
		return nil
	}
	return &anchor
}
