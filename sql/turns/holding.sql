-- Which turns hold which memories. Those that a finished turn's prompt showed are in its packs, and the few others in
-- turn_memories. Read both through the first two functions.

CREATE FUNCTION comind_private.held_by_turn(p_tenant text, p_turn uuid) RETURNS SETOF comind_private.turn_memories
LANGUAGE plpgsql STABLE ROWS 50 AS $$
BEGIN
    RETURN QUERY
    SELECT h.tenant, h.turn_id, h.memory_id, bool_or(h.was_shown), bool_or(h.was_written)
    FROM (
        SELECT h.* FROM turn_memories h
        WHERE h.tenant = p_tenant
            AND h.turn_id = p_turn
        UNION ALL
        SELECT p.tenant, p.turn_id, shown, true, false
        FROM candidate_packs p, unnest(p.memory_ids) shown
        WHERE p.tenant = p_tenant
            AND p.turn_id = p_turn
            AND (p.group_id IS NOT NULL) IS TRUE) h
    GROUP BY h.tenant, h.turn_id, h.memory_id;
END
$$;

CREATE FUNCTION comind_private.holders_of(p_tenant text, p_ids uuid[]) RETURNS SETOF comind_private.turn_memories
LANGUAGE plpgsql STABLE ROWS 20 SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT h.tenant, h.turn_id, h.memory_id, bool_or(h.was_shown), bool_or(h.was_written)
    FROM unnest(p_ids) held,
        LATERAL (
            SELECT h.* FROM turn_memories h
            WHERE h.tenant = p_tenant
                AND h.memory_id = held
            UNION ALL
            SELECT g.tenant, p.turn_id, g.memory_id, true, false
            FROM group_memories g,
                LATERAL (
                    SELECT p.turn_id FROM candidate_packs p
                    WHERE p.tenant = p_tenant
                        AND p.group_id = g.group_id
                        AND held = ANY (p.memory_ids)
                    OFFSET 0) p
            WHERE g.tenant = p_tenant
                AND g.memory_id = held
            OFFSET 0) h
    GROUP BY h.tenant, h.turn_id, h.memory_id;
END
$$;

-- Puts a turn in a recent group of its context, or in a new one, and lists there what it showed. It holds the group
-- until it commits, and other turns pass over a group that is held, so that none waits.
CREATE FUNCTION comind_private.join_group(p_turn comind_private.turns, p_shown uuid[]) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    -- A larger group stores less, and an erasure reads more packs that do not hold its memory.
    c_most_turns constant integer := 32;
    c_groups_tried constant integer := 8;
    v_id uuid;
BEGIN
    -- With an older snapshot, locking a group that has been joined since would fail.
    IF sees_latest_commits() THEN
        SELECT g.id INTO v_id FROM turn_groups g
        WHERE g.tenant = p_turn.tenant
            AND g.id = ANY (ARRAY(
                SELECT r.id FROM turn_groups r
                WHERE r.tenant = p_turn.tenant
                    AND r.context BETWEEN p_turn.context AND p_turn.context
                ORDER BY r.context DESC, r.id DESC LIMIT c_groups_tried))
            AND g.turns < c_most_turns
        LIMIT 1
        FOR NO KEY UPDATE SKIP LOCKED;
    END IF;
    IF v_id IS NULL THEN
        v_id := ordered_id(clock_timestamp());
        INSERT INTO turn_groups (tenant, id, context, turns) VALUES (p_turn.tenant, v_id, p_turn.context, 1);
    ELSE
        UPDATE turn_groups g SET turns = g.turns + 1
        WHERE g.tenant = p_turn.tenant
            AND g.id = v_id;
    END IF;
    INSERT INTO group_memories (tenant, memory_id, group_id)
    SELECT p_turn.tenant, shown, v_id FROM unnest(p_shown) shown
    ON CONFLICT DO NOTHING;
    RETURN v_id;
END
$$;

-- The memories have gone, or lost their text. The packs keep their ids, as figures.
CREATE FUNCTION comind_private.release_from_turns(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM turn_memories h
    WHERE h.tenant = p_tenant
        AND h.memory_id = ANY (p_ids);
    DELETE FROM group_memories g
    WHERE g.tenant = p_tenant
        AND g.memory_id = ANY (p_ids);
END
$$;

-- Of the context, or with p_descendants of those below it too. A group that is held is about to gain a turn.
CREATE FUNCTION comind_private.delete_empty_groups(p_tenant text, p_context text, p_descendants boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_last text := CASE WHEN p_descendants THEN end_of_subtree(p_context) ELSE p_context END;
    v_empty uuid[] := ARRAY(
        SELECT g.id FROM turn_groups g
        WHERE g.tenant = p_tenant
            AND g.context BETWEEN p_context AND v_last
            AND is_within(g.context, p_context)
            AND NOT EXISTS (SELECT FROM candidate_packs p WHERE p.tenant = p_tenant AND p.group_id = g.id OFFSET 0)
        FOR UPDATE SKIP LOCKED);
BEGIN
    -- A turn may have joined one just before it was locked.
    DELETE FROM turn_groups g
    WHERE g.tenant = p_tenant
        AND g.id = ANY (v_empty)
        AND NOT EXISTS (SELECT FROM candidate_packs p WHERE p.tenant = p_tenant AND p.group_id = g.id OFFSET 0);
END
$$;
