-- What one call of `forget` is about. `context` is NULL if it names ids.
CREATE TYPE comind_private.erasure AS (
    tenant text,
    context text,
    thread text,
    is_dry_run boolean,
    -- Whether the turns of the context or thread are gone already.
    has_erased_turns boolean,
    -- The memories that are known to go, or to lose words.
    going uuid[]
);

-- The words by which a text shows that it has used a memory.
CREATE TYPE comind_private.fingerprint AS (
    language regconfig,
    -- Its rare terms, and those of them that hold a digit.
    terms integer[],
    identifiers integer[],
    -- Each is a few of its words in a row, as spaced_words gives them.
    runs text[],
    -- What it was drawn from, and when the oldest of those, or else the memory itself, arrived.
    sources uuid[],
    since timestamptz,
    -- Its identifiers as it spells them, to be found with other separators.
    spellings text[],
    -- All its terms but names and small numbers, and those of them that are not everyday words.
    companions integer[],
    telling integer[],
    -- If it is a shared note, its context, and its rare terms that are plain words and not codes.
    shared_from text,
    plain_terms integer[],
    -- The memories that have been found to go with it so far.
    reached uuid[],
    -- Set for one turn: the rare terms that count only in a sentence with a companion. They are not among `terms`.
    weak_terms integer[]
);

-- Whether a thread is the one named. With no p_thread, every thread in p_context or below it matches.
CREATE FUNCTION comind_private.is_among_threads(p_path text, p_name text, p_context text, p_thread text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_thread IS NULL THEN is_within(p_path, p_context) ELSE (p_path, p_name) = (p_context, p_thread) END;

CREATE FUNCTION comind_private.is_in_scope(e comind_private.erasure, p_context text, p_thread text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN is_among_threads(p_context, p_thread, (e).context, (e).thread) IS TRUE;

-- The folded words, each with a space on both sides. In a script with no spaces, each character is a word.
-- A model's raw reply is often JSON, so an escaped line break parts words too.
CREATE FUNCTION comind_private.spaced_words(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(
    regexp_replace(' ' || fold(p_text) COLLATE "C" || ' ', '([' || unspaced_scripts() || '])', ' \1 ', 'g'),
    '(?:\\[nrt]|[ ' || replace(separators(), unspaced_scripts(), '') || '])+', ' ', 'g');

-- The terms of spaced words, apart from those of unspaced scripts. A tsvector has a limit, so it reads them in slices.
CREATE FUNCTION comind_private.stems(p_words text, p_language regconfig) RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_slice constant integer := 10000;
    v_words text[] := string_to_array(bare_words(p_words), ' ');
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT hashtext(lexeme COLLATE "C")
        FROM generate_series(1, cardinality(v_words), c_slice) start,
            unnest(tsvector_to_array(
                to_tsvector(p_language, array_to_string(v_words[start:start + c_slice - 1], ' ')))) lexeme);
END
$$;

CREATE FUNCTION comind_private.sentences_of(p_text text) RETURNS SETOF text
LANGUAGE sql IMMUTABLE AS $$
    SELECT regexp_split_to_table(p_text COLLATE "C", '(?<=[.!?])(?=\s)|(?<=[。！？])|(?=\n)')
$$;

CREATE FUNCTION comind_private.repeats(p_text text, f comind_private.fingerprint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_words text;
    v_terms integer[];
BEGIN
    IF p_text IS NULL OR f.terms || f.weak_terms = '{}' AND f.runs || f.spellings = '{}' THEN
        RETURN false;
    END IF;
    v_words := spaced_words(p_text);
    v_terms := stems(v_words, f.language);
    IF v_terms && f.terms
        OR EXISTS (SELECT FROM unnest(f.runs) run WHERE strpos(v_words, run) > 0)
        OR respells(v_words, coalesce(f.spellings, '{}'))
    THEN
        RETURN true;
    ELSIF (v_terms && f.weak_terms) IS NOT TRUE THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT FROM sentences_of(p_text) sentence, stems(spaced_words(sentence), f.language) said, unnest(said) term
        WHERE term = ANY (f.weak_terms)
            AND array_remove(said, term) && f.companions);
END
$$;

-- Every five words in a row, of which at least two are neither stop words nor names. A shorter text is one run.
-- By weight, that is four Han or Hangul characters, or ten letters of kana or Thai. The "m" of "I'm" hardly counts.
CREATE FUNCTION comind_private.runs_of(p_words text, p_language regconfig, p_names integer[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_run constant integer := 20;
    c_character constant integer := 5;
    c_word constant integer := 4;
    c_letter constant integer := 2;
    c_ending constant integer := 1;
    v_words text[];
    v_weights integer[];
    v_tells integer[];
    v_first integer := 1;
    v_weight integer := 0;
    v_telling integer := 0;
    -- The words from v_first to v_last. To slice v_words would walk it from its start.
    v_window text[] := '{}';
    v_runs text[] := '{}';
BEGIN
    SELECT array_agg(w.word ORDER BY w.place),
        array_agg(weight ORDER BY w.place),
        array_agg((
            weight IN (c_letter, c_character) OR weight = c_word AND NOT stems(w.word, p_language) <@ p_names)::integer
            ORDER BY w.place)
    INTO v_words, v_weights, v_tells
    FROM string_to_table(btrim(p_words), ' ') WITH ORDINALITY w (word, place),
        LATERAL (
            SELECT CASE
                WHEN w.word COLLATE "C" ~ '^([b-hj-z]|ll|re|ve)$' THEN c_ending
                WHEN bare_words(w.word) <> '' THEN c_word
                WHEN w.word COLLATE "C" ~ '[\u0e00-\u17ff\u3040-\u30ff]' THEN c_letter
                ELSE c_character
            END) weighed (weight);

    FOR v_last IN 1..coalesce(cardinality(v_words), 0) LOOP
        v_window := v_window || v_words[v_last];
        v_weight := v_weight + v_weights[v_last];
        v_telling := v_telling + v_tells[v_last];
        WHILE v_weight - v_weights[v_first] >= c_run LOOP
            v_weight := v_weight - v_weights[v_first];
            v_telling := v_telling - v_tells[v_first];
            v_first := v_first + 1;
            v_window := v_window[2:];
        END LOOP;
        IF v_telling >= 2 AND (v_weight >= c_run OR v_last = cardinality(v_words)) THEN
            v_runs := v_runs || (' ' || array_to_string(v_window, ' ') || ' ');
        END IF;
    END LOOP;
    RETURN v_runs;
END
$$;

CREATE FUNCTION comind_private.is_written_by_turn(p_tenant text, p_id uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM turn_memories h
        WHERE h.tenant = p_tenant
            AND h.memory_id = p_id
            AND h.was_written);
END
$$;

-- Whether a memory stays, and cannot have got its words from the one that is erased. Only such a memory shows that a
-- word is common. Otherwise a secret would protect itself by being repeated often.
CREATE FUNCTION comind_private.is_independent(
    m comind_private.memories, e comind_private.erasure, f comind_private.fingerprint
) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF m.id = ANY (e.going || f.sources) OR is_in_scope(e, m.context, m.thread) THEN
        RETURN false;
    ELSIF m.recorded_at < f.since THEN
        RETURN true;
    ELSIF m.type = 'OBSERVATION' THEN
        RETURN NOT is_written_by_turn(m.tenant, m.id) AND NOT is_added_reply(m);
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM edges source
        WHERE source.tenant = m.tenant
            AND source.from_id = m.id
            AND source.relation = 'derived_from'
            AND (is_written_by_turn(m.tenant, source.to_id) OR is_added_reply(memory_by_id(m.tenant, source.to_id))));
END
$$;

-- Of the memories that hold a term and are not independent, the replies that came by it on their own: no chain of turns
-- leads to them from the erased memory, each of which was shown the term and repeated it.
CREATE FUNCTION comind_private.unprompted_replies(p_origin comind_private.memories, p_holders uuid[], p_going uuid[])
RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE replies AS MATERIALIZED (
            SELECT t.response_id AS id, t.id AS turn_id
            FROM (SELECT unnest(p_holders) EXCEPT SELECT unnest(p_going)) holder (id)
            JOIN turn_memories h ON h.tenant = p_origin.tenant AND h.memory_id = holder.id AND h.was_written
            JOIN turns t ON t.tenant = p_origin.tenant AND t.id = h.turn_id AND t.response_id = holder.id
            -- In its own thread, an anchor can carry a term from turn to turn unseen.
            WHERE (t.context = p_origin.context AND t.thread = p_origin.thread) IS NOT TRUE
        ),
        showings AS MATERIALIZED (
            SELECT h.memory_id AS shown_id, r.id AS reply_id
            FROM replies r
            JOIN held_by_turn(p_origin.tenant, r.turn_id) h ON NOT h.was_written
        ),
        prompted (id) AS (
            (SELECT unnest(p_holders || p_going) EXCEPT SELECT r.id FROM replies r)
            UNION
            SELECT s.reply_id FROM prompted p JOIN showings s ON s.shown_id = p.id
        )
        (SELECT r.id FROM replies r EXCEPT SELECT p.id FROM prompted p)
        UNION
        SELECT m.id FROM unnest(p_holders) holder, memory_by_id(p_origin.tenant, holder) m
        WHERE m.id <> ALL (p_going)
            AND (m.context = p_origin.context AND m.thread = p_origin.thread) IS NOT TRUE
            AND is_added_reply(m));
END
$$;

-- A term is common if three memories of the origin's context hold it by their own right, or one in 200 of the tenant's.
-- No reply can show that an identifier is common, since a tool may have given it to the turn.
CREATE FUNCTION comind_private.is_common(
    p_term integer, p_is_identifier boolean, p_origin comind_private.memories, e comind_private.erasure,
    f comind_private.fingerprint
) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_few constant integer := 3;
    c_one_in constant integer := 200;
    c_most_needed constant integer := 500;
    c_most_read constant integer := 2000;
    v_needed integer := greatest(c_few, least((corpus_size(e.tenant)).memories / c_one_in, c_most_needed));
    v_holder memories;
    v_suspects uuid[] := '{}';
    v_near integer := 0;
    v_all integer := 0;
BEGIN
    FOR v_holder IN
        SELECT m.*
        FROM (
                SELECT DISTINCT p.memory_key
                FROM (SELECT * FROM memories_with_term(e.tenant, p_term) LIMIT c_most_read) p
            ) p,
            LATERAL (SELECT * FROM memories m WHERE m.tenant = e.tenant AND m.key = p.memory_key OFFSET 0) m
    LOOP
        IF is_independent(v_holder, e, f) THEN
            v_all := v_all + 1;
            v_near := v_near + (v_holder.context = p_origin.context)::integer;
            IF v_all >= v_needed OR v_near >= c_few THEN
                RETURN true;
            END IF;
        ELSE
            v_suspects := v_suspects || v_holder.id;
        END IF;
    END LOOP;
    IF p_is_identifier OR v_all + cardinality(v_suspects) < c_few THEN
        RETURN false;
    END IF;
    RETURN (
        SELECT v_all + count(*) >= v_needed OR v_near + count(*) FILTER (WHERE m.context = p_origin.context) >= c_few
        FROM unnest(unprompted_replies(p_origin, v_suspects, e.going)) reply, memory_by_id(e.tenant, reply) m
        WHERE NOT is_in_scope(e, m.context, m.thread));
END
$$;

-- The terms that name who takes part in a memory: its speaker, the speakers of its sources, and its context.
CREATE FUNCTION comind_private.participants(m comind_private.memories, p_language regconfig) RETURNS integer[]
LANGUAGE sql STABLE AS $$
    SELECT stems(
        spaced_words(array_to_string(ARRAY[m.context, m.speaker] || speakers_behind(m.tenant, ARRAY[m.id]), ' ')),
        p_language)
$$;

-- The terms that are not spelled as words are: with a digit, a capital inside, or five consonants in a row. All the
-- parts of an address count.
CREATE FUNCTION comind_private.codes_in(p_text text, p_language regconfig) RETURNS integer[]
LANGUAGE sql STABLE AS $$
    SELECT stems(spaced_words(string_agg(word, ' ')), p_language)
    FROM regexp_split_to_table(p_text COLLATE "C", '\s+') word
    WHERE word ~ '\d|[A-Za-z][A-Z]|[b-df-hj-np-tv-xz]{5}|\w[.@_]\w'
$$;

-- Whether a memory is a note for many: no user said it, and turns of several other contexts were shown it.
CREATE FUNCTION comind_private.is_shared_note(m comind_private.memories, p_sources uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM unnest(p_sources || m.id) id, memory_by_id(m.tenant, id) said WHERE said.role = 'user') THEN
        RETURN false;
    END IF;
    RETURN (
        SELECT count(DISTINCT t.context) > 1 FROM holders_of(m.tenant, ARRAY[m.id]) h
        JOIN turns t ON t.tenant = m.tenant AND t.id = h.turn_id
        WHERE t.context <> m.context);
END
$$;

-- Of all the memory's versions, and of p_also, the words that go from its sources.
CREATE FUNCTION comind_private.fingerprint_of(e comind_private.erasure, p_id uuid, p_also text[] DEFAULT '{}')
RETURNS comind_private.fingerprint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_memory memories := memory_by_id(e.tenant, p_id);
    v_said text[] := p_also || ARRAY(SELECT v.content FROM versions_of(e.tenant, p_id) v);
    v_texts text[] := ARRAY(SELECT DISTINCT spaced_words(said) FROM unnest(v_said) said);
    v_words text := array_to_string(v_texts, '');
    v_names integer[];
    v_year integer[];
    v_common_identifiers integer[];
    -- What is_common needs, and no more, since its arguments are copied for each term.
    v_origin memories;
    v_for_identifiers fingerprint;
    v_for_words fingerprint;
    f fingerprint;
BEGIN
    f.language := (settings_of(e.tenant)).language;
    SELECT coalesce(array_agg(s.id), '{}'), least(min(s.recorded_at), v_memory.recorded_at) INTO f.sources, f.since
    FROM edges edge, memory_by_id(e.tenant, edge.to_id) s
    WHERE edge.tenant = e.tenant
        AND edge.from_id = p_id
        AND edge.relation = 'derived_from';
    v_origin.tenant := v_memory.tenant;
    v_origin.context := v_memory.context;
    v_origin.thread := v_memory.thread;
    v_for_identifiers := f;
    v_for_words := f;
    v_names := participants(v_memory, f.language);
    -- Small numbers are days and the items of lists, and a prompt gives the year of every memory.
    v_year := stems(to_char(v_memory.at, 'YYYY'), f.language);
    f.companions := ARRAY(
        SELECT unnest(stems(v_words, f.language))
        EXCEPT SELECT unnest(v_names || v_year || stems(
            (SELECT string_agg(concat_ws(' ', n, to_char(n, 'FM00')), ' ') FROM generate_series(0, 31) n),
            f.language)));
    f.telling := ARRAY(SELECT unnest(f.companions) EXCEPT SELECT unnest(stems(everyday_words(), f.language)));
    f.identifiers := stems(
        (SELECT string_agg(word, ' ') FROM string_to_table(v_words, ' ') word WHERE word COLLATE "C" ~ '\d'),
        f.language);

    -- The assistant repeats its own phrases unprompted. So of a reply only rare terms count, and other replies
    -- can show that a term is common, unless it is an identifier.
    IF v_memory.role = 'assistant' THEN
        v_for_words.since := 'infinity';
        f.runs := '{}';
    ELSE
        f.runs := ARRAY(SELECT DISTINCT unnest(runs_of(words, f.language, v_names)) FROM unnest(v_texts) words);
    END IF;
    f.terms := ARRAY(
        SELECT t.term
        FROM (SELECT term, term IN (SELECT unnest(f.identifiers)) FROM unnest(f.telling) term) t (term, is_identifier)
        WHERE NOT is_common(
            t.term, t.is_identifier, v_origin, e,
            CASE WHEN t.is_identifier THEN v_for_identifiers ELSE v_for_words END));

    v_common_identifiers := ARRAY(
        SELECT unnest(f.identifiers) INTERSECT SELECT unnest(f.telling || v_year) EXCEPT SELECT unnest(f.terms));
    f.spellings := ARRAY(
        SELECT spelling
        FROM unnest(v_texts) words
        CROSS JOIN spellings_in(words) spelling
        LEFT JOIN unnest(stems(spelling, f.language)) part ON true
        GROUP BY spelling
        HAVING bool_or(part IN (SELECT unnest(v_common_identifiers))) IS NOT TRUE
            OR bool_or(part IN (SELECT unnest(f.terms))));
    IF cardinality(f.companions) > 1
        AND NOT f.companions && stems(secret_words(), f.language)
        AND is_shared_note(v_memory, f.sources)
    THEN
        f.shared_from := v_memory.context;
        f.plain_terms := ARRAY(
            SELECT unnest(f.terms)
            EXCEPT SELECT unnest(f.identifiers || codes_in(array_to_string(v_said, ' '), f.language)));
    END IF;
    RETURN f;
END
$$;
