CREATE FUNCTION comind.register_tools(tenant text, tools jsonb, within text DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v tool_versions;
    v_versions jsonb := '{}';
BEGIN
    v.tenant := tenant;
    FOR v.name, v.definition IN SELECT t ->> 'name', t - 'name' FROM jsonb_array_elements(tools) t ORDER BY 1 LOOP
        PERFORM refuse(coalesce(
            text_problem('the name of a tool', v.name, 64),
            choice_problem('effect', v.definition ->> 'effect', '{read,write,destructive}')));
        v.digest := digest(v.definition::text);
        -- A conflict means that another process has just taken the number, perhaps for the same definition.
        LOOP
            v.version := (
                SELECT t.version FROM tool_versions t
                WHERE t.tenant = v.tenant
                    AND t.name = v.name
                    AND t.digest = v.digest);
            EXIT WHEN v.version IS NOT NULL;
            v.version := (
                SELECT coalesce(max(t.version), 0) + 1
                FROM tool_versions t
                WHERE t.tenant = v.tenant
                    AND t.name = v.name);
            v.recorded_at := clock_timestamp();
            INSERT INTO tool_versions SELECT v.* ON CONFLICT DO NOTHING;
            CONTINUE WHEN NOT FOUND;
            UPDATE capabilities c
            SET version = v.version, successes = 0, faults = 0, resting_until = NULL
            WHERE c.tenant = v.tenant
                AND c.tool = v.name;
            PERFORM audit(tenant, 'register_tool', NULL, jsonb_build_object('tool', v.name, 'version', v.version));
        END LOOP;
        v_versions := v_versions || jsonb_build_object(v.name, v.version);
    END LOOP;
    PERFORM leave_tenant(v_outer);
    RETURN v_versions;
END
$$;
COMMENT ON FUNCTION comind.register_tools IS
    'Stores the definitions that are new, each `{name, effect, description, parameters}`, '
    'and returns every tool''s version.';

CREATE FUNCTION comind.tools(tenant text)
RETURNS TABLE (name text, version integer, effect text, description text, parameters jsonb, recorded_at timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT t.name COLLATE "default", t.version, t.definition ->> 'effect', t.definition ->> 'description',
        t.definition -> 'parameters', t.recorded_at
    FROM tool_versions t
    WHERE t.tenant = tools.tenant
    ORDER BY t.name, t.version;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.tools IS 'Every version of every tool that a turn has been given.';

CREATE FUNCTION comind_private.is_stable(c comind_private.capabilities) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce((c).successes >= 3, false);

-- A learnt procedure is stable while each of its operations is.
CREATE FUNCTION comind_private.is_stable(m comind_private.memories) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce(bool_and(is_stable(ROW(c.*)::capabilities)), false)
    FROM jsonb_path_query(m.metadata, '$.operations[*]') o
    LEFT JOIN capabilities c ON c.tenant = m.tenant AND c.operation = o #>> '{}'
$$;

-- Every field is NULL if this version of the tool has no record.
CREATE FUNCTION comind_private.capability_of(p_call comind_private.tool_calls) RETURNS comind_private.capabilities
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT c FROM capabilities c
        WHERE c.tenant = p_call.tenant
            AND c.operation = p_call.operation
            AND c.version = p_call.version);
END
$$;

-- Updates an operation's record after an event: verified, answered, failure or fault. This is also the tool's
-- circuit breaker, which stays open until `resting_until`.
CREATE FUNCTION comind_private.put_capability(p_call comind_private.tool_calls, p_event text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_faults_to_rest constant integer := 3;
    c_rest constant interval := '30 seconds';
    v_old capabilities;
    v capabilities;
BEGIN
    INSERT INTO capabilities (tenant, operation, tool, version, successes, faults, resting_until)
    VALUES (p_call.tenant, p_call.operation, p_call.tool, p_call.version, 0, 0, NULL)
    ON CONFLICT DO NOTHING;
    SELECT * INTO v_old FROM capabilities c
    WHERE c.tenant = p_call.tenant
        AND c.operation = p_call.operation
    FOR NO KEY UPDATE;
    v := v_old;
    IF (v_old.version = p_call.version) IS NOT TRUE THEN
        -- Another version of the tool starts with a clean record.
        v.version := p_call.version;
        v.successes := 0;
        v.faults := 0;
        v.resting_until := NULL;
    END IF;
    v.successes := CASE p_event WHEN 'verified' THEN v.successes + 1 WHEN 'answered' THEN v.successes ELSE 0 END;
    v.faults := CASE p_event WHEN 'fault' THEN v.faults + 1 WHEN 'answered' THEN 0 ELSE v.faults END;
    v.resting_until := CASE WHEN p_event = 'fault' AND v.faults >= c_faults_to_rest THEN clock_timestamp() + c_rest
        WHEN v.faults > 0 THEN v.resting_until END;
    UPDATE capabilities c
    SET version = v.version, successes = v.successes, faults = v.faults, resting_until = v.resting_until
    WHERE c.tenant = v.tenant
        AND c.operation = v.operation;
    IF is_stable(v) <> is_stable(v_old) THEN
        PERFORM audit(
            v.tenant,
            CASE WHEN is_stable(v) THEN 'stabilise' ELSE 'destabilise' END,
            NULL,
            jsonb_build_object('operation', v.operation));
    END IF;
END
$$;

-- A turn counts once for each operation whose last call in it succeeded: for it if the turn completed, and against it
-- otherwise. A turn that a policy blocked does not count, since it shows nothing about the tool.
CREATE FUNCTION comind_private.count_successes(p_turn comind_private.turns) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_call tool_calls;
BEGIN
    FOR v_call IN
        SELECT DISTINCT ON (c.operation) *
        FROM tool_calls c
        WHERE c.tenant = p_turn.tenant
            AND c.turn_id = p_turn.id
            AND c.attempts > 0
            AND p_turn.status <> 'blocked'
        ORDER BY c.operation, c.place DESC
    LOOP
        CONTINUE WHEN v_call.status <> 'succeeded';
        PERFORM put_capability(v_call, CASE p_turn.status WHEN 'completed' THEN 'verified' ELSE 'failure' END);
    END LOOP;
END
$$;

CREATE FUNCTION comind.capabilities(tenant text)
RETURNS TABLE (
    operation text,
    tool text,
    version integer,
    successes integer,
    is_stable boolean,
    tier text,
    resting_until timestamptz
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT c.operation COLLATE "default",
        c.tool COLLATE "default",
        c.version,
        c.successes,
        is_stable(ROW(c.*)::comind_private.capabilities),
        CASE WHEN is_stable(ROW(c.*)::comind_private.capabilities) THEN 'canonical' ELSE 'warm' END,
        c.resting_until
    FROM comind_private.capabilities c
    WHERE c.tenant = capabilities.tenant
    ORDER BY c.operation;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.capabilities IS
    'How far each operation of a tool has proved itself. '
    'It is stable after three verified successes in a row, in distinct turns.';
