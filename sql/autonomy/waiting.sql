-- For a caller that extracts from its own messages, and does not leave them to a worker. It holds one batch at a time,
-- and no lease of the tenant's, so callers in different contexts work side by side.

CREATE FUNCTION comind.unextracted_messages(tenant text, context text, thread text, within text DEFAULT NULL)
RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, strict_context_path(context));
BEGIN
    RETURN QUERY
    SELECT u.memory_id FROM unextracted u
    WHERE u.tenant = unextracted_messages.tenant
        AND u.lane IN ('live', 'failed')
        AND u.context = v_context
        AND u.thread = unextracted_messages.thread
    ORDER BY u.at, u.memory_id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.unextracted_messages IS
    'The ids of a thread''s messages that wait for extraction, oldest first, apart from an imported backlog.';

CREATE FUNCTION comind.claim_extraction(
    tenant text, ids uuid[], worker jsonb, within text DEFAULT NULL,
    OUT is_done boolean, OUT episode_id uuid, OUT token uuid, OUT tokens integer
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_tenant text := tenant;
    w worker := read_worker(worker);
    v_first unextracted;
    v_id uuid;
BEGIN
    -- A message that the caller may not change is passed over, like one that has been erased meanwhile.
    SELECT * INTO v_first FROM unextracted u
    WHERE u.tenant = v_tenant
        AND u.memory_id = ANY (ids)
        AND can_change(within, u.context)
    ORDER BY u.lane = 'failed', u.at, u.memory_id LIMIT 1;
    is_done := NOT FOUND;
    IF NOT is_done THEN
        v_id := coalesce(v_first.episode_id, episode_for(tenant, v_first.lane, v_first.context));
        token := gen_random_uuid();
        IF hold_episode(tenant, v_id, token, clock_timestamp() + w.lease_seconds * interval '1 second') THEN
            episode_id := v_id;
            -- What a running job has only reserved is not spent.
            tokens := greatest(
                tokens_left(tenant, w, p_is_live => v_first.lane <> 'backlog')
                    + (SELECT coalesce(sum(j.reserved_tokens), 0) FROM jobs j WHERE j.tenant = v_tenant),
                0);
        ELSE
            token := NULL;
        END IF;
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.claim_extraction IS
    'Takes the next episode on the way to these messages, with the tokens that it may spend, for `episode`, '
    '`finish_episode` and `release_extraction`. There is none if all are extracted (`is_done`), or another process '
    'has it. `worker` is as for `due_tenants`.';

CREATE FUNCTION comind.renew_extraction(tenant text, id uuid, token uuid, lease_seconds float8 DEFAULT 30) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM hold_episode(tenant, id, token, clock_timestamp() + lease_seconds * interval '1 second');
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.renew_extraction IS 'Extends the hold on an episode from `claim_extraction`.';

CREATE FUNCTION comind.release_extraction(tenant text, id uuid, token uuid, outcome text, error text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(outcome_problem(outcome));
    PERFORM release_episode(tenant, id, token, p_outcome => outcome, p_error => error);
    PERFORM wake(tenant);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.release_extraction IS
    'Ends the hold on an episode from `claim_extraction`, with an outcome as for `finish_job`. '
    'If it is not finished, a worker takes it.';

CREATE FUNCTION comind.conclusions_from(tenant text, ids uuid[], within text DEFAULT NULL) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    RETURN QUERY
    SELECT s.*
    FROM (SELECT DISTINCT conclusion FROM unnest(ids) source, citing(conclusions_from.tenant, source) conclusion) c,
        memory_by_id(conclusions_from.tenant, c.conclusion) m,
        shown(m) s
    WHERE m.type NOT IN ('SUMMARY', 'PROCEDURE')
        AND NOT m.retracted
        AND m.scratch IS NULL
        AND is_present(m.content, m.expires_at, statement_timestamp())
        AND can_read(within, m.context)
    ORDER BY m.at, m.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.conclusions_from IS
    'The conclusions that cite any of these memories, oldest first, apart from summaries and procedures.';
