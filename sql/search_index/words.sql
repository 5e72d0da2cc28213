CREATE TYPE comind_private.passage_terms AS (passage integer, length integer, terms integer[], occurrences integer[]);

-- A memory with the columns that its text decides filled in, and the postings that go with it.
CREATE TYPE comind_private.analysed AS (memory comind_private.memories, passages comind_private.passage_terms[]);

-- The caller must have set the memory's speaker_terms.
CREATE FUNCTION comind_private.analyse_memory(p_memory comind_private.memories, p_language regconfig)
RETURNS comind_private.analysed
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_passages passage_terms[] := '{}';
    v_text text;
    v_terms integer[];
    v_occurrences integer[];
    v_length integer;
    v_term integer;
BEGIN
    p_memory.passage_ends := passage_ends(p_memory.content);
    p_memory.wording := wording_of(p_memory.content, p_memory.speaker IS NOT NULL);
    p_memory.names := CASE WHEN can_name(p_memory.type, p_memory.role) THEN names_in(p_memory.content) END;
    p_memory.length := 0;
    FOREACH v_text IN ARRAY passages(p_memory.content, p_memory.passage_ends, p_memory.title) LOOP
        SELECT coalesce(array_agg(t.term), '{}'),
            coalesce(array_agg(t.occurrences), '{}'),
            coalesce(sum(t.occurrences), 0)
        INTO v_terms, v_occurrences, v_length
        FROM terms(v_text, p_language) t;
        FOREACH v_term IN ARRAY p_memory.speaker_terms LOOP
            CONTINUE WHEN v_term = ANY (v_terms);
            v_terms := v_terms || v_term;
            v_occurrences := v_occurrences || 0;
        END LOOP;
        v_passages := v_passages || (cardinality(v_passages) + 1, v_length, v_terms, v_occurrences)::passage_terms;
        p_memory.length := p_memory.length + v_length;
    END LOOP;
    IF cardinality(v_passages) > 1 THEN
        v_terms := ARRAY(SELECT DISTINCT unnest(p.terms) FROM unnest(v_passages) p);
    END IF;
    p_memory.terms := v_terms;
    RETURN (p_memory, v_passages);
END
$$;

-- Works out a speaker's terms once for the whole batch.
CREATE FUNCTION comind_private.analyse_memories(p_memories comind_private.memories[], p_language regconfig)
RETURNS comind_private.analysed[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_speakers text[];
    v_first_spoken memories[];
    v_speaker integer;
    v_memory memories;
    v_all analysed[] := '{}';
BEGIN
    FOREACH v_memory IN ARRAY p_memories LOOP
        v_speaker := array_position(v_speakers, v_memory.speaker);
        IF v_memory.speaker IS NULL THEN
            v_memory.speaker_terms := '{}';
        ELSIF v_speaker IS NULL THEN
            v_memory.speaker_terms := ARRAY(SELECT t.term FROM terms(v_memory.speaker || ':', p_language) t);
            v_speakers := v_speakers || v_memory.speaker;
            v_first_spoken := v_first_spoken || v_memory;
        ELSE
            v_memory.speaker_terms := (v_first_spoken[v_speaker]).speaker_terms;
        END IF;
        v_all := v_all || analyse_memory(v_memory, p_language);
    END LOOP;
    RETURN v_all;
END
$$;

CREATE FUNCTION comind_private.unindex_words(p_tenant text, p_memories comind_private.memories[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_memories <> '{}' THEN
        PERFORM delete_postings(p_tenant, p_memories), tally_memories(p_tenant, p_memories, p_sign => -1);
    END IF;
END
$$;

-- Indexes stored rows that have no postings, and are not in the tenant's totals.
CREATE FUNCTION comind_private.index_stored(p_tenant text, p_memories comind_private.memories[], p_language regconfig)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_all analysed[] := analyse_memories(p_memories, p_language);
    v_analysed analysed;
    v_old memories;
    v_new memories;
    v_counted memories[] := '{}';
BEGIN
    FOREACH v_analysed IN ARRAY v_all LOOP
        v_new := v_analysed.memory;
        v_counted := v_counted || v_new;
        v_old := p_memories[cardinality(v_counted)];
        -- The order of the terms depends on the query plan, and means nothing.
        IF sorted(v_old.terms) = sorted(v_new.terms) THEN
            v_old.terms := v_new.terms;
        END IF;
        CONTINUE WHEN v_new = v_old;
        UPDATE memories m
        SET passage_ends = v_new.passage_ends,
            terms = v_new.terms,
            length = v_new.length,
            speaker_terms = v_new.speaker_terms,
            wording = v_new.wording,
            names = v_new.names
        WHERE m.tenant = p_tenant
            AND m.id = v_new.id;
    END LOOP;
    PERFORM insert_postings(p_tenant, v_all), tally_memories(p_tenant, v_counted, p_sign => 1);
END
$$;

-- Indexes the stored row again, after a change of its text.
CREATE FUNCTION comind_private.reindex_words(p_memory comind_private.memories, p_language regconfig) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM unindex_words(p_memory.tenant, ARRAY[p_memory]);
    PERFORM index_stored(p_memory.tenant, ARRAY[p_memory], p_language);
END
$$;

-- Removes the tenant's word index, and all that was worked out from it. Hold the tenant alone.
CREATE FUNCTION comind_private.drop_word_index(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM postings p WHERE p.tenant = p_tenant;
    DELETE FROM posting_batches b WHERE b.tenant = p_tenant;
    DELETE FROM posting_lists l WHERE l.tenant = p_tenant;
    DELETE FROM common_terms c WHERE c.tenant = p_tenant;
    DELETE FROM corpus_counts c WHERE c.tenant = p_tenant;
    DELETE FROM index_sweeps s WHERE s.tenant = p_tenant;
END
$$;

-- Makes the tenant's word index anew from its memories. Hold the tenant alone.
CREATE FUNCTION comind_private.rebuild_word_index(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_batch_passages constant integer := 1000;
    v_language regconfig := (settings_of(p_tenant)).language::regconfig;
    v_memory memories;
    v_batch memories[] := '{}';
    v_passages integer := 0;
BEGIN
    PERFORM drop_word_index(p_tenant), wake(p_tenant);
    FOR v_memory IN SELECT * FROM memories m WHERE m.tenant = p_tenant ORDER BY m.key LOOP
        v_batch := v_batch || v_memory;
        v_passages := v_passages + cardinality(v_memory.passage_ends);
        IF v_passages >= c_batch_passages THEN
            PERFORM index_stored(p_tenant, v_batch, v_language);
            v_batch := '{}';
            v_passages := 0;
        END IF;
    END LOOP;
    PERFORM index_stored(p_tenant, v_batch, v_language) WHERE v_batch <> '{}';
END
$$;

CREATE FUNCTION comind.set_language(tenant text, language text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_settings tenant_settings;
    v_cue record;
BEGIN
    IF NOT sees_latest_commits() THEN
        PERFORM refuse(
            'set_language needs read committed isolation: an older snapshot could miss what has been written since');
    END IF;
    PERFORM lock_tenant(tenant, p_alone => true);
    v_settings := settings_of(tenant);
    PERFORM record_settings(tenant, language, v_settings.model, v_settings.dimensions);
    PERFORM rebuild_word_index(tenant);
    FOR v_cue IN
        SELECT c.id, cue_terms(c.tenant, c.text) AS terms FROM cues c WHERE c.tenant = set_language.tenant
    LOOP
        UPDATE cues c SET terms = v_cue.terms WHERE c.tenant = set_language.tenant AND c.id = v_cue.id;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_language IS
    'Changes the text-search language and indexes every memory again. The tenant''s writers wait meanwhile.';
