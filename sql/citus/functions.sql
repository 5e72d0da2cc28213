-- Sends the functions and their types to the workers, and has each call delegated to its tenant's.

-- Citus sends an object to the workers when another depends on it, and a function's body does not count.
DO $$
BEGIN
    EXECUTE format(
        'CREATE TYPE comind_private.everything AS (%s); DROP TYPE comind_private.everything',
        (
            SELECT string_agg(format('%I %s', 'a' || used.oid, used.spelled), ', ')
            FROM (
                SELECT t.oid, t.oid::regtype::text FROM pg_type t
                LEFT JOIN pg_class c ON c.oid = t.typrelid
                WHERE t.typnamespace::regnamespace::text ~ '^comind(_private|_analytics)?$'
                    AND (c.relkind IN ('c', 'v') OR t.typtype IN ('d', 'e'))
                UNION ALL
                SELECT c.oid, 'text COLLATE ' || c.oid::regcollation
                FROM pg_collation c
                WHERE c.collnamespace = 'comind_private'::regnamespace) used (oid, spelled)));
END
$$;

-- citus/copies.sql fills these on the workers. Made here, they can be dropped everywhere in a migration's transaction.
DO $$
DECLARE
    v_schema text;
BEGIN
    FOR v_schema IN
        SELECT original || '_' || s.shardid FROM pg_dist_shard s, unnest('{comind,comind_private}'::text[]) original
        WHERE s.logicalrelid = 'comind_private.memories'::regclass
    LOOP
        CONTINUE WHEN to_regnamespace(v_schema) IS NOT NULL;
        EXECUTE format('CREATE SCHEMA %I AUTHORIZATION comind_owner', v_schema);
    END LOOP;
END
$$;

-- The originals refuse to run. Their copies are told otherwise.
CREATE OR REPLACE FUNCTION comind_private.is_tenant_here(p_tenant text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS 'SELECT false';

-- The tenant's shard, which stays on this worker and unmigrated until the transaction ends.
CREATE OR REPLACE FUNCTION comind_private.hold_shard(p_tenant text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    c_share_lock constant integer := 5;
    v_outer_timeout text := current_setting('lock_timeout');
    v_timeout text := coalesce(nullif(v_outer_timeout, '0'), default_lock_timeout());
    v_shard bigint := get_shard_id_for_distribution_column('comind_private.memories', p_tenant);
    v_home record;
BEGIN
    PERFORM set_config('lock_timeout', v_timeout, true), lock_shard_metadata(c_share_lock, ARRAY[v_shard]);
    -- Citus sends this to where the shard is now, which an old snapshot of pg_dist_placement would not show. It also
    -- locks the table that a migration waits for.
    SELECT count(*), pg_postmaster_start_time() AS started_at INTO v_home
    FROM memories m
    WHERE m.tenant = p_tenant
        AND m.id IS NULL;
    IF v_home.started_at <> pg_postmaster_start_time() THEN
        RAISE serialization_failure USING MESSAGE = 'the tenant has just moved to another worker: try again';
    ELSIF to_regproc(format('comind_private_%s.is_tenant_here', v_shard)) IS NULL THEN
        RAISE EXCEPTION 'the schema or its shards have changed: run `comind-pg citus distribute`'
            USING ERRCODE = 'CM005';
    END IF;
    PERFORM set_config('lock_timeout', v_outer_timeout, true);
    RETURN v_shard;
EXCEPTION WHEN lock_not_available THEN
    PERFORM give_up_waiting(format('the shard of tenant %L, to move or migrate it', p_tenant), v_timeout);
END
$$;
ALTER FUNCTION comind_private.hold_shard OWNER TO comind_owner;
REVOKE ALL ON FUNCTION comind_private.hold_shard FROM PUBLIC;

CREATE OR REPLACE FUNCTION comind_private.tenant_tables() RETURNS SETOF regclass
LANGUAGE sql STABLE AS $$
    SELECT shard_name(c.oid, get_shard_id_for_distribution_column(c.oid, current_setting('comind.tenant')))::regclass
    FROM pg_dist_partition p JOIN pg_class c ON c.oid = p.logicalrelid
    WHERE c.relnamespace = 'comind_private'::regnamespace AND p.partmethod = 'h'
$$;

CREATE OR REPLACE FUNCTION comind_private.graph_bytes(p_tenant text, p_graph integer) RETURNS bigint
LANGUAGE sql AS $$
    SELECT pg_relation_size(format('comind_private.vectors_graph_%s_%s',
        p_graph, get_shard_id_for_distribution_column('comind_private.vectors', p_tenant))::regclass)
$$;

-- A delegated call may itself query a sharded table through Citus, as hold_shard and an export do.
GRANT SET ON PARAMETER citus.allow_nested_distributed_execution TO comind_owner;

-- This makes the procedure's lock_timeout hold on the workers, where the locks are taken.
ALTER PROCEDURE comind_private.admit_when_quiet SET citus.propagate_set_commands = local;

-- Functions, even those that the workers have: this is what gives them their owner and their grants there.
DO $$
DECLARE
    v record;
BEGIN
    FOR v IN
        SELECT p.oid::regprocedure AS name,
            p.proconfig,
            p.pronamespace = 'comind'::regnamespace AS is_public,
            p.pronamespace = 'comind'::regnamespace AND p.proargnames[1] IS NOT DISTINCT FROM 'tenant' AS takes_tenant,
            EXISTS (
                SELECT FROM pg_dist_object o
                WHERE o.classid = 'pg_proc'::regclass AND o.objid = p.oid AND o.force_delegation) AS is_delegated
        FROM pg_proc p
        WHERE p.pronamespace::regnamespace::text ~ '^comind(_private|_analytics)?$'
        ORDER BY p.oid
    LOOP
        -- A call with no tenant stays on the coordinator, where Citus needs the arguments' values to plan.
        IF v.is_public AND NOT v.takes_tenant AND 'plan_cache_mode=force_generic_plan' = ANY (v.proconfig) THEN
            EXECUTE format('ALTER ROUTINE %s RESET plan_cache_mode', v.name);
        END IF;
        IF v.is_public THEN
            EXECUTE format('ALTER ROUTINE %s SET citus.allow_nested_distributed_execution = on', v.name);
        END IF;
        -- Sent again, the original would replace a dispatcher that is in use.
        CONTINUE WHEN v.is_delegated;
        IF v.takes_tenant THEN
            PERFORM create_distributed_function(
                v.name, '$1', colocate_with => 'comind_private.memories', force_delegation => true);
        ELSE
            PERFORM create_distributed_function(v.name);
        END IF;
    END LOOP;
END
$$;
