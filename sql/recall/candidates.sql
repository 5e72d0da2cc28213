-- A memory that may answer the query, with the evidence for it.
CREATE TYPE comind_private.candidate AS (
    key bigint,
    id uuid,
    type text,
    tier text,
    stale boolean,
    is_closed boolean,
    fresh_at timestamptz,
    freshness float8,
    importance float8,
    match float8,
    evidence float8,
    words float8,
    bm25 float8,
    meaning float8,
    cosine float8,
    neighbours float8,
    thread float8,
    speaker float8,
    date float8,
    length float8,
    wording float8,
    role float8,
    passages float8,
    entities float8
);
CALL comind_private.create_constructor('comind_private.candidate');

CREATE FUNCTION comind_private.conclusion_half_life(p_type text, w comind_private.weights) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE p_type
        WHEN 'FACT' THEN w.fact_half_life_days
        WHEN 'DECISION' THEN w.decision_half_life_days
        WHEN 'QUESTION' THEN w.question_half_life_days
        WHEN 'TASK' THEN w.task_half_life_days
        WHEN 'SUMMARY' THEN w.summary_half_life_days
        ELSE w.insight_half_life_days END;
END
$$;

-- What a memory's own age, importance and type multiply its score by.
CREATE FUNCTION comind_private.prior_boost(
    p_freshness float8, p_importance float8, p_is_summary boolean,
    p_freshness_weight float8, p_importance_weight float8, p_summary_weight float8
) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (1 - p_freshness_weight + p_freshness_weight * p_freshness)
    * (1 + p_importance_weight * (2 * p_importance - 1))
    * CASE WHEN p_is_summary THEN p_summary_weight ELSE 1 END;

-- Another speaker's message matches nearly as well as the assistant's if it has this share of its match.
CREATE FUNCTION comind_private.nearly_as_good() RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 0.6;

-- From 0 to 1: how far the assistant's messages would crowd out others that match nearly as well. What only the
-- assistant has spoken of crowds out nothing.
CREATE FUNCTION comind_private.crowding(p_best_of_assistant float8, p_best_of_others float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN least(coalesce(p_best_of_others, 0) / nullif(nearly_as_good() * p_best_of_assistant, 0), 1) ^ 2;

-- The newest memories that fall in the dates that the query names.
CREATE FUNCTION comind_private.by_dates(p_scope comind_private.scope, p_dates tstzmultirange, p_wanted integer)
RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT m.key
        FROM unnest(p_dates) period,
            unnest(p_scope.contexts) path,
            LATERAL (
                SELECT m.key, m.at
                FROM memories m
                WHERE m.tenant = p_scope.tenant
                    AND m.context = path
                    AND m.at >= lower(period)
                    AND m.at < upper(period)
                    AND (m.shelf IN (SELECT unnest(p_scope.shelves))) IS TRUE
                    AND (p_scope.keys IS NULL OR m.key IN (SELECT unnest(p_scope.keys)))
                ORDER BY m.at DESC
                LIMIT p_wanted
            ) m
        ORDER BY m.at DESC
        LIMIT p_wanted);
END
$$;

-- Fuses the matches, and weighs each memory by its place in the conversation, its speaker, its date and its age.
-- Every row costs time, so only twice p_kept are read, and p_kept returned. With NULL, all are.
CREATE FUNCTION comind_private.candidates(
    p_scope comind_private.scope, p_by_words comind_private.match[], p_by_meaning comind_private.match[],
    p_other_keys bigint[], p_query comind_private.query, p_kept integer, w comind_private.weights
) RETURNS comind_private.candidate[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Or a long document could never beat a short note.
    c_most_passages constant integer := 5;
    c_entity_seeds constant integer := 8;
    c_read_characters constant integer := 1000;
    v_tenant text := p_scope.tenant;
    v_terms integer[] := coalesce(p_query.terms, '{}');
    v_dates tstzmultirange := p_query.dates;
    v_has_dates boolean := coalesce(NOT isempty(v_dates), false);
    v_asks_when boolean := p_query.answer_wanted = 'when';
    v_number_bonus float8 := CASE p_query.answer_wanted WHEN 'amount' THEN w.tells_number ELSE 0 END;
    v_expired_by timestamptz := greatest(p_scope.now, statement_timestamp());
    -- With no vectors, words take the whole weight, so that relevance keeps its scale.
    v_words_weight float8 := CASE WHEN p_by_meaning = '{}' THEN least(w.words + w.meaning, 1) ELSE w.words END;
    -- An identifier means nothing to an embedder, so a full match by words must not depend on its vector.
    v_least_meaning float8 := CASE WHEN p_by_meaning = '{}' THEN 0 ELSE w.full_words END;
BEGIN
    RETURN ARRAY(
        WITH matches AS MATERIALIZED (
            SELECT key, b.strength AS words, b.raw AS bm25, n.strength AS meaning, n.raw AS cosine,
                v_words_weight * coalesce(b.strength, 0)
                    + w.meaning * greatest(n.strength, v_least_meaning * b.strength ^ 4, 0) AS match
            FROM unnest(p_by_words) b
            FULL JOIN unnest(p_by_meaning) n USING (key)
            WHERE key <> ALL (p_scope.excluded)
        ),
        -- The best matches, which lend to others. A summary lends nothing, so it must not take a place here.
        seeds AS MATERIALIZED (
            SELECT best.key, best.match, m.*
            FROM (SELECT m.key, m.match FROM matches m ORDER BY m.match DESC, m.key DESC OFFSET 0) best,
                LATERAL (
                    SELECT m.id, m.context, m.thread, m.at,
                        -- What follows a reply is the next request, and seldom its continuation.
                        CASE m.role WHEN 'assistant' THEN w.after_assistant ELSE 1 END AS forward
                    FROM memories m
                    WHERE m.tenant = v_tenant
                        AND m.key = best.key
                        AND (m.type <> 'SUMMARY') IS TRUE
                    OFFSET 0
                ) m
            ORDER BY best.match DESC, best.key DESC
            LIMIT greatest(w.neighbour_seeds, c_entity_seeds)
        ),
        -- Each gives a share to the two memories on either side of it in its thread.
        neighbour_shares AS (
            SELECT unnest(around.later || around.earlier) AS key,
                s.match * unnest(
                    (ARRAY[w.previous * s.forward, w.second_previous * s.forward])[:cardinality(around.later)]
                    || (ARRAY[w.next, w.second_next])[:cardinality(around.earlier)]) AS share
            FROM (SELECT * FROM seeds LIMIT w.neighbour_seeds) s,
                LATERAL (
                    SELECT
                        ARRAY(
                            SELECT n.key
                            FROM memories n
                            WHERE n.tenant = v_tenant
                                AND n.context = s.context
                                AND n.thread = s.thread
                                AND (n.at, n.id) > (s.at, s.id)
                            ORDER BY n.at, n.id
                            LIMIT 2
                        ) AS later,
                        ARRAY(
                            SELECT n.key
                            FROM memories n
                            WHERE n.tenant = v_tenant
                                AND n.context = s.context
                                AND n.thread = s.thread
                                AND (n.at, n.id) < (s.at, s.id)
                            ORDER BY n.at DESC, n.id DESC
                            LIMIT 2
                        ) AS earlier
                    WHERE s.thread IS NOT NULL
                    OFFSET 0
                ) around
        ),
        shares AS (
            SELECT n.key, n.share AS neighbours, 0 AS entities FROM neighbour_shares n
            UNION ALL
            SELECT e.key, 0, w.entities * e.strength
            FROM unnest(by_entities(
                p_scope, ARRAY(SELECT (s.key, s.match, NULL)::match FROM seeds s LIMIT c_entity_seeds), p_query)) e
            WHERE w.entities > 0
                AND p_query.terms IS NOT NULL
        ),
        pool AS (
            SELECT key, coalesce(m.match, 0) AS match, coalesce(n.neighbours, 0) AS neighbours,
                coalesce(n.entities, 0) AS entities, m.words, m.bm25, m.meaning, m.cosine
            FROM matches m
            FULL JOIN (
                SELECT n.key, sum(n.neighbours) AS neighbours, sum(n.entities) AS entities
                FROM (
                    SELECT *
                    FROM shares n
                    WHERE p_scope.keys IS NULL
                        OR n.key IN (SELECT unnest(p_scope.keys))
                    UNION ALL
                    SELECT unnest(p_other_keys), 0, 0
                ) n
                GROUP BY n.key
            ) n USING (key)
            ORDER BY coalesce(m.match, 0) + coalesce(n.neighbours + n.entities, 0) DESC, key DESC
            -- A named date outweighs any match, and only the memory's row has its date, so none can be cut yet.
            LIMIT CASE WHEN NOT v_has_dates THEN 2 * p_kept END
        ),
        signals AS (
            SELECT p.*, m.*,
                -- A memory outside any thread is a thread of its own.
                CASE
                    WHEN m.thread_name IS NULL THEN p.match
                    ELSE max(p.match) OVER (PARTITION BY m.day, m.thread_name, m.context)
                END AS thread,
                max(p.match * m.is_assistant) OVER () AS best_of_assistant,
                max(p.match) FILTER (WHERE m.is_assistant = 0 AND m.type <> 'SUMMARY') OVER () AS best_of_others
            FROM pool p,
                LATERAL (
                    SELECT m.id, m.context, m.type, m.tier, m.stale, m.importance,
                        m.thread AS thread_name,
                        m.closed_at IS NOT NULL AS is_closed,
                        date_bin('1 day', m.at, 'epoch') AS day,
                        coalesce(m.last_stated_at, m.at) AS fresh_at,
                        CASE
                            WHEN m.type = 'CONSTRAINT' AND m.half_life_days IS NULL OR m.tier = 'canonical' THEN 1
                            ELSE decay(coalesce(m.last_stated_at, m.at), p_scope.now, CASE m.type
                                WHEN 'OBSERVATION' THEN w.half_life_days
                                ELSE coalesce(m.half_life_days, conclusion_half_life(m.type, w))
                            END)
                        END AS freshness,
                        ends_by_asking(m.wording) AS asks,
                        (1 - w.about_listener * is_about_listener(m.wording))
                            * (1 + w.name * holds_name(m.wording))
                            * (1 + tells_time(m.wording) * CASE
                                WHEN v_asks_when THEN w.tells_time
                                -- A time tells news from chatter, and a note is no chatter.
                                WHEN m.type = 'OBSERVATION' AND coalesce(m.speaker, m.role) IS NULL THEN 0
                                ELSE w.event
                            END)
                            * CASE
                                WHEN v_number_bonus > 0 AND holds_number(left(m.content, c_read_characters))
                                    THEN 1 + v_number_bonus
                                ELSE 1
                            END
                            * (1 - w.only_asking * only_asks(m.wording) * (m.type = 'OBSERVATION')::integer) AS wording,
                        (m.role IS NOT DISTINCT FROM 'assistant')::integer AS is_assistant,
                        -- Each passage is one more chance of a good match.
                        least(cardinality(m.passage_ends), c_most_passages) ^ (-w.passages) AS passages,
                        (m.speaker_terms && v_terms)::integer::float8 AS speaker,
                        CASE WHEN v_has_dates THEN nearness_to_dates(m.at, v_dates, w.days_after_date) ELSE 0 END
                            AS date,
                        -- A short message is likely to be chatter. A short conclusion is not.
                        CASE m.type
                            WHEN 'OBSERVATION' THEN least(greatest(m.length, 1) / p_scope.average_length, 1)
                            ELSE 1
                        END AS length
                    FROM memories m
                    WHERE m.tenant = v_tenant
                        AND m.key = p.key
                        AND (
                            m.context = ANY (p_scope.contexts)
                            AND m.shelf = ANY (p_scope.shelves)
                            AND m.key <> ALL (p_scope.excluded)
                            AND (m.scratch IS NULL OR m.scratch = p_scope.scratch)
                            AND is_present(m.content, m.expires_at, v_expired_by)
                        ) IS TRUE
                    OFFSET 0
                ) m
        ),
        with_role AS (
            SELECT s.*,
                1 + s.is_assistant * CASE
                    WHEN p_query.is_about_assistant THEN w.asked_assistant
                    ELSE -w.assistant * crowding(s.best_of_assistant, s.best_of_others)
                END AS role
            FROM signals s
        ),
        with_evidence AS (
            SELECT s.*,
                (s.match * (1 - w.asking * s.asks) + s.neighbours + s.entities + w.thread * s.thread
                        + w.date_alone * s.date)
                    * (1 + w.speaker * s.speaker)
                    * (1 + w.date * s.date)
                    * s.length ^ w.length
                    * s.role
                    * s.passages
                    * s.wording AS evidence
            FROM with_role s
            OFFSET 0
        ),
        kept AS (
            SELECT *
            FROM with_evidence s
            ORDER BY
                s.evidence * prior_boost(
                    p_freshness => s.freshness, p_freshness_weight => w.freshness,
                    p_importance => s.importance, p_importance_weight => w.importance,
                    p_is_summary => s.type = 'SUMMARY', p_summary_weight => w.summary) DESC,
                s.key DESC
            LIMIT p_kept
        )
        SELECT candidate
        FROM kept k,
            make_candidate(
                key => k.key,
                id => k.id,
                type => k.type,
                tier => k.tier,
                stale => k.stale,
                is_closed => k.is_closed,
                fresh_at => k.fresh_at,
                freshness => k.freshness,
                importance => k.importance,
                match => k.match,
                evidence => k.evidence,
                words => coalesce(k.words, 0),
                bm25 => coalesce(k.bm25, 0),
                meaning => coalesce(k.meaning, 0),
                cosine => k.cosine,
                neighbours => k.neighbours,
                thread => k.thread,
                speaker => k.speaker,
                date => k.date,
                length => k.length,
                wording => k.wording,
                role => k.role,
                passages => k.passages,
                entities => k.entities
            ) candidate);
END
$$;
