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
END
$$;

CALL comind_private.keep_plans_light();
