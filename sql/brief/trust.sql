-- The standing part is shown whatever is asked, so it holds only what the owner stated or the context's own user said.

-- As "Ann" is the one whom users/ann is named after.
CREATE FUNCTION comind_private.is_named_after(p_context text, p_speaker text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(fold(p_speaker) = fold(split_part(p_context, '/', -1)), false);

-- A person's message, as against a note with no speaker, or the words of a system, an assistant or a tool.
CREATE FUNCTION comind_private.is_spoken_by_person(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).type = 'OBSERVATION' AND coalesce((m).role = 'user', (m).speaker IS NOT NULL);

-- A note with a source of its own is somebody's document, and one that came over MCP was written by a model.
CREATE FUNCTION comind_private.came_from_elsewhere(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).role IS NULL AND ((m).attribution <> 'told' OR (m).source_type IS NOT NULL OR (m).source_uri IS NOT NULL);

-- The speaker whom the context is named after, or else the first to speak in it. NULL if that one has no name.
CREATE FUNCTION comind_private.own_user(p_tenant text, p_context text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_read constant integer := 2000;
    c_most_messages constant integer := 50;
BEGIN
    RETURN (
        SELECT earliest.speaker
        FROM (
            SELECT m.speaker, m.key
            FROM (
                SELECT * FROM memories m
                WHERE m.tenant = p_tenant
                    AND m.context = p_context
                ORDER BY m.at, m.id
                LIMIT c_most_read
            ) m
            WHERE is_spoken_by_person(ROW(m.*))
                AND NOT came_from_elsewhere(ROW(m.*))
            LIMIT c_most_messages
        ) earliest
        ORDER BY is_named_after(p_context, earliest.speaker) DESC, earliest.key
        LIMIT 1);
END
$$;

-- Whether an observation is the owner's, or the user's. In an ancestor, a message is the user's only by name.
CREATE FUNCTION comind_private.is_own_word(m comind_private.memories, p_context text, p_user text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT NOT came_from_elsewhere(m) AND CASE
        WHEN NOT is_spoken_by_person(m) THEN (m).role IS NULL
        WHEN (m).speaker IS NULL THEN (m).context = p_context
        ELSE (fold((m).speaker) = fold(p_user)) IS TRUE
            OR is_named_after((m).context, (m).speaker)
            OR is_named_after(p_context, (m).speaker)
    END
$$;

-- Whether the quote lies, even in part, in the `>` lines or the fenced blocks of a message.
CREATE FUNCTION comind_private.is_pasted(p_quote text, p_content text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_quote IS NOT NULL
    AND (strpos(p_content, '>') > 0 OR strpos(p_content, '```') > 0)
    AND strpos(
        regexp_replace(
            regexp_replace(p_content COLLATE "C", '```.*?(```|$)', chr(1), 'g'), '(^|[\n:])[ \t]*>[^\n]*', chr(1), 'g'),
        p_quote) = 0;

-- Call it before a message loses its text or its quotes, after which is_pasted cannot tell.
CREATE FUNCTION comind_private.mark_pasted_quotes(m comind_private.memories) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE edges e SET was_pasted = true
    WHERE e.tenant = m.tenant
        AND e.to_id = m.id
        AND is_pasted(e.quote, m.content);
END
$$;

-- A conclusion that was stated, and not inferred, doubted or passed on, and that still holds.
-- One with a `source_type` was drawn by somebody else, such as a model over MCP, and may cite anything.
CREATE FUNCTION comind_private.is_sound(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).type IN ('CONSTRAINT', 'FACT', 'DECISION', 'TASK')
    AND (m).valid_until IS NULL
    AND NOT (m).retracted
    AND NOT (m).stale
    AND (m).doubt IS NULL
    AND (m).source_type IS NULL
    AND (m).modality IS DISTINCT FROM 'reported';

-- Whether a conclusion was stated at least once from trusted sources alone. The sources of one statement share a time
-- in `stated_at`. So a stranger who repeats a fact does not unseat it, and a user's "yes" does not vouch for a tool.
CREATE FUNCTION comind_private.has_trusted_sources(
    p_tenant text, p_id uuid, p_context text, p_user text, p_steps_left integer DEFAULT 3
) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT
        FROM edges e,
            LATERAL (
                SELECT CASE
                    WHEN s.type = 'OBSERVATION'
                        THEN is_own_word(ROW(s.*), p_context, p_user)
                            AND NOT coalesce(e.was_pasted, is_pasted(e.quote, s.content))
                    WHEN p_steps_left > 0 AND is_sound(ROW(s.*))
                        THEN has_trusted_sources(p_tenant, s.id, p_context, p_user, p_steps_left - 1)
                    ELSE false
                END AS is_trusted
                FROM memories s
                WHERE s.tenant = p_tenant
                    AND s.id = e.to_id
                OFFSET 0
            ) source,
            unnest(e.stated_at) statement
        WHERE e.tenant = p_tenant
            AND e.from_id = p_id
            AND e.relation = 'derived_from'
        GROUP BY statement
        HAVING bool_and(source.is_trusted));
END
$$;

-- A tool's result, a reply that passes one on, or a conclusion from either. Anybody may have written those words.
CREATE FUNCTION comind_private.rests_on_tool(m comind_private.memories) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF m.type = 'OBSERVATION' THEN
        RETURN (m.role = 'tool' OR (m.role = 'assistant' AND m.source_type = 'tool')) IS TRUE;
    END IF;
    RETURN EXISTS (SELECT FROM all_sources(m.tenant, m.id) s WHERE s.type = 'OBSERVATION' AND rests_on_tool(s));
END
$$;
