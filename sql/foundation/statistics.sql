-- Every index starts with the tenant. While the planner believes that a tenant has a row or two, all
-- of them look alike to it, and it keeps a plan that scans the whole tenant. The routines here prevent that.
CREATE PROCEDURE comind_private.guide_planner(p_table regclass)
LANGUAGE plpgsql AS $$
DECLARE
    v_column name;
BEGIN
    EXECUTE format('ALTER TABLE %s ALTER tenant SET (n_distinct = 1)', p_table);
    -- Samples of other columns would help no plan, and would keep users' text past its erasure.
    FOR v_column IN
        SELECT a.attname FROM pg_attribute a
        WHERE a.attrelid = p_table
            AND a.attlen < 0
            AND a.attname NOT IN ('type', 'model')
            AND NOT EXISTS (
                SELECT FROM pg_index i
                WHERE i.indrelid = p_table
                    AND a.attnum = ANY (i.indkey))
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', p_table, v_column);
    END LOOP;
END
$$;

-- The tables that hold the present tenant's rows. citus/functions.sql puts those of its shard in their place.
CREATE FUNCTION comind_private.tenant_tables() RETURNS SETOF regclass
LANGUAGE sql STABLE AS $$
    SELECT c.oid::regclass FROM pg_policy p
    JOIN pg_class c ON c.oid = p.polrelid
    WHERE p.polname = 'one_tenant'
        AND c.relnamespace = 'comind_private'::regnamespace
$$;

-- A young table can grow a thousandfold before autovacuum first looks at it.
CREATE FUNCTION comind_private.analyse_young_tables() RETURNS void
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    c_young_pages constant integer := 200;
    v_table regclass;
BEGIN
    FOR v_table IN
        SELECT t.id
        FROM (SELECT * FROM tenant_tables() OFFSET 0) t (id),
            LATERAL (SELECT c.relpages FROM pg_class c WHERE c.oid = t.id OFFSET 0) c
        WHERE c.relpages < c_young_pages
            AND pg_relation_size(t.id) > 2 * c.relpages * current_setting('block_size')::bigint
    LOOP
        EXECUTE format('ANALYZE (SKIP_LOCKED) %s', v_table);
    END LOOP;
END
$$;
