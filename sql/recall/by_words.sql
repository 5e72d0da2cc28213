-- A memory that words or meaning found: by how much from 0 to 1, and by the raw measure.
CREATE TYPE comind_private.match AS (key bigint, strength float8, raw float8);

-- A term of the query. `holders` is the number of the tenant's passages that hold it: its document frequency.
CREATE TYPE comind_private.query_term AS (term integer, holders float8, idf float8);

-- The share of the newest memories that hold each term.
CREATE FUNCTION comind_private.sampled_frequencies(p_tenant text, p_terms integer[]) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_sample constant integer := 200;
BEGIN
    RETURN ARRAY(
        WITH newest AS MATERIALIZED (
            SELECT m.terms FROM memories m WHERE m.tenant = p_tenant ORDER BY m.key DESC LIMIT c_sample
        )
        SELECT (SELECT count(*) FROM newest n WHERE t.term = ANY (n.terms))::float8 / c_sample
        FROM unnest(p_terms) t (term));
END
$$;

-- The terms, rarest in the tenant first. Counting stops at a cap on the rows that it reads, past which a sample stands
-- in. That is rare once the job `fold` has packed the postings, and noted the common terms.
CREATE FUNCTION comind_private.weighed_terms(p_scope comind_private.scope, p_terms integer[], w comind_private.weights)
RETURNS comind_private.query_term[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_counted constant integer := 2000;
    c_most_counted_if_long constant integer := 300;
    v_tenant text := p_scope.tenant;
    v_passages float8 := p_scope.passages;
    v_is_long boolean := cardinality(p_terms) > w.long_query_terms;
    v_cap bigint := greatest(
        ceil(c_most_counted * w.long_query_terms / greatest(cardinality(p_terms), w.long_query_terms)),
        c_most_counted_if_long);
    v_holders float8[];
    v_is_capped boolean[];
BEGIN
    SELECT array_agg(counted.holders), array_agg(counted.rows = v_cap) INTO v_holders, v_is_capped
    FROM unnest(p_terms) t (term),
        LATERAL (
            SELECT v_passages * c.share AS holders, 0 AS rows
            FROM common_terms c
            WHERE c.tenant = v_tenant
                AND c.term = t.term
            UNION ALL
            SELECT coalesce(sum(capped.postings), 0), count(*)
            FROM (
                SELECT 1 AS postings FROM postings p WHERE p.tenant = v_tenant AND p.term = t.term
                UNION ALL
                SELECT cardinality(l.entries) FROM lists_of(v_tenant, t.term) l
                LIMIT v_cap
            ) capped
            LIMIT 1
        ) counted;
    IF true = ANY (v_is_capped) THEN
        v_holders := ARRAY(
            SELECT CASE WHEN t.is_capped THEN greatest(t.holders, v_passages * t.share) ELSE t.holders END
            FROM unnest(v_holders, v_is_capped, sampled_frequencies(v_tenant, p_terms)) t (holders, is_capped, share));
    END IF;
    -- A long query is matched on its rarest terms only, and their IDF is squared. Otherwise chance matches of its many
    -- common words would outweigh them.
    RETURN ARRAY(
        SELECT (t.term, t.holders, CASE WHEN v_is_long THEN idf * idf / max(idf) OVER () ELSE idf END)::query_term
        FROM unnest(p_terms, v_holders) t (term, holders),
            ln(1 + greatest(v_passages - greatest(t.holders, 1) + 0.5, 0.5) / (greatest(t.holders, 1) + 0.5)) idf
        WHERE t.holders > 0
            OR NOT v_is_long
        ORDER BY t.holders, t.term
        LIMIT 2 * w.long_query_terms);
END
$$;

CREATE FUNCTION comind_private.bm25(
    p_idf float8, p_occurrences float8, p_length float8, p_average_length float8, p_k1 float8, p_b float8
) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN p_idf * p_occurrences * (p_k1 + 1) / (p_occurrences + p_k1 * (1 - p_b + p_b * p_length / p_average_length));

-- The score that counts as a full match. It depends on the query alone, so a poor best match stays poor.
CREATE FUNCTION comind_private.full_match(p_terms comind_private.query_term[], w comind_private.weights) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT sum(t.idf) FROM unnest(p_terms[:w.full_match_terms::integer]) t);
END
$$;

-- The rarest terms find memories, within a budget. The others are looked up for those, and add to their scores.
-- A memory scores as its best passage.
CREATE FUNCTION comind_private.by_words(
    p_scope comind_private.scope, p_terms comind_private.query_term[], p_wanted integer, w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_passages_per_memory constant integer := 2;
    c_most_over_budget constant integer := 2;
    c_most_lookups_over_budget constant integer := 4;
    c_passages_for_budget constant float8 := 100000;
    -- Among more passages, more of the best matches are made of common terms alone.
    v_budget float8 := w.postings_budget * sqrt(greatest(p_scope.passages / c_passages_for_budget, 1));
    v_tenant text := p_scope.tenant;
    v_shelves integer[] := p_scope.shelves;
    v_keys bigint[] := p_scope.keys;
    v_average_length float8 := p_scope.average_length;
    v_k1 float8 := w.bm25_k1;
    v_b float8 := w.bm25_b;
    v_speaker_term float8 := w.speaker_term;
    v_full_match float8 := full_match(p_terms, w);
    v_postings float8 := 0;
    -- This many of the rarest terms have all their postings read.
    v_finders integer := 0;
    v_term query_term;
    v_others integer;
    v_found match[];
BEGIN
    FOREACH v_term IN ARRAY p_terms LOOP
        EXIT WHEN p_scope.is_large
            AND v_postings >= p_wanted
            AND v_postings + v_term.holders > v_budget;
        v_postings := v_postings + v_term.holders;
        v_finders := v_finders + 1;
    END LOOP;
    LOOP
        v_others := cardinality(p_terms) - v_finders;
        v_found := ARRAY(
            WITH found AS NOT MATERIALIZED (
                SELECT t.idf, p.*
                FROM unnest(p_terms[:v_finders]) t,
                    LATERAL (SELECT * FROM postings_of(v_tenant, t.term, v_shelves) OFFSET 0) p
                WHERE v_keys IS NULL
                    OR p.memory_key IN (SELECT unnest(v_keys))
                LIMIT CASE WHEN p_scope.is_large THEN c_most_over_budget * v_budget END
            ),
            looked_up AS (
                SELECT t.idf, p.*
                FROM (
                        SELECT CASE
                            WHEN v_others <= c_most_lookups_over_budget
                                THEN ARRAY(SELECT DISTINCT f.memory_key FROM found f ORDER BY 1)
                            -- A long query has too many terms to look up for all that were found.
                            ELSE sorted(ARRAY(
                                SELECT f.memory_key FROM found f
                                GROUP BY f.memory_key
                                ORDER BY sum(f.idf) DESC, f.memory_key DESC
                                LIMIT c_most_lookups_over_budget * v_budget / v_others))
                        END AS keys
                        OFFSET 0
                    ) f,
                    unnest(p_terms[v_finders + 1:]) t,
                    LATERAL (SELECT * FROM postings_in(v_tenant, t.term, v_shelves, f.keys) OFFSET 0) p
                WHERE v_others > 0
            ),
            best_passages AS (
                SELECT p.memory_key,
                    sum(bm25(
                        p_idf => p.idf, p_occurrences => greatest(p.occurrences, v_speaker_term),
                        p_length => p.passage_length, p_average_length => v_average_length, p_k1 => v_k1, p_b => v_b
                    )) AS score
                FROM (SELECT * FROM found UNION ALL SELECT * FROM looked_up) p
                GROUP BY p.memory_key, p.passage
                ORDER BY score DESC, p.memory_key DESC
                LIMIT c_passages_per_memory * p_wanted
            ),
            best_memories AS (
                SELECT b.memory_key, max(b.score) AS score
                FROM best_passages b
                GROUP BY b.memory_key
                ORDER BY score DESC, b.memory_key DESC
                LIMIT p_wanted
            )
            -- Strengths are scaled down to 1, because cutting them off at 1 would tie the best matches of a long query.
            SELECT (b.memory_key, b.score / greatest(v_full_match, max(b.score) OVER ()), b.score)::match
            FROM best_memories b);
        -- The rarest terms may all lie outside the scope.
        EXIT WHEN v_finders = cardinality(p_terms) OR 2 * cardinality(v_found) >= p_wanted;
        v_finders := least(2 * v_finders, cardinality(p_terms));
    END LOOP;
    RETURN v_found;
END
$$;

-- Stop words have no postings, so a query made of nothing else is looked for in the newest text itself.
CREATE FUNCTION comind_private.by_stop_words(
    p_scope comind_private.scope, p_query text, p_language regconfig, p_wanted integer, w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_memories constant integer := 20000;
    c_most_characters constant integer := 20000;
    c_most_words constant integer := 12;
    -- A word that is too long to be a term would make a pattern that takes quadratic time, so it is matched literally.
    c_longest_pattern constant integer := 2000;
    -- Only letters and digits are left, so the query cannot become syntax.
    v_words text[] := CASE
        WHEN octet_length(p_query) > c_longest_pattern THEN '{}'
        ELSE (string_to_array(bare_words(fold(p_query)), ' '))[:c_most_words]
    END;
    v_each text[] := ARRAY(SELECT DISTINCT '\m' || word || '\M' FROM unnest(v_words) word);
    v_phrase text := '\m' || array_to_string(v_words, '\W+') || '\M';
BEGIN
    IF EXISTS (SELECT FROM terms(fold(p_query), p_language)) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        WITH newest AS (
            SELECT m.key, m.at, left(m.content, c_most_characters) AS text
            FROM unnest(p_scope.contexts) path,
                LATERAL (
                    SELECT *
                    FROM memories m
                    WHERE m.tenant = p_scope.tenant
                        AND m.context = path
                    ORDER BY m.at DESC
                    OFFSET 0
                ) m
            WHERE (m.shelf IN (SELECT unnest(p_scope.shelves))) IS TRUE
                AND (p_scope.keys IS NULL OR m.key IN (SELECT unnest(p_scope.keys)))
            LIMIT c_most_memories
        )
        SELECT (n.key, held.strength, 0)::match
        FROM newest n,
            LATERAL (
                SELECT CASE
                    WHEN v_words = '{}' THEN CASE WHEN strpos(n.text, btrim(p_query)) > 0 THEN 1 END
                    WHEN n.text COLLATE unicode_case ~* ALL (v_each)
                        THEN CASE WHEN n.text COLLATE unicode_case ~* v_phrase THEN 1 ELSE w.scattered_stop_words END
                END AS strength
                OFFSET 0
            ) held
        WHERE held.strength IS NOT NULL
        ORDER BY held.strength DESC, n.at DESC
        LIMIT p_wanted);
END
$$;
