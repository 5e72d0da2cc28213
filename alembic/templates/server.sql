    -- A server that is newer than those tested passes, and the doctor warns of it.
    IF current_setting('server_version_num')::integer / 10000 < {oldest} THEN
        RAISE EXCEPTION 'comind-pg needs PostgreSQL {oldest} or later, and this server is %',
            current_setting('server_version') USING ERRCODE = 'CM005';
    END IF;
