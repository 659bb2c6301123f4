-- The MySQL file of the same name explains the columns.
CREATE TABLE IF NOT EXISTS store (
  one     INTEGER NOT NULL,
  id      TEXT    NOT NULL,
  shards  INTEGER NOT NULL,
  created INTEGER NOT NULL,
  moved   TEXT    NOT NULL,
  server  TEXT    NOT NULL,
  PRIMARY KEY (one)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS placements (
  shard      INTEGER NOT NULL,
  place      TEXT    NOT NULL,
  generation INTEGER NOT NULL,
  claim      INTEGER NOT NULL,
  PRIMARY KEY (shard)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS spares (
  shard      INTEGER NOT NULL,
  place      TEXT    NOT NULL,
  generation INTEGER NOT NULL,
  PRIMARY KEY (shard, place)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS probes (
  holder   TEXT    NOT NULL,
  id       TEXT    NOT NULL,
  asked    INTEGER NOT NULL,
  question BLOB    NOT NULL,
  answered INTEGER NOT NULL,
  problem  TEXT    NOT NULL,
  PRIMARY KEY (holder, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS id_nodes (
  space      TEXT    NOT NULL,
  node       INTEGER NOT NULL,
  high_water INTEGER NOT NULL,
  PRIMARY KEY (space, node)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS leases (
  name    TEXT    NOT NULL,
  holder  TEXT    NOT NULL,
  token   INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  PRIMARY KEY (name)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS switches (
  name  TEXT NOT NULL,
  actor TEXT NOT NULL,
  PRIMARY KEY (name)
) STRICT, WITHOUT ROWID;

-- The MySQL file of the same name explains the table.
CREATE TABLE IF NOT EXISTS spent_passes (
  id      TEXT    NOT NULL,
  expires INTEGER NOT NULL,
  PRIMARY KEY (id)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS spent_passes_expires ON spent_passes (expires);

CREATE TABLE IF NOT EXISTS jobs (
  name   TEXT    NOT NULL PRIMARY KEY,
  active INTEGER NOT NULL,
  record BLOB    NOT NULL
) STRICT;

CREATE TABLE IF NOT EXISTS id_plan (
  one    INTEGER NOT NULL PRIMARY KEY,
  record BLOB    NOT NULL
) STRICT;

CREATE TABLE IF NOT EXISTS legacy_problems (
  aid    INTEGER NOT NULL PRIMARY KEY,
  waived INTEGER NOT NULL,
  cause  BLOB    NOT NULL
) STRICT;

CREATE TABLE IF NOT EXISTS topic_groups (
  topic TEXT    NOT NULL,
  name  TEXT    NOT NULL,
  noted INTEGER NOT NULL,
  PRIMARY KEY (topic, name)
) STRICT, WITHOUT ROWID;
