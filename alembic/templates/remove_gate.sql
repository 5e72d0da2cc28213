    IF EXISTS (
        SELECT FROM pg_proc p
        WHERE p.pronamespace = to_regnamespace('comind_private') AND p.proname = 'is_tenant_here'
            AND p.prosrc ~ 'serialization_failure'
    ) THEN
        SET LOCAL ROLE comind_owner;
        CREATE OR REPLACE FUNCTION comind_private.is_tenant_here(p_tenant text) RETURNS boolean
        LANGUAGE sql IMMUTABLE
        RETURN true;
    END IF;
