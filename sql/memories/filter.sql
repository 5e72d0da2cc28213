-- What recall and list_memories can be narrowed by. A field that is NULL does not filter.
CREATE TYPE comind_private.filter AS (
    thread text,
    speaker text,
    types text[],
    tier text,
    status text,
    tags text[],
    metadata jsonb,
    since timestamptz,
    until timestamptz,
    as_of timestamptz,
    -- The argument `where` as a path, and as the variables that the path reads.
    where_path jsonpath,
    where_variables jsonb,
    -- A memory must hold all of either.
    terms integer[],
    unified_terms integer[],
    -- Regular expressions that its content must all match.
    patterns text[],
    keys bigint[]
);

CREATE FUNCTION comind_private.with_where(p_filter comind_private.filter, p_where jsonb) RETURNS comind_private.filter
LANGUAGE plpgsql STABLE AS $$
BEGIN
    p_filter.where_path := where_path(p_where);
    IF p_filter.where_path IS NOT NULL THEN
        p_filter.where_variables := jsonb_build_object('where', p_where);
    END IF;
    RETURN p_filter;
END
$$;

CREATE FUNCTION comind_private.with_words(p_filter comind_private.filter, p_words text, p_language regconfig)
RETURNS comind_private.filter
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_bytes constant integer := 2000;
    -- Left whole, "example.com" would be a term of its own, which a memory with "zed@example.com" lacks.
    v_folded text := regexp_replace(fold(p_words) COLLATE "C", '[\u0021-\u002f\u003a-\u0060]', ' ', 'g');
BEGIN
    PERFORM refuse(text_problem('words', p_words, c_most_bytes));
    p_filter.unified_terms := ARRAY(SELECT t.term FROM terms(unify_letters(v_folded), p_language) t);
    p_filter.terms := ARRAY(
        SELECT t.term FROM terms(v_folded, p_language) t
        EXCEPT
        SELECT hashtext(stem COLLATE "C") FROM unnest(unified_stems(v_folded, p_language)) stem);
    -- Stop words and punctuation have no terms, so alone they are looked for in the text itself.
    IF p_filter.terms = '{}' THEN
        p_filter.patterns := coalesce(
            (SELECT array_agg('\m' || word || '\M') FROM string_to_table(bare_words(v_folded), ' ') word),
            ARRAY['***=' || btrim(p_words)]);
    END IF;
    RETURN p_filter;
END
$$;

CREATE FUNCTION comind_private.has_words(p_terms integer[], p_content text, p_filter comind_private.filter)
RETURNS boolean
LANGUAGE sql STABLE
RETURN ((p_filter).terms IS NULL OR p_terms @> (p_filter).terms OR p_terms @> (p_filter).unified_terms)
    AND ((p_filter).patterns IS NULL OR p_content COLLATE unicode_case ~* ALL ((p_filter).patterns));

-- For a text that is not indexed, such as an earlier version.
CREATE FUNCTION comind_private.text_has_words(p_text text, p_language regconfig, p_filter comind_private.filter)
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN has_words(ARRAY(SELECT t.term FROM terms(unify_letters(fold(p_text)), p_language) t), p_text, p_filter);
END
$$;

CREATE FUNCTION comind_private.filter_problem(p_filter comind_private.filter) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN (p_filter).since > (p_filter).until THEN 'since is later than until'
    WHEN jsonb_typeof((p_filter).metadata) <> 'object' THEN 'the metadata filter must be an object'
    WHEN (p_filter).tier <> ALL (tiers()) THEN choice_problem('tier', (p_filter).tier, tiers())
    WHEN (p_filter).status <> ALL ('{active,closed,superseded,retracted}')
        THEN 'status must be one of active, closed, superseded, retracted'
    WHEN (p_filter).types IS NOT NULL THEN (
        SELECT min(choice_problem('a type', type, 'OBSERVATION'::text || artifact_types()))
        FROM unnest((p_filter).types) type)
END;

-- The memories of one context that pass a filter. Only one branch runs, each on its own index.
CREATE FUNCTION comind_private.filtered(p_tenant text, p_context text, p_filter comind_private.filter)
RETURNS SETOF comind_private.memories
LANGUAGE sql STABLE AS $$
    SELECT m.*
    FROM (
        SELECT * FROM memories m
        WHERE m.tenant = p_tenant
            AND (p_filter).thread IS NULL
        UNION ALL
        SELECT * FROM memories m
        WHERE m.tenant = p_tenant
            AND m.thread = (p_filter).thread
            AND (p_filter).thread IS NOT NULL
    ) m
    WHERE m.context = p_context
        AND m.at >= coalesce((p_filter).since, '-infinity')
        AND m.at < coalesce((p_filter).until, 'infinity')
        AND ((p_filter).speaker IS NULL OR m.speaker = (p_filter).speaker)
        AND ((p_filter).types IS NULL OR m.type = ANY ((p_filter).types))
        AND ((p_filter).tier IS NULL OR m.tier = (p_filter).tier)
        AND ((p_filter).status IS NULL OR status_of(ROW(m.*)) = (p_filter).status)
        AND ((p_filter).as_of IS NULL
            OR (m.at <= (p_filter).as_of AND coalesce(m.valid_until, 'infinity') > (p_filter).as_of))
        AND ((p_filter).tags IS NULL OR m.tags @> (p_filter).tags)
        AND ((p_filter).metadata IS NULL OR m.metadata @> (p_filter).metadata)
        AND ((p_filter).where_path IS NULL
            OR jsonb_path_match(m.metadata, (p_filter).where_path, (p_filter).where_variables))
        AND has_words(m.terms, m.content, p_filter)
        AND ((p_filter).keys IS NULL OR m.key IN (SELECT unnest((p_filter).keys)))
$$;
