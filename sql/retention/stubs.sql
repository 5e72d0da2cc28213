-- A stub is what is left of a memory that aged out while a conclusion still cites it: an id, a time and a speaker.
-- No other memory can have empty content.
CREATE FUNCTION comind_private.is_stub(p_content text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN p_content = '';

-- Whether searches, lists and prompts may show a memory. What has expired is hidden before any job removes it.
CREATE FUNCTION comind_private.is_present(p_content text, p_expires_at timestamptz, p_now timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN NOT is_stub(p_content) AND (p_expires_at IS NULL OR p_expires_at > p_now);

-- Of the memories that go, those that something which stays still rests on.
CREATE FUNCTION comind_private.still_cited(p_tenant text, p_going uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE citations AS MATERIALIZED (
            SELECT source, conclusion FROM unnest(p_going) source, citing(p_tenant, source) conclusion
        ),
        needed (id) AS (
            SELECT c.source FROM citations c WHERE c.conclusion NOT IN (SELECT unnest(p_going))
            UNION
            SELECT c.source FROM needed n JOIN citations c ON c.conclusion = n.id
        )
        SELECT n.id FROM needed n ORDER BY 1);
END
$$;

-- The caller holds the rows, and has taken their copies from traces.
CREATE FUNCTION comind_private.leave_stubs(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_language regconfig := (settings_of(p_tenant)).language;
    v_old memories;
BEGIN
    PERFORM log_messages(p_tenant, p_ids);
    FOR v_old IN SELECT * FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_ids) LOOP
        PERFORM mark_pasted_quotes(v_old);
        PERFORM revise_anchor(v_old, '') WHERE v_old.thread IS NOT NULL;
        UPDATE memories m
        SET content = '',
            title = NULL,
            tags = '{}',
            metadata = '{}',
            fact_key = NULL,
            claim = NULL,
            doubt = NULL,
            -- Without its source, somebody's document must not pass for the owner's note.
            attribution = CASE
                WHEN m.role IS NULL AND coalesce(m.source_type, m.source_uri) IS NOT NULL THEN 'imported'
                ELSE m.attribution
            END,
            -- Nor may a reply that passed on a tool's words pass for the assistant's own.
            source_type = CASE WHEN m.role = 'assistant' AND m.source_type = 'tool' THEN 'tool' END,
            source_id = NULL,
            source_uri = NULL,
            source_scope = NULL,
            source_key = NULL,
            tier = 'cold',
            is_promoted = false,
            scratch = NULL,
            expires_at = NULL,
            retracted = true,
            valid_until = m.at,
            superseded_at = NULL,
            edited_at = NULL,
            -- A trace's quote names a version, and so goes dark.
            version = m.version + 1,
            updated_at = v_now
        WHERE m.tenant = p_tenant
            AND m.id = v_old.id;
        DELETE FROM vectors v WHERE v.tenant = p_tenant AND v.memory_key = v_old.key;
        DELETE FROM unembedded u WHERE u.tenant = p_tenant AND u.memory_key = v_old.key;
        PERFORM reindex_words(memory_by_id(p_tenant, v_old.id), v_language);
        PERFORM reshelve(p_tenant, v_old.id);
    END LOOP;
    UPDATE edges e SET quote = NULL, rationale = NULL, gains = NULL WHERE e.tenant = p_tenant AND e.to_id = ANY (p_ids);
    UPDATE edges e SET quote = NULL, rationale = NULL, gains = NULL
    WHERE e.tenant = p_tenant
        AND e.from_id = ANY (p_ids);
    DELETE FROM memory_versions v WHERE v.tenant = p_tenant AND v.memory_id = ANY (p_ids);
    DELETE FROM goal_links l WHERE l.tenant = p_tenant AND l.memory_id = ANY (p_ids);
    DELETE FROM anchors a WHERE a.tenant = p_tenant AND a.response_id = ANY (p_ids);
    PERFORM release_from_turns(p_tenant, p_ids);
    DELETE FROM rederivations r WHERE r.tenant = p_tenant AND r.source_id = ANY (p_ids);
    DELETE FROM unconsolidated u WHERE u.tenant = p_tenant AND u.memory_id = ANY (p_ids);
    DELETE FROM unextracted u WHERE u.tenant = p_tenant AND u.memory_id = ANY (p_ids);
    DELETE FROM to_reembed q WHERE q.tenant = p_tenant AND q.id = ANY (p_ids);
    PERFORM audit_erasure(p_tenant, p_ids);
END
$$;

-- The stubs that these memories cite.
CREATE FUNCTION comind_private.stubs_under(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT e.to_id FROM edges e
        WHERE e.tenant = p_tenant
            AND e.from_id = ANY (p_ids)
            AND e.relation = 'derived_from'
            AND is_stub((memory_by_id(p_tenant, e.to_id)).content));
END
$$;

-- A stub goes with the last conclusion that cites it.
CREATE FUNCTION comind_private.delete_unneeded_stubs(p_tenant text, p_stubs uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    p_stubs := ARRAY(
        SELECT m.id FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_stubs) FOR UPDATE SKIP LOCKED);
    p_stubs := ARRAY(SELECT unnest(p_stubs) EXCEPT SELECT unnest(still_cited(p_tenant, p_stubs)));
    PERFORM delete_memories(p_tenant, p_stubs) WHERE p_stubs <> '{}';
END
$$;
