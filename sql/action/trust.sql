-- What a write's arguments may come from without being untrusted.

-- The owner's or the user's own word, or a conclusion from those alone. Anybody may have written an import.
CREATE FUNCTION comind_private.is_vouched_for(m comind_private.memories, p_context text, p_user text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF m.attribution = 'imported' THEN
        RETURN false;
    ELSIF m.type = 'OBSERVATION' THEN
        RETURN is_own_word(m, p_context, p_user);
    END IF;
    RETURN is_sound(m)
        AND has_trusted_sources(m.tenant, m.id, p_context, p_user)
        AND NOT EXISTS (SELECT FROM all_sources(m.tenant, m.id) s WHERE s.attribution = 'imported');
END
$$;

CREATE FUNCTION comind.vouched(tenant text, turn_id uuid, shown uuid[] DEFAULT '{}', within text DEFAULT NULL)
RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    c_most_approvals constant integer := 1000;
    v_outer text := enter_tenant(tenant, within);
    v turns;
    v_user text;
    v_vouched jsonb;
BEGIN
    PERFORM require_writable(tenant, within, 'turn', turn_id);
    v := turn_by_id(tenant, turn_id);
    v_user := coalesce(
        (SELECT m.speaker FROM memories m WHERE m.tenant = v.tenant AND m.id = v.input_id),
        own_user(tenant, v.context));
    v_vouched := jsonb_build_object(
        'memories', ARRAY(
            SELECT m.id FROM memories m
            WHERE m.tenant = v.tenant
                AND m.id = ANY (shown)
                AND can_read(within, m.context)
                AND is_vouched_for(ROW(m.*), v.context, v_user)),
        'values', ARRAY(
            SELECT DISTINCT origin ->> 'value'
            FROM (
                SELECT a.call_id FROM approved_calls a
                WHERE a.tenant = v.tenant
                    AND a.context = v.context
                ORDER BY a.call_id DESC LIMIT c_most_approvals) a
            JOIN tool_calls c ON c.tenant = v.tenant AND c.id = a.call_id AND c.is_approved
            CROSS JOIN jsonb_array_elements(c.texts -> 'origins') origin));
    PERFORM leave_tenant(v_outer);
    RETURN v_vouched;
END
$$;
COMMENT ON FUNCTION comind.vouched IS
    'What a turn''s writes may take values from: the `memories`, among those shown, that are the owner''s or the '
    'user''s own word, and the `values` of the latest calls that were approved in its context.';
