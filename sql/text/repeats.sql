-- The one rule by which two texts are taken for the same. In doubt they differ: a repeat that stays costs a row, and
-- a wrong merge loses a fact.

-- How a text as a whole uses capitals.
CREATE FUNCTION comind_private.capitalisation(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN p_text = upper(p_text COLLATE unicode_case) THEN 'upper'
    WHEN p_text = initcap(p_text COLLATE unicode_case) AND p_text COLLATE "C" ~ '\S \S+ \S' THEN 'title'
    WHEN left(p_text, 1) <> upper(left(p_text, 1) COLLATE unicode_case) THEN 'lower'
    ELSE 'sentence'
END;

-- Drops the punctuation around words. What is inside a word, or may belong to a number or a name, stays: 1.5, -5, 5",
-- C++, .NET, re-sign. So does a question mark, which makes a statement a doubt.
CREATE FUNCTION comind_private.without_punctuation(p_text text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_replacements constant text[][] := ARRAY[
        ['’', ''''],
        -- What closes a clause.
        ['([^\s.,;:!])[.,;:!…。，、！।؛،]+(?=["''”»)]*(\s|$))', '\1'],
        -- Quotation marks and brackets, beside a letter.
        ['(^|\s)["''“‘„«(]+(?=[[:alpha:]])', '\1'],
        ['([[:alpha:]])["”“»)]+(?=\s|$)', '\1'],
        ['([[:alpha:]])''(?=\s|$)', '\1'],
        -- The commas of 5,000.
        ['(?<![\d.,])([1-9]\d{0,2}),(\d{3})(?:,(\d{3}))?(?:,(\d{3}))?(?![\d,])', '\1\2\3\4']];
    v_text text COLLATE unicode_case := normalize(stream_safe(p_text));
    v_replacement text[];
BEGIN
    FOREACH v_replacement SLICE 1 IN ARRAY c_replacements LOOP
        v_text := regexp_replace(v_text, v_replacement[1], v_replacement[2], 'g');
    END LOOP;
    RETURN btrim(regexp_replace(v_text, '\s+', ' ', 'g'));
END
$$;

-- A text's words in order, without English articles, and without the capital that begins it.
-- p_ignore_case drops other capitals too, but never those of a unit or a code: 100 Mb, QQ77, mW, vitamin A, US.
CREATE FUNCTION comind_private.significant_words(p_text text, p_ignore_case boolean) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_words text[] COLLATE unicode_case := string_to_array(without_punctuation(p_text), ' ');
    v_longest_code integer := CASE WHEN capitalisation(p_text) IN ('upper', 'title') THEN 1 ELSE 2 END;
BEGIN
    RETURN ARRAY(
        WITH words AS (
            SELECT w.word, w.place, lag(w.word, 1, '') OVER in_order AS before, lead(w.word) OVER in_order AS after
            FROM unnest(v_words) WITH ORDINALITY w (word, place)
            WINDOW in_order AS (ORDER BY w.place)
        ),
        cased AS (
            SELECT w.place, w.after,
                CASE
                    WHEN w.word ~ '\d|[[:lower:]].*[[:upper:]]' OR w.before ~ '\d$' THEN w.word
                    -- Before a name, these may be a part of it: An Nguyen.
                    WHEN w.place = 1 AND w.word IN ('A', 'An') AND w.after ~ '^[[:upper:]]' THEN w.word
                    WHEN w.place = 1 AND w.word ~ '^.[^[:upper:]]*$' THEN lower(w.word)
                    WHEN p_ignore_case AND length(w.word) > v_longest_code AND w.word !~ '[/_]' THEN lower(w.word)
                    ELSE w.word
                END AS word
            FROM words w
        )
        SELECT c.word
        FROM cased c
        WHERE c.word NOT IN ('a', 'an', 'the')
            -- An article has a word after it, and "a few" is not "few".
            OR c.after IS NULL
            OR lower(c.after) IN ('few', 'little')
        ORDER BY c.place);
END
$$;

-- Whether two texts have the same words in the same order, apart from articles, punctuation and the case of ordinary
-- words. Between texts that use capitals alike, a capital that only one has may mark a name: Turkey, turkey.
CREATE FUNCTION comind_private.is_certain_repeat(p_one text, p_other text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    v_ignore_case boolean;
BEGIN
    IF p_one = p_other THEN
        RETURN true;
    END IF;
    v_ignore_case := capitalisation(p_one) <> capitalisation(p_other);
    RETURN significant_words(p_one, v_ignore_case) = significant_words(p_other, v_ignore_case);
END
$$;

-- Certain repeats have the same outline, so among many texts only those with the same outline need comparing.
CREATE FUNCTION comind_private.outline(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(
    lower(normalize(stream_safe(p_text)) COLLATE unicode_case), '\m(a|an|the)\M|[^[:alnum:]]', '', 'g');
