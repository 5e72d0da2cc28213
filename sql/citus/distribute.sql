-- Spreads the schema over a Citus cluster. A superuser runs it on the coordinator, in one transaction.
-- It works from the catalogue and may run again, so it can follow every migration.
SET LOCAL citus.multi_shard_modify_mode = sequential;
SET LOCAL check_function_bodies = off;
SET LOCAL client_min_messages = warning;
-- With this path, every name is sent to the workers with its schema.
SET LOCAL search_path = pg_catalog, pg_temp;
SELECT pg_advisory_xact_lock(hashtextextended('comind migration', 0));

-- Tables: each after those that it refers to.
DO $$
DECLARE
    v record;
    v_first regclass := (
        SELECT p.logicalrelid FROM pg_dist_partition p WHERE p.logicalrelid = 'comind_private.memories'::regclass);
    v_copied regclass[] := '{}';
    v_table regclass;
BEGIN
    LOOP
        SELECT c.oid::regclass AS name,
            EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attname = 'tenant') AS has_tenant
        INTO v
        FROM pg_class c
        WHERE c.relnamespace = 'comind_private'::regnamespace
            AND c.relkind IN ('r', 'p')
            AND NOT c.relispartition
            AND NOT relation_is_a_known_shard(c.oid)
            AND c.oid NOT IN (
                SELECT p.logicalrelid FROM pg_dist_partition p WHERE p.partmethod = 'h' OR p.repmodel = 't')
        ORDER BY has_tenant,
            EXISTS (
                SELECT FROM pg_constraint k
                WHERE k.conrelid = c.oid
                    AND k.contype = 'f'
                    AND k.confrelid <> c.oid
                    AND k.confrelid NOT IN (SELECT p.logicalrelid FROM pg_dist_partition p)),
            c.oid
        LIMIT 1;
        EXIT WHEN NOT FOUND;
        IF v.has_tenant THEN
            PERFORM create_distributed_table(v.name, 'tenant', colocate_with => coalesce(v_first::text, 'none'));
            v_first := coalesce(v_first, v.name);
        ELSE
            PERFORM create_reference_table(v.name);
        END IF;
        v_copied := v_copied || v.name;
    END LOOP;
    -- The coordinator's own copy would keep users' text past its erasure.
    FOREACH v_table IN ARRAY v_copied LOOP
        PERFORM truncate_local_data_after_distributing_table(v_table);
    END LOOP;
END
$$;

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

-- Citus cannot plan a SQL function's query on a sharded table, and one that PostgreSQL inlines finds no rows.
-- So here each becomes PL/pgSQL, with the same body.
DO $$
DECLARE
    v record;
    v_reads_a_table text := (
        SELECT format(
            '\m(FROM|JOIN|INTO|UPDATE|USING)\s+(comind_\w+\.)?(%1$s)\M|,\s+(comind_\w+\.)?(%1$s)\s+[a-z]',
            string_agg(c.relname, '|'))
        FROM pg_class c
        WHERE c.relnamespace::regnamespace::text ~ '^comind_(private|analytics)$' AND c.relkind IN ('r', 'p', 'v'));
BEGIN
    FOR v IN
        SELECT p.oid::regprocedure AS name FROM pg_proc p
        WHERE p.pronamespace::regnamespace::text ~ '^comind(_private|_analytics)?$'
            AND p.prosqlbody::text ~ ':relid [1-9]'
    LOOP
        RAISE EXCEPTION 'on Citus % would find no rows: quote its body, as AS and a string', v.name
            USING ERRCODE = 'CM005';
    END LOOP;
    FOR v IN
        SELECT p.oid, p.prosrc, p.proretset, p.prorettype, t.typtype = 'c' AS is_row, rtrim(p.prosrc, E' ;\n') AS body
        FROM pg_proc p
        JOIN pg_language l ON l.oid = p.prolang
        JOIN pg_type t ON t.oid = p.prorettype
        WHERE p.pronamespace::regnamespace::text ~ '^comind(_private|_analytics)?$'
            AND l.lanname = 'sql'
            AND p.prosrc ~ v_reads_a_table
    LOOP
        EXECUTE replace(
            replace(pg_get_functiondef(v.oid), E'\n LANGUAGE sql\n', E'\n LANGUAGE plpgsql\n'),
            v.prosrc,
            E'\n#variable_conflict use_column\nBEGIN\n' || CASE
                -- SQL lets one column hold the whole row, and PL/pgSQL does not. It says so before the query runs.
                WHEN v.proretset AND v.is_row
                    THEN format(
                        E'RETURN QUERY %1$s;\nEXCEPTION WHEN datatype_mismatch THEN\n'
                        'RETURN QUERY SELECT (r.whole).* FROM (%1$s) r (whole)',
                        v.body)
                WHEN v.proretset THEN 'RETURN QUERY ' || v.body
                WHEN v.prorettype = 'void'::regtype
                    THEN regexp_replace(v.body, '(^|;)(\s*)SELECT\M', '\1\2PERFORM', 'g')
                ELSE 'RETURN (' || v.body || ')'
            END || E';\nEND\n');
    END LOOP;
END
$$;

-- Holding this lock keeps the tenant's shards from moving before the transaction ends.
CREATE OR REPLACE FUNCTION comind_private.is_tenant_here(p_tenant text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_share_lock constant integer := 5;
    v_shard bigint := get_shard_id_for_distribution_column('comind_private.memories', p_tenant);
    v_here integer := (SELECT g.groupid FROM pg_dist_local_group g);
BEGIN
    PERFORM lock_shard_metadata(c_share_lock, ARRAY[v_shard]);
    IF EXISTS (SELECT FROM pg_dist_placement p WHERE p.shardid = v_shard AND p.groupid = v_here) THEN
        RETURN true;
    ELSIF starts_with(current_setting('application_name'), 'citus_internal') THEN
        RAISE serialization_failure USING MESSAGE = 'the tenant has just moved to another worker: try again';
    END IF;
    RETURN false;
END
$$;

CREATE OR REPLACE FUNCTION comind_private.graph_bytes(p_tenant text, p_graph integer) RETURNS bigint
LANGUAGE sql AS $$
    SELECT pg_relation_size(format('comind_private.vectors_graph_%s_%s',
        p_graph, get_shard_id_for_distribution_column('comind_private.vectors', p_tenant))::regclass)
$$;

-- A function that a query on a shard calls may read the same tenant's other tables.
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
            p.proargnames[1] AS first_argument
        FROM pg_proc p
        WHERE p.pronamespace::regnamespace::text ~ '^comind(_private|_analytics)?$'
        ORDER BY p.oid
    LOOP
        -- Citus needs the tenant's value to plan most queries.
        IF 'plan_cache_mode=force_generic_plan' = ANY (v.proconfig) THEN
            EXECUTE format('ALTER ROUTINE %s RESET plan_cache_mode', v.name);
        END IF;
        IF v.is_public THEN
            EXECUTE format('ALTER ROUTINE %s SET citus.allow_nested_distributed_execution = on', v.name);
        END IF;
        IF v.is_public AND v.first_argument = 'tenant' THEN
            PERFORM create_distributed_function(
                v.name, '$1', colocate_with => 'comind_private.memories', force_delegation => true);
        ELSE
            PERFORM create_distributed_function(v.name);
        END IF;
    END LOOP;
END
$$;
