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
