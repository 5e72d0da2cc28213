-- All that is held about a context and those below it, in the shapes that the public functions give.

-- A user id that is empty must not export every user.
CREATE FUNCTION comind_private.exported_context(p_context text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM refuse('context is blank: name one such as users/ann. A whole tenant has an export of its own')
    WHERE strict_context_path(p_context) = '';
    RETURN strict_context_path(p_context);
END
$$;

CREATE FUNCTION comind_private.inventory(p_tenant text, p_context text)
RETURNS TABLE (section text, id uuid, place bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_end text := end_of_subtree(p_context);
BEGIN
    RETURN QUERY
    SELECT held.section, held.id, row_number() OVER (ORDER BY held.rank, held.context, held.at, held.id)
    FROM (
        SELECT 1 AS rank, 'identities' AS section, i.id, i.context, i.recorded_at AS at
        FROM identities i WHERE i.tenant = p_tenant
        UNION ALL
        SELECT 2, 'goals', g.id, g.context, g.recorded_at FROM goals g WHERE g.tenant = p_tenant
        UNION ALL
        SELECT 3, 'memories', m.id, m.context, m.at FROM memories m WHERE m.tenant = p_tenant
        UNION ALL
        SELECT 4, 'anchors', a.response_id, a.context, NULL FROM anchors a WHERE a.tenant = p_tenant
        UNION ALL
        SELECT 5, 'traces', t.id, t.context, t.started_at FROM turns t WHERE t.tenant = p_tenant
        UNION ALL
        SELECT 6, 'branches', b.id, b.context, b.opened_at FROM branches b WHERE b.tenant = p_tenant
        UNION ALL
        SELECT 7, 'rejections', r.id, r.context, r.at FROM rejections r WHERE r.tenant = p_tenant
    ) held
    WHERE held.context >= p_context
        AND held.context < v_end
        AND is_within(held.context, p_context);
END
$$;

CREATE FUNCTION comind_private.exported_memory(m comind_private.memories) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT to_jsonb(s) || jsonb_build_object(
        'earlier_versions', ARRAY(
            SELECT v.fields FROM memory_versions v
            WHERE v.tenant = m.tenant
                AND v.memory_id = m.id
            ORDER BY v.version),
        'edges', ARRAY(
            SELECT to_jsonb(e) - 'tenant' FROM edges e
            WHERE e.tenant = m.tenant
                AND e.from_id = m.id
            ORDER BY e.relation, e.to_id),
        'usage', (SELECT to_jsonb(u) FROM usage_of(m.tenant, m.key, statement_timestamp()) u))
    FROM shown(m) s
$$;

-- NULL if the item does not lie in p_context or below it.
CREATE FUNCTION comind_private.exported_item(p_tenant text, p_context text, p_section text, p_id uuid) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_item jsonb;
BEGIN
    CASE p_section
        WHEN 'identities' THEN
            SELECT to_jsonb(shown(ROW(i.*)::identities)) INTO v_item FROM identities i
            WHERE i.tenant = p_tenant
                AND i.context >= p_context
                AND i.context < end_of_subtree(p_context)
                AND i.id = p_id;
        WHEN 'goals' THEN
            SELECT to_jsonb(shown(ROW(g.*)::goals)) INTO v_item FROM goals g WHERE g.tenant = p_tenant AND g.id = p_id;
        WHEN 'memories' THEN
            SELECT exported_memory(ROW(m.*)) INTO v_item FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id;
        WHEN 'anchors' THEN
            RETURN (
                SELECT to_jsonb(a) - 'tenant' FROM anchors a
                WHERE a.tenant = p_tenant
                    AND a.response_id = p_id
                    AND is_within(a.context, p_context));
        WHEN 'traces' THEN
            SELECT trace_of(ROW(t.*)) INTO v_item FROM turns t WHERE t.tenant = p_tenant AND t.id = p_id;
        WHEN 'branches' THEN
            SELECT branch_of(ROW(b.*)) INTO v_item FROM branches b WHERE b.tenant = p_tenant AND b.id = p_id;
        WHEN 'rejections' THEN
            SELECT to_jsonb(r) - 'tenant' INTO v_item FROM comind_analytics.rejections r
            WHERE r.tenant = p_tenant
                AND r.id = p_id
                AND r.outcome = 'rejected';
        ELSE
            PERFORM refuse(format('there is no section %L', left(p_section, 63)));
    END CASE;
    IF is_within(v_item ->> 'context', p_context) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    RETURN v_item || jsonb_build_object('audit', ARRAY(
        SELECT jsonb_build_object('at', e.at, 'action', e.action, 'payload', e.payload::jsonb)
        FROM audit_events e
        WHERE e.tenant = p_tenant
            AND e.subject = p_id
        ORDER BY e.id));
END
$$;

CREATE FUNCTION comind.context_inventory(tenant text, context text, within text DEFAULT NULL)
RETURNS TABLE (section text, id uuid)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, exported_context(context));
BEGIN
    RETURN QUERY SELECT i.section, i.id FROM inventory(tenant, v_context) i ORDER BY i.place;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.context_inventory IS
    'The section and the id of each item that `export_context` gives, in its order, for fetching them in batches.';

CREATE FUNCTION comind.export_context(tenant text, context text, items jsonb DEFAULT NULL, within text DEFAULT NULL)
RETURNS TABLE (section text, item jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET enable_seqscan = off SET TimeZone = 'UTC' AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, exported_context(context));
    v_id uuid;
BEGIN
    IF items IS NULL THEN
        items := to_jsonb(ARRAY(SELECT to_jsonb(i) FROM inventory(tenant, v_context) i ORDER BY i.place));
    END IF;
    FOR section, v_id IN SELECT i.section, i.id FROM jsonb_to_recordset(items) i (section text, id uuid) LOOP
        item := exported_item(tenant, v_context, p_section => section, p_id => v_id);
        CONTINUE WHEN item IS NULL;
        RETURN NEXT;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.export_context IS
    'All that is held about a context and those below it: identities, goals, memories, anchors, traces, branches and '
    'rejected proposals. With `items`, a list of rows of `context_inventory`, it gives only those.';
