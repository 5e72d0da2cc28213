-- The size of the whole thread so far, which is what an agent with no prompt compiler would send. Each turn adds the
-- newer messages to an earlier turn's count, so that no turn reads the whole thread's text.
CREATE FUNCTION comind_private.transcript_characters(p_turn comind_private.turns) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_earlier turns := (
        SELECT t FROM turns t
        WHERE t.tenant = p_turn.tenant
            AND t.context = p_turn.context
            AND t.thread = p_turn.thread
            AND t.id < p_turn.id
            AND t.branch_id IS NULL
            AND t.transcript_characters IS NOT NULL
            AND t.input_id <= p_turn.input_id
        ORDER BY t.id DESC LIMIT 1);
BEGIN
    RETURN coalesce(v_earlier.transcript_characters, 0) + (
        SELECT coalesce(
            sum((
                SELECT length(m.content) FROM memories m
                WHERE m.tenant = p_turn.tenant
                    AND m.id = said.id
                    AND (m.scratch IS NULL OR m.scratch = p_turn.branch_id::text))),
            0)
        FROM (
            SELECT m.id FROM memories m
            WHERE m.tenant = p_turn.tenant
                AND m.context = p_turn.context
                AND m.thread = p_turn.thread
            OFFSET 0) said
        WHERE said.id <= p_turn.input_id
            AND (v_earlier.id IS NULL OR said.id > v_earlier.input_id));
END
$$;

-- Stores totals on the turn's own row, so that a report need not read millions of candidates, and archiving can
-- prune them.
CREATE FUNCTION comind_private.keep_measures(p_turn comind_private.turns, p_record jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_prompt integer := (SELECT sum(length(m ->> 'content')) FROM jsonb_path_query(p_record, '$.packet.messages[*]') m);
    v_transcript bigint := CASE
        WHEN p_turn.thread IS NOT NULL AND v_prompt IS NOT NULL THEN transcript_characters(p_turn)
    END;
BEGIN
    UPDATE turns t
    SET prompt_characters = v_prompt,
        transcript_characters = v_transcript,
        rounds = (
            SELECT max(v.round) FROM verdicts v
            WHERE v.tenant = p_turn.tenant
                AND v.turn_id = p_turn.id),
        (recalled, cited) = (
            SELECT coalesce(sum(cardinality(p.labels)), 0),
                coalesce(sum(cardinality(p.labels)) FILTER (WHERE p.is_cited), 0)
            FROM candidate_packs p
            WHERE p.tenant = p_turn.tenant
                AND p.turn_id = p_turn.id
                AND p.section = 'recalled')
    WHERE t.tenant = p_turn.tenant
        AND t.id = p_turn.id;
END
$$;
