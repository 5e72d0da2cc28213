-- An observation behind a conclusion that no longer holds, or a conclusion derived from one; and what holds
-- instead, if anything. A fact stays true when an insight drawn from it falls.
CREATE TYPE comind_private.outdated AS (id uuid, replacement_id uuid, replacement_key bigint);

CREATE FUNCTION comind_private.outdated_among(p_scope comind_private.scope, p_candidates comind_private.candidate[])
RETURNS comind_private.outdated[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (c.id, r.id, r.key)::outdated
        FROM unnest(p_candidates) c,
            LATERAL (
                SELECT e.from_id AS id
                FROM edges e
                WHERE c.type = 'OBSERVATION'
                    AND e.tenant = p_scope.tenant
                    AND e.to_id = c.id
                    AND e.relation = 'derived_from'
                UNION ALL
                SELECT e.to_id
                FROM edges e
                WHERE c.type <> 'OBSERVATION'
                    AND e.tenant = p_scope.tenant
                    AND e.from_id = c.id
                    AND e.relation = 'derived_from'
                OFFSET 0
            ) linked,
            LATERAL (
                SELECT ROW(a.*)::memories AS a
                FROM memories a
                WHERE a.tenant = p_scope.tenant
                    AND a.id = linked.id
                    AND a.valid_until <= coalesce(p_scope.as_of, 'infinity')
                    AND a.type NOT IN ('SUMMARY', 'PROCEDURE')
                    AND NOT (a.retracted AND a.fact_key IS NULL)
                    AND a.context = ANY (p_scope.contexts)
                    AND (a.scratch IS NULL OR a.scratch = p_scope.scratch)
                OFFSET 0
            ) old,
            replacement(old.a, p_scope.as_of) r
        WHERE r.id IS DISTINCT FROM c.id
            -- A candidate is not outdated if the replacement cites it, or if it cites the replacement.
            AND NOT EXISTS (
                SELECT FROM edges cites
                WHERE cites.tenant = p_scope.tenant
                    AND cites.from_id = r.id
                    AND cites.relation = 'derived_from'
                    AND cites.to_id = c.id
                UNION ALL
                SELECT FROM edges cites
                WHERE cites.tenant = p_scope.tenant
                    AND cites.from_id = c.id
                    AND cites.relation = 'derived_from'
                    AND cites.to_id = r.id));
END
$$;

-- A hit's final score, and the sources that have collapsed under it.
CREATE TYPE comind_private.placed AS (id uuid, score float8, collapsed uuid[]);

-- Collapses sources under the conclusions drawn from them, and puts what is outdated below its replacement.
CREATE FUNCTION comind_private.prefer_artifacts(
    p_tenant text, p_scored comind_private.scored[], p_outdated comind_private.outdated[], p_limit integer,
    w comind_private.weights
) RETURNS comind_private.placed[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_just_below constant float8 := 0.999;
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE found AS MATERIALIZED (
            SELECT (s.candidate).id, (s.candidate).type, (s.candidate).stale, (s.candidate).match, s.score
            FROM unnest(p_scored) s
        ),
        -- Each conclusion that was found, with each of its sources that was found too.
        citations AS MATERIALIZED (
            SELECT a.id AS conclusion, a.type, a.stale, a.match AS conclusion_match, a.score,
                s.id AS source, s.match AS source_match, s.type AS source_type
            FROM found a,
                LATERAL (
                    SELECT e.to_id
                    FROM edges e
                    WHERE e.tenant = p_tenant
                        AND e.from_id = a.id
                        AND e.relation = 'derived_from'
                    OFFSET 0
                ) e
                JOIN found s ON s.id = e.to_id
            WHERE a.type <> 'OBSERVATION'
        ),
        -- A conclusion that says little on this query covers another part of its source, which then stays. A source
        -- that is itself a conclusion is as short, and gives way only to one that matches as well.
        collapses AS MATERIALIZED (
            SELECT DISTINCT ON (s.source) s.source, s.conclusion
            FROM citations s
            WHERE s.type NOT IN ('SUMMARY', 'PROCEDURE')
                AND NOT s.stale
                AND w.collapse > 0
                AND s.conclusion_match
                    >= CASE s.source_type WHEN 'OBSERVATION' THEN w.collapse_above ELSE 1 END * s.source_match
            ORDER BY s.source, s.conclusion_match DESC, s.score DESC, s.conclusion
        ),
        -- A head is what collapses under nothing. Its members are itself and all that collapses under it.
        members (head, id) AS (
            SELECT f.id, f.id FROM found f WHERE f.id NOT IN (SELECT c.source FROM collapses c)
            UNION ALL
            SELECT g.head, c.source FROM members g JOIN collapses c ON c.conclusion = g.id
        ),
        heads AS MATERIALIZED (
            SELECT g.head AS id,
                max(f.score) AS score,
                bool_or(f.type = 'SUMMARY' AND f.id = g.head) AS is_summary,
                array_remove(array_agg(g.id ORDER BY f.score DESC, g.id), g.head) AS collapsed
            FROM members g
            JOIN found f USING (id)
            GROUP BY g.head
        ),
        -- What holds now takes the place of an outdated source, which drops below it.
        replacements AS (
            SELECT g.head AS id, max(coalesce(h.score, f.score / c_just_below)) AS score
            FROM unnest(p_outdated) o
            JOIN found f USING (id)
            LEFT JOIN heads h USING (id)
            JOIN members g ON g.id = o.replacement_id
            GROUP BY g.head
        ),
        rescored_heads AS MATERIALIZED (
            SELECT h.id, h.is_summary, h.collapsed,
                CASE
                    WHEN h.id IN (SELECT o.id FROM unnest(p_outdated) o) THEN h.score * w.outdated
                    ELSE greatest(h.score, r.score)
                END AS score
            FROM heads h
            LEFT JOIN replacements r USING (id)
        ),
        -- A summary ranks below each source that makes the list without it, so it pushes none of them out.
        summary_ceilings AS (
            SELECT s.conclusion AS id, min(listed.score) * c_just_below AS score
            FROM (SELECT * FROM rescored_heads h WHERE NOT h.is_summary ORDER BY h.score DESC LIMIT p_limit) listed
            JOIN members g ON g.head = listed.id
            JOIN citations s ON s.source = g.id
                AND s.type = 'SUMMARY'
                AND s.conclusion <> ALL (listed.collapsed)
            GROUP BY s.conclusion
        )
        SELECT (h.id, least(h.score, c.score), h.collapsed)::placed
        FROM rescored_heads h
        LEFT JOIN summary_ceilings c USING (id));
END
$$;

-- Where one speaker has said the very same more than once, this keeps only the best of those observations.
CREATE FUNCTION comind_private.without_repeats(p_tenant text, p_placed comind_private.placed[])
RETURNS comind_private.placed[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT ON (m.said) p
        FROM unnest(p_placed) p,
            LATERAL (
                SELECT CASE
                    WHEN m.type = 'OBSERVATION' AND cardinality(m.passage_ends) = 1
                        THEN ARRAY[m.content, m.speaker, m.role]
                    ELSE ARRAY[m.id::text]
                END COLLATE "C" AS said
                FROM memories m
                WHERE m.tenant = p_tenant
                    AND m.id = p.id
                OFFSET 0
            ) m
        ORDER BY m.said, p.score DESC, p.id DESC);
END
$$;
