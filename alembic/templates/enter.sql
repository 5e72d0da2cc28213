    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector') OR to_regnamespace('comind_private') IS NULL
        OR pg_has_role(to_regrole('comind_owner'), 'SET') IS NOT TRUE
    THEN
        RAISE EXCEPTION 'the database is not prepared for the user %: connect as the one that runs migrations, which should not be your application''s. If this is that one, have an administrator run `comind-pg prepare` or the output of `comind-pg sql --privileged`, with --owner',
            quote_ident(current_user) USING ERRCODE = 'CM005';
    END IF;
    EXECUTE {session};
    IF to_regclass('comind_private.alembic_version') IS NOT NULL THEN
        SELECT coalesce(max(version_num), 'base') INTO v_revision FROM comind_private.alembic_version;
    END IF;
    -- Revisions are numbered, so one from a later release sorts after all that are known here.
    IF replace(v_revision, 'base', '0000') NOT BETWEEN '{lowest}' AND '{highest}' THEN
        RAISE EXCEPTION 'nothing was changed, since the schema is at revision %, and {expectation}', v_revision USING ERRCODE = 'CM005';
    END IF;
