-- Raises p_problem under the SQLSTATE of its kind. A NULL problem is no problem.
CREATE FUNCTION comind_private.refuse(p_problem text, p_kind text DEFAULT 'invalid input') RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_problem IS NOT NULL THEN
        RAISE EXCEPTION USING MESSAGE = p_problem, ERRCODE = CASE p_kind
            WHEN 'invalid input' THEN 'CM001'
            WHEN 'not found' THEN 'CM002'
            WHEN 'embedder mismatch' THEN 'CM003'
        END;
    END IF;
END
$$;

-- The text is never quoted in these messages, since errors end up in logs.
CREATE FUNCTION comind_private.text_problem(p_name text, p_text text, p_most_bytes integer) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN octet_length(p_text) > p_most_bytes
        THEN format('%s is %s bytes long, and the limit is %s', p_name, octet_length(p_text), p_most_bytes)
    WHEN p_text IS NULL OR p_text COLLATE "C" !~ '[^\s\u0085\u00a0\u2000-\u200b\u2028\u2029\u3000\ufeff]'
        THEN p_name || ' is empty'
END;

CREATE FUNCTION comind_private.range_problem(p_name text, p_value float8, p_low float8, p_high float8) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN p_value IS NULL OR p_value NOT BETWEEN p_low AND p_high
    THEN format('%s must be between %s and %s, not %s', p_name, p_low, p_high, coalesce(p_value::text, 'null'))
END;

CREATE FUNCTION comind_private.choice_problem(p_name text, p_value text, p_choices text[]) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN p_value IS NULL OR p_value <> ALL (p_choices)
    THEN format('%s must be one of %s, not %L', p_name, array_to_string(p_choices, ', '), left(p_value, 60))
END;

-- The bounds are those of a Python datetime in any time zone.
CREATE FUNCTION comind_private.time_problem(p_name text, p_time timestamptz) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN p_time NOT BETWEEN '0001-01-02 00:00+00' AND '9999-12-30 00:00+00'
    THEN p_name || ' must lie between 0001-01-02 and 9999-12-30'
END;

-- For advice that a shell will read.
CREATE FUNCTION comind_private.tenant_option(p_tenant text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '--tenant ''' || replace(p_tenant, '''', '''\''''') || '''';
