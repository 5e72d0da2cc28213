-- Which messages of a batch a thread has had before. The batch is aligned with the thread's log, as a diff aligns two
-- files: first one run of messages that shows the batch to be a history, and then the runs on either side of it.

-- Messages that follow one another in both the batch and the log. The numbers are subscripts.
CREATE TYPE comind_private.common_run AS (batch_start integer, log_start integer, length integer);

-- It spans two exchanges.
CREATE FUNCTION comind_private.is_sure(r comind_private.common_run) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (r).length >= 4;

-- Runs of two or more, and those of the batch's first message alone. It joins on a message and the next, since a reply
-- such as "Noted" may be on both sides a thousand times.
CREATE FUNCTION comind_private.common_runs(p_batch uuid[], p_log uuid[]) RETURNS SETOF comind_private.common_run
LANGUAGE sql IMMUTABLE SET enable_nestloop = off AS $$
    WITH pairs AS (
        SELECT b.place AS in_batch,
            l.place AS in_log,
            b.place - row_number() OVER (PARTITION BY l.place - b.place ORDER BY b.place) AS run
        FROM unnest(p_batch, p_batch[2:]) WITH ORDINALITY b (digest, next_digest, place)
        JOIN unnest(p_log, p_log[2:]) WITH ORDINALITY l (digest, next_digest, place) USING (digest, next_digest)
    )
    SELECT min(p.in_batch)::integer, min(p.in_log)::integer, count(*)::integer + 1
    FROM pairs p
    GROUP BY p.in_log - p.in_batch, p.run
    UNION ALL
    SELECT 1, in_log, 1
    FROM unnest(array_positions(p_log, p_batch[1])) in_log
    WHERE (p_log[in_log + 1] = p_batch[2]) IS NOT TRUE
$$;

-- Whether the run was sent again, and not said again. People repeat "ok", and an exchange that begins with it, but
-- seldom a long exchange, or several in a row.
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
        bool_or((sent).is_long) AS is_long,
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
        WHEN v_starts_both THEN r.length >= 2 OR v.is_long
        ELSE (v_starts_batch OR v_ends_log) AND r.length >= 2 AND v.is_long
    END;
END
$$;

-- The best run that shows the batch to have been sent before, if there is one.
CREATE FUNCTION comind_private.anchor_run(
    p_runs comind_private.common_run[], p_batch comind_private.logged_messages[], p_log comind_private.logged_messages[]
) RETURNS comind_private.common_run
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    r common_run;
BEGIN
    FOR r IN
        SELECT * FROM unnest(p_runs) c
        -- A sure overlap with the log's end comes before a longer run elsewhere.
        ORDER BY c.batch_start = 1 AND c.log_start + c.length > cardinality(p_log) AND is_sure(c) DESC,
            c.length DESC,
            c.log_start DESC
    LOOP
        IF is_sent_again(r, p_batch, p_log) THEN
            RETURN r;
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

-- The anchor, and the other runs that keep the order, longest first: a history may have gaps and edits.
CREATE FUNCTION comind_private.runs_in_order(p_anchor comind_private.common_run, p_runs comind_private.common_run[])
RETURNS comind_private.common_run[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_taken common_run[] := ARRAY[p_anchor];
    r common_run;
BEGIN
    FOR r IN SELECT * FROM unnest(p_runs) c WHERE c.length > 1 ORDER BY c.length DESC, c.batch_start, c.log_start LOOP
        IF NOT EXISTS (
            SELECT FROM unnest(v_taken) t
            WHERE NOT (r.batch_start + r.length <= t.batch_start AND r.log_start + r.length <= t.log_start)
                AND NOT (r.batch_start >= t.batch_start + t.length AND r.log_start >= t.log_start + t.length))
        THEN
            v_taken := v_taken || r;
        END IF;
    END LOOP;
    RETURN ARRAY(SELECT t FROM unnest(v_taken) t ORDER BY t.batch_start);
END
$$;

-- For each message of the batch, its subscript in the log, or NULL if it is new.
CREATE FUNCTION comind_private.aligned(p_batch comind_private.logged_messages[], p_log comind_private.logged_messages[])
RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_batch uuid[] := ARRAY(SELECT b.digest FROM unnest(p_batch) b);
    v_log uuid[] := ARRAY(SELECT l.digest FROM unnest(p_log) l);
    v_runs common_run[] := ARRAY(SELECT c FROM common_runs(v_batch, v_log) c);
    v_anchor common_run := anchor_run(v_runs, p_batch, p_log);
    v_end common_run := (cardinality(v_batch) + 1, cardinality(v_log) + 1, 0);
    v_matches integer[] := array_fill(NULL::integer, ARRAY[cardinality(v_batch)]);
    v_in_batch integer := 1;
    v_in_log integer := 1;
    v_found integer;
    -- A history grows at its end. So after a new message of the user's, what is short and matches is said again.
    v_has_diverged boolean := false;
    r common_run;
BEGIN
    IF v_anchor IS NULL THEN
        RETURN v_matches;
    END IF;
    FOREACH r IN ARRAY runs_in_order(v_anchor, v_runs) || v_end LOOP
        -- Single messages, in the gap before the run.
        FOR i IN v_in_batch..r.batch_start - 1 LOOP
            v_found := array_position(v_log, v_batch[i], v_in_log);
            IF v_found < r.log_start AND (NOT v_has_diverged OR (p_batch[i]).is_long) THEN
                v_matches[i] := v_found;
                v_in_log := v_found + 1;
            ELSIF i > v_anchor.batch_start AND (p_batch[i]).is_users THEN
                v_has_diverged := true;
            END IF;
        END LOOP;
        v_has_diverged := v_has_diverged AND NOT is_sure(r);
        FOR step IN 0..r.length - 1 LOOP
            IF NOT v_has_diverged OR (p_batch[r.batch_start + step]).is_long THEN
                v_matches[r.batch_start + step] := r.log_start + step;
            END IF;
        END LOOP;
        v_in_batch := r.batch_start + r.length;
        v_in_log := r.log_start + r.length;
    END LOOP;
    RETURN v_matches;
END
$$;

-- The messages that are new to the thread, each with its subscript in p_messages. The entry has a place only if the
-- message belongs before one that the log has. With p_append they are all new.
CREATE FUNCTION comind_private.new_messages(
    p_tenant text, p_context text, p_thread text, p_messages jsonb[], p_append boolean
) RETURNS TABLE (index integer, entry comind_private.logged_messages)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_key uuid := thread_key(p_context, p_thread);
    v_known logged_messages[] := '{}';
BEGIN
    IF p_thread IS NULL THEN
        RETURN QUERY SELECT i, NULL::logged_messages FROM generate_series(1, cardinality(p_messages)) i;
        RETURN;
    END IF;
    IF p_append IS NOT TRUE THEN
        v_known := ARRAY(
            SELECT ROW(l.*)::logged_messages FROM logged_messages l
            WHERE l.tenant = p_tenant
                AND l.thread_key = v_key);
        v_known := v_known || ARRAY(SELECT u FROM unlogged_messages(p_tenant, p_context, p_thread) u);
    END IF;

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
