-- A model may replace a keyed conclusion only by one about the same subject and the same matter.
CREATE FUNCTION comind_private.replacement_problem(p_turn comind_private.turns, p_key text, p_content text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_tells_of_change constant text := '\m(moved|relocated|switched|changed|left|joined|quit|instead|no longer)\M';
    v_language regconfig := (settings_of(p_turn.tenant)).language;
    v_old memories := (
        SELECT m FROM memories m
        WHERE m.tenant = p_turn.tenant AND m.context = p_turn.context AND m.fact_key = p_key AND m.valid_until IS NULL AND m.scratch IS NULL);
    v_known integer[];
    v_words integer[];
    v_subject integer[];
    v_names integer[];
BEGIN
    IF v_old.id IS NULL OR v_old.claim = claim(v_old.type, p_content) THEN
        RETURN NULL;
    ELSIF v_old.tier = 'canonical' THEN
        RETURN 'its key belongs to a canonical conclusion, which only the owner can replace';
    END IF;
    v_known := v_old.terms || ARRAY(SELECT t.term FROM terms(p_key, v_language) t);
    v_words := ARRAY(
        SELECT hashtext(l.lexeme COLLATE "C") FROM unnest(to_tsvector(v_language, bare_words(fold(p_content)))) l ORDER BY l.positions[1]);
    -- The first word stands for the subject, or with "Ann's sister" the first two.
    v_subject := v_words[:1 + (p_content COLLATE "C" ~ '^(The )?\S+[''’]s ')::integer];
    v_names := ARRAY(
        SELECT t.term FROM regexp_matches(v_old.content COLLATE "C", ' [A-Z]\S+', 'g') name, terms(name[1], v_language) t);
    IF v_subject <@ v_known AND (
        -- Something in common beyond the subject and the old value: "lives", and not "Ann" or "Oslo".
        EXISTS (SELECT FROM terms(p_content, v_language) t WHERE t.term = ANY (v_known) AND t.term <> ALL (v_words[:1] || v_names))
        OR greatest(cardinality(v_words), cardinality(v_old.terms)) <= 2
        OR p_content COLLATE "C" ~* c_tells_of_change
    ) THEN
        RETURN NULL;
    END IF;
    RETURN 'its key belongs to a conclusion about something else, which it cannot replace';
END
$$;

-- Stores a proposal that has passed the critic's checks, and returns it with its id or its rejection.
CREATE FUNCTION comind_private.keep_artifact(p_turn comind_private.turns, p_artifact jsonb, p_model text, p_vectors jsonb)
RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_kept comind.remembered;
    v_evidence jsonb;
BEGIN
    -- The response had no id when it was cited.
    SELECT p_artifact || jsonb_build_object('evidence', coalesce(jsonb_agg(
        CASE e ->> 'id' WHEN 'response' THEN e || jsonb_build_object('id', p_turn.response_id) ELSE e END), '[]'))
    INTO p_artifact FROM jsonb_array_elements(p_artifact -> 'evidence') e;
    IF p_artifact ->> 'rejected' IS NOT NULL THEN
        RETURN p_artifact;
    END IF;
    v_evidence := (SELECT jsonb_object_agg(e ->> 'id', e - 'id') FROM jsonb_array_elements(p_artifact -> 'evidence') e);
    BEGIN
        PERFORM refuse(replacement_problem(p_turn, p_artifact ->> 'key', p_artifact ->> 'content'));
        SELECT * INTO v_kept FROM comind.conclude(
            p_turn.tenant, p_artifact ->> 'type', p_artifact ->> 'content', ARRAY(SELECT jsonb_object_keys(v_evidence)::uuid),
            context => p_turn.context, key => p_artifact ->> 'key', confidence => (p_artifact ->> 'confidence')::float8,
            attribution => p_artifact ->> 'attribution', evidence => v_evidence,
            goals => (SELECT coalesce(jsonb_object_agg(goal, '{}'::jsonb), '{}') FROM jsonb_array_elements_text(p_artifact -> 'goals') goal),
            skip_erased => true, model => p_model, vectors => p_vectors);
        PERFORM refuse(CASE v_kept.outcome WHEN 'erased' THEN 'the owner has forgotten a conclusion from one of its sources' END);
    EXCEPTION WHEN SQLSTATE 'CM001' OR SQLSTATE 'CM002' THEN
        RETURN p_artifact || jsonb_build_object('rejected', SQLERRM);
    END;
    RETURN p_artifact || jsonb_build_object('id', v_kept.id, 'outcome', v_kept.outcome);
END
$$;

CREATE FUNCTION comind_private.keep_thread_state(p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_anchor anchors;
    v_summary jsonb := jsonb_path_query_first(p_artifacts, '$[*] ? (@.type == "SUMMARY")');
BEGIN
    DELETE FROM anchors a WHERE a.tenant = p_turn.tenant AND a.context = p_turn.context AND a.thread = p_turn.thread;
    IF p_record ->> 'anchor' IS NOT NULL THEN
        v_anchor := jsonb_populate_record(v_anchor, (p_record -> 'anchor') || to_jsonb(p_turn));
        INSERT INTO anchors SELECT v_anchor.*;
    END IF;
    INSERT INTO compactions
    SELECT p_turn.tenant, p_turn.context, p_turn.thread, m.at, m.id, (v_summary ->> 'id')::uuid
    FROM memories m WHERE m.tenant = p_turn.tenant AND m.id = (p_record -> 'summarised' ->> -1)::uuid AND v_summary IS NOT NULL
    ON CONFLICT ON CONSTRAINT compactions_pkey DO UPDATE
    SET through_at = excluded.through_at, through_id = excluded.through_id, summary_id = excluded.summary_id;
END
$$;

CREATE FUNCTION comind_private.keep_figures(p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_sections
    SELECT p_turn.tenant, p_turn.id, s.place, s.name, s.budget, s.tokens, s.is_cut
    FROM ROWS FROM (jsonb_to_recordset(p_record #> '{packet,sections}') AS (name text, budget integer, tokens integer, is_cut boolean))
        WITH ORDINALITY s (name, budget, tokens, is_cut, place);
    INSERT INTO turn_candidates
    SELECT p_turn.tenant, p_turn.id, e.place, m.id, c.section, c.label, c.tokens, c.is_cut, c.dropped, m.score, m.signals,
        m.outdated, coalesce(r.is_cited, false), CASE WHEN p_turn.status = 'completed' THEN r.strength END
    FROM jsonb_array_elements(p_record #> '{packet,candidates}') WITH ORDINALITY e (fields, place)
    CROSS JOIN jsonb_to_record(e.fields) c (section text, label text, tokens integer, is_cut boolean, dropped text, memory jsonb)
    CROSS JOIN jsonb_to_record(c.memory) m (id uuid, score float8, signals jsonb, outdated boolean)
    LEFT JOIN jsonb_to_recordset(p_record -> 'reinforcements') r (id uuid, strength float8, is_cited boolean)
        ON r.id = m.id AND c.label IS NOT NULL;
    INSERT INTO model_calls
    SELECT p_turn.tenant, p_turn.id, e.place, c.*
    FROM jsonb_array_elements(p_record -> 'model_calls') WITH ORDINALITY e (fields, place),
        jsonb_to_record(e.fields) c (role text, model text, ok boolean, prompt_tokens integer, completion_tokens integer, milliseconds float8);
    INSERT INTO turn_artifacts
    SELECT p_turn.tenant, p_turn.id, e.place, CASE WHEN a.type = ANY (artifact_types()) THEN a.type END, a.id, a.outcome
    FROM jsonb_array_elements(p_artifacts) WITH ORDINALITY e (fields, place), jsonb_to_record(e.fields) a (type text, id uuid, outcome text);
END
$$;

-- A summary is written from its sources alone, so it does not depend on the rest of the turn.
CREATE FUNCTION comind_private.keep_texts(p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb, p_shown uuid[], p_read uuid[])
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_texts VALUES (p_turn.tenant, p_turn.id, jsonb_build_object(
        'error', p_record -> 'error', 'artifacts', p_artifacts, 'model_calls', p_record -> 'model_calls',
        'packet', (p_record -> 'packet') - '{sections,candidates}'::text[]));
    INSERT INTO turn_memories
    SELECT p_turn.tenant, p_turn.id, part.id, bool_or(part.was_shown), bool_or(part.was_written)
    FROM (
        SELECT unnest(p_shown), true, false
        UNION ALL SELECT unnest(p_read), false, false
        UNION ALL SELECT p_turn.response_id, true, true
        UNION ALL SELECT a.id, false, a.outcome = 'created' AND a.type <> 'SUMMARY'
        FROM jsonb_to_recordset(p_artifacts) a (id uuid, type text, outcome text)
    ) part (id, was_shown, was_written)
    WHERE part.id IS NOT NULL
    GROUP BY part.id
    ON CONFLICT DO NOTHING;
END
$$;

CREATE FUNCTION comind.finish_turn(tenant text, id uuid, record jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL)
RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_record jsonb := given(record);
    v turns;
    v_shown uuid[] := ARRAY(
        SELECT (shown #>> '{}')::uuid FROM jsonb_path_query(record, '$.packet.candidates[*] ? (@.label != null).memory.id') shown
        UNION SELECT (record #>> '{packet,anchor,response_id}')::uuid WHERE record #>> '{packet,anchor,response_id}' IS NOT NULL);
    v_read uuid[] := ARRAY(SELECT jsonb_array_elements_text(record -> 'summarised')::uuid);
    v_artifacts jsonb := '[]';
    v_artifact jsonb;
    v_trace jsonb;
BEGIN
    PERFORM lock_tenant(tenant);
    SELECT * INTO v FROM turns t WHERE t.tenant = finish_turn.tenant AND t.id = finish_turn.id FOR NO KEY UPDATE;
    IF v.status = 'running' THEN
        -- What the model wrote may repeat a memory that was erased while it worked.
        v.is_erased := EXISTS (
            SELECT FROM unnest(v_shown || v_read || v.input_id) needed
            WHERE NOT EXISTS (SELECT FROM memories m WHERE m.tenant = v.tenant AND m.id = needed OFFSET 0));
        v.status := CASE WHEN v_record ? 'response' AND NOT v.is_erased THEN 'completed' ELSE 'failed' END;

        IF v.status = 'completed' THEN
            SELECT r.id INTO v.response_id FROM comind.remember_many(tenant, jsonb_build_array(
                (v_record -> 'response') || jsonb_build_object('context', v.context, 'thread', v.thread)), model, vectors) r;
            FOR v_artifact IN SELECT jsonb_array_elements(v_record -> 'artifacts') LOOP
                v_artifacts := v_artifacts || keep_artifact(v, v_artifact, model, vectors);
            END LOOP;
            IF v_record ? 'importance' THEN
                PERFORM comind.update(tenant, v.input_id, jsonb_build_object('importance', v_record -> 'importance'));
            END IF;
            PERFORM comind.reinforce(tenant, array_agg(r.id), r.strength)
            FROM jsonb_to_recordset(v_record -> 'reinforcements') r (id uuid, strength float8) GROUP BY r.strength;
            IF v.thread IS NOT NULL THEN
                PERFORM keep_thread_state(v, v_record, v_artifacts);
            END IF;
        END IF;

        v.finished_at := clock_timestamp();
        UPDATE turns t
        SET status = v.status, response_id = v.response_id, is_erased = v.is_erased, finished_at = v.finished_at,
            lease_until = NULL, task_class = v_record #>> '{packet,task,task_class}', prompt_tokens = (v_record #>> '{packet,tokens}')::integer
        WHERE t.tenant = v.tenant AND t.id = v.id;
        PERFORM keep_figures(v, v_record, v_artifacts), audit(tenant, 'finish_turn', id, jsonb_build_object('status', v.status));
        IF NOT v.is_erased THEN
            PERFORM keep_texts(v, v_record, v_artifacts, v_shown, v_read);
        END IF;
    END IF;
    v_trace := CASE WHEN v.id IS NOT NULL THEN comind.trace(tenant, id) END;
    PERFORM leave_tenant(v_outer);
    RETURN v_trace;
END
$$;
COMMENT ON FUNCTION comind.finish_turn IS 'Stores all of a turn''s results and its trace, frees the thread, and returns the trace. It stores no result if the turn has lost its lease, or showed a memory that has been erased since.';
