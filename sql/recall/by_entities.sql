-- The memories that share a rare name with one of the best matches, each with the strength that it is lent. Asked
-- about Acme, "Jane is Acme's finance chief" leads on to "Jane wants SSO". A name in the query needs no such link.
CREATE FUNCTION comind_private.by_entities(
    p_scope comind_private.scope, p_seeds comind_private.match[], p_query comind_private.query
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A name that more passages hold links too much to say anything.
    c_most_holders constant integer := 12;
    v_tenant text := p_scope.tenant;
    v_shelves integer[] := p_scope.shelves;
BEGIN
    RETURN ARRAY(
        WITH seed_names AS MATERIALIZED (
            SELECT seed.key, seed.strength, m.names
            FROM unnest(p_seeds) seed,
                LATERAL (
                    SELECT names_of(m.type, m.role, m.names, m.content) AS names
                    FROM memories m
                    WHERE m.tenant = v_tenant
                        AND m.key = seed.key
                    OFFSET 0
                ) m
            -- Most seeds name only what the query does, and this spares finding their terms.
            WHERE EXISTS (SELECT FROM unnest(m.names) name WHERE strpos(p_query.text, name) = 0)
        ),
        links AS MATERIALIZED (
            SELECT s.key AS seed, s.strength, s.names, holders.keys
            FROM seed_names s,
                terms(array_to_string(s.names, ' '), p_query.language) t,
                LATERAL (
                    SELECT ARRAY(
                        SELECT p.memory_key
                        FROM postings_of(v_tenant, t.term, v_shelves) p
                        LIMIT c_most_holders + 1
                    ) AS keys
                    OFFSET 0
                ) holders
            WHERE t.term <> ALL (p_query.terms)
                AND cardinality(holders.keys) BETWEEN 2 AND c_most_holders
        )
        SELECT (linked, max(l.strength / sqrt(cardinality(l.keys) - 1)), NULL)::match
        FROM links l,
            unnest(l.keys) linked,
            LATERAL (
                SELECT names_of(m.type, m.role, m.names, m.content) AS names
                FROM memories m
                WHERE m.tenant = v_tenant
                    AND m.key = linked
                OFFSET 0
            ) m
        WHERE linked <> l.seed
            -- The index does not tell "New York" from "new shoes".
            AND string_to_array(array_to_string(m.names, ' '), ' ')
                && string_to_array(array_to_string(l.names, ' '), ' ')
        GROUP BY linked);
END
$$;
