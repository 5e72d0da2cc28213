CREATE FUNCTION comind_private.abandoned() RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN '{"error": "abandoned: its lease ran out"}'::jsonb;

-- A trace is built as json, since jsonb encodes all that it holds again at each level of nesting.
CREATE FUNCTION comind_private.packet_of(t comind_private.turns, p_texts jsonb) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_excerpt_characters constant integer := 750;
BEGIN
    RETURN json_build_object(
        'context', coalesce(p_texts -> 'context', to_jsonb(t.context)),
        'thread', coalesce(p_texts -> 'thread', to_jsonb(t.thread)),
        'speaker', p_texts -> 'speaker',
        'at', p_texts -> 'at',
        'task', coalesce(p_texts -> 'task', jsonb_build_object('task_class', t.task_class, 'goal', '')),
        'lens', coalesce(p_texts -> 'lens', '{}'),
        'anchor', p_texts -> 'anchor',
        'query', p_texts -> 'query',
        'messages', coalesce(p_texts -> 'messages', '[]'),
        'tokens', t.prompt_tokens,
        'sections', ARRAY(
            SELECT json_build_object('name', s.name, 'budget', s.budget, 'tokens', s.tokens, 'is_cut', s.is_cut)
            FROM turn_sections s
            WHERE s.tenant = t.tenant
                AND s.turn_id = t.id
            ORDER BY s.place),
        'candidates', ARRAY(
            SELECT candidate
            FROM candidates_of(t.tenant, t.id) c,
                LATERAL (
                    SELECT n.*, c.score, c.signals, c.outdated
                    FROM memories m, note_fields(ROW(m.*), c_excerpt_characters) n
                    WHERE m.tenant = t.tenant
                        AND m.id = c.memory_id
                    OFFSET 0) memory,
                LATERAL (SELECT c.section, c.label, c.tokens, c.is_cut, c.dropped, memory) candidate
            ORDER BY c.place));
END
$$;

CREATE FUNCTION comind_private.trace_of(t comind_private.turns) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The concatenation decompresses it once, and not at each use.
    v_texts jsonb := (
        SELECT whole_texts(t, x.fields || '{}') FROM turn_texts x
        WHERE x.tenant = t.tenant
            AND x.turn_id = t.id);
BEGIN
    -- A turn whose lease has expired is shown as failed. Its row is updated only when another turn needs the thread.
    IF t.lease_until < statement_timestamp() THEN
        t.status := 'failed';
        v_texts := coalesce(v_texts, '{}') || abandoned();
    END IF;
    RETURN json_build_object(
        'id', t.id,
        'context', t.context,
        'thread', t.thread,
        'branch_id', t.branch_id,
        'status', t.status,
        'task_class', t.task_class,
        'model', t.model,
        'spent', t.spent,
        'input_id', t.input_id,
        'response_id', t.response_id,
        'is_erased', t.is_erased,
        'started_at', t.started_at,
        'finished_at', t.finished_at,
        'message', (
            SELECT m.content FROM memories m
            WHERE m.tenant = t.tenant
                AND m.id = t.input_id),
        'response', (
            SELECT m.content FROM memories m
            WHERE m.tenant = t.tenant
                AND m.id = t.response_id),
        'error', coalesce(v_texts ->> 'error', CASE
            WHEN t.is_erased AND t.status = 'failed' AND t.response_id IS NULL
                THEN 'a memory that it showed was erased, or is not this tenant''s'
        END),
        'reason', v_texts -> 'reason',
        'terms', coalesce(v_texts -> 'terms', '{}'),
        'tool_calls', ARRAY(
            SELECT receipt_of(CASE t.status WHEN 'running' THEN ROW(c.*)::tool_calls ELSE cut_off(ROW(c.*)) END)
            FROM tool_calls c
            WHERE c.tenant = t.tenant
                AND c.turn_id = t.id
            ORDER BY c.place),
        'verdicts', coalesce(
            v_texts -> 'verdicts',
            to_jsonb(ARRAY(
                SELECT to_jsonb(v) FROM verdicts v
                WHERE v.tenant = t.tenant
                    AND v.turn_id = t.id
                ORDER BY v.place))),
        'escalations', ARRAY(
            SELECT to_jsonb(e) FROM escalations e
            WHERE e.tenant = t.tenant
                AND e.turn_id = t.id
            ORDER BY e.place),
        'tuning', model_uses_of(t),
        'branches', ARRAY(
            SELECT branch_of(ROW(b.*)) FROM branches b
            WHERE b.tenant = t.tenant
                AND b.turn_id = t.id
            ORDER BY b.id),
        'packet', CASE WHEN t.task_class IS NOT NULL THEN packet_of(t, v_texts -> 'packet') END,
        'model_calls', coalesce(
            v_texts -> 'model_calls',
            to_jsonb(ARRAY(
                SELECT to_jsonb(c) - '{tenant,turn_id,place}'::text[]
                FROM model_calls c
                WHERE c.tenant = t.tenant
                    AND c.turn_id = t.id
                ORDER BY c.place))),
        'artifacts', coalesce(
            v_texts -> 'artifacts',
            to_jsonb(ARRAY(
                SELECT jsonb_build_object(
                    'type', coalesce(a.type, ''),
                    'content', '',
                    'id', a.memory_id,
                    'outcome', a.outcome,
                    'rejected', CASE WHEN a.memory_id IS NULL THEN 'the reason has been erased' END)
                FROM turn_artifacts a
                WHERE a.tenant = t.tenant
                    AND a.turn_id = t.id
                ORDER BY a.place))),
        'reinforcements', ARRAY(
            SELECT json_build_object('id', c.memory_id, 'strength', c.reinforced_by, 'is_cited', c.is_cited)
            FROM candidates_of(t.tenant, t.id) c
            WHERE c.reinforced_by IS NOT NULL
            ORDER BY c.place));
END
$$;

CREATE FUNCTION comind.trace(tenant text, id uuid DEFAULT NULL, within text DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_id uuid;
    v_trace jsonb;
BEGIN
    PERFORM require_readable(tenant, within, 'turn', id);
    IF id IS NOT NULL THEN
        v_id := id;
    ELSIF within IS NULL THEN
        v_id := (SELECT t.id FROM turns t WHERE t.tenant = trace.tenant ORDER BY t.id DESC LIMIT 1);
    ELSE
        SELECT own.id INTO v_id
        FROM (
            SELECT t.id FROM turns t
            WHERE t.tenant = trace.tenant
                AND t.context BETWEEN within AND end_of_subtree(within)
                AND is_within(t.context, within)
            OFFSET 0) own
        ORDER BY own.id DESC LIMIT 1;
    END IF;
    v_trace := (
        SELECT trace_of(ROW(t.*))::jsonb FROM turns t
        WHERE t.tenant = trace.tenant
            AND t.id = v_id);
    IF v_trace IS NULL THEN
        PERFORM refuse(
            coalesce('there is no turn ' || id, coalesce(quote_literal(within), 'this tenant') || ' has had no turn'),
            'not found');
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_trace;
END
$$;
COMMENT ON FUNCTION comind.trace IS 'The whole record of a turn, or with no id of the latest.';

CREATE FUNCTION comind.traces(
    tenant text,
    context text DEFAULT NULL,
    thread text DEFAULT NULL,
    before uuid DEFAULT NULL,
    "limit" integer DEFAULT 20,
    within text DEFAULT NULL
) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := CASE WHEN context IS NOT NULL THEN given_context(tenant, within, context) END;
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 1000));
    RETURN QUERY
    SELECT comind.trace(tenant, page.id)
    FROM (
        SELECT t.id FROM turns t
        WHERE t.tenant = traces.tenant
            AND (within IS NULL OR t.context BETWEEN within AND end_of_subtree(within))
            AND can_change(within, t.context)
            AND (v_context IS NULL OR t.context = v_context)
            AND (traces.thread IS NULL OR t.thread = traces.thread)
            AND (before IS NULL OR t.id < before)
        ORDER BY t.id DESC LIMIT "limit") page;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.traces IS
    'The records of turns, newest first. For the next page, pass the last one''s id as `before`.';
