-- Returns the running turn that holds this turn's thread, branch or idempotency key, if there is one.
-- A rival whose lease has expired is marked as failed, and no longer counts.
CREATE FUNCTION comind_private.running_rival(p_turn comind_private.turns) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz;
    v_rival turns;
BEGIN
    PERFORM lock_keys(
        p_turn.tenant,
        ARRAY[
            p_turn.idempotency,
            coalesce(
                p_turn.branch_id,
                CASE WHEN p_turn.thread IS NOT NULL THEN thread_key(p_turn.context, p_turn.thread) END,
                p_turn.id)]);
    v_now := clock_timestamp();
    FOR v_rival IN
        SELECT * FROM turns t
        WHERE t.tenant = p_turn.tenant
            AND t.id = ANY (ARRAY(
                SELECT r.id FROM turns r
                WHERE r.tenant = p_turn.tenant
                    AND r.status = 'running'
                    AND r.branch_id IS NULL
                    AND p_turn.branch_id IS NULL
                    AND r.context = p_turn.context
                    AND r.thread = p_turn.thread
                UNION ALL
                SELECT r.id FROM turns r
                WHERE r.tenant = p_turn.tenant
                    AND r.branch_id = p_turn.branch_id
                    AND r.status = 'running'
                UNION ALL
                SELECT r.id FROM turns r
                WHERE r.tenant = p_turn.tenant
                    AND r.idempotency = p_turn.idempotency
                    AND r.status = 'running'
                UNION ALL
                SELECT r.id FROM turns r
                WHERE r.tenant = p_turn.tenant
                    AND r.id = p_turn.id
                    AND r.status = 'running'))
        FOR NO KEY UPDATE
    LOOP
        -- A rival that finished while we waited for its row still counts, because its result may need replaying.
        IF v_rival.status <> 'running' OR v_rival.lease_until > v_now THEN
            RETURN v_rival.id;
        END IF;
        UPDATE turns t
        SET status = 'failed', finished_at = v_now, lease_until = NULL
        WHERE t.tenant = p_turn.tenant
            AND t.id = v_rival.id;
        PERFORM put_texts(v_rival, abandoned());
        PERFORM close_calls(p_turn.tenant, ARRAY[v_rival.id], p_is_over => false);
        PERFORM audit(p_turn.tenant, 'abandon_turn', v_rival.id);
    END LOOP;
    RETURN NULL;
END
$$;

CREATE TYPE comind.begun AS (state text, id uuid, run integer, note jsonb, tuning jsonb);
COMMENT ON TYPE comind.begun IS
    'The state is begun; busy, with nothing changed; '
    'or ended, if the turn has its response or still waits for an approval. '
    '`run` counts resumptions, and every later call must name it. '
    '`tuning` is what profiles and applied recommendations say of the caller''s `models`, '
    'a JSON object of providers by name.';

CREATE FUNCTION comind_private.has_run_out(p_turn comind_private.turns) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM verdicts v
        WHERE v.tenant = p_turn.tenant
            AND v.turn_id = p_turn.id
            AND v.round = p_turn.rounds
            AND NOT v.passed
            AND v.code IN ('steps', 'tokens', 'time'))
$$;

-- Resumes a turn that has no response yet. It keeps its id and its receipts, so that no finished write runs twice.
CREATE FUNCTION comind_private.take_up_again(
    p_turn comind_private.turns, p_rival uuid, p_lease_seconds float8, p_models jsonb
) RETURNS comind.begun
LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz := clock_timestamp() + p_lease_seconds * interval '1 second';
    v_begun comind.begun;
BEGIN
    IF p_turn.response_id IS NOT NULL OR (p_turn.status = 'paused' AND EXISTS (
        SELECT FROM tool_calls c
        WHERE c.tenant = p_turn.tenant
            AND c.turn_id = p_turn.id
            AND c.status = 'awaiting'
    )) THEN
        v_begun.state := 'ended';
        v_begun.id := p_turn.id;
        v_begun.run := p_turn.run;
        RETURN v_begun;
    ELSIF p_rival IS NOT NULL THEN
        v_begun.state := 'busy';
        v_begun.id := p_rival;
        RETURN v_begun;
    END IF;
    PERFORM refuse(CASE
        WHEN p_turn.is_erased THEN 'the turn cannot go on, since a memory that it showed has been erased'
    END);
    PERFORM live_branch(p_turn.tenant, p_turn.branch_id) WHERE p_turn.branch_id IS NOT NULL;
    UPDATE turns t
    SET status = 'running',
        run = t.run + 1,
        finished_at = NULL,
        lease_until = v_until,
        task_class = NULL,
        response_id = NULL
    WHERE t.tenant = p_turn.tenant
        AND t.id = p_turn.id;
    PERFORM put_texts(p_turn, '{"error": null, "reason": null}');
    PERFORM audit(p_turn.tenant, 'resume_turn', p_turn.id);
    v_begun.state := 'begun';
    v_begun.id := p_turn.id;
    v_begun.run := p_turn.run + 1;
    v_begun.note := note(memory_by_id(p_turn.tenant, p_turn.input_id), p_most_characters => 0);
    v_begun.tuning := tuning_for(p_turn.tenant, p_models);
    RETURN v_begun;
END
$$;

CREATE FUNCTION comind.begin_turn(
    tenant text,
    input jsonb,
    idempotency_key text DEFAULT NULL,
    lease_seconds float8 DEFAULT 30,
    terms jsonb DEFAULT NULL,
    branch_id uuid DEFAULT NULL,
    model text DEFAULT NULL,
    vectors jsonb DEFAULT NULL,
    language text DEFAULT NULL,
    models jsonb DEFAULT NULL,
    within text DEFAULT NULL
) RETURNS SETOF comind.begun
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v turns;
    v_rival uuid;
    v_earlier turns;
    v_input memories;
    v_begun comind.begun;
BEGIN
    PERFORM require_readable(tenant, within, 'branch', branch_id);
    PERFORM refuse(coalesce(
        memory_problem(input),
        range_problem('lease_seconds', lease_seconds, 0, 86400),
        CASE WHEN idempotency_key IS NOT NULL THEN text_problem('idempotency_key', idempotency_key, 512) END));
    PERFORM lock_tenant(tenant);
    v.tenant := tenant;
    v.context := given_context(tenant, within, input ->> 'context');
    input := input || jsonb_build_object('context', v.context);
    v.thread := input ->> 'thread';
    v.branch_id := branch_id;
    IF idempotency_key IS NOT NULL THEN
        -- A confined caller's keys are its context's own, so that it can neither take a sibling's nor learn of it.
        v.idempotency := CASE
            WHEN within IS NULL THEN digest(idempotency_key)
            ELSE digest(idempotency_key, v.context)
        END;
    END IF;
    v_rival := running_rival(v);

    SELECT * INTO v_earlier FROM turns t
    WHERE t.tenant = v.tenant
        AND t.idempotency = v.idempotency
    ORDER BY t.id DESC LIMIT 1
    FOR NO KEY UPDATE;
    IF FOUND THEN
        PERFORM refuse('the turn with that idempotency key has been erased')
        WHERE any_erased(tenant, array_remove(ARRAY[v_earlier.input_id, v_earlier.response_id], NULL));
        v_input := memory_by_id(tenant, v_earlier.input_id);
        PERFORM refuse(CASE
            WHEN (v_input.content, v_input.context, v_input.thread, v_earlier.branch_id)
                IS DISTINCT FROM (input ->> 'content', v.context, v.thread, v.branch_id)
                THEN 'that idempotency key has been used for another message' END);
    END IF;

    IF v_earlier.response_id IS NOT NULL
        OR EXISTS (
            SELECT FROM tool_calls c
            WHERE c.tenant = v.tenant
                AND c.turn_id = v_earlier.id)
    THEN
        RETURN NEXT take_up_again(v_earlier, v_rival, lease_seconds, models);
    ELSIF v_rival IS NOT NULL THEN
        v_begun.state := 'busy';
        v_begun.id := v_rival;
        RETURN NEXT v_begun;
    ELSE
        IF branch_id IS NOT NULL THEN
            input := input || jsonb_build_object('scratch', (live_branch(tenant, branch_id)).id);
        END IF;
        -- A retry after a failure answers the message that is stored already.
        v.input_id := coalesce(v_input.id, (
            SELECT r.id
            FROM comind.remember_many(
                tenant,
                jsonb_build_array(input),
                model => model,
                vectors => vectors,
                language => language,
                skip_erased => false) r));
        v.started_at := clock_timestamp();
        v.id := ordered_id(v.started_at);
        v.status := 'running';
        v.run := 1;
        v.spent := (0, 0, 0)::spending;
        v.is_erased := false;
        v.lease_until := v.started_at + lease_seconds * interval '1 second';
        PERFORM unqueue_message(tenant, v.input_id) WHERE v_input.id IS NULL;
        INSERT INTO turns SELECT v.*;
        INSERT INTO turn_memories (tenant, turn_id, memory_id, was_shown, was_written)
        VALUES (tenant, v.id, v.input_id, true, false);
        PERFORM put_texts(v, jsonb_build_object('terms', terms)) WHERE terms IS NOT NULL;
        PERFORM audit(tenant, 'begin_turn', v.id);
        v_begun.state := 'begun';
        v_begun.id := v.id;
        v_begun.run := v.run;
        v_begun.note := note(memory_by_id(tenant, v.input_id), p_most_characters => 0);
        v_begun.tuning := tuning_for(tenant, models);
        RETURN NEXT v_begun;
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.begin_turn IS
    'Takes the lease on a thread or a branch, and stores the input, a memory''s fields, '
    'and the `terms` that bind the turn. With the idempotency key of a turn that has receipts, it resumes that.';

CREATE FUNCTION comind.resume_turn(
    tenant text, id uuid, lease_seconds float8 DEFAULT 30, models jsonb DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.begun
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v turns;
    v_rival uuid;
BEGIN
    PERFORM require_writable(tenant, within, 'turn', id);
    PERFORM refuse(range_problem('lease_seconds', lease_seconds, 0, 86400));
    PERFORM lock_tenant(tenant);
    v_rival := running_rival(turn_by_id(tenant, id));
    PERFORM locked_turn(tenant, id);
    v := turn_by_id(tenant, id);
    PERFORM refuse('the turn has been retried under its idempotency key')
    FROM turns t
    WHERE t.tenant = v.tenant
        AND t.idempotency = v.idempotency
        AND t.id > v.id;
    -- The account that it gave stays in the thread, as a message, and its new budget counts from what it has spent.
    IF v.response_id IS NOT NULL AND has_run_out(v) THEN
        v.response_id := NULL;
        PERFORM put_texts(v, jsonb_build_object('terms', terms_of(v) || jsonb_build_object('spent_before', v.spent)))
        WHERE v_rival IS NULL;
    END IF;
    RETURN NEXT take_up_again(v, v_rival, lease_seconds, models);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.resume_turn IS
    'Takes the lease again for a turn that was paused or cut off, or that ran out of its budget.';

CREATE FUNCTION comind.renew_turn(
    tenant text, id uuid, run integer, lease_seconds float8 DEFAULT 30, within text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_until timestamptz := clock_timestamp() + lease_seconds * interval '1 second';
BEGIN
    id := unless_hidden(tenant, within, 'turn', id);
    UPDATE turns t SET lease_until = v_until
    WHERE t.tenant = renew_turn.tenant
        AND t.id = renew_turn.id
        AND t.run = renew_turn.run
        AND t.status = 'running';
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.renew_turn IS 'Extends a running turn''s lease.';
