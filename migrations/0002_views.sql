-- Read models and timers. Everything here is rebuilt from the log by `roost replay`.

CREATE TABLE views_cursor (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    position bigint NOT NULL
);
INSERT INTO views_cursor VALUES (true, 0);

CREATE TABLE items (
    id text COLLATE "C" PRIMARY KEY,
    opened_at bigint NOT NULL UNIQUE,
    project text NOT NULL,
    title text NOT NULL,
    state text NOT NULL,
    signals bigint NOT NULL DEFAULT 0,
    reporters text[] NOT NULL DEFAULT '{}',
    cost bigint NOT NULL DEFAULT 0
);

-- One row for each waiting job. It fires at `due`, or as soon as `counter` has fallen to `at_most`.
CREATE TABLE timers (
    job bigint PRIMARY KEY,
    item text COLLATE "C",
    -- Where the job's owner entered the log. The oldest goes first, so work that has begun is finished first.
    seniority bigint NOT NULL,
    -- The job's version when it began to wait.
    version bigint NOT NULL,
    trace text NOT NULL,
    reason jsonb NOT NULL,
    due timestamptz NOT NULL,
    counter text,
    at_most bigint
);
CREATE INDEX timers_due ON timers (due);
CREATE INDEX timers_item ON timers (item);
CREATE INDEX timers_counter ON timers (counter, seniority) WHERE counter IS NOT NULL;
