CREATE TYPE comind.recommendation AS (
    id uuid,
    status text,
    kind text,
    subject text,
    model text,
    provider text,
    previous jsonb,
    value jsonb,
    sample_size bigint,
    evidence jsonb,
    applied_at timestamptz
);
COMMENT ON TYPE comind.recommendation IS
    'A change from `previous` to `value`: of a model''s `budget` of the subject, '
    'or of the `route` or the minimum `tier` of the subject, a class of task. '
    'It is proposed, applied, overridden by a later one, or reverted.';

CREATE FUNCTION comind_private.proposed(
    p_kind text,
    p_subject text,
    p_model text,
    p_provider text,
    p_previous jsonb,
    p_value jsonb,
    p_sample_size bigint,
    p_evidence jsonb
) RETURNS comind.recommendation
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v comind.recommendation;
BEGIN
    v.id := digest(p_kind, p_subject, p_model, p_provider, p_previous::text, p_value::text);
    v.status := 'proposed';
    v.kind := p_kind;
    v.subject := p_subject;
    v.model := p_model;
    v.provider := p_provider;
    v.previous := p_previous;
    v.value := p_value;
    v.sample_size := p_sample_size;
    v.evidence := p_evidence;
    RETURN v;
END
$$;

-- Proposes doubling a budget that often runs out, up to the most that an envelope allows. Only turns under the model's
-- latest budget count, so that a budget that was raised is judged afresh.
CREATE FUNCTION comind_private.budget_recommendations(p_tenant text) RETURNS SETOF comind.recommendation
LANGUAGE sql STABLE AS $$
    WITH budgets AS (
        SELECT u.model,
            u.provider,
            u.turn_id,
            b.*,
            u.ran_out_of = b.name AS ran_out,
            first_value(b.amount) OVER (PARTITION BY u.model_key, b.name ORDER BY u.turn_id DESC) AS latest
        FROM recent_uses(p_tenant) u, LATERAL (VALUES
            ('steps', (u.budget).steps::float8, 1000),
            ('tokens', (u.budget).tokens, 2147483647),
            ('seconds', (u.budget).seconds, 86400)
        ) b (name, amount, most)
        WHERE b.name <> 'steps' OR u.tool_format IS NOT NULL
    )
    SELECT proposed(
        p_kind => 'budget',
        p_subject => l.name,
        p_model => l.model,
        p_provider => l.provider,
        p_previous => to_jsonb(l.amount),
        p_value => to_jsonb(least(l.amount * 2, l.most)),
        p_sample_size => count(*),
        p_evidence => jsonb_build_object(
            'turns', count(*),
            'ran_out', count(*) FILTER (WHERE l.ran_out),
            'traces', (array_agg(l.turn_id ORDER BY l.turn_id DESC) FILTER (WHERE l.ran_out))[:3]))
    FROM budgets l
    WHERE l.amount = l.latest AND l.amount < l.most
    GROUP BY l.model, l.provider, l.name, l.amount, l.most
    HAVING count(*) >= tuning_rule('least turns')
        AND count(*) FILTER (WHERE l.ran_out) >= count(*) * tuning_rule('share that ran out')
$$;

-- Proposes another model or tier for a class of task, when its latest first choice does poorly and the other does well.
CREATE FUNCTION comind_private.routing_recommendations(p_tenant text) RETURNS SETOF comind.recommendation
LANGUAGE sql STABLE AS $$
    WITH uses AS (
        SELECT u.task_class,
            u.turn_id,
            u.answers > 0 AS was_judged,
            u.verified_answers > 0 AS was_verified,
            u.place = 1 AND u.chosen_by ->> 'route' <> 'owner' AS was_first,
            choice.*
        FROM recent_uses(p_tenant) u, LATERAL (VALUES
            ('route', u.model, u.provider, NULL),
            ('tier', u.tier, NULL, array_position('{compact,balanced,full}', u.tier))
        ) choice (kind, name, provider, rank)
    ),
    records AS (
        SELECT u.kind,
            u.task_class,
            u.name,
            u.provider,
            u.rank,
            count(DISTINCT u.turn_id) FILTER (WHERE u.was_judged) AS turns,
            count(DISTINCT u.turn_id) FILTER (WHERE u.was_verified) AS verified,
            max(u.turn_id::text COLLATE "C") FILTER (WHERE u.was_first) AS last_first,
            (array_agg(u.turn_id ORDER BY u.turn_id DESC) FILTER (WHERE u.was_judged AND NOT u.was_verified))[:3]
                AS failures
        FROM uses u
        GROUP BY u.kind, u.task_class, u.name, u.provider, u.rank
    ),
    first_choices AS (
        SELECT DISTINCT ON (r.kind, r.task_class) *
        FROM records r
        WHERE r.last_first IS NOT NULL
        ORDER BY r.kind, r.task_class, r.last_first DESC
    )
    SELECT proposed(
        p_kind => f.kind,
        p_subject => f.task_class,
        p_model => CASE f.kind WHEN 'route' THEN best.name END,
        p_provider => best.provider,
        p_previous => to_jsonb(f.name),
        p_value => to_jsonb(best.name),
        p_sample_size => least(f.turns, best.turns),
        p_evidence => jsonb_build_object(
            'turns', f.turns,
            'verified', f.verified,
            'other_turns', best.turns,
            'other_verified', best.verified,
            'traces', f.failures))
    FROM first_choices f,
        LATERAL (
            SELECT * FROM records r
            WHERE (r.kind, r.task_class) = (f.kind, f.task_class)
                AND (r.kind = 'route' OR r.rank > f.rank)
                AND r.turns >= tuning_rule('least turns')
                AND r.verified >= r.turns * tuning_rule('good rate')
            ORDER BY r.rank, r.verified::float8 / r.turns DESC, r.name LIMIT 1) best
    WHERE f.turns >= tuning_rule('least turns') AND f.verified <= f.turns * tuning_rule('poor rate')
$$;

CREATE FUNCTION comind_private.recommendation_of(a comind_private.adjustments) RETURNS comind.recommendation
LANGUAGE sql STABLE AS $$
    SELECT jsonb_populate_record(
        NULL::comind.recommendation,
        a.recommendation
            || jsonb_build_object(
                'applied_at', a.applied_at,
                'status', CASE
                    WHEN a.is_reverted THEN 'reverted'
                    WHEN a.id IN (SELECT f.id FROM in_force(a.tenant) f) THEN 'applied'
                    ELSE 'overridden'
                END))
$$;

CREATE FUNCTION comind.recommendations(tenant text) RETURNS SETOF comind.recommendation
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT * FROM (
        -- One that was reverted is proposed again while the traces still bear it out.
        SELECT DISTINCT ON (r.id) * FROM (
            SELECT kept.* FROM adjustments a, recommendation_of(ROW(a.*)) kept WHERE a.tenant = recommendations.tenant
            UNION ALL SELECT * FROM budget_recommendations(tenant)
            UNION ALL SELECT * FROM routing_recommendations(tenant)) r
        ORDER BY r.id, r.status = 'reverted', r.status = 'proposed') r
    ORDER BY r.applied_at DESC NULLS FIRST, r.kind, r.subject, r.model;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.recommendations IS
    'What the tenant''s latest traces recommend, and then all that has been applied, newest first. '
    'It changes nothing.';

CREATE FUNCTION comind.apply_recommendation(tenant text, id uuid) RETURNS SETOF comind.recommendation
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v comind.recommendation;
    v_now timestamptz := clock_timestamp();
BEGIN
    PERFORM lock_tenant(tenant);
    SELECT * INTO v FROM comind.recommendations(tenant) r WHERE r.id = apply_recommendation.id;
    IF NOT FOUND THEN
        PERFORM refuse(
            format('tenant %L has no recommendation %s, or its traces no longer bear it out', tenant, id), 'not found');
    END IF;
    INSERT INTO adjustments AS a (tenant, id, setting, recommendation, applied_at, is_reverted)
    VALUES (
        tenant,
        id,
        digest(v.kind, v.subject, CASE v.kind WHEN 'budget' THEN digest(v.model, v.provider)::text END),
        to_jsonb(v),
        v_now,
        false)
    ON CONFLICT ON CONSTRAINT adjustments_pkey DO UPDATE
    SET recommendation = excluded.recommendation, applied_at = v_now, is_reverted = false
    WHERE a.is_reverted OR v.status = 'overridden';
    IF FOUND THEN
        PERFORM audit(tenant, 'apply_recommendation', id, to_jsonb(v) - '{id,status,applied_at}'::text[]);
    END IF;
    RETURN QUERY
    SELECT r.*
    FROM adjustments a, recommendation_of(ROW(a.*)) r
    WHERE a.tenant = apply_recommendation.tenant AND a.id = v.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.apply_recommendation IS
    'Puts a recommendation in force for the tenant''s later turns. One that is in force already stays as it is.';

CREATE FUNCTION comind.revert_recommendation(tenant text, id uuid) RETURNS SETOF comind.recommendation
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM lock_tenant(tenant);
    UPDATE adjustments a SET is_reverted = true
    WHERE a.tenant = revert_recommendation.tenant AND a.id = revert_recommendation.id AND NOT a.is_reverted;
    IF FOUND THEN
        PERFORM audit(tenant, 'revert_recommendation', id);
    END IF;
    RETURN QUERY
    SELECT r.*
    FROM adjustments a, recommendation_of(ROW(a.*)) r
    WHERE a.tenant = revert_recommendation.tenant AND a.id = revert_recommendation.id;
    IF NOT FOUND THEN
        PERFORM refuse(format('no recommendation %s has been applied in tenant %L', id, tenant), 'not found');
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.revert_recommendation IS
    'Takes an applied recommendation back, so that the one before it holds again, or else the settings.';
