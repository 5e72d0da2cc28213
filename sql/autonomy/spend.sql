-- The daily cap on what is spent outside turns.

CREATE FUNCTION comind_private.utc_day(p_time timestamptz) RETURNS date
LANGUAGE sql IMMUTABLE
RETURN (p_time AT TIME ZONE 'UTC')::date;

-- What jobs have spent or reserved, and what callers who waited for an extraction have spent. Those are summed from
-- their calls, so that a caller's own transaction never holds the tenant's allowance.
CREATE FUNCTION comind_private.tokens_today(p_tenant text, p_now timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_day date := utc_day(p_now);
    v_midnight timestamptz := v_day::timestamp AT TIME ZONE 'UTC';
BEGIN
    RETURN coalesce((SELECT a.spent FROM allowances a WHERE a.tenant = p_tenant AND a.day >= v_day), 0) + (
        SELECT coalesce(sum(c.tokens), 0) FROM other_model_calls c
        WHERE c.tenant = p_tenant
            AND c.origin = 'wait'
            AND c.started_at >= v_midnight);
END
$$;

-- It may be negative. Only live talk may spend the last part of the cap.
CREATE FUNCTION comind_private.tokens_left(p_tenant text, w comind_private.worker, p_is_live boolean) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_backlog_share constant numeric := 0.75;
    v_cap integer := coalesce((SELECT a.daily_tokens FROM allowances a WHERE a.tenant = p_tenant), w.daily_tokens);
BEGIN
    RETURN floor(v_cap * CASE WHEN p_is_live THEN 1 ELSE c_backlog_share END) - tokens_today(p_tenant, w.now);
END
$$;

-- Some tokens are charged before the run, so that a job that crashes still counts against the daily cap.
CREATE FUNCTION comind_private.reserve_tokens(p_tenant text, p_left integer, p_now timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_most constant integer := 30000;
    v_day date := utc_day(p_now);
    v_tokens integer := least(p_left, c_most);
BEGIN
    INSERT INTO allowances AS a (tenant, day, spent)
    VALUES (p_tenant, v_day, v_tokens)
    ON CONFLICT ON CONSTRAINT allowances_pkey DO UPDATE
    SET day = greatest(a.day, excluded.day),
        spent = CASE WHEN a.day >= excluded.day THEN a.spent ELSE 0 END + excluded.spent;
    RETURN v_tokens;
END
$$;

-- What the cap has put off until tomorrow: `all` extraction, the `backlog`, or with NULL nothing.
CREATE FUNCTION comind_private.capped_work(p_tenant text, p_now timestamptz) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN EXISTS (
            SELECT FROM jobs j WHERE j.tenant = p_tenant AND j.last_outcome = 'capped' AND j.not_before > p_now)
            THEN 'all'
        WHEN EXISTS (SELECT FROM allowances a WHERE a.tenant = p_tenant AND a.backlog_waits_until > p_now)
            THEN 'backlog'
    END;
END
$$;
