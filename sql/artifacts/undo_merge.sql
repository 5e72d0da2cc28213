-- A merge of version 0.1.0 did not record what the survivor gained, but the times tell which sources it added. An
-- edge came with a merge if the survivor's next audit event is a merge, and it is nearer to that than to the
-- survivor's first edge.
CREATE FUNCTION comind_private.inferred_gains(p_kept comind_private.memories, p_repeat comind_private.memories)
RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant text := p_kept.tenant;
    v_first_edge_at timestamptz := (
        SELECT min(e.recorded_at)
        FROM edges e
        WHERE e.tenant = v_tenant
            AND e.from_id = p_kept.id
            AND e.relation = 'derived_from');
BEGIN
    RETURN jsonb_build_object('statements', (
        SELECT jsonb_object_agg(own.to_id, own.stated_at)
        FROM edges own
        JOIN edges copied ON copied.tenant = own.tenant AND copied.relation = own.relation AND copied.to_id = own.to_id,
            LATERAL (
                SELECT a.action, a.at
                FROM audit_events a
                WHERE a.tenant = v_tenant
                    AND a.subject = p_kept.id
                    AND a.action IN ('merge', 'conclude_again', 'link')
                    AND a.at >= copied.recorded_at
                ORDER BY a.at
                LIMIT 1
            ) next_event
        WHERE own.tenant = v_tenant
            AND own.from_id = p_repeat.id
            AND own.relation = 'derived_from'
            AND copied.tenant = v_tenant
            AND copied.from_id = p_kept.id
            AND next_event.action = 'merge'
            AND next_event.at - copied.recorded_at < copied.recorded_at - v_first_edge_at));
END
$$;

-- Takes from a conclusion the times at which it cited these sources, and the sources that are then left with none.
CREATE FUNCTION comind_private.remove_statements(p_kept comind_private.memories, p_statements jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_edge edges;
    v_left timestamptz[];
    v_first timestamptz;
    v_last timestamptz;
BEGIN
    FOR v_edge IN
        SELECT *
        FROM edges e
        WHERE e.tenant = p_kept.tenant
            AND e.from_id = p_kept.id
            AND e.relation = 'derived_from'
            AND p_statements ? e.to_id::text
    LOOP
        v_left := ARRAY(
            SELECT unnest(v_edge.stated_at)
            EXCEPT SELECT jsonb_array_elements_text(p_statements -> v_edge.to_id::text)::timestamptz
            ORDER BY 1);
        IF v_left <> '{}' THEN
            UPDATE edges e SET stated_at = v_left
            WHERE e.tenant = p_kept.tenant
                AND (e.from_id, e.relation, e.to_id) = (v_edge.from_id, v_edge.relation, v_edge.to_id);
        ELSIF v_edge.to_id <> p_kept.first_source THEN
            DELETE FROM edges e
            WHERE e.tenant = p_kept.tenant
                AND (e.from_id, e.relation, e.to_id) = (v_edge.from_id, v_edge.relation, v_edge.to_id);
        END IF;
    END LOOP;

    SELECT min(stated), max(stated) INTO v_first, v_last
    FROM edges e, unnest(e.stated_at) stated
    WHERE e.tenant = p_kept.tenant
        AND e.from_id = p_kept.id
        AND e.relation = 'derived_from';
    -- A keyed conclusion's interval borders on its neighbours', and so keeps its start.
    UPDATE memories m
    SET at = CASE WHEN m.fact_key IS NULL THEN greatest(m.at, v_first) ELSE m.at END,
        last_stated_at = coalesce(v_last, m.last_stated_at)
    WHERE m.tenant = p_kept.tenant
        AND m.id = p_kept.id;
END
$$;

-- The reverse of take_over. A detail that has been changed since the merge stays as it is.
CREATE FUNCTION comind_private.give_back(p_merge comind_private.edges) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_kept memories := memory_by_id(p_merge.tenant, p_merge.to_id);
    v_repeat memories := memory_by_id(p_merge.tenant, p_merge.from_id);
    v_gains jsonb := coalesce(p_merge.gains, inferred_gains(v_kept, v_repeat));
    v memories := v_kept;
BEGIN
    PERFORM remove_statements(v_kept, v_gains -> 'statements');
    DELETE FROM goal_links l
    WHERE l.tenant = v.tenant
        AND l.memory_id = v.id
        AND v_gains -> 'goals' ? l.goal_id::text;

    v.tags := ARRAY(SELECT tag FROM unnest(v.tags) tag WHERE (v_gains -> 'tags' ? tag) IS NOT TRUE);
    IF (v_gains -> 'title')::boolean AND v.title = v_repeat.title THEN
        v.title := NULL;
    END IF;
    IF (v_gains -> 'metadata')::boolean AND v.metadata = v_repeat.metadata THEN
        v.metadata := '{}';
    END IF;
    IF v_gains ? 'importance_before' AND v.importance = v_repeat.importance THEN
        v.importance := v_gains -> 'importance_before';
    END IF;
    UPDATE memories m SET tags = v.tags, title = v.title, metadata = v.metadata, importance = v.importance
    WHERE m.tenant = v.tenant
        AND m.id = v.id;
    IF v.title IS DISTINCT FROM v_kept.title THEN
        PERFORM reindex_text(v.tenant, v.id);
    END IF;
END
$$;

-- Makes a merged repeat a conclusion of its own again.
CREATE FUNCTION comind_private.restore_repeat(p_merge comind_private.edges) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_kept memories := memory_by_id(p_merge.tenant, p_merge.to_id);
    v_repeat memories := locked_memory(p_merge.tenant, p_merge.from_id);
    v_is_stale boolean;
BEGIN
    -- If the survivor has been split since, the repeat rests on its earlier part too.
    DELETE FROM edges e
    WHERE e.tenant = v_repeat.tenant
        AND e.from_id = v_repeat.id
        AND (e.to_id = v_kept.id OR e.to_id IN (
            SELECT k.id FROM memories k
            WHERE k.tenant = v_repeat.tenant
                AND k.context = v_kept.context
                AND k.fact_key = v_kept.fact_key
                AND k.claim = v_kept.claim
                AND k.id <> v_repeat.first_source));
    -- An edit of the survivor made it stale too. Now only its own sources count.
    v_is_stale := v_repeat.stale AND EXISTS (
        SELECT FROM edges e, memory_by_id(e.tenant, e.to_id) s
        WHERE e.tenant = v_repeat.tenant
            AND e.from_id = v_repeat.id
            AND (s.stale OR s.updated_at > e.recorded_at));
    UPDATE memories m SET retracted = false, valid_until = NULL, stale = v_is_stale
    WHERE m.tenant = v_repeat.tenant
        AND m.id = v_repeat.id;
    INSERT INTO unconsolidated VALUES (v_repeat.tenant, v_repeat.id, p_merge.recorded_at) ON CONFLICT DO NOTHING;
    PERFORM touch(v_repeat.tenant, v_repeat.id, 'in force again');
    PERFORM reshelve(v_repeat.tenant, v_repeat.id);
    -- A conclusion with a link is never merged into another, so this keeps the two apart for good.
    PERFORM put_edge(v_repeat, 'related', v_kept, '{"rationale": "their merge was undone", "attribution": "told"}');
    PERFORM audit(v_kept.tenant, 'undo_merge', v_kept.id, jsonb_build_object('restored', v_repeat.id));
END
$$;

CREATE FUNCTION comind.undo_merge(tenant text, id uuid, within text DEFAULT NULL) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_kept memories;
    v_merges edges[];
    v_merge edges;
    v_gains jsonb;
    v_restored uuid[] := '{}';
BEGIN
    PERFORM require_writable(tenant, within, 'memory', id);
    PERFORM lock_context(tenant, (memory_by_id(tenant, id)).context);
    v_kept := locked_survivor(tenant, id);
    v_merges := ARRAY(
        SELECT ROW(e.*)::edges FROM edges e
        WHERE e.tenant = v_kept.tenant
            AND e.to_id = v_kept.id
            AND e.relation = 'merged_into'
        ORDER BY e.recorded_at);
    IF v_merges = '{}' THEN
        PERFORM refuse(format('memory %s is part of no merge: give the id of a merged repeat, or of its survivor', id));
    END IF;

    -- Repeats may have brought the same things. So all give theirs back, and those that stay merged bring them again.
    FOR v_place IN REVERSE cardinality(v_merges)..1 LOOP
        PERFORM give_back(v_merges[v_place]);
    END LOOP;
    FOREACH v_merge IN ARRAY v_merges LOOP
        IF id IN (v_merge.from_id, v_merge.to_id) THEN
            PERFORM restore_repeat(v_merge);
            v_restored := v_restored || v_merge.from_id;
        ELSE
            v_gains := take_over(memory_by_id(tenant, v_kept.id), memory_by_id(tenant, v_merge.from_id));
            PERFORM record_gains(tenant, v_merge.from_id, v_gains);
        END IF;
    END LOOP;
    PERFORM review_standing(tenant, v_kept.id);
    RETURN QUERY SELECT m.* FROM unnest(v_restored) restored, comind.get(tenant, restored) m;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.undo_merge IS
    'Puts a merged repeat back in force, and returns it. With the id of a survivor, it does so for all its repeats. '
    'The survivor gives back what it gained, and the two are not merged again.';
