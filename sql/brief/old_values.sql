-- A brief has only what holds. A message or a summary must not bring back what a newer fact has replaced.

-- The conclusions that cite a memory, of those that the contexts see. A merged one lives on in its survivor.
CREATE FUNCTION comind_private.drawn_from(p_tenant text, p_id uuid, p_contexts text[])
RETURNS SETOF comind_private.memories
LANGUAGE sql STABLE ROWS 2 AS $$
    SELECT c.*
    FROM citing(p_tenant, p_id) conclusion,
        LATERAL (SELECT * FROM memories c WHERE c.tenant = p_tenant AND c.id = conclusion OFFSET 0) c
    WHERE c.context = ANY (p_contexts)
        AND c.scratch IS NULL
        AND c.type NOT IN ('SUMMARY', 'PROCEDURE')
        AND NOT (c.retracted AND c.fact_key IS NULL)
$$;

CREATE FUNCTION comind_private.still_holds(m comind_private.memories, p_now timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT status_of(m) = 'active' AND is_present((m).content, (m).expires_at, greatest(p_now, statement_timestamp()))
$$;

-- The user's message that an assistant's answers, if it is among the few memories before it.
CREATE FUNCTION comind_private.answered_by(p_reply comind_private.memories) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_read constant integer := 20;
BEGIN
    RETURN (
        SELECT earlier.id
        FROM (
            SELECT m.id, m.at, m.thread, m.role FROM memories m
            WHERE m.tenant = p_reply.tenant
                AND m.context = p_reply.context
                AND (m.at, m.id) < (p_reply.at, p_reply.id)
            ORDER BY m.at DESC, m.id DESC
            LIMIT c_most_read
        ) earlier
        WHERE earlier.thread IS NOT DISTINCT FROM p_reply.thread
            AND earlier.role = 'user'
        ORDER BY earlier.at DESC, earlier.id DESC
        LIMIT 1);
END
$$;

-- Whether the memory has a term that a replaced fact had, and that its replacement lacks. Only the facts that the
-- given messages stated or replaced count, so other talk about Oslo stays when Ann leaves it.
CREATE FUNCTION comind_private.names_old_value(m comind_private.memories, p_messages uuid[], p_contexts text[])
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT
        FROM unnest(p_messages) message,
            drawn_from(m.tenant, message, p_contexts) c,
            LATERAL (
                SELECT c AS fact WHERE c.valid_until IS NOT NULL
                UNION ALL
                SELECT memory_by_id(e.tenant, e.to_id) FROM edges e
                WHERE e.tenant = m.tenant
                    AND e.from_id = c.id
                    AND e.relation = 'supersedes'
                OFFSET 0
            ) replaced,
            replacement(replaced.fact, NULL) newer,
            unnest((replaced.fact).terms) term
        WHERE term = ANY (m.terms)
            AND term <> ALL (m.speaker_terms || newer.terms));
END
$$;

-- What a brief shows for a hit: the memory itself or, if it also says what no longer holds, the facts of it that do.
CREATE FUNCTION comind_private.in_place_of(p_hit comind_private.memories, p_contexts text[], p_now timestamptz)
RETURNS comind_private.memories[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_messages uuid[];
    v_drawn memories[] := '{}';
BEGIN
    IF NOT still_holds(p_hit, p_now) THEN
        RETURN '{}';
    ELSIF p_hit.type = 'SUMMARY' THEN
        v_messages := ARRAY(SELECT g.id FROM grounds(p_hit.tenant, p_hit.id) g);
    ELSIF p_hit.type = 'OBSERVATION' THEN
        v_drawn := ARRAY(SELECT c FROM drawn_from(p_hit.tenant, p_hit.id, p_contexts) c ORDER BY c.id);
        IF v_drawn <> '{}' THEN
            v_messages := ARRAY[p_hit.id];
        END IF;
        IF p_hit.role = 'assistant' THEN
            v_messages := v_messages || answered_by(p_hit);
        END IF;
    END IF;
    IF v_messages IS NULL THEN
        RETURN ARRAY[p_hit];
    ELSIF EXISTS (SELECT FROM unnest(v_drawn) c WHERE NOT still_holds(c, p_now))
        OR names_old_value(p_hit, v_messages, p_contexts)
    THEN
        RETURN ARRAY(SELECT c FROM unnest(v_drawn) c WHERE still_holds(c, p_now));
    END IF;
    RETURN ARRAY[p_hit];
END
$$;
