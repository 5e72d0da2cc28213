-- What the embedder sees before each passage.
CREATE FUNCTION comind_private.label(p_speaker text, p_title text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN coalesce(p_speaker || ': ' || p_title, p_speaker, p_title);

CREATE FUNCTION comind_private.memory_by_id(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_memory memories;
BEGIN
    SELECT * INTO v_memory
    FROM memories m
    WHERE m.tenant = p_tenant
        AND m.id = p_id;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no memory %s in tenant %L', p_id, p_tenant), 'not found');
    END IF;
    RETURN v_memory;
END
$$;

CREATE FUNCTION comind_private.locked_memory(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM memories m
    WHERE m.tenant = p_tenant
        AND m.id = p_id
    FOR NO KEY UPDATE;
    RETURN memory_by_id(p_tenant, p_id);
END
$$;

-- Keeps erasure from the memories until this transaction ends, and returns how many of them are there. Whoever derives
-- from a memory, links to it or shows it must hold it first, and read it afterwards. It waits for nothing but an
-- erasure, and fails if the transaction's snapshot is older than one that took the memory or some of its words.
CREATE FUNCTION comind_private.hold_memories(p_tenant text, p_ids uuid[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_held integer;
BEGIN
    PERFORM FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_ids) FOR KEY SHARE;
    GET DIAGNOSTICS v_held = ROW_COUNT;
    RETURN v_held;
END
$$;

-- Two writes with the same key are the same memory. A write with no source_id has none.
CREATE FUNCTION comind_private.source_key(p_fields jsonb) RETURNS uuid
LANGUAGE sql STABLE
RETURN CASE WHEN p_fields ->> 'source_id' IS NOT NULL THEN digest(
    btrim(coalesce(p_fields ->> 'context', ''), '/'), p_fields ->> 'thread', p_fields ->> 'scratch',
    p_fields ->> 'source_scope', p_fields ->> 'source_id'
) END;

-- For each memory, the id of the one that its source is stored as, and the id that it was erased as.
CREATE FUNCTION comind_private.known_sources(
    p_tenant text, p_memories jsonb[], OUT stored_ids uuid[], OUT erased_ids uuid[]
)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg((SELECT m.id FROM memories m WHERE m.tenant = p_tenant AND m.source_key = s.key)),
        array_agg((SELECT t.erased_id FROM tombstones t WHERE t.tenant = p_tenant AND t.digest = s.key))
    INTO stored_ids, erased_ids
    FROM (SELECT source_key(fields) AS key FROM unnest(p_memories) fields OFFSET 0) s;
END
$$;

-- It holds the memories that are there, so the answer stands until this transaction has ended.
CREATE FUNCTION comind_private.any_erased(p_tenant text, p_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN hold_memories(p_tenant, p_ids) < (SELECT count(DISTINCT needed) FROM unnest(p_ids) needed);
END
$$;
