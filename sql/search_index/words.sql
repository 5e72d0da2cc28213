CREATE FUNCTION comind_private.corpus_size(p_tenant text, OUT memories bigint, OUT passages bigint, OUT terms bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT coalesce(sum(c.memories), 0), coalesce(sum(c.passages), 0), coalesce(sum(c.terms), 0)
    INTO memories, passages, terms
    FROM corpus_counts c
    WHERE c.tenant = p_tenant;
END
$$;

-- Replaces the tenant's rows of counts with their sum, so that corpus_size has few to read.
CREATE FUNCTION comind_private.fold_counts(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sees_latest_commits() THEN
        WITH folded AS (
            DELETE FROM corpus_counts c
            WHERE c.tenant = p_tenant
                AND c.id = ANY (ARRAY(
                    SELECT f.id FROM corpus_counts f WHERE f.tenant = p_tenant FOR UPDATE SKIP LOCKED))
            RETURNING c.*
        )
        INSERT INTO corpus_counts (tenant, memories, passages, terms)
        SELECT p_tenant, sum(f.memories), sum(f.passages), sum(f.terms) FROM folded f HAVING count(*) > 0;
    END IF;
END
$$;

-- Adds the memories to the tenant's totals, or with a sign of -1 takes them out.
CREATE FUNCTION comind_private.count_memories(p_tenant text, p_memories comind_private.memories[], p_sign integer)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_fold_every constant integer := 16;
    v_memory memories;
    v_passages bigint := 0;
    v_terms bigint := 0;
    v_id bigint;
BEGIN
    FOREACH v_memory IN ARRAY p_memories LOOP
        -- Summaries are long. Counted, they would make every message look brief, and so change its rank.
        CONTINUE WHEN v_memory.type = 'SUMMARY';
        v_passages := v_passages + cardinality(v_memory.passage_ends);
        v_terms := v_terms + v_memory.length;
    END LOOP;
    INSERT INTO corpus_counts (tenant, memories, passages, terms)
    VALUES (p_tenant, p_sign * cardinality(p_memories), p_sign * v_passages, p_sign * v_terms)
    RETURNING id INTO v_id;

    IF hashint8(v_id) % c_fold_every = 0 OR cardinality(p_memories) >= c_fold_every THEN
        PERFORM analyse_young_tables();
    END IF;
    IF hashint8(v_id) % c_fold_every = 0 THEN
        PERFORM fold_counts(p_tenant);
    END IF;
END
$$;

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

CREATE FUNCTION comind_private.index_words(p_tenant text, p_analysed comind_private.analysed[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO postings (tenant, term, shelf, memory_key, passage, occurrences, passage_length)
    SELECT p_tenant, unnest(p.terms), (a.memory).shelf, (a.memory).key, p.passage, unnest(p.occurrences), p.length
    FROM unnest(p_analysed) a, unnest(a.passages) p;
END
$$;

CREATE FUNCTION comind_private.unindex_words(p_memory comind_private.memories) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM postings p
    WHERE p.tenant = p_memory.tenant
        AND p.term = ANY (p_memory.terms)
        AND p.shelf = p_memory.shelf
        AND p.memory_key = p_memory.key;
    PERFORM count_memories(p_memory.tenant, ARRAY[p_memory], p_sign => -1);
END
$$;

-- Indexes the stored row again, after a change of its text or of the tenant's language.
CREATE FUNCTION comind_private.reindex_words(p_memory comind_private.memories, p_language regconfig) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_analysed analysed := (analyse_memories(ARRAY[p_memory], p_language))[1];
    v_new memories := v_analysed.memory;
BEGIN
    PERFORM unindex_words(p_memory);
    UPDATE memories m
    SET passage_ends = v_new.passage_ends,
        terms = v_new.terms,
        length = v_new.length,
        speaker_terms = v_new.speaker_terms,
        wording = v_new.wording,
        names = v_new.names
    WHERE m.tenant = p_memory.tenant
        AND m.id = p_memory.id;
    PERFORM index_words(p_memory.tenant, ARRAY[v_analysed]), count_memories(p_memory.tenant, ARRAY[v_new], p_sign => 1);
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
    PERFORM reindex_words(ROW(m.*), language::regconfig) FROM memories m WHERE m.tenant = set_language.tenant;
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
