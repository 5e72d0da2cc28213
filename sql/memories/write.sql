CREATE FUNCTION comind_private.new_memory(p_tenant text, p_fields jsonb, p_id uuid, p_now timestamptz)
RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v memories;
BEGIN
    v.tenant := p_tenant;
    v.id := p_id;
    v.at := p_now;
    v.tags := '{}';
    v.metadata := '{}';
    v.importance := 0.5;
    v.confidence := 1;
    v.attribution := 'told';
    v.version := 1;
    v.recorded_at := p_now;
    v.updated_at := p_now;
    v := jsonb_populate_record(v, p_fields);
    v.context := context_path(v.context);
    v.shelf := shelf(v.context);
    v.source_key := source_key(p_fields);
    RETURN v;
END
$$;

-- Stores the memories whose source is new, and returns their ids.
CREATE FUNCTION comind_private.insert_memories(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_vectors jsonb
) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_language regconfig := (settings_of(p_tenant)).language;
    v_memory memories;
    v_analysed analysed;
    v_indexed analysed[] := '{}';
    v_inserted memories[] := '{}';
BEGIN
    -- In order of source, so that two calls that overlap cannot deadlock.
    FOR v_memory IN SELECT m.* FROM unnest(p_memories) m ORDER BY m.source_key, m.id LOOP
        v_analysed := analysed(v_memory, v_language);
        v_memory := v_analysed.memory;
        INSERT INTO memories OVERRIDING USER VALUE SELECT v_memory.*
        ON CONFLICT (tenant, source_key) WHERE source_key IS NOT NULL DO NOTHING
        RETURNING key INTO v_memory.key;
        CONTINUE WHEN NOT FOUND;
        v_analysed.memory := v_memory;
        v_indexed := v_indexed || v_analysed;
        v_inserted := v_inserted || v_memory;
    END LOOP;
    PERFORM index_words(p_tenant, v_indexed), index_meaning(p_tenant, v_inserted, p_model, p_vectors);
    RETURN ARRAY(SELECT m.id FROM unnest(v_inserted) m);
END
$$;

-- Writes the changes over a memory, keeps what it was, and says whether anything changed.
CREATE FUNCTION comind_private.revise(p_tenant text, p_id uuid, p_changes jsonb, p_model text, p_vectors jsonb)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_old memories := memory_by_id(p_tenant, p_id);
    v_new memories := jsonb_populate_record(v_old, p_changes);
BEGIN
    -- Saying the same again takes no lock.
    IF v_new = v_old AND (p_vectors IS NULL OR (SELECT s.embedded FROM shown(v_old) s)) THEN
        RETURN false;
    END IF;
    PERFORM FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id FOR NO KEY UPDATE;
    v_old := memory_by_id(p_tenant, p_id);
    v_new := jsonb_populate_record(v_old, p_changes);

    IF v_new <> v_old THEN
        INSERT INTO memory_versions (tenant, memory_id, version, fields)
        SELECT p_tenant, p_id, v_old.version, to_jsonb(s) FROM shown(v_old) s;
        UPDATE memories m
        SET content = v_new.content, speaker = v_new.speaker, role = v_new.role, at = v_new.at, tags = v_new.tags,
            metadata = v_new.metadata, importance = v_new.importance, confidence = v_new.confidence,
            attribution = v_new.attribution, source_type = v_new.source_type, source_uri = v_new.source_uri,
            version = v_old.version + 1, updated_at = v_now
        WHERE m.tenant = p_tenant AND m.id = p_id;
    END IF;
    IF (v_new.speaker, v_new.content) IS DISTINCT FROM (v_old.speaker, v_old.content) THEN
        PERFORM reindex_words(v_new, (settings_of(p_tenant)).language::regconfig);
        DELETE FROM vectors v WHERE v.tenant = p_tenant AND v.memory_key = v_old.key;
        PERFORM index_meaning(p_tenant, ARRAY[memory_by_id(p_tenant, p_id)], p_model, p_vectors);
    ELSIF NOT (SELECT s.embedded FROM shown(v_old) s) THEN
        PERFORM index_meaning(p_tenant, ARRAY[v_new], p_model, p_vectors);
    END IF;
    RETURN v_new <> v_old;
END
$$;

CREATE FUNCTION comind.remember_many(
    tenant text, memories jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL, language text DEFAULT NULL
) RETURNS TABLE (outcome text, memory comind.memory)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := clock_timestamp();
    v_given comind_private.memories[];
    v_ids uuid[];
    v_outcomes text[];
    v_created uuid[];
    v_repeat record;
BEGIN
    PERFORM refuse_invalid(tenant, memories), begin_write(tenant, language);
    SELECT array_agg(m), array_agg(m.id), array_agg('created'::text) INTO v_given, v_ids, v_outcomes
    FROM jsonb_array_elements(memories) WITH ORDINALITY e (fields, place),
        new_memory(remember_many.tenant, given(e.fields), ordered_id(v_now, e.place), v_now) m;

    v_created := insert_memories(tenant, ARRAY(
        SELECT m FROM unnest(v_given) m
        WHERE NOT EXISTS (
            SELECT FROM comind_private.memories s WHERE s.tenant = m.tenant AND s.source_key = m.source_key OFFSET 0)
    ), model, vectors);

    FOR v_repeat IN
        SELECT m.ordinality::integer AS place, stored.id
        FROM unnest(v_given) WITH ORDINALITY m,
            LATERAL (SELECT s.id FROM comind_private.memories s WHERE s.tenant = m.tenant AND s.source_key = m.source_key OFFSET 0) stored
        WHERE m.id NOT IN (SELECT unnest(v_created))
        ORDER BY m.source_key, m.id
    LOOP
        v_ids[v_repeat.place] := v_repeat.id;
        v_outcomes[v_repeat.place] := CASE
            WHEN revise(tenant, v_repeat.id, given(memories -> (v_repeat.place - 1)) - 'context', model, vectors)
            THEN 'updated' ELSE 'unchanged' END;
    END LOOP;

    RETURN QUERY
    SELECT r.outcome, s
    FROM unnest(v_ids, v_outcomes) WITH ORDINALITY r (id, outcome, place), memory_by_id(remember_many.tenant, r.id) m, shown(m) s
    ORDER BY r.place;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.remember_many IS 'Stores an array of memories, each an object with the fields of `remember`, all or none. The outcome is created, updated or unchanged. `language` counts only for a tenant''s first write.';

CREATE FUNCTION comind.remember(
    tenant text, content text, context text DEFAULT '', thread text DEFAULT NULL, speaker text DEFAULT NULL,
    role text DEFAULT NULL, at timestamptz DEFAULT NULL, tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    importance float8 DEFAULT NULL, confidence float8 DEFAULT NULL, attribution text DEFAULT NULL,
    source_type text DEFAULT NULL, source_id text DEFAULT NULL, source_uri text DEFAULT NULL,
    source_scope text DEFAULT NULL, embedding halfvec DEFAULT NULL, model text DEFAULT NULL
) RETURNS SETOF comind.memory
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
    SELECT (r.memory).*
    FROM comind.remember_many(
        tenant,
        jsonb_build_array(jsonb_build_object(
            'content', content, 'context', context, 'thread', thread, 'speaker', speaker, 'role', role, 'at', at,
            'tags', tags, 'metadata', metadata, 'importance', importance, 'confidence', confidence,
            'attribution', attribution, 'source_type', source_type, 'source_id', source_id,
            'source_uri', source_uri, 'source_scope', source_scope)),
        model,
        CASE WHEN embedding IS NOT NULL
            THEN jsonb_build_object(text_digest(speaker, content), jsonb_build_array(embedding::text)) END) r
$$;
COMMENT ON FUNCTION comind.remember IS 'Stores one memory. The same `source_id` in the same context, thread and `source_scope` is the same memory. `embedding`, with its `model`, serves content of one passage (750 bytes); without it the memory is found by words and embedded later.';

CREATE FUNCTION comind.update(tenant text, id uuid, changes jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL)
RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(changes_problem(changes)), lock_tenant(tenant);
    PERFORM revise(tenant, id, changes, model, vectors);
    RETURN QUERY SELECT s.* FROM memory_by_id(tenant, id) m, shown(m) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.update IS 'Changes the given fields of a memory, and keeps the old version. A null clears speaker, role, source_type or source_uri.';
