-- The columns of a memory, then the ranking's.
DO $$
BEGIN
    EXECUTE format(
        'CREATE TYPE comind.hit AS (%s, passage text, score float8, relevance float8, freshness float8,'
        ' freshness_category text, signals jsonb)',
        (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = 'comind.memory'::regclass));
END
$$;
COMMENT ON TYPE comind.hit IS 'A recalled memory, with its best passage, its score and each signal behind that.';

CREATE FUNCTION comind_private.scope_of(p_tenant text, p_context text, p_descendants boolean, p_filter comind_private.filter)
RETURNS comind_private.scope
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_contexts text[] := lineage(p_context) || CASE WHEN p_descendants THEN descendants(p_tenant, p_context) END;
BEGIN
    RETURN (
        p_tenant,
        v_contexts,
        ARRAY(SELECT DISTINCT shelf(path) FROM unnest(v_contexts) path),
        CASE WHEN NOT p_filter IS NULL THEN ARRAY(
            SELECT f.key FROM unnest(v_contexts) path, LATERAL (SELECT f.key FROM filtered(p_tenant, path, p_filter) f OFFSET 0) f
        ) END
    )::scope;
END
$$;

-- Planning would cost more than the search, so plans are made once, perhaps while the tables are
-- empty. The settings keep such a plan on the indexes.
CREATE FUNCTION comind.recall(
    tenant text, query text, embedding halfvec DEFAULT NULL, context text DEFAULT '', "limit" integer DEFAULT 10,
    now timestamptz DEFAULT NULL, descendants boolean DEFAULT false, thread text DEFAULT NULL,
    speaker text DEFAULT NULL, tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, min_relevance float8 DEFAULT 0,
    profile text DEFAULT 'default', model text DEFAULT NULL
) RETURNS SETOF comind.hit
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := coalesce(now, statement_timestamp());
    v_settings tenant_settings := settings_of(tenant);
    v_language regconfig := coalesce(v_settings.language, 'simple');
    v_filter filter := (thread, speaker, tags, metadata, since, until);
    w weights := jsonb_populate_record(NULL::weights, profile_weights(tenant, profile));
    v_wanted integer := greatest(w.candidates, "limit");
    v_scope scope;
    v_terms query_term[];
    v_by_words match[] := '{}';
    v_by_meaning match[] := '{}';
    v_candidates candidate[];
    v_scale float8;
BEGIN
    PERFORM refuse(coalesce(
        text_problem('query', query, 65536), range_problem('limit', "limit", 1, 1000), filter_problem(v_filter),
        range_problem('min_relevance', min_relevance, 0, 1), time_problem('now', v_now)
    )), refuse_other_model(v_settings, model, vector_dims(embedding)), checked_vector(embedding, NULL);

    v_scope := scope_of(tenant, context_path(context), descendants, v_filter);
    v_terms := query_terms(tenant, query, v_language, w);
    IF w.words > 0 THEN
        v_by_words := by_words(v_scope, v_terms, v_wanted, w);
        IF v_by_words = '{}' AND NOT EXISTS (SELECT FROM terms(fold(query), v_language)) THEN
            v_by_words := by_stop_words(v_scope, query, v_wanted, w);
        END IF;
    END IF;
    IF w.meaning > 0 AND embedding IS NOT NULL THEN
        v_by_meaning := by_meaning(v_scope, v_settings.model, embedding, v_wanted);
    END IF;
    v_candidates := candidates(v_scope, v_by_words, v_by_meaning, v_terms, named_dates(query, v_now), w);
    -- Evidence can pass 1. Scaling keeps the order, and leaves weak evidence weak.
    SELECT greatest(max(c.evidence), 1) INTO v_scale FROM unnest(v_candidates) c;

    RETURN QUERY
    WITH best AS MATERIALIZED (
        SELECT c.*, f.relevance, f.freshness,
            f.relevance * (1 - w.freshness + w.freshness * f.freshness) * (1 + w.importance * (2 * c.importance - 1)) AS score
        FROM unnest(v_candidates) c,
            LATERAL (SELECT c.evidence / v_scale AS relevance, decay(c.at, v_now, w.half_life_days) AS freshness) f
        WHERE f.relevance >= min_relevance
        ORDER BY score DESC, c.cosine DESC NULLS LAST, c.at DESC, c.id DESC LIMIT "limit"
    )
    SELECT s.*,
        CASE WHEN cardinality(m.passage_ends) = 1 THEN m.content ELSE best_passage(m, v_terms, v_settings.model, embedding, w) END,
        b.score, b.relevance, b.freshness, freshness_category(b.freshness),
        jsonb_build_object(
            'words', b.words, 'bm25', b.bm25, 'meaning', b.meaning, 'cosine', coalesce(b.cosine, 0),
            'neighbours', b.neighbours, 'thread', b.thread, 'speaker', b.speaker, 'date', b.date,
            'length', b.length, 'freshness', b.freshness, 'importance', b.importance)
    FROM best b, memory_by_id(recall.tenant, b.id) m, shown(m) s
    ORDER BY b.score DESC, b.cosine DESC NULLS LAST, b.at DESC, b.id DESC;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.recall IS 'The memories of a context and its ancestors that best answer a query, best first. With no `embedding` it goes by words alone. Changes nothing.';
