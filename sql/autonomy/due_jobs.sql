-- A worker's jobs and settings. Its `now` may be ahead of the database's clock, but leases always use the latter.
CREATE TYPE comind_private.worker AS (
    now timestamptz, jobs text[], embedder text, cold_after_days float8, trace_retention_days float8,
    daily_tokens integer, lease_seconds float8, other_embedder text, waits_for_quiet boolean
);

CREATE FUNCTION comind_private.read_worker(p_worker jsonb) RETURNS comind_private.worker
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v worker;
BEGIN
    -- These defaults hold for the fields that p_worker does not give.
    v.jobs := '{}';
    v.cold_after_days := 180;
    v.daily_tokens := 0;
    v.lease_seconds := 30;
    v.waits_for_quiet := false;
    v := jsonb_populate_record(v, given(p_worker));
    v.now := greatest(v.now, statement_timestamp());
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.extraction_horizon(w comind_private.worker) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN (w).now + CASE WHEN (w).waits_for_quiet THEN '0' ELSE extraction_quiet() END;

-- For each need that the worker can meet, the latest `due_at` that counts as due. The worker's settings are applied
-- here, so that the schedule stays right when they change.
CREATE FUNCTION comind_private.horizons(w comind_private.worker) RETURNS TABLE (need text, horizon timestamptz)
LANGUAGE sql STABLE ROWS 8 AS $$
    SELECT job,
        CASE job
            WHEN 'cool' THEN w.now - w.cold_after_days * interval '24 hours'
            WHEN 'archive' THEN w.now - w.trace_retention_days * interval '24 hours'
            WHEN 'distil' THEN extraction_horizon(w)
            ELSE w.now
        END
    FROM unnest(w.jobs || 'survey'::text || CASE
        WHEN 'embed' = ANY (w.jobs) THEN ARRAY['embed ' || w.embedder, 'embed ' || w.other_embedder]
    END) job
    WHERE job IS NOT NULL
$$;

-- How long a new memory waits for others to fill a batch.
CREATE FUNCTION comind_private.consolidation_patience() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '24 hours';

CREATE FUNCTION comind_private.consolidation_due(p_tenant text) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_memories constant integer := 50;
BEGIN
    RETURN (
        SELECT min(u.at) + CASE WHEN count(*) < c_memories THEN consolidation_patience() ELSE '0' END
        FROM (SELECT u.at FROM unconsolidated u WHERE u.tenant = p_tenant ORDER BY u.memory_id LIMIT c_memories) u);
END
$$;

CREATE TYPE comind_private.work AS (job text, need text, due_at timestamptz);

-- When each of the tenant's jobs is due. This is read from the rows that need the work, and not from a queue of jobs,
-- so no job is ever lost or queued twice.
CREATE FUNCTION comind_private.work_of(p_tenant text) RETURNS comind_private.work[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_now constant timestamptz := statement_timestamp();
    c_most_count_rows constant integer := 4;
    c_fold_after constant interval := '1 minute';
BEGIN
    RETURN ARRAY(
        SELECT (
            w.job,
            concat_ws(' ', w.job, CASE w.job WHEN 'embed' THEN (settings_of(p_tenant)).model END),
            w.due_at)::work
        FROM (VALUES
            ('seal', (SELECT c_now FROM audit_unsealed u WHERE u.tenant = p_tenant LIMIT 1)),
            ('embed', coalesce(
                (SELECT c_now FROM unembedded u WHERE u.tenant = p_tenant AND NOT u.is_set_aside LIMIT 1),
                (SELECT c_now FROM unembedded_cues u WHERE u.tenant = p_tenant AND NOT u.is_set_aside LIMIT 1))),
            ('fold', least(
                CASE WHEN is_upkeep_due(p_tenant) THEN c_now END,
                (SELECT c_now FROM corpus_counts c WHERE c.tenant = p_tenant OFFSET c_most_count_rows LIMIT 1),
                (SELECT min(u.at) + c_fold_after FROM uses u WHERE u.tenant = p_tenant AND NOT u.is_folded))),
            ('cool', (
                SELECT min(m.touched_at) FROM memories m
                WHERE m.tenant = p_tenant AND m.tier = 'warm' AND NOT never_goes_cold(ROW(m.*)))),
            ('expire', least(
                (SELECT min(m.expires_at) FROM memories m WHERE m.tenant = p_tenant),
                (SELECT min(b.expires_at) FROM branches b WHERE b.tenant = p_tenant AND b.status = 'open'))),
            ('age', retention_due(p_tenant)),
            ('archive', (
                SELECT min(t.finished_at) FROM turns t
                WHERE t.tenant = p_tenant AND NOT t.is_erased AND t.status <> 'paused')),
            ('consolidate', consolidation_due(p_tenant)),
            ('learn', (SELECT c_now FROM unlearnt u WHERE u.tenant = p_tenant LIMIT 1)),
            ('summarise', (
                SELECT c_now FROM episodes e
                WHERE e.tenant = p_tenant AND e.job = 'summarise' AND NOT e.is_set_aside LIMIT 1)),
            ('distil', (SELECT min(k.due_at) FROM extraction_work(p_tenant) k))
        ) w (job, due_at)
        WHERE w.due_at IS NOT NULL);
END
$$;

CREATE FUNCTION comind.due_tenants(worker jsonb, "limit" integer DEFAULT 100) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    v_need text;
    v_horizon timestamptz;
    v_tenants text[] := '{}';
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RETURN;
    END IF;
    FOR v_need, v_horizon IN SELECT * FROM horizons(read_worker(worker)) LOOP
        v_tenants := v_tenants || ARRAY(
            SELECT s.tenant FROM schedule s
            WHERE s.need = v_need
                AND s.due_at <= v_horizon
            ORDER BY s.due_at LIMIT "limit");
    END LOOP;
    RETURN QUERY
    SELECT t.tenant FROM unnest(v_tenants) WITH ORDINALITY t (tenant, place) GROUP BY t.tenant ORDER BY min(t.place);
END
$$;
COMMENT ON FUNCTION comind.due_tenants IS
    'The tenants with work that this worker can do, longest waiting first, up to `limit` for each job. '
    'None on a read-only connection. '
    '`worker` is `{jobs, embedder, other_embedder, cold_after_days, trace_retention_days, daily_tokens, '
    'lease_seconds, now, waits_for_quiet}`. With the last, it leaves a thread''s messages until that is quiet.';

CREATE FUNCTION comind.seconds_to_next_job(worker jsonb) RETURNS float8
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    v_need text;
    v_horizon timestamptz;
    v_due_at timestamptz;
    v_seconds float8;
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RETURN NULL;
    END IF;
    FOR v_need, v_horizon IN SELECT * FROM horizons(read_worker(worker)) LOOP
        SELECT s.due_at INTO v_due_at FROM schedule s WHERE s.need = v_need ORDER BY s.due_at LIMIT 1;
        v_seconds := least(v_seconds, date_part('epoch', v_due_at) - date_part('epoch', v_horizon));
    END LOOP;
    RETURN CASE WHEN v_seconds < 'infinity' THEN greatest(v_seconds, 0) END;
END
$$;
COMMENT ON FUNCTION comind.seconds_to_next_job IS
    'How long until `due_tenants` has a tenant for this worker, if nothing more is written. Null if it never will.';
