CREATE FUNCTION comind.nearest_facts(
    tenant text, query text, context text DEFAULT '', key text DEFAULT NULL, embedding halfvec DEFAULT NULL,
    model text DEFAULT NULL, scratch text DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    c_types constant text[] := '{FACT,DECISION,CONSTRAINT}';
    c_nearest constant integer := 8;
    -- Those of ancestors take places too.
    c_searched constant integer := 30;
    c_latest_memories constant integer := 100;
    v_outer text := enter_tenant(tenant, within);
    v_tenant text := tenant;
    v_context text := given_context(tenant, within, context);
    v_key text := key;
    v_scratch text := scratch;
    v_ids uuid[];
BEGIN
    v_ids := ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = v_tenant
            AND m.context = v_context
            AND m.fact_key = v_key
            AND m.valid_until IS NULL
            AND (m.scratch IS NULL OR m.scratch = v_scratch));
    v_ids := v_ids || ARRAY(
        SELECT h.id
        FROM comind.recall(
            v_tenant, query, embedding, context => v_context, "limit" => c_searched, include_cold => true,
            scratch => v_scratch, types => c_types, model => model) h
        WHERE h.context = v_context
        LIMIT c_nearest);
    -- A fact that was learnt a moment ago has no vector yet, and may share no word with its update.
    v_ids := v_ids || ARRAY(
        SELECT m.id
        FROM (
            SELECT m.id, m.key, m.type, m.scratch FROM memories m
            WHERE m.tenant = v_tenant
                AND m.context = v_context
            ORDER BY m.at DESC, m.id DESC LIMIT c_latest_memories) m
        WHERE m.type = ANY (c_types)
            AND (m.scratch IS NULL OR m.scratch = v_scratch)
            AND (SELECT true FROM unembedded u WHERE u.tenant = v_tenant AND u.memory_key = m.key)
        LIMIT 2 * c_nearest);
    RETURN QUERY
    SELECT note(ROW(m.*)) FROM memories m
    WHERE m.tenant = v_tenant
        AND m.id = ANY (v_ids)
        AND m.valid_until IS NULL
        AND is_present(m.content, m.expires_at, statement_timestamp())
    ORDER BY array_position(v_ids, m.id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.nearest_facts IS
    'The conclusions in force in one context that a new fact may repeat or replace: the one that holds `key`, the '
    'facts, decisions and constraints nearest to `query`, and the latest that have no vector yet.';
