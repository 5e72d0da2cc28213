CREATE FUNCTION comind_private.texts_problem(p_name text, p_texts jsonb, p_most integer, p_most_bytes integer)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN jsonb_typeof(p_texts) <> 'array' OR p_texts @? 'strict $[*] ? (@.type() != "string")'
            THEN p_name || ' must be a list of texts'
        WHEN jsonb_array_length(p_texts) > p_most
            THEN format('there are %s %s, and the limit is %s', jsonb_array_length(p_texts), p_name, p_most)
        ELSE (
            SELECT min(text_problem('one of the ' || p_name, item, p_most_bytes))
            FROM jsonb_array_elements_text(p_texts) item)
    END;
END
$$;

CREATE FUNCTION comind_private.share_problem(p_name text, p_value jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN jsonb_typeof(p_value) <> 'number' OR NOT pg_input_is_valid(p_value::text, 'float8')
        THEN p_name || ' must be a number'
    ELSE range_problem(p_name, p_value::float8, 0, 1)
END;

CREATE FUNCTION comind_private.metadata_problem(p_metadata jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN jsonb_typeof(p_metadata) <> 'object' THEN 'metadata must be an object'
    WHEN p_metadata @? 'strict $.**{33}' THEN 'metadata is nested too deeply: the limit is 32 levels'
    ELSE text_problem('metadata', p_metadata::text, 1024 * 1024)
END;

-- The fields that a write may give, and the limits of each.
CREATE FUNCTION comind_private.field_problem(p_name text, p_value jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_type text := jsonb_typeof(p_value);
    v_text text := p_value #>> '{}';
    v_most_bytes integer := CASE p_name
        WHEN 'content' THEN 4 * 1024 * 1024
        WHEN 'source_id' THEN 4096
        WHEN 'source_uri' THEN 4096
        WHEN 'source_scope' THEN 4096
        WHEN 'thread' THEN 512
        WHEN 'speaker' THEN 512
        WHEN 'role' THEN 512
        WHEN 'source_type' THEN 512
        WHEN 'title' THEN 256
        WHEN 'scratch' THEN 128
    END;
BEGIN
    IF v_type = 'string' AND v_most_bytes IS NOT NULL THEN
        RETURN text_problem(p_name, v_text, v_most_bytes);
    ELSIF p_name = 'tags' THEN
        RETURN texts_problem(p_name, p_value, p_most => 256, p_most_bytes => 256);
    ELSIF p_name = 'metadata' THEN
        RETURN metadata_problem(p_value);
    ELSIF p_name IN ('importance', 'confidence') THEN
        RETURN share_problem(p_name, p_value);
    ELSIF v_most_bytes IS NULL AND p_name <> ALL ('{context,at,expires_at,attribution}') THEN
        RETURN format('%L is not a field of a memory', left(p_name, 60));
    ELSIF v_type <> 'string' THEN
        -- In an update, a null clears these fields.
        IF v_type = 'null' AND p_name IN ('title', 'speaker', 'role', 'source_type', 'source_uri', 'expires_at') THEN
            RETURN NULL;
        END IF;
        RETURN p_name || ' must be text';
    ELSIF p_name = 'context' THEN
        RETURN context_problem(v_text);
    ELSIF p_name = 'attribution' THEN
        RETURN choice_problem(p_name, v_text, '{told,inferred,imported}');
    ELSIF v_text !~ '^\d{4}-\d\d-\d\d' OR NOT pg_input_is_valid(v_text, 'timestamptz') THEN
        RETURN format('%s must be a date such as 2024-05-08T13:56:00Z, not %L', p_name, left(v_text, 60));
    END IF;
    RETURN time_problem(p_name, v_text::timestamptz);
END
$$;

-- A field that is null was not given. Nulls inside metadata are the user's own, and stay.
CREATE FUNCTION comind_private.given(p_fields jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF p_fields @? 'strict $.* ? (@ == null)' THEN
        RETURN p_fields - ARRAY(SELECT f.key FROM jsonb_each(p_fields) f WHERE f.value = 'null');
    END IF;
    RETURN p_fields;
END
$$;

CREATE FUNCTION comind_private.memory_problem(p_fields jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_problem text := CASE
        WHEN jsonb_typeof(p_fields) <> 'object' THEN 'a memory must be an object'
        WHEN p_fields ->> 'content' IS NULL THEN 'content is missing'
        -- Read as "not given", a user's missing context would put the memory where all can see it.
        WHEN p_fields -> 'context' = 'null' THEN 'context is null: the root, which every context sees, is ""'
    END;
BEGIN
    IF v_problem IS NULL THEN
        SELECT min(field_problem(f.key, f.value)) INTO v_problem
        FROM jsonb_each(p_fields) f
        WHERE jsonb_typeof(f.value) <> 'null';
    END IF;
    RETURN v_problem;
END
$$;

CREATE FUNCTION comind_private.changes_problem(p_changes jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF jsonb_typeof(p_changes) IS DISTINCT FROM 'object' THEN
        RETURN 'the changes must be an object';
    END IF;
    RETURN (
        SELECT min(CASE
            WHEN f.key IN ('context', 'thread', 'scratch', 'source_id', 'source_scope')
                THEN f.key || ' cannot be changed'
            ELSE field_problem(f.key, f.value)
        END)
        FROM jsonb_each(p_changes) f);
END
$$;

-- How many memories a call holds. Refuses what is no array, or too long a one.
CREATE FUNCTION comind_private.checked_count(p_memories jsonb) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_memories constant integer := 10000;
BEGIN
    IF jsonb_typeof(p_memories) IS DISTINCT FROM 'array' THEN
        PERFORM refuse('memories must be an array');
    ELSIF jsonb_array_length(p_memories) > c_most_memories THEN
        PERFORM refuse(range_problem(
            'the number of memories in one call', jsonb_array_length(p_memories),
            p_low => 0, p_high => c_most_memories));
    END IF;
    RETURN jsonb_array_length(p_memories);
END
$$;

CREATE FUNCTION comind.validate(tenant text, memories jsonb, within text DEFAULT NULL)
RETURNS TABLE (index integer, message text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM checked_count(memories);
    RETURN QUERY
    SELECT m.place::integer - 1, problem
    FROM jsonb_array_elements(memories) WITH ORDINALITY m (fields, place),
        coalesce(memory_problem(m.fields), reach_problem(tenant, within, m.fields ->> 'context')) problem
    WHERE problem IS NOT NULL;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.validate IS
    'The problem of each memory that `remember_many` would refuse, by its index from 0. Writes nothing.';

-- The given fields of each memory. Refuses them all if one has a problem.
CREATE FUNCTION comind_private.checked_memories(p_tenant text, p_within text, p_memories jsonb) RETURNS jsonb[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_count integer := checked_count(p_memories);
    -- A copy in memory: an argument that comes from a table would be decompressed for each element.
    v_memories jsonb := p_memories || '[]';
    v_checked jsonb[] := '{}';
    v_fields jsonb;
    v_problem text;
BEGIN
    FOR v_index IN 0..v_count - 1 LOOP
        v_fields := v_memories -> v_index;
        v_problem := coalesce(memory_problem(v_fields), reach_problem(p_tenant, p_within, v_fields ->> 'context'));
        IF v_problem IS NOT NULL THEN
            PERFORM refuse(CASE WHEN v_count > 1 THEN format('memory %s: ', v_index) ELSE '' END || v_problem);
        END IF;
        IF p_within IS NOT NULL OR has_blank_end(v_fields ->> 'context') THEN
            v_fields := v_fields
                || jsonb_build_object('context', given_context(p_tenant, p_within, v_fields ->> 'context'));
        END IF;
        v_checked := v_checked || given(v_fields);
    END LOOP;
    RETURN v_checked;
END
$$;
