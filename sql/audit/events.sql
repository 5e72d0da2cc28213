-- The chain covers the commitment and not the payload, so erasure can drop the payload and its salt.
CREATE TABLE comind_private.audit_events (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    subject uuid NOT NULL,
    at timestamptz NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    commitment bytea,
    salt uuid,
    -- This is text and not jsonb, because the commitment is a hash of these exact bytes.
    payload text,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX audit_events_by_subject ON comind_private.audit_events (tenant, subject);
CREATE INDEX audit_events_by_rare_action ON comind_private.audit_events (tenant, action, at)
WHERE action IN ('forget', 'consolidate');
CALL comind_private.isolate_by_tenant('comind_private.audit_events');
REVOKE UPDATE, DELETE, TRUNCATE ON comind_private.audit_events FROM comind_owner;
GRANT UPDATE (salt, payload) ON comind_private.audit_events TO comind_owner;

-- The queue of events to seal. Events commit out of order, so a watermark would skip some.
CREATE TABLE comind_private.audit_unsealed (
    tenant text COLLATE "C" NOT NULL,
    event_id uuid NOT NULL,
    PRIMARY KEY (tenant, event_id)
);
CALL comind_private.isolate_by_tenant('comind_private.audit_unsealed');

-- One event for each subject, in the transaction of the change. It takes no lock: sealing comes later.
CREATE FUNCTION comind_private.audit_each(p_tenant text, p_action text, p_subjects uuid[], p_payloads jsonb[])
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH new_events AS MATERIALIZED (
        SELECT e.subject, e.payload::text, e.place, clock_timestamp() AS at,
            CASE WHEN e.payload IS NOT NULL THEN gen_random_uuid() END AS salt
        FROM unnest(p_subjects, p_payloads) WITH ORDINALITY e (subject, payload, place)
    ),
    inserted_events AS (
        INSERT INTO audit_events (tenant, id, subject, at, actor, action, commitment, salt, payload)
        SELECT p_tenant, ordered_id(s.at, s.place % 65536), s.subject, s.at, session_user, p_action,
            sha256(convert_to(s.salt || s.payload, 'UTF8')), s.salt, s.payload
        FROM new_events s
        RETURNING id
    )
    INSERT INTO audit_unsealed (tenant, event_id) SELECT p_tenant, r.id FROM inserted_events r;
    PERFORM wake(p_tenant);
END
$$;

-- A payload may hold users' text only under the subject whose erasure must remove that text.
CREATE FUNCTION comind_private.audit(p_tenant text, p_action text, p_subject uuid, p_payload jsonb DEFAULT NULL)
RETURNS void
LANGUAGE sql AS $$
    SELECT audit_each(p_tenant, p_action, ARRAY[coalesce(p_subject, gen_random_uuid())], ARRAY[p_payload])
$$;

-- The 'erase' event is what tells a verifier that the missing payloads were erased, and not tampered with.
CREATE FUNCTION comind_private.audit_erasure(p_tenant text, p_subjects uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE audit_events e
    SET salt = NULL, payload = NULL
    WHERE e.tenant = p_tenant
        AND e.subject = ANY (p_subjects)
        AND e.payload IS NOT NULL;
    PERFORM audit_each(p_tenant, 'erase', p_subjects, NULL);
END
$$;
