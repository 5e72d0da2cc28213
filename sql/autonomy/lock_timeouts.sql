-- PostgreSQL ends a deadlock by failing whoever has waited `deadlock_timeout`, and that may be a user's transaction.
-- So a job that holds a lock waits for another only briefly, and only early in its run. It has then given up before
-- PostgreSQL checks a waiting user's transaction for a deadlock.
CREATE FUNCTION comind_private.deadlock_timeout() RETURNS interval
LANGUAGE sql STABLE
RETURN current_setting('deadlock_timeout')::interval;

-- The caller must have `SET lock_timeout`, which bounds the wait for the tenant and undoes this setting on return.
CREATE FUNCTION comind_private.begin_job(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- What a job has read before this, with no lock, kept nobody waiting, and so does not make it late.
    PERFORM set_config('comind.job_began_at', date_part('epoch', clock_timestamp())::text, true);
    PERFORM lock_tenant(p_tenant);
    PERFORM set_config('lock_timeout', ceil(date_part('epoch', deadlock_timeout() / 10) * 1000)::text, true);
END
$$;

CREATE FUNCTION comind_private.give_way_if_late() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_began_at timestamptz := to_timestamp(nullif(current_setting('comind.job_began_at', true), '')::float8);
BEGIN
    IF clock_timestamp() > greatest(v_began_at, statement_timestamp()) + deadlock_timeout() / 2 THEN
        RAISE lock_not_available USING MESSAGE = 'the job gives way to a transaction that holds what it needs';
    END IF;
END
$$;

-- Call it before locking any row. Every writer takes its locks in that order.
CREATE FUNCTION comind_private.lock_contexts_for_job(p_tenant text, p_contexts text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_context text;
BEGIN
    FOR v_context IN SELECT DISTINCT unnest(p_contexts) COLLATE "C" ORDER BY 1 LOOP
        IF NOT try_lock_context(p_tenant, v_context) THEN
            PERFORM give_way_if_late();
            PERFORM lock_context(p_tenant, v_context);
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION comind_private.locked_for_job(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM memories m
    WHERE m.tenant = p_tenant
        AND m.id = p_id
    FOR NO KEY UPDATE SKIP LOCKED;
    IF FOUND THEN
        RETURN memory_by_id(p_tenant, p_id);
    END IF;
    PERFORM give_way_if_late();
    RETURN locked_memory(p_tenant, p_id);
END
$$;

CREATE FUNCTION comind.finish_embedding(
    tenant text, ids uuid[], model text, vectors jsonb, rejected text[] DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM begin_job(tenant);
    PERFORM comind.store_vectors(tenant, ids, model, vectors, rejected => rejected);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.finish_embedding IS
    '`store_vectors` for a background job, which gives way to other transactions.';
