-- A count of tokens that errs high, for small vocabularies too: they spend a token on each digit, and on each byte
-- outside ASCII. It gives what estimate_tokens does in Python, and a test holds the two together.
CREATE FUNCTION comind_private.estimate_tokens(p_text text) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_letters_per_token constant float8 := 3.5;
    c_tokens_per_odd_letter constant float8 := 0.7;
    c_longest_word constant integer := 13;
    c_unpronounceable constant text := '[^aeiouy ]{4}|^[^aeiouy]+$';
    v_text text COLLATE "C" := p_text;
BEGIN
    RETURN (
        SELECT octet_length(v_text) + coalesce(sum(
            CASE
                WHEN p.word = '' THEN ceil(length(p.piece) / 2.0)
                WHEN p.word = upper(p.word) OR length(p.piece) > c_longest_word OR lower(p.word) ~ c_unpronounceable
                    THEN ceil(length(p.word) * c_tokens_per_odd_letter)
                ELSE ceil(length(p.word) / c_letters_per_token)
            END - length(p.piece)), 0)
        FROM (
            SELECT matched[1] AS piece, ltrim(matched[1]) AS word
            FROM regexp_matches(v_text, ' ?[A-Z]?[a-z]+| ?[A-Z]+| +', 'g') matched
        ) p);
END
$$;

-- The text in quotes, visibly cut if it would take more than p_most_tokens.
CREATE FUNCTION comind_private.quoted_within(p_text text, p_most_tokens integer) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_characters_per_token constant integer := 5;
    c_margin constant float8 := 0.95;
    v_kept integer := least(length(p_text), p_most_tokens * c_most_characters_per_token);
    v_quoted text;
    v_tokens integer;
BEGIN
    LOOP
        v_quoted := quoted(CASE WHEN v_kept < length(p_text) THEN left(p_text, v_kept) || ' […]' ELSE p_text END);
        EXIT WHEN v_kept = 0 OR octet_length(v_quoted) <= p_most_tokens;
        v_tokens := estimate_tokens(v_quoted);
        EXIT WHEN v_tokens <= p_most_tokens;
        v_kept := floor(c_margin * v_kept * p_most_tokens / v_tokens);
    END LOOP;
    RETURN v_quoted;
END
$$;
