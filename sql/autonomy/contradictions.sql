-- Finds contradictions by English wording alone. This only ever raises a doubt: it merges and discards nothing.

-- Normalises a text: lower case, negations spelt out, numbers in digits, and no filler words.
CREATE FUNCTION comind_private.plain_wording(p_content text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_rewordings constant text[][] := ARRAY[
        ['\mcan(not|''t)\M', 'can not'], ['\mwon''t\M', 'will not'], ['n''t\M', ' not'],
        ['\mno longer\M', 'no-longer'], ['\mhas\M', 'have'], ['(?<=\d),(?=\d{3}\M)', ''],
        -- Where "a" is more than filler: a few friends, has a daughter, plan a.
        ['\ma (few|little)\M', 'a-\1'], ['\m(have|had|owns?) an? ', '\1 a-single '], [' a(?=[.,;:!]|$)', ' letter-a']];
    c_numbers constant jsonb := '{
        "zero": 0, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9,
        "ten": 10, "eleven": 11, "twelve": 12, "thirteen": 13, "fourteen": 14, "fifteen": 15, "sixteen": 16,
        "seventeen": 17, "eighteen": 18, "nineteen": 19, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50,
        "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}';
    v_text text COLLATE "C" := translate(fold(p_content), '’', '''');
    v_rewording text[];
BEGIN
    FOREACH v_rewording SLICE 1 IN ARRAY c_rewordings LOOP
        v_text := regexp_replace(v_text, v_rewording[1], v_rewording[2], 'g');
    END LOOP;
    RETURN (
        SELECT string_agg(coalesce(c_numbers ->> word, word), ' ' ORDER BY place)
        FROM regexp_split_to_table(v_text, '[.,;:!"]*(\s+|$)') WITH ORDINALITY w (word, place)
        WHERE word <> ALL ('{"",an,the,do,does,that,really,very,just,also,still,currently,now}')
            AND (word <> 'a' OR p_content COLLATE "C" ~ '. A\M'));
END
$$;

-- A word's stem, unless stemming removes more than an inflection ("university" must not match "universe").
-- A past tense keeps "-ed", so that it does not match the present.
CREATE FUNCTION comind_private.uninflected(p_word text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT
        CASE
            WHEN p_word COLLATE "C" !~ '^[a-z]+$' THEN p_word
            WHEN length(bare) > length(stem) THEN bare
            ELSE stem
        END || CASE WHEN p_word COLLATE "C" ~ '...ed$' THEN '-ed' ELSE '' END
    FROM coalesce((ts_lexize('english_stem', p_word))[1], p_word) stem,
        regexp_replace(regexp_replace(p_word COLLATE "C", '(.)\1(ing|ed)$', '\1'), '(ie[sd]|ing|e[sd]|[sey])$', '') bare
$$;

-- A conclusion's words in order, without those that never change what it says.
CREATE FUNCTION comind_private.gist(p_content text) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT uninflected(word) FROM string_to_table(plain_wording(p_content), ' ') WITH ORDINALITY w (word, place)
        WHERE word <> ALL ('{is,are,am}') ORDER BY place)
$$;

-- The numbers that a text gives as something's present value. A number after a noun is left out, because it only
-- names a thing: port 80, iPhone 12.
CREATE FUNCTION comind_private.stated_values(p_content text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT found[1] FROM regexp_matches(plain_wording(p_content) COLLATE "C",
            ' (?:(?:is|are|am)(?: [a-z]+ed)?|have|(?:cost|weigh|measure|total|equal|hold|earn|pay|owe|own|take|last'
            '|start|begin|end|open|close|expire|leave|arrive)s?)'
            '(?: (?:at|on|by|in|for|to|due|about|around|only|january|february|march|april|may|june|july'
            '|august|september|october|november|december))* ([^ a-z0-9]{0,3}\d\S*)', 'g') found)
$$;

-- Whether both are numbers in one unit and form, and differ: 5k may be 5000, and 9.00 is 9.
CREATE FUNCTION comind_private.are_other_amounts(p_one text, p_other text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT count(DISTINCT regexp_replace(amount, '\d[\d.,:]*(st|nd|rd|th)?', '#', 'g')) = 1
        AND count(DISTINCT regexp_replace(amount, '^0+(?=\d)|[.:]0+$|(?<=\d)(st|nd|rd|th)$', '', 'g')) = 2
    FROM unnest(ARRAY[p_one, p_other] COLLATE "C") amount
$$;

CREATE FUNCTION comind_private.contradiction(p_one text, p_one_gist text[], p_other text, p_other_gist text[])
RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_denial constant text := ' (not|never|no-longer)(?= |$)';
    -- Relations that have one value at a time, such as where someone lives.
    c_single constant text := '^(.+ (live in|work at|work for|base[^ ]* in|born in|marri[^ ]* to)) .';
    v_one text COLLATE "C" := array_to_string(p_one_gist, ' ');
    v_other text COLLATE "C" := array_to_string(p_other_gist, ' ');
    v_differences text[] := ARRAY(
        SELECT ARRAY[w.one, w.other]
        FROM unnest(p_one_gist, p_other_gist) w (one, other)
        WHERE w.one IS DISTINCT FROM w.other);
BEGIN
    IF regexp_replace(' ' || v_one, c_denial, '', 'g') = regexp_replace(' ' || v_other, c_denial, '', 'g') THEN
        RETURN CASE
            WHEN (' ' || v_one ~ c_denial) <> (' ' || v_other ~ c_denial) THEN 'one denies what the other affirms'
        END;
    ELSIF ' ' || v_one ~ c_denial THEN
        RETURN NULL;
    END IF;
    RETURN CASE
        -- One difference only: "room 1 has 4 chairs" says nothing against "room 2 has 6 chairs".
        WHEN array_length(v_differences, 1) = 1
            AND are_other_amounts(v_differences[1][1], v_differences[1][2])
            AND v_differences[1][1] = ANY (stated_values(p_one))
            AND v_differences[1][2] = ANY (stated_values(p_other))
            THEN 'they give different numbers'
        WHEN substring(v_one FROM c_single) = substring(v_other FROM c_single)
            AND NOT (p_one_gist @> p_other_gist OR p_one_gist <@ p_other_gist)
            THEN 'they give different values for one matter'
    END;
END
$$;
