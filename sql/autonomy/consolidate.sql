-- Groups observations into episodes: runs of one thread, or of a context's memories that have no thread.
-- A turn's own messages are left out, because turns extract from them and summarise them themselves.
-- p_messages have been queued for extraction already, and are only summarised.
CREATE FUNCTION comind_private.form_episodes(p_tenant text, p_ids uuid[], p_messages uuid[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_least_to_summarise constant integer := 8;
    v_now timestamptz := clock_timestamp();
    v_formed integer;
BEGIN
    WITH observations AS (
        SELECT m.id,
            m.context,
            m.thread,
            m.at,
            (row_number() OVER (PARTITION BY m.context, m.thread ORDER BY m.at, m.id) - 1) / most_in_episode() AS part
        FROM memories m
        WHERE m.tenant = p_tenant
            AND m.id = ANY (p_ids)
            AND m.type = 'OBSERVATION'
            AND is_source_of_facts(m.role)
            AND NOT EXISTS (
                SELECT FROM turn_memories h
                JOIN turns t ON t.tenant = h.tenant AND t.id = h.turn_id
                WHERE h.tenant = p_tenant
                    AND h.memory_id = m.id
                    AND m.id IN (t.input_id, t.response_id)
                OFFSET 0)
    ),
    runs AS (
        SELECT min(n.at) AS at,
            array_agg(n.id ORDER BY n.at, n.id) FILTER (WHERE n.id <> ALL (p_messages)) AS to_distil,
            CASE WHEN n.thread IS NOT NULL AND count(*) >= c_least_to_summarise
                THEN array_agg(n.id ORDER BY n.at, n.id)
            END AS to_summarise
        FROM observations n
        GROUP BY n.context, n.thread, n.part
    ),
    new_episodes AS MATERIALIZED (
        SELECT ordered_id(v_now, row_number() OVER (ORDER BY g.at, work.ids[1])) AS id, work.job, work.ids
        FROM runs g, LATERAL (VALUES ('summarise', g.to_summarise), ('distil', g.to_distil)) work (job, ids)
        WHERE work.ids IS NOT NULL
    )
    INSERT INTO episodes (tenant, id, job, memory_ids)
    SELECT p_tenant, f.id, f.job, f.ids
    FROM new_episodes f;
    GET DIAGNOSTICS v_formed = ROW_COUNT;
    RETURN v_formed;
END
$$;

-- Takes memories off the queue, and returns those that it took. A conclusion that was edited or said again after it was
-- read stays, to be compared again.
CREATE FUNCTION comind_private.take_unconsolidated(p_tenant text, p_ids uuid[], p_read comind_private.memories[])
RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[] := ARRAY(
        SELECT unnest(p_ids)
        EXCEPT
        SELECT r.id FROM unnest(p_read) r
        WHERE (
            SELECT (m.version, m.touched_at) <> (r.version, r.touched_at)
            FROM memories m
            WHERE m.tenant = p_tenant
                AND m.id = r.id));
BEGIN
    v_ids := ARRAY(
        SELECT u.memory_id FROM unconsolidated u
        WHERE u.tenant = p_tenant
            AND u.memory_id = ANY (v_ids)
        FOR UPDATE SKIP LOCKED);
    DELETE FROM unconsolidated u
    WHERE u.tenant = p_tenant
        AND u.memory_id = ANY (v_ids);
    RETURN v_ids;
END
$$;

-- The rest of a batch that was begun is due at once, however few memories it has.
CREATE FUNCTION comind_private.keep_consolidation_due(p_tenant text, p_id uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_overdue timestamptz := statement_timestamp() - consolidation_patience();
BEGIN
    UPDATE unconsolidated u SET at = least(u.at, v_overdue)
    WHERE u.tenant = p_tenant
        AND u.memory_id = p_id;
END
$$;

CREATE FUNCTION comind.consolidate(
    tenant text, "limit" integer DEFAULT 200, max_changes integer DEFAULT NULL,
    OUT memories integer, OUT merged bigint, OUT contradictions bigint, OUT promoted bigint, OUT episodes integer,
    OUT has_more boolean
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_ids uuid[];
    v_messages uuid[];
    v_conclusions comind_private.memories[];
    v_changes proposed_change[];
    v_compared integer;
    v_unfinished uuid;
BEGIN
    PERFORM refuse(range_problem('max_changes', max_changes, p_low => 1, p_high => 1000000))
    WHERE max_changes IS NOT NULL;
    v_ids := ARRAY(
        SELECT u.memory_id FROM unconsolidated u
        WHERE u.tenant = consolidate.tenant
        ORDER BY u.memory_id LIMIT "limit");
    v_messages := ARRAY(
        SELECT u.memory_id FROM unconsolidated u
        WHERE u.tenant = consolidate.tenant
            AND u.memory_id = ANY (v_ids)
            AND u.is_message);
    v_conclusions := ARRAY(
        SELECT ROW(m.*)::comind_private.memories FROM comind_private.memories m
        WHERE m.tenant = consolidate.tenant
            AND m.id = ANY (v_ids)
            AND is_in_force(ROW(m.*))
        ORDER BY m.id);
    SELECT p.changes, p.compared INTO v_changes, v_compared
    FROM propose_changes(v_conclusions, max_changes, profile_weights(tenant, 'default')) p;
    v_unfinished := (v_conclusions[v_compared + 1]).id;
    has_more := v_unfinished IS NOT NULL;
    IF has_more THEN
        -- The observations wait for the call that ends the batch, so that their episodes are not cut short.
        v_ids := ARRAY(SELECT c.id FROM unnest(v_conclusions[:v_compared]) c);
        v_conclusions := v_conclusions[:v_compared + 1];
    END IF;

    PERFORM begin_job(tenant);
    -- Lock the contexts before the queue's rows. `conclude` locks them in that order, so the reverse could deadlock.
    PERFORM lock_contexts_for_job(tenant, ARRAY(SELECT c.context FROM unnest(v_conclusions) c));
    v_ids := take_unconsolidated(tenant, v_ids, p_read => v_conclusions);
    memories := cardinality(v_ids);
    SELECT count(*) FILTER (WHERE a.merged), count(*) FILTER (WHERE a.flagged), count(*) FILTER (WHERE a.promoted)
    INTO merged, contradictions, promoted
    FROM unnest(v_changes) c, apply_change(consolidate.tenant, c) a;
    episodes := form_episodes(tenant, v_ids, p_messages => v_messages);
    PERFORM keep_consolidation_due(tenant, v_unfinished) WHERE has_more;
    IF memories + merged + contradictions > 0 THEN
        PERFORM audit(tenant, 'consolidate', NULL, jsonb_build_object(
            'memories', memories,
            'merged', merged,
            'contradictions', contradictions,
            'promoted', promoted,
            'episodes', episodes));
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.consolidate IS
    'Takes the oldest new memories: merges repeated conclusions, flags contradictions, promotes what is corroborated, '
    'and queues observations to be summarised and distilled. It compares first, and locks contexts only to make the '
    'changes. With `max_changes` it stops after that many, and `has_more` says that the rest awaits the next call.';
