        -- Takes every table and view before anything changes. Clients lock them in many orders, so it queues for one
        -- table only, while it holds none: then it cannot be part of a deadlock. Clients soon wait behind that table,
        -- which frees the rest. If one stays busy, it lets all go, and queues for that one instead.
        DECLARE
            c_deadline constant timestamptz := clock_timestamp() + interval '{lock_timeout_ms} ms';
            c_tries constant integer := 25;
            c_relations constant regclass[] := ARRAY(
                SELECT c.oid FROM pg_class c
                WHERE (c.relnamespace::regnamespace::text, c.relkind)
                        IN (('comind_private', 'r'), ('comind_analytics', 'v'))
                    AND c.relowner = 'comind_owner'::regrole
                    -- Citus will not lock an append-only table. There every call holds `memories`.
                    AND (has_table_privilege(c.oid, 'UPDATE') OR to_regclass('pg_dist_partition') IS NULL)
                ORDER BY c.relkind, c.oid);
            v_first regclass := coalesce(to_regclass('comind_private.memories'), c_relations[1]);
            v_next regclass;
        BEGIN
            <<attempts>>
            LOOP
                BEGIN
                    PERFORM set_config('lock_timeout',
                        greatest(1, ceil(extract(epoch FROM c_deadline - clock_timestamp()) * 1000))::text, true);
                    v_next := v_first;
                    EXECUTE format('LOCK %s', v_first);
                    FOR v_try IN 1..c_tries LOOP
                        BEGIN
                            FOREACH v_next IN ARRAY c_relations LOOP
                                EXECUTE format('LOCK %s NOWAIT', v_next);
                            END LOOP;
                            EXIT attempts;
                        EXCEPTION WHEN lock_not_available THEN
                            PERFORM pg_sleep(0.004);
                        END;
                    END LOOP;
                    RAISE lock_not_available;
                EXCEPTION WHEN lock_not_available THEN
                    IF clock_timestamp() >= c_deadline THEN
                        RAISE;
                    END IF;
                    -- Never a view, whose lock goes on to queue for each of its tables.
                    IF (SELECT c.relkind = 'r' FROM pg_class c WHERE c.oid = v_next) THEN
                        v_first := v_next;
                    END IF;
                END;
            END LOOP;
            SET LOCAL lock_timeout = {lock_timeout_ms};
        END;
