-- Locks are taken in this order: the tenant, then threads and contexts, then rows. hold_memories may come before a
-- context, since only an erasure conflicts with it, and that gives way. enter_tenant bounds every wait.

CREATE FUNCTION comind_private.give_up_waiting(p_wanted text, p_waited text DEFAULT current_setting('lock_timeout'))
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE lock_not_available USING MESSAGE = format(
        'gave up after waiting %s for an open transaction that holds %s: '
        'try again once that has ended, or raise lock_timeout',
        p_waited, p_wanted);
END
$$;

CREATE FUNCTION comind_private.tenant_lock(p_tenant text) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN hashtextextended('comind tenant ' || p_tenant COLLATE "C", 0);

-- Writers queue behind whoever waits for the tenant alone. So this queues only in short spells, of p_spell seconds at
-- first, and lets them pass in between.
CREATE FUNCTION comind_private.lock_tenant_alone(p_tenant text, p_seconds float8, p_spell float8 DEFAULT 0.1)
RETURNS void
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    c_longest_spell constant float8 := 2;
    c_pause_per_spell constant float8 := 4;
    c_poll_seconds constant float8 := 0.02;
    v_deadline timestamptz := clock_timestamp() + p_seconds * interval '1 second';
    v_next_spell timestamptz := '-infinity';
    v_left float8;
BEGIN
    WHILE NOT pg_try_advisory_xact_lock(tenant_lock(p_tenant)) LOOP
        v_left := date_part('epoch', v_deadline - clock_timestamp());
        IF v_left <= 0 THEN
            PERFORM give_up_waiting(format('a write to tenant %L', p_tenant), p_waited => p_seconds || 's');
        ELSIF clock_timestamp() < v_next_spell THEN
            PERFORM pg_sleep(c_poll_seconds);
        ELSE
            p_spell := least(p_spell, c_longest_spell, v_left);
            PERFORM set_config('lock_timeout', ceil(p_spell * 1000)::text, true);
            BEGIN
                PERFORM pg_advisory_xact_lock(tenant_lock(p_tenant));
            EXCEPTION WHEN lock_not_available THEN
                v_next_spell := clock_timestamp() + p_spell * c_pause_per_spell * interval '1 second';
                p_spell := 2 * p_spell;
            END;
        END IF;
    END LOOP;
END
$$;

-- Writers share this lock. A change to all of a tenant's memories takes it exclusively, so that it misses none.
CREATE FUNCTION comind_private.lock_tenant(p_tenant text, p_alone boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_alone THEN
        PERFORM lock_tenant_alone(p_tenant, p_seconds => date_part('epoch', current_setting('lock_timeout')::interval));
    ELSIF NOT pg_try_advisory_xact_lock_shared(tenant_lock(p_tenant)) THEN
        BEGIN
            PERFORM pg_advisory_xact_lock_shared(tenant_lock(p_tenant));
        EXCEPTION WHEN lock_not_available THEN
            PERFORM give_up_waiting(format(
                'all of tenant %L, to import it, erase it, or change its language or model', p_tenant));
        END;
    END IF;
END
$$;

-- No row here is ever committed. An insert waits for any open transaction that has inserted the same key, even one
-- that has deleted it since, and that wait is the lock. Advisory locks would each take a slot of shared memory, so
-- one transaction could hold only some thousands.
CREATE TABLE comind_private.key_locks (
    tenant text COLLATE "C" NOT NULL,
    key uuid NOT NULL,
    PRIMARY KEY (tenant, key)
);
CALL comind_private.isolate_by_tenant('comind_private.key_locks');

-- Holds the keys until the transaction ends. It must have no EXCEPTION block: whoever waits for a subtransaction that
-- has ended goes on to wait for the whole transaction, and so would not notice that an erasure has let go.
CREATE FUNCTION comind_private.lock_keys(p_tenant text, p_keys uuid[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    v_wanted text := p_keys::text || p_tenant;
BEGIN
    -- A batch asks for the same lock many times in a row, and each time would leave a dead row.
    IF current_setting('comind.last_locked', true) IS DISTINCT FROM v_wanted THEN
        INSERT INTO key_locks (tenant, key)
        SELECT DISTINCT p_tenant, wanted FROM unnest(p_keys) wanted WHERE wanted IS NOT NULL ORDER BY wanted;
        DELETE FROM key_locks l
        WHERE l.tenant = p_tenant
            AND l.key = ANY (p_keys);
        PERFORM set_config('comind.last_locked', v_wanted, true);
    END IF;
END
$$;

-- One at a time may change a context's conclusions, edges or lens. Dependence points only to the same
-- context or to its ancestors, so a cycle would lie within one context, and this lock is enough.
CREATE FUNCTION comind_private.lock_context(p_tenant text, p_context text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_tenant(p_tenant);
    PERFORM lock_keys(p_tenant, ARRAY[digest('context', p_context)]);
END
$$;

-- False if another transaction holds the context.
CREATE FUNCTION comind_private.try_lock_context(p_tenant text, p_context text) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '1ms' AS $$
BEGIN
    PERFORM lock_context(p_tenant, p_context);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END
$$;
