-- From this step on, a shard holds streams of several kinds. The aid columns hold the id of a stream of any kind.
-- Each statement is applied whole or not at all, and a second run meets its new column.

-- min_version: programs of a lower version may neither read nor write the shard.
ALTER TABLE head ADD COLUMN min_version INT NOT NULL DEFAULT 0, DROP COLUMN written, LOCK=NONE;

-- kind: of the stream, and 0 for an archive. owner: the mid that the stream belongs to, or 0.
ALTER TABLE snapshots
  ADD COLUMN kind  TINYINT NOT NULL DEFAULT 0,
  ADD COLUMN owner BIGINT  NOT NULL DEFAULT 0,
  DROP PRIMARY KEY,
  ADD PRIMARY KEY (shard, aid, kind),
  ADD KEY snapshots_owner (shard, owner, aid),
LOCK=NONE;

ALTER TABLE queues
  ADD COLUMN kind TINYINT NOT NULL DEFAULT 0,
  DROP PRIMARY KEY,
  ADD PRIMARY KEY (shard, aid, step, status, kind),
LOCK=NONE;
