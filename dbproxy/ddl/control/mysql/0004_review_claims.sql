-- Who is looking at which archive. A row counts until it expires.
CREATE TABLE IF NOT EXISTS review_claims (
  aid      BIGINT          NOT NULL,
  reviewer VARBINARY(2048) NOT NULL,
  expires  BIGINT          NOT NULL,
  PRIMARY KEY (aid)
);
