package control

import (
	"context"
	"time"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/sqldb"
)

var groupsTable = sqldb.NewTable("topic_groups", "topic, name", "noted")

// maxGroups is as many as Vitess returns at once.
const maxGroups = 10_000

// NoteGroups records that groups read a topic, so that a broker which loses them can tell them from new ones.
func (c *Control) NoteGroups(ctx context.Context, topic topicv1.Topic, groups []topicv1.Group) error {
	return c.write(ctx, func(tx *sqldb.Tx) error {
		for _, group := range groups {
			tx.Upsert(groupsTable, string(topic), string(group), time.Now().UnixMicro())
		}
		return nil
	})
}

// Groups returns those that NoteGroups was last told of.
func (c *Control) Groups(ctx context.Context, topic topicv1.Topic) (groups []topicv1.Group, err error) {
	err = c.db.Read(ctx, sqldb.Select(sqldb.Append(&groups), "SELECT name FROM topic_groups WHERE topic = ? ORDER BY noted DESC LIMIT ?", string(topic), maxGroups))
	return groups, err
}
