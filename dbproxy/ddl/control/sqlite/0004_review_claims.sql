-- Who is looking at which archive. A row counts until it expires.
CREATE TABLE IF NOT EXISTS review_claims (
  aid      INTEGER NOT NULL,
  reviewer TEXT    NOT NULL,
  expires  INTEGER NOT NULL,
  PRIMARY KEY (aid)
) STRICT, WITHOUT ROWID;
