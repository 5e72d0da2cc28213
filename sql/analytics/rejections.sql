-- What the critic did not keep, and why.

-- Stores the rejected ones of a model's proposals. p_messages are what it was asked to read: a proposal that cites none
-- of them may come from any, and so goes with each. The caller holds all that the model was shown.
CREATE FUNCTION comind_private.keep_rejections(p_place comind_private.turns, p_artifacts jsonb, p_messages uuid[])
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_artifact jsonb;
    v_sources uuid[];
    v rejections;
BEGIN
    FOR v_artifact IN SELECT jsonb_path_query(p_artifacts, '$[*] ? (@.rejected != null)') LOOP
        v_sources := ARRAY(SELECT (e ->> 'id')::uuid FROM jsonb_array_elements(v_artifact -> 'evidence') e);
        IF NOT v_sources && p_messages THEN
            v_sources := v_sources || p_messages;
        END IF;
        v.tenant := p_place.tenant;
        v.at := clock_timestamp();
        v.id := ordered_id(v.at);
        v.context := p_place.context;
        v.turn_id := p_place.id;
        v.type := CASE WHEN v_artifact ->> 'type' = ANY (artifact_types()) THEN v_artifact ->> 'type' END;
        v.content := coalesce(v_artifact ->> 'content', '');
        v.reason := v_artifact ->> 'rejected';
        -- It may be the very conclusion that the owner has forgotten.
        IF EXISTS (SELECT FROM unnest(v_sources) source WHERE barred_by(v.tenant, NULL, source, v.context) IS NOT NULL)
        THEN
            v.content := erased_mark();
            v.reason := 'the owner has forgotten a conclusion from one of its sources';
        END IF;
        v.terms := ARRAY(
            SELECT t.term FROM terms(v.content || ' ' || v.reason, (settings_of(v.tenant)).language::regconfig) t);
        INSERT INTO rejections SELECT v.*;
        INSERT INTO rejection_sources (tenant, rejection_id, memory_id)
        SELECT DISTINCT v.tenant, v.id, source FROM unnest(v_sources) source WHERE source IS NOT NULL;
    END LOOP;
END
$$;

CREATE VIEW comind_analytics.rejections AS
SELECT r.tenant, r.id, r.context, r.turn_id, r.at, 'rejected' AS outcome, r.type COLLATE "C" AS type, r.content,
    r.reason,
    ARRAY(
        SELECT s.memory_id FROM comind_private.rejection_sources s
        WHERE s.tenant = r.tenant AND s.rejection_id = r.id
        ORDER BY s.memory_id) AS source_ids
FROM comind_private.rejections r
UNION ALL
SELECT m.tenant, m.id, m.context,
    (
        SELECT h.turn_id FROM comind_private.turn_memories h
        WHERE h.tenant = m.tenant AND h.memory_id = m.id AND h.was_written
        LIMIT 1),
    m.recorded_at, 'doubtful', m.type, m.content, m.doubt,
    ARRAY(
        SELECT e.to_id FROM comind_private.edges e
        WHERE e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'derived_from'
        ORDER BY e.to_id)
FROM comind_private.memories m
WHERE m.doubt IS NOT NULL
    AND m.type <> 'OBSERVATION'
    AND is_present(m.content, m.expires_at, statement_timestamp());
CALL comind_private.publish_view('rejections',
    'Each conclusion that the critic rejected, or kept as doubtful, in a turn or outside one. '
    'A row goes with its context, and with a memory that it cites or repeats.',
    'id: The rejection. For a doubtful conclusion, its memory.',
    'context: Its context. The root is the empty text.',
    'turn_id: The turn that proposed it, if one did.',
    'at: When it was judged.',
    'outcome: rejected or doubtful.',
    'type: The proposed type, if it is a type of conclusion.',
    'content: The proposed text.',
    'reason: Why it was rejected or doubted.',
    'source_ids: The memories that it cites. If it cites none of the messages that were read, all of those.');

CREATE FUNCTION comind.rejections(
    tenant text, context text DEFAULT '', before uuid DEFAULT NULL, "limit" integer DEFAULT 100,
    within text DEFAULT NULL
) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, strict_context_path(context));
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 1000));
    RETURN QUERY
    SELECT to_jsonb(r) - 'tenant'
    FROM comind_analytics.rejections r
    WHERE r.tenant = rejections.tenant
        AND r.context BETWEEN v_context AND end_of_subtree(v_context)
        AND is_within(r.context, v_context)
        AND (before IS NULL OR r.id < before)
    ORDER BY r.id DESC
    LIMIT "limit";
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.rejections IS
    'The rows of `comind_analytics.rejections` for a context and those below it, newest first. For the next page, pass '
    'the last one''s id as `before`.';
