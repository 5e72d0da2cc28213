-- Removes expired memories, those of scratch scopes aside, and says how many went. It bars no source, since a notice
-- that has expired may well be posted again.
CREATE FUNCTION comind_private.remove_expired(p_tenant text, p_now timestamptz, p_limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[] := ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = p_tenant
            AND m.expires_at <= p_now
            AND m.scratch IS NULL
        ORDER BY m.expires_at, m.id DESC
        LIMIT p_limit);
BEGIN
    IF v_ids = '{}' OR NOT sees_latest_commits() THEN
        RETURN 0;
    END IF;
    PERFORM begin_job(p_tenant);
    v_ids := locked_for_ageing(p_tenant, v_ids);
    -- One may have been given a new life before it was locked.
    v_ids := ARRAY(SELECT id FROM unnest(v_ids) id WHERE (memory_by_id(p_tenant, id)).expires_at <= p_now);
    PERFORM age_out(p_tenant, v_ids, p_is_dry_run => false, p_bars_sources => false);
    RETURN cardinality(v_ids);
END
$$;

-- A memory's new expiry passes to the conclusions that had theirs from it: those that expired with it, or if it had no
-- expiry, those that have no other source. A repeat that was merged into it has its text, and so cannot outlive it.
CREATE FUNCTION comind_private.pass_on_expiry(p_old comind_private.memories, p_expires_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_conclusion memories;
BEGIN
    FOR v_conclusion IN
        SELECT m.* FROM citing(p_old.tenant, p_old.id) id, memory_by_id(p_old.tenant, id) m
        WHERE m.scratch IS NULL
            AND (m.expires_at IS NOT DISTINCT FROM p_old.expires_at
                    AND (p_old.expires_at IS NOT NULL OR (SELECT s.sources FROM shown(m) s) = ARRAY[p_old.id])
                OR p_expires_at < coalesce(m.expires_at, 'infinity') AND survivor_of(m.tenant, m.id) = p_old.id)
    LOOP
        UPDATE memories m SET expires_at = p_expires_at WHERE m.tenant = p_old.tenant AND m.id = v_conclusion.id;
        PERFORM pass_on_expiry(v_conclusion, p_expires_at);
    END LOOP;
END
$$;

-- A conclusion that is said again lasts as long as the longer-lived statement. Says whether that changed it.
CREATE FUNCTION comind_private.extend_life(p_kept comind_private.memories, p_expires_at timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF p_kept.scratch IS NULL AND p_kept.expires_at < coalesce(p_expires_at, 'infinity') THEN
        UPDATE memories m SET expires_at = p_expires_at WHERE m.tenant = p_kept.tenant AND m.id = p_kept.id;
        PERFORM pass_on_expiry(p_kept, p_expires_at);
        RETURN true;
    END IF;
    RETURN false;
END
$$;
