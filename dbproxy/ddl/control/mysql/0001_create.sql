-- One row, which says what this store is.
CREATE TABLE IF NOT EXISTS store (
  one     TINYINT         NOT NULL,
  id      VARBINARY(32)   NOT NULL,
  shards  SMALLINT        NOT NULL,
  created TINYINT         NOT NULL, -- 1 once every shard exists, after which none is made anew
  moved   VARBINARY(2048) NOT NULL, -- where this database has gone, or empty
  server  VARBINARY(64)   NOT NULL, -- the server of its last write, which shows a failover
  PRIMARY KEY (one)
);

-- The shard map.
CREATE TABLE IF NOT EXISTS placements (
  shard      SMALLINT        NOT NULL,
  place      VARBINARY(2048) NOT NULL, -- a URL with no password, or the name of a database beside this one
  generation BIGINT          NOT NULL,
  claim      BIGINT          NOT NULL, -- the last generation handed out; only it can become the next
  PRIMARY KEY (shard)
);

-- The copies of shards that the map does not name.
CREATE TABLE IF NOT EXISTS spares (
  shard      SMALLINT        NOT NULL,
  place      VARBINARY(2048) NOT NULL,
  generation BIGINT          NOT NULL, -- the last that it served, or 0
  PRIMARY KEY (shard, place)
);

-- Questions to instances: could you follow a shard to this place?
CREATE TABLE IF NOT EXISTS probes (
  holder   VARBINARY(255)  NOT NULL,
  id       VARBINARY(32)   NOT NULL,
  asked    BIGINT          NOT NULL,
  question VARBINARY(4096) NOT NULL, -- JSON
  answered TINYINT         NOT NULL,
  problem  BLOB            NOT NULL,
  PRIMARY KEY (holder, id)
);

CREATE TABLE IF NOT EXISTS id_nodes (
  space      VARBINARY(16) NOT NULL,
  node       SMALLINT      NOT NULL,
  high_water BIGINT        NOT NULL, -- the tick at which the node's last lease ends
  PRIMARY KEY (space, node)
);

CREATE TABLE IF NOT EXISTS leases (
  name    VARBINARY(255) NOT NULL,
  holder  VARBINARY(255) NOT NULL,
  token   BIGINT         NOT NULL, -- rises each time the lease is taken
  expires BIGINT         NOT NULL,
  PRIMARY KEY (name)
);

-- The switches that are on.
CREATE TABLE IF NOT EXISTS switches (
  name  VARBINARY(32)  NOT NULL,
  actor VARBINARY(255) NOT NULL, -- who turned it on
  PRIMARY KEY (name)
);

-- Sign-in links that were used and sessions that were ended, until they would have expired.
CREATE TABLE IF NOT EXISTS spent_passes (
  id      VARBINARY(64) NOT NULL,
  expires BIGINT        NOT NULL,
  PRIMARY KEY (id),
  KEY spent_passes_expires (expires)
);

-- Long tasks, here so that any instance can resume one.
CREATE TABLE IF NOT EXISTS jobs (
  name   VARBINARY(255) NOT NULL,
  active TINYINT        NOT NULL,
  record MEDIUMBLOB     NOT NULL, -- JSON
  PRIMARY KEY (name)
);

-- One row, which says who gets narrow ids and which of those are left.
CREATE TABLE IF NOT EXISTS id_plan (
  one    TINYINT    NOT NULL,
  record MEDIUMBLOB NOT NULL, -- JSON
  PRIMARY KEY (one)
);

-- Archives that cannot be carried from the master to the other side.
CREATE TABLE IF NOT EXISTS legacy_problems (
  aid    BIGINT  NOT NULL,
  waived TINYINT NOT NULL,
  cause  BLOB    NOT NULL,
  PRIMARY KEY (aid)
);

-- The subscriber groups that any broker has had. Their places are the broker's to keep.
CREATE TABLE IF NOT EXISTS topic_groups (
  topic VARBINARY(64)  NOT NULL,
  name  VARBINARY(255) NOT NULL,
  noted BIGINT         NOT NULL,
  PRIMARY KEY (topic, name)
);
