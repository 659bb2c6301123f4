-- The MySQL file of the same name explains the step.
CREATE TABLE IF NOT EXISTS settings (
  name  TEXT NOT NULL,
  value BLOB NOT NULL,
  PRIMARY KEY (name)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lost_changes (
  shard   INTEGER NOT NULL,
  era     INTEGER NOT NULL,
  aid     INTEGER NOT NULL,
  witness TEXT    NOT NULL,
  seen    TEXT    NOT NULL,
  remedy  TEXT    NOT NULL DEFAULT '',
  PRIMARY KEY (shard, era, aid, witness)
) STRICT, WITHOUT ROWID;
