-- One statement, so that it is atomic under any driver, and in psql with or without a transaction.
DO $comind$
DECLARE
    c_settings constant text[] := ARRAY[
        'search_path', 'lock_timeout', 'client_min_messages', 'check_function_bodies', 'standard_conforming_strings',
        'role'
    ] || ARRAY(
        SELECT name FROM unnest(ARRAY['citus.enable_ddl_propagation', 'citus.multi_shard_modify_mode', 'citus.propagate_set_commands']) name
        WHERE current_setting(name, true) IS NOT NULL);
    c_values constant text[] := ARRAY(SELECT current_setting(name) FROM unnest(c_settings) name);
    v_revision text := 'base';
    v_detail text;
BEGIN
    SET LOCAL client_min_messages = warning;
    SET LOCAL standard_conforming_strings = on;
    -- Waiting for another migration holds up nobody, so it may take far longer than waiting for a table.
    BEGIN
        SET LOCAL lock_timeout = {wait_ms};
        PERFORM pg_advisory_xact_lock(hashtextextended('comind migration', 0));
    EXCEPTION WHEN lock_not_available THEN
        RAISE EXCEPTION 'nothing was changed, since another migration was still running after {wait_ms} ms: try again, or raise --wait'
            USING ERRCODE = 'CM005';
    END;
    SET LOCAL lock_timeout = {lock_timeout_ms};

{steps}

    PERFORM set_config('comind.revision', v_revision, true);
    PERFORM set_config(name, value, true) FROM unnest(c_settings, c_values) saved (name, value);
-- Each error is raised anew, since its context would quote a whole revision.
EXCEPTION
    WHEN lock_not_available THEN
        RAISE EXCEPTION 'nothing was changed, since a transaction held a lock for over {lock_timeout_ms} ms: try again once it has ended, or raise --lock-timeout'
            USING ERRCODE = 'lock_not_available';
    WHEN SQLSTATE 'CM005' THEN
        RAISE EXCEPTION '%', SQLERRM USING ERRCODE = 'CM005';
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS v_detail = PG_EXCEPTION_DETAIL;
        RAISE EXCEPTION 'nothing was changed, since the migration failed at revision %: %',
            v_revision, concat_ws(': ', SQLERRM, nullif(v_detail, '')) USING ERRCODE = 'CM005';
END
$comind$;
