-- The two searches give passages, each with its cosine alone. by_meaning makes memories of them, with a strength.
-- Beside a search of the graph, this one reads only the vectors that are not in it, and those of the given memories.
CREATE FUNCTION comind_private.nearest_exactly(
    p_scope comind_private.scope, p_model text, p_vector halfvec, p_passages integer, p_beside_graph bigint[]
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant text := p_scope.tenant;
    v_shelves integer[] := p_scope.shelves;
    v_keys bigint[] := p_scope.keys;
    v_probed bigint[] := coalesce(p_beside_graph, v_keys);
    v_dimensions integer := vector_dims(p_vector);
BEGIN
    RETURN ARRAY(
        SELECT (n.memory_key, NULL, 1 - n.distance)::match
        FROM (
            SELECT v.memory_key, v.embedding <=> p_vector AS distance
            FROM (
                SELECT * FROM vectors v
                WHERE v_probed IS NULL
                    AND v.shelf = ANY (v_shelves)
                UNION ALL
                SELECT * FROM vectors v
                WHERE v_probed IS NOT NULL
                    AND v.memory_key = ANY (v_probed)
                UNION ALL
                SELECT * FROM vectors v
                WHERE p_beside_graph IS NOT NULL
                    AND v.shelf = ANY (v_shelves)
                    AND v.graph IS NULL
                    AND (v_keys IS NULL OR v.memory_key IN (SELECT unnest(v_keys)))
            ) v
            WHERE v.tenant = v_tenant
                AND v.model = p_model
                AND v.dimensions = v_dimensions
            ORDER BY distance, v.memory_key DESC
            LIMIT p_passages
        ) n);
END
$$;

-- The query is built as text, because only a literal size matches a graph's partial index.
CREATE FUNCTION comind_private.nearest_in_graph(
    p_scope comind_private.scope, p_model text, p_vector halfvec, p_passages integer
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    -- pgvector allows no more.
    c_most_breadth constant integer := 1000;
    c_vectors_for_breadth constant float8 := 100000;
    -- A larger graph has to be searched more widely to find as many of the nearest.
    v_breadth integer := p_passages * greatest(p_scope.in_graph / c_vectors_for_breadth, 1) ^ 0.3;
    v_graph integer := graph_for(vector_dims(p_vector));
    v_outer_scan text := current_setting('hnsw.iterative_scan');
    v_outer_breadth text := current_setting('hnsw.ef_search');
    v_found match[];
BEGIN
    PERFORM set_config('hnsw.iterative_scan', 'relaxed_order', true),
        set_config('hnsw.ef_search', least(v_breadth, c_most_breadth)::text, true);
    EXECUTE format($query$
        SELECT array_agg((n.memory_key, NULL, 1 - n.distance)::match)
        FROM (
            SELECT v.memory_key, padded(v.embedding, %1$s)::halfvec(%1$s) <=> $1 AS distance
            FROM vectors v
            WHERE v.graph = %1$s
                AND v.tenant = $2
                AND v.shelf = ANY ($3)
                AND v.model = $4
                AND v.dimensions = $5
                AND ($6 IS NULL OR v.memory_key = ANY ($6))
            ORDER BY distance
            LIMIT $7
        ) n
    $query$, v_graph)
    INTO v_found
    USING padded(p_vector, v_graph), p_scope.tenant, p_scope.shelves, p_model, vector_dims(p_vector), p_scope.keys,
        p_passages;
    PERFORM set_config('hnsw.iterative_scan', v_outer_scan, true), set_config('hnsw.ef_search', v_outer_breadth, true);
    RETURN coalesce(v_found, '{}');
END
$$;

-- citus/functions.sql puts the size of the tenant's own shard in its place.
CREATE FUNCTION comind_private.graph_bytes(p_tenant text, p_graph integer) RETURNS bigint
LANGUAGE sql
RETURN pg_relation_size(('vectors_graph_' || p_graph)::regclass);

-- Tenants share a graph, so a search of it costs more as the scope's share of it shrinks, and an exact one less.
CREATE FUNCTION comind_private.is_graph_quicker(
    p_scope comind_private.scope, p_dimensions integer, p_exact_below float8
) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_bytes_of_links constant integer := 400;
    v_graph integer := graph_for(p_dimensions);
    v_in_graph float8 := graph_bytes(p_scope.tenant, v_graph) / (2 * v_graph + c_bytes_of_links);
BEGIN
    RETURN p_scope.in_graph > exact_search_limit()
        AND least(cardinality(p_scope.keys), p_scope.in_graph) ^ 2 > p_exact_below * v_in_graph;
END
$$;

-- The graph misses a few. That matters most for those that words have found, so p_likely are compared anyway.
CREATE FUNCTION comind_private.by_meaning(
    p_scope comind_private.scope, p_model text, p_vector halfvec, p_wanted integer, p_likely bigint[],
    w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_widening constant integer := 8;
    v_uses_graph boolean := p_scope.is_large AND is_graph_quicker(p_scope, vector_dims(p_vector), w.exact_below);
    v_passages integer := p_wanted;
    v_nearest match[];
    v_found match[];
BEGIN
    LOOP
        IF v_uses_graph THEN
            v_nearest := nearest_in_graph(p_scope, p_model, p_vector, v_passages);
            -- The graph returns too few if it holds too many deleted vectors, or too many of other tenants.
            v_uses_graph := cardinality(v_nearest) = v_passages;
        END IF;
        IF v_uses_graph THEN
            v_nearest := v_nearest
                || nearest_exactly(p_scope, p_model, p_vector, v_passages, p_beside_graph => p_likely);
        ELSE
            v_nearest := nearest_exactly(p_scope, p_model, p_vector, v_passages, p_beside_graph => NULL);
        END IF;
        -- Models differ in the cosine that they give unrelated texts, so strength counts from the farthest
        -- candidate. The fewer candidates, the less that one says, and the nearer to 0 the floor lies.
        v_found := ARRAY(
            SELECT (n.key, (n.cosine - n.floor) / (1 - n.floor), n.cosine)::match
            FROM (
                SELECT n.*, min(n.cosine) OVER () - abs(min(n.cosine) OVER ()) / count(*) OVER () AS floor
                FROM (
                    SELECT n.key, max(n.raw) AS cosine
                    FROM unnest(v_nearest) n
                    GROUP BY n.key
                    ORDER BY cosine DESC, n.key DESC
                    LIMIT p_wanted
                ) n
            ) n);
        -- A few long memories can hold all the nearest passages.
        EXIT WHEN cardinality(v_nearest) < v_passages OR 2 * cardinality(v_found) >= p_wanted;
        v_passages := v_passages * c_widening;
    END LOOP;
    RETURN v_found;
END
$$;
