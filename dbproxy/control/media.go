package control

import (
	"context"
	"fmt"
	"strconv"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// MediaLabel is the label of the place that holds the store's uploads.
type MediaLabel string

// MediaLabel returns the store's, or "" if nothing was ever uploaded.
func (c *Control) MediaLabel(ctx context.Context) (label MediaLabel, err error) {
	err = c.db.Read(ctx, selectSetting(mediaSetting, &label))
	return label, err
}

// OfferMediaLabel gives a label to a store that has none, and otherwise does nothing.
func (c *Control) OfferMediaLabel(ctx context.Context, label MediaLabel) error {
	return c.insertIfAbsent(ctx, settingsTable, mediaSetting, []byte(label))
}

func sweptSetting(shard idgen.Shard) setting { return setting(fmt.Sprint("media-swept/", int(shard))) }

// Swept returns how far a shard's log has been searched for purges that free uploads.
func (c *Control) Swept(ctx context.Context, shard idgen.Shard) (eventlog.Mark, error) {
	var text string
	if err := c.db.Read(ctx, selectSetting(sweptSetting(shard), &text)); err != nil || text == "" {
		return eventlog.Mark{Shard: shard}, err
	}
	cursor, err := eventlog.ParseCursor(text, c.shards)
	if err != nil || len(cursor) != 1 {
		return eventlog.Mark{Shard: shard}, nil //nolint:nilerr // The search can be repeated from the start.
	}
	return cursor[0], nil
}

// SetSwept records what Swept returns.
func (c *Control) SetSwept(ctx context.Context, mark eventlog.Mark) error {
	return c.set(ctx, sweptSetting(mark.Shard), eventlog.Cursor{mark}.String())
}

func auditedSetting(shard idgen.Shard) setting {
	return setting(fmt.Sprint("media-audited/", int(shard)))
}

// Audited returns the last era, of any shard, since whose beginning a shard's uploads have been compared with their archives.
func (c *Control) Audited(ctx context.Context, shard idgen.Shard) (era eventlog.Era, err error) {
	err = c.db.Read(ctx, selectSetting(auditedSetting(shard), &era))
	return era, err
}

// SetAudited records what Audited returns.
func (c *Control) SetAudited(ctx context.Context, shard idgen.Shard, era eventlog.Era) error {
	return c.set(ctx, auditedSetting(shard), strconv.FormatInt(int64(era), 10))
}
