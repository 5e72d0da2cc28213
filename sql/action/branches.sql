CREATE FUNCTION comind_private.branch_of(b comind_private.branches) RETURNS jsonb
LANGUAGE sql STABLE
RETURN to_jsonb(b) - 'tenant'
    || CASE
        WHEN (b).status = 'open' AND (b).expires_at <= statement_timestamp() THEN '{"status": "expired"}'
        ELSE '{}'
    END::jsonb;

-- Locks the branch, which must be open.
CREATE FUNCTION comind_private.live_branch(p_tenant text, p_id uuid) RETURNS comind_private.branches
LANGUAGE plpgsql AS $$
DECLARE
    v branches;
BEGIN
    SELECT * INTO v FROM branches b
    WHERE b.tenant = p_tenant
        AND b.id = p_id
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no branch %s', p_id), 'not found');
    ELSIF branch_of(v) ->> 'status' <> 'open' THEN
        PERFORM refuse(format('branch %s is %s already', p_id, branch_of(v) ->> 'status'));
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind.branch(
    tenant text,
    context text DEFAULT NULL,
    thread text DEFAULT NULL,
    turn_id uuid DEFAULT NULL,
    tools text[] DEFAULT NULL,
    policies jsonb DEFAULT '[]',
    steps integer DEFAULT 5,
    tokens integer DEFAULT 100000,
    seconds float8 DEFAULT 300,
    within text DEFAULT NULL
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_turn turns;
    v_terms jsonb;
    v_inherited text[];
    v branches;
BEGIN
    PERFORM require_writable(tenant, within, 'turn', turn_id);
    PERFORM refuse(coalesce(
        range_problem('steps', steps, 0, 1000),
        range_problem('tokens', tokens, 1, 2147483647),
        range_problem('seconds', seconds, 0, 86400),
        CASE WHEN thread IS NOT NULL THEN text_problem('thread', thread, 512) END));
    PERFORM lock_tenant(tenant);
    v.context := given_context(tenant, within, context);
    v.thread := thread;
    v.tools := coalesce(tools, '{}');
    v.policies := policies;
    IF turn_id IS NOT NULL THEN
        PERFORM FROM turns t WHERE t.tenant = branch.tenant AND t.id = branch.turn_id FOR KEY SHARE;
        v_turn := turn_by_id(tenant, turn_id);
        v_terms := terms_of(v_turn);
        v_inherited := ARRAY(SELECT jsonb_array_elements_text(v_terms -> 'tools'));
        PERFORM refuse(CASE
            WHEN context IS NOT NULL OR thread IS NOT NULL THEN 'a branch of a turn has that turn''s context and thread'
            WHEN v_turn.is_erased THEN 'that turn has been erased'
            WHEN NOT v.tools <@ v_inherited
                THEN 'a branch cannot have a tool that its parent had not: '
                    || array_to_string(ARRAY(SELECT unnest(v.tools) EXCEPT SELECT unnest(v_inherited) ORDER BY 1), ', ')
        END);
        v.context := v_turn.context;
        v.thread := v_turn.thread;
        v.tools := coalesce(tools, v_inherited);
        v.policies := coalesce(v_terms -> 'policies', '[]') || policies;
    END IF;
    v.tenant := tenant;
    v.opened_at := clock_timestamp();
    v.id := ordered_id(v.opened_at);
    v.status := 'open';
    v.turn_id := turn_id;
    v.budget := (steps, tokens, seconds)::spending;
    v.spent := (0, 0, 0)::spending;
    v.expires_at := v.opened_at + scratch_life();
    v.merged := '{}';
    v.conflicts := '[]';
    INSERT INTO branches SELECT v.*;
    PERFORM audit(tenant, 'open_branch', v.id, jsonb_build_object(
        'turn', turn_id, 'budget', v.budget, 'tools', v.tools));
    PERFORM leave_tenant(v_outer);
    RETURN branch_of(v);
END
$$;
COMMENT ON FUNCTION comind.branch IS
    'Opens a side run with a budget of its own, for 24 hours. Its id is the scratch scope of its memories. '
    'A branch of a turn has at most that turn''s tools, and all of its policies.';

CREATE FUNCTION comind.branches(
    tenant text, id uuid DEFAULT NULL, "limit" integer DEFAULT 100, within text DEFAULT NULL
) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM require_readable(tenant, within, 'branch', id);
    PERFORM refuse(range_problem('limit', "limit", 1, 1000));
    RETURN QUERY
    SELECT branch_of(ROW(b.*))
    FROM comind_private.branches b
    WHERE b.tenant = branches.tenant
        AND can_change(within, b.context)
        AND (branches.id IS NULL OR b.id = branches.id)
    ORDER BY b.id DESC LIMIT "limit";
    IF NOT FOUND AND id IS NOT NULL THEN
        PERFORM refuse(format('there is no branch %s', id), 'not found');
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.branches IS 'The newest branches, or the one with that id.';
