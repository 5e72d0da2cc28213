-- What the job `fold` does for the search index, in short steps. Recall is right without any of it, and only slower.

-- A sweep reads the tenant's whole index, a few buckets at a time. `changes` is the tenant's count when the last one
-- began, and `next_bucket` is NULL once that has ended.
CREATE TABLE comind_private.index_sweeps (
    tenant text COLLATE "C" PRIMARY KEY,
    changes bigint NOT NULL,
    next_bucket integer
);
CALL comind_private.isolate_by_tenant('comind_private.index_sweeps');

-- The share of the tenant's passages that held a term at the last sweep, for terms on too many shelves to be counted at
-- each recall. So none of them is one user's own word.
CREATE TABLE comind_private.common_terms (
    tenant text COLLATE "C" NOT NULL,
    term integer NOT NULL,
    share float8 NOT NULL,
    PRIMARY KEY (tenant, term)
);
CALL comind_private.isolate_by_tenant('comind_private.common_terms');

-- The shelves that had too many vectors for an exact search at the last sweep. Only theirs join a graph.
CREATE TABLE comind_private.large_shelves (
    tenant text COLLATE "C" NOT NULL,
    shelf integer NOT NULL,
    vectors bigint NOT NULL,
    PRIMARY KEY (tenant, shelf)
);
CALL comind_private.isolate_by_tenant('comind_private.large_shelves');

-- Up to this many passages are compared with a query one by one.
CREATE FUNCTION comind_private.exact_search_limit() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 5000;

-- A step takes about this many postings, so that an edit or an erasure does not wait long for their rows.
CREATE FUNCTION comind_private.postings_per_step() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 10000;

-- Puts sorted entries on the end of their term's newest list, or starts others if that has no room for them.
CREATE FUNCTION comind_private.add_to_lists(
    p_tenant text, p_term integer, p_shelf integer, p_base bigint, p_entries bigint[]
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- About a kilobyte, which is stored with no compression and is cheap to rewrite.
    c_most_entries constant integer := 128;
    v_newest bigint := (
        SELECT max(l.id) FROM posting_lists l WHERE l.tenant = p_tenant AND l.term = p_term AND l.shelf = p_shelf);
BEGIN
    IF v_newest IS NOT NULL THEN
        UPDATE posting_lists l SET entries = sorted(l.entries || p_entries)
        WHERE l.tenant = p_tenant
            AND (l.term, l.shelf, l.id) = (p_term, p_shelf, v_newest)
            AND l.base = p_base
            AND cardinality(l.entries || p_entries) <= c_most_entries;
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    FOR v_first IN 1..cardinality(p_entries) BY c_most_entries LOOP
        INSERT INTO posting_lists (tenant, term, shelf, base, entries)
        VALUES (p_tenant, p_term, p_shelf, p_base, p_entries[v_first : v_first + c_most_entries - 1]);
    END LOOP;
END
$$;

-- Takes whole buckets, and says whether there were any. It starts anywhere, or steady writes would starve the last.
CREATE FUNCTION comind_private.pack_batches(p_tenant text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_start integer := floor(256 * random()) - 128;
    v_first integer := coalesce(
        (SELECT min(b.bucket) FROM posting_batches b WHERE b.tenant = p_tenant AND b.bucket >= v_start),
        (SELECT min(b.bucket) FROM posting_batches b WHERE b.tenant = p_tenant));
    v_last integer;
    v_size integer;
    v_postings integer := 0;
    v_list record;
BEGIN
    IF v_first IS NULL THEN
        RETURN false;
    END IF;
    FOR v_last, v_size IN
        SELECT b.bucket, cardinality(b.terms) FROM posting_batches b
        WHERE b.tenant = p_tenant
            AND b.bucket >= v_first
        ORDER BY b.bucket
    LOOP
        v_postings := v_postings + v_size;
        EXIT WHEN v_postings >= postings_per_step();
    END LOOP;
    FOR v_list IN
        WITH taken AS (
            DELETE FROM posting_batches b
            WHERE b.tenant = p_tenant
                AND b.bucket BETWEEN v_first AND v_last
            RETURNING b.shelf, b.base, b.terms, b.entries
        )
        SELECT p.term, p.shelf, p.base, array_agg(p.entry ORDER BY p.entry) AS entries
        FROM (SELECT unnest(t.terms) AS term, t.shelf, t.base, unnest(t.entries) AS entry FROM taken t) p
        GROUP BY p.term, p.shelf, p.base
    LOOP
        PERFORM add_to_lists(p_tenant, v_list.term, v_list.shelf, v_list.base, v_list.entries);
    END LOOP;
    RETURN true;
END
$$;

-- For the terms from p_low to p_high: packs the loose postings that gain by it, and notes which terms are common.
CREATE FUNCTION comind_private.sweep_terms(p_tenant text, p_low integer, p_high integer, p_passages bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_least_list constant integer := 3;
    c_most_shelves_counted constant integer := 100;
    v_terms integer[];
    v_shelves integer[];
    v_common common_terms[];
    v_list record;
BEGIN
    WITH on_shelves AS MATERIALIZED (
        SELECT p.term, p.shelf, sum(p.loose) AS loose, sum(p.listed) AS listed
        FROM (
            SELECT p.term, p.shelf, 1 AS loose, 0 AS listed FROM postings p
            WHERE p.tenant = p_tenant
                AND p.term BETWEEN p_low AND p_high
            UNION ALL
            SELECT l.term, l.shelf, 0, cardinality(l.entries) FROM posting_lists l
            WHERE l.tenant = p_tenant
                AND l.term BETWEEN p_low AND p_high
        ) p
        GROUP BY p.term, p.shelf
    )
    SELECT array_agg(s.term), array_agg(s.shelf),
        ARRAY(
            SELECT (p_tenant, s.term, sum(s.loose + s.listed) / greatest(p_passages, 1))::common_terms
            FROM on_shelves s
            GROUP BY s.term
            HAVING count(*) > c_most_shelves_counted)
    INTO v_terms, v_shelves, v_common
    FROM on_shelves s
    WHERE s.loose >= c_least_list
        OR s.loose > 0 AND s.listed > 0;

    DELETE FROM common_terms c WHERE c.tenant = p_tenant AND c.term BETWEEN p_low AND p_high;
    INSERT INTO common_terms SELECT * FROM unnest(v_common);

    FOR v_place IN 1..coalesce(cardinality(v_terms), 0) LOOP
        FOR v_list IN
            WITH taken AS (
                DELETE FROM postings p
                WHERE p.tenant = p_tenant
                    AND p.term = v_terms[v_place]
                    AND p.shelf = v_shelves[v_place]
                RETURNING base_of(p.memory_key) AS base,
                    packed(p.memory_key, p.passage, p.occurrences, p.passage_length) AS entry
            )
            SELECT t.base, array_agg(t.entry ORDER BY t.entry) AS entries FROM taken t GROUP BY t.base
        LOOP
            PERFORM add_to_lists(p_tenant, v_terms[v_place], v_shelves[v_place], v_list.base, v_list.entries);
        END LOOP;
    END LOOP;
END
$$;

CREATE FUNCTION comind_private.sweep_shelves(p_tenant text, p_low integer, p_high integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM large_shelves s WHERE s.tenant = p_tenant AND s.shelf BETWEEN p_low AND p_high;
    INSERT INTO large_shelves (tenant, shelf, vectors)
    SELECT p_tenant, v.shelf, count(*) FROM vectors v
    WHERE v.tenant = p_tenant
        AND v.shelf BETWEEN p_low AND p_high
    GROUP BY v.shelf
    HAVING count(*) > exact_search_limit();
END
$$;

-- A sweep is due each time that a fixed share of the tenant has changed, so its cost for each write stays level.
CREATE FUNCTION comind_private.is_sweep_due(p_tenant text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_one_in constant integer := 64;
    c_least_changes constant integer := 100;
    v_size record := corpus_size(p_tenant);
    v_last index_sweeps;
BEGIN
    SELECT * INTO v_last FROM index_sweeps s WHERE s.tenant = p_tenant;
    RETURN v_last.next_bucket IS NOT NULL
        OR coalesce(v_size.changes - v_last.changes, v_size.passages)
            >= greatest(v_size.passages / c_one_in, c_least_changes);
END
$$;

-- Takes the next step of a sweep, and says whether one was due.
CREATE FUNCTION comind_private.sweep_index(p_tenant text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_size record := corpus_size(p_tenant);
    v_buckets integer := least(greatest(256 * postings_per_step() / greatest(v_size.terms, 1), 1), 256);
    v_sweep index_sweeps;
    v_last integer;
    v_low integer;
    v_high integer;
BEGIN
    IF NOT is_sweep_due(p_tenant) THEN
        RETURN false;
    END IF;
    SELECT * INTO v_sweep FROM index_sweeps s WHERE s.tenant = p_tenant;
    IF v_sweep.next_bucket IS NULL THEN
        v_sweep.changes := v_size.changes;
        v_sweep.next_bucket := -128;
    END IF;
    v_last := least(v_sweep.next_bucket + v_buckets - 1, 127);
    v_low := v_sweep.next_bucket << 24;
    v_high := (v_last << 24) + ((1 << 24) - 1);
    PERFORM sweep_terms(p_tenant, v_low, v_high, v_size.passages), sweep_shelves(p_tenant, v_low, v_high);
    INSERT INTO index_sweeps (tenant, changes, next_bucket)
    VALUES (p_tenant, v_sweep.changes, nullif(v_last + 1, 128))
    ON CONFLICT ON CONSTRAINT index_sweeps_pkey
    DO UPDATE SET changes = excluded.changes, next_bucket = excluded.next_bucket;
    RETURN true;
END
$$;

-- A large shelf that has vectors outside the graph, which every recall there must scan.
CREATE FUNCTION comind_private.shelf_to_join(p_tenant text) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT s.shelf
        FROM large_shelves s,
            LATERAL (
                SELECT FROM vectors v WHERE v.tenant = p_tenant AND v.shelf = s.shelf AND v.graph IS NULL LIMIT 1
            ) outside
        WHERE s.tenant = p_tenant
        LIMIT 1);
END
$$;

-- Moves some of those vectors into the graph, and says whether there were any.
CREATE FUNCTION comind_private.join_graph(p_tenant text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_most_read constant integer := 400;
    c_most_moved constant integer := 40;
    v_shelf integer := shelf_to_join(p_tenant);
    v_row record;
    v_graph integer;
BEGIN
    FOR v_row IN
        -- Each move writes the row anew. With one from each page, it takes the place that the last step's has left.
        SELECT DISTINCT ON (v.page) v.*
        FROM (
            SELECT (v.ctid::text::point)[0] AS page, v.memory_key, v.model, v.dimensions, v.passage
            FROM vectors v
            WHERE v.tenant = p_tenant
                AND v.shelf = v_shelf
                AND v.graph IS NULL
            LIMIT c_most_read
        ) v
        LIMIT c_most_moved
    LOOP
        v_graph := graph_for(v_row.dimensions);
        UPDATE vectors v SET graph = v_graph
        WHERE v.tenant = p_tenant
            AND v.memory_key = v_row.memory_key
            AND v.model = v_row.model
            AND v.dimensions = v_row.dimensions
            AND v.passage = v_row.passage;
    END LOOP;
    RETURN v_shelf IS NOT NULL;
END
$$;

CREATE FUNCTION comind_private.is_upkeep_due(p_tenant text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM posting_batches b WHERE b.tenant = p_tenant)
        OR is_sweep_due(p_tenant)
        OR shelf_to_join(p_tenant) IS NOT NULL;
END
$$;

-- Takes one step, and says whether there was one to take.
CREATE FUNCTION comind_private.keep_up_index(p_tenant text) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF NOT sees_latest_commits() OR NOT pg_try_advisory_xact_lock(hashtextextended('comind index ' || p_tenant, 0)) THEN
        RETURN false;
    END IF;
    RETURN CASE
        WHEN pack_batches(p_tenant) THEN true
        WHEN sweep_index(p_tenant) THEN true
        ELSE join_graph(p_tenant)
    END;
END
$$;
