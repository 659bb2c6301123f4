-- How far each shard has been projected. It commits with the rows.
CREATE TABLE IF NOT EXISTS checkpoints (
  shard       SMALLINT      NOT NULL,
  turn        BIGINT        NOT NULL, -- rises with every commit
  refill      BIGINT        NOT NULL, -- the turn at which the shard's rows were last cleared
  store       VARBINARY(32) NOT NULL,
  era         BIGINT        NOT NULL,
  position    BIGINT        NOT NULL,
  fingerprint BIGINT        NOT NULL, -- of the entry at that position
  totals      BIGINT        NOT NULL,
  fresh       BIGINT        NOT NULL, -- everything before this time is included
  PRIMARY KEY (shard)
);

CREATE TABLE IF NOT EXISTS public_archives (
  aid   BIGINT     NOT NULL,
  shard SMALLINT   NOT NULL,
  turn  BIGINT     NOT NULL, -- of the row's last change, which is how caches learn of it
  doc   MEDIUMBLOB NOT NULL, -- a gaojian.v1.PublicArchive, or empty once it is closed
  PRIMARY KEY (aid),
  KEY public_archives_turn (shard, turn),
  KEY public_archives_shard (shard, aid)
);
