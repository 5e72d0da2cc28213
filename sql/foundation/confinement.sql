-- A public function's argument `within` confines the call to a context's subtree. The function checks each context and
-- id that it is given, with the functions here, and then works as for any caller. With no `within` they check no id.

-- The subtree is the caller's own, to read and to change.
CREATE FUNCTION comind_private.can_change(p_within text, p_context text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_within IS NULL OR is_within(p_context, p_within);

CREATE FUNCTION comind_private.can_read(p_within text, p_context text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN can_change(p_within, p_context) OR is_within(p_within, p_context);

CREATE FUNCTION comind_private.has_contexts_below(p_tenant text, p_context text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_after text := CASE p_context WHEN '' THEN '' ELSE p_context || '/' END;
    v_before text := end_of_subtree(p_context);
BEGIN
    RETURN EXISTS (SELECT FROM memories m WHERE m.tenant = p_tenant AND m.context > v_after AND m.context < v_before)
        OR EXISTS (SELECT FROM goals g WHERE g.tenant = p_tenant AND g.context > v_after AND g.context < v_before)
        OR EXISTS (SELECT FROM identities i WHERE i.tenant = p_tenant AND i.context > v_after AND i.context < v_before);
END
$$;

-- Why the caller may not name this path, which context_problem has passed. Revision 0001 took a slash at either end,
-- so an unconfined call may still have one where it cannot reach anybody else.
CREATE FUNCTION comind_private.reach_problem(p_tenant text, p_within text, p_path text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF has_blank_end(p_path) THEN
        IF p_within IS NOT NULL OR has_contexts_below(p_tenant, btrim(p_path, '/')) THEN
            RETURN blank_part_problem(p_path);
        END IF;
    ELSIF p_path <> '' AND NOT can_change(p_within, p_path) THEN
        RETURN format('context %L lies outside %L, to which this call is confined', p_path, p_within);
    END IF;
    RETURN NULL;
END
$$;

-- The context that an argument names. NULL and '' name the default, which is p_within or else the root.
CREATE FUNCTION comind_private.given_context(p_tenant text, p_within text, p_path text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_context text := context_path(p_path);
BEGIN
    IF p_within IS NULL AND has_blank_end(p_path) IS NOT TRUE THEN
        RETURN v_context;
    END IF;
    PERFORM refuse(reach_problem(p_tenant, p_within, p_path));
    IF has_blank_end(p_path) THEN
        RAISE WARNING 'a context has an empty part, as if an id were missing: write a path such as users/ann';
    END IF;
    RETURN coalesce(nullif(v_context, ''), p_within, '');
END
$$;

-- NULL if there is no such thing. The kind is memory, goal, cue, turn, branch or tool call.
CREATE FUNCTION comind_private.context_of(p_tenant text, p_kind text, p_id uuid) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    CASE p_kind
        WHEN 'memory' THEN RETURN (SELECT m.context FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id);
        WHEN 'goal' THEN RETURN (SELECT g.context FROM goals g WHERE g.tenant = p_tenant AND g.id = p_id);
        WHEN 'cue' THEN RETURN (SELECT c.context FROM cues c WHERE c.tenant = p_tenant AND c.id = p_id);
        WHEN 'turn' THEN RETURN (SELECT t.context FROM turns t WHERE t.tenant = p_tenant AND t.id = p_id);
        WHEN 'branch' THEN RETURN (SELECT b.context FROM branches b WHERE b.tenant = p_tenant AND b.id = p_id);
        WHEN 'tool call' THEN
            p_id := (SELECT c.turn_id FROM tool_calls c WHERE c.tenant = p_tenant AND c.id = p_id);
            RETURN context_of(p_tenant, 'turn', p_id);
    END CASE;
END
$$;

-- Of its ancestors, a confined caller sees only the memories and the goals. It cannot tell the rest from what does not
-- exist, so that counts as hidden too.
CREATE FUNCTION comind_private.is_hidden(p_tenant text, p_within text, p_kind text, p_id uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_context text;
BEGIN
    IF p_within IS NULL OR p_id IS NULL THEN
        RETURN false;
    END IF;
    v_context := context_of(p_tenant, p_kind, p_id);
    RETURN v_context IS NULL OR NOT CASE
        WHEN p_kind IN ('memory', 'goal') THEN can_read(p_within, v_context)
        ELSE can_change(p_within, v_context)
    END;
END
$$;

-- For the calls to which an id that does not exist is no error.
CREATE FUNCTION comind_private.unless_hidden(p_tenant text, p_within text, p_kind text, p_id uuid) RETURNS uuid
LANGUAGE sql STABLE
RETURN CASE WHEN p_within IS NULL OR NOT is_hidden(p_tenant, p_within, p_kind, p_id) THEN p_id END;

-- Whether one of the memories exists where the caller may not read. A turn treats that one as erased.
CREATE FUNCTION comind_private.any_unreadable(p_tenant text, p_within text, p_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_within IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT FROM memories m
        WHERE m.tenant = p_tenant
            AND m.id = ANY (p_ids)
            AND NOT can_read(p_within, m.context));
END
$$;

CREATE FUNCTION comind_private.require_readable(p_tenant text, p_within text, p_kind text, VARIADIC p_ids uuid[])
RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_within IS NOT NULL THEN
        PERFORM refuse(format('there is no %s %s within %L', p_kind, id, p_within), 'not found')
        FROM unnest(p_ids) id
        WHERE is_hidden(p_tenant, p_within, p_kind, id);
    END IF;
END
$$;

CREATE FUNCTION comind_private.require_writable(p_tenant text, p_within text, p_kind text, VARIADIC p_ids uuid[])
RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_within IS NOT NULL THEN
        PERFORM require_readable(p_tenant, p_within, p_kind, VARIADIC p_ids);
        PERFORM refuse(format('%s %s lives in a context above %L, and is read-only from there', p_kind, id, p_within))
        FROM unnest(p_ids) id
        WHERE NOT can_change(p_within, context_of(p_tenant, p_kind, id));
    END IF;
END
$$;
