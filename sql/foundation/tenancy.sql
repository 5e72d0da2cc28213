-- Whether the tenant's rows are on this node. On one server they always are. On Citus this is false, but in the
-- functions' copies for each shard: see citus/copies.sql.
CREATE FUNCTION comind_private.is_tenant_here(p_tenant text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN true;

-- How long a call waits for a lock, unless its caller has set lock_timeout.
CREATE FUNCTION comind_private.default_lock_timeout() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '30s';

-- Every public function works between enter_tenant and leave_tenant. A local setting outlives the
-- function that set it, so the old values are put back; after an error the rollback does that.
CREATE FUNCTION comind_private.enter_tenant(p_tenant text, p_within text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    v_outer text := ARRAY[coalesce(current_setting('comind.tenant', true), ''), current_setting('lock_timeout')];
    v_problem text := text_problem('tenant', p_tenant, 512);
BEGIN
    IF v_problem IS NOT NULL THEN
        PERFORM refuse(v_problem);
    ELSIF NOT is_tenant_here(p_tenant) THEN
        RAISE feature_not_supported USING MESSAGE = 'Citus did not send this call to the tenant''s worker: write '
            'SELECT ... FROM comind.f(...), with constants or parameters for arguments and no WHERE, join or subquery. '
            'After a migration, run `comind-pg citus distribute`';
    END IF;
    IF p_within IS NOT NULL THEN
        PERFORM refuse(text_problem('within', p_within, 1024)), strict_context_path(p_within);
    END IF;
    PERFORM set_config('comind.tenant', p_tenant, true);
    IF current_setting('lock_timeout') = '0' THEN
        PERFORM set_config('lock_timeout', default_lock_timeout(), true);
    END IF;
    RETURN v_outer;
END
$$;

CREATE FUNCTION comind_private.leave_tenant(p_outer text) RETURNS text
LANGUAGE sql
RETURN set_config('comind.tenant', (p_outer::text[])[1], true)
    || set_config('lock_timeout', (p_outer::text[])[2], true);

-- Above read committed, a statement misses what others have committed since, and fails on rows that they changed.
CREATE FUNCTION comind_private.sees_latest_commits() RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('transaction_isolation') = 'read committed';

-- Call it once a table has its indexes.
CREATE PROCEDURE comind_private.isolate_by_tenant(p_table regclass)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', p_table);
    EXECUTE format(
        $policy$CREATE POLICY one_tenant ON %s TO comind_owner
        USING (tenant = current_setting('comind.tenant', true))$policy$,
        p_table);
    CALL guide_planner(p_table);
END
$$;

-- Ids sort by the time of writing, and by p_place within one call. Identity columns give no order on Citus.
CREATE FUNCTION comind_private.ordered_id(p_time timestamptz, p_place bigint DEFAULT 0) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_microseconds bigint := extract(epoch FROM p_time) * 1000000;
BEGIN
    RETURN lpad(to_hex(v_microseconds / 1000), 12, '0') || '7' || lpad(to_hex(v_microseconds % 1000), 3, '0')
        || '8' || lpad(to_hex(p_place), 4, '0') || right(gen_random_uuid()::text, 11);
END
$$;

CREATE FUNCTION comind_private.digest(VARIADIC p_parts text[]) RETURNS uuid
LANGUAGE sql STABLE
RETURN encode(substr(sha256(convert_to(to_jsonb(p_parts)::text, 'UTF8')), 1, 16), 'hex')::uuid;
