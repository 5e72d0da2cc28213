CREATE FUNCTION comind.cool(
    tenant text, now timestamptz DEFAULT NULL, cold_after_days float8 DEFAULT 180, "limit" integer DEFAULT 200
) RETURNS TABLE (examined integer, cooled integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_disused_since timestamptz;
    v_last_use timestamptz;
    v_memory memories;
BEGIN
    PERFORM refuse(coalesce(range_problem('cold_after_days', cold_after_days, 0, 100000), time_problem('now', now)));
    PERFORM begin_job(tenant);
    v_disused_since := coalesce(now, clock_timestamp()) - cold_after_days * interval '24 hours';
    examined := 0;
    cooled := 0;
    FOR v_memory IN
        SELECT * FROM memories m
        WHERE m.tenant = cool.tenant
            AND m.tier = 'warm'
            AND m.touched_at <= v_disused_since
            AND NOT never_goes_cold(ROW(m.*))
        LIMIT "limit"
        FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        examined := examined + 1;
        v_last_use := (
            SELECT max(u.at) FROM uses u
            WHERE u.tenant = v_memory.tenant
                AND u.memory_key = v_memory.key);
        IF v_last_use > v_disused_since THEN
            -- It has been used since. Recording that keeps it from being examined again until that use is old.
            UPDATE memories m SET touched_at = v_last_use
            WHERE m.tenant = v_memory.tenant
                AND m.id = v_memory.id;
        ELSE
            PERFORM move_tier(v_memory, p_tier => 'cold', p_reason => 'disused');
            cooled := cooled + 1;
        END IF;
    END LOOP;
    RETURN NEXT;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.cool IS
    'Examines up to `limit` memories that have not been touched for long, '
    'and moves those that are also unused to the cold tier.';

CREATE FUNCTION comind.expire(tenant text, now timestamptz DEFAULT NULL, "limit" integer DEFAULT 200)
RETURNS TABLE (memories integer, branches integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_now timestamptz := coalesce(now, clock_timestamp());
    v_expired uuid[] := '{}';
    v_branches uuid[] := '{}';
BEGIN
    PERFORM refuse(time_problem('now', v_now));
    -- What has expired is hidden already, so its removal can wait for a moment with no writer.
    IF sees_latest_commits()
        AND (
            EXISTS (
                SELECT FROM comind_private.memories m
                WHERE m.tenant = v_tenant
                    AND m.scratch IS NOT NULL
                    AND m.expires_at <= v_now)
            OR EXISTS (
                SELECT FROM comind_private.branches b
                WHERE b.tenant = v_tenant
                    AND b.status = 'open'
                    AND b.expires_at <= v_now))
    THEN
        IF pg_try_advisory_xact_lock(tenant_lock(tenant)) THEN
            PERFORM begin_job(tenant);
            WITH expired_branches AS (
                UPDATE comind_private.branches b SET status = 'expired'
                WHERE b.tenant = v_tenant
                    AND b.status = 'open'
                    AND b.expires_at <= v_now
                RETURNING b.id
            )
            SELECT coalesce(array_agg(c.id), '{}') INTO v_branches
            FROM expired_branches c;
            IF v_branches <> '{}' THEN
                UPDATE comind_private.memories m SET expires_at = v_now
                WHERE m.tenant = v_tenant
                    AND m.expires_at > v_now
                    AND m.scratch = ANY (v_branches::text[]);
                PERFORM audit_each(tenant, 'expire_branch', v_branches, NULL);
            END IF;
            v_expired := reach_of_erasure(tenant, ARRAY(
                SELECT m.id FROM comind_private.memories m
                WHERE m.tenant = v_tenant
                    AND m.scratch IS NOT NULL
                    AND m.expires_at <= v_now
                LIMIT "limit"));
            -- A memory that a branch has merged into its parent is no longer scratch, and is kept.
            v_expired := ARRAY(
                SELECT m.id FROM comind_private.memories m
                WHERE m.tenant = v_tenant
                    AND m.id = ANY (v_expired)
                    AND m.scratch IS NOT NULL);
            PERFORM erase_memories(tenant, v_expired);
        END IF;
    END IF;
    RETURN QUERY SELECT cardinality(v_expired) + remove_expired(tenant, v_now, "limit"), cardinality(v_branches);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.expire IS
    'Closes the branches whose time is up, and removes up to `limit` expired memories. '
    'Branches and scratch memories wait while the tenant has an open writer.';

CREATE FUNCTION comind.archive_traces(
    tenant text, retention_days float8, now timestamptz DEFAULT NULL, "limit" integer DEFAULT 200
) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_before timestamptz;
    v_turns uuid[];
BEGIN
    PERFORM refuse(coalesce(range_problem('retention_days', retention_days, 0, 100000), time_problem('now', now)));
    PERFORM begin_job(tenant);
    v_before := coalesce(now, clock_timestamp()) - retention_days * interval '24 hours';
    v_turns := ARRAY(
        SELECT t.id FROM turns t
        WHERE t.tenant = archive_traces.tenant
            AND t.finished_at <= v_before
            AND NOT t.is_erased
            AND t.status <> 'paused'
        ORDER BY t.finished_at LIMIT "limit"
        FOR NO KEY UPDATE SKIP LOCKED);
    IF v_turns <> '{}' THEN
        PERFORM erase_turn_texts(tenant, v_turns);
        PERFORM delete_candidates(tenant, v_turns, p_keep_shown => true);
        PERFORM audit(tenant, 'archive', NULL, jsonb_build_object('turns', cardinality(v_turns), 'before', v_before));
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN cardinality(v_turns);
END
$$;
COMMENT ON FUNCTION comind.archive_traces IS
    'Drops the prompts, raw replies and tool texts of turns that ended more than so many days ago, and the '
    'candidates that they did not show. Their other figures, messages and responses stay.';

CREATE FUNCTION comind.fold_counters(tenant text, "limit" integer DEFAULT 500) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_count integer;
    v_keys bigint[] := ARRAY(
        SELECT DISTINCT oldest.memory_key
        FROM (
            SELECT u.memory_key FROM uses u
            WHERE u.tenant = fold_counters.tenant
                AND NOT u.is_folded
            ORDER BY u.at LIMIT "limit") oldest);
BEGIN
    PERFORM begin_job(tenant);
    PERFORM fold_counts(tenant);
    PERFORM fold_uses(tenant, memory_key) FROM unnest(v_keys) memory_key;
    v_count := CASE WHEN keep_up_index(tenant) THEN "limit" ELSE cardinality(v_keys) END;
    PERFORM leave_tenant(v_outer);
    RETURN v_count;
END
$$;
COMMENT ON FUNCTION comind.fold_counters IS
    'Sums the rows that writers have appended to the tenant''s totals, and to the uses of up to `limit` memories. It '
    'also takes one step of packing the word index, or of moving a large context''s vectors into the graph. Returns '
    'the number of those memories, or `limit` if it took a step: call it until it returns less.';
