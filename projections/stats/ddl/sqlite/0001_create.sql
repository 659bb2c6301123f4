-- How far each shard's log has been counted. It commits with the rows.
CREATE TABLE IF NOT EXISTS marks (
  shard       INTEGER NOT NULL,
  store       TEXT    NOT NULL,
  era         INTEGER NOT NULL,
  position    INTEGER NOT NULL,
  fingerprint INTEGER NOT NULL,
  PRIMARY KEY (shard)
) STRICT, WITHOUT ROWID;

-- Sums are kept by the quarter of an hour, so that a day can begin in any time zone.
CREATE TABLE IF NOT EXISTS submits (
  time     INTEGER NOT NULL,
  shard    INTEGER NOT NULL,
  channel  TEXT    NOT NULL,
  category INTEGER NOT NULL,
  archives INTEGER NOT NULL,
  PRIMARY KEY (time, shard, channel, category)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS work (
  time    INTEGER NOT NULL,
  shard   INTEGER NOT NULL,
  step    TEXT    NOT NULL,
  passed  INTEGER NOT NULL,
  failed  INTEGER NOT NULL,
  seconds INTEGER NOT NULL, -- of video
  spent   INTEGER NOT NULL,
  PRIMARY KEY (time, shard, step)
) STRICT, WITHOUT ROWID;

-- A row for each first opening, so that percentiles are exact.
CREATE TABLE IF NOT EXISTS opens (
  time      INTEGER NOT NULL,
  aid       INTEGER NOT NULL,
  shard     INTEGER NOT NULL,
  channel   TEXT    NOT NULL,
  category  INTEGER NOT NULL,
  took      INTEGER NOT NULL,
  scheduled INTEGER NOT NULL,
  purged    INTEGER NOT NULL,
  PRIMARY KEY (time, aid)
) STRICT, WITHOUT ROWID;
