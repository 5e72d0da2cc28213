CREATE TYPE comind.identity AS (
    context text,
    version integer,
    recorded_at timestamptz,
    intent text,
    description text,
    "values" text[],
    directives text[],
    watch_words text[],
    constraints text[],
    assumptions text[],
    worth_keeping text
);
COMMENT ON TYPE comind.identity IS
    'What a context stands for. '
    'The intent, values, directives and watch-words steer recall, and `worth_keeping` steers extraction. '
    'The rest is for the prompt.';

CREATE FUNCTION comind_private.identity_problem(p_changes jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF jsonb_typeof(p_changes) IS DISTINCT FROM 'object' THEN
        RETURN 'the changes must be an object';
    END IF;
    RETURN (
        SELECT min(coalesce(
            choice_problem('a field of an identity', f.key, identity_fields()),
            CASE
                WHEN f.key NOT IN ('intent', 'description', 'worth_keeping')
                    THEN texts_problem(f.key, f.value, 64, 2000)
                WHEN jsonb_typeof(f.value) <> 'string' THEN f.key || ' must be text'
                WHEN f.value <> '""' THEN text_problem(f.key, f.value #>> '{}', 8000)
            END))
        FROM jsonb_each(given(p_changes)) f);
END
$$;

CREATE FUNCTION comind_private.shown(i comind_private.identities) RETURNS comind.identity
LANGUAGE sql STABLE AS $$
    SELECT jsonb_populate_record(
        NULL::comind.identity,
        jsonb_build_object('context', i.context, 'version', i.version, 'recorded_at', i.recorded_at)
            || '{"values": [], "directives": [], "watch_words": [], "constraints": [], "assumptions": []}'
            || coalesce(i.fields, '{}'))
$$;

CREATE FUNCTION comind_private.own_identity(p_tenant text, p_context text) RETURNS SETOF comind_private.identities
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT * FROM identities i
    WHERE i.tenant = p_tenant
        AND i.context = p_context
    ORDER BY i.version DESC LIMIT 1
$$;

CREATE FUNCTION comind.identity(tenant text, context text DEFAULT '', within text DEFAULT NULL)
RETURNS SETOF comind.identity
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v identities;
BEGIN
    v.context := given_context(tenant, within, context);
    SELECT coalesce(max(i.version), 0), max(i.recorded_at)
    INTO v.version, v.recorded_at
    FROM own_identity(tenant, v.context) i;
    WITH fields_by_depth AS (
        SELECT f.key, f.value, l.depth
        FROM unnest(lineage(v.context)) WITH ORDINALITY l (path, depth),
            own_identity(identity.tenant, l.path) i,
            jsonb_each(i.fields) f
    ),
    list_items AS (
        SELECT s.key, item.value, min(ARRAY[s.depth, item.place]) AS place
        FROM fields_by_depth s,
            jsonb_array_elements(CASE WHEN jsonb_typeof(s.value) = 'array' THEN s.value END)
                WITH ORDINALITY item (value, place)
        GROUP BY s.key, item.value
    ),
    inherited_fields AS (
        SELECT l.key, jsonb_agg(l.value ORDER BY l.place) AS value
        FROM list_items l
        GROUP BY l.key
        UNION ALL (
            SELECT DISTINCT ON (s.key) s.key, s.value
            FROM fields_by_depth s
            WHERE jsonb_typeof(s.value) = 'string'
            ORDER BY s.key, s.depth DESC)
    )
    SELECT jsonb_object_agg(i.key, i.value) INTO v.fields
    FROM inherited_fields i;
    RETURN NEXT shown(v);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.identity IS
    'A context''s identity with what it inherits: lists add up from the root, '
    'and the nearest intent and description hold. The version is its own, or 0.';

CREATE FUNCTION comind.identity_history(tenant text, context text DEFAULT '', within text DEFAULT NULL)
RETURNS SETOF comind.identity
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, context);
BEGIN
    RETURN QUERY
    SELECT s.*
    FROM identities i, shown(ROW(i.*)::identities) s
    WHERE i.tenant = identity_history.tenant
        AND i.context = v_context
    ORDER BY i.version;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.identity_history IS 'Every version of a context''s own identity, oldest first.';

CREATE FUNCTION comind.set_identity(
    tenant text, context text, changes jsonb, language text DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.identity
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, context);
    v_old identities;
    v_new identities;
BEGIN
    PERFORM refuse(identity_problem(changes));
    PERFORM begin_write(tenant, language);
    PERFORM lock_context(tenant, v_context);
    SELECT * INTO v_old FROM own_identity(tenant, v_context);
    v_new.tenant := tenant;
    v_new.context := v_context;
    v_new.version := coalesce(v_old.version, 0) + 1;
    v_new.id := gen_random_uuid();
    v_new.recorded_at := clock_timestamp();
    SELECT coalesce(jsonb_object_agg(f.key, f.value), '{}') INTO v_new.fields
    FROM jsonb_each(coalesce(v_old.fields, '{}') || given(changes)) f WHERE f.value NOT IN ('""', '[]');

    IF v_new.fields <> coalesce(v_old.fields, '{}') THEN
        INSERT INTO identities SELECT v_new.*;
        DELETE FROM cues c
        WHERE c.tenant = v_new.tenant
            AND c.context = v_context
            AND c.kind <> 'goal'
            AND (v_new.fields -> c.kind ? c.text) IS NOT TRUE;
        PERFORM add_cue(tenant, gen_random_uuid(), p_context => v_context, p_kind => wanted.kind, p_text => wanted.text)
        FROM (
            SELECT kind COLLATE "C", jsonb_path_query(v_new.fields -> kind, 'lax $[*]') #>> '{}' AS text
            FROM unnest(steering_fields()) kind
            EXCEPT
            SELECT c.kind, c.text FROM cues c
            WHERE c.tenant = v_new.tenant
                AND c.context = v_context) wanted;
        PERFORM audit(tenant, 'set_identity', v_new.id,
            jsonb_build_object('context', v_context, 'version', v_new.version, 'changes', given(changes)));
    END IF;
    RETURN QUERY SELECT * FROM comind.identity(tenant, v_context);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_identity IS
    'Replaces the given fields (those of `comind.identity`) of a context''s own identity, as a new version. '
    'An empty text or list clears a field.';
