-- Read models for merged items, reporters and unreadable deliveries. All are filled again from the first event.

DELETE FROM items;
DELETE FROM timers;
UPDATE views_cursor SET position = 0;

ALTER TABLE items
    DROP COLUMN reporters,
    -- The first signal, as a packed reference to its blob.
    ADD COLUMN signal bytea NOT NULL,
    ADD COLUMN merged_into text COLLATE "C",
    -- Merged on arrival, and so never listed by itself.
    ADD COLUMN same_crash boolean NOT NULL DEFAULT false,
    ADD COLUMN incident text COLLATE "C";
CREATE INDEX items_merged_into ON items (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX items_incident ON items (incident) WHERE incident IS NOT NULL;
CREATE INDEX items_state ON items (state, project, opened_at);

CREATE TABLE reporters (
    item text COLLATE "C",
    name text,
    -- Of their first signal.
    position bigint NOT NULL,
    weight bigint NOT NULL,
    PRIMARY KEY (item, name)
);

CREATE TABLE unreadable (position bigint PRIMARY KEY);

-- An item, and all that are merged into it, however indirectly.
CREATE FUNCTION family(root text) RETURNS TABLE (id text, signals bigint) LANGUAGE sql STABLE ROWS 2 AS $$
    WITH RECURSIVE found AS (
        SELECT id, signals FROM items WHERE id = root
        UNION SELECT items.id, items.signals FROM items JOIN found ON merged_into = found.id)
    SELECT * FROM found
$$;
