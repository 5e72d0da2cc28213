-- Groups observations into episodes: runs of one thread, or of a context's memories that have no thread.
-- A turn's own messages are left out, because turns extract from them and summarise them themselves.
CREATE FUNCTION comind_private.form_episodes(p_tenant text, p_ids uuid[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_most constant integer := 20;
    c_least_to_summarise constant integer := 8;
    v_now timestamptz := clock_timestamp();
    v_formed integer;
BEGIN
    WITH observations AS (
        SELECT m.id,
            m.context,
            m.thread,
            m.at,
            (row_number() OVER (PARTITION BY m.context, m.thread ORDER BY m.at, m.id) - 1) / c_most AS part
        FROM memories m
        WHERE m.tenant = p_tenant
            AND m.id = ANY (p_ids)
            AND m.type = 'OBSERVATION'
            AND m.role IS DISTINCT FROM 'tool'
            AND NOT EXISTS (
                SELECT FROM turn_memories h
                JOIN turns t ON t.tenant = h.tenant AND t.id = h.turn_id
                WHERE h.tenant = p_tenant
                    AND h.memory_id = m.id
                    AND m.id IN (t.input_id, t.response_id)
                OFFSET 0)
    ),
    runs AS (
        SELECT array_agg(n.id ORDER BY n.at, n.id) AS ids,
            n.thread IS NOT NULL AND count(*) >= c_least_to_summarise AS is_long
        FROM observations n
        GROUP BY n.context, n.thread, n.part
    ),
    new_episodes AS MATERIALIZED (
        SELECT ordered_id(v_now, row_number() OVER (ORDER BY g.ids[1])) AS id, job, g.ids
        FROM runs g, unnest('{summarise,distil}'::text[]) job
        WHERE job = 'distil' OR g.is_long
    )
    INSERT INTO episodes (tenant, id, job, memory_ids)
    SELECT p_tenant, f.id, f.job, f.ids
    FROM new_episodes f;
    GET DIAGNOSTICS v_formed = ROW_COUNT;
    RETURN v_formed;
END
$$;

CREATE FUNCTION comind.consolidate(
    tenant text, "limit" integer DEFAULT 200,
    OUT memories integer, OUT merged bigint, OUT contradictions bigint, OUT promoted bigint, OUT episodes integer
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    w weights := profile_weights(tenant, 'default');
    v_ids uuid[];
BEGIN
    PERFORM begin_job(tenant);
    v_ids := ARRAY(
        SELECT u.memory_id FROM unconsolidated u
        WHERE u.tenant = consolidate.tenant
        ORDER BY u.memory_id LIMIT "limit");
    -- Lock the contexts before the queue's rows. `conclude` locks them in that order, so the reverse could deadlock.
    PERFORM lock_contexts_for_job(tenant, ARRAY(
        SELECT m.context FROM comind_private.memories m
        WHERE m.tenant = consolidate.tenant
            AND m.id = ANY (v_ids)
            AND m.type <> 'OBSERVATION'));
    v_ids := ARRAY(
        SELECT u.memory_id FROM unconsolidated u
        WHERE u.tenant = consolidate.tenant
            AND u.memory_id = ANY (v_ids)
        FOR UPDATE SKIP LOCKED);
    DELETE FROM unconsolidated u
    WHERE u.tenant = consolidate.tenant
        AND u.memory_id = ANY (v_ids);
    memories := cardinality(v_ids);
    SELECT coalesce(sum(r.merged), 0), coalesce(sum(r.contradictions), 0), coalesce(sum(r.promoted), 0)
    INTO merged, contradictions, promoted
    FROM (
        SELECT m.id FROM comind_private.memories m
        WHERE m.tenant = consolidate.tenant
            AND m.id = ANY (v_ids)
            AND is_in_force(ROW(m.*))
        ORDER BY m.context, m.id OFFSET 0
    ) m, reconcile(consolidate.tenant, m.id, w) r;
    episodes := form_episodes(tenant, v_ids);
    IF memories > 0 THEN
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
    'and queues observations to be summarised and distilled.';
