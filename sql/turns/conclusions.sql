-- The conclusions that an artifact names, and that are still in force in the turn's context. "#0" names the first of
-- p_earlier, the artifacts that were stored before it.
CREATE FUNCTION comind_private.related_conclusions(p_turn comind_private.turns, p_artifact jsonb, p_earlier jsonb)
RETURNS TABLE (relation text, memory comind_private.memories)
LANGUAGE plpgsql AS $$
DECLARE
    v_name text;
    v_id uuid;
BEGIN
    FOR v_name, relation IN SELECT * FROM jsonb_each_text(p_artifact -> 'relations') LOOP
        v_id := CASE
            WHEN starts_with(v_name, '#') THEN p_earlier -> ltrim(v_name, '#')::integer ->> 'id'
            ELSE v_name
        END;
        PERFORM hold_memories(p_turn.tenant, ARRAY[v_id]);
        memory := (
            SELECT m FROM memories m
            WHERE m.tenant = p_turn.tenant
                AND m.id = v_id
                AND m.context = p_turn.context
                AND m.scratch IS NOT DISTINCT FROM p_turn.branch_id::text
                AND m.type <> 'OBSERVATION'
                AND m.valid_until IS NULL);
        IF (memory).id IS NOT NULL THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION comind_private.is_owners_canon(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).tier = 'canonical' AND NOT (m).is_promoted;

CREATE FUNCTION comind_private.artifact_problem(p_turn comind_private.turns, p_artifact jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_content text := p_artifact ->> 'content';
BEGIN
    IF p_artifact ->> 'type' IN ('CONSTRAINT', 'PROCEDURE', 'TASK', 'DECISION') AND EXISTS (
        SELECT FROM jsonb_array_elements(p_artifact -> 'evidence') e
        JOIN memories m ON m.tenant = p_turn.tenant AND m.id = (e ->> 'id')::uuid
        WHERE rests_on_tool(ROW(m.*))
    ) THEN
        RETURN 'a tool''s words cannot say what is to be done';
    ELSIF p_artifact ->> 'doubt' IS NOT NULL THEN
        RETURN (
            SELECT 'it is doubtful, and only repeats what is known' FROM memories m
            WHERE m.tenant = p_turn.tenant
                AND m.claim = claim(p_artifact ->> 'type', v_content)
                AND m.context = p_turn.context
                AND m.valid_until IS NULL
                AND m.scratch IS NULL
            LIMIT 1);
    END IF;
    RETURN (
        SELECT 'it would replace a canonical conclusion, which only the owner can do' FROM memories m
        WHERE m.tenant = p_turn.tenant
            AND m.context = p_turn.context
            AND m.fact_key = p_artifact ->> 'key'
            AND m.valid_until IS NULL
            AND m.scratch IS NULL
            AND is_owners_canon(ROW(m.*))
            AND NOT is_certain_repeat(m.content, v_content));
END
$$;

-- Where no key has done so already, the later of two conclusions supersedes the earlier.
CREATE FUNCTION comind_private.relate(p_tenant text, p_new uuid, p_relation text, p_other uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_new memories := memory_by_id(p_tenant, p_new);
    v_other memories := memory_by_id(p_tenant, p_other);
BEGIN
    IF p_new = p_other OR v_new.valid_until IS NOT NULL OR v_other.valid_until IS NOT NULL THEN
        RETURN;
    ELSIF p_relation = 'contradicts' OR is_owners_canon(v_other) THEN
        PERFORM comind.link(p_tenant, p_new, 'contradicts', p_other, attribution => 'inferred');
    ELSIF v_new.last_stated_at >= v_other.last_stated_at THEN
        PERFORM comind.link(p_tenant, p_new, 'supersedes', p_other, attribution => 'inferred');
    ELSE
        PERFORM comind.link(p_tenant, p_other, 'supersedes', p_new, attribution => 'inferred');
    END IF;
END
$$;

-- Stores a proposal that has passed the critic's checks, and returns it with its id or its rejection.
CREATE FUNCTION comind_private.keep_artifact(
    p_turn comind_private.turns, p_artifact jsonb, p_earlier jsonb, p_model text, p_vectors jsonb
) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_kept comind.remembered;
    v_evidence jsonb;
    v_same memories;
BEGIN
    -- The response had no id yet when the critic cited it, so its placeholder is replaced here.
    SELECT p_artifact || jsonb_build_object('evidence', coalesce(jsonb_agg(
        CASE e ->> 'id' WHEN 'response' THEN e || jsonb_build_object('id', p_turn.response_id) ELSE e END), '[]'))
    INTO p_artifact FROM jsonb_array_elements(p_artifact -> 'evidence') e;
    IF p_artifact ->> 'rejected' IS NOT NULL THEN
        RETURN p_artifact;
    END IF;
    v_evidence := (SELECT jsonb_object_agg(e ->> 'id', e - 'id') FROM jsonb_array_elements(p_artifact -> 'evidence') e);
    v_same := (
        SELECT r.memory FROM related_conclusions(p_turn, p_artifact, p_earlier) r WHERE r.relation = 'same' LIMIT 1);
    BEGIN
        PERFORM refuse(artifact_problem(p_turn, p_artifact)) WHERE v_same.id IS NULL;
        SELECT * INTO v_kept
        FROM comind.conclude(
            p_turn.tenant,
            type => coalesce(v_same.type, p_artifact ->> 'type'),
            content => coalesce(v_same.content, p_artifact ->> 'content'),
            sources => ARRAY(SELECT jsonb_object_keys(v_evidence)::uuid),
            context => p_turn.context,
            scratch => p_turn.branch_id::text,
            key => coalesce(v_same.fact_key, p_artifact ->> 'key'),
            confidence => (p_artifact ->> 'confidence')::float8,
            attribution => p_artifact ->> 'attribution',
            modality => CASE WHEN v_same.id IS NULL THEN p_artifact ->> 'modality' ELSE v_same.modality END,
            doubt => p_artifact ->> 'doubt',
            half_life_days => (p_artifact ->> 'half_life_days')::float8,
            evidence => v_evidence,
            goals => (
                SELECT coalesce(jsonb_object_agg(goal, '{}'::jsonb), '{}')
                FROM jsonb_array_elements_text(p_artifact -> 'goals') goal),
            skip_erased => true,
            model => p_model,
            vectors => p_vectors);
        PERFORM refuse(CASE v_kept.outcome
            WHEN 'erased' THEN 'the owner has forgotten a conclusion from one of its sources'
        END);
        PERFORM relate(p_turn.tenant, v_kept.id, r.relation, (r.memory).id)
        FROM related_conclusions(p_turn, p_artifact, p_earlier) r
        WHERE r.relation <> 'same'
            AND v_kept.doubt IS NULL;
    EXCEPTION WHEN SQLSTATE 'CM001' OR SQLSTATE 'CM002' THEN
        RETURN p_artifact || jsonb_build_object('rejected', SQLERRM);
    END;
    RETURN p_artifact || jsonb_build_object('id', v_kept.id, 'outcome', v_kept.outcome, 'key', v_kept.key);
END
$$;
