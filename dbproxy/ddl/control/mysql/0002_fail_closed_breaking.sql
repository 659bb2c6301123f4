-- An older program would ignore the settings, and so skip production steps and accept ended sessions.

-- What every instance of the store must agree on, such as the production flows.
CREATE TABLE IF NOT EXISTS settings (
  name  VARBINARY(64) NOT NULL,
  value MEDIUMBLOB    NOT NULL,
  PRIMARY KEY (name)
);

-- The archives whose last changes a shard lost when an era began, as far as something outside the shard remembered them.
CREATE TABLE IF NOT EXISTS lost_changes (
  shard   SMALLINT       NOT NULL,
  era     BIGINT         NOT NULL,
  aid     BIGINT         NOT NULL,
  witness VARBINARY(32)  NOT NULL, -- what remembered it
  seen    VARBINARY(255) NOT NULL, -- how the archive stood there
  remedy  VARBINARY(255) NOT NULL DEFAULT '', -- what was done to keep it closed, or empty
  PRIMARY KEY (shard, era, aid, witness)
);
