-- The predicate of the index memories_by_disuse repeats this one. Keep them alike, or the planner cannot use it.
CREATE FUNCTION comind_private.never_goes_cold(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).valid_until IS NULL
    AND (m).closed_at IS NULL
    AND ((m).type IN ('CONSTRAINT', 'TASK') OR (m).fact_key IS NOT NULL);

CREATE FUNCTION comind_private.move_problem(m comind_private.memories, p_tier text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN ((m).tier, p_tier) NOT IN (
            ('warm', 'hot'), ('warm', 'cold'), ('warm', 'canonical'), ('hot', 'warm'), ('hot', 'canonical'),
            ('cold', 'warm'), ('canonical', 'warm'), ('ephemeral', 'warm')
        ) THEN format('a memory cannot move from %s to %s: %s', (m).tier, p_tier, CASE p_tier
            WHEN 'ephemeral' THEN 'only a write with a scratch scope is ephemeral'
            ELSE 'move it to warm first'
        END)
        WHEN p_tier = 'cold' AND never_goes_cold(m) THEN 'constraints, live keyed facts and open tasks never go cold'
        WHEN p_tier IN ('hot', 'canonical') AND (m).valid_until IS NOT NULL
            THEN 'a superseded conclusion cannot be promoted'
        WHEN p_tier = 'canonical' AND (m).type = 'PROCEDURE' AND NOT is_stable(m)
            THEN 'only a stable procedure can be canonical'
        WHEN (m).tier = 'ephemeral' AND (m).type <> 'OBSERVATION'
            THEN 'a scratch conclusion cannot be kept as it is: keep its sources, and conclude it again'
    END
$$;

-- The caller holds the memory's row lock.
CREATE FUNCTION comind_private.move_tier(p_memory comind_private.memories, p_tier text, p_reason text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    PERFORM refuse(move_problem(p_memory, p_tier));
    UPDATE memories m
    SET tier = p_tier,
        is_promoted = false,
        scratch = NULL,
        expires_at = CASE WHEN m.scratch IS NULL THEN m.expires_at END,
        touched_at = v_now
    WHERE m.tenant = p_memory.tenant
        AND m.id = p_memory.id;
    IF p_memory.scratch IS NOT NULL AND p_memory.source_id IS NOT NULL THEN
        p_memory.source_key := source_key(to_jsonb(p_memory) - 'scratch');
        BEGIN
            UPDATE memories m SET source_key = p_memory.source_key
            WHERE m.tenant = p_memory.tenant
                AND m.id = p_memory.id;
        EXCEPTION WHEN unique_violation THEN
            PERFORM refuse('a memory with that source_id exists outside the scratch scope');
        END;
    END IF;
    PERFORM reshelve(p_memory.tenant, p_memory.id);
    PERFORM audit(p_memory.tenant, 'move_tier', p_memory.id,
        jsonb_build_object('from', p_memory.tier, 'to', p_tier, 'reason', p_reason));
END
$$;

-- A memory that is said again, edited or brought back into force counts as just used, and is warmed if it was cold.
CREATE FUNCTION comind_private.touch(p_tenant text, p_id uuid, p_reason text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_memory memories;
BEGIN
    UPDATE memories m SET touched_at = v_now
    WHERE m.tenant = p_tenant
        AND m.id = p_id
    RETURNING * INTO v_memory;
    IF v_memory.tier = 'cold' THEN
        PERFORM move_tier(v_memory, p_tier => 'warm', p_reason => p_reason);
    END IF;
END
$$;

CREATE FUNCTION comind.set_tier(
    tenant text, id uuid, tier text, reason text DEFAULT 'asked by the owner', within text DEFAULT NULL
) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_memory memories;
BEGIN
    PERFORM require_writable(tenant, within, 'memory', id);
    PERFORM refuse(coalesce(choice_problem('tier', tier, tiers()), text_problem('reason', reason, 4096)));
    PERFORM lock_context(tenant, (memory_by_id(tenant, id)).context);
    v_memory := locked_survivor(tenant, id);
    id := v_memory.id;
    IF v_memory.tier <> tier THEN
        PERFORM move_tier(v_memory, p_tier => tier, p_reason => reason);
    ELSIF v_memory.is_promoted THEN
        UPDATE memories m SET is_promoted = false
        WHERE m.tenant = v_memory.tenant
            AND m.id = v_memory.id;
        PERFORM audit(tenant, 'vouch', id);
    END IF;
    RETURN QUERY SELECT * FROM comind.get(tenant, id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_tier IS
    'Moves a memory to another tier, where that move is legal. The id of a merged conclusion stands for its survivor.';
