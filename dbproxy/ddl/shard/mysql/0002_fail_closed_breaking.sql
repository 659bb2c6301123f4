-- From this step on, events and snapshots hold facts that an older program would drop when it rewrites them.

-- When the totals last changed, or 0 if that was before this step.
ALTER TABLE totals ADD COLUMN changed BIGINT NOT NULL DEFAULT 0, ALGORITHM=INSTANT;
