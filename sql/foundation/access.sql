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

-- Raise it only in a revision that removes or changes something that older clients use.
CREATE FUNCTION comind.minimum_client() RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT
RETURN '0001';
COMMENT ON FUNCTION comind.minimum_client IS
    'A client that was made for an earlier revision than this must not use the database.';
