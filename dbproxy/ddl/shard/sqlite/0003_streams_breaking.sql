-- The MySQL file of the same name explains the columns. SQLite changes a primary key only by copying the table.
ALTER TABLE head ADD COLUMN min_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE head DROP COLUMN written;

CREATE TABLE new_snapshots (
  shard    INTEGER NOT NULL,
  aid      INTEGER NOT NULL,
  position INTEGER NOT NULL,
  due      INTEGER NOT NULL,
  bytes    INTEGER NOT NULL,
  refs     BLOB    NOT NULL,
  state    BLOB    NOT NULL,
  run      BLOB    NOT NULL,
  kind     INTEGER NOT NULL DEFAULT 0,
  owner    INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (shard, aid, kind)
) STRICT, WITHOUT ROWID;
INSERT INTO new_snapshots SELECT shard, aid, position, due, bytes, refs, state, run, 0, 0 FROM snapshots;
DROP TABLE snapshots;
ALTER TABLE new_snapshots RENAME TO snapshots;
CREATE INDEX snapshots_due ON snapshots (shard, due) WHERE due > 0;
CREATE INDEX snapshots_owner ON snapshots (shard, owner, aid);

CREATE TABLE new_queues (
  shard   INTEGER NOT NULL,
  aid     INTEGER NOT NULL,
  step    TEXT    NOT NULL,
  status  INTEGER NOT NULL,
  urgency INTEGER NOT NULL,
  since   INTEGER NOT NULL,
  tasks   INTEGER NOT NULL,
  kind    INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (shard, aid, step, status, kind)
) STRICT, WITHOUT ROWID;
INSERT INTO new_queues SELECT shard, aid, step, status, urgency, since, tasks, 0 FROM queues;
DROP TABLE queues;
ALTER TABLE new_queues RENAME TO queues;
CREATE INDEX queues_line ON queues (shard, status, step, urgency, since, aid, tasks);
