-- What an erasure takes from traces. A quote of a memory needs nothing here: it goes dark when the memory goes.

CREATE FUNCTION comind_private.turns_holding(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT t.id FROM holders_of(p_tenant, p_ids) h
        JOIN turns t ON t.tenant = p_tenant AND t.id = h.turn_id
        WHERE NOT t.is_erased
        ORDER BY 1)
$$;

-- Erases the text of turns and keeps their figures. A paused turn fails, since it cannot resume without its text.
CREATE FUNCTION comind_private.erase_turn_texts(p_tenant text, p_turns uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM turn_texts x
    WHERE x.tenant = p_tenant
        AND x.turn_id = ANY (p_turns);
    DELETE FROM rejections r
    WHERE r.tenant = p_tenant
        AND r.turn_id = ANY (p_turns);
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

-- The trace's texts, locked, and converted if they still hold copies. NULL if it has none.
CREATE FUNCTION comind_private.texts_to_change(t comind_private.turns) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_texts jsonb;
BEGIN
    SELECT x.fields INTO v_texts FROM turn_texts x WHERE x.tenant = t.tenant AND x.turn_id = t.id FOR NO KEY UPDATE;
    IF FOUND AND NOT v_texts ? 'quotes' THEN
        RETURN stored_texts(t, v_texts);
    END IF;
    RETURN v_texts;
END
$$;

CREATE FUNCTION comind_private.replace_texts(t comind_private.turns, p_texts jsonb) RETURNS void
LANGUAGE sql AS $$
    UPDATE turn_texts x SET fields = p_texts
    WHERE x.tenant = t.tenant
        AND x.turn_id = t.id
        AND x.fields <> p_texts
$$;

-- Strikes each string that repeats the fingerprint, or with none every string, under the keys that hold free text.
CREATE FUNCTION comind_private.struck(p_value jsonb, f comind_private.fingerprint, p_key text DEFAULT NULL)
RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_free_text constant text[] := '{lines,reply,problem,error,reason,rejected,content,quote,key,query,goal,'
        'constraints,criteria,plan,progress}';
    -- The owner's terms bind a turn that is resumed, and the quotes hold no text.
    c_kept constant text[] := '{terms,quotes}';
BEGIN
    CASE jsonb_typeof(p_value)
        WHEN 'object' THEN
            RETURN (
                SELECT coalesce(jsonb_object_agg(
                    o.key, CASE WHEN o.key = ANY (c_kept) THEN o.value ELSE struck(o.value, f, o.key) END), '{}')
                FROM jsonb_each(p_value) o);
        WHEN 'array' THEN
            RETURN to_jsonb(ARRAY(
                SELECT struck(a.item, f, p_key) FROM jsonb_array_elements(p_value) WITH ORDINALITY a (item, place)
                ORDER BY a.place));
        WHEN 'string' THEN
            IF p_key = ANY (c_free_text) AND p_value <> '""' AND (f IS NULL OR repeats(p_value #>> '{}', f)) THEN
                RETURN to_jsonb(erased_mark());
            END IF;
        ELSE
            NULL;
    END CASE;
    RETURN p_value;
END
$$;

-- Strikes the raw replies of the model calls that had these roles. A judge's prompt is little but the answer.
CREATE FUNCTION comind_private.without_replies(p_texts jsonb, p_roles text[]) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT p_texts || jsonb_build_object('model_calls', ARRAY(
        SELECT CASE
            WHEN c.call ->> 'role' <> ALL (p_roles) THEN c.call
            WHEN c.call ->> 'role' = 'judge' THEN struck(c.call, NULL)
            ELSE struck(c.call - 'prompt', NULL) || jsonb_build_object('prompt', c.call -> 'prompt')
        END
        FROM jsonb_array_elements(nullif(p_texts -> 'model_calls', 'null')) WITH ORDINALITY c (call, place)
        ORDER BY c.place))
$$;

-- Takes tool calls' texts, and the lines that showed them to the model. A turn that has not ended needs those texts
-- to know which writes have run, so it loses all its text and cannot go on.
CREATE FUNCTION comind_private.erase_call_texts(t comind_private.turns, p_calls uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_steps fingerprint;
BEGIN
    IF t.response_id IS NULL THEN
        PERFORM erase_turn_texts(t.tenant, ARRAY[t.id]);
        RETURN;
    END IF;
    WITH erased AS (
        UPDATE tool_calls c SET texts = '{}'
        WHERE c.tenant = t.tenant
            AND c.turn_id = t.id
            AND c.id = ANY (p_calls)
        RETURNING c.place, c.tool
    )
    SELECT 'simple', '{}', coalesce(array_agg(spaced_words(concat('s', c.place, ' ', c.tool))), '{}')
    INTO v_steps.language, v_steps.terms, v_steps.runs
    FROM erased c;
    PERFORM replace_texts(t, struck(texts_to_change(t), v_steps));
END
$$;

-- Takes from one trace what it has of these memories, which it holds. They are about to go, or if p_redacted to lose
-- words.
CREATE FUNCTION comind_private.erase_copies(t comind_private.turns, p_ids uuid[], p_redacted uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_telling constant integer := 100;
    v_contents text[] := ARRAY(SELECT v.content FROM unnest(p_ids) held, versions_of(t.tenant, held) v);
    v_searches uuid[] := ARRAY(
        SELECT DISTINCT c.id FROM tool_calls c, unnest(v_contents) content
        WHERE c.tenant = t.tenant
            AND c.turn_id = t.id
            AND c.tool = 'search_memory'
            AND (strpos(c.texts ->> 'result', ': ' || left(quoted(content), c_telling)) > 0
                -- Of a long memory, a result has the passage that matched.
                OR cardinality(passage_ends(content)) > 1 AND EXISTS (
                    SELECT FROM string_to_table(c.texts ->> 'result', E'\n') line,
                        rtrim(substr(line, nullif(strpos(line, ': "'), 0) + 3, c_telling), '"') opening
                    WHERE opening <> ''
                        AND strpos(quoted(content), opening) > 0)));
    v_gone text[] := ARRAY(SELECT unnest(p_ids) EXCEPT SELECT unnest(p_redacted));
    v_texts jsonb;
    v_artifacts jsonb;
BEGIN
    IF v_searches <> '{}' THEN
        PERFORM erase_call_texts(t, v_searches);
    END IF;
    v_texts := texts_to_change(t);
    IF v_texts IS NULL THEN
        RETURN;
    END IF;

    -- A request to go on is recalled for by the text of the last messages.
    IF t.task_class = 'continuation' AND EXISTS (
        SELECT FROM unnest(v_contents) content, unnest(ARRAY[left(content, c_telling), right(content, c_telling)]) part
        WHERE strpos(v_texts #>> '{packet,query}', part) > 0
    ) THEN
        v_texts := jsonb_set(v_texts, '{packet,query}', to_jsonb(erased_mark()));
    END IF;

    v_artifacts := to_jsonb(ARRAY(
        SELECT CASE WHEN jsonb_path_query_array(a.artifact, '$.**.id') ?| v_gone
            THEN struck(a.artifact, NULL) ELSE a.artifact END
        FROM jsonb_array_elements(v_texts -> 'artifacts') WITH ORDINALITY a (artifact, place)
        ORDER BY a.place));
    IF v_artifacts <> v_texts -> 'artifacts' THEN
        v_texts := without_replies(v_texts, '{critic,summary}') || jsonb_build_object('artifacts', v_artifacts);
    END IF;

    -- The drafts of a reply, and what was said about it, go with it.
    IF EXISTS (SELECT FROM written_by(t.tenant, t.id) reply WHERE reply.id::text = ANY (v_gone)) THEN
        v_texts := without_replies(v_texts, '{answer,judge,critic}')
            || struck(jsonb_build_object('reason', v_texts -> 'reason', 'verdicts', v_texts -> 'verdicts'), NULL);
    END IF;
    PERFORM replace_texts(t, v_texts);
END
$$;
