-- Runs before the rest of `distribute`, in a transaction of its own, to check and prepare the cluster.
DO $$
DECLARE
    v_failure text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE EXCEPTION
            'this database has no Citus: install it on every node, run CREATE EXTENSION citus on each, '
            'and add the workers with citus_add_node'
            USING ERRCODE = 'CM005';
    ELSIF NOT current_setting('is_superuser')::boolean THEN
        RAISE EXCEPTION 'only a superuser may distribute the schema' USING ERRCODE = 'CM005';
    END IF;
    IF (SELECT g.groupid <> 0 FROM pg_dist_local_group g) THEN
        RAISE EXCEPTION 'this is a worker of the cluster: connect to its coordinator' USING ERRCODE = 'CM005';
    ELSIF NOT EXISTS (SELECT FROM pg_dist_node WHERE groupid <> 0 AND isactive) THEN
        RAISE EXCEPTION 'this cluster has no workers: run citus_set_coordinator_host, and add them with citus_add_node'
            USING ERRCODE = 'CM005';
    ELSIF EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0 AND shouldhaveshards) THEN
        RAISE EXCEPTION 'the coordinator cannot hold tenants: run citus_drain_node for it' USING ERRCODE = 'CM005';
    ELSIF NOT (SELECT rolcanlogin FROM pg_roles WHERE rolname = 'comind_owner') THEN
        RAISE EXCEPTION
            'Citus connects from node to node as comind_owner: '
            'run ALTER ROLE comind_owner LOGIN, and let pg_hba.conf admit that role from the nodes alone'
            USING ERRCODE = 'CM005';
    END IF;

    -- Workers get a function without the path that its body is written for, and the coordinator has checked it.
    SELECT min(w.result) INTO v_failure FROM run_command_on_workers($command$
        DO $worker$ BEGIN
            SET LOCAL citus.enable_ddl_propagation = off;
            EXECUTE format('ALTER DATABASE %I SET check_function_bodies = off', current_database());
        END $worker$
    $command$) w
    WHERE NOT w.success;
    IF v_failure IS NOT NULL THEN
        RAISE EXCEPTION 'a worker could not be prepared: %', v_failure USING ERRCODE = 'CM005';
    END IF;
END
$$;
