-- What the landing rounds watch, and what each fix waits for. The read models are filled again from the first event.

TRUNCATE items, timers, reporters, unreadable;
UPDATE views_cursor SET position = 0;

ALTER TABLE items
    ADD COLUMN is_landing boolean NOT NULL DEFAULT false,
    ADD COLUMN obstacle jsonb,
    ADD COLUMN pull bigint;
CREATE INDEX items_landing ON items (opened_at) WHERE is_landing;
