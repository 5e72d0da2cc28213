-- The queue of messages that wait for extraction. Writers only add rows. Whoever extracts makes the batches.

-- What a system prompt or a tool says is nobody's statement.
CREATE FUNCTION comind_private.is_source_of_facts(p_role text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(p_role, '') NOT IN ('system', 'developer', 'tool', 'function');

-- An observation with no role is a note, which waits for consolidation.
CREATE FUNCTION comind_private.is_message(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).type = 'OBSERVATION' AND (m).scratch IS NULL AND (m).role IS NOT NULL AND is_source_of_facts((m).role);

CREATE FUNCTION comind_private.most_in_episode() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 20;

-- How long a thread must be quiet before its messages are read.
CREATE FUNCTION comind_private.extraction_quiet() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '2 seconds';

-- Messages are live talk, unless they are imported, come in bulk, or are old and find a long queue.
CREATE FUNCTION comind_private.queue_messages(p_tenant text, p_messages comind_private.memories[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_bulk constant integer := 100;
    v_now timestamptz := clock_timestamp();
    v_old timestamptz := v_now - interval '24 hours';
    v_live_since timestamptz := '-infinity';
BEGIN
    IF cardinality(p_messages) > c_bulk THEN
        v_live_since := 'infinity';
    ELSIF EXISTS (SELECT FROM unnest(p_messages) m WHERE m.at < v_old) THEN
        IF EXISTS (SELECT FROM unextracted u WHERE u.tenant = p_tenant OFFSET c_bulk) THEN
            v_live_since := v_old;
        END IF;
    END IF;
    INSERT INTO unextracted (tenant, memory_id, lane, context, thread, at, queued_at)
    SELECT p_tenant, m.id,
        CASE WHEN m.attribution <> 'imported' AND m.at >= v_live_since THEN 'live' ELSE 'backlog' END,
        m.context, m.thread, least(m.at, m.recorded_at), v_now
    FROM unnest(p_messages) m
    ON CONFLICT DO NOTHING;
END
$$;

-- For a turn, which reads its own messages.
CREATE FUNCTION comind_private.unqueue_message(p_tenant text, p_id uuid) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM unextracted u WHERE u.tenant = p_tenant AND u.memory_id = p_id;
END
$$;

-- A context's next batch: its oldest messages, as far as they are of one thread. So a context is read in order of time.
-- It is due once it cannot grow or its thread is quiet, and in steady talk when its first message has waited long.
CREATE FUNCTION comind_private.next_batch(
    p_tenant text, p_lane text, p_context text, OUT ids uuid[], OUT due_at timestamptz
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_longest_wait constant interval := '10 seconds';
    v_oldest unextracted[] := ARRAY(
        SELECT ROW(u.*)::unextracted FROM unextracted u
        WHERE u.tenant = p_tenant
            AND u.lane = p_lane
            AND u.context = p_context
            AND u.episode_id IS NULL
        ORDER BY u.at, u.memory_id LIMIT most_in_episode());
    v_size integer := coalesce(
        (SELECT min(o.ordinality) - 1 FROM unnest(v_oldest) WITH ORDINALITY o
         WHERE o.thread IS DISTINCT FROM (v_oldest[1]).thread),
        cardinality(v_oldest));
BEGIN
    SELECT array_agg(o.memory_id ORDER BY o.at, o.memory_id),
        CASE
            WHEN p_lane = 'backlog' OR v_size = most_in_episode() OR v_size < cardinality(v_oldest)
                THEN min(o.queued_at)
            ELSE least(max(o.queued_at) + extraction_quiet(), min(o.queued_at) + c_longest_wait)
        END
    INTO ids, due_at
    FROM unnest(v_oldest[:v_size]) o;
END
$$;

-- What is next in a lane, for each context that has a batch already, and for some of those that have waited longest.
-- A context has one batch at a time, so that no message overtakes an earlier one.
CREATE FUNCTION comind_private.waiting_batches(p_tenant text, p_lane text)
RETURNS TABLE (context text, episode_id uuid, tries integer, due_at timestamptz)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_messages constant integer := 200;
    c_most_contexts constant integer := 20;
BEGIN
    RETURN QUERY
    WITH begun AS MATERIALIZED (
        SELECT u.context, u.episode_id, min(u.queued_at) AS queued_at FROM unextracted u
        WHERE u.tenant = p_tenant
            AND u.lane = p_lane
            AND u.episode_id IS NOT NULL
        GROUP BY u.context, u.episode_id
    ),
    unbegun AS MATERIALIZED (
        SELECT oldest.context
        FROM (
            SELECT u.context, u.queued_at FROM unextracted u
            WHERE u.tenant = p_tenant
                AND u.lane = p_lane
                AND u.episode_id IS NULL
            ORDER BY u.queued_at LIMIT c_most_messages) oldest
        WHERE oldest.context NOT IN (SELECT b.context FROM begun b)
        GROUP BY oldest.context
        ORDER BY min(oldest.queued_at) LIMIT c_most_contexts
    )
    SELECT b.context COLLATE "default", b.episode_id, e.tries, coalesce(e.held_until, b.queued_at)
    FROM begun b,
        LATERAL (SELECT * FROM episodes s WHERE s.tenant = p_tenant AND s.id = b.episode_id OFFSET 0) e
    UNION ALL
    SELECT n.context COLLATE "default", NULL, 0, (next_batch(p_tenant, p_lane, n.context)).due_at
    FROM unbegun n;
END
$$;

-- The episode that holds a context's next batch, which is made if there is none. NULL if another transaction is in the
-- way. It never waits.
CREATE FUNCTION comind_private.episode_for(p_tenant text, p_lane text, p_context text) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid;
    v_ids uuid[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtextextended(digest('extraction', p_tenant, p_context)::text COLLATE "C", 0))
    THEN
        RETURN NULL;
    END IF;
    SELECT u.episode_id INTO v_id FROM unextracted u
    WHERE u.tenant = p_tenant
        AND u.lane = p_lane
        AND u.context = p_context
        AND u.episode_id IS NOT NULL
    LIMIT 1;
    IF FOUND THEN
        RETURN v_id;
    END IF;
    v_ids := (next_batch(p_tenant, p_lane, p_context)).ids;
    -- A row that is locked is being erased.
    v_ids := ARRAY(
        SELECT u.memory_id FROM unextracted u
        WHERE u.tenant = p_tenant
            AND u.memory_id = ANY (v_ids)
        ORDER BY u.at, u.memory_id
        FOR UPDATE SKIP LOCKED);
    IF v_ids = '{}' THEN
        RETURN NULL;
    END IF;
    v_id := ordered_id(clock_timestamp());
    INSERT INTO episodes (tenant, id, job, memory_ids) VALUES (p_tenant, v_id, 'distil', v_ids);
    UPDATE unextracted u SET episode_id = v_id
    WHERE u.tenant = p_tenant
        AND u.memory_id = ANY (v_ids);
    RETURN v_id;
END
$$;

-- Takes an episode for the holder of the token, or extends that hold. False if another has it. It never waits.
CREATE FUNCTION comind_private.hold_episode(p_tenant text, p_id uuid, p_token uuid, p_until timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    PERFORM FROM episodes e
    WHERE e.tenant = p_tenant
        AND e.id = p_id
        AND (e.held_by IS NULL OR e.held_by = p_token OR e.held_until < v_now)
    FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE episodes e SET held_by = p_token, held_until = p_until WHERE e.tenant = p_tenant AND e.id = p_id;
    RETURN true;
END
$$;

-- Ends a hold, and counts a run that made no progress. A batch that fails again lets its context's later messages
-- pass, unless the model is down, when they would fare no better.
CREATE FUNCTION comind_private.release_episode(p_tenant text, p_id uuid, p_token uuid, p_outcome text, p_error text)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_has_failed boolean := p_outcome IN ('failed', 'unavailable', 'crashed');
    v_tries integer;
    v_ids uuid[];
BEGIN
    IF NOT hold_episode(p_tenant, p_id, p_token, NULL) THEN
        RETURN;
    END IF;
    UPDATE episodes e
    SET held_by = NULL,
        tries = e.tries + v_has_failed::integer,
        failures = e.failures + (p_outcome IN ('failed', 'crashed'))::integer
    WHERE e.tenant = p_tenant
        AND e.id = p_id
    RETURNING e.tries INTO v_tries;
    IF v_has_failed AND v_tries > 1 AND p_error IS DISTINCT FROM 'ModelUnavailableError' THEN
        v_ids := ARRAY(
            SELECT u.memory_id FROM unextracted u
            WHERE u.tenant = p_tenant
                AND u.episode_id = p_id
            FOR UPDATE SKIP LOCKED);
        UPDATE unextracted u SET lane = 'failed' WHERE u.tenant = p_tenant AND u.memory_id = ANY (v_ids);
    END IF;
END
$$;

CREATE FUNCTION comind_private.is_live_episode(p_tenant text, p_id uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM unextracted u WHERE u.tenant = p_tenant AND u.episode_id = p_id AND u.lane = 'live');
END
$$;

-- The next episode of a job that nobody holds.
CREATE FUNCTION comind_private.first_episode(p_tenant text, p_job text) RETURNS comind_private.episodes
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT ROW(e.*)::episodes FROM episodes e
        WHERE e.tenant = p_tenant
            AND e.job = p_job
            AND NOT e.is_set_aside
            AND (e.held_until > statement_timestamp()) IS NOT TRUE
        ORDER BY e.is_set_aside, e.tries, e.id LIMIT 1);
END
$$;

-- All that extraction can take next, in no order. Episodes that no live message is in belong to the backlog.
CREATE FUNCTION comind_private.extraction_work(p_tenant text)
RETURNS TABLE (lane text, context text, episode_id uuid, tries integer, due_at timestamptz)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_first episodes := first_episode(p_tenant, 'distil');
    v_backlog_from timestamptz := (SELECT a.backlog_waits_until FROM allowances a WHERE a.tenant = p_tenant);
BEGIN
    RETURN QUERY
    SELECT 'live', b.* FROM waiting_batches(p_tenant, 'live') b
    UNION ALL
    SELECT 'backlog', b.context, b.episode_id, b.tries, greatest(b.due_at, v_backlog_from)
    FROM waiting_batches(p_tenant, 'backlog') b
    UNION ALL
    SELECT 'backlog', NULL, v_first.id, v_first.tries, greatest(statement_timestamp(), v_backlog_from)
    WHERE v_first.id IS NOT NULL;
END
$$;

-- Holds and returns the episode that a worker should read next. Live talk comes first.
CREATE FUNCTION comind_private.hold_next_extraction(
    p_tenant text, p_horizon timestamptz, p_token uuid, p_until timestamptz
) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v record;
    v_id uuid;
BEGIN
    FOR v IN
        SELECT * FROM extraction_work(p_tenant) k
        WHERE k.due_at <= p_horizon
        ORDER BY k.lane <> 'live', k.tries, k.due_at
    LOOP
        v_id := coalesce(v.episode_id, episode_for(p_tenant, v.lane, v.context));
        IF hold_episode(p_tenant, v_id, p_token, p_until) THEN
            RETURN v_id;
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
