-- Which messages of a batch a thread has had before. The batch is aligned with the thread's log, as a diff aligns two
-- files: first one run of messages that shows the batch to be a history, and then the runs on either side of it.

-- Messages that follow one another in both the batch and the log. The numbers are subscripts.
CREATE TYPE comind_private.common_run AS (batch_start integer, log_start integer, length integer);

CREATE FUNCTION comind_private.common_runs(
    p_batch comind_private.logged_messages[], p_log comind_private.logged_messages[]
) RETURNS SETOF comind_private.common_run
LANGUAGE sql IMMUTABLE SET enable_nestloop = off AS $$
    WITH pairs AS (
        SELECT b.ordinality AS in_batch,
            l.ordinality AS in_log,
            b.ordinality - row_number() OVER (PARTITION BY l.ordinality - b.ordinality ORDER BY b.ordinality) AS run
        FROM unnest(p_batch) WITH ORDINALITY b
        JOIN unnest(p_log) WITH ORDINALITY l ON l.digest = b.digest
    )
    SELECT min(p.in_batch)::integer, min(p.in_log)::integer, count(*)::integer
    FROM pairs p
    GROUP BY p.in_log - p.in_batch, p.run
$$;

-- Whether the run was sent again, and not said again. People repeat "ok", and an exchange that begins with it, but
-- seldom several exchanges in a row.
CREATE FUNCTION comind_private.is_sent_again(
    r comind_private.common_run, p_batch comind_private.logged_messages[], p_log comind_private.logged_messages[]
) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_batch_end integer := r.batch_start + r.length - 1;
    v_starts_batch boolean := r.batch_start = 1;
    v_starts_both boolean := v_starts_batch AND r.log_start = 1;
    v_ends_log boolean := r.log_start + r.length - 1 = cardinality(p_log);
    v record;
BEGIN
    SELECT count(*) FILTER (WHERE (sent).is_users) AS exchanges,
        count(DISTINCT (sent).digest) FILTER (WHERE (sent).is_users) AS different_exchanges,
        bool_or((sent).stamp = (logged).stamp) IS TRUE AS has_same_stamp,
        bool_or((sent).stamp <> (logged).stamp OR (sent).speaker <> (logged).speaker) IS TRUE AS is_told_apart
    INTO v
    FROM (
        SELECT p_batch[r.batch_start + step] AS sent, p_log[r.log_start + step] AS logged
        FROM generate_series(0, r.length - 1) step
        OFFSET 0) pair;
    RETURN CASE
        WHEN v.different_exchanges >= 3 THEN true
        WHEN v.different_exchanges = 2 AND (v_starts_batch OR v_ends_log) THEN true
        WHEN v.exchanges >= 2 AND v_starts_batch AND v_ends_log THEN true
        -- A history that is rebuilt for each call may get new ids and times.
        WHEN v_starts_both AND v_ends_log AND v_batch_end < cardinality(p_batch) THEN true
        WHEN v.is_told_apart THEN false
        WHEN v_starts_batch AND (v_ends_log OR v.has_same_stamp) THEN true
        ELSE v_starts_both AND r.length >= 2
    END;
END
$$;

-- For each message of the batch, its subscript in the log, or NULL if it is new.
CREATE FUNCTION comind_private.aligned(
    p_batch comind_private.logged_messages[], p_log comind_private.logged_messages[]
) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- An overlap of this many messages is believed, even if a longer run lies elsewhere in the log.
    c_sure_overlap constant integer := 4;
    c_least_inner_run constant integer := 3;
    v_matches integer[] := array_fill(NULL::integer, ARRAY[cardinality(p_batch)]);
    v_runs common_run[];
    v_taken common_run[];
    r common_run;
BEGIN
    IF cardinality(p_log) >= c_sure_overlap
        AND ARRAY(SELECT b.digest FROM unnest(p_batch[:cardinality(p_log)]) b)
            = ARRAY(SELECT l.digest FROM unnest(p_log) l)
    THEN
        -- The commonest case needs no search: the whole history, with more at its end.
        v_runs := ARRAY[(1, 1, cardinality(p_log))::common_run];
    ELSE
        v_runs := ARRAY(
            SELECT c FROM common_runs(p_batch, p_log) c
            ORDER BY c.batch_start = 1 AND c.log_start + c.length > cardinality(p_log) AND c.length >= c_sure_overlap
                    DESC,
                c.length DESC,
                c.log_start DESC);
    END IF;
    FOREACH r IN ARRAY v_runs LOOP
        CONTINUE WHEN r.length < c_least_inner_run
            AND r.batch_start > 1
            AND r.log_start + r.length <= cardinality(p_log);
        IF is_sent_again(r, p_batch, p_log) THEN
            v_taken := ARRAY[r];
            EXIT;
        END IF;
    END LOOP;
    IF v_taken IS NULL THEN
        RETURN v_matches;
    END IF;

    -- The other runs, longest first, where they keep the order: a history may have gaps, edits and regenerated replies.
    FOR r IN SELECT * FROM unnest(v_runs) c ORDER BY c.length DESC, c.batch_start, c.log_start LOOP
        IF NOT EXISTS (
            SELECT FROM unnest(v_taken) t
            WHERE NOT (r.batch_start + r.length <= t.batch_start AND r.log_start + r.length <= t.log_start)
                AND NOT (r.batch_start >= t.batch_start + t.length AND r.log_start >= t.log_start + t.length))
        THEN
            v_taken := v_taken || r;
        END IF;
    END LOOP;
    FOREACH r IN ARRAY v_taken LOOP
        FOR v_step IN 0..r.length - 1 LOOP
            v_matches[r.batch_start + v_step] := r.log_start + v_step;
        END LOOP;
    END LOOP;
    RETURN v_matches;
END
$$;

-- The messages that are new to the thread, each with its subscript in p_messages. The entry has a place only if the
-- message belongs before one that the log has.
CREATE FUNCTION comind_private.new_messages(p_tenant text, p_context text, p_thread text, p_messages jsonb[])
RETURNS TABLE (index integer, entry comind_private.logged_messages)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_key uuid := thread_key(p_context, p_thread);
    v_known logged_messages[];
BEGIN
    IF p_thread IS NULL THEN
        RETURN QUERY SELECT i, NULL::logged_messages FROM generate_series(1, cardinality(p_messages)) i;
        RETURN;
    END IF;
    v_known := ARRAY(
        SELECT ROW(l.*)::logged_messages FROM logged_messages l
        WHERE l.tenant = p_tenant
            AND l.thread_key = v_key);
    v_known := v_known || ARRAY(SELECT u FROM unlogged_messages(p_tenant, p_context, p_thread) u);

    RETURN QUERY
    WITH entries AS MATERIALIZED (
        SELECT m.i::integer,
            m.fields ->> 'role' AS role,
            lead(m.fields ->> 'role') OVER (ORDER BY m.i) AS next_role,
            log_entry(
                p_tenant, v_key, NULL, m.fields ->> 'role', m.fields ->> 'content', m.fields ->> 'speaker',
                m.fields ->> 'stamp') AS sent
        FROM unnest(p_messages) WITH ORDINALITY m (fields, i)
    ),
    batch AS MATERIALIZED (
        SELECT e.*, (e.sent).digest IN (SELECT k.digest FROM unnest(v_known) k) AS is_known FROM entries e
    ),
    batch_to_align AS MATERIALIZED (
        SELECT array_agg(b.i ORDER BY b.i) AS indexes, array_agg(b.sent ORDER BY b.i) AS entries
        FROM batch b
        WHERE b.role <> 'tool'
            -- A turn does not store what was said on the way to a tool, so that must not break a run.
            AND (b.role = 'assistant' AND b.next_role = 'tool' AND NOT b.is_known) IS NOT TRUE
    ),
    ordered_log AS (
        SELECT k AS logged,
            lag(k.place, 1, 0) OVER history AS previous_place,
            NOT k.is_users AND NOT lead(k.is_users, 1, true) OVER history AS has_later_reply
        FROM unnest(v_known) k
        WHERE k.place IS NOT NULL
        WINDOW history AS (ORDER BY k.place, k.memory_id)
    ),
    log_to_align AS MATERIALIZED (
        SELECT l.logged, l.previous_place, row_number() OVER (ORDER BY (l.logged).place, (l.logged).memory_id) AS in_log
        FROM ordered_log l
        -- Nor must a reply that was generated again, and has left the history.
        WHERE NOT l.has_later_reply OR (l.logged).digest IN (SELECT (b.sent).digest FROM batch b)
    ),
    matches AS MATERIALIZED (
        SELECT a.i, a.in_log
        FROM batch_to_align b,
            unnest(b.indexes, aligned(b.entries, ARRAY(SELECT l.logged FROM log_to_align l ORDER BY l.in_log)))
                a (i, in_log)
        WHERE b.indexes IS NOT NULL
    ),
    neighbours AS (
        SELECT b.*,
            m.in_log,
            min(m.in_log) OVER (ORDER BY b.i DESC) AS next_in_log,
            max(b.i) FILTER (WHERE b.role <> 'tool' AND m.in_log IS NULL) OVER (ORDER BY b.i) AS last_new,
            max(b.i) FILTER (WHERE b.role <> 'tool') OVER (ORDER BY b.i) AS last_spoken
        FROM batch b
        LEFT JOIN matches m ON m.i = b.i
    ),
    unmatched AS (
        SELECT n.i, n.role, n.sent,
            (l.logged).place AS before,
            l.previous_place AS after,
            row_number() OVER gap / (1.0 + count(*) OVER (PARTITION BY n.next_in_log)) AS share
        FROM neighbours n
        LEFT JOIN log_to_align l ON l.in_log = n.next_in_log
        WHERE CASE n.role WHEN 'tool' THEN NOT n.is_known OR n.last_new = n.last_spoken ELSE n.in_log IS NULL END
        WINDOW gap AS (PARTITION BY n.next_in_log ORDER BY n.i)
    )
    SELECT u.i,
        jsonb_populate_record(u.sent, jsonb_build_object(
            'place', CASE WHEN u.role <> 'tool' THEN u.after + (u.before - u.after) * u.share END))
    FROM unmatched u
    ORDER BY u.i;
END
$$;
