-- The matches of these searches carry the cosine alone; by_meaning gives them their strength.
CREATE FUNCTION comind_private.nearest_exactly(
    p_scope comind_private.scope, p_model text, p_vector halfvec, p_wanted integer, p_outside_graph_only boolean
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_dimensions integer := vector_dims(p_vector);
    v_source text := CASE WHEN p_outside_graph_only THEN 'outside' WHEN p_scope.keys IS NULL THEN 'shelves' ELSE 'keys' END;
BEGIN
    RETURN ARRAY(
        SELECT (v.memory_key, NULL, 1 - min(v.embedding <=> p_vector))::match
        FROM (
            SELECT * FROM vectors v WHERE v_source = 'shelves' AND v.shelf = ANY (p_scope.shelves)
            UNION ALL
            SELECT * FROM vectors v WHERE v_source = 'keys' AND v.memory_key = ANY (p_scope.keys)
            UNION ALL
            SELECT * FROM vectors v
            WHERE v_source = 'outside' AND v.shelf = ANY (p_scope.shelves) AND v.graph IS NULL
                AND (p_scope.keys IS NULL OR v.memory_key IN (SELECT unnest(p_scope.keys)))
        ) v
        WHERE v.tenant = p_scope.tenant AND v.model = p_model AND v.dimensions = v_dimensions
        GROUP BY v.memory_key
        ORDER BY min(v.embedding <=> p_vector), v.memory_key DESC LIMIT p_wanted);
END
$$;

-- With sorting off, the graph is the only way to this order.
CREATE FUNCTION comind_private.nearest_in_graph(p_scope comind_private.scope, p_model text, p_vector halfvec, p_wanted integer)
RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    -- One memory can hold several of the nearest passages.
    v_passages integer := 2 * p_wanted;
    v_graph integer := graph_for(vector_dims(p_vector));
    v_outer_scan text := current_setting('hnsw.iterative_scan');
    v_outer_breadth text := current_setting('hnsw.ef_search');
    v_found match[];
BEGIN
    PERFORM set_config('hnsw.iterative_scan', 'relaxed_order', true), set_config('hnsw.ef_search', least(v_passages, 1000)::text, true);
    EXECUTE format($query$
        SELECT array_agg(found) FROM (
            SELECT (n.memory_key, NULL, 1 - min(n.distance))::match AS found
            FROM (
                SELECT v.memory_key, padded(v.embedding, %1$s)::halfvec(%1$s) <=> $1 AS distance
                FROM vectors v
                WHERE v.graph = %1$s AND v.tenant = $2 AND v.shelf = ANY ($3) AND v.model = $4 AND v.dimensions = $5
                    AND ($6 IS NULL OR v.memory_key = ANY ($6))
                ORDER BY distance LIMIT $7) n
            GROUP BY n.memory_key) memories
    $query$, v_graph)
    INTO v_found
    USING padded(p_vector, v_graph), p_scope.tenant, p_scope.shelves, p_model, vector_dims(p_vector), p_scope.keys, v_passages;
    PERFORM set_config('hnsw.iterative_scan', v_outer_scan, true), set_config('hnsw.ef_search', v_outer_breadth, true);
    RETURN coalesce(v_found, '{}');
END
$$;

CREATE FUNCTION comind_private.is_large(p_scope comind_private.scope) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF coalesce(cardinality(p_scope.keys), (corpus_size(p_scope.tenant)).passages) <= exact_search_limit() THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT FROM vectors v WHERE v.tenant = p_scope.tenant AND v.shelf = ANY (p_scope.shelves) OFFSET exact_search_limit());
END
$$;

CREATE FUNCTION comind_private.by_meaning(p_scope comind_private.scope, p_model text, p_vector halfvec, p_wanted integer)
RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_found match[] := '{}';
    v_floor float8;
BEGIN
    IF is_large(p_scope) THEN
        v_found := nearest_in_graph(p_scope, p_model, p_vector, p_wanted);
    END IF;
    IF cardinality(v_found) >= p_wanted THEN
        v_found := ARRAY(
            SELECT m FROM unnest(v_found || nearest_exactly(p_scope, p_model, p_vector, p_wanted, true)) m
            ORDER BY m.raw DESC LIMIT p_wanted);
    ELSE
        -- A small scope, or a graph that came back short among other tenants' and deleted vectors.
        v_found := nearest_exactly(p_scope, p_model, p_vector, p_wanted, false);
    END IF;
    -- Models differ in the cosine that they give unrelated texts, so strength counts from the farthest
    -- candidate. The fewer candidates, the less that one says, and the nearer to 0 the floor lies.
    SELECT min(m.raw) - abs(min(m.raw)) / count(*) INTO v_floor FROM unnest(v_found) m;
    RETURN ARRAY(SELECT (m.key, (m.raw - v_floor) / (1 - v_floor), m.raw)::match FROM unnest(v_found) m);
END
$$;
