CREATE FUNCTION comind.maintain(
    tenant text, now timestamptz DEFAULT NULL, cold_after_days float8 DEFAULT 180, "limit" integer DEFAULT 200
) RETURNS TABLE (cooled integer, expired integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := coalesce(now, clock_timestamp());
    v_disused_since timestamptz;
    v_expired uuid[] := ARRAY(
        SELECT m.id FROM memories m WHERE m.tenant = maintain.tenant AND m.expires_at <= v_now LIMIT "limit");
    v_memory memories;
BEGIN
    PERFORM refuse(coalesce(range_problem('cold_after_days', cold_after_days, 0, 100000), time_problem('now', v_now)));
    v_disused_since := v_now - cold_after_days * interval '24 hours';
    cooled := 0;
    expired := 0;

    -- Expired memories are hidden already, so their removal can wait for a moment with no writer.
    IF v_expired <> '{}' AND sees_latest_commits() THEN
        IF pg_try_advisory_xact_lock(tenant_lock(tenant)) THEN
            v_expired := reach_of_erasure(tenant, ARRAY(
                SELECT m.id FROM memories m WHERE m.tenant = maintain.tenant AND m.id = ANY (v_expired) AND m.expires_at <= v_now));
            -- What a branch has merged stays.
            v_expired := ARRAY(SELECT m.id FROM memories m WHERE m.tenant = maintain.tenant AND m.id = ANY (v_expired) AND m.scratch IS NOT NULL);
            PERFORM erase_memories(tenant, v_expired);
            expired := cardinality(v_expired);
        END IF;
    END IF;

    PERFORM lock_tenant(tenant);
    FOR v_memory IN
        SELECT * FROM memories m
        WHERE m.tenant = maintain.tenant AND m.tier = 'warm' AND m.touched_at <= v_disused_since AND NOT never_goes_cold(m)
            AND NOT EXISTS (SELECT FROM uses u WHERE u.tenant = m.tenant AND u.memory_key = m.key AND u.at > v_disused_since)
        LIMIT "limit" FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        PERFORM move_tier(v_memory, 'cold', 'disused');
        cooled := cooled + 1;
    END LOOP;
    RETURN NEXT;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.maintain IS 'Moves disused memories to the cold tier and removes expired ones, up to `limit` of each.';

CREATE TYPE comind.tenant_status AS (
    memories bigint,
    unembedded bigint,
    unsealed bigint,
    to_derive_again bigint,
    language text,
    model text,
    dimensions integer
);
COMMENT ON TYPE comind.tenant_status IS 'A tenant''s size and settings, and what waits: memories for vectors, audit events for seals, erased conclusions for a model.';

CREATE FUNCTION comind.status(tenant text) RETURNS SETOF comind.tenant_status
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT c.memories,
        (SELECT count(*) FROM unembedded u WHERE u.tenant = status.tenant),
        (SELECT count(*) FROM audit_unsealed u WHERE u.tenant = status.tenant),
        (SELECT count(DISTINCT r.erased_id) FROM rederivations r WHERE r.tenant = status.tenant),
        s.language, s.model COLLATE "default", s.dimensions
    FROM corpus_size(status.tenant) c, settings_of(status.tenant) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.status IS 'How much a tenant holds, and what waits to be done.';
