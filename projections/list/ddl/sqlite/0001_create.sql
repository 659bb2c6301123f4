-- As in the public part.
CREATE TABLE IF NOT EXISTS builds (
  one           INTEGER NOT NULL PRIMARY KEY,
  served_build  INTEGER NOT NULL,
  current_build INTEGER NOT NULL,
  next_build    INTEGER NOT NULL
) STRICT;
INSERT OR IGNORE INTO builds VALUES (1, 0, 0, 0);

CREATE TABLE IF NOT EXISTS checkpoints (
  build       INTEGER NOT NULL,
  shard       INTEGER NOT NULL,
  turn        INTEGER NOT NULL,
  filled      INTEGER NOT NULL,
  copied      INTEGER NOT NULL,
  mending     INTEGER NOT NULL,
  store       TEXT    NOT NULL,
  era         INTEGER NOT NULL,
  position    INTEGER NOT NULL,
  fingerprint INTEGER NOT NULL,
  totals      INTEGER NOT NULL,
  fresh       INTEGER NOT NULL,
  PRIMARY KEY (build, shard)
) STRICT, WITHOUT ROWID;

-- What a list filters and sorts by. One creator's rows lie together, in the default order.
CREATE TABLE IF NOT EXISTS list_rows (
  build        INTEGER NOT NULL,
  mid          INTEGER NOT NULL,
  created_at   INTEGER NOT NULL,
  aid          INTEGER NOT NULL,
  shard        INTEGER NOT NULL,
  tab          INTEGER NOT NULL,
  visibility   INTEGER NOT NULL,
  category_id  INTEGER NOT NULL,
  published_at INTEGER NOT NULL,
  "view"       INTEGER NOT NULL,
  "like"       INTEGER NOT NULL,
  coin         INTEGER NOT NULL,
  favorite     INTEGER NOT NULL,
  share        INTEGER NOT NULL,
  reply        INTEGER NOT NULL,
  danmaku      INTEGER NOT NULL,
  search       TEXT    NOT NULL, -- the folded title and tags, a line each
  PRIMARY KEY (build, mid, created_at, aid)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX IF NOT EXISTS list_rows_aid ON list_rows (build, shard, aid);
CREATE INDEX IF NOT EXISTS list_rows_tab ON list_rows (build, mid, tab, created_at, aid);
-- Of the counters only the usual order has an index, since each makes every write dearer.
CREATE INDEX IF NOT EXISTS list_rows_view ON list_rows (build, mid, "view", aid, tab);

-- What a list returns, apart from the rows so that scanning those stays cheap.
CREATE TABLE IF NOT EXISTS list_docs (
  id  INTEGER PRIMARY KEY, -- the build's lowest 12 bits and the aid's 51, so that no index is needed
  doc BLOB NOT NULL        -- a gaojian.v1.Archive
) STRICT;

-- The size of each tab, so that an unfiltered list costs the same for any creator.
CREATE TABLE IF NOT EXISTS list_tabs (
  build INTEGER NOT NULL,
  mid   INTEGER NOT NULL,
  tab   INTEGER NOT NULL,
  size  INTEGER NOT NULL,
  PRIMARY KEY (build, mid, tab)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER IF NOT EXISTS list_rows_inserted AFTER INSERT ON list_rows BEGIN
  INSERT INTO list_tabs VALUES (new.build, new.mid, new.tab, 1) ON CONFLICT DO UPDATE SET size = size + 1;
END;

CREATE TRIGGER IF NOT EXISTS list_rows_moved AFTER UPDATE OF mid, tab ON list_rows
WHEN new.tab != old.tab OR new.mid != old.mid BEGIN
  UPDATE list_tabs SET size = size - 1 WHERE build = old.build AND mid = old.mid AND tab = old.tab;
  INSERT INTO list_tabs VALUES (new.build, new.mid, new.tab, 1) ON CONFLICT DO UPDATE SET size = size + 1;
  DELETE FROM list_tabs WHERE build = old.build AND mid = old.mid AND tab = old.tab AND size = 0;
END;

CREATE TRIGGER IF NOT EXISTS list_rows_deleted AFTER DELETE ON list_rows BEGIN
  UPDATE list_tabs SET size = size - 1 WHERE build = old.build AND mid = old.mid AND tab = old.tab;
  DELETE FROM list_tabs WHERE build = old.build AND mid = old.mid AND tab = old.tab AND size = 0;
  DELETE FROM list_docs WHERE id = (old.build % 4096) << 51 | old.aid;
END;
