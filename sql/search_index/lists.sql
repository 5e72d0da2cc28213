-- A posting is stored in one of three forms. A write stores it loose, as a row of `postings`, and a bulk write in a
-- batch. So no writer touches a row that another needs. The job `fold` moves both into lists, at a tenth of the size.

-- A packed posting is one bigint, which sorts by memory and passage. From the top it holds 27 bits of the memory's key,
-- 16 of the passage, 10 of the occurrences and 10 of the passage's length. The rest of the key is its row's `base`.
CREATE FUNCTION comind_private.base_of(p_key bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN p_key >> 27 << 27;

CREATE FUNCTION comind_private.packed(p_key bigint, p_passage bigint, p_occurrences bigint, p_length bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN ((p_key - base_of(p_key)) << 36) + (p_passage << 20)
    + (least(p_occurrences, 1023) << 10) + least(p_length, 1023);

-- No entry of the memory is greater.
CREATE FUNCTION comind_private.last_entry(p_key bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN ((p_key & ((1 << 27) - 1)) << 36) + ((1::bigint << 36) - 1);

CREATE FUNCTION comind_private.key_of(p_base bigint, p_entry bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN p_base + (p_entry >> 36);

CREATE TYPE comind_private.posting AS (memory_key bigint, passage integer, occurrences integer, passage_length integer);

CREATE FUNCTION comind_private.unpacked(p_base bigint, p_entries bigint[]) RETURNS SETOF comind_private.posting
LANGUAGE sql IMMUTABLE AS $$
    SELECT key_of(p_base, u.entry), (u.entry >> 20 & 65535)::integer, (u.entry >> 10 & 1023)::integer,
        (u.entry & 1023)::integer
    FROM (SELECT unnest(p_entries) AS entry) u
$$;

CREATE FUNCTION comind_private.sorted(p_values bigint[]) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(p_values) ORDER BY 1);
END
$$;

-- The part of a sorted array from p_low to p_high, by binary search.
CREATE FUNCTION comind_private.part_between(p_sorted bigint[], p_low bigint, p_high bigint) RETURNS bigint[]
LANGUAGE sql IMMUTABLE
RETURN p_sorted[width_bucket(p_low - 1, p_sorted) + 1 : width_bucket(p_high, p_sorted)];

-- Terms and shelves are hashes, so their top byte divides either into 256 even buckets, from -128 to 127.
CREATE FUNCTION comind_private.bucket_of(p_hash integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN p_hash >> 24;

-- The postings of one term on one shelf, sorted. A common term has many such lists.
CREATE TABLE comind_private.posting_lists (
    tenant text COLLATE "C" NOT NULL,
    term integer NOT NULL,
    shelf integer NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    base bigint NOT NULL,
    entries bigint[] NOT NULL,
    PRIMARY KEY (tenant, term, shelf, id)
);
CALL comind_private.isolate_by_tenant('comind_private.posting_lists');

-- What one bulk write added to a shelf, for all the terms of a bucket. The arrays run side by side, sorted by term.
-- Loose, these would leave behind an index several times the size of the lists, since an index never shrinks.
CREATE TABLE comind_private.posting_batches (
    tenant text COLLATE "C" NOT NULL,
    bucket integer NOT NULL,
    shelf integer NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    base bigint NOT NULL,
    terms integer[] NOT NULL,
    entries bigint[] NOT NULL,
    PRIMARY KEY (tenant, bucket, shelf, id)
);
CALL comind_private.isolate_by_tenant('comind_private.posting_batches');

-- A term's packed postings, from batches and lists alike. On each shelf the newest come first.
CREATE FUNCTION comind_private.lists_of(p_tenant text, p_term integer)
RETURNS TABLE (shelf integer, base bigint, entries bigint[])
LANGUAGE sql STABLE AS $$
    (
        SELECT b.shelf, b.base,
            b.entries[array_position(b.terms, p_term) : width_bucket(p_term, b.terms)]
        FROM posting_batches b
        WHERE b.tenant = p_tenant
            AND b.bucket = bucket_of(p_term)
            AND b.terms[width_bucket(p_term, b.terms)] = p_term
        ORDER BY b.shelf DESC, b.id DESC
    )
    UNION ALL
    (
        SELECT l.shelf, l.base, l.entries
        FROM posting_lists l
        WHERE l.tenant = p_tenant
            AND l.term = p_term
        ORDER BY l.shelf DESC, l.id DESC
    )
$$;

-- A term's postings on the shelves, roughly from the newest to the oldest.
CREATE FUNCTION comind_private.postings_of(p_tenant text, p_term integer, p_shelves integer[])
RETURNS SETOF comind_private.posting
LANGUAGE sql STABLE AS $$
    (
        SELECT p.memory_key, p.passage, p.occurrences::integer, p.passage_length::integer
        FROM postings p
        WHERE p.tenant = p_tenant
            AND p.term = p_term
            AND p.shelf = ANY (p_shelves)
        ORDER BY p.shelf DESC, p.memory_key DESC
    )
    UNION ALL
    SELECT u.*
    FROM lists_of(p_tenant, p_term) l, unpacked(l.base, l.entries) u
    WHERE l.shelf = ANY (p_shelves)
$$;

-- The postings that a list holds of some memories. Their keys must be sorted.
CREATE FUNCTION comind_private.postings_among(p_base bigint, p_entries bigint[], p_keys bigint[])
RETURNS SETOF comind_private.posting
LANGUAGE sql IMMUTABLE AS $$
    SELECT u.*
    FROM (
            SELECT wanted.key
            FROM (
                SELECT unnest(part_between(
                    p_keys, key_of(p_base, p_entries[1]), key_of(p_base, p_entries[cardinality(p_entries)]))) AS key
            ) wanted
            -- Most are not there, and one search shows that.
            WHERE key_of(p_base, p_entries[width_bucket(last_entry(wanted.key), p_entries)]) = wanted.key
            OFFSET 0
        ) held,
        unpacked(p_base, part_between(p_entries, packed(held.key, 0, 0, 0), last_entry(held.key))) u
$$;

-- A term's postings in some memories, which lie on the shelves. Their keys must be sorted.
CREATE FUNCTION comind_private.postings_in(p_tenant text, p_term integer, p_shelves integer[], p_keys bigint[])
RETURNS SETOF comind_private.posting
LANGUAGE sql STABLE AS $$
    SELECT p.memory_key, p.passage, p.occurrences::integer, p.passage_length::integer
    FROM postings p
    WHERE p.tenant = p_tenant
        AND p.term = p_term
        AND p.shelf = ANY (p_shelves)
        AND p.memory_key = ANY (p_keys)
    UNION ALL
    SELECT u.*
    FROM lists_of(p_tenant, p_term) l, postings_among(l.base, l.entries, p_keys) u
    WHERE l.shelf = ANY (p_shelves)
$$;

-- The memories of the whole tenant that hold a term, once for each such passage.
CREATE FUNCTION comind_private.memories_with_term(p_tenant text, p_term integer) RETURNS TABLE (memory_key bigint)
LANGUAGE sql STABLE AS $$
    SELECT p.memory_key
    FROM postings p
    WHERE p.tenant = p_tenant
        AND p.term = p_term
    UNION ALL
    SELECT u.memory_key
    FROM lists_of(p_tenant, p_term) l, unpacked(l.base, l.entries) u
$$;

CREATE FUNCTION comind_private.insert_postings(p_tenant text, p_analysed comind_private.analysed[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- About a hundred messages. Fewer would leave a batch's rows nearly empty.
    c_least_batch constant integer := 1500;
    v_analysed analysed;
    v_terms bigint := 0;
    v_bulk_shelves integer[] := '{}';
BEGIN
    FOREACH v_analysed IN ARRAY p_analysed LOOP
        v_terms := v_terms + (v_analysed.memory).length;
    END LOOP;
    IF v_terms >= c_least_batch THEN
        v_bulk_shelves := ARRAY(
            SELECT (a.memory).shelf FROM unnest(p_analysed) a
            GROUP BY 1
            HAVING sum((a.memory).length) >= c_least_batch);
        INSERT INTO posting_batches (tenant, bucket, shelf, base, terms, entries)
        SELECT p_tenant, p.bucket, p.shelf, p.base, array_agg(p.term), array_agg(p.entry)
        FROM (
            SELECT bucket_of(p.term) AS bucket, p.shelf, base_of(p.key) AS base, p.term,
                packed(p.key, p.passage, p.occurrences, p.length) AS entry
            FROM (
                SELECT unnest(p.terms) AS term, unnest(p.occurrences) AS occurrences,
                    a.shelf, a.key, p.passage, p.length
                FROM (SELECT (a.memory).shelf, (a.memory).key, a.passages FROM unnest(p_analysed) a OFFSET 0) a,
                    unnest(a.passages) p
                WHERE a.shelf = ANY (v_bulk_shelves)
            ) p
            ORDER BY bucket, p.shelf, base, p.term, entry
        ) p
        GROUP BY p.bucket, p.shelf, p.base
        ORDER BY p.bucket;
    END IF;
    INSERT INTO postings (tenant, term, shelf, memory_key, passage, occurrences, passage_length)
    SELECT p_tenant, unnest(p.terms), (a.memory).shelf, (a.memory).key, p.passage, unnest(p.occurrences), p.length
    FROM unnest(p_analysed) a, unnest(a.passages) p
    WHERE (a.memory).shelf <> ALL (v_bulk_shelves);
END
$$;

-- The values that stand beside the entries of other memories than these.
CREATE FUNCTION comind_private.kept_values(p_values anyarray, p_base bigint, p_entries bigint[], p_gone bigint[])
RETURNS anyarray
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT e.value
        FROM (SELECT unnest(p_values) AS value, key_of(p_base, unnest(p_entries)) AS key) e
        WHERE e.key IS DISTINCT FROM p_gone[width_bucket(e.key, p_gone)]);
END
$$;

-- Postings only ever move into lists, and never from one list to another. So with the lists last, none is missed that
-- a job moves meanwhile. Other memories of the context share those rows: hold its lock, or be a job, which gives way.
CREATE FUNCTION comind_private.delete_postings(p_tenant text, p_memories comind_private.memories[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    v_keys bigint[] := ARRAY(SELECT m.key FROM unnest(p_memories) m ORDER BY m.key);
    v_memory memories;
    v_row record;
    v_is_empty boolean;
BEGIN
    FOREACH v_memory IN ARRAY p_memories LOOP
        DELETE FROM postings p
        WHERE p.tenant = p_tenant
            AND p.term = ANY (v_memory.terms)
            AND p.shelf = v_memory.shelf
            AND p.memory_key = v_memory.key;
    END LOOP;

    FOR v_row IN
        SELECT held.bucket, held.shelf, b.id
        FROM (SELECT DISTINCT bucket_of(unnest(m.terms)) AS bucket, m.shelf FROM unnest(p_memories) m) held,
            LATERAL (
                SELECT b.id
                FROM posting_batches b
                WHERE b.tenant = p_tenant
                    AND b.bucket = held.bucket
                    AND b.shelf = held.shelf
                    AND kept_values(b.entries, b.base, b.entries, v_keys) <> b.entries
                OFFSET 0
            ) b
        ORDER BY held.bucket, held.shelf, b.id
    LOOP
        UPDATE posting_batches b
        SET terms = kept_values(b.terms, b.base, b.entries, v_keys),
            entries = kept_values(b.entries, b.base, b.entries, v_keys)
        WHERE b.tenant = p_tenant
            AND (b.bucket, b.shelf, b.id) = (v_row.bucket, v_row.shelf, v_row.id)
        RETURNING b.entries = '{}' INTO v_is_empty;
        IF v_is_empty THEN
            DELETE FROM posting_batches b
            WHERE b.tenant = p_tenant
                AND (b.bucket, b.shelf, b.id) = (v_row.bucket, v_row.shelf, v_row.id);
        END IF;
    END LOOP;

    FOR v_row IN
        SELECT held.term, held.shelf, l.id
        FROM (
                SELECT m.term, m.shelf, array_agg(m.key ORDER BY m.key) AS keys
                FROM (SELECT unnest(m.terms) AS term, m.shelf, m.key FROM unnest(p_memories) m) m
                GROUP BY m.term, m.shelf
            ) held,
            LATERAL (
                SELECT l.id
                FROM posting_lists l
                WHERE l.tenant = p_tenant
                    AND l.term = held.term
                    AND l.shelf = held.shelf
                    AND EXISTS (SELECT FROM postings_among(l.base, l.entries, held.keys))
                OFFSET 0
            ) l
        ORDER BY held.term, held.shelf, l.id
    LOOP
        UPDATE posting_lists l SET entries = kept_values(l.entries, l.base, l.entries, v_keys)
        WHERE l.tenant = p_tenant
            AND (l.term, l.shelf, l.id) = (v_row.term, v_row.shelf, v_row.id)
        RETURNING l.entries = '{}' INTO v_is_empty;
        IF v_is_empty THEN
            DELETE FROM posting_lists l
            WHERE l.tenant = p_tenant
                AND (l.term, l.shelf, l.id) = (v_row.term, v_row.shelf, v_row.id);
        END IF;
    END LOOP;
END
$$;
