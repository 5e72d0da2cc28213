-- With a limit, the newest of the deepest contexts come first: nothing that is left has been made from them.
CREATE FUNCTION comind_private.erasure_targets(e comind_private.erasure, p_ids uuid[], p_limit integer) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_ids IS NOT NULL THEN
        -- Merged conclusions count as one memory, so the id of any of them erases them all.
        p_ids := ARRAY(SELECT m.id FROM unnest(p_ids) wanted, memory_by_id(e.tenant, survivor_of(e.tenant, wanted)) m);
        p_ids := ARRAY(
            SELECT unnest(p_ids)
            UNION
            SELECT repeat.from_id FROM edges repeat
            WHERE repeat.tenant = e.tenant
                AND repeat.to_id = ANY (p_ids)
                AND repeat.relation = 'merged_into');
        -- A conclusion's statement is a copy of it.
        RETURN ARRAY(SELECT unnest(p_ids) UNION SELECT unnest(statements_of(e.tenant, p_ids)));
    ELSIF e.thread IS NOT NULL THEN
        RETURN ARRAY(
            SELECT m.id FROM memories m
            WHERE m.tenant = e.tenant
                AND m.context = e.context
                AND m.thread = e.thread
            ORDER BY m.at DESC, m.id DESC
            LIMIT p_limit);
    END IF;
    RETURN ARRAY(
        (SELECT m.id FROM memories m
        WHERE m.tenant = e.tenant
            AND m.context > CASE e.context WHEN '' THEN '' ELSE e.context || '/' END
            AND m.context < end_of_subtree(e.context)
        ORDER BY m.context DESC, m.at DESC, m.id DESC)
        UNION ALL
        (SELECT m.id FROM memories m
        WHERE m.tenant = e.tenant
            AND m.context = e.context
        ORDER BY m.at DESC, m.id DESC)
        LIMIT p_limit);
END
$$;

-- What each source message would be left with, and the words that it would lose.
CREATE FUNCTION comind_private.redactions(e comind_private.erasure, p_reach comind_private.reached[])
RETURNS TABLE (id uuid, content text, words comind_private.fingerprint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_cited record;
    f fingerprint;
BEGIN
    FOREACH id IN ARRAY ids_of(p_reach, 'source') LOOP
        content := (memory_by_id(e.tenant, id)).content;
        words := NULL;
        FOR v_cited IN
            SELECT s.conclusion_id, s.quote
            FROM unnest(p_reach) r, source_messages(e.tenant, ARRAY[r.origin]) s
            WHERE (r.kind, r.id, s.id) = ('source', redactions.id, redactions.id)
        LOOP
            f := origin_fingerprint(e, p_reach, v_cited.conclusion_id);
            -- An earlier conclusion may have taken the same words.
            IF words IS NULL OR repeats(content, f) OR strpos(content, v_cited.quote) > 0 THEN
                content := without_source_words(
                    content, v_cited.quote, memory_by_id(e.tenant, v_cited.conclusion_id), f);
            END IF;
            f.terms := f.terms || words.terms;
            f.runs := f.runs || words.runs;
            f.spellings := f.spellings || words.spellings;
            words := f;
        END LOOP;
        RETURN NEXT;
    END LOOP;
END
$$;

-- Where an erasure starts. With p_sources, a message that would keep no word and no other conclusion goes whole.
CREATE FUNCTION comind_private.named_reach(e comind_private.erasure, p_targets uuid[], p_sources boolean)
RETURNS comind_private.reached[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_reach reached[] := ARRAY(SELECT ('memory', id, id, 'named', NULL)::reached FROM unnest(p_targets) id);
    v_going uuid[];
    v_source record;
    v_is_spent boolean;
BEGIN
    IF NOT p_sources THEN
        RETURN v_reach;
    END IF;
    v_going := with_dependents(e.tenant, p_targets);
    v_reach := v_reach || ARRAY(
        SELECT ('source', s.id, s.conclusion_id, 'source', s.conclusion_id)::reached
        FROM source_messages(e.tenant, p_targets) s
        WHERE s.id <> ALL (p_targets));
    e.going := v_going || ids_of(v_reach, 'source');
    FOR v_source IN SELECT * FROM redactions(e, v_reach) LOOP
        v_is_spent := says_nothing(v_source.content, (settings_of(e.tenant)).language::regconfig) AND NOT EXISTS (
            SELECT FROM edges edge
            WHERE edge.tenant = e.tenant
                AND edge.to_id = v_source.id
                AND edge.relation = 'derived_from'
                AND edge.from_id <> ALL (v_going)
                AND (memory_by_id(e.tenant, edge.from_id)).type NOT IN ('SUMMARY', 'PROCEDURE'));
        IF v_is_spent THEN
            v_reach := v_reach || ARRAY(
                SELECT ('memory', r.id, r.origin, r.reason, r.cause)::reached FROM unnest(v_reach) r
                WHERE r.id = v_source.id);
        END IF;
    END LOOP;
    RETURN v_reach;
END
$$;
