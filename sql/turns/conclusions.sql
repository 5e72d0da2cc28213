-- A model may replace a keyed conclusion only by one about the same subject and the same matter.
CREATE FUNCTION comind_private.replacement_problem(p_turn comind_private.turns, p_key text, p_content text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_language regconfig := (settings_of(p_turn.tenant)).language;
    v_old memories := (
        SELECT m FROM memories m
        WHERE m.tenant = p_turn.tenant
            AND m.context = p_turn.context
            AND m.fact_key = p_key
            AND m.valid_until IS NULL
            AND m.scratch IS NULL);
    v_known integer[];
    v_words integer[];
    v_subject integer[];
    v_names integer[];
BEGIN
    IF v_old.id IS NULL OR is_certain_repeat(v_old.content, p_content) THEN
        RETURN NULL;
    ELSIF v_old.tier = 'canonical' AND NOT v_old.is_promoted THEN
        RETURN 'its key belongs to a canonical conclusion, which only the owner can replace';
    END IF;
    v_known := v_old.terms || ARRAY(SELECT t.term FROM terms(p_key, v_language) t);
    v_words := ARRAY(
        SELECT hashtext(l.lexeme COLLATE "C")
        FROM unnest(to_tsvector(v_language, bare_words(fold(p_content)))) l
        ORDER BY l.positions[1]);
    -- The first word stands for the subject, or with "Ann's sister" the first two.
    v_subject := v_words[:1 + (p_content COLLATE "C" ~ '^(The )?\S+[''’]s ')::integer];
    v_names := ARRAY(
        SELECT t.term
        FROM regexp_matches(v_old.content COLLATE "C", ' [A-Z]\S+', 'g') name, terms(name[1], v_language) t);
    IF v_subject <@ v_known
        AND (
            -- They must share a term other than the subject and the old value: "lives" counts, "Ann" and "Oslo" do not.
            EXISTS (
                SELECT FROM terms(p_content, v_language) t
                WHERE t.term = ANY (v_known)
                    AND t.term <> ALL (v_words[:1] || v_names))
            OR greatest(cardinality(v_words), cardinality(v_old.terms)) <= 2
            OR surely_tells_of_change(p_content))
    THEN
        RETURN NULL;
    END IF;
    RETURN 'its key belongs to a conclusion about something else, which it cannot replace';
END
$$;

-- Stores a proposal that has passed the critic's checks, and returns it with its id or its rejection.
CREATE FUNCTION comind_private.keep_artifact(
    p_turn comind_private.turns, p_artifact jsonb, p_model text, p_vectors jsonb
) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_kept comind.remembered;
    v_evidence jsonb;
BEGIN
    -- The response had no id yet when the critic cited it, so its placeholder is replaced here.
    SELECT p_artifact || jsonb_build_object('evidence', coalesce(jsonb_agg(
        CASE e ->> 'id' WHEN 'response' THEN e || jsonb_build_object('id', p_turn.response_id) ELSE e END), '[]'))
    INTO p_artifact FROM jsonb_array_elements(p_artifact -> 'evidence') e;
    IF p_artifact ->> 'rejected' IS NOT NULL THEN
        RETURN p_artifact;
    END IF;
    v_evidence := (SELECT jsonb_object_agg(e ->> 'id', e - 'id') FROM jsonb_array_elements(p_artifact -> 'evidence') e);
    BEGIN
        PERFORM refuse(replacement_problem(
            p_turn, p_key => p_artifact ->> 'key', p_content => p_artifact ->> 'content'));
        SELECT * INTO v_kept
        FROM comind.conclude(
            p_turn.tenant,
            type => p_artifact ->> 'type',
            content => p_artifact ->> 'content',
            sources => ARRAY(SELECT jsonb_object_keys(v_evidence)::uuid),
            context => p_turn.context,
            scratch => p_turn.branch_id::text,
            key => p_artifact ->> 'key',
            confidence => (p_artifact ->> 'confidence')::float8,
            attribution => p_artifact ->> 'attribution',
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
    EXCEPTION WHEN SQLSTATE 'CM001' OR SQLSTATE 'CM002' THEN
        RETURN p_artifact || jsonb_build_object('rejected', SQLERRM);
    END;
    RETURN p_artifact || jsonb_build_object('id', v_kept.id, 'outcome', v_kept.outcome);
END
$$;
