-- The planner is told that one tenant may own a whole table (see guide_planner). It would then compile, or start
-- workers for, a query that reads ten rows, and both cost more than any query here gains. Call it in each revision.
CREATE PROCEDURE comind_private.keep_plans_light()
LANGUAGE plpgsql AS $$
DECLARE
    v_function regprocedure;
BEGIN
    FOR v_function IN SELECT p.oid FROM pg_proc p WHERE p.pronamespace = 'comind'::regnamespace LOOP
        EXECUTE format('ALTER ROUTINE %s SET jit = off SET max_parallel_workers_per_gather = 0', v_function);
    END LOOP;
    -- Nor may a session's settings change what a function does. A body is parsed at first use, backslashes and all.
    FOR v_function IN
        SELECT p.oid FROM pg_proc p
        WHERE p.pronamespace = 'comind'::regnamespace
            OR p.pronamespace = 'comind_analytics'::regnamespace AND p.prosecdef
    LOOP
        EXECUTE format(
            'ALTER ROUTINE %s SET standard_conforming_strings = on SET DateStyle = %L SET extra_float_digits = 1',
            v_function, 'ISO, YMD');
    END LOOP;
END
$$;

CALL comind_private.keep_plans_light();
