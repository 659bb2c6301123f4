-- The MySQL file of the same name explains the columns.
CREATE TABLE IF NOT EXISTS checkpoints (
  shard       INTEGER NOT NULL PRIMARY KEY,
  turn        INTEGER NOT NULL,
  refill      INTEGER NOT NULL,
  store       TEXT    NOT NULL,
  era         INTEGER NOT NULL,
  position    INTEGER NOT NULL,
  fingerprint INTEGER NOT NULL,
  totals      INTEGER NOT NULL,
  fresh       INTEGER NOT NULL
) STRICT;

CREATE TABLE IF NOT EXISTS public_archives (
  aid   INTEGER NOT NULL PRIMARY KEY,
  shard INTEGER NOT NULL,
  turn  INTEGER NOT NULL,
  doc   BLOB    NOT NULL
) STRICT;
CREATE INDEX IF NOT EXISTS public_archives_turn ON public_archives (shard, turn);
CREATE INDEX IF NOT EXISTS public_archives_shard ON public_archives (shard, aid);
