CREATE FUNCTION comind.record_probe(
    model text, provider text, json_schema float8, native_tools float8, instructions float8, milliseconds float8
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v model_probes;
BEGIN
    v.model_key := digest(model, provider);
    v.model := model;
    v.provider := provider;
    v.json_schema := json_schema;
    v.native_tools := native_tools;
    v.instructions := instructions;
    v.milliseconds := milliseconds;
    v.probed_at := clock_timestamp();
    PERFORM refuse(coalesce(
        text_problem('model', model, 512),
        text_problem('provider', provider, 1024),
        range_problem('json_schema', json_schema, 0, 1),
        range_problem('native_tools', native_tools, 0, 1),
        range_problem('instructions', instructions, 0, 1),
        range_problem('milliseconds', milliseconds, 0, 86400000)));
    INSERT INTO model_probes VALUES (v.*)
    ON CONFLICT ON CONSTRAINT model_probes_pkey DO UPDATE
    SET json_schema = v.json_schema,
        native_tools = v.native_tools,
        instructions = v.instructions,
        milliseconds = v.milliseconds,
        probed_at = v.probed_at;
    RETURN to_jsonb(v) - 'model_key';
END
$$;
COMMENT ON FUNCTION comind.record_probe IS
    'Stores, for every tenant, the share of each kind of trial that a model passed, and its median latency. '
    'It replaces the last probe of that model.';

-- A value with its source. Measured rates are preferred to the probe. Returns NULL if neither gives a value.
CREATE FUNCTION comind_private.advised(p_by_rates anyelement, p_by_probe anyelement) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN p_by_rates IS NOT NULL THEN jsonb_build_object('value', p_by_rates, 'source', 'rates')
        WHEN p_by_probe IS NOT NULL THEN jsonb_build_object('value', p_by_probe, 'source', 'probe')
    END
$$;

CREATE FUNCTION comind_private.advice_from(p comind_private.model_probes, r comind_private.rates) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_good constant float8 := tuning_rule('good rate');
    c_poor constant float8 := tuning_rule('poor rate');
    c_weak constant float8 := tuning_rule('weak share of budget');
    v_native float8 := trusted(r.valid_native_calls);
    v_json float8 := trusted(r.valid_json_calls);
    v_plain float8 := trusted(r.valid_json_when_plain);
    v_verified float8 := trusted(r.verified);
    v_probed float8 := least(p.json_schema, p.instructions);
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'tool_format', advised(
            CASE WHEN v_native >= c_good OR v_native > v_json THEN 'native' WHEN v_native < c_good THEN 'json' END,
            CASE WHEN p.native_tools >= c_good THEN 'native' WHEN p.native_tools < c_good THEN 'json' END),
        'prompt_style', advised(
            CASE WHEN v_plain < c_good THEN 'explicit' WHEN v_plain >= c_good THEN 'plain' END,
            CASE WHEN v_probed < c_good THEN 'explicit' WHEN v_probed >= c_good THEN 'plain' END),
        'small_steps', advised(NULL, v_probed < c_good),
        'share_of_budget', advised(
            CASE WHEN v_verified < c_poor THEN c_weak WHEN v_verified >= c_poor THEN 1 END,
            CASE WHEN v_probed < c_poor THEN c_weak WHEN v_probed >= c_poor THEN 1 END),
        'milliseconds', advised(trusted(r.milliseconds), p.milliseconds)));
END
$$;

CREATE FUNCTION comind_private.in_force(p_tenant text) RETURNS SETOF comind_private.adjustments
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT ON (a.setting) * FROM adjustments a WHERE a.tenant = p_tenant AND NOT a.is_reverted
    ORDER BY a.setting, a.applied_at DESC
$$;

-- The advice and the adjustments for a turn that can use p_models, a JSON object of providers by name.
CREATE FUNCTION comind_private.tuning_for(p_tenant text, p_models jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM refuse(CASE
        WHEN jsonb_typeof(p_models) <> 'object' THEN 'models must be a JSON object of providers by name'
    END);
    RETURN jsonb_build_object(
        'advice', (
            SELECT coalesce(
                jsonb_object_agg(
                    m.key,
                    advice_from(
                        (SELECT ROW(p.*)::model_probes FROM model_probes p WHERE p.model_key = digest(m.key, m.value)),
                        rates_of(p_tenant, digest(m.key, m.value)))),
                '{}')
            FROM jsonb_each_text(p_models) m),
        'adjustments', ARRAY(
            SELECT jsonb_build_object('kind', r.kind, 'subject', r.subject, 'model', r.model, 'value', r.value)
            FROM in_force(p_tenant) a,
                jsonb_to_record(a.recommendation) r (kind text, subject text, model text, provider text, value jsonb)
            WHERE r.model IS NULL OR p_models ->> r.model = r.provider));
END
$$;

CREATE FUNCTION comind_private.recent_uses(p_tenant text) RETURNS SETOF comind_private.turn_models
LANGUAGE sql STABLE AS $$
    SELECT * FROM turn_models m
    WHERE m.tenant = p_tenant
    ORDER BY m.turn_id DESC LIMIT tuning_rule('turns in a recommendation')::bigint
$$;

CREATE FUNCTION comind.model_profiles(tenant text, models jsonb DEFAULT '{}') RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tuning jsonb := tuning_for(tenant, models);
    v_profiles jsonb[] := ARRAY(
        SELECT jsonb_build_object('model', known.model, 'provider', known.provider, 'probe', to_jsonb(p) - 'model_key',
            'rates', rates_of(tenant, digest(known.model, known.provider)))
        FROM (
            SELECT m.key, m.value FROM jsonb_each_text(models) m
            UNION SELECT p.model, p.provider FROM model_probes p
            UNION SELECT u.model, u.provider FROM recent_uses(tenant) u) known (model, provider)
        LEFT JOIN model_probes p ON p.model_key = digest(known.model, known.provider)
        ORDER BY known.model, known.provider);
BEGIN
    PERFORM leave_tenant(v_outer);
    RETURN jsonb_build_object('profiles', v_profiles, 'tuning', v_tuning);
END
$$;
COMMENT ON FUNCTION comind.model_profiles IS
    'The `profiles` of the models that were probed, '
    'lately used by this tenant or named in `models` (providers by name), '
    'and the `tuning` that a turn with those models would begin with.';
