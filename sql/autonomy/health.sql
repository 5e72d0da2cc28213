CREATE FUNCTION comind_private.is_stalled(j comind_private.jobs) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce((j).stalls >= 3, false);

CREATE FUNCTION comind_private.is_degraded(p_tenant text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM jobs j
        WHERE j.tenant = p_tenant
            AND is_stalled(ROW(j.*)));
END
$$;

-- Lets the doctor find a degraded tenant without reading its jobs. Call it under `jobs_lock`.
CREATE FUNCTION comind_private.mark_health(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM schedule s
    WHERE s.tenant = p_tenant
        AND s.need = 'degraded';
    IF is_degraded(p_tenant) THEN
        INSERT INTO schedule (tenant, need, due_at) VALUES (p_tenant, 'degraded', 'infinity');
    END IF;
END
$$;

-- Only the holder of this advisory lock may change a tenant's jobs, remediations or allowance.
CREATE FUNCTION comind_private.jobs_lock(p_tenant text) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN hashtextextended('comind jobs ' || p_tenant COLLATE "C", 0);

-- Clears the stalls of a job that has made progress, or has no work left. If episodes were set aside meanwhile, its
-- remediation stays open for the owner to look at.
CREATE FUNCTION comind_private.recover(j comind_private.jobs) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_has_set_aside boolean := EXISTS (
        SELECT FROM episodes e
        WHERE e.tenant = j.tenant
            AND e.job = j.job
            AND e.is_set_aside);
BEGIN
    UPDATE jobs s
    SET stalls = 0, not_before = NULL, last_error = NULL
    WHERE s.tenant = j.tenant
        AND s.job = j.job;
    IF is_stalled(j) THEN
        UPDATE remediations r
        SET status = CASE WHEN v_has_set_aside THEN 'needs_owner' ELSE 'repaired' END,
            closed_at = CASE WHEN NOT v_has_set_aside THEN v_now END
        WHERE r.tenant = j.tenant
            AND r.job = j.job
            AND r.closed_at IS NULL;
        PERFORM audit(j.tenant, 'recover', NULL, jsonb_build_object('job', j.job));
    END IF;
END
$$;

-- Counts a run that made no progress, and sets the job's backoff. Returns the remediation, if this is the stall that
-- puts the tenant in degraded mode.
CREATE FUNCTION comind_private.stall(j comind_private.jobs, p_now timestamptz) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    c_most_repairs constant integer := 3;
    v_was_stalled boolean := is_stalled(j);
    v remediations;
BEGIN
    j.stalls := j.stalls + 1;
    j.not_before := p_now + CASE
        WHEN is_stalled(j) THEN least(2 ^ least(j.stalls - 3, 6), 60) * interval '1 minute'
        WHEN j.last_outcome = 'crashed' THEN '0' ELSE 5 ^ j.stalls * interval '1 second' END;
    UPDATE jobs s
    SET stalls = j.stalls, not_before = j.not_before
    WHERE s.tenant = j.tenant
        AND s.job = j.job;
    IF NOT is_stalled(j) THEN
        RETURN NULL;
    END IF;
    v.tenant := j.tenant;
    v.opened_at := clock_timestamp();
    v.id := ordered_id(v.opened_at);
    v.job := j.job;
    v.status := 'open';
    v.error := j.last_error;
    v.repairs := '{}';
    INSERT INTO remediations AS r VALUES (v.*)
    ON CONFLICT (tenant, job) WHERE closed_at IS NULL DO UPDATE
    SET error = excluded.error,
        status = CASE WHEN cardinality(r.repairs) >= c_most_repairs THEN 'needs_owner' ELSE r.status END
    RETURNING * INTO v;
    IF v_was_stalled THEN
        RETURN NULL;
    END IF;
    PERFORM audit(j.tenant, 'degrade', v.id, jsonb_build_object('job', j.job, 'error', v.error));
    RETURN to_jsonb(v);
END
$$;

-- Chooses and applies a repair before a stalled job is tried again: retry, set_aside or one_at_a_time.
-- The job counts as repaired only once the run that follows makes progress, or no work is left.
CREATE FUNCTION comind_private.repair(j comind_private.jobs) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_failures_to_blame constant integer := 2;
    v remediations := (
        SELECT r FROM remediations r
        WHERE r.tenant = j.tenant
            AND r.job = j.job
            AND r.closed_at IS NULL);
    v_repair text := 'retry';
BEGIN
    IF v.repairs <> '{}' THEN
        UPDATE episodes e SET is_set_aside = true
        WHERE e.tenant = j.tenant
            AND e.id = ANY (ARRAY(
                SELECT s.id FROM episodes s
                WHERE s.tenant = j.tenant
                    AND s.job = j.job
                    AND NOT s.is_set_aside
                    AND s.failures >= c_failures_to_blame
                FOR NO KEY UPDATE SKIP LOCKED));
        v_repair := CASE
            WHEN FOUND THEN 'set_aside'
            WHEN j.job NOT IN ('summarise', 'distil', 'seal') THEN 'one_at_a_time'
            ELSE v_repair
        END;
    END IF;
    IF v.status = 'open' THEN
        UPDATE remediations r SET repairs = r.repairs || v_repair
        WHERE r.tenant = v.tenant
            AND r.id = v.id;
        PERFORM audit(j.tenant, 'repair', v.id, jsonb_build_object('job', j.job, 'repair', v_repair));
    END IF;
    RETURN v_repair;
END
$$;

CREATE FUNCTION comind.resume(tenant text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := clock_timestamp();
    v_has_jobs boolean;
    v_had_remediation boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(jobs_lock(tenant));
    UPDATE jobs j SET stalls = 0, not_before = NULL WHERE j.tenant = resume.tenant;
    v_has_jobs := FOUND;
    UPDATE episodes e
    SET is_set_aside = false, tries = 0, failures = 0
    WHERE e.tenant = resume.tenant
        AND e.tries > 0;
    UPDATE remediations r
    SET status = 'resumed', closed_at = v_now
    WHERE r.tenant = resume.tenant
        AND r.closed_at IS NULL;
    v_had_remediation := FOUND;
    PERFORM mark_health(tenant), audit(tenant, 'resume', NULL) WHERE v_has_jobs;
    PERFORM leave_tenant(v_outer);
    RETURN v_had_remediation;
END
$$;
COMMENT ON FUNCTION comind.resume IS
    'Ends degraded mode, closes the tenant''s remediations, and puts back in line what was set aside. '
    'False if it had no open remediation.';

CREATE FUNCTION comind.set_spend_cap(tenant text, daily_tokens integer DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(range_problem('daily_tokens', coalesce(daily_tokens, 0), 0, 2147483647));
    PERFORM pg_advisory_xact_lock(jobs_lock(tenant));
    INSERT INTO allowances (tenant, daily_tokens)
    VALUES (tenant, daily_tokens)
    ON CONFLICT ON CONSTRAINT allowances_pkey DO UPDATE
    SET daily_tokens = excluded.daily_tokens, backlog_waits_until = NULL;
    UPDATE jobs j SET not_before = NULL
    WHERE j.tenant = set_spend_cap.tenant
        AND j.last_outcome = 'capped';
    PERFORM audit(tenant, 'set_spend_cap', NULL, jsonb_build_object('daily_tokens', daily_tokens));
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_spend_cap IS
    'The most tokens that background jobs may spend on the tenant in a UTC day, with callers that wait for an '
    'extraction. With none, each worker''s setting holds.';

CREATE TYPE comind.tenant_status AS (
    memories bigint,
    unembedded bigint,
    unsealed bigint,
    unconsolidated bigint,
    to_summarise bigint,
    to_distil bigint,
    to_derive_again bigint,
    set_aside bigint,
    language text,
    model text,
    dimensions integer,
    is_degraded boolean,
    tokens_today bigint,
    spend_cap integer,
    jobs jsonb,
    remediations jsonb,
    unextracted bigint,
    capped text,
    unembeddable bigint
);
COMMENT ON TYPE comind.tenant_status IS
    'A tenant''s size and settings, what waits to be done, and the state of its background jobs, '
    'with the latest remediations.';

-- The observations that no critic has read: in the queue, in an episode, or still waiting for consolidation.
CREATE FUNCTION comind_private.count_unextracted(p_tenant text) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT count(*)
    FROM (
        SELECT u.memory_id FROM unextracted u WHERE u.tenant = p_tenant
        UNION
        SELECT m.id
        FROM (
            SELECT unnest(e.memory_ids) FROM episodes e WHERE e.tenant = p_tenant AND e.job = 'distil'
            UNION ALL
            SELECT u.memory_id FROM unconsolidated u WHERE u.tenant = p_tenant AND u.is_message IS NULL) waiting (id)
        JOIN memories m ON m.tenant = p_tenant AND m.id = waiting.id
        WHERE m.type = 'OBSERVATION'
            AND is_source_of_facts(m.role)
            AND NOT is_stub(m.content)) unread
$$;

-- The fewest batches that the queue's other messages will make.
CREATE FUNCTION comind_private.count_unformed_batches(p_tenant text) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT coalesce(sum(thread.batches), 0)::bigint
    FROM (
        SELECT ceil(count(*)::numeric / most_in_episode()) AS batches FROM unextracted u
        WHERE u.tenant = p_tenant
            AND u.episode_id IS NULL
        GROUP BY u.lane, u.context, u.thread) thread
$$;

CREATE FUNCTION comind.status(tenant text) RETURNS SETOF comind.tenant_status
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT c.memories,
        (SELECT count(*) FROM unembedded u WHERE u.tenant = status.tenant) AS unembedded,
        (SELECT count(*) FROM audit_unsealed u WHERE u.tenant = status.tenant) AS unsealed,
        (SELECT count(*) FROM unconsolidated u WHERE u.tenant = status.tenant) AS unconsolidated,
        e.to_summarise,
        e.to_distil + count_unformed_batches(status.tenant) AS to_distil,
        (SELECT count(DISTINCT r.erased_id) FROM rederivations r WHERE r.tenant = status.tenant) AS to_derive_again,
        e.set_aside,
        s.language,
        s.model COLLATE "default",
        s.dimensions,
        is_degraded(status.tenant),
        tokens_today(status.tenant, statement_timestamp()) AS tokens_today,
        a.daily_tokens AS spend_cap,
        to_jsonb(ARRAY(
            SELECT to_jsonb(j) - '{tenant,token,lease_until,episode_id,reserved_tokens,has_backlog_failed}'::text[]
                || jsonb_build_object('is_running', coalesce(j.lease_until > statement_timestamp(), false))
            FROM jobs j
            WHERE j.tenant = status.tenant
            ORDER BY j.job)) AS jobs,
        to_jsonb(ARRAY(
            SELECT r FROM remediations r
            WHERE r.tenant = status.tenant
            ORDER BY r.closed_at DESC, r.id LIMIT 20)) AS remediations,
        count_unextracted(status.tenant) AS unextracted,
        capped_work(status.tenant, statement_timestamp()) AS capped,
        (SELECT count(*) FROM unembedded u WHERE u.tenant = status.tenant AND u.is_set_aside) AS unembeddable
    FROM corpus_size(status.tenant) c
    CROSS JOIN settings_of(status.tenant) s
    CROSS JOIN (
        SELECT count(*) FILTER (WHERE e.job = 'summarise' AND NOT e.is_set_aside) AS to_summarise,
            count(*) FILTER (WHERE e.job = 'distil' AND NOT e.is_set_aside) AS to_distil,
            count(*) FILTER (WHERE e.is_set_aside) AS set_aside
        FROM episodes e
        WHERE e.tenant = status.tenant) e
    LEFT JOIN allowances a ON a.tenant = status.tenant;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.status IS
    'How much a tenant holds, what waits to be done, and how its background jobs fare.';
