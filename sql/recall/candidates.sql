-- A memory that may answer the query, with the evidence for it.
CREATE TYPE comind_private.candidate AS (
    key bigint,
    id uuid,
    type text,
    tier text,
    stale boolean,
    is_closed boolean,
    fresh_at timestamptz,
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
    length float8
);

CREATE FUNCTION comind_private.by_dates(p_scope comind_private.scope, p_dates tstzmultirange, p_wanted integer)
RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT m.key
        FROM unnest(p_dates) period, unnest(p_scope.contexts) path, LATERAL (
            SELECT m.key, m.at FROM memories m
            WHERE m.tenant = p_scope.tenant AND m.context = path AND m.at >= lower(period) AND m.at < upper(period)
                AND m.shelf = ANY (p_scope.shelves) AND (p_scope.keys IS NULL OR m.key IN (SELECT unnest(p_scope.keys)))
            ORDER BY m.at DESC LIMIT p_wanted) m
        ORDER BY m.at DESC LIMIT p_wanted);
END
$$;

-- Fuses the matches, and weighs each memory by its place in the conversation, its speaker and its date.
CREATE FUNCTION comind_private.candidates(
    p_scope comind_private.scope, p_by_words comind_private.match[], p_by_meaning comind_private.match[],
    p_other_keys bigint[], p_terms comind_private.query_term[], p_dates tstzmultirange, w comind_private.weights
) RETURNS comind_private.candidate[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant text := p_scope.tenant;
    v_terms integer[] := ARRAY(SELECT t.term FROM unnest(p_terms) t);
    v_average_length float8 := average_length(v_tenant);
    v_has_dates boolean := NOT isempty(p_dates);
    v_expired_by timestamptz := greatest(p_scope.now, statement_timestamp());
    -- With no vectors, words take the whole weight, so that relevance keeps its scale.
    v_words_weight float8 := CASE WHEN p_by_meaning = '{}' THEN least(w.words + w.meaning, 1) ELSE w.words END;
BEGIN
    RETURN ARRAY(
        WITH matched AS MATERIALIZED (
            SELECT key, b.strength AS words, b.raw AS bm25, n.strength AS meaning, n.raw AS cosine,
                v_words_weight * coalesce(b.strength, 0) + w.meaning * coalesce(n.strength, 0) AS match
            FROM unnest(p_by_words) b
            -- A memory with passages both in and outside the graph is found twice.
            FULL JOIN (SELECT n.key, max(n.strength) AS strength, max(n.raw) AS raw FROM unnest(p_by_meaning) n GROUP BY n.key) n USING (key)
            WHERE key <> ALL (p_scope.excluded)
        ),
        lent AS (
            SELECT neighbour.key, seed.match * neighbour.share AS match
            FROM (SELECT * FROM matched m ORDER BY m.match DESC, m.key DESC LIMIT w.neighbour_seeds) seed,
                LATERAL (SELECT * FROM memories s WHERE s.tenant = v_tenant AND s.key = seed.key AND s.thread IS NOT NULL OFFSET 0) s,
                LATERAL (
                    (SELECT n.key, (ARRAY[w.previous, w.second_previous])[row_number() OVER (ORDER BY n.at, n.id ROWS CURRENT ROW)] AS share
                    FROM memories n
                    WHERE n.tenant = v_tenant AND n.context = s.context AND n.thread = s.thread AND (n.at, n.id) > (s.at, s.id)
                    ORDER BY n.at, n.id LIMIT 2)
                    UNION ALL
                    (SELECT n.key, (ARRAY[w.next, w.second_next])[row_number() OVER (ORDER BY n.at DESC, n.id DESC ROWS CURRENT ROW)]
                    FROM memories n
                    WHERE n.tenant = v_tenant AND n.context = s.context AND n.thread = s.thread AND (n.at, n.id) < (s.at, s.id)
                    ORDER BY n.at DESC, n.id DESC LIMIT 2)
                ) neighbour
            WHERE p_scope.keys IS NULL OR neighbour.key IN (SELECT unnest(p_scope.keys))
        ),
        pooled AS (
            SELECT p.key, sum(p.match) AS match, sum(p.lent) AS lent, coalesce(max(p.words), 0) AS words,
                coalesce(max(p.bm25), 0) AS bm25, coalesce(max(p.meaning), 0) AS meaning, max(p.cosine) AS cosine
            FROM (
                SELECT m.key, m.match, 0 AS lent, m.words, m.bm25, m.meaning, m.cosine FROM matched m
                UNION ALL SELECT l.key, 0, l.match, NULL, NULL, NULL, NULL FROM lent l
                UNION ALL SELECT unnest(p_other_keys), 0, 0, NULL, NULL, NULL, NULL
            ) p
            GROUP BY p.key
        ),
        signalled AS (
            SELECT p.*, m.id, m.type, m.tier, m.stale, m.closed_at IS NOT NULL AS is_closed,
                coalesce(m.last_stated_at, m.at) AS fresh_at, m.importance,
                -- A memory outside any thread is a thread of its own.
                CASE WHEN m.thread IS NULL THEN p.match ELSE max(p.match) OVER (PARTITION BY m.thread, m.context) END AS thread,
                (m.speaker_terms && v_terms)::integer::float8 AS speaker,
                CASE WHEN v_has_dates THEN nearness_to_dates(m.at, p_dates, w.days_after_date) ELSE 0 END AS date,
                -- Brevity is a fault in chatter, not in a conclusion.
                CASE m.type WHEN 'OBSERVATION' THEN least(greatest(m.length, 1) / v_average_length, 1) ELSE 1 END AS length
            FROM pooled p, LATERAL (SELECT * FROM memories m WHERE m.tenant = v_tenant AND m.key = p.key OFFSET 0) m
            WHERE m.context = ANY (p_scope.contexts) AND m.shelf = ANY (p_scope.shelves) AND m.key <> ALL (p_scope.excluded)
                AND (m.scratch IS NULL OR m.scratch = p_scope.scratch AND m.expires_at > v_expired_by)
        )
        SELECT (
            s.key, s.id, s.type, s.tier, s.stale, s.is_closed, s.fresh_at, s.importance, s.match,
            (s.match + s.lent + w.thread * s.thread + w.date_alone * s.date)
                * (1 + w.speaker * s.speaker) * (1 + w.date * s.date) * s.length ^ w.length,
            s.words, s.bm25, s.meaning, s.cosine, s.lent, s.thread, s.speaker, s.date, s.length
        )::candidate
        FROM signalled s);
END
$$;
