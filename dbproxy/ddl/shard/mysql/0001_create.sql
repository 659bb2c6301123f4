-- Every write transaction locks its shard's head row first.
CREATE TABLE IF NOT EXISTS head (
  shard      SMALLINT      NOT NULL,
  store      VARBINARY(32) NOT NULL, -- the store that the shard belongs to
  generation BIGINT        NOT NULL, -- of the shard map entry that this copy serves
  fence      TINYINT       NOT NULL, -- 0 open, 1 fenced, 2 retired, 3 standby
  era        BIGINT        NOT NULL,
  position   BIGINT        NOT NULL, -- the last in the log
  seq        BIGINT        NOT NULL, -- the last given to a row outside the log
  written    BIGINT        NOT NULL DEFAULT 0, -- when a write to this copy last moved those two
  PRIMARY KEY (shard)
);

CREATE TABLE IF NOT EXISTS log (
  shard    SMALLINT       NOT NULL,
  position BIGINT         NOT NULL,
  kind     TINYINT        NOT NULL,
  aid      BIGINT         NOT NULL,
  version  BIGINT         NOT NULL,
  time     BIGINT         NOT NULL,
  actor    VARBINARY(255) NOT NULL,
  origin   TINYINT        NOT NULL,
  trace    VARBINARY(64)  NOT NULL,
  payload  MEDIUMBLOB     NOT NULL,
  PRIMARY KEY (shard, position),
  UNIQUE KEY log_stream (shard, aid, kind, version)
);

-- Contents and reasons, by the position of the entry that brought them.
CREATE TABLE IF NOT EXISTS texts (
  shard    SMALLINT   NOT NULL,
  position BIGINT     NOT NULL,
  body     MEDIUMBLOB NOT NULL,
  PRIMARY KEY (shard, position)
);

CREATE TABLE IF NOT EXISTS snapshots (
  shard    SMALLINT       NOT NULL,
  aid      BIGINT         NOT NULL,
  position BIGINT         NOT NULL, -- of the archive's last entry
  due      BIGINT         NOT NULL, -- when its timer fires, or 0
  bytes    INT            NOT NULL, -- of its texts, so that a page of archives can be sized before they are read
  refs     VARBINARY(255) NOT NULL, -- the positions of its texts, as varints
  state    MEDIUMBLOB     NOT NULL,
  run      MEDIUMBLOB     NOT NULL, -- the pending revision's flow and tasks, or empty
  PRIMARY KEY (shard, aid),
  KEY snapshots_due (shard, due)
);

-- Where workers, reviewers and staff find archives. It follows from the snapshots.
CREATE TABLE IF NOT EXISTS queues (
  shard   SMALLINT      NOT NULL,
  aid     BIGINT        NOT NULL,
  step    VARBINARY(32) NOT NULL,
  status  TINYINT       NOT NULL, -- 2 waiting, 3 running, 4 backing off, 5 failed
  urgency INT           NOT NULL, -- the priority, negated so that the highest sorts first
  since   BIGINT        NOT NULL, -- when the first of these tasks was queued
  tasks   INT           NOT NULL,
  PRIMARY KEY (shard, aid, step, status),
  KEY queues_line (shard, status, step, urgency, since, aid, tasks)
);

CREATE TABLE IF NOT EXISTS receipts (
  shard   SMALLINT      NOT NULL,
  seq     BIGINT        NOT NULL,
  request VARBINARY(16) NOT NULL, -- a hash of actor, target and request id
  digest  VARBINARY(16) NOT NULL, -- of the request's body
  time    BIGINT        NOT NULL,
  result  MEDIUMBLOB    NOT NULL,
  PRIMARY KEY (shard, seq),
  UNIQUE KEY receipts_request (shard, request)
);

-- Signed interaction totals.
CREATE TABLE IF NOT EXISTS totals (
  shard     SMALLINT NOT NULL,
  aid       BIGINT   NOT NULL,
  seq       BIGINT   NOT NULL, -- of the row's last change
  imported  TINYINT  NOT NULL, -- 1 while they are as an import set them
  views     BIGINT   NOT NULL,
  likes     BIGINT   NOT NULL,
  coins     BIGINT   NOT NULL,
  favorites BIGINT   NOT NULL,
  shares    BIGINT   NOT NULL,
  replies   BIGINT   NOT NULL,
  danmakus  BIGINT   NOT NULL,
  PRIMARY KEY (shard, aid),
  KEY totals_seq (shard, seq)
);

-- Acknowledged interactions that wait to be merged into the totals.
CREATE TABLE IF NOT EXISTS journal (
  shard  SMALLINT   NOT NULL,
  seq    BIGINT     NOT NULL,
  deltas MEDIUMBLOB NOT NULL,
  PRIMARY KEY (shard, seq)
);

-- At most one row, which says who is the master while a legacy database is adopted.
CREATE TABLE IF NOT EXISTS mastery (
  shard  SMALLINT NOT NULL,
  one    TINYINT  NOT NULL,
  seq    BIGINT   NOT NULL, -- of the row's last change
  term   BIGINT   NOT NULL,
  master TINYINT  NOT NULL, -- 0 no adoption, 1 the legacy database, 2 this store
  PRIMARY KEY (shard, one)
);

-- How far the journal has been merged into the totals.
CREATE TABLE IF NOT EXISTS merges (
  shard     SMALLINT NOT NULL,
  one       TINYINT  NOT NULL, -- always 1: a shard has one row
  seq       BIGINT   NOT NULL, -- of the row's last change
  through   BIGINT   NOT NULL, -- the round under way takes the journal up to here; 0 between rounds
  after_aid BIGINT   NOT NULL, -- it has dealt with the archives up to this one
  ended     BIGINT   NOT NULL, -- when the last round ended
  PRIMARY KEY (shard, one)
);
