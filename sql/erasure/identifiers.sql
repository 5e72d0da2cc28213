-- An identifier is the same with other separators: 555-867-5309 is 5558675309, and QQ77 is QQ-77.
-- Texts here are as spaced_words gives them, so every separator is a space.

-- The words in a row that may be one identifier: up to nine, of which at most two have no digit.
CREATE FUNCTION comind_private.spellings_in(p_words text) RETURNS SETOF text
LANGUAGE sql IMMUTABLE AS $$
    WITH rows_of_words AS MATERIALIZED (
        SELECT array_agg(w.word) OVER (ORDER BY w.place ROWS BETWEEN CURRENT ROW AND 8 FOLLOWING) AS words
        FROM string_to_table(btrim(p_words), ' ') WITH ORDINALITY w (word, place)
        WHERE p_words COLLATE "C" ~ '\d'
    )
    SELECT DISTINCT spelling
    FROM rows_of_words r,
        generate_series(1, cardinality(r.words)) size,
        array_to_string(r.words[:size], ' ') spelling
    WHERE array_to_string(r.words[:3], '') COLLATE "C" ~ '\d'
        AND spelling COLLATE "C" ~ '\d'
        AND length(replace(spelling, ' ', '')) BETWEEN 4 AND 64
        AND (SELECT count(*) FROM unnest(r.words[:size]) word WHERE word COLLATE "C" !~ '\d') <= 2
$$;

-- Whether two spellings of the same characters are one identifier, and not neighbours that happen to add up to it.
CREATE FUNCTION comind_private.is_respelling(p_one text, p_other text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE
    -- The same words are found as terms, if they are rare.
    WHEN p_one = p_other THEN false
    -- A time or a date: 12:30 is not 1230.
    WHEN p_one COLLATE "C" ~ '^\d\d \d\d$' OR p_other COLLATE "C" ~ '^\d\d \d\d$' THEN false
    WHEN strpos(p_one, ' ') = 0 OR strpos(p_other, ' ') = 0 THEN true
    -- Both are in groups, as telephone numbers are.
    ELSE replace(p_one, ' ', '') COLLATE "C" ~ '^\d{7,}$'
END;

CREATE FUNCTION comind_private.respells(p_words text, p_spellings text[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_unspaced text := replace(p_words, ' ', '');
    v_spelling text;
    v_pattern text;
BEGIN
    FOREACH v_spelling IN ARRAY p_spellings LOOP
        CONTINUE WHEN strpos(v_unspaced, replace(v_spelling, ' ', '')) = 0;
        v_pattern := array_to_string(string_to_array(replace(v_spelling, ' ', ''), NULL), ' ?');
        IF EXISTS (
            SELECT FROM regexp_matches(p_words COLLATE "C", ' (' || v_pattern || ')(?= )', 'g') other
            WHERE is_respelling(v_spelling, other[1]))
        THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END
$$;
