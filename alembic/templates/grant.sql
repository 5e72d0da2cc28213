    -- Lets the user who will migrate act as the schema's owner.
    DECLARE
        c_user constant text := coalesce({user}, (SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = current_database()));
    BEGIN
        IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname::text = c_user) THEN
            RAISE EXCEPTION 'there is no role %: make it first, with CREATE ROLE and LOGIN', quote_literal(c_user) USING ERRCODE = 'CM005';
        ELSIF NOT pg_has_role(c_user, 'comind_owner', 'SET') THEN
            EXECUTE format('GRANT comind_owner TO %I WITH SET TRUE', c_user);
        END IF;
    END;
