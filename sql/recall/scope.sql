-- A query, as each step of a recall reads it. `vector` is NULL where meaning does not count.
CREATE TYPE comind_private.query AS (
    text text,
    language regconfig,
    terms integer[],
    dates tstzmultirange,
    answer_wanted text,
    is_about_assistant boolean,
    model text,
    vector halfvec
);

-- Where and when a recall looks. `keys` is NULL unless a filter narrows the shelves further.
CREATE TYPE comind_private.scope AS (
    tenant text,
    contexts text[],
    shelves integer[],
    keys bigint[],
    excluded bigint[],
    scratch text,
    now timestamptz,
    as_of timestamptz,
    -- Too large to compare every vector, or to read every posting.
    is_large boolean,
    -- About how many of its vectors are in a graph.
    in_graph float8,
    -- Of the whole tenant.
    passages float8,
    average_length float8
);

-- What a recall's arguments `context` and `contexts` name.
CREATE FUNCTION comind_private.named_contexts(p_tenant text, p_within text, p_context text, p_contexts text[])
RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most constant integer := 100;
BEGIN
    IF p_contexts IS NULL THEN
        RETURN ARRAY[given_context(p_tenant, p_within, p_context)];
    END IF;
    PERFORM refuse(coalesce(
        CASE WHEN p_context <> '' THEN 'give context or contexts, and not both' END,
        range_problem('the number of contexts', cardinality(p_contexts), p_low => 1, p_high => c_most)));
    RETURN ARRAY(SELECT given_context(p_tenant, p_within, strict_context_path(path)) FROM unnest(p_contexts) path);
END
$$;

-- The contexts and their ancestors, each once.
CREATE FUNCTION comind_private.seen_from(p_tenant text, p_contexts text[], p_with_descendants boolean) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_context text;
    v_seen text[];
BEGIN
    FOREACH v_context IN ARRAY p_contexts LOOP
        v_seen := v_seen || lineage(v_context)
            || CASE WHEN p_with_descendants THEN descendants(p_tenant, v_context) END;
    END LOOP;
    IF cardinality(p_contexts) = 1 THEN
        RETURN v_seen;
    END IF;
    RETURN ARRAY(SELECT DISTINCT unnest(v_seen));
END
$$;

-- An asker who gives no time is taken to be where the context's latest message was written.
CREATE FUNCTION comind_private.last_utc_offset(p_tenant text, p_context text) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT m.utc_offset
        FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context = p_context
            AND m.type = 'OBSERVATION'
        ORDER BY m.at DESC, m.id DESC
        LIMIT 1), 0);
END
$$;

CREATE FUNCTION comind_private.scope_of(
    p_tenant text, p_contexts text[], p_filter comind_private.filter, p_exclude uuid[],
    p_scratch text, p_now timestamptz, p_with_cold boolean, p_exact_below bigint
) RETURNS comind_private.scope
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_sections text[] := ARRAY[
        'warm',
        'scratch ' || p_scratch,
        CASE WHEN p_with_cold THEN 'cold' END,
        CASE WHEN p_filter.as_of IS NOT NULL THEN 'past' END];
    v_size record := corpus_size(p_tenant);
    v scope;
BEGIN
    v.tenant := p_tenant;
    v.contexts := p_contexts;
    v.scratch := p_scratch;
    v.now := p_now;
    v.as_of := p_filter.as_of;
    v.passages := v_size.passages;
    v.average_length := greatest(v_size.terms::float8 / greatest(v_size.passages, 1), 1);
    v.shelves := ARRAY(
        SELECT shelf(path, section)
        FROM unnest(p_contexts) path, unnest(v_sections) section
        WHERE section IS NOT NULL);

    IF p_exclude <> '{}' THEN
        v.excluded := ARRAY(
            SELECT m.key
            FROM memories m
            WHERE m.tenant = p_tenant
                AND m.id = ANY (p_exclude));
    ELSE
        v.excluded := '{}';
    END IF;

    -- A row IS NULL when all of its fields are, so this asks whether any filter is set.
    IF NOT p_filter IS NULL THEN
        v.keys := ARRAY(
            SELECT f.key
            FROM unnest(p_contexts) path,
                LATERAL (SELECT f.key, f.shelf FROM filtered(p_tenant, path, p_filter) f OFFSET 0) f
            WHERE (f.shelf IN (SELECT unnest(v.shelves))) IS TRUE);
    END IF;

    IF coalesce(cardinality(v.keys), v.passages) > p_exact_below THEN
        v.in_graph := (
            SELECT sum(s.vectors) FROM large_shelves s WHERE s.tenant = p_tenant AND s.shelf = ANY (v.shelves));
        v.is_large := coalesce(v.in_graph, 0) > p_exact_below
            OR EXISTS (
                SELECT FROM memories m
                WHERE m.tenant = p_tenant
                    AND m.context = ANY (p_contexts)
                OFFSET p_exact_below)
            OR EXISTS (
                SELECT FROM vectors x
                WHERE x.tenant = p_tenant
                    AND x.shelf = ANY (v.shelves)
                OFFSET p_exact_below);
        -- Until its first sweep, a large tenant that release 0.1 wrote has all its vectors in the graph.
        IF v.is_large AND v.in_graph IS NULL THEN
            v.in_graph := CASE
                WHEN EXISTS (SELECT FROM index_sweeps s WHERE s.tenant = p_tenant) THEN 0
                ELSE v.passages
            END;
        END IF;
    ELSE
        v.is_large := false;
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.has_cold(p_scope comind_private.scope) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM memories m
        WHERE m.tenant = p_scope.tenant
            AND m.context = ANY (p_scope.contexts)
            AND m.tier = 'cold');
END
$$;
