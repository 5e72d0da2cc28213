-- What the schema needs and may not make for itself: pgvector, two roles and three schemas.
-- It changes only what is missing, so a user with no special rights passes once an administrator has run it.
DO $$
DECLARE
    c_advice constant text :=
        'have an administrator run `comind-pg prepare`, or the output of `comind-pg sql --privileged`';
    v_role text;
    v_schema text;
    v_vector record;
BEGIN
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE EXCEPTION 'comind-pg needs a database with the UTF8 encoding, and this one has %',
            current_setting('server_encoding') USING ERRCODE = 'CM005';
    END IF;

    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector') THEN
        IF NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') THEN
            RAISE EXCEPTION
                'the pgvector extension ("vector") is not installed on this server: install pgvector 0.8 or later'
                USING ERRCODE = 'CM005';
        END IF;
        BEGIN
            CREATE EXTENSION vector;
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE EXCEPTION
                'the pgvector extension is missing from this database: % (it needs CREATE EXTENSION vector)',
                c_advice
                USING ERRCODE = 'CM005';
        END;
    END IF;
    SELECT extversion, extnamespace INTO v_vector FROM pg_extension WHERE extname = 'vector';
    IF (regexp_match(v_vector.extversion, '^(\d+)\.(\d+)'))::integer[] < ARRAY[0, 8] THEN
        RAISE EXCEPTION
            'comind-pg needs pgvector 0.8 or later, and this database has %: run ALTER EXTENSION vector UPDATE',
            v_vector.extversion
            USING ERRCODE = 'CM005';
    END IF;

    FOREACH v_role IN ARRAY ARRAY['comind_owner', 'comind_app'] LOOP
        CONTINUE WHEN to_regrole(v_role) IS NOT NULL;
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', v_role);
        EXCEPTION
            -- Roles belong to the whole server, so a migration of another database may have won.
            WHEN duplicate_object OR unique_violation THEN NULL;
            WHEN insufficient_privilege THEN
                RAISE EXCEPTION 'the roles are missing: %, with --owner %',
                    c_advice, quote_ident(current_user) USING ERRCODE = 'CM005';
        END;
    END LOOP;
    IF NOT pg_has_role('comind_owner', 'SET') THEN
        BEGIN
            -- By name: a keyword in place of the role crashes servers with supautils before 3.2.3.
            EXECUTE format('GRANT comind_owner TO %I', current_user);
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE EXCEPTION
                'this user may not migrate: connect as the one that runs migrations, '
                'which should not be your application''s. '
                'If this is that one, %, with --owner % (it needs GRANT comind_owner TO %)',
                c_advice, quote_ident(current_user), quote_ident(current_user)
                USING ERRCODE = 'CM005';
        END;
    END IF;
    IF NOT has_schema_privilege('comind_owner', v_vector.extnamespace, 'USAGE') THEN
        IF NOT has_schema_privilege(v_vector.extnamespace, 'USAGE WITH GRANT OPTION') THEN
            RAISE EXCEPTION 'pgvector is out of reach: % (it needs GRANT USAGE ON SCHEMA % TO comind_owner)',
                c_advice, v_vector.extnamespace::regnamespace USING ERRCODE = 'CM005';
        END IF;
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO comind_owner', v_vector.extnamespace::regnamespace);
    END IF;

    FOREACH v_schema IN ARRAY ARRAY['comind', 'comind_analytics', 'comind_private'] LOOP
        CONTINUE WHEN to_regnamespace(v_schema) IS NOT NULL;
        IF NOT has_database_privilege(current_database(), 'CREATE') THEN
            RAISE EXCEPTION 'the schema % is missing, and this user may not create it: %', v_schema, c_advice
                USING ERRCODE = 'CM005';
        END IF;
        EXECUTE format('CREATE SCHEMA %I AUTHORIZATION comind_owner', v_schema);
    END LOOP;
END
$$;
