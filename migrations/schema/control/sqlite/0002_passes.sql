-- The MySQL file of the same name explains the table.
CREATE TABLE IF NOT EXISTS spent_passes (
  id      TEXT    NOT NULL,
  expires INTEGER NOT NULL,
  PRIMARY KEY (id)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS spent_passes_expires ON spent_passes (expires);
