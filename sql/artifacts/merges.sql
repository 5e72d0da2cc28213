-- Whether two conclusions say the same in one context. Whether they hold at the same time is the caller's to check.
CREATE FUNCTION comind_private.is_repeat(p_one comind_private.memories, p_other comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (p_one).type = (p_other).type
    AND (p_one).context = (p_other).context
    AND coalesce((p_one).modality, 'actual') = coalesce((p_other).modality, 'actual')
    AND is_certain_repeat((p_one).content, (p_other).content);

-- The conclusion that a memory was merged into, or else its own id. A survivor is never merged in its turn.
CREATE FUNCTION comind_private.survivor_of(p_tenant text, p_id uuid) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (
            SELECT e.to_id
            FROM edges e
            WHERE e.tenant = p_tenant
                AND e.from_id = p_id
                AND e.relation = 'merged_into'
        ),
        p_id);
END
$$;

-- The repeat is locked first, so that no merge of it is under way.
CREATE FUNCTION comind_private.locked_survivor(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
DECLARE
    v memories := locked_memory(p_tenant, p_id);
BEGIN
    RETURN CASE WHEN v.retracted THEN locked_memory(p_tenant, survivor_of(p_tenant, p_id)) ELSE v END;
END
$$;

CREATE FUNCTION comind_private.merged_problem(m comind_private.memories) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (m).retracted AND survivor_of((m).tenant, (m).id) <> (m).id
    THEN format(
        'memory %s was merged into %s, which says the same: use that id', (m).id, survivor_of((m).tenant, (m).id))
END;

-- Who said what the memories rest on, the agent aside.
CREATE FUNCTION comind_private.speakers_behind(p_tenant text, p_ids uuid[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (id) AS (
            SELECT unnest(p_ids)
            UNION
            SELECT e.to_id
            FROM reached r,
                LATERAL (
                    SELECT e.to_id
                    FROM edges e
                    WHERE e.tenant = p_tenant
                        AND e.from_id = r.id
                        AND e.relation = 'derived_from'
                    OFFSET 0
                ) e
        )
        SELECT DISTINCT m.speaker
        FROM reached r, memory_by_id(p_tenant, r.id) m
        WHERE m.speaker IS NOT NULL
            AND m.role IS DISTINCT FROM 'assistant'
        ORDER BY 1);
END
$$;

-- Ann's "I like hiking" is not Bob's. p_grounds are the other statement, or its sources.
CREATE FUNCTION comind_private.is_of_other_speakers(m comind_private.memories, p_grounds uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF m.content COLLATE "C" !~ '\m([Ii]|[Mm](e|y|ine|yself)|[Ww]e|us|[Oo]ur(s|selves)?|[Yy]ou(rs?|rself)?)\M' THEN
        RETURN false;
    END IF;
    RETURN speakers_behind(m.tenant, ARRAY[m.id]) <> speakers_behind(m.tenant, p_grounds);
END
$$;

-- A merge loses something if the two differ in their titles, their metadata, or who "I" is.
CREATE FUNCTION comind_private.merge_would_lose(
    p_kept comind_private.memories, p_repeat comind_private.memories, p_grounds uuid[]
) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
            (p_kept).title <> (p_repeat).title OR nullif((p_kept).metadata, '{}') <> nullif((p_repeat).metadata, '{}'),
            false)
        OR is_of_other_speakers(p_kept, p_grounds)
$$;

-- Gives the kept conclusion the title and metadata that it lacks, and says whether it lacked any.
-- This is no edit, so nothing goes stale.
CREATE FUNCTION comind_private.copy_missing_details(
    p_kept comind_private.memories, p_repeat comind_private.memories, p_model text, p_vectors jsonb
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v memories := p_kept;
BEGIN
    v.title := coalesce(p_kept.title, p_repeat.title);
    v.metadata := coalesce(nullif(p_kept.metadata, '{}'), p_repeat.metadata);
    IF v = p_kept THEN
        RETURN false;
    END IF;
    UPDATE memories m SET title = v.title, metadata = v.metadata
    WHERE m.tenant = v.tenant
        AND m.id = v.id;
    IF v.title IS DISTINCT FROM p_kept.title THEN
        PERFORM reindex_words(v, (settings_of(v.tenant)).language::regconfig);
        DELETE FROM vectors old WHERE old.tenant = v.tenant AND old.memory_key = v.key;
        PERFORM queue_for_next_model(v.tenant, ARRAY[v.id]);
        PERFORM reindex_vectors(v.tenant, ARRAY[memory_by_id(v.tenant, v.id)], p_model, p_vectors);
    END IF;
    RETURN true;
END
$$;

-- Whether one of two repeats, which are both in force, can be merged into the other with nothing lost.
CREATE FUNCTION comind_private.can_absorb(p_kept comind_private.memories, p_repeat comind_private.memories)
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN p_repeat.fact_key IS NULL
        AND (p_kept.doubt IS NULL OR p_repeat.doubt IS NOT NULL)
        AND p_repeat.tier IN ('warm', 'cold')
        -- An earlier statement may belong to an earlier interval of the key.
        AND (p_kept.fact_key IS NULL OR p_repeat.at >= p_kept.at)
        AND NOT EXISTS (
            SELECT FROM edges e
            WHERE e.tenant = p_repeat.tenant
                AND e.to_id = p_repeat.id)
        AND NOT EXISTS (
            SELECT FROM edges e
            WHERE e.tenant = p_repeat.tenant
                AND e.from_id = p_repeat.id
                AND e.relation <> 'derived_from')
        AND NOT rests_on(p_repeat.tenant, p_id => p_repeat.id, p_ground => p_kept.id)
        AND NOT merge_would_lose(p_kept, p_repeat, ARRAY[p_repeat.id]);
END
$$;

-- Gives the kept conclusion the repeat's sources. Returns the statements that it lacked, as {source: times}.
CREATE FUNCTION comind_private.copy_statements(p_kept comind_private.memories, p_repeat comind_private.memories)
RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_edge edges;
    v_known timestamptz[];
    v_lacked jsonb := '{}';
BEGIN
    -- The sources may lie in other contexts than the one that is locked.
    PERFORM hold_memories(p_repeat.tenant, ARRAY(
        SELECT e.to_id FROM edges e WHERE e.tenant = p_repeat.tenant AND e.from_id = p_repeat.id));
    FOR v_edge IN
        SELECT *
        FROM edges e
        WHERE e.tenant = p_repeat.tenant
            AND e.from_id = p_repeat.id
            AND e.relation = 'derived_from'
            AND e.to_id <> p_kept.id
    LOOP
        SELECT e.stated_at INTO v_known
        FROM edges e
        WHERE e.tenant = p_kept.tenant
            AND e.from_id = p_kept.id
            AND e.relation = 'derived_from'
            AND e.to_id = v_edge.to_id;
        PERFORM put_edge(
            p_kept, 'derived_from', memory_by_id(v_edge.tenant, v_edge.to_id),
            p_details => jsonb_build_object('quote', CASE WHEN v_known IS NULL THEN v_edge.quote END),
            p_stated_at => v_edge.stated_at);
        IF v_known IS NULL AND v_edge.was_pasted THEN
            UPDATE edges e SET was_pasted = true
            WHERE e.tenant = p_kept.tenant
                AND (e.from_id, e.relation, e.to_id) = (p_kept.id, 'derived_from', v_edge.to_id);
        END IF;
        v_lacked := v_lacked || jsonb_build_object(
            v_edge.to_id, ARRAY(SELECT unnest(v_edge.stated_at) EXCEPT SELECT unnest(v_known)));
    END LOOP;
    RETURN v_lacked;
END
$$;

-- Gives the kept conclusion the repeat's sources, goals and details, and returns what it gained.
CREATE FUNCTION comind_private.take_over(p_kept comind_private.memories, p_repeat comind_private.memories) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tags text[] := ARRAY(SELECT unnest(p_repeat.tags) EXCEPT SELECT unnest(p_kept.tags));
    v_statements jsonb := copy_statements(p_kept, p_repeat);
    v_goals uuid[] := ARRAY(
        SELECT l.goal_id FROM goal_links l WHERE l.tenant = p_repeat.tenant AND l.memory_id = p_repeat.id
        EXCEPT
        SELECT l.goal_id FROM goal_links l WHERE l.tenant = p_repeat.tenant AND l.memory_id = p_kept.id);
BEGIN
    PERFORM copy_missing_details(p_kept, p_repeat, p_model => NULL, p_vectors => NULL);
    INSERT INTO goal_links (tenant, memory_id, goal_id, strength, rationale)
    SELECT l.tenant, p_kept.id, l.goal_id, l.strength, l.rationale
    FROM goal_links l
    WHERE l.tenant = p_repeat.tenant
        AND l.memory_id = p_repeat.id
    ON CONFLICT DO NOTHING;
    UPDATE memories m
    SET at = least(m.at, p_repeat.at),
        last_stated_at = greatest(m.last_stated_at, p_repeat.last_stated_at),
        importance = greatest(m.importance, p_repeat.importance),
        tags = m.tags || v_tags
    WHERE m.tenant = p_kept.tenant
        AND m.id = p_kept.id;
    RETURN jsonb_build_object(
        'statements', v_statements,
        'goals', v_goals,
        'tags', v_tags,
        'title', p_kept.title IS NULL,
        'metadata', p_kept.metadata = '{}',
        'importance_before', p_kept.importance);
END
$$;

CREATE FUNCTION comind_private.record_gains(p_tenant text, p_repeat uuid, p_gains jsonb) RETURNS void
LANGUAGE sql AS $$
    UPDATE edges e SET gains = p_gains
    WHERE e.tenant = p_tenant
        AND e.from_id = p_repeat
        AND e.relation = 'merged_into'
$$;

-- The repeat is retracted and not deleted, and goes if the kept one is ever erased. The caller holds both rows.
CREATE FUNCTION comind_private.absorb(p_kept comind_private.memories, p_repeat comind_private.memories) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_gains jsonb := take_over(p_kept, p_repeat);
BEGIN
    -- The repeat gets no `superseded_at`, because a merge corrects nothing.
    UPDATE memories m SET retracted = true, valid_until = m.at
    WHERE m.tenant = p_repeat.tenant
        AND m.id = p_repeat.id;
    PERFORM reshelve(p_repeat.tenant, p_repeat.id),
        touch(p_kept.tenant, p_kept.id, 'said again'),
        put_edge(p_repeat, 'derived_from', p_kept, p_details => '{}', p_stated_at => ARRAY[p_repeat.at]),
        put_edge(
            p_repeat, 'merged_into', p_kept,
            p_details => '{"rationale": "it says the same", "attribution": "inferred"}',
            p_stated_at => ARRAY[p_repeat.at]),
        audit(p_kept.tenant, 'merge', p_kept.id, jsonb_build_object('repeat', p_repeat.id));
    PERFORM record_gains(p_repeat.tenant, p_repeat.id, v_gains);
END
$$;
