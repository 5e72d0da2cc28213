CREATE FUNCTION comind_private.is_in_force(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).type NOT IN ('OBSERVATION', 'SUMMARY', 'PROCEDURE') AND (m).valid_until IS NULL AND (m).closed_at IS NULL
    AND (m).expires_at IS NULL AND NOT (m).stale;

-- The conclusions in the same context, and of the same type, whose words best match those of p_new.
CREATE FUNCTION comind_private.akin(p_new comind_private.memories, w comind_private.weights)
RETURNS SETOF comind_private.memories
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
    SELECT m.*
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
CREATE FUNCTION comind_private.is_corroborated(m comind_private.memories) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_occasions constant integer := 3;
    -- What is canonical never fades, so a passing state does not qualify, however often it is said.
    c_lasting_days constant integer := lasting_days();
BEGIN
    RETURN m.type IN ('FACT', 'DECISION', 'CONSTRAINT')
        AND is_in_force(m)
        AND m.doubt IS NULL
        AND coalesce(m.half_life_days, c_lasting_days) >= c_lasting_days
        AND c_occasions <= (
            SELECT count(DISTINCT coalesce(s.thread, '') || ' ' || utc_day(s.at))
            FROM edges e, memory_by_id(e.tenant, e.to_id) s
            WHERE e.tenant = m.tenant
                AND e.from_id = m.id
                AND e.relation = 'derived_from'
                AND s.type = 'OBSERVATION'
                AND s.role IS DISTINCT FROM 'assistant')
        AND NOT is_contradicted(m);
END
$$;

-- Returns whether it promoted.
CREATE FUNCTION comind_private.review_standing(p_tenant text, p_id uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v memories := locked_for_job(p_tenant, p_id);
BEGIN
    RETURN promote_if(v, p_has_earned => is_corroborated(v), p_reason => 'corroborated');
END
$$;

-- A change that a comparison calls for: to `merge` the other into the memory, to `flag` the two as contradicting,
-- or to `review` the memory's standing. The versions are those that were compared.
CREATE TYPE comind_private.proposed_change AS (
    action text, id uuid, version integer, other_id uuid, other_version integer, rationale text
);

-- What a conclusion is compared by. It costs more to work out than to compare, so a batch does that once for each.
CREATE TYPE comind_private.comparable AS (outline text, gist text[]);

CREATE FUNCTION comind_private.are_flagged(p_tenant text, p_one uuid, p_other uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM edges e
        WHERE e.tenant = p_tenant
            AND e.relation = 'contradicts'
            AND e.from_id IN (p_one, p_other)
            AND e.to_id IN (p_one, p_other));
END
$$;

-- The change that two conclusions in force call for, or NULL. Of two repeats, the keyed or else the older is kept.
CREATE FUNCTION comind_private.change_for_pair(
    p_new comind_private.memories, p_new_text comind_private.comparable,
    p_other comind_private.memories, p_other_text comind_private.comparable
) RETURNS comind_private.proposed_change
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_why text;
BEGIN
    IF p_new_text.outline = p_other_text.outline AND is_repeat(p_new, p_other) THEN
        IF (p_other.id < p_new.id OR p_other.fact_key IS NOT NULL) AND can_absorb(p_other, p_repeat => p_new) THEN
            RETURN ('merge', p_other.id, p_other.version, p_new.id, p_new.version, NULL)::proposed_change;
        ELSIF can_absorb(p_new, p_repeat => p_other) THEN
            RETURN ('merge', p_new.id, p_new.version, p_other.id, p_other.version, NULL)::proposed_change;
        END IF;
        RETURN NULL;
    END IF;
    v_why := contradiction(p_new.content, p_new_text.gist, p_other.content, p_other_text.gist);
    IF v_why IS NOT NULL
        AND NOT are_flagged(p_new.tenant, p_new.id, p_other.id)
        AND NOT is_of_other_speakers(p_new, ARRAY[p_other.id])
    THEN
        RETURN ('flag', p_new.id, p_new.version, p_other.id, p_other.version, v_why)::proposed_change;
    END IF;
    RETURN NULL;
END
$$;

-- Compares each conclusion with those akin to it, and stops once it has found p_most changes. `compared` counts the
-- conclusions that it finished. This is the slow part of consolidation, so it only reads, and takes no lock.
CREATE FUNCTION comind_private.propose_changes(
    p_conclusions comind_private.memories[], p_most integer, w comind_private.weights,
    OUT changes comind_private.proposed_change[], OUT compared integer
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_known_ids uuid[] := '{}';
    v_known_texts comparable[] := '{}';
    v_new memories;
    v_new_text comparable;
    v_other memories;
    v_place integer;
    v_change proposed_change;
BEGIN
    changes := '{}';
    compared := 0;
    FOREACH v_new IN ARRAY p_conclusions LOOP
        v_new_text := (outline(v_new.content), gist(v_new.content));
        FOR v_other IN SELECT * FROM akin(v_new, w) LOOP
            IF cardinality(changes) >= p_most THEN
                RETURN;
            END IF;
            v_place := array_position(v_known_ids, v_other.id);
            IF v_place IS NULL THEN
                v_place := cardinality(v_known_ids) + 1;
                v_known_ids[v_place] := v_other.id;
                v_known_texts[v_place] := (outline(v_other.content), gist(v_other.content));
            END IF;
            v_change := change_for_pair(v_new, v_new_text, v_other, v_known_texts[v_place]);
            IF v_change.action IS NOT NULL THEN
                changes := changes || v_change;
            END IF;
        END LOOP;
        IF (CASE WHEN is_corroborated(v_new) THEN v_new.tier = 'warm' ELSE v_new.is_promoted END) THEN
            changes := changes || ('review', v_new.id, v_new.version, v_new.id, v_new.version, NULL)::proposed_change;
        END IF;
        compared := compared + 1;
        EXIT WHEN cardinality(changes) >= p_most;
    END LOOP;
END
$$;

-- Makes the change, unless a conclusion has been erased, edited or replaced since it was compared. The caller holds
-- the context's lock.
CREATE FUNCTION comind_private.apply_change(
    p_tenant text, c comind_private.proposed_change,
    OUT merged boolean, OUT flagged boolean, OUT promoted boolean
)
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories;
    v_other memories;
BEGIN
    IF EXISTS (
        SELECT FROM (VALUES (c.id, c.version), (c.other_id, c.other_version)) compared (id, version)
        WHERE (
            SELECT m.version = compared.version AND is_in_force(ROW(m.*))
            FROM memories m
            WHERE m.tenant = p_tenant
                AND m.id = compared.id) IS NOT TRUE)
    THEN
        RETURN;
    END IF;
    v_memory := locked_for_job(p_tenant, c.id);
    v_other := locked_for_job(p_tenant, c.other_id);
    merged := c.action = 'merge' AND can_absorb(v_memory, p_repeat => v_other);
    flagged := c.action = 'flag' AND NOT are_flagged(p_tenant, c.id, c.other_id);
    IF merged THEN
        PERFORM absorb(v_memory, p_repeat => v_other);
    ELSIF flagged THEN
        PERFORM comind.link(
            p_tenant,
            from_id => c.id,
            relation => 'contradicts',
            to_id => c.other_id,
            rationale => c.rationale,
            attribution => 'inferred');
        PERFORM review_standing(p_tenant, c.other_id);
    END IF;
    promoted := review_standing(p_tenant, c.id);
END
$$;
