-- A use is a new row, so reinforcing waits for no edit of a memory and rewrites no index of one. There is no foreign
-- key: whoever adds a row holds the memory, and delete_memories removes its rows.
CREATE TABLE comind_private.uses (
    tenant text COLLATE "C" NOT NULL,
    memory_key bigint NOT NULL,
    at timestamptz NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    access float8 NOT NULL,
    consolidation float8 NOT NULL,
    is_folded boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, memory_key, at, id)
);
CREATE INDEX uses_unfolded ON comind_private.uses (tenant, at) WHERE NOT is_folded;
CALL comind_private.isolate_by_tenant('comind_private.uses');

CREATE TYPE comind.usage AS (access float8, consolidation float8, last_used_at timestamptz);
COMMENT ON TYPE comind.usage IS
    'How much a memory is used: `access` is fast and fades, `consolidation` is slow and stays.';

CREATE FUNCTION comind_private.decay(p_since timestamptz, p_now timestamptz, p_half_life_days float8) RETURNS float8
LANGUAGE sql IMMUTABLE
-- The cap keeps the power from underflowing.
RETURN 0.5::float8 ^ least(greatest(date_part('epoch', p_now - p_since), 0) / 86400 / p_half_life_days, 60);

-- Access falls to 1/e in 14 days.
CREATE FUNCTION comind_private.faded(p_access float8, p_since timestamptz, p_now timestamptz) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN p_access * decay(p_since, p_now, 14 * ln(2::float8));

CREATE FUNCTION comind_private.add_use(p_sum comind.usage, p_at timestamptz, p_access float8, p_consolidation float8)
RETURNS comind.usage
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        least(faded(p_sum.access, p_since => p_sum.last_used_at, p_now => p_at) + p_access, 1),
        least(p_sum.consolidation + p_consolidation, 1),
        p_at)::comind.usage;
END
$$;

-- Feed it uses oldest first. The sum is itself one larger use, which is how rows are folded.
CREATE AGGREGATE comind_private.sum_of_uses(timestamptz, float8, float8) (
    SFUNC = comind_private.add_use, STYPE = comind.usage, INITCOND = '(0,0,)'
);

CREATE FUNCTION comind_private.unused_consolidation() RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 0.3;

CREATE FUNCTION comind_private.access_in_order(p_tenant text, p_key bigint, p_now timestamptz) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_sum comind.usage := (
        SELECT sum_of_uses(u.at, u.access, u.consolidation ORDER BY u.at)
        FROM uses u
        WHERE u.tenant = p_tenant
            AND u.memory_key = p_key);
BEGIN
    RETURN faded(v_sum.access, v_sum.last_used_at, p_now);
END
$$;

-- When all uses lie in the past and are too few to reach the cap, each can be faded separately and then summed.
-- That needs no sort, and is far quicker than access_in_order.
CREATE FUNCTION comind_private.usage_of(p_tenant text, p_key bigint, p_now timestamptz) RETURNS SETOF comind.usage
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT
        CASE
            WHEN sum(u.access) > 1 OR max(u.at) > p_now THEN access_in_order(p_tenant, p_key, p_now)
            ELSE coalesce(sum(faded(u.access, u.at, p_now)), 0)
        END AS access,
        least(unused_consolidation() + coalesce(sum(u.consolidation), 0), 1) AS consolidation,
        max(u.at) AS last_used_at
    FROM uses u
    WHERE u.tenant = p_tenant
        AND u.memory_key = p_key
$$;

CREATE FUNCTION comind_private.fold_uses(p_tenant text, p_key bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT sees_latest_commits() THEN
        RETURN;
    END IF;
    PERFORM FROM memories m WHERE m.tenant = p_tenant AND m.key = p_key FOR KEY SHARE SKIP LOCKED;
    -- An erasure that is under way would miss the sum.
    IF FOUND OR NOT EXISTS (SELECT FROM memories m WHERE m.tenant = p_tenant AND m.key = p_key) THEN
        WITH deleted_uses AS (
            DELETE FROM uses u
            WHERE u.tenant = p_tenant
                AND u.memory_key = p_key
                AND u.id = ANY (ARRAY(
                    SELECT f.id FROM uses f
                    WHERE f.tenant = p_tenant
                        AND f.memory_key = p_key
                    FOR UPDATE SKIP LOCKED))
            RETURNING u.*
        )
        INSERT INTO uses (tenant, memory_key, at, access, consolidation, is_folded)
        SELECT p_tenant, p_key, (s.total).last_used_at, (s.total).access, (s.total).consolidation, true
        FROM (
            SELECT sum_of_uses(f.at, f.access, f.consolidation ORDER BY f.at) AS total
            FROM deleted_uses f
            HAVING count(*) > 0) s;
    END IF;
END
$$;

CREATE FUNCTION comind.reinforce(
    tenant text, ids uuid[], strength float8 DEFAULT 1, at timestamptz DEFAULT NULL, within text DEFAULT NULL
) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    c_access_per_use constant float8 := 0.1;
    c_consolidation_per_use constant float8 := 0.05;
    c_least_to_warm constant float8 := 0.5;
    -- A background job normally folds a memory's uses sooner. This limit keeps recall quick where no worker runs.
    c_most_rows constant integer := 16;
    v_outer text := enter_tenant(tenant, within);
    v_at timestamptz := coalesce(at, clock_timestamp());
    v_used uuid[];
    v_keys bigint[];
    v_cold uuid[];
BEGIN
    IF within IS NOT NULL THEN
        ids := ARRAY(SELECT used FROM unnest(ids) used WHERE NOT is_hidden(tenant, within, 'memory', used));
        PERFORM require_writable(tenant, within, 'memory', VARIADIC ids);
    END IF;
    PERFORM refuse(coalesce(range_problem('strength', strength, 0, 1), time_problem('at', v_at)));
    PERFORM lock_tenant(tenant);
    ids := ARRAY(SELECT survivor_of(tenant, used) FROM unnest(ids) used);
    PERFORM hold_memories(tenant, ids);
    SELECT coalesce(array_agg(m.id), '{}'), array_agg(m.key), array_agg(m.id) FILTER (WHERE m.tier = 'cold')
    INTO v_used, v_keys, v_cold
    FROM (
        SELECT m.id, m.key, m.tier FROM memories m
        WHERE m.tenant = reinforce.tenant
            AND m.id = ANY (ids)
        ORDER BY m.id) m;
    INSERT INTO uses (tenant, memory_key, at, access, consolidation)
    SELECT tenant, unnest(v_keys), v_at, strength * c_access_per_use, strength * c_consolidation_per_use;
    PERFORM fold_uses(tenant, used)
    FROM unnest(v_keys) used
    WHERE EXISTS (
        SELECT FROM uses u
        WHERE u.tenant = reinforce.tenant
            AND u.memory_key = used
        OFFSET c_most_rows);
    IF strength >= c_least_to_warm AND v_cold IS NOT NULL THEN
        PERFORM move_tier(cold.m, p_tier => 'warm', p_reason => 'used')
        FROM (
            SELECT ROW(m.*)::memories AS m FROM memories m
            WHERE m.tenant = reinforce.tenant
                AND m.id = ANY (v_cold)
                AND m.tier = 'cold'
            ORDER BY m.id
            FOR NO KEY UPDATE SKIP LOCKED) cold
        WHERE try_lock_context(tenant, (cold.m).context);
    END IF;
    IF v_used <> '{}' THEN
        PERFORM audit(tenant, 'reinforce', NULL, jsonb_build_object('ids', v_used, 'strength', strength));
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN cardinality(v_used);
END
$$;
COMMENT ON FUNCTION comind.reinforce IS
    'Records one use of each memory, and at a strength of 0.5 or more warms those that were cold. '
    'Returns how many there were: one that has been erased since it was recalled is no error.';

CREATE FUNCTION comind.usage_of(tenant text, id uuid, now timestamptz DEFAULT NULL, within text DEFAULT NULL)
RETURNS SETOF comind.usage
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_key bigint;
BEGIN
    PERFORM require_readable(tenant, within, 'memory', id);
    v_key := (memory_by_id(tenant, survivor_of(tenant, id))).key;
    RETURN QUERY SELECT * FROM usage_of(tenant, v_key, coalesce(now, statement_timestamp()));
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.usage_of IS 'A memory''s use scores, faded to `now`.';
