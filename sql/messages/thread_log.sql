-- What has been said in the threads that add_messages knows, as digests. It outlives the messages, so that what was
-- erased or aged out stays gone when a history is sent again. It holds no text, and no name of a context or a thread.

CREATE TABLE comind_private.logged_threads (
    tenant text COLLATE "C" NOT NULL,
    thread_key uuid NOT NULL,
    sends bigint NOT NULL,
    PRIMARY KEY (tenant, thread_key)
);
CALL comind_private.isolate_by_tenant('comind_private.logged_threads');

CREATE TABLE comind_private.logged_messages (
    tenant text COLLATE "C" NOT NULL,
    thread_key uuid NOT NULL,
    memory_id uuid NOT NULL,
    -- The order of the history. It is NULL for a tool's result, which histories often leave out.
    place numeric,
    is_users boolean NOT NULL,
    -- Too long to be said twice by chance.
    is_long boolean NOT NULL,
    digest uuid NOT NULL,
    -- Digests of the speaker, and of the message's own id or time. They tell one "ok" from the next.
    speaker uuid,
    stamp uuid,
    PRIMARY KEY (tenant, thread_key, memory_id)
);
CALL comind_private.isolate_by_tenant('comind_private.logged_messages');

CREATE FUNCTION comind_private.thread_key(p_context text, p_thread text) RETURNS uuid
LANGUAGE sql STABLE
RETURN digest('thread', p_context, p_thread);

-- The place of a message that follows all that came before it: the time and the count that ordered_id put in its id.
CREATE FUNCTION comind_private.place_of_arrival(p_id uuid) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN ('x' || left(replace(p_id::text, '-', ''), 16))::bit(64)::bigint::numeric * 65536
    + ('x' || substr(replace(p_id::text, '-', ''), 18, 4))::bit(16)::integer;

-- A message as the log knows it. Stored rows hold these digests, so they must not change.
CREATE FUNCTION comind_private.log_entry(
    p_tenant text, p_thread_key uuid, p_id uuid, p_role text, p_content text, p_speaker text, p_stamp text DEFAULT NULL
) RETURNS comind_private.logged_messages
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_long_bytes constant integer := 100;
    v logged_messages;
BEGIN
    v.tenant := p_tenant;
    v.thread_key := p_thread_key;
    v.memory_id := p_id;
    v.place := place_of_arrival(p_id);
    v.is_users := p_role = 'user';
    v.is_long := octet_length(p_content) >= c_long_bytes;
    v.digest := digest(
        p_thread_key::text, p_role, btrim(regexp_replace(p_content COLLATE "C", '\s+', ' ', 'g')),
        -- Tools often give the same result, and the id of the call tells those apart.
        CASE WHEN p_role = 'tool' THEN p_stamp END);
    v.speaker := CASE WHEN p_speaker IS NOT NULL THEN digest(p_thread_key::text, p_speaker) END;
    v.stamp := CASE WHEN p_stamp IS NOT NULL THEN digest(p_thread_key::text, p_stamp) END;
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.is_spoken_in_thread(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).thread IS NOT NULL AND (m).role IN ('user', 'assistant') AND (m).scratch IS NULL AND (m).content <> '';

-- The messages that came into a thread in another way, such as by a turn, and are not in its log yet.
CREATE FUNCTION comind_private.unlogged_messages(p_tenant text, p_context text, p_thread text)
RETURNS SETOF comind_private.logged_messages
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_key uuid := thread_key(p_context, p_thread);
    v_ids uuid[] := ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context = p_context
            AND m.thread = p_thread
        EXCEPT
        SELECT l.memory_id FROM logged_messages l
        WHERE l.tenant = p_tenant
            AND l.thread_key = v_key);
BEGIN
    RETURN QUERY
    SELECT entry.*
    FROM unnest(v_ids) id,
        memory_by_id(p_tenant, id) m,
        log_entry(p_tenant, v_key, m.id, m.role, m.content, m.speaker) entry
    WHERE is_spoken_in_thread(m);
END
$$;

-- Logs those of the memories that are messages of a logged thread. Call it before they go, or lose words. A thread that
-- add_messages has never been sent gets no digests.
CREATE FUNCTION comind_private.log_messages(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories;
    v_key uuid;
    v_entry logged_messages;
BEGIN
    IF NOT EXISTS (SELECT FROM logged_threads t WHERE t.tenant = p_tenant) THEN
        RETURN;
    END IF;
    FOR v_memory IN SELECT * FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_ids) LOOP
        CONTINUE WHEN is_spoken_in_thread(v_memory) IS NOT TRUE;
        v_key := thread_key(v_memory.context, v_memory.thread);
        CONTINUE WHEN NOT EXISTS (SELECT FROM logged_threads t WHERE t.tenant = p_tenant AND t.thread_key = v_key);
        v_entry := log_entry(p_tenant, v_key, v_memory.id, v_memory.role, v_memory.content, v_memory.speaker);
        INSERT INTO logged_messages SELECT v_entry.* ON CONFLICT DO NOTHING;
    END LOOP;
END
$$;

-- Takes the thread's log until the transaction ends, and brings it up to date. The row is written, and not only locked,
-- so that a transaction whose snapshot is older than the last send fails, and does not store that history again.
CREATE FUNCTION comind_private.open_thread_log(p_tenant text, p_context text, p_thread text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_key uuid := thread_key(p_context, p_thread);
    v_unlogged uuid[];
BEGIN
    INSERT INTO logged_threads AS t (tenant, thread_key, sends)
    VALUES (p_tenant, v_key, 1)
    ON CONFLICT (tenant, thread_key) DO UPDATE SET sends = t.sends + 1;
    v_unlogged := ARRAY(SELECT u.memory_id FROM unlogged_messages(p_tenant, p_context, p_thread) u);
    PERFORM hold_memories(p_tenant, v_unlogged);
    PERFORM log_messages(p_tenant, v_unlogged);
END
$$;
