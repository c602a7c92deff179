-- A read model of letters. No earlier release wrote any, so there is nothing to fill it from.
CREATE TABLE letters (
    id text COLLATE "C" PRIMARY KEY,
    drafted_at bigint NOT NULL,
    version bigint NOT NULL,
    item text COLLATE "C",
    purpose text NOT NULL,
    state text NOT NULL,
    due_at_uptime bigint,
    retry_at timestamptz
);
CREATE INDEX letters_item ON letters (item) WHERE item IS NOT NULL;
CREATE INDEX letters_state ON letters (state, drafted_at);

CREATE INDEX reporters_name ON reporters (name, position);

-- For how long the instance has been able to take a veto. It is a clock, and no read model: replay leaves it alone.
CREATE TABLE uptime (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    seconds double precision NOT NULL,
    counted_to timestamptz NOT NULL
);
INSERT INTO uptime VALUES (true, 0, now());
