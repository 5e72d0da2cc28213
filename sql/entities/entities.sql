-- An entity is no row of its own. It is read off the names that memories hold, and so is erased with them.
CREATE TYPE comind.entity AS (name text, aliases text[], mentions integer, first_at timestamptz, last_at timestamptz);
COMMENT ON TYPE comind.entity IS
    'Somebody or something that memories name, with its other names, and how many memories name it and when.';

-- What two spellings of one name have in common: "Acme Inc" and "ACME" give "acme".
CREATE FUNCTION comind_private.name_form(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(translate(fold(btrim(p_name)), '’', ''''), ',? (inc|corp|corporation|ltd|llc|plc|gmbh)\.?$', '');

-- What a name of several words may be shortened to: its first word, its last, and its initials.
CREATE FUNCTION comind_private.short_forms(p_name text) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN strpos(p_name, ' ') > 0 THEN ARRAY[
    split_part(p_name, ' ', 1),
    split_part(p_name, ' ', -1),
    regexp_replace(p_name, '(\S)\S* ?', '\1', 'g')]
END;

-- The pairs of its names that a text itself gives as one: "Robert, also known as Bob".
CREATE FUNCTION comind_private.stated_aliases(p_content text, p_names text[]) RETURNS TABLE (name text, alias text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT name, alias
    FROM unnest(p_names) name, unnest(p_names) alias
    WHERE cardinality(p_names) > 1
        AND p_content ~ '\m(aka|known as|goes by)\M'
        -- A name holds no character that a pattern would read as syntax.
        AND p_content ~ (name || '\W+(who |is |also )*(aka|known as|goes by)\W+' || alias)
$$;

CREATE FUNCTION comind_private.entities_of(p_tenant text, p_contexts text[], p_language regconfig)
RETURNS SETOF comind.entity
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH held AS MATERIALIZED (
        SELECT m.key, m.at, m.type, m.speaker, m.content, m.terms,
            names_of(m.type, m.role, m.names, m.content) AS names
        FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context = ANY (p_contexts)
            AND can_name(m.type, m.role)
            AND m.scratch IS NULL
            AND NOT m.retracted
            AND is_present(m.content, m.expires_at, statement_timestamp())
    ),
    speakers AS MATERIALIZED (
        SELECT s.speaker, names_in(s.speaker) AS names FROM (SELECT DISTINCT h.speaker FROM held h) s
    ),
    mentions AS MATERIALIZED (
        SELECT h.key, h.at, h.type, spelling, name_form(spelling) AS form
        FROM held h
        LEFT JOIN speakers s USING (speaker),
            unnest(h.names || s.names) spelling
    ),
    claims AS (
        SELECT name_form(a.alias) AS form, name_form(a.name) AS whole
        FROM held h, stated_aliases(h.content, h.names) a
        UNION
        SELECT unnest(short_forms(f.form)), f.form FROM (SELECT DISTINCT n.form FROM mentions n) f
    ),
    -- "Jane" stands for "Jane Doe" only while there is no other Jane, and a speaker keeps the name that was given.
    aliases AS (
        SELECT c.form, min(c.whole) AS whole
        FROM claims c
        WHERE c.form NOT IN (SELECT name_form(unnest(s.names)) FROM speakers s)
        GROUP BY c.form
        HAVING count(*) = 1
    ),
    resolved AS (
        SELECT n.*, coalesce(further.whole, a.whole, n.form) AS whole
        FROM mentions n
        LEFT JOIN aliases a USING (form)
        LEFT JOIN aliases further ON further.form = a.whole
    ),
    grouped AS (
        SELECT mode() WITHIN GROUP (ORDER BY r.spelling) FILTER (WHERE r.form = r.whole) AS name,
            array_agg(DISTINCT r.spelling) AS spellings,
            count(DISTINCT r.key)::integer AS mentions,
            min(r.at) AS first_at,
            max(r.at) AS last_at,
            bool_or(r.type <> 'OBSERVATION' OR strpos(r.spelling, ' ') > 0) AS is_certain
        FROM resolved r
        GROUP BY r.whole
    ),
    holders AS MATERIALIZED (
        SELECT term, count(*) AS memories FROM held h, unnest(h.terms) term GROUP BY term
    ),
    capitalised AS (
        SELECT word, count(DISTINCT n.key) AS memories FROM mentions n, string_to_table(n.form, ' ') word GROUP BY word
    ),
    -- A word that mostly comes with no capital had one only by chance.
    ordinary AS (
        SELECT g.spellings
        FROM grouped g
        JOIN capitalised c ON c.word = name_form(g.name)
        CROSS JOIN terms(g.name, p_language) t
        JOIN holders h USING (term)
        WHERE NOT g.is_certain
        GROUP BY g.spellings, c.memories
        HAVING min(h.memories) > 2 * c.memories
    )
    SELECT coalesce(g.name, g.spellings[1]), array_remove(g.spellings, coalesce(g.name, g.spellings[1])),
        g.mentions, g.first_at, g.last_at
    FROM grouped g
    WHERE g.spellings NOT IN (SELECT o.spellings FROM ordinary o);
END
$$;

-- The memories that name an entity in any of its spellings, or that it spoke, and the sources of those.
CREATE FUNCTION comind_private.keys_about(p_tenant text, p_contexts text[], p_entity text, p_language regconfig)
RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_bytes constant integer := 256;
    v_spellings text[];
BEGIN
    PERFORM refuse(text_problem('entity', p_entity, c_most_bytes));
    v_spellings := ARRAY(
        SELECT unnest(e.name || e.aliases)
        FROM entities_of(p_tenant, p_contexts, p_language) e
        WHERE name_form(p_entity) IN (SELECT name_form(unnest(e.name || e.aliases || short_forms(e.name)))));
    RETURN ARRAY(
        WITH spellings AS MATERIALIZED (
            SELECT spelling,
                fold(spelling) AS folded,
                ARRAY(SELECT t.term FROM terms(spelling, p_language) t) AS terms,
                -- "Will" and "Target" are names only with their capitals.
                is_ordinary_word(spelling) AS needs_capital
            FROM (SELECT DISTINCT unnest(v_spellings || btrim(p_entity))) s (spelling)
        ),
        naming AS MATERIALIZED (
            SELECT m.key, m.id, m.type
            FROM memories m
            JOIN spellings s ON m.terms @> s.terms
            WHERE m.tenant = p_tenant
                AND m.context = ANY (p_contexts)
                AND CASE
                    WHEN s.needs_capital THEN strpos(concat_ws(' ', m.speaker, m.title, m.content), s.spelling)
                    ELSE strpos(fold(concat_ws(' ', m.speaker, m.title, m.content)), s.folded)
                END > 0
        )
        SELECT n.key FROM naming n
        UNION
        SELECT source.key
        FROM naming n,
            LATERAL (
                SELECT m.key
                FROM edges e
                JOIN memories m ON m.tenant = p_tenant AND m.id = e.to_id
                WHERE n.type NOT IN ('OBSERVATION', 'SUMMARY', 'PROCEDURE')
                    AND e.tenant = p_tenant
                    AND e.from_id = n.id
                    AND e.relation = 'derived_from'
                OFFSET 0
            ) source);
END
$$;

CREATE FUNCTION comind.entities(
    tenant text, context text DEFAULT '', descendants boolean DEFAULT false, "limit" integer DEFAULT NULL,
    within text DEFAULT NULL, contexts text[] DEFAULT NULL
) RETURNS SETOF comind.entity
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_named text[] := named_contexts(tenant, within, strict_context_path(context), contexts);
BEGIN
    IF "limit" < 1 THEN
        PERFORM refuse('limit must be at least 1');
    END IF;
    RETURN QUERY
    SELECT *
    FROM entities_of(
        tenant, seen_from(tenant, v_named, p_with_descendants => descendants),
        language_of(settings_of(tenant))) e
    ORDER BY e.mentions DESC, e.name
    LIMIT "limit";
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.entities IS
    'Who and what the memories of a context and its ancestors name, the most mentioned first. `contexts` names '
    'several, in place of `context`.';
