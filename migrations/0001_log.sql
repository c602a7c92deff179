-- The log and its rules. Workers cannot write these tables: they call append().

CREATE TABLE events (
    position bigint PRIMARY KEY,
    stream text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    kind text NOT NULL,
    schema smallint NOT NULL,
    time timestamptz NOT NULL,
    actor text NOT NULL,
    cause bigint,
    trace text NOT NULL,
    payload bytea NOT NULL,
    hash bytea NOT NULL,
    -- The idempotency key of the commit that this event came first in.
    key text COLLATE "C",
    UNIQUE (stream, version)
);
CREATE UNIQUE INDEX events_key ON events (key) WHERE key IS NOT NULL;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the log is append-only';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- Its one row is locked by every append, which is what makes positions dense and in commit order.
CREATE TABLE head (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    position bigint NOT NULL,
    time timestamptz NOT NULL,
    hash bytea NOT NULL
);
INSERT INTO head VALUES (true, 0, 'epoch', decode(repeat('00', 32), 'hex'));

CREATE TABLE blobs (
    id bytea PRIMARY KEY,
    bytes bytea NOT NULL
);

-- The running totals behind the caps: always the sum of the draws in the events.
CREATE TABLE counters (
    name text PRIMARY KEY,
    value bigint NOT NULL
);

-- Events that a stage has yet to handle. A receipt deletes the row, in the commit that holds the outcome.
CREATE TABLE work (
    position bigint PRIMARY KEY,
    stage text NOT NULL,
    -- What an agent or verify worker shows the broker. It dies with the row.
    token text NOT NULL DEFAULT gen_random_uuid(),
    redeliveries integer NOT NULL DEFAULT 0,
    error text,
    parked boolean NOT NULL DEFAULT false,
    -- The last heartbeat of the worker that claimed it.
    seen_at timestamptz,
    doing text,
    tool_calls integer NOT NULL DEFAULT 0
);

-- What each login may put in a commit: an event kind, 'receipt:' and a stage, or 'draw'.
CREATE TABLE rights (
    login name,
    may text,
    PRIMARY KEY (login, may)
);

CREATE TYPE new_event AS (stream text, kind text, schema smallint, payload bytea, stage text);
CREATE TYPE new_blob AS (id bytea, bytes bytea);
CREATE TYPE expectation AS (stream text, version bigint);
CREATE TYPE draw AS (counter text, amount bigint, at_most bigint);
CREATE TYPE commit_request AS (
    key text,
    actor text,
    cause bigint,
    -- Whether this commit is the receipt for its cause.
    receipt boolean,
    trace text,
    expects expectation[],
    draws draw[],
    events new_event[],
    blobs new_blob[]
);

CREATE FUNCTION stream_version(name text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT version FROM events WHERE stream = name ORDER BY version DESC LIMIT 1), 0);
END $$;

CREATE FUNCTION sized(field text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT int4send(octet_length(convert_to(field, 'UTF8'))) || convert_to(field, 'UTF8')
$$;

-- Each request is all or nothing, and gets its own verdict. `detail` is the last position of an appended request, or
-- the index of the draw that did not fit.
CREATE FUNCTION append(requests commit_request[]) RETURNS TABLE (verdict text, detail bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    -- The owner could change the rules anyway.
    is_owner constant boolean := pg_has_role(session_user, current_user, 'MEMBER');
    granted constant text[] := ARRAY(SELECT may FROM rights WHERE login = session_user);
    tip head;
    request commit_request;
    event new_event;
    needed text[];
    handler text;
    next_version bigint;
BEGIN
    SELECT * INTO tip FROM head FOR UPDATE;
    tip.time := greatest(tip.time, clock_timestamp());

    FOREACH request IN ARRAY requests LOOP
        verdict := NULL;
        detail := NULL;
        needed := CASE WHEN cardinality(request.draws) > 0 THEN '{draw}' ELSE '{}' END;
        FOREACH event IN ARRAY request.events LOOP
            needed := needed || event.kind;
        END LOOP;
        IF request.receipt THEN
            SELECT stage INTO handler FROM work WHERE position = request.cause;
            needed := needed || ('receipt:' || handler);
        END IF;

        -- Repeats are checked first: a repeat of an appended request would also fail its version check.
        IF request.receipt AND handler IS NULL THEN
            verdict := 'duplicate';
        ELSIF NOT (is_owner OR needed <@ granted) THEN
            verdict := 'forbidden';
        ELSIF request.key IS NOT NULL AND EXISTS (SELECT FROM events WHERE key = request.key) THEN
            verdict := 'duplicate';
        ELSIF EXISTS (SELECT FROM unnest(request.expects) e WHERE e.version <> stream_version(e.stream)) THEN
            verdict := 'conflict';
        ELSIF cardinality(request.draws) > 0 THEN
            SELECT 'over_limit', d.ordinality - 1 INTO verdict, detail
            FROM unnest(request.draws) WITH ORDINALITY d LEFT JOIN counters c ON c.name = d.counter
            WHERE coalesce(c.value, 0) + d.amount > d.at_most
            LIMIT 1;
            IF NOT FOUND THEN
                INSERT INTO counters SELECT counter, sum(amount) FROM unnest(request.draws) GROUP BY counter
                ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value;
            END IF;
        END IF;

        IF verdict IS NULL THEN
            IF request.receipt THEN
                DELETE FROM work WHERE position = request.cause;
            END IF;
            INSERT INTO blobs SELECT * FROM unnest(request.blobs);
            FOREACH event IN ARRAY request.events LOOP
                tip.position := tip.position + 1;
                next_version := stream_version(event.stream) + 1;
                tip.hash := sha256(
                    tip.hash || int8send(tip.position) || sized(event.stream) || int8send(next_version)
                    || sized(event.kind) || int2send(event.schema)
                    || int8send((extract(epoch FROM tip.time) * 1000000)::bigint)
                    || sized(request.actor) || int8send(coalesce(request.cause, 0)) || sized(request.trace)
                    || event.payload);
                INSERT INTO events VALUES (
                    tip.position, event.stream, next_version, event.kind, event.schema, tip.time,
                    request.actor, request.cause, request.trace, event.payload, tip.hash, request.key);
                request.key := NULL;
                IF event.stage IS NOT NULL THEN
                    INSERT INTO work (position, stage) VALUES (tip.position, event.stage);
                END IF;
            END LOOP;
            verdict := 'appended';
            detail := tip.position;
        END IF;
        RETURN NEXT;
    END LOOP;

    UPDATE head SET position = tip.position, time = tip.time, hash = tip.hash WHERE position <> tip.position;
    IF FOUND THEN
        NOTIFY roost_log;
    END IF;
END $$;
REVOKE ALL ON FUNCTION append FROM PUBLIC;

-- Unless it is named last, a caller's temporary schema is searched first, and could stand in for `rights`.
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION append SET search_path = %I, pg_temp', current_schema);
END $$;
