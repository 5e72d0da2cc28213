-- A conclusion that is given no sources rests on a statement: an observation with the same words, and no role or
-- speaker, since the owner made it.

CREATE FUNCTION comind_private.statement_scope() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'comind:statement';

CREATE FUNCTION comind_private.is_statement(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).source_scope IS NOT DISTINCT FROM statement_scope();

-- The statements that made these conclusions. One that a conclusion only cites, with other words, is not among them.
CREATE FUNCTION comind_private.statements_of(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_edge edges;
    v_statement memories;
    v_conclusion memories;
    v_found uuid[] := '{}';
BEGIN
    FOR v_edge IN
        SELECT * FROM edges e
        WHERE e.tenant = p_tenant
            AND e.from_id = ANY (p_ids)
            AND e.relation = 'derived_from'
    LOOP
        v_statement := memory_by_id(p_tenant, v_edge.to_id);
        CONTINUE WHEN NOT is_statement(v_statement);
        v_conclusion := memory_by_id(p_tenant, v_edge.from_id);
        CONTINUE WHEN v_statement.context <> v_conclusion.context;
        IF is_certain_repeat(v_statement.content, v_conclusion.content) OR EXISTS (
            SELECT FROM memory_versions v
            WHERE v.tenant = p_tenant
                AND v.memory_id = v_edge.from_id
                AND is_certain_repeat(v_statement.content, v.fields ->> 'content'))
        THEN
            v_found := v_found || v_statement.id;
        END IF;
    END LOOP;
    RETURN v_found;
END
$$;

-- Returns the statement for a conclusion with these fields. While that conclusion holds, stating it again adds none.
-- The caller holds the context.
CREATE FUNCTION comind_private.record_statement(
    p_tenant text, p_type text, p_fields jsonb, p_key text, p_model text, p_vectors jsonb
) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_new memories := new_memory(p_tenant, p_fields, ordered_id(v_now), v_now);
    v_claim uuid := claim(p_type, v_new.content);
    v_holding uuid[];
    v_id uuid;
BEGIN
    v_holding := ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = p_tenant
            AND m.claim = v_claim
            AND m.context = v_new.context
            AND m.fact_key IS NOT DISTINCT FROM p_key
            AND m.scratch IS NOT DISTINCT FROM v_new.scratch
            AND m.at <= v_new.at
            AND m.valid_until IS NULL
            AND m.closed_at IS NULL);
    SELECT s.id INTO v_id
    FROM unnest(statements_of(p_tenant, v_holding)) id, memory_by_id(p_tenant, id) s
    WHERE (s.content, s.title, s.attribution, s.expires_at)
        IS NOT DISTINCT FROM (v_new.content, v_new.title, v_new.attribution, v_new.expires_at);
    IF FOUND THEN
        RETURN v_id;
    END IF;

    v_new.source_scope := statement_scope();
    PERFORM insert_memories(p_tenant, ARRAY[v_new], p_model, p_vectors);
    -- All that could be drawn from it is the conclusion itself.
    DELETE FROM unconsolidated u
    WHERE u.tenant = p_tenant
        AND u.memory_id = v_new.id;
    RETURN v_new.id;
END
$$;
