-- Messages that would take room in a brief and tell nothing. Recall itself still finds them.
CREATE FUNCTION comind_private.courtesy_words() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'hello hi hey bye ok okay yes yeah oh sure please thanks much lot sorry welcome glad got noted problem '
    'sounds good great nice cool perfect goodbye cheers thx lol haha';

-- What the apostrophe leaves of "I'm" and "you're".
CREATE FUNCTION comind_private.contraction_ends() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{m,re,ve,ll,d}'::text[];

-- Whether the very same few words have been said again and again in the context, in whatever language.
CREATE FUNCTION comind_private.is_formula(m comind_private.memories) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_times constant integer := 3;
    c_most_read constant integer := 30;
    c_most_postings constant integer := 300;
    v_term integer := (SELECT min(t) FROM unnest(m.terms) t WHERE t <> ALL (m.speaker_terms));
BEGIN
    RETURN (
        SELECT count(*) >= c_times
        FROM (
                SELECT p.memory_key
                FROM (SELECT * FROM postings_of(m.tenant, v_term, ARRAY[m.shelf]) LIMIT c_most_postings) p
                ORDER BY p.memory_key DESC
                LIMIT c_most_read
            ) p,
            LATERAL (SELECT o.content FROM memories o WHERE o.tenant = m.tenant AND o.key = p.memory_key OFFSET 0) o
        WHERE octet_length(o.content) <= 2 * octet_length(m.content)
            AND bare_words(fold(o.content)) = bare_words(fold(m.content)));
END
$$;

-- A message is a pleasantry if nothing is left of it without stop words and courtesies. An assistant pads those with
-- everyday words. In other languages only repetition shows one. A number is never one, and nor is a name.
CREATE FUNCTION comind_private.is_pleasantry(m comind_private.memories, p_query_terms integer[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_bytes constant integer := 200;
    c_most_formula_bytes constant integer := 30;
    c_number constant text := '\d|\m(one|two|three|four|five|six|seven|eight|nine|ten)\M';
    v_text text COLLATE "C" := m.content;
    -- The "today" of a question is no news.
    v_tells_time boolean := tells_time(m.wording) > 0 AND v_text NOT LIKE '%?';
    v_stems text[];
    v_courtesies text[];
BEGIN
    IF m.type <> 'OBSERVATION' OR octet_length(v_text) > c_most_bytes OR v_text ~* c_number THEN
        RETURN false;
    END IF;
    v_stems := english_stems(regexp_replace(v_text, '\m(good) (morning|afternoon|evening|night)\M', '\1', 'gi'));
    v_courtesies := english_stems(courtesy_words());
    IF v_stems = '{}' THEN
        -- A lone stop word may be a name: Will, Don.
        RETURN v_text !~ '^\W*[A-Z][a-z]{2,}\W*$';
    ELSIF v_stems <@ (v_courtesies || contraction_ends()) THEN
        RETURN true;
    ELSIF m.role = 'assistant' AND v_stems && v_courtesies AND NOT v_tells_time AND holds_name(m.wording) = 0 THEN
        IF v_stems <@ english_stems(everyday_words()) THEN
            RETURN true;
        END IF;
    END IF;
    RETURN octet_length(v_text) <= c_most_formula_bytes
        AND NOT is_first_person(v_text)
        AND NOT EXISTS (SELECT FROM unnest(m.terms) t WHERE t = ANY (p_query_terms) AND t <> ALL (m.speaker_terms))
        AND is_formula(m);
END
$$;

-- Whether the conclusions that were drawn from a message, and are shown, have every word of it.
CREATE FUNCTION comind_private.adds_nothing(m comind_private.memories, p_shown uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_said text := (
        SELECT string_agg((memory_by_id(m.tenant, id)).content, ' ')
        FROM citing(m.tenant, m.id) id
        WHERE id = ANY (p_shown));
BEGIN
    RETURN v_said IS NOT NULL
        AND english_stems(m.content) <@ (english_stems(v_said || ' ' || courtesy_words()) || contraction_ends());
END
$$;
