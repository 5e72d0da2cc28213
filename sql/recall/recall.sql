-- Finds candidates, scores them, places conclusions above their sources, and returns the best as hits.
CREATE FUNCTION comind.recall(
    tenant text, query text, embedding halfvec DEFAULT NULL, context text DEFAULT '', "limit" integer DEFAULT 10,
    now timestamptz DEFAULT NULL, as_of timestamptz DEFAULT NULL, descendants boolean DEFAULT false,
    include_cold boolean DEFAULT false, scratch text DEFAULT NULL, thread text DEFAULT NULL, speaker text DEFAULT NULL,
    types text[] DEFAULT NULL, tier text DEFAULT NULL, status text DEFAULT NULL,
    tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, min_relevance float8 DEFAULT 0,
    exclude uuid[] DEFAULT '{}', skip_repeats boolean DEFAULT false, profile text DEFAULT 'default',
    model text DEFAULT NULL, within text DEFAULT NULL, contexts text[] DEFAULT NULL, "where" jsonb DEFAULT NULL,
    utc_offset integer DEFAULT NULL, entity text DEFAULT NULL
) RETURNS SETOF comind.hit
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    c_most_wanted constant integer := 10000;
    c_widening constant integer := 4;
    c_read_characters constant integer := 1000;
    v_outer text := enter_tenant(tenant, within);
    v_now timestamptz := coalesce(now, as_of, statement_timestamp());
    v_settings tenant_settings := settings_of(tenant);
    v_language regconfig := language_of(v_settings);
    v_named text[] := named_contexts(tenant, within, context, contexts);
    v_lineage text[] := seen_from(tenant, v_named, p_with_descendants => false);
    v_contexts text[] := CASE
        WHEN descendants THEN seen_from(tenant, v_named, p_with_descendants => true)
        ELSE v_lineage
    END;
    v_with_cold boolean := include_cold OR tier IS NOT DISTINCT FROM 'cold';
    w weights := profile_weights(tenant, profile);
    v_lens pull[] := lens_of(tenant, v_lineage, v_settings.model, v_settings.dimensions, w);
    v_has_edges boolean := EXISTS (SELECT FROM edges e WHERE e.tenant = recall.tenant);
    v_wanted integer := greatest(w.candidates, 2 * ("limit" + cardinality(exclude)));
    -- What is dropped after the search must not have taken another's place.
    v_kept integer := CASE WHEN min_relevance = 0 THEN w.finalists + "limit" END;
    v_filter filter;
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
    v_filter.thread := thread;
    v_filter.speaker := speaker;
    v_filter.types := upper(types::text)::text[];
    v_filter.tier := tier;
    v_filter.status := status;
    v_filter.tags := tags;
    v_filter.metadata := metadata;
    v_filter.since := since;
    v_filter.until := until;
    v_filter.as_of := as_of;
    IF "where" IS NOT NULL THEN
        v_filter := with_where(v_filter, "where");
    END IF;
    IF entity IS NOT NULL THEN
        v_filter.keys := keys_about(tenant, v_contexts, entity, v_language);
    END IF;

    PERFORM
        refuse(coalesce(
            text_problem('query', query, p_most_bytes => 65536),
            range_problem('limit', "limit", p_low => 1, p_high => 1000),
            filter_problem(v_filter),
            range_problem('min_relevance', min_relevance, p_low => 0, p_high => 1),
            time_problem('now', v_now),
            range_problem('utc_offset', coalesce(utc_offset, 0), p_low => -86400, p_high => 86400),
            CASE WHEN status = 'retracted' OR (status = 'superseded' AND as_of IS NULL)
                THEN format('recall finds what holds now, or held at as_of: list_memories shows what is %s', status)
            END)),
        refuse_other_model(v_settings, model, vector_dims(embedding)),
        checked_vector(embedding, p_dimensions => NULL);

    v_scope := scope_of(
        tenant, v_contexts, v_filter, p_exclude => exclude, p_scratch => scratch, p_now => v_now,
        p_with_cold => v_with_cold, p_exact_below => w.exact_below::bigint);
    v_query.text := query;
    v_query.language := v_language;
    v_query.terms := ARRAY(SELECT t.term FROM terms(query, v_language) t);
    v_query.dates := named_dates(query, v_now, coalesce(utc_offset, 0));
    IF utc_offset IS NULL AND NOT isempty(v_query.dates) THEN
        v_query.dates := named_dates(query, v_now, last_utc_offset(tenant, v_named[1]));
    END IF;
    v_query.answer_wanted := answer_wanted(left(query, c_read_characters));
    v_query.is_about_assistant := asks_about_assistant(left(query, c_read_characters));
    v_query.model := v_settings.model;
    v_query.vector := CASE WHEN w.meaning > 0 THEN embedding END;
    v_terms := weighed_terms(v_scope, v_query.terms, w);

    LOOP
        v_found := search(v_scope, v_query, v_terms, p_wanted => v_wanted, p_kept => v_kept, w => w);

        -- If nothing warm matches well, the search starts again with the cold tier in scope.
        IF NOT v_with_cold
            AND v_found.best_match < w.cold_below
            AND has_cold(v_scope)
            AND NOT is_vague_query(query)
        THEN
            v_best_warm := v_found.best_match;
            v_with_cold := true;
            v_kept := NULL;
            v_scope := scope_of(
                tenant, v_contexts, v_filter, p_exclude => exclude, p_scratch => scratch, p_now => v_now,
                p_with_cold => v_with_cold, p_exact_below => w.exact_below::bigint);
            CONTINUE;
        END IF;
        v_candidates := v_found.candidates;
        IF v_best_warm IS NOT NULL THEN
            v_candidates := ARRAY(
                SELECT c
                FROM unnest(v_candidates) c
                WHERE c.tier <> 'cold'
                    OR c.match > w.cold_margin * v_best_warm
                    OR c.date > 0);
        END IF;

        -- A vague query says too little to search by, so the lens brings candidates of its own.
        IF v_lens <> '{}' THEN
            v_vagueness := vagueness(query, v_found.best_match, w);
        END IF;
        IF v_vagueness > 0 THEN
            v_candidates := v_candidates || ARRAY(
                SELECT c
                FROM unnest(
                    extra_candidates(v_scope, v_candidates, by_intent(v_scope, v_lens, v_settings.model, w), w)) c
                WHERE c.tier <> 'cold'
                    OR v_best_warm IS NULL);
        END IF;

        -- What replaces an outdated candidate must be ranked too, even if it matches nothing.
        IF v_has_edges THEN
            v_outdated := outdated_among(v_scope, v_candidates);
        END IF;
        IF v_outdated <> '{}' THEN
            v_candidates := v_candidates || extra_candidates(
                v_scope, v_candidates, ARRAY(SELECT o.replacement_key FROM unnest(v_outdated) o), w);
        END IF;

        v_scored := scored(v_scope, v_candidates, v_lens, v_vagueness, v_settings.model, w);
        IF min_relevance > 0 THEN
            v_scored := ARRAY(SELECT s FROM unnest(v_scored) s WHERE s.relevance >= min_relevance);
        END IF;

        IF v_outdated <> '{}' OR EXISTS (SELECT FROM unnest(v_candidates) c WHERE c.type <> 'OBSERVATION') THEN
            v_placed := prefer_artifacts(tenant, v_scored, v_outdated, "limit", w);
        ELSE
            v_placed := ARRAY(SELECT ((s.candidate).id, s.score, '{}')::placed FROM unnest(v_scored) s);
        END IF;
        IF skip_repeats THEN
            v_placed := without_repeats(tenant, v_placed);
        END IF;

        -- The search widens only if collapsing or skipping has left places free.
        EXIT WHEN cardinality(v_placed) >= least("limit", cardinality(v_scored))
            OR NOT v_found.has_more
            OR v_wanted >= c_most_wanted;
        v_wanted := v_wanted * c_widening;
        v_kept := v_kept * c_widening;
    END LOOP;

    RETURN QUERY
    WITH best AS (
        SELECT (s.candidate).*, s.relevance, s.intent, s.access, s.consolidation,
            p.score, p.collapsed
        FROM unnest(v_placed) p
        JOIN unnest(v_scored) s ON (s.candidate).id = p.id
        ORDER BY p.score DESC, cosine DESC NULLS LAST, fresh_at DESC, id DESC
        LIMIT "limit"
    )
    SELECT hit.*
    FROM best b,
        LATERAL (
            SELECT ROW(m.*)::memories AS m
            FROM memories m
            WHERE m.tenant = recall.tenant
                AND m.key = b.key
            OFFSET 0
        ) stored,
        shown(stored.m) s,
        LATERAL (
            SELECT b.id IN (SELECT o.id FROM unnest(v_outdated) o) AS outdated,
                ARRAY(
                    SELECT under
                    FROM unnest(b.collapsed) source, memory_by_id(recall.tenant, source) u, shown(u) under
                ) AS collapsed
        ) looked_up,
        make_hit(
            s,
            passage => CASE
                WHEN cardinality((stored.m).passage_ends) = 1 THEN s.content
                ELSE best_passage(stored.m, v_terms, v_scope.average_length, v_settings.model, embedding, w)
            END,
            score => b.score,
            relevance => b.relevance,
            freshness => b.freshness,
            freshness_category => freshness_category(b.freshness),
            outdated => looked_up.outdated,
            collapsed => looked_up.collapsed,
            signals => jsonb_build_object(
                'words', b.words,
                'bm25', b.bm25,
                'meaning', b.meaning,
                'cosine', coalesce(b.cosine, 0),
                'neighbours', b.neighbours,
                'thread', b.thread,
                'speaker', b.speaker,
                'date', b.date,
                'length', b.length,
                'wording', b.wording,
                'role', b.role,
                'passages', b.passages,
                'entities', b.entities,
                -- No longer a signal. It was released, so it stays.
                'version', 0,
                'freshness', b.freshness,
                'importance', b.importance,
                'intent', b.intent,
                'vagueness', v_vagueness,
                'access', b.access,
                'consolidation', b.consolidation
            )
        ) hit
    ORDER BY b.score DESC, b.cosine DESC NULLS LAST, b.fresh_at DESC, b.id DESC;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.recall IS
    'The memories of a context and its ancestors that best answer a query, best first. With no `embedding` it goes '
    'by words alone. `contexts` names several, in place of `context`. `utc_offset` is the asker''s, in seconds east: '
    'by default, that of the first context''s latest memory. `entity` keeps what is about one of `entities`. '
    'Changes nothing.';
