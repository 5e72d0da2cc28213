-- What an erasure reaches among the messages of add_messages. They have no trace to say what a reply was shown, so it
-- is taken to have seen its thread.

CREATE FUNCTION comind_private.is_added(m comind_private.memories) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN m.thread IS NOT NULL
        AND EXISTS (
            SELECT FROM logged_messages l
            WHERE l.tenant = m.tenant
                AND l.thread_key = thread_key(m.context, m.thread)
                AND l.memory_id = m.id)
        AND NOT is_written_by_turn(m.tenant, m.id);
END
$$;

CREATE FUNCTION comind_private.is_added_reply(m comind_private.memories) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(m.role IN ('assistant', 'tool'), false) AND is_added(m);
END
$$;

-- The assistant's messages and the tools' results that come after a message in its thread. With p_is_next, only those
-- before anybody else speaks.
CREATE FUNCTION comind_private.added_replies_after(p_message comind_private.memories, p_is_next boolean)
RETURNS SETOF comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_later memories;
BEGIN
    IF NOT EXISTS (
        SELECT FROM logged_threads t
        WHERE t.tenant = p_message.tenant
            AND t.thread_key = thread_key(p_message.context, p_message.thread))
    THEN
        RETURN;
    END IF;
    FOR v_later IN
        SELECT * FROM memories m
        WHERE m.tenant = p_message.tenant
            AND m.context = p_message.context
            AND m.thread = p_message.thread
            AND (m.at, m.id) > (p_message.at, p_message.id)
            AND m.role IS NOT NULL
        ORDER BY m.at, m.id
    LOOP
        IF is_added_reply(v_later) THEN
            RETURN NEXT v_later;
        ELSIF p_is_next THEN
            RETURN;
        END IF;
    END LOOP;
END
$$;

-- The added replies that may have seen what is reached: the later ones of its messages' threads.
CREATE FUNCTION comind_private.exposed_added_replies(e comind_private.erasure, p_reached uuid[])
RETURNS SETOF comind_private.memories
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT reply.*
    FROM (
        SELECT DISTINCT ON (m.context, m.thread) m
        FROM unnest(p_reached) reached, memory_by_id(e.tenant, reached) m
        WHERE m.thread IS NOT NULL
            AND m.type = 'OBSERVATION'
            AND NOT is_in_scope(e, m.context, m.thread)
        ORDER BY m.context, m.thread, m.at, m.id) first (message),
        added_replies_after(first.message, p_is_next => false) reply;
END
$$;

-- Whether to look in the context's other threads. A whole thread has too many messages to do so for each.
CREATE FUNCTION comind_private.may_reach_other_threads(e comind_private.erasure, p_origin comind_private.memories)
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN p_origin.id IS NOT NULL
        AND (e.context IS NULL OR e.thread IS NOT NULL AND p_origin.content ~ '\d')
        AND EXISTS (SELECT FROM logged_threads t WHERE t.tenant = e.tenant);
END
$$;

-- What is left of a fingerprint for one added reply: as for a turn, its message and the earlier ones excuse words.
CREATE FUNCTION comind_private.unexcused_in_thread(
    f comind_private.fingerprint, e comind_private.erasure, p_reply comind_private.memories
) RETURNS comind_private.fingerprint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_earlier constant integer := 50;
    v_earlier memories[] := ARRAY(
        SELECT ROW(m.*)::memories FROM memories m
        WHERE m.tenant = p_reply.tenant
            AND m.context = p_reply.context
            AND m.thread = p_reply.thread
            AND (m.at, m.id) < (p_reply.at, p_reply.id)
            AND m.role IS NOT NULL
        ORDER BY m.at DESC, m.id DESC LIMIT c_most_earlier);
    v_message memories := (
        SELECT m FROM unnest(v_earlier) m
        WHERE m.role NOT IN ('assistant', 'tool')
        ORDER BY m.at DESC, m.id DESC LIMIT 1);
BEGIN
    RETURN without_excused(
        f,
        p_own => concat_ws(' ',
            p_reply.context, v_message.speaker, CASE WHEN v_message.id <> ALL (e.going) THEN v_message.content END),
        p_others => ARRAY(SELECT m.content FROM unnest(v_earlier) m WHERE is_independent(m, e, f)),
        p_weak => weak_terms(f, v_message.content, t => NULL));
END
$$;

-- The added replies that used the origin. One in another thread may have had it from a brief, but nothing says so.
-- There, only a rare identifier or a run of words counts, which nobody comes to by chance. p_seen are the messages
-- whose own threads are searched in full.
CREATE FUNCTION comind_private.added_replies_using(
    e comind_private.erasure, p_origin comind_private.memories, p_seen uuid[], p_reached uuid[],
    f comind_private.fingerprint
) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A year or a round number does turn up by chance.
    c_identifier constant text := '[a-z]\d|^(?!(19|20)\d\d$)\d{4,}(?<!00)$';
    v_sure fingerprint := f;
BEGIN
    v_sure.terms := ARRAY(
        SELECT unnest(f.terms)
        INTERSECT
        SELECT unnest(stems(word, f.language)) FROM string_to_table(spaced_words(p_origin.content), ' ') word
        WHERE word COLLATE "C" ~ c_identifier);
    RETURN ARRAY(
        SELECT reply.id FROM exposed_added_replies(e, p_seen) reply
        WHERE reply.id <> ALL (p_reached)
            AND CASE WHEN repeats(reply.content, f) THEN repeats(reply.content, unexcused_in_thread(f, e, reply)) END
        UNION
        SELECT m.id
        FROM unnest(f.terms) term,
            LATERAL (SELECT * FROM memories_with_term(e.tenant, term) OFFSET 0) p,
            LATERAL (SELECT * FROM memories m WHERE m.tenant = e.tenant AND m.key = p.memory_key OFFSET 0) m
        WHERE m.context = p_origin.context
            AND m.role = 'assistant'
            AND m.id > p_origin.id
            AND m.id <> ALL (p_reached)
            AND NOT is_in_scope(e, m.context, m.thread)
            AND CASE
                WHEN is_added(ROW(m.*)) THEN repeats(m.content, unexcused_in_thread(v_sure, e, ROW(m.*)))
            END);
END
$$;
