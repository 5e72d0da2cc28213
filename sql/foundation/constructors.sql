-- SQL fills a row by position, so two fields of one type can change places unnoticed. For a type such as comind.hit,
-- this creates make_hit(), which takes each attribute by name and cannot be called with one missing. With p_base, it
-- first takes a row of that type, which supplies the attributes of the same names.
-- Call it in FROM, with no subquery among its arguments. The planner then inlines it, and it costs nothing.
CREATE PROCEDURE comind_private.create_constructor(p_type regclass, p_base regclass DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    v_attribute record;
    v_parameters text[] := '{}';
    v_columns text[] := '{}';
BEGIN
    IF p_base IS NOT NULL THEN
        v_parameters := ARRAY[format('base %s', p_base)];
    END IF;
    FOR v_attribute IN
        SELECT a.attname AS name,
            format_type(a.atttypid, NULL) AS type,
            -- The planner sees through `(row).field` only if the value has the attribute's own collation.
            CASE WHEN a.attcollation <> 0 THEN ' COLLATE ' || a.attcollation::regcollation END AS collate_clause,
            base.attname IS NOT NULL AS is_from_base
        FROM pg_attribute a
        LEFT JOIN pg_attribute base ON base.attrelid = p_base AND base.attname = a.attname
        WHERE a.attrelid = p_type
            AND NOT a.attisdropped
        ORDER BY a.attnum
    LOOP
        IF v_attribute.is_from_base THEN
            v_columns := v_columns || format('($1).%I', v_attribute.name);
        ELSE
            v_parameters := v_parameters || format('%I %s', v_attribute.name, v_attribute.type);
            v_columns := v_columns || format('$%s%s', cardinality(v_parameters), v_attribute.collate_clause);
        END IF;
    END LOOP;
    IF EXISTS (
        SELECT a.attname FROM pg_attribute a WHERE a.attrelid = p_base
        EXCEPT
        SELECT a.attname FROM pg_attribute a WHERE a.attrelid = p_type
    ) THEN
        RAISE EXCEPTION 'the type % must have every attribute of %', p_type, p_base;
    END IF;

    EXECUTE format(
        'CREATE FUNCTION comind_private.%I(%s) RETURNS SETOF %s LANGUAGE sql IMMUTABLE ROWS 1 AS %L',
        (SELECT 'make_' || c.relname FROM pg_class c WHERE c.oid = p_type),
        array_to_string(v_parameters, ', '),
        p_type,
        'SELECT ' || array_to_string(v_columns, ', '));
END
$$;
