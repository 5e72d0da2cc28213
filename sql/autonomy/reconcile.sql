CREATE FUNCTION comind_private.is_in_force(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).type NOT IN ('OBSERVATION', 'SUMMARY', 'PROCEDURE') AND (m).valid_until IS NULL AND (m).closed_at IS NULL
    AND (m).scratch IS NULL AND NOT (m).stale;

-- The conclusions in the same context, and of the same type, whose words best match those of p_new.
CREATE FUNCTION comind_private.akin(p_new comind_private.memories, w comind_private.weights) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most constant integer := 60;
    v_scope scope := scope_of(
        p_new.tenant,
        p_contexts => ARRAY[p_new.context],
        p_filter => NULL,
        p_exclude => '{}',
        p_scratch => NULL,
        p_now => statement_timestamp(),
        p_with_cold => true,
        p_exact_below => w.exact_below::bigint);
BEGIN
    RETURN QUERY
    SELECT m.id
    FROM unnest(by_words(v_scope, weighed_terms(v_scope, p_new.terms, w), c_most, w)) found,
        LATERAL (
            SELECT * FROM memories m
            WHERE m.tenant = p_new.tenant
                AND m.key = found.key
                AND is_in_force(ROW(m.*))
            OFFSET 0) m
    WHERE m.context = p_new.context
        AND m.type = p_new.type
        AND m.id <> p_new.id
    ORDER BY m.id;
END
$$;

CREATE FUNCTION comind_private.is_contradicted(m comind_private.memories) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM (
            SELECT e.to_id FROM edges e
            WHERE e.tenant = m.tenant
                AND e.from_id = m.id
                AND e.relation = 'contradicts'
            UNION ALL
            SELECT e.from_id FROM edges e
            WHERE e.tenant = m.tenant
                AND e.to_id = m.id
                AND e.relation = 'contradicts'
        ) other (id)
        WHERE (memory_by_id(m.tenant, other.id)).valid_until IS NULL)
$$;

-- Makes a warm memory canonical if it has earned that, and demotes one that no longer has. It never demotes a memory
-- that the owner made canonical. Returns whether it promoted.
CREATE FUNCTION comind_private.promote_if(p_memory comind_private.memories, p_has_earned boolean, p_reason text)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF p_has_earned AND p_memory.tier = 'warm' THEN
        PERFORM move_tier(p_memory, p_tier => 'canonical', p_reason => p_reason);
        UPDATE memories m SET is_promoted = true
        WHERE m.tenant = p_memory.tenant
            AND m.id = p_memory.id;
        RETURN true;
    ELSIF NOT p_has_earned AND p_memory.is_promoted THEN
        PERFORM move_tier(p_memory, p_tier => 'warm', p_reason => 'no longer ' || p_reason);
    END IF;
    RETURN false;
END
$$;

-- A conclusion earns promotion once someone other than the agent has said it on three occasions, and nothing
-- contradicts it. An occasion is one thread on one day.
CREATE FUNCTION comind_private.review_standing(p_tenant text, p_id uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_occasions constant integer := 3;
    v memories := locked_for_job(p_tenant, p_id);
BEGIN
    RETURN promote_if(
        v,
        p_has_earned => v.type IN ('FACT', 'DECISION', 'CONSTRAINT')
            AND is_in_force(v)
            AND NOT is_contradicted(v)
            AND c_occasions <= (
                SELECT count(DISTINCT coalesce(s.thread, '') || ' ' || utc_day(s.at))
                FROM edges e, memory_by_id(e.tenant, e.to_id) s
                WHERE e.tenant = p_tenant
                    AND e.from_id = p_id
                    AND e.relation = 'derived_from'
                    AND s.type = 'OBSERVATION'
                    AND s.role IS DISTINCT FROM 'assistant'),
        p_reason => 'corroborated');
END
$$;

CREATE FUNCTION comind_private.reconcile(
    p_tenant text,
    p_id uuid,
    w comind_private.weights,
    OUT merged integer,
    OUT contradictions integer,
    OUT promoted integer
)
LANGUAGE plpgsql AS $$
DECLARE
    v_new memories := locked_for_job(p_tenant, p_id);
    v_gist text[] := gist(v_new.content);
    v_id uuid;
    v_other memories;
    v_other_gist text[];
    v_why text;
BEGIN
    SELECT 0, 0, 0 INTO merged, contradictions, promoted;
    FOR v_id IN SELECT * FROM akin(v_new, w) WHERE is_in_force(v_new) LOOP
        v_other := memory_by_id(p_tenant, v_id);
        v_other_gist := gist(v_other.content);
        IF v_other_gist = v_gist THEN
            v_other := locked_for_job(p_tenant, v_id);
            IF v_other.id < v_new.id OR v_other.fact_key IS NOT NULL THEN
                IF absorb(p_kept => v_other, p_repeat => v_new) THEN
                    merged := merged + 1;
                    p_id := v_other.id;
                    EXIT;
                END IF;
            END IF;
            merged := merged + absorb(p_kept => v_new, p_repeat => v_other)::integer;
            CONTINUE;
        END IF;
        v_why := contradiction(v_new.content, v_gist, v_other.content, v_other_gist);
        IF v_why IS NOT NULL
            AND NOT is_of_other_speakers(v_new, ARRAY[v_id])
            AND NOT EXISTS (
                SELECT FROM edges e
                WHERE e.tenant = p_tenant
                    AND e.relation = 'contradicts'
                    AND e.from_id IN (v_new.id, v_id)
                    AND e.to_id IN (v_new.id, v_id))
        THEN
            PERFORM comind.link(
                p_tenant,
                from_id => v_new.id,
                relation => 'contradicts',
                to_id => v_id,
                rationale => v_why,
                attribution => 'inferred');
            PERFORM review_standing(p_tenant, v_id);
            contradictions := contradictions + 1;
        END IF;
    END LOOP;
    promoted := review_standing(p_tenant, p_id)::integer;
END
$$;
