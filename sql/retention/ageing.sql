-- Ageing out takes memories and their own copies. Unlike an erasure, it looks for nothing that used them.

-- Marks a memory as aged out, and not erased, so that a turn which was shown it can still end well.
CREATE FUNCTION comind_private.aged_digest(p_id uuid) RETURNS uuid
LANGUAGE sql STABLE
RETURN digest('aged', p_id::text);

CREATE FUNCTION comind_private.any_aged(p_tenant text, p_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_digests uuid[] := ARRAY(SELECT aged_digest(id) FROM unnest(p_ids) id);
BEGIN
    RETURN EXISTS (SELECT FROM tombstones t WHERE t.tenant = p_tenant AND t.digest = ANY (v_digests));
END
$$;

-- As any_erased, but a memory that only aged out does not count.
CREATE FUNCTION comind_private.any_forgotten(p_tenant text, p_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT any_erased(p_tenant, p_ids) THEN
        RETURN false;
    END IF;
    RETURN any_erased(p_tenant, ARRAY(SELECT id FROM unnest(p_ids) id WHERE NOT any_aged(p_tenant, ARRAY[id])));
END
$$;

-- Adds what retells the memories, and so holds their words: a summary, and a procedure that quotes its request.
-- One that is hot or canonical is left to age by itself.
CREATE FUNCTION comind_private.with_retellings(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (id) AS (
            SELECT unnest(p_ids)
            UNION
            SELECT m.id
            FROM reached r, citing(p_tenant, r.id) conclusion, memory_by_id(p_tenant, conclusion) m
            WHERE m.tier NOT IN ('hot', 'canonical')
                AND CASE m.type
                    WHEN 'SUMMARY' THEN NOT is_stub(m.content)
                    WHEN 'PROCEDURE' THEN starts_with(m.content, request_in_brief(memory_by_id(p_tenant, r.id)))
                END
        )
        SELECT r.id FROM reached r ORDER BY 1);
END
$$;

-- Locks, and returns, those of the memories that no transaction or running turn holds. It never waits.
CREATE FUNCTION comind_private.lock_if_free(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_context text;
    v_busy text[] := '{}';
    v_now timestamptz := clock_timestamp();
BEGIN
    -- A new conclusion may change the others of its context. It changes no observation.
    FOREACH v_context IN ARRAY ARRAY(
        SELECT DISTINCT m.context FROM memories m
        WHERE m.tenant = p_tenant
            AND m.id = ANY (p_ids)
            AND m.type <> 'OBSERVATION'
        ORDER BY 1
    ) LOOP
        IF NOT try_lock_context(p_tenant, v_context) THEN
            v_busy := v_busy || v_context;
        END IF;
    END LOOP;
    p_ids := ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = p_tenant
            AND m.id = ANY (p_ids)
            AND (m.type = 'OBSERVATION' OR m.context <> ALL (v_busy))
        FOR UPDATE SKIP LOCKED);
    RETURN ARRAY(
        SELECT unnest(p_ids)
        EXCEPT
        SELECT h.memory_id FROM holders_of(p_tenant, p_ids) h
        WHERE EXISTS (
            SELECT FROM turns t
            WHERE t.tenant = p_tenant
                AND t.id = h.turn_id
                AND t.status = 'running'
                AND t.lease_until > v_now
            OFFSET 0));
END
$$;

-- Those of the memories that can age out at once, since they and their retellings are now locked.
CREATE FUNCTION comind_private.locked_for_ageing(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_locked uuid[] := '{}';
    v_wanted uuid[];
    v_busy uuid[];
BEGIN
    -- Nothing new can cite a memory once it is locked, so this ends.
    LOOP
        v_wanted := ARRAY(SELECT unnest(with_retellings(p_tenant, p_ids)) EXCEPT SELECT unnest(v_locked));
        EXIT WHEN v_wanted = '{}';
        v_locked := v_locked || lock_if_free(p_tenant, v_wanted);
        v_busy := ARRAY(SELECT unnest(v_wanted) EXCEPT SELECT unnest(v_locked));
        IF v_busy <> '{}' THEN
            p_ids := ARRAY(SELECT id FROM unnest(p_ids) id WHERE NOT with_retellings(p_tenant, ARRAY[id]) && v_busy);
        END IF;
    END LOOP;
    RETURN p_ids;
END
$$;

-- An anchor quotes the message that set its task, and each later turn of the thread has a copy of the anchor.
-- Returns the turns whose copy quotes one of the memories. Unless it is a dry run, they lose those quotes.
CREATE FUNCTION comind_private.erase_from_past_anchors(p_tenant text, p_ids uuid[], p_is_dry_run boolean) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_copy record;
    v_texts jsonb;
    v_turns uuid[] := '{}';
    v_words fingerprint;
    v_lines fingerprint;
BEGIN
    FOR v_copy IN
        WITH threads AS MATERIALIZED (
            SELECT m.context, m.thread, string_agg(m.content, E'\n') AS said FROM memories m
            WHERE m.tenant = p_tenant
                AND m.id = ANY (p_ids)
                AND m.thread IS NOT NULL
                AND m.role = 'user'
            GROUP BY m.context, m.thread
        ),
        copies AS MATERIALIZED (
            SELECT t.id, thread.said, x.fields #> '{packet,anchor}' AS anchor
            FROM threads thread
            JOIN turns t ON t.tenant = p_tenant AND t.context = thread.context AND t.thread = thread.thread
            JOIN turn_texts x ON x.tenant = p_tenant AND x.turn_id = t.id
        )
        SELECT c.id, array_agg(spaced_words(item.text)) AS words,
            -- A prompt may have cut the line short, so it is known by its start.
            array_agg(spaced_words(item.heading || ' ' || substring(item.text FROM '^\s*\S*'))) AS lines
        FROM copies c,
            LATERAL (
                SELECT 'Task', c.anchor ->> 'goal'
                UNION ALL
                SELECT 'Constraint', jsonb_array_elements_text(c.anchor -> 'constraints')
                UNION ALL
                SELECT 'Done when', jsonb_array_elements_text(c.anchor -> 'criteria')
            ) item (heading, text)
        WHERE item.text NOT IN ('', erased_mark())
            AND strpos(c.said, item.text) > 0
        GROUP BY c.id
        ORDER BY c.id
    LOOP
        v_turns := v_turns || v_copy.id;
        CONTINUE WHEN p_is_dry_run;
        SELECT 'simple', '{}', v_copy.words INTO v_words.language, v_words.terms, v_words.runs;
        SELECT 'simple', '{}', v_copy.lines INTO v_lines.language, v_lines.terms, v_lines.runs;
        v_texts := struck(texts_to_change(turn_by_id(p_tenant, v_copy.id)), v_lines);
        v_texts := jsonb_set(v_texts, '{packet}', (v_texts -> 'packet') || struck(
            jsonb_build_object('anchor', v_texts #> '{packet,anchor}', 'query', v_texts #> '{packet,query}'), v_words));
        PERFORM replace_texts(turn_by_id(p_tenant, v_copy.id), v_texts);
    END LOOP;
    RETURN v_turns;
END
$$;

-- Unless it is a dry run, the memories must come from locked_for_ageing.
CREATE FUNCTION comind_private.age_out(p_tenant text, p_ids uuid[], p_is_dry_run boolean, p_bars_sources boolean)
RETURNS comind.receipt
LANGUAGE plpgsql AS $$
DECLARE
    v_going uuid[] := with_retellings(p_tenant, p_ids);
    v_again rederivations[];
    v comind.receipt;
BEGIN
    v.at := clock_timestamp();
    v.dry_run := p_is_dry_run;
    v.erased := ARRAY(SELECT unnest(p_ids) ORDER BY 1);
    v.derived := ARRAY(SELECT unnest(v_going) EXCEPT SELECT unnest(p_ids) ORDER BY 1);
    v.stubs := still_cited(p_tenant, v_going);
    v_again := ARRAY(SELECT r FROM to_derive_again(p_tenant, v) r);
    v.requeued := ARRAY(SELECT DISTINCT r.erased_id FROM unnest(v_again) r ORDER BY 1);
    v.traces := turns_holding(p_tenant, v_going) || erase_from_past_anchors(p_tenant, p_ids, p_is_dry_run);
    v.traces := ARRAY(SELECT DISTINCT unnest(v.traces) ORDER BY 1);
    v.reasons := to_jsonb(ARRAY(
        SELECT jsonb_build_object('id', why.id, 'kind', why.kind, 'reason', why.reason, 'cause', NULL)
        FROM (
            SELECT unnest(v.erased), 'memory', 'aged'
            UNION ALL
            SELECT unnest(v.derived), 'memory', 'copy'
            UNION ALL
            SELECT unnest(v.traces), 'trace', 'copy') why (id, kind, reason)));
    v.goals := 0;
    v.identities := 0;
    v.keys := 0;
    v.sources := '{}';
    v.shared_sources := '{}';
    v.redacted := '{}';
    IF p_is_dry_run OR v_going = '{}' THEN
        RETURN v;
    END IF;

    PERFORM queue_rederivations(p_tenant, v_again);
    INSERT INTO tombstones (tenant, digest, erased_id)
    SELECT m.tenant, m.source_key, m.id FROM memories m
    WHERE p_bars_sources
        AND m.tenant = p_tenant
        AND m.id = ANY (p_ids)
        AND m.source_key IS NOT NULL
    UNION ALL
    SELECT p_tenant, aged_digest(id), id FROM unnest(v_going) id
    ON CONFLICT DO NOTHING;
    PERFORM erase_from_traces(p_tenant, v_going);
    PERFORM leave_stubs(p_tenant, v.stubs);
    PERFORM delete_memories(p_tenant, ARRAY(SELECT unnest(v_going) EXCEPT SELECT unnest(v.stubs)));
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.until_problem(p_until timestamptz, p_context text, p_reach text, p_has_scope boolean)
RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN p_until IS NULL THEN NULL
    WHEN p_has_scope IS NOT TRUE THEN 'until narrows a context, a thread or everything: name one of those with it'
    WHEN p_reach = 'shown' THEN 'until takes nothing newer, so it cannot go with the reach shown'
    ELSE coalesce(time_problem('until', p_until), blank_part_problem(p_context))
END;

-- One try at one batch of `forget` with `until`. The newest go first, so that no stub is made only to be deleted.
CREATE FUNCTION comind_private.forget_older(e comind_private.erasure, p_until timestamptz, p_limit integer)
RETURNS comind.receipt
LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[] := ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = e.tenant
            AND m.context >= e.context
            AND m.context < end_of_subtree(e.context)
            AND m.at < p_until
            AND coalesce(m.last_stated_at, m.at) < p_until
            AND is_in_scope(e, m.context, m.thread)
            AND NOT is_stub(m.content)
        ORDER BY m.context DESC, m.at DESC, m.id DESC
        LIMIT p_limit);
    v comind.receipt;
BEGIN
    IF NOT e.is_dry_run THEN
        PERFORM lock_tenant(e.tenant);
        IF cardinality(locked_for_ageing(e.tenant, v_ids)) < cardinality(v_ids) THEN
            RAISE lock_not_available;
        END IF;
    END IF;
    v := age_out(e.tenant, v_ids, p_is_dry_run => e.is_dry_run, p_bars_sources => true);
    v.is_complete := p_limit IS NULL OR cardinality(v_ids) < p_limit;
    RETURN v;
END
$$;
