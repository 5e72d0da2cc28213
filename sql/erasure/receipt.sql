CREATE TYPE comind.receipt AS (
    id uuid,
    at timestamptz,
    dry_run boolean,
    erased uuid[],
    derived uuid[],
    requeued uuid[],
    traces uuid[],
    goals bigint,
    identities bigint,
    reasons jsonb,
    sources uuid[],
    redacted uuid[],
    is_complete boolean,
    stubs uuid[],
    shared_sources uuid[],
    keys integer
);
COMMENT ON TYPE comind.receipt IS
    'What an erasure took: the memories in its scope, those that went with them, which of these wait to be derived '
    'again, and the traces that lost text. `reasons` is a list of `{id, kind, reason, cause}`. `sources` are the '
    'messages of an erased conclusion''s own context that it was drawn from and that stay, `redacted` those that lost '
    'its words, and `shared_sources` its sources in the contexts above, which are left alone. `id` is the subject of '
    'its audit event. Unless it `is_complete`, the scope holds more than `limit` allowed. '
    '`stubs` are the memories that aged out, and stay with no text because a conclusion cites them. '
    '`keys` counts the keys of the HTTP API that were revoked with their context.';

-- The conclusions that go with another memory and have sources that stay, each with one of those sources.
CREATE FUNCTION comind_private.to_derive_again(p_tenant text, p_receipt comind.receipt)
RETURNS SETOF comind_private.rederivations
LANGUAGE sql STABLE AS $$
    SELECT m.tenant, m.id, e.to_id, m.type
    FROM memories m
    JOIN edges e ON e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'derived_from'
    WHERE m.tenant = p_tenant
        AND m.id = ANY ((p_receipt).derived)
        AND m.scratch IS NULL
        AND NOT m.retracted
        AND e.to_id NOT IN (SELECT unnest((p_receipt).erased || (p_receipt).derived))
        AND NOT is_stub((memory_by_id(p_tenant, e.to_id)).content)
$$;

CREATE FUNCTION comind_private.queue_rederivations(p_tenant text, p_again comind_private.rederivations[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO rederivations (tenant, erased_id, source_id, type)
    SELECT r.tenant, r.erased_id, r.source_id, r.type FROM unnest(p_again) r WHERE r.type <> 'PROCEDURE';
    INSERT INTO episodes (tenant, id, job, memory_ids)
    SELECT r.tenant, r.erased_id, CASE r.type WHEN 'SUMMARY' THEN 'summarise' ELSE 'distil' END, array_agg(r.source_id)
    FROM unnest(p_again) r
    WHERE r.type <> 'PROCEDURE'
    GROUP BY r.tenant, r.erased_id, r.type;
    PERFORM learn_again(p_tenant, ARRAY(SELECT r.source_id FROM unnest(p_again) r WHERE r.type = 'PROCEDURE'));
END
$$;

CREATE FUNCTION comind_private.receipt_for(e comind_private.erasure, p_reach comind_private.reached[], p_turns uuid[])
RETURNS comind.receipt
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_going uuid[] := ids_of(p_reach, 'memory');
    v comind.receipt;
BEGIN
    v.erased := ARRAY(
        SELECT DISTINCT r.id FROM unnest(p_reach) r, memory_by_id(e.tenant, r.id) m
        WHERE r.kind = 'memory'
            AND (r.reason IN ('named', 'source') OR is_in_scope(e, m.context, m.thread))
        ORDER BY 1);
    v.derived := ARRAY(SELECT unnest(v_going) EXCEPT SELECT unnest(v.erased) ORDER BY 1);
    v.redacted := ARRAY(SELECT unnest(ids_of(p_reach, 'source')) EXCEPT SELECT unnest(v_going) ORDER BY 1);
    v.requeued := ARRAY(SELECT DISTINCT r.erased_id FROM to_derive_again(e.tenant, v) r ORDER BY 1);
    SELECT coalesce(array_agg(DISTINCT s.id ORDER BY s.id) FILTER (WHERE NOT s.is_shared), '{}'),
        coalesce(array_agg(DISTINCT s.id ORDER BY s.id) FILTER (WHERE s.is_shared), '{}')
    INTO v.sources, v.shared_sources
    FROM source_observations(e.tenant, v_going) s
    WHERE (memory_by_id(e.tenant, s.conclusion_id)).type NOT IN ('SUMMARY', 'PROCEDURE')
        AND s.id NOT IN (SELECT unnest(v_going || v.redacted));
    v.traces := ARRAY(
        SELECT unnest(p_turns || turns_holding(e.tenant, v_going || v.redacted))
        UNION
        SELECT r.id FROM unnest(p_reach) r WHERE r.kind = 'turn' AND r.reason IS NOT NULL
        ORDER BY 1);
    v.reasons := to_jsonb(ARRAY(
        SELECT DISTINCT ON (why.kind, why.id) to_jsonb(why)
        FROM (
            SELECT r.id, replace(r.kind, 'source', 'memory') AS kind, r.reason, r.cause FROM unnest(p_reach) r
            WHERE r.kind <> 'turn'
            UNION ALL
            SELECT unnest(v.traces), 'trace', 'copy', NULL) why
        ORDER BY why.kind, why.id, array_position('{named,source,reply,derived,cited,repeated,shown}', why.reason),
            why.cause));
    v.stubs := '{}';
    v.goals := 0;
    v.identities := 0;
    v.keys := 0;
    RETURN v;
END
$$;
