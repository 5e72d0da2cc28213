CREATE TYPE comind.day_stats AS (
    day date,
    turns bigint,
    verified bigint,
    failed bigint,
    tokens bigint,
    tokens_per_success float8,
    context_ratio float8,
    recalled bigint,
    cited bigint,
    cited_ratio float8,
    p50_milliseconds float8,
    p95_milliseconds float8,
    p99_milliseconds float8,
    background_tokens bigint
);
COMMENT ON TYPE comind.day_stats IS
    'The columns of `comind_analytics.efficiency`, for the turns and model calls that began on one day in UTC.';

-- One query for the view and for the functions. A view over a function would find nothing on Citus.
DO $$
DECLARE
    c_query constant text := $query$
        SELECT %s, count(*) FILTER (WHERE t.is_turn) AS turns,
            count(*) FILTER (WHERE t.is_verified) AS verified,
            count(*) FILTER (WHERE t.status = 'failed') AS failed, sum(t.tokens)::bigint AS tokens,
            sum(t.tokens) FILTER (WHERE t.is_turn)::float8
                / nullif(count(*) FILTER (WHERE t.is_verified), 0) AS tokens_per_success,
            sum(t.prompt_characters) FILTER (WHERE t.transcript_characters IS NOT NULL)::float8
                / nullif(sum(t.transcript_characters), 0)::float8 AS context_ratio,
            sum(t.recalled)::bigint AS recalled, sum(t.cited)::bigint AS cited, $query$
            || $query$sum(t.cited)::float8 / nullif(sum(t.recalled), 0) AS cited_ratio,
            percentile_cont(0.5) WITHIN GROUP (ORDER BY t.milliseconds) AS p50_milliseconds,
            percentile_cont(0.95) WITHIN GROUP (ORDER BY t.milliseconds) AS p95_milliseconds,
            percentile_cont(0.99) WITHIN GROUP (ORDER BY t.milliseconds) AS p99_milliseconds,
            coalesce(sum(t.tokens) FILTER (WHERE t.is_background), 0)::bigint AS background_tokens
        FROM (
            SELECT t.tenant, t.context, t.started_at, t.tokens, true AS is_turn, false AS is_background, t.is_verified,
                t.status, t.prompt_characters, t.transcript_characters, t.recalled, t.cited, t.milliseconds
            FROM comind_analytics.turns t
            UNION ALL
            SELECT c.tenant, c.context, c.started_at, coalesce(c.tokens, 0)::bigint, false, c.origin <> 'turn', false,
                NULL, NULL, NULL, 0, 0, NULL
            FROM comind_private.other_model_calls c
        ) t %s GROUP BY 1
    $query$;
    c_chosen constant text :=
        'WHERE t.tenant = p_tenant AND (p_since IS NULL OR t.started_at >= p_since) '
        'AND is_within(t.context, p_context)';
    c_function constant text :=
        'CREATE FUNCTION comind_private.%s(p_tenant text, p_since timestamptz, p_context text) '
        'RETURNS SETOF %s LANGUAGE sql STABLE AS %L';
BEGIN
    EXECUTE 'CREATE VIEW comind_analytics.efficiency AS ' || format(c_query, 't.tenant', '');
    EXECUTE format(c_function, 'efficiency', 'comind_analytics.efficiency', format(c_query, 't.tenant', c_chosen));
    EXECUTE format(
        c_function, 'daily_efficiency', 'comind.day_stats', format(c_query, 'utc_day(t.started_at)', c_chosen));
END
$$;
CALL comind_private.publish_view('efficiency',
    'The headline figures of each tenant that has had a turn or a model call. '
    'A ratio with nothing below the line is null.',
    'turns: How many turns, with those in branches.',
    'verified: Those that completed and were checked.',
    'failed: Those that failed.',
    'tokens: The tokens of every model call: in turns, outside them, and in turns that have been erased.',
    'tokens_per_success: The tokens of the counted turns over verified, '
        'so failures, revisions and branches count against it.',
    'context_ratio: The characters of the compiled prompts over those of the full transcripts, '
        'for turns with a thread.',
    'recalled: How many times recall put a memory in a prompt.',
    'cited: How many of those times the answer cited it.',
    'cited_ratio: cited over recalled.',
    'p50_milliseconds: The median running time of a turn.',
    'p95_milliseconds: Its 95th percentile.',
    'p99_milliseconds: Its 99th percentile.',
    'background_tokens: The part of tokens that was spent outside turns, mostly on extraction and summaries.');

CREATE VIEW comind_analytics.latency AS
SELECT timed.tenant, timed.kind, timed.name, count(*) AS samples,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY timed.milliseconds) AS p50_milliseconds,
    percentile_cont(0.95) WITHIN GROUP (ORDER BY timed.milliseconds) AS p95_milliseconds,
    percentile_cont(0.99) WITHIN GROUP (ORDER BY timed.milliseconds) AS p99_milliseconds
FROM (
    SELECT t.tenant, 'turn' AS kind, t.task_class COLLATE "C" AS name, t.milliseconds FROM comind_analytics.turns t
    UNION ALL SELECT c.tenant, 'model', c.model COLLATE "C", c.milliseconds FROM comind_analytics.model_calls c
    UNION ALL SELECT c.tenant, 'tool', c.tool, c.milliseconds FROM comind_analytics.tool_calls c
) timed
WHERE timed.milliseconds IS NOT NULL
GROUP BY timed.tenant, timed.kind, timed.name;
CALL comind_private.publish_view('latency', 'Percentiles of time, for each class of turn, each model and each tool.',
    'kind: turn, model or tool.',
    'name: The task class, the model or the tool.',
    'samples: How many were timed.',
    'p50_milliseconds: The median.',
    'p95_milliseconds: The 95th percentile.',
    'p99_milliseconds: The 99th percentile.');

CREATE TYPE comind.tenant_stats AS (
    memories bigint,
    tiers jsonb,
    turns bigint,
    verified bigint,
    failed bigint,
    tokens bigint,
    tokens_per_success float8,
    context_ratio float8,
    recalled bigint,
    cited bigint,
    cited_ratio float8,
    p50_milliseconds float8,
    p95_milliseconds float8,
    p99_milliseconds float8,
    background_tokens bigint
);
COMMENT ON TYPE comind.tenant_stats IS
    'How many memories there are, in all and in each tier, and the columns of `comind_analytics.efficiency`.';

CREATE FUNCTION comind.stats(
    tenant text, since timestamptz DEFAULT NULL, context text DEFAULT '', within text DEFAULT NULL
) RETURNS SETOF comind.tenant_stats
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_custom_plan ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, context);
BEGIN
    PERFORM refuse(time_problem('since', since));
    RETURN QUERY
    WITH sizes AS (
        SELECT s.tier, sum(s.memories) AS memories
        FROM comind_analytics.tier_sizes s
        WHERE s.tenant = stats.tenant AND is_within(s.context, v_context)
        GROUP BY s.tier
    )
    SELECT held.memories, held.tiers, coalesce(e.turns, 0), coalesce(e.verified, 0), coalesce(e.failed, 0),
        coalesce(e.tokens, 0), e.tokens_per_success, e.context_ratio, coalesce(e.recalled, 0), coalesce(e.cited, 0),
        e.cited_ratio, e.p50_milliseconds, e.p95_milliseconds, e.p99_milliseconds, coalesce(e.background_tokens, 0)
    FROM (
        SELECT coalesce(sum(s.memories), 0)::bigint AS memories,
            coalesce(jsonb_object_agg(s.tier, s.memories), '{}') AS tiers
        FROM sizes s) held
    LEFT JOIN efficiency(stats.tenant, since, v_context) e ON true;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.stats IS
    'The headline figures of a context and those below it: '
    'of the turns and model calls from `since` on, and of the memories as they are now.';

CREATE FUNCTION comind.daily_stats(
    tenant text, since timestamptz DEFAULT NULL, context text DEFAULT '', within text DEFAULT NULL
) RETURNS SETOF comind.day_stats
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, context);
BEGIN
    PERFORM refuse(time_problem('since', since));
    RETURN QUERY SELECT * FROM daily_efficiency(tenant, since, v_context) d ORDER BY d.day;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.daily_stats IS
    'The figures that `stats` gives for turns and model calls, for each day that had one, oldest first.';
