-- The MySQL file of the same name explains the columns.
CREATE TABLE IF NOT EXISTS head (
  shard      INTEGER NOT NULL,
  store      TEXT    NOT NULL,
  generation INTEGER NOT NULL,
  fence      INTEGER NOT NULL,
  era        INTEGER NOT NULL,
  position   INTEGER NOT NULL,
  seq        INTEGER NOT NULL,
  written    INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (shard)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS log (
  shard    INTEGER NOT NULL,
  position INTEGER NOT NULL,
  kind     INTEGER NOT NULL,
  aid      INTEGER NOT NULL,
  version  INTEGER NOT NULL,
  time     INTEGER NOT NULL,
  actor    TEXT    NOT NULL,
  origin   INTEGER NOT NULL,
  trace    TEXT    NOT NULL,
  payload  BLOB    NOT NULL,
  PRIMARY KEY (shard, position)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX IF NOT EXISTS log_stream ON log (shard, aid, kind, version);

-- Its rows are too large to sit well in a table without a rowid.
CREATE TABLE IF NOT EXISTS texts (
  shard    INTEGER NOT NULL,
  position INTEGER NOT NULL,
  body     BLOB    NOT NULL,
  PRIMARY KEY (shard, position)
) STRICT;

CREATE TABLE IF NOT EXISTS snapshots (
  shard    INTEGER NOT NULL,
  aid      INTEGER NOT NULL,
  position INTEGER NOT NULL,
  due      INTEGER NOT NULL,
  bytes    INTEGER NOT NULL,
  refs     BLOB    NOT NULL,
  state    BLOB    NOT NULL,
  run      BLOB    NOT NULL,
  PRIMARY KEY (shard, aid)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS snapshots_due ON snapshots (shard, due) WHERE due > 0;

CREATE TABLE IF NOT EXISTS queues (
  shard   INTEGER NOT NULL,
  aid     INTEGER NOT NULL,
  step    TEXT    NOT NULL,
  status  INTEGER NOT NULL,
  urgency INTEGER NOT NULL,
  since   INTEGER NOT NULL,
  tasks   INTEGER NOT NULL,
  PRIMARY KEY (shard, aid, step, status)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS queues_line ON queues (shard, status, step, urgency, since, aid, tasks);

CREATE TABLE IF NOT EXISTS receipts (
  shard   INTEGER NOT NULL,
  seq     INTEGER NOT NULL,
  request BLOB    NOT NULL,
  digest  BLOB    NOT NULL,
  time    INTEGER NOT NULL,
  result  BLOB    NOT NULL,
  PRIMARY KEY (shard, seq)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX IF NOT EXISTS receipts_request ON receipts (shard, request);

CREATE TABLE IF NOT EXISTS totals (
  shard     INTEGER NOT NULL,
  aid       INTEGER NOT NULL,
  seq       INTEGER NOT NULL,
  imported  INTEGER NOT NULL,
  views     INTEGER NOT NULL,
  likes     INTEGER NOT NULL,
  coins     INTEGER NOT NULL,
  favorites INTEGER NOT NULL,
  shares    INTEGER NOT NULL,
  replies   INTEGER NOT NULL,
  danmakus  INTEGER NOT NULL,
  PRIMARY KEY (shard, aid)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS totals_seq ON totals (shard, seq);

CREATE TABLE IF NOT EXISTS journal (
  shard  INTEGER NOT NULL,
  seq    INTEGER NOT NULL,
  deltas BLOB    NOT NULL,
  PRIMARY KEY (shard, seq)
) STRICT;

CREATE TABLE IF NOT EXISTS mastery (
  shard  INTEGER NOT NULL,
  one    INTEGER NOT NULL,
  seq    INTEGER NOT NULL,
  term   INTEGER NOT NULL,
  master INTEGER NOT NULL,
  PRIMARY KEY (shard, one)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS merges (
  shard     INTEGER NOT NULL,
  one       INTEGER NOT NULL,
  seq       INTEGER NOT NULL,
  through   INTEGER NOT NULL,
  after_aid INTEGER NOT NULL,
  ended     INTEGER NOT NULL,
  PRIMARY KEY (shard, one)
) STRICT, WITHOUT ROWID;
