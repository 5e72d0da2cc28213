-- Fingerprints of the deployment's keys; the last one seals. The keys themselves never come here.
CREATE TABLE comind_private.audit_keys (
    generation integer PRIMARY KEY,
    key_id text NOT NULL UNIQUE,
    added_at timestamptz NOT NULL,
    added_by text NOT NULL
);
REVOKE UPDATE, DELETE, TRUNCATE ON comind_private.audit_keys FROM comind_owner;

-- No foreign key: a seal must outlive an event that somebody removes, to show the gap.
CREATE TABLE comind_private.audit_seals (
    tenant text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    event_id uuid NOT NULL,
    key_id text NOT NULL,
    mac bytea NOT NULL,
    PRIMARY KEY (tenant, position)
);
CALL comind_private.isolate_by_tenant('comind_private.audit_seals');
REVOKE UPDATE, DELETE, TRUNCATE ON comind_private.audit_seals FROM comind_owner;

CREATE FUNCTION comind.audit_key() RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT k.key_id FROM audit_keys k ORDER BY k.generation DESC LIMIT 1
$$;
COMMENT ON FUNCTION comind.audit_key IS 'The fingerprint of the key that seals, or null before the first seal.';

CREATE FUNCTION comind.register_audit_key(key_id text, replaces text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM refuse(text_problem('key_id', key_id, 64));
    PERFORM pg_advisory_xact_lock(hashtextextended('comind audit key', 0));
    IF comind.audit_key() IS NOT DISTINCT FROM replaces THEN
        PERFORM refuse('that key has been used before') FROM audit_keys k WHERE k.key_id = register_audit_key.key_id;
        INSERT INTO audit_keys (generation, key_id, added_at, added_by)
        SELECT coalesce(max(k.generation), 0) + 1, register_audit_key.key_id, clock_timestamp(), session_user
        FROM audit_keys k;
    END IF;
    RETURN comind.audit_key();
END
$$;
COMMENT ON FUNCTION comind.register_audit_key IS
    'Makes a fingerprint the sealing key''s, if `replaces` is the present one. Returns the one that seals afterwards.';

CREATE TYPE comind.audit_entry AS (
    position bigint,
    id uuid,
    at timestamptz,
    actor text,
    action text,
    subject uuid,
    payload text,
    salt uuid,
    commitment text,
    erased boolean,
    key_id text,
    mac text
);
COMMENT ON TYPE comind.audit_entry IS
    'An audit event. '
    'Until it is sealed it has no position, key_id or mac; if its event was removed, it has only those and its id.';

CREATE FUNCTION comind_private.audit_entry(p_tenant text, p_event_id uuid, s comind_private.audit_seals)
RETURNS SETOF comind.audit_entry
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT s.position,
        p_event_id,
        e.at,
        e.actor,
        e.action,
        e.subject,
        e.payload,
        e.salt,
        encode(e.commitment, 'hex'),
        CASE
            WHEN e.commitment IS NOT NULL AND e.payload IS NULL
                THEN EXISTS (
                    SELECT FROM audit_events x
                    WHERE x.tenant = p_tenant
                        AND x.subject = e.subject
                        AND x.action = 'erase'
                    OFFSET 0)
            ELSE false
        END,
        s.key_id,
        encode(s.mac, 'hex')
    FROM (SELECT) one
    LEFT JOIN audit_events e ON e.tenant = p_tenant AND e.id = p_event_id
$$;

CREATE FUNCTION comind.audit_log(tenant text, after bigint DEFAULT 0, "limit" integer DEFAULT 100)
RETURNS SETOF comind.audit_entry
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 10000));
    RETURN QUERY
    SELECT e.*
    FROM (
        SELECT ROW(s.*)::audit_seals AS s
        FROM audit_seals s
        WHERE s.tenant = audit_log.tenant
            AND s.position > after
        ORDER BY s.position LIMIT "limit"
    ) page, LATERAL (SELECT * FROM audit_entry(audit_log.tenant, (page.s).event_id, page.s) OFFSET 0) e
    ORDER BY e.position;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.audit_log IS 'The sealed entries after a position, in the order of the chain.';

CREATE FUNCTION comind.audit_to_seal(tenant text, "limit" integer DEFAULT 1000)
RETURNS TABLE (key_id text, head_position bigint, head_mac text, entries comind.audit_entry[])
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_head audit_seals := (
        SELECT s FROM audit_seals s WHERE s.tenant = audit_to_seal.tenant ORDER BY s.position DESC LIMIT 1);
BEGIN
    RETURN QUERY
    SELECT comind.audit_key(),
        coalesce(v_head.position, 0),
        coalesce(encode(v_head.mac, 'hex'), ''),
        ARRAY(
            SELECT e::comind.audit_entry
            FROM (
                    SELECT u.event_id FROM audit_unsealed u
                    WHERE u.tenant = audit_to_seal.tenant
                    ORDER BY u.event_id LIMIT "limit") u,
                LATERAL (SELECT * FROM audit_entry(audit_to_seal.tenant, u.event_id, NULL) OFFSET 0) e
            ORDER BY u.event_id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.audit_to_seal IS
    'The end of the chain, the key that must seal, and the oldest events that wait for it.';

CREATE FUNCTION comind_private.chain_lock(p_tenant text) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN hashtextextended('comind chain ' || p_tenant COLLATE "C", 0);

CREATE FUNCTION comind.seal_audit(tenant text, key_id text, head_position bigint, event_ids uuid[], macs text[])
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_is_current boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(chain_lock(tenant));
    v_is_current := key_id = comind.audit_key()
        AND head_position = (SELECT coalesce(max(s.position), 0) FROM audit_seals s WHERE s.tenant = seal_audit.tenant);
    IF v_is_current THEN
        INSERT INTO audit_seals (tenant, position, event_id, key_id, mac)
        SELECT tenant, head_position + e.place, e.id, key_id, decode(e.mac, 'hex')
        FROM unnest(event_ids, macs) WITH ORDINALITY e (id, mac, place);
        DELETE FROM audit_unsealed u
        WHERE u.tenant = seal_audit.tenant
            AND u.event_id = ANY (event_ids);
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN coalesce(v_is_current, false);
END
$$;
COMMENT ON FUNCTION comind.seal_audit IS
    'Appends seals that the holder of the key has computed. '
    'False, with no change, if the chain or the key has moved on meanwhile.';

CREATE FUNCTION comind.audit_outside_chain(tenant text) RETURNS TABLE (unsealed bigint, first_stray uuid)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT (SELECT count(*) FROM audit_unsealed u WHERE u.tenant = audit_outside_chain.tenant), (
        SELECT e.id FROM audit_events e WHERE e.tenant = audit_outside_chain.tenant
        EXCEPT SELECT s.event_id FROM audit_seals s WHERE s.tenant = audit_outside_chain.tenant
        EXCEPT SELECT u.event_id FROM audit_unsealed u WHERE u.tenant = audit_outside_chain.tenant
        ORDER BY 1 LIMIT 1);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.audit_outside_chain IS
    'How many events wait to be sealed, and the first that is neither sealed nor waiting, '
    'which only tampering leaves.';
