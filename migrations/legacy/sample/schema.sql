CREATE TABLE archive (
  id        INT          NOT NULL AUTO_INCREMENT PRIMARY KEY,
  mid       BIGINT       NOT NULL,
  typeid    SMALLINT     NOT NULL DEFAULT 0,
  title     VARCHAR(200) NOT NULL,
  content   TEXT         NOT NULL,
  tag       TEXT         NOT NULL,
  cover     VARCHAR(255) NOT NULL DEFAULT '',
  copyright TINYINT      NOT NULL DEFAULT 0,
  state     SMALLINT     NOT NULL,
  only_self TINYINT      NOT NULL DEFAULT 0,
  note      VARCHAR(100) NOT NULL,
  pubtime   TIMESTAMP    NULL,
  ctime     TIMESTAMP    NOT NULL DEFAULT CURRENT_TIMESTAMP,
  mtime     TIMESTAMP    NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
  KEY (mid)
) CHARACTER SET utf8mb4 COMMENT 'gaojian sample';

CREATE TABLE archive_video (
  id          INT          NOT NULL AUTO_INCREMENT PRIMARY KEY,
  aid         INT          NOT NULL,
  index_order SMALLINT     NOT NULL,
  eptitle     VARCHAR(200) NOT NULL DEFAULT '',
  filename    VARCHAR(100) NOT NULL,
  duration    INT          NOT NULL DEFAULT 0,
  UNIQUE KEY (aid, index_order)
) CHARACTER SET utf8mb4
