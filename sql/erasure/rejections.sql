-- Erasing the conclusions that the critic rejected, which hold their own copy of a text.

CREATE FUNCTION comind_private.erase_rejections_citing(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_going uuid[] := ARRAY(
        SELECT s.rejection_id FROM rejection_sources s
        WHERE s.tenant = p_tenant
            AND s.memory_id = ANY (p_ids));
BEGIN
    DELETE FROM rejections r WHERE r.tenant = p_tenant AND r.id = ANY (v_going);
END
$$;

CREATE FUNCTION comind_private.rejections_under(p_tenant text, p_context text) RETURNS SETOF comind_private.rejections
LANGUAGE sql STABLE AS $$
    SELECT r.* FROM rejections r
    WHERE r.tenant = p_tenant
        AND r.context >= p_context
        AND r.context < end_of_subtree(p_context)
        AND is_within(r.context, p_context)
$$;

-- Takes the rejections of an erased context, and those that repeat one of the memories that go. Call it while those
-- are still there.
CREATE FUNCTION comind_private.erase_rejections(e comind_private.erasure) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories;
    v_telling integer[];
    v_suspects rejections[];
    v_going uuid[];
    f fingerprint;
BEGIN
    IF e.context IS NOT NULL AND e.thread IS NULL THEN
        v_going := ARRAY(SELECT r.id FROM rejections_under(e.tenant, e.context) r);
        DELETE FROM rejections r WHERE r.tenant = e.tenant AND r.id = ANY (v_going);
    END IF;
    FOR v_memory IN SELECT * FROM memories m WHERE m.tenant = e.tenant AND m.id = ANY (e.going) LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM rejections_under(e.tenant, v_memory.context));
        v_telling := ARRAY(
            SELECT unnest(v_memory.terms)
            EXCEPT SELECT unnest(participants(v_memory, (settings_of(e.tenant)).language::regconfig)));
        -- A memory's terms are those of its last version.
        v_suspects := ARRAY(
            SELECT r FROM rejections_under(e.tenant, v_memory.context) r
            WHERE r.terms && v_telling OR v_memory.edited_at IS NOT NULL);
        CONTINUE WHEN v_suspects = '{}';
        f := fingerprint_of(e, v_memory.id);
        v_going := ARRAY(SELECT r.id FROM unnest(v_suspects) r WHERE repeats(r.content || ' | ' || r.reason, f));
        DELETE FROM rejections r WHERE r.tenant = e.tenant AND r.id = ANY (v_going);
    END LOOP;
END
$$;
