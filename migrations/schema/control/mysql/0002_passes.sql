-- Sign-in links that were used and sessions that were ended, until they would have expired.
CREATE TABLE IF NOT EXISTS spent_passes (
  id      VARBINARY(64) NOT NULL,
  expires BIGINT        NOT NULL,
  PRIMARY KEY (id),
  KEY spent_passes_expires (expires)
);
