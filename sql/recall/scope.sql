-- Where and when a recall looks. `keys` is NULL unless a filter narrows the shelves further.
CREATE TYPE comind_private.scope AS (
    tenant text,
    contexts text[],
    shelves integer[],
    keys bigint[],
    excluded bigint[],
    scratch text,
    now timestamptz,
    as_of timestamptz
);

CREATE FUNCTION comind_private.scope_of(
    p_tenant text, p_contexts text[], p_filter comind_private.filter, p_exclude uuid[],
    p_scratch text, p_now timestamptz, p_with_cold boolean
) RETURNS comind_private.scope
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_sections text[] := ARRAY[
        'warm', 'scratch ' || p_scratch, CASE WHEN p_with_cold THEN 'cold' END, CASE WHEN p_filter.as_of IS NOT NULL THEN 'past' END];
    v scope := (p_tenant, p_contexts, NULL, NULL, NULL, p_scratch, p_now, p_filter.as_of);
BEGIN
    v.shelves := ARRAY(SELECT DISTINCT shelf(path, section) FROM unnest(p_contexts) path, unnest(v_sections) section WHERE section IS NOT NULL);
    v.excluded := ARRAY(SELECT m.key FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_exclude));
    IF NOT p_filter IS NULL THEN
        v.keys := ARRAY(
            SELECT f.key FROM unnest(p_contexts) path, LATERAL (
                SELECT f.key FROM filtered(p_tenant, path, p_filter) f WHERE f.shelf = ANY (v.shelves) OFFSET 0) f);
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.has_cold(p_scope comind_private.scope) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM memories m WHERE m.tenant = p_scope.tenant AND m.context = ANY (p_scope.contexts) AND m.tier = 'cold');
END
$$;
