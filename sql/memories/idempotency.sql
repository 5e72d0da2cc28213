-- What each write with an idempotency key stored. It holds no text. The digest of the request is salted with the key,
-- which is not stored, so it confirms no guess at a text unless the key is guessed too.
CREATE TABLE comind_private.idempotent_writes (
    tenant text COLLATE "C" NOT NULL,
    key_digest uuid NOT NULL,
    request_digest uuid NOT NULL,
    at timestamptz NOT NULL,
    ids uuid[] NOT NULL,
    outcomes text[],
    PRIMARY KEY (tenant, key_digest)
);
CREATE INDEX idempotent_writes_by_age ON comind_private.idempotent_writes (tenant, at);
CALL comind_private.isolate_by_tenant('comind_private.idempotent_writes');

-- The record of an earlier write with this key, or else a new one with no ids, for record_write. The key stays locked,
-- so a retry that overtakes its first try waits for it. p_kind is what the write stores: a memory or a goal.
CREATE FUNCTION comind_private.idempotent_write(p_tenant text, p_within text, p_key text, p_kind text, p_request jsonb)
RETURNS comind_private.idempotent_writes
LANGUAGE plpgsql AS $$
DECLARE
    v_new idempotent_writes;
    v_earlier idempotent_writes;
BEGIN
    PERFORM refuse(text_problem('idempotency_key', p_key, 1024));
    v_new.tenant := p_tenant;
    -- A confined caller's keys are its own, so that it can neither take a sibling's nor learn of it.
    v_new.key_digest := digest('write', p_within, p_key);
    v_new.request_digest := digest(p_key, p_request::text);
    PERFORM lock_tenant(p_tenant), lock_keys(p_tenant, ARRAY[v_new.key_digest]);
    SELECT * INTO v_earlier FROM idempotent_writes w
    WHERE w.tenant = p_tenant
        AND w.key_digest = v_new.key_digest;
    IF NOT FOUND THEN
        RETURN v_new;
    END IF;
    PERFORM refuse('that idempotency key has been used for another request')
    WHERE v_earlier.request_digest <> v_new.request_digest;
    PERFORM refuse('what that idempotency key stored has been erased since, and is not stored again')
    FROM unnest(v_earlier.ids, v_earlier.outcomes) stored (id, outcome)
    WHERE stored.outcome IS DISTINCT FROM 'erased'
        AND context_of(p_tenant, p_kind, stored.id) IS NULL;
    RETURN v_earlier;
END
$$;

-- Each record that is added pays for removing a few old ones, so the table needs no job.
CREATE FUNCTION comind_private.record_write(
    p_write comind_private.idempotent_writes, p_ids uuid[], p_outcomes text[] DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    c_kept_for constant interval := '24 hours';
    c_most_removed constant integer := 10;
    v_now timestamptz := clock_timestamp();
    v_too_old timestamptz := v_now - c_kept_for;
    v_old uuid[] := ARRAY(
        SELECT w.key_digest FROM idempotent_writes w
        WHERE w.tenant = p_write.tenant
            AND w.at < v_too_old
        ORDER BY w.at LIMIT c_most_removed
        FOR UPDATE SKIP LOCKED);
BEGIN
    DELETE FROM idempotent_writes w
    WHERE w.tenant = p_write.tenant
        AND w.key_digest = ANY (v_old);
    INSERT INTO idempotent_writes (tenant, key_digest, request_digest, at, ids, outcomes)
    VALUES (p_write.tenant, p_write.key_digest, p_write.request_digest, v_now, p_ids, p_outcomes);
END
$$;
