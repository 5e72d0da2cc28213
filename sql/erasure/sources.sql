-- Taking from a message the words that a conclusion was drawn from, and no others.

-- The observations that conclusions were drawn from directly. One that lives above its conclusion is shared.
CREATE FUNCTION comind_private.source_observations(p_tenant text, p_ids uuid[])
RETURNS TABLE (conclusion_id uuid, id uuid, quote text, is_shared boolean)
LANGUAGE sql STABLE AS $$
    SELECT e.from_id, e.to_id, e.quote, m.context <> conclusion.context FROM edges e
    JOIN memories conclusion ON conclusion.tenant = e.tenant AND conclusion.id = e.from_id
    JOIN memories m ON m.tenant = e.tenant AND m.id = e.to_id
    WHERE e.tenant = p_tenant
        AND e.from_id = ANY (p_ids)
        AND e.relation = 'derived_from'
        AND m.type = 'OBSERVATION'
        AND NOT is_stub(m.content)
$$;

-- Those that may lose words. Others rely on a shared one, so it goes only if it is named.
CREATE FUNCTION comind_private.source_messages(p_tenant text, p_ids uuid[])
RETURNS TABLE (conclusion_id uuid, id uuid, quote text)
LANGUAGE sql STABLE AS $$
    SELECT s.conclusion_id, s.id, s.quote FROM source_observations(p_tenant, p_ids) s WHERE NOT s.is_shared
$$;

-- A quote that is a part of the message, or else NULL. A quote of it all does not say which words are meant.
CREATE FUNCTION comind_private.partial_quote(p_quote text, p_content text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN strpos(p_content, p_quote) > 0 AND spaced_words(p_quote) <> spaced_words(p_content) THEN p_quote END;

-- The quote goes, and each sentence that still repeats the conclusion. If that takes nothing, the sentences go that
-- share a word with it, and if there is none, the whole message.
CREATE FUNCTION comind_private.without_source_words(
    p_content text, p_quote text, p_conclusion comind_private.memories, f comind_private.fingerprint
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_left text := replace(p_content, coalesce(partial_quote(p_quote, p_content), ''), erased_mark());
    v_loose fingerprint := f;
BEGIN
    v_loose.terms := ARRAY(
        SELECT unnest(stems(spaced_words(p_conclusion.content), f.language))
        EXCEPT SELECT unnest(participants(p_conclusion, f.language)));
    FOREACH f IN ARRAY ARRAY[f, v_loose] LOOP
        SELECT string_agg(
            CASE
                WHEN repeats(s.sentence, f) THEN substring(s.sentence FROM '^\s*') || erased_mark()
                ELSE s.sentence
            END,
            '' ORDER BY s.place)
        INTO v_left
        FROM sentences_of(v_left) WITH ORDINALITY s (sentence, place);
        IF v_left <> p_content THEN
            RETURN v_left;
        END IF;
    END LOOP;
    RETURN erased_mark();
END
$$;

CREATE FUNCTION comind_private.says_nothing(p_content text, p_language regconfig) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT NOT EXISTS (SELECT FROM terms(replace(p_content, erased_mark(), ' '), p_language))
$$;

CREATE FUNCTION comind_private.is_redacted(m comind_private.memories) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN m.version > 1 AND NOT EXISTS (
        SELECT FROM memory_versions v
        WHERE v.tenant = m.tenant
            AND v.memory_id = m.id
            AND v.version = 1);
END
$$;

-- An edit that keeps no old version. Its other conclusions stay, and do not go stale.
CREATE FUNCTION comind_private.redact_message(
    p_old comind_private.memories, p_content text, f comind_private.fingerprint
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_title text := CASE WHEN NOT repeats(p_old.title, f) THEN p_old.title END;
    v_is_empty boolean := says_nothing(p_content, f.language);
    v_episode uuid := ordered_id(v_now);
    v_edge edges;
BEGIN
    PERFORM log_messages(p_old.tenant, ARRAY[p_old.id]), mark_pasted_quotes(p_old);
    DELETE FROM memory_versions v WHERE v.tenant = p_old.tenant AND v.memory_id = p_old.id;
    UPDATE memories m
    SET content = p_content, title = v_title, version = p_old.version + 1, updated_at = v_now, edited_at = v_now
    WHERE m.tenant = p_old.tenant
        AND m.id = p_old.id;
    PERFORM revise_anchor(p_old, p_content);
    PERFORM reindex_text(p_old.tenant, p_old.id);
    IF v_is_empty THEN
        -- It stays only as the source of its other conclusions, where recall does not look.
        UPDATE memories m SET retracted = true, valid_until = m.at WHERE m.tenant = p_old.tenant AND m.id = p_old.id;
        PERFORM reshelve(p_old.tenant, p_old.id);
    END IF;

    FOR v_edge IN SELECT * FROM edges e WHERE e.tenant = p_old.tenant AND p_old.id IN (e.from_id, e.to_id) LOOP
        IF repeats(v_edge.quote, f)
            OR strpos(p_old.content, v_edge.quote) > 0 AND strpos(p_content, v_edge.quote) = 0
        THEN
            v_edge.quote := NULL;
        END IF;
        IF repeats(v_edge.rationale, f) THEN
            v_edge.rationale := NULL;
        END IF;
        UPDATE edges e SET quote = v_edge.quote, rationale = v_edge.rationale
        WHERE e.tenant = p_old.tenant
            AND (e.from_id, e.relation, e.to_id) = (v_edge.from_id, v_edge.relation, v_edge.to_id);
    END LOOP;
    -- Under a new id, a summary that is being written from the old words is discarded, and written again.
    UPDATE episodes e SET id = v_episode
    WHERE e.tenant = p_old.tenant
        AND e.id = (SELECT j.episode_id FROM jobs j WHERE j.tenant = p_old.tenant AND j.job = 'summarise')
        AND p_old.id = ANY (e.memory_ids);
    PERFORM audit_erasure(p_old.tenant, ARRAY[p_old.id]);
END
$$;
