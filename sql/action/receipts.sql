CREATE FUNCTION comind_private.receipt_of(c comind_private.tool_calls) RETURNS jsonb
LANGUAGE sql STABLE
RETURN to_jsonb(c) - '{tenant,place,texts,is_approved,is_untrusted}'::text[]
    || jsonb_build_object('tool', coalesce((c).tool, '')) || (c).texts - 'fingerprint';

-- The state of a call that was still running when its turn stopped. A write may or may not have taken effect.
CREATE FUNCTION comind_private.cut_off(c comind_private.tool_calls) RETURNS comind_private.tool_calls
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF c.status = 'running' THEN
        c.status := CASE c.effect WHEN 'read' THEN 'failed' ELSE 'unknown' END;
        c.texts := c.texts || '{"problem": "its turn stopped while it ran"}';
    END IF;
    RETURN c;
END
$$;

-- Ends the calls that the turns left running. With p_is_over the turns cannot resume, so calls that await approval,
-- or are approved but have not run, are denied.
CREATE FUNCTION comind_private.close_calls(p_tenant text, p_turns uuid[], p_is_over boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tool_calls c
    SET status = (cut_off(ROW(c.*))).status, texts = (cut_off(ROW(c.*))).texts
    WHERE c.tenant = p_tenant
        AND c.turn_id = ANY (p_turns)
        AND c.status = 'running';
    UPDATE tool_calls c
    SET status = 'denied', texts = c.texts || '{"problem": "its turn ended before it could run"}'
    WHERE p_is_over
        AND c.tenant = p_tenant
        AND c.turn_id = ANY (p_turns)
        AND c.status IN ('awaiting', 'approved');
END
$$;

-- Ties a running turn to the memories that it has shown. False if one of them has been erased.
CREATE FUNCTION comind_private.hold_shown(p_turn comind_private.turns, p_shown uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF p_turn.is_erased OR any_forgotten(p_turn.tenant, p_shown) THEN
        RETURN false;
    END IF;
    INSERT INTO turn_memories (tenant, turn_id, memory_id, was_shown, was_written)
    SELECT DISTINCT p_turn.tenant, p_turn.id, shown, true, false
    FROM unnest(p_shown) shown
    ON CONFLICT DO NOTHING;
    RETURN true;
END
$$;

CREATE FUNCTION comind_private.audit_call(c comind_private.tool_calls, p_action text) RETURNS void
LANGUAGE sql AS $$
    SELECT audit(c.tenant, p_action, c.id, jsonb_build_object(
        'turn', c.turn_id, 'tool', c.tool, 'version', c.version, 'effect', c.effect, 'status', c.status))
$$;

-- Finds the earlier call whose outcome this one reuses, so that in a turn a write runs once and is approved once.
-- A repeatable write may run again once another has succeeded since both it and p_repeatable_since.
CREATE FUNCTION comind_private.precedent(p_call comind_private.tool_calls, p_repeatable_since integer)
RETURNS comind_private.tool_calls
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v tool_calls := (
        SELECT c FROM tool_calls c
        WHERE c.tenant = p_call.tenant
            AND c.turn_id = p_call.turn_id
            AND c.tool = p_call.tool
            AND c.texts -> 'fingerprint' = p_call.texts -> 'fingerprint'
            AND (
                NOT c.is_approved
                OR (c.status IN ('awaiting', 'approved') AND c.version = p_call.version)
                OR (c.effect <> 'read' AND c.attempts > 0 AND c.status <> 'failed'))
        ORDER BY c.place DESC LIMIT 1);
BEGIN
    IF v.status IS DISTINCT FROM 'succeeded' THEN
        RETURN v;
    ELSIF EXISTS (
        SELECT FROM tool_calls c
        WHERE c.tenant = v.tenant
            AND c.turn_id = v.turn_id
            AND c.place > v.place
            AND c.place > p_repeatable_since
            AND c.effect <> 'read'
            AND c.status = 'succeeded'
    ) THEN
        RETURN NULL;
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind.begin_call(
    tenant text, turn_id uuid, run integer, call jsonb, shown uuid[] DEFAULT '{}', spent jsonb DEFAULT NULL,
    within text DEFAULT NULL
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_turn turns := locked_turn(tenant, unless_hidden(tenant, within, 'turn', turn_id));
    v tool_calls := jsonb_populate_record(NULL::tool_calls, call);
    v_earlier tool_calls;
BEGIN
    PERFORM refuse(choice_problem('status', v.status, '{running,awaiting,denied,invalid}'));
    IF (v_turn.status = 'running' AND v_turn.run = run) IS NOT TRUE
        OR any_unreadable(tenant, within, shown)
        OR NOT hold_shown(v_turn, shown)
    THEN
        PERFORM leave_tenant(v_outer);
        RETURN NULL;
    END IF;
    PERFORM spend(v_turn, spent);
    v.tenant := tenant;
    v.turn_id := turn_id;
    v.at := clock_timestamp();
    v.id := ordered_id(v.at);
    v.place := (
        SELECT coalesce(max(c.place), 0) + 1
        FROM tool_calls c
        WHERE c.tenant = v.tenant
            AND c.turn_id = v.turn_id);
    v.branch_id := coalesce(v.branch_id, v_turn.branch_id);
    v.texts := given(call) - ARRAY(
        SELECT jsonb_object_keys(call) EXCEPT SELECT unnest('{tool,arguments,fingerprint,problem,origins}'::text[]));
    v.is_untrusted := jsonb_path_exists(call, '$.origins[*] ? (@.is_untrusted == true)');
    v.tool := CASE WHEN v.effect IS NOT NULL THEN v.tool END;
    v.is_approved := NULL;
    v.had_secret := false;
    v.milliseconds := 0;

    IF v.status IN ('running', 'awaiting') THEN
        v_earlier := precedent(v, (call ->> 'repeatable_since')::integer);
        IF v_earlier.status IN ('awaiting', 'approved') THEN
            v := v_earlier;
            v.status := CASE v.status WHEN 'approved' THEN 'running' ELSE v.status END;
        ELSIF v_earlier.id IS NOT NULL THEN
            v.status := CASE v_earlier.status WHEN 'succeeded' THEN 'replayed' ELSE (cut_off(v_earlier)).status END;
            v.texts := v_earlier.texts;
        END IF;
        IF v.status IN ('running', 'awaiting') AND (capability_of(v)).resting_until > clock_timestamp() THEN
            v.status := 'failed';
            v.texts := v.texts || '{"problem": "it has failed too often, and is not called for a while"}';
        END IF;
    END IF;
    v.attempts := (v.status = 'running')::integer;
    v.is_stable := is_stable(capability_of(v));
    INSERT INTO tool_calls SELECT v.*
    ON CONFLICT ON CONSTRAINT tool_calls_pkey DO UPDATE
    SET status = excluded.status, attempts = excluded.attempts, texts = excluded.texts;
    PERFORM audit_call(v, 'begin_call');
    PERFORM leave_tenant(v_outer);
    RETURN receipt_of(v);
END
$$;
COMMENT ON FUNCTION comind.begin_call IS
    'Writes the receipt of a tool call with the gate''s status, and returns it with the final one: '
    'the tool may run only if that is `running`. '
    'It uses up an approval of the same arguments, and never lets a finished write run again. '
    'NULL if the turn has lost its lease, or a memory that it showed has been erased.';

CREATE FUNCTION comind.end_call(
    tenant text, id uuid, outcome jsonb, shown uuid[] DEFAULT '{}', within text DEFAULT NULL
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_id uuid := unless_hidden(tenant, within, 'tool call', id);
    v_turn turns := locked_turn(tenant, (
        SELECT c.turn_id FROM tool_calls c
        WHERE c.tenant = end_call.tenant
            AND c.id = v_id));
    v_may_keep_text boolean := v_turn.id IS NOT NULL
        AND NOT any_unreadable(tenant, within, shown)
        AND hold_shown(v_turn, shown);
    v_texts jsonb := given(jsonb_build_object('result', outcome -> 'result', 'problem', outcome -> 'problem'));
    v tool_calls := jsonb_populate_record(NULL::tool_calls, outcome);
BEGIN
    PERFORM refuse(choice_problem('status', v.status, '{succeeded,empty,failed,unknown}'));
    -- The outcome is recorded even if the process has lost its turn, because it is more accurate than "unknown".
    UPDATE tool_calls c
    SET status = v.status,
        attempts = v.attempts,
        milliseconds = v.milliseconds,
        had_secret = v.had_secret,
        is_stable = c.is_stable AND v.status = 'succeeded',
        texts = CASE WHEN v_may_keep_text THEN c.texts - 'problem' || v_texts ELSE c.texts END
    WHERE c.tenant = end_call.tenant
        AND c.id = v_id
        AND c.status IN ('running', 'unknown')
    RETURNING * INTO v;
    IF FOUND THEN
        PERFORM audit_call(v, 'end_call');
        -- A call that was cancelled before it ran says nothing of its tool.
        IF v.attempts > 0 AND (v.status <> 'succeeded' OR (capability_of(v)).faults > 0) THEN
            PERFORM put_capability(v, CASE
                WHEN v.status = 'succeeded' THEN 'answered'
                WHEN outcome -> 'is_fault' = 'true' THEN 'fault'
                ELSE 'failure'
            END);
        END IF;
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN CASE WHEN v.id IS NOT NULL AND v_may_keep_text THEN receipt_of(v) END;
END
$$;
COMMENT ON FUNCTION comind.end_call IS
    'Completes a receipt. '
    'A failure resets the operation''s successes, and three faults of the tool in a row rest it for 30 seconds.';

CREATE FUNCTION comind.approvals(
    tenant text, "limit" integer DEFAULT 100, within text DEFAULT NULL, after uuid DEFAULT NULL
) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 1000));
    RETURN QUERY
    SELECT receipt_of(ROW(c.*)) FROM tool_calls c
    WHERE c.tenant = approvals.tenant
        AND c.status = 'awaiting'
        AND (after IS NULL OR c.id > after)
        AND (within IS NULL OR EXISTS (
            SELECT FROM turns t
            WHERE t.tenant = approvals.tenant
                AND t.tenant = c.tenant
                AND t.id = c.turn_id
                AND can_change(within, t.context)))
    ORDER BY c.id LIMIT "limit";
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.approvals IS
    'The tool calls that wait for the owner, oldest first. For the next page, pass the last one''s id as `after`.';

CREATE FUNCTION comind_private.decide_call(p_tenant text, p_id uuid, p_is_approved boolean, p_reason text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_rejection jsonb := jsonb_build_object('problem', concat_ws(': ', 'the owner rejected it', p_reason));
    v tool_calls;
BEGIN
    PERFORM refuse(CASE WHEN p_reason IS NOT NULL THEN text_problem('reason', p_reason, 4096) END);
    PERFORM lock_tenant(p_tenant);
    SELECT * INTO v FROM tool_calls c
    WHERE c.tenant = p_tenant
        AND c.id = p_id
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no tool call %s', p_id), 'not found');
    ELSIF v.status <> 'awaiting' AND (p_is_approved OR v.status <> 'approved') THEN
        PERFORM refuse(format('tool call %s does not wait for approval: its status is %s', p_id, v.status));
    END IF;
    UPDATE tool_calls c
    SET is_approved = p_is_approved,
        status = CASE WHEN p_is_approved THEN 'approved' ELSE 'denied' END,
        texts = c.texts - 'problem' || CASE WHEN p_is_approved THEN '{}' ELSE v_rejection END
    WHERE c.tenant = v.tenant
        AND c.id = v.id
    RETURNING * INTO v;
    INSERT INTO approved_calls (tenant, call_id, context)
    SELECT t.tenant, v.id, t.context FROM turns t
    WHERE p_is_approved
        AND t.tenant = v.tenant
        AND t.id = v.turn_id;
    PERFORM audit_call(v, CASE WHEN p_is_approved THEN 'approve_call' ELSE 'reject_call' END);
    RETURN receipt_of(v);
END
$$;

CREATE FUNCTION comind.approve(tenant text, id uuid, within text DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_receipt jsonb;
BEGIN
    PERFORM require_writable(tenant, within, 'tool call', id);
    v_receipt := decide_call(tenant, id, p_is_approved => true, p_reason => NULL);
    PERFORM leave_tenant(v_outer);
    RETURN v_receipt;
END
$$;
COMMENT ON FUNCTION comind.approve IS 'Approves one waiting call, once and with exactly its arguments.';

CREATE FUNCTION comind.reject(tenant text, id uuid, reason text DEFAULT NULL, within text DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_receipt jsonb;
BEGIN
    PERFORM require_writable(tenant, within, 'tool call', id);
    v_receipt := decide_call(tenant, id, p_is_approved => false, p_reason => reason);
    PERFORM leave_tenant(v_outer);
    RETURN v_receipt;
END
$$;
COMMENT ON FUNCTION comind.reject IS 'Rejects a waiting call, or withdraws an approval that has not been used.';
