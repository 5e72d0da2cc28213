-- Takes from traces what they hold of memories that are about to go, or to lose words. A turn loses all its text if
-- its own message goes, or if it is still running, since its process holds the memory and could store it again.
CREATE FUNCTION comind_private.erase_from_traces(p_tenant text, p_ids uuid[], p_redacted uuid[] DEFAULT '{}')
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_held record;
    v_whole uuid[] := '{}';
BEGIN
    FOR v_held IN
        SELECT ROW(t.*)::turns AS turn, h.ids
        FROM (
            SELECT h.turn_id, array_agg(h.memory_id) AS ids FROM holders_of(p_tenant, p_ids || p_redacted) h
            GROUP BY h.turn_id) h
        JOIN turns t ON t.tenant = p_tenant AND t.id = h.turn_id
        WHERE NOT t.is_erased
        ORDER BY t.id
    LOOP
        IF (v_held.turn).status = 'running'
            OR (v_held.turn).input_id = ANY (v_held.ids) AND (v_held.turn).input_id <> ALL (p_redacted)
        THEN
            v_whole := v_whole || (v_held.turn).id;
        ELSE
            PERFORM erase_copies(v_held.turn, v_held.ids, p_redacted => p_redacted);
        END IF;
    END LOOP;
    PERFORM erase_turn_texts(p_tenant, v_whole);
    PERFORM erase_rejections_citing(p_tenant, p_ids || p_redacted);
END
$$;

-- The only function that deletes memories. p_ids must hold every conclusion that cites one of them.
-- Rows in the tables that are not named here are deleted by cascade.
CREATE FUNCTION comind_private.delete_memories(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memories memories[] := ARRAY(
        SELECT ROW(m.*)::memories FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_ids));
    v_memory memories;
    v_stubs uuid[] := stubs_under(p_tenant, p_ids);
BEGIN
    PERFORM log_messages(p_tenant, p_ids);
    PERFORM release_from_turns(p_tenant, p_ids), unindex_words(p_tenant, v_memories);
    FOREACH v_memory IN ARRAY v_memories LOOP
        PERFORM revise_anchor(v_memory, '') WHERE v_memory.thread IS NOT NULL;
        DELETE FROM uses u
        WHERE u.tenant = p_tenant
            AND u.memory_key = v_memory.key;
    END LOOP;
    DELETE FROM unconsolidated u
    WHERE u.tenant = p_tenant
        AND u.memory_id = ANY (p_ids);
    DELETE FROM memories m
    WHERE m.tenant = p_tenant
        AND m.id = ANY (p_ids);
    PERFORM audit_erasure(p_tenant, p_ids);
    PERFORM delete_unneeded_stubs(p_tenant, v_stubs) WHERE v_stubs <> '{}';
END
$$;

-- Removes memories with their own copies, and looks for nothing that used them.
CREATE FUNCTION comind_private.erase_memories(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE sql AS $$
    SELECT erase_from_traces(p_tenant, p_ids);
    SELECT delete_memories(p_tenant, p_ids);
$$;

-- What is left of a thread, or of every thread of a context and those below it, once the turns have gone.
CREATE FUNCTION comind_private.erase_threads(p_tenant text, p_context text, p_thread text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM branches b
    WHERE b.tenant = p_tenant
        AND is_among_threads(b.context, b.thread, p_context, p_thread);
    DELETE FROM compactions c
    WHERE c.tenant = p_tenant
        AND c.context >= p_context
        AND c.context < end_of_subtree(p_context)
        AND is_among_threads(c.context, c.thread, p_context, p_thread);
    DELETE FROM prompt_parts p
    WHERE p.tenant = p_tenant
        AND p.context >= p_context
        AND p.context < end_of_subtree(p_context)
        AND is_within(p.context, p_context)
        AND NOT EXISTS (SELECT FROM turns t WHERE t.tenant = p_tenant AND t.context = p.context);
    SELECT delete_empty_groups(p_tenant, p_context, p_descendants => p_thread IS NULL);
$$;

CREATE FUNCTION comind_private.erase_lenses(p_tenant text, p_context text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_subjects uuid[];
BEGIN
    -- A new version of an identity copies the one before it.
    PERFORM lock_context(p_tenant, held.context)
    FROM (
        SELECT DISTINCT i.context FROM identities i
        WHERE i.tenant = p_tenant
            AND is_within(i.context, p_context)
        ORDER BY 1) held;
    DELETE FROM cues c
    WHERE c.tenant = p_tenant
        AND is_within(c.context, p_context);
    WITH erased_goals AS (
        DELETE FROM goals g
        WHERE g.tenant = p_tenant
            AND is_within(g.context, p_context)
        RETURNING g.id
    ),
    erased_identities AS (
        DELETE FROM identities i
        WHERE i.tenant = p_tenant
            AND is_within(i.context, p_context)
        RETURNING i.id
    )
    SELECT array_agg(e.id) INTO v_subjects
    FROM (SELECT id FROM erased_goals UNION ALL SELECT id FROM erased_identities) e;
    PERFORM audit_erasure(p_tenant, v_subjects);
END
$$;

-- Erases what is left of a tenant once its memories and lenses are gone. The audit chain, the tombstones, the spend
-- cap, the counts of model calls and the state of its jobs stay, because they hold no text.
CREATE FUNCTION comind_private.erase_settings(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tenant_profiles p WHERE p.tenant = p_tenant;
    DELETE FROM episodes e WHERE e.tenant = p_tenant;
    DELETE FROM retention_policies p WHERE p.tenant = p_tenant;
    DELETE FROM retention_sweeps s WHERE s.tenant = p_tenant;
    DELETE FROM adjustments a WHERE a.tenant = p_tenant;
    DELETE FROM tool_versions t WHERE t.tenant = p_tenant;
    DELETE FROM capabilities c WHERE c.tenant = p_tenant;
    DELETE FROM tenant_settings s WHERE s.tenant = p_tenant;
    DELETE FROM large_shelves s WHERE s.tenant = p_tenant;
    PERFORM drop_word_index(p_tenant), end_reembedding(p_tenant);
    PERFORM audit_erasure(p_tenant, ARRAY(
        SELECT DISTINCT e.subject FROM audit_events e
        WHERE e.tenant = p_tenant
            AND e.payload IS NOT NULL
            AND e.action <> 'forget'));
END
$$;
