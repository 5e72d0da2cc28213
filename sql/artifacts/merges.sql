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

-- The repeat is retracted and not deleted, and goes if the kept one is ever erased. The caller holds both rows.
CREATE FUNCTION comind_private.absorb(p_kept comind_private.memories, p_repeat comind_private.memories) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    -- It may have taken another repeat's details since it was read.
    p_kept := memory_by_id(p_kept.tenant, p_kept.id);
    IF p_repeat.fact_key IS NOT NULL
        OR p_repeat.tier NOT IN ('warm', 'cold')
        -- An earlier statement may belong to an earlier interval of the key.
        OR (p_kept.fact_key IS NOT NULL AND p_repeat.at < p_kept.at)
        OR EXISTS (
            SELECT FROM edges e
            WHERE e.tenant = p_repeat.tenant
                AND e.to_id = p_repeat.id)
        OR EXISTS (
            SELECT FROM edges e
            WHERE e.tenant = p_repeat.tenant
                AND e.from_id = p_repeat.id
                AND e.relation <> 'derived_from')
        OR rests_on(p_repeat.tenant, p_id => p_repeat.id, p_ground => p_kept.id)
        OR merge_would_lose(p_kept, p_repeat, ARRAY[p_repeat.id])
    THEN
        RETURN false;
    END IF;

    PERFORM copy_missing_details(p_kept, p_repeat, p_model => NULL, p_vectors => NULL);
    PERFORM put_edge(
        p_kept, 'derived_from', memory_by_id(e.tenant, e.to_id), jsonb_build_object('quote', e.quote), e.stated_at)
    FROM edges e
    WHERE e.tenant = p_repeat.tenant
        AND e.from_id = p_repeat.id;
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
        tags = m.tags || ARRAY(SELECT unnest(p_repeat.tags) EXCEPT SELECT unnest(m.tags))
    WHERE m.tenant = p_kept.tenant
        AND m.id = p_kept.id;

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
    RETURN true;
END
$$;
