-- The conclusions of one context. No index has just those, so this reads the shorter of two: all of the context's
-- memories, or the index entries of all the tenant's conclusions.
CREATE FUNCTION comind_private.conclusions_in(p_tenant text, p_context text, p_tenant_size bigint)
RETURNS SETOF comind_private.memories
LANGUAGE plpgsql STABLE ROWS 50 SET enable_sort = off AS $$
DECLARE
    -- To read a row takes about as long as to pass over this many index entries.
    c_entries_per_row constant integer := 20;
BEGIN
    PERFORM FROM memories m
    WHERE m.tenant = p_tenant
        AND m.context = p_context
    ORDER BY m.at, m.id
    OFFSET p_tenant_size / c_entries_per_row LIMIT 1;
    IF FOUND THEN
        RETURN QUERY
        SELECT * FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context = p_context
            AND m.claim IS NOT NULL
        ORDER BY m.claim;
    ELSE
        RETURN QUERY
        SELECT * FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context = p_context
            AND m.type <> 'OBSERVATION'
        ORDER BY m.at, m.id;
    END IF;
END
$$;

-- A state with a shorter half-life than this is a passing one.
CREATE FUNCTION comind_private.lasting_days() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 365;

CREATE FUNCTION comind_private.has_passed(m comind_private.memories, p_now timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN ((m).half_life_days < lasting_days()
    AND (m).tier NOT IN ('hot', 'canonical')
    AND p_now - (m).last_stated_at > (m).half_life_days * interval '1 day') IS TRUE;

-- What stands in a context whatever is asked, in the order in which it gets room. Neither use nor the time of day
-- bears on that order, so a prompt that starts with it can be cached.
CREATE FUNCTION comind_private.standing_memories(
    p_tenant text, p_context text, p_speaker text, p_now timestamptz, p_limit integer
) RETURNS comind_private.memories[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_facts_per_task constant integer := 3;
    v_tenant_size bigint := (corpus_size(p_tenant)).memories;
    v_contexts text[] := lineage(p_context);
    v_user text := p_speaker;
    v_memory memories;
    v_standing memories[] := '{}';
    v_knows_user boolean := p_speaker IS NOT NULL;
BEGIN
    FOR v_memory IN
        WITH candidates AS (
            SELECT c.* FROM unnest(v_contexts) path, conclusions_in(p_tenant, path, v_tenant_size) c
            WHERE is_sound(c)
            UNION ALL
            SELECT * FROM memories m
            WHERE m.tenant = p_tenant
                AND m.context = ANY (v_contexts)
                AND m.tier = 'hot'
                AND m.type = 'OBSERVATION'
        )
        SELECT c.*
        FROM candidates c
        WHERE c.scratch IS NULL
            AND c.closed_at IS NULL
            AND is_present(c.content, c.expires_at, greatest(p_now, statement_timestamp()))
            AND NOT has_passed(c, p_now)
        ORDER BY c.type <> 'CONSTRAINT',
            CASE c.type WHEN 'TASK' THEN c_facts_per_task ELSE 1 END * row_number() OVER (
                PARTITION BY c.type = 'CONSTRAINT', c.type = 'TASK'
                ORDER BY c.tier = 'hot' DESC,
                    c.importance DESC,
                    coalesce(c.modality, 'actual') = 'actual' DESC,
                    c.tier = 'canonical' DESC,
                    coalesce(c.half_life_days, lasting_days()) DESC,
                    coalesce(c.last_stated_at, c.at) DESC,
                    c.id DESC),
            c.id
    LOOP
        IF NOT v_knows_user THEN
            v_user := own_user(p_tenant, p_context);
            v_knows_user := true;
        END IF;
        IF v_memory.type = 'OBSERVATION' THEN
            CONTINUE WHEN NOT is_own_word(v_memory, p_context, v_user) OR is_pasted(v_memory.content, v_memory.content);
        ELSE
            CONTINUE WHEN NOT has_trusted_sources(p_tenant, v_memory.id, p_context, v_user);
        END IF;
        v_standing := v_standing || v_memory;
        EXIT WHEN cardinality(v_standing) >= p_limit;
    END LOOP;
    RETURN v_standing;
END
$$;
