-- Recall reads only the vectors of the tenant's model, so the others can go at leisure.
CREATE FUNCTION comind.drop_old_vectors(tenant text, after bigint DEFAULT NULL, "limit" integer DEFAULT 1000)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_after bigint := coalesce(after, 0);
    v_now tenant_settings;
    v_next reembeddings;
    v_keys bigint[];
    v_last bigint;
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 100000)), begin_job(tenant);
    v_now := settings_of(tenant);
    SELECT * INTO v_next FROM reembeddings r WHERE r.tenant = v_tenant;
    v_keys := ARRAY(
        SELECT m.key
        FROM memories m
        WHERE m.tenant = v_tenant
            AND m.key > v_after
        ORDER BY m.key
        LIMIT "limit");
    v_last := v_keys[cardinality(v_keys)];
    DELETE FROM vectors v
    WHERE v.tenant = v_tenant
        AND v.memory_key > v_after
        AND v.memory_key <= v_last
        AND (v.model, v.dimensions) <> (v_now.model, v_now.dimensions)
        AND (v.model, v.dimensions) IS DISTINCT FROM (v_next.model, v_next.dimensions);
    -- A transaction whose snapshot is older than the switch has still written with the old model.
    INSERT INTO unembedded (tenant, memory_key)
    SELECT v_tenant, m.key
    FROM memories m
    WHERE m.tenant = v_tenant
        AND m.key > v_after
        AND m.key <= v_last
        AND v_now.model IS NOT NULL
        AND NOT is_stub(m.content)
        AND NOT EXISTS (
            SELECT FROM vectors v
            WHERE v.tenant = v_tenant
                AND v.memory_key = m.key
                AND v.model = v_now.model
                AND v.dimensions = v_now.dimensions
            OFFSET 0)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        PERFORM wake(tenant);
    END IF;
    IF cardinality(v_keys) < "limit" THEN
        DELETE FROM cue_vectors v
        WHERE v.tenant = v_tenant
            AND (v.model, v.dimensions) <> (v_now.model, v_now.dimensions)
            AND (v.model, v.dimensions) IS DISTINCT FROM (v_next.model, v_next.dimensions);
        INSERT INTO unembedded_cues (tenant, cue_id)
        SELECT v_tenant, c.id FROM cues_lacking_vectors(v_tenant, v_now.model, v_now.dimensions) c
        ON CONFLICT DO NOTHING;
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_keys["limit"];
END
$$;
COMMENT ON FUNCTION comind.drop_old_vectors IS
    'Drops, for a batch of memories, the vectors of models that the tenant neither has nor is moving to, and puts '
    'any that are left with none in `embedding_backlog`. Returns the next `after`, or null at the end.';
