-- Vectors are handed in under the digest of the text that they were made from, so that they cannot
-- end up on a memory that has been edited meanwhile.
CREATE FUNCTION comind_private.text_digest(p_label text, p_content text) RETURNS text
LANGUAGE sql STABLE
RETURN digest(p_label, p_content)::text;

-- A NULL model or size is one that the caller does not know, and is not compared.
CREATE FUNCTION comind_private.refuse_other_model(
    p_settings comind_private.tenant_settings, p_model text, p_dimensions integer
) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_model <> p_settings.model OR p_dimensions <> p_settings.dimensions THEN
        PERFORM refuse(format(
            'this tenant''s vectors come from %s and have %s dimensions, but these %s. Use that embedder, '
            'or move the tenant to this one: comind-pg reembed %s',
            p_settings.model, p_settings.dimensions,
            concat_ws(' and ', 'come from ' || p_model, 'have ' || p_dimensions || ' dimensions'),
            tenant_option(p_settings.tenant)
        ), 'embedder mismatch');
    END IF;
END
$$;

CREATE FUNCTION comind_private.checked_vector(p_vector halfvec, p_dimensions integer) RETURNS halfvec
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF vector_dims(p_vector) <> p_dimensions THEN
        PERFORM refuse(format(
            'a vector has %s dimensions, where the others have %s', vector_dims(p_vector), p_dimensions));
    ELSIF l2_norm(p_vector) = 0 THEN
        PERFORM refuse('a vector is all zeros, so it has no direction to compare');
    END IF;
    RETURN p_vector;
END
$$;

-- The size of the vectors in a {digest: [vector, ...]} object, or NULL if it has none.
CREATE FUNCTION comind_private.dimensions_of(p_vectors jsonb, p_expected integer DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_first text COLLATE "C" := jsonb_path_query_first(p_vectors, 'strict $.*[0]') #>> '{}';
BEGIN
    -- Counting commas is far quicker than reading the numbers.
    IF octet_length(v_first) - octet_length(replace(v_first, ',', '')) + 1 = p_expected THEN
        RETURN p_expected;
    END IF;
    RETURN vector_dims(v_first::halfvec);
END
$$;

-- Stores those of p_vectors that belong to the memories, and returns the keys of the memories left without.
CREATE FUNCTION comind_private.insert_vectors(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_dimensions integer, p_vectors jsonb
) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    v_problem text := text_problem('model, the name of what made the vectors,', p_model, 512);
    v_most_dimensions integer := (graph_sizes())[cardinality(graph_sizes())];
    v_row vectors;
    v_rows vectors[];
    v_memory memories;
    v_own jsonb;
    v_unembedded bigint[] := '{}';
BEGIN
    IF p_dimensions IS NULL THEN
        RETURN ARRAY(SELECT m.key FROM unnest(p_memories) m);
    ELSIF v_problem IS NOT NULL OR p_dimensions > v_most_dimensions THEN
        PERFORM refuse(coalesce(
            v_problem, format('a vector has %s dimensions, and the limit is %s', p_dimensions, v_most_dimensions)));
    END IF;
    v_row.tenant := p_tenant;
    v_row.model := p_model;
    v_row.dimensions := p_dimensions;

    FOREACH v_memory IN ARRAY p_memories LOOP
        v_own := p_vectors -> text_digest(label(v_memory.speaker, v_memory.title), v_memory.content);
        IF v_own IS NULL THEN
            v_unembedded := v_unembedded || v_memory.key;
            CONTINUE;
        ELSIF jsonb_array_length(v_own) <> cardinality(v_memory.passage_ends) THEN
            PERFORM refuse(format(
                'a memory of %s passages came with %s vectors: comind.texts_to_embed gives the texts to embed',
                cardinality(v_memory.passage_ends), jsonb_array_length(v_own)));
        END IF;
        v_row.memory_key := v_memory.key;
        v_row.shelf := v_memory.shelf;
        FOR v_passage IN 1..jsonb_array_length(v_own) LOOP
            v_row.passage := v_passage;
            v_row.embedding := checked_vector((v_own ->> (v_passage - 1))::halfvec, p_dimensions);
            v_rows := v_rows || v_row;
        END LOOP;
    END LOOP;
    INSERT INTO vectors SELECT * FROM unnest(v_rows) ON CONFLICT DO NOTHING;
    RETURN v_unembedded;
END
$$;

-- Gives new memories their vectors from the tenant's model, which the first vectors settle.
-- Those that p_vectors has none for are left to be embedded later, and their keys returned.
CREATE FUNCTION comind_private.index_vectors(
    p_tenant text, p_settings comind_private.tenant_settings, p_memories comind_private.memories[], p_model text,
    p_vectors jsonb
) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    v_dimensions integer := dimensions_of(p_vectors, p_settings.dimensions);
    v_unembedded bigint[];
BEGIN
    PERFORM refuse_other_model(p_settings, p_model, v_dimensions);
    v_unembedded := insert_vectors(p_tenant, p_memories, p_model, v_dimensions, p_vectors);
    IF p_settings.model IS NULL AND cardinality(v_unembedded) < cardinality(p_memories) THEN
        PERFORM record_settings(p_tenant, p_settings.language, p_model, v_dimensions);
    END IF;
    IF cardinality(v_unembedded) > 0 THEN
        -- An edit gives a memory that was set aside another try.
        INSERT INTO unembedded (tenant, memory_key)
        SELECT p_tenant, unnest(v_unembedded)
        ON CONFLICT ON CONSTRAINT unembedded_pkey DO UPDATE SET is_set_aside = false;
    END IF;
    RETURN v_unembedded;
END
$$;

-- The same for stored memories, which may be waiting for their vectors.
CREATE FUNCTION comind_private.reindex_vectors(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_vectors jsonb
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_unembedded bigint[] := index_vectors(p_tenant, settings_of(p_tenant), p_memories, p_model, p_vectors);
    v_embedded bigint[] := ARRAY(SELECT m.key FROM unnest(p_memories) m EXCEPT SELECT unnest(v_unembedded));
BEGIN
    DELETE FROM unembedded u WHERE u.tenant = p_tenant AND u.memory_key = ANY (v_embedded);
END
$$;

-- A memory's vectors, in the form in which vectors are handed in.
CREATE FUNCTION comind_private.vectors_of(m comind_private.memories) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        text_digest(label(m.speaker, m.title), m.content), jsonb_agg(v.embedding::text ORDER BY v.passage))
    FROM settings_of(m.tenant) s, vectors v
    WHERE v.tenant = m.tenant
        AND v.memory_key = m.key
        AND v.model = s.model
        AND v.dimensions = s.dimensions
    HAVING count(*) > 0
$$;

-- Stores those of p_vectors that belong to the cues, and returns the ids of the cues that got one.
CREATE FUNCTION comind_private.store_cue_vectors(p_tenant text, p_ids uuid[], p_model text, p_vectors jsonb)
RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings := settings_of(p_tenant);
    v_dimensions integer := dimensions_of(p_vectors);
    v_embedded uuid[] := ARRAY(
        SELECT c.id
        FROM cues c
        WHERE c.tenant = p_tenant
            AND c.id = ANY (p_ids)
            AND p_vectors ? text_digest(NULL, c.text)
        FOR SHARE SKIP LOCKED);
BEGIN
    IF v_embedded = '{}' THEN
        RETURN v_embedded;
    END IF;
    INSERT INTO cue_vectors
    SELECT p_tenant, c.id, p_model, v_dimensions,
        checked_vector((p_vectors -> text_digest(NULL, c.text) ->> 0)::halfvec, v_dimensions)
    FROM cues c
    WHERE c.tenant = p_tenant
        AND c.id = ANY (v_embedded)
    ON CONFLICT DO NOTHING;
    IF v_settings.model IS NULL THEN
        v_settings := record_settings(p_tenant, v_settings.language, p_model, v_dimensions);
    END IF;
    IF (v_settings.model, v_settings.dimensions) = (p_model, v_dimensions) THEN
        DELETE FROM unembedded_cues u WHERE u.tenant = p_tenant AND u.cue_id = ANY (v_embedded);
    END IF;
    RETURN v_embedded;
END
$$;
