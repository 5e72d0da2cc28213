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
    goals jsonb
);
COMMENT ON TYPE comind.memory IS 'An observation or a conclusion. `at` and `valid_until` are event times; `recorded_at` and `superseded_at` are when the database learnt of them.';

-- A type with the columns of a memory, and then some more.
CREATE PROCEDURE comind_private.extend_memory_type(p_name text, p_columns text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TYPE %s AS (%s, %s)', p_name, (
        SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = 'comind.memory'::regclass), p_columns);
END
$$;

CALL comind_private.extend_memory_type('comind.remembered', 'outcome text');
COMMENT ON TYPE comind.remembered IS 'A memory after a write. The outcome is created, updated or unchanged; or erased, for one that was not brought back.';

-- By columns, for an analyst, who may not read the whole row.
CREATE FUNCTION comind_private.status_of(p_retracted boolean, p_valid_until timestamptz, p_closed_at timestamptz) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_retracted THEN 'retracted' WHEN p_valid_until IS NOT NULL THEN 'superseded'
    WHEN p_closed_at IS NOT NULL THEN 'closed' ELSE 'active' END;

CREATE FUNCTION comind_private.status_of(m comind_private.memories) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN status_of((m).retracted, (m).valid_until, (m).closed_at);

CREATE FUNCTION comind_private.shown(m comind_private.memories) RETURNS SETOF comind.memory
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT m.id, m.type, m.title, m.content, m.context, m.thread, m.speaker, m.role, m.at, m.utc_offset, m.tags, m.metadata,
        m.importance, m.confidence, m.attribution, m.source_type, m.source_id, m.source_uri, m.source_scope, m.version,
        m.recorded_at, m.updated_at,
        (SELECT true FROM unembedded u WHERE u.tenant = m.tenant AND u.memory_key = m.key) IS NULL,
        m.tier, m.scratch, m.expires_at,
        status_of(m), m.fact_key, m.valid_until, m.superseded_at, m.closed_at, m.stale,
        CASE WHEN m.type = 'OBSERVATION' THEN '{}' ELSE ARRAY(
            SELECT e.to_id FROM edges e WHERE e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'derived_from' ORDER BY e.to_id) END,
        to_jsonb(ARRAY(
            SELECT jsonb_build_object('id', l.goal_id, 'strength', l.strength, 'rationale', l.rationale)
            FROM goal_links l WHERE l.tenant = m.tenant AND l.memory_id = m.id ORDER BY l.goal_id))
$$;

-- What the embedder sees before each passage.
CREATE FUNCTION comind_private.label(p_speaker text, p_title text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN coalesce(p_speaker || ': ' || p_title, p_speaker, p_title);

CREATE FUNCTION comind_private.memory_by_id(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_memory memories;
BEGIN
    SELECT * INTO v_memory FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no memory %s in tenant %L', p_id, p_tenant), 'not found');
    END IF;
    RETURN v_memory;
END
$$;

CREATE FUNCTION comind_private.locked_memory(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id FOR NO KEY UPDATE;
    RETURN memory_by_id(p_tenant, p_id);
END
$$;

CREATE FUNCTION comind_private.source_key(p_fields jsonb) RETURNS uuid
LANGUAGE sql STABLE
RETURN CASE WHEN p_fields ->> 'source_id' IS NOT NULL THEN digest(
    btrim(coalesce(p_fields ->> 'context', ''), '/'), p_fields ->> 'thread', p_fields ->> 'scratch',
    p_fields ->> 'source_scope', p_fields ->> 'source_id'
) END;

-- For each memory, the id of the one that its source is stored as, and the id that it was erased as.
CREATE FUNCTION comind_private.known_sources(p_tenant text, p_memories jsonb[], OUT stored_ids uuid[], OUT erased_ids uuid[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg((SELECT m.id FROM memories m WHERE m.tenant = p_tenant AND m.source_key = s.key)),
        array_agg((SELECT t.erased_id FROM tombstones t WHERE t.tenant = p_tenant AND t.digest = s.key))
    INTO stored_ids, erased_ids
    FROM (SELECT source_key(fields) AS key FROM unnest(p_memories) fields OFFSET 0) s;
END
$$;
