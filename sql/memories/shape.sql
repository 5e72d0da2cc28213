-- The types comind.remembered and comind.hit repeat these attributes. In each of the three, a new one goes last.
CREATE TYPE comind.memory AS (
    id uuid,
    type text,
    title text,
    content text,
    context text,
    thread text,
    speaker text,
    role text,
    at timestamptz,
    utc_offset integer,
    tags text[],
    metadata jsonb,
    importance float8,
    confidence float8,
    attribution text,
    source_type text,
    source_id text,
    source_uri text,
    source_scope text,
    version integer,
    recorded_at timestamptz,
    updated_at timestamptz,
    embedded boolean,
    tier text,
    scratch text,
    expires_at timestamptz,
    status text,
    key text,
    valid_until timestamptz,
    superseded_at timestamptz,
    closed_at timestamptz,
    stale boolean,
    sources uuid[],
    goals jsonb,
    modality text,
    doubt text,
    half_life_days float8
);
COMMENT ON TYPE comind.memory IS
    'An observation or a conclusion. `at` and `valid_until` are event times; `recorded_at` and `superseded_at` are '
    'when the database learnt of them.';
CALL comind_private.create_constructor('comind.memory');

CREATE TYPE comind.remembered AS (
    id uuid,
    type text,
    title text,
    content text,
    context text,
    thread text,
    speaker text,
    role text,
    at timestamptz,
    utc_offset integer,
    tags text[],
    metadata jsonb,
    importance float8,
    confidence float8,
    attribution text,
    source_type text,
    source_id text,
    source_uri text,
    source_scope text,
    version integer,
    recorded_at timestamptz,
    updated_at timestamptz,
    embedded boolean,
    tier text,
    scratch text,
    expires_at timestamptz,
    status text,
    key text,
    valid_until timestamptz,
    superseded_at timestamptz,
    closed_at timestamptz,
    stale boolean,
    sources uuid[],
    goals jsonb,
    outcome text,
    modality text,
    doubt text,
    half_life_days float8
);
COMMENT ON TYPE comind.remembered IS
    'A memory after a write. The outcome is created, updated or unchanged; or erased, for one that was not brought '
    'back.';
CALL comind_private.create_constructor('comind.remembered', p_base => 'comind.memory');

-- This form takes columns, because an analyst may not read the whole row.
CREATE FUNCTION comind_private.status_of(p_retracted boolean, p_valid_until timestamptz, p_closed_at timestamptz)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN p_retracted THEN 'retracted'
    WHEN p_valid_until IS NOT NULL THEN 'superseded'
    WHEN p_closed_at IS NOT NULL THEN 'closed'
    ELSE 'active'
END;

CREATE FUNCTION comind_private.status_of(m comind_private.memories) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN status_of((m).retracted, (m).valid_until, (m).closed_at);

-- A stored memory in its public form.
CREATE FUNCTION comind_private.shown(m comind_private.memories) RETURNS SETOF comind.memory
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT memory.*
    FROM (
        SELECT
            (
                SELECT true
                FROM unembedded u
                WHERE u.tenant = m.tenant
                    AND u.memory_key = m.key
            ) IS NULL AS embedded,
            CASE WHEN m.type = 'OBSERVATION' THEN '{}' ELSE ARRAY(
                SELECT e.to_id
                FROM edges e
                WHERE e.tenant = m.tenant
                    AND e.from_id = m.id
                    AND e.relation = 'derived_from'
                ORDER BY e.to_id
            ) END AS sources,
            to_jsonb(ARRAY(
                SELECT jsonb_build_object('id', l.goal_id, 'strength', l.strength, 'rationale', l.rationale)
                FROM goal_links l
                WHERE l.tenant = m.tenant
                    AND l.memory_id = m.id
                ORDER BY l.goal_id
            )) AS goals
    ) looked_up,
    make_memory(
        id => m.id,
        type => m.type,
        title => m.title,
        content => m.content,
        context => m.context,
        thread => m.thread,
        speaker => m.speaker,
        role => m.role,
        at => m.at,
        utc_offset => m.utc_offset,
        tags => m.tags,
        metadata => m.metadata,
        importance => m.importance,
        confidence => m.confidence,
        attribution => m.attribution,
        source_type => m.source_type,
        source_id => m.source_id,
        source_uri => m.source_uri,
        source_scope => m.source_scope,
        version => m.version,
        recorded_at => m.recorded_at,
        updated_at => m.updated_at,
        embedded => looked_up.embedded,
        tier => m.tier,
        scratch => m.scratch,
        expires_at => m.expires_at,
        status => status_of(m),
        key => m.fact_key,
        valid_until => m.valid_until,
        superseded_at => m.superseded_at,
        closed_at => m.closed_at,
        stale => m.stale,
        sources => looked_up.sources,
        goals => looked_up.goals,
        modality => m.modality,
        doubt => m.doubt,
        half_life_days => m.half_life_days
    ) memory
$$;
