CREATE FUNCTION comind_private.abandoned() RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN '{"error": "abandoned: its lease ran out"}'::jsonb;

-- A memory's text as a turn had it. An edit keeps the version before it, unless an erasure made that edit.
CREATE FUNCTION comind_private.content_then(m comind_private.memories, p_finished_at timestamptz) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT v.fields ->> 'content'
        FROM memory_versions v
        WHERE v.tenant = m.tenant
            AND v.memory_id = m.id
            AND (v.version = 1 OR (v.fields ->> 'updated_at')::timestamptz <= p_finished_at)
        ORDER BY v.version DESC
        LIMIT 1), m.content);
END
$$;

-- NULL unless the turn's message or response has been edited since.
CREATE FUNCTION comind_private.text_before_edits(t comind_private.turns, p_id uuid) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT content_then(ROW(m.*), t.finished_at)
        FROM memories m
        WHERE m.tenant = t.tenant
            AND m.id = p_id
            AND m.edited_at > t.finished_at);
END
$$;

-- The text that a prompt gave each memory, by its label in brackets. The user's message comes last, and could imitate
-- such a line, so the first one counts.
CREATE FUNCTION comind_private.texts_in_prompt(p_messages jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(split_part(l.line, ' ', 1), text::jsonb ORDER BY m.place DESC, l.place DESC)
        FROM jsonb_array_elements(p_messages) WITH ORDINALITY m (message, place),
            string_to_table(m.message ->> 'content', E'\n') WITH ORDINALITY l (line, place),
            substr(l.line, strpos(l.line, ': "') + 2) text
        WHERE l.line COLLATE "C" ~ '^\[\w+\] \d'
            AND starts_with(text, '"')
            AND pg_input_is_valid(text, 'jsonb'));
END
$$;

-- What has become of the turn's memories since it began, by their ids. Most have no entry.
CREATE FUNCTION comind_private.changes_since(t comind_private.turns) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_object_agg(m.id, m.changes), '{}')
        FROM (
                SELECT c.memory_id FROM candidates_of(t.tenant, t.id) c
                UNION
                SELECT a.memory_id FROM turn_artifacts a WHERE a.tenant = t.tenant AND a.turn_id = t.id
                UNION
                SELECT unnest(ARRAY[t.input_id, t.response_id])) h,
            LATERAL (
                SELECT m.id,
                    array_remove(ARRAY[
                        CASE WHEN m.edited_at > t.started_at THEN 'edited' END,
                        CASE
                            WHEN m.retracted AND survivor_of(m.tenant, m.id) <> m.id THEN 'merged'
                            WHEN m.retracted THEN 'retracted'
                            WHEN m.superseded_at > t.started_at THEN 'superseded'
                        END,
                        CASE WHEN m.closed_at > t.started_at THEN 'closed' END], NULL) AS changes
                FROM memories m
                WHERE m.tenant = t.tenant
                    AND m.id = h.memory_id
                OFFSET 0) m
        WHERE m.changes <> '{}');
END
$$;

-- A trace is built as json, since jsonb encodes all that it holds again at each level of nesting.
CREATE FUNCTION comind_private.packet_of(t comind_private.turns, p_texts jsonb) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_excerpt_characters constant integer := 750;
    v_shown jsonb := texts_in_prompt(p_texts -> 'messages');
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
                    SELECT memory,
                        CASE
                            WHEN m.edited_at > t.finished_at THEN content_then(ROW(m.*), t.finished_at)
                            ELSE m.content
                        END AS content
                    FROM memories m,
                        LATERAL (
                            SELECT n.*, c.score, c.signals, c.outdated
                            FROM note_fields(ROW(m.*), c_excerpt_characters) n) memory
                    WHERE m.tenant = t.tenant
                        AND m.id = c.memory_id
                    OFFSET 0) stored,
                LATERAL (
                    SELECT coalesce(v_shown ->> ('[' || c.label || ']'), left(stored.content, c_excerpt_characters))
                ) original (original_text),
                LATERAL (
                    SELECT c.section, c.label, c.tokens, c.is_cut, c.dropped, stored.memory, original_text,
                        c.is_cut OR octet_length(original_text) < octet_length(stored.content) AS is_excerpt) candidate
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
        'original_message', text_before_edits(t, t.input_id),
        'original_response', text_before_edits(t, t.response_id),
        'changes', changes_since(t),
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
    within text DEFAULT NULL,
    descendants boolean DEFAULT false,
    status text DEFAULT NULL,
    words text DEFAULT NULL,
    since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL
) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    c_statuses constant text[] := '{running,paused,completed,partial,blocked,failed}';
    v_outer text := enter_tenant(tenant, within);
    v_context text := CASE WHEN context IS NOT NULL THEN given_context(tenant, within, context) END;
    v_subtree text := CASE WHEN descendants THEN coalesce(v_context, within) ELSE within END;
    v_language regconfig;
    v_filter filter;
BEGIN
    v_filter.since := since;
    v_filter.until := until;
    IF words IS NOT NULL THEN
        v_language := language_of(settings_of(tenant));
        v_filter := with_words(v_filter, words, v_language);
    END IF;
    PERFORM refuse(coalesce(
        range_problem('limit', "limit", 1, 1000),
        filter_problem(v_filter),
        CASE WHEN status IS NOT NULL THEN choice_problem('status', status, c_statuses) END));
    RETURN QUERY
    SELECT comind.trace(tenant, page.id)
    FROM (
        SELECT t.id FROM turns t
        WHERE t.tenant = traces.tenant
            AND (v_subtree IS NULL
                OR t.context BETWEEN v_subtree AND end_of_subtree(v_subtree) AND is_within(t.context, v_subtree))
            AND (v_context IS NULL OR traces.descendants OR t.context = v_context)
            AND (traces.thread IS NULL OR t.thread = traces.thread)
            AND (before IS NULL OR t.id < before)
            AND (since IS NULL OR t.started_at >= since)
            AND (until IS NULL OR t.started_at < until)
            AND (traces.status IS NULL
                OR traces.status = CASE WHEN t.lease_until < statement_timestamp() THEN 'failed' ELSE t.status END)
            AND (words IS NULL OR EXISTS (
                SELECT FROM memories m
                WHERE m.tenant = traces.tenant
                    AND m.id = ANY (ARRAY[t.input_id, t.response_id])
                    AND (has_words(m.terms, m.content, v_filter)
                        OR m.edited_at > t.finished_at
                            AND text_has_words(content_then(ROW(m.*), t.finished_at), v_language, v_filter))
                OFFSET 0))
        ORDER BY t.id DESC LIMIT "limit") page;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.traces IS
    'The records of turns, newest first. For the next page, pass the last one''s id as `before`. `words` keeps those '
    'whose message, or whose response, holds every word, or did before an edit.';
