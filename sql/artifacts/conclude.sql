-- Finds, by an index, the conclusions that differ only in case, spacing or a closing stop. Whether one of them is a
-- repeat is for is_repeat to say. Stored rows hold this digest, so it must not change.
CREATE FUNCTION comind_private.claim(p_type text, p_content text) RETURNS uuid
LANGUAGE sql STABLE
RETURN CASE WHEN p_type <> 'OBSERVATION' THEN digest(
    p_type,
    btrim(rtrim(regexp_replace(lower(normalize(stream_safe(p_content)) COLLATE unicode_case), '\s+', ' ', 'g'), ' .!。'))
) END;

CREATE FUNCTION comind_private.insert_conclusion(p_new comind_private.memories, p_model text, p_vectors jsonb)
RETURNS uuid
LANGUAGE plpgsql AS $$
BEGIN
    p_new.superseded_at := CASE WHEN p_new.valid_until IS NOT NULL THEN p_new.recorded_at END;
    p_new.shelf := shelf_of(p_new);
    PERFORM insert_memories(p_new.tenant, ARRAY[p_new], p_model, p_vectors);
    RETURN p_new.id;
END
$$;

-- The conclusion that p_new only repeats, if one has its digest or its key. Consolidation finds the others.
CREATE FUNCTION comind_private.repeated_conclusion(p_new comind_private.memories, p_sources uuid[]) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT m.id
        FROM (
                SELECT c.id FROM memories c
                WHERE c.tenant = p_new.tenant
                    AND c.claim = p_new.claim
                    AND c.context = p_new.context
                UNION
                SELECT (version_at(p_new, p_new.at)).id
            ) candidate,
            LATERAL (SELECT * FROM memories m WHERE m.tenant = p_new.tenant AND m.id = candidate.id OFFSET 0) m,
            LATERAL (
                -- The very same statement again is a retry, whatever has become of the first.
                SELECT count(*) = cardinality(p_sources) AS is_retry
                FROM edges e
                WHERE e.tenant = p_new.tenant
                    AND e.from_id = m.id
                    AND e.relation = 'derived_from'
                    AND e.to_id = ANY (p_sources)
                    AND p_new.at = ANY (e.stated_at)
            ) said
        WHERE is_repeat(ROW(m.*), p_new)
            AND m.scratch IS NOT DISTINCT FROM p_new.scratch
            AND (m.expires_at IS NULL OR m.expires_at > p_new.recorded_at)
            AND (p_new.fact_key IS NULL OR m.fact_key = p_new.fact_key)
            AND (said.is_retry OR (
                m.closed_at IS NULL
                AND NOT m.retracted
                AND (p_new.fact_key IS NOT NULL OR NOT merge_would_lose(ROW(m.*), p_new, p_sources))
                AND (holds_at(ROW(m.*), p_new.at)
                    OR (m.fact_key IS NULL AND p_new.at < coalesce(m.valid_until, 'infinity')))))
        ORDER BY said.is_retry DESC, m.content = p_new.content DESC, m.at DESC, m.id
        LIMIT 1);
END
$$;

-- A key that is new goes to the conclusion that has said the same without one.
CREATE FUNCTION comind_private.adopt_key(p_new comind_private.memories, p_sources uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid;
BEGIN
    IF p_new.fact_key IS NULL OR EXISTS (SELECT FROM same_key(p_new)) THEN
        RETURN;
    END IF;
    SELECT m.id INTO v_id
    FROM memories m
    WHERE m.tenant = p_new.tenant
        AND m.claim = p_new.claim
        AND m.context = p_new.context
        AND m.fact_key IS NULL
        AND m.scratch IS NOT DISTINCT FROM p_new.scratch
        AND m.valid_until IS NULL
        AND m.closed_at IS NULL
        AND is_repeat(ROW(m.*), p_new)
        AND NOT merge_would_lose(ROW(m.*), p_new, p_sources)
    LIMIT 1;
    IF FOUND THEN
        UPDATE memories m SET fact_key = p_new.fact_key
        WHERE m.tenant = p_new.tenant
            AND m.id = v_id;
        PERFORM touch(p_new.tenant, v_id, 'given a key'), audit(p_new.tenant, 'set_key', v_id);
    END IF;
END
$$;

-- Fits a keyed conclusion between its key's others by event time. Returns its id, or that of the
-- following one if that says the same and so only begins earlier.
CREATE FUNCTION comind_private.place_by_key(p_new comind_private.memories, p_model text, p_vectors jsonb) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_before memories := version_at(p_new, p_new.at);
    v_after memories;
    v_placed uuid;
BEGIN
    IF v_before.id IS NOT NULL THEN
        v_after := split_after(v_before, p_new.at);
        p_new.valid_until := coalesce(v_after.at, v_before.valid_until);
        PERFORM set_valid_until(p_new.tenant, v_before.id, p_new.at);
    END IF;
    v_after := (SELECT k FROM same_key(p_new) k WHERE k.at > p_new.at ORDER BY k.at, k.valid_until LIMIT 1);
    IF v_before.id IS NULL THEN
        p_new.valid_until := v_after.at;
    END IF;

    IF is_repeat(v_after, p_new)
        AND v_after.at = p_new.valid_until
        AND v_after.closed_at IS NULL
    THEN
        p_new := v_after;
        v_placed := v_after.id;
    ELSE
        v_placed := insert_conclusion(p_new, p_model, p_vectors);
        IF v_before.id IS NULL AND v_after.id IS NOT NULL THEN
            PERFORM put_edge(v_after, 'supersedes', p_new, '{}');
        END IF;
    END IF;
    IF v_before.id IS NOT NULL THEN
        PERFORM chain_after(p_older => v_before, p_newer => p_new);
    END IF;
    -- Working memory holds what is true now.
    IF v_before.tier = 'hot'
        AND p_new.valid_until IS NULL
        AND v_placed <> coalesce(v_after.id, v_before.id)
    THEN
        PERFORM move_tier(v_before, 'warm', 'superseded'), move_tier(p_new, 'hot', 'replaces a hot conclusion');
    END IF;
    RETURN v_placed;
END
$$;

CREATE FUNCTION comind_private.new_conclusion(
    p_tenant text, p_type text, p_fields jsonb, p_key text, p_sources comind_private.memories[]
) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_inherited jsonb;
    v memories;
BEGIN
    SELECT jsonb_build_object(
        'at', max(s.at), 'scratch', max(s.scratch), 'expires_at', min(s.expires_at), 'attribution', 'inferred')
    INTO v_inherited
    FROM unnest(p_sources) s;
    v := new_memory(p_tenant, given(v_inherited) || p_fields, ordered_id(v_now), v_now);
    PERFORM refuse(format(
        'source %s cannot be seen from context %L: a conclusion lives in its sources'' context or below it, '
        'and never mixes sibling contexts or scratch scopes',
        s.id, v.context))
    FROM unnest(p_sources) s
    WHERE NOT can_see(v.context, v.scratch, s);
    IF v.scratch IS NOT NULL AND v_inherited ->> 'scratch' IS NULL AND NOT p_fields ? 'expires_at' THEN
        v.expires_at := least(v.expires_at, v_now + scratch_life());
    END IF;
    v.type := p_type;
    v.utc_offset := (SELECT s.utc_offset FROM unnest(p_sources) s ORDER BY s.at DESC LIMIT 1);
    v.fact_key := p_key;
    v.claim := claim(p_type, v.content);
    v.first_source := (p_sources[1]).id;
    v.last_stated_at := v.at;
    RETURN v;
END
$$;

-- A sound statement lifts the doubt from the conclusion that it repeats. If the owner states it, it is no longer
-- somebody else's either. Says whether that changed it.
CREATE FUNCTION comind_private.confirm(
    p_kept comind_private.memories, p_repeat comind_private.memories, p_is_stated boolean
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_is_adopted boolean := p_is_stated AND p_repeat.source_type IS NULL AND p_kept.source_type IS NOT NULL;
BEGIN
    IF p_repeat.doubt IS NOT NULL OR p_kept.doubt IS NULL AND NOT v_is_adopted THEN
        RETURN false;
    END IF;
    UPDATE memories m
    SET doubt = NULL, confidence = p_repeat.confidence, source_type = CASE WHEN NOT v_is_adopted THEN m.source_type END
    WHERE m.tenant = p_kept.tenant
        AND m.id = p_kept.id;
    RETURN true;
END
$$;

CREATE FUNCTION comind.conclude(
    tenant text, type text, content text, sources uuid[] DEFAULT NULL,
    context text DEFAULT NULL, key text DEFAULT NULL,
    at timestamptz DEFAULT NULL, title text DEFAULT NULL, confidence float8 DEFAULT NULL,
    importance float8 DEFAULT NULL, tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    attribution text DEFAULT NULL, scratch text DEFAULT NULL, evidence jsonb DEFAULT '{}', goals jsonb DEFAULT '{}',
    skip_erased boolean DEFAULT false, model text DEFAULT NULL, vectors jsonb DEFAULT NULL,
    expires_at timestamptz DEFAULT NULL, within text DEFAULT NULL, modality text DEFAULT NULL,
    doubt text DEFAULT NULL, half_life_days float8 DEFAULT NULL, language text DEFAULT NULL,
    source_type text DEFAULT NULL, stated boolean DEFAULT false, idempotency_key text DEFAULT NULL
) RETURNS SETOF comind.remembered
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_fields jsonb := given(jsonb_build_object(
        'content', content, 'context', context, 'at', at, 'title', title, 'confidence', confidence,
        'importance', importance, 'tags', tags, 'metadata', metadata, 'attribution', attribution, 'scratch', scratch,
        'expires_at', expires_at, 'source_type', source_type));
    v_sources memories[];
    v_new memories;
    v_kept memories;
    v_id uuid;
    v_changed boolean;
    v_outcome text;
    v_once idempotent_writes;
BEGIN
    type := upper(type);
    sources := ARRAY(SELECT DISTINCT unnest(sources) ORDER BY 1);
    PERFORM refuse(coalesce(
        choice_problem('type', type, artifact_types()),
        memory_problem(v_fields),
        CASE WHEN key IS NOT NULL THEN text_problem('key', key, p_most_bytes => 512) END,
        CASE WHEN modality IS NOT NULL
            THEN choice_problem('modality', modality, '{actual,planned,wished,reported}') END,
        CASE WHEN doubt IS NOT NULL THEN text_problem('doubt', doubt, p_most_bytes => 512) END,
        CASE WHEN half_life_days IS NOT NULL
            THEN range_problem('half_life_days', half_life_days, p_low => 0.01, p_high => 100000) END,
        CASE
            WHEN stated IS NULL THEN 'stated must be true or false'
            WHEN stated AND sources <> '{}' THEN 'a stated conclusion is its own source: leave out sources, or stated'
            WHEN stated AND coalesce(context, within) IS NULL
                THEN 'a conclusion needs at least one source: to state it yourself, name its context'
            WHEN NOT stated AND sources = '{}'
                THEN 'a conclusion needs at least one source: to state it yourself, leave out sources and name its '
                    'context, and in SQL pass stated => true'
        END,
        CASE WHEN sources <> '{}'
            THEN range_problem('the number of sources', cardinality(sources), p_low => 1, p_high => 10000) END,
        CASE WHEN jsonb_typeof(evidence) <> 'object' OR evidence - sources::text[] <> '{}'
            THEN 'evidence must be an object whose keys are among the sources' END
    )), lock_tenant(tenant);
    IF within IS NOT NULL THEN
        PERFORM require_readable(tenant, within, 'memory', VARIADIC sources);
        PERFORM require_readable(tenant, within, 'goal', VARIADIC ARRAY(SELECT jsonb_object_keys(goals)::uuid));
    END IF;
    IF idempotency_key IS NOT NULL THEN
        v_once := idempotent_write(tenant, within, idempotency_key, 'memory', jsonb_build_array(
            type, v_fields, sources, key, evidence, goals, modality, doubt, half_life_days));
    END IF;
    IF v_once.ids IS NOT NULL THEN
        RETURN QUERY SELECT * FROM remembered_as(tenant, NULL, v_once.ids, v_once.outcomes);
        PERFORM leave_tenant(v_outer);
        RETURN;
    END IF;
    IF stated THEN
        context := given_context(tenant, within, strict_context_path(context));
        -- The clock is read under the lock, so that statements hold in the order in which they are stored.
        PERFORM begin_write(tenant, language), lock_context(tenant, context);
        v_fields := jsonb_build_object('at', clock_timestamp(), 'attribution', 'told')
            || v_fields
            || jsonb_build_object('context', context);
        sources := ARRAY[record_statement(tenant, type, v_fields, key, model, vectors)];
    END IF;
    PERFORM hold_memories(tenant, sources);
    v_sources := ARRAY(SELECT memory_by_id(tenant, source) FROM unnest(sources) source);
    IF context IS NULL THEN
        -- Of two contexts on one line, the deeper sorts last.
        context := greatest(within, (SELECT max(s.context) FROM unnest(v_sources) s));
    END IF;
    v_fields := v_fields || jsonb_build_object('context', given_context(tenant, within, context));
    v_new := new_conclusion(tenant, type, v_fields, key, v_sources);
    v_new.modality := modality;
    v_new.doubt := doubt;
    v_new.half_life_days := half_life_days;
    PERFORM lock_context(tenant, v_new.context);
    -- A doubtful conclusion replaces nothing, so it can take only a key that is free.
    IF doubt IS NOT NULL AND EXISTS (SELECT FROM same_key(v_new)) THEN
        v_new.fact_key := NULL;
    END IF;

    v_id := (
        SELECT erased
        FROM unnest(sources) source, barred_by(tenant, type, source, v_new.context) erased
        WHERE skip_erased
            AND erased IS NOT NULL
        LIMIT 1);
    IF v_id IS NOT NULL THEN
        v_new.id := v_id;
        RETURN QUERY SELECT r.* FROM shown(v_new) s, make_remembered(s, outcome => 'erased') r;
        PERFORM leave_tenant(v_outer);
        RETURN;
    END IF;

    PERFORM adopt_key(v_new, sources);
    v_id := repeated_conclusion(v_new, sources);
    IF v_id IS NULL AND v_new.fact_key IS NULL THEN
        v_id := insert_conclusion(v_new, model, vectors);
    ELSIF v_id IS NULL THEN
        v_id := place_by_key(v_new, model, vectors);
    END IF;

    -- Whether it is new or was there already, the conclusion gets this statement's sources, goals and details.
    v_kept := locked_memory(tenant, v_id);
    SELECT bool_or(put_edge(v_kept, 'derived_from', s, coalesce(evidence -> s.id::text, '{}'), ARRAY[v_new.at]))
    INTO v_changed
    FROM unnest(v_sources) s;
    DELETE FROM rederivations r
    WHERE r.tenant = v_new.tenant
        AND r.source_id = ANY (sources)
        AND r.type = v_new.type;
    v_changed := confirm(v_kept, v_new, p_is_stated => stated) OR v_changed;
    v_changed := extend_life(v_kept, v_new.expires_at) OR v_changed;
    v_changed := put_goal_links(v_kept, goals) OR v_changed OR v_kept.stale;
    v_changed := copy_missing_details(p_kept => v_kept, p_repeat => v_new, p_model => model, p_vectors => vectors)
        OR v_changed;

    IF v_id = v_new.id THEN
        v_outcome := 'created';
    ELSIF v_changed THEN
        v_outcome := 'updated';
        UPDATE memories m
        SET at = least(m.at, v_new.at),
            last_stated_at = greatest(m.last_stated_at, v_new.at),
            stale = false
        WHERE m.tenant = v_new.tenant
            AND m.id = v_id;
        INSERT INTO unconsolidated
        SELECT tenant, v_id, v_new.recorded_at WHERE is_in_force(v_kept)
        ON CONFLICT DO NOTHING;
        PERFORM touch(tenant, v_id, 'said again'),
            audit(tenant, 'conclude_again', v_id, jsonb_build_object('sources', sources));
    ELSE
        v_outcome := 'unchanged';
    END IF;
    PERFORM record_write(v_once, ARRAY[v_id], ARRAY[v_outcome]) WHERE idempotency_key IS NOT NULL;
    RETURN QUERY SELECT r.* FROM comind.get(tenant, v_id) s, make_remembered(s, outcome => v_outcome) r;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.conclude IS
    'Stores a typed conclusion, or adds sources to the one that says the same. It lives in its deepest source''s '
    'context unless given a deeper one. `evidence` is `{source: {quote, weight, rationale}}`, and `goals` is `{goal: '
    '{strength, rationale}}`. Without `expires_at`, it expires with the first of its sources to do so. '
    'NULL or empty `sources` are refused, unless it is `stated`: it is then your own word, needs a `context`, and '
    'the statement is recorded as its source. `language` counts only for a tenant''s first write. '
    '`idempotency_key` is as in `remember_many`.';
