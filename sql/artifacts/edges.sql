CREATE TYPE comind.edge AS (
    from_id uuid,
    relation text,
    to_id uuid,
    weight float8,
    attribution text,
    rationale text,
    quote text,
    recorded_at timestamptz
);
COMMENT ON TYPE comind.edge IS
    'Read as "from_id relation to_id". The quote is a span of the source''s or the supporter''s text.';

CREATE FUNCTION comind_private.shown(e comind_private.edges) RETURNS comind.edge
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v comind.edge;
BEGIN
    v.from_id := e.from_id;
    v.relation := e.relation;
    v.to_id := e.to_id;
    v.weight := e.weight;
    v.attribution := e.attribution;
    v.rationale := e.rationale;
    v.quote := e.quote;
    v.recorded_at := e.recorded_at;
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.can_see(p_context text, p_scratch text, m comind_private.memories) RETURNS boolean
LANGUAGE sql STABLE
RETURN is_within(p_context, (m).context) AND ((m).scratch IS NULL OR (m).scratch IS NOT DISTINCT FROM p_scratch);

-- What a memory rests on directly: its sources, and what supports it.
CREATE FUNCTION comind_private.grounds(p_tenant text, p_id uuid) RETURNS TABLE (id uuid, edge comind_private.edges)
LANGUAGE sql STABLE ROWS 3 AS $$
    SELECT e.to_id, ROW(e.*)::edges
    FROM edges e
    WHERE e.tenant = p_tenant
        AND e.from_id = p_id
        AND e.relation = 'derived_from'
    UNION ALL
    SELECT e.from_id, ROW(e.*)::edges
    FROM edges e
    WHERE e.tenant = p_tenant
        AND e.to_id = p_id
        AND e.relation = 'supports'
$$;

CREATE FUNCTION comind_private.rests_on(p_tenant text, p_id uuid, p_ground uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE reached (id) AS (
            SELECT p_id
            UNION
            SELECT g.id FROM reached r, LATERAL (SELECT * FROM grounds(p_tenant, r.id) OFFSET 0) g
        )
        SELECT FROM reached r WHERE r.id = p_ground);
END
$$;

-- A conclusion's sources, their sources, and so on.
CREATE FUNCTION comind_private.all_sources(p_tenant text, p_id uuid) RETURNS SETOF comind_private.memories
LANGUAGE plpgsql STABLE ROWS 3 AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached (id) AS (
        SELECT p_id
        UNION
        SELECT e.to_id
        FROM reached r,
            LATERAL (
                SELECT e.to_id FROM edges e
                WHERE e.tenant = p_tenant
                    AND e.from_id = r.id
                    AND e.relation = 'derived_from'
                OFFSET 0) e
    )
    SELECT s.*
    FROM reached r, LATERAL (SELECT * FROM memories s WHERE s.tenant = p_tenant AND s.id = r.id OFFSET 0) s
    WHERE r.id <> p_id;
END
$$;

-- The memories, and all that was derived from them, in any context.
CREATE FUNCTION comind_private.with_dependents(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (id) AS (
            SELECT unnest(p_ids)
            UNION
            SELECT e.from_id
            FROM reached r,
                LATERAL (
                    SELECT e.from_id
                    FROM edges e
                    WHERE e.tenant = p_tenant
                        AND e.to_id = r.id
                        AND e.relation = 'derived_from'
                    OFFSET 0
                ) e
        )
        SELECT r.id FROM reached r ORDER BY r.id);
END
$$;

-- Only the numbers and notes that an edge or a goal link may carry.
CREATE FUNCTION comind_private.details_problem(p_details jsonb, p_names text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF jsonb_typeof(p_details) IS DISTINCT FROM 'object' THEN
        RETURN format('give an object with %s', array_to_string(p_names, ', '));
    END IF;
    RETURN (
        SELECT min(coalesce(choice_problem('a detail', d.key, p_names), CASE
            WHEN d.key IN ('weight', 'strength') THEN share_problem(d.key, d.value)
            WHEN d.key = 'attribution' THEN field_problem(d.key, d.value)
            ELSE text_problem(d.key, d.value #>> '{}', 4096) END))
        FROM jsonb_each(given(p_details)) d);
END
$$;

CREATE FUNCTION comind_private.edge_problem(
    p_from comind_private.memories, p_relation text, p_to comind_private.memories, p_quote text
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_resting memories := CASE p_relation WHEN 'supports' THEN p_to ELSE p_from END;
    v_ground memories := CASE p_relation WHEN 'supports' THEN p_from ELSE p_to END;
    v_is_dependence boolean := p_relation IN ('derived_from', 'supports');
BEGIN
    RETURN CASE
        WHEN p_from.id = p_to.id THEN 'a memory cannot be linked to itself: that would be a cycle'
        WHEN NOT can_see(v_resting.context, v_resting.scratch, v_ground)
            AND (v_is_dependence OR NOT can_see(v_ground.context, v_ground.scratch, v_resting))
            THEN format(
                'memory %s cannot be seen from the context and scratch scope of memory %s', v_ground.id, v_resting.id)
        WHEN p_relation = 'derived_from' AND p_from.type = 'OBSERVATION'
            THEN 'only a conclusion can be derived from something'
        WHEN v_is_dependence AND rests_on(p_from.tenant, p_id => v_ground.id, p_ground => v_resting.id)
            THEN format('memory %s rests on memory %s already: that would be a cycle', v_ground.id, v_resting.id)
        WHEN strpos(v_ground.content, p_quote) = 0 AND (v_is_dependence OR strpos(v_resting.content, p_quote) = 0)
            THEN format('the quote is not in the text of memory %s', v_ground.id)
    END;
END
$$;

-- Adds the edge, or replaces the details given. Says whether anything changed.
CREATE FUNCTION comind_private.put_edge(
    p_from comind_private.memories, p_relation text, p_to comind_private.memories, p_details jsonb,
    p_stated_at timestamptz[] DEFAULT '{}'
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_old edges := (
        SELECT e
        FROM edges e
        WHERE e.tenant = p_from.tenant
            AND e.from_id = p_from.id
            AND e.relation = p_relation
            AND e.to_id = p_to.id);
    v_new edges := v_old;
BEGIN
    IF v_old.tenant IS NULL THEN
        v_new.tenant := p_from.tenant;
        v_new.from_id := p_from.id;
        v_new.relation := p_relation;
        v_new.to_id := p_to.id;
        v_new.weight := 1;
        v_new.attribution := p_from.attribution;
        v_new.stated_at := '{}';
        v_new.recorded_at := clock_timestamp();
    END IF;
    PERFORM refuse(details_problem(p_details, '{weight,rationale,attribution,quote}'));
    PERFORM refuse(edge_problem(p_from, p_relation, p_to, p_details ->> 'quote'));
    v_new := jsonb_populate_record(v_new, given(p_details));
    v_new.stated_at := ARRAY(SELECT DISTINCT unnest(v_new.stated_at || p_stated_at) ORDER BY 1);
    INSERT INTO edges SELECT v_new.*
    ON CONFLICT ON CONSTRAINT edges_pkey DO UPDATE
    SET weight = excluded.weight,
        attribution = excluded.attribution,
        rationale = excluded.rationale,
        quote = excluded.quote,
        stated_at = excluded.stated_at;
    RETURN v_new IS DISTINCT FROM v_old;
END
$$;

CREATE FUNCTION comind.link(
    tenant text, from_id uuid, relation text, to_id uuid, weight float8 DEFAULT NULL, rationale text DEFAULT NULL,
    attribution text DEFAULT NULL, quote text DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.edge
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_from memories;
    v_to memories;
BEGIN
    PERFORM require_readable(tenant, within, 'memory', from_id, to_id);
    -- A supporter is only cited, like a source. A contradiction counts against both ends.
    PERFORM require_writable(
        tenant, within, 'memory',
        CASE WHEN relation <> 'supports' THEN from_id END,
        CASE WHEN relation IN ('supports', 'contradicts', 'supersedes') THEN to_id END);
    PERFORM refuse(choice_problem('relation', relation, '{derived_from,supports,contradicts,supersedes,related}'));
    -- Of two contexts on one line, the deeper sorts last.
    PERFORM lock_context(
        tenant, greatest((memory_by_id(tenant, from_id)).context, (memory_by_id(tenant, to_id)).context));
    PERFORM hold_memories(tenant, ARRAY[from_id, to_id]);
    v_from := memory_by_id(tenant, from_id);
    v_to := memory_by_id(tenant, to_id);
    PERFORM refuse(coalesce(merged_problem(v_from), merged_problem(v_to)));
    IF relation = 'supersedes' THEN
        PERFORM supersede_explicitly(p_newer => v_from, p_older => v_to);
    END IF;
    IF put_edge(
        v_from, relation, v_to,
        jsonb_build_object('weight', weight, 'rationale', rationale, 'attribution', attribution, 'quote', quote),
        CASE relation WHEN 'derived_from' THEN ARRAY[v_from.at] ELSE '{}' END
    ) THEN
        PERFORM audit(tenant, 'link', from_id, jsonb_build_object('relation', relation, 'to', to_id));
    END IF;
    RETURN QUERY
    SELECT s.*
    FROM edges e, shown(ROW(e.*)::edges) s
    WHERE e.tenant = link.tenant
        AND e.from_id = link.from_id
        AND e.relation = link.relation
        AND e.to_id = link.to_id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.link IS
    'Adds an edge, or changes its details: derived_from, supports, contradicts, supersedes or related. Cycles are '
    'refused.';
