CREATE TYPE comind.provenance AS (root uuid, nodes comind.memory[], edges comind.edge[], reached uuid[]);
COMMENT ON TYPE comind.provenance IS
    'A graph around `root`. `reached` are the nodes that the walk came to; the others only contradict, supersede or '
    'relate to the root.';

-- What rests on a memory directly: what was derived from it, and what it supports.
CREATE FUNCTION comind_private.dependents(p_tenant text, p_id uuid) RETURNS TABLE (id uuid, edge comind_private.edges)
LANGUAGE sql STABLE ROWS 3 AS $$
    SELECT e.from_id, ROW(e.*)::edges
    FROM edges e
    WHERE e.tenant = p_tenant
        AND e.to_id = p_id
        AND e.relation = 'derived_from'
    UNION ALL
    SELECT e.to_id, ROW(e.*)::edges
    FROM edges e
    WHERE e.tenant = p_tenant
        AND e.from_id = p_id
        AND e.relation = 'supports'
$$;

-- With no context, a walk shows all that the caller may read.
CREATE FUNCTION comind_private.is_in_view(p_within text, p_context text, p_scratch text, m comind_private.memories)
RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_context IS NULL THEN can_read(p_within, (m).context) ELSE can_see(p_context, p_scratch, m) END
$$;

CREATE FUNCTION comind_private.walk(
    p_tenant text, p_id uuid, p_to_grounds boolean, p_context text, p_scratch text, p_within text
) RETURNS comind.provenance
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    v_context text := CASE WHEN p_context IS NOT NULL THEN given_context(p_tenant, p_within, p_context) END;
    v_sees_all boolean := p_context IS NULL AND p_within IS NULL;
    v_root memories := memory_by_id(p_tenant, p_id);
    v comind.provenance;
BEGIN
    IF NOT is_in_view(p_within, v_context, p_scratch, v_root) THEN
        PERFORM refuse(format('there is no memory %s in tenant %L', p_id, p_tenant), 'not found');
    END IF;
    WITH RECURSIVE reached (id, edge) AS (
        SELECT p_id, NULL::comind.edge
        UNION
        SELECT step.id, shown(step.edge)
        FROM reached r, LATERAL (
            SELECT * FROM grounds(p_tenant, r.id) WHERE p_to_grounds
            UNION ALL
            SELECT * FROM dependents(p_tenant, r.id) WHERE NOT p_to_grounds OFFSET 0) step
        WHERE v_sees_all OR is_in_view(p_within, v_context, p_scratch, memory_by_id(p_tenant, step.id))
    ),
    -- What contradicts, supersedes or relates to the root itself.
    related AS (
        SELECT other AS id, shown(ROW(e.*)::edges) AS edge
        FROM edges e, LATERAL (SELECT CASE e.from_id WHEN p_id THEN e.to_id ELSE e.from_id END) o (other)
        WHERE p_to_grounds
            AND e.tenant = p_tenant
            AND (e.from_id = p_id OR e.to_id = p_id)
            AND e.relation NOT IN ('derived_from', 'supports')
            AND (v_sees_all OR is_in_view(p_within, v_context, p_scratch, memory_by_id(p_tenant, other)))
    ),
    graph AS (SELECT * FROM reached UNION SELECT * FROM related)
    SELECT p_id,
        ARRAY(
            SELECT s
            FROM (SELECT DISTINCT g.id FROM graph g) g, comind.get(p_tenant, g.id) s
            ORDER BY s.id <> p_id, s.at, s.id),
        ARRAY(
            SELECT g.edge
            FROM graph g
            WHERE (g.edge).relation IS NOT NULL
            ORDER BY (g.edge).recorded_at, (g.edge).to_id),
        ARRAY(SELECT DISTINCT r.id FROM reached r WHERE r.id <> p_id ORDER BY 1)
    INTO v.root, v.nodes, v.edges, v.reached;
    RETURN v;
END
$$;

CREATE FUNCTION comind.why(
    tenant text, id uuid, context text DEFAULT NULL, scratch text DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.provenance
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM require_readable(tenant, within, 'memory', id);
    RETURN NEXT walk(tenant, id, p_to_grounds => true, p_context => context, p_scratch => scratch, p_within => within);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.why IS
    'All that a memory rests on, down to the observations. With a context, only what that context sees.';

CREATE FUNCTION comind.impact(
    tenant text, id uuid, context text DEFAULT NULL, scratch text DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.provenance
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM require_readable(tenant, within, 'memory', id);
    RETURN NEXT walk(tenant, id, p_to_grounds => false, p_context => context, p_scratch => scratch, p_within => within);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.impact IS 'All that rests on a memory. With a context, only what that context sees.';
