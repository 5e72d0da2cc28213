-- A conclusion holds from `at` until `valid_until`. Intervals are changed only beside a newcomer and
-- never recomputed, so the gap that an erased fact leaves stays a gap.
CREATE FUNCTION comind_private.set_valid_until(p_tenant text, p_id uuid, p_until timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    UPDATE memories m SET valid_until = p_until, superseded_at = CASE WHEN p_until IS NOT NULL THEN v_now END
    WHERE m.tenant = p_tenant
        AND m.id = p_id;
    IF p_until IS NULL THEN
        PERFORM touch(p_tenant, p_id, 'in force again');
    END IF;
    PERFORM reshelve(p_tenant, p_id), audit(p_tenant, 'set_valid_until', p_id, jsonb_build_object('until', p_until));
END
$$;

CREATE FUNCTION comind_private.same_key(m comind_private.memories) RETURNS SETOF comind_private.memories
LANGUAGE sql STABLE ROWS 3 AS $$
    SELECT * FROM memories k
    WHERE k.tenant = m.tenant
        AND k.context = m.context
        AND k.fact_key = m.fact_key
        AND k.scratch IS NOT DISTINCT FROM m.scratch
        AND NOT k.retracted
$$;

-- With a NULL time, this asks whether the conclusion is the latest.
CREATE FUNCTION comind_private.holds_at(m comind_private.memories, p_time timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_time IS NULL THEN (m).valid_until IS NULL
    ELSE (m).at <= p_time AND ((m).valid_until IS NULL OR (m).valid_until > p_time) END;

-- The version of a conclusion's key that holds at a time, or NULL. Intervals do not overlap, so it is the latest
-- to have begun, apart from those that ended as they began.
CREATE FUNCTION comind_private.version_at(m comind_private.memories, p_time timestamptz) RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT k
        FROM (
            SELECT k FROM same_key(m) k
            WHERE k.at <= coalesce(p_time, 'infinity')
                AND k.valid_until IS DISTINCT FROM k.at
            ORDER BY k.at DESC
            LIMIT 1
        ) latest
        WHERE holds_at(k, p_time));
END
$$;

-- What holds in place of a conclusion that does not. All NULL if nothing does.
CREATE FUNCTION comind_private.replacement(p_old comind_private.memories, p_time timestamptz)
RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_found memories := p_old;
BEGIN
    WHILE v_found.id IS NOT NULL AND NOT holds_at(v_found, p_time) LOOP
        v_found := coalesce(
            version_at(v_found, p_time),
            (
                SELECT memory_by_id(e.tenant, e.from_id)
                FROM edges e
                WHERE e.tenant = v_found.tenant
                    AND e.to_id = v_found.id
                    AND e.relation = 'supersedes'
                LIMIT 1
            ));
    END LOOP;
    RETURN v_found;
END
$$;

-- Puts p_newer right after p_older: whatever superseded the older now supersedes the newer.
CREATE FUNCTION comind_private.chain_after(p_older comind_private.memories, p_newer comind_private.memories)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE edges e SET to_id = p_newer.id
    WHERE e.tenant = p_older.tenant
        AND e.to_id = p_older.id
        AND e.relation = 'supersedes'
        AND e.from_id <> p_newer.id;
    PERFORM put_edge(p_newer, 'supersedes', p_older, '{}');
END
$$;

-- A fact that was stated again after p_time, where another now comes between: the later statements
-- become a fact of their own. Returns it, or all NULL if there were none.
CREATE FUNCTION comind_private.split_after(p_fact comind_private.memories, p_time timestamptz)
RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant text := p_fact.tenant;
    v_later memories := p_fact;
    v_edge edges;
    v_kept timestamptz[];
BEGIN
    SELECT min(stated), (array_agg(e.to_id))[1] INTO v_later.at, v_later.first_source
    FROM edges e, unnest(e.stated_at) stated
    WHERE e.tenant = v_tenant
        AND e.from_id = p_fact.id
        AND e.relation = 'derived_from'
        AND stated > p_time;
    IF v_later.at IS NULL THEN
        RETURN NULL;
    END IF;
    -- Edges are about to be copied, and their other ends may lie in other contexts than the one that is locked.
    PERFORM hold_memories(v_tenant, ARRAY(
        SELECT e.to_id FROM edges e WHERE e.tenant = v_tenant AND e.from_id = p_fact.id
        UNION
        SELECT e.from_id FROM edges e WHERE e.tenant = v_tenant AND e.to_id = p_fact.id));
    v_later.id := ordered_id(clock_timestamp());
    PERFORM set_valid_until(v_tenant, p_fact.id, v_later.at);
    PERFORM insert_memories(v_tenant, ARRAY[v_later], (settings_of(v_tenant)).model, vectors_of(p_fact));
    PERFORM chain_after(p_older => p_fact, p_newer => v_later);
    INSERT INTO goal_links (tenant, memory_id, goal_id, strength, rationale)
    SELECT v_tenant, v_later.id, l.goal_id, l.strength, l.rationale
    FROM goal_links l
    WHERE l.tenant = v_tenant
        AND l.memory_id = p_fact.id;

    -- What was derived from the fact after those statements had joined it rests on both parts.
    INSERT INTO edges (tenant, from_id, relation, to_id, weight, attribution, rationale, quote, stated_at, recorded_at)
    SELECT v_tenant, d.from_id, d.relation, v_later.id, d.weight, d.attribution, d.rationale, d.quote, d.stated_at,
        d.recorded_at
    FROM edges d
    WHERE d.tenant = v_tenant
        AND d.to_id = p_fact.id
        AND d.relation = 'derived_from'
        AND d.recorded_at >= (
            SELECT min(e.recorded_at)
            FROM edges e
            WHERE e.tenant = v_tenant
                AND e.from_id = p_fact.id
                AND e.relation = 'derived_from'
                AND p_time < ANY (e.stated_at));

    UPDATE edges e SET to_id = v_later.id
    WHERE e.tenant = v_tenant
        AND e.to_id = p_fact.id
        AND e.relation = 'merged_into'
        AND p_time < ALL (e.stated_at);

    -- Each source's later statements move to the later fact.
    FOR v_edge IN
        SELECT *
        FROM edges e
        WHERE e.tenant = v_tenant
            AND e.from_id = p_fact.id
            AND e.relation = 'derived_from'
            AND p_time < ANY (e.stated_at)
    LOOP
        v_kept := ARRAY(SELECT stated FROM unnest(v_edge.stated_at) stated WHERE stated <= p_time);
        UPDATE edges e SET stated_at = v_kept
        WHERE e.tenant = v_tenant
            AND e.from_id = p_fact.id
            AND e.relation = 'derived_from'
            AND e.to_id = v_edge.to_id;
        v_edge.from_id := v_later.id;
        v_edge.stated_at := v_edge.stated_at[cardinality(v_kept) + 1:];
        INSERT INTO edges SELECT v_edge.*;
    END LOOP;
    DELETE FROM edges e
    WHERE e.tenant = v_tenant
        AND e.from_id = p_fact.id
        AND e.relation = 'derived_from'
        AND e.stated_at = '{}';
    UPDATE memories m SET (first_source, last_stated_at) = (
        SELECT (array_agg(e.to_id))[1], max(stated)
        FROM edges e, unnest(e.stated_at) stated
        WHERE e.tenant = v_tenant
            AND e.from_id = p_fact.id
            AND e.relation = 'derived_from')
    WHERE m.tenant = v_tenant
        AND m.id = p_fact.id;
    RETURN memory_by_id(v_tenant, v_later.id);
END
$$;

CREATE FUNCTION comind_private.supersede_explicitly(p_newer comind_private.memories, p_older comind_private.memories)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM edges e
        WHERE e.tenant = p_newer.tenant
            AND e.from_id = p_newer.id
            AND e.relation = 'supersedes'
            AND e.to_id = p_older.id
    ) THEN
        RETURN;
    END IF;
    PERFORM refuse(CASE
        WHEN 'OBSERVATION' IN (p_newer.type, p_older.type) THEN 'only a conclusion can supersede or be superseded'
        WHEN (p_newer.context, p_newer.scratch) IS DISTINCT FROM (p_older.context, p_older.scratch)
            THEN 'a conclusion can supersede only one of its own context and scratch scope'
        WHEN p_newer.valid_until IS NOT NULL THEN 'a superseded conclusion cannot supersede: that could be a cycle'
        WHEN p_older.valid_until IS NOT NULL THEN format('memory %s is superseded already', p_older.id)
    END);
    PERFORM set_valid_until(p_older.tenant, p_older.id, greatest(p_newer.at, p_older.last_stated_at));
END
$$;

CREATE FUNCTION comind.undo_supersession(tenant text, id uuid, within text DEFAULT NULL) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_newer memories;
    v_older memories;
    v_restored uuid[];
    v_id uuid;
BEGIN
    PERFORM require_writable(tenant, within, 'memory', id);
    PERFORM lock_context(tenant, (memory_by_id(tenant, id)).context);
    v_newer := memory_by_id(tenant, id);
    WITH undone AS (
        DELETE FROM edges e
        WHERE e.tenant = v_newer.tenant
            AND e.from_id = v_newer.id
            AND e.relation = 'supersedes'
        RETURNING e.to_id
    )
    SELECT array_agg(u.to_id) INTO v_restored FROM undone u;
    IF v_restored IS NULL THEN
        PERFORM refuse(format('memory %s supersedes nothing: give the id of the newer conclusion', id));
    END IF;

    FOREACH v_id IN ARRAY v_restored LOOP
        v_older := memory_by_id(tenant, v_id);
        IF v_older.fact_key = v_newer.fact_key THEN
            -- A key has one fact at a time, so the newer is withdrawn and the older takes over its interval.
            UPDATE memories m SET retracted = true WHERE m.tenant = v_newer.tenant AND m.id = v_newer.id;
            PERFORM set_valid_until(tenant, id, v_newer.at);
            PERFORM set_valid_until(tenant, v_id, v_newer.valid_until);
            UPDATE edges e SET to_id = v_id
            WHERE e.tenant = v_newer.tenant
                AND e.to_id = v_newer.id
                AND e.relation = 'supersedes';
        ELSE
            PERFORM set_valid_until(tenant, v_id, (
                SELECT min(k.at)
                FROM same_key(v_older) k
                WHERE k.at >= v_older.valid_until
                    AND k.id <> v_id));
        END IF;
    END LOOP;
    PERFORM audit(tenant, 'undo_supersession', id, jsonb_build_object('restored', v_restored));
    RETURN QUERY SELECT m.* FROM unnest(v_restored) restored, comind.get(tenant, restored) m;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.undo_supersession IS
    'Puts back in force what this conclusion superseded, and returns that. If the two share a key, this one is '
    'retracted.';

-- Returns the id of the task or question: that of a merged one stands for its survivor.
CREATE FUNCTION comind_private.set_closed(p_tenant text, p_id uuid, p_is_closed boolean) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_closed_at timestamptz := CASE WHEN p_is_closed THEN clock_timestamp() END;
    v memories;
BEGIN
    PERFORM lock_context(p_tenant, (memory_by_id(p_tenant, p_id)).context);
    v := locked_survivor(p_tenant, p_id);
    IF v.type NOT IN ('TASK', 'QUESTION') THEN
        PERFORM refuse(format('only a TASK or a QUESTION is open or closed, and this is of type %s', v.type));
    ELSIF p_is_closed <> (v.closed_at IS NOT NULL) THEN
        UPDATE memories m SET closed_at = v_closed_at WHERE m.tenant = v.tenant AND m.id = v.id;
        PERFORM touch(p_tenant, v.id, 'closed or reopened'),
            audit(p_tenant, CASE WHEN p_is_closed THEN 'close' ELSE 'reopen' END, v.id);
    END IF;
    RETURN v.id;
END
$$;

CREATE FUNCTION comind.close(tenant text, id uuid, within text DEFAULT NULL) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_id uuid;
BEGIN
    PERFORM require_writable(tenant, within, 'memory', id);
    v_id := set_closed(tenant, id, p_is_closed => true);
    RETURN QUERY SELECT * FROM comind.get(tenant, v_id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.close IS 'Closes a task or a question. The id of a merged one stands for its survivor.';

CREATE FUNCTION comind.reopen(tenant text, id uuid, within text DEFAULT NULL) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_id uuid;
BEGIN
    PERFORM require_writable(tenant, within, 'memory', id);
    v_id := set_closed(tenant, id, p_is_closed => false);
    RETURN QUERY SELECT * FROM comind.get(tenant, v_id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.reopen IS 'Opens a closed task or question again.';
