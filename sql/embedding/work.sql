-- SQL cannot call a model. These functions say what to embed, and take the vectors back.
CREATE TYPE comind.embedding_work AS (id uuid, digest text, texts text[]);
COMMENT ON TYPE comind.embedding_work IS
    'The texts to embed for one memory. Their vectors go back as `{digest: [vector, ...]}`.';

CREATE FUNCTION comind_private.embedding_work(p_id uuid, p_label text, p_content text) RETURNS comind.embedding_work
LANGUAGE sql STABLE
RETURN (
    p_id, text_digest(p_label, p_content), passages(p_content, passage_ends(p_content), p_label)
)::comind.embedding_work;

-- What p_fields would leave to embed, written over p_stored.
CREATE FUNCTION comind_private.work_for_write(p_stored comind_private.memories, p_fields jsonb)
RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE ROWS 1 AS $$
DECLARE
    v_new memories := jsonb_populate_record(p_stored, p_fields);
BEGIN
    IF (v_new.speaker, v_new.title, v_new.content)
            IS DISTINCT FROM (p_stored.speaker, p_stored.title, p_stored.content)
        OR NOT (SELECT s.embedded FROM shown(p_stored) s)
    THEN
        RETURN NEXT embedding_work(p_stored.id, label(v_new.speaker, v_new.title), v_new.content);
    END IF;
END
$$;

CREATE FUNCTION comind.texts_to_embed(
    tenant text, memories jsonb, model text, skip_erased boolean DEFAULT true, within text DEFAULT NULL
) RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_given jsonb[] := checked_memories(tenant, within, memories);
    v_known record := known_sources(tenant, v_given);
    v_stored_ids uuid[] := v_known.stored_ids;
    v_erased_ids uuid[] := v_known.erased_ids;
    v_fields jsonb;
BEGIN
    PERFORM refuse_other_model(settings_of(tenant), model, NULL);
    FOR v_place IN 1..cardinality(v_given) LOOP
        CONTINUE WHEN skip_erased AND v_erased_ids[v_place] IS NOT NULL;
        v_fields := v_given[v_place];
        IF v_stored_ids[v_place] IS NULL THEN
            RETURN NEXT embedding_work(
                p_id => NULL,
                p_label => label(v_fields ->> 'speaker', v_fields ->> 'title'),
                p_content => v_fields ->> 'content');
        ELSE
            RETURN QUERY SELECT * FROM work_for_write(memory_by_id(tenant, v_stored_ids[v_place]), v_fields);
        END IF;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.texts_to_embed IS
    'What to embed before `remember_many` or `conclude`. Leaves out memories that are stored and embedded already.';

CREATE FUNCTION comind.texts_to_embed_for_update(
    tenant text, id uuid, changes jsonb, model text, within text DEFAULT NULL
) RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM require_writable(tenant, within, 'memory', id);
    PERFORM refuse(changes_problem(changes)), refuse_other_model(settings_of(tenant), model, NULL);
    RETURN QUERY SELECT * FROM work_for_write(memory_by_id(tenant, id), changes);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.texts_to_embed_for_update IS 'What to embed before `update`, if anything.';

-- A cue is embedded whole: an embedder cuts what it cannot read.
CREATE FUNCTION comind_private.cue_work(c comind_private.cues) RETURNS comind.embedding_work
LANGUAGE sql STABLE
RETURN ((c).id, text_digest(NULL, (c).text), ARRAY[(c).text])::comind.embedding_work;

CREATE FUNCTION comind_private.cues_lacking_vectors(p_tenant text, p_model text, p_dimensions integer)
RETURNS SETOF comind_private.cues
LANGUAGE sql STABLE AS $$
    SELECT c.*
    FROM cues c
    WHERE c.tenant = p_tenant
        AND NOT EXISTS (
            SELECT FROM cue_vectors v
            WHERE v.tenant = p_tenant
                AND v.cue_id = c.id
                AND v.model = p_model
                AND v.dimensions = p_dimensions)
$$;

CREATE FUNCTION comind.embedding_backlog(tenant text, model text, "limit" integer DEFAULT 64, within text DEFAULT NULL)
RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM refuse_other_model(settings_of(tenant), model, NULL);
    RETURN QUERY
    SELECT w.*
    FROM (
            SELECT u.cue_id
            FROM unembedded_cues u
            WHERE u.tenant = embedding_backlog.tenant
                AND NOT u.is_set_aside
        ) waiting,
        LATERAL (
            SELECT ROW(c.*)::cues AS c
            FROM cues c
            WHERE c.tenant = embedding_backlog.tenant
                AND c.id = waiting.cue_id
            OFFSET 0
        ) cue,
        cue_work(cue.c) w
    WHERE can_change(within, (cue.c).context);
    RETURN QUERY
    SELECT w.*
    FROM (
            SELECT u.memory_key
            FROM unembedded u
            WHERE u.tenant = embedding_backlog.tenant
                AND NOT u.is_set_aside
                AND (within IS NULL OR can_change(within, (
                    SELECT m.context FROM memories m
                    WHERE m.tenant = embedding_backlog.tenant
                        AND m.key = u.memory_key)))
            -- What has just been said must not wait behind an imported history.
            ORDER BY u.memory_key DESC
            LIMIT "limit"
        ) waiting,
        LATERAL (
            SELECT *
            FROM memories m
            WHERE m.tenant = embedding_backlog.tenant
                AND m.key = waiting.memory_key
            OFFSET 0
        ) m,
        embedding_work(m.id, label(m.speaker, m.title), m.content) w;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.embedding_backlog IS
    'Memories, goals and identity texts that have no vectors yet and are not set aside, for `store_vectors`.';

CREATE FUNCTION comind.store_vectors(
    tenant text, ids uuid[], model text, vectors jsonb, within text DEFAULT NULL, rejected text[] DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_dimensions integer := dimensions_of(vectors);
    v_memories memories[];
    v_embedded uuid[];
BEGIN
    IF within IS NOT NULL THEN
        ids := ARRAY(
            SELECT id FROM unnest(ids) id
            WHERE can_change(within, coalesce(context_of(tenant, 'memory', id), context_of(tenant, 'cue', id))));
    END IF;
    PERFORM lock_tenant(tenant);
    -- A memory that is being edited gets its vectors from the edit.
    v_memories := ARRAY(
        SELECT ROW(m.*)::memories
        FROM memories m
        WHERE m.tenant = store_vectors.tenant
            AND m.id = ANY (ids)
            AND vectors ? text_digest(label(m.speaker, m.title), m.content)
            AND (rejected IS NULL OR text_digest(label(m.speaker, m.title), m.content) <> ALL (rejected))
        FOR SHARE SKIP LOCKED);
    IF is_moving_to(tenant, model, v_dimensions) THEN
        PERFORM insert_vectors(tenant, v_memories, model, v_dimensions, vectors);
        v_embedded := ARRAY(SELECT m.id FROM unnest(v_memories) m) || store_cue_vectors(tenant, ids, model, vectors);
        DELETE FROM to_reembed q WHERE q.tenant = store_vectors.tenant AND q.id = ANY (v_embedded);
    ELSIF v_dimensions IS NOT NULL OR rejected IS NULL THEN
        PERFORM reindex_vectors(tenant, v_memories, model, vectors);
        PERFORM store_cue_vectors(tenant, ids, model, vectors);
    END IF;
    IF v_memories <> '{}' THEN
        PERFORM tally_memories(tenant, v_memories, p_sign => 0), wake(tenant);
    END IF;
    IF rejected IS NOT NULL THEN
        PERFORM set_rejected_aside(tenant, ids, model, vectors, rejected);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.store_vectors IS
    'Stores vectors for what is stored already, from the tenant''s model or the one that it is moving to. '
    'Sets aside the texts whose digests are in `rejected`, until they are edited or `begin_reembedding` is called.';

CREATE FUNCTION comind.embedding_model(tenant text, within text DEFAULT NULL, OUT model text, OUT dimensions integer)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    SELECT s.model, s.dimensions INTO model, dimensions FROM settings_of(tenant) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.embedding_model IS
    'The model that the tenant''s vectors come from. Null before its first vectors.';
