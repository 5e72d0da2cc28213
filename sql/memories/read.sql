CREATE FUNCTION comind.get(tenant text, id uuid, within text DEFAULT NULL) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM require_readable(tenant, within, 'memory', id);
    RETURN QUERY SELECT s.* FROM memory_by_id(tenant, id) m, shown(m) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.get IS 'One memory, or an error if the tenant has none with that id.';

CREATE FUNCTION comind.find(
    tenant text, source_id text, context text DEFAULT '', thread text DEFAULT NULL, source_scope text DEFAULT NULL,
    scratch text DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_key uuid := source_key(jsonb_build_object(
        'source_id', source_id, 'context', given_context(tenant, within, context), 'thread', thread,
        'source_scope', source_scope, 'scratch', scratch));
BEGIN
    RETURN QUERY
    SELECT s.*
    FROM memories m, shown(ROW(m.*)::memories) s
    WHERE m.tenant = find.tenant
        AND m.source_key = v_key
        AND is_present(m.content, m.expires_at, statement_timestamp());
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.find IS 'The memory that was stored under your own id in that very place, or no row.';

CREATE FUNCTION comind.source_status(tenant text, memories jsonb, within text DEFAULT NULL)
RETURNS TABLE (index integer, status text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_known record := known_sources(tenant, checked_memories(tenant, within, memories));
    v_stored comind_private.memories;
BEGIN
    FOR v_place IN 1..coalesce(cardinality(v_known.stored_ids), 0) LOOP
        index := v_place - 1;
        status := 'new';
        -- A message that has lost words to an erasure is both stored and erased.
        IF v_known.erased_ids[v_place] IS NOT NULL THEN
            status := 'erased';
        ELSIF v_known.stored_ids[v_place] IS NOT NULL THEN
            v_stored := memory_by_id(tenant, v_known.stored_ids[v_place]);
            IF is_present(v_stored.content, v_stored.expires_at, statement_timestamp()) THEN
                status := 'stored';
            END IF;
        END IF;
        RETURN NEXT;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.source_status IS
    'For each memory that `remember_many` could be given, by its index from 0, whether its source_id is new, stored '
    'or erased. Writes nothing.';

CREATE FUNCTION comind.history(tenant text, id uuid, within text DEFAULT NULL) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM require_readable(tenant, within, 'memory', id);
    RETURN QUERY
    SELECT earlier.*
    FROM memory_versions v, jsonb_populate_record(NULL::comind.memory, v.fields) earlier
    WHERE v.tenant = history.tenant
        AND v.memory_id = history.id
    ORDER BY v.version;
    RETURN QUERY SELECT * FROM comind.get(tenant, id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.history IS 'Every version of a memory, oldest first.';

CREATE FUNCTION comind.key_history(tenant text, key text, context text DEFAULT '', within text DEFAULT NULL)
RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, context);
BEGIN
    RETURN QUERY
    SELECT s.*
    FROM memories m, shown(ROW(m.*)::memories) s
    WHERE m.tenant = key_history.tenant
        AND m.context = v_context
        AND m.fact_key = key_history.key
        AND m.scratch IS NULL
        AND is_present(m.content, m.expires_at, statement_timestamp())
    ORDER BY m.at, m.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.key_history IS
    'Every conclusion that has had this key in the context, in the order in which they held.';

CREATE FUNCTION comind.contexts(tenant text, context text DEFAULT '', within text DEFAULT NULL) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, context);
BEGIN
    IF EXISTS (SELECT FROM memories m WHERE m.tenant = contexts.tenant AND m.context = v_context) THEN
        RETURN NEXT v_context;
    END IF;
    RETURN QUERY SELECT unnest(descendants(tenant, v_context));
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.contexts IS
    'Of a context and those below it, the ones that hold memories, in the order of their paths.';
