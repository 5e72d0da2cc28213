-- Runs before a migration. On Citus, changes stay on the coordinator until the schema has been distributed.
-- After that they go to every node.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        SET LOCAL citus.multi_shard_modify_mode = sequential;
        IF NOT EXISTS (
            SELECT FROM pg_dist_partition p
            JOIN pg_class c ON c.oid = p.logicalrelid
            WHERE c.relnamespace = to_regnamespace('comind_private')
        ) THEN
            SET LOCAL citus.enable_ddl_propagation = off;
        ELSE
            -- The workers need the path of session.sql too, and the limit on waiting.
            SET LOCAL citus.propagate_set_commands = local;
            EXECUTE (
                SELECT format(
                    'SET LOCAL search_path = pg_catalog, comind_private, %s, pg_temp', extnamespace::regnamespace)
                FROM pg_extension
                WHERE extname = 'vector');
            EXECUTE format('SET LOCAL lock_timeout = %L', current_setting('lock_timeout'));
            SET LOCAL citus.propagate_set_commands = none;
        END IF;
    END IF;
END
$$;
