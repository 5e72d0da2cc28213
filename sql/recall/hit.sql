-- The attributes of comind.memory, and those of a hit. A new one goes last, whichever of the two it belongs to.
CREATE TYPE comind.hit AS (
    id uuid,
    type text,
    title text,
    content text,
    context text,
    thread text,
    speaker text,
    role text,
    at timestamptz,
    utc_offset integer,
    tags text[],
    metadata jsonb,
    importance float8,
    confidence float8,
    attribution text,
    source_type text,
    source_id text,
    source_uri text,
    source_scope text,
    version integer,
    recorded_at timestamptz,
    updated_at timestamptz,
    embedded boolean,
    tier text,
    scratch text,
    expires_at timestamptz,
    status text,
    key text,
    valid_until timestamptz,
    superseded_at timestamptz,
    closed_at timestamptz,
    stale boolean,
    sources uuid[],
    goals jsonb,
    passage text,
    score float8,
    relevance float8,
    freshness float8,
    freshness_category text,
    outdated boolean,
    collapsed comind.memory[],
    signals jsonb,
    modality text,
    doubt text,
    half_life_days float8
);
COMMENT ON TYPE comind.hit IS
    'A recalled memory, with its best passage, its score, each signal behind that, and the sources that collapsed '
    'under it.';
CALL comind_private.create_constructor('comind.hit', p_base => 'comind.memory');

-- The passage of a long memory that best matches the query, by words and meaning together.
CREATE FUNCTION comind_private.best_passage(
    m comind_private.memories, p_terms comind_private.query_term[], p_average_length float8, p_model text,
    p_vector halfvec, w comind_private.weights
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_full_match float8 := full_match(p_terms, w);
    v_best integer;
BEGIN
    SELECT s.passage INTO v_best
    FROM (
        SELECT p.passage,
            w.words * bm25(
                p_idf => t.idf, p_occurrences => p.occurrences, p_length => p.passage_length,
                p_average_length => p_average_length, p_k1 => w.bm25_k1, p_b => w.bm25_b) / v_full_match AS score
        FROM unnest(p_terms) t,
            LATERAL (SELECT * FROM postings_in(m.tenant, t.term, ARRAY[m.shelf], ARRAY[m.key]) OFFSET 0) p
        WHERE p.occurrences > 0
        UNION ALL
        SELECT v.passage, w.meaning * (1 - (v.embedding <=> p_vector))
        FROM vectors v
        WHERE v.tenant = m.tenant
            AND v.memory_key = m.key
            AND v.model = p_model
            AND v.dimensions = vector_dims(p_vector)
    ) s
    GROUP BY s.passage
    ORDER BY sum(s.score) DESC, s.passage
    LIMIT 1;
    RETURN btrim((passages(m.content, m.passage_ends))[coalesce(v_best, 1)], E' \t\r\n');
END
$$;
