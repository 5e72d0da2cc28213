CREATE TYPE comind.memory AS (
    id uuid,
    content text,
    context text,
    thread text,
    speaker text,
    role text,
    at timestamptz,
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
    embedded boolean
);
COMMENT ON TYPE comind.memory IS 'A memory as it is stored. `at` is when it happened, `recorded_at` when it was first written.';

CREATE FUNCTION comind_private.shown(m comind_private.memories) RETURNS SETOF comind.memory
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT m.id, m.content, m.context, m.thread, m.speaker, m.role, m.at, m.tags, m.metadata, m.importance,
        m.confidence, m.attribution, m.source_type, m.source_id, m.source_uri, m.source_scope, m.version,
        m.recorded_at, m.updated_at,
        (SELECT true FROM unembedded u WHERE u.tenant = m.tenant AND u.memory_key = m.key) IS NULL
$$;

CREATE FUNCTION comind_private.memory_by_id(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_memory memories;
BEGIN
    SELECT * INTO v_memory FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no memory %s', p_id), 'not found');
    END IF;
    RETURN v_memory;
END
$$;

CREATE FUNCTION comind_private.source_key(p_fields jsonb) RETURNS uuid
LANGUAGE sql STABLE
RETURN CASE WHEN p_fields ->> 'source_id' IS NOT NULL THEN digest(
    btrim(coalesce(p_fields ->> 'context', ''), '/'), p_fields ->> 'thread',
    p_fields ->> 'source_scope', p_fields ->> 'source_id'
) END;
