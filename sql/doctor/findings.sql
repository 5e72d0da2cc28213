CREATE TYPE comind.finding AS ("check" text, level text, message text, fix text, tenant text);
COMMENT ON TYPE comind.finding IS
    'What one check found. Its level is ok, skipped, warning or error, and all but ok name a fix.';

-- The findings of one check: its problems, or if it has none a single 'ok' with the message p_well.
CREATE FUNCTION comind_private.findings(
    p_check text, p_problems comind.finding[], p_well text, p_tenant text DEFAULT NULL
) RETURNS SETOF comind.finding
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_check, p.level, p.message, p.fix, p_tenant FROM unnest(p_problems) p
    UNION ALL
    SELECT p_check, 'ok', p_well, NULL, p_tenant WHERE p_problems = '{}'
$$;

CREATE FUNCTION comind_private.problem_found(p_level text, p_message text, p_fix text) RETURNS comind.finding
LANGUAGE sql IMMUTABLE
RETURN (NULL, p_level, p_message, p_fix, NULL)::comind.finding;

CREATE FUNCTION comind_private.guarded_tables()
RETURNS TABLE (id oid, name text, is_forced boolean)
LANGUAGE sql STABLE AS $$
    SELECT c.oid, format('comind_private.%I', c.relname), c.relrowsecurity AND c.relforcerowsecurity
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'tenant'
    WHERE c.relnamespace = 'comind_private'::regnamespace AND c.relkind IN ('r', 'p')
$$;

CREATE FUNCTION comind_private.row_security_problems() RETURNS SETOF comind.finding
LANGUAGE sql STABLE AS $body$
    WITH rule (condition) AS (VALUES ($c$(tenant = current_setting('comind.tenant'::text, true))$c$)),
    read_across_tenants (relation, purpose) AS (
        VALUES ('comind_private.schedule', 'workers cannot find work'),
            ('comind_private.tenant_settings', 'tenants cannot be listed')
    ),
    policies AS (
        SELECT t.id,
            t.name AS relation,
            p.polname AS name,
            p.polpermissive AS is_permissive,
            CASE
                WHEN p.polname = 'one_tenant'
                    THEN p.polpermissive
                        AND p.polcmd = '*'
                        AND is_owners
                        AND condition = (SELECT * FROM rule)
                        AND p.polwithcheck IS NULL
                WHEN p.polname = 'every_tenant'
                    THEN t.name IN (SELECT r.relation FROM read_across_tenants r) AND p.polcmd = 'r' AND is_owners
                WHEN starts_with(p.polname, 'analyst_')
                    THEN p.polcmd = 'r'
                        AND NOT is_owners
                        AND 0 <> ALL (p.polroles)
                        AND condition ~ $c$^\(tenant = ANY \('([^']|'')*'::text\[\]\)\)$$c$
            END IS TRUE AS is_ours
        FROM guarded_tables() t JOIN pg_policy p ON p.polrelid = t.id,
            LATERAL (VALUES (pg_get_expr(p.polqual, t.id), p.polroles = ARRAY['comind_owner'::regrole::oid]))
                f (condition, is_owners)
    )
    SELECT problem_found(
        'error',
        format('row-level security is not enabled and forced on %s', t.name),
        format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', t.name))
    FROM guarded_tables() t
    WHERE NOT t.is_forced
    UNION ALL
    SELECT problem_found(
        'error',
        format('the policy one_tenant on %s is missing or changed', t.name),
        format(
            'DROP POLICY IF EXISTS one_tenant ON %1$s; '
            'CREATE POLICY one_tenant ON %1$s TO comind_owner USING %2$s',
            t.name, r.condition))
    FROM guarded_tables() t, rule r
    WHERE NOT EXISTS (SELECT FROM policies p WHERE p.id = t.id AND p.name = 'one_tenant' AND p.is_ours)
    UNION ALL
    SELECT problem_found(
        'error',
        format('%s, since the policy every_tenant on %s is missing or changed', r.purpose, r.relation),
        format(
            'DROP POLICY IF EXISTS every_tenant ON %1$s; '
            'CREATE POLICY every_tenant ON %1$s FOR SELECT TO comind_owner USING (true)',
            r.relation))
    FROM read_across_tenants r
    WHERE NOT EXISTS (SELECT FROM policies p WHERE (p.name, p.relation) = ('every_tenant', r.relation) AND p.is_ours)
    UNION ALL
    SELECT problem_found(
        CASE WHEN p.is_permissive THEN 'error' ELSE 'warning' END,
        format(
            'the policy %I on %s is not one that comind-pg made, and may %s',
            p.name,
            p.relation,
            CASE WHEN p.is_permissive THEN 'show one tenant''s rows to another' ELSE 'hide rows from their tenant' END),
        format('DROP POLICY %I ON %s', p.name, p.relation))
    FROM policies p
    WHERE NOT p.is_ours
        AND p.name <> 'one_tenant'
        AND (p.name, p.relation) NOT IN (SELECT 'every_tenant', r.relation FROM read_across_tenants r)
$body$;

CREATE FUNCTION comind_private.role_problems() RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT f.*
    FROM (
        SELECT problem_found(
            'error',
            'comind_owner bypasses row-level security, so that does not bind the functions',
            'ALTER ROLE comind_owner NOSUPERUSER NOBYPASSRLS')
        FROM pg_roles r
        WHERE r.rolname = 'comind_owner' AND (r.rolsuper OR r.rolbypassrls)
        UNION ALL
        SELECT problem_found('warning', 'comind_owner can log in', 'ALTER ROLE comind_owner NOLOGIN')
        FROM pg_roles r
        WHERE r.rolname = 'comind_owner'
            AND r.rolcanlogin
            -- Citus connects from node to node as this role.
            AND NOT EXISTS (SELECT FROM pg_extension e WHERE e.extname = 'citus')
        UNION ALL
        SELECT problem_found(
            'error',
            'comind_app has the rights of comind_owner, so the application can switch row-level security off',
            'ALTER ROLE comind_app NOSUPERUSER; REVOKE comind_owner FROM comind_app')
        WHERE pg_has_role('comind_app', 'comind_owner', 'MEMBER')
        UNION ALL
        -- A restore with --no-owner leaves the functions with the wrong owner.
        SELECT problem_found(
            'error',
            format('%s public functions run as %s, and not as comind_owner', count(*), p.proowner::regrole),
            string_agg(format('ALTER ROUTINE comind.%I OWNER TO comind_owner', p.proname), '; ' ORDER BY p.proname))
        FROM pg_proc p
        WHERE p.pronamespace = 'comind'::regnamespace AND p.proowner <> 'comind_owner'::regrole
        GROUP BY p.proowner
        UNION ALL
        SELECT problem_found(
            'warning',
            format('%I bypasses row-level security, and can read every tenant''s rows', r.rolname),
            format('ALTER ROLE %I NOBYPASSRLS', r.rolname))
        FROM pg_roles r
        WHERE r.rolbypassrls
            AND NOT r.rolsuper
            AND r.rolname <> 'comind_owner'
            AND EXISTS (SELECT FROM guarded_tables() t WHERE has_any_column_privilege(r.oid, t.id, 'SELECT'))
        UNION ALL
        SELECT problem_found(
            'error',
            'the analyst ' || why,
            format('take that right from %s, or run `comind-pg analysts revoke` for it', a.role))
        FROM (SELECT DISTINCT p.role FROM analyst_policies p WHERE p.role::oid <> 0) a, analyst_problem(a.role) why
        WHERE why IS NOT NULL
    ) found (problem), LATERAL (SELECT (found.problem).*) f;
END
$$;

CREATE FUNCTION comind_private.index_problems() RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH present AS (
        SELECT c.relname::text AS name, i.indisvalid AS is_valid
        FROM pg_index i
        JOIN pg_class c ON c.oid = i.indexrelid
        WHERE c.relnamespace = 'comind_private'::regnamespace
    )
    SELECT f.* FROM expected_indexes() e
    FULL JOIN present p USING (name),
        problem_found(
            -- A unique index keeps a rule, where the others only save time.
            CASE WHEN e.is_unique THEN 'error' ELSE 'warning' END,
            format('the index %s is %s', name, CASE
                WHEN p.name IS NULL THEN 'missing'
                ELSE 'invalid, or still being built'
            END),
            CASE
                WHEN p.name IS NULL THEN e.definition
                WHEN e.name IS NULL THEN format('DROP INDEX CONCURRENTLY comind_private.%I', name)
                ELSE format('REINDEX INDEX CONCURRENTLY comind_private.%I', name)
            END) f
    WHERE p.is_valid IS NOT TRUE
    ORDER BY name;
END
$$;
