-- Long tasks, in the control database so that any instance can resume one.
CREATE TABLE IF NOT EXISTS jobs (
  name   VARBINARY(255) NOT NULL,
  active TINYINT        NOT NULL,
  record MEDIUMBLOB     NOT NULL, -- JSON
  PRIMARY KEY (name)
);
