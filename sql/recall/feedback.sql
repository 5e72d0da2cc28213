-- Rocchio's feedback. What all the candidates share is only the general subject, so a candidate gains by being like the
-- query and the best few, and loses by being like the common run. Its strength is how far it falls short of the top.
CREATE FUNCTION comind_private.feedback(
    p_tenant text, p_candidates comind_private.candidate[], p_query comind_private.query
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_best constant integer := 5;
    c_common_run constant integer := 20;
    c_pull_of_best constant float8 := 0.5;
    c_most_shortfall constant float8 := 0.4;
    v_model text := p_query.model;
    v_dimensions integer := vector_dims(p_query.vector);
    v_query halfvec := p_query.vector;
    v_unit_query vector := l2_normalize(v_query::vector);
BEGIN
    RETURN ARRAY(
        WITH embedded AS MATERIALIZED (
            SELECT c.key, c.words, l2_normalize(v.embedding::vector) AS embedding,
                row_number() OVER (ORDER BY c.type = 'SUMMARY', c.evidence DESC, c.key DESC) AS place
            FROM unnest(p_candidates) c,
                LATERAL (
                    SELECT v.embedding
                    FROM vectors v
                    WHERE v.tenant = p_tenant
                        AND v.memory_key = c.key
                        AND v.model = v_model
                        AND v.dimensions = v_dimensions
                    ORDER BY v.embedding <=> v_query
                    LIMIT 1
                ) v
        ),
        -- Sums, since avg is several times slower.
        sums AS MATERIALIZED (
            SELECT sum(e.embedding) FILTER (WHERE e.place <= c_best) AS best, sum(e.embedding) AS common,
                count(*) AS members
            FROM embedded e
            WHERE e.place <= c_common_run
        ),
        likenesses AS MATERIALIZED (
            SELECT e.key, e.words,
                inner_product(e.embedding, v_unit_query)
                    + c_pull_of_best * inner_product(e.embedding, s.best) / least(s.members, c_best)
                    - (1 + c_pull_of_best) * inner_product(e.embedding, s.common) / s.members AS likeness
            FROM embedded e, sums s
        )
        SELECT (
            l.key,
            least(max(l.likeness) OVER () - l.likeness, c_most_shortfall) * (1 - fullness(l.words)),
            l.likeness)::match
        FROM likenesses l);
END
$$;
