-- Call after a change of a memory's text. Without p_vectors, it is embedded later.
CREATE FUNCTION comind_private.reindex_text(
    p_tenant text, p_id uuid, p_model text DEFAULT NULL, p_vectors jsonb DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories := memory_by_id(p_tenant, p_id);
BEGIN
    PERFORM reindex_words(v_memory, (settings_of(p_tenant)).language::regconfig);
    DELETE FROM vectors v
    WHERE v.tenant = p_tenant
        AND v.memory_key = v_memory.key;
    PERFORM queue_for_next_model(p_tenant, ARRAY[p_id]);
    PERFORM reindex_vectors(p_tenant, ARRAY[memory_by_id(p_tenant, p_id)], p_model, p_vectors);
END
$$;

-- Writes the changes over a memory, keeps what it was, and says whether anything changed.
CREATE FUNCTION comind_private.update_memory(p_tenant text, p_id uuid, p_changes jsonb, p_model text, p_vectors jsonb)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_old memories := memory_by_id(p_tenant, p_id);
    v_new memories := jsonb_populate_record(v_old, p_changes);
    v_dependents uuid[];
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
        WHEN v_old.type <> 'OBSERVATION' AND v_new.at <> v_old.at
            THEN 'the time of a conclusion cannot be changed: conclude it again'
        WHEN v_old.scratch IS NOT NULL AND v_new.expires_at IS NULL
            THEN 'a scratch memory must expire: move it to the warm tier to keep it'
        WHEN is_stub(v_old.content) THEN format('memory %s has aged out, and only its stub is left', p_id)
    END);

    IF v_new <> v_old THEN
        INSERT INTO memory_versions (tenant, memory_id, version, fields)
        SELECT p_tenant, p_id, v_old.version, to_jsonb(s) FROM shown(v_old) s;
        v_new.utc_offset := coalesce(utc_offset(p_changes ->> 'at'), v_old.utc_offset);
        v_new.claim := claim(v_new.type, v_new.content);
        UPDATE memories m
        SET content = v_new.content,
            speaker = v_new.speaker,
            role = v_new.role,
            at = v_new.at,
            tags = v_new.tags,
            metadata = v_new.metadata,
            importance = v_new.importance,
            confidence = v_new.confidence,
            attribution = v_new.attribution,
            source_type = v_new.source_type,
            source_uri = v_new.source_uri,
            utc_offset = v_new.utc_offset,
            title = v_new.title,
            expires_at = v_new.expires_at,
            claim = v_new.claim,
            stale = v_old.stale AND v_new.content = v_old.content,
            version = v_old.version + 1,
            updated_at = v_now,
            edited_at = CASE WHEN v_new.content = v_old.content THEN v_old.edited_at ELSE v_now END
        WHERE m.tenant = p_tenant
            AND m.id = p_id;
        IF v_new.expires_at IS DISTINCT FROM v_old.expires_at THEN
            PERFORM pass_on_expiry(v_old, v_new.expires_at);
        END IF;
        PERFORM audit(p_tenant, 'update', p_id,
            jsonb_build_object('version', v_old.version + 1, 'digest', text_digest(NULL, v_new.content)));
    END IF;

    -- A change of the indexed text makes stale what was derived from it, and calls for new postings and vectors.
    IF (v_new.speaker, v_new.title, v_new.content) IS DISTINCT FROM (v_old.speaker, v_old.title, v_old.content) THEN
        PERFORM touch(p_tenant, p_id, 'edited');
        v_dependents := array_remove(with_dependents(p_tenant, ARRAY[p_id]), p_id);
        UPDATE memories m SET stale = true
        WHERE m.tenant = p_tenant
            AND m.id = ANY (v_dependents)
            AND NOT m.stale;
        PERFORM revise_anchor(v_old, v_new.content);
        PERFORM reindex_text(p_tenant, p_id, p_model, p_vectors);
    ELSIF NOT (SELECT s.embedded FROM shown(v_old) s) THEN
        PERFORM reindex_vectors(p_tenant, ARRAY[v_new], p_model, p_vectors);
    END IF;
    RETURN v_new <> v_old;
END
$$;

-- Once a batch's new memories are in, writes each of the others over the memory of its source.
-- Gives the id and the outcome of every memory of the batch. The arrays run side by side.
CREATE FUNCTION comind_private.update_existing(
    p_tenant text, p_fields jsonb[], p_given comind_private.memories[], p_erased_ids uuid[], p_model text,
    p_vectors jsonb, OUT ids uuid[], OUT outcomes text[]
)
LANGUAGE plpgsql AS $$
DECLARE
    v_repeat record;
    v_changes jsonb;
BEGIN
    SELECT array_agg(coalesce(p_erased_ids[m.ordinality], m.id)),
        array_agg(CASE WHEN p_erased_ids[m.ordinality] IS NULL THEN 'created' ELSE 'erased' END)
    INTO ids, outcomes
    FROM unnest(p_given) WITH ORDINALITY m;

    FOR v_repeat IN
        SELECT m.ordinality::integer AS place, stored.id, m.source_key,
            -- What has expired is hidden until it is removed, so saying it again must give it a new life.
            CASE
                WHEN stored.expires_at <= clock_timestamp() THEN jsonb_build_object('expires_at', m.expires_at)
                ELSE '{}'
            END AS renewal
        FROM unnest(p_given) WITH ORDINALITY m,
            LATERAL (
                SELECT s.id, s.expires_at
                FROM memories s
                WHERE s.tenant = p_tenant
                    AND s.source_key = m.source_key
                OFFSET 0
            ) stored
        WHERE stored.id <> m.id
            -- A message that has lost words to an erasure is both stored and erased, and must not get them back.
            AND p_erased_ids[m.ordinality] IS NULL
        ORDER BY m.context, m.source_key, m.id
    LOOP
        ids[v_repeat.place] := v_repeat.id;
        v_changes := (p_fields[v_repeat.place] - 'context') || v_repeat.renewal;
        IF update_memory(p_tenant, v_repeat.id, p_changes => v_changes, p_model => p_model, p_vectors => p_vectors) THEN
            outcomes[v_repeat.place] := 'updated';
            -- Written again on purpose, such a message is no longer erased.
            DELETE FROM tombstones t WHERE t.tenant = p_tenant AND t.digest = v_repeat.source_key;
            IF FOUND THEN
                UPDATE memories m SET retracted = false, valid_until = NULL
                WHERE m.tenant = p_tenant
                    AND m.id = v_repeat.id;
                PERFORM reshelve(p_tenant, v_repeat.id);
            END IF;
        ELSE
            outcomes[v_repeat.place] := 'unchanged';
        END IF;
    END LOOP;
END
$$;

-- The memories of a write, as they now stand. One that stays erased is shown as it was given.
CREATE FUNCTION comind_private.remembered_as(
    p_tenant text, p_given comind_private.memories[], p_ids uuid[], p_outcomes text[]
) RETURNS SETOF comind.remembered
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT remembered.*
    FROM unnest(p_ids, p_outcomes) WITH ORDINALITY r (id, outcome, place),
        LATERAL (
            SELECT CASE r.outcome
                WHEN 'erased' THEN jsonb_populate_record(p_given[r.place], jsonb_build_object('id', r.id))
                ELSE memory_by_id(p_tenant, r.id)
            END AS memory
            OFFSET 0
        ) m,
        shown(m.memory) s,
        make_remembered(s, outcome => r.outcome) remembered
    ORDER BY r.place;
END
$$;

CREATE FUNCTION comind.remember_many(
    tenant text, memories jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL, language text DEFAULT NULL,
    skip_erased boolean DEFAULT true, within text DEFAULT NULL, idempotency_key text DEFAULT NULL
) RETURNS SETOF comind.remembered
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_now timestamptz := clock_timestamp();
    v_fields jsonb[] := checked_memories(tenant, within, memories);
    v_known record;
    v_stored_ids uuid[];
    v_erased_ids uuid[];
    v_memory comind_private.memories;
    v_given comind_private.memories[];
    v_new comind_private.memories[] := '{}';
    v_created comind_private.memories[];
    v_once idempotent_writes;
    v_ids uuid[];
    v_outcomes text[];
BEGIN
    IF idempotency_key IS NOT NULL THEN
        v_once := idempotent_write(tenant, within, idempotency_key, 'memory', jsonb_build_array(memories, skip_erased));
    END IF;
    PERFORM begin_write(tenant, language);
    v_known := known_sources(tenant, v_fields);
    IF array_remove(v_known.stored_ids, NULL) <> '{}' THEN
        -- An erasure that is under way may take them, or some of their words, which must not be written back.
        PERFORM hold_memories(tenant, v_known.stored_ids);
        v_known := known_sources(tenant, v_fields);
    END IF;
    v_stored_ids := v_known.stored_ids;
    v_erased_ids := CASE WHEN skip_erased THEN v_known.erased_ids END;
    FOR v_place IN 1..cardinality(v_fields) LOOP
        v_memory := new_memory(tenant, v_fields[v_place], ordered_id(v_now, v_place), v_now);
        v_given := v_given || v_memory;
        IF v_stored_ids[v_place] IS NULL AND v_erased_ids[v_place] IS NULL THEN
            v_new := v_new || v_memory;
        END IF;
    END LOOP;

    IF v_once.ids IS NOT NULL THEN
        RETURN QUERY SELECT * FROM remembered_as(tenant, v_given, v_once.ids, v_once.outcomes);
        PERFORM leave_tenant(v_outer);
        RETURN;
    END IF;

    v_created := insert_memories(tenant, v_new, model, vectors);
    IF cardinality(v_created) = cardinality(v_fields) AND idempotency_key IS NULL THEN
        RETURN QUERY SELECT r.* FROM unnest(v_created) m, shown(m) s, make_remembered(s, outcome => 'created') r;
    ELSE
        SELECT coalesce(u.ids, '{}'), u.outcomes INTO v_ids, v_outcomes
        FROM update_existing(tenant, v_fields, v_given, v_erased_ids, model, vectors) u;
        PERFORM record_write(v_once, v_ids, v_outcomes) WHERE idempotency_key IS NOT NULL;
        RETURN QUERY SELECT * FROM remembered_as(tenant, v_given, v_ids, v_outcomes);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.remember_many IS
    'Stores an array of memories, each an object with the fields of `remember`, all or none. With `skip_erased`, one '
    'whose source_id has been forgotten stays gone. `language` counts only for a tenant''s first write. '
    'A retry with the same `idempotency_key` stores nothing, and returns what the first call stored.';

CREATE FUNCTION comind.remember(
    tenant text, content text, context text DEFAULT '', thread text DEFAULT NULL, speaker text DEFAULT NULL,
    role text DEFAULT NULL, at timestamptz DEFAULT NULL, tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    importance float8 DEFAULT NULL, confidence float8 DEFAULT NULL, attribution text DEFAULT NULL,
    source_type text DEFAULT NULL, source_id text DEFAULT NULL, source_uri text DEFAULT NULL,
    source_scope text DEFAULT NULL, title text DEFAULT NULL, scratch text DEFAULT NULL,
    expires_at timestamptz DEFAULT NULL, embedding halfvec DEFAULT NULL, model text DEFAULT NULL,
    within text DEFAULT NULL, idempotency_key text DEFAULT NULL
) RETURNS SETOF comind.remembered
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
    SELECT r.*
    FROM comind.remember_many(
        tenant,
        memories => jsonb_build_array(jsonb_build_object(
            'content', content, 'context', context, 'thread', thread, 'speaker', speaker, 'role', role, 'at', at,
            'tags', tags, 'metadata', metadata, 'importance', importance, 'confidence', confidence,
            'attribution', attribution, 'source_type', source_type, 'source_id', source_id,
            'source_uri', source_uri, 'source_scope', source_scope, 'title', title, 'scratch', scratch,
            'expires_at', expires_at)),
        model => model,
        vectors => CASE WHEN embedding IS NOT NULL
            THEN jsonb_build_object(text_digest(label(speaker, title), content), jsonb_build_array(embedding::text))
        END,
        skip_erased => false,
        within => within,
        idempotency_key => idempotency_key) r
$$;
COMMENT ON FUNCTION comind.remember IS
    'Stores one memory. The same `source_id` in the same context, thread and `source_scope` is the same memory. '
    '`embedding`, with its `model`, serves content of one passage (750 bytes); without it the memory is found by '
    'words and embedded later. `utc_offset` comes from the session''s time zone: `remember_many` keeps the one that '
    'is written.';

CREATE FUNCTION comind.update(
    tenant text, id uuid, changes jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM require_writable(tenant, within, 'memory', id);
    PERFORM refuse(changes_problem(changes)), lock_tenant(tenant);
    PERFORM update_memory(tenant, id, p_changes => changes, p_model => model, p_vectors => vectors);
    RETURN QUERY SELECT s.* FROM memory_by_id(tenant, id) m, shown(m) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.update IS
    'Changes the given fields of a memory, and keeps the old version. A null clears title, speaker, role, '
    'source_type, source_uri or expires_at.';
