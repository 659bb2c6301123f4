-- The sums lack creators and lengths, so every log is counted anew.
-- An older program would move the marks on without them.
DELETE FROM marks;
DELETE FROM work;
DROP TABLE submits;
DROP TABLE opens;

-- A row for each creator, so that distinct ones can be counted over any period.
CREATE TABLE IF NOT EXISTS submits (
  time     INTEGER NOT NULL,
  shard    INTEGER NOT NULL,
  channel  TEXT    NOT NULL,
  category INTEGER NOT NULL,
  mid      INTEGER NOT NULL,
  archives INTEGER NOT NULL,
  PRIMARY KEY (time, shard, channel, category, mid)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS opens (
  time      INTEGER NOT NULL,
  aid       INTEGER NOT NULL,
  shard     INTEGER NOT NULL,
  channel   TEXT    NOT NULL,
  category  INTEGER NOT NULL,
  took      INTEGER NOT NULL,
  seconds   INTEGER NOT NULL, -- of video; 0 if unknown
  scheduled INTEGER NOT NULL,
  withheld  INTEGER NOT NULL, -- it was private, locked or in the trash when its production ended
  purged    INTEGER NOT NULL,
  PRIMARY KEY (time, aid)
) STRICT, WITHOUT ROWID;
