CREATE TYPE comind_private.scored AS (
    candidate comind_private.candidate,
    relevance float8,
    intent float8,
    access float8,
    consolidation float8,
    score float8
);
CALL comind_private.create_constructor('comind_private.scored');

CREATE FUNCTION comind_private.freshness_category(p_freshness float8) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN p_freshness >= 0.9 THEN 'fresh'
    WHEN p_freshness >= 0.5 THEN 'recent'
    WHEN p_freshness >= 0.2 THEN 'aging'
    ELSE 'stale'
END;

-- Relevance is the base, and the other signals multiply it, each within a bound. Added on, they let a
-- fresh or popular memory on another subject beat the answer. Only the classic profiles add them.
CREATE FUNCTION comind_private.scored(
    p_scope comind_private.scope, p_candidates comind_private.candidate[], p_lens comind_private.pull[],
    p_vagueness float8, p_model text, w comind_private.weights
) RETURNS comind_private.scored[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Evidence can pass 1. Scaling keeps the order, and leaves weak evidence weak.
    v_scale float8 := (SELECT greatest(max(c.evidence), 1) FROM unnest(p_candidates) c);
    v_intents match[] := CASE WHEN p_lens <> '{}' THEN intents(p_scope.tenant, p_candidates, p_lens, p_model, w) END;
    v_strongest_pull float8 := coalesce((p_lens[1]).strength, 1);
    v_has_uses boolean := EXISTS (SELECT FROM uses u WHERE u.tenant = p_scope.tenant);
BEGIN
    RETURN ARRAY(
        SELECT scored
        FROM unnest(p_candidates) c
        -- Finished work serves no goal any more.
        LEFT JOIN unnest(v_intents) i ON i.key = c.key AND NOT c.is_closed
        LEFT JOIN LATERAL (
            SELECT * FROM usage_of(p_scope.tenant, c.key, p_scope.now) WHERE v_has_uses OFFSET 0
        ) u ON true,
        LATERAL (
            SELECT c.evidence / v_scale AS relevance,
                coalesce(i.strength, 0) AS intent,
                coalesce(u.access, 0) AS access,
                coalesce(u.consolidation, unused_consolidation()) AS consolidation
            OFFSET 0
        ) s,
        make_scored(
            candidate => c,
            relevance => s.relevance,
            intent => s.intent,
            access => s.access,
            consolidation => s.consolidation,
            score =>
                w.product
                    * (s.relevance + p_vagueness * w.lens_when_vague * (s.intent / v_strongest_pull - s.relevance))
                    * prior_boost(
                        p_freshness => c.freshness, p_freshness_weight => w.freshness,
                        p_importance => c.importance, p_importance_weight => w.importance,
                        p_is_summary => c.type = 'SUMMARY', p_summary_weight => w.summary)
                    * (1 + w.intent * s.intent)
                    * (1 + w.use
                        * (s.access + (s.consolidation - unused_consolidation()) / (1 - unused_consolidation())) / 2)
                + w.add_relevance * s.relevance
                + w.add_similarity * coalesce(c.cosine, c.words)
                + w.add_intent * least(s.intent, 1)
                + w.add_importance * c.importance
                + w.add_access * s.access
                + w.add_freshness * c.freshness
                + w.add_consolidation * s.consolidation
        ) scored);
END
$$;
