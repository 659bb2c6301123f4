-- Which build has which role; 0 is none.
CREATE TABLE IF NOT EXISTS builds (
  one           TINYINT NOT NULL,
  served_build  INT     NOT NULL,
  current_build INT     NOT NULL,
  next_build    INT     NOT NULL,
  PRIMARY KEY (one)
);
INSERT IGNORE INTO builds VALUES (1, 0, 0, 0);

-- How far each shard has been projected. It commits with the rows.
CREATE TABLE IF NOT EXISTS checkpoints (
  build       INT           NOT NULL,
  shard       SMALLINT      NOT NULL,
  turn        BIGINT        NOT NULL, -- rises with every commit
  filled      BIGINT        NOT NULL, -- the aid up to which snapshots have been copied
  copied      BIGINT        NOT NULL, -- how many that were
  mending     TINYINT       NOT NULL, -- 1 while the rows beyond that aid are from a lost history
  store       VARBINARY(32) NOT NULL,
  era         BIGINT        NOT NULL,
  position    BIGINT        NOT NULL,
  fingerprint BIGINT        NOT NULL, -- of the entry at that position
  totals      BIGINT        NOT NULL,
  fresh       BIGINT        NOT NULL, -- everything before this time is included
  PRIMARY KEY (build, shard)
);

CREATE TABLE IF NOT EXISTS public_archives (
  build  INT            NOT NULL,
  aid    BIGINT         NOT NULL,
  shard  SMALLINT       NOT NULL,
  turn   BIGINT         NOT NULL, -- of the row's last change, which is how caches learn of it
  counts VARBINARY(127) NOT NULL, -- a gaojian.v1.Counts, which changes far more often than the rest
  doc    MEDIUMBLOB,              -- a gaojian.v1.PublicArchive without them, while it is open
  PRIMARY KEY (build, aid),
  KEY public_archives_turn (build, shard, turn),
  KEY public_archives_shard (build, shard, aid)
);
