-- Every model call is counted, and stays counted when what it was about has been erased.

-- A turn may report its calls twice, and they must count once.
CREATE FUNCTION comind_private.model_call_id(p_turn uuid, p_run integer, p_place bigint) RETURNS uuid
LANGUAGE sql STABLE
RETURN digest(p_turn::text, p_run::text, p_place::text);

-- p_call is `{role, model, ok, prompt_tokens, completion_tokens, milliseconds, tokens}`.
CREATE FUNCTION comind_private.count_model_call(
    p_tenant text, p_context text, p_origin text, p_call jsonb,
    p_turn uuid DEFAULT NULL, p_run integer DEFAULT NULL, p_place bigint DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v other_model_calls := jsonb_populate_record(NULL::other_model_calls, p_call);
BEGIN
    v.tenant := p_tenant;
    v.context := p_context;
    v.origin := p_origin;
    v.turn_id := p_turn;
    v.place := p_place;
    v.started_at := clock_timestamp() - coalesce(v.milliseconds, 0) * interval '1 millisecond';
    v.id := CASE WHEN p_turn IS NULL THEN ordered_id(v.started_at) ELSE model_call_id(p_turn, p_run, p_place) END;
    INSERT INTO other_model_calls SELECT v.* ON CONFLICT DO NOTHING;
END
$$;

CREATE FUNCTION comind.record_model_call(
    tenant text, origin text, call jsonb, context text DEFAULT '', shown uuid[] DEFAULT NULL, within text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, strict_context_path(context));
BEGIN
    PERFORM refuse(choice_problem('origin', origin, '{distil,summarise,wait,compile_context}'));
    PERFORM refuse('call must be an object with a role and a model')
    WHERE call ->> 'role' IS NULL OR call ->> 'model' IS NULL;
    IF NOT current_setting('transaction_read_only')::boolean THEN
        IF shown IS NOT NULL THEN
            -- The context may have been erased while the model worked. A memory that is held shows that it has not.
            PERFORM FROM memories m
            WHERE m.tenant = record_model_call.tenant
                AND m.id = ANY (shown)
                AND m.context = v_context
            FOR KEY SHARE SKIP LOCKED;
            v_context := CASE WHEN FOUND THEN v_context ELSE '' END;
        END IF;
        PERFORM count_model_call(tenant, v_context, origin, call);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.record_model_call IS
    'Counts a model call that was made outside a turn: '
    '`{role, model, ok, prompt_tokens, completion_tokens, milliseconds, tokens}`. If all the memories `shown` to it '
    'have been erased since, it counts in the root. A read-only connection counts nothing.';

-- Call it before deleting turns. Their calls then count in p_context.
CREATE FUNCTION comind_private.keep_costs_of_turns(p_tenant text, p_turns uuid[], p_context text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM turns t WHERE t.tenant = p_tenant AND t.id = ANY (p_turns) ORDER BY t.id FOR UPDATE;
    INSERT INTO other_model_calls (
        tenant, id, context, origin, turn_id, place, started_at, role, model, ok, prompt_tokens, completion_tokens,
        milliseconds, tokens)
    SELECT c.tenant, model_call_id(t.id, t.run, c.place), p_context, 'turn', c.turn_id, c.place, t.started_at,
        c.role, c.model, c.ok, c.prompt_tokens, c.completion_tokens, c.milliseconds, c.tokens
    FROM model_calls c
    JOIN turns t ON t.tenant = p_tenant AND t.id = c.turn_id
    WHERE c.tenant = p_tenant
        AND c.turn_id = ANY (p_turns)
    ON CONFLICT DO NOTHING;

    -- A turn that is still at work will report its calls when it ends.
    INSERT INTO other_model_calls (tenant, id, context, origin, turn_id, started_at, tokens)
    SELECT p_tenant, gen_random_uuid(), p_context, 'turn', t.id, t.started_at,
        (t.spent).tokens - coalesce(sum(c.tokens), 0)
    FROM turns t
    LEFT JOIN model_calls c ON c.tenant = p_tenant AND c.turn_id = t.id
    WHERE t.tenant = p_tenant
        AND t.id = ANY (p_turns)
        AND (t.lease_until > statement_timestamp()) IS NOT TRUE
    GROUP BY t.id, t.started_at, (t.spent).tokens
    HAVING (t.spent).tokens > coalesce(sum(c.tokens), 0);
END
$$;

-- p_if_empty is for an erased thread: if that was all that the context held, its name must not outlive it here.
CREATE FUNCTION comind_private.erase_context_from_costs(p_tenant text, p_context text, p_if_empty boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_parent text := parent_context(p_context);
BEGIN
    IF p_if_empty AND EXISTS (
        SELECT FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context >= p_context
            AND m.context < end_of_subtree(p_context)
            AND is_within(m.context, p_context))
    THEN
        RETURN;
    END IF;
    UPDATE other_model_calls c SET context = v_parent
    WHERE c.tenant = p_tenant
        AND c.context >= p_context
        AND c.context < end_of_subtree(p_context)
        AND c.context <> ''
        AND is_within(c.context, p_context);
END
$$;
