-- comind_app may call the functions of schema comind, and nothing else.
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA comind GRANT EXECUTE ON FUNCTIONS TO comind_app;
GRANT USAGE ON SCHEMA comind TO comind_app;

CREATE FUNCTION comind.schema_version() RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN (SELECT max(version_num) FROM alembic_version);
END
$$;
COMMENT ON FUNCTION comind.schema_version IS 'The revision that the database has been migrated to.';
