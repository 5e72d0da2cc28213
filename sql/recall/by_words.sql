-- A memory that words or meaning found: by how much from 0 to 1, and by the raw measure.
CREATE TYPE comind_private.match AS (key bigint, strength float8, raw float8);

CREATE TYPE comind_private.query_term AS (term integer, idf float8);

-- The terms, rarest in the tenant first. Counting stops at a cap, past which a sample stands in.
CREATE FUNCTION comind_private.weighed_terms(p_tenant text, p_terms integer[], w comind_private.weights)
RETURNS comind_private.query_term[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_sample constant integer := 200;
    v_passages float8 := (corpus_size(p_tenant)).passages;
    v_cap bigint := ceil(w.postings_budget * w.long_query_terms / greatest(cardinality(p_terms), w.long_query_terms));
BEGIN
    RETURN ARRAY(
        WITH sampled AS MATERIALIZED (
            SELECT t.term, count(*)::float8 / c_sample AS share
            FROM (SELECT m.terms FROM memories m WHERE m.tenant = p_tenant ORDER BY m.key DESC LIMIT c_sample) m,
                unnest(m.terms) t (term)
            WHERE t.term IN (SELECT unnest(p_terms))
            GROUP BY t.term
        ),
        counted AS MATERIALIZED (
            SELECT t.term, c.holders > 0 AS is_present, CASE WHEN c.holders < v_cap THEN greatest(c.holders, 1)
                ELSE greatest(c.holders, v_passages * (SELECT s.share FROM sampled s WHERE s.term = t.term)) END AS holders
            FROM unnest(p_terms) t (term), LATERAL (
                SELECT count(*) AS holders
                FROM (SELECT FROM postings p WHERE p.tenant = p_tenant AND p.term = t.term LIMIT v_cap) capped) c
        )
        -- Of a long query only the rarest terms count, and their rarity twice, or chance meetings of its
        -- common words would drown them.
        SELECT (c.term, CASE WHEN cardinality(p_terms) > w.long_query_terms THEN idf * idf / max(idf) OVER () ELSE idf END)::query_term
        FROM counted c, ln(1 + greatest(v_passages - c.holders + 0.5, 0.5) / (c.holders + 0.5)) idf
        WHERE c.is_present OR cardinality(p_terms) <= w.long_query_terms
        ORDER BY c.holders, c.term LIMIT 2 * w.long_query_terms);
END
$$;

CREATE FUNCTION comind_private.bm25(
    p_idf float8, p_occurrences float8, p_length float8, p_average_length float8, p_k1 float8, p_b float8
) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN p_idf * p_occurrences * (p_k1 + 1) / (p_occurrences + p_k1 * (1 - p_b + p_b * p_length / p_average_length));

CREATE FUNCTION comind_private.average_length(p_tenant text) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_size record := corpus_size(p_tenant);
BEGIN
    RETURN greatest(v_size.terms::float8 / greatest(v_size.passages, 1), 1);
END
$$;

-- The score that counts as a full match. It depends on the query alone, so a poor best match stays poor.
CREATE FUNCTION comind_private.full_match(p_terms comind_private.query_term[], w comind_private.weights) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT sum(t.idf) FROM unnest(p_terms[:w.full_match_terms::integer]) t);
END
$$;

-- A memory scores as its best passage.
CREATE FUNCTION comind_private.by_words(
    p_scope comind_private.scope, p_terms comind_private.query_term[], p_wanted integer, w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_average_length float8 := average_length(p_scope.tenant);
    v_full_match float8 := full_match(p_terms, w);
    v_k1 float8 := w.bm25_k1;
    v_b float8 := w.bm25_b;
    v_speaker_term float8 := w.speaker_term;
    v_is_filtered boolean := p_scope.keys IS NOT NULL;
BEGIN
    RETURN ARRAY(
        WITH read AS (
            SELECT p.memory_key, p.passage,
                bm25(t.idf, greatest(p.occurrences, v_speaker_term), p.passage_length, v_average_length, v_k1, v_b) AS score
            FROM unnest(p_terms) t, LATERAL (
                SELECT * FROM postings p
                WHERE p.tenant = p_scope.tenant AND p.term = t.term AND p.shelf = ANY (p_scope.shelves)
                ORDER BY p.shelf DESC, p.memory_key DESC OFFSET 0) p
            WHERE NOT v_is_filtered OR p.memory_key IN (SELECT unnest(p_scope.keys))
            LIMIT w.postings_budget
        ),
        by_passage AS (
            SELECT r.memory_key, sum(r.score) AS score FROM read r GROUP BY r.memory_key, r.passage
        ),
        best AS (
            SELECT b.memory_key, max(b.score) AS score FROM by_passage b
            GROUP BY b.memory_key ORDER BY 2 DESC, 1 DESC LIMIT p_wanted
        )
        -- Scaling down, where a cut at 1 would tie the best matches of a long query.
        SELECT (b.memory_key, b.score / greatest(v_full_match, max(b.score) OVER ()), b.score)::match FROM best b);
END
$$;

-- Stop words have no postings, so a query made of nothing else is looked for in the newest text itself.
CREATE FUNCTION comind_private.by_stop_words(
    p_scope comind_private.scope, p_query text, p_wanted integer, w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_memories constant integer := 20000;
    c_most_characters constant integer := 20000;
    c_most_words constant integer := 12;
    -- Only letters and digits are left, so the query cannot become syntax.
    v_words text[] := (string_to_array(bare_words(fold(p_query)), ' '))[:c_most_words];
    v_each text[] := ARRAY(SELECT DISTINCT '\m' || word || '\M' FROM unnest(v_words) word);
    v_phrase text := '\m' || array_to_string(v_words, '\W+') || '\M';
BEGIN
    RETURN ARRAY(
        WITH newest AS (
            SELECT m.key, m.at, left(m.content, c_most_characters) AS text
            FROM unnest(p_scope.contexts) path, LATERAL (
                SELECT * FROM memories m WHERE m.tenant = p_scope.tenant AND m.context = path
                ORDER BY m.at DESC OFFSET 0) m
            WHERE m.shelf = ANY (p_scope.shelves) AND (p_scope.keys IS NULL OR m.key IN (SELECT unnest(p_scope.keys)))
            LIMIT c_most_memories
        )
        SELECT (n.key, held.strength, 0)::match
        FROM newest n, LATERAL (SELECT CASE
            WHEN v_words = '{}' THEN CASE WHEN strpos(n.text, btrim(p_query)) > 0 THEN 1 END
            WHEN n.text COLLATE unicode_case ~* ALL (v_each)
                THEN CASE WHEN n.text COLLATE unicode_case ~* v_phrase THEN 1 ELSE w.scattered_stop_words END
        END AS strength OFFSET 0) held
        WHERE held.strength IS NOT NULL
        ORDER BY held.strength DESC, n.at DESC LIMIT p_wanted);
END
$$;
