-- Runs before a downgrade, which would otherwise fail halfway with a message about shards.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        IF EXISTS (SELECT FROM pg_dist_partition p WHERE p.logicalrelid = to_regclass('comind_private.memories')) THEN
            RAISE EXCEPTION
                'a schema that is distributed over Citus cannot be downgraded or uninstalled: '
                'export its tenants, and drop the database'
                USING ERRCODE = 'CM005';
        END IF;
    END IF;
END
$$;
