-- The MySQL file of the same name explains the columns.
CREATE TABLE IF NOT EXISTS builds (
  one           INTEGER NOT NULL PRIMARY KEY,
  served_build  INTEGER NOT NULL,
  current_build INTEGER NOT NULL,
  next_build    INTEGER NOT NULL
) STRICT;
INSERT OR IGNORE INTO builds VALUES (1, 0, 0, 0);

CREATE TABLE IF NOT EXISTS checkpoints (
  build       INTEGER NOT NULL,
  shard       INTEGER NOT NULL,
  turn        INTEGER NOT NULL,
  filled      INTEGER NOT NULL,
  copied      INTEGER NOT NULL,
  mending     INTEGER NOT NULL,
  store       TEXT    NOT NULL,
  era         INTEGER NOT NULL,
  position    INTEGER NOT NULL,
  fingerprint INTEGER NOT NULL,
  totals      INTEGER NOT NULL,
  fresh       INTEGER NOT NULL,
  PRIMARY KEY (build, shard)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS public_archives (
  build  INTEGER NOT NULL,
  aid    INTEGER NOT NULL,
  shard  INTEGER NOT NULL,
  turn   INTEGER NOT NULL,
  counts BLOB    NOT NULL,
  doc    BLOB,
  PRIMARY KEY (build, aid)
) STRICT;
CREATE INDEX IF NOT EXISTS public_archives_turn ON public_archives (build, shard, turn);
CREATE INDEX IF NOT EXISTS public_archives_shard ON public_archives (build, shard, aid);
