CREATE FUNCTION comind.export_tables(tenant text) RETURNS text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tables text[] := tables_in_use(tenant);
BEGIN
    PERFORM leave_tenant(v_outer);
    RETURN v_tables;
END
$$;
COMMENT ON FUNCTION comind.export_tables IS
    'The tables in which the tenant has rows, in the order in which `import_rows` needs them.';

-- $1 is the tenant, and $2 the key of the last row that has been read.
-- A `memory_key` is exported as that memory's id.
CREATE FUNCTION comind_private.export_query(p_table regclass, p_is_first_page boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(
        'SELECT (SELECT row_to_json(r)::text FROM (SELECT %s) r %s) AS fields, ARRAY[%s] AS key '
        'FROM %s t WHERE t.tenant = $1 %s ORDER BY %s',
        c.fields,
        CASE WHEN c.names_memory THEN 'WHERE r.memory_key IS NOT NULL' END,
        k.spelled,
        p_table,
        CASE WHEN NOT p_is_first_page THEN format('AND (%s) > (%s)', k.columns, k.after) END,
        k.columns)
    FROM (
        SELECT bool_or(a.attname = 'memory_key') AS names_memory,
            string_agg(
                CASE a.attname
                    WHEN 'memory_key'
                        THEN '(SELECT m.id FROM memories m WHERE m.tenant = $1 AND m.key = t.memory_key) AS memory_key'
                    ELSE format('t.%I', a.attname)
                END,
                ', ' ORDER BY a.attnum) || ' OFFSET 0' AS fields
        FROM transferred_columns(p_table) a
    ) c, (
        SELECT string_agg(format('t.%I', o.name), ', ' ORDER BY o.place) AS columns,
            string_agg(format('t.%I::text', o.name), ', ' ORDER BY o.place) AS spelled,
            string_agg(format('$2[%s]::%s', greatest(o.place - 1, 1), o.type), ', ' ORDER BY o.place) AS after
        FROM transfer_order(p_table) o
    ) k
$$;

-- The settings make a value's spelling exact, and the same in every session.
CREATE FUNCTION comind.export_rows(
    tenant text, "table" text, after text[] DEFAULT NULL, OUT rows text[], OUT next text[]
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET enable_seqscan = off SET enable_sort = off
SET TimeZone = 'UTC' SET DateStyle = 'ISO, YMD' SET IntervalStyle = 'iso_8601'
SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
DECLARE
    c_page_bytes constant integer := 250000;
    v_outer text := enter_tenant(tenant);
    v_bytes bigint := 0;
    v_row record;
BEGIN
    IF sees_latest_commits() THEN
        PERFORM refuse('an export needs one snapshot: call this in a transaction with repeatable read isolation');
    END IF;
    rows := '{}';
    FOR v_row IN EXECUTE export_query(transferred_table("table"), after IS NULL) USING tenant, after LOOP
        -- A use can outlast its memory, and then counts for nothing.
        CONTINUE WHEN v_row.fields IS NULL;
        rows := rows || v_row.fields;
        v_bytes := v_bytes + octet_length(v_row.fields);
        IF v_bytes >= c_page_bytes THEN
            next := v_row.key;
            EXIT;
        END IF;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.export_rows IS
    'About 250 kB of the tenant''s rows in a table, each as JSON. '
    'Pass `next` as `after` until it is null, in one repeatable read transaction.';
