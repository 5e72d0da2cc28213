-- A resumed turn sends all its model calls and verdicts again, but only the tool calls of this run.
CREATE FUNCTION comind_private.keep_model_uses(p_turn comind_private.turns, p_record jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_not_its_fault constant text[] := '{providers_failed,steps,tokens,time,denied,not_approved,needs_input}';
    v_last_codes text[] := ARRAY(
        SELECT v.code FROM verdicts v WHERE v.tenant = p_turn.tenant AND v.turn_id = p_turn.id AND NOT v.passed
            AND v.round = (p_record #>> '{verdicts,-1,round}')::integer);
BEGIN
    INSERT INTO turn_models AS m (
        tenant, turn_id, model_key, place, model, provider, tier, task_class, tool_format, prompt_style, budget,
        chosen_by, replies, valid_replies, calls, valid_calls, answers, verified_answers, milliseconds, ran_out_of)
    SELECT p_turn.tenant,
        p_turn.id,
        digest(u.model, u.provider),
        e.place,
        u.model,
        u.provider,
        u.tier,
        p_record #>> '{packet,task,task_class}',
        u.tool_format,
        u.prompt_style,
        u.budget,
        u.chosen_by,
        heard.replies,
        heard.valid,
        u.calls,
        u.valid_calls,
        judged.answers,
        judged.verified,
        heard.milliseconds,
        -- In a branch it may be the branch's budget that ran out.
        CASE WHEN p_turn.branch_id IS NULL THEN ended.budget END
    FROM jsonb_array_elements(p_record -> 'tuning') WITH ORDINALITY e (fields, place),
        jsonb_to_record(e.fields) u (
            model text, provider text, tier text, tool_format text, prompt_style text, budget spending, chosen_by jsonb,
            calls integer, valid_calls integer),
        LATERAL (
            SELECT CASE
                WHEN v_last_codes = '{}'
                    OR u.model IS DISTINCT FROM p_record ->> 'model'
                    OR v_last_codes && '{loop,providers_failed,denied,not_approved}'
                    THEN NULL
                WHEN 'tokens' = ANY (v_last_codes) THEN 'tokens'
                WHEN 'time' = ANY (v_last_codes) THEN 'seconds'
                WHEN (u.budget).steps BETWEEN 1 AND (p_record #>> '{spent,steps}')::integer THEN 'steps'
            END) ended (budget),
        LATERAL (
            SELECT
                coalesce(sum(greatest(
                    c.ok::integer,
                    jsonb_array_length(jsonb_path_query_array(c.attempts, '$[*] ? (@.reply != null)')))), 0),
                count(*) FILTER (WHERE c.ok),
                avg(c.milliseconds) FILTER (WHERE c.ok)
            FROM jsonb_to_recordset(p_record -> 'model_calls') c (
                role text, model text, ok boolean, milliseconds float8, attempts jsonb)
            WHERE c.role = 'answer' AND c.model = u.model) heard (replies, valid, milliseconds),
        LATERAL (
            SELECT count(*), count(*) FILTER (WHERE r.passed)
            FROM (
                SELECT bool_and(v.passed) AS passed
                FROM verdicts v
                WHERE v.tenant = p_turn.tenant AND v.turn_id = p_turn.id AND v.model = u.model
                GROUP BY v.round
                HAVING NOT bool_or(NOT v.passed AND v.code = ANY (c_not_its_fault))) r
            -- A turn that ran out of budget is not judged, or a small budget would cause failures that keep it small.
            WHERE ended.budget IS NULL) judged (answers, verified)
    ON CONFLICT ON CONSTRAINT turn_models_pkey DO UPDATE
    SET tool_format = coalesce(excluded.tool_format, m.tool_format),
        prompt_style = excluded.prompt_style,
        budget = excluded.budget,
        chosen_by = excluded.chosen_by,
        replies = excluded.replies,
        valid_replies = excluded.valid_replies,
        calls = m.calls + excluded.calls,
        valid_calls = m.valid_calls + excluded.valid_calls,
        answers = excluded.answers,
        verified_answers = excluded.verified_answers,
        milliseconds = excluded.milliseconds,
        ran_out_of = excluded.ran_out_of;
END
$$;

CREATE FUNCTION comind_private.model_uses_of(p_turn comind_private.turns) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN to_jsonb(ARRAY(
        SELECT jsonb_build_object(
            'model', m.model,
            'provider', m.provider,
            'tier', m.tier,
            'tool_format', m.tool_format,
            'prompt_style', m.prompt_style,
            'budget', m.budget,
            'chosen_by', m.chosen_by)
        FROM turn_models m
        WHERE m.tenant = p_turn.tenant AND m.turn_id = p_turn.id
        ORDER BY m.place));
END
$$;

-- BETWEEN stands for an equality here. Given a real one, the planner may walk the primary key instead of the index
-- by model, and so read every other model's turns.
CREATE FUNCTION comind_private.latest_uses(p_tenant text, p_model_key uuid) RETURNS SETOF comind_private.turn_models
LANGUAGE plpgsql STABLE SET enable_sort = off ROWS 200 AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM turn_models m WHERE m.tenant = p_tenant AND m.model_key BETWEEN p_model_key AND p_model_key
    ORDER BY m.model_key DESC, m.turn_id DESC LIMIT tuning_rule('turns in a rate')::bigint;
END
$$;

CREATE TYPE comind_private.rate AS (value float8, turns bigint);

CREATE FUNCTION comind_private.rate_of(p_good bigint, p_all bigint, p_turns bigint) RETURNS comind_private.rate
LANGUAGE sql IMMUTABLE
RETURN (p_good::float8 / nullif(p_all, 0), p_turns)::comind_private.rate;

-- The rate's value, or NULL if it rests on too few turns.
CREATE FUNCTION comind_private.trusted(p_rate comind_private.rate) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (p_rate).turns >= tuning_rule('least turns') THEN (p_rate).value END;

CREATE TYPE comind_private.rates AS (
    valid_json comind_private.rate,
    valid_tool_calls comind_private.rate,
    verified comind_private.rate,
    milliseconds comind_private.rate,
    -- A style or a format is judged by the turns that used it, so that a remedy which works does not undo itself.
    valid_json_when_plain comind_private.rate,
    valid_native_calls comind_private.rate,
    valid_json_calls comind_private.rate
);

CREATE FUNCTION comind_private.rates_of(p_tenant text, p_model_key uuid) RETURNS comind_private.rates
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT (
            r.valid_json, r.valid_tool_calls, r.verified, r.milliseconds,
            r.valid_json_when_plain, r.valid_native_calls, r.valid_json_calls)::rates
        FROM (
            SELECT
                rate_of(sum(u.valid_replies), sum(u.replies), count(*) FILTER (WHERE u.replies > 0)) AS valid_json,
                rate_of(sum(u.valid_calls), sum(u.tries), count(*) FILTER (WHERE u.tries > 0)) AS valid_tool_calls,
                rate_of(sum(u.verified_answers), sum(u.answers), count(*) FILTER (WHERE u.answers > 0)) AS verified,
                (percentile_disc(0.5) WITHIN GROUP (ORDER BY u.milliseconds), count(u.milliseconds))::rate
                    AS milliseconds,
                rate_of(
                    p_good => sum(u.valid_replies) FILTER (WHERE u.is_plain),
                    p_all => sum(u.replies) FILTER (WHERE u.is_plain),
                    p_turns => count(*) FILTER (WHERE u.is_plain AND u.replies > 0)) AS valid_json_when_plain,
                rate_of(
                    p_good => sum(u.valid_calls) FILTER (WHERE u.is_native),
                    p_all => sum(u.tries) FILTER (WHERE u.is_native),
                    p_turns => count(*) FILTER (WHERE u.is_native AND u.tries > 0)) AS valid_native_calls,
                rate_of(
                    p_good => sum(u.valid_calls) FILTER (WHERE NOT u.is_native),
                    p_all => sum(u.tries) FILTER (WHERE NOT u.is_native),
                    p_turns => count(*) FILTER (WHERE NOT u.is_native AND u.tries > 0)) AS valid_json_calls
            FROM (
                -- Where tools were offered, a reply that could not be read counts as a bad call.
                SELECT m.*, m.prompt_style = 'plain' AS is_plain, m.tool_format = 'native' AS is_native,
                    CASE WHEN m.tool_format IS NOT NULL THEN m.calls + m.replies - m.valid_replies END AS tries
                FROM latest_uses(p_tenant, p_model_key) m) u) r);
END
$$;
