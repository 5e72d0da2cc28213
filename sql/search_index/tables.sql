-- Loose postings: a row for each term of a passage. lists.sql has the other forms, and the functions that read all.
-- The key covers all that BM25 reads. A foreign key would need a second index as large, so there is none.
CREATE TABLE comind_private.postings (
    tenant text COLLATE "C" NOT NULL,
    term integer NOT NULL,
    shelf integer NOT NULL,
    memory_key bigint NOT NULL,
    passage integer NOT NULL,
    -- 0 for a term that only names the speaker.
    occurrences smallint NOT NULL,
    passage_length smallint NOT NULL,
    PRIMARY KEY (tenant, term, shelf, memory_key, passage) INCLUDE (occurrences, passage_length)
);
CALL comind_private.isolate_by_tenant('comind_private.postings');

-- A tenant's totals are the sum of its rows. Writers add rows, so none waits for a counter.
CREATE TABLE comind_private.corpus_counts (
    tenant text COLLATE "C" NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    memories bigint NOT NULL,
    passages bigint NOT NULL,
    terms bigint NOT NULL,
    -- Passages that have been indexed, embedded, moved or removed. It only grows.
    changes bigint,
    PRIMARY KEY (tenant, id)
);
CALL comind_private.isolate_by_tenant('comind_private.corpus_counts');

CREATE TABLE comind_private.vectors (
    tenant text COLLATE "C" NOT NULL,
    memory_key bigint NOT NULL,
    passage integer NOT NULL,
    shelf integer NOT NULL,
    dimensions smallint NOT NULL,
    -- Which HNSW graph holds the vector. It is in none until join_graph moves it there.
    graph smallint,
    model text COLLATE "C" NOT NULL,
    embedding halfvec STORAGE MAIN NOT NULL,
    PRIMARY KEY (tenant, memory_key, model, dimensions, passage),
    FOREIGN KEY (tenant, memory_key) REFERENCES comind_private.memories (tenant, key) ON DELETE CASCADE
);
CREATE INDEX vectors_by_shelf ON comind_private.vectors (tenant, shelf, graph);
CREATE INDEX vectors_outside_graph ON comind_private.vectors (tenant, shelf) WHERE graph IS NULL;
CALL comind_private.isolate_by_tenant('comind_private.vectors');

-- HNSW needs a fixed size. Zeros leave a cosine as it is, so a few graphs serve every model, and a
-- new model needs no new index.
CREATE FUNCTION comind_private.graph_sizes() RETURNS integer[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY[384, 768, 1024, 1536, 3072];

CREATE FUNCTION comind_private.graph_for(p_dimensions integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN (SELECT min(size) FROM unnest(graph_sizes()) size WHERE size >= p_dimensions);

CREATE FUNCTION comind_private.padded(p_vector halfvec, p_size integer) RETURNS halfvec
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN vector_dims(p_vector) >= p_size THEN p_vector
    ELSE p_vector || array_fill(0, ARRAY[p_size - vector_dims(p_vector)])::halfvec END;

DO $$
DECLARE
    v_size integer;
BEGIN
    FOREACH v_size IN ARRAY graph_sizes() LOOP
        EXECUTE format(
            'CREATE INDEX vectors_graph_%1$s ON comind_private.vectors'
            ' USING hnsw ((padded(embedding, %1$s)::halfvec(%1$s)) halfvec_cosine_ops) WHERE graph = %1$s', v_size);
    END LOOP;
END
$$;

-- Memories that have no vectors yet from the tenant's model.
CREATE TABLE comind_private.unembedded (
    tenant text COLLATE "C" NOT NULL,
    memory_key bigint NOT NULL,
    -- The embedder rejects a passage of it, so it is out of the backlog. It may have vectors from its other passages.
    is_set_aside boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, memory_key),
    FOREIGN KEY (tenant, memory_key) REFERENCES comind_private.memories (tenant, key) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.unembedded');
