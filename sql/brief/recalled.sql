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
LANGUAGE sql IMMUTABLE
RETURN status_of(m) = 'active' AND is_present((m).content, (m).expires_at, p_now);

-- What a brief shows for a hit: the memory itself, or what holds of it if it also says what no longer does.
CREATE FUNCTION comind_private.in_place_of(p_hit comind_private.memories, p_contexts text[], p_now timestamptz)
RETURNS comind_private.memories[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_hit.type = 'OBSERVATION'
        AND EXISTS (SELECT FROM drawn_from(p_hit.tenant, p_hit.id, p_contexts) c WHERE NOT still_holds(c, p_now))
    THEN
        RETURN ARRAY(
            SELECT c FROM drawn_from(p_hit.tenant, p_hit.id, p_contexts) c WHERE still_holds(c, p_now) ORDER BY c.id);
    END IF;
    RETURN ARRAY(SELECT p_hit WHERE still_holds(p_hit, p_now));
END
$$;
