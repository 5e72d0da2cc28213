-- A conclusion's words in order, without those that never change what it says. A past tense keeps its mark.
CREATE FUNCTION comind_private.gist(p_content text) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT CASE WHEN word ~ '^[a-z]+$' THEN coalesce((ts_lexize('english_stem', word))[1], word) ELSE word END
            || CASE WHEN word ~ '...ed$' THEN '-ed' ELSE '' END
        FROM regexp_split_to_table(
            regexp_replace(translate(fold(p_content), '’', '''') COLLATE "C", 'n''t\M|\m(never|no longer)\M', ' not', 'g'), '[.,;:!"]*(\s+|$)'
        ) WITH ORDINALITY w (word, place)
        WHERE word <> ALL ('{"",an,the,is,are,am,do,does,that,really,very,just,also,still,currently,now}')
            AND (word <> 'a' OR p_content COLLATE "C" !~ '. A\M')
        ORDER BY place)
$$;

CREATE FUNCTION comind_private.contradiction(p_one text[], p_other text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- What a subject has only one of at a time.
    c_single constant text := '^(.+ (live in|work at|work for|base[^ ]* in|born in|marri[^ ]* to)) .';
    v_one text := array_to_string(p_one, ' ');
    v_other text := array_to_string(p_other, ' ');
BEGIN
    RETURN CASE
        WHEN v_one = v_other THEN NULL
        WHEN array_remove(p_one, 'not') = array_remove(p_other, 'not') THEN 'one denies what the other affirms'
        -- Only the last number: "room 1 has 4 chairs" says nothing against "room 2 has 6".
        WHEN regexp_replace(v_one, '\d[\d.,:]*( \D+)?$', '#\1') = regexp_replace(v_other, '\d[\d.,:]*( \D+)?$', '#\1')
            AND v_one ~ '^\S+( \S+)+ \D?\d[\d.,:]*( \S+)?$' AND v_one !~ '-ed\M' THEN 'they give different numbers'
        WHEN substring(v_one FROM c_single) = substring(v_other FROM c_single) AND NOT (p_one @> p_other OR p_one <@ p_other)
            THEN 'they give different values for one matter'
    END;
END
$$;

CREATE FUNCTION comind_private.is_in_force(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).type NOT IN ('OBSERVATION', 'SUMMARY', 'PROCEDURE') AND (m).valid_until IS NULL AND (m).closed_at IS NULL
    AND (m).scratch IS NULL AND NOT (m).stale;

-- The conclusions of its own context and type that share most with it.
CREATE FUNCTION comind_private.akin(p_new comind_private.memories, w comind_private.weights) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most constant integer := 60;
    v_scope scope := scope_of(p_new.tenant, ARRAY[p_new.context], NULL, '{}', NULL, statement_timestamp(), true, w.exact_below::bigint);
BEGIN
    RETURN QUERY
    SELECT m.id
    FROM unnest(by_words(v_scope, weighed_terms(v_scope, p_new.terms, w), c_most, w)) found,
        LATERAL (SELECT * FROM memories m WHERE m.tenant = p_new.tenant AND m.key = found.key AND is_in_force(m) OFFSET 0) m
    WHERE m.context = p_new.context AND m.type = p_new.type AND m.id <> p_new.id
    ORDER BY m.id;
END
$$;

-- The repeat is retracted and not deleted, and goes if the kept one is ever erased.
CREATE FUNCTION comind_private.absorb(p_kept comind_private.memories, p_repeat comind_private.memories) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF p_repeat.fact_key IS NOT NULL OR p_repeat.tier NOT IN ('warm', 'cold')
        -- An earlier statement may belong to an earlier interval of the key.
        OR p_kept.fact_key IS NOT NULL AND p_repeat.at < p_kept.at
        OR EXISTS (SELECT FROM edges e WHERE e.tenant = p_repeat.tenant AND e.to_id = p_repeat.id)
        OR EXISTS (SELECT FROM edges e WHERE e.tenant = p_repeat.tenant AND e.from_id = p_repeat.id AND e.relation <> 'derived_from')
        OR rests_on(p_repeat.tenant, p_repeat.id, p_kept.id)
    THEN
        RETURN false;
    END IF;
    PERFORM put_edge(p_kept, 'derived_from', memory_by_id(e.tenant, e.to_id), jsonb_build_object('quote', e.quote), e.stated_at)
    FROM edges e WHERE e.tenant = p_repeat.tenant AND e.from_id = p_repeat.id;
    INSERT INTO goal_links
    SELECT l.tenant, p_kept.id, l.goal_id, l.strength, l.rationale FROM goal_links l WHERE l.tenant = p_repeat.tenant AND l.memory_id = p_repeat.id
    ON CONFLICT DO NOTHING;
    UPDATE memories m
    SET at = least(m.at, p_repeat.at), last_stated_at = greatest(m.last_stated_at, p_repeat.last_stated_at),
        importance = greatest(m.importance, p_repeat.importance), tags = m.tags || ARRAY(SELECT unnest(p_repeat.tags) EXCEPT SELECT unnest(m.tags))
    WHERE m.tenant = p_kept.tenant AND m.id = p_kept.id;
    UPDATE memories m SET retracted = true WHERE m.tenant = p_repeat.tenant AND m.id = p_repeat.id;
    PERFORM set_valid_until(p_repeat.tenant, p_repeat.id, p_repeat.at), touch(p_kept.tenant, p_kept.id, 'said again'),
        put_edge(p_repeat, 'derived_from', p_kept, '{"rationale": "merged into it, as it says the same"}', ARRAY[p_repeat.at]),
        audit(p_kept.tenant, 'merge', p_kept.id, jsonb_build_object('repeat', p_repeat.id));
    RETURN true;
END
$$;

CREATE FUNCTION comind_private.is_contradicted(m comind_private.memories) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM (
            SELECT e.to_id FROM edges e WHERE e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'contradicts'
            UNION ALL SELECT e.from_id FROM edges e WHERE e.tenant = m.tenant AND e.to_id = m.id AND e.relation = 'contradicts'
        ) other (id) WHERE (memory_by_id(m.tenant, other.id)).valid_until IS NULL)
$$;

-- Makes canonical what has earned it, and takes back only what it gave. Says whether it promoted.
CREATE FUNCTION comind_private.promote_if(p_memory comind_private.memories, p_has_earned boolean, p_reason text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF p_has_earned AND p_memory.tier = 'warm' THEN
        PERFORM move_tier(p_memory, 'canonical', p_reason);
        UPDATE memories m SET is_promoted = true WHERE m.tenant = p_memory.tenant AND m.id = p_memory.id;
        RETURN true;
    ELSIF NOT p_has_earned AND p_memory.is_promoted THEN
        PERFORM move_tier(p_memory, 'warm', 'no longer ' || p_reason);
    END IF;
    RETURN false;
END
$$;

-- Said on three occasions, by others than the agent, and contradicted by nothing.
CREATE FUNCTION comind_private.review_standing(p_tenant text, p_id uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_occasions constant integer := 3;
    v memories := locked_memory(p_tenant, p_id);
BEGIN
    RETURN promote_if(v, v.type IN ('FACT', 'DECISION', 'CONSTRAINT') AND is_in_force(v) AND NOT is_contradicted(v) AND c_occasions <= (
        SELECT count(DISTINCT coalesce(s.thread, '') || ' ' || utc_day(s.at))
        FROM edges e, memory_by_id(e.tenant, e.to_id) s
        WHERE e.tenant = p_tenant AND e.from_id = p_id AND e.relation = 'derived_from'
            AND s.type = 'OBSERVATION' AND s.role IS DISTINCT FROM 'assistant'), 'corroborated');
END
$$;

CREATE FUNCTION comind_private.reconcile(
    p_tenant text, p_id uuid, w comind_private.weights, OUT merged integer, OUT contradictions integer, OUT promoted integer
)
LANGUAGE plpgsql AS $$
DECLARE
    v_new memories := locked_memory(p_tenant, p_id);
    v_gist text[] := gist(v_new.content);
    v_id uuid;
    v_other memories;
    v_why text;
BEGIN
    SELECT 0, 0, 0 INTO merged, contradictions, promoted;
    FOR v_id IN SELECT * FROM akin(v_new, w) WHERE is_in_force(v_new) LOOP
        v_other := locked_memory(p_tenant, v_id);
        IF gist(v_other.content) = v_gist THEN
            IF v_other.id < v_new.id OR v_other.fact_key IS NOT NULL THEN
                IF absorb(v_other, v_new) THEN
                    merged := merged + 1;
                    p_id := v_other.id;
                    EXIT;
                END IF;
            END IF;
            merged := merged + absorb(v_new, v_other)::integer;
            CONTINUE;
        END IF;
        v_why := contradiction(v_gist, gist(v_other.content));
        IF v_why IS NOT NULL AND NOT EXISTS (
            SELECT FROM edges e WHERE e.tenant = p_tenant AND e.relation = 'contradicts' AND e.from_id IN (v_new.id, v_id) AND e.to_id IN (v_new.id, v_id)
        ) THEN
            PERFORM comind.link(p_tenant, v_new.id, 'contradicts', v_id, rationale => v_why, attribution => 'inferred');
            PERFORM review_standing(p_tenant, v_id);
            contradictions := contradictions + 1;
        END IF;
    END LOOP;
    promoted := review_standing(p_tenant, p_id)::integer;
END
$$;

-- Runs of one thread, or of a context's loose notes. A turn has criticised and will summarise its own messages.
CREATE FUNCTION comind_private.form_episodes(p_tenant text, p_ids uuid[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_most constant integer := 20;
    c_least_to_summarise constant integer := 8;
    v_now timestamptz := clock_timestamp();
    v_formed integer;
BEGIN
    WITH numbered AS (
        SELECT m.id, m.context, m.thread, m.at,
            (row_number() OVER (PARTITION BY m.context, m.thread ORDER BY m.at, m.id) - 1) / c_most AS part
        FROM memories m
        WHERE m.tenant = p_tenant AND m.id = ANY (p_ids) AND m.type = 'OBSERVATION' AND m.role IS DISTINCT FROM 'tool'
            AND NOT EXISTS (
                SELECT FROM turn_memories h JOIN turns t ON t.tenant = h.tenant AND t.id = h.turn_id
                WHERE h.tenant = p_tenant AND h.memory_id = m.id AND m.id IN (t.input_id, t.response_id) OFFSET 0)
    ),
    grouped AS (
        SELECT array_agg(n.id ORDER BY n.at, n.id) AS ids, n.thread IS NOT NULL AND count(*) >= c_least_to_summarise AS is_long
        FROM numbered n GROUP BY n.context, n.thread, n.part
    )
    INSERT INTO episodes (tenant, id, job, memory_ids)
    SELECT p_tenant, ordered_id(v_now, row_number() OVER (ORDER BY g.ids[1])), job, g.ids
    FROM grouped g, unnest('{summarise,distil}'::text[]) job WHERE job = 'distil' OR g.is_long;
    GET DIAGNOSTICS v_formed = ROW_COUNT;
    RETURN v_formed;
END
$$;

CREATE FUNCTION comind.consolidate(
    tenant text, "limit" integer DEFAULT 200,
    OUT memories integer, OUT merged bigint, OUT contradictions bigint, OUT promoted bigint, OUT episodes integer
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    w weights := profile_weights(tenant, 'default');
    v_ids uuid[];
BEGIN
    PERFORM lock_tenant(tenant);
    v_ids := ARRAY(
        SELECT u.memory_id FROM unconsolidated u WHERE u.tenant = consolidate.tenant ORDER BY u.memory_id LIMIT "limit" FOR UPDATE SKIP LOCKED);
    DELETE FROM unconsolidated u WHERE u.tenant = consolidate.tenant AND u.memory_id = ANY (v_ids);
    memories := cardinality(v_ids);
    SELECT coalesce(sum(r.merged), 0), coalesce(sum(r.contradictions), 0), coalesce(sum(r.promoted), 0) INTO merged, contradictions, promoted
    FROM (
        SELECT m.id, lock_context(m.tenant, m.context) FROM comind_private.memories m
        WHERE m.tenant = consolidate.tenant AND m.id = ANY (v_ids) AND is_in_force(m) ORDER BY m.context, m.id OFFSET 0
    ) m, reconcile(consolidate.tenant, m.id, w) r;
    episodes := form_episodes(tenant, v_ids);
    IF memories > 0 THEN
        PERFORM audit(tenant, 'consolidate', NULL, jsonb_build_object(
            'memories', memories, 'merged', merged, 'contradictions', contradictions, 'promoted', promoted, 'episodes', episodes));
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.consolidate IS 'Takes the oldest new memories: merges repeated conclusions, flags contradictions, promotes what is corroborated, and queues observations to be summarised and distilled.';
