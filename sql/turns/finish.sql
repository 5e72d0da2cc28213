CREATE FUNCTION comind_private.keep_thread_state(p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_anchor anchors;
    v_summary jsonb := jsonb_path_query_first(p_artifacts, '$[*] ? (@.type == "SUMMARY")');
BEGIN
    DELETE FROM anchors a
    WHERE a.tenant = p_turn.tenant
        AND a.context = p_turn.context
        AND a.thread = p_turn.thread;
    IF p_record ->> 'anchor' IS NOT NULL THEN
        v_anchor := jsonb_populate_record(v_anchor, (p_record -> 'anchor') || to_jsonb(p_turn));
        INSERT INTO anchors SELECT v_anchor.*;
    END IF;
    INSERT INTO compactions (tenant, context, thread, through_at, through_id, summary_id)
    SELECT p_turn.tenant, p_turn.context, p_turn.thread, thread_time(ROW(m.*)), m.id, (v_summary ->> 'id')::uuid
    FROM memories m
    WHERE m.tenant = p_turn.tenant
        AND m.id = (p_record -> 'summarised' ->> -1)::uuid
        AND v_summary IS NOT NULL
    ON CONFLICT ON CONSTRAINT compactions_pkey DO UPDATE
    SET through_at = excluded.through_at, through_id = excluded.through_id, summary_id = excluded.summary_id;
END
$$;

-- A resumed turn sends its earlier calls again.
CREATE FUNCTION comind_private.keep_model_calls(p_turn comind_private.turns, p_record jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO model_calls (
        tenant, turn_id, place, role, model, ok, prompt_tokens, completion_tokens, milliseconds, tokens)
    SELECT p_turn.tenant, p_turn.id, e.place, c.role, c.model, c.ok, c.prompt_tokens, c.completion_tokens,
        c.milliseconds, c.tokens
    FROM jsonb_array_elements(p_record -> 'model_calls') WITH ORDINALITY e (fields, place),
        jsonb_to_record(e.fields) c (
            role text, model text, ok boolean, prompt_tokens integer, completion_tokens integer, milliseconds float8,
            tokens integer)
    ON CONFLICT DO NOTHING;
END
$$;

-- A resumed turn's packet replaces that of its earlier run.
CREATE FUNCTION comind_private.keep_packet(p_turn comind_private.turns, p_record jsonb, p_shown uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_group uuid := CASE WHEN p_shown <> '{}' AND NOT p_turn.is_erased THEN join_group(p_turn, p_shown) END;
BEGIN
    IF p_turn.run > 1 THEN
        -- The prompts of the earlier run stay in the trace.
        INSERT INTO turn_memories AS h (tenant, turn_id, memory_id, was_shown, was_written)
        SELECT p_turn.tenant, p_turn.id, m.id, true, false FROM memories m
        WHERE m.tenant = p_turn.tenant
            AND m.id = ANY (ARRAY(SELECT e.memory_id FROM held_by_turn(p_turn.tenant, p_turn.id) e WHERE e.was_shown))
        ON CONFLICT ON CONSTRAINT turn_memories_pkey DO UPDATE SET was_shown = true WHERE NOT h.was_shown;
        PERFORM delete_candidates(p_turn.tenant, ARRAY[p_turn.id], p_keep_shown => false);
        DELETE FROM turn_sections s
        WHERE s.tenant = p_turn.tenant
            AND s.turn_id = p_turn.id;
    END IF;
    INSERT INTO turn_sections (tenant, turn_id, place, name, budget, tokens, is_cut)
    SELECT p_turn.tenant, p_turn.id, s.place, s.name, s.budget, s.tokens, s.is_cut
    FROM ROWS FROM (
        jsonb_to_recordset(p_record #> '{packet,sections}')
            AS (name text, budget integer, tokens integer, is_cut boolean)
    ) WITH ORDINALITY s (name, budget, tokens, is_cut, place);

    PERFORM pack_candidates(p_turn, p_record, v_group);
    -- A turn that calls a tool has held them in rows until now.
    DELETE FROM turn_memories h
    WHERE v_group IS NOT NULL
        AND h.tenant = p_turn.tenant
        AND h.turn_id = p_turn.id
        AND (h.memory_id = ANY (p_shown) AND h.memory_id <> p_turn.input_id AND NOT h.was_written) IS TRUE;
END
$$;

CREATE FUNCTION comind_private.keep_figures(p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM keep_model_calls(p_turn, p_record);

    INSERT INTO turn_artifacts (tenant, turn_id, place, type, memory_id, outcome)
    SELECT p_turn.tenant, p_turn.id, e.place, CASE WHEN a.type = ANY (artifact_types()) THEN a.type END, a.id, a.outcome
    FROM jsonb_array_elements(p_artifacts) WITH ORDINALITY e (fields, place),
        jsonb_to_record(e.fields) a (type text, id uuid, outcome text);
END
$$;

-- Stores verdicts and escalations. A resumed turn sends its earlier ones again, so only new rows are audited.
CREATE FUNCTION comind_private.keep_judgements(p_turn comind_private.turns, p_record jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_payload jsonb;
BEGIN
    FOR v_payload IN
        WITH new_verdicts AS (
            INSERT INTO verdicts (tenant, turn_id, place, round, "check", passed, code, model)
            SELECT p_turn.tenant, p_turn.id, e.place, v.round, v.check, v.passed, v.code, v.model
            FROM jsonb_array_elements(p_record -> 'verdicts') WITH ORDINALITY e (fields, place),
                jsonb_to_record(e.fields) v (round integer, "check" text, passed boolean, code text, model text)
            ON CONFLICT DO NOTHING RETURNING *
        )
        SELECT jsonb_build_object('round', a.round, 'model', min(a.model), 'verdicts', jsonb_agg(
            jsonb_build_object('check', a.check, 'passed', a.passed, 'code', a.code) ORDER BY a.place))
        FROM new_verdicts a GROUP BY a.round ORDER BY a.round
    LOOP
        PERFORM audit(p_turn.tenant, 'verify', p_turn.id, v_payload);
    END LOOP;
    FOR v_payload IN
        INSERT INTO escalations (tenant, turn_id, place, role, from_model, to_model, reason)
        SELECT p_turn.tenant, p_turn.id, e.place, x.role, x.from_model, x.to_model, x.reason
        FROM jsonb_array_elements(p_record -> 'escalations') WITH ORDINALITY e (fields, place),
            jsonb_to_record(e.fields) x (role text, from_model text, to_model text, reason text)
        ON CONFLICT DO NOTHING RETURNING to_jsonb(escalations) - '{tenant,turn_id,place}'::text[]
    LOOP
        PERFORM audit(p_turn.tenant, 'escalate', p_turn.id, v_payload);
    END LOOP;
END
$$;

-- Stores the trace's text, and for erasure the memories that it holds besides its candidates.
-- A summary is not marked as written by the turn, because it is made from its sources alone.
CREATE FUNCTION comind_private.keep_texts(
    p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb, p_anchor uuid, p_read uuid[]
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_memories (tenant, turn_id, memory_id, was_shown, was_written)
    SELECT p_turn.tenant, p_turn.id, part.id, bool_or(part.was_shown), bool_or(part.was_written)
    FROM (
        SELECT p_anchor, true, false
        UNION ALL
        SELECT unnest(p_read), false, false
        UNION ALL
        SELECT p_turn.response_id, true, true
        UNION ALL
        SELECT a.id, false, a.outcome = 'created' AND a.type <> 'SUMMARY'
        FROM jsonb_to_recordset(p_artifacts) a (id uuid, type text, outcome text)
    ) part (id, was_shown, was_written)
    WHERE part.id IS NOT NULL
    GROUP BY part.id
    ON CONFLICT DO NOTHING;
    PERFORM put_texts(p_turn, stored_texts(p_turn, jsonb_build_object(
        'error', p_record -> 'error', 'reason', p_record -> 'reason', 'artifacts', p_artifacts,
        'model_calls', p_record -> 'model_calls', 'verdicts', coalesce(p_record -> 'verdicts', '[]'),
        'packet', (p_record -> 'packet') - '{sections,candidates}'::text[])));
    PERFORM erase_lost_lens(p_turn, p_record #> '{packet,lens}');
END
$$;

-- Whether the prompt held words that have been erased although their memory stays: those of an anchor, or those that a
-- message has lost to the erasure of its fact. Such a message has been edited, and has no version that holds them.
CREATE FUNCTION comind_private.showed_erased_words(p_turn comind_private.turns, p_record jsonb, p_read uuid[])
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN erased_as(p_turn.tenant, anchor_digest((p_record #>> '{packet,anchor,response_id}')::uuid)) IS NOT NULL
        OR EXISTS (
            SELECT
            FROM jsonb_path_query(p_record, '$.packet.candidates[*] ? (@.label != null)') shown
            JOIN memories m ON m.tenant = p_turn.tenant AND m.id = (shown #>> '{memory,id}')::uuid
            WHERE m.edited_at IS NOT NULL
                AND is_redacted(ROW(m.*))
                AND EXISTS (
                    SELECT FROM string_to_table(p_record #>> '{packet,messages,1,content}', E'\n') line
                    WHERE starts_with(line, '[' || (shown ->> 'label') || '] ')
                        AND quote_of(p_turn.tenant, line, ARRAY[m.id]) IS NULL))
        OR EXISTS (
            SELECT FROM memories m
            WHERE m.tenant = p_turn.tenant
                AND m.id = ANY (p_read)
                AND m.edited_at > p_turn.started_at
                AND is_redacted(ROW(m.*)));
END
$$;

CREATE FUNCTION comind_private.hold_lens(p_turn comind_private.turns) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_contexts text[] := lineage(p_turn.context);
BEGIN
    PERFORM FROM goals g WHERE g.tenant = p_turn.tenant AND g.context = ANY (v_contexts) FOR KEY SHARE;
    PERFORM FROM identities i WHERE i.tenant = p_turn.tenant AND i.context = ANY (v_contexts) FOR KEY SHARE;
END
$$;

-- A snapshot that is older than an erasure still shows the lens and the anchor that it took. Locking them then fails.
CREATE FUNCTION comind_private.hold_standing(p_turn comind_private.turns) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hold_lens(p_turn);
    PERFORM FROM anchors a
    WHERE a.tenant = p_turn.tenant
        AND a.context = p_turn.context
        AND a.thread = p_turn.thread
    FOR SHARE;
END
$$;

-- A confined turn's record, without the candidates that it may not see. What it inherits it may cite, but it leaves no
-- use on that, which would change how it ranks for others.
CREATE FUNCTION comind_private.confined_record(p_tenant text, p_within text, p_record jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    p_record := jsonb_set(p_record, '{packet,candidates}', to_jsonb(ARRAY(
        SELECT candidate FROM jsonb_array_elements(p_record #> '{packet,candidates}') candidate
        WHERE NOT is_hidden(p_tenant, p_within, 'memory', (candidate #>> '{memory,id}')::uuid))));
    RETURN p_record || jsonb_build_object('reinforcements', ARRAY(
        SELECT CASE
            WHEN can_change(p_within, context_of(p_tenant, 'memory', (used ->> 'id')::uuid)) THEN used
            ELSE used - 'strength'
        END
        FROM jsonb_array_elements(p_record -> 'reinforcements') used));
END
$$;

CREATE FUNCTION comind.finish_turn(
    tenant text, id uuid, run integer, record jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL,
    within text DEFAULT NULL
) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_record jsonb := given(record);
    v turns := locked_turn(tenant, unless_hidden(tenant, within, 'turn', id));
    v_labelled uuid[] := ARRAY(
        SELECT DISTINCT (shown #>> '{}')::uuid
        FROM jsonb_path_query(record, '$.packet.candidates[*] ? (@.label != null).memory.id') shown);
    v_anchor uuid := record #>> '{packet,anchor,response_id}';
    v_shown uuid[] := array_remove(v_labelled || v_anchor, NULL);
    v_read uuid[] := ARRAY(SELECT jsonb_array_elements_text(record -> 'summarised')::uuid);
    v_status text := coalesce(v_record ->> 'status', 'completed');
    v_artifacts jsonb := '[]';
    v_artifact jsonb;
    v_trace json;
BEGIN
    PERFORM refuse(choice_problem('status', v_status, '{completed,partial,blocked,failed,paused}'));
    IF v.status = 'running' AND v.run = run THEN
        PERFORM hold_standing(v) WHERE NOT sees_latest_commits();
        -- What the model wrote may repeat a memory that was erased while it worked.
        v.is_erased := v.is_erased OR any_forgotten(tenant, v_shown || v_read || v.input_id);
        IF within IS NOT NULL THEN
            v.is_erased := v.is_erased OR any_unreadable(tenant, within, v_shown || v_read);
            v_record := confined_record(tenant, within, v_record);
        END IF;
        v.is_erased := v.is_erased OR showed_erased_words(v, v_record, v_read);
        v.status := CASE
            WHEN NOT v.is_erased AND (v_record ? 'response') <> (v_status = 'paused') THEN v_status
            ELSE 'failed'
        END;

        IF v_record ? 'response' AND NOT v.is_erased THEN
            SELECT r.id INTO v.response_id
            FROM comind.remember_many(
                tenant,
                jsonb_build_array(
                    (v_record -> 'response')
                        || jsonb_build_object('context', v.context, 'thread', v.thread, 'scratch', v.branch_id)),
                model => model,
                vectors => vectors) r;
            UPDATE memories m SET doubt = v_record ->> 'doubt'
            WHERE v_record ? 'doubt'
                AND m.tenant = v.tenant
                AND m.id = v.response_id;
            FOR v_artifact IN SELECT jsonb_array_elements(v_record -> 'artifacts') LOOP
                v_artifacts := v_artifacts
                    || keep_artifact(v, v_artifact, p_earlier => v_artifacts, p_model => model, p_vectors => vectors);
            END LOOP;
            IF v_record ? 'importance' THEN
                PERFORM comind.update(tenant, v.input_id, jsonb_build_object('importance', v_record -> 'importance'));
            END IF;
            PERFORM comind.reinforce(tenant, array_agg(r.id), r.strength)
            FROM jsonb_to_recordset(v_record -> 'reinforcements') r (id uuid, strength float8)
            WHERE r.strength IS NOT NULL
            GROUP BY r.strength;
            PERFORM count_successes(v);
            IF v.branch_id IS NULL THEN
                INSERT INTO unlearnt (tenant, turn_id)
                SELECT tenant, id
                WHERE EXISTS (
                    SELECT FROM tool_calls c
                    WHERE c.tenant = v.tenant
                        AND c.turn_id = v.id
                        AND c.attempts > 0)
                ON CONFLICT DO NOTHING;
                IF v_record -> 'is_critic_deferred' = 'true' THEN
                    PERFORM queue_messages(tenant, ARRAY[memory_by_id(tenant, v.input_id)]);
                ELSE
                    PERFORM unqueue_message(tenant, v.response_id);
                END IF;
            END IF;
            IF v.thread IS NOT NULL AND v.branch_id IS NULL THEN
                PERFORM keep_thread_state(v, p_record => v_record, p_artifacts => v_artifacts);
            END IF;
        END IF;

        v.finished_at := clock_timestamp();
        UPDATE turns t
        SET status = v.status,
            response_id = v.response_id,
            is_erased = v.is_erased,
            finished_at = v.finished_at,
            model = v_record ->> 'model',
            lease_until = NULL,
            task_class = v_record #>> '{packet,task,task_class}',
            prompt_tokens = (v_record #>> '{packet,tokens}')::integer
        WHERE t.tenant = v.tenant
            AND t.id = v.id;
        PERFORM spend(v, v_record -> 'spent');
        PERFORM close_calls(tenant, ARRAY[id], p_is_over => v.response_id IS NOT NULL OR v.is_erased);
        PERFORM settle_side_run(v, side_run) FROM jsonb_array_elements(v_record -> 'side_runs') side_run;
        PERFORM keep_packet(v, v_record, p_shown => v_labelled);
        PERFORM keep_figures(v, p_record => v_record, p_artifacts => v_artifacts);
        PERFORM keep_judgements(v, v_record);
        PERFORM keep_measures(v, v_record);
        PERFORM keep_model_uses(v, v_record);
        PERFORM audit(tenant, 'finish_turn', id, jsonb_build_object('status', v.status));
        IF v.is_erased THEN
            PERFORM erase_turn_texts(tenant, ARRAY[id]);
        ELSE
            PERFORM keep_texts(
                v, p_record => v_record, p_artifacts => v_artifacts, p_anchor => v_anchor, p_read => v_read);
            PERFORM keep_rejections(v, v_artifacts, p_messages => ARRAY[v.input_id, v.response_id]);
            -- A memory that aged out meanwhile does not cost the turn its reply, but the trace would hold its text.
            PERFORM erase_turn_texts(tenant, ARRAY[id]) WHERE any_aged(tenant, v_shown || v_read);
        END IF;
    ELSIF v.run IS DISTINCT FROM run THEN
        -- The turn has been erased or taken over, and this run's calls have been paid for all the same.
        PERFORM count_model_call(
            tenant, coalesce(v.context, ''), 'turn', e.call, p_turn => id, p_run => run, p_place => e.place)
        FROM jsonb_array_elements(v_record -> 'model_calls') WITH ORDINALITY e (call, place)
        WHERE e.place > coalesce((v_record ->> 'earlier_calls')::integer, 0);
    ELSIF (v_record #>> '{spent,tokens}')::bigint > (v.spent).tokens THEN
        -- So have those of a turn that was given up for dead.
        PERFORM spend(v, v_record -> 'spent'), keep_model_calls(v, v_record);
    END IF;
    v_trace := CASE WHEN v.id IS NOT NULL THEN trace_of(turn_by_id(tenant, id)) END;
    PERFORM leave_tenant(v_outer);
    RETURN v_trace;
END
$$;
COMMENT ON FUNCTION comind.finish_turn IS
    'Stores all of a turn''s results and its trace, frees the thread, and returns the trace. '
    'With the status `paused` it stores only the trace. '
    'It stores no result if the turn has lost its lease, or showed a memory that has been erased since.';
