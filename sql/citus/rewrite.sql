-- Makes `templates`: the schema's functions, rewritten to work on the tables of one shard. Nothing here needs Citus,
-- and all of it is temporary. The path must be bare, so that the catalogue spells every name with its schema.

-- Stands for the name that a schema, a table or a constraint has in a shard.
CREATE FUNCTION pg_temp.placeholder(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN chr(1) || p_name || chr(1);

-- p_names gives the name for each placeholder.
CREATE FUNCTION pg_temp.filled(p_template text, p_names jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (
    SELECT string_agg(CASE WHEN p.place % 2 = 1 THEN p.piece ELSE p_names ->> p.piece END, '' ORDER BY p.place)
    FROM string_to_table(p_template, chr(1)) WITH ORDINALITY p (piece, place));

-- `header` is what comes between the name and the body in a routine's definition.
CREATE TEMPORARY TABLE routines ON COMMIT DROP AS
SELECT p.oid AS id,
    CASE p.prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END AS kind,
    p.pronamespace::regnamespace::text AS schema,
    p.proname::text AS name,
    substring(split_part(definition, coalesce(parsed_body, E'\nAS $'), 1) FROM '\(.*') AS header,
    CASE
        -- A copy is called only where its shard is.
        WHEN p.proname = 'is_tenant_here' THEN 'SELECT true'
        WHEN parsed_body IS NULL THEN p.prosrc
        WHEN starts_with(parsed_body, 'RETURN') THEN regexp_replace(parsed_body, 'RETURN', 'SELECT')
        ELSE substring(parsed_body FROM '^BEGIN ATOMIC(.*)END$')
    END AS body
FROM pg_proc p, pg_get_functiondef(p.oid) definition, pg_get_function_sqlbody(p.oid) parsed_body
WHERE p.pronamespace IN ('comind'::regnamespace, 'comind_private'::regnamespace)
    AND p.prokind IN ('f', 'p')
UNION ALL
-- A view becomes a function, which the planner inlines just the same, and which can be made where its tables are not.
SELECT c.oid, 'FUNCTION', 'comind_private', 'view_of_' || c.relname,
    format('() RETURNS SETOF %s LANGUAGE sql STABLE', c.oid::regclass), pg_get_viewdef(c.oid, true)
FROM pg_class c
WHERE c.relnamespace = 'comind_analytics'::regnamespace
    AND c.relkind = 'v';

-- A token is a comment, a string, a name or a sign. A call's includes its opening parenthesis.
-- So a statement that is built from strings stays as it is, and goes through Citus.
CREATE TEMPORARY TABLE tokens ON COMMIT DROP AS
SELECT r.id AS routine, t.place, word, substr(t.spelled[1], length(word) + 1) AS space,
    count(*) FILTER (WHERE word = ';') OVER code AS statement,
    lag(word, 2) OVER code AS second_before,
    lag(word) OVER code AS before,
    lead(word, 1, '') OVER code AS after,
    lead(word, 2) OVER code AS second_after
FROM routines r,
    regexp_matches(r.body, $$(?:--[^\n]*|'[^']*'|E'(?:[^'\\]|\\.|'')*'|[\w.]+\(?|.)\s*$$, 'g')
        WITH ORDINALITY t (spelled, place),
    rtrim(t.spelled[1], E' \n') word
WINDOW code AS (PARTITION BY r.id, starts_with(word, '--') ORDER BY t.place);

-- The tokens that spell a table or a view, and that no CTE of their statement has taken for its name.
CREATE TEMPORARY TABLE relation_names ON COMMIT DROP AS
SELECT t.*, c.relname, c.relkind = 'v' AS is_view, t.after ~ '^[a-z]' AS has_alias,
    EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attname = 'tenant') AS has_tenant
FROM pg_class c,
    unnest(ARRAY[c.oid::regclass::text, CASE c.relkind WHEN 'r' THEN c.relname::text END]) spelling
JOIN tokens t ON t.word = spelling
WHERE (c.relnamespace::regnamespace::text, c.relkind) IN (('comind_private', 'r'), ('comind_analytics', 'v'))
    AND (t.routine, t.statement, t.word) NOT IN (
        SELECT cte.routine, cte.statement, cte.word FROM tokens cte
        WHERE cte.before IN ('WITH', 'RECURSIVE', ',')
            AND (cte.after = '(' OR cte.after = 'AS' AND cte.second_after IN ('(', 'MATERIALIZED', 'NOT')));

-- What must differ in a shard. The same names also serve for row types, variables and columns, and those stay.
CREATE TEMPORARY TABLE mentions ON COMMIT DROP AS
SELECT n.routine, n.place,
    CASE
        WHEN n.is_view THEN format('%s.view_of_%s()', pg_temp.placeholder('comind_private'), n.relname)
        ELSE pg_temp.placeholder('comind_private.' || n.relname)
    END || CASE WHEN n.has_alias OR n.after = 'AS' THEN '' ELSE ' AS ' || n.relname END AS rewritten
FROM relation_names n
WHERE CASE
    -- A reference table is written through Citus, which keeps it alike on every node.
    WHEN n.before = 'UPDATE' OR n.second_before || ' ' || n.before IN ('INSERT INTO', 'MERGE INTO', 'DELETE FROM')
        THEN n.has_tenant
    WHEN n.before IN ('FROM', 'JOIN') THEN n.second_before <> 'DISTINCT'
    WHEN n.before IN ('USING', ',') THEN n.has_alias
    WHEN n.before = '(' THEN n.has_alias AND n.second_before IN ('FROM', 'JOIN')
END
UNION ALL
-- The row in `SELECT m FROM memories m`, which would have the shard's own type.
SELECT n.routine, n.place - 2, format('ROW(%s.*)::comind_private.%s', n.after, n.relname)
FROM relation_names n
JOIN tokens t ON (t.routine, t.place) = (n.routine, n.place - 2)
WHERE (t.before, t.word, t.after) = ('SELECT', n.after, 'FROM')
    AND NOT n.is_view
UNION ALL
SELECT t.routine, t.place, pg_temp.placeholder(t.word)
FROM tokens t
WHERE (t.second_before, t.before) = ('ON', 'CONSTRAINT');

CREATE TEMPORARY TABLE calls ON COMMIT DROP AS
SELECT DISTINCT t.routine, t.place, r.schema, r.name
FROM routines r,
    unnest(ARRAY[r.schema || '.' || r.name, CASE r.schema WHEN 'comind_private' THEN r.name END]) spelling
JOIN tokens t ON t.word = spelling || '(';

-- Only what leads to a table is copied. A copy calls the others by their full names, since a path for each shard would
-- have the functions that the shards share planned anew at each change of tenant.
CREATE TEMPORARY TABLE templates ON COMMIT DROP AS
WITH RECURSIVE copied (schema, name) AS (
    SELECT r.schema, r.name FROM routines r
    WHERE r.name = 'is_tenant_here' OR starts_with(r.name, 'view_of_') OR r.id IN (SELECT m.routine FROM mentions m)
    UNION
    SELECT caller.schema, caller.name FROM copied
    JOIN calls c USING (schema, name)
    JOIN routines caller ON caller.id = c.routine
),
rewrites AS (
    SELECT * FROM mentions
    UNION ALL
    SELECT c.routine, c.place, format('%s.%s(', pg_temp.placeholder(c.schema), c.name)
    FROM calls c JOIN copied USING (schema, name)
),
bodies AS (
    SELECT t.routine, string_agg(coalesce(w.rewritten, t.word) || t.space, '' ORDER BY t.place) AS body
    FROM tokens t LEFT JOIN rewrites w USING (routine, place)
    GROUP BY t.routine
)
SELECT r.id,
    format('CREATE OR REPLACE %s %s.%I%s AS %L', r.kind, pg_temp.placeholder(r.schema), r.name, r.header, b.body)
        AS statement
FROM routines r
JOIN copied USING (schema, name)
JOIN bodies b ON b.routine = r.id;
