-- `append` takes a batch that its caller has laid flat, and does what it can before it takes the log's lock.

DROP FUNCTION append, stream_version;
DROP TYPE commit_request, new_event, new_blob, expectation, draw;

-- Streams, counters and commits are given by their places in `append`'s arrays.
CREATE TYPE expectation AS (stream integer, version bigint);
CREATE TYPE draw AS (counter integer, amount bigint, at_most bigint);
CREATE TYPE commit_request AS (
    key text,
    -- The event that this commit is the receipt for.
    receipt bigint,
    -- Its events are those after the previous commit's, up to this one.
    last_event integer,
    expects expectation[],
    draws draw[]
);
CREATE TYPE new_event AS (
    stream integer, kind text, schema smallint, actor text, cause bigint, trace text, payload bytea, key text, stage text
);
CREATE TYPE new_blob AS (commit integer, id bytea, bytes bytea);

-- Each commit is all or nothing, and gets its own verdict. `detail` is the last position of an appended commit, or the
-- index of the draw that did not fit. `names` are the counters'.
CREATE FUNCTION append(streams text[], names text[], commits commit_request[], batch new_event[], contents new_blob[])
RETURNS TABLE (verdict text, detail bigint) LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    -- NULL for the owner, who could change the rules anyway.
    granted text[];
    forbidden integer[];
    -- Of each event, the hashed fields that do not depend on the log.
    kinds bytea[];
    origins bytea[];
    -- What the batch bears on, kept as the commits so far have left it.
    start bigint;
    tip bigint;
    link bytea;
    moment timestamptz;
    micros bytea;
    versions bigint[];
    totals bigint[];
    handlers text[];
    keys text[];
    -- What is to be written. The last three go together, in the order of the log.
    has_drawn boolean := false;
    refused integer[] := '{}';
    receipts bigint[] := '{}';
    taken integer[] := '{}';
    taken_versions bigint[] := '{}';
    links bytea[] := '{}';
    request commit_request;
    expected expectation;
    wanted draw;
    n integer := 0;
    first_event integer := 1;
    place integer;
BEGIN
    -- Or one event could be checked, and another stored.
    IF array_lower(batch, 1) <> 1 OR array_lower(streams, 1) <> 1 THEN
        RAISE EXCEPTION 'places are counted from 1';
    END IF;
    SELECT mine.rights, each.* INTO granted, forbidden, kinds, origins
    FROM (SELECT CASE WHEN NOT pg_has_role(session_user, current_user, 'MEMBER')
                 THEN ARRAY(SELECT may FROM rights WHERE login = session_user) END AS rights OFFSET 0) mine,
    LATERAL (
        SELECT array_agg(ordinality) FILTER (WHERE kind <> ALL (mine.rights)),
               array_agg(sized(kind) || int2send(schema)),
               array_agg(sized(actor) || int8send(coalesce(cause, 0)) || sized(trace))
        FROM unnest(batch) WITH ORDINALITY) each;

    SELECT position, position, hash, greatest(time, clock_timestamp()) INTO start, tip, link, moment FROM head FOR UPDATE;
    SELECT int8send((extract(epoch FROM moment) * 1000000)::bigint),
           ARRAY(SELECT coalesce((SELECT version FROM events WHERE stream = name ORDER BY version DESC LIMIT 1), 0) FROM unnest(streams) name),
           ARRAY(SELECT coalesce((SELECT value FROM counters WHERE name = counter), 0) FROM unnest(names) counter),
           array_agg(CASE WHEN c.receipt IS NOT NULL THEN (SELECT stage FROM work WHERE position = c.receipt) END),
           array_agg(c.key) FILTER (WHERE c.key IS NOT NULL AND (SELECT true FROM events WHERE key = c.key))
    INTO micros, versions, totals, handlers, keys FROM unnest(commits) c;

    FOREACH request IN ARRAY commits LOOP
        n := n + 1;
        -- Repeats are checked first: a repeat of an appended commit would also fail its version check.
        verdict := CASE
            WHEN request.receipt IS NOT NULL AND (handlers[n] IS NULL OR request.receipt = ANY(receipts)) THEN 'duplicate'
            WHEN request.receipt IS NOT NULL AND 'receipt:' || handlers[n] <> ALL (granted)
                OR request.draws IS NOT NULL AND 'draw' <> ALL (granted) THEN 'forbidden'
            WHEN request.key = ANY(keys) THEN 'duplicate' END;
        detail := NULL;
        IF forbidden IS NOT NULL THEN
            FOR event IN first_event..request.last_event LOOP
                IF event = ANY(forbidden) THEN verdict := 'forbidden'; END IF;
            END LOOP;
        END IF;
        IF request.expects IS NOT NULL THEN
            FOREACH expected IN ARRAY request.expects LOOP
                IF expected.version <> versions[expected.stream] THEN verdict := coalesce(verdict, 'conflict'); END IF;
            END LOOP;
        END IF;
        IF request.draws IS NOT NULL AND verdict IS NULL THEN
            FOR place IN REVERSE cardinality(request.draws)..1 LOOP
                wanted := request.draws[place];
                IF totals[wanted.counter] + wanted.amount > wanted.at_most THEN
                    verdict := 'over_limit';
                    detail := place - 1;
                END IF;
            END LOOP;
            IF verdict IS NULL THEN
                FOREACH wanted IN ARRAY request.draws LOOP
                    totals[wanted.counter] := totals[wanted.counter] + wanted.amount;
                END LOOP;
                has_drawn := true;
            END IF;
        END IF;

        IF verdict IS NULL THEN
            IF request.receipt IS NOT NULL THEN receipts := receipts || request.receipt; END IF;
            IF request.key IS NOT NULL THEN keys := keys || request.key; END IF;
            FOR event IN first_event..request.last_event LOOP
                tip := tip + 1;
                place := batch[event].stream;
                versions[place] := versions[place] + 1;
                link := sha256(
                    link || int8send(tip) || sized(streams[place]) || int8send(versions[place])
                    || kinds[event] || micros || origins[event] || batch[event].payload);
                taken := taken || event;
                taken_versions := taken_versions || versions[place];
                links := links || link;
            END LOOP;
            verdict := 'appended';
            detail := tip;
        ELSE
            refused := refused || n;
        END IF;
        first_event := request.last_event + 1;
        RETURN NEXT;
    END LOOP;

    IF receipts <> '{}' THEN DELETE FROM work WHERE position = ANY(receipts); END IF;
    IF cardinality(contents) > 0 THEN
        INSERT INTO blobs SELECT (blob).id, (blob).bytes FROM (SELECT unnest(contents) AS blob) each WHERE (blob).commit <> ALL (refused);
    END IF;
    IF has_drawn THEN
        INSERT INTO counters SELECT * FROM unnest(names, totals) ON CONFLICT (name) DO UPDATE SET value = excluded.value;
    END IF;
    IF tip > start THEN
        INSERT INTO events
        SELECT start + i, streams[(event).stream], taken_versions[i], (event).kind, (event).schema, moment,
               (event).actor, (event).cause, (event).trace, (event).payload, links[i], (event).key
        FROM (SELECT i, batch[taken[i]] AS event FROM generate_subscripts(taken, 1) i OFFSET 0) each;
        UPDATE head SET position = tip, time = moment, hash = link;
        INSERT INTO work (position, stage)
        SELECT start + i, batch[taken[i]].stage FROM generate_subscripts(taken, 1) i WHERE batch[taken[i]].stage IS NOT NULL;
        IF FOUND THEN NOTIFY roost_log, 'work'; ELSE NOTIFY roost_log; END IF;
    END IF;
END $$;
REVOKE ALL ON FUNCTION append FROM PUBLIC;

DO $$
DECLARE
    known regrole;
BEGIN
    -- Unless it is named last, a caller's temporary schema is searched first, and could stand in for `rights`.
    EXECUTE format('ALTER FUNCTION append SET search_path = %I, pg_temp', current_schema);
    FOR known IN SELECT oid FROM pg_roles WHERE rolname IN (SELECT login FROM rights) LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION append TO %s', known);
    END LOOP;
END $$;

-- The event at a position, with all the others of the job that it requests or belongs to.
CREATE FUNCTION job_events(at bigint) RETURNS SETOF events LANGUAGE sql STABLE AS $$
    SELECT found.* FROM (
        SELECT CASE WHEN starts_with(stream, 'job/') THEN substring(stream FROM 5)::bigint ELSE at END AS job
        FROM events WHERE position = at OFFSET 0) asked,
    LATERAL (SELECT * FROM events WHERE position = job UNION ALL SELECT * FROM events WHERE stream = 'job/' || job OFFSET 0) found
$$;
