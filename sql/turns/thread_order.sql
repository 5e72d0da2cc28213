-- A thread is in order of (thread_time, id). A message stands at its own time, but no later than it arrived, so that a
-- wrong date cannot keep it the newest. The index is on `at`, which is never earlier, and so serves as a bound.
CREATE FUNCTION comind_private.thread_time(m comind_private.memories) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN least((m).at, (m).recorded_at);

-- The newest messages that a turn in p_scratch can see, newest first, apart from its own input.
CREATE FUNCTION comind_private.newest_messages(
    p_tenant text, p_context text, p_thread text, p_scratch text, p_input uuid, p_limit integer
) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_least_id constant uuid := '00000000-0000-0000-0000-000000000000';
    c_clock_skew constant interval := '5 minutes';
    v_bound_time timestamptz;
    v_bound_id uuid;
BEGIN
    -- The oldest of any p_limit messages bounds the search. Those with a believable date bound it closely.
    SELECT believable.time, believable.id INTO v_bound_time, v_bound_id
    FROM (
        SELECT thread_time(ROW(m.*)) AS time, m.id FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context = p_context
            AND m.thread = p_thread
            AND (m.scratch IS NULL OR m.scratch = p_scratch)
            AND m.id IS DISTINCT FROM p_input
            AND is_present(m.content, m.expires_at, statement_timestamp())
            AND m.at - m.recorded_at <= c_clock_skew
        ORDER BY m.at DESC, m.id DESC LIMIT p_limit) believable
    ORDER BY believable.time DESC, believable.id DESC OFFSET p_limit - 1;
    IF NOT FOUND THEN
        v_bound_time := '-infinity';
        v_bound_id := c_least_id;
    END IF;
    RETURN ARRAY(
        SELECT bounded.id
        FROM (
            SELECT thread_time(ROW(m.*)) AS time, m.id FROM memories m
            WHERE m.tenant = p_tenant
                AND m.context = p_context
                AND m.thread = p_thread
                AND (m.scratch IS NULL OR m.scratch = p_scratch)
                AND m.id IS DISTINCT FROM p_input
                AND is_present(m.content, m.expires_at, statement_timestamp())
                AND (m.at, m.id) >= (v_bound_time, v_bound_id)
            ORDER BY m.at, m.id) bounded
        ORDER BY bounded.time DESC, bounded.id DESC LIMIT p_limit);
END
$$;

-- The oldest messages that no summary covers, oldest first, apart from a turn's own input.
CREATE FUNCTION comind_private.unsummarised_messages(
    p_tenant text, p_context text, p_thread text, p_compaction comind_private.compactions, p_input uuid, p_limit integer
) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_through_id uuid := coalesce(p_compaction.through_id, '00000000-0000-0000-0000-000000000000');
    -- Revision 0001 stored the message's own time, which may be later than its arrival.
    v_through_time timestamptz := coalesce(
        least(
            p_compaction.through_at,
            (SELECT m.recorded_at FROM memories m WHERE m.tenant = p_tenant AND m.id = v_through_id)),
        '-infinity');
    v_ids uuid[];
    v_last_time timestamptz;
    v_arrived_before uuid;
BEGIN
    SELECT array_agg(earliest.id), max(earliest.time) INTO v_ids, v_last_time
    FROM (
        SELECT thread_time(ROW(m.*)) AS time, m.id FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context = p_context
            AND m.thread = p_thread
            AND m.scratch IS NULL
            AND m.id IS DISTINCT FROM p_input
            AND is_present(m.content, m.expires_at, statement_timestamp())
            AND (m.at, m.id) > (v_through_time, v_through_id)
            AND (thread_time(ROW(m.*)), m.id) > (v_through_time, v_through_id)
        ORDER BY m.at, m.id LIMIT p_limit) earliest;
    -- A message with a later date comes before the last of those if it arrived first. Its id, in the index, tells that.
    IF cardinality(v_ids) = p_limit AND v_last_time > 'epoch' THEN
        v_arrived_before := ordered_id(v_last_time + interval '1 microsecond');
        v_ids := v_ids || ARRAY(
            SELECT m.id FROM memories m
            WHERE m.tenant = p_tenant
                AND m.context = p_context
                AND m.thread = p_thread
                AND m.scratch IS NULL
                AND m.id IS DISTINCT FROM p_input
                AND is_present(m.content, m.expires_at, statement_timestamp())
                AND m.at >= v_last_time
                AND m.id < v_arrived_before
                AND (thread_time(ROW(m.*)), m.id) > (v_through_time, v_through_id)
            ORDER BY m.at, m.id);
    END IF;
    RETURN ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = p_tenant
            AND m.id = ANY (v_ids)
        ORDER BY thread_time(ROW(m.*)), m.id LIMIT p_limit);
END
$$;
