-- Changing a tenant's model takes five steps: begin, sweep, embed what is queued, switch, and drop the old vectors.
-- Each is short, and what it did is stored. The two that need the tenant alone wait only `wait_seconds`, since writers
-- queue behind them.
CREATE FUNCTION comind_private.lock_tenant_briefly(p_tenant text, p_seconds float8) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM refuse(coalesce(
        range_problem('wait_seconds', p_seconds, p_low => 0.001, p_high => 3600),
        CASE WHEN NOT sees_latest_commits()
            THEN 'a change of model needs read committed isolation: '
                'an older snapshot could miss what has been written since'
        END));
    PERFORM lock_tenant_alone(p_tenant, p_seconds, p_spell => p_seconds);
END
$$;

CREATE FUNCTION comind_private.is_moving_to(p_tenant text, p_model text, p_dimensions integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM reembeddings r
        WHERE r.tenant = p_tenant
            AND r.model = p_model
            AND r.dimensions = p_dimensions);
END
$$;

CREATE FUNCTION comind_private.needs_switch(p_tenant text, p_model text, p_dimensions integer) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce((s.model, s.dimensions) <> (p_model, p_dimensions), false) FROM settings_of(p_tenant) s
$$;

-- False if the tenant has that model already, as when another run has finished first.
CREATE FUNCTION comind_private.must_move_to(p_tenant text, p_model text, p_dimensions integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF needs_switch(p_tenant, p_model, p_dimensions) AND NOT is_moving_to(p_tenant, p_model, p_dimensions) THEN
        PERFORM refuse(
            format('the change to %s has been cancelled or replaced, or was never begun', p_model),
            'embedder mismatch');
    END IF;
    RETURN needs_switch(p_tenant, p_model, p_dimensions);
END
$$;

CREATE FUNCTION comind_private.refuse_unknown_tenant(p_tenant text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (settings_of(p_tenant)).id IS NULL THEN
        PERFORM refuse(format('tenant %L has stored nothing: check the spelling of its name', p_tenant), 'not found');
    END IF;
END
$$;

CREATE FUNCTION comind.begin_reembedding(tenant text, model text, dimensions integer, wait_seconds float8 DEFAULT 1)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(coalesce(
        text_problem('model', model, p_most_bytes => 512),
        range_problem('dimensions', dimensions, p_low => 1, p_high => (graph_sizes())[cardinality(graph_sizes())])));
    PERFORM refuse_unknown_tenant(tenant);
    IF needs_switch(tenant, model, dimensions) AND NOT is_moving_to(tenant, model, dimensions) THEN
        -- Under this lock, every write is either there for the sweep to find, or queues itself.
        PERFORM lock_tenant_briefly(tenant, wait_seconds);
        IF needs_switch(tenant, model, dimensions) AND NOT is_moving_to(tenant, model, dimensions) THEN
            PERFORM end_reembedding(tenant);
            INSERT INTO reembeddings (tenant, model, dimensions, swept_through)
            VALUES (tenant, model, dimensions, '00000000-0000-0000-0000-000000000000');
        END IF;
    ELSIF NOT needs_switch(tenant, model, dimensions) THEN
        PERFORM retry_rejected(tenant);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.begin_reembedding IS
    'Begins a change to that model, in place of any other, unless the tenant is moving to it. If the tenant has that '
    'model or none, it only puts back in line what the embedder rejected. A tenant that has stored nothing is not '
    'found.';

CREATE FUNCTION comind.sweep_for_reembedding(tenant text, model text, dimensions integer, "limit" integer DEFAULT 2000)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_model text := model;
    v_dimensions integer := dimensions;
    v_after uuid;
    v_ids uuid[];
    v_lacking uuid[];
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 100000)), begin_job(tenant);
    IF must_move_to(tenant, model, dimensions) THEN
        SELECT r.swept_through INTO v_after FROM reembeddings r WHERE r.tenant = v_tenant FOR UPDATE;
    END IF;
    IF v_after IS NOT NULL THEN
        SELECT array_agg(page.id ORDER BY page.id), array_agg(page.id) FILTER (WHERE page.has_vectors IS NULL)
        INTO v_ids, v_lacking
        FROM (
            (
                SELECT m.id, nullif(is_stub(m.content), false) OR (
                    SELECT true
                    FROM vectors v
                    WHERE v.tenant = v_tenant
                        AND v.memory_key = m.key
                        AND v.model = v_model
                        AND v.dimensions = v_dimensions
                    LIMIT 1) AS has_vectors
                FROM memories m
                WHERE m.tenant = v_tenant
                    AND m.id > v_after
                ORDER BY m.id
                LIMIT "limit"
            )
            UNION ALL
            (
                SELECT c.id, (
                    SELECT true
                    FROM cue_vectors v
                    WHERE v.tenant = v_tenant
                        AND v.cue_id = c.id
                        AND v.model = v_model
                        AND v.dimensions = v_dimensions)
                FROM cues c
                WHERE c.tenant = v_tenant
                    AND c.id > v_after
                ORDER BY c.id
                LIMIT "limit"
            )
            ORDER BY id
            LIMIT "limit"
        ) page;
        INSERT INTO to_reembed (tenant, id, is_late)
        SELECT v_tenant, unnest(v_lacking), false
        ON CONFLICT DO NOTHING;
        v_after := v_ids["limit"];
        UPDATE reembeddings r SET swept_through = v_after WHERE r.tenant = v_tenant;
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_after IS NOT NULL;
END
$$;
COMMENT ON FUNCTION comind.sweep_for_reembedding IS
    'Looks at the next memories, goals and identity texts, and puts in line those that lack the new model''s '
    'vectors. True while there may be more.';

CREATE FUNCTION comind.reembedding_progress(
    tenant text, model text, dimensions integer, OUT waiting bigint, OUT total bigint
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
BEGIN
    IF must_move_to(tenant, model, dimensions) THEN
        waiting := (SELECT count(*) FROM to_reembed q WHERE q.tenant = v_tenant);
    ELSE
        waiting := (SELECT count(*) FROM unembedded u WHERE u.tenant = v_tenant AND NOT u.is_set_aside)
            + (SELECT count(*) FROM unembedded_cues u WHERE u.tenant = v_tenant AND NOT u.is_set_aside);
    END IF;
    total := greatest(
        (corpus_size(tenant)).memories + (SELECT count(*) FROM cues c WHERE c.tenant = v_tenant), waiting);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.reembedding_progress IS
    'How many of the tenant''s memories, goals and identity texts are in line for that model''s vectors, and how '
    'many it has.';

CREATE FUNCTION comind.texts_to_reembed(
    tenant text, model text, dimensions integer, after uuid DEFAULT NULL, "limit" integer DEFAULT 64
) RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_after uuid := coalesce(after, '00000000-0000-0000-0000-000000000000');
BEGIN
    IF must_move_to(tenant, model, dimensions) THEN
        RETURN QUERY
        SELECT w.*
        FROM (
            SELECT q.id
            FROM to_reembed q
            WHERE q.tenant = v_tenant
                AND q.id > v_after
            ORDER BY q.id
            OFFSET 0
        ) q,
        LATERAL (
            SELECT w.*
            FROM memories m, embedding_work(m.id, label(m.speaker, m.title), m.content) w
            WHERE m.tenant = v_tenant
                AND m.id = q.id
            UNION ALL
            SELECT w.*
            FROM cues c, cue_work(ROW(c.*)) w
            WHERE c.tenant = v_tenant
                AND c.id = q.id
            OFFSET 0
        ) w
        ORDER BY q.id
        LIMIT "limit";
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.texts_to_reembed IS
    'What is in line for the new model''s vectors, in order of id, for `store_vectors`.';

-- What has been erased since the sweep is still queued, and does not count.
CREATE FUNCTION comind_private.is_ready_to_switch(p_tenant text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM reembeddings r WHERE r.tenant = p_tenant AND r.swept_through IS NULL)
        AND NOT EXISTS (
            SELECT FROM to_reembed q
            WHERE q.tenant = p_tenant
                AND NOT q.is_late
                AND (EXISTS (SELECT FROM memories m WHERE m.tenant = p_tenant AND m.id = q.id OFFSET 0)
                    OR EXISTS (SELECT FROM cues c WHERE c.tenant = p_tenant AND c.id = q.id OFFSET 0)))
$$;

CREATE FUNCTION comind.switch_model(tenant text, model text, dimensions integer, wait_seconds float8 DEFAULT 1)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_has_model boolean;
BEGIN
    -- This is checked before the lock too, so that writers are not held up for nothing.
    IF must_move_to(tenant, model, dimensions) AND is_ready_to_switch(tenant) THEN
        PERFORM lock_tenant_briefly(tenant, wait_seconds);
        IF must_move_to(tenant, model, dimensions) AND is_ready_to_switch(tenant) THEN
            PERFORM record_settings(tenant, (settings_of(tenant)).language, model, dimensions);
            DELETE FROM unembedded u WHERE u.tenant = v_tenant;
            DELETE FROM unembedded_cues u WHERE u.tenant = v_tenant;
            INSERT INTO unembedded (tenant, memory_key)
            SELECT v_tenant, m.key
            FROM to_reembed q,
                LATERAL (SELECT m.key FROM memories m WHERE m.tenant = v_tenant AND m.id = q.id OFFSET 0) m
            WHERE q.tenant = v_tenant;
            INSERT INTO unembedded_cues (tenant, cue_id)
            SELECT v_tenant, c.id
            FROM to_reembed q,
                LATERAL (SELECT c.id FROM cues c WHERE c.tenant = v_tenant AND c.id = q.id OFFSET 0) c
            WHERE q.tenant = v_tenant;
            PERFORM end_reembedding(tenant);
        END IF;
    END IF;
    v_has_model := NOT needs_switch(tenant, model, dimensions);
    PERFORM leave_tenant(v_outer);
    RETURN v_has_model;
END
$$;
COMMENT ON FUNCTION comind.switch_model IS
    'Makes that model the tenant''s. False, with no change, while a text from before `begin_reembedding` lacks its '
    'vectors. Later ones that lack them join `embedding_backlog`.';

CREATE FUNCTION comind.cancel_reembedding(tenant text, wait_seconds float8 DEFAULT 1) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_was_moving boolean := EXISTS (SELECT FROM reembeddings r WHERE r.tenant = cancel_reembedding.tenant);
BEGIN
    PERFORM refuse_unknown_tenant(tenant);
    IF v_was_moving THEN
        PERFORM lock_tenant_briefly(tenant, wait_seconds);
        PERFORM end_reembedding(tenant);
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_was_moving;
END
$$;
COMMENT ON FUNCTION comind.cancel_reembedding IS
    'Gives up a change of model, and leaves its vectors to `drop_old_vectors`. False if there was none.';
