-- Runs before a revision of a distributed schema. The workers' copies of the functions would go out of date, and would
-- keep the types that they use from being dropped. So they go, and calls are refused until `distribute` has run again.
DO $$
DECLARE
    v_schema name;
BEGIN
    -- Version 0.1.0 let the originals run on a cluster.
    CREATE OR REPLACE FUNCTION comind_private.is_tenant_here(p_tenant text) RETURNS boolean
    LANGUAGE sql IMMUTABLE AS 'SELECT false';
    FOR v_schema IN SELECT n.nspname FROM pg_namespace n WHERE n.nspname ~ '^comind(_private)?_\d+$' LOOP
        EXECUTE format('DROP SCHEMA %I CASCADE', v_schema);
    END LOOP;
END
$$;
