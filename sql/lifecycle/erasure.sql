-- Marks what was erased, so that imports and automatic conclusions do not bring it back.
-- A digest identifies where a memory came from. It is never computed from the memory's text.
CREATE TABLE comind_private.tombstones (
    tenant text COLLATE "C" NOT NULL,
    digest uuid NOT NULL,
    erased_id uuid NOT NULL,
    PRIMARY KEY (tenant, digest)
);
CALL comind_private.isolate_by_tenant('comind_private.tombstones');

CREATE FUNCTION comind_private.erased_as(p_tenant text, p_digest uuid) RETURNS uuid
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (
        SELECT t.erased_id FROM tombstones t
        WHERE t.tenant = p_tenant
            AND t.digest = p_digest);
END
$$;

-- A model can word a forgotten fact anew, so its tombstones bar its sources and not its words.
CREATE FUNCTION comind_private.conclusion_digest(p_type text, p_source uuid, p_context text) RETURNS uuid
LANGUAGE sql STABLE
RETURN digest(
    CASE WHEN p_type = 'SUMMARY' THEN 'summarised' WHEN p_type = 'PROCEDURE' THEN 'learnt' ELSE 'concluded' END,
    p_source::text,
    p_context);

-- Returns the forgotten conclusion that forbids concluding from this source again, if there is one.
-- Only tombstones of the context and its ancestors count, since the context could never see the others.
CREATE FUNCTION comind_private.barred_by(p_tenant text, p_type text, p_source uuid, p_context text) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT erased
        FROM unnest(lineage(p_context)) path, erased_as(p_tenant, conclusion_digest(p_type, p_source, path)) erased
        WHERE erased IS NOT NULL
        LIMIT 1);
END
$$;

-- All that may hold the text of the memories: what was derived from them, and what a turn wrote after
-- it was shown one of them.
CREATE FUNCTION comind_private.reach_of_erasure(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (id, is_turn) AS (
            SELECT unnest(p_ids), false
            UNION
            SELECT step.*
            FROM reached r,
                LATERAL (
                    SELECT e.from_id, false FROM edges e
                    WHERE e.tenant = p_tenant
                        AND e.to_id = r.id
                        AND e.relation = 'derived_from'
                    UNION ALL
                    SELECT t.turn_id, true FROM turn_memories t
                    WHERE t.tenant = p_tenant
                        AND t.memory_id = r.id
                        AND t.was_shown
                    UNION ALL
                    SELECT t.memory_id, false FROM turn_memories t
                    WHERE r.is_turn
                        AND t.tenant = p_tenant
                        AND t.turn_id = r.id
                        AND t.was_written
                    OFFSET 0) step
        )
        SELECT r.id FROM reached r
        WHERE NOT r.is_turn
        ORDER BY r.id);
END
$$;

CREATE FUNCTION comind_private.turns_holding(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT t.id FROM turn_memories m
        JOIN turns t ON t.tenant = m.tenant AND t.id = m.turn_id
        WHERE m.tenant = p_tenant
            AND m.memory_id = ANY (p_ids)
            AND NOT t.is_erased
        ORDER BY 1)
$$;

-- Whether a thread is the one named. With no p_thread, every thread in p_context or below it matches.
CREATE FUNCTION comind_private.is_among_threads(p_path text, p_name text, p_context text, p_thread text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_thread IS NULL THEN is_within(p_path, p_context) ELSE (p_path, p_name) = (p_context, p_thread) END;

CREATE FUNCTION comind_private.erase_threads(p_tenant text, p_context text, p_thread text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM turns t
    WHERE t.tenant = p_tenant
        AND is_among_threads(t.context, t.thread, p_context, p_thread);
    DELETE FROM branches b
    WHERE b.tenant = p_tenant
        AND is_among_threads(b.context, b.thread, p_context, p_thread);
    DELETE FROM compactions c
    WHERE c.tenant = p_tenant
        AND is_among_threads(c.context, c.thread, p_context, p_thread);
$$;

-- Erases the text of turns and keeps their figures. A paused turn fails, since it cannot resume without its text.
CREATE FUNCTION comind_private.erase_turn_texts(p_tenant text, p_turns uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM turn_texts x
    WHERE x.tenant = p_tenant
        AND x.turn_id = ANY (p_turns);
    PERFORM close_calls(p_tenant, p_turns, p_is_over => true);
    UPDATE tool_calls c SET texts = '{}'
    WHERE c.tenant = p_tenant
        AND c.turn_id = ANY (p_turns);
    UPDATE turns t
    SET is_erased = true, status = CASE WHEN t.status = 'paused' THEN 'failed' ELSE t.status END
    WHERE t.tenant = p_tenant
        AND t.id = ANY (p_turns);
END
$$;

-- The only function that deletes memories. p_ids must already hold all that reach_of_erasure finds.
-- Rows in the tables that are not named here are deleted by cascade.
CREATE FUNCTION comind_private.erase_memories(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories;
BEGIN
    PERFORM erase_turn_texts(p_tenant, turns_holding(p_tenant, p_ids));
    DELETE FROM turn_memories t
    WHERE t.tenant = p_tenant
        AND t.memory_id = ANY (p_ids);
    FOR v_memory IN
        SELECT * FROM memories m
        WHERE m.tenant = p_tenant
            AND m.id = ANY (p_ids)
    LOOP
        PERFORM unindex_words(v_memory);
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
END
$$;

CREATE FUNCTION comind_private.erase_lenses(p_tenant text, p_context text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_subjects uuid[];
BEGIN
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
-- cap and the state of its jobs stay, because they hold no text.
CREATE FUNCTION comind_private.erase_settings(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tenant_profiles p WHERE p.tenant = p_tenant;
    DELETE FROM episodes e WHERE e.tenant = p_tenant;
    DELETE FROM adjustments a WHERE a.tenant = p_tenant;
    DELETE FROM tool_versions t WHERE t.tenant = p_tenant;
    DELETE FROM capabilities c WHERE c.tenant = p_tenant;
    DELETE FROM tenant_settings s WHERE s.tenant = p_tenant;
    DELETE FROM corpus_counts c WHERE c.tenant = p_tenant;
    PERFORM end_reembedding(p_tenant);
    PERFORM audit_erasure(p_tenant, ARRAY(
        SELECT DISTINCT e.subject FROM audit_events e
        WHERE e.tenant = p_tenant
            AND e.payload IS NOT NULL
            AND e.action <> 'forget'));
END
$$;

CREATE TYPE comind.receipt AS (
    id uuid,
    at timestamptz,
    dry_run boolean,
    erased uuid[],
    derived uuid[],
    requeued uuid[],
    traces uuid[],
    goals bigint,
    identities bigint
);
COMMENT ON TYPE comind.receipt IS
    'What an erasure took: the memories in its scope, those derived from them, '
    'which of these wait to be derived again, and the traces that lost their text. '
    '`id` is the subject of its audit event.';

CREATE FUNCTION comind_private.erasure_targets(p_tenant text, p_ids uuid[], p_context text, p_thread text)
RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_ids IS NOT NULL THEN
        -- Merged conclusions count as one memory, so the id of any of them erases them all.
        p_ids := ARRAY(SELECT m.id FROM unnest(p_ids) wanted, memory_by_id(p_tenant, survivor_of(p_tenant, wanted)) m);
        RETURN ARRAY(
            SELECT unnest(p_ids)
            UNION
            SELECT e.from_id FROM edges e
            WHERE e.tenant = p_tenant
                AND e.to_id = ANY (p_ids)
                AND e.relation = 'merged_into'
            ORDER BY 1);
    ELSIF p_thread IS NOT NULL THEN
        RETURN ARRAY(
            SELECT m.id FROM memories m
            WHERE m.tenant = p_tenant
                AND m.context = p_context
                AND m.thread = p_thread
            ORDER BY 1);
    END IF;
    RETURN ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context = ANY (descendants(p_tenant, p_context) || p_context)
        ORDER BY 1);
END
$$;

CREATE FUNCTION comind.forget(
    tenant text, ids uuid[] DEFAULT NULL, context text DEFAULT NULL, thread text DEFAULT NULL,
    everything boolean DEFAULT false, dry_run boolean DEFAULT false
) RETURNS SETOF comind.receipt
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := context_path(context);
    v_is_whole_context boolean := ids IS NULL AND thread IS NULL;
    v_all uuid[];
    v_requeued rederivations[];
    v comind.receipt;
BEGIN
    PERFORM refuse(CASE
        WHEN (ids IS NOT NULL)::integer
                + (v_context <> '' OR thread IS NOT NULL)::integer
                + (everything IS TRUE)::integer <> 1
            OR ids = '{}'
            THEN 'name one scope to forget: ids, a thread, a context other than the root, or everything'
        WHEN dry_run IS NULL THEN 'dry_run must be true or false'
        WHEN NOT dry_run AND NOT sees_latest_commits()
            THEN 'forget needs read committed isolation: an older snapshot could miss what has been derived since'
    END);
    IF NOT dry_run THEN
        PERFORM lock_tenant(tenant, p_alone => true);
    END IF;

    -- Work out all that would go. A dry run stops after this.
    v.erased := erasure_targets(tenant, ids, p_context => v_context, p_thread => thread);
    v_all := reach_of_erasure(tenant, v.erased);
    v.traces := turns_holding(tenant, v_all);
    v.derived := ARRAY(SELECT unnest(v_all) EXCEPT SELECT unnest(v.erased) ORDER BY 1);
    v_requeued := ARRAY(
        SELECT (m.tenant, m.id, e.to_id, m.type)::rederivations
        FROM memories m
        JOIN edges e ON e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'derived_from'
        WHERE m.tenant = forget.tenant
            AND m.id = ANY (v.derived)
            AND m.scratch IS NULL
            AND NOT m.retracted
            AND e.to_id <> ALL (v_all));
    v.requeued := ARRAY(SELECT DISTINCT r.erased_id FROM unnest(v_requeued) r ORDER BY 1);
    v.goals := (
        SELECT count(*) FROM goals g
        WHERE v_is_whole_context
            AND g.tenant = forget.tenant
            AND is_within(g.context, v_context));
    v.identities := (
        SELECT count(DISTINCT i.context)
        FROM identities i
        WHERE v_is_whole_context
            AND i.tenant = forget.tenant
            AND is_within(i.context, v_context));
    v.at := clock_timestamp();
    v.dry_run := dry_run;

    IF NOT dry_run THEN
        -- Conclusions that have other sources are queued, to be derived again from those.
        INSERT INTO rederivations (tenant, erased_id, source_id, type)
        SELECT r.tenant, r.erased_id, r.source_id, r.type
        FROM unnest(v_requeued) r
        WHERE r.type <> 'PROCEDURE';
        INSERT INTO episodes (tenant, id, job, memory_ids)
        SELECT r.tenant,
            r.erased_id,
            CASE r.type WHEN 'SUMMARY' THEN 'summarise' ELSE 'distil' END,
            array_agg(r.source_id)
        FROM unnest(v_requeued) r
        WHERE r.type <> 'PROCEDURE'
        GROUP BY r.tenant, r.erased_id, r.type;
        PERFORM learn_again(tenant, ARRAY(SELECT r.source_id FROM unnest(v_requeued) r WHERE r.type = 'PROCEDURE'));
        -- The tombstones are made from the memories, so they must be written before those are deleted.
        INSERT INTO tombstones (tenant, digest, erased_id)
        SELECT m.tenant, m.source_key, m.id
        FROM memories m
        WHERE m.tenant = forget.tenant
            AND m.id = ANY (v.erased)
            AND m.source_key IS NOT NULL
        UNION ALL
        SELECT m.tenant, conclusion_digest(m.type, e.to_id, m.context), m.id
        FROM memories m
        JOIN edges e ON e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'derived_from'
        WHERE m.tenant = forget.tenant
            AND m.id = ANY (v.erased)
            AND e.to_id <> ALL (v_all)
        ON CONFLICT DO NOTHING;
        PERFORM erase_memories(tenant, v_all);
        IF ids IS NULL THEN
            PERFORM erase_threads(tenant, p_context => v_context, p_thread => thread);
        END IF;
        IF v_is_whole_context THEN
            PERFORM erase_lenses(tenant, v_context);
        END IF;
        IF everything THEN
            PERFORM erase_settings(tenant);
        END IF;
        v.id := gen_random_uuid();
        PERFORM audit(tenant, 'forget', v.id, jsonb_build_object(
            'erased', cardinality(v.erased),
            'derived', cardinality(v.derived),
            'goals', v.goals,
            'identities', v.identities));
    END IF;
    RETURN NEXT v;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.forget IS
    'Erases memories, a thread of a context, a context with its descendants, or everything, '
    'and all that was derived from them. It waits for the tenant''s writers, and they for it.';
