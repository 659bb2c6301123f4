package control

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

var (
	lostChangesTable   = sqldb.NewTable("lost_changes", "shard, era, aid, witness", "seen, remedy")
	lostSightingsTable = sqldb.NewTable("lost_changes", "shard, era, aid, witness", "seen")
)

// Witness names something outside a shard that may remember changes which the shard has lost.
type Witness string

// LostChange says that a witness knew of changes to an archive that its shard lacked when an era began. It holds no user's text.
type LostChange struct {
	Shard   idgen.Shard
	Era     eventlog.Era
	AID     idgen.AID
	Witness Witness
	Seen    string // how the archive stood there, in a few words
	Remedy  string // what was done to keep it closed; empty for nothing
}

// NoteLostChanges records changes. A change without a remedy keeps the one recorded earlier,
// because a repeated salvage finds the archive closed already, and so names none.
func (c *Control) NoteLostChanges(ctx context.Context, changes []LostChange) error {
	if len(changes) == 0 {
		return nil
	}
	return c.write(ctx, func(tx *sqldb.Tx) error {
		for _, l := range changes {
			if l.Remedy == "" {
				tx.Upsert(lostSightingsTable, l.Shard, l.Era, l.AID, l.Witness, l.Seen)
			} else {
				tx.Upsert(lostChangesTable, l.Shard, l.Era, l.AID, l.Witness, l.Seen, l.Remedy)
			}
		}
		return nil
	})
}

// LostChanges returns up to limit of the changes that follow one, by shard, era, aid and witness. An era of zero means all.
func (c *Control) LostChanges(ctx context.Context, era eventlog.Era, after LostChange, limit int) (changes []LostChange, err error) {
	err = c.db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var l LostChange
		err := rows.Scan(&l.Shard, &l.Era, &l.AID, &l.Witness, &l.Seen, &l.Remedy)
		changes = append(changes, l)
		return err
	}, "SELECT shard, era, aid, witness, seen, remedy FROM lost_changes"+
		" WHERE ? IN (0, era) AND shard >= ? AND (shard, era, aid, witness) > (?, ?, ?, ?) ORDER BY shard, era, aid, witness LIMIT ?",
		era, after.Shard, after.Shard, after.Era, after.AID, after.Witness, limit))
	return changes, err
}

func consultedSetting(witness Witness, shard idgen.Shard) setting {
	return setting(fmt.Sprintf("heard/%s/%d", witness, shard))
}

// NoteConsulted records that a witness has told all it knows of what a shard lost before an era.
func (c *Control) NoteConsulted(ctx context.Context, witness Witness, shard idgen.Shard, era eventlog.Era) error {
	return c.set(ctx, consultedSetting(witness, shard), fmt.Sprint(era))
}

// Consulted returns the last era that NoteConsulted was given, or zero.
func (c *Control) Consulted(ctx context.Context, witness Witness, shard idgen.Shard) (era eventlog.Era, err error) {
	err = c.db.Read(ctx, selectSetting(consultedSetting(witness, shard), &era))
	return era, err
}
