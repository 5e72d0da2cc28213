-- The messages just before one in its thread, oldest first. "Yes, Thursday" needs its question.
CREATE FUNCTION comind_private.messages_before(p_first comind_private.memories, p_except uuid[])
RETURNS SETOF comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most constant integer := 2;
BEGIN
    RETURN QUERY
    SELECT * FROM (
        SELECT m.* FROM memories m
        WHERE m.tenant = p_first.tenant
            AND m.context = p_first.context
            AND m.thread = p_first.thread
            AND (m.at, m.id) < (p_first.at, p_first.id)
            AND m.type = 'OBSERVATION'
            AND m.scratch IS NULL
            AND is_source_of_facts(m.role)
        ORDER BY m.at DESC, m.id DESC LIMIT c_most) m
    WHERE m.id <> ALL (p_except)
        AND m.valid_until IS NULL
        AND is_present(m.content, m.expires_at, statement_timestamp())
        AND barred_by(m.tenant, NULL, m.id, m.context) IS NULL
    ORDER BY m.at, m.id;
END
$$;

CREATE FUNCTION comind.episode(tenant text, id uuid) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    c_most_known constant integer := 12;
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v episodes := (
        SELECT e FROM episodes e
        WHERE e.tenant = v_tenant
            AND e.id = episode.id);
    v_sources memories[] := ARRAY(
        SELECT ROW(m.*)::memories FROM memories m
        WHERE m.tenant = v_tenant
            AND m.id = ANY (v.memory_ids)
            AND m.valid_until IS NULL
            AND is_present(m.content, m.expires_at, statement_timestamp())
            AND (v.job <> 'distil' OR is_source_of_facts(m.role))
            -- A forgotten conclusion bars its sources, and one summary of a message is enough.
            AND barred_by(v_tenant, CASE v.job WHEN 'summarise' THEN 'SUMMARY' END, m.id, m.context) IS NULL
            AND (
                v.job <> 'summarise'
                OR NOT EXISTS (
                    SELECT FROM edges e
                    WHERE e.tenant = v_tenant
                        AND e.to_id = m.id
                        AND e.relation = 'derived_from'
                        AND (memory_by_id(v_tenant, e.from_id)).type = 'SUMMARY'))
        ORDER BY m.at, m.id);
    v_context text := (SELECT coalesce(max(s.context), '') FROM unnest(v_sources) s);
    v_terms integer[] := ARRAY(SELECT DISTINCT unnest(s.terms) FROM unnest(v_sources) s);
    v_episode jsonb;
BEGIN
    v_episode := jsonb_build_object(
        'context', v_context,
        'notes', ARRAY(SELECT note(s) FROM unnest(v_sources) s),
        'earlier', ARRAY(SELECT note(b) FROM messages_before(v_sources[1], v.memory_ids) b WHERE v.job = 'distil'),
        'goals', ARRAY(SELECT to_jsonb(g) FROM comind.goals(v_tenant, v_context, 'active') g WHERE g.steering),
        'worth_keeping', (SELECT i.worth_keeping FROM comind.identity(v_tenant, v_context) i),
        -- The model is shown the existing keyed conclusions, so that a new value can reuse the key of the old one.
        'known', ARRAY(
            SELECT note(ROW(m.*)) FROM memories m
            WHERE v.job = 'distil'
                AND m.tenant = v_tenant
                AND m.context = v_context
                AND m.fact_key IS NOT NULL
                AND m.valid_until IS NULL
                AND m.scratch IS NULL
                AND is_present(m.content, m.expires_at, statement_timestamp())
                AND m.terms && v_terms
                AND m.type <> 'PROCEDURE'
                AND m.id <> ALL (v.memory_ids)
            ORDER BY (SELECT count(*) FROM unnest(m.terms) term WHERE term = ANY (v_terms)) DESC, m.at DESC
            LIMIT c_most_known));
    PERFORM leave_tenant(v_outer);
    RETURN v_episode;
END
$$;
COMMENT ON FUNCTION comind.episode IS
    'An episode is a run of memories that a job summarises or distils together. '
    'This gives those of a claimed one that are still there, the `earlier` messages of their thread, '
    'and the goals and keyed conclusions of their context.';

CREATE FUNCTION comind.finish_episode(
    tenant text, id uuid, shown uuid[], artifacts jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_job text;
    v_messages uuid[];
    v_is_whole boolean;
    v_place turns;
    v_kept jsonb := '[]';
    v_artifact jsonb;
BEGIN
    PERFORM begin_job(tenant);
    v_place.tenant := tenant;
    v_place.context := (
        SELECT max(m.context) FROM memories m
        WHERE m.tenant = v_place.tenant
            AND m.id = ANY (shown));
    PERFORM lock_contexts_for_job(tenant, ARRAY[v_place.context])
    WHERE v_place.context IS NOT NULL
        AND artifacts <> '[]';
    -- What the model wrote may repeat a memory that was erased while it worked. The episode then stays queued.
    v_is_whole := NOT any_erased(tenant, shown);
    v_is_whole := v_is_whole AND NOT any_aged(tenant, shown);
    DELETE FROM episodes e
    WHERE e.tenant = finish_episode.tenant
        AND e.id = finish_episode.id
        AND v_is_whole
    RETURNING e.job, e.memory_ids INTO v_job, v_messages;
    IF FOUND THEN
        FOR v_artifact IN SELECT jsonb_array_elements(artifacts) LOOP
            v_kept := v_kept
                || keep_artifact(v_place, v_artifact, p_earlier => v_kept, p_model => model, p_vectors => vectors);
        END LOOP;
        PERFORM keep_rejections(v_place, v_kept, ARRAY(SELECT unnest(v_messages) INTERSECT SELECT unnest(shown)));
        DELETE FROM rederivations r
        WHERE r.tenant = v_place.tenant
            AND r.erased_id = finish_episode.id;
        PERFORM audit(tenant, v_job, id, jsonb_build_object(
            'proposed', jsonb_array_length(v_kept), 'kept', jsonb_path_query_array(v_kept, '$[*].id ? (@ != null)')));
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_kept;
END
$$;
COMMENT ON FUNCTION comind.finish_episode IS
    'Stores what was drawn from an episode and takes it out of line, once. '
    'Returns each artifact with its id or its rejection.';
