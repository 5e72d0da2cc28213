-- Turns the argument `where` into a JSON path. The path reads its operands from the variable $where.

CREATE FUNCTION comind_private.is_json_scalar(p_value jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN jsonb_typeof(p_value) NOT IN ('object', 'array');

-- p_field is a path into the metadata, and p_operand_path the path to p_operand in $where.
CREATE FUNCTION comind_private.where_comparison(p_field text, p_operator text, p_operand jsonb, p_operand_path text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_signs constant jsonb :=
        '{"$eq": "==", "$ne": "==", "$in": "==", "$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}';
    v_expected text := CASE
        WHEN p_operator = '$exists' THEN
            CASE WHEN jsonb_typeof(p_operand) <> 'boolean' THEN 'true or false' END
        WHEN p_operator = '$in' THEN
            CASE WHEN jsonb_typeof(p_operand) <> 'array' OR p_operand @? 'strict $[*] ? (@.type() like_regex "^[oa]")'
                THEN 'a list of texts, numbers, booleans or nulls'
            END
        WHEN p_operator IN ('$eq', '$ne') THEN
            CASE WHEN NOT is_json_scalar(p_operand) THEN 'a text, a number, a boolean or null: for a list, use $in' END
        WHEN jsonb_typeof(p_operand) NOT IN ('number', 'string') THEN 'a number or a text'
    END;
    v_test text := CASE p_operator
        WHEN '$exists' THEN format('exists(%s)', p_field)
        ELSE format('exists(%s ? (@ %s %s))', p_field, c_signs ->> p_operator, p_operand_path)
    END;
BEGIN
    PERFORM refuse(coalesce(
        choice_problem('an operator in where', p_operator, '{$eq,$ne,$gt,$gte,$lt,$lte,$in,$exists,$and,$or}'),
        CASE WHEN p_field = '$' THEN format('%s in where needs a field: write {"name": {"%1$s": ...}}', p_operator) END,
        p_operator || ' in where takes ' || v_expected));
    RETURN CASE WHEN p_operator = '$ne' OR (p_operator, p_operand) = ('$exists', 'false'::jsonb)
        THEN format('!(%s)', v_test)
        ELSE v_test
    END;
END
$$;

CREATE FUNCTION comind_private.where_predicate(p_conditions jsonb, p_field text, p_path text, p_depth integer)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_depth constant integer := 16;
    v_name text;
    v_operand jsonb;
    v_step text;
    v_test text;
    v_tests text[];
BEGIN
    PERFORM refuse(CASE
        WHEN jsonb_typeof(p_conditions) <> 'object' OR p_conditions = '{}'
            THEN 'each condition in where must be an object that is not empty'
        WHEN p_depth > c_most_depth THEN format('where is nested more than %s deep', c_most_depth)
    END);
    FOR v_name, v_operand IN SELECT * FROM jsonb_each(p_conditions) LOOP
        -- A JSON string is a literal of the path language too.
        v_step := '.' || to_jsonb(v_name)::text;
        IF v_name IN ('$and', '$or') THEN
            PERFORM refuse(CASE WHEN jsonb_typeof(v_operand) <> 'array' OR v_operand = '[]'
                THEN v_name || ' in where takes a list of conditions'
            END);
            SELECT string_agg(
                where_predicate(part, p_field, format('%s%s[%s]', p_path, v_step, place - 1), p_depth + 1),
                CASE v_name WHEN '$and' THEN ' && ' ELSE ' || ' END)
            INTO v_test
            FROM jsonb_array_elements(v_operand) WITH ORDINALITY parts (part, place);
        ELSIF starts_with(v_name, '$') THEN
            v_test := where_comparison(p_field, v_name, v_operand, p_path || v_step);
        ELSIF jsonb_typeof(v_operand) = 'object' THEN
            v_test := where_predicate(v_operand, p_field || v_step, p_path || v_step, p_depth + 1);
        ELSE
            v_test := where_comparison(p_field || v_step, '$eq', v_operand, p_path || v_step);
        END IF;
        v_tests := v_tests || format('(%s)', v_test);
    END LOOP;
    RETURN format('(%s)', array_to_string(v_tests, ' && '));
END
$$;

-- NULL if there is no condition.
CREATE FUNCTION comind_private.where_path(p_where jsonb) RETURNS jsonpath
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_bytes constant integer := 65536;
BEGIN
    IF p_where IS NULL OR p_where = '{}' THEN
        RETURN NULL;
    END IF;
    PERFORM refuse(text_problem('where', p_where::text, c_most_bytes));
    RETURN where_predicate(p_where, p_field => '$', p_path => '$where', p_depth => 1)::jsonpath;
END
$$;
