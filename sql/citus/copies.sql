-- Gives every worker a copy of the functions for each shard, and has the public functions there call the tenant's copy.
-- A copy names its shard's tables, so PostgreSQL plans it, and keeps the plans, as on one server. A body looks up its
-- tables only when it runs, so a worker can hold the copies of shards that it has not got, and is ready for a move.
-- It runs after citus/rewrite.sql.

CREATE PROCEDURE pg_temp.run_on_workers(p_statements text[])
LANGUAGE plpgsql AS $$
DECLARE
    c_block constant text := $block$
        DECLARE
            v_statement text;
        BEGIN
            SET LOCAL citus.enable_ddl_propagation = off;
            SET LOCAL check_function_bodies = off;
            SET LOCAL ROLE comind_owner;
            FOREACH v_statement IN ARRAY %L::text[] LOOP
                EXECUTE v_statement;
            END LOOP;
        END
    $block$;
    v_failure text;
BEGIN
    SELECT min(w.result) INTO v_failure
    FROM run_command_on_workers(format('DO %L', format(c_block, p_statements))) w
    WHERE NOT w.success;
    IF v_failure IS NOT NULL THEN
        RAISE EXCEPTION 'a worker could not be prepared, so run this again: %', v_failure USING ERRCODE = 'CM005';
    END IF;
END
$$;

-- A shard goes by the id of its part of `memories`. The other tables' parts of the same range have ids of their own.
CREATE FUNCTION pg_temp.names_in_shard(p_shard bigint) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    WITH parts AS (
        SELECT s.logicalrelid AS relation, s.shardid FROM pg_dist_shard s
        JOIN pg_class c ON c.oid = s.logicalrelid
        WHERE c.relnamespace = 'comind_private'::regnamespace
            AND (s.shardminvalue IS NULL
                OR s.shardminvalue = (SELECT m.shardminvalue FROM pg_dist_shard m WHERE m.shardid = p_shard))
    )
    SELECT jsonb_object_agg(names.original, names.in_shard) FROM (
        SELECT schema, schema || '_' || p_shard FROM unnest('{comind,comind_private}'::text[]) schema
        UNION ALL
        SELECT p.relation::text, shard_name(p.relation, p.shardid) FROM parts p
        UNION ALL
        SELECT k.conname, k.conname || '_' || p.shardid FROM parts p JOIN pg_constraint k ON k.conrelid = p.relation
    ) names (original, in_shard)
$$;

-- What takes a public function's place on the workers. The coordinator keeps the original.
CREATE FUNCTION pg_temp.dispatcher(p_function oid) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(
        'CREATE OR REPLACE FUNCTION comind.%I%s AS %L',
        r.name,
        replace(r.header, E'\n LANGUAGE sql\n', E'\n LANGUAGE plpgsql\n'),
        CASE
            WHEN p.proretset THEN format('BEGIN RETURN QUERY %s; END', call)
            WHEN p.prorettype = 'void'::regtype THEN format('BEGIN %s; END', call)
            WHEN a.outputs IS NOT NULL THEN format('BEGIN %s INTO %s; END', call, a.outputs)
            ELSE format(
                'DECLARE v_result %s; BEGIN %s INTO v_result; RETURN v_result; END', p.prorettype::regtype, call)
        END)
    FROM pg_proc p
    JOIN routines r ON r.id = p.oid,
        LATERAL (
            SELECT
                string_agg(quoted, ', ' ORDER BY a.place) FILTER (WHERE coalesce(a.mode, 'i') IN ('i', 'b')) AS inputs,
                string_agg(quoted, ', ' ORDER BY a.place) FILTER (WHERE a.mode IN ('o', 'b')) AS outputs
            FROM unnest(p.proargnames, p.proargmodes) WITH ORDINALITY a (name, mode, place), quote_ident(a.name) quoted
        ) a,
        format(
            'EXECUTE format(%L, comind_private.hold_shard(tenant)) USING %s',
            format(
                'SELECT * FROM comind_%%s.%I(%s)',
                r.name, (SELECT string_agg('$' || n, ', ' ORDER BY n) FROM generate_series(1, p.pronargs) n)),
            a.inputs) call
    WHERE p.oid = p_function
$$;

DO $$
DECLARE
    v_names jsonb;
    v_statements text[];
BEGIN
    CALL pg_temp.run_on_workers(ARRAY['ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC']);
    FOR v_names IN
        SELECT pg_temp.names_in_shard(s.shardid) FROM pg_dist_shard s
        WHERE s.logicalrelid = 'comind_private.memories'::regclass
    LOOP
        v_statements := ARRAY(SELECT pg_temp.filled(t.statement, v_names) FROM templates t);
        CALL pg_temp.run_on_workers(v_statements);
    END LOOP;
    v_statements := ARRAY(
        SELECT pg_temp.dispatcher(p.oid) FROM pg_proc p
        WHERE p.pronamespace = 'comind'::regnamespace AND p.proargnames[1] = 'tenant');
    CALL pg_temp.run_on_workers(v_statements);
END
$$;
