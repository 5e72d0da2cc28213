-- Lower-casing must know Unicode even in a database whose own locale is C.
DO $$
BEGIN
    EXECUTE format('CREATE COLLATION comind_private.unicode_case FROM pg_catalog.%I', (
        SELECT c.collname FROM pg_collation c
        WHERE c.collname IN ('pg_c_utf8', 'und-x-icu', 'C.utf8', 'C') AND c.collnamespace = 'pg_catalog'::regnamespace
        ORDER BY array_position(ARRAY['pg_c_utf8', 'und-x-icu', 'C.utf8', 'C'], c.collname::text) LIMIT 1));
END
$$;

-- Lower case, with no accents. Marks are kept where they make another letter, as in Cyrillic or Hindi.
CREATE FUNCTION comind_private.fold(p_text text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_text text COLLATE "C";
BEGIN
    IF octet_length(p_text) = length(p_text) THEN
        RETURN lower(p_text COLLATE "C");
    END IF;
    v_text := lower(normalize(p_text, NFKD) COLLATE unicode_case);
    v_text := regexp_replace(v_text, '([a-z\u00e6\u00f8\u03b1-\u03c9])[\u0300-\u036f]+', '\1', 'g');
    -- Soft hyphens, and the optional vowel points of Hebrew and Arabic.
    v_text := regexp_replace(v_text, '[\u00ad\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]', '', 'g');
    v_text := replace(replace(replace(replace(v_text, 'ß', 'ss'), 'æ', 'ae'), 'œ', 'oe'), 'þ', 'th');
    RETURN normalize(translate(v_text, 'øłđðħıς', 'olddhiσ'), NFC);
END
$$;

-- As ranges of a regular expression: Thai, Lao, Burmese, Khmer, kana, Han and Hangul.
CREATE FUNCTION comind_private.unspaced_scripts() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff';

-- Only the words, with a space between them. PostgreSQL's parser would otherwise drop what looks like
-- a tag, and keep a path or an address in one piece.
CREATE FUNCTION comind_private.bare_words(p_folded text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN btrim(regexp_replace(
    p_folded COLLATE "C",
    '[\u0001-\u002f\u003a-\u0060\u007b-\u00bf\u00d7\u00f7\u060c\u061b\u061f\u0964\u0965\u2000-\u2bff'
        || '\u3000-\u303f\u30fb\ufe00-\ufe6f\ufeff\ufff0-\uffff\U0001f000-\U0001faff' || unspaced_scripts() || ']+',
    ' ', 'g'));

-- What a text is found by. Documents and queries both come through here.
-- A term is a 32-bit hash, which keeps the postings small.
CREATE FUNCTION comind_private.terms(p_text text, p_language regconfig)
RETURNS TABLE (term integer, occurrences integer)
LANGUAGE sql STABLE ROWS 20 AS $$
    WITH folded AS MATERIALIZED (
        SELECT fold(p_text) COLLATE "C" AS text, octet_length(p_text) = length(p_text) AS is_ascii
    ),
    spelled (spelling, occurrences) AS (
        SELECT l.lexeme COLLATE "C", cardinality(l.positions)
        FROM folded f, unnest(to_tsvector(p_language, bare_words(f.text))) l
        UNION ALL
        -- Whole, beside their parts: err_4417, node.js, c++, .net
        SELECT ltrim(symbolic[1], ' ('), 1
        FROM folded f, regexp_matches(
            ' ' || f.text, '[a-z0-9]+(?:[._@/:&+-][a-z0-9]+)+[+#]*|[a-z0-9]+[+#]+|[ (][.#@$][a-z0-9]+', 'g') symbolic
        UNION ALL
        -- Stop words that are written as names: Will, IT, The Who
        SELECT lower(name[1]), 1
        FROM regexp_matches(p_text COLLATE "C", '(?<=[a-z,] )[A-Z][A-Za-z]{1,5}\M|^[A-Z][A-Za-z]{1,5}(?=:)', 'g') name
        WHERE length(to_tsvector(p_language, name[1])) = 0
        UNION ALL
        -- Each character and each pair, for emoji and for scripts that do not space their words.
        SELECT substr(run[1], start, width), 1
        FROM folded f,
            regexp_matches(f.text, '[' || unspaced_scripts() || ']+|[\u2600-\u27bf\U0001f300-\U0001faff]', 'g') run,
            generate_series(1, 2) width,
            generate_series(1, length(run[1]) - width + 1) start
        WHERE NOT f.is_ascii
    )
    SELECT hashtext(s.spelling), sum(s.occurrences)::integer FROM spelled s GROUP BY 1
$$;
