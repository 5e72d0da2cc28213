-- A conversation is somebody's, so it never lands in the root, which every context sees.
CREATE FUNCTION comind_private.context_of_messages(p_tenant text, p_within text, p_context text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_context text := given_context(p_tenant, p_within, strict_context_path(p_context));
BEGIN
    PERFORM refuse('context is missing: say whose messages these are, with a path such as users/ann')
    WHERE v_context = '';
    RETURN v_context;
END
$$;

-- The fields that all the messages of a call share.
CREATE FUNCTION comind_private.shared_fields(p_fields jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM refuse(min(field_problem(f.key, f.value))) FROM jsonb_each(given(p_fields)) f;
    RETURN given(p_fields);
END
$$;

-- The time as text with its offset, which is how remember_many learns the speaker's own clock.
CREATE FUNCTION comind_private.spelled_time(p_at timestamptz, p_utc_offset integer) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE
    WHEN p_utc_offset IS NULL THEN to_jsonb(p_at)
    ELSE to_jsonb(
        (to_jsonb(p_at AT TIME ZONE 'UTC' + p_utc_offset * interval '1 second') #>> '{}')
        || CASE WHEN p_utc_offset < 0 THEN '-' ELSE '+' END
        || to_char(abs(p_utc_offset) * interval '1 second', 'HH24:MI:SS'))
END;

CREATE FUNCTION comind_private.if_valid(p_name text, p_value jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN p_value <> 'null' AND field_problem(p_name, p_value) IS NULL THEN p_value END;

-- One message as a memory's own fields and a `stamp`, or NULL if it holds nothing to store. It refuses nothing: a field
-- that cannot be stored is left out, and a text that is too long is cut.
CREATE FUNCTION comind_private.message_fields(p_message jsonb, p_speaker text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- As many as always fit in a memory.
    c_most_characters constant integer := 1024 * 1024;
    v_role text := lower(btrim(if_valid('role', p_message -> 'role') #>> '{}'));
    v_content jsonb := p_message -> 'content';
    v_metadata jsonb := if_valid('metadata', p_message -> 'metadata');
    v_at jsonb := if_valid('at', p_message -> 'at');
BEGIN
    -- Instructions are nobody's words. They also hold what was recalled for the prompt, which must not be stored again.
    IF v_role IS NULL OR v_role IN ('system', 'developer') OR jsonb_typeof(v_content) IS DISTINCT FROM 'string' THEN
        RETURN NULL;
    END IF;
    IF if_valid('content', v_content) IS NULL THEN
        v_content := if_valid('content', to_jsonb(left(v_content #>> '{}', c_most_characters)));
        v_metadata := coalesce(v_metadata, '{}') || '{"is_cut": true}';
    END IF;
    RETURN CASE WHEN v_content IS NOT NULL THEN given(jsonb_build_object(
        'role', v_role,
        'content', v_content,
        'speaker', coalesce(
            if_valid('speaker', p_message -> 'name'), CASE WHEN v_role = 'user' THEN to_jsonb(p_speaker) END),
        'at', v_at,
        'metadata', v_metadata,
        'stamp', coalesce(p_message ->> 'id', extract(epoch FROM (v_at #>> '{}')::timestamptz)::text)))
    END;
END
$$;

CREATE FUNCTION comind_private.readable_messages(p_messages jsonb, p_speaker text) RETURNS jsonb[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_messages constant integer := 10000;
BEGIN
    PERFORM refuse('messages must be an array') WHERE jsonb_typeof(p_messages) IS DISTINCT FROM 'array';
    PERFORM refuse(
        range_problem('the number of messages in one call', jsonb_array_length(p_messages), 0, c_most_messages));
    RETURN ARRAY(
        SELECT fields
        FROM jsonb_array_elements(p_messages) WITH ORDINALITY m (message, place),
            message_fields(m.message, p_speaker) fields
        WHERE fields IS NOT NULL
        ORDER BY m.place);
END
$$;

-- The memories for remember_many. A message with no time takes the call's, or else that of the next message which has
-- one, so that it stays before that.
CREATE FUNCTION comind_private.messages_as_memories(p_messages jsonb[], p_indexes integer[], p_shared jsonb)
RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    WITH messages AS (
        SELECT m.i, m.fields, min(m.i) FILTER (WHERE m.fields ? 'at') OVER (ORDER BY m.i DESC) AS next_timed
        FROM unnest(p_messages) WITH ORDINALITY m (fields, i)
    )
    SELECT coalesce(
        jsonb_agg(
            jsonb_build_object('at', timed.fields -> 'at')
                || (p_shared - 'speaker')
                || (m.fields - 'stamp')
                || jsonb_build_object(
                    'metadata', coalesce(m.fields -> 'metadata', '{}') || coalesce(p_shared -> 'metadata', '{}'))
            ORDER BY m.i),
        '[]')
    FROM messages m
    LEFT JOIN messages timed ON timed.i = m.next_timed
    WHERE m.i IN (SELECT unnest(p_indexes))
$$;

CREATE FUNCTION comind.texts_to_embed_for_messages(
    tenant text, messages jsonb, model text, context text DEFAULT NULL, thread text DEFAULT NULL,
    speaker text DEFAULT NULL, within text DEFAULT NULL, append boolean DEFAULT false
) RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := context_of_messages(tenant, within, context);
    v_shared jsonb := shared_fields(jsonb_build_object('context', v_context, 'thread', thread, 'speaker', speaker));
    v_messages jsonb[] := readable_messages(messages, speaker);
    v_indexes integer[] := ARRAY(SELECT n.index FROM new_messages(tenant, v_context, thread, v_messages, append) n);
BEGIN
    RETURN QUERY
    SELECT * FROM comind.texts_to_embed(tenant, messages_as_memories(v_messages, v_indexes, v_shared), model);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.texts_to_embed_for_messages IS
    'What to embed before `add_messages`. Leaves out the messages that the thread has had.';

CREATE FUNCTION comind.add_messages(
    tenant text, messages jsonb, context text DEFAULT NULL, thread text DEFAULT NULL, speaker text DEFAULT NULL,
    at timestamptz DEFAULT NULL, tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL, utc_offset integer DEFAULT NULL,
    model text DEFAULT NULL, vectors jsonb DEFAULT NULL, language text DEFAULT NULL, within text DEFAULT NULL,
    append boolean DEFAULT false, idempotency_key text DEFAULT NULL
) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := context_of_messages(tenant, within, context);
    v_shared jsonb := shared_fields(jsonb_build_object(
        'context', v_context, 'thread', thread, 'speaker', speaker, 'at', spelled_time(at, utc_offset), 'tags', tags,
        'metadata', metadata));
    v_messages jsonb[] := readable_messages(messages, speaker);
    v_indexes integer[];
    v_entries logged_messages[];
    v_ids uuid[] := '{}';
    v_once idempotent_writes;
BEGIN
    PERFORM lock_tenant(tenant);
    IF idempotency_key IS NOT NULL THEN
        v_once := idempotent_write(tenant, within, idempotency_key, 'memory', jsonb_build_array(messages, v_shared));
    END IF;
    IF v_once.ids IS NOT NULL THEN
        v_ids := v_once.ids;
    ELSE
        PERFORM open_thread_log(tenant, v_context, thread) WHERE thread IS NOT NULL AND v_messages <> '{}';
        SELECT array_agg(n.index ORDER BY n.index), array_agg(n.entry ORDER BY n.index) INTO v_indexes, v_entries
        FROM new_messages(tenant, v_context, thread, v_messages, append) n;
    END IF;

    IF v_indexes IS NOT NULL THEN
        v_ids := ARRAY(
            SELECT r.id
            FROM comind.remember_many(
                tenant, messages_as_memories(v_messages, v_indexes, v_shared),
                model => model, vectors => vectors, language => language) r
            ORDER BY r.id);
    END IF;
    IF v_indexes IS NOT NULL AND thread IS NOT NULL THEN
        v_entries := ARRAY(
            SELECT jsonb_populate_record(v_entries[i], jsonb_build_object(
                'memory_id', v_ids[i],
                'place', CASE WHEN v_messages[v_indexes[i]] ->> 'role' <> 'tool'
                    THEN coalesce((v_entries[i]).place, place_of_arrival(v_ids[i]))
                END))
            FROM generate_subscripts(v_ids, 1) i);
        INSERT INTO logged_messages SELECT * FROM unnest(v_entries);
    END IF;
    PERFORM record_write(v_once, v_ids) WHERE idempotency_key IS NOT NULL AND v_once.ids IS NULL;

    RETURN QUERY SELECT s.* FROM unnest(v_ids) id, memory_by_id(tenant, id) m, shown(m) s ORDER BY s.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.add_messages IS
    'Stores the messages of a conversation that its `thread` has not had, and returns those. Each is an object with '
    '`role` and `content`, which is text, and any of `name`, `at`, `id` and `metadata`. One that is blank, unreadable '
    'or a system message is left out. `context` is required, unless `within` gives it. `speaker` names the user. '
    '`at`, in the zone of `utc_offset` seconds, is for messages with no time of their own. With `append`, no '
    'message counts as sent before. It masks nothing. `idempotency_key` is as in `remember_many`.';
