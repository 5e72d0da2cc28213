-- The turn that holds the thread or the idempotency key, if any. One whose lease has run out is failed here.
CREATE FUNCTION comind_private.running_rival(p_turn comind_private.turns) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_rival turns;
BEGIN
    FOR v_rival IN
        SELECT * FROM turns t
        WHERE t.tenant = p_turn.tenant AND t.id = ANY (ARRAY(
            SELECT r.id FROM turns r
            WHERE r.tenant = p_turn.tenant AND r.status = 'running' AND r.context = p_turn.context AND r.thread = p_turn.thread
            UNION ALL
            SELECT r.id FROM turns r WHERE r.tenant = p_turn.tenant AND r.idempotency = p_turn.idempotency AND r.status = 'running'))
        FOR NO KEY UPDATE
    LOOP
        -- One that has finished while we waited for its row counts too: its result may be the one to replay.
        IF v_rival.status <> 'running' OR v_rival.lease_until > p_turn.started_at THEN
            RETURN v_rival.id;
        END IF;
        UPDATE turns t SET status = 'failed', finished_at = p_turn.started_at, lease_until = NULL
        WHERE t.tenant = p_turn.tenant AND t.id = v_rival.id;
        INSERT INTO turn_texts VALUES (p_turn.tenant, v_rival.id, abandoned());
        PERFORM audit(p_turn.tenant, 'abandon_turn', v_rival.id);
    END LOOP;
    RETURN NULL;
END
$$;

CREATE FUNCTION comind.begin_turn(
    tenant text, input jsonb, idempotency_key text DEFAULT NULL, lease_seconds float8 DEFAULT 30,
    model text DEFAULT NULL, vectors jsonb DEFAULT NULL, language text DEFAULT NULL
) RETURNS TABLE (state text, id uuid, note jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v turns;
    v_rival uuid;
    v_earlier turns;
    v_input memories;
BEGIN
    PERFORM refuse(coalesce(
        memory_problem(input), range_problem('lease_seconds', lease_seconds, 0, 86400),
        CASE WHEN idempotency_key IS NOT NULL THEN text_problem('idempotency_key', idempotency_key, 512) END
    )), lock_tenant(tenant);
    v.tenant := tenant;
    v.context := context_path(input ->> 'context');
    v.thread := input ->> 'thread';
    v.idempotency := CASE WHEN idempotency_key IS NOT NULL THEN digest(idempotency_key) END;
    PERFORM pg_advisory_xact_lock(hashtextextended(held::text, 0))
    FROM unnest(ARRAY[v.idempotency, CASE WHEN v.thread IS NOT NULL THEN digest(tenant, v.context, v.thread) END]) held
    WHERE held IS NOT NULL;
    v.started_at := clock_timestamp();
    v_rival := running_rival(v);

    SELECT * INTO v_earlier FROM turns t WHERE t.tenant = v.tenant AND t.idempotency = v.idempotency ORDER BY t.id DESC LIMIT 1;
    IF FOUND THEN
        SELECT * INTO v_input FROM memories m WHERE m.tenant = v.tenant AND m.id = v_earlier.input_id;
        PERFORM refuse(CASE
            WHEN v_input.id IS NULL OR v_earlier.status = 'completed'
                AND NOT EXISTS (SELECT FROM memories m WHERE m.tenant = v.tenant AND m.id = v_earlier.response_id)
                THEN 'the turn with that idempotency key has been erased'
            WHEN (v_input.content, v_input.context, v_input.thread) IS DISTINCT FROM (input ->> 'content', v.context, v.thread)
                THEN 'that idempotency key has been used for another message' END);
    END IF;

    IF v_earlier.status = 'completed' THEN
        RETURN QUERY SELECT 'completed', v_earlier.id, NULL::jsonb;
    ELSIF v_rival IS NOT NULL THEN
        RETURN QUERY SELECT 'busy', v_rival, NULL::jsonb;
    ELSE
        -- A retry after a failure answers the message that is stored already.
        v.input_id := coalesce(v_input.id, (
            SELECT r.id FROM comind.remember_many(tenant, jsonb_build_array(input), model, vectors, language, false) r));
        v.id := ordered_id(v.started_at);
        v.status := 'running';
        v.is_erased := false;
        v.lease_until := clock_timestamp() + lease_seconds * interval '1 second';
        INSERT INTO turns SELECT v.*;
        INSERT INTO turn_memories VALUES (tenant, v.id, v.input_id, true, false);
        PERFORM audit(tenant, 'begin_turn', v.id);
        RETURN QUERY SELECT 'begun', v.id, comind_private.note(memory_by_id(tenant, v.input_id), 0);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.begin_turn IS 'Takes the lease on a thread and stores the input, a memory''s fields. The state is begun; busy, with nothing stored; or completed, if the idempotency key''s turn has been.';

CREATE FUNCTION comind.renew_turn(tenant text, id uuid, lease_seconds float8 DEFAULT 30) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_until timestamptz := clock_timestamp() + lease_seconds * interval '1 second';
BEGIN
    UPDATE turns t SET lease_until = v_until WHERE t.tenant = renew_turn.tenant AND t.id = renew_turn.id AND t.status = 'running';
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.renew_turn IS 'Extends a running turn''s lease.';
