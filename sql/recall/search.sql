-- Searches by words, by meaning and by dates, each for p_wanted memories, and keeps the best p_kept as candidates.
-- `has_more` says that a wider search could find others.
CREATE FUNCTION comind_private.search(
    p_scope comind_private.scope, p_query comind_private.query, p_terms comind_private.query_term[],
    p_wanted integer, p_kept integer, w comind_private.weights,
    OUT candidates comind_private.candidate[], OUT best_match float8, OUT has_more boolean
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_never_common_up_to constant integer := 100;
    -- The commonest terms, such as the names of the two who talk, cost the most to read and say the least.
    v_rare_terms query_term[] := ARRAY(
        SELECT t
        FROM unnest(p_terms) t
        WHERE t.holders <= greatest(w.common_above * p_scope.passages, c_never_common_up_to));
    v_enough integer := CASE WHEN p_query.vector IS NULL THEN p_wanted ELSE 1 END;
    v_by_words match[] := '{}';
    v_likely bigint[] := '{}';
    v_by_meaning match[] := '{}';
    v_by_dates bigint[];
BEGIN
    IF w.words > 0 THEN
        v_by_words := by_words(p_scope, v_rare_terms, p_wanted, w);
        IF cardinality(v_by_words) < v_enough AND cardinality(v_rare_terms) < cardinality(p_terms) THEN
            v_by_words := by_words(p_scope, p_terms, p_wanted, w);
        END IF;
        IF v_by_words = '{}' THEN
            v_by_words := by_stop_words(p_scope, p_query.text, p_query.language, p_wanted, w);
        END IF;
    END IF;
    IF p_query.vector IS NOT NULL THEN
        IF p_scope.is_large THEN
            v_likely := ARRAY(SELECT b.key FROM unnest(v_by_words) b);
        END IF;
        v_by_meaning := by_meaning(p_scope, p_query.model, p_query.vector, p_wanted, v_likely, w);
    END IF;
    IF NOT isempty(p_query.dates) AND w.date_alone > 0 THEN
        v_by_dates := by_dates(p_scope, p_query.dates, p_wanted);
    END IF;

    candidates := candidates(
        p_scope, p_by_words => v_by_words, p_by_meaning => v_by_meaning, p_other_keys => v_by_dates,
        p_query => p_query, p_kept => p_kept, w => w);
    SELECT coalesce(max(greatest(c.match, w.vague_below * c.date)), 0) INTO best_match FROM unnest(candidates) c;
    has_more := p_wanted <= greatest(cardinality(v_by_words), 2 * cardinality(v_by_meaning))
        OR (cardinality(candidates) >= p_kept) IS TRUE;
END
$$;

-- Those of p_keys that are not among the candidates yet, as candidates that match nothing.
CREATE FUNCTION comind_private.extra_candidates(
    p_scope comind_private.scope, p_candidates comind_private.candidate[], p_keys bigint[], w comind_private.weights
) RETURNS comind_private.candidate[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN candidates(
        p_scope, p_by_words => '{}', p_by_meaning => '{}', p_query => NULL, p_kept => NULL, w => w,
        p_other_keys => ARRAY(
            SELECT wanted
            FROM unnest(p_keys) wanted
            WHERE p_scope.keys IS NULL
                OR wanted IN (SELECT unnest(p_scope.keys))
            EXCEPT
            SELECT c.key FROM unnest(p_candidates) c));
END
$$;
