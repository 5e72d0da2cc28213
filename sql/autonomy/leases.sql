CREATE FUNCTION comind_private.outcome_problem(p_outcome text) RETURNS text
LANGUAGE sql STABLE
RETURN choice_problem('outcome', p_outcome, '{done,more,failed,unavailable,waiting,capped,released}');

-- Ends a job's lease and records its outcome. Done and more are progress. Failed, unavailable and crashed are a stall.
-- Waiting, capped and released are neither.
CREATE FUNCTION comind_private.end_cycle(
    j comind_private.jobs, p_outcome text, p_error text, p_tokens integer, p_now timestamptz
) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_not_before timestamptz := CASE p_outcome
        WHEN 'waiting' THEN p_now + interval '5 seconds'
        WHEN 'capped' THEN (utc_day(p_now) + 1)::timestamp AT TIME ZONE 'UTC'
    END;
    v_is_backlog boolean := j.job = 'distil' AND NOT is_live_episode(j.tenant, j.episode_id);
BEGIN
    UPDATE allowances a
    SET spent = greatest(a.spent - j.reserved_tokens + p_tokens, 0)
    WHERE a.tenant = j.tenant
        AND j.reserved_tokens <> p_tokens;
    IF p_outcome = 'capped' AND v_is_backlog THEN
        -- Only the backlog has had its share, and live talk goes on.
        UPDATE allowances a SET backlog_waits_until = v_not_before WHERE a.tenant = j.tenant;
        v_not_before := NULL;
    END IF;
    IF j.episode_id IS NOT NULL THEN
        PERFORM release_episode(j.tenant, j.episode_id, j.token, p_outcome => p_outcome, p_error => p_error);
    END IF;
    UPDATE jobs s
    SET token = NULL,
        lease_until = NULL,
        episode_id = NULL,
        reserved_tokens = 0,
        not_before = v_not_before,
        last_outcome = p_outcome,
        has_backlog_failed = nullif(v_is_backlog AND p_outcome IN ('failed', 'unavailable'), false),
        last_error = coalesce(p_error, s.last_error)
    WHERE s.tenant = j.tenant
        AND s.job = j.job
    RETURNING * INTO j;
    IF p_outcome IN ('failed', 'unavailable', 'crashed') THEN
        RETURN stall(j, p_now);
    ELSIF p_outcome IN ('done', 'more') AND j.stalls > 0 THEN
        PERFORM recover(j);
    END IF;
    RETURN NULL;
END
$$;

-- The time until which a job cannot start, even if it has work. It is NULL if the job can start now, and infinity if
-- degraded mode suspends it.
CREATE FUNCTION comind_private.held_until(p_tenant text, p_job text, w comind_private.worker) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_spenders constant text[] := '{summarise,distil}';
    j jobs := (
        SELECT s FROM jobs s
        WHERE s.tenant = p_tenant
            AND s.job = p_job);
    v_live_due timestamptz;
BEGIN
    IF j.has_backlog_failed AND j.not_before > w.now THEN
        v_live_due := (SELECT min(b.due_at) FROM waiting_batches(p_tenant, 'live') b);
        j.not_before := CASE
            WHEN v_live_due <= extraction_horizon(w) THEN NULL
            ELSE least(j.not_before, v_live_due)
        END;
    END IF;
    RETURN CASE
        WHEN j.lease_until IS NOT NULL THEN j.lease_until
        WHEN p_job <> 'seal' AND NOT is_stalled(j) AND is_degraded(p_tenant) THEN 'infinity'
        WHEN j.not_before > w.now THEN j.not_before
        WHEN p_job = ANY (c_spenders)
            THEN (
                SELECT max(s.lease_until) FROM jobs s
                WHERE s.tenant = p_tenant
                    AND s.job = ANY (c_spenders))
    END;
END
$$;

CREATE FUNCTION comind_private.lease(p_tenant text, p_job text, w comind_private.worker) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
    v_repair text;
    v_tokens integer := 0;
BEGIN
    INSERT INTO jobs (tenant, job) VALUES (p_tenant, p_job) ON CONFLICT DO NOTHING;
    SELECT * INTO j FROM jobs s
    WHERE s.tenant = p_tenant
        AND s.job = p_job;
    v_repair := CASE WHEN is_stalled(j) THEN repair(j) END;
    j.token := gen_random_uuid();
    j.last_run_at := clock_timestamp();
    j.lease_until := j.last_run_at + w.lease_seconds * interval '1 second';
    IF p_job IN ('summarise', 'distil') THEN
        j.episode_id := CASE p_job
            WHEN 'summarise' THEN (first_episode(p_tenant, p_job)).id
            ELSE hold_next_extraction(p_tenant, extraction_horizon(w), j.token, j.lease_until)
        END;
        v_tokens := greatest(tokens_left(p_tenant, w, p_is_live => is_live_episode(p_tenant, j.episode_id)), 0);
        j.reserved_tokens := reserve_tokens(p_tenant, v_tokens, w.now);
    END IF;
    UPDATE jobs s
    SET token = j.token,
        lease_until = j.lease_until,
        last_run_at = j.last_run_at,
        episode_id = j.episode_id,
        reserved_tokens = j.reserved_tokens
    WHERE s.tenant = p_tenant
        AND s.job = p_job;
    RETURN jsonb_build_object(
        'job', p_job, 'token', j.token, 'episode_id', j.episode_id, 'tokens', v_tokens, 'now', w.now,
        'limit', CASE v_repair WHEN 'one_at_a_time' THEN 1 END);
END
$$;

CREATE FUNCTION comind.claim_job(tenant text, worker jsonb, OUT claim jsonb, OUT degraded jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    w worker := read_worker(worker);
    v_work work[];
    v_job jobs;
    v_remediation jsonb;
    v_chosen text;
BEGIN
    degraded := '[]';
    IF pg_try_advisory_xact_lock(jobs_lock(tenant)) THEN
        -- Delete the wake-ups before surveying the work, so that the survey sees every change that they announced.
        DELETE FROM schedule s WHERE s.tenant = v_tenant;
        FOR v_job IN
            SELECT * FROM jobs j
            WHERE j.tenant = v_tenant
                AND j.lease_until < clock_timestamp()
        LOOP
            v_remediation := end_cycle(
                v_job,
                p_outcome => 'crashed',
                p_error => 'its worker died or hung',
                p_tokens => v_job.reserved_tokens,
                p_now => w.now);
            degraded := degraded || coalesce(v_remediation, '[]');
        END LOOP;
        v_work := work_of(tenant);
        PERFORM recover(ROW(j.*))
        FROM jobs j
        WHERE j.tenant = v_tenant
            AND j.stalls > 0
            AND j.token IS NULL
            AND NOT EXISTS (
                SELECT FROM unnest(v_work) k
                WHERE k.job = j.job
                    AND k.due_at <= w.now);

        SELECT k.job INTO v_chosen
        FROM unnest(v_work) k JOIN horizons(w) h ON h.need = k.need AND k.due_at <= h.horizon
        LEFT JOIN jobs j ON j.tenant = v_tenant AND j.job = k.job
        WHERE held_until(v_tenant, k.job, w) IS NULL
        -- Summaries share the model and the cap with extraction, which goes first.
        ORDER BY k.job = 'summarise', j.last_run_at NULLS FIRST, k.job LIMIT 1;
        claim := CASE WHEN v_chosen IS NOT NULL THEN lease(tenant, v_chosen, w) END;

        INSERT INTO schedule (tenant, need, due_at)
        SELECT DISTINCT v_tenant, CASE WHEN held IS NULL THEN k.need ELSE 'survey' END, coalesce(held, k.due_at)
        FROM unnest(v_work) k, held_until(v_tenant, k.job, w) held
        WHERE held IS DISTINCT FROM 'infinity'
        UNION
        SELECT v_tenant, 'survey', j.lease_until
        FROM jobs j
        WHERE j.tenant = v_tenant
            AND j.lease_until IS NOT NULL;
        PERFORM mark_health(tenant);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.claim_job IS
    'Surveys a tenant, rewrites its schedule, and leases the job that has waited longest among those that the worker '
    'can do. A lease that has run out counts as a crash; `degraded` lists the remediations that this filed.';

CREATE FUNCTION comind.renew_job(tenant text, token uuid, lease_seconds float8 DEFAULT 30) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_job jobs;
    v_until timestamptz := clock_timestamp() + lease_seconds * interval '1 second';
BEGIN
    PERFORM pg_advisory_xact_lock(jobs_lock(tenant));
    UPDATE jobs j SET lease_until = v_until
    WHERE j.tenant = renew_job.tenant
        AND j.token = renew_job.token
    RETURNING * INTO v_job;
    PERFORM hold_episode(tenant, v_job.episode_id, token, v_until) WHERE v_job.job = 'distil';
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.renew_job IS 'Extends a job''s lease.';

CREATE FUNCTION comind.finish_job(
    tenant text,
    token uuid,
    outcome text,
    error text DEFAULT NULL,
    tokens integer DEFAULT 0,
    now timestamptz DEFAULT NULL
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_job jobs;
    v_remediation jsonb;
BEGIN
    PERFORM refuse(outcome_problem(outcome));
    PERFORM pg_advisory_xact_lock(jobs_lock(tenant));
    SELECT * INTO v_job FROM jobs j
    WHERE j.tenant = finish_job.tenant
        AND j.token = finish_job.token;
    IF FOUND THEN
        v_remediation := end_cycle(
            v_job,
            p_outcome => outcome,
            p_error => error,
            p_tokens => tokens,
            p_now => coalesce(now, statement_timestamp()));
        PERFORM mark_health(tenant) WHERE v_job.stalls > 0;
    END IF;
    PERFORM wake(tenant);
    PERFORM leave_tenant(v_outer);
    RETURN v_remediation;
END
$$;
COMMENT ON FUNCTION comind.finish_job IS
    'Ends a lease with its outcome and the tokens spent. '
    'Returns the remediation if this has put the tenant in degraded mode.';
