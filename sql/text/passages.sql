-- Where each passage of a text ends, in bytes. Words and vectors both index passages.
-- Bytes track tokens well across scripts: 750 are about 170 tokens of English, or 250 of Chinese.
CREATE FUNCTION comind_private.passage_ends(p_text text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_most_bytes constant integer := 750;
    -- A heading is shorter than this, and so stays with its paragraph.
    c_least_characters constant integer := 80;
    v_bytes bytea;
    v_ends integer[];
    v_start integer := 0;
    v_end integer;
    v_window text COLLATE "C";
    v_tail text COLLATE "C";
BEGIN
    IF octet_length(p_text) <= c_most_bytes THEN
        RETURN ARRAY[octet_length(p_text)];
    END IF;
    v_bytes := convert_to(p_text, 'UTF8');
    WHILE v_start < length(v_bytes) LOOP
        v_end := least(v_start + c_most_bytes, length(v_bytes));
        WHILE v_end < length(v_bytes) AND get_byte(v_bytes, v_end) & 192 = 128 LOOP  -- inside a character
            v_end := v_end - 1;
        END LOOP;
        v_window := convert_from(substr(v_bytes, v_start + 1, v_end - v_start), 'UTF8');
        v_tail := substr(v_window, c_least_characters + 1);
        -- The first end of a paragraph, else the last end of a sentence, else the last space.
        v_start := v_start + octet_length(left(v_window, c_least_characters) || coalesce(
            regexp_substr(v_tail, '^.*?\n[ \t\r]*\n(?!\s*$)'),
            CASE WHEN v_end = length(v_bytes) THEN v_tail END,
            regexp_substr(v_tail, '^.*(?:[.!?]\s|[\n。！？])'),
            regexp_substr(v_tail, '^.*\s'),
            v_tail));
        v_ends := v_ends || v_start;
    END LOOP;
    RETURN v_ends;
END
$$;

-- Each passage of a text, after its label if it has one.
CREATE FUNCTION comind_private.passages(p_text text, p_ends integer[], p_label text DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_prefix text := coalesce(p_label || ': ', '');
    v_bytes bytea;
    v_passages text[];
    v_start integer := 0;
    v_end integer;
BEGIN
    IF cardinality(p_ends) = 1 THEN
        RETURN ARRAY[v_prefix || p_text];
    END IF;
    v_bytes := convert_to(p_text, 'UTF8');
    FOREACH v_end IN ARRAY p_ends LOOP
        v_passages := v_passages || (v_prefix || convert_from(substr(v_bytes, v_start + 1, v_end - v_start), 'UTF8'));
        v_start := v_end;
    END LOOP;
    RETURN v_passages;
END
$$;
