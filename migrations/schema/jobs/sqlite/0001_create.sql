-- The MySQL file of the same name explains the columns.
CREATE TABLE IF NOT EXISTS jobs (
  name   TEXT    NOT NULL PRIMARY KEY,
  active INTEGER NOT NULL,
  record BLOB    NOT NULL
) STRICT;
