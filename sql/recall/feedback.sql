-- Rocchio's feedback. What all the candidates share is only the general subject, so a candidate gains by being like the
-- query and the best few, and loses by being like the common run. Its strength is how far it falls short of the top.
CREATE FUNCTION comind_private.feedback(
    p_tenant text, p_candidates comind_private.candidate[], p_query comind_private.query
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_best constant integer := 5;
    c_common_run constant integer := 25;
    c_pull_of_best constant float8 := 0.5;
    c_most_shortfall constant float8 := 0.4;
    v_model text := p_query.model;
    v_dimensions integer := vector_dims(p_query.vector);
    v_query halfvec := l2_normalize(p_query.vector);
BEGIN
    RETURN ARRAY(
        WITH embedded AS MATERIALIZED (
            SELECT c.key, c.words, v.embedding, row_number() OVER (ORDER BY c.evidence DESC, c.key DESC) AS place
            FROM unnest(p_candidates) c,
                LATERAL (
                    SELECT l2_normalize(v.embedding) AS embedding
                    FROM vectors v
                    WHERE v.tenant = p_tenant
                        AND v.memory_key = c.key
                        AND v.model = v_model
                        AND v.dimensions = v_dimensions
                    ORDER BY v.embedding <=> v_query
                    LIMIT 1
                ) v
        ),
        means AS MATERIALIZED (
            SELECT avg(e.embedding) FILTER (WHERE e.place <= c_best) AS best, avg(e.embedding) AS common
            FROM embedded e
            WHERE e.place <= c_common_run
        ),
        likenesses AS MATERIALIZED (
            SELECT e.key, e.words,
                inner_product(e.embedding, v_query)
                    + c_pull_of_best * inner_product(e.embedding, m.best)
                    - (1 + c_pull_of_best) * inner_product(e.embedding, m.common) AS likeness
            FROM embedded e, means m
        )
        SELECT (
            l.key,
            least(max(l.likeness) OVER () - l.likeness, c_most_shortfall) * (1 - fullness(l.words)),
            l.likeness)::match
        FROM likenesses l);
END
$$;
