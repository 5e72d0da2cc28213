    -- The default path starts with the schema that has the user's name.
    IF current_user IN ('comind', 'comind_analytics', 'comind_private') AND current_setting('search_path') ~ '^[[:space:]]*"[$]user"' THEN
        RAISE EXCEPTION 'nothing was changed, since your own tables would then be made in the schema %: first run ALTER ROLE % SET search_path = public',
            current_user, current_user USING ERRCODE = 'CM005';
    END IF;
