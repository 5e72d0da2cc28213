-- The deepest policy over a context. p_trial stands in for the stored policy of its own context, or with no days for
-- the lack of one.
CREATE FUNCTION comind_private.policy_over(p_tenant text, p_context text, p_trial comind_private.retention_policies)
RETURNS comind_private.retention_policies
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_lineage text[] := lineage(p_context);
    v retention_policies;
BEGIN
    SELECT * INTO v FROM retention_policies p
    WHERE p.tenant = p_tenant
        AND p.context = ANY (v_lineage)
        AND p.context IS DISTINCT FROM p_trial.context
    ORDER BY p.context DESC
    LIMIT 1;
    IF p_trial.days IS NOT NULL AND p_trial.context = ANY (v_lineage) AND (v.context > p_trial.context) IS NOT TRUE THEN
        RETURN p_trial;
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.cutoff_of(p comind_private.retention_policies, p_now timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN p_now - (p).days * interval '24 hours';

-- Age counts from the later of a memory's time and its arrival. A scratch memory has an expiry of its own.
CREATE FUNCTION comind_private.is_past_retention(
    m comind_private.memories, p comind_private.retention_policies, p_now timestamptz
) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT greatest((m).at, (m).last_stated_at, (m).recorded_at, (m).edited_at) <= cutoff_of(p, p_now)
        AND (m).scratch IS NULL
        AND NOT is_stub((m).content)
        AND (m).tier <> ALL ((p).keep)
        AND NOT (
            'conclusions' = ANY ((p).keep) AND (m).type NOT IN ('OBSERVATION', 'SUMMARY') AND status_of(m) = 'active')
$$;

-- Where a sweep has got to. It goes backwards, so that a conclusion comes before its sources.
CREATE TYPE comind_private.sweep_place AS (context text COLLATE "C", at timestamptz, id uuid);

-- The next memories that are past their retention, and the place to go on from, which at the end is NULL. No index
-- tells a memory's arrival, so this reads those whose own time is old enough, and with a limit only so many of them.
CREATE FUNCTION comind_private.next_past_retention(
    p_tenant text, p_now timestamptz, p_trial comind_private.retention_policies, p_limit integer,
    INOUT place jsonb, OUT ids uuid[]
)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    c_reads_for_each constant bigint := 25;
    v_reads_left bigint := p_limit * c_reads_for_each;
    v_scope text COLLATE "C" := coalesce(p_trial.context, '');
    v sweep_place := jsonb_populate_record(NULL::sweep_place, place);
    v_policy retention_policies;
    v_cutoff timestamptz;
    v_memory memories;
BEGIN
    ids := '{}';
    v.context := coalesce(v.context, end_of_subtree(v_scope));
    LOOP
        v_policy := policy_over(p_tenant, v.context, p_trial);
        v_cutoff := least(cutoff_of(v_policy, p_now), v.at);
        IF v_policy.days IS NOT NULL AND is_within(v.context, v_scope) THEN
            FOR v_memory IN
                SELECT * FROM memories m
                WHERE m.tenant = p_tenant
                    AND m.context = v.context
                    AND m.at <= v_cutoff
                    AND (v.id IS NULL OR (m.at, m.id) < (v.at, v.id))
                ORDER BY m.at DESC, m.id DESC
                LIMIT v_reads_left
            LOOP
                IF is_past_retention(v_memory, v_policy, p_now) THEN
                    ids := ids || v_memory.id;
                END IF;
                v_reads_left := v_reads_left - 1;
                IF v_reads_left = 0 OR cardinality(ids) = p_limit THEN
                    place := to_jsonb((v.context, v_memory.at, v_memory.id)::sweep_place);
                    RETURN;
                END IF;
            END LOOP;
        END IF;

        SELECT m.context, NULL, NULL INTO v FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context >= v_scope
            AND m.context < v.context
        ORDER BY m.context DESC
        LIMIT 1;
        place := CASE WHEN FOUND THEN to_jsonb(v) END;
        v_reads_left := v_reads_left - 1;
        EXIT WHEN place IS NULL OR v_reads_left = 0;
    END LOOP;
END
$$;

-- One batch of a sweep. It passes over what others hold, which the next sweep takes.
CREATE FUNCTION comind_private.sweep(
    p_tenant text, p_now timestamptz, p_trial comind_private.retention_policies, p_is_dry_run boolean, p_limit integer,
    INOUT place jsonb, OUT receipt comind.receipt
)
LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[] := '{}';
BEGIN
    IF p_trial.days IS NULL AND NOT EXISTS (SELECT FROM retention_policies p WHERE p.tenant = p_tenant) THEN
        place := NULL;
    ELSE
        SELECT n.place, n.ids INTO place, v_ids FROM next_past_retention(p_tenant, p_now, p_trial, p_limit, place) n;
    END IF;
    IF v_ids <> '{}' AND NOT p_is_dry_run THEN
        PERFORM refuse('retention needs read committed isolation: an older snapshot could miss what cites a memory')
        WHERE NOT sees_latest_commits();
        PERFORM begin_job(p_tenant);
        v_ids := locked_for_ageing(p_tenant, v_ids);
        -- One may have been edited, or made hot, before it was locked.
        v_ids := ARRAY(
            SELECT m.id FROM unnest(v_ids) locked, memory_by_id(p_tenant, locked) m
            WHERE is_past_retention(m, policy_over(p_tenant, m.context, p_trial), p_now));
    END IF;
    receipt := age_out(p_tenant, v_ids, p_is_dry_run => p_is_dry_run, p_bars_sources => true);
    receipt.is_complete := place IS NULL;
    IF v_ids <> '{}' AND NOT p_is_dry_run THEN
        receipt.id := gen_random_uuid();
        PERFORM audit(p_tenant, 'age_out', receipt.id, jsonb_build_object(
            'erased', cardinality(receipt.erased),
            'derived', cardinality(receipt.derived),
            'stubs', cardinality(receipt.stubs)));
    END IF;
END
$$;

CREATE FUNCTION comind.set_retention(
    tenant text, days float8 DEFAULT NULL, context text DEFAULT '', keep text[] DEFAULT '{hot,canonical,conclusions}',
    dry_run boolean DEFAULT false, now timestamptz DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.receipt
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    c_most_days constant float8 := 100000;
    v_outer text := enter_tenant(tenant, within);
    v retention_policies := (
        tenant, given_context(tenant, within, strict_context_path(context)), days,
        ARRAY(SELECT DISTINCT unnest(keep) ORDER BY 1));
BEGIN
    PERFORM refuse(CASE
        WHEN context IS NULL THEN 'context is null: the root, which covers the whole tenant, is ""'
        WHEN NOT (days > 0 AND days <= c_most_days)
            THEN format('days must be above 0 and at most %s, not %s; null removes the policy', c_most_days, days)
        WHEN keep IS NULL THEN 'keep must be a list, which may be empty'
        WHEN dry_run IS NULL THEN 'dry_run must be true or false'
        WHEN now IS NOT NULL AND NOT dry_run THEN 'now is for a dry run'
        ELSE coalesce(
            (SELECT min(choice_problem('what to keep', kept, '{hot,canonical,conclusions}')) FROM unnest(keep) kept),
            time_problem('now', now))
    END);
    IF dry_run THEN
        RETURN NEXT (
            sweep(tenant, coalesce(now, clock_timestamp()), v, p_is_dry_run => true, p_limit => NULL, place => NULL)
        ).receipt;
    ELSE
        PERFORM lock_tenant(tenant);
        IF days IS NULL THEN
            DELETE FROM retention_policies p WHERE p.tenant = v.tenant AND p.context = v.context;
        ELSE
            INSERT INTO retention_policies SELECT v.*
            ON CONFLICT ON CONSTRAINT retention_policies_pkey DO UPDATE SET days = excluded.days, keep = excluded.keep;
        END IF;
        -- The job starts a new sweep. If another holds the row, that comes at its usual time.
        PERFORM FROM retention_sweeps s WHERE s.tenant = v.tenant FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            DELETE FROM retention_sweeps s WHERE s.tenant = v.tenant;
        END IF;
        PERFORM audit(tenant, 'set_retention', NULL, to_jsonb(v) - 'tenant');
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_retention IS
    'Has the memories of a context and those below it age out after so many days, or with null removes that policy. '
    'The deepest policy wins. A dry run changes nothing, and returns what would be past its retention there at `now`.';

CREATE FUNCTION comind.retention_policies(tenant text, within text DEFAULT NULL)
RETURNS TABLE (context text, days float8, keep text[])
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_tenant text := tenant;
BEGIN
    RETURN QUERY
    SELECT p.context, p.days, p.keep FROM retention_policies p
    WHERE p.tenant = v_tenant
        AND can_read(within, p.context)
    ORDER BY 1;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.retention_policies IS 'The tenant''s retention policies, in the order of their contexts.';

CREATE FUNCTION comind.apply_retention(
    tenant text, now timestamptz DEFAULT NULL, dry_run boolean DEFAULT false, "limit" integer DEFAULT NULL,
    after jsonb DEFAULT NULL
) RETURNS TABLE (receipt jsonb, next jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(coalesce(
        time_problem('now', now),
        range_problem('limit', coalesce("limit", 1), 1, 2147483647),
        CASE WHEN dry_run IS NULL THEN 'dry_run must be true or false' END));
    RETURN QUERY
    SELECT to_jsonb(s.receipt), s.place
    FROM sweep(
        tenant, coalesce(now, clock_timestamp()), p_trial => NULL, p_is_dry_run => dry_run, p_limit => "limit",
        place => after) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.apply_retention IS
    'Ages out what is past its retention at `now`, and returns a `comind.receipt` as JSON. It passes over what a '
    'transaction or a running turn holds. With `limit` it takes one batch: pass `next` as `after`, until that is null.';

-- A sweep goes on at once, and the next begins after a tenth of the shortest period, within these bounds.
CREATE FUNCTION comind_private.retention_due(p_tenant text) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_least_pause constant interval := '1 second';
    c_most_pause constant interval := '1 hour';
    v_shortest interval := (SELECT min(p.days) FROM retention_policies p WHERE p.tenant = p_tenant) * interval '24h';
BEGIN
    IF v_shortest IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN coalesce(
        (SELECT s.at FROM retention_sweeps s WHERE s.tenant = p_tenant AND s.place IS NULL)
            + least(greatest(v_shortest / 10, c_least_pause), c_most_pause),
        statement_timestamp());
END
$$;

CREATE FUNCTION comind.age(tenant text, now timestamptz DEFAULT NULL, "limit" integer DEFAULT 50) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v retention_sweeps := (tenant, coalesce(now, clock_timestamp()), NULL);
    v_after jsonb := (SELECT s.place FROM retention_sweeps s WHERE s.tenant = v.tenant);
BEGIN
    PERFORM begin_job(tenant);
    SELECT a.next INTO v.place FROM comind.apply_retention(tenant, now => v.at, "limit" => "limit", after => v_after) a;
    INSERT INTO retention_sweeps SELECT v.*
    ON CONFLICT ON CONSTRAINT retention_sweeps_pkey DO UPDATE SET at = excluded.at, place = excluded.place;
    PERFORM leave_tenant(v_outer);
    RETURN v.place IS NOT NULL;
END
$$;
COMMENT ON FUNCTION comind.age IS
    '`apply_retention` for the background job, which keeps its place in the database. Says whether there is more.';
