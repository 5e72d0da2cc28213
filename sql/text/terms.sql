-- Lower-casing must know Unicode even in a database whose own locale is C.
DO $$
BEGIN
    EXECUTE format('CREATE COLLATION comind_private.unicode_case FROM pg_catalog.%I', (
        SELECT c.collname FROM pg_collation c
        WHERE c.collname IN ('pg_c_utf8', 'und-x-icu', 'C.utf8', 'C') AND c.collnamespace = 'pg_catalog'::regnamespace
        ORDER BY array_position(ARRAY['pg_c_utf8', 'und-x-icu', 'C.utf8', 'C'], c.collname::text) LIMIT 1));
END
$$;

-- Call it before `normalize`, which sorts each run of combining marks in quadratic time. As in Unicode's stream-safe
-- format, a grapheme joiner ends an absurdly long run. No passage, with its title, is long enough to be changed.
CREATE FUNCTION comind_private.stream_safe(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN octet_length(p_text) <= 1024 THEN p_text ELSE regexp_replace(
    p_text COLLATE "C",
    '[\u0300-\u036f\u0483-\u0487\u0591-\u05c7\u0610-\u061a\u064b-\u065f\u06d6-\u06ed\u0730-\u074a\u08ca-\u08ff'
        '\u093c\u094d\u0951-\u0954\u0e38-\u0e3a\u0e48-\u0e4b\u0eb8-\u0ecb\u0f71-\u0f87\u1ab0-\u1aff\u1dc0-\u1dff'
        '\u20d0-\u20ff\u2de0-\u2dff\u302a-\u302f\u3099\u309a\ufe20-\ufe2f]{100}',
    E'\\&\u034f', 'g') END;

-- Lower case, with no accents. Marks are kept where they make another letter, as in Cyrillic or Hindi.
CREATE FUNCTION comind_private.fold(p_text text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_text text COLLATE "C";
BEGIN
    IF octet_length(p_text) = length(p_text) THEN
        RETURN lower(p_text COLLATE "C");
    END IF;
    v_text := lower(normalize(stream_safe(p_text), NFKD) COLLATE unicode_case);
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
RETURN '\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af'
    '\U00020000-\U0003ffff';

-- What separates words, besides a space. Left in, these would have PostgreSQL's parser drop what looks like
-- a tag, and keep a path or an address in one piece.
CREATE FUNCTION comind_private.separators() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '\u0001-\u001f\u0021-\u002f\u003a-\u0060\u007b-\u00bf\u00d7\u00f7\u060c\u061b\u061f\u0964\u0965\u2000-\u2bff'
    || '\u3000-\u303f\u30fb\ufe00-\ufe6f\ufeff\ufff0-\uffff\U0001f000-\U0001faff' || unspaced_scripts();

-- Only the words, with a space between them.
CREATE FUNCTION comind_private.bare_words(p_folded text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN btrim(regexp_replace(p_folded COLLATE "C", '[ ' || separators() || ']+', ' ', 'g'));

-- One form of letters that writers use for each other: Russian ё, the Arabic alefs, and Persian letters and digits.
CREATE FUNCTION comind_private.unify_letters(p_folded text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN translate(
    p_folded,
    E'\u0451\u0622\u0623\u0625\u0671\u06a9\u06cc\u0649\u0629\u06c0'
        '\u0660\u0661\u0662\u0663\u0664\u0665\u0666\u0667\u0668\u0669'
        '\u06f0\u06f1\u06f2\u06f3\u06f4\u06f5\u06f6\u06f7\u06f8\u06f9',
    E'\u0435\u0627\u0627\u0627\u0627\u0643\u064a\u064a\u0647\u0647' || '01234567890123456789');

-- The stems that a text gains with its letters unified. They count beside those as written, which alone are in the
-- index of a memory that revision 0001 stored.
CREATE FUNCTION comind_private.unified_stems(p_folded text, p_language regconfig) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF unify_letters(p_folded) = p_folded THEN
        RETURN '{}';
    END IF;
    RETURN tsvector_to_array(ts_delete(
        to_tsvector(p_language, bare_words(unify_letters(p_folded))),
        tsvector_to_array(to_tsvector(p_language, bare_words(p_folded)))));
END
$$;

-- What the stemmer would lose. Few texts have any, and to test for them costs less than to start a query.
CREATE FUNCTION comind_private.exact_spellings(p_text text, p_folded text, p_language regconfig) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Whole, beside their parts: err_4417, node.js, c++, .net
    c_symbolic constant text := '[a-z0-9]+(?:[._@/:&+-][a-z0-9]+)+[+#]*|[a-z0-9]+[+#]+|[ (][.#@$][a-z0-9]+';
    -- Stop words that are written as names: Will, IT, The Who.
    c_name constant text := '(?<=[a-z,]) [A-Z][A-Za-z]{1,5}\M|^[A-Z][A-Za-z]{1,5}:';
    v_text text COLLATE "C" := p_text;
    v_folded text COLLATE "C" := ' ' || p_folded;
    v_spellings text[] := '{}';
BEGIN
    IF v_folded ~ c_symbolic THEN
        v_spellings := ARRAY(
            SELECT ltrim(symbolic[1], ' (') FROM regexp_matches(v_folded, c_symbolic, 'g') symbolic);
    END IF;
    IF v_text ~ c_name THEN
        v_spellings := v_spellings || ARRAY(
            SELECT lower(btrim(name[1], ' :')) FROM regexp_matches(v_text, c_name, 'g') name
            WHERE length(to_tsvector(p_language, name[1])) = 0);
    END IF;
    IF octet_length(v_text) > length(v_text) THEN
        v_spellings := v_spellings || unified_stems(p_folded, p_language);
        -- Each character and each pair, for emoji and for scripts that do not space their words.
        v_spellings := v_spellings || ARRAY(
            SELECT spelling
            FROM regexp_matches(
                    v_folded, '[' || unspaced_scripts() || ']+|[\u2600-\u27bf\U0001f300-\U0001faff]', 'g') run,
                string_to_array(run[1], NULL) characters,
                unnest(characters, characters[2:]) pair (one, next),
                unnest(ARRAY[pair.one, pair.one || pair.next]) spelling
            WHERE spelling IS NOT NULL);
    END IF;
    RETURN v_spellings;
END
$$;

-- What a text is found by. Documents and queries both come through here.
-- A term is a 32-bit hash, which keeps the postings small.
CREATE FUNCTION comind_private.terms(p_text text, p_language regconfig)
RETURNS TABLE (term integer, occurrences integer)
LANGUAGE sql STABLE ROWS 20 AS $$
    SELECT hashtext(s.spelling COLLATE "C"), sum(s.occurrences)::integer
    FROM (
        -- Each match costs time, so this leaves alone the spaces that bare_words replaces.
        SELECT l.lexeme, cardinality(l.positions)
        FROM unnest(to_tsvector(
            p_language, regexp_replace(fold(p_text) COLLATE "C", '[' || separators() || ']+', ' ', 'g'))) l
        UNION ALL
        SELECT unnest(exact_spellings(p_text, fold(p_text), p_language)), 1
    ) s (spelling, occurrences)
    GROUP BY 1
$$;
