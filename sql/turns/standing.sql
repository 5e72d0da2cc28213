-- The fields of a memory that a turn needs. Its text is cut to the most that any section of a prompt could hold.
CREATE FUNCTION comind_private.note_fields(m comind_private.memories, p_most_characters integer DEFAULT 24000)
RETURNS TABLE (
    id uuid,
    text text,
    at timestamptz,
    utc_offset integer,
    type text,
    tier text,
    speaker text,
    role text,
    key text,
    stale boolean,
    status text,
    modality text,
    doubt text
)
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT m.id, left(m.content, p_most_characters), m.at, m.utc_offset, m.type, m.tier, m.speaker, m.role, m.fact_key,
        m.stale, status_of(m), m.modality, m.doubt
$$;

CREATE FUNCTION comind_private.note(m comind_private.memories, p_most_characters integer DEFAULT 24000) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT to_jsonb(n) FROM note_fields(m, p_most_characters) n);
END
$$;

CREATE FUNCTION comind.standing(
    tenant text,
    context text DEFAULT '',
    thread text DEFAULT NULL,
    input_id uuid DEFAULT NULL,
    scratch text DEFAULT NULL,
    within text DEFAULT NULL,
    speaker text DEFAULT NULL
) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    c_recent constant integer := 40;
    c_stated constant integer := 40;
    c_hot constant integer := 200;
    c_turns_with_deeds constant integer := 20;
    v_outer text := enter_tenant(tenant, within);
    v_tenant text := tenant;
    v_context text := given_context(tenant, within, context);
    v_thread text := thread;
    v_compaction compactions := (
        SELECT c FROM compactions c
        WHERE c.tenant = v_tenant
            AND c.context = v_context
            AND c.thread = v_thread);
    v_recent uuid[] := newest_messages(
        v_tenant, v_context, v_thread, p_scratch => scratch, p_input => input_id, p_limit => c_recent);
    v_unsummarised uuid[] := unsummarised_messages(
        v_tenant, v_context, v_thread, v_compaction, p_input => input_id, p_limit => c_recent);
    v_stated memories[] := standing_memories(v_tenant, v_context, speaker, statement_timestamp(), c_stated);
    v_standing json;
BEGIN
    v_standing := json_build_object(
        'context', v_context,
        'lens', (SELECT to_jsonb(i) FROM comind.identity(v_tenant, v_context) i)
            || jsonb_build_object(
                'goals', ARRAY(SELECT to_jsonb(g) FROM comind.goals(v_tenant, v_context, 'active') g WHERE g.steering)),
        'anchor', (
            SELECT to_jsonb(a) FROM anchors a
            WHERE a.tenant = v_tenant
                AND a.context = v_context
                AND a.thread = v_thread),
        'stated', ARRAY(SELECT n FROM unnest(v_stated) m, note_fields(m) n),
        'hot', ARRAY(
            SELECT n FROM memories m, note_fields(ROW(m.*)) n
            WHERE m.tenant = v_tenant
                AND m.context = ANY (lineage(v_context))
                AND m.tier = 'hot'
                AND m.valid_until IS NULL
                AND is_present(m.content, m.expires_at, statement_timestamp())
            ORDER BY m.importance DESC, m.at DESC, m.id LIMIT c_hot),
        'summary', (
            SELECT n FROM memories m, note_fields(ROW(m.*)) n
            WHERE m.tenant = v_tenant
                AND m.id = v_compaction.summary_id
                AND NOT m.stale
                AND is_present(m.content, m.expires_at, statement_timestamp())),
        'recent', ARRAY(
            SELECT n FROM memories m, note_fields(ROW(m.*)) n
            WHERE m.tenant = v_tenant
                AND m.id = ANY (v_recent)
            ORDER BY array_position(v_recent, m.id)),
        'deeds', ARRAY(
            SELECT receipt_of(ROW(c.*)) - 'result'
            FROM (
                SELECT t.id FROM turns t
                WHERE t.tenant = v_tenant
                    AND t.context = v_context
                    AND t.thread = v_thread
                    AND t.input_id IS DISTINCT FROM standing.input_id
                ORDER BY t.id DESC LIMIT c_turns_with_deeds) t
            JOIN tool_calls c ON c.tenant = v_tenant AND c.turn_id = t.id AND c.status = 'succeeded'),
        'unsummarised', ARRAY(
            SELECT n FROM memories m, note_fields(ROW(m.*)) n
            WHERE m.tenant = v_tenant
                AND m.id = ANY (v_unsummarised)
            ORDER BY array_position(v_unsummarised, m.id)));
    PERFORM leave_tenant(v_outer);
    RETURN v_standing;
END
$$;
COMMENT ON FUNCTION comind.standing IS
    'What a prompt holds whatever the request: the lens, the standing part of a brief, the anchor, hot memories, '
    'and the thread''s last summary and newest messages. '
    'Also its oldest messages that no summary covers, and its latest successful tool calls.';

-- An anchor quotes its thread's messages. Text that an edit removes from a message is removed from the anchor too.
CREATE FUNCTION comind_private.revise_anchor(p_old comind_private.memories, p_content text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM anchors a
    WHERE a.tenant = p_old.tenant
        AND a.context = p_old.context
        AND a.thread = p_old.thread
        AND strpos(p_old.content, a.goal) > 0
        AND strpos(p_content, a.goal) = 0;
    UPDATE anchors a
    SET constraints = ARRAY(
            SELECT c FROM unnest(a.constraints) c WHERE strpos(p_old.content, c) = 0 OR strpos(p_content, c) > 0),
        criteria = ARRAY(
            SELECT c FROM unnest(a.criteria) c WHERE strpos(p_old.content, c) = 0 OR strpos(p_content, c) > 0)
    WHERE a.tenant = p_old.tenant
        AND a.context = p_old.context
        AND a.thread = p_old.thread;
$$;
