-- An analyst is any role with a policy of its own on the tables that the views read. The policies are the only
-- record of it, so what is listed is what is in force. Analysts cannot name those tables: they have no USAGE on
-- their schema, and a view that is `security_invoker` needs none.
CREATE VIEW comind_private.analyst_policies AS
SELECT p.polname AS name, p.polrelid::regclass AS relation, p.polroles[1]::regrole AS role,
    substring(pg_get_expr(p.polqual, p.polrelid) FROM '^\(tenant = ANY \((.*)\)\)$') AS tenants_literal
FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid
WHERE c.relnamespace = 'comind_private'::regnamespace AND starts_with(p.polname, 'analyst_');

CREATE FUNCTION comind_private.tenants_of(p_role regrole) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenants text[];
BEGIN
    EXECUTE 'SELECT ' || coalesce(
        (SELECT min(p.tenants_literal) FROM analyst_policies p WHERE p.role = p_role), 'ARRAY[]::text[]')
    INTO v_tenants;
    RETURN v_tenants;
END
$$;

-- The views, and just the columns and functions that they use. Any other view would run with its owner's rights.
CREATE FUNCTION comind_private.analyst_needs() RETURNS TABLE (privilege text, tenant_table regclass)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE views AS (
        SELECT c.oid FROM pg_class c
        WHERE c.relnamespace = 'comind_analytics'::regnamespace
            AND c.relkind = 'v'
            AND 'security_invoker=true' = ANY (c.reloptions)
    ),
    used (catalogue, object, attribute) AS (
        SELECT 'pg_rewrite'::regclass::oid, r.oid, 0
        FROM pg_rewrite r
        JOIN views v ON v.oid = r.ev_class
        UNION
        SELECT d.refclassid, d.refobjid, d.refobjsubid
        FROM used u
        JOIN pg_depend d ON d.classid = u.catalogue AND d.objid = u.object
        WHERE u.catalogue IN ('pg_rewrite'::regclass, 'pg_proc'::regclass)
    )
    SELECT format('SELECT ON %s', v.oid::regclass), NULL::regclass
    FROM views v
    UNION ALL
    SELECT format('EXECUTE ON FUNCTION %s', p.oid::regprocedure), NULL
    FROM used u
    JOIN pg_proc p ON u.catalogue = 'pg_proc'::regclass AND p.oid = u.object
    WHERE p.pronamespace = 'comind_private'::regnamespace AND NOT p.prosecdef
    UNION ALL
    SELECT format('SELECT (%s) ON %s', string_agg(quote_ident(a.attname), ', '), c.oid::regclass), c.oid::regclass
    FROM used u
    JOIN pg_class c ON u.catalogue = 'pg_class'::regclass AND c.oid = u.object
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = u.attribute
    WHERE c.relrowsecurity
    GROUP BY c.oid
$$;

-- Replaces all that the role has here. With no tenants it is left with nothing.
CREATE PROCEDURE comind_private.admit(p_role regrole, p_tenants text[])
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    v record;
BEGIN
    FOR v IN SELECT * FROM analyst_policies p WHERE p.role = p_role LOOP
        EXECUTE format('DROP POLICY %I ON %s', v.name, v.relation);
        EXECUTE format('REVOKE ALL ON %s FROM %s', v.relation, p_role);
    END LOOP;
    -- One by one, since Citus does not pass ON ALL to its workers whole.
    FOR v IN
        SELECT 'ROUTINE ' || p.oid::regprocedure AS name FROM pg_proc p, aclexplode(p.proacl) a
        WHERE p.pronamespace = 'comind_private'::regnamespace AND a.grantee = p_role
        UNION
        SELECT c.oid::regclass::text FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.relnamespace = 'comind_analytics'::regnamespace AND a.grantee = p_role
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', v.name, p_role);
    END LOOP;
    EXECUTE format('REVOKE ALL ON SCHEMA comind_analytics FROM %s', p_role);
    IF p_tenants <> '{}' THEN
        EXECUTE format('GRANT USAGE ON SCHEMA comind_analytics TO %s', p_role);
        FOR v IN SELECT * FROM analyst_needs() LOOP
            EXECUTE format('GRANT %s TO %s', v.privilege, p_role);
            CONTINUE WHEN v.tenant_table IS NULL;
            EXECUTE format('CREATE POLICY %I ON %s FOR SELECT TO %s USING (tenant = ANY (%L::text[]))',
                'analyst_' || gen_random_uuid(), v.tenant_table, p_role, p_tenants);
        END LOOP;
    END IF;
END
$$;

-- Changing a policy locks its whole table. A short lock timeout, with retries, keeps agents from queueing behind the
-- change or deadlocking with it.
CREATE PROCEDURE comind_private.admit_when_quiet(p_role regrole, p_tenants text[])
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    c_tries constant integer := 40;
BEGIN
    FOR v_try IN 1..c_tries LOOP
        BEGIN
            -- Citus passes on only this form.
            SET LOCAL lock_timeout = '100ms';
            CALL admit(p_role, p_tenants);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.15);
        END;
    END LOOP;
    RAISE EXCEPTION 'nothing was changed, since a long transaction is using the tables: try again once it has ended'
        USING ERRCODE = 'lock_not_available';
END
$$;

-- Checks the arguments of a grant or a revocation, and keeps others waiting until this one commits.
CREATE FUNCTION comind_private.locked_analyst(p_role text, p_tenants text[]) RETURNS regrole
LANGUAGE plpgsql AS $$
DECLARE
    v_role regrole := (SELECT r.oid FROM pg_roles r WHERE r.rolname = p_role);
BEGIN
    PERFORM refuse(format('there is no role %L: make it first, with CREATE ROLE and LOGIN', p_role), 'not found')
    WHERE v_role IS NULL;
    PERFORM refuse(CASE
        WHEN cardinality(p_tenants) = 0 THEN 'name at least one tenant'
        WHEN NOT sees_latest_commits() THEN 'changing an analyst needs read committed isolation' END);
    PERFORM refuse(text_problem('tenant', t, 512)) FROM unnest(p_tenants) t;
    PERFORM pg_advisory_xact_lock(hashtextextended('comind analysts', 0));
    RETURN v_role;
END
$$;

CREATE FUNCTION comind_private.analyst_problem(p_role regrole) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('%s cannot be held to some tenants, since %s: use a role of its own', p_role, min(why.reason))
    FROM (
        SELECT CASE
            WHEN r.oid = p_role THEN 'it is privileged'
            ELSE 'it has the rights of ' || quote_ident(r.rolname)
        END
        FROM pg_roles r
        WHERE pg_has_role(p_role, r.oid, 'MEMBER')
            AND (
                r.rolsuper
                OR r.rolbypassrls
                OR r.rolname IN (
                    'comind_owner', 'comind_app', 'pg_read_all_data', 'pg_write_all_data', 'pg_read_server_files',
                    'pg_write_server_files', 'pg_execute_server_program'))
        UNION ALL
        SELECT 'comind_owner is a member of it'
        WHERE p_role <> 'comind_owner'::regrole AND pg_has_role('comind_owner', p_role, 'MEMBER')
    ) why (reason)
    HAVING count(*) > 0
$$;

CREATE FUNCTION comind_analytics.grant_analyst(role text, tenants text[]) RETURNS text[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_role regrole := locked_analyst(role, coalesce(tenants, '{}'));
    v_tenants text[] := ARRAY(SELECT DISTINCT t COLLATE "C" FROM unnest(tenants_of(v_role) || tenants) t ORDER BY 1);
BEGIN
    PERFORM refuse(analyst_problem(v_role));
    CALL admit_when_quiet(v_role, v_tenants);
    RETURN v_tenants;
END
$$;
COMMENT ON FUNCTION comind_analytics.grant_analyst IS
    'Lets a role read these tenants in the views, beside those that it has. Returns them all.';

CREATE FUNCTION comind_analytics.revoke_analyst(role text, tenants text[] DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_role regrole := locked_analyst(role, tenants);
    v_held text[] := tenants_of(v_role);
    v_tenants text[] := ARRAY(SELECT t FROM unnest(v_held) t WHERE t <> ALL (tenants));
BEGIN
    -- A misspelt name must not pass for a revocation.
    PERFORM refuse(format('%s is not an analyst', v_role), 'not found') WHERE v_held = '{}';
    PERFORM refuse(format('%s has not been granted the tenant %L', v_role, t), 'not found')
    FROM unnest(tenants) t
    WHERE t <> ALL (v_held);
    CALL admit_when_quiet(v_role, v_tenants);
    RETURN v_tenants;
END
$$;
COMMENT ON FUNCTION comind_analytics.revoke_analyst IS
    'Takes these tenants from an analyst, or with none named all of them. Returns those that are left.';

CREATE FUNCTION comind_analytics.analysts() RETURNS TABLE (role text, tenants text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT r.rolname::text, tenants_of(r.oid)
    FROM pg_roles r
    WHERE r.oid IN (SELECT p.role FROM analyst_policies p)
    ORDER BY r.rolname
$$;
COMMENT ON FUNCTION comind_analytics.analysts IS 'Each analyst role, with its tenants.';

-- Describes a view, each column as 'name: meaning', and opens it to the analysts.
-- Call it again after changing the view.
CREATE PROCEDURE comind_private.publish_view(p_name text, p_meaning text, VARIADIC p_columns text[])
LANGUAGE plpgsql AS $$
DECLARE
    v record;
BEGIN
    EXECUTE format(
        'ALTER VIEW comind_analytics.%1$I SET (security_invoker = true); COMMENT ON VIEW comind_analytics.%1$I IS %2$L',
        p_name, p_meaning);
    FOR v IN
        SELECT regexp_match(c, '^(\w+): (.*)$') AS parts
        FROM unnest('tenant: The tenant. Join on it as well as on ids.'::text || p_columns) c
    LOOP
        EXECUTE format('COMMENT ON COLUMN comind_analytics.%I.%I IS %L', p_name, v.parts[1], v.parts[2]);
    END LOOP;
    FOR v IN SELECT DISTINCT p.role FROM analyst_policies p LOOP
        CALL admit(v.role, tenants_of(v.role));
    END LOOP;
END
$$;
