CALL comind_private.extend_memory_type('comind.hit', 'passage text, score float8, relevance float8, freshness float8,'
    ' freshness_category text, outdated boolean, collapsed comind.memory[], signals jsonb');
COMMENT ON TYPE comind.hit IS 'A recalled memory, with its best passage, its score, each signal behind that, and the sources that collapsed under it.';

-- The passage of a long memory that best matches the query, by words and meaning together.
CREATE FUNCTION comind_private.best_passage(
    m comind_private.memories, p_terms comind_private.query_term[], p_average_length float8, p_model text, p_vector halfvec,
    w comind_private.weights
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_full_match float8 := full_match(p_terms, w);
    v_best integer;
BEGIN
    SELECT s.passage INTO v_best
    FROM (
        SELECT p.passage, w.words * bm25(t.idf, p.occurrences, p.passage_length, p_average_length, w.bm25_k1, w.bm25_b) / v_full_match AS score
        FROM unnest(p_terms) t, LATERAL (
            SELECT * FROM postings p
            WHERE p.tenant = m.tenant AND p.term = t.term AND p.shelf = m.shelf AND p.memory_key = m.key AND p.occurrences > 0
            OFFSET 0) p
        UNION ALL
        SELECT v.passage, w.meaning * (1 - (v.embedding <=> p_vector))
        FROM vectors v
        WHERE v.tenant = m.tenant AND v.memory_key = m.key AND v.model = p_model AND v.dimensions = vector_dims(p_vector)
    ) s
    GROUP BY s.passage
    ORDER BY sum(s.score) DESC, s.passage LIMIT 1;
    RETURN btrim((passages(m.content, m.passage_ends))[coalesce(v_best, 1)], E' \t\r\n');
END
$$;

CREATE FUNCTION comind_private.search(
    p_scope comind_private.scope, p_query comind_private.query, p_terms comind_private.query_term[], p_wanted integer, p_kept integer,
    w comind_private.weights, OUT candidates comind_private.candidate[], OUT best_match float8, OUT has_more boolean
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The commonest terms, such as the names of the two who talk, are the dearest to read and say the least.
    v_telling query_term[] := ARRAY(SELECT t FROM unnest(p_terms) t WHERE t.holders <= greatest(w.common_above * p_scope.passages, 100));
    v_enough integer := CASE WHEN p_query.vector IS NULL THEN p_wanted ELSE 1 END;
    v_by_words match[] := '{}';
    v_by_meaning match[] := '{}';
    v_by_dates bigint[];
BEGIN
    IF w.words > 0 THEN
        v_by_words := by_words(p_scope, v_telling, p_wanted, w);
        IF cardinality(v_by_words) < v_enough AND cardinality(v_telling) < cardinality(p_terms) THEN
            v_by_words := by_words(p_scope, p_terms, p_wanted, w);
        END IF;
        IF v_by_words = '{}' THEN
            v_by_words := by_stop_words(p_scope, p_query.text, p_query.language, p_wanted, w);
        END IF;
    END IF;
    IF p_query.vector IS NOT NULL THEN
        v_by_meaning := by_meaning(p_scope, p_query.model, p_query.vector, p_wanted, ARRAY(SELECT b.key FROM unnest(v_by_words) b WHERE p_scope.is_large), w);
    END IF;
    IF NOT isempty(p_query.dates) AND w.date_alone > 0 THEN
        v_by_dates := by_dates(p_scope, p_query.dates, p_wanted);
    END IF;
    candidates := candidates(p_scope, v_by_words, v_by_meaning, v_by_dates, p_query, p_kept, w);
    SELECT coalesce(max(greatest(c.match, w.vague_below * c.date)), 0) INTO best_match FROM unnest(candidates) c;
    has_more := p_wanted <= greatest(cardinality(v_by_words), 2 * cardinality(v_by_meaning)) OR (cardinality(candidates) >= p_kept) IS TRUE;
END
$$;

-- Those of p_keys that are not among the candidates yet, as candidates that match nothing.
CREATE FUNCTION comind_private.further_candidates(
    p_scope comind_private.scope, p_candidates comind_private.candidate[], p_keys bigint[], w comind_private.weights
) RETURNS comind_private.candidate[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN candidates(p_scope, '{}', '{}', ARRAY(
        SELECT wanted FROM unnest(p_keys) wanted WHERE p_scope.keys IS NULL OR wanted IN (SELECT unnest(p_scope.keys))
        EXCEPT SELECT c.key FROM unnest(p_candidates) c), NULL, NULL, w);
END
$$;

-- Planning would cost more than the search, so plans are made once, perhaps while the tables are
-- empty. The settings keep such a plan on the indexes.
CREATE FUNCTION comind.recall(
    tenant text, query text, embedding halfvec DEFAULT NULL, context text DEFAULT '', "limit" integer DEFAULT 10,
    now timestamptz DEFAULT NULL, as_of timestamptz DEFAULT NULL, descendants boolean DEFAULT false,
    include_cold boolean DEFAULT false, scratch text DEFAULT NULL, thread text DEFAULT NULL, speaker text DEFAULT NULL,
    types text[] DEFAULT NULL, tier text DEFAULT NULL, status text DEFAULT NULL,
    tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, min_relevance float8 DEFAULT 0,
    exclude uuid[] DEFAULT '{}', skip_repeats boolean DEFAULT false, profile text DEFAULT 'default', model text DEFAULT NULL
) RETURNS SETOF comind.hit
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    c_most_wanted constant integer := 10000;
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := coalesce(now, as_of, statement_timestamp());
    v_settings tenant_settings := settings_of(tenant);
    v_language regconfig := coalesce(v_settings.language, 'simple');
    v_context text := context_path(context);
    v_contexts text[] := lineage(v_context) || CASE WHEN descendants THEN descendants(tenant, v_context) END;
    v_filter filter := (thread, speaker, upper(types::text)::text[], tier, status, tags, metadata, since, until, as_of);
    v_with_cold boolean := include_cold OR tier IS NOT DISTINCT FROM 'cold';
    w weights := profile_weights(tenant, profile);
    v_lens pull[] := lens_of(tenant, v_context, v_settings.model, v_settings.dimensions, w);
    v_has_edges boolean := EXISTS (SELECT FROM edges e WHERE e.tenant = recall.tenant);
    v_wanted integer := greatest(w.candidates, 2 * ("limit" + cardinality(exclude)));
    -- What is dropped after the search must not have taken another's place.
    v_kept integer := CASE WHEN min_relevance = 0 THEN w.finalists + "limit" END;
    v_query query;
    v_terms query_term[];
    v_scope scope;
    v_found record;
    v_best_warm float8;
    v_vagueness float8 := 0;
    v_candidates candidate[];
    v_outdated outdated[];
    v_scored scored[];
    v_placed placed[];
BEGIN
    PERFORM refuse(coalesce(
        text_problem('query', query, 65536), range_problem('limit', "limit", 1, 1000), filter_problem(v_filter),
        range_problem('min_relevance', min_relevance, 0, 1), time_problem('now', v_now),
        CASE WHEN status = 'retracted' OR status = 'superseded' AND as_of IS NULL
            THEN format('recall finds what holds now, or held at as_of: list_memories shows what is %s', status) END
    )), refuse_other_model(v_settings, model, vector_dims(embedding)), checked_vector(embedding, NULL);
    v_scope := scope_of(tenant, v_contexts, v_filter, exclude, scratch, v_now, v_with_cold, w.exact_below::bigint);
    v_query := (query, v_language, ARRAY(SELECT t.term FROM terms(query, v_language) t), named_dates(query, v_now),
        time_asked_about(query), v_settings.model, CASE WHEN w.meaning > 0 THEN embedding END);
    v_terms := weighed_terms(v_scope, v_query.terms, w);

    LOOP
        v_found := search(v_scope, v_query, v_terms, v_wanted, v_kept, w);
        IF NOT v_with_cold AND v_found.best_match < w.cold_below AND has_cold(v_scope) AND NOT names_no_subject(query) THEN
            v_best_warm := v_found.best_match;
            v_with_cold := true;
            v_kept := NULL;
            v_scope := scope_of(tenant, v_contexts, v_filter, exclude, scratch, v_now, v_with_cold, w.exact_below::bigint);
            CONTINUE;
        END IF;
        v_candidates := v_found.candidates;
        IF v_best_warm IS NOT NULL THEN
            v_candidates := ARRAY(SELECT c FROM unnest(v_candidates) c WHERE c.tier <> 'cold' OR c.match > w.cold_margin * v_best_warm OR c.date > 0);
        END IF;

        IF v_lens <> '{}' THEN
            v_vagueness := vagueness(query, v_found.best_match, w);
        END IF;
        IF v_vagueness > 0 THEN
            v_candidates := v_candidates || ARRAY(
                SELECT c FROM unnest(further_candidates(v_scope, v_candidates, by_intent(v_scope, v_lens, v_settings.model, w), w)) c
                WHERE c.tier <> 'cold' OR v_best_warm IS NULL);
        END IF;
        IF v_has_edges THEN
            v_outdated := outdated_among(v_scope, v_candidates);
            v_candidates := v_candidates
                || further_candidates(v_scope, v_candidates, ARRAY(SELECT o.replacement_key FROM unnest(v_outdated) o), w);
        END IF;

        v_scored := scored(v_scope, v_candidates, v_lens, v_vagueness, v_settings.model, w);
        IF min_relevance > 0 THEN
            v_scored := ARRAY(SELECT s FROM unnest(v_scored) s WHERE s.relevance >= min_relevance);
        END IF;
        IF v_query.asks_about IN ('present', 'before') AND isempty(v_query.dates) AND v_query.vector IS NOT NULL AND v_vagueness = 0 AND w.version_above < 2 THEN
            v_scored := with_right_version(tenant, v_scored, v_query, w);
        END IF;
        v_placed := CASE WHEN v_has_edges THEN prefer_artifacts(tenant, v_scored, v_outdated, "limit", w)
            ELSE ARRAY(SELECT ((s.candidate).id, s.score, '{}')::placed FROM unnest(v_scored) s) END;
        IF skip_repeats THEN
            v_placed := without_repeats(tenant, v_placed);
        END IF;
        -- Look further only if that has left places free.
        EXIT WHEN cardinality(v_placed) >= least("limit", cardinality(v_scored)) OR NOT v_found.has_more OR v_wanted >= c_most_wanted;
        v_wanted := v_wanted * 4;
        v_kept := v_kept * 4;
    END LOOP;

    RETURN QUERY
    WITH best AS (
        SELECT (s.candidate).*, s.relevance, s.intent, s.access, s.consolidation, s.is_other_version, p.score, p.collapsed
        FROM unnest(v_placed) p JOIN unnest(v_scored) s ON (s.candidate).id = p.id
        ORDER BY p.score DESC, cosine DESC NULLS LAST, fresh_at DESC, id DESC LIMIT "limit"
    )
    SELECT s.*,
        CASE WHEN cardinality((stored.m).passage_ends) = 1 THEN s.content
            ELSE best_passage(stored.m, v_terms, v_scope.average_length, v_settings.model, embedding, w) END,
        b.score, b.relevance, b.freshness, freshness_category(b.freshness),
        b.id IN (SELECT o.id FROM unnest(v_outdated) o),
        ARRAY(SELECT under FROM unnest(b.collapsed) source, memory_by_id(recall.tenant, source) u, shown(u) under),
        jsonb_build_object(
            'words', b.words, 'bm25', b.bm25, 'meaning', b.meaning, 'cosine', coalesce(b.cosine, 0),
            'neighbours', b.neighbours, 'thread', b.thread, 'speaker', b.speaker, 'date', b.date,
            'length', b.length, 'wording', b.wording, 'version', b.is_other_version::integer,
            'freshness', b.freshness, 'importance', b.importance, 'intent', b.intent,
            'vagueness', v_vagueness, 'access', b.access, 'consolidation', b.consolidation)
    FROM best b, LATERAL (SELECT ROW(m.*)::memories AS m FROM memories m WHERE m.tenant = recall.tenant AND m.key = b.key OFFSET 0) stored, shown(stored.m) s
    ORDER BY b.score DESC, b.cosine DESC NULLS LAST, b.fresh_at DESC, b.id DESC;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.recall IS 'The memories of a context and its ancestors that best answer a query, best first. With no `embedding` it goes by words alone. Changes nothing.';
