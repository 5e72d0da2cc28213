-- A trace shows what the model saw without holding a copy of it. A stored message is {role, lines}, and a line is
--   a string, which is the line itself;
--   a number, which is its place in the trace's `quotes`, each of which refers to a span of a memory; or
--   {"part": id}, for text that many turns share: instructions, tools, the lens and its goals.
-- A trace from revision 0001 has no `quotes`, and holds its prompts whole. It is converted when an erasure reaches it.

CREATE FUNCTION comind_private.erased_mark() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '[erased]';

-- A pattern for what stands in a prompt where text was cut, or a secret masked.
CREATE FUNCTION comind_private.cut_notices() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN ' \[… \d+ characters cut …\] |\[secret masked\]';

-- As a prompt quotes text: a JSON string, in which every kind of line break is escaped.
CREATE FUNCTION comind_private.quoted(p_text text) RETURNS text
LANGUAGE sql STABLE
RETURN replace(replace(replace(to_json(p_text)::text, chr(133), '\u0085'), chr(8232), '\u2028'), chr(8233), '\u2029');

-- What a prompt can show of a memory, in each of its versions. The current one comes first.
CREATE FUNCTION comind_private.versions_of(p_tenant text, p_id uuid)
RETURNS TABLE (version integer, content text, speaker text, role text, key text)
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT m.version, m.content, m.speaker, m.role, m.fact_key FROM memories m
    WHERE m.tenant = p_tenant
        AND m.id = p_id
    UNION ALL
    SELECT v.version, v.fields ->> 'content', v.fields ->> 'speaker', v.fields ->> 'role', v.fields ->> 'key'
    FROM memory_versions v
    WHERE v.tenant = p_tenant
        AND v.memory_id = p_id
$$;

-- The text as spans of the content, each [start, length], between the notices that stand for cuts and masked secrets.
-- NULL if the content does not hold it.
CREATE FUNCTION comind_private.spans_of(p_text text, p_content text) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_notice constant text := cut_notices();
    v_start integer := strpos(p_content, p_text);
    v_spans jsonb := '[]';
    v_piece record;
BEGIN
    IF v_start > 0 THEN
        RETURN jsonb_build_array(ARRAY[v_start, length(p_text)]);
    END IF;
    FOR v_piece IN
        SELECT * FROM ROWS FROM (
            regexp_split_to_table(p_text COLLATE "C", c_notice), regexp_matches(p_text COLLATE "C", c_notice, 'g')
        ) piece (text, notice)
    LOOP
        v_start := strpos(p_content, v_piece.text);
        IF v_start = 0 THEN
            RETURN NULL;
        END IF;
        v_spans := v_spans || jsonb_build_array(ARRAY[v_start, length(v_piece.text)]);
        v_spans := v_spans || coalesce(to_jsonb(v_piece.notice), '[]');
    END LOOP;
    RETURN v_spans;
END
$$;

-- A line such as `[m1] 2024-05-08 said by "Ann" (user): "I moved"`, as [head, id, version, spans] of the first of the
-- memories that holds its text. In the head, the characters 1, 2 and 3 stand for the speaker, the role and the key.
CREATE FUNCTION comind_private.quote_of(p_tenant text, p_line text, p_ids uuid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_head text := split_part(p_line, ': "', 1);
    v_quoted text := substr(p_line, length(v_head) + 3);
    v_text text;
    v_id uuid;
    v_shown record;
BEGIN
    IF NOT pg_input_is_valid(v_quoted, 'jsonb') THEN
        RETURN NULL;
    END IF;
    v_text := v_quoted::jsonb #>> '{}';
    IF quoted(v_text) <> v_quoted THEN
        RETURN NULL;
    END IF;
    FOREACH v_id IN ARRAY p_ids LOOP
        SELECT v.version, v.speaker, v.role, v.key, spans INTO v_shown
        FROM versions_of(p_tenant, v_id) v, spans_of(v_text, v.content) spans
        WHERE spans IS NOT NULL
        LIMIT 1;
        IF FOUND THEN
            v_head := replace(v_head, coalesce(quoted(v_shown.speaker), ''), chr(1));
            v_head := replace(v_head, coalesce(quoted(v_shown.role), ''), chr(2));
            v_head := replace(v_head, coalesce(quoted(v_shown.key), ''), chr(3));
            RETURN jsonb_build_array(v_head, v_id, v_shown.version, v_shown.spans);
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

-- The lines that the quotes stand for. One whose memory has gone says so.
CREATE FUNCTION comind_private.quoted_lines(p_turn comind_private.turns, p_quotes jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_labelled jsonb := labelled_memories(p_turn);
BEGIN
    RETURN ARRAY(
        SELECT coalesce(
            (SELECT replace(replace(replace(q.quote ->> 0,
                    chr(1), coalesce(quoted(v.speaker), '')),
                    chr(2), coalesce(quoted(v.role), '')),
                    chr(3), coalesce(quoted(v.key), ''))
                || ': ' || quoted((
                    SELECT string_agg(
                        CASE jsonb_typeof(s.span)
                            WHEN 'array' THEN substr(v.content, (s.span ->> 0)::integer, (s.span ->> 1)::integer)
                            ELSE s.span #>> '{}'
                        END,
                        '' ORDER BY s.place)
                    FROM jsonb_array_elements(q.quote -> 3) WITH ORDINALITY s (span, place)))
            FROM versions_of(p_turn.tenant, memory.id) v
            WHERE v.version = (q.quote ->> 2)::integer
            LIMIT 1),
            label || ' ' || erased_mark())
        FROM jsonb_array_elements(p_quotes) WITH ORDINALITY q (quote, place),
            split_part(q.quote ->> 0, ' ', 1) label,
            LATERAL (SELECT coalesce(q.quote ->> 1, v_labelled ->> label)::uuid OFFSET 0) memory (id)
        ORDER BY q.place);
END
$$;

-- Two turns that store a part at once make two rows of it, so that neither waits for the other.
CREATE FUNCTION comind_private.shared_part(p_turn comind_private.turns, p_kind text, p_text text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_digest uuid := digest(p_kind, p_text);
    v_id uuid;
BEGIN
    SELECT p.id INTO v_id FROM prompt_parts p
    WHERE p.tenant = p_turn.tenant
        AND p.context = p_turn.context
        AND p.digest = v_digest
    LIMIT 1;
    IF NOT FOUND THEN
        v_id := ordered_id(clock_timestamp());
        INSERT INTO prompt_parts (tenant, id, context, digest, kind, text)
        VALUES (p_turn.tenant, v_id, p_turn.context, v_digest, p_kind, p_text);
    END IF;
    RETURN jsonb_build_object('part', v_id);
END
$$;

CREATE FUNCTION comind_private.part_text(p_tenant text, p_part jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT p.text FROM prompt_parts p WHERE p.tenant = p_tenant AND p.id = (p_part ->> 'part')::uuid);
END
$$;

-- p_quoted are the lines that the trace's quotes stand for.
CREATE FUNCTION comind_private.stored_prompt(p_turn comind_private.turns, p_prompt jsonb, p_quoted text[]) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    -- A turn's own criteria end its system message.
    c_own constant text := E'\nDone when: ';
    v_message record;
    v_shared text;
    v_lines jsonb;
    v_stored jsonb := '[]';
BEGIN
    FOR v_message IN SELECT * FROM jsonb_to_recordset(p_prompt) m (role text, content text) LOOP
        IF v_message.role = 'system' THEN
            v_shared := split_part(v_message.content, c_own, 1);
            v_lines := shared_part(p_turn, p_kind => 'prompt', p_text => v_shared)
                || to_jsonb(string_to_array(substr(v_message.content, length(v_shared) + 2), E'\n'));
        ELSE
            SELECT coalesce(jsonb_agg(
                CASE
                    WHEN quote IS NOT NULL THEN to_jsonb(quote)
                    WHEN l.line COLLATE "C" ~ '^\[g\d+\] "'
                        THEN shared_part(p_turn, p_kind => 'prompt', p_text => l.line)
                    ELSE to_jsonb(l.line)
                END
                ORDER BY l.place), '[]')
            INTO v_lines
            FROM string_to_table(v_message.content, E'\n') WITH ORDINALITY l (line, place),
                array_position(p_quoted, l.line) quote;
        END IF;
        v_stored := v_stored || jsonb_build_object('role', v_message.role, 'lines', v_lines);
    END LOOP;
    RETURN v_stored;
END
$$;

CREATE FUNCTION comind_private.whole_prompt(p_tenant text, p_stored jsonb, p_quoted text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN to_jsonb(ARRAY(
        SELECT jsonb_build_object('role', m.message -> 'role', 'content', (
            SELECT coalesce(string_agg(
                CASE jsonb_typeof(l.line)
                    WHEN 'number' THEN p_quoted[l.line::integer]
                    WHEN 'object' THEN coalesce(part_text(p_tenant, l.line), erased_mark())
                    ELSE l.line #>> '{}'
                END,
                E'\n' ORDER BY l.place), '')
            FROM jsonb_array_elements(m.message -> 'lines') WITH ORDINALITY l (line, place)))
        FROM jsonb_array_elements(p_stored) WITH ORDINALITY m (message, place)
        ORDER BY m.place));
END
$$;

-- A trace's texts, with references in place of copies. Its candidates and its turn_memories must be there.
CREATE FUNCTION comind_private.stored_texts(p_turn comind_private.turns, p_texts jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_held uuid[] := ARRAY(SELECT h.memory_id FROM held_by_turn(p_turn.tenant, p_turn.id) h);
    v_labelled jsonb := labelled_memories(p_turn);
    v_guesses jsonb := jsonb_build_object('[u]', p_turn.input_id, '[a]', p_turn.response_id) || v_labelled;
    v_quoted text[];
    v_quotes jsonb;
BEGIN
    WITH memory_lines AS (
        SELECT DISTINCT line COLLATE "C" AS line
        FROM jsonb_array_elements(
                jsonb_path_query_array(p_texts, '$.packet.messages[*].content')
                    || jsonb_path_query_array(p_texts, '$.model_calls[*].prompt[*].content')) content,
            string_to_table(content #>> '{}', E'\n') line
        WHERE line COLLATE "C" ~ '^\[\w+\] \d'
    )
    -- The label is only the first guess: a summary's prompt, and an earlier run's, number their memories anew.
    -- Where it names the right candidate, the quote leaves out the id, which would be most of its size.
    SELECT array_agg(l.line),
        coalesce(jsonb_agg(
            CASE WHEN quote -> 1 = v_labelled -> label THEN jsonb_set(quote, '{1}', 'null') ELSE quote END), '[]')
    INTO v_quoted, v_quotes
    FROM memory_lines l,
        split_part(l.line, ' ', 1) label,
        quote_of(p_turn.tenant, l.line, (v_guesses ->> label)::uuid || v_held) quote
    WHERE quote IS NOT NULL;

    IF jsonb_typeof(p_texts -> 'packet') = 'object' THEN
        p_texts := jsonb_set(p_texts, '{packet}', (p_texts -> 'packet') || jsonb_build_object(
            'messages', stored_prompt(p_turn, p_texts #> '{packet,messages}', v_quoted),
            'lens', shared_part(p_turn, p_kind => 'lens', p_text => coalesce(p_texts #>> '{packet,lens}', '{}'))));
    END IF;
    IF jsonb_typeof(p_texts -> 'model_calls') = 'array' THEN
        p_texts := jsonb_set(p_texts, '{model_calls}', to_jsonb(ARRAY(
            SELECT c.call || jsonb_build_object('prompt', stored_prompt(p_turn, c.call -> 'prompt', v_quoted))
            FROM jsonb_array_elements(p_texts -> 'model_calls') WITH ORDINALITY c (call, place)
            ORDER BY c.place)));
    END IF;
    RETURN p_texts || jsonb_build_object('quotes', v_quotes);
END
$$;

-- The reverse of stored_texts.
CREATE FUNCTION comind_private.whole_texts(p_turn comind_private.turns, p_texts jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_quoted text[];
BEGIN
    IF p_texts -> 'quotes' IS NULL THEN
        RETURN p_texts;
    END IF;
    v_quoted := quoted_lines(p_turn, p_texts -> 'quotes');
    IF jsonb_typeof(p_texts -> 'packet') = 'object' THEN
        p_texts := jsonb_set(p_texts, '{packet}', (p_texts -> 'packet') || jsonb_build_object(
            'messages', whole_prompt(p_turn.tenant, p_texts #> '{packet,messages}', v_quoted),
            'lens', coalesce(part_text(p_turn.tenant, p_texts #> '{packet,lens}'), '{}')::jsonb));
    END IF;
    IF jsonb_typeof(p_texts -> 'model_calls') = 'array' THEN
        p_texts := jsonb_set(p_texts, '{model_calls}', to_jsonb(ARRAY(
            SELECT c.call || jsonb_build_object('prompt', whole_prompt(p_turn.tenant, c.call -> 'prompt', v_quoted))
            FROM jsonb_array_elements(p_texts -> 'model_calls') WITH ORDINALITY c (call, place)
            ORDER BY c.place)));
    END IF;
    RETURN p_texts - 'quotes';
END
$$;
