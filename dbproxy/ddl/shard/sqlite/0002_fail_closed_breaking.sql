-- The MySQL file of the same name explains the step.
ALTER TABLE totals ADD COLUMN changed INTEGER NOT NULL DEFAULT 0;
