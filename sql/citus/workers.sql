-- Gives the workers and the shards the settings and privileges that Citus does not copy.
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
    v_failure text;
BEGIN
    WITH tables AS (
        SELECT c.oid, p.partmethod = 'h' AS is_sharded, concat(revoked.commands, granted.commands) AS append_only,
            -- As guide_planner does.
            'ALTER TABLE %1$s ALTER tenant SET (n_distinct = 1)' || array_to_string(ARRAY(
                SELECT format(', ALTER %I SET STATISTICS 0', a.attname) FROM pg_attribute a
                WHERE a.attrelid = c.oid AND a.attstattarget = 0 AND a.attnum > 0 AND NOT a.attisdropped
            ), '') || ';' AS statistics
        FROM pg_dist_partition p JOIN pg_class c ON c.oid = p.logicalrelid,
            LATERAL (
                SELECT string_agg(format('REVOKE %s ON %%1$s FROM comind_owner;', privilege), '')
                FROM unnest('{UPDATE,DELETE,TRUNCATE}'::text[]) privilege
                WHERE NOT has_table_privilege('comind_owner', c.oid, privilege)
            ) revoked (commands),
            LATERAL (
                SELECT string_agg(format('GRANT UPDATE (%I) ON %%1$s TO comind_owner;', a.attname), '')
                FROM pg_attribute a
                WHERE a.attrelid = c.oid
                    AND NOT has_table_privilege('comind_owner', c.oid, 'UPDATE')
                    AND has_column_privilege('comind_owner', c.oid, a.attnum, 'UPDATE')
            ) granted (commands)
        WHERE c.relnamespace = 'comind_private'::regnamespace
    )
    SELECT min(r.result) INTO v_failure FROM (
        SELECT w.success, w.result
        FROM run_command_on_workers(format(
            c_locally, c_commands || (SELECT string_agg(format(t.append_only, t.oid::regclass), '') FROM tables t))) w
        UNION ALL
        SELECT s.success, s.result
        FROM (SELECT * FROM tables WHERE is_sharded) t,
            run_command_on_shards(t.oid, format(c_locally, t.statistics || t.append_only)) s
    ) r
    WHERE NOT r.success;
    IF v_failure IS NOT NULL THEN
        RAISE EXCEPTION 'a worker could not be prepared, so run this again: %', v_failure USING ERRCODE = 'CM005';
    END IF;
END
$$;
