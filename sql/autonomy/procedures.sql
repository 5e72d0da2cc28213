CREATE FUNCTION comind_private.request_in_brief(m comind_private.memories) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN format('For a request like %s', to_json(left(regexp_replace((m).content, '\s+', ' ', 'g'), 200)));

-- Records that a sequence of operations worked for a request. Similar requests share one PROCEDURE memory, and each
-- sequence has at most a few of those.
CREATE FUNCTION comind_private.learn_sequence(p_input comind_private.memories, p_operations text[]) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    c_most_wordings constant integer := 5;
    c_least_resemblance constant float8 := 0.5;
    c_turns_to_promote constant integer := 3;
    c_most_sources constant integer := 20;
    v_key text := 'procedure/' || digest(VARIADIC p_operations) || '/';
    v_keys text[] := ARRAY(SELECT v_key || wording FROM generate_series(1, c_most_wordings) wording);
    v_known memories[] := ARRAY(
        SELECT ROW(m.*)::memories FROM memories m
        WHERE m.tenant = p_input.tenant
            AND m.context = p_input.context
            AND m.fact_key = ANY (v_keys)
            AND m.valid_until IS NULL);
    v memories := (
        SELECT k
        FROM unnest(v_known) k,
            LATERAL (
                SELECT count(*)::float8 / greatest(cardinality(p_input.terms), 1) AS share
                FROM unnest(p_input.terms) t
                WHERE t = ANY (k.terms)) r
        WHERE r.share >= c_least_resemblance OR cardinality(v_known) = c_most_wordings
        ORDER BY r.share DESC LIMIT 1);
    v_turns bigint := (
        SELECT count(*) FROM edges e
        WHERE e.tenant = v.tenant
            AND e.from_id = v.id
            AND e.relation = 'derived_from');
    v_kept comind.remembered;
BEGIN
    PERFORM locked_for_job(v.tenant, v.id) WHERE v.id IS NOT NULL;
    IF v_turns < c_most_sources THEN
        SELECT * INTO v_kept
        FROM comind.conclude(
            p_input.tenant,
            type => 'PROCEDURE',
            content => coalesce(v.content, format(
                '%s, this worked: %s.', request_in_brief(p_input), array_to_string(p_operations, ', then '))),
            sources => ARRAY[p_input.id],
            at => greatest(v.at, p_input.at),
            skip_erased => true,
            metadata => jsonb_build_object('operations', p_operations),
            key => coalesce(v.fact_key, (
                SELECT min(k) FROM unnest(v_keys) k WHERE k NOT IN (SELECT n.fact_key FROM unnest(v_known) n))));
        IF v_kept.outcome = 'erased' THEN
            RETURN NULL;
        END IF;
        v_turns := cardinality(v_kept.sources);
    END IF;
    v := locked_memory(p_input.tenant, coalesce(v_kept.id, v.id));
    PERFORM touch(v.tenant, v.id, 'worked again');
    PERFORM promote_if(v, v_turns >= c_turns_to_promote AND is_stable(v), 'stable');
    RETURN v.id;
END
$$;

-- An erasure or archiving may have taken a turn's texts. Its request and the names of its tools are enough.
CREATE FUNCTION comind_private.has_request(t comind_private.turns) RETURNS boolean
LANGUAGE sql STABLE
RETURN NOT (t).is_erased OR NOT any_erased((t).tenant, ARRAY[(t).input_id]);

-- Queues the turns that had these requests, so that they are learnt from again.
CREATE FUNCTION comind_private.learn_again(p_tenant text, p_inputs uuid[]) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO unlearnt (tenant, turn_id)
    SELECT t.tenant, t.id FROM turn_memories h
    JOIN turns t ON t.tenant = h.tenant AND t.id = h.turn_id AND t.input_id = h.memory_id
    WHERE h.tenant = p_tenant
        AND h.memory_id = ANY (p_inputs)
        AND t.response_id IS NOT NULL
        AND t.branch_id IS NULL
    ON CONFLICT DO NOTHING
$$;

-- A warning stands from an operation's second failing turn in a row in a context, until it next works there.
CREATE FUNCTION comind_private.learn_failure(p_input comind_private.memories, p_operation text) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    c_turns constant integer := 2;
    c_most_calls constant integer := 200;
    v_key text := 'failing/' || digest(p_operation);
    v_warning uuid := (
        SELECT m.id FROM memories m
        WHERE m.tenant = p_input.tenant
            AND m.context = p_input.context
            AND m.fact_key = v_key
            AND m.valid_until IS NULL);
    v_inputs uuid[];
    v_has_worked boolean;
BEGIN
    SELECT array_agg(latest.input_id), bool_or(latest.has_worked)
    INTO v_inputs, v_has_worked
    FROM (
        SELECT t.input_id, bool_or(c.status = 'succeeded') AS has_worked
        FROM (
            SELECT c.turn_id, c.status FROM tool_calls c
            WHERE c.tenant = p_input.tenant
                AND c.operation = p_operation
                AND c.attempts > 0
            ORDER BY c.at DESC LIMIT c_most_calls) c
        JOIN turns t
            ON t.tenant = p_input.tenant
                AND t.id = c.turn_id
                AND t.context = p_input.context
                AND t.branch_id IS NULL
                AND has_request(ROW(t.*))
        GROUP BY t.id, t.input_id
        ORDER BY t.id DESC LIMIT c_turns) latest;
    IF v_has_worked AND v_warning IS NOT NULL THEN
        PERFORM set_valid_until(
            p_input.tenant, v_warning, greatest(clock_timestamp(), (locked_for_job(p_input.tenant, v_warning)).at));
    ELSIF NOT v_has_worked
        AND v_warning IS NULL
        AND cardinality(v_inputs) = c_turns
        AND p_input.id = ANY (v_inputs)
    THEN
        RETURN (
            SELECT c.id
            FROM comind.conclude(
                p_input.tenant,
                type => 'PROCEDURE',
                content => format(
                    '%s, %s has failed repeatedly. Another way may be needed.', request_in_brief(p_input), p_operation),
                sources => v_inputs,
                key => v_key,
                at => clock_timestamp(),
                metadata => jsonb_build_object('failing', p_operation),
                skip_erased => true) c);
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION comind.learn(tenant text, "limit" integer DEFAULT 50) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_ids uuid[];
    v_turn turns;
    v_input memories;
    v_operations text[];
    v_learnt uuid[] := '{}';
BEGIN
    PERFORM begin_job(tenant);
    v_ids := ARRAY(SELECT u.turn_id FROM unlearnt u WHERE u.tenant = v_tenant ORDER BY u.turn_id LIMIT "limit");
    PERFORM lock_contexts_for_job(tenant, ARRAY(
        SELECT t.context FROM turns t
        WHERE t.tenant = v_tenant
            AND t.id = ANY (v_ids)));
    v_ids := ARRAY(
        SELECT u.turn_id FROM unlearnt u
        WHERE u.tenant = v_tenant
            AND u.turn_id = ANY (v_ids)
        FOR UPDATE SKIP LOCKED);
    DELETE FROM unlearnt u
    WHERE u.tenant = v_tenant
        AND u.turn_id = ANY (v_ids);
    FOR v_turn IN
        SELECT * FROM turns t
        WHERE t.tenant = v_tenant
            AND t.id = ANY (v_ids)
            AND has_request(ROW(t.*))
        ORDER BY t.context, t.id
    LOOP
        v_input := memory_by_id(tenant, v_turn.input_id);
        v_operations := ARRAY(
            SELECT c.operation
            FROM (
                SELECT c.place, c.operation, lag(c.operation) OVER (ORDER BY c.place) AS previous
                FROM tool_calls c
                WHERE c.tenant = v_tenant
                    AND c.turn_id = v_turn.id
                    AND c.status = 'succeeded') c
            WHERE c.operation IS DISTINCT FROM c.previous
            ORDER BY c.place);
        -- A write that a tool's result has steered may be the work of an injected instruction.
        IF v_turn.status = 'completed' AND v_operations <> '{}' AND NOT EXISTS (
            SELECT FROM tool_calls c
            WHERE c.tenant = v_tenant
                AND c.turn_id = v_turn.id
                AND c.is_untrusted
                AND c.status = 'succeeded'
                AND c.is_approved IS NOT TRUE
        ) THEN
            v_learnt := v_learnt || learn_sequence(v_input, v_operations);
        END IF;
        v_learnt := v_learnt || ARRAY(
            SELECT learn_failure(v_input, tried.operation)
            FROM (
                SELECT DISTINCT c.operation FROM tool_calls c
                WHERE c.tenant = v_tenant
                    AND c.turn_id = v_turn.id
                    AND c.attempts > 0) tried);
    END LOOP;
    -- However it became canonical, a procedure stays so only while it is stable.
    PERFORM move_tier(locked_for_job(m.tenant, m.id), p_tier => 'warm', p_reason => 'no longer stable')
    FROM memories m
    WHERE m.tenant = v_tenant
        AND m.tier = 'canonical'
        AND m.type = 'PROCEDURE'
        AND NOT is_stable(ROW(m.*)::memories);
    IF v_ids <> '{}' THEN
        PERFORM audit(tenant, 'learn', NULL, jsonb_build_object(
            'turns', cardinality(v_ids), 'procedures', array_remove(v_learnt, NULL)));
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN cardinality(v_ids);
END
$$;
COMMENT ON FUNCTION comind.learn IS
    'Turns the verified tool sequences and repeated failures of finished turns into PROCEDURE memories. '
    'Returns how many turns it read.';
