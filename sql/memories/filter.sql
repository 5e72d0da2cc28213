-- What recall and list_memories can be narrowed by. A field that is NULL does not filter.
CREATE TYPE comind_private.filter AS (
    thread text,
    speaker text,
    types text[],
    tier text,
    status text,
    tags text[],
    metadata jsonb,
    since timestamptz,
    until timestamptz,
    as_of timestamptz
);

CREATE FUNCTION comind_private.filter_problem(p_filter comind_private.filter) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN (p_filter).since > (p_filter).until THEN 'since is later than until'
    WHEN jsonb_typeof((p_filter).metadata) <> 'object' THEN 'the metadata filter must be an object'
    WHEN (p_filter).tier <> ALL (tiers()) THEN choice_problem('tier', (p_filter).tier, tiers())
    WHEN (p_filter).status <> ALL ('{active,closed,superseded,retracted}')
        THEN 'status must be one of active, closed, superseded, retracted'
    WHEN (p_filter).types IS NOT NULL THEN (
        SELECT min(choice_problem('a type', type, 'OBSERVATION'::text || artifact_types()))
        FROM unnest((p_filter).types) type)
END;

-- The memories of one context that pass a filter. Only one branch runs, each on its own index.
CREATE FUNCTION comind_private.filtered(p_tenant text, p_context text, p_filter comind_private.filter)
RETURNS SETOF comind_private.memories
LANGUAGE sql STABLE AS $$
    SELECT m.*
    FROM (
        SELECT * FROM memories m
        WHERE m.tenant = p_tenant
            AND (p_filter).thread IS NULL
        UNION ALL
        SELECT * FROM memories m
        WHERE m.tenant = p_tenant
            AND m.thread = (p_filter).thread
            AND (p_filter).thread IS NOT NULL
    ) m
    WHERE m.context = p_context
        AND m.at >= coalesce((p_filter).since, '-infinity')
        AND m.at < coalesce((p_filter).until, 'infinity')
        AND ((p_filter).speaker IS NULL OR m.speaker = (p_filter).speaker)
        AND ((p_filter).types IS NULL OR m.type = ANY ((p_filter).types))
        AND ((p_filter).tier IS NULL OR m.tier = (p_filter).tier)
        AND ((p_filter).status IS NULL OR status_of(ROW(m.*)) = (p_filter).status)
        AND ((p_filter).as_of IS NULL
            OR (m.at <= (p_filter).as_of AND coalesce(m.valid_until, 'infinity') > (p_filter).as_of))
        AND ((p_filter).tags IS NULL OR m.tags @> (p_filter).tags)
        AND ((p_filter).metadata IS NULL OR m.metadata @> (p_filter).metadata)
$$;
