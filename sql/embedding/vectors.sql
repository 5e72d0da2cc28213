-- Up to this many passages are compared with a query one by one. Past it, new vectors join a graph.
CREATE FUNCTION comind_private.exact_search_limit() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 5000;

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
            'or move the tenant to this one: comind-pg reembed --tenant %L',
            p_settings.model, p_settings.dimensions,
            concat_ws(' and ', 'come from ' || p_model, 'have ' || p_dimensions || ' dimensions'), p_settings.tenant
        ), 'embedder mismatch');
    END IF;
END
$$;

CREATE FUNCTION comind_private.checked_vector(p_vector halfvec, p_dimensions integer) RETURNS halfvec
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF vector_dims(p_vector) <> p_dimensions THEN
        PERFORM refuse(format('a vector has %s dimensions, where the others have %s', vector_dims(p_vector), p_dimensions));
    ELSIF l2_norm(p_vector) = 0 THEN
        PERFORM refuse('a vector is all zeros, so it has no direction to compare');
    END IF;
    RETURN p_vector;
END
$$;

-- The size of the vectors in a {digest: [vector, ...]} object, or NULL if it has none.
CREATE FUNCTION comind_private.dimensions_of(p_vectors jsonb) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN vector_dims((jsonb_path_query_first(p_vectors, 'strict $.*[0]') #>> '{}')::halfvec);

-- Stores those of p_vectors that belong to the memories, and returns the keys of the memories served.
CREATE FUNCTION comind_private.insert_vectors(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_vectors jsonb
) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    v_dimensions integer := dimensions_of(p_vectors);
    v_graph integer := graph_for(v_dimensions);
    v_earlier_passages bigint := (corpus_size(p_tenant)).passages;
    v_served bigint[];
BEGIN
    IF v_dimensions IS NULL THEN
        RETURN '{}';
    END IF;
    PERFORM refuse(text_problem('model, the name of what made the vectors,', p_model, 512));
    IF v_graph IS NULL THEN
        PERFORM refuse(format('a vector has %s dimensions, and the limit is %s', v_dimensions,
            (SELECT max(size) FROM unnest(graph_sizes()) size)));
    END IF;

    WITH served AS MATERIALIZED (
        SELECT m.key, m.shelf, cardinality(m.passage_ends) AS passages, own.vectors
        FROM unnest(p_memories) m, jsonb_extract_path(p_vectors, text_digest(label(m.speaker, m.title), m.content)) own (vectors)
        WHERE own.vectors IS NOT NULL
    ),
    inserted AS (
        INSERT INTO vectors (tenant, memory_key, passage, shelf, dimensions, graph, model, embedding)
        SELECT p_tenant, s.key, v.passage, s.shelf, v_dimensions,
            CASE WHEN v_earlier_passages > exact_search_limit() THEN v_graph END,
            p_model, checked_vector(v.spelled::halfvec, v_dimensions)
        FROM served s, jsonb_array_elements_text(s.vectors) WITH ORDINALITY v (spelled, passage)
        ON CONFLICT DO NOTHING
    )
    SELECT coalesce(array_agg(s.key), '{}') INTO v_served
    FROM served s, refuse(CASE WHEN jsonb_array_length(s.vectors) <> s.passages THEN format(
        'a memory of %s passages came with %s vectors: comind.texts_to_embed gives the texts to embed',
        s.passages, jsonb_array_length(s.vectors)) END);
    RETURN v_served;
END
$$;

-- Gives the memories their vectors from the tenant's model, which the first vectors settle.
-- Those that p_vectors does not serve are left to be embedded later.
CREATE FUNCTION comind_private.index_meaning(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_vectors jsonb
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings := settings_of(p_tenant);
    v_served bigint[];
BEGIN
    PERFORM refuse_other_model(v_settings, p_model, dimensions_of(p_vectors));
    v_served := insert_vectors(p_tenant, p_memories, p_model, p_vectors);
    IF v_settings.model IS NULL AND v_served <> '{}' THEN
        PERFORM record_settings(p_tenant, v_settings.language, p_model, dimensions_of(p_vectors));
    END IF;
    DELETE FROM unembedded u WHERE u.tenant = p_tenant AND u.memory_key = ANY (v_served);
    INSERT INTO unembedded (tenant, memory_key)
    SELECT p_tenant, m.key FROM unnest(p_memories) m EXCEPT SELECT p_tenant, unnest(v_served)
    ON CONFLICT DO NOTHING;
END
$$;

-- A memory's vectors, in the form in which vectors are handed in.
CREATE FUNCTION comind_private.vectors_of(m comind_private.memories) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(text_digest(label(m.speaker, m.title), m.content), jsonb_agg(v.embedding::text ORDER BY v.passage))
    FROM settings_of(m.tenant) s, vectors v
    WHERE v.tenant = m.tenant AND v.memory_key = m.key AND v.model = s.model AND v.dimensions = s.dimensions
    HAVING count(*) > 0
$$;

CREATE FUNCTION comind_private.store_cue_vectors(p_tenant text, p_ids uuid[], p_model text, p_vectors jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings := settings_of(p_tenant);
    v_dimensions integer := dimensions_of(p_vectors);
    v_served uuid[] := ARRAY(
        SELECT c.id FROM cues c WHERE c.tenant = p_tenant AND c.id = ANY (p_ids) AND p_vectors ? text_digest(NULL, c.text)
        FOR SHARE SKIP LOCKED);
BEGIN
    IF v_served = '{}' THEN
        RETURN;
    END IF;
    INSERT INTO cue_vectors
    SELECT p_tenant, c.id, p_model, v_dimensions, checked_vector((p_vectors -> text_digest(NULL, c.text) ->> 0)::halfvec, v_dimensions)
    FROM cues c WHERE c.tenant = p_tenant AND c.id = ANY (v_served)
    ON CONFLICT DO NOTHING;
    IF v_settings.model IS NULL THEN
        v_settings := record_settings(p_tenant, v_settings.language, p_model, v_dimensions);
    END IF;
    IF (v_settings.model, v_settings.dimensions) = (p_model, v_dimensions) THEN
        DELETE FROM unembedded_cues u WHERE u.tenant = p_tenant AND u.cue_id = ANY (v_served);
    END IF;
END
$$;
