-- An update often matches a query worse than what it updates: "we moved to Bergen" says less about living than
-- "I live in Oslo". Favouring all that is recent would bury old answers, so only the best hit is compared with its
-- rivals.

-- Of the rivals, the one that is most like the best hit in what sets that hit apart, if it is like enough.
CREATE FUNCTION comind_private.other_version(
    p_tenant text, p_best bigint, p_rivals bigint[], p_query comind_private.query, w comind_private.weights
) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_read_characters constant integer := 1000;
    c_plain_word constant text := '(^[A-Z]?|\s)[a-z][^\s0-9]*(?=\s|$)';
    c_least_gap constant interval := '1 hour';
    -- So many unrelated memories are imagined beside the peers, or a lone pair would have all in common and nothing
    -- left.
    c_imagined constant integer := 4;
    v_best memories := (SELECT m FROM memories m WHERE m.tenant = p_tenant AND m.key = p_best);
    v_text text COLLATE "C" := left(v_best.content, c_read_characters);
    v_is_about_speaker boolean := v_best.speaker IS NOT NULL
        AND (v_best.speaker_terms && p_query.terms OR is_first_person(p_query.text));
    v_dimensions integer := vector_dims(p_query.vector);
    v_wants_earlier boolean := p_query.asks_about = 'before';
    v_subject integer[];
    v_matter integer[];
    v_wording integer[];
BEGIN
    IF v_best.fact_key IS NOT NULL
        OR v_best.type IN ('CONSTRAINT', 'SUMMARY', 'PROCEDURE')
        OR v_best.tier = 'canonical' AND NOT v_best.is_promoted
    THEN
        RETURN NULL;
    END IF;
    -- The query's words that the best hit holds: names and identifiers say of whom, and the others what of.
    v_subject := ARRAY(
        SELECT t.term
        FROM terms(
            regexp_replace(left(p_query.text, c_read_characters) COLLATE "C", c_plain_word, ' ', 'g'),
            p_query.language) t
        WHERE t.term = ANY (v_best.terms));
    v_matter := ARRAY(
        SELECT term FROM unnest(p_query.terms) term
        WHERE term = ANY (v_best.terms) AND term <> ALL (v_subject || v_best.speaker_terms));
    v_wording := ARRAY(
        SELECT term FROM unnest(v_best.terms) term WHERE term <> ALL (v_subject || v_best.speaker_terms));

    RETURN (
        WITH peers AS MATERIALIZED (
            SELECT m.key, m.at, m.type, m.wording, m.terms, m.content, l2_normalize(m.embedding::vector) AS embedding
            FROM unnest(p_rivals) rival, LATERAL (
                SELECT m.*, v.embedding FROM memories m, vectors v
                WHERE m.tenant = p_tenant AND m.key = rival
                    AND v.tenant = p_tenant AND v.memory_key = rival AND v.model = p_query.model
                    AND v.dimensions = v_dimensions AND v.passage = 1
                    AND m.terms @> v_subject AND (NOT v_is_about_speaker OR m.speaker = v_best.speaker)
                OFFSET 0) m
        ),
        -- Taking out what the peers share, such as the speaker's name, leaves the matter.
        matter AS MATERIALIZED (
            SELECT l2_normalize(p_query.vector::vector) + (SELECT p.embedding FROM peers p WHERE p.key = p_best)
                - sum(p.embedding) * array_fill(2::real / (count(*) + c_imagined), ARRAY[v_dimensions])::vector
                AS direction
            FROM peers p
        ),
        near AS MATERIALIZED (
            SELECT p.key, p.at, p.type, p.wording, p.terms, p.content,
                inner_product(p.embedding, m.direction)
                    - sum(inner_product(p.embedding, m.direction)) OVER () / (count(*) OVER () + c_imagined) AS nearness
            FROM peers p, matter m
        ),
        alike AS MATERIALIZED (
            SELECT n.key, n.at, n.terms, left(n.content, c_read_characters) COLLATE "C" AS text,
                least(n.nearness / best.nearness, 1) AS likeness
            FROM near n, (SELECT n.nearness FROM near n WHERE n.key = p_best AND n.nearness > 0) best
            WHERE CASE WHEN v_wants_earlier THEN v_best.at - n.at ELSE n.at - v_best.at END > c_least_gap
                AND ends_by_asking(n.wording) = 0 AND n.type NOT IN ('SUMMARY', 'PROCEDURE', 'QUESTION')
                AND n.nearness
                    > (w.version_above - w.version_change - greatest(w.version_name, w.version_wording)) * best.nearness
        ),
        judged AS MATERIALIZED (
            SELECT a.key, a.at, a.likeness
                + w.version_change * (NOT v_wants_earlier AND tells_of_change(a.text))::integer
                + w.version_name
                    * (has_other_name(v_text, p_query.text) AND has_other_name(a.text, p_query.text || v_text))::integer
                -- A vector makes much of the one word that differs.
                + w.version_wording * (a.terms @> v_matter AND a.terms && v_wording
                    AND 2 * (SELECT count(*) FROM unnest(v_wording) term WHERE term = ANY (a.terms))
                        >= cardinality(v_wording))::integer
                -- Holding only some of the words, it is of a sibling matter: the staging timeout, and the production
                -- one.
                - w.version_mismatch * (((a.text ~ '\m\d') <> (v_text ~ '\m\d'))::integer
                    + (a.terms && v_matter AND NOT a.terms @> v_matter)::integer) AS likeness
            FROM alike a
            WHERE coalesce(strpos(lower(p_query.text || v_text), relative_spoken_of(a.text)), 1) > 0
        )
        -- A matter can change many times, so among the most alike the time decides.
        SELECT j.key FROM judged j
        WHERE j.likeness > w.version_above
            AND j.likeness >= (SELECT max(j.likeness) FROM judged j) - w.version_change
        ORDER BY j.at DESC, j.likeness DESC LIMIT 1);
END
$$;

-- Puts just ahead of the best hit its later version or, for a query about before, its earlier one.
CREATE FUNCTION comind_private.with_right_version(
    p_tenant text, p_scored comind_private.scored[], p_query comind_private.query, w comind_private.weights
) RETURNS comind_private.scored[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_rivals constant integer := 30;
    c_just_above constant float8 := 1.001;
    v_keys bigint[];
    v_best_score float8;
    v_other bigint;
    v scored;
BEGIN
    SELECT array_agg(s.key), max(s.score) INTO v_keys, v_best_score
    FROM (SELECT (s.candidate).key, s.score FROM unnest(p_scored) s ORDER BY 2 DESC, 1 DESC LIMIT c_rivals) s;
    IF cardinality(v_keys) > 1 THEN
        v_other := other_version(p_tenant, v_keys[1], v_keys, p_query, w);
    END IF;
    IF v_other IS NOT NULL THEN
        FOR v_place IN 1..cardinality(p_scored) LOOP
            v := p_scored[v_place];
            CONTINUE WHEN (v.candidate).key <> v_other;
            v.score := v_best_score * c_just_above;
            v.is_other_version := true;
            p_scored[v_place] := v;
        END LOOP;
    END IF;
    RETURN p_scored;
END
$$;
