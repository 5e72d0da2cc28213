-- A cue of the lens with its pull: a goal's is lens_goal times the goal's weight.
CREATE TYPE comind_private.pull AS (id uuid, strength float8, terms integer[], embedding halfvec);

-- The goals and identity texts that steer recall in some contexts, strongest first. p_lineage has their ancestors too.
CREATE FUNCTION comind_private.lens_of(
    p_tenant text, p_lineage text[], p_model text, p_dimensions integer, w comind_private.weights
) RETURNS comind_private.pull[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM cues c
        WHERE c.tenant = p_tenant
            AND c.context = ANY (p_lineage)
    ) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        WITH strengths AS (
            SELECT g.id, w.lens_goal * g.weight AS strength
            FROM goals g
            WHERE g.tenant = p_tenant
                AND g.context = ANY (p_lineage)
                AND g.status = 'active'
                AND is_steering(ROW(g.*))
            UNION ALL
            SELECT c.id, CASE c.kind
                WHEN 'directives' THEN w.lens_directive
                WHEN 'values' THEN w.lens_value
                WHEN 'watch_words' THEN w.lens_watch_word
                ELSE w.lens_intent
            END
            FROM cues c
            WHERE c.tenant = p_tenant
                AND c.context = ANY (p_lineage)
                AND c.kind = ANY (steering_fields())
                -- The nearest intent replaces those above it.
                AND NOT (c.kind = 'intent' AND EXISTS (
                    SELECT FROM cues nearer
                    WHERE nearer.tenant = p_tenant
                        AND nearer.context = ANY (p_lineage)
                        AND nearer.kind = 'intent'
                        AND nearer.context <> c.context
                        AND is_within(nearer.context, c.context)))
        )
        SELECT (p.id, p.strength, c.terms, (
            SELECT v.embedding
            FROM cue_vectors v
            WHERE v.tenant = p_tenant
                AND v.cue_id = p.id
                AND v.model = p_model
                AND v.dimensions = p_dimensions))::pull
        FROM strengths p,
            LATERAL (
                SELECT c.terms
                FROM cues c
                WHERE c.tenant = p_tenant
                    AND c.id = p.id
                OFFSET 0
            ) c
        WHERE p.strength > 0
        ORDER BY p.strength DESC, p.id DESC);
END
$$;

-- A query such as "what next?" names no subject, however well its few words match.
CREATE FUNCTION comind_private.is_vague_query(p_query text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_empty_words constant tsvector := to_tsvector('english',
        'next now today first else anything something thing things work working focus priority priorities important '
        'matter matters need must could would shall go going get ready continue proceed start left remaining pending '
        'update status news new latest progress stand know think thoughts hmm idea ideas suggest suggestion advice '
        'help tell remind remember recall catch happening relevant attention mind step steps please ok okay right '
        'let us ll ve re m d');
    c_long_query_characters constant integer := 200;
BEGIN
    RETURN length(p_query) < c_long_query_characters
        AND tsvector_to_array(to_tsvector('english', p_query)) <@ tsvector_to_array(c_empty_words);
END
$$;

-- From 0, where the query decides, to 1, where the lens does.
CREATE FUNCTION comind_private.vagueness(p_query text, p_best_match float8, w comind_private.weights) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN is_vague_query(p_query) THEN 1
    ELSE greatest(0, least(1, 2 * (1 - p_best_match / (w).vague_below)))
END;

-- What serves the strongest cues, by words, by meaning or by a link, whatever the query.
CREATE FUNCTION comind_private.by_intent(
    p_scope comind_private.scope, p_lens comind_private.pull[], p_model text, w comind_private.weights
) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_wanted integer := w.lens_candidates;
    v_cue pull;
    v_found match[];
BEGIN
    FOREACH v_cue IN ARRAY p_lens[:w.lens_searches::integer] LOOP
        v_found := v_found || by_words(p_scope, weighed_terms(p_scope, v_cue.terms, w), v_wanted, w);
        IF v_cue.embedding IS NOT NULL AND w.meaning > 0 THEN
            v_found := v_found || by_meaning(p_scope, p_model, v_cue.embedding, v_wanted, p_likely => '{}', w => w);
        END IF;
    END LOOP;
    RETURN ARRAY(
        SELECT f.key FROM unnest(v_found) f
        UNION
        SELECT linked.key
        FROM unnest(p_lens) cue,
            LATERAL (
                SELECT m.key
                FROM goal_links l, memory_by_id(l.tenant, l.memory_id) m
                WHERE l.tenant = p_scope.tenant
                    AND l.goal_id = cue.id
                    AND m.shelf = ANY (p_scope.shelves)
                ORDER BY l.memory_id DESC
                LIMIT v_wanted
            ) linked);
END
$$;

-- For each candidate, the pull of the cue that it serves best.
CREATE FUNCTION comind_private.intents(
    p_tenant text, p_candidates comind_private.candidate[], p_lens comind_private.pull[], p_model text,
    w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH cosines AS (
            SELECT c.key, cue.id, max(1 - (v.embedding <=> cue.embedding)) AS cosine
            FROM unnest(p_candidates) c,
                LATERAL (
                    SELECT *
                    FROM vectors v
                    WHERE v.tenant = p_tenant
                        AND v.memory_key = c.key
                        AND v.model = p_model
                    OFFSET 0
                ) v,
                unnest(p_lens) cue
            WHERE v.dimensions = vector_dims(cue.embedding)
                AND w.meaning > 0
            GROUP BY c.key, cue.id
        ),
        -- As for a query, meaning counts from what unrelated text gets: here, the average candidate.
        cosines_with_floor AS (
            SELECT c.*,
                (sum(c.cosine) OVER (PARTITION BY c.id) - c.cosine) / count(*) OVER (PARTITION BY c.id) AS floor
            FROM cosines c
        ),
        -- How far a candidate serves a cue: by its meaning, by its words, or by a link.
        shares AS (
            SELECT f.key, f.id, (f.cosine - f.floor) / (1 - f.floor) / w.lens_full_meaning AS share
            FROM cosines_with_floor f
            WHERE f.cosine > f.floor
            UNION ALL
            SELECT c.key, cue.id,
                (SELECT count(*) FROM unnest(cue.terms) term WHERE term = ANY (m.terms))
                    / least(cardinality(cue.terms), w.full_match_terms)
            FROM unnest(p_candidates) c,
                LATERAL (
                    SELECT m.terms
                    FROM memories m
                    WHERE m.tenant = p_tenant
                        AND m.key = c.key
                    OFFSET 0
                ) m,
                unnest(p_lens) cue
            WHERE m.terms && cue.terms
            UNION ALL
            SELECT c.key, l.goal_id, l.strength
            FROM unnest(p_candidates) c,
                LATERAL (
                    SELECT *
                    FROM goal_links l
                    WHERE l.tenant = p_tenant
                        AND l.memory_id = c.id
                    OFFSET 0
                ) l
        )
        SELECT (s.key, max(cue.strength * least(s.share, 1)), NULL)::match
        FROM shares s
        JOIN unnest(p_lens) cue USING (id)
        GROUP BY s.key);
END
$$;
