-- Runs once citus/distribute.sql has committed, since these commands reach the workers on connections of their own.
DO $$
DECLARE
    c_locally constant text := 'DO $local$ BEGIN SET LOCAL citus.enable_ddl_propagation = off;'
        ' SET LOCAL citus.enable_manual_changes_to_shards = on; %s END $local$';
    c_commands constant text := $commands$
        -- Only the coordinator may force a delegation. A worker that does compares the tenant in each query with the
        -- argument, collation and all, and so refuses every join on a column that is COLLATE "C".
        UPDATE pg_dist_object o SET force_delegation = false FROM pg_proc p
        WHERE o.classid = 'pg_proc'::regclass AND o.objid = p.oid
            AND p.pronamespace = 'comind'::regnamespace AND o.force_delegation;
        -- Citus copies no revocation, and not every grant.
        REVOKE ALL ON ALL ROUTINES IN SCHEMA comind, comind_private, comind_analytics FROM PUBLIC;
        GRANT EXECUTE ON ALL ROUTINES IN SCHEMA comind TO comind_app;
        -- An analyst's query arrives with the shards' names in it. Grants and policies still decide what it reads.
        GRANT USAGE ON SCHEMA comind_private TO PUBLIC;
    $commands$;
    v_append_only text := (
        SELECT string_agg(format('REVOKE %s ON comind_private.%I FROM comind_owner;', privilege, c.relname) || (
            SELECT coalesce(string_agg(
                format('GRANT UPDATE (%I) ON comind_private.%I TO comind_owner;', a.attname, c.relname), ''), '')
            FROM pg_attribute a
            WHERE privilege = 'UPDATE'
                AND a.attrelid = c.oid
                AND a.attacl IS NOT NULL
                AND has_column_privilege('comind_owner', c.oid, a.attnum, 'UPDATE')
        ), '')
        FROM pg_dist_partition p JOIN pg_class c ON c.oid = p.logicalrelid,
            unnest('{UPDATE,DELETE,TRUNCATE}'::text[]) privilege
        WHERE c.relnamespace = 'comind_private'::regnamespace
            AND NOT has_table_privilege('comind_owner', c.oid, privilege));
    v_failure text;
BEGIN
    SELECT min(r.result) INTO v_failure FROM (
        SELECT w.success, w.result FROM run_command_on_workers(format(c_locally, concat(c_commands, v_append_only))) w
        UNION ALL
        -- Shards do not inherit this. See guide_planner.
        SELECT s.success, s.result
        FROM pg_dist_partition p JOIN pg_class c ON c.oid = p.logicalrelid,
            run_command_on_shards(c.oid, format(c_locally, 'ALTER TABLE %s ALTER tenant SET (n_distinct = 1);')) s
        WHERE c.relnamespace = 'comind_private'::regnamespace AND p.partmethod = 'h'
    ) r
    WHERE NOT r.success;
    IF v_failure IS NOT NULL THEN
        RAISE EXCEPTION 'a worker could not be prepared, so run this again: %', v_failure USING ERRCODE = 'CM005';
    END IF;
END
$$;
