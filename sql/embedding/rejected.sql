-- A text that the embedder rejects is set aside, so that it holds up no other and is not sent again and again.
-- It is named by its digest, so a memory that has been edited meanwhile stays in line.
CREATE FUNCTION comind_private.set_rejected_aside(
    p_tenant text, p_ids uuid[], p_model text, p_vectors jsonb, p_digests text[]
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings := settings_of(p_tenant);
    v_memories memories[] := ARRAY(
        SELECT ROW(m.*)::memories
        FROM memories m
        WHERE m.tenant = p_tenant
            AND m.id = ANY (p_ids)
            AND text_digest(label(m.speaker, m.title), m.content) = ANY (p_digests)
        FOR SHARE SKIP LOCKED);
    v_keys bigint[] := ARRAY(SELECT m.key FROM unnest(v_memories) m);
    v_cue_ids uuid[] := ARRAY(
        SELECT c.id
        FROM cues c
        WHERE c.tenant = p_tenant
            AND c.id = ANY (p_ids)
            AND text_digest(NULL, c.text) = ANY (p_digests));
    v_ids uuid[] := ARRAY(SELECT m.id FROM unnest(v_memories) m) || v_cue_ids;
BEGIN
    -- The switch does not wait for what is late, and hands it to the backlog, where it is set aside in turn.
    IF EXISTS (SELECT FROM reembeddings r WHERE r.tenant = p_tenant AND r.model = p_model) THEN
        UPDATE to_reembed q SET is_late = true WHERE q.tenant = p_tenant AND q.id = ANY (v_ids);
    END IF;
    IF v_settings.model <> p_model OR is_moving_to(p_tenant, p_model, dimensions_of(p_vectors)) THEN
        RETURN;
    END IF;
    IF dimensions_of(p_vectors) IS NOT NULL THEN
        PERFORM index_vectors(p_tenant, v_settings, v_memories, p_model, p_vectors);
    END IF;
    UPDATE unembedded u SET is_set_aside = true WHERE u.tenant = p_tenant AND u.memory_key = ANY (v_keys);
    UPDATE unembedded_cues u SET is_set_aside = true WHERE u.tenant = p_tenant AND u.cue_id = ANY (v_cue_ids);
END
$$;

CREATE FUNCTION comind_private.retry_rejected(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_keys bigint[];
    v_model text;
BEGIN
    IF NOT EXISTS (SELECT FROM unembedded u WHERE u.tenant = p_tenant AND u.is_set_aside)
        AND NOT EXISTS (SELECT FROM unembedded_cues u WHERE u.tenant = p_tenant AND u.is_set_aside)
    THEN
        RETURN;
    END IF;
    PERFORM lock_tenant(p_tenant);
    v_model := (settings_of(p_tenant)).model;
    -- A memory that is being edited gets its try from the edit.
    v_keys := ARRAY(SELECT u.memory_key FROM unembedded u WHERE u.tenant = p_tenant AND u.is_set_aside);
    v_keys := ARRAY(
        SELECT m.key FROM memories m WHERE m.tenant = p_tenant AND m.key = ANY (v_keys) FOR SHARE SKIP LOCKED);
    -- Where a neighbour's vector stands in for a rejected passage, it would keep the true one out.
    DELETE FROM vectors v WHERE v.tenant = p_tenant AND v.memory_key = ANY (v_keys) AND v.model = v_model;
    UPDATE unembedded u SET is_set_aside = false WHERE u.tenant = p_tenant AND u.memory_key = ANY (v_keys);
    UPDATE unembedded_cues u SET is_set_aside = false WHERE u.tenant = p_tenant AND u.is_set_aside;
    PERFORM wake(p_tenant);
END
$$;
