-- A turn's candidates: how they are packed, and read back as rows.

-- The order of the signals in a pack. Stored packs rely on it, so a new one goes last.
CREATE FUNCTION comind_private.signal_names() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{words,bm25,meaning,cosine,neighbours,thread,length,freshness,access,consolidation,'
    'importance,speaker,date,wording,role,passages,entities,version,intent,vagueness}'::text[];

-- One signal of a pack's nth candidate, or of a row from revision 0001, which has its signals by name.
CREATE FUNCTION comind_private.signal(p_name text, p_packed float8[], p_nth bigint, p_named jsonb) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(p_packed[p_nth][array_position(comind_private.signal_names(), p_name)], (p_named -> p_name)::float8);

CREATE FUNCTION comind_private.pack_candidates(p_turn comind_private.turns, p_record jsonb, p_group uuid) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO candidate_packs (
        tenant, turn_id, first_place, group_id, section, is_shown, dropped, is_cut, outdated, is_cited, reinforced_by,
        places, memory_ids, labels, tokens, scores, signals)
    SELECT p_turn.tenant, p_turn.id, min(c.place), CASE WHEN c.is_shown THEN p_group END, c.section, c.is_shown,
        c.dropped, c.is_cut, c.outdated, c.is_cited, c.reinforced_by,
        array_agg(c.place ORDER BY c.place),
        array_agg(c.id ORDER BY c.place),
        array_agg(c.label ORDER BY c.place) FILTER (WHERE c.is_shown),
        array_agg(c.tokens ORDER BY c.place),
        array_agg(c.score ORDER BY c.place),
        array_agg(c.signals ORDER BY c.place) FILTER (WHERE c.signals IS NOT NULL)
    FROM (
        SELECT e.place::smallint, m.id, c.section, c.label, c.label IS NOT NULL AS is_shown, c.tokens, c.is_cut,
            c.dropped, m.score, m.outdated,
            CASE WHEN m.signals <> '{}' THEN ARRAY(SELECT (m.signals -> unnest(signal_names()))::float8) END AS signals,
            coalesce(r.is_cited, false) AS is_cited,
            CASE WHEN p_turn.response_id IS NOT NULL THEN r.strength END AS reinforced_by
        FROM jsonb_array_elements(p_record #> '{packet,candidates}') WITH ORDINALITY e (fields, place)
        CROSS JOIN jsonb_to_record(e.fields) c (
            section text, label text, tokens integer, is_cut boolean, dropped text, memory jsonb)
        CROSS JOIN jsonb_to_record(c.memory) m (id uuid, score float8, signals jsonb, outdated boolean)
        LEFT JOIN jsonb_to_recordset(p_record -> 'reinforcements') r (id uuid, strength float8, is_cited boolean)
            ON r.id = m.id AND c.label IS NOT NULL
        OFFSET 0) c
    GROUP BY c.section, c.is_shown, c.dropped, c.is_cut, c.outdated, c.is_cited, c.reinforced_by, c.signals IS NULL;
END
$$;

CREATE FUNCTION comind_private.candidates_of(p_tenant text, p_turn uuid)
RETURNS TABLE (
    place integer, memory_id uuid, section text, label text, tokens integer, is_cut boolean, dropped text, score float8,
    signals json, outdated boolean, is_cited boolean, reinforced_by float8)
LANGUAGE sql STABLE ROWS 50 AS $$
    SELECT c.place::integer, c.memory_id, p.section, c.label, c.tokens, p.is_cut, p.dropped, c.score,
        CASE WHEN p.signals IS NULL THEN '{}' ELSE (
            SELECT coalesce(json_object_agg(s.name, s.value), '{}')
            FROM unnest(signal_names(), p.signals[c.nth:c.nth]) s (name, value)
            WHERE s.value IS NOT NULL)
        END,
        p.outdated, p.is_cited, p.reinforced_by
    FROM (
        -- The slice decompresses the signals once, and not for each candidate.
        SELECT p.section, p.is_cut, p.dropped, p.outdated, p.is_cited, p.reinforced_by, p.places, p.memory_ids,
            p.labels, p.tokens, p.scores, p.signals[:] AS signals
        FROM candidate_packs p
        WHERE p.tenant = p_tenant
            AND p.turn_id = p_turn
        OFFSET 0) p,
        unnest(p.places, p.memory_ids, p.labels, p.tokens, p.scores)
            WITH ORDINALITY c (place, memory_id, label, tokens, score, nth)
    UNION ALL
    SELECT c.place, c.memory_id, c.section, c.label, c.tokens, c.is_cut, c.dropped, c.score, c.signals::json,
        c.outdated, c.is_cited, c.reinforced_by
    FROM turn_candidates c
    WHERE c.tenant = p_tenant
        AND c.turn_id = p_turn
$$;

-- The memories of a turn's prompt, by their labels in brackets.
CREATE FUNCTION comind_private.labelled_memories(p_turn comind_private.turns) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_object_agg('[' || c.label || ']', c.memory_id ORDER BY c.place), '{}')
        FROM candidates_of(p_turn.tenant, p_turn.id) c
        WHERE c.label IS NOT NULL);
END
$$;

CREATE FUNCTION comind_private.delete_candidates(p_tenant text, p_turns uuid[], p_keep_shown boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM candidate_packs p
    WHERE p.tenant = p_tenant
        AND p.turn_id = ANY (p_turns)
        AND NOT (p_keep_shown AND p.is_shown);
    DELETE FROM turn_candidates c
    WHERE c.tenant = p_tenant
        AND c.turn_id = ANY (p_turns)
        AND NOT (p_keep_shown AND c.label IS NOT NULL);
END
$$;
