-- What the inbox, the search and the ledger read. The read models are filled again from the first event.

TRUNCATE items, timers, reporters, unreadable, letters;
UPDATE views_cursor SET position = 0;

ALTER TABLE items
    ADD COLUMN source text NOT NULL,
    ADD COLUMN opened timestamptz NOT NULL,
    -- The position of its last event.
    ADD COLUMN changed_at bigint NOT NULL DEFAULT 0,
    ADD COLUMN need jsonb,
    ADD COLUMN scores jsonb NOT NULL DEFAULT '[]',
    -- What a decision on it is worth: its merit from 1 to 10, times how many it affects. 0 without a need.
    ADD COLUMN merit real NOT NULL DEFAULT 0,
    ADD COLUMN worth double precision NOT NULL DEFAULT 0,
    ADD COLUMN is_request boolean NOT NULL DEFAULT false,
    ADD COLUMN program text COLLATE "C";
CREATE INDEX items_inbox ON items (worth DESC, opened_at) WHERE need IS NOT NULL;
CREATE INDEX items_changed ON items (state, changed_at);
CREATE INDEX items_landed ON items (changed_at) WHERE state IN ('merged', 'live', 'resolved');
CREATE INDEX items_source ON items (source, opened_at);
CREATE INDEX items_stopped ON items (changed_at) WHERE need IN ('"repair"', '{"verdict": "tries_failed"}');
CREATE INDEX items_requests ON items (changed_at) WHERE is_request;
CREATE INDEX items_program ON items (program) WHERE program IS NOT NULL;

-- Apart from `items`, whose every update would otherwise index the words again.
CREATE TABLE words (
    opened_at bigint PRIMARY KEY,
    words tsvector NOT NULL
);
CREATE INDEX words_search ON words USING gin (words) WITH (gin_pending_list_limit = 256);

-- One row for each `job.attempt_ended`.
CREATE TABLE runs (
    position bigint PRIMARY KEY,
    item text COLLATE "C",
    agent text NOT NULL,
    milliseconds bigint NOT NULL
);
CREATE INDEX runs_agent ON runs (agent, position);

-- Sums by UTC day. `events/log/src/ledger.rs` names them.
CREATE TABLE tallies (
    day date,
    name text,
    key text,
    amount bigint NOT NULL,
    PRIMARY KEY (day, name, key)
);
