-- Empties the three schemas. They stay, since the user who migrates may not be able to make them again.
DO $$
DECLARE
    c_schemas constant oid[] := ARRAY['comind', 'comind_analytics', 'comind_private']::regnamespace[];
    v_dependents text;
    v_statement text;
BEGIN
    -- Ours is what comind_owner owns in those schemas, with its parts: indexes, constraints, policies.
    WITH RECURSIVE ours (catalogue, object) AS (
        SELECT 'pg_namespace'::regclass::oid, unnest(c_schemas)
        UNION
        SELECT d.classid, d.objid FROM ours o JOIN pg_depend d ON (d.refclassid, d.refobjid) = (o.catalogue, o.object)
        WHERE CASE
            WHEN d.classid = 'pg_trigger'::regclass THEN (SELECT t.tgisinternal FROM pg_trigger t WHERE t.oid = d.objid)
            WHEN d.deptype <> 'n' THEN true
            WHEN o.catalogue = 'pg_namespace'::regclass THEN (d.classid, d.objid) IN (
                SELECT s.classid, s.objid FROM pg_shdepend s JOIN pg_database b ON b.oid = s.dbid
                WHERE b.datname = current_database() AND s.deptype = 'o' AND s.refobjid = 'comind_owner'::regrole)
        END
    )
    SELECT string_agg(DISTINCT replace(pg_describe_object(d.classid, d.objid, d.objsubid), 'rule _RETURN on ', ''), '; ')
    INTO v_dependents
    FROM ours o JOIN pg_depend d ON (d.refclassid, d.refobjid) = (o.catalogue, o.object)
    WHERE (d.classid, d.objid) NOT IN (SELECT * FROM ours);
    IF v_dependents IS NOT NULL THEN
        RAISE EXCEPTION 'nothing was changed, since objects of yours depend on the comind schema: drop these first: %',
            v_dependents USING ERRCODE = 'CM005';
    END IF;

    -- So a cascade reaches only our own. Sequences and statistics go with their tables.
    FOREACH v_statement IN ARRAY ARRAY(
        SELECT format('DROP %s IF EXISTS %s CASCADE', o.type, o.identity)
        FROM pg_depend d, pg_identify_object(d.classid, d.objid, 0) o
        WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = ANY (c_schemas) AND d.deptype = 'n'
            AND d.classid = ANY ('{pg_class, pg_proc, pg_type, pg_collation}'::regclass[])
        ORDER BY o.type = 'sequence', d.objid DESC
    ) || ARRAY(
        SELECT DISTINCT format('REVOKE ALL ON SCHEMA %I FROM %I', n.nspname, r.rolname)
        FROM pg_namespace n, aclexplode(n.nspacl) a JOIN pg_roles r ON r.oid = a.grantee
        WHERE n.oid = ANY (c_schemas) AND a.grantee <> n.nspowner
    ) LOOP
        EXECUTE v_statement;
    END LOOP;
END
$$;
ALTER DEFAULT PRIVILEGES IN SCHEMA comind REVOKE EXECUTE ON FUNCTIONS FROM comind_app;
ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO PUBLIC;
