-- The MySQL file of the same name explains the columns.
CREATE TABLE IF NOT EXISTS merges (
  shard     INTEGER NOT NULL,
  one       INTEGER NOT NULL,
  seq       INTEGER NOT NULL,
  through   INTEGER NOT NULL,
  after_aid INTEGER NOT NULL,
  ended     INTEGER NOT NULL,
  PRIMARY KEY (shard, one)
) STRICT, WITHOUT ROWID;
