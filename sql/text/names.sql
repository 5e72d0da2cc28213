-- Names are told by their capitals, so a script that has none gives no names.
CREATE FUNCTION comind_private.is_ordinary_word(p_word text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN english_stems(p_word) <@ english_stems(everyday_words());

-- Any word may have a capital for starting a sentence, so there it must not look like an ordinary one.
CREATE FUNCTION comind_private.names_in(p_text text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_read_characters constant integer := 4000;
    c_most_names constant integer := 20;
    -- A longer run of capitals is a heading, or shouting.
    c_most_words constant integer := 4;
    c_sentence_mark constant text := E'\x01';
    c_word constant text := '\m[[:upper:]][[:alnum:]]*(?:[&''’-][[:upper:]][[:alnum:]]*)*';
    -- "Phew." and "Congrats Ann!", but not "Jane, our buyer, ...".
    c_interjection constant text := '\w+(?=[.!]| [[:upper:]]\w*!|,(?! (?:our|my|the|who) [^,.!?]*,))';
    v_text text COLLATE unicode_case := left(p_text, c_read_characters);
    v_run text COLLATE unicode_case;
    v_words text[];
    v_name text;
    v_names text[] := '{}';
BEGIN
    v_text := regexp_replace(v_text, '\m(?:Dr|Mr|Mrs|Ms|Prof)\.? |\mI\M', '_ ', 'g');
    v_text := regexp_replace(v_text, '(?:^|[.!?:\n"“(*–—]| - )\W*', '\&' || c_sentence_mark, 'g');
    v_text := regexp_replace(v_text, c_sentence_mark || c_interjection, '_', 'g');
    FOR v_run IN
        SELECT run[1]
        FROM regexp_matches(v_text, c_sentence_mark || '?' || c_word || '(?: ' || c_word || ')*', 'g') run
    LOOP
        v_words := string_to_array(ltrim(v_run, c_sentence_mark), ' ');
        IF starts_with(v_run, c_sentence_mark) THEN
            IF v_words[1] ~ '^\w{4,}(ing|ly|ed)$' OR is_ordinary_word(v_words[1]) THEN
                v_words := v_words[2:];
            END IF;
        END IF;
        v_name := array_to_string(v_words, ' ');
        CONTINUE WHEN length(v_name) < 2
            OR cardinality(v_words) > c_most_words
            OR lower(v_name) = ANY (string_to_array(calendar_words(), ' '))
            OR v_name = ANY (v_names);
        v_names := v_names || v_name;
        EXIT WHEN cardinality(v_names) = c_most_names;
    END LOOP;
    RETURN v_names;
END
$$;

-- An assistant's replies and a summary's headings are full of capitals that name nothing of the user's.
CREATE FUNCTION comind_private.can_name(p_type text, p_role text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_type <> 'SUMMARY' AND p_role IS DISTINCT FROM 'assistant';

-- Revision 0001 stored no names, so those of its memories are worked out as they are read.
CREATE FUNCTION comind_private.names_of(p_type text, p_role text, p_stored text[], p_content text) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN can_name(p_type, p_role) THEN coalesce(p_stored, names_in(p_content)) ELSE '{}' END;
