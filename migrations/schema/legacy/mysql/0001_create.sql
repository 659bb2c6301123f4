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
