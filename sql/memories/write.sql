CREATE FUNCTION comind_private.utc_offset(p_spelled text) RETURNS integer
LANGUAGE sql STABLE
RETURN date_part('epoch', p_spelled::timestamp - (p_spelled::timestamptz AT TIME ZONE 'UTC'));

CREATE FUNCTION comind_private.scratch_life() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '24 hours';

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
    v.type := 'OBSERVATION';
    v.stale := false;
    v.retracted := false;
    v.is_promoted := false;
    v.version := 1;
    v.touched_at := p_now;
    v.recorded_at := p_now;
    v.updated_at := p_now;
    v := jsonb_populate_record(v, p_fields);
    v.utc_offset := coalesce(utc_offset(p_fields ->> 'at'), 0);
    v.context := context_path(v.context);
    v.tier := CASE WHEN v.scratch IS NULL THEN 'warm' ELSE 'ephemeral' END;
    v.expires_at := CASE WHEN v.scratch IS NOT NULL THEN coalesce(v.expires_at, p_now + scratch_life()) END;
    v.shelf := shelf_of(v);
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
    v_ids uuid[];
    v_payloads jsonb[];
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
    INSERT INTO unconsolidated
    SELECT p_tenant, m.id, m.recorded_at FROM unnest(v_inserted) m WHERE m.scratch IS NULL AND m.type NOT IN ('SUMMARY', 'PROCEDURE');
    DELETE FROM tombstones t WHERE t.tenant = p_tenant AND t.digest = ANY (ARRAY(SELECT m.source_key FROM unnest(v_inserted) m));
    SELECT coalesce(array_agg(m.id ORDER BY m.id), '{}'),
        array_agg(jsonb_build_object('context', m.context, 'digest', text_digest(NULL, m.content)) ORDER BY m.id)
    INTO v_ids, v_payloads FROM unnest(v_inserted) m;
    PERFORM audit_each(p_tenant, CASE (v_inserted[1]).type WHEN 'OBSERVATION' THEN 'remember' ELSE 'conclude' END, v_ids, v_payloads);
    RETURN v_ids;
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
    -- An edit reaches other rows, as conclusions do, so it takes the same lock first.
    PERFORM lock_context(p_tenant, v_old.context);
    v_old := locked_memory(p_tenant, p_id);
    PERFORM refuse(merged_problem(v_old));
    v_new := jsonb_populate_record(v_old, p_changes);
    PERFORM refuse(CASE
        WHEN v_old.type <> 'OBSERVATION' AND v_new.at <> v_old.at THEN 'the time of a conclusion cannot be changed: conclude it again'
        WHEN v_old.scratch IS NULL AND v_new.expires_at IS NOT NULL THEN 'only a memory with a scratch scope expires' END);

    IF v_new <> v_old THEN
        INSERT INTO memory_versions (tenant, memory_id, version, fields)
        SELECT p_tenant, p_id, v_old.version, to_jsonb(s) FROM shown(v_old) s;
        UPDATE memories m
        SET content = v_new.content, speaker = v_new.speaker, role = v_new.role, at = v_new.at, tags = v_new.tags,
            metadata = v_new.metadata, importance = v_new.importance, confidence = v_new.confidence,
            attribution = v_new.attribution, source_type = v_new.source_type, source_uri = v_new.source_uri,
            utc_offset = coalesce(utc_offset(p_changes ->> 'at'), v_old.utc_offset),
            title = v_new.title, expires_at = v_new.expires_at, claim = claim(v_new.type, v_new.content),
            stale = v_old.stale AND v_new.content = v_old.content, version = v_old.version + 1, updated_at = v_now,
            edited_at = CASE WHEN v_new.content = v_old.content THEN v_old.edited_at ELSE v_now END
        WHERE m.tenant = p_tenant AND m.id = p_id;
        PERFORM audit(p_tenant, 'update', p_id,
            jsonb_build_object('version', v_old.version + 1, 'digest', text_digest(NULL, v_new.content)));
    END IF;
    IF (v_new.speaker, v_new.title, v_new.content) IS DISTINCT FROM (v_old.speaker, v_old.title, v_old.content) THEN
        PERFORM touch(p_tenant, p_id, 'edited');
        UPDATE memories m SET stale = true
        WHERE m.tenant = p_tenant AND m.id = ANY (array_remove(with_dependents(p_tenant, ARRAY[p_id]), p_id)) AND NOT m.stale;
        PERFORM revise_anchor(v_old, v_new.content);
        PERFORM reindex_words(memory_by_id(p_tenant, p_id), (settings_of(p_tenant)).language::regconfig);
        DELETE FROM vectors v WHERE v.tenant = p_tenant AND v.memory_key = v_old.key;
        PERFORM index_meaning(p_tenant, ARRAY[memory_by_id(p_tenant, p_id)], p_model, p_vectors);
    ELSIF NOT (SELECT s.embedded FROM shown(v_old) s) THEN
        PERFORM index_meaning(p_tenant, ARRAY[v_new], p_model, p_vectors);
    END IF;
    RETURN v_new <> v_old;
END
$$;

CREATE FUNCTION comind.remember_many(
    tenant text, memories jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL, language text DEFAULT NULL,
    skip_erased boolean DEFAULT true
) RETURNS SETOF comind.remembered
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
    SELECT array_agg(m), array_agg(coalesce(erased_id, m.id)), array_agg(CASE WHEN erased_id IS NULL THEN 'created' ELSE 'erased' END)
    INTO v_given, v_ids, v_outcomes
    FROM jsonb_array_elements(memories) WITH ORDINALITY e (fields, place),
        new_memory(remember_many.tenant, given(e.fields), ordered_id(v_now, e.place), v_now) m,
        erased_as(remember_many.tenant, CASE WHEN skip_erased THEN m.source_key END) erased_id;

    v_created := insert_memories(tenant, ARRAY(
        SELECT m FROM unnest(v_given) m
        WHERE m.id IN (SELECT unnest(v_ids)) AND NOT EXISTS (
            SELECT FROM comind_private.memories s WHERE s.tenant = m.tenant AND s.source_key = m.source_key OFFSET 0)
    ), model, vectors);

    FOR v_repeat IN
        SELECT m.ordinality::integer AS place, stored.id
        FROM unnest(v_given) WITH ORDINALITY m,
            LATERAL (SELECT s.id FROM comind_private.memories s WHERE s.tenant = m.tenant AND s.source_key = m.source_key OFFSET 0) stored
        WHERE m.id NOT IN (SELECT unnest(v_created))
        ORDER BY m.context, m.source_key, m.id
    LOOP
        v_ids[v_repeat.place] := v_repeat.id;
        v_outcomes[v_repeat.place] := CASE
            WHEN revise(tenant, v_repeat.id, given(memories -> (v_repeat.place - 1)) - 'context', model, vectors)
            THEN 'updated' ELSE 'unchanged' END;
    END LOOP;

    RETURN QUERY
    SELECT s.*, r.outcome
    FROM unnest(v_ids, v_outcomes) WITH ORDINALITY r (id, outcome, place),
        LATERAL (SELECT CASE r.outcome
            WHEN 'erased' THEN jsonb_populate_record(v_given[r.place], jsonb_build_object('id', r.id))
            ELSE memory_by_id(remember_many.tenant, r.id) END AS memory OFFSET 0) m,
        shown(m.memory) s
    ORDER BY r.place;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.remember_many IS 'Stores an array of memories, each an object with the fields of `remember`, all or none. With `skip_erased`, one whose source_id has been forgotten stays gone. `language` counts only for a tenant''s first write.';

CREATE FUNCTION comind.remember(
    tenant text, content text, context text DEFAULT '', thread text DEFAULT NULL, speaker text DEFAULT NULL,
    role text DEFAULT NULL, at timestamptz DEFAULT NULL, tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    importance float8 DEFAULT NULL, confidence float8 DEFAULT NULL, attribution text DEFAULT NULL,
    source_type text DEFAULT NULL, source_id text DEFAULT NULL, source_uri text DEFAULT NULL,
    source_scope text DEFAULT NULL, title text DEFAULT NULL, scratch text DEFAULT NULL,
    expires_at timestamptz DEFAULT NULL, embedding halfvec DEFAULT NULL, model text DEFAULT NULL
) RETURNS SETOF comind.remembered
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
    SELECT r.*
    FROM comind.remember_many(
        tenant,
        jsonb_build_array(jsonb_build_object(
            'content', content, 'context', context, 'thread', thread, 'speaker', speaker, 'role', role, 'at', at,
            'tags', tags, 'metadata', metadata, 'importance', importance, 'confidence', confidence,
            'attribution', attribution, 'source_type', source_type, 'source_id', source_id,
            'source_uri', source_uri, 'source_scope', source_scope, 'title', title, 'scratch', scratch,
            'expires_at', expires_at)),
        model,
        CASE WHEN embedding IS NOT NULL
            THEN jsonb_build_object(text_digest(label(speaker, title), content), jsonb_build_array(embedding::text)) END,
        skip_erased => false) r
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
COMMENT ON FUNCTION comind.update IS 'Changes the given fields of a memory, and keeps the old version. A null clears title, speaker, role, source_type or source_uri.';
