CREATE FUNCTION comind_private.corpus_size(p_tenant text, OUT memories bigint, OUT passages bigint, OUT terms bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT coalesce(sum(c.memories), 0), coalesce(sum(c.passages), 0), coalesce(sum(c.terms), 0)
    INTO memories, passages, terms
    FROM corpus_counts c
    WHERE c.tenant = p_tenant;
END
$$;

CREATE FUNCTION comind_private.fold_counts(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sees_latest_commits() THEN
        WITH folded AS (
            DELETE FROM corpus_counts c
            WHERE c.tenant = p_tenant
                AND c.id = ANY (ARRAY(SELECT f.id FROM corpus_counts f WHERE f.tenant = p_tenant FOR UPDATE SKIP LOCKED))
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
    v_id bigint;
BEGIN
    INSERT INTO corpus_counts (tenant, memories, passages, terms)
    SELECT p_tenant, p_sign * count(*), p_sign * sum(cardinality(m.passage_ends)), p_sign * sum(m.length)
    FROM unnest(p_memories) m
    HAVING count(*) > 0
    RETURNING id INTO v_id;

    IF hashint8(v_id) % c_fold_every = 0 OR cardinality(p_memories) >= c_fold_every THEN
        PERFORM analyse_young_tables();
    END IF;
    IF hashint8(v_id) % c_fold_every = 0 THEN
        PERFORM fold_counts(p_tenant);
    END IF;
END
$$;

-- A memory with the columns that its text decides filled in, and the postings that go with it.
CREATE TYPE comind_private.analysed AS (
    memory comind_private.memories,
    terms integer[],
    passages integer[],
    occurrences integer[],
    passage_lengths integer[]
);

CREATE FUNCTION comind_private.analysed(p_memory comind_private.memories, p_language regconfig)
RETURNS comind_private.analysed
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v analysed;
BEGIN
    p_memory.passage_ends := passage_ends(p_memory.content);
    p_memory.wording := wording_of(p_memory.content, p_memory.speaker IS NOT NULL);
    p_memory.speaker_terms := CASE WHEN p_memory.speaker IS NULL THEN '{}'
        ELSE ARRAY(SELECT t.term FROM terms(p_memory.speaker || ':', p_language) t) END;
    SELECT array_agg(p.term), array_agg(p.passage), array_agg(p.occurrences), array_agg(p.passage_length),
        coalesce(array_agg(DISTINCT p.term), '{}'), coalesce(sum(p.occurrences), 0)
    INTO v.terms, v.passages, v.occurrences, v.passage_lengths, p_memory.terms, p_memory.length
    FROM indexed_texts(p_memory.title, p_memory.content, p_memory.passage_ends) i,
        LATERAL (
            SELECT t.term, i.passage, sum(t.occurrences)::integer AS occurrences,
                (sum(sum(t.occurrences)) OVER ())::integer AS passage_length
            FROM (SELECT * FROM terms(i.text, p_language) UNION ALL SELECT unnest(p_memory.speaker_terms), 0) t
            GROUP BY t.term
        ) p;
    v.memory := p_memory;
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.index_words(p_tenant text, p_analysed comind_private.analysed[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO postings (tenant, term, shelf, memory_key, passage, occurrences, passage_length)
    SELECT p_tenant, p.term, (a.memory).shelf, (a.memory).key, p.passage, p.occurrences, p.passage_length
    FROM unnest(p_analysed) a,
        unnest(a.terms, a.passages, a.occurrences, a.passage_lengths) p (term, passage, occurrences, passage_length);
    PERFORM count_memories(p_tenant, ARRAY(SELECT a.memory FROM unnest(p_analysed) a), 1);
END
$$;

CREATE FUNCTION comind_private.unindex_words(p_memory comind_private.memories) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM postings p
    WHERE p.tenant = p_memory.tenant AND p.term = ANY (p_memory.terms)
        AND p.shelf = p_memory.shelf AND p.memory_key = p_memory.key;
    PERFORM count_memories(p_memory.tenant, ARRAY[p_memory], -1);
END
$$;

-- Indexes the stored row again, after a change of its text or of the tenant's language.
CREATE FUNCTION comind_private.reindex_words(p_memory comind_private.memories, p_language regconfig) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_analysed analysed := analysed(p_memory, p_language);
    v_new memories := v_analysed.memory;
BEGIN
    PERFORM unindex_words(p_memory);
    UPDATE memories m
    SET passage_ends = v_new.passage_ends, terms = v_new.terms, length = v_new.length, speaker_terms = v_new.speaker_terms,
        wording = v_new.wording
    WHERE m.tenant = p_memory.tenant AND m.id = p_memory.id;
    PERFORM index_words(p_memory.tenant, ARRAY[v_analysed]);
END
$$;

CREATE FUNCTION comind.set_language(tenant text, language text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_settings tenant_settings;
BEGIN
    PERFORM lock_tenant(tenant, p_alone => true);
    v_settings := settings_of(tenant);
    PERFORM record_settings(tenant, language, v_settings.model, v_settings.dimensions);
    PERFORM reindex_words(m, language::regconfig) FROM memories m WHERE m.tenant = set_language.tenant;
    UPDATE cues c SET terms = cue_terms(c.tenant, c.text) WHERE c.tenant = set_language.tenant;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_language IS 'Changes the text-search language and indexes every memory again. The tenant''s writers wait meanwhile.';
