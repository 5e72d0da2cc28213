-- A context is only a path on the rows that live in it, so first writes have no shared row to queue on.
CREATE FUNCTION comind_private.context_problem(p_path text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN octet_length(p_path) > 1024 THEN text_problem('context', p_path, 1024)
    WHEN btrim(p_path, '/') COLLATE "C" ~ '(^|/)(\s+|\.\.?)(/|$)|//'
        THEN format('context %L has an empty, "." or ".." part: write a path such as users/ann', p_path)
END;

CREATE FUNCTION comind_private.context_path(p_path text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_path <> '' THEN
        PERFORM refuse(context_problem(p_path));
    END IF;
    RETURN btrim(coalesce(p_path, ''), '/');
END
$$;

-- A slash at either end is what an empty id leaves of a path such as users/{id}, which then names every user.
CREATE FUNCTION comind_private.has_blank_end(p_path text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_path <> btrim(p_path, '/');

CREATE FUNCTION comind_private.blank_part_problem(p_path text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN has_blank_end(p_path)
    THEN format('context %L has an empty part, as if an id were missing: write a path such as users/ann', p_path)
END;

-- As context_path, but it refuses a slash at either end. NULL and '' are the root.
CREATE FUNCTION comind_private.strict_context_path(p_path text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM refuse(coalesce(context_problem(p_path), blank_part_problem(p_path)));
    RETURN coalesce(p_path, '');
END
$$;

-- The root, each ancestor, and the context itself.
CREATE FUNCTION comind_private.lineage(p_context text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_parts text[] := string_to_array(p_context, '/');
    v_lineage text[] := ARRAY[''];
BEGIN
    FOR v_depth IN 1..cardinality(v_parts) LOOP
        v_lineage := v_lineage || array_to_string(v_parts[:v_depth], '/');
    END LOOP;
    RETURN v_lineage;
END
$$;

-- Hops from one context to the next in the index, so it costs a probe a context, not one a memory.
CREATE FUNCTION comind_private.descendants(p_tenant text, p_context text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_prefix text := CASE WHEN p_context = '' THEN '' ELSE p_context || '/' END;
    v_next text := v_prefix;
    v_found text[] := '{}';
BEGIN
    LOOP
        SELECT m.context INTO v_next FROM memories m
        WHERE m.tenant = p_tenant
            AND m.context > v_next
        ORDER BY m.context LIMIT 1;
        EXIT WHEN NOT FOUND OR NOT starts_with(v_next, v_prefix);
        v_found := v_found || v_next;
    END LOOP;
    RETURN v_found;
END
$$;

-- Whether p_path is the context or lies below it, and so sees what lives there.
CREATE FUNCTION comind_private.is_within(p_path text, p_context text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_context = '' OR starts_with(p_path || '/', p_context || '/');

-- For a range of an index: a text that sorts after the context and all below it. In bytes, "0" follows "/".
CREATE FUNCTION comind_private.end_of_subtree(p_context text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE p_context WHEN '' THEN repeat(chr(1114111), 257) ELSE p_context || '0' END;

CREATE FUNCTION comind_private.parent_context(p_context text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(p_context COLLATE "C", '/?[^/]*$', '');
