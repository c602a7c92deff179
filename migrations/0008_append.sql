-- `append` reads once, decides in memory and writes once, so a batch takes as many statements as a single commit.

-- Each request is all or nothing, and gets its own verdict. `detail` is the last position of an appended request, or
-- the index of the draw that did not fit.
CREATE OR REPLACE FUNCTION append(requests commit_request[]) RETURNS TABLE (verdict text, detail bigint)
LANGUAGE plpgsql SECURITY DEFINER
-- One plan serves for good, so it must not be made for tables that are still empty.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    -- The owner could change the rules anyway.
    is_owner constant boolean := pg_has_role(session_user, current_user, 'MEMBER');
    granted text[];
    tip head;
    micros bytea;
    request commit_request;
    event new_event;
    expected expectation;
    wanted draw;
    blob new_blob;
    is_allowed boolean;
    place integer;
    -- What the batch bears on, kept as the requests so far have left it. Each pair of arrays is a map.
    streams text[] COLLATE "C" := '{}';
    versions bigint[];
    owed bigint[] := '{}';
    handlers text[];
    names text[] := '{}';
    totals bigint[];
    keys text[] COLLATE "C" := '{}';
    -- What is to be written.
    new_events events[] := '{}';
    new_blobs new_blob[] := '{}';
    receipts bigint[] := '{}';
    opened bigint[] := '{}';
    stages text[] := '{}';
    has_drawn boolean := false;
BEGIN
    -- Where a map has a key twice, only the first counts.
    FOREACH request IN ARRAY requests LOOP
        FOREACH event IN ARRAY request.events LOOP streams := streams || event.stream; END LOOP;
        FOREACH expected IN ARRAY request.expects LOOP
            IF expected.stream IS DISTINCT FROM streams[cardinality(streams)] THEN streams := streams || expected.stream; END IF;
        END LOOP;
        FOREACH wanted IN ARRAY request.draws LOOP
            IF wanted.counter <> ALL (names) THEN names := names || wanted.counter; END IF;
        END LOOP;
        IF request.receipt THEN owed := owed || request.cause; END IF;
        IF request.key IS NOT NULL THEN keys := keys || request.key; END IF;
    END LOOP;

    SELECT * INTO tip FROM head FOR UPDATE;
    tip.time := greatest(tip.time, clock_timestamp());
    micros := int8send((extract(epoch FROM tip.time) * 1000000)::bigint);
    SELECT ARRAY(SELECT may FROM rights WHERE login = session_user),
           ARRAY(SELECT coalesce((SELECT max(version) FROM events WHERE stream = name), 0) FROM unnest(streams) name),
           ARRAY(SELECT (SELECT stage FROM work WHERE position = cause) FROM unnest(owed) cause),
           ARRAY(SELECT coalesce((SELECT value FROM counters WHERE name = counter), 0) FROM unnest(names) counter),
           ARRAY(SELECT key FROM events WHERE key = ANY(keys))
    INTO granted, versions, handlers, totals, keys;

    FOREACH request IN ARRAY requests LOOP
        verdict := NULL;
        detail := NULL;
        is_allowed := cardinality(request.draws) = 0 OR 'draw' = ANY(granted);
        FOREACH event IN ARRAY request.events LOOP is_allowed := is_allowed AND event.kind = ANY(granted); END LOOP;
        IF request.receipt THEN
            place := array_position(owed, request.cause);
            is_allowed := is_allowed AND 'receipt:' || handlers[place] = ANY(granted);
        END IF;

        -- Repeats are checked first: a repeat of an appended request would also fail its version check.
        IF request.receipt AND (handlers[place] IS NULL OR request.cause = ANY(receipts)) THEN
            verdict := 'duplicate';
        ELSIF (is_owner OR is_allowed) IS NOT TRUE THEN
            verdict := 'forbidden';
        ELSIF request.key = ANY(keys) THEN
            verdict := 'duplicate';
        ELSE
            FOREACH expected IN ARRAY request.expects LOOP
                IF expected.version <> versions[array_position(streams, expected.stream)] THEN verdict := 'conflict'; END IF;
            END LOOP;
            FOR place IN 1..cardinality(request.draws) LOOP
                wanted := request.draws[place];
                IF verdict IS NULL AND totals[array_position(names, wanted.counter)] + wanted.amount > wanted.at_most THEN
                    verdict := 'over_limit';
                    detail := place - 1;
                END IF;
            END LOOP;
        END IF;

        IF verdict IS NULL THEN
            IF request.receipt THEN receipts := receipts || request.cause; END IF;
            FOREACH wanted IN ARRAY request.draws LOOP
                place := array_position(names, wanted.counter);
                totals[place] := totals[place] + wanted.amount;
                has_drawn := true;
            END LOOP;
            FOREACH blob IN ARRAY request.blobs LOOP new_blobs := new_blobs || blob; END LOOP;
            FOREACH event IN ARRAY request.events LOOP
                tip.position := tip.position + 1;
                place := array_position(streams, event.stream);
                versions[place] := versions[place] + 1;
                tip.hash := sha256(
                    tip.hash || int8send(tip.position) || sized(event.stream) || int8send(versions[place])
                    || sized(event.kind) || int2send(event.schema) || micros
                    || sized(request.actor) || int8send(coalesce(request.cause, 0)) || sized(request.trace)
                    || event.payload);
                new_events := new_events || ROW(
                    tip.position, event.stream, versions[place], event.kind, event.schema, tip.time,
                    request.actor, request.cause, request.trace, event.payload, tip.hash, request.key)::events;
                IF request.key IS NOT NULL THEN
                    keys := keys || request.key;
                    request.key := NULL;
                END IF;
                IF event.stage IS NOT NULL THEN
                    opened := opened || tip.position;
                    stages := stages || event.stage;
                END IF;
            END LOOP;
            verdict := 'appended';
            detail := tip.position;
        END IF;
        RETURN NEXT;
    END LOOP;

    IF receipts <> '{}' THEN DELETE FROM work WHERE position = ANY(receipts); END IF;
    IF cardinality(new_blobs) > 0 THEN INSERT INTO blobs SELECT * FROM unnest(new_blobs); END IF;
    IF has_drawn THEN
        INSERT INTO counters SELECT * FROM unnest(names, totals) ON CONFLICT (name) DO UPDATE SET value = excluded.value;
    END IF;
    IF opened <> '{}' THEN INSERT INTO work (position, stage) SELECT * FROM unnest(opened, stages); END IF;
    IF cardinality(new_events) > 0 THEN
        INSERT INTO events SELECT * FROM unnest(new_events);
        UPDATE head SET position = tip.position, time = tip.time, hash = tip.hash;
        NOTIFY roost_log;
    END IF;
END $$;

-- Unless it is named last, a caller's temporary schema is searched first, and could stand in for `rights`.
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION append SET search_path = %I, pg_temp', current_schema);
END $$;

-- Blobs are compressed while the log's lock is held, and the default method would be most of that time.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)) THEN
        EXECUTE 'ALTER TABLE blobs ALTER bytes SET COMPRESSION lz4';
    END IF;
END $$;
