-- What a tenant consists of is read from the catalogue, so that a new table or column travels without being listed.

CREATE FUNCTION comind_private.derived_index_tables() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{postings,posting_batches,posting_lists,corpus_counts,common_terms,index_sweeps,large_shelves}'::text[];

-- A tenant's tables, in an order in which they can be loaded. The schedule is left out, since workers rebuild it.
-- So are the API keys: an old file would bring a revoked one back, and a copy would accept the original's.
-- The word index is made anew from the text.
CREATE FUNCTION comind_private.transferred_tables() RETURNS text[]
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE tables AS (
        SELECT c.oid, c.relname FROM pg_class c
        JOIN pg_policy p ON p.polrelid = c.oid AND p.polname = 'one_tenant'
        WHERE c.relnamespace = 'comind_private'::regnamespace
            AND c.relname NOT IN ('schedule', 'open_imports', 'key_locks', 'api_keys')
            AND c.relname <> ALL (derived_index_tables())
            -- Citus names a shard after its table, with a number.
            AND c.relname !~ '_\d+$'
    ),
    depths (oid, depth) AS (
        SELECT t.oid, (t.relname <> 'memories')::integer
        FROM tables t
        UNION
        SELECT k.conrelid, d.depth + 1 FROM depths d
        JOIN pg_constraint k ON k.confrelid = d.oid AND k.conrelid <> d.oid AND NOT k.condeferrable
    )
    SELECT ARRAY(
        SELECT t.relname::text FROM tables t
        JOIN depths d USING (oid)
        GROUP BY t.relname
        ORDER BY max(d.depth), t.relname)
$$;

CREATE FUNCTION comind_private.transferred_table(p_name text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (p_name = ANY (transferred_tables())) IS NOT TRUE THEN
        PERFORM refuse(format('%L is not one of a tenant''s tables', left(p_name, 63)));
    END IF;
    RETURN format('comind_private.%I', p_name)::regclass;
END
$$;

-- Identity columns draw on sequences that all tenants share, so they stay behind, and the target draws its own.
CREATE FUNCTION comind_private.transferred_columns(p_table regclass) RETURNS SETOF pg_attribute
LANGUAGE sql STABLE AS $$
    SELECT a.* FROM pg_attribute a
    WHERE a.attrelid = p_table AND a.attnum > 0 AND NOT a.attisdropped AND a.attidentity = '' AND a.attgenerated = ''
    ORDER BY a.attnum
$$;

-- The columns, after the tenant, of the unique key that orders an export. A key with an identity column is preferred:
-- recall breaks ties by `memories.key`, so the new keys must be drawn in the order of the old.
CREATE FUNCTION comind_private.transfer_order(p_table regclass) RETURNS TABLE (name name, type text, place bigint)
LANGUAGE sql STABLE AS $$
    SELECT a.attname, format_type(a.atttypid, a.atttypmod), k.place
    FROM (
        SELECT c.conkey FROM pg_constraint c
        WHERE c.conrelid = p_table AND c.contype IN ('p', 'u')
        ORDER BY
            EXISTS (
                SELECT FROM pg_attribute a
                WHERE a.attrelid = p_table AND a.attnum = ANY (c.conkey) AND a.attidentity <> '') DESC,
            c.contype
        LIMIT 1
    ) c, unnest(c.conkey) WITH ORDINALITY k (attnum, place)
    JOIN pg_attribute a ON a.attrelid = p_table AND a.attnum = k.attnum
    WHERE k.place > 1 OR cardinality(c.conkey) = 1
$$;

CREATE FUNCTION comind_private.tables_in_use(p_tenant text) RETURNS text[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    v_table text;
    v_has_rows boolean;
    v_in_use text[] := '{}';
BEGIN
    FOREACH v_table IN ARRAY transferred_tables() LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM comind_private.%I t WHERE t.tenant = $1)', v_table)
        INTO v_has_rows USING p_tenant;
        IF v_has_rows THEN
            v_in_use := v_in_use || v_table;
        END IF;
    END LOOP;
    RETURN v_in_use;
END
$$;
