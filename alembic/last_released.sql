-- comind_app may call the functions of schema comind, and nothing else.
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA comind GRANT EXECUTE ON FUNCTIONS TO comind_app;
GRANT USAGE ON SCHEMA comind TO comind_app;

CREATE FUNCTION comind.schema_version() RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN (SELECT max(version_num) FROM alembic_version);
END
$$;
COMMENT ON FUNCTION comind.schema_version IS 'The revision that the database has been migrated to.';

-- Raise it only in a revision that removes or changes something that older clients use.
CREATE FUNCTION comind.minimum_client() RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT
RETURN '0001';
COMMENT ON FUNCTION comind.minimum_client IS 'A client that was made for an earlier revision than this must not use the database.';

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

-- Every index starts with the tenant. While the planner believes that a tenant has a row or two, all
-- of them look alike to it, and it keeps a plan that scans the whole tenant. These two prevent that.
CREATE PROCEDURE comind_private.guide_planner(p_table regclass)
LANGUAGE plpgsql AS $$
DECLARE
    v_column name;
BEGIN
    EXECUTE format('ALTER TABLE %s ALTER tenant SET (n_distinct = 1)', p_table);
    -- Samples of other columns would help no plan, and would keep users' text past its erasure.
    FOR v_column IN
        SELECT a.attname FROM pg_attribute a
        WHERE a.attrelid = p_table AND a.attlen < 0 AND a.attname NOT IN ('type', 'model')
            AND NOT EXISTS (SELECT FROM pg_index i WHERE i.indrelid = p_table AND a.attnum = ANY (i.indkey))
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', p_table, v_column);
    END LOOP;
END
$$;

-- A young table can grow a thousandfold before autovacuum first looks at it.
CREATE FUNCTION comind_private.analyse_young_tables() RETURNS void
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    c_young_pages constant integer := 200;
    v_table regclass;
BEGIN
    FOR v_table IN
        SELECT c.oid FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid
        WHERE p.polname = 'one_tenant' AND c.relnamespace = 'comind_private'::regnamespace AND c.relpages < c_young_pages
            AND pg_relation_size(p.polrelid) > 2 * c.relpages * current_setting('block_size')::bigint
    LOOP
        EXECUTE format('ANALYZE (SKIP_LOCKED) %s', v_table);
    END LOOP;
END
$$;

-- On one server it always is. citus/distribute.sql puts a real check in its place.
CREATE FUNCTION comind_private.is_tenant_here(p_tenant text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN true;

-- Every public function works between enter_tenant and leave_tenant. A local setting outlives the
-- function that set it, so the old value is put back; after an error the rollback does that.
CREATE FUNCTION comind_private.enter_tenant(p_tenant text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    v_outer text := coalesce(current_setting('comind.tenant', true), '');
    v_problem text := text_problem('tenant', p_tenant, 512);
BEGIN
    IF v_problem IS NOT NULL THEN
        PERFORM refuse(v_problem);
    ELSIF NOT is_tenant_here(p_tenant) THEN
        RAISE feature_not_supported USING MESSAGE = 'Citus did not send this call to the tenant''s worker: write '
            'SELECT ... FROM comind.f(...), with constants or parameters for arguments and no WHERE, join or subquery. '
            'After a migration, run `comind-pg citus distribute`';
    END IF;
    PERFORM set_config('comind.tenant', p_tenant, true);
    RETURN v_outer;
END
$$;

CREATE FUNCTION comind_private.leave_tenant(p_outer text) RETURNS text
LANGUAGE sql
RETURN set_config('comind.tenant', p_outer, true);

CREATE FUNCTION comind_private.tenant_lock(p_tenant text) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN hashtextextended('comind tenant ' || p_tenant COLLATE "C", 0);

-- Writers share this lock. A change to all of a tenant's memories takes it alone, and so misses none.
CREATE FUNCTION comind_private.lock_tenant(p_tenant text, p_alone boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_alone THEN
        PERFORM pg_advisory_xact_lock(tenant_lock(p_tenant));
    ELSE
        PERFORM pg_advisory_xact_lock_shared(tenant_lock(p_tenant));
    END IF;
END
$$;

-- Above read committed, a statement misses what others have committed since, and fails on rows that they changed.
CREATE FUNCTION comind_private.sees_latest_commits() RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('transaction_isolation') = 'read committed';

-- Call it once a table has its indexes.
CREATE PROCEDURE comind_private.isolate_by_tenant(p_table regclass)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', p_table);
    EXECUTE format(
        $policy$CREATE POLICY one_tenant ON %s TO comind_owner USING (tenant = current_setting('comind.tenant', true))$policy$,
        p_table);
    CALL guide_planner(p_table);
END
$$;

-- Ids sort by the time of writing, and by p_place within one call. Identity columns give no order on Citus.
CREATE FUNCTION comind_private.ordered_id(p_time timestamptz, p_place bigint DEFAULT 0) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_microseconds bigint := extract(epoch FROM p_time) * 1000000;
BEGIN
    RETURN lpad(to_hex(v_microseconds / 1000), 12, '0') || '7' || lpad(to_hex(v_microseconds % 1000), 3, '0')
        || '8' || lpad(to_hex(p_place), 4, '0') || right(gen_random_uuid()::text, 11);
END
$$;

CREATE FUNCTION comind_private.digest(VARIADIC p_parts text[]) RETURNS uuid
LANGUAGE sql STABLE
RETURN encode(substr(sha256(convert_to(to_jsonb(p_parts)::text, 'UTF8')), 1, 16), 'hex')::uuid;

-- The one table that workers read across tenants. `need` is a job's name, with the embedder that it needs.
-- The need `degraded` is no work, but a mark for the doctor.
-- A change only adds a row, so that writers never queue on one; the worker that surveys the tenant rewrites them.
CREATE TABLE comind_private.schedule (
    tenant text COLLATE "C" NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    need text COLLATE "C" NOT NULL,
    due_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX schedule_by_need ON comind_private.schedule (need, due_at) INCLUDE (tenant);
CALL comind_private.isolate_by_tenant('comind_private.schedule');
CREATE POLICY every_tenant ON comind_private.schedule FOR SELECT TO comind_owner USING (true);

-- Asks for a survey of the tenant's work, once in a transaction.
CREATE FUNCTION comind_private.wake(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_mark text := transaction_timestamp() || p_tenant;
BEGIN
    IF current_setting('comind.woken', true) IS DISTINCT FROM v_mark THEN
        INSERT INTO schedule (tenant, need, due_at) VALUES (p_tenant, 'survey', statement_timestamp());
        PERFORM set_config('comind.woken', v_mark, true);
    END IF;
END
$$;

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
        WHERE m.tenant = p_tenant AND m.context > v_next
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

-- The newest row is in force. Rows are only added, so that a tenant's first write, which may sit in
-- a long transaction of the caller's, holds up no other.
CREATE TABLE comind_private.tenant_settings (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    language text NOT NULL,
    model text COLLATE "C",
    dimensions integer,
    PRIMARY KEY (tenant, id),
    CHECK ((model IS NULL) = (dimensions IS NULL))
);
CALL comind_private.isolate_by_tenant('comind_private.tenant_settings');

-- All NULL for a tenant that has not written yet.
CREATE FUNCTION comind_private.settings_of(p_tenant text) RETURNS comind_private.tenant_settings
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_settings tenant_settings;
BEGIN
    SELECT * INTO v_settings FROM tenant_settings s WHERE s.tenant = p_tenant ORDER BY s.id DESC LIMIT 1;
    RETURN v_settings;
END
$$;

CREATE FUNCTION comind_private.record_settings(p_tenant text, p_language text, p_model text, p_dimensions integer)
RETURNS comind_private.tenant_settings
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings := (p_tenant, ordered_id(clock_timestamp()), p_language, p_model, p_dimensions);
BEGIN
    PERFORM refuse(choice_problem('language', p_language, array_agg(c.cfgname::text ORDER BY c.cfgname)))
    FROM pg_ts_config c
    WHERE c.cfgnamespace = 'pg_catalog'::regnamespace;
    INSERT INTO tenant_settings SELECT v_settings.*;
    PERFORM audit(p_tenant, 'configure', v_settings.id,
        jsonb_build_object('language', p_language, 'model', p_model, 'dimensions', p_dimensions));
    RETURN v_settings;
END
$$;

-- Call before any write. The first one settles the tenant's language.
CREATE FUNCTION comind_private.begin_write(p_tenant text, p_language text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_tenant(p_tenant);
    IF (settings_of(p_tenant)).id IS NULL THEN
        PERFORM record_settings(p_tenant, coalesce(p_language, 'english'), NULL, NULL);
    END IF;
END
$$;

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
    -- Text, since the commitment is to these very bytes.
    payload text,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX audit_events_by_subject ON comind_private.audit_events (tenant, subject);
CREATE INDEX audit_events_by_rare_action ON comind_private.audit_events (tenant, action, at) WHERE action IN ('forget', 'consolidate');
CALL comind_private.isolate_by_tenant('comind_private.audit_events');
REVOKE UPDATE, DELETE, TRUNCATE ON comind_private.audit_events FROM comind_owner;
GRANT UPDATE (salt, payload) ON comind_private.audit_events TO comind_owner;

-- Events commit out of order, so a watermark would skip some.
CREATE TABLE comind_private.audit_unsealed (
    tenant text COLLATE "C" NOT NULL,
    event_id uuid NOT NULL,
    PRIMARY KEY (tenant, event_id)
);
CALL comind_private.isolate_by_tenant('comind_private.audit_unsealed');

-- One event for each subject, in the transaction of the change. It takes no lock: sealing comes later.
CREATE FUNCTION comind_private.audit_each(p_tenant text, p_action text, p_subjects uuid[], p_payloads jsonb[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH stamped AS MATERIALIZED (
        SELECT e.subject, e.payload::text, e.place, clock_timestamp() AS at,
            CASE WHEN e.payload IS NOT NULL THEN gen_random_uuid() END AS salt
        FROM unnest(p_subjects, p_payloads) WITH ORDINALITY e (subject, payload, place)
    ),
    recorded AS (
        INSERT INTO audit_events (tenant, id, subject, at, actor, action, commitment, salt, payload)
        SELECT p_tenant, ordered_id(s.at, s.place % 65536), s.subject, s.at, session_user, p_action,
            sha256(convert_to(s.salt || s.payload, 'UTF8')), s.salt, s.payload
        FROM stamped s
        RETURNING id
    )
    INSERT INTO audit_unsealed (tenant, event_id) SELECT p_tenant, r.id FROM recorded r;
    PERFORM wake(p_tenant);
END
$$;

-- A payload may hold users' text only under the subject whose erasure must remove that text.
CREATE FUNCTION comind_private.audit(p_tenant text, p_action text, p_subject uuid, p_payload jsonb DEFAULT NULL) RETURNS void
LANGUAGE sql AS $$
    SELECT audit_each(p_tenant, p_action, ARRAY[coalesce(p_subject, gen_random_uuid())], ARRAY[p_payload])
$$;

-- The 'erase' event is what tells a verifier that the missing payloads went by right.
CREATE FUNCTION comind_private.audit_erasure(p_tenant text, p_subjects uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE audit_events e SET salt = NULL, payload = NULL
    WHERE e.tenant = p_tenant AND e.subject = ANY (p_subjects) AND e.payload IS NOT NULL;
    PERFORM audit_each(p_tenant, 'erase', p_subjects, NULL);
END
$$;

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
    PERFORM refuse(text_problem('key_id', key_id, 64)), pg_advisory_xact_lock(hashtextextended('comind audit key', 0));
    IF comind.audit_key() IS NOT DISTINCT FROM replaces THEN
        PERFORM refuse('that key has been used before') FROM audit_keys k WHERE k.key_id = register_audit_key.key_id;
        INSERT INTO audit_keys
        SELECT coalesce(max(k.generation), 0) + 1, register_audit_key.key_id, clock_timestamp(), session_user FROM audit_keys k;
    END IF;
    RETURN comind.audit_key();
END
$$;
COMMENT ON FUNCTION comind.register_audit_key IS 'Makes a fingerprint the sealing key''s, if `replaces` is the present one. Returns the one that seals afterwards.';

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
COMMENT ON TYPE comind.audit_entry IS 'An audit event. Until it is sealed it has no position, key_id or mac; if its event was removed, it has only those and its id.';

CREATE FUNCTION comind_private.audit_entry(p_tenant text, p_event_id uuid, s comind_private.audit_seals)
RETURNS SETOF comind.audit_entry
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT s.position, p_event_id, e.at, e.actor, e.action, e.subject, e.payload, e.salt, encode(e.commitment, 'hex'),
        CASE WHEN e.commitment IS NOT NULL AND e.payload IS NULL
            THEN EXISTS (SELECT FROM audit_events x WHERE x.tenant = p_tenant AND x.subject = e.subject AND x.action = 'erase' OFFSET 0)
            ELSE false END,
        s.key_id, encode(s.mac, 'hex')
    FROM (SELECT) one LEFT JOIN audit_events e ON e.tenant = p_tenant AND e.id = p_event_id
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
    FROM (SELECT ROW(s.*)::audit_seals AS s FROM audit_seals s WHERE s.tenant = audit_log.tenant AND s.position > after ORDER BY s.position LIMIT "limit") page,
        LATERAL (SELECT * FROM audit_entry(audit_log.tenant, (page.s).event_id, page.s) OFFSET 0) e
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
    v_head audit_seals := (SELECT s FROM audit_seals s WHERE s.tenant = audit_to_seal.tenant ORDER BY s.position DESC LIMIT 1);
BEGIN
    RETURN QUERY
    SELECT comind.audit_key(), coalesce(v_head.position, 0), coalesce(encode(v_head.mac, 'hex'), ''), ARRAY(
        SELECT e::comind.audit_entry
        FROM (SELECT u.event_id FROM audit_unsealed u WHERE u.tenant = audit_to_seal.tenant ORDER BY u.event_id LIMIT "limit") u,
            LATERAL (SELECT * FROM audit_entry(audit_to_seal.tenant, u.event_id, NULL) OFFSET 0) e
        ORDER BY u.event_id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.audit_to_seal IS 'The end of the chain, the key that must seal, and the oldest events that wait for it.';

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
        INSERT INTO audit_seals
        SELECT tenant, head_position + e.place, e.id, key_id, decode(e.mac, 'hex')
        FROM unnest(event_ids, macs) WITH ORDINALITY e (id, mac, place);
        DELETE FROM audit_unsealed u WHERE u.tenant = seal_audit.tenant AND u.event_id = ANY (event_ids);
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN coalesce(v_is_current, false);
END
$$;
COMMENT ON FUNCTION comind.seal_audit IS 'Appends seals that the holder of the key has computed. False, with no change, if the chain or the key has moved on meanwhile.';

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
COMMENT ON FUNCTION comind.audit_outside_chain IS 'How many events wait to be sealed, and the first that is neither sealed nor waiting, which only tampering leaves.';

-- Lower-casing must know Unicode even in a database whose own locale is C.
DO $$
BEGIN
    EXECUTE format('CREATE COLLATION comind_private.unicode_case FROM pg_catalog.%I', (
        SELECT c.collname FROM pg_collation c
        WHERE c.collname IN ('pg_c_utf8', 'und-x-icu', 'C.utf8', 'C') AND c.collnamespace = 'pg_catalog'::regnamespace
        ORDER BY array_position(ARRAY['pg_c_utf8', 'und-x-icu', 'C.utf8', 'C'], c.collname::text) LIMIT 1));
END
$$;

-- Lower case, with no accents. Marks are kept where they make another letter, as in Cyrillic or Hindi.
CREATE FUNCTION comind_private.fold(p_text text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_text text COLLATE "C";
BEGIN
    IF octet_length(p_text) = length(p_text) THEN
        RETURN lower(p_text COLLATE "C");
    END IF;
    v_text := lower(normalize(p_text, NFKD) COLLATE unicode_case);
    v_text := regexp_replace(v_text, '([a-z\u00e6\u00f8\u03b1-\u03c9])[\u0300-\u036f]+', '\1', 'g');
    -- Soft hyphens, and the optional vowel points of Hebrew and Arabic.
    v_text := regexp_replace(v_text, '[\u00ad\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]', '', 'g');
    v_text := replace(replace(replace(replace(v_text, 'ß', 'ss'), 'æ', 'ae'), 'œ', 'oe'), 'þ', 'th');
    RETURN normalize(translate(v_text, 'øłđðħıς', 'olddhiσ'), NFC);
END
$$;

-- As ranges of a regular expression: Thai, Lao, Burmese, Khmer, kana, Han and Hangul.
CREATE FUNCTION comind_private.unspaced_scripts() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff';

-- What parts words, besides a space. Left in, these would have PostgreSQL's parser drop what looks like
-- a tag, and keep a path or an address in one piece.
CREATE FUNCTION comind_private.separators() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '\u0001-\u001f\u0021-\u002f\u003a-\u0060\u007b-\u00bf\u00d7\u00f7\u060c\u061b\u061f\u0964\u0965\u2000-\u2bff'
    || '\u3000-\u303f\u30fb\ufe00-\ufe6f\ufeff\ufff0-\uffff\U0001f000-\U0001faff' || unspaced_scripts();

-- Only the words, with a space between them.
CREATE FUNCTION comind_private.bare_words(p_folded text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN btrim(regexp_replace(p_folded COLLATE "C", '[ ' || separators() || ']+', ' ', 'g'));

-- What the stemmer would lose. Few texts have any, and to test for them costs less than to start a query.
CREATE FUNCTION comind_private.exact_spellings(p_text text, p_folded text, p_language regconfig) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Whole, beside their parts: err_4417, node.js, c++, .net
    c_symbolic constant text := '[a-z0-9]+(?:[._@/:&+-][a-z0-9]+)+[+#]*|[a-z0-9]+[+#]+|[ (][.#@$][a-z0-9]+';
    -- Stop words that are written as names: Will, IT, The Who. Looking behind is slow, so it waits for a capital.
    c_name constant text := ' [A-Z](?<=[a-z,] .)[A-Za-z]{1,5}\M|^[A-Z][A-Za-z]{1,5}:';
    v_text text COLLATE "C" := p_text;
    v_folded text COLLATE "C" := ' ' || p_folded;
    v_spellings text[] := '{}';
BEGIN
    IF v_folded ~ c_symbolic THEN
        v_spellings := ARRAY(SELECT ltrim(symbolic[1], ' (') FROM regexp_matches(v_folded, c_symbolic, 'g') symbolic);
    END IF;
    IF v_text ~ c_name THEN
        v_spellings := v_spellings || ARRAY(
            SELECT lower(btrim(name[1], ' :')) FROM regexp_matches(v_text, c_name, 'g') name
            WHERE length(to_tsvector(p_language, name[1])) = 0);
    END IF;
    -- Each character and each pair, for emoji and for scripts that do not space their words.
    IF octet_length(v_text) > length(v_text) THEN
        v_spellings := v_spellings || ARRAY(
            SELECT substr(run[1], start, width)
            FROM regexp_matches(v_folded, '[' || unspaced_scripts() || ']+|[\u2600-\u27bf\U0001f300-\U0001faff]', 'g') run,
                generate_series(1, 2) width,
                generate_series(1, length(run[1]) - width + 1) start);
    END IF;
    RETURN v_spellings;
END
$$;

-- What a text is found by. Documents and queries both come through here.
-- A term is a 32-bit hash, which keeps the postings small.
CREATE FUNCTION comind_private.terms(p_text text, p_language regconfig)
RETURNS TABLE (term integer, occurrences integer)
LANGUAGE sql STABLE ROWS 20 AS $$
    SELECT hashtext(s.spelling COLLATE "C"), sum(s.occurrences)::integer
    FROM (
        -- Each match costs time, so this leaves alone the spaces that bare_words replaces.
        SELECT l.lexeme, cardinality(l.positions)
        FROM unnest(to_tsvector(p_language, regexp_replace(fold(p_text) COLLATE "C", '[' || separators() || ']+', ' ', 'g'))) l
        UNION ALL
        SELECT unnest(exact_spellings(p_text, fold(p_text), p_language)), 1
    ) s (spelling, occurrences)
    GROUP BY 1
$$;

-- Where each passage of a text ends, in bytes. Words and vectors both index passages.
-- Bytes track tokens well across scripts: 750 are about 170 tokens of English, or 250 of Chinese.
CREATE FUNCTION comind_private.passage_ends(p_text text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_most_bytes constant integer := 750;
    -- A heading is shorter than this, and so stays with its paragraph.
    c_least_characters constant integer := 80;
    v_bytes bytea;
    v_ends integer[];
    v_start integer := 0;
    v_end integer;
    v_window text COLLATE "C";
    v_tail text COLLATE "C";
BEGIN
    IF octet_length(p_text) <= c_most_bytes THEN
        RETURN ARRAY[octet_length(p_text)];
    END IF;
    v_bytes := convert_to(p_text, 'UTF8');
    WHILE v_start < length(v_bytes) LOOP
        v_end := least(v_start + c_most_bytes, length(v_bytes));
        WHILE v_end < length(v_bytes) AND get_byte(v_bytes, v_end) & 192 = 128 LOOP  -- inside a character
            v_end := v_end - 1;
        END LOOP;
        v_window := convert_from(substr(v_bytes, v_start + 1, v_end - v_start), 'UTF8');
        v_tail := substr(v_window, c_least_characters + 1);
        -- The first end of a paragraph, else the last end of a sentence, else the last space.
        v_start := v_start + octet_length(left(v_window, c_least_characters) || coalesce(
            regexp_substr(v_tail, '^.*?\n[ \t\r]*\n(?!\s*$)'),
            CASE WHEN v_end = length(v_bytes) THEN v_tail END,
            regexp_substr(v_tail, '^.*(?:[.!?]\s|[\n。！？])'),
            regexp_substr(v_tail, '^.*\s'),
            v_tail));
        v_ends := v_ends || v_start;
    END LOOP;
    RETURN v_ends;
END
$$;

-- Each passage of a text, after its label if it has one.
CREATE FUNCTION comind_private.passages(p_text text, p_ends integer[], p_label text DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_prefix text := coalesce(p_label || ': ', '');
    v_bytes bytea;
    v_passages text[];
    v_start integer := 0;
    v_end integer;
BEGIN
    IF cardinality(p_ends) = 1 THEN
        RETURN ARRAY[v_prefix || p_text];
    END IF;
    v_bytes := convert_to(p_text, 'UTF8');
    FOREACH v_end IN ARRAY p_ends LOOP
        v_passages := v_passages || (v_prefix || convert_from(substr(v_bytes, v_start + 1, v_end - v_start), 'UTF8'));
        v_start := v_end;
    END LOOP;
    RETURN v_passages;
END
$$;

CREATE FUNCTION comind_private.period(p_start timestamp, p_length interval) RETURNS tstzmultirange
LANGUAGE sql IMMUTABLE
RETURN tstzmultirange(tstzrange(p_start AT TIME ZONE 'UTC', (p_start + p_length) AT TIME ZONE 'UTC'));

-- A day, a month or a year, by how much is given. With no year, that day or month in the years around p_now.
CREATE FUNCTION comind_private.calendar_period(p_year integer, p_month integer, p_day integer, p_now timestamptz)
RETURNS tstzmultirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_years_back constant integer := 5;
    v_this_year integer := extract(year FROM p_now AT TIME ZONE 'UTC');
BEGIN
    RETURN (
        SELECT coalesce(range_agg(period(spelled::timestamp, CASE
            WHEN p_month IS NULL THEN interval '1 year' WHEN p_day IS NULL THEN '1 month' ELSE '1 day' END)), '{}')
        FROM generate_series(coalesce(p_year, v_this_year - c_years_back), coalesce(p_year, v_this_year)) year,
            format('%s-%s-%s', lpad(year::text, 4, '0'), coalesce(p_month, 1), coalesce(p_day, 1)) spelled
        WHERE pg_input_is_valid(spelled, 'timestamp'));
END
$$;

-- The times that a query names, in UTC: ISO dates, years, and English months and relative days.
CREATE FUNCTION comind_private.named_dates(p_query text, p_now timestamptz) RETURNS tstzmultirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_months constant text[] := '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}';
    c_month constant text := '(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?'
        '|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)';
    c_day constant text := '(\d\d?)(?:st|nd|rd|th)?';
    c_year constant text := '((?:19|20)\d\d)';
    c_iso constant text := '\m' || c_year || '[-/](\d\d?)(?:[-/](\d\d?))?(?!\d)';
    c_spelled constant text := '(?:\m(in|of|during|since|last|early|late|mid) )?(?:\m' || c_day || ' (?:of )?)?\m'
        || c_month || '\M\.?,?(?: ' || c_day || '\M,?)?(?: ?' || c_year || '\M)?';
    -- Without such a word, 2024 is as likely a port or a room.
    c_year_alone constant text := '\m(?:in|of|during|since|from|year|early|late|mid|spring|summer|autumn|fall|winter) '
        || c_year || '(?![-\w])';
    c_read_characters constant integer := 2000;
    v_query text COLLATE "C" := lower(left(p_query, c_read_characters) COLLATE "C");
    v_today timestamp := date_trunc('day', p_now AT TIME ZONE 'UTC');
    v_dates tstzmultirange := '{}';
    v_part text[];
BEGIN
    IF v_query ~ ('\d{4}|\m' || c_month || '\M') THEN
        FOR v_part IN SELECT regexp_matches(v_query, c_iso, 'g') LOOP
            v_dates := v_dates + calendar_period(v_part[1]::integer, v_part[2]::integer, v_part[3]::integer, p_now);
        END LOOP;
        FOR v_part IN SELECT regexp_matches(v_query, c_spelled, 'g') LOOP
            -- Alone, "may" or "April" is as likely a verb or a person.
            CONTINUE WHEN num_nonnulls(v_part[1], v_part[2], v_part[4], v_part[5]) = 0;
            v_dates := v_dates + calendar_period(
                v_part[5]::integer, array_position(c_months, left(v_part[3], 3)),
                coalesce(v_part[2], v_part[4])::integer, p_now);
        END LOOP;
        IF isempty(v_dates) THEN
            FOR v_part IN SELECT regexp_matches(v_query, c_year_alone, 'g') LOOP
                v_dates := v_dates + calendar_period(v_part[1]::integer, NULL, NULL, p_now);
            END LOOP;
        END IF;
    END IF;
    -- Beside a date, "last week" counts from that date and not from now.
    IF isempty(v_dates) THEN
        FOR v_part IN SELECT regexp_matches(v_query, '\m(?:(today|yesterday)|(this|last) (week|month|year))\M', 'g') LOOP
            v_dates := v_dates + period(
                date_trunc(unit, v_today)
                    - ('1 ' || unit)::interval * (coalesce(v_part[1], v_part[2]) IN ('yesterday', 'last'))::integer,
                ('1 ' || unit)::interval)
            FROM coalesce(v_part[3], 'day') unit;
        END LOOP;
    END IF;
    RETURN v_dates;
END
$$;

-- 1 within the dates, and from 0.8 down to 0 over the days after: people tell of things once they have happened.
CREATE FUNCTION comind_private.nearness_to_dates(p_at timestamptz, p_dates tstzmultirange, p_days_after float8)
RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN p_at <@ p_dates THEN 1 ELSE 0.8 * greatest(
        0, 1 - date_part('epoch', p_at - upper(p_dates * tstzmultirange(tstzrange(NULL, p_at)))) / 86400 / p_days_after
    ) END;
END
$$;

-- Rough signs in English wording. In other languages they are absent, and so neither help nor harm.
CREATE FUNCTION comind_private.is_first_person(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_text COLLATE "C" ~* '\m(i|me|my|we|our)\M';

-- A capital inside a sentence.
CREATE FUNCTION comind_private.name_pattern() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '[a-z] ([A-Z][a-z]+)';

CREATE FUNCTION comind_private.has_other_name(p_text text, p_known text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM regexp_matches(p_text COLLATE "C", name_pattern(), 'g') name WHERE strpos(p_known COLLATE "C", name[1]) = 0);
END
$$;

-- Five bits: it ends by asking; it speaks only of the listener; it holds a name; it tells a time; it only asks.
CREATE FUNCTION comind_private.wording_of(p_content text, p_is_spoken boolean) RETURNS smallint
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_time constant text := '\m(yesterday|today|tonight|tomorrow|ago|recently|days|weeks|months|years|(19|20)\d\d'
        '|(mon|tues|wednes|thurs|fri|satur|sun)day'
        '|(last|next|this|past) (night|week|weekend|month|year|summer|winter|spring|autumn|fall|morning))\M';
    c_bare_question constant text := '^\s*(who|whose|what|when|where|which|why|how|do|does|did|is|are|was|were)\M[^.!,;:\n]*\?\s*$';
    v_start text COLLATE "C" := left(p_content, 1000);
BEGIN
    RETURN (right(rtrim(v_start, E' \t\r\n'), 1) = '?')::integer
        + 2 * (p_is_spoken AND v_start ~* '\myour?\M' AND NOT is_first_person(v_start))::integer
        + 4 * (p_is_spoken AND v_start ~ name_pattern())::integer
        + 8 * (v_start ~* c_time)::integer
        + 16 * (v_start ~* c_bare_question)::integer;
END
$$;

CREATE FUNCTION comind_private.ends_by_asking(p_wording smallint) RETURNS integer LANGUAGE sql IMMUTABLE RETURN p_wording & 1;
CREATE FUNCTION comind_private.is_about_listener(p_wording smallint) RETURNS integer LANGUAGE sql IMMUTABLE RETURN p_wording >> 1 & 1;
CREATE FUNCTION comind_private.holds_name(p_wording smallint) RETURNS integer LANGUAGE sql IMMUTABLE RETURN p_wording >> 2 & 1;
CREATE FUNCTION comind_private.tells_time(p_wording smallint) RETURNS integer LANGUAGE sql IMMUTABLE RETURN p_wording >> 3 & 1;
CREATE FUNCTION comind_private.only_asks(p_wording smallint) RETURNS integer LANGUAGE sql IMMUTABLE RETURN p_wording >> 4 & 1;

-- Enough for a model's conclusion to replace a stored one.
CREATE FUNCTION comind_private.surely_tells_of_change(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_text COLLATE "C" ~* '\m(moved|relocated|switched|changed|left|joined|quit|instead|no longer)\M';

-- Enough to sway a ranking.
CREATE FUNCTION comind_private.tells_of_change(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN surely_tells_of_change(p_text) OR p_text COLLATE "C" ~* ('\m(now|nowadays|these days|any ?more|as of|since|new|actually'
    '|changing|switching|moving|migrated|transferred|replac(ed|es|ing)|swapped|traded'
    '|(up|down)graded|updated|revised|adjusted|renamed|rescheduled|reassigned|postponed|pushed|extended'
    '|raised|lowered|increased|reduced|bumped|start(ed|ing)|began|became|stopped|dropped'
    '|cancell?ed|gave up|(took|taken) (up|over)|bought|sold|signed)\M');

-- "sister", if the text begins "My sister".
CREATE FUNCTION comind_private.relative_spoken_of(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN substring(lower(p_text COLLATE "C") FROM '^\W*(?:my|our) (?:\w+ )?(sister|brother|mother|father|mum|mom|dad|parents|son|daughter'
    '|wife|husband|partner|aunt|uncle|cousin|grand\w+|\w*friend|colleague|coworker|neighbou?r)\M');

-- Whether a query asks about the present, the past, what came `before` the present, or `when` something happened.
CREATE FUNCTION comind_private.time_asked_about(p_query text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_query text COLLATE "C" := lower(left(p_query, 1000) COLLATE "C");
    v_is_past boolean := v_query ~ '\m(did|was|were|had)\M';
BEGIN
    RETURN CASE
        WHEN v_is_past AND v_query ~ '^\W*when\M|\m(what|which) (year|month|day|date|time)\M|\mhow long\M' THEN 'when'
        WHEN v_query ~ '\m(previous(ly)?|former(ly)?|original(ly)?|initial(ly)?|used to|at first|in the past)\M'
            OR v_is_past AND v_query ~ '\m(before|earlier|prior|use to|old)\M' THEN 'before'
        WHEN v_is_past THEN 'past'
        ELSE 'present' END;
END
$$;

CREATE FUNCTION comind_private.artifact_types() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{FACT,DECISION,CONSTRAINT,QUESTION,TASK,INSIGHT,SUMMARY,PROCEDURE}'::text[];

CREATE FUNCTION comind_private.tiers() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{hot,warm,cold,canonical,ephemeral}'::text[];

-- Observations and conclusions share one table, and so one index and one ranking.
CREATE TABLE comind_private.memories (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    -- Half the size of the id, for the search index, which names a memory many times.
    key bigint GENERATED ALWAYS AS IDENTITY,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C",
    at timestamptz NOT NULL,
    importance float8 NOT NULL,
    confidence float8 NOT NULL,
    -- Seconds east of UTC, as `at` was written: what "today" meant to the speaker.
    utc_offset integer NOT NULL,
    shelf integer NOT NULL,
    -- Terms in the whole memory, counting repeats.
    length integer NOT NULL,
    -- See wording_of.
    wording smallint NOT NULL,
    type text COLLATE "C" NOT NULL,
    tier text COLLATE "C" NOT NULL,
    stale boolean NOT NULL,
    retracted boolean NOT NULL,
    -- Canonical by consolidation, and not by the owner's word.
    is_promoted boolean NOT NULL,
    scratch text COLLATE "C",
    expires_at timestamptz,
    last_stated_at timestamptz,
    speaker_terms integer[] NOT NULL,
    title text,
    fact_key text COLLATE "C",
    -- A digest of what a conclusion says, to know it when it is said again.
    claim uuid,
    -- One of a conclusion's sources: the constraints on it are what refuse a conclusion with none.
    first_source uuid,
    valid_until timestamptz,
    superseded_at timestamptz,
    closed_at timestamptz,
    -- Disuse counts from here or from the last use, never from `at`.
    touched_at timestamptz NOT NULL,
    speaker text,
    role text,
    attribution text NOT NULL,
    tags text[] NOT NULL,
    metadata jsonb NOT NULL,
    source_type text,
    source_id text,
    source_uri text,
    source_scope text,
    -- A digest of what makes two writes the same memory.
    source_key uuid,
    version integer NOT NULL,
    recorded_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    -- When its content last changed.
    edited_at timestamptz,
    content text NOT NULL,
    passage_ends integer[] NOT NULL,
    -- Finds the memory's postings again, whatever has become of the stemmer since.
    terms integer[] NOT NULL,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, key),
    FOREIGN KEY (tenant, first_source) REFERENCES comind_private.memories (tenant, id) DEFERRABLE,
    CONSTRAINT a_conclusion_has_a_source CHECK ((type = 'OBSERVATION') = (first_source IS NULL) AND first_source <> id),
    CONSTRAINT ephemeral_is_scratch CHECK ((tier = 'ephemeral') = (scratch IS NOT NULL) AND (scratch IS NULL) = (expires_at IS NULL))
);
CREATE UNIQUE INDEX one_live_fact_per_key ON comind_private.memories (tenant, context, fact_key, scratch) NULLS NOT DISTINCT
WHERE fact_key IS NOT NULL AND valid_until IS NULL;
CREATE INDEX memories_by_fact_key ON comind_private.memories (tenant, context, fact_key, at) WHERE fact_key IS NOT NULL;
CREATE INDEX memories_by_claim ON comind_private.memories (tenant, claim, context) WHERE claim IS NOT NULL;
CREATE INDEX memories_by_first_source ON comind_private.memories (tenant, first_source) WHERE first_source IS NOT NULL;
CREATE INDEX memories_by_disuse ON comind_private.memories (tenant, touched_at)
WHERE tier = 'warm' AND NOT (valid_until IS NULL AND closed_at IS NULL AND (type IN ('CONSTRAINT', 'TASK') OR fact_key IS NOT NULL));
CREATE INDEX canonical_procedures ON comind_private.memories (tenant) WHERE tier = 'canonical' AND type = 'PROCEDURE';
CREATE INDEX memories_by_expiry ON comind_private.memories (tenant, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX memories_by_tier ON comind_private.memories (tenant, context, tier) WHERE tier IN ('hot', 'cold');
CREATE UNIQUE INDEX memories_by_source ON comind_private.memories (tenant, source_key) WHERE source_key IS NOT NULL;
CREATE INDEX memories_by_time ON comind_private.memories (tenant, context, at, id);
CREATE INDEX memories_by_thread ON comind_private.memories (tenant, context, thread, at, id) WHERE thread IS NOT NULL;
-- Tells the planner how few memories have been corrected.
CREATE STATISTICS comind_private.corrections ON (greatest(superseded_at, edited_at)) FROM comind_private.memories;
CALL comind_private.isolate_by_tenant('comind_private.memories');

-- What a memory was before each edit.
CREATE TABLE comind_private.memory_versions (
    tenant text COLLATE "C" NOT NULL,
    memory_id uuid NOT NULL,
    version integer NOT NULL,
    fields jsonb NOT NULL,
    PRIMARY KEY (tenant, memory_id, version),
    FOREIGN KEY (tenant, memory_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.memory_versions');

-- One row for each term of each passage. The key covers all that BM25 reads. There is no foreign key,
-- which would need a second index as large: unindex_words removes the rows.
CREATE TABLE comind_private.postings (
    tenant text COLLATE "C" NOT NULL,
    term integer NOT NULL,
    shelf integer NOT NULL,
    memory_key bigint NOT NULL,
    passage integer NOT NULL,
    -- 0 for a term that only names the speaker.
    occurrences smallint NOT NULL,
    passage_length smallint NOT NULL,
    PRIMARY KEY (tenant, term, shelf, memory_key, passage) INCLUDE (occurrences, passage_length)
);
CALL comind_private.isolate_by_tenant('comind_private.postings');

-- A tenant's totals are the sum of its rows. Writers add rows, so none waits for a counter.
CREATE TABLE comind_private.corpus_counts (
    tenant text COLLATE "C" NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    memories bigint NOT NULL,
    passages bigint NOT NULL,
    terms bigint NOT NULL,
    PRIMARY KEY (tenant, id)
);
CALL comind_private.isolate_by_tenant('comind_private.corpus_counts');

CREATE TABLE comind_private.vectors (
    tenant text COLLATE "C" NOT NULL,
    memory_key bigint NOT NULL,
    passage integer NOT NULL,
    shelf integer NOT NULL,
    dimensions smallint NOT NULL,
    -- Which HNSW graph holds the vector. NULL, while the tenant is small, is none.
    graph smallint,
    model text COLLATE "C" NOT NULL,
    embedding halfvec STORAGE MAIN NOT NULL,
    PRIMARY KEY (tenant, memory_key, model, dimensions, passage),
    FOREIGN KEY (tenant, memory_key) REFERENCES comind_private.memories (tenant, key) ON DELETE CASCADE
);
CREATE INDEX vectors_by_shelf ON comind_private.vectors (tenant, shelf, graph);
CREATE INDEX vectors_outside_graph ON comind_private.vectors (tenant, shelf) WHERE graph IS NULL;
CALL comind_private.isolate_by_tenant('comind_private.vectors');

-- HNSW needs a fixed size. Zeros leave a cosine as it is, so a few graphs serve every model, and a
-- new model needs no new index.
CREATE FUNCTION comind_private.graph_sizes() RETURNS integer[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY[384, 768, 1024, 1536, 3072];

CREATE FUNCTION comind_private.graph_for(p_dimensions integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN (SELECT min(size) FROM unnest(graph_sizes()) size WHERE size >= p_dimensions);

CREATE FUNCTION comind_private.padded(p_vector halfvec, p_size integer) RETURNS halfvec
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN vector_dims(p_vector) >= p_size THEN p_vector
    ELSE p_vector || array_fill(0, ARRAY[p_size - vector_dims(p_vector)])::halfvec END;

DO $$
DECLARE
    v_size integer;
BEGIN
    FOREACH v_size IN ARRAY graph_sizes() LOOP
        EXECUTE format(
            'CREATE INDEX vectors_graph_%1$s ON comind_private.vectors'
            ' USING hnsw ((padded(embedding, %1$s)::halfvec(%1$s)) halfvec_cosine_ops) WHERE graph = %1$s', v_size);
    END LOOP;
END
$$;

-- Memories that have no vectors yet from the tenant's model.
CREATE TABLE comind_private.unembedded (
    tenant text COLLATE "C" NOT NULL,
    memory_key bigint NOT NULL,
    PRIMARY KEY (tenant, memory_key),
    FOREIGN KEY (tenant, memory_key) REFERENCES comind_private.memories (tenant, key) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.unembedded');

-- A change of model that is under way. `swept_through` is the last id that has been looked at, and NULL once all have.
CREATE TABLE comind_private.reembeddings (
    tenant text COLLATE "C" PRIMARY KEY,
    model text COLLATE "C" NOT NULL,
    dimensions integer NOT NULL,
    swept_through uuid
);
CALL comind_private.isolate_by_tenant('comind_private.reembeddings');

-- The memories and cues that lack vectors from that model. With this line the switch need scan nothing.
CREATE TABLE comind_private.to_reembed (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    -- Written since the change began. The switch does not wait for these, or steady writes would put it off for ever.
    is_late boolean NOT NULL,
    PRIMARY KEY (tenant, id)
);
CALL comind_private.isolate_by_tenant('comind_private.to_reembed');

-- Call when texts are new or have changed.
CREATE FUNCTION comind_private.queue_for_next_model(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM reembeddings r WHERE r.tenant = p_tenant) THEN
        INSERT INTO to_reembed SELECT p_tenant, unnest(p_ids), true
        ON CONFLICT ON CONSTRAINT to_reembed_pkey DO UPDATE SET is_late = true;
    END IF;
END
$$;

CREATE FUNCTION comind_private.end_reembedding(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM reembeddings r WHERE r.tenant = p_tenant;
    DELETE FROM to_reembed q WHERE q.tenant = p_tenant;
END
$$;

-- Read as "from_id <relation> to_id".
CREATE TABLE comind_private.edges (
    tenant text COLLATE "C" NOT NULL,
    from_id uuid NOT NULL,
    relation text COLLATE "C" NOT NULL,
    to_id uuid NOT NULL,
    weight float8 NOT NULL,
    attribution text NOT NULL,
    rationale text,
    quote text,
    -- The event times at which this source was cited, so that a merged fact can be split again.
    stated_at timestamptz[] NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, from_id, relation, to_id),
    FOREIGN KEY (tenant, from_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE,
    FOREIGN KEY (tenant, to_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE,
    CHECK (from_id <> to_id)
);
CREATE INDEX edges_by_target ON comind_private.edges (tenant, to_id, relation) INCLUDE (from_id);
CALL comind_private.isolate_by_tenant('comind_private.edges');

-- Conclusions that an erasure took, and that their other sources may still bear. No text is kept.
CREATE TABLE comind_private.rederivations (
    tenant text COLLATE "C" NOT NULL,
    erased_id uuid NOT NULL,
    source_id uuid NOT NULL,
    type text NOT NULL,
    PRIMARY KEY (tenant, erased_id, source_id),
    FOREIGN KEY (tenant, source_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE
);
CREATE INDEX rederivations_by_source ON comind_private.rederivations (tenant, source_id);
CALL comind_private.isolate_by_tenant('comind_private.rederivations');

-- Each change adds a version; the highest is in force.
CREATE TABLE comind_private.identities (
    tenant text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    id uuid NOT NULL,
    fields jsonb NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, context, version)
);
CALL comind_private.isolate_by_tenant('comind_private.identities');

CREATE TABLE comind_private.goals (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    text text NOT NULL,
    weight float8 NOT NULL,
    status text NOT NULL,
    parent uuid,
    recorded_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, parent) REFERENCES comind_private.goals (tenant, id) DEFERRABLE
);
CREATE INDEX goals_by_context ON comind_private.goals (tenant, context, status);
CALL comind_private.isolate_by_tenant('comind_private.goals');

CREATE TABLE comind_private.goal_links (
    tenant text COLLATE "C" NOT NULL,
    memory_id uuid NOT NULL,
    goal_id uuid NOT NULL,
    strength float8 NOT NULL,
    rationale text,
    PRIMARY KEY (tenant, memory_id, goal_id),
    FOREIGN KEY (tenant, memory_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE,
    FOREIGN KEY (tenant, goal_id) REFERENCES comind_private.goals (tenant, id) ON DELETE CASCADE
);
CREATE INDEX goal_links_by_goal ON comind_private.goal_links (tenant, goal_id, memory_id);
CALL comind_private.isolate_by_tenant('comind_private.goal_links');

-- Each text that steers recall, ready to be compared. A goal's cue has the goal's id.
CREATE TABLE comind_private.cues (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    text text NOT NULL,
    terms integer[] NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX cues_by_context ON comind_private.cues (tenant, context, kind);
CALL comind_private.isolate_by_tenant('comind_private.cues');

CREATE TABLE comind_private.cue_vectors (
    tenant text COLLATE "C" NOT NULL,
    cue_id uuid NOT NULL,
    model text COLLATE "C" NOT NULL,
    dimensions smallint NOT NULL,
    embedding halfvec STORAGE MAIN NOT NULL,
    PRIMARY KEY (tenant, cue_id, model, dimensions),
    FOREIGN KEY (tenant, cue_id) REFERENCES comind_private.cues (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.cue_vectors');

-- Cues that have no vector yet from the tenant's model.
CREATE TABLE comind_private.unembedded_cues (
    tenant text COLLATE "C" NOT NULL,
    cue_id uuid NOT NULL,
    PRIMARY KEY (tenant, cue_id),
    FOREIGN KEY (tenant, cue_id) REFERENCES comind_private.cues (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.unembedded_cues');

CREATE FUNCTION comind_private.cue_terms(p_tenant text, p_text text) RETURNS integer[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT t.term FROM terms(p_text, (settings_of(p_tenant)).language::regconfig) t)
$$;

CREATE FUNCTION comind_private.add_cue(p_tenant text, p_id uuid, p_context text, p_kind text, p_text text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO cues VALUES (p_tenant, p_id, p_context, p_kind, p_text, cue_terms(p_tenant, p_text));
    INSERT INTO unembedded_cues VALUES (p_tenant, p_id);
    SELECT queue_for_next_model(p_tenant, ARRAY[p_id]);
$$;

CREATE TYPE comind_private.spending AS (steps integer, tokens bigint, seconds float8);

-- A trace's figures and ids are in rows, for analysis. All its text is in turn_texts, for erasure.
CREATE TABLE comind_private.turns (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C",
    branch_id uuid,
    -- running or paused; or the outcome: completed, partial, blocked or failed.
    status text COLLATE "C" NOT NULL,
    -- Rises with each resumption, so that a process that has lost the turn can change it no more.
    run integer NOT NULL,
    idempotency uuid,
    task_class text,
    model text,
    spent comind_private.spending NOT NULL,
    input_id uuid NOT NULL,
    response_id uuid,
    prompt_tokens integer,
    prompt_characters integer,
    transcript_characters bigint,
    rounds integer,
    recalled integer,
    cited integer,
    is_erased boolean NOT NULL,
    started_at timestamptz NOT NULL,
    finished_at timestamptz,
    lease_until timestamptz,
    PRIMARY KEY (tenant, id)
);
CREATE UNIQUE INDEX one_running_turn_per_thread ON comind_private.turns (tenant, context, thread)
WHERE status = 'running' AND branch_id IS NULL;
CREATE INDEX turns_by_branch ON comind_private.turns (tenant, branch_id) WHERE branch_id IS NOT NULL;
CREATE INDEX turns_with_text ON comind_private.turns (tenant, finished_at) WHERE NOT is_erased AND status <> 'paused' AND finished_at IS NOT NULL;
CREATE INDEX turns_by_thread ON comind_private.turns (tenant, context, thread, id);
CREATE INDEX turns_by_idempotency ON comind_private.turns (tenant, idempotency, id) WHERE idempotency IS NOT NULL;
CALL comind_private.isolate_by_tenant('comind_private.turns');

CREATE TABLE comind_private.turn_texts (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    fields jsonb NOT NULL,
    PRIMARY KEY (tenant, turn_id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.turn_texts');
-- Quicker than the default, and it sees far enough back to store a repeated prompt once.
DO $$
BEGIN
    ALTER TABLE comind_private.turn_texts ALTER fields SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;

-- Every memory whose text the trace may hold. Erasing one that `was_shown` erases all that `was_written`.
CREATE TABLE comind_private.turn_memories (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    memory_id uuid NOT NULL,
    was_shown boolean NOT NULL,
    was_written boolean NOT NULL,
    PRIMARY KEY (tenant, turn_id, memory_id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX turn_memories_by_memory ON comind_private.turn_memories (tenant, memory_id);
CALL comind_private.isolate_by_tenant('comind_private.turn_memories');

CREATE TABLE comind_private.turn_sections (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    name text NOT NULL,
    budget integer NOT NULL,
    tokens integer NOT NULL,
    is_cut boolean NOT NULL,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.turn_sections');

CREATE TABLE comind_private.turn_candidates (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    memory_id uuid NOT NULL,
    section text NOT NULL,
    label text,
    tokens integer NOT NULL,
    is_cut boolean NOT NULL,
    dropped text,
    score float8,
    signals jsonb NOT NULL,
    outdated boolean NOT NULL,
    is_cited boolean NOT NULL,
    reinforced_by float8,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
-- For analysis by memory. The first holds no other column, so that a memory's many entries shrink to one list.
CREATE INDEX recalls_by_memory ON comind_private.turn_candidates (tenant, memory_id) WHERE section = 'recalled' AND label IS NOT NULL;
CREATE INDEX citations_by_memory ON comind_private.turn_candidates (tenant, memory_id) INCLUDE (turn_id) WHERE is_cited;
CALL comind_private.isolate_by_tenant('comind_private.turn_candidates');

CREATE TABLE comind_private.model_calls (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    role text NOT NULL,
    model text NOT NULL,
    ok boolean NOT NULL,
    prompt_tokens integer,
    completion_tokens integer,
    milliseconds float8 NOT NULL,
    tokens integer,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.model_calls');

-- One that was rejected has no memory.
CREATE TABLE comind_private.turn_artifacts (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    type text,
    memory_id uuid,
    outcome text,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.turn_artifacts');

-- Working memory: the task that a thread is on. It goes with the reply that last wrote it.
CREATE TABLE comind_private.anchors (
    tenant text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C" NOT NULL,
    response_id uuid NOT NULL,
    goal text NOT NULL,
    constraints text[] NOT NULL,
    criteria text[] NOT NULL,
    plan text[] NOT NULL,
    progress text NOT NULL,
    PRIMARY KEY (tenant, context, thread),
    FOREIGN KEY (tenant, response_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE
);
CREATE INDEX anchors_by_response ON comind_private.anchors (tenant, response_id);
CALL comind_private.isolate_by_tenant('comind_private.anchors');

-- How far a thread has been summarised. It outlives the summary, so that erasing one does not repeat it.
CREATE TABLE comind_private.compactions (
    tenant text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C" NOT NULL,
    through_at timestamptz NOT NULL,
    through_id uuid NOT NULL,
    summary_id uuid,
    PRIMARY KEY (tenant, context, thread)
);
CALL comind_private.isolate_by_tenant('comind_private.compactions');

-- Procedural memory: each definition that a tool has had.
CREATE TABLE comind_private.tool_versions (
    tenant text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    digest uuid NOT NULL,
    definition jsonb NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, name, version),
    UNIQUE (tenant, name, digest)
);
CALL comind_private.isolate_by_tenant('comind_private.tool_versions');

-- An operation's key is made of the owner's names and constants, never of a user's text.
CREATE TABLE comind_private.capabilities (
    tenant text COLLATE "C" NOT NULL,
    operation text COLLATE "C" NOT NULL,
    tool text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    successes integer NOT NULL,
    faults integer NOT NULL,
    resting_until timestamptz,
    PRIMARY KEY (tenant, operation)
);
CALL comind_private.isolate_by_tenant('comind_private.capabilities');

-- Receipts. They commit as they happen, so their text is here and not with the turn's; erasure empties `texts`.
CREATE TABLE comind_private.tool_calls (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    id uuid NOT NULL,
    branch_id uuid,
    -- NULL if the model made the name up.
    tool text COLLATE "C",
    version integer,
    effect text COLLATE "C",
    operation text COLLATE "C",
    status text COLLATE "C" NOT NULL,
    -- The owner's word, for a call that needed it.
    is_approved boolean,
    is_stable boolean NOT NULL,
    had_secret boolean NOT NULL,
    attempts integer NOT NULL,
    milliseconds float8 NOT NULL,
    at timestamptz NOT NULL,
    -- The arguments, a fingerprint of them as they were before masking, the result and the problem.
    texts jsonb NOT NULL,
    PRIMARY KEY (tenant, turn_id, place),
    UNIQUE (tenant, id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX tool_calls_by_operation ON comind_private.tool_calls (tenant, operation, at);
CREATE INDEX tool_calls_awaiting ON comind_private.tool_calls (tenant, at) WHERE status = 'awaiting';
CALL comind_private.isolate_by_tenant('comind_private.tool_calls');

CREATE TABLE comind_private.verdicts (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    round integer NOT NULL,
    "check" text NOT NULL,
    passed boolean NOT NULL,
    code text NOT NULL,
    model text,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.verdicts');

CREATE TABLE comind_private.escalations (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    role text NOT NULL,
    from_model text NOT NULL,
    to_model text NOT NULL,
    reason text NOT NULL,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.escalations');

-- A branch's id, as text, is the scratch scope of its memories.
CREATE TABLE comind_private.branches (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    status text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C",
    turn_id uuid,
    tools text[] NOT NULL,
    policies jsonb NOT NULL,
    budget comind_private.spending NOT NULL,
    spent comind_private.spending NOT NULL,
    opened_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    settled_at timestamptz,
    merged uuid[] NOT NULL,
    conflicts jsonb NOT NULL,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX branches_by_turn ON comind_private.branches (tenant, turn_id) WHERE turn_id IS NOT NULL;
CREATE INDEX branches_by_expiry ON comind_private.branches (tenant, expires_at) WHERE status = 'open';
CALL comind_private.isolate_by_tenant('comind_private.branches');

-- None of these holds any text of a user's.

-- Memories that are new, or have been said again, since the last consolidation. Ids sort by time.
CREATE TABLE comind_private.unconsolidated (
    tenant text COLLATE "C" NOT NULL,
    memory_id uuid NOT NULL,
    at timestamptz NOT NULL,
    PRIMARY KEY (tenant, memory_id)
);
CALL comind_private.isolate_by_tenant('comind_private.unconsolidated');

-- A few memories of one line of contexts, to be summarised or distilled together.
CREATE TABLE comind_private.episodes (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    job text COLLATE "C" NOT NULL,
    memory_ids uuid[] NOT NULL,
    -- Every run that failed sends it to the back of the line. `failures` are those that may be its own fault.
    tries integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,
    is_set_aside boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX episodes_in_line ON comind_private.episodes (tenant, job, is_set_aside, tries, id);
CALL comind_private.isolate_by_tenant('comind_private.episodes');

-- Turns whose tool calls have not been learnt from.
CREATE TABLE comind_private.unlearnt (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    PRIMARY KEY (tenant, turn_id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.unlearnt');

-- The lease and the record of each job. `stalls` are its cycles in a row that had work and made no progress.
CREATE TABLE comind_private.jobs (
    tenant text COLLATE "C" NOT NULL,
    job text COLLATE "C" NOT NULL,
    token uuid,
    lease_until timestamptz,
    episode_id uuid,
    reserved_tokens integer NOT NULL DEFAULT 0,
    stalls integer NOT NULL DEFAULT 0,
    not_before timestamptz,
    last_run_at timestamptz,
    last_outcome text,
    -- The class of the error. Its message, which may quote anything, goes to the log.
    last_error text,
    PRIMARY KEY (tenant, job)
);
CALL comind_private.isolate_by_tenant('comind_private.jobs');

CREATE TABLE comind_private.remediations (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    job text COLLATE "C" NOT NULL,
    -- open, needs_owner, repaired or resumed.
    status text NOT NULL,
    error text,
    repairs text[] NOT NULL,
    opened_at timestamptz NOT NULL,
    closed_at timestamptz,
    PRIMARY KEY (tenant, id)
);
CREATE UNIQUE INDEX one_open_remediation_per_job ON comind_private.remediations (tenant, job) WHERE closed_at IS NULL;
CALL comind_private.isolate_by_tenant('comind_private.remediations');

-- What the engine has spent on models in one UTC day. With no cap of its own, the worker's setting holds.
CREATE TABLE comind_private.allowances (
    tenant text COLLATE "C" PRIMARY KEY,
    daily_tokens integer,
    day date,
    spent bigint NOT NULL DEFAULT 0
);
CALL comind_private.isolate_by_tenant('comind_private.allowances');

-- What a probe found. It is the same for every tenant, and holds no prompt and no reply.
CREATE TABLE comind_private.model_probes (
    -- The digest of both names: two processes may give one name to different models.
    model_key uuid PRIMARY KEY,
    model text NOT NULL,
    provider text NOT NULL,
    json_schema float8 NOT NULL,
    native_tools float8 NOT NULL,
    instructions float8 NOT NULL,
    milliseconds float8 NOT NULL,
    probed_at timestamptz NOT NULL
);

-- Each model that a turn asked for an answer: what was chosen for it, and how it did. Rates are sums of these rows.
CREATE TABLE comind_private.turn_models (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    model_key uuid NOT NULL,
    place integer NOT NULL,
    model text NOT NULL,
    provider text NOT NULL,
    tier text NOT NULL,
    task_class text,
    -- NULL if it was offered no tool.
    tool_format text,
    prompt_style text NOT NULL,
    budget comind_private.spending NOT NULL,
    chosen_by jsonb NOT NULL,
    replies integer NOT NULL,
    valid_replies integer NOT NULL,
    calls integer NOT NULL,
    valid_calls integer NOT NULL,
    -- A turn can ask for several. Those that failed through no fault of the model's do not count.
    answers integer NOT NULL,
    verified_answers integer NOT NULL,
    -- The mean of its calls that succeeded.
    milliseconds float8,
    -- The budget that the turn ended on, unfinished: steps, tokens or seconds.
    ran_out_of text,
    PRIMARY KEY (tenant, turn_id, model_key),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX turn_models_by_model ON comind_private.turn_models (tenant, model_key, turn_id);
CALL comind_private.isolate_by_tenant('comind_private.turn_models');

-- Recommendations that the owner has applied. Of those for one setting, the latest that is not reverted is in force.
CREATE TABLE comind_private.adjustments (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    setting uuid NOT NULL,
    recommendation jsonb NOT NULL,
    applied_at timestamptz NOT NULL,
    is_reverted boolean NOT NULL,
    PRIMARY KEY (tenant, id)
);
CALL comind_private.isolate_by_tenant('comind_private.adjustments');

CREATE FUNCTION comind_private.tuning_rule(p_name text) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE p_name
    WHEN 'least turns' THEN 20
    WHEN 'turns in a rate' THEN 200
    WHEN 'turns in a recommendation' THEN 2000
    WHEN 'good rate' THEN 0.8
    WHEN 'poor rate' THEN 0.5
    WHEN 'weak share of budget' THEN 0.5
    WHEN 'share that ran out' THEN 0.25
END;

CREATE TYPE comind.memory AS (
    id uuid,
    type text,
    title text,
    content text,
    context text,
    thread text,
    speaker text,
    role text,
    at timestamptz,
    utc_offset integer,
    tags text[],
    metadata jsonb,
    importance float8,
    confidence float8,
    attribution text,
    source_type text,
    source_id text,
    source_uri text,
    source_scope text,
    version integer,
    recorded_at timestamptz,
    updated_at timestamptz,
    embedded boolean,
    tier text,
    scratch text,
    expires_at timestamptz,
    status text,
    key text,
    valid_until timestamptz,
    superseded_at timestamptz,
    closed_at timestamptz,
    stale boolean,
    sources uuid[],
    goals jsonb
);
COMMENT ON TYPE comind.memory IS 'An observation or a conclusion. `at` and `valid_until` are event times; `recorded_at` and `superseded_at` are when the database learnt of them.';

-- A type with the columns of a memory, and then some more.
CREATE PROCEDURE comind_private.extend_memory_type(p_name text, p_columns text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TYPE %s AS (%s, %s)', p_name, (
        SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = 'comind.memory'::regclass), p_columns);
END
$$;

CALL comind_private.extend_memory_type('comind.remembered', 'outcome text');
COMMENT ON TYPE comind.remembered IS 'A memory after a write. The outcome is created, updated or unchanged; or erased, for one that was not brought back.';

-- By columns, for an analyst, who may not read the whole row.
CREATE FUNCTION comind_private.status_of(p_retracted boolean, p_valid_until timestamptz, p_closed_at timestamptz) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_retracted THEN 'retracted' WHEN p_valid_until IS NOT NULL THEN 'superseded'
    WHEN p_closed_at IS NOT NULL THEN 'closed' ELSE 'active' END;

CREATE FUNCTION comind_private.status_of(m comind_private.memories) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN status_of((m).retracted, (m).valid_until, (m).closed_at);

CREATE FUNCTION comind_private.shown(m comind_private.memories) RETURNS SETOF comind.memory
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT m.id, m.type, m.title, m.content, m.context, m.thread, m.speaker, m.role, m.at, m.utc_offset, m.tags, m.metadata,
        m.importance, m.confidence, m.attribution, m.source_type, m.source_id, m.source_uri, m.source_scope, m.version,
        m.recorded_at, m.updated_at,
        (SELECT true FROM unembedded u WHERE u.tenant = m.tenant AND u.memory_key = m.key) IS NULL,
        m.tier, m.scratch, m.expires_at,
        status_of(m), m.fact_key, m.valid_until, m.superseded_at, m.closed_at, m.stale,
        CASE WHEN m.type = 'OBSERVATION' THEN '{}' ELSE ARRAY(
            SELECT e.to_id FROM edges e WHERE e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'derived_from' ORDER BY e.to_id) END,
        to_jsonb(ARRAY(
            SELECT jsonb_build_object('id', l.goal_id, 'strength', l.strength, 'rationale', l.rationale)
            FROM goal_links l WHERE l.tenant = m.tenant AND l.memory_id = m.id ORDER BY l.goal_id))
$$;

-- What the embedder sees before each passage.
CREATE FUNCTION comind_private.label(p_speaker text, p_title text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN coalesce(p_speaker || ': ' || p_title, p_speaker, p_title);

CREATE FUNCTION comind_private.memory_by_id(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_memory memories;
BEGIN
    SELECT * INTO v_memory FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no memory %s in tenant %L', p_id, p_tenant), 'not found');
    END IF;
    RETURN v_memory;
END
$$;

CREATE FUNCTION comind_private.locked_memory(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id FOR NO KEY UPDATE;
    RETURN memory_by_id(p_tenant, p_id);
END
$$;

CREATE FUNCTION comind_private.source_key(p_fields jsonb) RETURNS uuid
LANGUAGE sql STABLE
RETURN CASE WHEN p_fields ->> 'source_id' IS NOT NULL THEN digest(
    btrim(coalesce(p_fields ->> 'context', ''), '/'), p_fields ->> 'thread', p_fields ->> 'scratch',
    p_fields ->> 'source_scope', p_fields ->> 'source_id'
) END;

-- For each memory, the id of the one that its source is stored as, and the id that it was erased as.
CREATE FUNCTION comind_private.known_sources(p_tenant text, p_memories jsonb[], OUT stored_ids uuid[], OUT erased_ids uuid[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg((SELECT m.id FROM memories m WHERE m.tenant = p_tenant AND m.source_key = s.key)),
        array_agg((SELECT t.erased_id FROM tombstones t WHERE t.tenant = p_tenant AND t.digest = s.key))
    INTO stored_ids, erased_ids
    FROM (SELECT source_key(fields) AS key FROM unnest(p_memories) fields OFFSET 0) s;
END
$$;

CREATE FUNCTION comind_private.texts_problem(p_name text, p_texts jsonb, p_most integer, p_most_bytes integer) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN jsonb_typeof(p_texts) <> 'array' OR p_texts @? 'strict $[*] ? (@.type() != "string")'
            THEN p_name || ' must be a list of texts'
        WHEN jsonb_array_length(p_texts) > p_most
            THEN format('there are %s %s, and the limit is %s', jsonb_array_length(p_texts), p_name, p_most)
        ELSE (SELECT min(text_problem('one of the ' || p_name, item, p_most_bytes)) FROM jsonb_array_elements_text(p_texts) item)
    END;
END
$$;

CREATE FUNCTION comind_private.share_problem(p_name text, p_value jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN jsonb_typeof(p_value) <> 'number' OR NOT pg_input_is_valid(p_value::text, 'float8')
    THEN p_name || ' must be a number' ELSE range_problem(p_name, p_value::float8, 0, 1) END;

CREATE FUNCTION comind_private.metadata_problem(p_metadata jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN jsonb_typeof(p_metadata) <> 'object' THEN 'metadata must be an object'
    WHEN p_metadata @? 'strict $.**{33}' THEN 'metadata is nested too deeply: the limit is 32 levels'
    ELSE text_problem('metadata', p_metadata::text, 1024 * 1024)
END;

CREATE FUNCTION comind_private.field_problem(p_name text, p_value jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_type text := jsonb_typeof(p_value);
    v_text text := p_value #>> '{}';
    v_most_bytes integer := CASE p_name
        WHEN 'content' THEN 4 * 1024 * 1024
        WHEN 'source_id' THEN 4096 WHEN 'source_uri' THEN 4096 WHEN 'source_scope' THEN 4096
        WHEN 'thread' THEN 512 WHEN 'speaker' THEN 512 WHEN 'role' THEN 512 WHEN 'source_type' THEN 512
        WHEN 'title' THEN 256 WHEN 'scratch' THEN 128
    END;
BEGIN
    -- Statements, and not one CASE: each transaction sets up only the expressions that it reaches.
    IF v_type = 'string' AND v_most_bytes IS NOT NULL THEN
        RETURN text_problem(p_name, v_text, v_most_bytes);
    ELSIF p_name = 'tags' THEN
        RETURN texts_problem(p_name, p_value, 256, 256);
    ELSIF p_name = 'metadata' THEN
        RETURN metadata_problem(p_value);
    ELSIF p_name IN ('importance', 'confidence') THEN
        RETURN share_problem(p_name, p_value);
    ELSIF v_most_bytes IS NULL AND p_name <> ALL ('{context,at,expires_at,attribution}') THEN
        RETURN format('%L is not a field of a memory', left(p_name, 60));
    ELSIF v_type <> 'string' THEN
        RETURN CASE WHEN v_type <> 'null' OR p_name NOT IN ('title', 'speaker', 'role', 'source_type', 'source_uri')
            THEN p_name || ' must be text' END;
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
        WHEN p_fields ->> 'expires_at' IS NOT NULL AND p_fields ->> 'scratch' IS NULL THEN 'only a memory with a scratch scope expires'
    END;
BEGIN
    IF v_problem IS NULL THEN
        SELECT min(field_problem(f.key, f.value)) INTO v_problem FROM jsonb_each(p_fields) f WHERE jsonb_typeof(f.value) <> 'null';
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
        SELECT min(CASE WHEN f.key IN ('context', 'thread', 'scratch', 'source_id', 'source_scope')
            THEN f.key || ' cannot be changed' ELSE field_problem(f.key, f.value) END)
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
        PERFORM refuse(range_problem('the number of memories in one call', jsonb_array_length(p_memories), 0, c_most_memories));
    END IF;
    RETURN jsonb_array_length(p_memories);
END
$$;

CREATE FUNCTION comind.validate(tenant text, memories jsonb) RETURNS TABLE (index integer, message text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM checked_count(memories);
    RETURN QUERY
    SELECT m.place::integer - 1, problem
    FROM jsonb_array_elements(memories) WITH ORDINALITY m (fields, place), memory_problem(m.fields) problem
    WHERE problem IS NOT NULL;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.validate IS 'The problem of each memory that `remember_many` would refuse, by its index from 0. Writes nothing.';

-- The given fields of each memory. Refuses them all if one has a problem.
CREATE FUNCTION comind_private.checked_memories(p_memories jsonb) RETURNS jsonb[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_count integer := checked_count(p_memories);
    -- A copy in memory: an argument that comes from a table would be decompressed for each element.
    v_memories jsonb := p_memories || '[]';
    v_checked jsonb[] := '{}';
    v_problem text;
BEGIN
    FOR v_index IN 0..v_count - 1 LOOP
        v_problem := memory_problem(v_memories -> v_index);
        IF v_problem IS NOT NULL THEN
            PERFORM refuse(CASE WHEN v_count > 1 THEN format('memory %s: ', v_index) ELSE '' END || v_problem);
        END IF;
        v_checked := v_checked || given(v_memories -> v_index);
    END LOOP;
    RETURN v_checked;
END
$$;

CREATE FUNCTION comind_private.corpus_size(p_tenant text, OUT memories bigint, OUT passages bigint, OUT terms bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT coalesce(sum(c.memories), 0), coalesce(sum(c.passages), 0), coalesce(sum(c.terms), 0)
    INTO memories, passages, terms
    FROM corpus_counts c
    WHERE c.tenant = p_tenant;
END
$$;

CREATE FUNCTION comind_private.fold_counts(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sees_latest_commits() THEN
        WITH folded AS (
            DELETE FROM corpus_counts c
            WHERE c.tenant = p_tenant
                AND c.id = ANY (ARRAY(SELECT f.id FROM corpus_counts f WHERE f.tenant = p_tenant FOR UPDATE SKIP LOCKED))
            RETURNING c.*
        )
        INSERT INTO corpus_counts (tenant, memories, passages, terms)
        SELECT p_tenant, sum(f.memories), sum(f.passages), sum(f.terms) FROM folded f HAVING count(*) > 0;
    END IF;
END
$$;

-- Adds the memories to the tenant's totals, or with a sign of -1 takes them out.
CREATE FUNCTION comind_private.count_memories(p_tenant text, p_memories comind_private.memories[], p_sign integer)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_fold_every constant integer := 16;
    v_memory memories;
    v_passages bigint := 0;
    v_terms bigint := 0;
    v_id bigint;
BEGIN
    FOREACH v_memory IN ARRAY p_memories LOOP
        -- Summaries are long. Counted, they would make every message look brief, and so change its rank.
        CONTINUE WHEN v_memory.type = 'SUMMARY';
        v_passages := v_passages + cardinality(v_memory.passage_ends);
        v_terms := v_terms + v_memory.length;
    END LOOP;
    INSERT INTO corpus_counts (tenant, memories, passages, terms)
    VALUES (p_tenant, p_sign * cardinality(p_memories), p_sign * v_passages, p_sign * v_terms)
    RETURNING id INTO v_id;

    IF hashint8(v_id) % c_fold_every = 0 OR cardinality(p_memories) >= c_fold_every THEN
        PERFORM analyse_young_tables();
    END IF;
    IF hashint8(v_id) % c_fold_every = 0 THEN
        PERFORM fold_counts(p_tenant);
    END IF;
END
$$;

CREATE TYPE comind_private.passage_terms AS (passage integer, length integer, terms integer[], occurrences integer[]);

-- A memory with the columns that its text decides filled in, and the postings that go with it.
CREATE TYPE comind_private.analysed AS (memory comind_private.memories, passages comind_private.passage_terms[]);

-- The memory comes with its speaker_terms.
CREATE FUNCTION comind_private.analysed(p_memory comind_private.memories, p_language regconfig)
RETURNS comind_private.analysed
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_passages passage_terms[] := '{}';
    v_text text;
    v_terms integer[];
    v_occurrences integer[];
    v_length integer;
    v_term integer;
BEGIN
    p_memory.passage_ends := passage_ends(p_memory.content);
    p_memory.wording := wording_of(p_memory.content, p_memory.speaker IS NOT NULL);
    p_memory.length := 0;
    FOREACH v_text IN ARRAY passages(p_memory.content, p_memory.passage_ends, p_memory.title) LOOP
        SELECT coalesce(array_agg(t.term), '{}'), coalesce(array_agg(t.occurrences), '{}'), coalesce(sum(t.occurrences), 0)
        INTO v_terms, v_occurrences, v_length FROM terms(v_text, p_language) t;
        FOREACH v_term IN ARRAY p_memory.speaker_terms LOOP
            CONTINUE WHEN v_term = ANY (v_terms);
            v_terms := v_terms || v_term;
            v_occurrences := v_occurrences || 0;
        END LOOP;
        v_passages := v_passages || (cardinality(v_passages) + 1, v_length, v_terms, v_occurrences)::passage_terms;
        p_memory.length := p_memory.length + v_length;
    END LOOP;
    IF cardinality(v_passages) > 1 THEN
        v_terms := ARRAY(SELECT DISTINCT unnest(p.terms) FROM unnest(v_passages) p);
    END IF;
    p_memory.terms := v_terms;
    RETURN (p_memory, v_passages);
END
$$;

-- Works out a speaker's terms once for the whole batch.
CREATE FUNCTION comind_private.each_analysed(p_memories comind_private.memories[], p_language regconfig)
RETURNS comind_private.analysed[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_speakers text[];
    v_first_spoken memories[];
    v_speaker integer;
    v_memory memories;
    v_all analysed[] := '{}';
BEGIN
    FOREACH v_memory IN ARRAY p_memories LOOP
        v_speaker := array_position(v_speakers, v_memory.speaker);
        IF v_memory.speaker IS NULL THEN
            v_memory.speaker_terms := '{}';
        ELSIF v_speaker IS NULL THEN
            v_memory.speaker_terms := ARRAY(SELECT t.term FROM terms(v_memory.speaker || ':', p_language) t);
            v_speakers := v_speakers || v_memory.speaker;
            v_first_spoken := v_first_spoken || v_memory;
        ELSE
            v_memory.speaker_terms := (v_first_spoken[v_speaker]).speaker_terms;
        END IF;
        v_all := v_all || analysed(v_memory, p_language);
    END LOOP;
    RETURN v_all;
END
$$;

CREATE FUNCTION comind_private.index_words(p_tenant text, p_analysed comind_private.analysed[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO postings (tenant, term, shelf, memory_key, passage, occurrences, passage_length)
    SELECT p_tenant, unnest(p.terms), (a.memory).shelf, (a.memory).key, p.passage, unnest(p.occurrences), p.length
    FROM unnest(p_analysed) a, unnest(a.passages) p;
END
$$;

CREATE FUNCTION comind_private.unindex_words(p_memory comind_private.memories) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM postings p
    WHERE p.tenant = p_memory.tenant AND p.term = ANY (p_memory.terms)
        AND p.shelf = p_memory.shelf AND p.memory_key = p_memory.key;
    PERFORM count_memories(p_memory.tenant, ARRAY[p_memory], -1);
END
$$;

-- Indexes the stored row again, after a change of its text or of the tenant's language.
CREATE FUNCTION comind_private.reindex_words(p_memory comind_private.memories, p_language regconfig) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_analysed analysed := (each_analysed(ARRAY[p_memory], p_language))[1];
    v_new memories := v_analysed.memory;
BEGIN
    PERFORM unindex_words(p_memory);
    UPDATE memories m
    SET passage_ends = v_new.passage_ends, terms = v_new.terms, length = v_new.length, speaker_terms = v_new.speaker_terms,
        wording = v_new.wording
    WHERE m.tenant = p_memory.tenant AND m.id = p_memory.id;
    PERFORM index_words(p_memory.tenant, ARRAY[v_analysed]), count_memories(p_memory.tenant, ARRAY[v_new], 1);
END
$$;

CREATE FUNCTION comind.set_language(tenant text, language text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_settings tenant_settings;
    v_cue record;
BEGIN
    PERFORM refuse(CASE WHEN NOT sees_latest_commits()
        THEN 'set_language needs read committed isolation: an older snapshot could miss what has been written since' END);
    PERFORM lock_tenant(tenant, p_alone => true);
    v_settings := settings_of(tenant);
    PERFORM record_settings(tenant, language, v_settings.model, v_settings.dimensions);
    PERFORM reindex_words(ROW(m.*), language::regconfig) FROM memories m WHERE m.tenant = set_language.tenant;
    FOR v_cue IN SELECT c.id, cue_terms(c.tenant, c.text) AS terms FROM cues c WHERE c.tenant = set_language.tenant LOOP
        UPDATE cues c SET terms = v_cue.terms WHERE c.tenant = set_language.tenant AND c.id = v_cue.id;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_language IS 'Changes the text-search language and indexes every memory again. The tenant''s writers wait meanwhile.';

-- The search index files a memory under a shelf: a small stand-in for its context and for who may see
-- it there. So a search never wades through cold, superseded or scratch memories that it must leave out.
-- Two shelves can collide, so recall checks the memory itself before it returns one.
CREATE FUNCTION comind_private.shelf(p_context text, p_section text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN hashtext(p_context || '//' || p_section COLLATE "C");

CREATE FUNCTION comind_private.shelf_of(m comind_private.memories) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN shelf((m).context, CASE
    WHEN (m).valid_until IS NOT NULL THEN 'past'
    WHEN (m).scratch IS NOT NULL THEN 'scratch ' || (m).scratch
    WHEN (m).tier = 'cold' THEN 'cold'
    ELSE 'warm' END);

-- Call after a change of tier or validity.
CREATE FUNCTION comind_private.reshelve(p_tenant text, p_id uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories := memory_by_id(p_tenant, p_id);
    v_shelf integer := shelf_of(v_memory);
BEGIN
    IF v_shelf <> v_memory.shelf THEN
        UPDATE postings p SET shelf = v_shelf
        WHERE p.tenant = p_tenant AND p.term = ANY (v_memory.terms) AND p.shelf = v_memory.shelf AND p.memory_key = v_memory.key;
        UPDATE vectors v SET shelf = v_shelf WHERE v.tenant = p_tenant AND v.memory_key = v_memory.key;
        UPDATE memories m SET shelf = v_shelf WHERE m.tenant = p_tenant AND m.id = p_id;
    END IF;
END
$$;

-- Up to this many passages are compared with a query one by one. Past it, new vectors join a graph.
CREATE FUNCTION comind_private.exact_search_limit() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 5000;

CREATE FUNCTION comind_private.has_outgrown_exact_search(p_tenant text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (corpus_size(p_tenant)).passages > exact_search_limit();
END
$$;

-- Moves into the graph some of the vectors that a tenant stored while it was small, which every recall must scan.
CREATE FUNCTION comind_private.join_graph(p_tenant text, p_most integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_row vectors;
    v_graph integer;
    v_moved integer := 0;
BEGIN
    IF sees_latest_commits() AND has_outgrown_exact_search(p_tenant) THEN
        FOR v_row IN SELECT * FROM vectors v WHERE v.tenant = p_tenant AND v.graph IS NULL LIMIT p_most FOR NO KEY UPDATE SKIP LOCKED LOOP
            v_graph := graph_for(v_row.dimensions);
            UPDATE vectors v SET graph = v_graph
            WHERE v.tenant = p_tenant AND v.memory_key = v_row.memory_key AND v.model = v_row.model
                AND v.dimensions = v_row.dimensions AND v.passage = v_row.passage;
            v_moved := v_moved + 1;
        END LOOP;
    END IF;
    RETURN v_moved;
END
$$;

-- Vectors are handed in under the digest of the text that they were made from, so that they cannot
-- end up on a memory that has been edited meanwhile.
CREATE FUNCTION comind_private.text_digest(p_label text, p_content text) RETURNS text
LANGUAGE sql STABLE
RETURN digest(p_label, p_content)::text;

-- A NULL model or size is one that the caller does not know, and is not compared.
CREATE FUNCTION comind_private.refuse_other_model(
    p_settings comind_private.tenant_settings, p_model text, p_dimensions integer
) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_model <> p_settings.model OR p_dimensions <> p_settings.dimensions THEN
        PERFORM refuse(format(
            'this tenant''s vectors come from %s and have %s dimensions, but these %s. Use that embedder, '
            'or move the tenant to this one: comind-pg reembed %s',
            p_settings.model, p_settings.dimensions,
            concat_ws(' and ', 'come from ' || p_model, 'have ' || p_dimensions || ' dimensions'), tenant_option(p_settings.tenant)
        ), 'embedder mismatch');
    END IF;
END
$$;

CREATE FUNCTION comind_private.checked_vector(p_vector halfvec, p_dimensions integer) RETURNS halfvec
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF vector_dims(p_vector) <> p_dimensions THEN
        PERFORM refuse(format('a vector has %s dimensions, where the others have %s', vector_dims(p_vector), p_dimensions));
    ELSIF l2_norm(p_vector) = 0 THEN
        PERFORM refuse('a vector is all zeros, so it has no direction to compare');
    END IF;
    RETURN p_vector;
END
$$;

-- The size of the vectors in a {digest: [vector, ...]} object, or NULL if it has none.
CREATE FUNCTION comind_private.dimensions_of(p_vectors jsonb, p_expected integer DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_first text COLLATE "C" := jsonb_path_query_first(p_vectors, 'strict $.*[0]') #>> '{}';
BEGIN
    -- Counting commas is far quicker than reading the numbers.
    IF octet_length(v_first) - octet_length(replace(v_first, ',', '')) + 1 = p_expected THEN
        RETURN p_expected;
    END IF;
    RETURN vector_dims(v_first::halfvec);
END
$$;

-- Stores those of p_vectors that belong to the memories, and returns the keys of the memories left without.
CREATE FUNCTION comind_private.insert_vectors(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_dimensions integer, p_vectors jsonb
) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    c_bulk constant integer := 100;
    v_problem text := text_problem('model, the name of what made the vectors,', p_model, 512);
    v_most_dimensions integer := (graph_sizes())[cardinality(graph_sizes())];
    v_row vectors;
    v_rows vectors[];
    v_memory memories;
    v_own jsonb;
    v_unserved bigint[] := '{}';
BEGIN
    IF p_dimensions IS NULL THEN
        RETURN ARRAY(SELECT m.key FROM unnest(p_memories) m);
    ELSIF v_problem IS NOT NULL OR p_dimensions > v_most_dimensions THEN
        PERFORM refuse(coalesce(v_problem, format('a vector has %s dimensions, and the limit is %s', p_dimensions, v_most_dimensions)));
    END IF;
    v_row.tenant := p_tenant;
    v_row.model := p_model;
    v_row.dimensions := p_dimensions;
    IF has_outgrown_exact_search(p_tenant) THEN
        v_row.graph := graph_for(p_dimensions);
    END IF;

    FOREACH v_memory IN ARRAY p_memories LOOP
        v_own := p_vectors -> text_digest(label(v_memory.speaker, v_memory.title), v_memory.content);
        IF v_own IS NULL THEN
            v_unserved := v_unserved || v_memory.key;
            CONTINUE;
        ELSIF jsonb_array_length(v_own) <> cardinality(v_memory.passage_ends) THEN
            PERFORM refuse(format('a memory of %s passages came with %s vectors: comind.texts_to_embed gives the texts to embed',
                cardinality(v_memory.passage_ends), jsonb_array_length(v_own)));
        END IF;
        v_row.memory_key := v_memory.key;
        v_row.shelf := v_memory.shelf;
        FOR v_passage IN 1..jsonb_array_length(v_own) LOOP
            v_row.passage := v_passage;
            v_row.embedding := checked_vector((v_own ->> (v_passage - 1))::halfvec, p_dimensions);
            v_rows := v_rows || v_row;
        END LOOP;
    END LOOP;
    INSERT INTO vectors SELECT * FROM unnest(v_rows) ON CONFLICT DO NOTHING;
    IF v_row.graph IS NOT NULL AND cardinality(v_rows) >= c_bulk THEN
        PERFORM join_graph(p_tenant, cardinality(v_rows));
    END IF;
    RETURN v_unserved;
END
$$;

-- Gives new memories their vectors from the tenant's model, which the first vectors settle.
-- Those that p_vectors does not serve are left to be embedded later, and their keys returned.
CREATE FUNCTION comind_private.index_meaning(
    p_tenant text, p_settings comind_private.tenant_settings, p_memories comind_private.memories[], p_model text, p_vectors jsonb
) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    v_dimensions integer := dimensions_of(p_vectors, p_settings.dimensions);
    v_unserved bigint[];
BEGIN
    PERFORM refuse_other_model(p_settings, p_model, v_dimensions);
    v_unserved := insert_vectors(p_tenant, p_memories, p_model, v_dimensions, p_vectors);
    IF p_settings.model IS NULL AND cardinality(v_unserved) < cardinality(p_memories) THEN
        PERFORM record_settings(p_tenant, p_settings.language, p_model, v_dimensions);
    END IF;
    IF cardinality(v_unserved) > 0 THEN
        INSERT INTO unembedded (tenant, memory_key) SELECT p_tenant, unnest(v_unserved) ON CONFLICT DO NOTHING;
    END IF;
    RETURN v_unserved;
END
$$;

-- The same for stored memories, which may be waiting for their vectors.
CREATE FUNCTION comind_private.reindex_meaning(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_vectors jsonb
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_unserved bigint[] := index_meaning(p_tenant, settings_of(p_tenant), p_memories, p_model, p_vectors);
    v_served bigint[] := ARRAY(SELECT m.key FROM unnest(p_memories) m EXCEPT SELECT unnest(v_unserved));
BEGIN
    DELETE FROM unembedded u WHERE u.tenant = p_tenant AND u.memory_key = ANY (v_served);
END
$$;

-- A memory's vectors, in the form in which vectors are handed in.
CREATE FUNCTION comind_private.vectors_of(m comind_private.memories) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(text_digest(label(m.speaker, m.title), m.content), jsonb_agg(v.embedding::text ORDER BY v.passage))
    FROM settings_of(m.tenant) s, vectors v
    WHERE v.tenant = m.tenant AND v.memory_key = m.key AND v.model = s.model AND v.dimensions = s.dimensions
    HAVING count(*) > 0
$$;

-- Returns the cues that p_vectors has served.
CREATE FUNCTION comind_private.store_cue_vectors(p_tenant text, p_ids uuid[], p_model text, p_vectors jsonb) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings := settings_of(p_tenant);
    v_dimensions integer := dimensions_of(p_vectors);
    v_served uuid[] := ARRAY(
        SELECT c.id FROM cues c WHERE c.tenant = p_tenant AND c.id = ANY (p_ids) AND p_vectors ? text_digest(NULL, c.text)
        FOR SHARE SKIP LOCKED);
BEGIN
    IF v_served = '{}' THEN
        RETURN v_served;
    END IF;
    INSERT INTO cue_vectors
    SELECT p_tenant, c.id, p_model, v_dimensions, checked_vector((p_vectors -> text_digest(NULL, c.text) ->> 0)::halfvec, v_dimensions)
    FROM cues c WHERE c.tenant = p_tenant AND c.id = ANY (v_served)
    ON CONFLICT DO NOTHING;
    IF v_settings.model IS NULL THEN
        v_settings := record_settings(p_tenant, v_settings.language, p_model, v_dimensions);
    END IF;
    IF (v_settings.model, v_settings.dimensions) = (p_model, v_dimensions) THEN
        DELETE FROM unembedded_cues u WHERE u.tenant = p_tenant AND u.cue_id = ANY (v_served);
    END IF;
    RETURN v_served;
END
$$;

-- SQL cannot call a model. These functions say what to embed, and take the vectors back.
CREATE TYPE comind.embedding_work AS (id uuid, digest text, texts text[]);
COMMENT ON TYPE comind.embedding_work IS 'The texts to embed for one memory. Their vectors go back as `{digest: [vector, ...]}`.';

CREATE FUNCTION comind_private.embedding_work(p_id uuid, p_label text, p_content text) RETURNS comind.embedding_work
LANGUAGE sql STABLE
RETURN (p_id, text_digest(p_label, p_content), passages(p_content, passage_ends(p_content), p_label))::comind.embedding_work;

-- What p_fields would leave to embed, written over p_stored.
CREATE FUNCTION comind_private.work_for_write(p_stored comind_private.memories, p_fields jsonb)
RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE ROWS 1 AS $$
DECLARE
    v_new memories := jsonb_populate_record(p_stored, p_fields);
BEGIN
    IF (v_new.speaker, v_new.title, v_new.content) IS DISTINCT FROM (p_stored.speaker, p_stored.title, p_stored.content)
        OR NOT (SELECT s.embedded FROM shown(p_stored) s)
    THEN
        RETURN NEXT embedding_work(p_stored.id, label(v_new.speaker, v_new.title), v_new.content);
    END IF;
END
$$;

CREATE FUNCTION comind.texts_to_embed(tenant text, memories jsonb, model text, skip_erased boolean DEFAULT true)
RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_given jsonb[] := checked_memories(memories);
    v_known record := known_sources(tenant, v_given);
    v_stored_ids uuid[] := v_known.stored_ids;
    v_erased_ids uuid[] := v_known.erased_ids;
    v_fields jsonb;
BEGIN
    PERFORM refuse_other_model(settings_of(tenant), model, NULL);
    FOR v_place IN 1..cardinality(v_given) LOOP
        CONTINUE WHEN skip_erased AND v_erased_ids[v_place] IS NOT NULL;
        v_fields := v_given[v_place];
        IF v_stored_ids[v_place] IS NULL THEN
            RETURN NEXT embedding_work(NULL, label(v_fields ->> 'speaker', v_fields ->> 'title'), v_fields ->> 'content');
        ELSE
            RETURN QUERY SELECT * FROM work_for_write(memory_by_id(tenant, v_stored_ids[v_place]), v_fields);
        END IF;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.texts_to_embed IS 'What to embed before `remember_many` or `conclude`. Leaves out memories that are stored and embedded already.';

CREATE FUNCTION comind.texts_to_embed_for_update(tenant text, id uuid, changes jsonb, model text)
RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(changes_problem(changes)), refuse_other_model(settings_of(tenant), model, NULL);
    RETURN QUERY SELECT * FROM work_for_write(memory_by_id(tenant, id), changes);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.texts_to_embed_for_update IS 'What to embed before `update`, if anything.';

-- A cue is embedded whole: an embedder cuts what it cannot read.
CREATE FUNCTION comind_private.cue_work(c comind_private.cues) RETURNS comind.embedding_work
LANGUAGE sql STABLE
RETURN ((c).id, text_digest(NULL, (c).text), ARRAY[(c).text])::comind.embedding_work;

CREATE FUNCTION comind_private.cues_lacking_vectors(p_tenant text, p_model text, p_dimensions integer)
RETURNS SETOF comind_private.cues
LANGUAGE sql STABLE AS $$
    SELECT c.* FROM cues c
    WHERE c.tenant = p_tenant AND NOT EXISTS (
        SELECT FROM cue_vectors v WHERE v.tenant = p_tenant AND v.cue_id = c.id AND v.model = p_model AND v.dimensions = p_dimensions)
$$;

CREATE FUNCTION comind.embedding_backlog(tenant text, model text, "limit" integer DEFAULT 64)
RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse_other_model(settings_of(tenant), model, NULL);
    RETURN QUERY
    SELECT w.*
    FROM (SELECT u.cue_id FROM unembedded_cues u WHERE u.tenant = embedding_backlog.tenant) waiting,
        LATERAL (SELECT ROW(c.*)::cues AS c FROM cues c WHERE c.tenant = embedding_backlog.tenant AND c.id = waiting.cue_id OFFSET 0) cue,
        cue_work(cue.c) w;
    RETURN QUERY
    SELECT w.*
    FROM (SELECT u.memory_key FROM unembedded u WHERE u.tenant = embedding_backlog.tenant LIMIT "limit") waiting,
        LATERAL (SELECT * FROM memories m WHERE m.tenant = embedding_backlog.tenant AND m.key = waiting.memory_key OFFSET 0) m,
        embedding_work(m.id, label(m.speaker, m.title), m.content) w;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.embedding_backlog IS 'Memories, goals and identity texts that have no vectors yet, for `store_vectors`.';

CREATE FUNCTION comind.store_vectors(tenant text, ids uuid[], model text, vectors jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_dimensions integer := dimensions_of(vectors);
    v_memories memories[];
    v_served uuid[];
BEGIN
    PERFORM lock_tenant(tenant);
    -- A memory that is being edited gets its vectors from the edit.
    v_memories := ARRAY(
        SELECT ROW(m.*)::memories FROM memories m
        WHERE m.tenant = store_vectors.tenant AND m.id = ANY (ids) AND vectors ? text_digest(label(m.speaker, m.title), m.content)
        FOR SHARE SKIP LOCKED);
    IF is_moving_to(tenant, model, v_dimensions) THEN
        PERFORM insert_vectors(tenant, v_memories, model, v_dimensions, vectors);
        v_served := ARRAY(SELECT m.id FROM unnest(v_memories) m) || store_cue_vectors(tenant, ids, model, vectors);
        DELETE FROM to_reembed q WHERE q.tenant = store_vectors.tenant AND q.id = ANY (v_served);
    ELSE
        PERFORM reindex_meaning(tenant, v_memories, model, vectors);
        PERFORM store_cue_vectors(tenant, ids, model, vectors);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.store_vectors IS 'Stores vectors for what is stored already, from the tenant''s model or the one that it is moving to.';

CREATE FUNCTION comind.embedding_model(tenant text, OUT model text, OUT dimensions integer)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    SELECT s.model, s.dimensions INTO model, dimensions FROM settings_of(tenant) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.embedding_model IS 'The model that the tenant''s vectors come from. Null before its first vectors.';

-- Changing a tenant's model: begin, sweep, embed what is in line, switch, and drop the old vectors. Each step is short,
-- and what it did is stored. The two that need the tenant alone wait only `wait_seconds`, since writers queue behind them.
CREATE FUNCTION comind_private.lock_tenant_briefly(p_tenant text, p_seconds float8) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
BEGIN
    PERFORM refuse(coalesce(range_problem('wait_seconds', p_seconds, 0.001, 3600), CASE WHEN NOT sees_latest_commits()
        THEN 'a change of model needs read committed isolation: an older snapshot could miss what has been written since' END));
    PERFORM set_config('lock_timeout', ceil(p_seconds * 1000)::text, true);
    PERFORM lock_tenant(p_tenant, p_alone => true);
END
$$;

CREATE FUNCTION comind_private.is_moving_to(p_tenant text, p_model text, p_dimensions integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM reembeddings r WHERE r.tenant = p_tenant AND r.model = p_model AND r.dimensions = p_dimensions);
END
$$;

CREATE FUNCTION comind_private.needs_switch(p_tenant text, p_model text, p_dimensions integer) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce((s.model, s.dimensions) <> (p_model, p_dimensions), false) FROM settings_of(p_tenant) s
$$;

-- False if the tenant has that model already, as when another run has finished first.
CREATE FUNCTION comind_private.must_move_to(p_tenant text, p_model text, p_dimensions integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF needs_switch(p_tenant, p_model, p_dimensions) AND NOT is_moving_to(p_tenant, p_model, p_dimensions) THEN
        PERFORM refuse(format('the change to %s has been cancelled or replaced, or was never begun', p_model), 'embedder mismatch');
    END IF;
    RETURN needs_switch(p_tenant, p_model, p_dimensions);
END
$$;

CREATE FUNCTION comind_private.refuse_unknown_tenant(p_tenant text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (settings_of(p_tenant)).id IS NULL THEN
        PERFORM refuse(format('tenant %L has stored nothing: check the spelling of its name', p_tenant), 'not found');
    END IF;
END
$$;

CREATE FUNCTION comind.begin_reembedding(tenant text, model text, dimensions integer, wait_seconds float8 DEFAULT 1) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(coalesce(
        text_problem('model', model, 512), range_problem('dimensions', dimensions, 1, (graph_sizes())[cardinality(graph_sizes())])));
    PERFORM refuse_unknown_tenant(tenant);
    IF needs_switch(tenant, model, dimensions) AND NOT is_moving_to(tenant, model, dimensions) THEN
        -- So every write is either there for the sweep to find, or puts itself in line.
        PERFORM lock_tenant_briefly(tenant, wait_seconds);
        IF needs_switch(tenant, model, dimensions) AND NOT is_moving_to(tenant, model, dimensions) THEN
            PERFORM end_reembedding(tenant);
            INSERT INTO reembeddings VALUES (tenant, model, dimensions, '00000000-0000-0000-0000-000000000000');
        END IF;
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.begin_reembedding IS 'Begins a change to that model, in place of any other. Does nothing if the tenant has that model, has none, or is moving to it. A tenant that has stored nothing is not found.';

CREATE FUNCTION comind.sweep_for_reembedding(tenant text, model text, dimensions integer, "limit" integer DEFAULT 2000) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_model text := model;
    v_dimensions integer := dimensions;
    v_after uuid;
    v_ids uuid[];
    v_lacking uuid[];
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 100000)), begin_job(tenant);
    IF must_move_to(tenant, model, dimensions) THEN
        SELECT r.swept_through INTO v_after FROM reembeddings r WHERE r.tenant = v_tenant FOR UPDATE;
    END IF;
    IF v_after IS NOT NULL THEN
        SELECT array_agg(page.id ORDER BY page.id), array_agg(page.id) FILTER (WHERE page.has_vectors IS NULL) INTO v_ids, v_lacking
        FROM (
            (SELECT m.id, (
                SELECT true FROM vectors v
                WHERE v.tenant = v_tenant AND v.memory_key = m.key AND v.model = v_model AND v.dimensions = v_dimensions LIMIT 1) AS has_vectors
            FROM memories m WHERE m.tenant = v_tenant AND m.id > v_after ORDER BY m.id LIMIT "limit")
            UNION ALL
            (SELECT c.id, (
                SELECT true FROM cue_vectors v WHERE v.tenant = v_tenant AND v.cue_id = c.id AND v.model = v_model AND v.dimensions = v_dimensions)
            FROM cues c WHERE c.tenant = v_tenant AND c.id > v_after ORDER BY c.id LIMIT "limit")
            ORDER BY id LIMIT "limit") page;
        INSERT INTO to_reembed SELECT v_tenant, unnest(v_lacking), false ON CONFLICT DO NOTHING;
        v_after := v_ids["limit"];
        UPDATE reembeddings r SET swept_through = v_after WHERE r.tenant = v_tenant;
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_after IS NOT NULL;
END
$$;
COMMENT ON FUNCTION comind.sweep_for_reembedding IS 'Looks at the next memories, goals and identity texts, and puts in line those that lack the new model''s vectors. True while there may be more.';

CREATE FUNCTION comind.reembedding_progress(tenant text, model text, dimensions integer, OUT waiting bigint, OUT total bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
BEGIN
    IF must_move_to(tenant, model, dimensions) THEN
        waiting := (SELECT count(*) FROM to_reembed q WHERE q.tenant = v_tenant);
    ELSE
        waiting := (SELECT count(*) FROM unembedded u WHERE u.tenant = v_tenant) + (SELECT count(*) FROM unembedded_cues u WHERE u.tenant = v_tenant);
    END IF;
    total := greatest((corpus_size(tenant)).memories + (SELECT count(*) FROM cues c WHERE c.tenant = v_tenant), waiting);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.reembedding_progress IS 'How many of the tenant''s memories, goals and identity texts are in line for that model''s vectors, and how many it has.';

CREATE FUNCTION comind.texts_to_reembed(
    tenant text, model text, dimensions integer, after uuid DEFAULT NULL, "limit" integer DEFAULT 64
) RETURNS SETOF comind.embedding_work
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_after uuid := coalesce(after, '00000000-0000-0000-0000-000000000000');
BEGIN
    IF must_move_to(tenant, model, dimensions) THEN
        RETURN QUERY
        SELECT w.*
        FROM (SELECT q.id FROM to_reembed q WHERE q.tenant = v_tenant AND q.id > v_after ORDER BY q.id OFFSET 0) q, LATERAL (
            SELECT w.* FROM memories m, embedding_work(m.id, label(m.speaker, m.title), m.content) w WHERE m.tenant = v_tenant AND m.id = q.id
            UNION ALL
            SELECT w.* FROM cues c, cue_work(ROW(c.*)) w WHERE c.tenant = v_tenant AND c.id = q.id
            OFFSET 0) w
        ORDER BY q.id LIMIT "limit";
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.texts_to_reembed IS 'What is in line for the new model''s vectors, in order of id, for `store_vectors`.';

-- What has been erased since the sweep is still in line, and does not count.
CREATE FUNCTION comind_private.is_ready_to_switch(p_tenant text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM reembeddings r WHERE r.tenant = p_tenant AND r.swept_through IS NULL) AND NOT EXISTS (
        SELECT FROM to_reembed q WHERE q.tenant = p_tenant AND NOT q.is_late AND (
            EXISTS (SELECT FROM memories m WHERE m.tenant = p_tenant AND m.id = q.id OFFSET 0)
            OR EXISTS (SELECT FROM cues c WHERE c.tenant = p_tenant AND c.id = q.id OFFSET 0)))
$$;

CREATE FUNCTION comind.switch_model(tenant text, model text, dimensions integer, wait_seconds float8 DEFAULT 1) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_has_model boolean;
BEGIN
    -- Asked before the lock too, so that writers are not held up for nothing.
    IF must_move_to(tenant, model, dimensions) AND is_ready_to_switch(tenant) THEN
        PERFORM lock_tenant_briefly(tenant, wait_seconds);
        IF must_move_to(tenant, model, dimensions) AND is_ready_to_switch(tenant) THEN
            PERFORM record_settings(tenant, (settings_of(tenant)).language, model, dimensions);
            DELETE FROM unembedded u WHERE u.tenant = v_tenant;
            DELETE FROM unembedded_cues u WHERE u.tenant = v_tenant;
            INSERT INTO unembedded
            SELECT v_tenant, m.key FROM to_reembed q, LATERAL (SELECT m.key FROM memories m WHERE m.tenant = v_tenant AND m.id = q.id OFFSET 0) m
            WHERE q.tenant = v_tenant;
            INSERT INTO unembedded_cues
            SELECT v_tenant, c.id FROM to_reembed q, LATERAL (SELECT c.id FROM cues c WHERE c.tenant = v_tenant AND c.id = q.id OFFSET 0) c
            WHERE q.tenant = v_tenant;
            PERFORM end_reembedding(tenant);
        END IF;
    END IF;
    v_has_model := NOT needs_switch(tenant, model, dimensions);
    PERFORM leave_tenant(v_outer);
    RETURN v_has_model;
END
$$;
COMMENT ON FUNCTION comind.switch_model IS 'Makes that model the tenant''s. False, with no change, while a text from before `begin_reembedding` lacks its vectors. Later ones that lack them join `embedding_backlog`.';

CREATE FUNCTION comind.cancel_reembedding(tenant text, wait_seconds float8 DEFAULT 1) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_was_moving boolean := EXISTS (SELECT FROM reembeddings r WHERE r.tenant = cancel_reembedding.tenant);
BEGIN
    PERFORM refuse_unknown_tenant(tenant);
    IF v_was_moving THEN
        PERFORM lock_tenant_briefly(tenant, wait_seconds);
        PERFORM end_reembedding(tenant);
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_was_moving;
END
$$;
COMMENT ON FUNCTION comind.cancel_reembedding IS 'Gives up a change of model, and leaves its vectors to `drop_old_vectors`. False if there was none.';

-- Recall reads only the vectors of the tenant's model, so the others can go at leisure.
CREATE FUNCTION comind.drop_old_vectors(tenant text, after bigint DEFAULT NULL, "limit" integer DEFAULT 1000) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_after bigint := coalesce(after, 0);
    v_now tenant_settings;
    v_next reembeddings;
    v_keys bigint[];
    v_last bigint;
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 100000)), begin_job(tenant);
    v_now := settings_of(tenant);
    SELECT * INTO v_next FROM reembeddings r WHERE r.tenant = v_tenant;
    v_keys := ARRAY(SELECT m.key FROM memories m WHERE m.tenant = v_tenant AND m.key > v_after ORDER BY m.key LIMIT "limit");
    v_last := v_keys[cardinality(v_keys)];
    DELETE FROM vectors v
    WHERE v.tenant = v_tenant AND v.memory_key > v_after AND v.memory_key <= v_last AND (v.model, v.dimensions) <> (v_now.model, v_now.dimensions)
        AND (v.model, v.dimensions) IS DISTINCT FROM (v_next.model, v_next.dimensions);
    -- A transaction whose snapshot is older than the switch has still written with the old model.
    INSERT INTO unembedded
    SELECT v_tenant, m.key FROM memories m
    WHERE m.tenant = v_tenant AND m.key > v_after AND m.key <= v_last AND v_now.model IS NOT NULL AND NOT EXISTS (
        SELECT FROM vectors v
        WHERE v.tenant = v_tenant AND v.memory_key = m.key AND v.model = v_now.model AND v.dimensions = v_now.dimensions OFFSET 0)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        PERFORM wake(tenant);
    END IF;
    IF cardinality(v_keys) < "limit" THEN
        DELETE FROM cue_vectors v
        WHERE v.tenant = v_tenant AND (v.model, v.dimensions) <> (v_now.model, v_now.dimensions)
            AND (v.model, v.dimensions) IS DISTINCT FROM (v_next.model, v_next.dimensions);
        INSERT INTO unembedded_cues
        SELECT v_tenant, c.id FROM cues_lacking_vectors(v_tenant, v_now.model, v_now.dimensions) c ON CONFLICT DO NOTHING;
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_keys["limit"];
END
$$;
COMMENT ON FUNCTION comind.drop_old_vectors IS 'Drops, for a batch of memories, the vectors of models that the tenant neither has nor is moving to, and puts any that are left with none in `embedding_backlog`. Returns the next `after`, or null at the end.';

-- A use is a new row, so reinforcing locks no memory and rewrites no index of one. A foreign key would
-- lock the memory, so there is none: erase_memories removes these rows.
CREATE TABLE comind_private.uses (
    tenant text COLLATE "C" NOT NULL,
    memory_key bigint NOT NULL,
    at timestamptz NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    access float8 NOT NULL,
    consolidation float8 NOT NULL,
    is_folded boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, memory_key, at, id)
);
CREATE INDEX uses_unfolded ON comind_private.uses (tenant, at) WHERE NOT is_folded;
CALL comind_private.isolate_by_tenant('comind_private.uses');

CREATE TYPE comind.usage AS (access float8, consolidation float8, last_used_at timestamptz);
COMMENT ON TYPE comind.usage IS 'How much a memory is used: `access` is fast and fades, `consolidation` is slow and stays.';

CREATE FUNCTION comind_private.decay(p_since timestamptz, p_now timestamptz, p_half_life_days float8) RETURNS float8
LANGUAGE sql IMMUTABLE
-- The cap keeps the power from underflowing.
RETURN 0.5::float8 ^ least(greatest(date_part('epoch', p_now - p_since), 0) / 86400 / p_half_life_days, 60);

-- Access falls to 1/e in 14 days.
CREATE FUNCTION comind_private.faded(p_access float8, p_since timestamptz, p_now timestamptz) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN p_access * decay(p_since, p_now, 14 * ln(2::float8));

CREATE FUNCTION comind_private.add_use(p_sum comind.usage, p_at timestamptz, p_access float8, p_consolidation float8)
RETURNS comind.usage
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (least(faded(p_sum.access, p_sum.last_used_at, p_at) + p_access, 1), least(p_sum.consolidation + p_consolidation, 1), p_at)::comind.usage;
END
$$;

-- Feed it uses oldest first. The sum is itself one larger use, which is how rows are folded.
CREATE AGGREGATE comind_private.sum_of_uses(timestamptz, float8, float8) (
    SFUNC = comind_private.add_use, STYPE = comind.usage, INITCOND = '(0,0,)'
);

CREATE FUNCTION comind_private.unused_consolidation() RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 0.3;

CREATE FUNCTION comind_private.access_in_order(p_tenant text, p_key bigint, p_now timestamptz) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_sum comind.usage := (
        SELECT sum_of_uses(u.at, u.access, u.consolidation ORDER BY u.at) FROM uses u WHERE u.tenant = p_tenant AND u.memory_key = p_key);
BEGIN
    RETURN faded(v_sum.access, v_sum.last_used_at, p_now);
END
$$;

-- Uses that are all past, and too few to reach the cap, each fade alone. That needs no order, and is far quicker.
CREATE FUNCTION comind_private.usage_of(p_tenant text, p_key bigint, p_now timestamptz) RETURNS SETOF comind.usage
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT CASE WHEN sum(u.access) > 1 OR max(u.at) > p_now THEN access_in_order(p_tenant, p_key, p_now)
            ELSE coalesce(sum(faded(u.access, u.at, p_now)), 0) END,
        least(unused_consolidation() + coalesce(sum(u.consolidation), 0), 1), max(u.at)
    FROM uses u WHERE u.tenant = p_tenant AND u.memory_key = p_key
$$;

CREATE FUNCTION comind_private.fold_uses(p_tenant text, p_key bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sees_latest_commits() THEN
        WITH folded AS (
            DELETE FROM uses u
            WHERE u.tenant = p_tenant AND u.memory_key = p_key AND u.id = ANY (ARRAY(
                SELECT f.id FROM uses f WHERE f.tenant = p_tenant AND f.memory_key = p_key FOR UPDATE SKIP LOCKED))
            RETURNING u.*
        )
        INSERT INTO uses (tenant, memory_key, at, access, consolidation, is_folded)
        SELECT p_tenant, p_key, (s.total).last_used_at, (s.total).access, (s.total).consolidation, true
        FROM (SELECT sum_of_uses(f.at, f.access, f.consolidation ORDER BY f.at) AS total FROM folded f HAVING count(*) > 0) s;
    END IF;
END
$$;

CREATE FUNCTION comind.reinforce(tenant text, ids uuid[], strength float8 DEFAULT 1, at timestamptz DEFAULT NULL)
RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    c_access_per_use constant float8 := 0.1;
    c_consolidation_per_use constant float8 := 0.05;
    c_least_to_warm constant float8 := 0.5;
    -- A job folds them sooner. This keeps recall quick where no worker runs.
    c_most_rows constant integer := 16;
    v_outer text := enter_tenant(tenant);
    v_at timestamptz := coalesce(at, clock_timestamp());
    v_used uuid[];
    v_keys bigint[];
    v_cold uuid[];
BEGIN
    PERFORM refuse(coalesce(range_problem('strength', strength, 0, 1), time_problem('at', v_at))), lock_tenant(tenant);
    ids := ARRAY(SELECT survivor_of(tenant, used) FROM unnest(ids) used);
    SELECT coalesce(array_agg(m.id), '{}'), array_agg(m.key), array_agg(m.id) FILTER (WHERE m.tier = 'cold') INTO v_used, v_keys, v_cold
    FROM (SELECT m.id, m.key, m.tier FROM memories m WHERE m.tenant = reinforce.tenant AND m.id = ANY (ids) ORDER BY m.id) m;
    INSERT INTO uses (tenant, memory_key, at, access, consolidation)
    SELECT tenant, unnest(v_keys), v_at, strength * c_access_per_use, strength * c_consolidation_per_use;
    PERFORM fold_uses(tenant, used) FROM unnest(v_keys) used
    WHERE EXISTS (SELECT FROM uses u WHERE u.tenant = reinforce.tenant AND u.memory_key = used OFFSET c_most_rows);
    IF strength >= c_least_to_warm AND v_cold IS NOT NULL THEN
        PERFORM move_tier(cold.m, 'warm', 'used')
        FROM (
            SELECT ROW(m.*)::memories AS m FROM memories m WHERE m.tenant = reinforce.tenant AND m.id = ANY (v_cold) AND m.tier = 'cold'
            ORDER BY m.id FOR NO KEY UPDATE SKIP LOCKED) cold;
    END IF;
    IF v_used <> '{}' THEN
        PERFORM audit(tenant, 'reinforce', NULL, jsonb_build_object('ids', v_used, 'strength', strength));
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN cardinality(v_used);
END
$$;
COMMENT ON FUNCTION comind.reinforce IS 'Records one use of each memory, and at a strength of 0.5 or more warms those that were cold. Returns how many there were: one that has been erased since it was recalled is no error.';

CREATE FUNCTION comind.usage_of(tenant text, id uuid, now timestamptz DEFAULT NULL) RETURNS SETOF comind.usage
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_key bigint := (memory_by_id(tenant, survivor_of(tenant, id))).key;
BEGIN
    RETURN QUERY SELECT * FROM usage_of(tenant, v_key, coalesce(now, statement_timestamp()));
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.usage_of IS 'A memory''s use scores, faded to `now`.';

CREATE FUNCTION comind.register_tools(tenant text, tools jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v tool_versions;
    v_versions jsonb := '{}';
BEGIN
    v.tenant := tenant;
    FOR v.name, v.definition IN SELECT t ->> 'name', t - 'name' FROM jsonb_array_elements(tools) t ORDER BY 1 LOOP
        PERFORM refuse(coalesce(
            text_problem('the name of a tool', v.name, 64), choice_problem('effect', v.definition ->> 'effect', '{read,write,destructive}')));
        v.digest := digest(v.definition::text);
        -- A conflict means that another process has just taken the number, perhaps for the same definition.
        LOOP
            v.version := (SELECT t.version FROM tool_versions t WHERE t.tenant = v.tenant AND t.name = v.name AND t.digest = v.digest);
            EXIT WHEN v.version IS NOT NULL;
            v.version := (SELECT coalesce(max(t.version), 0) + 1 FROM tool_versions t WHERE t.tenant = v.tenant AND t.name = v.name);
            v.recorded_at := clock_timestamp();
            INSERT INTO tool_versions SELECT v.* ON CONFLICT DO NOTHING;
            CONTINUE WHEN NOT FOUND;
            UPDATE capabilities c SET version = v.version, successes = 0, faults = 0, resting_until = NULL
            WHERE c.tenant = v.tenant AND c.tool = v.name;
            PERFORM audit(tenant, 'register_tool', NULL, jsonb_build_object('tool', v.name, 'version', v.version));
        END LOOP;
        v_versions := v_versions || jsonb_build_object(v.name, v.version);
    END LOOP;
    PERFORM leave_tenant(v_outer);
    RETURN v_versions;
END
$$;
COMMENT ON FUNCTION comind.register_tools IS 'Stores the definitions that are new, each `{name, effect, description, parameters}`, and returns every tool''s version.';

CREATE FUNCTION comind.tools(tenant text)
RETURNS TABLE (name text, version integer, effect text, description text, parameters jsonb, recorded_at timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT t.name COLLATE "default", t.version, t.definition ->> 'effect', t.definition ->> 'description', t.definition -> 'parameters', t.recorded_at
    FROM tool_versions t WHERE t.tenant = tools.tenant ORDER BY t.name, t.version;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.tools IS 'Every version of every tool that a turn has been given.';

CREATE FUNCTION comind_private.is_stable(c comind_private.capabilities) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce((c).successes >= 3, false);

-- A learnt procedure is stable while each of its operations is.
CREATE FUNCTION comind_private.is_stable(m comind_private.memories) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce(bool_and(is_stable(ROW(c.*)::capabilities)), false)
    FROM jsonb_path_query(m.metadata, '$.operations[*]') o LEFT JOIN capabilities c ON c.tenant = m.tenant AND c.operation = o #>> '{}'
$$;

-- All NULL if this version of the tool has no record.
CREATE FUNCTION comind_private.capability_of(p_call comind_private.tool_calls) RETURNS comind_private.capabilities
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT c FROM capabilities c WHERE c.tenant = p_call.tenant AND c.operation = p_call.operation AND c.version = p_call.version);
END
$$;

CREATE FUNCTION comind_private.put_capability(p_call comind_private.tool_calls, p_event text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_faults_to_rest constant integer := 3;
    c_rest constant interval := '30 seconds';
    v_old capabilities;
    v capabilities;
BEGIN
    INSERT INTO capabilities VALUES (p_call.tenant, p_call.operation, p_call.tool, p_call.version, 0, 0, NULL) ON CONFLICT DO NOTHING;
    SELECT * INTO v_old FROM capabilities c WHERE c.tenant = p_call.tenant AND c.operation = p_call.operation FOR NO KEY UPDATE;
    v := CASE WHEN v_old.version = p_call.version THEN v_old
        ELSE (p_call.tenant, p_call.operation, p_call.tool, p_call.version, 0, 0, NULL)::capabilities END;
    v.successes := CASE p_event WHEN 'verified' THEN v.successes + 1 WHEN 'answered' THEN v.successes ELSE 0 END;
    v.faults := CASE p_event WHEN 'fault' THEN v.faults + 1 WHEN 'answered' THEN 0 ELSE v.faults END;
    v.resting_until := CASE WHEN p_event = 'fault' AND v.faults >= c_faults_to_rest THEN clock_timestamp() + c_rest
        WHEN v.faults > 0 THEN v.resting_until END;
    UPDATE capabilities c SET version = v.version, successes = v.successes, faults = v.faults, resting_until = v.resting_until
    WHERE c.tenant = v.tenant AND c.operation = v.operation;
    IF is_stable(v) <> is_stable(v_old) THEN
        PERFORM audit(v.tenant, CASE WHEN is_stable(v) THEN 'stabilise' ELSE 'destabilise' END, NULL, jsonb_build_object('operation', v.operation));
    END IF;
END
$$;

-- A turn counts once for each operation that last succeeded in it. One that policy blocked says nothing either way.
CREATE FUNCTION comind_private.count_successes(p_turn comind_private.turns) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_call tool_calls;
BEGIN
    FOR v_call IN
        SELECT DISTINCT ON (c.operation) * FROM tool_calls c
        WHERE c.tenant = p_turn.tenant AND c.turn_id = p_turn.id AND c.attempts > 0 AND p_turn.status <> 'blocked'
        ORDER BY c.operation, c.place DESC
    LOOP
        CONTINUE WHEN v_call.status <> 'succeeded';
        PERFORM put_capability(v_call, CASE p_turn.status WHEN 'completed' THEN 'verified' ELSE 'failure' END);
    END LOOP;
END
$$;

CREATE FUNCTION comind.capabilities(tenant text)
RETURNS TABLE (operation text, tool text, version integer, successes integer, is_stable boolean, tier text, resting_until timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT c.operation COLLATE "default", c.tool COLLATE "default", c.version, c.successes, is_stable(ROW(c.*)::comind_private.capabilities),
        CASE WHEN is_stable(ROW(c.*)::comind_private.capabilities) THEN 'canonical' ELSE 'warm' END, c.resting_until
    FROM comind_private.capabilities c WHERE c.tenant = capabilities.tenant ORDER BY c.operation;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.capabilities IS 'How far each operation of a tool has proved itself. It is stable after three verified successes in a row, in distinct turns.';

-- The index memories_by_disuse spells this out too, or the planner could not use it.
CREATE FUNCTION comind_private.never_goes_cold(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).valid_until IS NULL AND (m).closed_at IS NULL AND ((m).type IN ('CONSTRAINT', 'TASK') OR (m).fact_key IS NOT NULL);

CREATE FUNCTION comind_private.move_problem(m comind_private.memories, p_tier text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN ((m).tier, p_tier) NOT IN (
            ('warm', 'hot'), ('warm', 'cold'), ('warm', 'canonical'), ('hot', 'warm'), ('hot', 'canonical'),
            ('cold', 'warm'), ('canonical', 'warm'), ('ephemeral', 'warm')
        ) THEN format('a memory cannot move from %s to %s: %s', (m).tier, p_tier, CASE p_tier
            WHEN 'ephemeral' THEN 'only a write with a scratch scope is ephemeral' ELSE 'move it to warm first' END)
        WHEN p_tier = 'cold' AND never_goes_cold(m) THEN 'constraints, live keyed facts and open tasks never go cold'
        WHEN p_tier IN ('hot', 'canonical') AND (m).valid_until IS NOT NULL THEN 'a superseded conclusion cannot be promoted'
        WHEN p_tier = 'canonical' AND (m).type = 'PROCEDURE' AND NOT is_stable(m) THEN 'only a stable procedure can be canonical'
        WHEN (m).tier = 'ephemeral' AND (m).type <> 'OBSERVATION'
            THEN 'a scratch conclusion cannot be kept as it is: keep its sources, and conclude it again'
    END
$$;

-- The caller holds the memory's row lock.
CREATE FUNCTION comind_private.move_tier(p_memory comind_private.memories, p_tier text, p_reason text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    PERFORM refuse(move_problem(p_memory, p_tier));
    UPDATE memories m SET tier = p_tier, is_promoted = false, scratch = NULL, expires_at = NULL, touched_at = v_now
    WHERE m.tenant = p_memory.tenant AND m.id = p_memory.id;
    IF p_memory.scratch IS NOT NULL AND p_memory.source_id IS NOT NULL THEN
        p_memory.source_key := source_key(to_jsonb(p_memory) - 'scratch');
        BEGIN
            UPDATE memories m SET source_key = p_memory.source_key WHERE m.tenant = p_memory.tenant AND m.id = p_memory.id;
        EXCEPTION WHEN unique_violation THEN
            PERFORM refuse('a memory with that source_id exists outside the scratch scope');
        END;
    END IF;
    PERFORM reshelve(p_memory.tenant, p_memory.id);
    PERFORM audit(p_memory.tenant, 'move_tier', p_memory.id,
        jsonb_build_object('from', p_memory.tier, 'to', p_tier, 'reason', p_reason));
END
$$;

-- A memory that is said again, edited or brought back into force starts its time of disuse anew.
CREATE FUNCTION comind_private.touch(p_tenant text, p_id uuid, p_reason text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_memory memories;
BEGIN
    UPDATE memories m SET touched_at = v_now WHERE m.tenant = p_tenant AND m.id = p_id RETURNING * INTO v_memory;
    IF v_memory.tier = 'cold' THEN
        PERFORM move_tier(v_memory, 'warm', p_reason);
    END IF;
END
$$;

CREATE FUNCTION comind.set_tier(tenant text, id uuid, tier text, reason text DEFAULT 'asked by the owner')
RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_memory memories;
BEGIN
    PERFORM refuse(coalesce(choice_problem('tier', tier, tiers()), text_problem('reason', reason, 4096))), lock_tenant(tenant);
    v_memory := locked_survivor(tenant, id);
    id := v_memory.id;
    IF v_memory.tier <> tier THEN
        PERFORM move_tier(v_memory, tier, reason);
    ELSIF v_memory.is_promoted THEN
        UPDATE memories m SET is_promoted = false WHERE m.tenant = v_memory.tenant AND m.id = v_memory.id;
        PERFORM audit(tenant, 'vouch', id);
    END IF;
    RETURN QUERY SELECT * FROM comind.get(tenant, id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_tier IS 'Moves a memory to another tier, where that move is legal. The id of a merged conclusion stands for its survivor.';

-- What imports and automatic conclusions must not bring back. A digest names a source, never a text.
CREATE TABLE comind_private.tombstones (
    tenant text COLLATE "C" NOT NULL,
    digest uuid NOT NULL,
    erased_id uuid NOT NULL,
    PRIMARY KEY (tenant, digest)
);
CALL comind_private.isolate_by_tenant('comind_private.tombstones');

CREATE FUNCTION comind_private.erased_as(p_tenant text, p_digest uuid) RETURNS uuid
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (SELECT t.erased_id FROM tombstones t WHERE t.tenant = p_tenant AND t.digest = p_digest);
END
$$;

-- A model can word a forgotten fact anew, so its tombstones bar its sources and not its words.
CREATE FUNCTION comind_private.conclusion_digest(p_type text, p_source uuid, p_context text) RETURNS uuid
LANGUAGE sql STABLE
RETURN digest(CASE WHEN p_type = 'SUMMARY' THEN 'summarised' WHEN p_type = 'PROCEDURE' THEN 'learnt' ELSE 'concluded' END,
    p_source::text, p_context);

-- The forgotten conclusion that bars a source. One that the context could never see bars nothing there.
CREATE FUNCTION comind_private.barred_by(p_tenant text, p_type text, p_source uuid, p_context text) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT erased FROM unnest(lineage(p_context)) path, erased_as(p_tenant, conclusion_digest(p_type, p_source, path)) erased
        WHERE erased IS NOT NULL LIMIT 1);
END
$$;

-- All that may hold the text of the memories: what was derived from them, and what a turn wrote after
-- it was shown one of them.
CREATE FUNCTION comind_private.reach_of_erasure(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (id, is_turn) AS (
            SELECT unnest(p_ids), false
            UNION
            SELECT step.* FROM reached r, LATERAL (
                SELECT e.from_id, false FROM edges e WHERE e.tenant = p_tenant AND e.to_id = r.id AND e.relation = 'derived_from'
                UNION ALL
                SELECT t.turn_id, true FROM turn_memories t WHERE t.tenant = p_tenant AND t.memory_id = r.id AND t.was_shown
                UNION ALL
                SELECT t.memory_id, false FROM turn_memories t WHERE r.is_turn AND t.tenant = p_tenant AND t.turn_id = r.id AND t.was_written
                OFFSET 0) step
        )
        SELECT r.id FROM reached r WHERE NOT r.is_turn ORDER BY r.id);
END
$$;

CREATE FUNCTION comind_private.turns_holding(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT t.id FROM turn_memories m JOIN turns t ON t.tenant = m.tenant AND t.id = m.turn_id
        WHERE m.tenant = p_tenant AND m.memory_id = ANY (p_ids) AND NOT t.is_erased ORDER BY 1)
$$;

-- One thread, or with none every thread of the context and of those below it.
CREATE FUNCTION comind_private.is_among_threads(p_path text, p_name text, p_context text, p_thread text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_thread IS NULL THEN is_within(p_path, p_context) ELSE (p_path, p_name) = (p_context, p_thread) END;

CREATE FUNCTION comind_private.erase_threads(p_tenant text, p_context text, p_thread text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM turns t WHERE t.tenant = p_tenant AND is_among_threads(t.context, t.thread, p_context, p_thread);
    DELETE FROM branches b WHERE b.tenant = p_tenant AND is_among_threads(b.context, b.thread, p_context, p_thread);
    DELETE FROM compactions c WHERE c.tenant = p_tenant AND is_among_threads(c.context, c.thread, p_context, p_thread);
$$;

-- A turn that was paused cannot go on without its text.
CREATE FUNCTION comind_private.erase_turn_texts(p_tenant text, p_turns uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM turn_texts x WHERE x.tenant = p_tenant AND x.turn_id = ANY (p_turns);
    PERFORM close_calls(p_tenant, p_turns, p_is_over => true);
    UPDATE tool_calls c SET texts = '{}' WHERE c.tenant = p_tenant AND c.turn_id = ANY (p_turns);
    UPDATE turns t SET is_erased = true, status = CASE WHEN t.status = 'paused' THEN 'failed' ELSE t.status END
    WHERE t.tenant = p_tenant AND t.id = ANY (p_turns);
END
$$;

-- The only way that a memory leaves. p_ids is the whole reach. Other tables follow by cascade.
CREATE FUNCTION comind_private.erase_memories(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories;
BEGIN
    PERFORM erase_turn_texts(p_tenant, turns_holding(p_tenant, p_ids));
    DELETE FROM turn_memories t WHERE t.tenant = p_tenant AND t.memory_id = ANY (p_ids);
    FOR v_memory IN SELECT * FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_ids) LOOP
        PERFORM unindex_words(v_memory);
        DELETE FROM uses u WHERE u.tenant = p_tenant AND u.memory_key = v_memory.key;
    END LOOP;
    DELETE FROM unconsolidated u WHERE u.tenant = p_tenant AND u.memory_id = ANY (p_ids);
    DELETE FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_ids);
    PERFORM audit_erasure(p_tenant, p_ids);
END
$$;

CREATE FUNCTION comind_private.erase_lenses(p_tenant text, p_context text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_subjects uuid[];
BEGIN
    DELETE FROM cues c WHERE c.tenant = p_tenant AND is_within(c.context, p_context);
    WITH erased_goals AS (DELETE FROM goals g WHERE g.tenant = p_tenant AND is_within(g.context, p_context) RETURNING g.id),
        erased_identities AS (DELETE FROM identities i WHERE i.tenant = p_tenant AND is_within(i.context, p_context) RETURNING i.id)
    SELECT array_agg(e.id) INTO v_subjects FROM (SELECT id FROM erased_goals UNION ALL SELECT id FROM erased_identities) e;
    PERFORM audit_erasure(p_tenant, v_subjects);
END
$$;

-- What is left of a tenant once its memories and lenses are gone. The chain, the tombstones, the spend cap and
-- the state of its jobs stay: they hold no text.
CREATE FUNCTION comind_private.erase_settings(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tenant_profiles p WHERE p.tenant = p_tenant;
    DELETE FROM episodes e WHERE e.tenant = p_tenant;
    DELETE FROM adjustments a WHERE a.tenant = p_tenant;
    DELETE FROM tool_versions t WHERE t.tenant = p_tenant;
    DELETE FROM capabilities c WHERE c.tenant = p_tenant;
    DELETE FROM tenant_settings s WHERE s.tenant = p_tenant;
    DELETE FROM corpus_counts c WHERE c.tenant = p_tenant;
    PERFORM end_reembedding(p_tenant);
    PERFORM audit_erasure(p_tenant, ARRAY(
        SELECT DISTINCT e.subject FROM audit_events e WHERE e.tenant = p_tenant AND e.payload IS NOT NULL AND e.action <> 'forget'));
END
$$;

CREATE TYPE comind.receipt AS (
    id uuid,
    at timestamptz,
    dry_run boolean,
    erased uuid[],
    derived uuid[],
    requeued uuid[],
    traces uuid[],
    goals bigint,
    identities bigint
);
COMMENT ON TYPE comind.receipt IS 'What an erasure took: the memories in its scope, those derived from them, which of these wait to be derived again, and the traces that lost their text. `id` is the subject of its audit event.';

CREATE FUNCTION comind_private.erasure_targets(p_tenant text, p_ids uuid[], p_context text, p_thread text) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_ids IS NOT NULL THEN
        -- Conclusions that were merged are one memory, by whichever id.
        p_ids := ARRAY(SELECT m.id FROM unnest(p_ids) wanted, memory_by_id(p_tenant, survivor_of(p_tenant, wanted)) m);
        RETURN ARRAY(
            SELECT unnest(p_ids)
            UNION SELECT e.from_id FROM edges e WHERE e.tenant = p_tenant AND e.to_id = ANY (p_ids) AND e.relation = 'merged_into' ORDER BY 1);
    ELSIF p_thread IS NOT NULL THEN
        RETURN ARRAY(SELECT m.id FROM memories m WHERE m.tenant = p_tenant AND m.context = p_context AND m.thread = p_thread ORDER BY 1);
    END IF;
    RETURN ARRAY(
        SELECT m.id FROM memories m
        WHERE m.tenant = p_tenant AND m.context = ANY (descendants(p_tenant, p_context) || p_context) ORDER BY 1);
END
$$;

CREATE FUNCTION comind.forget(
    tenant text, ids uuid[] DEFAULT NULL, context text DEFAULT NULL, thread text DEFAULT NULL,
    everything boolean DEFAULT false, dry_run boolean DEFAULT false
) RETURNS SETOF comind.receipt
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := context_path(context);
    v_is_whole_context boolean := ids IS NULL AND thread IS NULL;
    v_all uuid[];
    v_requeued rederivations[];
    v comind.receipt;
BEGIN
    PERFORM refuse(CASE
        WHEN (ids IS NOT NULL)::integer + (v_context <> '' OR thread IS NOT NULL)::integer + (everything IS TRUE)::integer <> 1
            OR ids = '{}'
        THEN 'name one scope to forget: ids, a thread, a context other than the root, or everything'
        WHEN dry_run IS NULL THEN 'dry_run must be true or false'
        WHEN NOT dry_run AND NOT sees_latest_commits()
        THEN 'forget needs read committed isolation: an older snapshot could miss what has been derived since'
    END);
    IF NOT dry_run THEN
        PERFORM lock_tenant(tenant, p_alone => true);
    END IF;

    v.erased := erasure_targets(tenant, ids, v_context, thread);
    v_all := reach_of_erasure(tenant, v.erased);
    v.traces := turns_holding(tenant, v_all);
    v.derived := ARRAY(SELECT unnest(v_all) EXCEPT SELECT unnest(v.erased) ORDER BY 1);
    v_requeued := ARRAY(
        SELECT (m.tenant, m.id, e.to_id, m.type)::rederivations
        FROM memories m JOIN edges e ON e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'derived_from'
        WHERE m.tenant = forget.tenant AND m.id = ANY (v.derived) AND m.scratch IS NULL AND NOT m.retracted AND e.to_id <> ALL (v_all));
    v.requeued := ARRAY(SELECT DISTINCT r.erased_id FROM unnest(v_requeued) r ORDER BY 1);
    v.goals := (SELECT count(*) FROM goals g WHERE v_is_whole_context AND g.tenant = forget.tenant AND is_within(g.context, v_context));
    v.identities := (
        SELECT count(DISTINCT i.context) FROM identities i
        WHERE v_is_whole_context AND i.tenant = forget.tenant AND is_within(i.context, v_context));
    v.at := clock_timestamp();
    v.dry_run := dry_run;

    IF NOT dry_run THEN
        INSERT INTO rederivations SELECT * FROM unnest(v_requeued) r WHERE r.type <> 'PROCEDURE';
        INSERT INTO episodes
        SELECT r.tenant, r.erased_id, CASE r.type WHEN 'SUMMARY' THEN 'summarise' ELSE 'distil' END, array_agg(r.source_id)
        FROM unnest(v_requeued) r WHERE r.type <> 'PROCEDURE' GROUP BY r.tenant, r.erased_id, r.type;
        PERFORM learn_again(tenant, ARRAY(SELECT r.source_id FROM unnest(v_requeued) r WHERE r.type = 'PROCEDURE'));
        INSERT INTO tombstones
        SELECT m.tenant, m.source_key, m.id FROM memories m
        WHERE m.tenant = forget.tenant AND m.id = ANY (v.erased) AND m.source_key IS NOT NULL
        UNION ALL
        SELECT m.tenant, conclusion_digest(m.type, e.to_id, m.context), m.id
        FROM memories m JOIN edges e ON e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'derived_from'
        WHERE m.tenant = forget.tenant AND m.id = ANY (v.erased) AND e.to_id <> ALL (v_all)
        ON CONFLICT DO NOTHING;
        PERFORM erase_memories(tenant, v_all);
        IF ids IS NULL THEN
            PERFORM erase_threads(tenant, v_context, thread);
        END IF;
        IF v_is_whole_context THEN
            PERFORM erase_lenses(tenant, v_context);
        END IF;
        IF everything THEN
            PERFORM erase_settings(tenant);
        END IF;
        v.id := gen_random_uuid();
        PERFORM audit(tenant, 'forget', v.id, jsonb_build_object(
            'erased', cardinality(v.erased), 'derived', cardinality(v.derived), 'goals', v.goals, 'identities', v.identities));
    END IF;
    RETURN NEXT v;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.forget IS 'Erases memories, a thread of a context, a context with its descendants, or everything, and all that was derived from them. It waits for the tenant''s writers, and they for it.';

CREATE FUNCTION comind.cool(tenant text, now timestamptz DEFAULT NULL, cold_after_days float8 DEFAULT 180, "limit" integer DEFAULT 200)
RETURNS TABLE (examined integer, cooled integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_disused_since timestamptz;
    v_last_use timestamptz;
    v_memory memories;
BEGIN
    PERFORM refuse(coalesce(range_problem('cold_after_days', cold_after_days, 0, 100000), time_problem('now', now))), begin_job(tenant);
    v_disused_since := coalesce(now, clock_timestamp()) - cold_after_days * interval '24 hours';
    examined := 0;
    cooled := 0;
    FOR v_memory IN
        SELECT * FROM memories m WHERE m.tenant = cool.tenant AND m.tier = 'warm' AND m.touched_at <= v_disused_since AND NOT never_goes_cold(ROW(m.*))
        LIMIT "limit" FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        examined := examined + 1;
        v_last_use := (SELECT max(u.at) FROM uses u WHERE u.tenant = v_memory.tenant AND u.memory_key = v_memory.key);
        IF v_last_use > v_disused_since THEN
            -- So that it is not due again until that use is old.
            UPDATE memories m SET touched_at = v_last_use WHERE m.tenant = v_memory.tenant AND m.id = v_memory.id;
        ELSE
            PERFORM move_tier(v_memory, 'cold', 'disused');
            cooled := cooled + 1;
        END IF;
    END LOOP;
    RETURN NEXT;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.cool IS 'Examines up to `limit` memories that have not been touched for long, and moves those that are also unused to the cold tier.';

CREATE FUNCTION comind.expire(tenant text, now timestamptz DEFAULT NULL, "limit" integer DEFAULT 200)
RETURNS TABLE (memories integer, branches integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_now timestamptz := coalesce(now, clock_timestamp());
    v_expired uuid[] := '{}';
    v_branches uuid[] := '{}';
BEGIN
    PERFORM refuse(time_problem('now', v_now));
    -- What has expired is hidden already, so its removal can wait for a moment with no writer.
    IF sees_latest_commits() AND (
        EXISTS (SELECT FROM comind_private.memories m WHERE m.tenant = v_tenant AND m.expires_at <= v_now)
        OR EXISTS (SELECT FROM comind_private.branches b WHERE b.tenant = v_tenant AND b.status = 'open' AND b.expires_at <= v_now)
    ) THEN
        IF pg_try_advisory_xact_lock(tenant_lock(tenant)) THEN
            PERFORM begin_job(tenant);
            WITH closed AS (
                UPDATE comind_private.branches b SET status = 'expired'
                WHERE b.tenant = v_tenant AND b.status = 'open' AND b.expires_at <= v_now RETURNING b.id
            )
            SELECT coalesce(array_agg(c.id), '{}') INTO v_branches FROM closed c;
            IF v_branches <> '{}' THEN
                UPDATE comind_private.memories m SET expires_at = v_now
                WHERE m.tenant = v_tenant AND m.expires_at > v_now AND m.scratch = ANY (v_branches::text[]);
                PERFORM audit_each(tenant, 'expire_branch', v_branches, NULL);
            END IF;
            v_expired := reach_of_erasure(tenant, ARRAY(
                SELECT m.id FROM comind_private.memories m WHERE m.tenant = v_tenant AND m.expires_at <= v_now LIMIT "limit"));
            -- What a branch has merged stays.
            v_expired := ARRAY(SELECT m.id FROM comind_private.memories m WHERE m.tenant = v_tenant AND m.id = ANY (v_expired) AND m.scratch IS NOT NULL);
            PERFORM erase_memories(tenant, v_expired);
        END IF;
    END IF;
    RETURN QUERY SELECT cardinality(v_expired), cardinality(v_branches);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.expire IS 'Closes the branches whose time is up, and removes up to `limit` expired memories. It does nothing while the tenant has an open writer.';

CREATE FUNCTION comind.archive_traces(tenant text, retention_days float8, now timestamptz DEFAULT NULL, "limit" integer DEFAULT 200) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_before timestamptz;
    v_turns uuid[];
BEGIN
    PERFORM refuse(coalesce(range_problem('retention_days', retention_days, 0, 100000), time_problem('now', now))), begin_job(tenant);
    v_before := coalesce(now, clock_timestamp()) - retention_days * interval '24 hours';
    v_turns := ARRAY(
        SELECT t.id FROM turns t WHERE t.tenant = archive_traces.tenant AND t.finished_at <= v_before AND NOT t.is_erased AND t.status <> 'paused'
        ORDER BY t.finished_at LIMIT "limit" FOR NO KEY UPDATE SKIP LOCKED);
    IF v_turns <> '{}' THEN
        PERFORM erase_turn_texts(tenant, v_turns), audit(tenant, 'archive', NULL, jsonb_build_object('turns', cardinality(v_turns), 'before', v_before));
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN cardinality(v_turns);
END
$$;
COMMENT ON FUNCTION comind.archive_traces IS 'Drops the prompts, raw replies and tool texts of turns that ended more than so many days ago. Their figures, messages and responses stay.';

CREATE FUNCTION comind.fold_counters(tenant text, "limit" integer DEFAULT 500) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_joined integer;
    v_keys bigint[] := ARRAY(
        SELECT DISTINCT oldest.memory_key
        FROM (SELECT u.memory_key FROM uses u WHERE u.tenant = fold_counters.tenant AND NOT u.is_folded ORDER BY u.at LIMIT "limit") oldest);
BEGIN
    PERFORM begin_job(tenant);
    PERFORM fold_counts(tenant);
    PERFORM fold_uses(tenant, memory_key) FROM unnest(v_keys) memory_key;
    v_joined := join_graph(tenant, "limit");
    PERFORM leave_tenant(v_outer);
    RETURN greatest(cardinality(v_keys), v_joined);
END
$$;
COMMENT ON FUNCTION comind.fold_counters IS 'Sums the rows that writers have appended to the tenant''s totals, and to the uses of up to `limit` memories, and moves as many of a large tenant''s early vectors into the graph. Returns the larger count.';

CREATE FUNCTION comind_private.utc_offset(p_spelled text) RETURNS integer
LANGUAGE sql STABLE
RETURN date_part('epoch', p_spelled::timestamp - (p_spelled::timestamptz AT TIME ZONE 'UTC'));

CREATE FUNCTION comind_private.scratch_life() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '24 hours';

CREATE FUNCTION comind_private.new_memory(p_tenant text, p_fields jsonb, p_id uuid, p_now timestamptz)
RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v memories;
BEGIN
    v.tenant := p_tenant;
    v.id := p_id;
    v.at := p_now;
    v.tags := '{}';
    v.metadata := '{}';
    v.importance := 0.5;
    v.confidence := 1;
    v.attribution := 'told';
    v.type := 'OBSERVATION';
    v.stale := false;
    v.retracted := false;
    v.is_promoted := false;
    v.version := 1;
    v.touched_at := p_now;
    v.recorded_at := p_now;
    v.updated_at := p_now;
    v := jsonb_populate_record(v, p_fields);
    v.utc_offset := coalesce(utc_offset(p_fields ->> 'at'), 0);
    v.context := context_path(v.context);
    v.tier := CASE WHEN v.scratch IS NULL THEN 'warm' ELSE 'ephemeral' END;
    v.expires_at := CASE WHEN v.scratch IS NOT NULL THEN coalesce(v.expires_at, p_now + scratch_life()) END;
    v.shelf := shelf_of(v);
    v.source_key := source_key(p_fields);
    RETURN v;
END
$$;

-- Puts new memories in line for consolidation and for any next model, lifts the bar on their sources, and audits them.
CREATE FUNCTION comind_private.record_arrival(p_tenant text, p_memories comind_private.memories[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories;
    v_waiting unconsolidated[];
    v_sources uuid[];
    v_ids uuid[];
    v_payloads jsonb[];
BEGIN
    FOREACH v_memory IN ARRAY p_memories LOOP
        IF v_memory.scratch IS NULL AND v_memory.type NOT IN ('SUMMARY', 'PROCEDURE') THEN
            v_waiting := v_waiting || (p_tenant, v_memory.id, v_memory.recorded_at)::unconsolidated;
        END IF;
        v_sources := v_sources || v_memory.source_key;
        v_ids := v_ids || v_memory.id;
        v_payloads := v_payloads || jsonb_build_object('context', v_memory.context, 'digest', text_digest(NULL, v_memory.content));
    END LOOP;
    INSERT INTO unconsolidated SELECT * FROM unnest(v_waiting);
    PERFORM queue_for_next_model(p_tenant, v_ids);
    DELETE FROM tombstones t WHERE t.tenant = p_tenant AND t.digest = ANY (v_sources);
    PERFORM audit_each(p_tenant, CASE v_memory.type WHEN 'OBSERVATION' THEN 'remember' ELSE 'conclude' END, v_ids, v_payloads);
END
$$;

-- Stores the memories whose source is new, and returns them as stored, in order of id.
CREATE FUNCTION comind_private.insert_memories(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_vectors jsonb
) RETURNS comind_private.memories[]
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings := settings_of(p_tenant);
    v_all analysed[] := each_analysed(p_memories, v_settings.language::regconfig);
    v_analysed analysed;
    v_ids uuid[];
    v_memories memories[];
    v_inserted memories[];
    v_indexed analysed[];
BEGIN
    FOREACH v_analysed IN ARRAY v_all LOOP
        v_ids := v_ids || (v_analysed.memory).id;
        v_memories := v_memories || v_analysed.memory;
    END LOOP;
    WITH inserted AS (
        -- In order of source, so that two calls that overlap cannot deadlock.
        INSERT INTO memories AS m OVERRIDING USER VALUE SELECT * FROM unnest(v_memories) n ORDER BY n.source_key, n.id
        ON CONFLICT (tenant, source_key) WHERE source_key IS NOT NULL DO NOTHING
        RETURNING m.id, ROW(m.*)::memories AS memory
    )
    SELECT array_agg(i.memory), array_agg((i.memory, (v_all[array_position(v_ids, i.id)]).passages)::analysed)
    INTO v_inserted, v_indexed FROM (SELECT * FROM inserted ORDER BY id) i;

    IF v_inserted IS NULL THEN
        PERFORM refuse_other_model(v_settings, p_model, dimensions_of(p_vectors));
        RETURN '{}';
    END IF;
    PERFORM index_words(p_tenant, v_indexed), count_memories(p_tenant, v_inserted, 1),
        index_meaning(p_tenant, v_settings, v_inserted, p_model, p_vectors), record_arrival(p_tenant, v_inserted);
    RETURN v_inserted;
END
$$;

-- Writes the changes over a memory, keeps what it was, and says whether anything changed.
CREATE FUNCTION comind_private.revise(p_tenant text, p_id uuid, p_changes jsonb, p_model text, p_vectors jsonb)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_old memories := memory_by_id(p_tenant, p_id);
    v_new memories := jsonb_populate_record(v_old, p_changes);
BEGIN
    -- Saying the same again takes no lock.
    IF v_new = v_old AND (p_vectors IS NULL OR (SELECT s.embedded FROM shown(v_old) s)) THEN
        RETURN false;
    END IF;
    -- An edit reaches other rows, as conclusions do, so it takes the same lock first.
    PERFORM lock_context(p_tenant, v_old.context);
    v_old := locked_memory(p_tenant, p_id);
    PERFORM refuse(merged_problem(v_old));
    v_new := jsonb_populate_record(v_old, p_changes);
    PERFORM refuse(CASE
        WHEN v_old.type <> 'OBSERVATION' AND v_new.at <> v_old.at THEN 'the time of a conclusion cannot be changed: conclude it again'
        WHEN v_old.scratch IS NULL AND v_new.expires_at IS NOT NULL THEN 'only a memory with a scratch scope expires' END);

    IF v_new <> v_old THEN
        INSERT INTO memory_versions (tenant, memory_id, version, fields)
        SELECT p_tenant, p_id, v_old.version, to_jsonb(s) FROM shown(v_old) s;
        v_new.utc_offset := coalesce(utc_offset(p_changes ->> 'at'), v_old.utc_offset);
        v_new.claim := claim(v_new.type, v_new.content);
        UPDATE memories m
        SET content = v_new.content, speaker = v_new.speaker, role = v_new.role, at = v_new.at, tags = v_new.tags,
            metadata = v_new.metadata, importance = v_new.importance, confidence = v_new.confidence,
            attribution = v_new.attribution, source_type = v_new.source_type, source_uri = v_new.source_uri,
            utc_offset = v_new.utc_offset,
            title = v_new.title, expires_at = v_new.expires_at, claim = v_new.claim,
            stale = v_old.stale AND v_new.content = v_old.content, version = v_old.version + 1, updated_at = v_now,
            edited_at = CASE WHEN v_new.content = v_old.content THEN v_old.edited_at ELSE v_now END
        WHERE m.tenant = p_tenant AND m.id = p_id;
        PERFORM audit(p_tenant, 'update', p_id,
            jsonb_build_object('version', v_old.version + 1, 'digest', text_digest(NULL, v_new.content)));
    END IF;
    IF (v_new.speaker, v_new.title, v_new.content) IS DISTINCT FROM (v_old.speaker, v_old.title, v_old.content) THEN
        PERFORM touch(p_tenant, p_id, 'edited');
        UPDATE memories m SET stale = true
        WHERE m.tenant = p_tenant AND m.id = ANY (array_remove(with_dependents(p_tenant, ARRAY[p_id]), p_id)) AND NOT m.stale;
        PERFORM revise_anchor(v_old, v_new.content);
        PERFORM reindex_words(memory_by_id(p_tenant, p_id), (settings_of(p_tenant)).language::regconfig);
        DELETE FROM vectors v WHERE v.tenant = p_tenant AND v.memory_key = v_old.key;
        PERFORM queue_for_next_model(p_tenant, ARRAY[p_id]);
        PERFORM reindex_meaning(p_tenant, ARRAY[memory_by_id(p_tenant, p_id)], p_model, p_vectors);
    ELSIF NOT (SELECT s.embedded FROM shown(v_old) s) THEN
        PERFORM reindex_meaning(p_tenant, ARRAY[v_new], p_model, p_vectors);
    END IF;
    RETURN v_new <> v_old;
END
$$;

-- Once a batch's new memories are in, writes each of the others over the memory of its source.
-- Returns the whole batch as it then stands. The arrays run side by side.
CREATE FUNCTION comind_private.settle_repeats(
    p_tenant text, p_fields jsonb[], p_given comind_private.memories[], p_erased_ids uuid[], p_model text, p_vectors jsonb
) RETURNS SETOF comind.remembered
LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[];
    v_outcomes text[];
    v_repeat record;
BEGIN
    SELECT array_agg(coalesce(p_erased_ids[m.ordinality], m.id)),
        array_agg(CASE WHEN p_erased_ids[m.ordinality] IS NULL THEN 'created' ELSE 'erased' END)
    INTO v_ids, v_outcomes FROM unnest(p_given) WITH ORDINALITY m;

    FOR v_repeat IN
        SELECT m.ordinality::integer AS place, stored.id,
            -- What has expired is hidden until it is removed, so saying it again must give it a new life.
            CASE WHEN stored.expires_at <= clock_timestamp() THEN jsonb_build_object('expires_at', m.expires_at) ELSE '{}' END AS renewal
        FROM unnest(p_given) WITH ORDINALITY m,
            LATERAL (SELECT s.id, s.expires_at FROM memories s WHERE s.tenant = p_tenant AND s.source_key = m.source_key OFFSET 0) stored
        WHERE stored.id <> m.id
        ORDER BY m.context, m.source_key, m.id
    LOOP
        v_ids[v_repeat.place] := v_repeat.id;
        v_outcomes[v_repeat.place] := CASE
            WHEN revise(p_tenant, v_repeat.id, p_fields[v_repeat.place] - 'context' || v_repeat.renewal, p_model, p_vectors)
            THEN 'updated' ELSE 'unchanged' END;
    END LOOP;

    RETURN QUERY
    SELECT s.*, r.outcome
    FROM unnest(v_ids, v_outcomes) WITH ORDINALITY r (id, outcome, place),
        LATERAL (SELECT CASE r.outcome
            WHEN 'erased' THEN jsonb_populate_record(p_given[r.place], jsonb_build_object('id', r.id))
            ELSE memory_by_id(p_tenant, r.id) END AS memory OFFSET 0) m,
        shown(m.memory) s
    ORDER BY r.place;
END
$$;

CREATE FUNCTION comind.remember_many(
    tenant text, memories jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL, language text DEFAULT NULL,
    skip_erased boolean DEFAULT true
) RETURNS SETOF comind.remembered
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := clock_timestamp();
    v_fields jsonb[] := checked_memories(memories);
    v_known record;
    v_stored_ids uuid[];
    v_erased_ids uuid[];
    v_memory comind_private.memories;
    v_given comind_private.memories[];
    v_new comind_private.memories[] := '{}';
    v_created comind_private.memories[];
BEGIN
    PERFORM begin_write(tenant, language);
    v_known := known_sources(tenant, v_fields);
    v_stored_ids := v_known.stored_ids;
    v_erased_ids := CASE WHEN skip_erased THEN v_known.erased_ids END;
    FOR v_place IN 1..cardinality(v_fields) LOOP
        v_memory := new_memory(tenant, v_fields[v_place], ordered_id(v_now, v_place), v_now);
        v_given := v_given || v_memory;
        IF v_stored_ids[v_place] IS NULL AND v_erased_ids[v_place] IS NULL THEN
            v_new := v_new || v_memory;
        END IF;
    END LOOP;

    v_created := insert_memories(tenant, v_new, model, vectors);
    IF cardinality(v_created) = cardinality(v_fields) THEN
        RETURN QUERY SELECT s.*, 'created' FROM unnest(v_created) m, shown(m) s;
    ELSE
        RETURN QUERY SELECT * FROM settle_repeats(tenant, v_fields, v_given, v_erased_ids, model, vectors);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.remember_many IS 'Stores an array of memories, each an object with the fields of `remember`, all or none. With `skip_erased`, one whose source_id has been forgotten stays gone. `language` counts only for a tenant''s first write.';

CREATE FUNCTION comind.remember(
    tenant text, content text, context text DEFAULT '', thread text DEFAULT NULL, speaker text DEFAULT NULL,
    role text DEFAULT NULL, at timestamptz DEFAULT NULL, tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    importance float8 DEFAULT NULL, confidence float8 DEFAULT NULL, attribution text DEFAULT NULL,
    source_type text DEFAULT NULL, source_id text DEFAULT NULL, source_uri text DEFAULT NULL,
    source_scope text DEFAULT NULL, title text DEFAULT NULL, scratch text DEFAULT NULL,
    expires_at timestamptz DEFAULT NULL, embedding halfvec DEFAULT NULL, model text DEFAULT NULL
) RETURNS SETOF comind.remembered
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
    SELECT r.*
    FROM comind.remember_many(
        tenant,
        jsonb_build_array(jsonb_build_object(
            'content', content, 'context', context, 'thread', thread, 'speaker', speaker, 'role', role, 'at', at,
            'tags', tags, 'metadata', metadata, 'importance', importance, 'confidence', confidence,
            'attribution', attribution, 'source_type', source_type, 'source_id', source_id,
            'source_uri', source_uri, 'source_scope', source_scope, 'title', title, 'scratch', scratch,
            'expires_at', expires_at)),
        model,
        CASE WHEN embedding IS NOT NULL
            THEN jsonb_build_object(text_digest(label(speaker, title), content), jsonb_build_array(embedding::text)) END,
        skip_erased => false) r
$$;
COMMENT ON FUNCTION comind.remember IS 'Stores one memory. The same `source_id` in the same context, thread and `source_scope` is the same memory. `embedding`, with its `model`, serves content of one passage (750 bytes); without it the memory is found by words and embedded later. `utc_offset` comes from the session''s time zone: `remember_many` keeps the one that is written.';

CREATE FUNCTION comind.update(tenant text, id uuid, changes jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL)
RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(changes_problem(changes)), lock_tenant(tenant);
    PERFORM revise(tenant, id, changes, model, vectors);
    RETURN QUERY SELECT s.* FROM memory_by_id(tenant, id) m, shown(m) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.update IS 'Changes the given fields of a memory, and keeps the old version. A null clears title, speaker, role, source_type or source_uri.';

CREATE TYPE comind_private.filter AS (
    thread text,
    speaker text,
    types text[],
    tier text,
    status text,
    tags text[],
    metadata jsonb,
    since timestamptz,
    until timestamptz,
    as_of timestamptz
);

CREATE FUNCTION comind_private.filter_problem(p_filter comind_private.filter) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN (p_filter).since > (p_filter).until THEN 'since is later than until'
    WHEN jsonb_typeof((p_filter).metadata) <> 'object' THEN 'the metadata filter must be an object'
    WHEN (p_filter).tier <> ALL (tiers()) THEN choice_problem('tier', (p_filter).tier, tiers())
    WHEN (p_filter).status <> ALL ('{active,closed,superseded,retracted}')
        THEN 'status must be one of active, closed, superseded, retracted'
    WHEN (p_filter).types IS NOT NULL THEN (
        SELECT min(choice_problem('a type', type, 'OBSERVATION'::text || artifact_types())) FROM unnest((p_filter).types) type)
END;

-- The memories of one context that pass a filter. Only one branch runs, each on its own index.
CREATE FUNCTION comind_private.filtered(p_tenant text, p_context text, p_filter comind_private.filter)
RETURNS SETOF comind_private.memories
LANGUAGE sql STABLE AS $$
    SELECT m.*
    FROM (
        SELECT * FROM memories m WHERE m.tenant = p_tenant AND (p_filter).thread IS NULL
        UNION ALL
        SELECT * FROM memories m WHERE m.tenant = p_tenant AND m.thread = (p_filter).thread AND (p_filter).thread IS NOT NULL
    ) m
    WHERE m.context = p_context
        AND m.at >= coalesce((p_filter).since, '-infinity') AND m.at < coalesce((p_filter).until, 'infinity')
        AND ((p_filter).speaker IS NULL OR m.speaker = (p_filter).speaker)
        AND ((p_filter).types IS NULL OR m.type = ANY ((p_filter).types))
        AND ((p_filter).tier IS NULL OR m.tier = (p_filter).tier)
        AND ((p_filter).status IS NULL OR status_of(ROW(m.*)) = (p_filter).status)
        AND ((p_filter).as_of IS NULL OR m.at <= (p_filter).as_of AND coalesce(m.valid_until, 'infinity') > (p_filter).as_of)
        AND ((p_filter).tags IS NULL OR m.tags @> (p_filter).tags)
        AND ((p_filter).metadata IS NULL OR m.metadata @> (p_filter).metadata)
$$;

CREATE FUNCTION comind.get(tenant text, id uuid) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY SELECT s.* FROM memory_by_id(tenant, id) m, shown(m) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.get IS 'One memory, or an error if the tenant has none with that id.';

CREATE FUNCTION comind.find(
    tenant text, source_id text, context text DEFAULT '', thread text DEFAULT NULL, source_scope text DEFAULT NULL,
    scratch text DEFAULT NULL
) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_key uuid := source_key(jsonb_build_object(
        'source_id', source_id, 'context', context_path(context), 'thread', thread, 'source_scope', source_scope, 'scratch', scratch));
BEGIN
    RETURN QUERY SELECT s.* FROM memories m, shown(ROW(m.*)::memories) s WHERE m.tenant = find.tenant AND m.source_key = v_key
        AND (m.scratch IS NULL OR m.expires_at > statement_timestamp());
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.find IS 'The memory that was stored under your own id in that very place, or no row.';

CREATE FUNCTION comind.history(tenant text, id uuid) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT earlier.*
    FROM memory_versions v, jsonb_populate_record(NULL::comind.memory, v.fields) earlier
    WHERE v.tenant = history.tenant AND v.memory_id = history.id
    ORDER BY v.version;
    RETURN QUERY SELECT * FROM comind.get(tenant, id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.history IS 'Every version of a memory, oldest first.';

CREATE FUNCTION comind.key_history(tenant text, key text, context text DEFAULT '') RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := context_path(context);
BEGIN
    RETURN QUERY
    SELECT s.* FROM memories m, shown(ROW(m.*)::memories) s
    WHERE m.tenant = key_history.tenant AND m.context = v_context AND m.fact_key = key_history.key AND m.scratch IS NULL
    ORDER BY m.at, m.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.key_history IS 'Every conclusion that has had this key in the context, in the order in which they held.';

CREATE FUNCTION comind.contexts(tenant text, context text DEFAULT '') RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := context_path(context);
BEGIN
    IF EXISTS (SELECT FROM memories m WHERE m.tenant = contexts.tenant AND m.context = v_context) THEN
        RETURN NEXT v_context;
    END IF;
    RETURN QUERY SELECT unnest(descendants(tenant, v_context));
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.contexts IS 'Of a context and those below it, the ones that hold memories, in the order of their paths.';

CREATE FUNCTION comind.list_memories(
    tenant text, context text DEFAULT '', descendants boolean DEFAULT false, thread text DEFAULT NULL,
    speaker text DEFAULT NULL, types text[] DEFAULT NULL, tier text DEFAULT NULL, status text DEFAULT NULL,
    tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL, scratch text DEFAULT NULL, as_of timestamptz DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, "limit" integer DEFAULT 100,
    after_at timestamptz DEFAULT NULL, after_id uuid DEFAULT NULL, newest_first boolean DEFAULT false
) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_contexts text[] := ARRAY[context_path(context)];
    v_filter filter := (thread, speaker, upper(types::text)::text[], tier, status, tags, metadata, since, until, as_of);
BEGIN
    PERFORM refuse(coalesce(filter_problem(v_filter), range_problem('limit', "limit", 1, 10000)));
    IF newest_first THEN
        v_filter.until := least(until, after_at + interval '1 microsecond');
    ELSE
        v_filter.since := greatest(since, after_at);
    END IF;
    IF descendants THEN
        v_contexts := v_contexts || descendants(tenant, v_contexts[1]);
    END IF;
    RETURN QUERY
    WITH page AS (
        -- Each direction has a branch of its own, so that it reads the index in order.
        SELECT f.id, row_number() OVER (ORDER BY CASE WHEN newest_first THEN (f.at, f.id) END DESC, f.at, f.id) AS place
        FROM unnest(v_contexts) path, LATERAL (
            WITH listed AS NOT MATERIALIZED (
                SELECT f.at, f.id FROM filtered(list_memories.tenant, path, v_filter) f
                WHERE f.scratch IS NULL OR f.scratch = list_memories.scratch AND f.expires_at > statement_timestamp()
            )
            (SELECT * FROM listed l WHERE newest_first IS NOT TRUE AND (after_at IS NULL OR (l.at, l.id) > (after_at, after_id))
                ORDER BY l.at, l.id LIMIT "limit")
            UNION ALL
            (SELECT * FROM listed l WHERE newest_first AND (after_at IS NULL OR (l.at, l.id) < (after_at, after_id))
                ORDER BY l.at DESC, l.id DESC LIMIT "limit")) f
        ORDER BY place LIMIT "limit"
    )
    SELECT s.* FROM page p, memory_by_id(list_memories.tenant, p.id) m, shown(m) s ORDER BY p.place;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.list_memories IS 'The memories that live in a context, oldest first unless `newest_first`. For the next page, pass the last row''s `at` and `id`.';

CREATE TYPE comind.edge AS (
    from_id uuid,
    relation text,
    to_id uuid,
    weight float8,
    attribution text,
    rationale text,
    quote text,
    recorded_at timestamptz
);
COMMENT ON TYPE comind.edge IS 'Read as "from_id relation to_id". The quote is a span of the source''s or the supporter''s text.';

CREATE FUNCTION comind_private.shown(e comind_private.edges) RETURNS comind.edge
LANGUAGE sql IMMUTABLE
RETURN ((e).from_id, (e).relation, (e).to_id, (e).weight, (e).attribution, (e).rationale, (e).quote, (e).recorded_at)::comind.edge;

CREATE FUNCTION comind_private.context_lock(p_tenant text, p_context text) RETURNS bigint
LANGUAGE sql STABLE
RETURN hashtextextended(digest('comind context', p_tenant, p_context)::text, 0);

-- One at a time may change a context's conclusions, edges or lens. Dependence points only to the same
-- context or to its ancestors, so a cycle would lie within one context, and this lock is enough.
CREATE FUNCTION comind_private.lock_context(p_tenant text, p_context text) RETURNS void
LANGUAGE sql AS $$
    SELECT lock_tenant(p_tenant), pg_advisory_xact_lock(context_lock(p_tenant, p_context))
$$;

CREATE FUNCTION comind_private.can_see(p_context text, p_scratch text, m comind_private.memories) RETURNS boolean
LANGUAGE sql STABLE
RETURN is_within(p_context, (m).context) AND ((m).scratch IS NULL OR (m).scratch IS NOT DISTINCT FROM p_scratch);

-- What a memory rests on directly: its sources, and what supports it.
CREATE FUNCTION comind_private.grounds(p_tenant text, p_id uuid) RETURNS TABLE (id uuid, edge comind_private.edges)
LANGUAGE sql STABLE ROWS 3 AS $$
    SELECT e.to_id, ROW(e.*)::edges FROM edges e WHERE e.tenant = p_tenant AND e.from_id = p_id AND e.relation = 'derived_from'
    UNION ALL
    SELECT e.from_id, ROW(e.*)::edges FROM edges e WHERE e.tenant = p_tenant AND e.to_id = p_id AND e.relation = 'supports'
$$;

CREATE FUNCTION comind_private.rests_on(p_tenant text, p_id uuid, p_ground uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE reached (id) AS (
            SELECT p_id UNION SELECT g.id FROM reached r, LATERAL (SELECT * FROM grounds(p_tenant, r.id) OFFSET 0) g
        )
        SELECT FROM reached r WHERE r.id = p_ground);
END
$$;

-- The memories, and all that was derived from them, in any context.
CREATE FUNCTION comind_private.with_dependents(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (id) AS (
            SELECT unnest(p_ids)
            UNION
            SELECT e.from_id FROM reached r, LATERAL (
                SELECT e.from_id FROM edges e WHERE e.tenant = p_tenant AND e.to_id = r.id AND e.relation = 'derived_from' OFFSET 0) e
        )
        SELECT r.id FROM reached r ORDER BY r.id);
END
$$;

-- Only the numbers and notes that an edge or a goal link may carry.
CREATE FUNCTION comind_private.details_problem(p_details jsonb, p_names text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF jsonb_typeof(p_details) IS DISTINCT FROM 'object' THEN
        RETURN format('give an object with %s', array_to_string(p_names, ', '));
    END IF;
    RETURN (
        SELECT min(coalesce(choice_problem('a detail', d.key, p_names), CASE
            WHEN d.key IN ('weight', 'strength') THEN share_problem(d.key, d.value)
            WHEN d.key = 'attribution' THEN field_problem(d.key, d.value)
            ELSE text_problem(d.key, d.value #>> '{}', 4096) END))
        FROM jsonb_each(given(p_details)) d);
END
$$;

CREATE FUNCTION comind_private.edge_problem(
    p_from comind_private.memories, p_relation text, p_to comind_private.memories, p_quote text
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_resting memories := CASE p_relation WHEN 'supports' THEN p_to ELSE p_from END;
    v_ground memories := CASE p_relation WHEN 'supports' THEN p_from ELSE p_to END;
    v_is_dependence boolean := p_relation IN ('derived_from', 'supports');
BEGIN
    RETURN CASE
        WHEN p_from.id = p_to.id THEN 'a memory cannot be linked to itself: that would be a cycle'
        WHEN NOT can_see(v_resting.context, v_resting.scratch, v_ground)
            AND (v_is_dependence OR NOT can_see(v_ground.context, v_ground.scratch, v_resting))
            THEN format('memory %s cannot be seen from the context and scratch scope of memory %s', v_ground.id, v_resting.id)
        WHEN p_relation = 'derived_from' AND p_from.type = 'OBSERVATION' THEN 'only a conclusion can be derived from something'
        WHEN v_is_dependence AND rests_on(p_from.tenant, v_ground.id, v_resting.id)
            THEN format('memory %s rests on memory %s already: that would be a cycle', v_ground.id, v_resting.id)
        WHEN strpos(v_ground.content, p_quote) = 0 AND (v_is_dependence OR strpos(v_resting.content, p_quote) = 0)
            THEN format('the quote is not in the text of memory %s', v_ground.id)
    END;
END
$$;

-- Adds the edge, or replaces the details given. Says whether anything changed.
CREATE FUNCTION comind_private.put_edge(
    p_from comind_private.memories, p_relation text, p_to comind_private.memories, p_details jsonb,
    p_stated_at timestamptz[] DEFAULT '{}'
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_old edges := (
        SELECT e FROM edges e WHERE e.tenant = p_from.tenant AND e.from_id = p_from.id AND e.relation = p_relation AND e.to_id = p_to.id);
    v_new edges := coalesce(v_old, (
        p_from.tenant, p_from.id, p_relation, p_to.id, 1, p_from.attribution, NULL, NULL, '{}', clock_timestamp())::edges);
BEGIN
    PERFORM refuse(details_problem(p_details, '{weight,rationale,attribution,quote}'));
    PERFORM refuse(edge_problem(p_from, p_relation, p_to, p_details ->> 'quote'));
    v_new := jsonb_populate_record(v_new, given(p_details));
    v_new.stated_at := ARRAY(SELECT DISTINCT unnest(v_new.stated_at || p_stated_at) ORDER BY 1);
    INSERT INTO edges SELECT v_new.*
    ON CONFLICT ON CONSTRAINT edges_pkey DO UPDATE SET weight = excluded.weight, attribution = excluded.attribution,
        rationale = excluded.rationale, quote = excluded.quote, stated_at = excluded.stated_at;
    RETURN v_new IS DISTINCT FROM v_old;
END
$$;

CREATE FUNCTION comind.link(
    tenant text, from_id uuid, relation text, to_id uuid, weight float8 DEFAULT NULL, rationale text DEFAULT NULL,
    attribution text DEFAULT NULL, quote text DEFAULT NULL
) RETURNS SETOF comind.edge
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_from memories;
    v_to memories;
BEGIN
    PERFORM refuse(choice_problem('relation', relation, '{derived_from,supports,contradicts,supersedes,related}'));
    -- Of two contexts on one line, the deeper sorts last.
    PERFORM lock_context(tenant, greatest((memory_by_id(tenant, from_id)).context, (memory_by_id(tenant, to_id)).context));
    v_from := memory_by_id(tenant, from_id);
    v_to := memory_by_id(tenant, to_id);
    PERFORM refuse(coalesce(merged_problem(v_from), merged_problem(v_to)));
    IF relation = 'supersedes' THEN
        PERFORM supersede_by_hand(v_from, v_to);
    END IF;
    IF put_edge(
        v_from, relation, v_to,
        jsonb_build_object('weight', weight, 'rationale', rationale, 'attribution', attribution, 'quote', quote),
        CASE relation WHEN 'derived_from' THEN ARRAY[v_from.at] ELSE '{}' END
    ) THEN
        PERFORM audit(tenant, 'link', from_id, jsonb_build_object('relation', relation, 'to', to_id));
    END IF;
    RETURN QUERY
    SELECT (shown(ROW(e.*)::edges)).* FROM edges e
    WHERE e.tenant = link.tenant AND e.from_id = link.from_id AND e.relation = link.relation AND e.to_id = link.to_id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.link IS 'Adds an edge, or changes its details: derived_from, supports, contradicts, supersedes or related. Cycles are refused.';

-- A conclusion holds from `at` until `valid_until`. Intervals are changed only beside a newcomer and
-- never recomputed, so the gap that an erased fact leaves stays a gap.
CREATE FUNCTION comind_private.set_valid_until(p_tenant text, p_id uuid, p_until timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    UPDATE memories m SET valid_until = p_until, superseded_at = CASE WHEN p_until IS NOT NULL THEN v_now END
    WHERE m.tenant = p_tenant AND m.id = p_id;
    IF p_until IS NULL THEN
        PERFORM touch(p_tenant, p_id, 'in force again');
    END IF;
    PERFORM reshelve(p_tenant, p_id), audit(p_tenant, 'set_valid_until', p_id, jsonb_build_object('until', p_until));
END
$$;

CREATE FUNCTION comind_private.same_key(m comind_private.memories) RETURNS SETOF comind_private.memories
LANGUAGE sql STABLE ROWS 3 AS $$
    SELECT * FROM memories k
    WHERE k.tenant = m.tenant AND k.context = m.context AND k.fact_key = m.fact_key
        AND k.scratch IS NOT DISTINCT FROM m.scratch AND NOT k.retracted
$$;

-- With no time, whether it is the latest.
CREATE FUNCTION comind_private.holds_at(m comind_private.memories, p_time timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_time IS NULL THEN (m).valid_until IS NULL
    ELSE (m).at <= p_time AND ((m).valid_until IS NULL OR (m).valid_until > p_time) END;

-- What holds in place of a conclusion that does not. All NULL if nothing does.
CREATE FUNCTION comind_private.replacement(p_old comind_private.memories, p_time timestamptz) RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_found memories := p_old;
BEGIN
    WHILE v_found.id IS NOT NULL AND NOT holds_at(v_found, p_time) LOOP
        v_found := coalesce(
            (SELECT k FROM same_key(v_found) k WHERE holds_at(k, p_time) LIMIT 1),
            (SELECT memory_by_id(e.tenant, e.from_id) FROM edges e
            WHERE e.tenant = v_found.tenant AND e.to_id = v_found.id AND e.relation = 'supersedes' LIMIT 1));
    END LOOP;
    RETURN v_found;
END
$$;

-- Puts p_newer right after p_older: whatever superseded the older now supersedes the newer.
CREATE FUNCTION comind_private.chain_after(p_older comind_private.memories, p_newer comind_private.memories) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE edges e SET to_id = p_newer.id
    WHERE e.tenant = p_older.tenant AND e.to_id = p_older.id AND e.relation = 'supersedes' AND e.from_id <> p_newer.id;
    PERFORM put_edge(p_newer, 'supersedes', p_older, '{}');
END
$$;

-- A fact that was stated again after p_time, where another now comes between: the later statements
-- become a fact of their own. Returns it, or all NULL if there were none.
CREATE FUNCTION comind_private.split_after(p_fact comind_private.memories, p_time timestamptz) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant text := p_fact.tenant;
    v_later memories := p_fact;
    v_edge edges;
    v_kept timestamptz[];
BEGIN
    SELECT min(stated), (array_agg(e.to_id))[1] INTO v_later.at, v_later.first_source
    FROM edges e, unnest(e.stated_at) stated
    WHERE e.tenant = v_tenant AND e.from_id = p_fact.id AND e.relation = 'derived_from' AND stated > p_time;
    IF v_later.at IS NULL THEN
        RETURN NULL;
    END IF;
    v_later.id := ordered_id(clock_timestamp());
    PERFORM set_valid_until(v_tenant, p_fact.id, v_later.at);
    PERFORM insert_memories(v_tenant, ARRAY[v_later], (settings_of(v_tenant)).model, vectors_of(p_fact));
    PERFORM chain_after(p_fact, v_later);
    INSERT INTO goal_links
    SELECT v_tenant, v_later.id, l.goal_id, l.strength, l.rationale FROM goal_links l WHERE l.tenant = v_tenant AND l.memory_id = p_fact.id;

    -- What was derived from the fact after those statements had joined it rests on both parts.
    INSERT INTO edges
    SELECT v_tenant, d.from_id, d.relation, v_later.id, d.weight, d.attribution, d.rationale, d.quote, d.stated_at, d.recorded_at
    FROM edges d
    WHERE d.tenant = v_tenant AND d.to_id = p_fact.id AND d.relation = 'derived_from' AND d.recorded_at >= (
        SELECT min(e.recorded_at) FROM edges e
        WHERE e.tenant = v_tenant AND e.from_id = p_fact.id AND e.relation = 'derived_from' AND p_time < ANY (e.stated_at));

    UPDATE edges e SET to_id = v_later.id
    WHERE e.tenant = v_tenant AND e.to_id = p_fact.id AND e.relation = 'merged_into' AND p_time < ALL (e.stated_at);

    FOR v_edge IN
        SELECT * FROM edges e
        WHERE e.tenant = v_tenant AND e.from_id = p_fact.id AND e.relation = 'derived_from' AND p_time < ANY (e.stated_at)
    LOOP
        v_kept := ARRAY(SELECT stated FROM unnest(v_edge.stated_at) stated WHERE stated <= p_time);
        UPDATE edges e SET stated_at = v_kept
        WHERE e.tenant = v_tenant AND e.from_id = p_fact.id AND e.relation = 'derived_from' AND e.to_id = v_edge.to_id;
        v_edge.from_id := v_later.id;
        v_edge.stated_at := v_edge.stated_at[cardinality(v_kept) + 1:];
        INSERT INTO edges SELECT v_edge.*;
    END LOOP;
    DELETE FROM edges e WHERE e.tenant = v_tenant AND e.from_id = p_fact.id AND e.relation = 'derived_from' AND e.stated_at = '{}';
    UPDATE memories m SET (first_source, last_stated_at) = (
        SELECT (array_agg(e.to_id))[1], max(stated) FROM edges e, unnest(e.stated_at) stated
        WHERE e.tenant = v_tenant AND e.from_id = p_fact.id AND e.relation = 'derived_from')
    WHERE m.tenant = v_tenant AND m.id = p_fact.id;
    RETURN memory_by_id(v_tenant, v_later.id);
END
$$;

CREATE FUNCTION comind_private.supersede_by_hand(p_newer comind_private.memories, p_older comind_private.memories) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM edges e WHERE e.tenant = p_newer.tenant AND e.from_id = p_newer.id AND e.relation = 'supersedes' AND e.to_id = p_older.id
    ) THEN
        RETURN;
    END IF;
    PERFORM refuse(CASE
        WHEN 'OBSERVATION' IN (p_newer.type, p_older.type) THEN 'only a conclusion can supersede or be superseded'
        WHEN (p_newer.context, p_newer.scratch) IS DISTINCT FROM (p_older.context, p_older.scratch)
            THEN 'a conclusion can supersede only one of its own context and scratch scope'
        WHEN p_newer.valid_until IS NOT NULL THEN 'a superseded conclusion cannot supersede: that could be a cycle'
        WHEN p_older.valid_until IS NOT NULL THEN format('memory %s is superseded already', p_older.id)
    END);
    PERFORM set_valid_until(p_older.tenant, p_older.id, greatest(p_newer.at, p_older.last_stated_at));
END
$$;

CREATE FUNCTION comind.undo_supersession(tenant text, id uuid) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_newer memories;
    v_older memories;
    v_restored uuid[];
    v_id uuid;
BEGIN
    PERFORM lock_context(tenant, (memory_by_id(tenant, id)).context);
    v_newer := memory_by_id(tenant, id);
    WITH undone AS (
        DELETE FROM edges e WHERE e.tenant = v_newer.tenant AND e.from_id = v_newer.id AND e.relation = 'supersedes' RETURNING e.to_id
    )
    SELECT array_agg(u.to_id) INTO v_restored FROM undone u;
    IF v_restored IS NULL THEN
        PERFORM refuse(format('memory %s supersedes nothing: give the id of the newer conclusion', id));
    END IF;

    FOREACH v_id IN ARRAY v_restored LOOP
        v_older := memory_by_id(tenant, v_id);
        IF v_older.fact_key = v_newer.fact_key THEN
            -- A key has one fact at a time, so the newer is withdrawn and the older takes over its interval.
            UPDATE memories m SET retracted = true WHERE m.tenant = v_newer.tenant AND m.id = v_newer.id;
            PERFORM set_valid_until(tenant, id, v_newer.at);
            PERFORM set_valid_until(tenant, v_id, v_newer.valid_until);
            UPDATE edges e SET to_id = v_id WHERE e.tenant = v_newer.tenant AND e.to_id = v_newer.id AND e.relation = 'supersedes';
        ELSE
            PERFORM set_valid_until(tenant, v_id, (SELECT min(k.at) FROM same_key(v_older) k WHERE k.at >= v_older.valid_until AND k.id <> v_id));
        END IF;
    END LOOP;
    PERFORM audit(tenant, 'undo_supersession', id, jsonb_build_object('restored', v_restored));
    RETURN QUERY SELECT m.* FROM unnest(v_restored) restored, comind.get(tenant, restored) m;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.undo_supersession IS 'Puts back in force what this conclusion superseded, and returns that. If the two share a key, this one is retracted.';

-- Returns the id of the task or question: that of a merged one stands for its survivor.
CREATE FUNCTION comind_private.set_closed(p_tenant text, p_id uuid, p_is_closed boolean) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_closed_at timestamptz := CASE WHEN p_is_closed THEN clock_timestamp() END;
    v memories;
BEGIN
    PERFORM lock_context(p_tenant, (memory_by_id(p_tenant, p_id)).context);
    v := locked_survivor(p_tenant, p_id);
    IF v.type NOT IN ('TASK', 'QUESTION') THEN
        PERFORM refuse(format('only a TASK or a QUESTION is open or closed, and this is of type %s', v.type));
    ELSIF p_is_closed <> (v.closed_at IS NOT NULL) THEN
        UPDATE memories m SET closed_at = v_closed_at WHERE m.tenant = v.tenant AND m.id = v.id;
        PERFORM touch(p_tenant, v.id, 'closed or reopened'), audit(p_tenant, CASE WHEN p_is_closed THEN 'close' ELSE 'reopen' END, v.id);
    END IF;
    RETURN v.id;
END
$$;

CREATE FUNCTION comind.close(tenant text, id uuid) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_id uuid := set_closed(tenant, id, true);
BEGIN
    RETURN QUERY SELECT * FROM comind.get(tenant, v_id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.close IS 'Closes a task or a question. The id of a merged one stands for its survivor.';

CREATE FUNCTION comind.reopen(tenant text, id uuid) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_id uuid := set_closed(tenant, id, false);
BEGIN
    RETURN QUERY SELECT * FROM comind.get(tenant, v_id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.reopen IS 'Opens a closed task or question again.';

-- The conclusion that a memory was merged into, or else its own id. A survivor is never merged in its turn.
CREATE FUNCTION comind_private.survivor_of(p_tenant text, p_id uuid) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT e.to_id FROM edges e WHERE e.tenant = p_tenant AND e.from_id = p_id AND e.relation = 'merged_into'), p_id);
END
$$;

-- The repeat is locked first, so that no merge of it is under way.
CREATE FUNCTION comind_private.locked_survivor(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
DECLARE
    v memories := locked_memory(p_tenant, p_id);
BEGIN
    RETURN CASE WHEN v.retracted THEN locked_memory(p_tenant, survivor_of(p_tenant, p_id)) ELSE v END;
END
$$;

CREATE FUNCTION comind_private.merged_problem(m comind_private.memories) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (m).retracted AND survivor_of((m).tenant, (m).id) <> (m).id
    THEN format('memory %s was merged into %s, which says the same: use that id', (m).id, survivor_of((m).tenant, (m).id))
END;

-- Who said what the memories rest on, the agent aside.
CREATE FUNCTION comind_private.speakers_behind(p_tenant text, p_ids uuid[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (id) AS (
            SELECT unnest(p_ids)
            UNION
            SELECT e.to_id FROM reached r, LATERAL (
                SELECT e.to_id FROM edges e WHERE e.tenant = p_tenant AND e.from_id = r.id AND e.relation = 'derived_from' OFFSET 0) e
        )
        SELECT DISTINCT m.speaker FROM reached r, memory_by_id(p_tenant, r.id) m
        WHERE m.speaker IS NOT NULL AND m.role IS DISTINCT FROM 'assistant' ORDER BY 1);
END
$$;

-- Ann's "I like hiking" is not Bob's. p_grounds are the other statement, or its sources.
CREATE FUNCTION comind_private.is_of_other_speakers(m comind_private.memories, p_grounds uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF m.content COLLATE "C" !~ '\m([Ii]|[Mm](e|y|ine|yself)|[Ww]e|us|[Oo]ur(s|selves)?|[Yy]ou(rs?|rself)?)\M' THEN
        RETURN false;
    END IF;
    RETURN speakers_behind(m.tenant, ARRAY[m.id]) <> speakers_behind(m.tenant, p_grounds);
END
$$;

CREATE FUNCTION comind_private.merge_would_lose(p_kept comind_private.memories, p_repeat comind_private.memories, p_grounds uuid[])
RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce((p_kept).title <> (p_repeat).title OR nullif((p_kept).metadata, '{}') <> nullif((p_repeat).metadata, '{}'), false)
        OR is_of_other_speakers(p_kept, p_grounds)
$$;

-- Gives the kept conclusion the title and metadata that it lacks, and says whether it lacked any. Nothing goes stale by it.
CREATE FUNCTION comind_private.take_details(p_kept comind_private.memories, p_repeat comind_private.memories, p_model text, p_vectors jsonb)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v memories := p_kept;
BEGIN
    v.title := coalesce(p_kept.title, p_repeat.title);
    v.metadata := coalesce(nullif(p_kept.metadata, '{}'), p_repeat.metadata);
    IF v = p_kept THEN
        RETURN false;
    END IF;
    UPDATE memories m SET title = v.title, metadata = v.metadata WHERE m.tenant = v.tenant AND m.id = v.id;
    IF v.title IS DISTINCT FROM p_kept.title THEN
        PERFORM reindex_words(v, (settings_of(v.tenant)).language::regconfig);
        DELETE FROM vectors old WHERE old.tenant = v.tenant AND old.memory_key = v.key;
        PERFORM queue_for_next_model(v.tenant, ARRAY[v.id]);
        PERFORM reindex_meaning(v.tenant, ARRAY[memory_by_id(v.tenant, v.id)], p_model, p_vectors);
    END IF;
    RETURN true;
END
$$;

-- The repeat is retracted and not deleted, and goes if the kept one is ever erased. The caller holds both rows.
CREATE FUNCTION comind_private.absorb(p_kept comind_private.memories, p_repeat comind_private.memories) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    -- It may have taken another repeat's details since it was read.
    p_kept := memory_by_id(p_kept.tenant, p_kept.id);
    IF p_repeat.fact_key IS NOT NULL OR p_repeat.tier NOT IN ('warm', 'cold')
        -- An earlier statement may belong to an earlier interval of the key.
        OR p_kept.fact_key IS NOT NULL AND p_repeat.at < p_kept.at
        OR EXISTS (SELECT FROM edges e WHERE e.tenant = p_repeat.tenant AND e.to_id = p_repeat.id)
        OR EXISTS (SELECT FROM edges e WHERE e.tenant = p_repeat.tenant AND e.from_id = p_repeat.id AND e.relation <> 'derived_from')
        OR rests_on(p_repeat.tenant, p_repeat.id, p_kept.id) OR merge_would_lose(p_kept, p_repeat, ARRAY[p_repeat.id])
    THEN
        RETURN false;
    END IF;
    PERFORM take_details(p_kept, p_repeat, NULL, NULL);
    PERFORM put_edge(p_kept, 'derived_from', memory_by_id(e.tenant, e.to_id), jsonb_build_object('quote', e.quote), e.stated_at)
    FROM edges e WHERE e.tenant = p_repeat.tenant AND e.from_id = p_repeat.id;
    INSERT INTO goal_links
    SELECT l.tenant, p_kept.id, l.goal_id, l.strength, l.rationale FROM goal_links l WHERE l.tenant = p_repeat.tenant AND l.memory_id = p_repeat.id
    ON CONFLICT DO NOTHING;
    UPDATE memories m
    SET at = least(m.at, p_repeat.at), last_stated_at = greatest(m.last_stated_at, p_repeat.last_stated_at),
        importance = greatest(m.importance, p_repeat.importance), tags = m.tags || ARRAY(SELECT unnest(p_repeat.tags) EXCEPT SELECT unnest(m.tags))
    WHERE m.tenant = p_kept.tenant AND m.id = p_kept.id;
    -- With no `superseded_at`, as a merge corrects nothing.
    UPDATE memories m SET retracted = true, valid_until = m.at WHERE m.tenant = p_repeat.tenant AND m.id = p_repeat.id;
    PERFORM reshelve(p_repeat.tenant, p_repeat.id), touch(p_kept.tenant, p_kept.id, 'said again'),
        put_edge(p_repeat, 'derived_from', p_kept, '{}', ARRAY[p_repeat.at]),
        put_edge(p_repeat, 'merged_into', p_kept, '{"rationale": "it says the same", "attribution": "inferred"}', ARRAY[p_repeat.at]),
        audit(p_kept.tenant, 'merge', p_kept.id, jsonb_build_object('repeat', p_repeat.id));
    RETURN true;
END
$$;

-- Two conclusions say the same if they differ only in case, spacing or a closing stop.
CREATE FUNCTION comind_private.claim(p_type text, p_content text) RETURNS uuid
LANGUAGE sql STABLE
RETURN CASE WHEN p_type <> 'OBSERVATION' THEN digest(
    p_type, btrim(rtrim(regexp_replace(lower(normalize(p_content) COLLATE unicode_case), '\s+', ' ', 'g'), ' .!。'))
) END;

CREATE FUNCTION comind_private.insert_conclusion(p_new comind_private.memories, p_model text, p_vectors jsonb) RETURNS uuid
LANGUAGE plpgsql AS $$
BEGIN
    p_new.superseded_at := CASE WHEN p_new.valid_until IS NOT NULL THEN p_new.recorded_at END;
    p_new.shelf := shelf_of(p_new);
    PERFORM insert_memories(p_new.tenant, ARRAY[p_new], p_model, p_vectors);
    RETURN p_new.id;
END
$$;

-- The conclusion that p_new only repeats, if there is one.
CREATE FUNCTION comind_private.repeated_conclusion(p_new comind_private.memories, p_sources uuid[]) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT m.id
        FROM memories m, LATERAL (
            -- The very same statement again is a retry, whatever has become of the first.
            SELECT count(*) = cardinality(p_sources) AS is_retry FROM edges e
            WHERE e.tenant = p_new.tenant AND e.from_id = m.id AND e.relation = 'derived_from'
                AND e.to_id = ANY (p_sources) AND p_new.at = ANY (e.stated_at)) said
        WHERE m.tenant = p_new.tenant AND m.claim = p_new.claim AND m.context = p_new.context
            AND m.scratch IS NOT DISTINCT FROM p_new.scratch AND (m.expires_at IS NULL OR m.expires_at > p_new.recorded_at)
            AND (p_new.fact_key IS NULL OR m.fact_key = p_new.fact_key)
            AND (said.is_retry OR m.closed_at IS NULL AND NOT m.retracted AND (p_new.fact_key IS NOT NULL OR NOT merge_would_lose(ROW(m.*), p_new, p_sources)) AND (
                holds_at(ROW(m.*), p_new.at) OR m.fact_key IS NULL AND p_new.at < coalesce(m.valid_until, 'infinity')))
        ORDER BY said.is_retry DESC, m.at DESC, m.id LIMIT 1);
END
$$;

-- A key that is new goes to the conclusion that has said the same without one.
CREATE FUNCTION comind_private.adopt_key(p_new comind_private.memories, p_sources uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid;
BEGIN
    IF p_new.fact_key IS NULL OR EXISTS (SELECT FROM same_key(p_new)) THEN
        RETURN;
    END IF;
    SELECT m.id INTO v_id FROM memories m
    WHERE m.tenant = p_new.tenant AND m.claim = p_new.claim AND m.context = p_new.context AND m.fact_key IS NULL
        AND m.scratch IS NOT DISTINCT FROM p_new.scratch AND m.valid_until IS NULL AND m.closed_at IS NULL
        AND NOT merge_would_lose(ROW(m.*), p_new, p_sources)
    LIMIT 1;
    IF FOUND THEN
        UPDATE memories m SET fact_key = p_new.fact_key WHERE m.tenant = p_new.tenant AND m.id = v_id;
        PERFORM touch(p_new.tenant, v_id, 'given a key'), audit(p_new.tenant, 'set_key', v_id);
    END IF;
END
$$;

-- Fits a keyed conclusion between its key's others by event time. Returns its id, or that of the
-- following one if that says the same and so only begins earlier.
CREATE FUNCTION comind_private.place_by_key(p_new comind_private.memories, p_model text, p_vectors jsonb) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_before memories := (SELECT k FROM same_key(p_new) k WHERE holds_at(k, p_new.at) LIMIT 1);
    v_after memories;
    v_placed uuid;
BEGIN
    IF v_before.id IS NOT NULL THEN
        v_after := split_after(v_before, p_new.at);
        p_new.valid_until := coalesce(v_after.at, v_before.valid_until);
        PERFORM set_valid_until(p_new.tenant, v_before.id, p_new.at);
    END IF;
    v_after := (
        SELECT k FROM same_key(p_new) k WHERE k.at > p_new.at ORDER BY k.at, k.valid_until LIMIT 1);
    IF v_before.id IS NULL THEN
        p_new.valid_until := v_after.at;
    END IF;

    IF v_after.claim = p_new.claim AND v_after.at = p_new.valid_until AND v_after.closed_at IS NULL THEN
        p_new := v_after;
        v_placed := v_after.id;
    ELSE
        v_placed := insert_conclusion(p_new, p_model, p_vectors);
        IF v_before.id IS NULL AND v_after.id IS NOT NULL THEN
            PERFORM put_edge(v_after, 'supersedes', p_new, '{}');
        END IF;
    END IF;
    IF v_before.id IS NOT NULL THEN
        PERFORM chain_after(v_before, p_new);
    END IF;
    -- Working memory holds what is true now.
    IF v_before.tier = 'hot' AND p_new.valid_until IS NULL AND v_placed <> coalesce(v_after.id, v_before.id) THEN
        PERFORM move_tier(v_before, 'warm', 'superseded'), move_tier(p_new, 'hot', 'replaces a hot conclusion');
    END IF;
    RETURN v_placed;
END
$$;

CREATE FUNCTION comind_private.new_conclusion(
    p_tenant text, p_type text, p_fields jsonb, p_key text, p_sources comind_private.memories[]
) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_inherited jsonb;
    v memories;
BEGIN
    SELECT jsonb_build_object(
        'context', max(s.context), 'at', max(s.at), 'scratch', max(s.scratch), 'expires_at', min(s.expires_at),
        'attribution', 'inferred')
    INTO v_inherited FROM unnest(p_sources) s;
    v := new_memory(p_tenant, given(v_inherited) || p_fields, ordered_id(v_now), v_now);
    PERFORM refuse(format('source %s cannot be seen from context %L: a conclusion lives in its sources'' context or below it, and never mixes sibling contexts or scratch scopes', s.id, v.context))
    FROM unnest(p_sources) s WHERE NOT can_see(v.context, v.scratch, s);
    v.type := p_type;
    v.utc_offset := (SELECT s.utc_offset FROM unnest(p_sources) s ORDER BY s.at DESC LIMIT 1);
    v.fact_key := p_key;
    v.claim := claim(p_type, v.content);
    v.first_source := (p_sources[1]).id;
    v.last_stated_at := v.at;
    RETURN v;
END
$$;

CREATE FUNCTION comind.conclude(
    tenant text, type text, content text, sources uuid[], context text DEFAULT NULL, key text DEFAULT NULL,
    at timestamptz DEFAULT NULL, title text DEFAULT NULL, confidence float8 DEFAULT NULL, importance float8 DEFAULT NULL,
    tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL, attribution text DEFAULT NULL, scratch text DEFAULT NULL,
    evidence jsonb DEFAULT '{}', goals jsonb DEFAULT '{}', skip_erased boolean DEFAULT false,
    model text DEFAULT NULL, vectors jsonb DEFAULT NULL
) RETURNS SETOF comind.remembered
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_fields jsonb := given(jsonb_build_object(
        'content', content, 'context', context, 'at', at, 'title', title, 'confidence', confidence,
        'importance', importance, 'tags', tags, 'metadata', metadata, 'attribution', attribution, 'scratch', scratch));
    v_sources memories[];
    v_new memories;
    v_kept memories;
    v_id uuid;
    v_changed boolean;
BEGIN
    type := upper(type);
    sources := ARRAY(SELECT DISTINCT unnest(sources) ORDER BY 1);
    PERFORM refuse(coalesce(
        choice_problem('type', type, artifact_types()), memory_problem(v_fields),
        CASE WHEN key IS NOT NULL THEN text_problem('key', key, 512) END,
        CASE WHEN sources = '{}' THEN 'a conclusion needs at least one source' END,
        range_problem('the number of sources', cardinality(sources), 1, 10000),
        CASE WHEN jsonb_typeof(evidence) <> 'object' OR evidence - sources::text[] <> '{}'
            THEN 'evidence must be an object whose keys are among the sources' END
    )), lock_tenant(tenant);
    v_sources := ARRAY(SELECT memory_by_id(tenant, source) FROM unnest(sources) source);
    v_new := new_conclusion(tenant, type, v_fields, key, v_sources);
    PERFORM lock_context(tenant, v_new.context);

    v_id := (SELECT erased FROM unnest(sources) source, barred_by(tenant, type, source, v_new.context) erased
        WHERE skip_erased AND erased IS NOT NULL LIMIT 1);
    IF v_id IS NOT NULL THEN
        v_new.id := v_id;
        RETURN QUERY SELECT s.*, 'erased' FROM shown(v_new) s;
        PERFORM leave_tenant(v_outer);
        RETURN;
    END IF;

    PERFORM adopt_key(v_new, sources);
    v_id := repeated_conclusion(v_new, sources);
    IF v_id IS NULL THEN
        v_id := CASE WHEN key IS NULL THEN insert_conclusion(v_new, model, vectors) ELSE place_by_key(v_new, model, vectors) END;
    END IF;
    v_kept := locked_memory(tenant, v_id);
    SELECT bool_or(put_edge(v_kept, 'derived_from', s, coalesce(evidence -> s.id::text, '{}'), ARRAY[v_new.at]))
    INTO v_changed FROM unnest(v_sources) s;
    DELETE FROM rederivations r WHERE r.tenant = v_new.tenant AND r.source_id = ANY (sources) AND r.type = v_new.type;
    v_changed := put_goal_links(v_kept, goals) OR v_changed OR v_kept.stale;
    v_changed := take_details(v_kept, v_new, model, vectors) OR v_changed;
    IF v_changed AND v_id <> v_new.id THEN
        UPDATE memories m SET at = least(m.at, v_new.at), last_stated_at = greatest(m.last_stated_at, v_new.at), stale = false
        WHERE m.tenant = v_new.tenant AND m.id = v_id;
        INSERT INTO unconsolidated SELECT tenant, v_id, v_new.recorded_at WHERE is_in_force(v_kept) ON CONFLICT DO NOTHING;
        PERFORM touch(tenant, v_id, 'said again'), audit(tenant, 'conclude_again', v_id, jsonb_build_object('sources', sources));
    END IF;
    RETURN QUERY
    SELECT s.*, CASE WHEN v_id = v_new.id THEN 'created' WHEN v_changed THEN 'updated' ELSE 'unchanged' END
    FROM comind.get(tenant, v_id) s;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.conclude IS 'Stores a typed conclusion, or adds sources to the one that says the same. It lives in its deepest source''s context unless given a deeper one. `evidence` is `{source: {quote, weight, rationale}}`, and `goals` is `{goal: {strength, rationale}}`.';

CREATE TYPE comind.provenance AS (root uuid, nodes comind.memory[], edges comind.edge[], reached uuid[]);
COMMENT ON TYPE comind.provenance IS 'A graph around `root`. `reached` are the nodes that the walk came to; the others only contradict, supersede or relate to the root.';

CREATE FUNCTION comind_private.dependents(p_tenant text, p_id uuid) RETURNS TABLE (id uuid, edge comind_private.edges)
LANGUAGE sql STABLE ROWS 3 AS $$
    SELECT e.from_id, ROW(e.*)::edges FROM edges e WHERE e.tenant = p_tenant AND e.to_id = p_id AND e.relation = 'derived_from'
    UNION ALL
    SELECT e.to_id, ROW(e.*)::edges FROM edges e WHERE e.tenant = p_tenant AND e.from_id = p_id AND e.relation = 'supports'
$$;

-- With no context it is the owner who asks, and who sees everything.
CREATE FUNCTION comind_private.walk(p_tenant text, p_id uuid, p_to_grounds boolean, p_context text, p_scratch text)
RETURNS comind.provenance
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    v_context text := CASE WHEN p_context IS NOT NULL THEN context_path(p_context) END;
    v_root memories := memory_by_id(p_tenant, p_id);
    v comind.provenance;
BEGIN
    IF v_context IS NOT NULL AND NOT can_see(v_context, p_scratch, v_root) THEN
        PERFORM refuse(format('there is no memory %s in tenant %L', p_id, p_tenant), 'not found');
    END IF;
    WITH RECURSIVE reached (id, edge) AS (
        SELECT p_id, NULL::comind.edge
        UNION
        SELECT step.id, shown(step.edge)
        FROM reached r, LATERAL (
            SELECT * FROM grounds(p_tenant, r.id) WHERE p_to_grounds
            UNION ALL
            SELECT * FROM dependents(p_tenant, r.id) WHERE NOT p_to_grounds OFFSET 0) step
        WHERE v_context IS NULL OR can_see(v_context, p_scratch, memory_by_id(p_tenant, step.id))
    ),
    beside AS (
        SELECT other AS id, shown(ROW(e.*)::edges) AS edge
        FROM edges e, LATERAL (SELECT CASE e.from_id WHEN p_id THEN e.to_id ELSE e.from_id END) o (other)
        WHERE p_to_grounds AND e.tenant = p_tenant AND (e.from_id = p_id OR e.to_id = p_id)
            AND e.relation NOT IN ('derived_from', 'supports')
            AND (v_context IS NULL OR can_see(v_context, p_scratch, memory_by_id(p_tenant, other)))
    ),
    graph AS (SELECT * FROM reached UNION SELECT * FROM beside)
    SELECT p_id,
        ARRAY(SELECT s FROM (SELECT DISTINCT g.id FROM graph g) g, comind.get(p_tenant, g.id) s ORDER BY s.id <> p_id, s.at, s.id),
        ARRAY(SELECT g.edge FROM graph g WHERE (g.edge).relation IS NOT NULL ORDER BY (g.edge).recorded_at, (g.edge).to_id),
        ARRAY(SELECT DISTINCT r.id FROM reached r WHERE r.id <> p_id ORDER BY 1)
    INTO v;
    RETURN v;
END
$$;

CREATE FUNCTION comind.why(tenant text, id uuid, context text DEFAULT NULL, scratch text DEFAULT NULL)
RETURNS SETOF comind.provenance
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN NEXT walk(tenant, id, true, context, scratch);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.why IS 'All that a memory rests on, down to the observations. With a context, only what that context sees.';

CREATE FUNCTION comind.impact(tenant text, id uuid, context text DEFAULT NULL, scratch text DEFAULT NULL)
RETURNS SETOF comind.provenance
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN NEXT walk(tenant, id, false, context, scratch);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.impact IS 'All that rests on a memory. With a context, only what that context sees.';

CREATE TYPE comind.identity AS (
    context text,
    version integer,
    recorded_at timestamptz,
    intent text,
    description text,
    "values" text[],
    directives text[],
    watch_words text[],
    constraints text[],
    assumptions text[]
);
COMMENT ON TYPE comind.identity IS 'What a context stands for. The intent, values, directives and watch-words steer recall; the rest is for the prompt.';

CREATE FUNCTION comind_private.identity_problem(p_changes jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF jsonb_typeof(p_changes) IS DISTINCT FROM 'object' THEN
        RETURN 'the changes must be an object';
    END IF;
    RETURN (
        SELECT min(coalesce(
            choice_problem('a field of an identity', f.key, '{intent,description,values,directives,watch_words,constraints,assumptions}'),
            CASE
                WHEN f.key NOT IN ('intent', 'description') THEN texts_problem(f.key, f.value, 64, 2000)
                WHEN jsonb_typeof(f.value) <> 'string' THEN f.key || ' must be text'
                WHEN f.value <> '""' THEN text_problem(f.key, f.value #>> '{}', 8000)
            END))
        FROM jsonb_each(given(p_changes)) f);
END
$$;

CREATE FUNCTION comind_private.shown(i comind_private.identities) RETURNS comind.identity
LANGUAGE sql STABLE AS $$
    SELECT jsonb_populate_record(
        (i.context, i.version, i.recorded_at, NULL, NULL, '{}', '{}', '{}', '{}', '{}')::comind.identity, coalesce(i.fields, '{}'))
$$;

CREATE FUNCTION comind_private.own_identity(p_tenant text, p_context text) RETURNS SETOF comind_private.identities
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT * FROM identities i WHERE i.tenant = p_tenant AND i.context = p_context ORDER BY i.version DESC LIMIT 1
$$;

CREATE FUNCTION comind.identity(tenant text, context text DEFAULT '') RETURNS SETOF comind.identity
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v identities;
BEGIN
    v.context := context_path(context);
    SELECT coalesce(max(i.version), 0), max(i.recorded_at) INTO v.version, v.recorded_at FROM own_identity(tenant, v.context) i;
    WITH said AS (
        SELECT f.key, f.value, l.depth
        FROM unnest(lineage(v.context)) WITH ORDINALITY l (path, depth), own_identity(identity.tenant, l.path) i, jsonb_each(i.fields) f
    ),
    listed AS (
        SELECT s.key, item.value, min(ARRAY[s.depth, item.place]) AS place
        FROM said s, jsonb_array_elements(CASE WHEN jsonb_typeof(s.value) = 'array' THEN s.value END) WITH ORDINALITY item (value, place)
        GROUP BY s.key, item.value
    ),
    inherited AS (
        SELECT l.key, jsonb_agg(l.value ORDER BY l.place) AS value FROM listed l GROUP BY l.key
        UNION ALL
        (SELECT DISTINCT ON (s.key) s.key, s.value FROM said s WHERE jsonb_typeof(s.value) = 'string' ORDER BY s.key, s.depth DESC)
    )
    SELECT jsonb_object_agg(i.key, i.value) INTO v.fields FROM inherited i;
    RETURN NEXT shown(v);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.identity IS 'A context''s identity with what it inherits: lists add up from the root, and the nearest intent and description hold. The version is its own, or 0.';

CREATE FUNCTION comind.identity_history(tenant text, context text DEFAULT '') RETURNS SETOF comind.identity
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := context_path(context);
BEGIN
    RETURN QUERY
    SELECT s.* FROM identities i, shown(ROW(i.*)::identities) s WHERE i.tenant = identity_history.tenant AND i.context = v_context ORDER BY i.version;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.identity_history IS 'Every version of a context''s own identity, oldest first.';

CREATE FUNCTION comind.set_identity(tenant text, context text, changes jsonb, language text DEFAULT NULL)
RETURNS SETOF comind.identity
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := context_path(context);
    v_old identities;
    v_new identities;
BEGIN
    PERFORM refuse(identity_problem(changes)), begin_write(tenant, language), lock_context(tenant, v_context);
    SELECT * INTO v_old FROM own_identity(tenant, v_context);
    v_new := (tenant, v_context, coalesce(v_old.version, 0) + 1, gen_random_uuid(), NULL, clock_timestamp());
    SELECT coalesce(jsonb_object_agg(f.key, f.value), '{}') INTO v_new.fields
    FROM jsonb_each(coalesce(v_old.fields, '{}') || given(changes)) f WHERE f.value NOT IN ('""', '[]');

    IF v_new.fields <> coalesce(v_old.fields, '{}') THEN
        INSERT INTO identities SELECT v_new.*;
        DELETE FROM cues c
        WHERE c.tenant = v_new.tenant AND c.context = v_context AND c.kind <> 'goal' AND (v_new.fields -> c.kind ? c.text) IS NOT TRUE;
        PERFORM add_cue(tenant, gen_random_uuid(), v_context, wanted.kind, wanted.text)
        FROM (
            SELECT kind COLLATE "C", jsonb_path_query(v_new.fields -> kind, 'lax $[*]') #>> '{}' AS text
            FROM unnest('{intent,values,directives,watch_words}'::text[]) kind
            EXCEPT SELECT c.kind, c.text FROM cues c WHERE c.tenant = v_new.tenant AND c.context = v_context) wanted;
        PERFORM audit(tenant, 'set_identity', v_new.id,
            jsonb_build_object('context', v_context, 'version', v_new.version, 'changes', given(changes)));
    END IF;
    RETURN QUERY SELECT * FROM comind.identity(tenant, v_context);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_identity IS 'Replaces the given fields (those of `comind.identity`) of a context''s own identity, as a new version. An empty text or list clears a field.';

CREATE TYPE comind.goal AS (
    id uuid,
    text text,
    context text,
    weight float8,
    status text,
    parent uuid,
    steering boolean,
    recorded_at timestamptz,
    updated_at timestamptz
);
COMMENT ON TYPE comind.goal IS 'Something to work towards. It is `steering` recall while it and all its parents are active.';

CREATE FUNCTION comind_private.goal_by_id(p_tenant text, p_id uuid) RETURNS comind_private.goals
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_goal goals;
BEGIN
    SELECT * INTO v_goal FROM goals g WHERE g.tenant = p_tenant AND g.id = p_id;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no goal %s', p_id), 'not found');
    END IF;
    RETURN v_goal;
END
$$;

CREATE FUNCTION comind_private.is_steering(p_goal comind_private.goals) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    WHILE p_goal.status = 'active' AND p_goal.parent IS NOT NULL LOOP
        p_goal := goal_by_id(p_goal.tenant, p_goal.parent);
    END LOOP;
    RETURN p_goal.status = 'active';
END
$$;

CREATE FUNCTION comind_private.shown(g comind_private.goals) RETURNS comind.goal
LANGUAGE sql STABLE AS $$
    SELECT g.id, g.text, g.context, g.weight, g.status, g.parent, is_steering(g), g.recorded_at, g.updated_at
$$;

CREATE FUNCTION comind_private.goal_statuses() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{active,paused,completed,archived}'::text[];

CREATE FUNCTION comind_private.goal_problem(p_goal comind_private.goals) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_above goals := p_goal;
BEGIN
    WHILE v_above.parent IS NOT NULL LOOP
        IF v_above.parent = p_goal.id THEN
            RETURN 'that parent would make a cycle of goals';
        END IF;
        v_above := goal_by_id(p_goal.tenant, v_above.parent);
        IF NOT is_within(p_goal.context, v_above.context) THEN
            RETURN format('goal %s cannot be seen from context %L', v_above.id, p_goal.context);
        END IF;
    END LOOP;
    RETURN coalesce(
        text_problem('the goal', p_goal.text, 2000), range_problem('weight', p_goal.weight, 0, 1),
        choice_problem('status', p_goal.status, goal_statuses()));
END
$$;

CREATE FUNCTION comind.add_goal(
    tenant text, text text, context text DEFAULT '', weight float8 DEFAULT 0.8, parent uuid DEFAULT NULL,
    status text DEFAULT 'active', language text DEFAULT NULL
) RETURNS SETOF comind.goal
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := clock_timestamp();
    v goals := (tenant, ordered_id(v_now), context_path(context), text, weight, status, parent, v_now, v_now);
BEGIN
    PERFORM begin_write(tenant, language);
    PERFORM refuse(goal_problem(v));
    INSERT INTO goals SELECT v.*;
    PERFORM add_cue(tenant, v.id, v.context, 'goal', text), audit(tenant, 'add_goal', v.id, to_jsonb(v) - '{tenant,id}'::text[]);
    RETURN NEXT shown(v);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.add_goal IS 'Adds a goal, which steers recall in its context and those below.';

CREATE FUNCTION comind.update_goal(tenant text, id uuid, changes jsonb) RETURNS SETOF comind.goal
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_old goals;
    v_new goals;
BEGIN
    PERFORM refuse(choice_problem('a field of a goal', field, '{text,weight,status,parent}')) FROM jsonb_object_keys(changes) field;
    PERFORM lock_context(tenant, (goal_by_id(tenant, id)).context);
    v_old := goal_by_id(tenant, id);
    v_new := jsonb_populate_record(v_old, changes);
    PERFORM refuse(goal_problem(v_new));
    IF v_new <> v_old THEN
        v_new.updated_at := clock_timestamp();
        UPDATE goals g
        SET text = v_new.text, weight = v_new.weight, status = v_new.status, parent = v_new.parent, updated_at = v_new.updated_at
        WHERE g.tenant = v_old.tenant AND g.id = v_old.id;
        PERFORM audit(tenant, 'update_goal', id, changes);
    END IF;
    IF v_new.text <> v_old.text THEN
        DELETE FROM cues c WHERE c.tenant = v_old.tenant AND c.id = v_old.id;
        PERFORM add_cue(tenant, id, v_new.context, 'goal', v_new.text);
    END IF;
    RETURN NEXT shown(v_new);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.update_goal IS 'Changes a goal''s text, weight, status or parent. `{"parent": null}` takes it from its parent.';

CREATE FUNCTION comind.goals(tenant text, context text DEFAULT '', status text DEFAULT NULL) RETURNS SETOF comind.goal
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_contexts text[] := lineage(context_path(context));
    v_statuses text[] := CASE WHEN status IS NULL THEN goal_statuses() ELSE ARRAY[status] END;
BEGIN
    PERFORM refuse(choice_problem('status', v_statuses[1], goal_statuses()));
    RETURN QUERY
    SELECT s.* FROM comind_private.goals g, shown(ROW(g.*)::comind_private.goals) s
    WHERE g.tenant = goals.tenant AND g.context = ANY (v_contexts) AND g.status = ANY (v_statuses)
    ORDER BY g.weight DESC, g.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.goals IS 'The goals of a context and its ancestors, heaviest first.';

-- p_links is {goal: {strength, rationale}}. What is not given stays. Says whether anything changed.
CREATE FUNCTION comind_private.put_goal_links(p_memory comind_private.memories, p_links jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_had jsonb := (SELECT jsonb_agg(ROW(l.*)::goal_links) FROM goal_links l WHERE l.tenant = p_memory.tenant AND l.memory_id = p_memory.id);
BEGIN
    PERFORM refuse(coalesce(details_problem(l.value, '{strength,rationale}'), CASE WHEN NOT is_within(p_memory.context, g.context)
        THEN format('goal %s cannot be seen from context %L', g.id, p_memory.context) END))
    FROM jsonb_each(p_links) l, goal_by_id(p_memory.tenant, l.key::uuid) g;
    -- Unchanged links are left out of the SELECT, since Citus sets FOUND by its rows and not by those written.
    INSERT INTO goal_links
    SELECT p_memory.tenant, p_memory.id, l.key::uuid, wanted.strength, wanted.rationale
    FROM jsonb_each(p_links) l
        LEFT JOIN jsonb_populate_recordset(NULL::goal_links, v_had) had ON had.goal_id = l.key::uuid,
        LATERAL (SELECT coalesce((l.value ->> 'strength')::float8, had.strength, 1) AS strength,
            coalesce(l.value ->> 'rationale', had.rationale) AS rationale) wanted
    WHERE (had.strength, had.rationale) IS DISTINCT FROM (wanted.strength, wanted.rationale)
    ON CONFLICT ON CONSTRAINT goal_links_pkey DO UPDATE SET strength = excluded.strength, rationale = excluded.rationale;
    RETURN FOUND;
END
$$;

CREATE FUNCTION comind.link_goal(tenant text, id uuid, goal uuid, strength float8 DEFAULT NULL, rationale text DEFAULT NULL)
RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM lock_tenant(tenant);
    id := (locked_survivor(tenant, id)).id;
    IF put_goal_links(memory_by_id(tenant, id), jsonb_build_object(goal, jsonb_build_object('strength', strength, 'rationale', rationale))) THEN
        PERFORM audit(tenant, 'link_goal', id, jsonb_build_object('goal', goal, 'strength', strength));
    END IF;
    RETURN QUERY SELECT * FROM comind.get(tenant, id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.link_goal IS 'Says that a memory serves a goal, whatever its words. A new link''s strength is 1 unless given.';

-- The one home of every ranking weight. A profile lists only where it differs from these.
CREATE TABLE comind_private.ranking_weights (
    name text PRIMARY KEY,
    standard float8 NOT NULL,
    low float8 NOT NULL,
    high float8 NOT NULL,
    meaning text NOT NULL
);
INSERT INTO comind_private.ranking_weights VALUES
    ('words', 0.5, 0, 1, 'Weight of the BM25 match.'),
    ('meaning', 0.5, 0, 1, 'Weight of the vector match.'),
    ('bm25_k1', 1.2, 0, 5, 'How much a repeated term adds.'),
    ('bm25_b', 0.5, 0, 1, 'How much a long passage is discounted.'),
    ('full_match_terms', 3, 1, 100, 'Holding this many of the query''s rarest terms is a words signal of 1.'),
    ('speaker_term', 0.1, 0.001, 1, 'How many occurrences the speaker''s name counts as. Who said it is not what was said.'),
    ('long_query_terms', 16, 1, 100000, 'Past this many terms, a query is judged by its rarest, at most twice as many.'),
    ('scattered_stop_words', 0.3, 0, 1, 'The words signal for holding a query of stop words, but not as a phrase.'),
    ('previous', 0.4, 0, 1, 'Share of the match of the previous memory in the thread.'),
    ('second_previous', 0.25, 0, 1, 'Share of the match of the memory before the previous one.'),
    ('next', 0.25, 0, 1, 'Share of the match of the next memory in the thread.'),
    ('second_next', 0.1, 0, 1, 'Share of the match of the memory after the next one.'),
    ('thread', 0.3, 0, 1, 'Share of the best match in the thread on the same day.'),
    ('speaker', 0.7, 0, 5, 'Bonus where the query names the speaker.'),
    ('date', 2, 0, 10, 'Bonus where the memory falls in a date that the query names.'),
    ('date_alone', 0.03, 0, 1, 'The match of a memory of a named date, when nothing else of it matches.'),
    ('days_after_date', 5, 0.01, 365, 'Days after a named date over which the date bonus fades.'),
    ('length', 0.15, 0, 1, 'How much a memory shorter than the tenant''s average is discounted.'),
    ('asking', 0.3, 0, 1, 'What a memory that ends in a question loses of its own match. Its neighbours get their full share.'),
    ('only_asking', 0.4, 0, 1, 'How much an observation that is nothing but a question is discounted. It is most like the query, and answers nothing.'),
    ('about_listener', 0.2, 0, 1, 'How much a message that says "you", and not "I", is discounted.'),
    ('name', 0.15, 0, 5, 'Bonus for a message that names somebody or something.'),
    ('tells_time', 1, 0, 5, 'Bonus for a memory that tells a time, where the query asks when something happened.'),
    ('version_above', 0.55, 0, 2, 'How like the best hit a later memory must be, to go ahead of it as its update. At 2, none does.'),
    ('version_change', 0.25, 0, 1, 'What words of change, such as "moved" or "now", add to the likeness that version_above asks for.'),
    ('version_name', 0.15, 0, 1, 'What another name in place of the best hit''s adds to that likeness.'),
    ('version_wording', 0.25, 0, 1, 'What holding half of the best hit''s words, and all that matched, adds to that likeness.'),
    ('version_mismatch', 0.2, 0, 1, 'What that likeness loses if only one of the two has a number, and if it holds only some of the words that matched.'),
    ('freshness', 0.3, 0, 1, 'The share of the score that fades with age.'),
    ('half_life_days', 180, 0.01, 100000, 'The age at which an observation''s freshness is one half.'),
    ('fact_half_life_days', 365, 0.01, 100000, 'The age at which the freshness of a FACT is one half.'),
    ('decision_half_life_days', 365, 0.01, 100000, 'The age at which the freshness of a DECISION is one half.'),
    ('insight_half_life_days', 270, 0.01, 100000, 'The age at which the freshness of an INSIGHT or a PROCEDURE is one half.'),
    ('summary_half_life_days', 180, 0.01, 100000, 'The age at which the freshness of a SUMMARY is one half.'),
    ('task_half_life_days', 60, 0.01, 100000, 'The age at which the freshness of a TASK is one half.'),
    ('question_half_life_days', 60, 0.01, 100000, 'The age at which the freshness of a QUESTION is one half.'),
    ('use', 0.05, 0, 1, 'The most that use adds to the score.'),
    ('intent', 0.15, 0, 5, 'What each unit of the intent signal adds to the score.'),
    ('lens_goal', 1.5, 0, 10, 'The pull of a goal of weight 1.'),
    ('lens_directive', 0.9, 0, 10, 'The pull of a directive.'),
    ('lens_value', 0.7, 0, 10, 'The pull of a value.'),
    ('lens_watch_word', 0.6, 0, 10, 'The pull of a watch-word.'),
    ('lens_intent', 0.5, 0, 10, 'The pull of an identity''s intent.'),
    ('lens_full_meaning', 0.6, 0.01, 1, 'The meaning signal at which a memory fully serves a goal or another part of the lens.'),
    ('lens_when_vague', 0.9, 0, 1, 'How far intent stands in for relevance when the query is vague.'),
    ('vague_below', 0.08, 0.001, 1, 'A query whose best match is below this is partly vague, and below half of it wholly.'),
    ('lens_searches', 6, 0, 100, 'How many of the strongest parts of the lens bring in candidates for a vague query.'),
    ('lens_candidates', 20, 1, 1000, 'How many candidates each of the lens_searches brings, by words and by meaning.'),
    ('collapse', 1, 0, 1, 'At 0, sources never collapse under their conclusions.'),
    ('collapse_above', 0.25, 0, 1, 'The share of an observation''s match that a conclusion needs to stand for it.'),
    ('summary', 0.5, 0, 1, 'What a summary keeps of its score. It matches many queries a little, and must not crowd out what answers one.'),
    ('outdated', 0.7, 0, 0.999, 'What an outdated source keeps of its score.'),
    ('cold_below', 0.6, 0, 1, 'With no warm match this good, recall looks in the cold tier too.'),
    ('cold_margin', 1.4, 0, 100, 'How many times better than the best warm match a cold one must then be.'),
    ('product', 1, 0, 1, 'Weight of the multiplied score.'),
    ('add_relevance', 0, 0, 1, 'Weight of relevance as an added term.'),
    ('add_similarity', 0, 0, 1, 'Weight of the cosine, or where there is none the words signal, as an added term.'),
    ('add_intent', 0, 0, 1, 'Weight of intent as an added term.'),
    ('add_importance', 0, 0, 1, 'Weight of importance as an added term.'),
    ('add_access', 0, 0, 1, 'Weight of access as an added term.'),
    ('add_freshness', 0, 0, 1, 'Weight of freshness as an added term.'),
    ('add_consolidation', 0, 0, 1, 'Weight of consolidation as an added term.'),
    ('importance', 0.1, 0, 1, 'The most that importance adds to the score, or takes from it.'),
    ('candidates', 100, 10, 1000, 'Memories taken from each of words, meaning and dates.'),
    ('finalists', 25, 0, 10000, 'How many candidates beyond the limit are weighed for intent, use and provenance.'),
    ('common_above', 0.4, 0, 1, 'A term in more than this share of passages, and in over 100, counts only if the others find too little.'),
    ('exact_below', 2000, 0, 1000000000, 'A scope with fewer passages is always compared with the query one by one.'),
    ('neighbour_seeds', 30, 0, 1000, 'How many of the best matches lend to their neighbours.'),
    ('postings_budget', 10000, 100, 100000000, 'In a large scope, the rarest terms find candidates until their postings pass this. The others only add to those.');

DO $$
BEGIN
    EXECUTE format('CREATE TYPE comind_private.weights AS (%s)',
        (SELECT string_agg(format('%I float8', name), ', ' ORDER BY name COLLATE "C") FROM ranking_weights));
    -- A constant, since building it from the table would cost each recall a tenth of a millisecond.
    EXECUTE format('CREATE FUNCTION comind_private.standard_weights() RETURNS weights LANGUAGE sql IMMUTABLE RETURN %L::weights',
        (SELECT '(' || string_agg(standard::text, ',' ORDER BY name COLLATE "C") || ')' FROM ranking_weights));
END
$$;

CREATE TABLE comind_private.ranking_profiles (
    name text PRIMARY KEY,
    weights jsonb NOT NULL
);
INSERT INTO comind_private.ranking_profiles VALUES
    ('default', '{}'),
    ('blend_70_30', '{"finalists": 500, "version_above": 2, "product": 0, "add_relevance": 0.7, "add_freshness": 0.3}'),
    ('six_signal', '{"finalists": 500, "version_above": 2, "product": 0, "add_similarity": 0.3, "add_intent": 0.25, "add_importance": 0.15, "add_access": 0.15, "add_freshness": 0.1, "add_consolidation": 0.05}'),
    ('words_only', '{"words": 1, "meaning": 0, "neighbour_seeds": 0, "thread": 0, "speaker": 0, "date": 0, "date_alone": 0, "length": 0, "asking": 0, "only_asking": 0, "about_listener": 0, "name": 0, "tells_time": 0, "version_above": 2}'),
    ('vector_only', '{"words": 0, "meaning": 1, "neighbour_seeds": 0, "thread": 0, "speaker": 0, "date": 0, "date_alone": 0, "length": 0, "asking": 0, "only_asking": 0, "about_listener": 0, "name": 0, "tells_time": 0, "version_above": 2}');

-- A tenant's own profiles, and its changes to the shipped ones.
CREATE TABLE comind_private.tenant_profiles (
    tenant text COLLATE "C" NOT NULL,
    name text NOT NULL,
    weights jsonb NOT NULL,
    PRIMARY KEY (tenant, name)
);
CALL comind_private.isolate_by_tenant('comind_private.tenant_profiles');

CREATE FUNCTION comind_private.profile_names(p_tenant text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT p.name FROM ranking_profiles p UNION SELECT p.name FROM tenant_profiles p WHERE p.tenant = p_tenant ORDER BY 1);
END
$$;

CREATE FUNCTION comind_private.profile_weights(p_tenant text, p_name text) RETURNS comind_private.weights
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_shipped jsonb := (SELECT p.weights FROM ranking_profiles p WHERE p.name = p_name);
    v_own jsonb := (SELECT p.weights FROM tenant_profiles p WHERE p.tenant = p_tenant AND p.name = p_name);
BEGIN
    IF v_shipped IS NULL AND v_own IS NULL THEN
        PERFORM refuse(choice_problem('profile', p_name, profile_names(p_tenant)));
    END IF;
    RETURN jsonb_populate_record(standard_weights(), coalesce(v_shipped, '{}') || coalesce(v_own, '{}'));
END
$$;

CREATE FUNCTION comind.profiles(tenant text) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY SELECT unnest(profile_names(tenant));
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.profiles IS 'The names of the ranking profiles, shipped and the tenant''s own.';

CREATE FUNCTION comind.profile(tenant text, name text DEFAULT 'default') RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_weights jsonb := to_jsonb(profile_weights(tenant, name));
BEGIN
    PERFORM leave_tenant(v_outer);
    RETURN v_weights;
END
$$;
COMMENT ON FUNCTION comind.profile IS 'Every weight of a ranking profile, as it stands for the tenant.';

CREATE FUNCTION comind.set_profile(tenant text, name text, weights jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(coalesce(
        text_problem('the profile''s name', name, 256),
        CASE WHEN jsonb_typeof(weights) IS DISTINCT FROM 'object' THEN 'weights must be an object' END));
    PERFORM refuse(CASE
        WHEN w.name IS NULL THEN choice_problem('a weight', given.key, ARRAY(SELECT r.name FROM ranking_weights r ORDER BY 1))
        WHEN jsonb_typeof(given.value) <> 'number' THEN w.name || ' must be a number'
        ELSE range_problem(w.name, given.value::float8, w.low, w.high) END)
    FROM jsonb_each(weights) given LEFT JOIN ranking_weights w ON w.name = given.key;

    PERFORM lock_tenant(tenant), audit(tenant, 'set_profile', NULL, jsonb_build_object('name', name, 'weights', weights));
    INSERT INTO tenant_profiles VALUES (tenant, name, weights)
    ON CONFLICT ON CONSTRAINT tenant_profiles_pkey DO UPDATE SET weights = excluded.weights;
    weights := to_jsonb(profile_weights(tenant, name));
    PERFORM leave_tenant(v_outer);
    RETURN weights;
END
$$;
COMMENT ON FUNCTION comind.set_profile IS 'Replaces the tenant''s overrides for a profile, shipped or new, and returns every weight. `{}` resets it.';

-- A query, as each step of a recall reads it. `vector` is NULL where meaning does not count.
CREATE TYPE comind_private.query AS (
    text text,
    language regconfig,
    terms integer[],
    dates tstzmultirange,
    asks_about text,
    model text,
    vector halfvec
);

-- Where and when a recall looks. `keys` is NULL unless a filter narrows the shelves further.
CREATE TYPE comind_private.scope AS (
    tenant text,
    contexts text[],
    shelves integer[],
    keys bigint[],
    excluded bigint[],
    scratch text,
    now timestamptz,
    as_of timestamptz,
    -- Too large to compare every vector, or to read every posting.
    is_large boolean,
    -- Of the whole tenant.
    passages float8,
    average_length float8
);

CREATE FUNCTION comind_private.scope_of(
    p_tenant text, p_contexts text[], p_filter comind_private.filter, p_exclude uuid[],
    p_scratch text, p_now timestamptz, p_with_cold boolean, p_exact_below bigint
) RETURNS comind_private.scope
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_sections text[] := ARRAY[
        'warm', 'scratch ' || p_scratch, CASE WHEN p_with_cold THEN 'cold' END, CASE WHEN p_filter.as_of IS NOT NULL THEN 'past' END];
    v_size record := corpus_size(p_tenant);
    v scope := (p_tenant, p_contexts, NULL, NULL, '{}', p_scratch, p_now, p_filter.as_of, false,
        v_size.passages, greatest(v_size.terms::float8 / greatest(v_size.passages, 1), 1));
BEGIN
    v.shelves := ARRAY(SELECT shelf(path, section) FROM unnest(p_contexts) path, unnest(v_sections) section WHERE section IS NOT NULL);
    IF p_exclude <> '{}' THEN
        v.excluded := ARRAY(SELECT m.key FROM memories m WHERE m.tenant = p_tenant AND m.id = ANY (p_exclude));
    END IF;
    IF NOT p_filter IS NULL THEN
        v.keys := ARRAY(
            SELECT f.key FROM unnest(p_contexts) path, LATERAL (
                SELECT f.key FROM filtered(p_tenant, path, p_filter) f WHERE f.shelf = ANY (v.shelves) OFFSET 0) f);
    END IF;
    IF coalesce(cardinality(v.keys), v.passages) > p_exact_below THEN
        v.is_large := EXISTS (
            SELECT FROM memories m WHERE m.tenant = p_tenant AND m.context = ANY (p_contexts) OFFSET p_exact_below)
            OR EXISTS (SELECT FROM vectors x WHERE x.tenant = p_tenant AND x.shelf = ANY (v.shelves) OFFSET p_exact_below);
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind_private.has_cold(p_scope comind_private.scope) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM memories m WHERE m.tenant = p_scope.tenant AND m.context = ANY (p_scope.contexts) AND m.tier = 'cold');
END
$$;

-- A memory that words or meaning found: by how much from 0 to 1, and by the raw measure.
CREATE TYPE comind_private.match AS (key bigint, strength float8, raw float8);

CREATE TYPE comind_private.query_term AS (term integer, holders float8, idf float8);

-- The share of the newest memories that hold each term.
CREATE FUNCTION comind_private.sampled_shares(p_tenant text, p_terms integer[]) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_sample constant integer := 200;
BEGIN
    RETURN ARRAY(
        WITH sampled AS MATERIALIZED (SELECT m.terms FROM memories m WHERE m.tenant = p_tenant ORDER BY m.key DESC LIMIT c_sample)
        SELECT (SELECT count(*) FROM sampled s WHERE t.term = ANY (s.terms))::float8 / c_sample FROM unnest(p_terms) t (term));
END
$$;

-- The terms, rarest in the tenant first. Counting stops at a cap, past which a sample stands in.
CREATE FUNCTION comind_private.weighed_terms(p_scope comind_private.scope, p_terms integer[], w comind_private.weights)
RETURNS comind_private.query_term[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_counted constant integer := 2000;
    c_most_counted_if_long constant integer := 300;
    v_tenant text := p_scope.tenant;
    v_passages float8 := p_scope.passages;
    v_is_long boolean := cardinality(p_terms) > w.long_query_terms;
    v_cap bigint := greatest(ceil(c_most_counted * w.long_query_terms / greatest(cardinality(p_terms), w.long_query_terms)), c_most_counted_if_long);
    v_holders float8[] := ARRAY(
        SELECT (SELECT count(*) FROM (SELECT FROM postings p WHERE p.tenant = v_tenant AND p.term = t.term LIMIT v_cap) capped)
        FROM unnest(p_terms) t (term));
BEGIN
    IF v_cap = ANY (v_holders) THEN
        v_holders := ARRAY(
            SELECT CASE WHEN t.holders < v_cap THEN t.holders ELSE greatest(t.holders, v_passages * t.share) END
            FROM unnest(v_holders, sampled_shares(v_tenant, p_terms)) t (holders, share));
    END IF;
    -- Of a long query only the rarest terms count, and their rarity twice, or chance meetings of its
    -- common words would drown them.
    RETURN ARRAY(
        SELECT (t.term, t.holders, CASE WHEN v_is_long THEN idf * idf / max(idf) OVER () ELSE idf END)::query_term
        FROM unnest(p_terms, v_holders) t (term, holders),
            ln(1 + greatest(v_passages - greatest(t.holders, 1) + 0.5, 0.5) / (greatest(t.holders, 1) + 0.5)) idf
        WHERE t.holders > 0 OR NOT v_is_long
        ORDER BY t.holders, t.term LIMIT 2 * w.long_query_terms);
END
$$;

CREATE FUNCTION comind_private.bm25(
    p_idf float8, p_occurrences float8, p_length float8, p_average_length float8, p_k1 float8, p_b float8
) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN p_idf * p_occurrences * (p_k1 + 1) / (p_occurrences + p_k1 * (1 - p_b + p_b * p_length / p_average_length));

-- The score that counts as a full match. It depends on the query alone, so a poor best match stays poor.
CREATE FUNCTION comind_private.full_match(p_terms comind_private.query_term[], w comind_private.weights) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT sum(t.idf) FROM unnest(p_terms[:w.full_match_terms::integer]) t);
END
$$;

-- The rarest terms find passages, within a budget. The others are looked up for the best of those, and add to
-- their scores. A memory scores as its best passage.
CREATE FUNCTION comind_private.by_words(
    p_scope comind_private.scope, p_terms comind_private.query_term[], p_wanted integer, w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_passages_per_memory constant integer := 2;
    c_most_over_budget constant integer := 2;
    v_tenant text := p_scope.tenant;
    v_shelves integer[] := p_scope.shelves;
    v_keys bigint[] := p_scope.keys;
    v_average_length float8 := p_scope.average_length;
    v_k1 float8 := w.bm25_k1;
    v_b float8 := w.bm25_b;
    v_speaker_term float8 := w.speaker_term;
    v_full_match float8 := full_match(p_terms, w);
    v_postings float8 := 0;
    v_finders integer := 0;
    v_term query_term;
    v_found match[];
BEGIN
    FOREACH v_term IN ARRAY p_terms LOOP
        EXIT WHEN p_scope.is_large AND v_postings >= p_wanted AND v_postings + v_term.holders > w.postings_budget;
        v_postings := v_postings + v_term.holders;
        v_finders := v_finders + 1;
    END LOOP;
    LOOP
        v_found := ARRAY(
            WITH read AS (
                SELECT p.memory_key, p.passage,
                    bm25(t.idf, greatest(p.occurrences, v_speaker_term), p.passage_length, v_average_length, v_k1, v_b) AS score
                FROM unnest(p_terms[:v_finders]) t, LATERAL (
                    SELECT p.memory_key, p.passage, p.occurrences, p.passage_length FROM postings p
                    WHERE p.tenant = v_tenant AND p.term = t.term AND p.shelf = ANY (v_shelves)
                    ORDER BY p.shelf DESC, p.memory_key DESC OFFSET 0) p
                WHERE v_keys IS NULL OR p.memory_key IN (SELECT unnest(v_keys))
                LIMIT CASE WHEN p_scope.is_large THEN c_most_over_budget * w.postings_budget END
            ),
            leading_passages AS (
                SELECT r.memory_key, r.passage, sum(r.score) AS score FROM read r GROUP BY r.memory_key, r.passage
                ORDER BY 3 DESC, 1 DESC LIMIT c_passages_per_memory * p_wanted
            ),
            best AS (
                SELECT l.memory_key, max(l.score + CASE WHEN v_finders = cardinality(p_terms) THEN 0 ELSE (
                    SELECT coalesce(sum(bm25(t.idf, greatest(p.occurrences, v_speaker_term), p.passage_length, v_average_length, v_k1, v_b)), 0)
                    FROM unnest(p_terms[v_finders + 1:]) t, LATERAL (
                        SELECT p.occurrences, p.passage_length FROM postings p
                        WHERE p.tenant = v_tenant AND p.term = t.term AND p.shelf = ANY (v_shelves) AND p.memory_key = l.memory_key
                            AND p.passage = l.passage OFFSET 0) p) END) AS score
                FROM leading_passages l GROUP BY l.memory_key ORDER BY 2 DESC, 1 DESC LIMIT p_wanted
            )
            -- Scaling down, where a cut at 1 would tie the best matches of a long query.
            SELECT (b.memory_key, b.score / greatest(v_full_match, max(b.score) OVER ()), b.score)::match FROM best b);
        -- The rarest terms may all lie outside the scope.
        EXIT WHEN v_finders = cardinality(p_terms) OR 2 * cardinality(v_found) >= p_wanted;
        v_finders := least(2 * v_finders, cardinality(p_terms));
    END LOOP;
    RETURN v_found;
END
$$;

-- Stop words have no postings, so a query made of nothing else is looked for in the newest text itself.
CREATE FUNCTION comind_private.by_stop_words(
    p_scope comind_private.scope, p_query text, p_language regconfig, p_wanted integer, w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_memories constant integer := 20000;
    c_most_characters constant integer := 20000;
    c_most_words constant integer := 12;
    -- Only letters and digits are left, so the query cannot become syntax.
    v_words text[] := (string_to_array(bare_words(fold(p_query)), ' '))[:c_most_words];
    v_each text[] := ARRAY(SELECT DISTINCT '\m' || word || '\M' FROM unnest(v_words) word);
    v_phrase text := '\m' || array_to_string(v_words, '\W+') || '\M';
BEGIN
    IF EXISTS (SELECT FROM terms(fold(p_query), p_language)) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        WITH newest AS (
            SELECT m.key, m.at, left(m.content, c_most_characters) AS text
            FROM unnest(p_scope.contexts) path, LATERAL (
                SELECT * FROM memories m WHERE m.tenant = p_scope.tenant AND m.context = path
                ORDER BY m.at DESC OFFSET 0) m
            WHERE m.shelf = ANY (p_scope.shelves) AND (p_scope.keys IS NULL OR m.key IN (SELECT unnest(p_scope.keys)))
            LIMIT c_most_memories
        )
        SELECT (n.key, held.strength, 0)::match
        FROM newest n, LATERAL (SELECT CASE
            WHEN v_words = '{}' THEN CASE WHEN strpos(n.text, btrim(p_query)) > 0 THEN 1 END
            WHEN n.text COLLATE unicode_case ~* ALL (v_each)
                THEN CASE WHEN n.text COLLATE unicode_case ~* v_phrase THEN 1 ELSE w.scattered_stop_words END
        END AS strength OFFSET 0) held
        WHERE held.strength IS NOT NULL
        ORDER BY held.strength DESC, n.at DESC LIMIT p_wanted);
END
$$;

-- The two searches give passages, each with its cosine alone. by_meaning makes memories of them, with a strength.
-- Beside a search of the graph, this one reads only the vectors that are not in it, and those of the given memories.
CREATE FUNCTION comind_private.nearest_exactly(
    p_scope comind_private.scope, p_model text, p_vector halfvec, p_passages integer, p_beside_graph bigint[]
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant text := p_scope.tenant;
    v_shelves integer[] := p_scope.shelves;
    v_keys bigint[] := p_scope.keys;
    v_probed bigint[] := coalesce(p_beside_graph, v_keys);
    v_dimensions integer := vector_dims(p_vector);
BEGIN
    RETURN ARRAY(
        SELECT (n.memory_key, NULL, 1 - n.distance)::match
        FROM (
            SELECT v.memory_key, v.embedding <=> p_vector AS distance
            FROM (
                SELECT * FROM vectors v WHERE v_probed IS NULL AND v.shelf = ANY (v_shelves)
                UNION ALL
                SELECT * FROM vectors v WHERE v_probed IS NOT NULL AND v.memory_key = ANY (v_probed)
                UNION ALL
                SELECT * FROM vectors v
                WHERE p_beside_graph IS NOT NULL AND v.shelf = ANY (v_shelves) AND v.graph IS NULL
                    AND (v_keys IS NULL OR v.memory_key IN (SELECT unnest(v_keys)))
            ) v
            WHERE v.tenant = v_tenant AND v.model = p_model AND v.dimensions = v_dimensions
            ORDER BY distance, v.memory_key DESC LIMIT p_passages) n);
END
$$;

-- With sorting off, the graph is the only way to this order.
CREATE FUNCTION comind_private.nearest_in_graph(p_scope comind_private.scope, p_model text, p_vector halfvec, p_passages integer)
RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    v_graph integer := graph_for(vector_dims(p_vector));
    v_outer_scan text := current_setting('hnsw.iterative_scan');
    v_outer_breadth text := current_setting('hnsw.ef_search');
    v_found match[];
BEGIN
    PERFORM set_config('hnsw.iterative_scan', 'relaxed_order', true), set_config('hnsw.ef_search', least(p_passages, 1000)::text, true);
    EXECUTE format($query$
        SELECT array_agg((n.memory_key, NULL, 1 - n.distance)::match)
        FROM (
            SELECT v.memory_key, padded(v.embedding, %1$s)::halfvec(%1$s) <=> $1 AS distance
            FROM vectors v
            WHERE v.graph = %1$s AND v.tenant = $2 AND v.shelf = ANY ($3) AND v.model = $4 AND v.dimensions = $5
                AND ($6 IS NULL OR v.memory_key = ANY ($6))
            ORDER BY distance LIMIT $7) n
    $query$, v_graph)
    INTO v_found
    USING padded(p_vector, v_graph), p_scope.tenant, p_scope.shelves, p_model, vector_dims(p_vector), p_scope.keys, p_passages;
    PERFORM set_config('hnsw.iterative_scan', v_outer_scan, true), set_config('hnsw.ef_search', v_outer_breadth, true);
    RETURN coalesce(v_found, '{}');
END
$$;

-- citus/distribute.sql puts the size of the tenant's own shard in its place.
CREATE FUNCTION comind_private.graph_bytes(p_tenant text, p_graph integer) RETURNS bigint
LANGUAGE sql
RETURN pg_relation_size(('vectors_graph_' || p_graph)::regclass);

-- Tenants share a graph, so a search of it costs more as the scope's share of it shrinks, and an exact one less.
CREATE FUNCTION comind_private.is_graph_quicker(p_scope comind_private.scope, p_dimensions integer, p_exact_below float8)
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_bytes_of_links constant integer := 400;
    v_graph integer := graph_for(p_dimensions);
    v_in_graph float8 := graph_bytes(p_scope.tenant, v_graph) / (2 * v_graph + c_bytes_of_links);
BEGIN
    RETURN p_scope.passages > exact_search_limit() AND coalesce(cardinality(p_scope.keys), p_scope.passages) ^ 2 > p_exact_below * v_in_graph;
END
$$;

-- The graph misses a few. That matters most for those that words have found, so p_likely are compared anyway.
CREATE FUNCTION comind_private.by_meaning(
    p_scope comind_private.scope, p_model text, p_vector halfvec, p_wanted integer, p_likely bigint[], w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_uses_graph boolean := p_scope.is_large AND is_graph_quicker(p_scope, vector_dims(p_vector), w.exact_below);
    v_passages integer := p_wanted;
    v_nearest match[];
    v_found match[];
BEGIN
    LOOP
        IF v_uses_graph THEN
            v_nearest := nearest_in_graph(p_scope, p_model, p_vector, v_passages);
            -- It comes back short among too many other tenants' and deleted vectors.
            v_uses_graph := cardinality(v_nearest) = v_passages;
        END IF;
        v_nearest := CASE WHEN v_uses_graph THEN v_nearest END
            || nearest_exactly(p_scope, p_model, p_vector, v_passages, CASE WHEN v_uses_graph THEN p_likely END);
        -- Models differ in the cosine that they give unrelated texts, so strength counts from the farthest
        -- candidate. The fewer candidates, the less that one says, and the nearer to 0 the floor lies.
        v_found := ARRAY(
            SELECT (n.key, (n.cosine - n.floor) / (1 - n.floor), n.cosine)::match
            FROM (
                SELECT n.*, min(n.cosine) OVER () - abs(min(n.cosine) OVER ()) / count(*) OVER () AS floor
                FROM (SELECT n.key, max(n.raw) AS cosine FROM unnest(v_nearest) n GROUP BY n.key ORDER BY 2 DESC, 1 DESC LIMIT p_wanted) n) n);
        -- A few long memories can hold all the nearest passages.
        EXIT WHEN cardinality(v_nearest) < v_passages OR 2 * cardinality(v_found) >= p_wanted;
        v_passages := v_passages * 8;
    END LOOP;
    RETURN v_found;
END
$$;

-- A memory that may answer the query, with the evidence for it.
CREATE TYPE comind_private.candidate AS (
    key bigint,
    id uuid,
    type text,
    tier text,
    stale boolean,
    is_closed boolean,
    fresh_at timestamptz,
    freshness float8,
    importance float8,
    match float8,
    evidence float8,
    words float8,
    bm25 float8,
    meaning float8,
    cosine float8,
    neighbours float8,
    thread float8,
    speaker float8,
    date float8,
    length float8,
    wording float8
);

CREATE FUNCTION comind_private.conclusion_half_life(p_type text, w comind_private.weights) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE p_type
        WHEN 'FACT' THEN w.fact_half_life_days
        WHEN 'DECISION' THEN w.decision_half_life_days
        WHEN 'QUESTION' THEN w.question_half_life_days
        WHEN 'TASK' THEN w.task_half_life_days
        WHEN 'SUMMARY' THEN w.summary_half_life_days
        ELSE w.insight_half_life_days END;
END
$$;

-- What a memory's own age and importance multiply its score by.
CREATE FUNCTION comind_private.prominence(p_freshness float8, p_importance float8, p_freshness_weight float8, p_importance_weight float8)
RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (1 - p_freshness_weight + p_freshness_weight * p_freshness) * (1 + p_importance_weight * (2 * p_importance - 1));

CREATE FUNCTION comind_private.by_dates(p_scope comind_private.scope, p_dates tstzmultirange, p_wanted integer)
RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT m.key
        FROM unnest(p_dates) period, unnest(p_scope.contexts) path, LATERAL (
            SELECT m.key, m.at FROM memories m
            WHERE m.tenant = p_scope.tenant AND m.context = path AND m.at >= lower(period) AND m.at < upper(period)
                AND m.shelf = ANY (p_scope.shelves) AND (p_scope.keys IS NULL OR m.key IN (SELECT unnest(p_scope.keys)))
            ORDER BY m.at DESC LIMIT p_wanted) m
        ORDER BY m.at DESC LIMIT p_wanted);
END
$$;

-- Fuses the matches, and weighs each memory by its place in the conversation, its speaker, its date and its age.
-- Every row costs time, so only twice p_kept are read, and p_kept returned. With NULL, all are.
CREATE FUNCTION comind_private.candidates(
    p_scope comind_private.scope, p_by_words comind_private.match[], p_by_meaning comind_private.match[],
    p_other_keys bigint[], p_query comind_private.query, p_kept integer, w comind_private.weights
) RETURNS comind_private.candidate[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant text := p_scope.tenant;
    v_terms integer[] := coalesce(p_query.terms, '{}');
    v_dates tstzmultirange := p_query.dates;
    v_has_dates boolean := coalesce(NOT isempty(v_dates), false);
    v_time_bonus float8 := CASE p_query.asks_about WHEN 'when' THEN w.tells_time ELSE 0 END;
    v_expired_by timestamptz := greatest(p_scope.now, statement_timestamp());
    -- With no vectors, words take the whole weight, so that relevance keeps its scale.
    v_words_weight float8 := CASE WHEN p_by_meaning = '{}' THEN least(w.words + w.meaning, 1) ELSE w.words END;
BEGIN
    RETURN ARRAY(
        WITH matched AS MATERIALIZED (
            SELECT key, b.strength AS words, b.raw AS bm25, n.strength AS meaning, n.raw AS cosine,
                v_words_weight * coalesce(b.strength, 0) + w.meaning * coalesce(n.strength, 0) AS match
            FROM unnest(p_by_words) b FULL JOIN unnest(p_by_meaning) n USING (key)
            WHERE key <> ALL (p_scope.excluded)
        ),
        lent AS (
            SELECT unnest(around.later || around.earlier) AS key, seed.match * unnest(
                (ARRAY[w.previous, w.second_previous])[:cardinality(around.later)] || (ARRAY[w.next, w.second_next])[:cardinality(around.earlier)]) AS match
            FROM (SELECT m.key, m.match FROM matched m ORDER BY m.match DESC, m.key DESC LIMIT w.neighbour_seeds) seed, LATERAL (
                SELECT
                    ARRAY(SELECT n.key FROM memories n
                        WHERE n.tenant = v_tenant AND n.context = s.context AND n.thread = s.thread AND (n.at, n.id) > (s.at, s.id)
                        ORDER BY n.at, n.id LIMIT 2) AS later,
                    ARRAY(SELECT n.key FROM memories n
                        WHERE n.tenant = v_tenant AND n.context = s.context AND n.thread = s.thread AND (n.at, n.id) < (s.at, s.id)
                        ORDER BY n.at DESC, n.id DESC LIMIT 2) AS earlier
                FROM memories s WHERE s.tenant = v_tenant AND s.key = seed.key AND s.thread IS NOT NULL OFFSET 0) around
        ),
        pooled AS (
            SELECT key, coalesce(m.match, 0) AS match, coalesce(l.lent, 0) AS lent, m.words, m.bm25, m.meaning, m.cosine
            FROM matched m FULL JOIN (
                SELECT l.key, sum(l.match) AS lent
                FROM (
                    SELECT * FROM lent l WHERE p_scope.keys IS NULL OR l.key IN (SELECT unnest(p_scope.keys))
                    UNION ALL SELECT unnest(p_other_keys), 0) l
                GROUP BY l.key) l USING (key)
            -- A named date outweighs any match, and only the row has it.
            ORDER BY coalesce(m.match, 0) + coalesce(l.lent, 0) DESC, key DESC LIMIT CASE WHEN NOT v_has_dates THEN 2 * p_kept END
        ),
        signalled AS (
            SELECT p.*, m.id, m.type, m.tier, m.stale, m.is_closed, m.fresh_at, m.freshness, m.importance, m.speaker, m.date, m.length,
                m.asks, m.wording,
                -- A memory outside any thread is a thread of its own.
                CASE WHEN m.thread IS NULL THEN p.match ELSE max(p.match) OVER (PARTITION BY m.day, m.thread, m.context) END AS thread
            FROM pooled p, LATERAL (
                SELECT m.id, m.context, m.thread, m.type, m.tier, m.stale, m.closed_at IS NOT NULL AS is_closed, m.importance,
                    coalesce(m.last_stated_at, m.at) AS fresh_at,
                    CASE WHEN m.type = 'CONSTRAINT' OR m.tier = 'canonical' THEN 1 ELSE decay(coalesce(m.last_stated_at, m.at), p_scope.now,
                        CASE m.type WHEN 'OBSERVATION' THEN w.half_life_days ELSE conclusion_half_life(m.type, w) END) END AS freshness,
                    date_bin('1 day', m.at, 'epoch') AS day, ends_by_asking(m.wording) AS asks,
                    (1 - w.about_listener * is_about_listener(m.wording)) * (1 + w.name * holds_name(m.wording))
                        * (1 + v_time_bonus * tells_time(m.wording))
                        * (1 - w.only_asking * only_asks(m.wording) * (m.type = 'OBSERVATION')::integer) AS wording,
                    (m.speaker_terms && v_terms)::integer::float8 AS speaker,
                    CASE WHEN v_has_dates THEN nearness_to_dates(m.at, v_dates, w.days_after_date) ELSE 0 END AS date,
                    -- Brevity is a fault in chatter, not in a conclusion.
                    CASE m.type WHEN 'OBSERVATION' THEN least(greatest(m.length, 1) / p_scope.average_length, 1) ELSE 1 END AS length
                FROM memories m
                WHERE m.tenant = v_tenant AND m.key = p.key AND (
                    m.context = ANY (p_scope.contexts) AND m.shelf = ANY (p_scope.shelves) AND m.key <> ALL (p_scope.excluded)
                    AND (m.scratch IS NULL OR m.scratch = p_scope.scratch AND m.expires_at > v_expired_by)) IS TRUE
                OFFSET 0) m
        ),
        kept AS (
            SELECT * FROM (
                SELECT s.*, (s.match * (1 - w.asking * s.asks) + s.lent + w.thread * s.thread + w.date_alone * s.date)
                    * (1 + w.speaker * s.speaker) * (1 + w.date * s.date) * s.length ^ w.length * s.wording AS evidence
                FROM signalled s OFFSET 0) s
            ORDER BY s.evidence * prominence(s.freshness, s.importance, w.freshness, w.importance) DESC, s.key DESC LIMIT p_kept
        )
        SELECT (
            k.key, k.id, k.type, k.tier, k.stale, k.is_closed, k.fresh_at, k.freshness, k.importance, k.match, k.evidence,
            coalesce(k.words, 0), coalesce(k.bm25, 0), coalesce(k.meaning, 0), k.cosine, k.lent, k.thread, k.speaker, k.date, k.length,
            k.wording
        )::candidate
        FROM kept k);
END
$$;

-- A cue of the lens with its pull: a goal's is lens_goal times the goal's weight.
CREATE TYPE comind_private.pull AS (id uuid, strength float8, terms integer[], embedding halfvec);

CREATE FUNCTION comind_private.lens_of(p_tenant text, p_context text, p_model text, p_dimensions integer, w comind_private.weights)
RETURNS comind_private.pull[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_contexts text[] := lineage(p_context);
BEGIN
    IF NOT EXISTS (SELECT FROM cues c WHERE c.tenant = p_tenant AND c.context = ANY (v_contexts)) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        WITH pulling AS (
            SELECT g.id, w.lens_goal * g.weight AS strength FROM goals g
            WHERE g.tenant = p_tenant AND g.context = ANY (v_contexts) AND g.status = 'active' AND is_steering(ROW(g.*))
            UNION ALL
            SELECT c.id, CASE c.kind
                WHEN 'directives' THEN w.lens_directive WHEN 'values' THEN w.lens_value WHEN 'watch_words' THEN w.lens_watch_word
                -- The nearest intent replaces those above it.
                ELSE w.lens_intent * (c.context = max(c.context) OVER (PARTITION BY c.kind))::integer END
            FROM cues c
            WHERE c.tenant = p_tenant AND c.context = ANY (v_contexts) AND c.kind = ANY ('{intent,values,directives,watch_words}')
        )
        SELECT (p.id, p.strength, c.terms, (
            SELECT v.embedding FROM cue_vectors v
            WHERE v.tenant = p_tenant AND v.cue_id = p.id AND v.model = p_model AND v.dimensions = p_dimensions))::pull
        FROM pulling p, LATERAL (SELECT c.terms FROM cues c WHERE c.tenant = p_tenant AND c.id = p.id OFFSET 0) c
        WHERE p.strength > 0
        ORDER BY p.strength DESC, p.id DESC);
END
$$;

-- A query such as "what next?" names no subject, however well its few words match.
CREATE FUNCTION comind_private.names_no_subject(p_query text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_empty_words constant tsvector := to_tsvector('english',
        'next now today first else anything something thing things work working focus priority priorities important '
        'matter matters need must could would shall go going get ready continue proceed start left remaining pending '
        'update status news new latest progress stand know think thoughts hmm idea ideas suggest suggestion advice help tell remind '
        'remember recall catch happening relevant attention mind step steps please ok okay right let us ll ve re m d');
BEGIN
    RETURN length(p_query) < 200
        AND tsvector_to_array(to_tsvector('english', p_query)) <@ tsvector_to_array(c_empty_words);
END
$$;

-- From 0, where the query decides, to 1, where the lens does.
CREATE FUNCTION comind_private.vagueness(p_query text, p_best_match float8, w comind_private.weights) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN names_no_subject(p_query) THEN 1 ELSE greatest(0, least(1, 2 * (1 - p_best_match / (w).vague_below))) END;

-- What serves the strongest cues, by words, by meaning or by a link, whatever the query.
CREATE FUNCTION comind_private.by_intent(
    p_scope comind_private.scope, p_lens comind_private.pull[], p_model text, w comind_private.weights
) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_wanted integer := w.lens_candidates;
    v_cue pull;
    v_found match[];
BEGIN
    FOREACH v_cue IN ARRAY p_lens[:w.lens_searches::integer] LOOP
        v_found := v_found || by_words(p_scope, weighed_terms(p_scope, v_cue.terms, w), v_wanted, w);
        IF v_cue.embedding IS NOT NULL AND w.meaning > 0 THEN
            v_found := v_found || by_meaning(p_scope, p_model, v_cue.embedding, v_wanted, '{}', w);
        END IF;
    END LOOP;
    RETURN ARRAY(
        SELECT f.key FROM unnest(v_found) f
        UNION
        SELECT linked.key FROM unnest(p_lens) cue, LATERAL (
            SELECT m.key FROM goal_links l, memory_by_id(l.tenant, l.memory_id) m
            WHERE l.tenant = p_scope.tenant AND l.goal_id = cue.id AND m.shelf = ANY (p_scope.shelves)
            ORDER BY l.memory_id DESC LIMIT v_wanted) linked);
END
$$;

-- For each candidate, the pull of the cue that it serves best.
CREATE FUNCTION comind_private.intents(
    p_tenant text, p_candidates comind_private.candidate[], p_lens comind_private.pull[], p_model text, w comind_private.weights
) RETURNS comind_private.match[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH cosines AS (
            SELECT c.key, cue.id, max(1 - (v.embedding <=> cue.embedding)) AS cosine
            FROM unnest(p_candidates) c,
                LATERAL (SELECT * FROM vectors v WHERE v.tenant = p_tenant AND v.memory_key = c.key AND v.model = p_model OFFSET 0) v,
                unnest(p_lens) cue
            WHERE v.dimensions = vector_dims(cue.embedding) AND w.meaning > 0
            GROUP BY c.key, cue.id
        ),
        -- As for a query, meaning counts from what unrelated text gets: here, the average candidate.
        floored AS (
            SELECT c.*, (sum(c.cosine) OVER (PARTITION BY c.id) - c.cosine) / count(*) OVER (PARTITION BY c.id) AS floor FROM cosines c
        ),
        served AS (
            SELECT f.key, f.id, (f.cosine - f.floor) / (1 - f.floor) / w.lens_full_meaning AS share FROM floored f WHERE f.cosine > f.floor
            UNION ALL
            SELECT c.key, cue.id,
                (SELECT count(*) FROM unnest(cue.terms) term WHERE term = ANY (m.terms)) / least(cardinality(cue.terms), w.full_match_terms)
            FROM unnest(p_candidates) c,
                LATERAL (SELECT m.terms FROM memories m WHERE m.tenant = p_tenant AND m.key = c.key OFFSET 0) m,
                unnest(p_lens) cue
            WHERE m.terms && cue.terms
            UNION ALL
            SELECT c.key, l.goal_id, l.strength
            FROM unnest(p_candidates) c, LATERAL (SELECT * FROM goal_links l WHERE l.tenant = p_tenant AND l.memory_id = c.id OFFSET 0) l
        )
        SELECT (s.key, max(cue.strength * least(s.share, 1)), NULL)::match
        FROM served s JOIN unnest(p_lens) cue USING (id)
        GROUP BY s.key);
END
$$;

CREATE TYPE comind_private.scored AS (
    candidate comind_private.candidate,
    relevance float8,
    intent float8,
    access float8,
    consolidation float8,
    score float8,
    is_other_version boolean
);

CREATE FUNCTION comind_private.freshness_category(p_freshness float8) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_freshness >= 0.9 THEN 'fresh' WHEN p_freshness >= 0.5 THEN 'recent'
    WHEN p_freshness >= 0.2 THEN 'aging' ELSE 'stale' END;

-- Relevance is the base, and the other signals multiply it, each within a bound. Added on, they let a
-- fresh or popular memory on another subject beat the answer. Only the classic profiles add them.
CREATE FUNCTION comind_private.scored(
    p_scope comind_private.scope, p_candidates comind_private.candidate[], p_lens comind_private.pull[],
    p_vagueness float8, p_model text, w comind_private.weights
) RETURNS comind_private.scored[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Evidence can pass 1. Scaling keeps the order, and leaves weak evidence weak.
    v_scale float8 := (SELECT greatest(max(c.evidence), 1) FROM unnest(p_candidates) c);
    v_intents match[] := CASE WHEN p_lens <> '{}' THEN intents(p_scope.tenant, p_candidates, p_lens, p_model, w) END;
    v_strongest_pull float8 := coalesce((p_lens[1]).strength, 1);
    v_has_uses boolean := EXISTS (SELECT FROM uses u WHERE u.tenant = p_scope.tenant);
BEGIN
    RETURN ARRAY(
        SELECT (c, s.relevance, s.intent, s.access, s.consolidation,
            w.product
                * (s.relevance + p_vagueness * w.lens_when_vague * (s.intent / v_strongest_pull - s.relevance))
                * prominence(c.freshness, c.importance, w.freshness, w.importance)
                * (1 + w.intent * s.intent) * CASE c.type WHEN 'SUMMARY' THEN w.summary ELSE 1 END
                * (1 + w.use * (s.access + (s.consolidation - unused_consolidation()) / (1 - unused_consolidation())) / 2)
            + w.add_relevance * s.relevance + w.add_similarity * coalesce(c.cosine, c.words)
            + w.add_intent * least(s.intent, 1) + w.add_importance * c.importance + w.add_access * s.access
            + w.add_freshness * c.freshness + w.add_consolidation * s.consolidation,
            false)::scored
        FROM unnest(p_candidates) c
        -- Finished work serves no goal any more.
        LEFT JOIN unnest(v_intents) i ON i.key = c.key AND NOT c.is_closed
        LEFT JOIN LATERAL (SELECT * FROM usage_of(p_scope.tenant, c.key, p_scope.now) WHERE v_has_uses OFFSET 0) u ON true,
        LATERAL (
            SELECT c.evidence / v_scale AS relevance, coalesce(i.strength, 0) AS intent, coalesce(u.access, 0) AS access,
                coalesce(u.consolidation, unused_consolidation()) AS consolidation
            OFFSET 0) s);
END
$$;

-- An update often matches a query worse than what it updates: "we moved to Bergen" says less about living than "I live
-- in Oslo". Favouring all that is recent would bury old answers, so only the best hit is compared with its rivals.

-- Of the rivals, the one that is most like the best hit in what sets that hit apart, if it is like enough.
CREATE FUNCTION comind_private.other_version(
    p_tenant text, p_best bigint, p_rivals bigint[], p_query comind_private.query, w comind_private.weights
) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_read_characters constant integer := 1000;
    c_plain_word constant text := '(^[A-Z]?|\s)[a-z][^\s0-9]*(?=\s|$)';
    c_least_gap constant interval := '1 hour';
    -- So many unrelated memories are imagined beside the peers, or a lone pair would have all in common and nothing left.
    c_imagined constant integer := 4;
    v_best memories := (SELECT m FROM memories m WHERE m.tenant = p_tenant AND m.key = p_best);
    v_text text COLLATE "C" := left(v_best.content, c_read_characters);
    v_is_about_speaker boolean := v_best.speaker IS NOT NULL AND (v_best.speaker_terms && p_query.terms OR is_first_person(p_query.text));
    v_dimensions integer := vector_dims(p_query.vector);
    v_wants_earlier boolean := p_query.asks_about = 'before';
    v_subject integer[];
    v_matter integer[];
    v_wording integer[];
BEGIN
    IF v_best.fact_key IS NOT NULL OR v_best.type IN ('CONSTRAINT', 'SUMMARY', 'PROCEDURE') OR v_best.tier = 'canonical' AND NOT v_best.is_promoted THEN
        RETURN NULL;
    END IF;
    -- The query's words that the best hit holds: names and identifiers say of whom, and the others what of.
    v_subject := ARRAY(
        SELECT t.term FROM terms(regexp_replace(left(p_query.text, c_read_characters) COLLATE "C", c_plain_word, ' ', 'g'), p_query.language) t
        WHERE t.term = ANY (v_best.terms));
    v_matter := ARRAY(SELECT term FROM unnest(p_query.terms) term WHERE term = ANY (v_best.terms) AND term <> ALL (v_subject || v_best.speaker_terms));
    v_wording := ARRAY(SELECT term FROM unnest(v_best.terms) term WHERE term <> ALL (v_subject || v_best.speaker_terms));

    RETURN (
        WITH peers AS MATERIALIZED (
            SELECT m.key, m.at, m.type, m.wording, m.terms, m.content, l2_normalize(m.embedding::vector) AS embedding
            FROM unnest(p_rivals) rival, LATERAL (
                SELECT m.*, v.embedding FROM memories m, vectors v
                WHERE m.tenant = p_tenant AND m.key = rival
                    AND v.tenant = p_tenant AND v.memory_key = rival AND v.model = p_query.model AND v.dimensions = v_dimensions AND v.passage = 1
                    AND m.terms @> v_subject AND (NOT v_is_about_speaker OR m.speaker = v_best.speaker)
                OFFSET 0) m
        ),
        -- Taking out what the peers share, such as the speaker's name, leaves the matter.
        matter AS MATERIALIZED (
            SELECT l2_normalize(p_query.vector::vector) + (SELECT p.embedding FROM peers p WHERE p.key = p_best)
                - sum(p.embedding) * array_fill(2::real / (count(*) + c_imagined), ARRAY[v_dimensions])::vector AS direction
            FROM peers p
        ),
        near AS MATERIALIZED (
            SELECT p.key, p.at, p.type, p.wording, p.terms, p.content,
                inner_product(p.embedding, m.direction) - sum(inner_product(p.embedding, m.direction)) OVER () / (count(*) OVER () + c_imagined) AS nearness
            FROM peers p, matter m
        ),
        alike AS MATERIALIZED (
            SELECT n.key, n.at, n.terms, left(n.content, c_read_characters) COLLATE "C" AS text, least(n.nearness / best.nearness, 1) AS likeness
            FROM near n, (SELECT n.nearness FROM near n WHERE n.key = p_best AND n.nearness > 0) best
            WHERE CASE WHEN v_wants_earlier THEN v_best.at - n.at ELSE n.at - v_best.at END > c_least_gap
                AND ends_by_asking(n.wording) = 0 AND n.type NOT IN ('SUMMARY', 'PROCEDURE', 'QUESTION')
                AND n.nearness > (w.version_above - w.version_change - greatest(w.version_name, w.version_wording)) * best.nearness
        ),
        judged AS MATERIALIZED (
            SELECT a.key, a.at, a.likeness
                + w.version_change * (NOT v_wants_earlier AND tells_of_change(a.text))::integer
                + w.version_name * (has_other_name(v_text, p_query.text) AND has_other_name(a.text, p_query.text || v_text))::integer
                -- A vector makes much of the one word that differs.
                + w.version_wording * (a.terms @> v_matter AND a.terms && v_wording
                    AND 2 * (SELECT count(*) FROM unnest(v_wording) term WHERE term = ANY (a.terms)) >= cardinality(v_wording))::integer
                -- Holding only some of the words, it is of a sibling matter: the staging timeout, and the production one.
                - w.version_mismatch * (((a.text ~ '\m\d') <> (v_text ~ '\m\d'))::integer + (a.terms && v_matter AND NOT a.terms @> v_matter)::integer) AS likeness
            FROM alike a
            WHERE coalesce(strpos(lower(p_query.text || v_text), relative_spoken_of(a.text)), 1) > 0
        )
        -- A matter can change many times, so among the most alike the time decides.
        SELECT j.key FROM judged j
        WHERE j.likeness > w.version_above AND j.likeness >= (SELECT max(j.likeness) FROM judged j) - w.version_change
        ORDER BY j.at DESC, j.likeness DESC LIMIT 1);
END
$$;

-- Puts just ahead of the best hit its later version or, for a query about before, its earlier one.
CREATE FUNCTION comind_private.with_right_version(
    p_tenant text, p_scored comind_private.scored[], p_query comind_private.query, w comind_private.weights
) RETURNS comind_private.scored[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_rivals constant integer := 30;
    c_just_above constant float8 := 1.001;
    v_keys bigint[];
    v_best_score float8;
    v_other bigint;
    v scored;
BEGIN
    SELECT array_agg(s.key), max(s.score) INTO v_keys, v_best_score
    FROM (SELECT (s.candidate).key, s.score FROM unnest(p_scored) s ORDER BY 2 DESC, 1 DESC LIMIT c_rivals) s;
    IF cardinality(v_keys) > 1 THEN
        v_other := other_version(p_tenant, v_keys[1], v_keys, p_query, w);
    END IF;
    IF v_other IS NOT NULL THEN
        FOR v_place IN 1..cardinality(p_scored) LOOP
            v := p_scored[v_place];
            CONTINUE WHEN (v.candidate).key <> v_other;
            v.score := v_best_score * c_just_above;
            v.is_other_version := true;
            p_scored[v_place] := v;
        END LOOP;
    END IF;
    RETURN p_scored;
END
$$;

-- An observation behind a conclusion that no longer holds, or a conclusion derived from one; and what holds
-- instead, if anything. A fact stays true when an insight drawn from it falls.
CREATE TYPE comind_private.outdated AS (id uuid, replacement_id uuid, replacement_key bigint);

CREATE FUNCTION comind_private.outdated_among(p_scope comind_private.scope, p_candidates comind_private.candidate[])
RETURNS comind_private.outdated[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (c.id, r.id, r.key)::outdated
        FROM unnest(p_candidates) c,
            LATERAL (
                SELECT e.from_id AS id FROM edges e
                WHERE c.type = 'OBSERVATION' AND e.tenant = p_scope.tenant AND e.to_id = c.id AND e.relation = 'derived_from'
                UNION ALL
                SELECT e.to_id FROM edges e
                WHERE c.type <> 'OBSERVATION' AND e.tenant = p_scope.tenant AND e.from_id = c.id AND e.relation = 'derived_from'
                OFFSET 0) linked,
            LATERAL (
                SELECT ROW(a.*)::memories AS a FROM memories a
                WHERE a.tenant = p_scope.tenant AND a.id = linked.id AND a.valid_until <= coalesce(p_scope.as_of, 'infinity')
                    AND a.type NOT IN ('SUMMARY', 'PROCEDURE') AND NOT (a.retracted AND a.fact_key IS NULL)
                    AND a.context = ANY (p_scope.contexts) AND (a.scratch IS NULL OR a.scratch = p_scope.scratch)
                OFFSET 0) old,
            replacement(old.a, p_scope.as_of) r
        WHERE r.id IS DISTINCT FROM c.id AND NOT EXISTS (
            SELECT FROM edges cites
            WHERE cites.tenant = p_scope.tenant AND cites.from_id = r.id AND cites.relation = 'derived_from' AND cites.to_id = c.id
            UNION ALL
            SELECT FROM edges cites
            WHERE cites.tenant = p_scope.tenant AND cites.from_id = c.id AND cites.relation = 'derived_from' AND cites.to_id = r.id));
END
$$;

-- A hit's final score, and the sources that have collapsed under it.
CREATE TYPE comind_private.placed AS (id uuid, score float8, collapsed uuid[]);

CREATE FUNCTION comind_private.prefer_artifacts(
    p_tenant text, p_scored comind_private.scored[], p_outdated comind_private.outdated[], p_limit integer, w comind_private.weights
) RETURNS comind_private.placed[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_just_below constant float8 := 0.999;
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE found AS MATERIALIZED (
            SELECT (s.candidate).id, (s.candidate).type, (s.candidate).stale, (s.candidate).match, s.score FROM unnest(p_scored) s
        ),
        sourced AS MATERIALIZED (
            SELECT a.id AS conclusion, a.type, a.stale, a.match AS conclusion_match, a.score, s.id AS source, s.match AS source_match,
                s.type AS source_type
            FROM found a,
                LATERAL (SELECT e.to_id FROM edges e WHERE e.tenant = p_tenant AND e.from_id = a.id AND e.relation = 'derived_from' OFFSET 0) e
                JOIN found s ON s.id = e.to_id
            WHERE a.type <> 'OBSERVATION'
        ),
        -- A conclusion that says little on this query covers another part of its source, which then stays. A source
        -- that is itself a conclusion is as short, and gives way only to one that matches as well.
        collapsing AS MATERIALIZED (
            SELECT DISTINCT ON (s.source) s.source, s.conclusion FROM sourced s
            WHERE s.type NOT IN ('SUMMARY', 'PROCEDURE') AND NOT s.stale AND w.collapse > 0
                AND s.conclusion_match >= CASE s.source_type WHEN 'OBSERVATION' THEN w.collapse_above ELSE 1 END * s.source_match
            ORDER BY s.source, s.conclusion_match DESC, s.score DESC, s.conclusion
        ),
        grouped (head, id) AS (
            SELECT f.id, f.id FROM found f WHERE f.id NOT IN (SELECT c.source FROM collapsing c)
            UNION ALL
            SELECT g.head, c.source FROM grouped g JOIN collapsing c ON c.conclusion = g.id
        ),
        heads AS MATERIALIZED (
            SELECT g.head AS id, max(f.score) AS score, bool_or(f.type = 'SUMMARY' AND f.id = g.head) AS is_summary,
                array_remove(array_agg(g.id ORDER BY f.score DESC, g.id), g.head) AS collapsed
            FROM grouped g JOIN found f USING (id)
            GROUP BY g.head
        ),
        -- What holds now takes the place of an outdated source, which drops below it.
        lifted AS (
            SELECT g.head AS id, max(coalesce(h.score, f.score / c_just_below)) AS score
            FROM unnest(p_outdated) o JOIN found f USING (id) LEFT JOIN heads h USING (id) JOIN grouped g ON g.id = o.replacement_id
            GROUP BY g.head
        ),
        dated AS MATERIALIZED (
            SELECT h.id, h.is_summary, h.collapsed, CASE WHEN h.id IN (SELECT o.id FROM unnest(p_outdated) o)
                THEN h.score * w.outdated ELSE greatest(h.score, l.score) END AS score
            FROM heads h LEFT JOIN lifted l USING (id)
        ),
        -- A summary ranks below each source that makes the list without it, so it pushes none of them out.
        ceilings AS (
            SELECT s.conclusion AS id, min(listed.score) * c_just_below AS score
            FROM (SELECT * FROM dated d WHERE NOT d.is_summary ORDER BY d.score DESC LIMIT p_limit) listed
            JOIN grouped g ON g.head = listed.id
            JOIN sourced s ON s.source = g.id AND s.type = 'SUMMARY' AND s.conclusion <> ALL (listed.collapsed)
            GROUP BY s.conclusion
        )
        SELECT (d.id, least(d.score, c.score), d.collapsed)::placed FROM dated d LEFT JOIN ceilings c USING (id));
END
$$;

-- Of observations in which one speaker says the very same, only the best.
CREATE FUNCTION comind_private.without_repeats(p_tenant text, p_placed comind_private.placed[]) RETURNS comind_private.placed[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT ON (m.said) p
        FROM unnest(p_placed) p, LATERAL (
            SELECT CASE WHEN m.type = 'OBSERVATION' AND cardinality(m.passage_ends) = 1
                THEN ARRAY[m.content, m.speaker, m.role] ELSE ARRAY[m.id::text] END COLLATE "C" AS said
            FROM memories m WHERE m.tenant = p_tenant AND m.id = p.id OFFSET 0) m
        ORDER BY m.said, p.score DESC, p.id DESC);
END
$$;

CALL comind_private.extend_memory_type('comind.hit', 'passage text, score float8, relevance float8, freshness float8,'
    ' freshness_category text, outdated boolean, collapsed comind.memory[], signals jsonb');
COMMENT ON TYPE comind.hit IS 'A recalled memory, with its best passage, its score, each signal behind that, and the sources that collapsed under it.';

-- The passage of a long memory that best matches the query, by words and meaning together.
CREATE FUNCTION comind_private.best_passage(
    m comind_private.memories, p_terms comind_private.query_term[], p_average_length float8, p_model text, p_vector halfvec,
    w comind_private.weights
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_full_match float8 := full_match(p_terms, w);
    v_best integer;
BEGIN
    SELECT s.passage INTO v_best
    FROM (
        SELECT p.passage, w.words * bm25(t.idf, p.occurrences, p.passage_length, p_average_length, w.bm25_k1, w.bm25_b) / v_full_match AS score
        FROM unnest(p_terms) t, LATERAL (
            SELECT * FROM postings p
            WHERE p.tenant = m.tenant AND p.term = t.term AND p.shelf = m.shelf AND p.memory_key = m.key AND p.occurrences > 0
            OFFSET 0) p
        UNION ALL
        SELECT v.passage, w.meaning * (1 - (v.embedding <=> p_vector))
        FROM vectors v
        WHERE v.tenant = m.tenant AND v.memory_key = m.key AND v.model = p_model AND v.dimensions = vector_dims(p_vector)
    ) s
    GROUP BY s.passage
    ORDER BY sum(s.score) DESC, s.passage LIMIT 1;
    RETURN btrim((passages(m.content, m.passage_ends))[coalesce(v_best, 1)], E' \t\r\n');
END
$$;

CREATE FUNCTION comind_private.search(
    p_scope comind_private.scope, p_query comind_private.query, p_terms comind_private.query_term[], p_wanted integer, p_kept integer,
    w comind_private.weights, OUT candidates comind_private.candidate[], OUT best_match float8, OUT has_more boolean
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The commonest terms, such as the names of the two who talk, are the dearest to read and say the least.
    v_telling query_term[] := ARRAY(SELECT t FROM unnest(p_terms) t WHERE t.holders <= greatest(w.common_above * p_scope.passages, 100));
    v_enough integer := CASE WHEN p_query.vector IS NULL THEN p_wanted ELSE 1 END;
    v_by_words match[] := '{}';
    v_by_meaning match[] := '{}';
    v_by_dates bigint[];
BEGIN
    IF w.words > 0 THEN
        v_by_words := by_words(p_scope, v_telling, p_wanted, w);
        IF cardinality(v_by_words) < v_enough AND cardinality(v_telling) < cardinality(p_terms) THEN
            v_by_words := by_words(p_scope, p_terms, p_wanted, w);
        END IF;
        IF v_by_words = '{}' THEN
            v_by_words := by_stop_words(p_scope, p_query.text, p_query.language, p_wanted, w);
        END IF;
    END IF;
    IF p_query.vector IS NOT NULL THEN
        v_by_meaning := by_meaning(p_scope, p_query.model, p_query.vector, p_wanted, ARRAY(SELECT b.key FROM unnest(v_by_words) b WHERE p_scope.is_large), w);
    END IF;
    IF NOT isempty(p_query.dates) AND w.date_alone > 0 THEN
        v_by_dates := by_dates(p_scope, p_query.dates, p_wanted);
    END IF;
    candidates := candidates(p_scope, v_by_words, v_by_meaning, v_by_dates, p_query, p_kept, w);
    SELECT coalesce(max(greatest(c.match, w.vague_below * c.date)), 0) INTO best_match FROM unnest(candidates) c;
    has_more := p_wanted <= greatest(cardinality(v_by_words), 2 * cardinality(v_by_meaning)) OR (cardinality(candidates) >= p_kept) IS TRUE;
END
$$;

-- Those of p_keys that are not among the candidates yet, as candidates that match nothing.
CREATE FUNCTION comind_private.further_candidates(
    p_scope comind_private.scope, p_candidates comind_private.candidate[], p_keys bigint[], w comind_private.weights
) RETURNS comind_private.candidate[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN candidates(p_scope, '{}', '{}', ARRAY(
        SELECT wanted FROM unnest(p_keys) wanted WHERE p_scope.keys IS NULL OR wanted IN (SELECT unnest(p_scope.keys))
        EXCEPT SELECT c.key FROM unnest(p_candidates) c), NULL, NULL, w);
END
$$;

-- Planning would cost more than the search, so plans are made once, perhaps while the tables are
-- empty. The settings keep such a plan on the indexes.
CREATE FUNCTION comind.recall(
    tenant text, query text, embedding halfvec DEFAULT NULL, context text DEFAULT '', "limit" integer DEFAULT 10,
    now timestamptz DEFAULT NULL, as_of timestamptz DEFAULT NULL, descendants boolean DEFAULT false,
    include_cold boolean DEFAULT false, scratch text DEFAULT NULL, thread text DEFAULT NULL, speaker text DEFAULT NULL,
    types text[] DEFAULT NULL, tier text DEFAULT NULL, status text DEFAULT NULL,
    tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, min_relevance float8 DEFAULT 0,
    exclude uuid[] DEFAULT '{}', skip_repeats boolean DEFAULT false, profile text DEFAULT 'default', model text DEFAULT NULL
) RETURNS SETOF comind.hit
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    c_most_wanted constant integer := 10000;
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := coalesce(now, as_of, statement_timestamp());
    v_settings tenant_settings := settings_of(tenant);
    v_language regconfig := coalesce(v_settings.language, 'simple');
    v_context text := context_path(context);
    v_contexts text[] := lineage(v_context) || CASE WHEN descendants THEN descendants(tenant, v_context) END;
    v_filter filter := (thread, speaker, upper(types::text)::text[], tier, status, tags, metadata, since, until, as_of);
    v_with_cold boolean := include_cold OR tier IS NOT DISTINCT FROM 'cold';
    w weights := profile_weights(tenant, profile);
    v_lens pull[] := lens_of(tenant, v_context, v_settings.model, v_settings.dimensions, w);
    v_has_edges boolean := EXISTS (SELECT FROM edges e WHERE e.tenant = recall.tenant);
    v_wanted integer := greatest(w.candidates, 2 * ("limit" + cardinality(exclude)));
    -- What is dropped after the search must not have taken another's place.
    v_kept integer := CASE WHEN min_relevance = 0 THEN w.finalists + "limit" END;
    v_query query;
    v_terms query_term[];
    v_scope scope;
    v_found record;
    v_best_warm float8;
    v_vagueness float8 := 0;
    v_candidates candidate[];
    v_outdated outdated[];
    v_scored scored[];
    v_placed placed[];
BEGIN
    PERFORM refuse(coalesce(
        text_problem('query', query, 65536), range_problem('limit', "limit", 1, 1000), filter_problem(v_filter),
        range_problem('min_relevance', min_relevance, 0, 1), time_problem('now', v_now),
        CASE WHEN status = 'retracted' OR status = 'superseded' AND as_of IS NULL
            THEN format('recall finds what holds now, or held at as_of: list_memories shows what is %s', status) END
    )), refuse_other_model(v_settings, model, vector_dims(embedding)), checked_vector(embedding, NULL);
    v_scope := scope_of(tenant, v_contexts, v_filter, exclude, scratch, v_now, v_with_cold, w.exact_below::bigint);
    v_query := (query, v_language, ARRAY(SELECT t.term FROM terms(query, v_language) t), named_dates(query, v_now),
        time_asked_about(query), v_settings.model, CASE WHEN w.meaning > 0 THEN embedding END);
    v_terms := weighed_terms(v_scope, v_query.terms, w);

    LOOP
        v_found := search(v_scope, v_query, v_terms, v_wanted, v_kept, w);
        IF NOT v_with_cold AND v_found.best_match < w.cold_below AND has_cold(v_scope) AND NOT names_no_subject(query) THEN
            v_best_warm := v_found.best_match;
            v_with_cold := true;
            v_kept := NULL;
            v_scope := scope_of(tenant, v_contexts, v_filter, exclude, scratch, v_now, v_with_cold, w.exact_below::bigint);
            CONTINUE;
        END IF;
        v_candidates := v_found.candidates;
        IF v_best_warm IS NOT NULL THEN
            v_candidates := ARRAY(SELECT c FROM unnest(v_candidates) c WHERE c.tier <> 'cold' OR c.match > w.cold_margin * v_best_warm OR c.date > 0);
        END IF;

        IF v_lens <> '{}' THEN
            v_vagueness := vagueness(query, v_found.best_match, w);
        END IF;
        IF v_vagueness > 0 THEN
            v_candidates := v_candidates || ARRAY(
                SELECT c FROM unnest(further_candidates(v_scope, v_candidates, by_intent(v_scope, v_lens, v_settings.model, w), w)) c
                WHERE c.tier <> 'cold' OR v_best_warm IS NULL);
        END IF;
        IF v_has_edges THEN
            v_outdated := outdated_among(v_scope, v_candidates);
            v_candidates := v_candidates
                || further_candidates(v_scope, v_candidates, ARRAY(SELECT o.replacement_key FROM unnest(v_outdated) o), w);
        END IF;

        v_scored := scored(v_scope, v_candidates, v_lens, v_vagueness, v_settings.model, w);
        IF min_relevance > 0 THEN
            v_scored := ARRAY(SELECT s FROM unnest(v_scored) s WHERE s.relevance >= min_relevance);
        END IF;
        IF v_query.asks_about IN ('present', 'before') AND isempty(v_query.dates) AND v_query.vector IS NOT NULL AND v_vagueness = 0 AND w.version_above < 2 THEN
            v_scored := with_right_version(tenant, v_scored, v_query, w);
        END IF;
        v_placed := CASE WHEN v_has_edges THEN prefer_artifacts(tenant, v_scored, v_outdated, "limit", w)
            ELSE ARRAY(SELECT ((s.candidate).id, s.score, '{}')::placed FROM unnest(v_scored) s) END;
        IF skip_repeats THEN
            v_placed := without_repeats(tenant, v_placed);
        END IF;
        -- Look further only if that has left places free.
        EXIT WHEN cardinality(v_placed) >= least("limit", cardinality(v_scored)) OR NOT v_found.has_more OR v_wanted >= c_most_wanted;
        v_wanted := v_wanted * 4;
        v_kept := v_kept * 4;
    END LOOP;

    RETURN QUERY
    WITH best AS (
        SELECT (s.candidate).*, s.relevance, s.intent, s.access, s.consolidation, s.is_other_version, p.score, p.collapsed
        FROM unnest(v_placed) p JOIN unnest(v_scored) s ON (s.candidate).id = p.id
        ORDER BY p.score DESC, cosine DESC NULLS LAST, fresh_at DESC, id DESC LIMIT "limit"
    )
    SELECT s.*,
        CASE WHEN cardinality((stored.m).passage_ends) = 1 THEN s.content
            ELSE best_passage(stored.m, v_terms, v_scope.average_length, v_settings.model, embedding, w) END,
        b.score, b.relevance, b.freshness, freshness_category(b.freshness),
        b.id IN (SELECT o.id FROM unnest(v_outdated) o),
        ARRAY(SELECT under FROM unnest(b.collapsed) source, memory_by_id(recall.tenant, source) u, shown(u) under),
        jsonb_build_object(
            'words', b.words, 'bm25', b.bm25, 'meaning', b.meaning, 'cosine', coalesce(b.cosine, 0),
            'neighbours', b.neighbours, 'thread', b.thread, 'speaker', b.speaker, 'date', b.date,
            'length', b.length, 'wording', b.wording, 'version', b.is_other_version::integer,
            'freshness', b.freshness, 'importance', b.importance, 'intent', b.intent,
            'vagueness', v_vagueness, 'access', b.access, 'consolidation', b.consolidation)
    FROM best b, LATERAL (SELECT ROW(m.*)::memories AS m FROM memories m WHERE m.tenant = recall.tenant AND m.key = b.key OFFSET 0) stored, shown(stored.m) s
    ORDER BY b.score DESC, b.cosine DESC NULLS LAST, b.fresh_at DESC, b.id DESC;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.recall IS 'The memories of a context and its ancestors that best answer a query, best first. With no `embedding` it goes by words alone. Changes nothing.';

CREATE FUNCTION comind_private.turn_by_id(p_tenant text, p_id uuid) RETURNS comind_private.turns
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_turn turns;
BEGIN
    SELECT * INTO v_turn FROM turns t WHERE t.tenant = p_tenant AND t.id = p_id;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no turn %s', p_id), 'not found');
    END IF;
    RETURN v_turn;
END
$$;

-- All NULL if its thread has been erased.
CREATE FUNCTION comind_private.locked_turn(p_tenant text, p_id uuid) RETURNS comind_private.turns
LANGUAGE plpgsql AS $$
DECLARE
    v_turn turns;
BEGIN
    PERFORM lock_tenant(p_tenant);
    SELECT * INTO v_turn FROM turns t WHERE t.tenant = p_tenant AND t.id = p_id FOR NO KEY UPDATE;
    RETURN v_turn;
END
$$;

CREATE FUNCTION comind_private.put_texts(p_turn comind_private.turns, p_fields jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_texts AS x SELECT p_turn.tenant, p_turn.id, p_fields WHERE NOT p_turn.is_erased
    ON CONFLICT ON CONSTRAINT turn_texts_pkey DO UPDATE SET fields = x.fields || excluded.fields;
END
$$;

-- What the turn declared before it began: its tools, policies and criteria.
CREATE FUNCTION comind_private.terms_of(p_turn comind_private.turns) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT x.fields -> 'terms' FROM turn_texts x WHERE x.tenant = p_turn.tenant AND x.turn_id = p_turn.id);
END
$$;

CREATE FUNCTION comind_private.any_erased(p_tenant text, p_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unnest(p_ids) needed WHERE NOT EXISTS (SELECT FROM memories m WHERE m.tenant = p_tenant AND m.id = needed OFFSET 0));
END
$$;

-- Records a turn's total so far, and charges its branch for the increase.
CREATE FUNCTION comind_private.spend(p_turn comind_private.turns, p_spent jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_old spending := p_turn.spent;
    v_new spending := jsonb_populate_record(v_old, coalesce(p_spent, '{}'));
BEGIN
    UPDATE turns t SET spent = v_new WHERE t.tenant = p_turn.tenant AND t.id = p_turn.id;
    IF p_turn.branch_id IS NOT NULL THEN
        UPDATE branches b SET spent = (
            (b.spent).steps + v_new.steps - v_old.steps, (b.spent).tokens + v_new.tokens - v_old.tokens,
            (b.spent).seconds + v_new.seconds - v_old.seconds)::spending
        WHERE b.tenant = p_turn.tenant AND b.id = p_turn.branch_id;
    END IF;
END
$$;

CREATE FUNCTION comind_private.receipt_of(c comind_private.tool_calls) RETURNS jsonb
LANGUAGE sql STABLE
RETURN to_jsonb(c) - '{tenant,place,texts,is_approved}'::text[] || jsonb_build_object('tool', coalesce((c).tool, '')) || (c).texts - 'fingerprint';

-- What a call that was running has come to, once its turn is not.
CREATE FUNCTION comind_private.cut_off(c comind_private.tool_calls) RETURNS comind_private.tool_calls
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF c.status = 'running' THEN
        c.status := CASE c.effect WHEN 'read' THEN 'failed' ELSE 'unknown' END;
        c.texts := c.texts || '{"problem": "its turn stopped while it ran"}';
    END IF;
    RETURN c;
END
$$;

-- With p_is_over, an approval that has not been used by now never can be.
CREATE FUNCTION comind_private.close_calls(p_tenant text, p_turns uuid[], p_is_over boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tool_calls c SET status = (cut_off(ROW(c.*))).status, texts = (cut_off(ROW(c.*))).texts
    WHERE c.tenant = p_tenant AND c.turn_id = ANY (p_turns) AND c.status = 'running';
    UPDATE tool_calls c SET status = 'denied', texts = c.texts || '{"problem": "its turn ended before it could run"}'
    WHERE p_is_over AND c.tenant = p_tenant AND c.turn_id = ANY (p_turns) AND c.status IN ('awaiting', 'approved');
END
$$;

-- Ties a running turn to the memories that it has shown. False if one of them has been erased.
CREATE FUNCTION comind_private.hold_shown(p_turn comind_private.turns, p_shown uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF p_turn.is_erased OR any_erased(p_turn.tenant, p_shown) THEN
        RETURN false;
    END IF;
    INSERT INTO turn_memories SELECT DISTINCT p_turn.tenant, p_turn.id, shown, true, false FROM unnest(p_shown) shown ON CONFLICT DO NOTHING;
    RETURN true;
END
$$;

CREATE FUNCTION comind_private.audit_call(c comind_private.tool_calls, p_action text) RETURNS void
LANGUAGE sql AS $$
    SELECT audit(c.tenant, p_action, c.id, jsonb_build_object(
        'turn', c.turn_id, 'tool', c.tool, 'version', c.version, 'effect', c.effect, 'status', c.status))
$$;

-- The earlier call that answers for this one. A write runs once in a turn, and the owner is asked once.
-- A repeatable write may run again once another has succeeded since both it and p_repeatable_since.
CREATE FUNCTION comind_private.precedent(p_call comind_private.tool_calls, p_repeatable_since integer) RETURNS comind_private.tool_calls
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v tool_calls := (
        SELECT c FROM tool_calls c
        WHERE c.tenant = p_call.tenant AND c.turn_id = p_call.turn_id AND c.tool = p_call.tool
            AND c.texts -> 'fingerprint' = p_call.texts -> 'fingerprint'
            AND (NOT c.is_approved OR c.status IN ('awaiting', 'approved') AND c.version = p_call.version
                OR c.effect <> 'read' AND c.attempts > 0 AND c.status <> 'failed')
        ORDER BY c.place DESC LIMIT 1);
BEGIN
    IF v.status IS DISTINCT FROM 'succeeded' THEN
        RETURN v;
    ELSIF EXISTS (
        SELECT FROM tool_calls c
        WHERE c.tenant = v.tenant AND c.turn_id = v.turn_id AND c.place > v.place AND c.place > p_repeatable_since
            AND c.effect <> 'read' AND c.status = 'succeeded'
    ) THEN
        RETURN NULL;
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind.begin_call(tenant text, turn_id uuid, run integer, call jsonb, shown uuid[] DEFAULT '{}', spent jsonb DEFAULT NULL)
RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_turn turns := locked_turn(tenant, turn_id);
    v tool_calls := jsonb_populate_record(NULL::tool_calls, call);
    v_earlier tool_calls;
BEGIN
    PERFORM refuse(choice_problem('status', v.status, '{running,awaiting,denied,invalid}'));
    IF (v_turn.status = 'running' AND v_turn.run = run) IS NOT TRUE OR NOT hold_shown(v_turn, shown) THEN
        PERFORM leave_tenant(v_outer);
        RETURN NULL;
    END IF;
    PERFORM spend(v_turn, spent);
    v.tenant := tenant;
    v.turn_id := turn_id;
    v.at := clock_timestamp();
    v.id := ordered_id(v.at);
    v.place := (SELECT coalesce(max(c.place), 0) + 1 FROM tool_calls c WHERE c.tenant = v.tenant AND c.turn_id = v.turn_id);
    v.branch_id := coalesce(v.branch_id, v_turn.branch_id);
    v.texts := given(call) - ARRAY(SELECT jsonb_object_keys(call) EXCEPT SELECT unnest('{tool,arguments,fingerprint,problem}'::text[]));
    v.tool := CASE WHEN v.effect IS NOT NULL THEN v.tool END;
    v.is_approved := NULL;
    v.had_secret := false;
    v.milliseconds := 0;

    IF v.status IN ('running', 'awaiting') THEN
        v_earlier := precedent(v, (call ->> 'repeatable_since')::integer);
        IF v_earlier.status IN ('awaiting', 'approved') THEN
            v := v_earlier;
            v.status := CASE v.status WHEN 'approved' THEN 'running' ELSE v.status END;
        ELSIF v_earlier.id IS NOT NULL THEN
            v.status := CASE v_earlier.status WHEN 'succeeded' THEN 'replayed' ELSE (cut_off(v_earlier)).status END;
            v.texts := v_earlier.texts;
        END IF;
        IF v.status IN ('running', 'awaiting') AND (capability_of(v)).resting_until > clock_timestamp() THEN
            v.status := 'failed';
            v.texts := v.texts || '{"problem": "it has failed too often, and is not called for a while"}';
        END IF;
    END IF;
    v.attempts := (v.status = 'running')::integer;
    v.is_stable := is_stable(capability_of(v));
    INSERT INTO tool_calls SELECT v.*
    ON CONFLICT ON CONSTRAINT tool_calls_pkey DO UPDATE SET status = excluded.status, attempts = excluded.attempts, texts = excluded.texts;
    PERFORM audit_call(v, 'begin_call'), leave_tenant(v_outer);
    RETURN receipt_of(v);
END
$$;
COMMENT ON FUNCTION comind.begin_call IS 'Writes the receipt of a tool call with the gate''s status, and returns it with the final one: the tool may run only if that is `running`. It uses up an approval of the same arguments, and never lets a finished write run again. NULL if the turn has lost its lease, or a memory that it showed has been erased.';

CREATE FUNCTION comind.end_call(tenant text, id uuid, outcome jsonb, shown uuid[] DEFAULT '{}') RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_turn turns := locked_turn(tenant, (SELECT c.turn_id FROM tool_calls c WHERE c.tenant = end_call.tenant AND c.id = end_call.id));
    v_may_keep_text boolean := v_turn.id IS NOT NULL AND hold_shown(v_turn, shown);
    v_texts jsonb := given(jsonb_build_object('result', outcome -> 'result', 'problem', outcome -> 'problem'));
    v tool_calls := jsonb_populate_record(NULL::tool_calls, outcome);
BEGIN
    PERFORM refuse(choice_problem('status', v.status, '{succeeded,empty,failed,unknown}'));
    -- A process that has lost its turn still knows better than "unknown".
    UPDATE tool_calls c
    SET status = v.status, attempts = v.attempts, milliseconds = v.milliseconds, had_secret = v.had_secret,
        is_stable = c.is_stable AND v.status = 'succeeded',
        texts = CASE WHEN v_may_keep_text THEN c.texts - 'problem' || v_texts ELSE c.texts END
    WHERE c.tenant = end_call.tenant AND c.id = end_call.id AND c.status IN ('running', 'unknown')
    RETURNING * INTO v;
    IF FOUND THEN
        PERFORM audit_call(v, 'end_call');
        IF v.status <> 'succeeded' OR (capability_of(v)).faults > 0 THEN
            PERFORM put_capability(v, CASE WHEN v.status = 'succeeded' THEN 'answered' WHEN outcome -> 'is_fault' = 'true' THEN 'fault' ELSE 'failure' END);
        END IF;
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN CASE WHEN v.id IS NOT NULL AND v_may_keep_text THEN receipt_of(v) END;
END
$$;
COMMENT ON FUNCTION comind.end_call IS 'Completes a receipt. A failure resets the operation''s successes, and three faults of the tool in a row rest it for 30 seconds.';

CREATE FUNCTION comind.approvals(tenant text, "limit" integer DEFAULT 100) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 1000));
    RETURN QUERY
    SELECT receipt_of(ROW(c.*)) FROM tool_calls c WHERE c.tenant = approvals.tenant AND c.status = 'awaiting' ORDER BY c.at LIMIT "limit";
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.approvals IS 'The tool calls that wait for the owner, oldest first.';

CREATE FUNCTION comind_private.decide_call(p_tenant text, p_id uuid, p_is_approved boolean, p_reason text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_rejection jsonb := jsonb_build_object('problem', concat_ws(': ', 'the owner rejected it', p_reason));
    v tool_calls;
BEGIN
    PERFORM refuse(CASE WHEN p_reason IS NOT NULL THEN text_problem('reason', p_reason, 4096) END), lock_tenant(p_tenant);
    SELECT * INTO v FROM tool_calls c WHERE c.tenant = p_tenant AND c.id = p_id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no tool call %s', p_id), 'not found');
    ELSIF v.status <> 'awaiting' AND (p_is_approved OR v.status <> 'approved') THEN
        PERFORM refuse(format('tool call %s does not wait for approval: its status is %s', p_id, v.status));
    END IF;
    UPDATE tool_calls c
    SET is_approved = p_is_approved, status = CASE WHEN p_is_approved THEN 'approved' ELSE 'denied' END,
        texts = c.texts - 'problem' || CASE WHEN p_is_approved THEN '{}' ELSE v_rejection END
    WHERE c.tenant = v.tenant AND c.id = v.id RETURNING * INTO v;
    PERFORM audit_call(v, CASE WHEN p_is_approved THEN 'approve_call' ELSE 'reject_call' END);
    RETURN receipt_of(v);
END
$$;

CREATE FUNCTION comind.approve(tenant text, id uuid) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_receipt jsonb := decide_call(tenant, id, true, NULL);
BEGIN
    PERFORM leave_tenant(v_outer);
    RETURN v_receipt;
END
$$;
COMMENT ON FUNCTION comind.approve IS 'Approves one waiting call, once and with exactly its arguments.';

CREATE FUNCTION comind.reject(tenant text, id uuid, reason text DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_receipt jsonb := decide_call(tenant, id, false, reason);
BEGIN
    PERFORM leave_tenant(v_outer);
    RETURN v_receipt;
END
$$;
COMMENT ON FUNCTION comind.reject IS 'Rejects a waiting call, or withdraws an approval that has not been used.';

CREATE FUNCTION comind_private.branch_of(b comind_private.branches) RETURNS jsonb
LANGUAGE sql STABLE
RETURN to_jsonb(b) - 'tenant' || CASE WHEN (b).status = 'open' AND (b).expires_at <= statement_timestamp() THEN '{"status": "expired"}' ELSE '{}' END::jsonb;

-- Locks the branch, which must be open.
CREATE FUNCTION comind_private.live_branch(p_tenant text, p_id uuid) RETURNS comind_private.branches
LANGUAGE plpgsql AS $$
DECLARE
    v branches;
BEGIN
    SELECT * INTO v FROM branches b WHERE b.tenant = p_tenant AND b.id = p_id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no branch %s', p_id), 'not found');
    ELSIF branch_of(v) ->> 'status' <> 'open' THEN
        PERFORM refuse(format('branch %s is %s already', p_id, branch_of(v) ->> 'status'));
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind.branch(
    tenant text, context text DEFAULT NULL, thread text DEFAULT NULL, turn_id uuid DEFAULT NULL, tools text[] DEFAULT NULL,
    policies jsonb DEFAULT '[]', steps integer DEFAULT 5, tokens integer DEFAULT 100000, seconds float8 DEFAULT 300
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_turn turns;
    v_terms jsonb;
    v_inherited text[];
    v branches;
BEGIN
    PERFORM refuse(coalesce(
        range_problem('steps', steps, 0, 1000), range_problem('tokens', tokens, 1, 2147483647), range_problem('seconds', seconds, 0, 86400),
        CASE WHEN thread IS NOT NULL THEN text_problem('thread', thread, 512) END)), lock_tenant(tenant);
    v.context := context_path(context);
    v.thread := thread;
    v.tools := coalesce(tools, '{}');
    v.policies := policies;
    IF turn_id IS NOT NULL THEN
        v_turn := turn_by_id(tenant, turn_id);
        v_terms := terms_of(v_turn);
        v_inherited := ARRAY(SELECT jsonb_array_elements_text(v_terms -> 'tools'));
        PERFORM refuse(CASE
            WHEN context IS NOT NULL OR thread IS NOT NULL THEN 'a branch of a turn has that turn''s context and thread'
            WHEN v_turn.is_erased THEN 'that turn has been erased'
            WHEN NOT v.tools <@ v_inherited THEN 'a branch cannot have a tool that its parent had not: '
                || array_to_string(ARRAY(SELECT unnest(v.tools) EXCEPT SELECT unnest(v_inherited) ORDER BY 1), ', ') END);
        v.context := v_turn.context;
        v.thread := v_turn.thread;
        v.tools := coalesce(tools, v_inherited);
        v.policies := coalesce(v_terms -> 'policies', '[]') || policies;
    END IF;
    v.tenant := tenant;
    v.opened_at := clock_timestamp();
    v.id := ordered_id(v.opened_at);
    v.status := 'open';
    v.turn_id := turn_id;
    v.budget := (steps, tokens, seconds)::spending;
    v.spent := (0, 0, 0)::spending;
    v.expires_at := v.opened_at + scratch_life();
    v.merged := '{}';
    v.conflicts := '[]';
    INSERT INTO branches SELECT v.*;
    PERFORM audit(tenant, 'open_branch', v.id, jsonb_build_object('turn', turn_id, 'budget', v.budget, 'tools', v.tools)), leave_tenant(v_outer);
    RETURN branch_of(v);
END
$$;
COMMENT ON FUNCTION comind.branch IS 'Opens a side run with a budget of its own, for 24 hours. Its id is the scratch scope of its memories. A branch of a turn has at most that turn''s tools, and all of its policies.';

CREATE FUNCTION comind.branches(tenant text, id uuid DEFAULT NULL, "limit" integer DEFAULT 100) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 1000));
    RETURN QUERY
    SELECT branch_of(ROW(b.*)) FROM comind_private.branches b
    WHERE b.tenant = branches.tenant AND (branches.id IS NULL OR b.id = branches.id) ORDER BY b.id DESC LIMIT "limit";
    IF NOT FOUND AND id IS NOT NULL THEN
        PERFORM refuse(format('there is no branch %s', id), 'not found');
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.branches IS 'The newest branches, or the one with that id.';

-- p_merged maps the branch's conclusions that have merged so far to the parent's.
CREATE FUNCTION comind_private.conflict_of(p_branch comind_private.branches, p_new comind_private.memories, p_merged jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_sources memories[] := ARRAY(
        SELECT memory_by_id(e.tenant, e.to_id) FROM edges e
        WHERE e.tenant = p_new.tenant AND e.from_id = p_new.id AND e.relation = 'derived_from');
    v_rivals memories[];
BEGIN
    p_new.scratch := NULL;
    v_rivals := ARRAY(SELECT k FROM same_key(p_new) k WHERE k.claim <> p_new.claim);
    RETURN CASE
        WHEN p_new.stale OR EXISTS (SELECT FROM unnest(v_sources) s WHERE s.scratch IS NULL AND s.superseded_at > p_branch.opened_at)
            THEN 'one of its sources has changed meanwhile'
        WHEN EXISTS (SELECT FROM unnest(v_sources) s WHERE s.scratch IS NOT NULL AND s.type <> 'OBSERVATION' AND NOT p_merged ? s.id::text)
            THEN 'it rests on a conclusion that did not merge'
        WHEN EXISTS (SELECT FROM unnest(v_rivals) k WHERE k.valid_until IS NULL AND greatest(k.updated_at, k.touched_at) > p_branch.opened_at)
            THEN 'the parent has changed the conclusion with its key meanwhile'
        WHEN EXISTS (SELECT FROM unnest(v_rivals) k WHERE k.valid_until IS NULL AND k.tier = 'canonical' AND NOT k.is_promoted)
            THEN 'its key belongs to a canonical conclusion'
    END;
END
$$;

-- Concludes it again outside the branch, where it meets the parent's keys and repeats, and keeps its evidence.
CREATE FUNCTION comind_private.merge_conclusion(p_new comind_private.memories, p_merged jsonb) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant text := p_new.tenant;
    v_edges edges[] := ARRAY(SELECT ROW(e.*)::edges FROM edges e WHERE e.tenant = v_tenant AND e.from_id = p_new.id AND e.relation = 'derived_from');
    v_evidence jsonb;
    v_kept comind.remembered;
BEGIN
    PERFORM move_tier(s, 'warm', 'evidence from a branch')
    FROM unnest(v_edges) e, locked_memory(v_tenant, e.to_id) s WHERE s.scratch IS NOT NULL AND s.type = 'OBSERVATION';
    SELECT jsonb_object_agg(coalesce(p_merged ->> e.to_id::text, e.to_id::text), given(jsonb_build_object(
        'quote', CASE WHEN NOT p_merged ? e.to_id::text THEN e.quote END, 'weight', e.weight, 'rationale', e.rationale)))
    INTO v_evidence FROM unnest(v_edges) e;
    SELECT * INTO v_kept FROM comind.conclude(
        v_tenant, p_new.type, p_new.content, ARRAY(SELECT jsonb_object_keys(v_evidence)::uuid), p_new.context, p_new.fact_key, p_new.at,
        p_new.title, p_new.confidence, p_new.importance, p_new.tags, p_new.metadata, p_new.attribution, evidence => v_evidence,
        goals => (
            SELECT coalesce(jsonb_object_agg(l.goal_id, given(jsonb_build_object('strength', l.strength, 'rationale', l.rationale))), '{}')
            FROM goal_links l WHERE l.tenant = v_tenant AND l.memory_id = p_new.id),
        skip_erased => true, model => (settings_of(v_tenant)).model, vectors => vectors_of(p_new));
    PERFORM refuse(CASE v_kept.outcome WHEN 'erased' THEN 'the owner has forgotten a conclusion from one of its sources' END);
    -- It depends on all that the turn which wrote it had been shown.
    INSERT INTO turn_memories
    SELECT v_tenant, t.turn_id, v_kept.id, false, true FROM turn_memories t
    WHERE t.tenant = v_tenant AND t.memory_id = p_new.id AND t.was_written AND v_kept.outcome = 'created'
    ON CONFLICT DO NOTHING;
    RETURN v_kept.id;
END
$$;

CREATE FUNCTION comind_private.settle(p_branch comind_private.branches, p_verified uuid[]) RETURNS comind_private.branches
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_merged jsonb := '{}';
    v_new memories;
BEGIN
    FOR v_new IN
        SELECT * FROM memories m
        WHERE m.tenant = p_branch.tenant AND m.id = ANY (p_verified) AND m.scratch = p_branch.id::text AND m.expires_at > v_now
            AND m.valid_until IS NULL
        ORDER BY m.id
    LOOP
        PERFORM lock_context(v_new.tenant, v_new.context);
        BEGIN
            PERFORM refuse(conflict_of(p_branch, v_new, v_merged));
            v_merged := v_merged || jsonb_build_object(v_new.id, merge_conclusion(v_new, v_merged));
        EXCEPTION WHEN SQLSTATE 'CM001' THEN
            p_branch.conflicts := p_branch.conflicts || jsonb_build_object('id', v_new.id, 'reason', SQLERRM);
        END;
    END LOOP;
    UPDATE memories m SET expires_at = v_now WHERE m.tenant = p_branch.tenant AND m.expires_at > v_now AND m.scratch = p_branch.id::text;
    p_branch.merged := ARRAY(SELECT DISTINCT j.value::uuid FROM jsonb_each_text(v_merged) j ORDER BY 1);
    UPDATE branches b
    SET status = 'settled', settled_at = v_now, spent = p_branch.spent, conflicts = p_branch.conflicts, merged = p_branch.merged
    WHERE b.tenant = p_branch.tenant AND b.id = p_branch.id RETURNING * INTO p_branch;
    PERFORM audit(p_branch.tenant, 'settle_branch', p_branch.id, jsonb_build_object('merged', p_branch.merged, 'conflicts', p_branch.conflicts));
    RETURN p_branch;
END
$$;

CREATE FUNCTION comind.settle(tenant text, id uuid, verified uuid[] DEFAULT '{}', discard boolean DEFAULT false) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v branches;
    v_turns uuid[];
BEGIN
    PERFORM refuse('discard merges nothing, so it does not go with verified') WHERE discard AND cardinality(verified) > 0;
    PERFORM lock_tenant(tenant);
    v := live_branch(tenant, id);
    v_turns := ARRAY(SELECT t.id FROM turns t WHERE t.tenant = v.tenant AND t.branch_id = v.id);
    PERFORM refuse(format('memory %s is not a conclusion of this branch', m.id))
    FROM unnest(verified) wanted, memory_by_id(v.tenant, wanted) m WHERE m.scratch IS DISTINCT FROM v.id::text OR m.type = 'OBSERVATION';
    PERFORM refuse('a turn is still running in this branch')
    FROM turns t WHERE t.tenant = v.tenant AND t.id = ANY (v_turns) AND t.lease_until > clock_timestamp();
    PERFORM close_calls(tenant, v_turns, p_is_over => true);
    v := settle(v, CASE WHEN NOT discard THEN verified || ARRAY(
        SELECT a.memory_id FROM turns t JOIN turn_artifacts a ON a.tenant = t.tenant AND a.turn_id = t.id
        WHERE t.tenant = v.tenant AND t.id = ANY (v_turns) AND t.status = 'completed') END);
    PERFORM leave_tenant(v_outer);
    RETURN branch_of(v);
END
$$;
COMMENT ON FUNCTION comind.settle IS 'Ends a branch, once. The conclusions of its completed turns, and those that the owner names as `verified`, merge with their evidence unless they conflict with the parent''s changes. The rest expires. `discard` merges nothing, and is refused together with `verified`.';

-- A branch that a turn opened for itself. If it found a way, it leaves a note of that, with its calls as evidence.
CREATE FUNCTION comind_private.settle_side_run(p_turn comind_private.turns, p_run jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v branches;
    v_evidence uuid[] := '{}';
    v_lesson uuid;
BEGIN
    SELECT * INTO v FROM branches b
    WHERE b.tenant = p_turn.tenant AND b.id = (p_run ->> 'id')::uuid AND b.turn_id = p_turn.id AND b.status = 'open' FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    v.spent := jsonb_populate_record(v.spent, p_run -> 'spent');
    IF p_turn.status = 'completed' AND p_run ->> 'lesson' IS NOT NULL THEN
        v_evidence := ARRAY(SELECT r.id FROM comind.remember_many(v.tenant, (
            SELECT jsonb_agg(jsonb_build_object('content', said, 'role', 'tool', 'context', v.context, 'scratch', v.id, 'importance', 0.2))
            FROM jsonb_array_elements_text(p_run -> 'evidence') said)) r);
        SELECT c.id INTO v_lesson FROM comind.conclude(v.tenant, 'INSIGHT', p_run ->> 'lesson', v_evidence) c;
    END IF;
    v := settle(v, ARRAY[v_lesson]);
    INSERT INTO turn_memories SELECT v.tenant, p_turn.id, unnest(v_evidence), false, true WHERE v.merged <> '{}';
END
$$;

-- A resumed turn sends all its model calls and verdicts again, but only the tool calls of this run.
CREATE FUNCTION comind_private.keep_model_uses(p_turn comind_private.turns, p_record jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_not_its_fault constant text[] := '{providers_failed,steps,tokens,time,denied,not_approved,needs_input}';
    v_last_codes text[] := ARRAY(
        SELECT v.code FROM verdicts v WHERE v.tenant = p_turn.tenant AND v.turn_id = p_turn.id AND NOT v.passed
            AND v.round = (p_record #>> '{verdicts,-1,round}')::integer);
BEGIN
    INSERT INTO turn_models AS m
    SELECT p_turn.tenant, p_turn.id, digest(u.model, u.provider), e.place, u.model, u.provider, u.tier,
        p_record #>> '{packet,task,task_class}', u.tool_format, u.prompt_style, u.budget, u.chosen_by,
        heard.replies, heard.valid, u.calls, u.valid_calls, judged.answers, judged.verified, heard.milliseconds,
        -- In a branch it may be the branch's budget that ran out.
        CASE WHEN p_turn.branch_id IS NULL THEN ended.budget END
    FROM jsonb_array_elements(p_record -> 'tuning') WITH ORDINALITY e (fields, place),
        jsonb_to_record(e.fields) u (
            model text, provider text, tier text, tool_format text, prompt_style text, budget spending, chosen_by jsonb,
            calls integer, valid_calls integer),
        LATERAL (
            SELECT CASE
                WHEN v_last_codes = '{}' OR u.model IS DISTINCT FROM p_record ->> 'model'
                    OR v_last_codes && '{loop,providers_failed,denied,not_approved}' THEN NULL
                WHEN 'tokens' = ANY (v_last_codes) THEN 'tokens'
                WHEN 'time' = ANY (v_last_codes) THEN 'seconds'
                WHEN (u.budget).steps BETWEEN 1 AND (p_record #>> '{spent,steps}')::integer THEN 'steps'
            END) ended (budget),
        LATERAL (
            SELECT coalesce(sum(greatest(c.ok::integer, jsonb_array_length(jsonb_path_query_array(c.attempts, '$[*] ? (@.reply != null)')))), 0),
                count(*) FILTER (WHERE c.ok), avg(c.milliseconds) FILTER (WHERE c.ok)
            FROM jsonb_to_recordset(p_record -> 'model_calls') c (role text, model text, ok boolean, milliseconds float8, attempts jsonb)
            WHERE c.role = 'answer' AND c.model = u.model) heard (replies, valid, milliseconds),
        LATERAL (
            SELECT count(*), count(*) FILTER (WHERE r.passed)
            FROM (
                SELECT bool_and(v.passed) AS passed FROM verdicts v
                WHERE v.tenant = p_turn.tenant AND v.turn_id = p_turn.id AND v.model = u.model
                GROUP BY v.round HAVING NOT bool_or(NOT v.passed AND v.code = ANY (c_not_its_fault))) r
            -- Or a smaller budget would cause the failures that keep it small.
            WHERE ended.budget IS NULL) judged (answers, verified)
    ON CONFLICT ON CONSTRAINT turn_models_pkey DO UPDATE
    SET tool_format = coalesce(excluded.tool_format, m.tool_format), prompt_style = excluded.prompt_style, budget = excluded.budget,
        chosen_by = excluded.chosen_by, replies = excluded.replies, valid_replies = excluded.valid_replies,
        calls = m.calls + excluded.calls, valid_calls = m.valid_calls + excluded.valid_calls, answers = excluded.answers,
        verified_answers = excluded.verified_answers, milliseconds = excluded.milliseconds, ran_out_of = excluded.ran_out_of;
END
$$;

CREATE FUNCTION comind_private.model_uses_of(p_turn comind_private.turns) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN to_jsonb(ARRAY(
        SELECT jsonb_build_object('model', m.model, 'provider', m.provider, 'tier', m.tier, 'tool_format', m.tool_format,
            'prompt_style', m.prompt_style, 'budget', m.budget, 'chosen_by', m.chosen_by)
        FROM turn_models m WHERE m.tenant = p_turn.tenant AND m.turn_id = p_turn.id ORDER BY m.place));
END
$$;

-- Given an equality, the planner may walk the primary key instead, through every other model's turns.
CREATE FUNCTION comind_private.latest_uses(p_tenant text, p_model_key uuid) RETURNS SETOF comind_private.turn_models
LANGUAGE plpgsql STABLE SET enable_sort = off ROWS 200 AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM turn_models m WHERE m.tenant = p_tenant AND m.model_key BETWEEN p_model_key AND p_model_key
    ORDER BY m.model_key DESC, m.turn_id DESC LIMIT tuning_rule('turns in a rate')::bigint;
END
$$;

CREATE TYPE comind_private.rate AS (value float8, turns bigint);

CREATE FUNCTION comind_private.rate_of(p_good bigint, p_all bigint, p_turns bigint) RETURNS comind_private.rate
LANGUAGE sql IMMUTABLE
RETURN (p_good::float8 / nullif(p_all, 0), p_turns)::comind_private.rate;

-- NULL below the minimum sample.
CREATE FUNCTION comind_private.trusted(p_rate comind_private.rate) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (p_rate).turns >= tuning_rule('least turns') THEN (p_rate).value END;

CREATE TYPE comind_private.rates AS (
    valid_json comind_private.rate,
    valid_tool_calls comind_private.rate,
    verified comind_private.rate,
    milliseconds comind_private.rate,
    -- A style or a format is judged by the turns that used it, so that a remedy which works does not undo itself.
    valid_json_when_plain comind_private.rate,
    valid_native_calls comind_private.rate,
    valid_json_calls comind_private.rate
);

CREATE FUNCTION comind_private.rates_of(p_tenant text, p_model_key uuid) RETURNS comind_private.rates
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT (
            rate_of(sum(u.valid_replies), sum(u.replies), count(*) FILTER (WHERE u.replies > 0)),
            rate_of(sum(u.valid_calls), sum(u.tries), count(*) FILTER (WHERE u.tries > 0)),
            rate_of(sum(u.verified_answers), sum(u.answers), count(*) FILTER (WHERE u.answers > 0)),
            (percentile_disc(0.5) WITHIN GROUP (ORDER BY u.milliseconds), count(u.milliseconds))::rate,
            rate_of(sum(u.valid_replies) FILTER (WHERE u.is_plain), sum(u.replies) FILTER (WHERE u.is_plain),
                count(*) FILTER (WHERE u.is_plain AND u.replies > 0)),
            rate_of(sum(u.valid_calls) FILTER (WHERE u.is_native), sum(u.tries) FILTER (WHERE u.is_native),
                count(*) FILTER (WHERE u.is_native AND u.tries > 0)),
            rate_of(sum(u.valid_calls) FILTER (WHERE NOT u.is_native), sum(u.tries) FILTER (WHERE NOT u.is_native),
                count(*) FILTER (WHERE NOT u.is_native AND u.tries > 0)))::rates
        FROM (
            -- Where tools were offered, a reply that could not be read counts as a bad call.
            SELECT m.*, m.prompt_style = 'plain' AS is_plain, m.tool_format = 'native' AS is_native,
                CASE WHEN m.tool_format IS NOT NULL THEN m.calls + m.replies - m.valid_replies END AS tries
            FROM latest_uses(p_tenant, p_model_key) m) u);
END
$$;

CREATE FUNCTION comind.record_probe(
    model text, provider text, json_schema float8, native_tools float8, instructions float8, milliseconds float8
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v model_probes := (digest(model, provider), model, provider, json_schema, native_tools, instructions, milliseconds, clock_timestamp());
BEGIN
    PERFORM refuse(coalesce(
        text_problem('model', model, 512), text_problem('provider', provider, 1024), range_problem('json_schema', json_schema, 0, 1),
        range_problem('native_tools', native_tools, 0, 1), range_problem('instructions', instructions, 0, 1),
        range_problem('milliseconds', milliseconds, 0, 86400000)));
    INSERT INTO model_probes VALUES (v.*)
    ON CONFLICT ON CONSTRAINT model_probes_pkey DO UPDATE
    SET json_schema = v.json_schema, native_tools = v.native_tools, instructions = v.instructions, milliseconds = v.milliseconds,
        probed_at = v.probed_at;
    RETURN to_jsonb(v) - 'model_key';
END
$$;
COMMENT ON FUNCTION comind.record_probe IS 'Stores, for every tenant, the share of each kind of trial that a model passed, and its median latency. It replaces the last probe of that model.';

-- NULL if neither has a view.
CREATE FUNCTION comind_private.advised(p_by_rates anyelement, p_by_probe anyelement) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN p_by_rates IS NOT NULL THEN jsonb_build_object('value', p_by_rates, 'source', 'rates')
        WHEN p_by_probe IS NOT NULL THEN jsonb_build_object('value', p_by_probe, 'source', 'probe')
    END
$$;

CREATE FUNCTION comind_private.advice_from(p comind_private.model_probes, r comind_private.rates) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_good constant float8 := tuning_rule('good rate');
    c_poor constant float8 := tuning_rule('poor rate');
    c_weak constant float8 := tuning_rule('weak share of budget');
    v_native float8 := trusted(r.valid_native_calls);
    v_json float8 := trusted(r.valid_json_calls);
    v_plain float8 := trusted(r.valid_json_when_plain);
    v_verified float8 := trusted(r.verified);
    v_probed float8 := least(p.json_schema, p.instructions);
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'tool_format', advised(
            CASE WHEN v_native >= c_good OR v_native > v_json THEN 'native' WHEN v_native < c_good THEN 'json' END,
            CASE WHEN p.native_tools >= c_good THEN 'native' WHEN p.native_tools < c_good THEN 'json' END),
        'prompt_style', advised(
            CASE WHEN v_plain < c_good THEN 'explicit' WHEN v_plain >= c_good THEN 'plain' END,
            CASE WHEN v_probed < c_good THEN 'explicit' WHEN v_probed >= c_good THEN 'plain' END),
        'share_of_budget', advised(
            CASE WHEN v_verified < c_poor THEN c_weak WHEN v_verified >= c_poor THEN 1 END,
            CASE WHEN v_probed < c_poor THEN c_weak WHEN v_probed >= c_poor THEN 1 END),
        'milliseconds', advised(trusted(r.milliseconds), p.milliseconds)));
END
$$;

CREATE FUNCTION comind_private.in_force(p_tenant text) RETURNS SETOF comind_private.adjustments
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT ON (a.setting) * FROM adjustments a WHERE a.tenant = p_tenant AND NOT a.is_reverted
    ORDER BY a.setting, a.applied_at DESC
$$;

-- All that bears on a turn in a process that has p_models, a JSON object of providers by name.
CREATE FUNCTION comind_private.tuning_for(p_tenant text, p_models jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM refuse(CASE WHEN jsonb_typeof(p_models) <> 'object' THEN 'models must be a JSON object of providers by name' END);
    RETURN jsonb_build_object(
        'advice', (
            SELECT coalesce(jsonb_object_agg(m.key, advice_from(
                (SELECT ROW(p.*)::model_probes FROM model_probes p WHERE p.model_key = digest(m.key, m.value)), rates_of(p_tenant, digest(m.key, m.value)))), '{}')
            FROM jsonb_each_text(p_models) m),
        'adjustments', ARRAY(
            SELECT jsonb_build_object('kind', r.kind, 'subject', r.subject, 'model', r.model, 'value', r.value)
            FROM in_force(p_tenant) a, jsonb_to_record(a.recommendation) r (kind text, subject text, model text, provider text, value jsonb)
            WHERE r.model IS NULL OR p_models ->> r.model = r.provider));
END
$$;

CREATE FUNCTION comind_private.recent_uses(p_tenant text) RETURNS SETOF comind_private.turn_models
LANGUAGE sql STABLE AS $$
    SELECT * FROM turn_models m WHERE m.tenant = p_tenant ORDER BY m.turn_id DESC LIMIT tuning_rule('turns in a recommendation')::bigint
$$;

CREATE FUNCTION comind.model_profiles(tenant text, models jsonb DEFAULT '{}') RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tuning jsonb := tuning_for(tenant, models);
    v_profiles jsonb[] := ARRAY(
        SELECT jsonb_build_object('model', known.model, 'provider', known.provider, 'probe', to_jsonb(p) - 'model_key',
            'rates', rates_of(tenant, digest(known.model, known.provider)))
        FROM (
            SELECT m.key, m.value FROM jsonb_each_text(models) m
            UNION SELECT p.model, p.provider FROM model_probes p
            UNION SELECT u.model, u.provider FROM recent_uses(tenant) u) known (model, provider)
        LEFT JOIN model_probes p ON p.model_key = digest(known.model, known.provider)
        ORDER BY known.model, known.provider);
BEGIN
    PERFORM leave_tenant(v_outer);
    RETURN jsonb_build_object('profiles', v_profiles, 'tuning', v_tuning);
END
$$;
COMMENT ON FUNCTION comind.model_profiles IS 'The `profiles` of the models that were probed, lately used by this tenant or named in `models` (providers by name), and the `tuning` that a turn with those models would begin with.';

CREATE TYPE comind.recommendation AS (
    id uuid,
    status text,
    kind text,
    subject text,
    model text,
    provider text,
    previous jsonb,
    value jsonb,
    sample_size bigint,
    evidence jsonb,
    applied_at timestamptz
);
COMMENT ON TYPE comind.recommendation IS 'A change from `previous` to `value`: of a model''s `budget` of the subject, or of the `route` or the minimum `tier` of the subject, a class of task. It is proposed, applied, overridden by a later one, or reverted.';

CREATE FUNCTION comind_private.proposed(
    p_kind text, p_subject text, p_model text, p_provider text, p_previous jsonb, p_value jsonb, p_sample_size bigint, p_evidence jsonb
) RETURNS comind.recommendation
LANGUAGE sql STABLE
RETURN (digest(p_kind, p_subject, p_model, p_provider, p_previous::text, p_value::text), 'proposed', p_kind, p_subject, p_model,
    p_provider, p_previous, p_value, p_sample_size, p_evidence, NULL)::comind.recommendation;

-- Only turns under a model's latest budget count, so that one which was raised is judged afresh. The most are an envelope's.
CREATE FUNCTION comind_private.budget_recommendations(p_tenant text) RETURNS SETOF comind.recommendation
LANGUAGE sql STABLE AS $$
    WITH limited AS (
        SELECT u.model, u.provider, u.turn_id, b.*, u.ran_out_of = b.name AS ran_out,
            first_value(b.amount) OVER (PARTITION BY u.model_key, b.name ORDER BY u.turn_id DESC) AS latest
        FROM recent_uses(p_tenant) u, LATERAL (VALUES
            ('steps', (u.budget).steps::float8, 1000), ('tokens', (u.budget).tokens, 2147483647), ('seconds', (u.budget).seconds, 86400)
        ) b (name, amount, most)
        WHERE b.name <> 'steps' OR u.tool_format IS NOT NULL
    )
    SELECT proposed('budget', l.name, l.model, l.provider, to_jsonb(l.amount), to_jsonb(least(l.amount * 2, l.most)), count(*),
        jsonb_build_object('turns', count(*), 'ran_out', count(*) FILTER (WHERE l.ran_out),
            'traces', (array_agg(l.turn_id ORDER BY l.turn_id DESC) FILTER (WHERE l.ran_out))[:3]))
    FROM limited l WHERE l.amount = l.latest AND l.amount < l.most
    GROUP BY l.model, l.provider, l.name, l.amount, l.most
    HAVING count(*) >= tuning_rule('least turns') AND count(*) FILTER (WHERE l.ran_out) >= count(*) * tuning_rule('share that ran out')
$$;

-- The model, or the tier, that a class of task last went to first does poorly, and another does well.
CREATE FUNCTION comind_private.routing_recommendations(p_tenant text) RETURNS SETOF comind.recommendation
LANGUAGE sql STABLE AS $$
    WITH uses AS (
        SELECT u.task_class, u.turn_id, u.answers > 0 AS was_judged, u.verified_answers > 0 AS was_verified,
            u.place = 1 AND u.chosen_by ->> 'route' <> 'owner' AS was_first, choice.*
        FROM recent_uses(p_tenant) u, LATERAL (VALUES
            ('route', u.model, u.provider, NULL), ('tier', u.tier, NULL, array_position('{compact,balanced,full}', u.tier))
        ) choice (kind, name, provider, rank)
    ),
    records AS (
        SELECT u.kind, u.task_class, u.name, u.provider, u.rank, count(DISTINCT u.turn_id) FILTER (WHERE u.was_judged) AS turns,
            count(DISTINCT u.turn_id) FILTER (WHERE u.was_verified) AS verified,
            max(u.turn_id::text COLLATE "C") FILTER (WHERE u.was_first) AS last_first,
            (array_agg(u.turn_id ORDER BY u.turn_id DESC) FILTER (WHERE u.was_judged AND NOT u.was_verified))[:3] AS failures
        FROM uses u GROUP BY u.kind, u.task_class, u.name, u.provider, u.rank
    ),
    first_choices AS (
        SELECT DISTINCT ON (r.kind, r.task_class) * FROM records r WHERE r.last_first IS NOT NULL
        ORDER BY r.kind, r.task_class, r.last_first DESC
    )
    SELECT proposed(f.kind, f.task_class, CASE f.kind WHEN 'route' THEN best.name END, best.provider, to_jsonb(f.name), to_jsonb(best.name),
        least(f.turns, best.turns), jsonb_build_object(
            'turns', f.turns, 'verified', f.verified, 'other_turns', best.turns, 'other_verified', best.verified, 'traces', f.failures))
    FROM first_choices f, LATERAL (
        SELECT * FROM records r
        WHERE (r.kind, r.task_class) = (f.kind, f.task_class) AND (r.kind = 'route' OR r.rank > f.rank)
            AND r.turns >= tuning_rule('least turns') AND r.verified >= r.turns * tuning_rule('good rate')
        ORDER BY r.rank, r.verified::float8 / r.turns DESC, r.name LIMIT 1) best
    WHERE f.turns >= tuning_rule('least turns') AND f.verified <= f.turns * tuning_rule('poor rate')
$$;

CREATE FUNCTION comind_private.recommendation_of(a comind_private.adjustments) RETURNS comind.recommendation
LANGUAGE sql STABLE AS $$
    SELECT jsonb_populate_record(NULL::comind.recommendation, a.recommendation || jsonb_build_object('applied_at', a.applied_at, 'status',
        CASE WHEN a.is_reverted THEN 'reverted' WHEN a.id IN (SELECT f.id FROM in_force(a.tenant) f) THEN 'applied' ELSE 'overridden' END))
$$;

CREATE FUNCTION comind.recommendations(tenant text) RETURNS SETOF comind.recommendation
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT * FROM (
        -- One that was reverted is proposed again while the traces still bear it out.
        SELECT DISTINCT ON (r.id) * FROM (
            SELECT kept.* FROM adjustments a, recommendation_of(ROW(a.*)) kept WHERE a.tenant = recommendations.tenant
            UNION ALL SELECT * FROM budget_recommendations(tenant)
            UNION ALL SELECT * FROM routing_recommendations(tenant)) r
        ORDER BY r.id, r.status = 'reverted', r.status = 'proposed') r
    ORDER BY r.applied_at DESC NULLS FIRST, r.kind, r.subject, r.model;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.recommendations IS 'What the tenant''s latest traces recommend, and then all that has been applied, newest first. It changes nothing.';

CREATE FUNCTION comind.apply_recommendation(tenant text, id uuid) RETURNS SETOF comind.recommendation
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v comind.recommendation;
    v_now timestamptz := clock_timestamp();
BEGIN
    PERFORM lock_tenant(tenant);
    SELECT * INTO v FROM comind.recommendations(tenant) r WHERE r.id = apply_recommendation.id;
    IF NOT FOUND THEN
        PERFORM refuse(format('tenant %L has no recommendation %s, or its traces no longer bear it out', tenant, id), 'not found');
    END IF;
    INSERT INTO adjustments AS a
    VALUES (tenant, id, digest(v.kind, v.subject, CASE v.kind WHEN 'budget' THEN digest(v.model, v.provider)::text END), to_jsonb(v), v_now, false)
    ON CONFLICT ON CONSTRAINT adjustments_pkey DO UPDATE SET recommendation = excluded.recommendation, applied_at = v_now, is_reverted = false
    WHERE a.is_reverted OR v.status = 'overridden';
    IF FOUND THEN
        PERFORM audit(tenant, 'apply_recommendation', id, to_jsonb(v) - '{id,status,applied_at}'::text[]);
    END IF;
    RETURN QUERY SELECT r.* FROM adjustments a, recommendation_of(ROW(a.*)) r WHERE a.tenant = apply_recommendation.tenant AND a.id = v.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.apply_recommendation IS 'Puts a recommendation in force for the tenant''s later turns. One that is in force already stays as it is.';

CREATE FUNCTION comind.revert_recommendation(tenant text, id uuid) RETURNS SETOF comind.recommendation
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM lock_tenant(tenant);
    UPDATE adjustments a SET is_reverted = true
    WHERE a.tenant = revert_recommendation.tenant AND a.id = revert_recommendation.id AND NOT a.is_reverted;
    IF FOUND THEN
        PERFORM audit(tenant, 'revert_recommendation', id);
    END IF;
    RETURN QUERY
    SELECT r.* FROM adjustments a, recommendation_of(ROW(a.*)) r WHERE a.tenant = revert_recommendation.tenant AND a.id = revert_recommendation.id;
    IF NOT FOUND THEN
        PERFORM refuse(format('no recommendation %s has been applied in tenant %L', id, tenant), 'not found');
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.revert_recommendation IS 'Takes an applied recommendation back, so that the one before it holds again, or else the settings.';

-- As much of a memory as a turn needs. No section of a prompt could hold more of its text.
CREATE FUNCTION comind_private.note_fields(m comind_private.memories, p_most_characters integer DEFAULT 24000)
RETURNS TABLE (
    id uuid, text text, at timestamptz, utc_offset integer, type text, tier text, speaker text, role text, key text, stale boolean, status text)
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT m.id, left(m.content, p_most_characters), m.at, m.utc_offset, m.type, m.tier, m.speaker, m.role, m.fact_key, m.stale, status_of(m)
$$;

CREATE FUNCTION comind_private.note(m comind_private.memories, p_most_characters integer DEFAULT 24000) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT to_jsonb(n) FROM note_fields(m, p_most_characters) n);
END
$$;

CREATE FUNCTION comind.standing(
    tenant text, context text DEFAULT '', thread text DEFAULT NULL, input_id uuid DEFAULT NULL, scratch text DEFAULT NULL
) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    c_recent constant integer := 40;
    c_hot constant integer := 200;
    c_turns_with_deeds constant integer := 20;
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_context text := context_path(context);
    v_thread text := thread;
    v_compaction compactions := (
        SELECT c FROM compactions c WHERE c.tenant = v_tenant AND c.context = v_context AND c.thread = v_thread);
    v_through_at timestamptz := coalesce(v_compaction.through_at, '-infinity');
    v_through_id uuid := coalesce(v_compaction.through_id, '00000000-0000-0000-0000-000000000000');
    v_standing json;
BEGIN
    v_standing := json_build_object(
        'context', v_context,
        'lens', (SELECT to_jsonb(i) FROM comind.identity(v_tenant, v_context) i) || jsonb_build_object(
            'goals', ARRAY(SELECT to_jsonb(g) FROM comind.goals(v_tenant, v_context, 'active') g WHERE g.steering)),
        'anchor', (SELECT to_jsonb(a) FROM anchors a WHERE a.tenant = v_tenant AND a.context = v_context AND a.thread = v_thread),
        'hot', ARRAY(
            SELECT n FROM memories m, note_fields(ROW(m.*)) n
            WHERE m.tenant = v_tenant AND m.context = ANY (lineage(v_context)) AND m.tier = 'hot' AND m.valid_until IS NULL
            ORDER BY m.importance DESC, m.at DESC, m.id LIMIT c_hot),
        'summary', (
            SELECT n FROM memories m, note_fields(ROW(m.*)) n WHERE m.tenant = v_tenant AND m.id = v_compaction.summary_id AND NOT m.stale),
        'recent', ARRAY(
            SELECT n FROM memories m, note_fields(ROW(m.*)) n
            WHERE m.tenant = v_tenant AND m.context = v_context AND m.thread = v_thread
                AND (m.scratch IS NULL OR m.scratch = standing.scratch) AND m.id IS DISTINCT FROM standing.input_id
            ORDER BY m.at DESC, m.id DESC LIMIT c_recent),
        'deeds', ARRAY(
            SELECT receipt_of(ROW(c.*)) - 'result'
            FROM (
                SELECT t.id FROM turns t
                WHERE t.tenant = v_tenant AND t.context = v_context AND t.thread = v_thread AND t.input_id IS DISTINCT FROM standing.input_id
                ORDER BY t.id DESC LIMIT c_turns_with_deeds) t
            JOIN tool_calls c ON c.tenant = v_tenant AND c.turn_id = t.id AND c.status = 'succeeded'),
        'unsummarised', ARRAY(
            SELECT n FROM memories m, note_fields(ROW(m.*)) n
            WHERE m.tenant = v_tenant AND m.context = v_context AND m.thread = v_thread AND m.scratch IS NULL
                AND (m.at, m.id) > (v_through_at, v_through_id) AND m.id IS DISTINCT FROM standing.input_id
            ORDER BY m.at, m.id LIMIT c_recent));
    PERFORM leave_tenant(v_outer);
    RETURN v_standing;
END
$$;
COMMENT ON FUNCTION comind.standing IS 'What a prompt holds whatever the request: the lens, the anchor, hot memories, and the thread''s last summary and newest messages. Also its oldest messages that no summary covers, and its latest successful tool calls.';

-- An anchor quotes its thread's messages. What an edit takes out of a message leaves the anchor too.
CREATE FUNCTION comind_private.revise_anchor(p_old comind_private.memories, p_content text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM anchors a
    WHERE a.tenant = p_old.tenant AND a.context = p_old.context AND a.thread = p_old.thread
        AND strpos(p_old.content, a.goal) > 0 AND strpos(p_content, a.goal) = 0;
    UPDATE anchors a
    SET constraints = ARRAY(SELECT c FROM unnest(a.constraints) c WHERE strpos(p_old.content, c) = 0 OR strpos(p_content, c) > 0),
        criteria = ARRAY(SELECT c FROM unnest(a.criteria) c WHERE strpos(p_old.content, c) = 0 OR strpos(p_content, c) > 0)
    WHERE a.tenant = p_old.tenant AND a.context = p_old.context AND a.thread = p_old.thread;
$$;

CREATE FUNCTION comind_private.abandoned() RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN '{"error": "abandoned: its lease ran out"}'::jsonb;

-- A trace is built as json, since jsonb encodes all that it holds again at each level of nesting.
CREATE FUNCTION comind_private.packet_of(t comind_private.turns, p_texts jsonb) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_excerpt_characters constant integer := 750;
BEGIN
    RETURN json_build_object(
        'context', coalesce(p_texts -> 'context', to_jsonb(t.context)), 'thread', coalesce(p_texts -> 'thread', to_jsonb(t.thread)),
        'speaker', p_texts -> 'speaker', 'at', p_texts -> 'at',
        'task', coalesce(p_texts -> 'task', jsonb_build_object('task_class', t.task_class, 'goal', '')),
        'lens', coalesce(p_texts -> 'lens', '{}'), 'anchor', p_texts -> 'anchor', 'query', p_texts -> 'query',
        'messages', coalesce(p_texts -> 'messages', '[]'), 'tokens', t.prompt_tokens,
        'sections', ARRAY(
            SELECT json_build_object('name', s.name, 'budget', s.budget, 'tokens', s.tokens, 'is_cut', s.is_cut) FROM turn_sections s
            WHERE s.tenant = t.tenant AND s.turn_id = t.id ORDER BY s.place),
        'candidates', ARRAY(
            SELECT candidate
            FROM turn_candidates c,
                LATERAL (
                    SELECT n.*, c.score, c.signals, c.outdated FROM memories m, note_fields(ROW(m.*), c_excerpt_characters) n
                    WHERE m.tenant = t.tenant AND m.id = c.memory_id OFFSET 0) memory,
                LATERAL (SELECT c.section, c.label, c.tokens, c.is_cut, c.dropped, memory) candidate
            WHERE c.tenant = t.tenant AND c.turn_id = t.id ORDER BY c.place));
END
$$;

CREATE FUNCTION comind_private.trace_of(t comind_private.turns) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The concatenation decompresses it once, and not at each use.
    v_texts jsonb := (SELECT x.fields || '{}' FROM turn_texts x WHERE x.tenant = t.tenant AND x.turn_id = t.id);
BEGIN
    -- Its row changes only when another turn wants the thread.
    IF t.lease_until < statement_timestamp() THEN
        t.status := 'failed';
        v_texts := coalesce(v_texts, '{}') || abandoned();
    END IF;
    RETURN json_build_object(
        'id', t.id, 'context', t.context, 'thread', t.thread, 'branch_id', t.branch_id, 'status', t.status,
        'task_class', t.task_class, 'model', t.model, 'spent', t.spent, 'input_id', t.input_id, 'response_id', t.response_id,
        'is_erased', t.is_erased, 'started_at', t.started_at, 'finished_at', t.finished_at,
        'message', (SELECT m.content FROM memories m WHERE m.tenant = t.tenant AND m.id = t.input_id),
        'response', (SELECT m.content FROM memories m WHERE m.tenant = t.tenant AND m.id = t.response_id),
        'error', coalesce(v_texts ->> 'error', CASE WHEN t.is_erased AND t.status = 'failed' AND t.response_id IS NULL THEN 'a memory that it showed was erased, or is not this tenant''s' END),
        'reason', v_texts -> 'reason', 'terms', coalesce(v_texts -> 'terms', '{}'),
        'tool_calls', ARRAY(
            SELECT receipt_of(CASE t.status WHEN 'running' THEN ROW(c.*)::tool_calls ELSE cut_off(ROW(c.*)) END) FROM tool_calls c
            WHERE c.tenant = t.tenant AND c.turn_id = t.id ORDER BY c.place),
        'verdicts', coalesce(v_texts -> 'verdicts', to_jsonb(ARRAY(
            SELECT to_jsonb(v) FROM verdicts v WHERE v.tenant = t.tenant AND v.turn_id = t.id ORDER BY v.place))),
        'escalations', ARRAY(SELECT to_jsonb(e) FROM escalations e WHERE e.tenant = t.tenant AND e.turn_id = t.id ORDER BY e.place),
        'tuning', model_uses_of(t),
        'branches', ARRAY(SELECT branch_of(ROW(b.*)) FROM branches b WHERE b.tenant = t.tenant AND b.turn_id = t.id ORDER BY b.id),
        'packet', CASE WHEN t.task_class IS NOT NULL THEN packet_of(t, v_texts -> 'packet') END,
        'model_calls', coalesce(v_texts -> 'model_calls', to_jsonb(ARRAY(
            SELECT to_jsonb(c) - '{tenant,turn_id,place}'::text[] FROM model_calls c
            WHERE c.tenant = t.tenant AND c.turn_id = t.id ORDER BY c.place))),
        'artifacts', coalesce(v_texts -> 'artifacts', to_jsonb(ARRAY(
            SELECT jsonb_build_object('type', coalesce(a.type, ''), 'content', '', 'id', a.memory_id, 'outcome', a.outcome,
                'rejected', CASE WHEN a.memory_id IS NULL THEN 'the reason has been erased' END)
            FROM turn_artifacts a WHERE a.tenant = t.tenant AND a.turn_id = t.id ORDER BY a.place))),
        'reinforcements', ARRAY(
            SELECT json_build_object('id', c.memory_id, 'strength', c.reinforced_by, 'is_cited', c.is_cited) FROM turn_candidates c
            WHERE c.tenant = t.tenant AND c.turn_id = t.id AND c.reinforced_by IS NOT NULL ORDER BY c.place));
END
$$;

CREATE FUNCTION comind.trace(tenant text, id uuid DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_id uuid := coalesce(id, (SELECT t.id FROM turns t WHERE t.tenant = trace.tenant ORDER BY t.id DESC LIMIT 1));
    v_trace jsonb := (SELECT trace_of(ROW(t.*))::jsonb FROM turns t WHERE t.tenant = trace.tenant AND t.id = v_id);
BEGIN
    IF v_trace IS NULL THEN
        PERFORM refuse(coalesce('there is no turn ' || id, 'this tenant has had no turn'), 'not found');
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_trace;
END
$$;
COMMENT ON FUNCTION comind.trace IS 'The whole record of a turn, or with no id of the latest.';

CREATE FUNCTION comind.traces(
    tenant text, context text DEFAULT NULL, thread text DEFAULT NULL, before uuid DEFAULT NULL, "limit" integer DEFAULT 20
) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := CASE WHEN context IS NOT NULL THEN context_path(context) END;
BEGIN
    PERFORM refuse(range_problem('limit', "limit", 1, 1000));
    RETURN QUERY
    SELECT comind.trace(tenant, page.id)
    FROM (
        SELECT t.id FROM turns t
        WHERE t.tenant = traces.tenant AND (v_context IS NULL OR t.context = v_context)
            AND (traces.thread IS NULL OR t.thread = traces.thread) AND (before IS NULL OR t.id < before)
        ORDER BY t.id DESC LIMIT "limit") page;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.traces IS 'The records of turns, newest first. For the next page, pass the last one''s id as `before`.';

-- The turn that holds the thread, the branch or the idempotency key, if any. One whose lease has run out is failed here.
CREATE FUNCTION comind_private.running_rival(p_turn comind_private.turns) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz;
    v_rival turns;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(held::text, 0))
    FROM unnest(ARRAY[p_turn.idempotency, coalesce(
        p_turn.branch_id, CASE WHEN p_turn.thread IS NOT NULL THEN digest(p_turn.tenant, p_turn.context, p_turn.thread) END, p_turn.id)]) held
    WHERE held IS NOT NULL;
    v_now := clock_timestamp();
    FOR v_rival IN
        SELECT * FROM turns t
        WHERE t.tenant = p_turn.tenant AND t.id = ANY (ARRAY(
            SELECT r.id FROM turns r
            WHERE r.tenant = p_turn.tenant AND r.status = 'running' AND r.branch_id IS NULL AND p_turn.branch_id IS NULL
                AND r.context = p_turn.context AND r.thread = p_turn.thread
            UNION ALL
            SELECT r.id FROM turns r WHERE r.tenant = p_turn.tenant AND r.branch_id = p_turn.branch_id AND r.status = 'running'
            UNION ALL
            SELECT r.id FROM turns r WHERE r.tenant = p_turn.tenant AND r.idempotency = p_turn.idempotency AND r.status = 'running'
            UNION ALL
            SELECT r.id FROM turns r WHERE r.tenant = p_turn.tenant AND r.id = p_turn.id AND r.status = 'running'))
        FOR NO KEY UPDATE
    LOOP
        -- One that has finished while we waited for its row counts too: its result may be the one to replay.
        IF v_rival.status <> 'running' OR v_rival.lease_until > v_now THEN
            RETURN v_rival.id;
        END IF;
        UPDATE turns t SET status = 'failed', finished_at = v_now, lease_until = NULL WHERE t.tenant = p_turn.tenant AND t.id = v_rival.id;
        PERFORM put_texts(v_rival, abandoned()), close_calls(p_turn.tenant, ARRAY[v_rival.id], p_is_over => false),
            audit(p_turn.tenant, 'abandon_turn', v_rival.id);
    END LOOP;
    RETURN NULL;
END
$$;

CREATE TYPE comind.begun AS (state text, id uuid, run integer, note jsonb, tuning jsonb);
COMMENT ON TYPE comind.begun IS 'The state is begun; busy, with nothing changed; or ended, if the turn has its response or still waits for an approval. `run` counts resumptions, and every later call must name it. `tuning` is what profiles and applied recommendations say of the caller''s `models`, a JSON object of providers by name.';

-- A turn that has no response goes on under its old id, with its receipts.
CREATE FUNCTION comind_private.take_up_again(p_turn comind_private.turns, p_rival uuid, p_lease_seconds float8, p_models jsonb)
RETURNS comind.begun
LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz := clock_timestamp() + p_lease_seconds * interval '1 second';
BEGIN
    IF p_turn.response_id IS NOT NULL OR p_turn.status = 'paused' AND EXISTS (
        SELECT FROM tool_calls c WHERE c.tenant = p_turn.tenant AND c.turn_id = p_turn.id AND c.status = 'awaiting'
    ) THEN
        RETURN ('ended', p_turn.id, p_turn.run, NULL, NULL)::comind.begun;
    ELSIF p_rival IS NOT NULL THEN
        RETURN ('busy', p_rival, NULL, NULL, NULL)::comind.begun;
    END IF;
    PERFORM refuse(CASE WHEN p_turn.is_erased THEN 'the turn cannot go on, since a memory that it showed has been erased' END);
    PERFORM live_branch(p_turn.tenant, p_turn.branch_id) WHERE p_turn.branch_id IS NOT NULL;
    UPDATE turns t SET status = 'running', run = t.run + 1, finished_at = NULL, lease_until = v_until, task_class = NULL
    WHERE t.tenant = p_turn.tenant AND t.id = p_turn.id;
    DELETE FROM turn_sections s WHERE s.tenant = p_turn.tenant AND s.turn_id = p_turn.id;
    DELETE FROM turn_candidates c WHERE c.tenant = p_turn.tenant AND c.turn_id = p_turn.id;
    PERFORM put_texts(p_turn, '{"error": null, "reason": null}'), audit(p_turn.tenant, 'resume_turn', p_turn.id);
    RETURN ('begun', p_turn.id, p_turn.run + 1, note(memory_by_id(p_turn.tenant, p_turn.input_id), 0),
        tuning_for(p_turn.tenant, p_models))::comind.begun;
END
$$;

CREATE FUNCTION comind.begin_turn(
    tenant text, input jsonb, idempotency_key text DEFAULT NULL, lease_seconds float8 DEFAULT 30, terms jsonb DEFAULT NULL,
    branch_id uuid DEFAULT NULL, model text DEFAULT NULL, vectors jsonb DEFAULT NULL, language text DEFAULT NULL,
    models jsonb DEFAULT NULL
) RETURNS SETOF comind.begun
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v turns;
    v_rival uuid;
    v_earlier turns;
    v_input memories;
BEGIN
    PERFORM refuse(coalesce(
        memory_problem(input), range_problem('lease_seconds', lease_seconds, 0, 86400),
        CASE WHEN idempotency_key IS NOT NULL THEN text_problem('idempotency_key', idempotency_key, 512) END
    )), lock_tenant(tenant);
    v.tenant := tenant;
    v.context := context_path(input ->> 'context');
    v.thread := input ->> 'thread';
    v.branch_id := branch_id;
    v.idempotency := CASE WHEN idempotency_key IS NOT NULL THEN digest(idempotency_key) END;
    v_rival := running_rival(v);

    SELECT * INTO v_earlier FROM turns t WHERE t.tenant = v.tenant AND t.idempotency = v.idempotency ORDER BY t.id DESC LIMIT 1;
    IF FOUND THEN
        SELECT * INTO v_input FROM memories m WHERE m.tenant = v.tenant AND m.id = v_earlier.input_id;
        PERFORM refuse(CASE
            WHEN any_erased(tenant, array_remove(ARRAY[v_earlier.input_id, v_earlier.response_id], NULL))
                THEN 'the turn with that idempotency key has been erased'
            WHEN (v_input.content, v_input.context, v_input.thread, v_earlier.branch_id)
                IS DISTINCT FROM (input ->> 'content', v.context, v.thread, v.branch_id)
                THEN 'that idempotency key has been used for another message' END);
    END IF;

    IF v_earlier.response_id IS NOT NULL OR EXISTS (SELECT FROM tool_calls c WHERE c.tenant = v.tenant AND c.turn_id = v_earlier.id) THEN
        RETURN NEXT take_up_again(v_earlier, v_rival, lease_seconds, models);
    ELSIF v_rival IS NOT NULL THEN
        RETURN NEXT ('busy', v_rival, NULL, NULL, NULL)::comind.begun;
    ELSE
        IF branch_id IS NOT NULL THEN
            input := input || jsonb_build_object('scratch', (live_branch(tenant, branch_id)).id);
        END IF;
        -- A retry after a failure answers the message that is stored already.
        v.input_id := coalesce(v_input.id, (
            SELECT r.id FROM comind.remember_many(tenant, jsonb_build_array(input), model, vectors, language, false) r));
        v.started_at := clock_timestamp();
        v.id := ordered_id(v.started_at);
        v.status := 'running';
        v.run := 1;
        v.spent := (0, 0, 0)::spending;
        v.is_erased := false;
        v.lease_until := v.started_at + lease_seconds * interval '1 second';
        INSERT INTO turns SELECT v.*;
        INSERT INTO turn_memories VALUES (tenant, v.id, v.input_id, true, false);
        PERFORM put_texts(v, jsonb_build_object('terms', terms)) WHERE terms IS NOT NULL;
        PERFORM audit(tenant, 'begin_turn', v.id);
        RETURN NEXT ('begun', v.id, v.run, note(memory_by_id(tenant, v.input_id), 0), tuning_for(tenant, models))::comind.begun;
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.begin_turn IS 'Takes the lease on a thread or a branch, and stores the input, a memory''s fields, and the `terms` that bind the turn. With the idempotency key of a turn that has receipts, it resumes that.';

CREATE FUNCTION comind.resume_turn(tenant text, id uuid, lease_seconds float8 DEFAULT 30, models jsonb DEFAULT NULL)
RETURNS SETOF comind.begun
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v turns;
    v_rival uuid;
BEGIN
    PERFORM refuse(range_problem('lease_seconds', lease_seconds, 0, 86400)), lock_tenant(tenant);
    v_rival := running_rival(turn_by_id(tenant, id));
    v := turn_by_id(tenant, id);
    PERFORM refuse('the turn has been retried under its idempotency key')
    FROM turns t WHERE t.tenant = v.tenant AND t.idempotency = v.idempotency AND t.id > v.id;
    RETURN NEXT take_up_again(v, v_rival, lease_seconds, models);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.resume_turn IS 'Takes the lease again for a turn that was paused or cut off.';

CREATE FUNCTION comind.renew_turn(tenant text, id uuid, run integer, lease_seconds float8 DEFAULT 30) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_until timestamptz := clock_timestamp() + lease_seconds * interval '1 second';
BEGIN
    UPDATE turns t SET lease_until = v_until
    WHERE t.tenant = renew_turn.tenant AND t.id = renew_turn.id AND t.run = renew_turn.run AND t.status = 'running';
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.renew_turn IS 'Extends a running turn''s lease.';

-- A model may replace a keyed conclusion only by one about the same subject and the same matter.
CREATE FUNCTION comind_private.replacement_problem(p_turn comind_private.turns, p_key text, p_content text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_language regconfig := (settings_of(p_turn.tenant)).language;
    v_old memories := (
        SELECT m FROM memories m
        WHERE m.tenant = p_turn.tenant AND m.context = p_turn.context AND m.fact_key = p_key AND m.valid_until IS NULL AND m.scratch IS NULL);
    v_known integer[];
    v_words integer[];
    v_subject integer[];
    v_names integer[];
BEGIN
    IF v_old.id IS NULL OR v_old.claim = claim(v_old.type, p_content) THEN
        RETURN NULL;
    ELSIF v_old.tier = 'canonical' AND NOT v_old.is_promoted THEN
        RETURN 'its key belongs to a canonical conclusion, which only the owner can replace';
    END IF;
    v_known := v_old.terms || ARRAY(SELECT t.term FROM terms(p_key, v_language) t);
    v_words := ARRAY(
        SELECT hashtext(l.lexeme COLLATE "C") FROM unnest(to_tsvector(v_language, bare_words(fold(p_content)))) l ORDER BY l.positions[1]);
    -- The first word stands for the subject, or with "Ann's sister" the first two.
    v_subject := v_words[:1 + (p_content COLLATE "C" ~ '^(The )?\S+[''’]s ')::integer];
    v_names := ARRAY(
        SELECT t.term FROM regexp_matches(v_old.content COLLATE "C", ' [A-Z]\S+', 'g') name, terms(name[1], v_language) t);
    IF v_subject <@ v_known AND (
        -- Something in common beyond the subject and the old value: "lives", and not "Ann" or "Oslo".
        EXISTS (SELECT FROM terms(p_content, v_language) t WHERE t.term = ANY (v_known) AND t.term <> ALL (v_words[:1] || v_names))
        OR greatest(cardinality(v_words), cardinality(v_old.terms)) <= 2
        OR surely_tells_of_change(p_content)
    ) THEN
        RETURN NULL;
    END IF;
    RETURN 'its key belongs to a conclusion about something else, which it cannot replace';
END
$$;

-- Stores a proposal that has passed the critic's checks, and returns it with its id or its rejection.
CREATE FUNCTION comind_private.keep_artifact(p_turn comind_private.turns, p_artifact jsonb, p_model text, p_vectors jsonb)
RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_kept comind.remembered;
    v_evidence jsonb;
BEGIN
    -- The response had no id when it was cited.
    SELECT p_artifact || jsonb_build_object('evidence', coalesce(jsonb_agg(
        CASE e ->> 'id' WHEN 'response' THEN e || jsonb_build_object('id', p_turn.response_id) ELSE e END), '[]'))
    INTO p_artifact FROM jsonb_array_elements(p_artifact -> 'evidence') e;
    IF p_artifact ->> 'rejected' IS NOT NULL THEN
        RETURN p_artifact;
    END IF;
    v_evidence := (SELECT jsonb_object_agg(e ->> 'id', e - 'id') FROM jsonb_array_elements(p_artifact -> 'evidence') e);
    BEGIN
        PERFORM refuse(replacement_problem(p_turn, p_artifact ->> 'key', p_artifact ->> 'content'));
        SELECT * INTO v_kept FROM comind.conclude(
            p_turn.tenant, p_artifact ->> 'type', p_artifact ->> 'content', ARRAY(SELECT jsonb_object_keys(v_evidence)::uuid),
            context => p_turn.context, scratch => p_turn.branch_id::text, key => p_artifact ->> 'key',
            confidence => (p_artifact ->> 'confidence')::float8,
            attribution => p_artifact ->> 'attribution', evidence => v_evidence,
            goals => (SELECT coalesce(jsonb_object_agg(goal, '{}'::jsonb), '{}') FROM jsonb_array_elements_text(p_artifact -> 'goals') goal),
            skip_erased => true, model => p_model, vectors => p_vectors);
        PERFORM refuse(CASE v_kept.outcome WHEN 'erased' THEN 'the owner has forgotten a conclusion from one of its sources' END);
    EXCEPTION WHEN SQLSTATE 'CM001' OR SQLSTATE 'CM002' THEN
        RETURN p_artifact || jsonb_build_object('rejected', SQLERRM);
    END;
    RETURN p_artifact || jsonb_build_object('id', v_kept.id, 'outcome', v_kept.outcome);
END
$$;

-- What a loop with no compiler would have sent: the thread so far. Each turn adds the newer messages to the count
-- of an earlier one, so no turn reads the whole thread's text.
CREATE FUNCTION comind_private.transcript_characters(p_turn comind_private.turns) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_earlier turns := (
        SELECT t FROM turns t
        WHERE t.tenant = p_turn.tenant AND t.context = p_turn.context AND t.thread = p_turn.thread AND t.id < p_turn.id
            AND t.branch_id IS NULL AND t.transcript_characters IS NOT NULL AND t.input_id <= p_turn.input_id
        ORDER BY t.id DESC LIMIT 1);
BEGIN
    RETURN coalesce(v_earlier.transcript_characters, 0) + (
        SELECT coalesce(sum((
            SELECT length(m.content) FROM memories m
            WHERE m.tenant = p_turn.tenant AND m.id = said.id AND (m.scratch IS NULL OR m.scratch = p_turn.branch_id::text))), 0)
        FROM (SELECT m.id FROM memories m WHERE m.tenant = p_turn.tenant AND m.context = p_turn.context AND m.thread = p_turn.thread OFFSET 0) said
        WHERE said.id <= p_turn.input_id AND (v_earlier.id IS NULL OR said.id > v_earlier.input_id));
END
$$;

-- Totals on the turn's own row, so that a report need not read its millions of candidates.
CREATE FUNCTION comind_private.keep_measures(p_turn comind_private.turns, p_record jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_prompt integer := (SELECT sum(length(m ->> 'content')) FROM jsonb_path_query(p_record, '$.packet.messages[*]') m);
    v_transcript bigint := CASE WHEN p_turn.thread IS NOT NULL AND v_prompt IS NOT NULL THEN transcript_characters(p_turn) END;
BEGIN
    UPDATE turns t
    SET prompt_characters = v_prompt, transcript_characters = v_transcript,
        rounds = (SELECT max(v.round) FROM verdicts v WHERE v.tenant = p_turn.tenant AND v.turn_id = p_turn.id),
        (recalled, cited) = (
            SELECT count(c.label), count(*) FILTER (WHERE c.is_cited) FROM turn_candidates c
            WHERE c.tenant = p_turn.tenant AND c.turn_id = p_turn.id AND c.section = 'recalled')
    WHERE t.tenant = p_turn.tenant AND t.id = p_turn.id;
END
$$;

CREATE FUNCTION comind_private.keep_thread_state(p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_anchor anchors;
    v_summary jsonb := jsonb_path_query_first(p_artifacts, '$[*] ? (@.type == "SUMMARY")');
BEGIN
    DELETE FROM anchors a WHERE a.tenant = p_turn.tenant AND a.context = p_turn.context AND a.thread = p_turn.thread;
    IF p_record ->> 'anchor' IS NOT NULL THEN
        v_anchor := jsonb_populate_record(v_anchor, (p_record -> 'anchor') || to_jsonb(p_turn));
        INSERT INTO anchors SELECT v_anchor.*;
    END IF;
    INSERT INTO compactions
    SELECT p_turn.tenant, p_turn.context, p_turn.thread, m.at, m.id, (v_summary ->> 'id')::uuid
    FROM memories m WHERE m.tenant = p_turn.tenant AND m.id = (p_record -> 'summarised' ->> -1)::uuid AND v_summary IS NOT NULL
    ON CONFLICT ON CONSTRAINT compactions_pkey DO UPDATE
    SET through_at = excluded.through_at, through_id = excluded.through_id, summary_id = excluded.summary_id;
END
$$;

CREATE FUNCTION comind_private.keep_figures(p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_sections
    SELECT p_turn.tenant, p_turn.id, s.place, s.name, s.budget, s.tokens, s.is_cut
    FROM ROWS FROM (jsonb_to_recordset(p_record #> '{packet,sections}') AS (name text, budget integer, tokens integer, is_cut boolean))
        WITH ORDINALITY s (name, budget, tokens, is_cut, place);
    INSERT INTO turn_candidates
    SELECT p_turn.tenant, p_turn.id, e.place, m.id, c.section, c.label, c.tokens, c.is_cut, c.dropped, m.score, m.signals,
        m.outdated, coalesce(r.is_cited, false), CASE WHEN p_turn.response_id IS NOT NULL THEN r.strength END
    FROM jsonb_array_elements(p_record #> '{packet,candidates}') WITH ORDINALITY e (fields, place)
    CROSS JOIN jsonb_to_record(e.fields) c (section text, label text, tokens integer, is_cut boolean, dropped text, memory jsonb)
    CROSS JOIN jsonb_to_record(c.memory) m (id uuid, score float8, signals jsonb, outdated boolean)
    LEFT JOIN jsonb_to_recordset(p_record -> 'reinforcements') r (id uuid, strength float8, is_cited boolean)
        ON r.id = m.id AND c.label IS NOT NULL;
    INSERT INTO model_calls
    SELECT p_turn.tenant, p_turn.id, e.place, c.*
    FROM jsonb_array_elements(p_record -> 'model_calls') WITH ORDINALITY e (fields, place),
        jsonb_to_record(e.fields) c (role text, model text, ok boolean, prompt_tokens integer, completion_tokens integer, milliseconds float8, tokens integer)
    ON CONFLICT DO NOTHING;
    INSERT INTO turn_artifacts
    SELECT p_turn.tenant, p_turn.id, e.place, CASE WHEN a.type = ANY (artifact_types()) THEN a.type END, a.id, a.outcome
    FROM jsonb_array_elements(p_artifacts) WITH ORDINALITY e (fields, place), jsonb_to_record(e.fields) a (type text, id uuid, outcome text);
END
$$;

-- A resumed turn sends the earlier ones again, which are stored and audited already.
CREATE FUNCTION comind_private.keep_judgements(p_turn comind_private.turns, p_record jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_payload jsonb;
BEGIN
    FOR v_payload IN
        WITH added AS (
            INSERT INTO verdicts
            SELECT p_turn.tenant, p_turn.id, e.place, v.*
            FROM jsonb_array_elements(p_record -> 'verdicts') WITH ORDINALITY e (fields, place),
                jsonb_to_record(e.fields) v (round integer, "check" text, passed boolean, code text, model text)
            ON CONFLICT DO NOTHING RETURNING *
        )
        SELECT jsonb_build_object('round', a.round, 'model', min(a.model), 'verdicts', jsonb_agg(
            jsonb_build_object('check', a.check, 'passed', a.passed, 'code', a.code) ORDER BY a.place))
        FROM added a GROUP BY a.round ORDER BY a.round
    LOOP
        PERFORM audit(p_turn.tenant, 'verify', p_turn.id, v_payload);
    END LOOP;
    FOR v_payload IN
        INSERT INTO escalations
        SELECT p_turn.tenant, p_turn.id, e.place, x.*
        FROM jsonb_array_elements(p_record -> 'escalations') WITH ORDINALITY e (fields, place),
            jsonb_to_record(e.fields) x (role text, from_model text, to_model text, reason text)
        ON CONFLICT DO NOTHING RETURNING to_jsonb(escalations) - '{tenant,turn_id,place}'::text[]
    LOOP
        PERFORM audit(p_turn.tenant, 'escalate', p_turn.id, v_payload);
    END LOOP;
END
$$;

-- A summary is written from its sources alone, so it does not depend on the rest of the turn.
CREATE FUNCTION comind_private.keep_texts(p_turn comind_private.turns, p_record jsonb, p_artifacts jsonb, p_shown uuid[], p_read uuid[])
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM put_texts(p_turn, jsonb_build_object(
        'error', p_record -> 'error', 'reason', p_record -> 'reason', 'artifacts', p_artifacts,
        'model_calls', p_record -> 'model_calls', 'verdicts', coalesce(p_record -> 'verdicts', '[]'),
        'packet', (p_record -> 'packet') - '{sections,candidates}'::text[]));
    INSERT INTO turn_memories
    SELECT p_turn.tenant, p_turn.id, part.id, bool_or(part.was_shown), bool_or(part.was_written)
    FROM (
        SELECT unnest(p_shown), true, false
        UNION ALL SELECT unnest(p_read), false, false
        UNION ALL SELECT p_turn.response_id, true, true
        UNION ALL SELECT a.id, false, a.outcome = 'created' AND a.type <> 'SUMMARY'
        FROM jsonb_to_recordset(p_artifacts) a (id uuid, type text, outcome text)
    ) part (id, was_shown, was_written)
    WHERE part.id IS NOT NULL
    GROUP BY part.id
    ON CONFLICT DO NOTHING;
END
$$;

CREATE FUNCTION comind.finish_turn(tenant text, id uuid, run integer, record jsonb, model text DEFAULT NULL, vectors jsonb DEFAULT NULL)
RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_record jsonb := given(record);
    v turns := locked_turn(tenant, id);
    v_shown uuid[] := ARRAY(
        SELECT (shown #>> '{}')::uuid FROM jsonb_path_query(record, '$.packet.candidates[*] ? (@.label != null).memory.id') shown
        UNION SELECT (record #>> '{packet,anchor,response_id}')::uuid WHERE record #>> '{packet,anchor,response_id}' IS NOT NULL);
    v_read uuid[] := ARRAY(SELECT jsonb_array_elements_text(record -> 'summarised')::uuid);
    v_status text := coalesce(v_record ->> 'status', 'completed');
    v_artifacts jsonb := '[]';
    v_artifact jsonb;
    v_trace json;
BEGIN
    PERFORM refuse(choice_problem('status', v_status, '{completed,partial,blocked,failed,paused}'));
    IF v.status = 'running' AND v.run = run THEN
        -- What the model wrote may repeat a memory that was erased while it worked.
        v.is_erased := v.is_erased OR any_erased(tenant, v_shown || v_read || v.input_id);
        v.status := CASE WHEN NOT v.is_erased AND (v_record ? 'response') <> (v_status = 'paused') THEN v_status ELSE 'failed' END;

        IF v_record ? 'response' AND NOT v.is_erased THEN
            SELECT r.id INTO v.response_id FROM comind.remember_many(tenant, jsonb_build_array(
                (v_record -> 'response') || jsonb_build_object('context', v.context, 'thread', v.thread, 'scratch', v.branch_id)), model, vectors) r;
            FOR v_artifact IN SELECT jsonb_array_elements(v_record -> 'artifacts') LOOP
                v_artifacts := v_artifacts || keep_artifact(v, v_artifact, model, vectors);
            END LOOP;
            IF v_record ? 'importance' THEN
                PERFORM comind.update(tenant, v.input_id, jsonb_build_object('importance', v_record -> 'importance'));
            END IF;
            PERFORM comind.reinforce(tenant, array_agg(r.id), r.strength)
            FROM jsonb_to_recordset(v_record -> 'reinforcements') r (id uuid, strength float8) GROUP BY r.strength;
            PERFORM count_successes(v);
            IF v.branch_id IS NULL THEN
                INSERT INTO unlearnt SELECT tenant, id WHERE EXISTS (SELECT FROM tool_calls c WHERE c.tenant = v.tenant AND c.turn_id = v.id AND c.attempts > 0);
                INSERT INTO episodes SELECT tenant, id, 'distil', ARRAY[v.input_id, v.response_id] WHERE v_record -> 'is_critic_deferred' = 'true';
            END IF;
            IF v.thread IS NOT NULL AND v.branch_id IS NULL THEN
                PERFORM keep_thread_state(v, v_record, v_artifacts);
            END IF;
        END IF;

        v.finished_at := clock_timestamp();
        UPDATE turns t
        SET status = v.status, response_id = v.response_id, is_erased = v.is_erased, finished_at = v.finished_at,
            model = v_record ->> 'model', lease_until = NULL,
            task_class = v_record #>> '{packet,task,task_class}', prompt_tokens = (v_record #>> '{packet,tokens}')::integer
        WHERE t.tenant = v.tenant AND t.id = v.id;
        PERFORM spend(v, v_record -> 'spent'), close_calls(tenant, ARRAY[id], p_is_over => v.response_id IS NOT NULL OR v.is_erased);
        PERFORM settle_side_run(v, side_run) FROM jsonb_array_elements(v_record -> 'side_runs') side_run;
        PERFORM keep_figures(v, v_record, v_artifacts), keep_judgements(v, v_record);
        PERFORM keep_measures(v, v_record);
        PERFORM keep_model_uses(v, v_record);
        PERFORM audit(tenant, 'finish_turn', id, jsonb_build_object('status', v.status));
        IF v.is_erased THEN
            PERFORM erase_turn_texts(tenant, ARRAY[id]);
        ELSE
            PERFORM keep_texts(v, v_record, v_artifacts, v_shown, v_read);
        END IF;
    END IF;
    v_trace := CASE WHEN v.id IS NOT NULL THEN trace_of(turn_by_id(tenant, id)) END;
    PERFORM leave_tenant(v_outer);
    RETURN v_trace;
END
$$;
COMMENT ON FUNCTION comind.finish_turn IS 'Stores all of a turn''s results and its trace, frees the thread, and returns the trace. With the status `paused` it stores only the trace. It stores no result if the turn has lost its lease, or showed a memory that has been erased since.';

-- What a process can do. `now` may be ahead of the database's clock, which leases keep to.
CREATE TYPE comind_private.worker AS (
    now timestamptz, jobs text[], embedder text, cold_after_days float8, trace_retention_days float8,
    daily_tokens integer, lease_seconds float8, other_embedder text
);

CREATE FUNCTION comind_private.read_worker(p_worker jsonb) RETURNS comind_private.worker
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v worker := jsonb_populate_record((NULL, '{}', NULL, 180, NULL, 0, 30, NULL)::worker, given(p_worker));
BEGIN
    v.now := greatest(v.now, statement_timestamp());
    RETURN v;
END
$$;

-- For each need that the worker can meet, the latest `due_at` that is due. The schedule thus holds no setting.
CREATE FUNCTION comind_private.horizons(w comind_private.worker) RETURNS TABLE (need text, horizon timestamptz)
LANGUAGE sql STABLE ROWS 8 AS $$
    SELECT job, CASE job
        WHEN 'cool' THEN w.now - w.cold_after_days * interval '24 hours'
        WHEN 'archive' THEN w.now - w.trace_retention_days * interval '24 hours' ELSE w.now END
    FROM unnest(w.jobs || 'survey'::text || CASE WHEN 'embed' = ANY (w.jobs) THEN ARRAY['embed ' || w.embedder, 'embed ' || w.other_embedder] END) job
    WHERE job IS NOT NULL
$$;

CREATE FUNCTION comind_private.consolidation_due(p_tenant text) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_memories constant integer := 50;
    c_patience constant interval := '24 hours';
BEGIN
    RETURN (
        SELECT min(u.at) + CASE WHEN count(*) < c_memories THEN c_patience ELSE '0' END
        FROM (SELECT u.at FROM unconsolidated u WHERE u.tenant = p_tenant ORDER BY u.memory_id LIMIT c_memories) u);
END
$$;

CREATE TYPE comind_private.work AS (job text, need text, due_at timestamptz);

-- A job is due because of the rows that its cause wrote, so no job is ever lost or queued twice.
CREATE FUNCTION comind_private.work_of(p_tenant text) RETURNS comind_private.work[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_now constant timestamptz := statement_timestamp();
    c_most_count_rows constant integer := 4;
    c_fold_after constant interval := '1 minute';
BEGIN
    RETURN ARRAY(
        SELECT (w.job, concat_ws(' ', w.job, CASE w.job WHEN 'embed' THEN (settings_of(p_tenant)).model END), w.due_at)::work
        FROM (VALUES
            ('seal', (SELECT c_now FROM audit_unsealed u WHERE u.tenant = p_tenant LIMIT 1)),
            ('embed', coalesce(
                (SELECT c_now FROM unembedded u WHERE u.tenant = p_tenant LIMIT 1),
                (SELECT c_now FROM unembedded_cues u WHERE u.tenant = p_tenant LIMIT 1))),
            ('fold', least(
                (SELECT c_now FROM vectors v WHERE v.tenant = p_tenant AND v.graph IS NULL AND (SELECT has_outgrown_exact_search(p_tenant)) LIMIT 1),
                (SELECT c_now FROM corpus_counts c WHERE c.tenant = p_tenant OFFSET c_most_count_rows LIMIT 1),
                (SELECT min(u.at) + c_fold_after FROM uses u WHERE u.tenant = p_tenant AND NOT u.is_folded))),
            ('cool', (SELECT min(m.touched_at) FROM memories m WHERE m.tenant = p_tenant AND m.tier = 'warm' AND NOT never_goes_cold(ROW(m.*)))),
            ('expire', least(
                (SELECT min(m.expires_at) FROM memories m WHERE m.tenant = p_tenant),
                (SELECT min(b.expires_at) FROM branches b WHERE b.tenant = p_tenant AND b.status = 'open'))),
            ('archive', (SELECT min(t.finished_at) FROM turns t WHERE t.tenant = p_tenant AND NOT t.is_erased AND t.status <> 'paused')),
            ('consolidate', consolidation_due(p_tenant)),
            ('learn', (SELECT c_now FROM unlearnt u WHERE u.tenant = p_tenant LIMIT 1)),
            ('summarise', (SELECT c_now FROM episodes e WHERE e.tenant = p_tenant AND e.job = 'summarise' AND NOT e.is_set_aside LIMIT 1)),
            ('distil', (SELECT c_now FROM episodes e WHERE e.tenant = p_tenant AND e.job = 'distil' AND NOT e.is_set_aside LIMIT 1))
        ) w (job, due_at)
        WHERE w.due_at IS NOT NULL);
END
$$;

CREATE FUNCTION comind.due_tenants(worker jsonb, "limit" integer DEFAULT 100) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    v_need text;
    v_horizon timestamptz;
    v_tenants text[] := '{}';
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RETURN;
    END IF;
    FOR v_need, v_horizon IN SELECT * FROM horizons(read_worker(worker)) LOOP
        v_tenants := v_tenants || ARRAY(
            SELECT s.tenant FROM schedule s WHERE s.need = v_need AND s.due_at <= v_horizon ORDER BY s.due_at LIMIT "limit");
    END LOOP;
    RETURN QUERY SELECT t.tenant FROM unnest(v_tenants) WITH ORDINALITY t (tenant, place) GROUP BY t.tenant ORDER BY min(t.place);
END
$$;
COMMENT ON FUNCTION comind.due_tenants IS 'The tenants with work that this worker can do, longest waiting first, up to `limit` for each job. None on a read-only connection. `worker` is `{jobs, embedder, other_embedder, cold_after_days, trace_retention_days, daily_tokens, lease_seconds, now}`.';

CREATE FUNCTION comind_private.is_stalled(j comind_private.jobs) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce((j).stalls >= 3, false);

CREATE FUNCTION comind_private.is_degraded(p_tenant text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM jobs j WHERE j.tenant = p_tenant AND is_stalled(ROW(j.*)));
END
$$;

-- Lets the doctor find a degraded tenant without reading its jobs. Call it under `jobs_lock`.
CREATE FUNCTION comind_private.mark_health(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM schedule s WHERE s.tenant = p_tenant AND s.need = 'degraded';
    IF is_degraded(p_tenant) THEN
        INSERT INTO schedule (tenant, need, due_at) VALUES (p_tenant, 'degraded', 'infinity');
    END IF;
END
$$;

-- One at a time may change a tenant's jobs, remediations or allowance.
CREATE FUNCTION comind_private.jobs_lock(p_tenant text) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN hashtextextended('comind jobs ' || p_tenant COLLATE "C", 0);

-- The job has made progress, or has no work left. What was set aside on the way is for the owner to look at.
CREATE FUNCTION comind_private.recover(j comind_private.jobs) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_has_set_aside boolean := EXISTS (SELECT FROM episodes e WHERE e.tenant = j.tenant AND e.job = j.job AND e.is_set_aside);
BEGIN
    UPDATE jobs s SET stalls = 0, not_before = NULL, last_error = NULL WHERE s.tenant = j.tenant AND s.job = j.job;
    IF is_stalled(j) THEN
        UPDATE remediations r
        SET status = CASE WHEN v_has_set_aside THEN 'needs_owner' ELSE 'repaired' END, closed_at = CASE WHEN NOT v_has_set_aside THEN v_now END
        WHERE r.tenant = j.tenant AND r.job = j.job AND r.closed_at IS NULL;
        PERFORM audit(j.tenant, 'recover', NULL, jsonb_build_object('job', j.job));
    END IF;
END
$$;

-- Returns the remediation, if this is the stall that degrades the tenant.
CREATE FUNCTION comind_private.stall(j comind_private.jobs, p_now timestamptz) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    c_most_repairs constant integer := 3;
    v_was_stalled boolean := is_stalled(j);
    v remediations := (j.tenant, ordered_id(clock_timestamp()), j.job, 'open', j.last_error, '{}', clock_timestamp(), NULL);
BEGIN
    j.stalls := j.stalls + 1;
    j.not_before := p_now + CASE
        WHEN is_stalled(j) THEN least(2 ^ least(j.stalls - 3, 6), 60) * interval '1 minute'
        WHEN j.last_outcome = 'crashed' THEN '0' ELSE 5 ^ j.stalls * interval '1 second' END;
    UPDATE jobs s SET stalls = j.stalls, not_before = j.not_before WHERE s.tenant = j.tenant AND s.job = j.job;
    IF NOT is_stalled(j) THEN
        RETURN NULL;
    END IF;
    INSERT INTO remediations AS r VALUES (v.*)
    ON CONFLICT (tenant, job) WHERE closed_at IS NULL DO UPDATE
    SET error = excluded.error, status = CASE WHEN cardinality(r.repairs) >= c_most_repairs THEN 'needs_owner' ELSE r.status END
    RETURNING * INTO v;
    IF v_was_stalled THEN
        RETURN NULL;
    END IF;
    PERFORM audit(j.tenant, 'degrade', v.id, jsonb_build_object('job', j.job, 'error', v.error));
    RETURN to_jsonb(v);
END
$$;

-- What a probe of a stalled job tries first. Only progress in the run that follows, or no work left, counts as a cure.
CREATE FUNCTION comind_private.repair(j comind_private.jobs) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_failures_to_blame constant integer := 2;
    v remediations := (SELECT r FROM remediations r WHERE r.tenant = j.tenant AND r.job = j.job AND r.closed_at IS NULL);
    v_repair text := 'retry';
BEGIN
    IF v.repairs <> '{}' THEN
        UPDATE episodes e SET is_set_aside = true
        WHERE e.tenant = j.tenant AND e.id = ANY (ARRAY(
            SELECT s.id FROM episodes s WHERE s.tenant = j.tenant AND s.job = j.job AND NOT s.is_set_aside AND s.failures >= c_failures_to_blame
            FOR NO KEY UPDATE SKIP LOCKED));
        v_repair := CASE WHEN FOUND THEN 'set_aside' WHEN j.job NOT IN ('summarise', 'distil', 'seal') THEN 'one_at_a_time' ELSE v_repair END;
    END IF;
    IF v.status = 'open' THEN
        UPDATE remediations r SET repairs = r.repairs || v_repair WHERE r.tenant = v.tenant AND r.id = v.id;
        PERFORM audit(j.tenant, 'repair', v.id, jsonb_build_object('job', j.job, 'repair', v_repair));
    END IF;
    RETURN v_repair;
END
$$;

CREATE FUNCTION comind.resume(tenant text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_now timestamptz := clock_timestamp();
    v_has_jobs boolean;
    v_had_remediation boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(jobs_lock(tenant));
    UPDATE jobs j SET stalls = 0, not_before = NULL WHERE j.tenant = resume.tenant;
    v_has_jobs := FOUND;
    UPDATE episodes e SET is_set_aside = false, tries = 0, failures = 0 WHERE e.tenant = resume.tenant AND e.tries > 0;
    UPDATE remediations r SET status = 'resumed', closed_at = v_now WHERE r.tenant = resume.tenant AND r.closed_at IS NULL;
    v_had_remediation := FOUND;
    PERFORM mark_health(tenant), audit(tenant, 'resume', NULL) WHERE v_has_jobs;
    PERFORM leave_tenant(v_outer);
    RETURN v_had_remediation;
END
$$;
COMMENT ON FUNCTION comind.resume IS 'Ends degraded mode, closes the tenant''s remediations, and puts back in line what was set aside. False if it had no open remediation.';

CREATE FUNCTION comind.set_spend_cap(tenant text, daily_tokens integer DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM refuse(range_problem('daily_tokens', coalesce(daily_tokens, 0), 0, 2147483647)), pg_advisory_xact_lock(jobs_lock(tenant));
    INSERT INTO allowances VALUES (tenant, daily_tokens) ON CONFLICT ON CONSTRAINT allowances_pkey DO UPDATE SET daily_tokens = excluded.daily_tokens;
    UPDATE jobs j SET not_before = NULL WHERE j.tenant = set_spend_cap.tenant AND j.last_outcome = 'capped';
    PERFORM audit(tenant, 'set_spend_cap', NULL, jsonb_build_object('daily_tokens', daily_tokens)), leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.set_spend_cap IS 'The most tokens that background jobs may spend on the tenant in a UTC day. With none, each worker''s setting holds.';

CREATE TYPE comind.tenant_status AS (
    memories bigint,
    unembedded bigint,
    unsealed bigint,
    unconsolidated bigint,
    to_summarise bigint,
    to_distil bigint,
    to_derive_again bigint,
    set_aside bigint,
    language text,
    model text,
    dimensions integer,
    is_degraded boolean,
    tokens_today bigint,
    spend_cap integer,
    jobs jsonb,
    remediations jsonb
);
COMMENT ON TYPE comind.tenant_status IS 'A tenant''s size and settings, what waits to be done, and the state of its background jobs, with the latest remediations.';

CREATE FUNCTION comind.status(tenant text) RETURNS SETOF comind.tenant_status
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    RETURN QUERY
    SELECT c.memories,
        (SELECT count(*) FROM unembedded u WHERE u.tenant = status.tenant),
        (SELECT count(*) FROM audit_unsealed u WHERE u.tenant = status.tenant),
        (SELECT count(*) FROM unconsolidated u WHERE u.tenant = status.tenant),
        e.to_summarise, e.to_distil,
        (SELECT count(DISTINCT r.erased_id) FROM rederivations r WHERE r.tenant = status.tenant),
        e.set_aside, s.language, s.model COLLATE "default", s.dimensions, is_degraded(status.tenant),
        CASE WHEN a.day >= utc_day(statement_timestamp()) THEN a.spent ELSE 0 END, a.daily_tokens,
        to_jsonb(ARRAY(
            SELECT to_jsonb(j) - '{tenant,token,lease_until,episode_id,reserved_tokens}'::text[]
                || jsonb_build_object('is_running', coalesce(j.lease_until > statement_timestamp(), false))
            FROM jobs j WHERE j.tenant = status.tenant ORDER BY j.job)),
        to_jsonb(ARRAY(SELECT r FROM remediations r WHERE r.tenant = status.tenant ORDER BY r.closed_at DESC, r.id LIMIT 20))
    FROM corpus_size(status.tenant) c CROSS JOIN settings_of(status.tenant) s
    CROSS JOIN (
        SELECT count(*) FILTER (WHERE e.job = 'summarise' AND NOT e.is_set_aside) AS to_summarise,
            count(*) FILTER (WHERE e.job = 'distil' AND NOT e.is_set_aside) AS to_distil, count(*) FILTER (WHERE e.is_set_aside) AS set_aside
        FROM episodes e WHERE e.tenant = status.tenant) e
    LEFT JOIN allowances a ON a.tenant = status.tenant;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.status IS 'How much a tenant holds, what waits to be done, and how its background jobs fare.';

CREATE FUNCTION comind_private.utc_day(p_time timestamptz) RETURNS date
LANGUAGE sql IMMUTABLE
RETURN (p_time AT TIME ZONE 'UTC')::date;

-- Charged beforehand, so that a job which crashes has paid too.
CREATE FUNCTION comind_private.reserve_tokens(p_tenant text, w comind_private.worker) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_most_for_a_run constant integer := 30000;
    v allowances := coalesce((SELECT ROW(a.*)::allowances FROM allowances a WHERE a.tenant = p_tenant), (p_tenant, NULL, NULL, 0)::allowances);
    v_tokens integer;
BEGIN
    IF (v.day >= utc_day(w.now)) IS NOT TRUE THEN
        v.day := utc_day(w.now);
        v.spent := 0;
    END IF;
    v_tokens := greatest(least(coalesce(v.daily_tokens, w.daily_tokens) - v.spent, c_most_for_a_run), 0);
    v.spent := v.spent + v_tokens;
    INSERT INTO allowances SELECT v.* ON CONFLICT ON CONSTRAINT allowances_pkey DO UPDATE SET day = excluded.day, spent = excluded.spent;
    RETURN v_tokens;
END
$$;

-- The outcomes: done or more (progress); failed, unavailable or crashed (a stall); waiting, capped or released (neither).
CREATE FUNCTION comind_private.end_cycle(j comind_private.jobs, p_outcome text, p_error text, p_tokens integer, p_now timestamptz)
RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_not_before timestamptz := CASE p_outcome
        WHEN 'waiting' THEN p_now + interval '5 seconds' WHEN 'capped' THEN (utc_day(p_now) + 1)::timestamp AT TIME ZONE 'UTC' END;
BEGIN
    UPDATE allowances a SET spent = greatest(a.spent - j.reserved_tokens + p_tokens, 0)
    WHERE a.tenant = j.tenant AND j.reserved_tokens <> p_tokens;
    UPDATE episodes e SET tries = e.tries + 1, failures = e.failures + (p_outcome <> 'unavailable')::integer
    WHERE e.tenant = j.tenant AND p_outcome IN ('failed', 'unavailable', 'crashed') AND e.id = (
        SELECT s.id FROM episodes s WHERE s.tenant = j.tenant AND s.id = j.episode_id FOR NO KEY UPDATE SKIP LOCKED);
    UPDATE jobs s
    SET token = NULL, lease_until = NULL, episode_id = NULL, reserved_tokens = 0, not_before = v_not_before,
        last_outcome = p_outcome, last_error = coalesce(p_error, s.last_error)
    WHERE s.tenant = j.tenant AND s.job = j.job RETURNING * INTO j;
    IF p_outcome IN ('failed', 'unavailable', 'crashed') THEN
        RETURN stall(j, p_now);
    ELSIF p_outcome IN ('done', 'more') AND j.stalls > 0 THEN
        PERFORM recover(j);
    END IF;
    RETURN NULL;
END
$$;

-- When to look again at a job that cannot start now, whatever its work: never, if degraded mode suspends it.
CREATE FUNCTION comind_private.held_until(p_tenant text, p_job text, w comind_private.worker) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_spenders constant text[] := '{summarise,distil}';
    j jobs := (SELECT s FROM jobs s WHERE s.tenant = p_tenant AND s.job = p_job);
BEGIN
    RETURN CASE
        WHEN j.lease_until IS NOT NULL THEN j.lease_until
        WHEN p_job <> 'seal' AND NOT is_stalled(j) AND is_degraded(p_tenant) THEN 'infinity'
        WHEN j.not_before > w.now THEN j.not_before
        WHEN p_job = ANY (c_spenders) THEN (SELECT max(s.lease_until) FROM jobs s WHERE s.tenant = p_tenant AND s.job = ANY (c_spenders))
    END;
END
$$;

CREATE FUNCTION comind_private.lease(p_tenant text, p_job text, w comind_private.worker) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
    v_repair text;
BEGIN
    INSERT INTO jobs VALUES (p_tenant, p_job) ON CONFLICT DO NOTHING;
    SELECT * INTO j FROM jobs s WHERE s.tenant = p_tenant AND s.job = p_job;
    v_repair := CASE WHEN is_stalled(j) THEN repair(j) END;
    IF p_job IN ('summarise', 'distil') THEN
        j.episode_id := (
            SELECT e.id FROM episodes e WHERE e.tenant = p_tenant AND e.job = p_job AND NOT e.is_set_aside
            ORDER BY e.is_set_aside, e.tries, e.id LIMIT 1);
        j.reserved_tokens := reserve_tokens(p_tenant, w);
    END IF;
    j.token := gen_random_uuid();
    j.last_run_at := clock_timestamp();
    j.lease_until := j.last_run_at + w.lease_seconds * interval '1 second';
    UPDATE jobs s
    SET token = j.token, lease_until = j.lease_until, last_run_at = j.last_run_at, episode_id = j.episode_id, reserved_tokens = j.reserved_tokens
    WHERE s.tenant = p_tenant AND s.job = p_job;
    RETURN jsonb_build_object(
        'job', p_job, 'token', j.token, 'episode_id', j.episode_id, 'tokens', j.reserved_tokens, 'now', w.now,
        'limit', CASE v_repair WHEN 'one_at_a_time' THEN 1 END);
END
$$;

CREATE FUNCTION comind.claim_job(tenant text, worker jsonb, OUT claim jsonb, OUT degraded jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    w worker := read_worker(worker);
    v_work work[];
    v_job jobs;
    v_chosen text;
BEGIN
    degraded := '[]';
    IF pg_try_advisory_xact_lock(jobs_lock(tenant)) THEN
        -- First, so that the survey sees every change whose wake-up it removes.
        DELETE FROM schedule s WHERE s.tenant = v_tenant;
        FOR v_job IN SELECT * FROM jobs j WHERE j.tenant = v_tenant AND j.lease_until < clock_timestamp() LOOP
            degraded := degraded || coalesce(end_cycle(v_job, 'crashed', 'its worker died or hung', v_job.reserved_tokens, w.now), '[]');
        END LOOP;
        v_work := work_of(tenant);
        PERFORM recover(ROW(j.*)) FROM jobs j
        WHERE j.tenant = v_tenant AND j.stalls > 0 AND j.token IS NULL
            AND NOT EXISTS (SELECT FROM unnest(v_work) k WHERE k.job = j.job AND k.due_at <= w.now);

        SELECT k.job INTO v_chosen
        FROM unnest(v_work) k JOIN horizons(w) h ON h.need = k.need AND k.due_at <= h.horizon
        LEFT JOIN jobs j ON j.tenant = v_tenant AND j.job = k.job
        WHERE held_until(v_tenant, k.job, w) IS NULL
        ORDER BY j.last_run_at NULLS FIRST, k.job LIMIT 1;
        claim := CASE WHEN v_chosen IS NOT NULL THEN lease(tenant, v_chosen, w) END;

        INSERT INTO schedule (tenant, need, due_at)
        SELECT DISTINCT v_tenant, CASE WHEN held IS NULL THEN k.need ELSE 'survey' END, coalesce(held, k.due_at)
        FROM unnest(v_work) k, held_until(v_tenant, k.job, w) held WHERE held IS DISTINCT FROM 'infinity'
        UNION SELECT v_tenant, 'survey', j.lease_until FROM jobs j WHERE j.tenant = v_tenant AND j.lease_until IS NOT NULL;
        PERFORM mark_health(tenant);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.claim_job IS 'Surveys a tenant, rewrites its schedule, and leases the job that has waited longest among those that the worker can do. A lease that has run out counts as a crash; `degraded` lists the remediations that this filed.';

CREATE FUNCTION comind.renew_job(tenant text, token uuid, lease_seconds float8 DEFAULT 30) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_until timestamptz := clock_timestamp() + lease_seconds * interval '1 second';
BEGIN
    PERFORM pg_advisory_xact_lock(jobs_lock(tenant));
    UPDATE jobs j SET lease_until = v_until WHERE j.tenant = renew_job.tenant AND j.token = renew_job.token;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.renew_job IS 'Extends a job''s lease.';

CREATE FUNCTION comind.finish_job(
    tenant text, token uuid, outcome text, error text DEFAULT NULL, tokens integer DEFAULT 0, now timestamptz DEFAULT NULL
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_job jobs;
    v_remediation jsonb;
BEGIN
    PERFORM refuse(choice_problem('outcome', outcome, '{done,more,failed,unavailable,waiting,capped,released}'));
    PERFORM pg_advisory_xact_lock(jobs_lock(tenant));
    SELECT * INTO v_job FROM jobs j WHERE j.tenant = finish_job.tenant AND j.token = finish_job.token;
    IF FOUND THEN
        v_remediation := end_cycle(v_job, outcome, error, tokens, coalesce(now, statement_timestamp()));
        PERFORM mark_health(tenant) WHERE v_job.stalls > 0;
    END IF;
    PERFORM wake(tenant), leave_tenant(v_outer);
    RETURN v_remediation;
END
$$;
COMMENT ON FUNCTION comind.finish_job IS 'Ends a lease with its outcome and the tokens spent. Returns the remediation if this has put the tenant in degraded mode.';

-- PostgreSQL ends a deadlock by failing whoever has waited `deadlock_timeout`, and that may be a user's transaction.
-- So a job that holds anything waits only briefly, and only early in its run: it is gone before a user who waits for it is examined.
CREATE FUNCTION comind_private.deadlock_timeout() RETURNS interval
LANGUAGE sql STABLE
RETURN current_setting('deadlock_timeout')::interval;

-- The caller must have `SET lock_timeout`, which bounds the wait for the tenant and undoes this setting on return.
CREATE FUNCTION comind_private.begin_job(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_tenant(p_tenant);
    PERFORM set_config('lock_timeout', ceil(date_part('epoch', deadlock_timeout() / 10) * 1000)::text, true);
END
$$;

CREATE FUNCTION comind_private.give_way_if_late() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF clock_timestamp() > statement_timestamp() + deadlock_timeout() / 2 THEN
        RAISE lock_not_available USING MESSAGE = 'the job gives way to a transaction that holds what it needs';
    END IF;
END
$$;

-- Before any row, as every writer does.
CREATE FUNCTION comind_private.lock_contexts_for_job(p_tenant text, p_contexts text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_context text;
BEGIN
    FOR v_context IN SELECT DISTINCT unnest(p_contexts) COLLATE "C" ORDER BY 1 LOOP
        IF NOT pg_try_advisory_xact_lock(context_lock(p_tenant, v_context)) THEN
            PERFORM give_way_if_late();
            PERFORM lock_context(p_tenant, v_context);
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION comind_private.locked_for_job(p_tenant text, p_id uuid) RETURNS comind_private.memories
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM memories m WHERE m.tenant = p_tenant AND m.id = p_id FOR NO KEY UPDATE SKIP LOCKED;
    IF FOUND THEN
        RETURN memory_by_id(p_tenant, p_id);
    END IF;
    PERFORM give_way_if_late();
    RETURN locked_memory(p_tenant, p_id);
END
$$;

CREATE FUNCTION comind.finish_embedding(tenant text, ids uuid[], model text, vectors jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
BEGIN
    PERFORM begin_job(tenant);
    PERFORM comind.store_vectors(tenant, ids, model, vectors), leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.finish_embedding IS '`store_vectors` for a background job, which gives way to other transactions.';

-- What English wording alone shows of two conclusions. Where it leaves a doubt, they are neither the same nor opposed.

-- In lower case, with denials spelt out and numbers in digits.
CREATE FUNCTION comind_private.plain_wording(p_content text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_rewordings constant text[][] := ARRAY[
        ['\mcan(not|''t)\M', 'can not'], ['\mwon''t\M', 'will not'], ['n''t\M', ' not'],
        ['\mno longer\M', 'no-longer'], ['\mhas\M', 'have'], ['(?<=\d),(?=\d{3}\M)', ''],
        -- Where "a" is more than filler: a few friends, has a daughter, plan a.
        ['\ma (few|little)\M', 'a-\1'], ['\m(have|had|owns?) an? ', '\1 a-single '], [' a(?=[.,;:!]|$)', ' letter-a']];
    c_numbers constant jsonb := '{
        "zero": 0, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10,
        "eleven": 11, "twelve": 12, "thirteen": 13, "fourteen": 14, "fifteen": 15, "sixteen": 16, "seventeen": 17, "eighteen": 18,
        "nineteen": 19, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}';
    v_text text COLLATE "C" := translate(fold(p_content), '’', '''');
    v_rewording text[];
BEGIN
    FOREACH v_rewording SLICE 1 IN ARRAY c_rewordings LOOP
        v_text := regexp_replace(v_text, v_rewording[1], v_rewording[2], 'g');
    END LOOP;
    RETURN (
        SELECT string_agg(coalesce(c_numbers ->> word, word), ' ' ORDER BY place)
        FROM regexp_split_to_table(v_text, '[.,;:!"]*(\s+|$)') WITH ORDINALITY w (word, place)
        WHERE word <> ALL ('{"",an,the,do,does,that,really,very,just,also,still,currently,now}')
            AND (word <> 'a' OR p_content COLLATE "C" ~ '. A\M'));
END
$$;

-- Its stem, unless that cuts more than an ending of grammar: a university is no universe. A past tense keeps its mark.
CREATE FUNCTION comind_private.uninflected(p_word text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_word COLLATE "C" !~ '^[a-z]+$' THEN p_word WHEN length(bare) > length(stem) THEN bare ELSE stem END
        || CASE WHEN p_word COLLATE "C" ~ '...ed$' THEN '-ed' ELSE '' END
    FROM coalesce((ts_lexize('english_stem', p_word))[1], p_word) stem,
        regexp_replace(regexp_replace(p_word COLLATE "C", '(.)\1(ing|ed)$', '\1'), '(ie[sd]|ing|e[sd]|[sey])$', '') bare
$$;

-- A conclusion's words in order, without those that never change what it says.
CREATE FUNCTION comind_private.gist(p_content text) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT uninflected(word) FROM string_to_table(plain_wording(p_content), ' ') WITH ORDINALITY w (word, place)
        WHERE word <> ALL ('{is,are,am}') ORDER BY place)
$$;

-- The numbers that are said to be something's value now. One that follows a noun only names a thing: port 80, iPhone 12.
CREATE FUNCTION comind_private.stated_values(p_content text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT found[1] FROM regexp_matches(plain_wording(p_content) COLLATE "C",
            ' (?:(?:is|are|am)(?: [a-z]+ed)?|have|(?:cost|weigh|measure|total|equal|hold|earn|pay|owe|own|take|last'
            '|start|begin|end|open|close|expire|leave|arrive)s?)'
            '(?: (?:at|on|by|in|for|to|due|about|around|only|january|february|march|april|may|june|july|august|september'
            '|october|november|december))* ([^ a-z0-9]{0,3}\d\S*)', 'g') found)
$$;

-- Whether both are numbers in one unit and form, and differ: 5k may be 5000, and 9.00 is 9.
CREATE FUNCTION comind_private.are_other_amounts(p_one text, p_other text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT count(DISTINCT regexp_replace(amount, '\d[\d.,:]*(st|nd|rd|th)?', '#', 'g')) = 1
        AND count(DISTINCT regexp_replace(amount, '^0+(?=\d)|[.:]0+$|(?<=\d)(st|nd|rd|th)$', '', 'g')) = 2
    FROM unnest(ARRAY[p_one, p_other] COLLATE "C") amount
$$;

CREATE FUNCTION comind_private.contradiction(p_one text, p_one_gist text[], p_other text, p_other_gist text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_denial constant text := ' (not|never|no-longer)(?= |$)';
    -- What a subject has only one of at a time.
    c_single constant text := '^(.+ (live in|work at|work for|base[^ ]* in|born in|marri[^ ]* to)) .';
    v_one text COLLATE "C" := array_to_string(p_one_gist, ' ');
    v_other text COLLATE "C" := array_to_string(p_other_gist, ' ');
    v_differences text[] := ARRAY(SELECT ARRAY[w.one, w.other] FROM unnest(p_one_gist, p_other_gist) w (one, other) WHERE w.one IS DISTINCT FROM w.other);
BEGIN
    IF regexp_replace(' ' || v_one, c_denial, '', 'g') = regexp_replace(' ' || v_other, c_denial, '', 'g') THEN
        RETURN CASE WHEN (' ' || v_one ~ c_denial) <> (' ' || v_other ~ c_denial) THEN 'one denies what the other affirms' END;
    ELSIF ' ' || v_one ~ c_denial THEN
        RETURN NULL;
    END IF;
    RETURN CASE
        -- One difference only: "room 1 has 4 chairs" says nothing against "room 2 has 6 chairs".
        WHEN array_length(v_differences, 1) = 1 AND are_other_amounts(v_differences[1][1], v_differences[1][2])
            AND v_differences[1][1] = ANY (stated_values(p_one)) AND v_differences[1][2] = ANY (stated_values(p_other))
            THEN 'they give different numbers'
        WHEN substring(v_one FROM c_single) = substring(v_other FROM c_single) AND NOT (p_one_gist @> p_other_gist OR p_one_gist <@ p_other_gist)
            THEN 'they give different values for one matter'
    END;
END
$$;

CREATE FUNCTION comind_private.is_in_force(m comind_private.memories) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).type NOT IN ('OBSERVATION', 'SUMMARY', 'PROCEDURE') AND (m).valid_until IS NULL AND (m).closed_at IS NULL
    AND (m).scratch IS NULL AND NOT (m).stale;

-- The conclusions of its own context and type that share most with it.
CREATE FUNCTION comind_private.akin(p_new comind_private.memories, w comind_private.weights) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most constant integer := 60;
    v_scope scope := scope_of(p_new.tenant, ARRAY[p_new.context], NULL, '{}', NULL, statement_timestamp(), true, w.exact_below::bigint);
BEGIN
    RETURN QUERY
    SELECT m.id
    FROM unnest(by_words(v_scope, weighed_terms(v_scope, p_new.terms, w), c_most, w)) found,
        LATERAL (SELECT * FROM memories m WHERE m.tenant = p_new.tenant AND m.key = found.key AND is_in_force(ROW(m.*)) OFFSET 0) m
    WHERE m.context = p_new.context AND m.type = p_new.type AND m.id <> p_new.id
    ORDER BY m.id;
END
$$;

CREATE FUNCTION comind_private.is_contradicted(m comind_private.memories) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM (
            SELECT e.to_id FROM edges e WHERE e.tenant = m.tenant AND e.from_id = m.id AND e.relation = 'contradicts'
            UNION ALL SELECT e.from_id FROM edges e WHERE e.tenant = m.tenant AND e.to_id = m.id AND e.relation = 'contradicts'
        ) other (id) WHERE (memory_by_id(m.tenant, other.id)).valid_until IS NULL)
$$;

-- Makes canonical what has earned it, and takes back only what it gave. Says whether it promoted.
CREATE FUNCTION comind_private.promote_if(p_memory comind_private.memories, p_has_earned boolean, p_reason text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF p_has_earned AND p_memory.tier = 'warm' THEN
        PERFORM move_tier(p_memory, 'canonical', p_reason);
        UPDATE memories m SET is_promoted = true WHERE m.tenant = p_memory.tenant AND m.id = p_memory.id;
        RETURN true;
    ELSIF NOT p_has_earned AND p_memory.is_promoted THEN
        PERFORM move_tier(p_memory, 'warm', 'no longer ' || p_reason);
    END IF;
    RETURN false;
END
$$;

-- Said on three occasions, by others than the agent, and contradicted by nothing.
CREATE FUNCTION comind_private.review_standing(p_tenant text, p_id uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_occasions constant integer := 3;
    v memories := locked_for_job(p_tenant, p_id);
BEGIN
    RETURN promote_if(v, v.type IN ('FACT', 'DECISION', 'CONSTRAINT') AND is_in_force(v) AND NOT is_contradicted(v) AND c_occasions <= (
        SELECT count(DISTINCT coalesce(s.thread, '') || ' ' || utc_day(s.at))
        FROM edges e, memory_by_id(e.tenant, e.to_id) s
        WHERE e.tenant = p_tenant AND e.from_id = p_id AND e.relation = 'derived_from'
            AND s.type = 'OBSERVATION' AND s.role IS DISTINCT FROM 'assistant'), 'corroborated');
END
$$;

CREATE FUNCTION comind_private.reconcile(
    p_tenant text, p_id uuid, w comind_private.weights, OUT merged integer, OUT contradictions integer, OUT promoted integer
)
LANGUAGE plpgsql AS $$
DECLARE
    v_new memories := locked_for_job(p_tenant, p_id);
    v_gist text[] := gist(v_new.content);
    v_id uuid;
    v_other memories;
    v_other_gist text[];
    v_why text;
BEGIN
    SELECT 0, 0, 0 INTO merged, contradictions, promoted;
    FOR v_id IN SELECT * FROM akin(v_new, w) WHERE is_in_force(v_new) LOOP
        v_other := memory_by_id(p_tenant, v_id);
        v_other_gist := gist(v_other.content);
        IF v_other_gist = v_gist THEN
            v_other := locked_for_job(p_tenant, v_id);
            IF v_other.id < v_new.id OR v_other.fact_key IS NOT NULL THEN
                IF absorb(v_other, v_new) THEN
                    merged := merged + 1;
                    p_id := v_other.id;
                    EXIT;
                END IF;
            END IF;
            merged := merged + absorb(v_new, v_other)::integer;
            CONTINUE;
        END IF;
        v_why := contradiction(v_new.content, v_gist, v_other.content, v_other_gist);
        IF v_why IS NOT NULL AND NOT is_of_other_speakers(v_new, ARRAY[v_id]) AND NOT EXISTS (
            SELECT FROM edges e WHERE e.tenant = p_tenant AND e.relation = 'contradicts' AND e.from_id IN (v_new.id, v_id) AND e.to_id IN (v_new.id, v_id)
        ) THEN
            PERFORM comind.link(p_tenant, v_new.id, 'contradicts', v_id, rationale => v_why, attribution => 'inferred');
            PERFORM review_standing(p_tenant, v_id);
            contradictions := contradictions + 1;
        END IF;
    END LOOP;
    promoted := review_standing(p_tenant, p_id)::integer;
END
$$;

-- Runs of one thread, or of a context's loose notes. A turn has criticised and will summarise its own messages.
CREATE FUNCTION comind_private.form_episodes(p_tenant text, p_ids uuid[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_most constant integer := 20;
    c_least_to_summarise constant integer := 8;
    v_now timestamptz := clock_timestamp();
    v_formed integer;
BEGIN
    WITH numbered AS (
        SELECT m.id, m.context, m.thread, m.at,
            (row_number() OVER (PARTITION BY m.context, m.thread ORDER BY m.at, m.id) - 1) / c_most AS part
        FROM memories m
        WHERE m.tenant = p_tenant AND m.id = ANY (p_ids) AND m.type = 'OBSERVATION' AND m.role IS DISTINCT FROM 'tool'
            AND NOT EXISTS (
                SELECT FROM turn_memories h JOIN turns t ON t.tenant = h.tenant AND t.id = h.turn_id
                WHERE h.tenant = p_tenant AND h.memory_id = m.id AND m.id IN (t.input_id, t.response_id) OFFSET 0)
    ),
    grouped AS (
        SELECT array_agg(n.id ORDER BY n.at, n.id) AS ids, n.thread IS NOT NULL AND count(*) >= c_least_to_summarise AS is_long
        FROM numbered n GROUP BY n.context, n.thread, n.part
    ),
    formed AS MATERIALIZED (
        SELECT ordered_id(v_now, row_number() OVER (ORDER BY g.ids[1])) AS id, job, g.ids
        FROM grouped g, unnest('{summarise,distil}'::text[]) job WHERE job = 'distil' OR g.is_long
    )
    INSERT INTO episodes (tenant, id, job, memory_ids) SELECT p_tenant, f.id, f.job, f.ids FROM formed f;
    GET DIAGNOSTICS v_formed = ROW_COUNT;
    RETURN v_formed;
END
$$;

CREATE FUNCTION comind.consolidate(
    tenant text, "limit" integer DEFAULT 200,
    OUT memories integer, OUT merged bigint, OUT contradictions bigint, OUT promoted bigint, OUT episodes integer
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    w weights := profile_weights(tenant, 'default');
    v_ids uuid[];
BEGIN
    PERFORM begin_job(tenant);
    v_ids := ARRAY(SELECT u.memory_id FROM unconsolidated u WHERE u.tenant = consolidate.tenant ORDER BY u.memory_id LIMIT "limit");
    -- Contexts before the line: `conclude` holds its context while it puts a conclusion back in line.
    PERFORM lock_contexts_for_job(tenant, ARRAY(
        SELECT m.context FROM comind_private.memories m WHERE m.tenant = consolidate.tenant AND m.id = ANY (v_ids) AND m.type <> 'OBSERVATION'));
    v_ids := ARRAY(
        SELECT u.memory_id FROM unconsolidated u WHERE u.tenant = consolidate.tenant AND u.memory_id = ANY (v_ids) FOR UPDATE SKIP LOCKED);
    DELETE FROM unconsolidated u WHERE u.tenant = consolidate.tenant AND u.memory_id = ANY (v_ids);
    memories := cardinality(v_ids);
    SELECT coalesce(sum(r.merged), 0), coalesce(sum(r.contradictions), 0), coalesce(sum(r.promoted), 0) INTO merged, contradictions, promoted
    FROM (
        SELECT m.id FROM comind_private.memories m
        WHERE m.tenant = consolidate.tenant AND m.id = ANY (v_ids) AND is_in_force(ROW(m.*)) ORDER BY m.context, m.id OFFSET 0
    ) m, reconcile(consolidate.tenant, m.id, w) r;
    episodes := form_episodes(tenant, v_ids);
    IF memories > 0 THEN
        PERFORM audit(tenant, 'consolidate', NULL, jsonb_build_object(
            'memories', memories, 'merged', merged, 'contradictions', contradictions, 'promoted', promoted, 'episodes', episodes));
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.consolidate IS 'Takes the oldest new memories: merges repeated conclusions, flags contradictions, promotes what is corroborated, and queues observations to be summarised and distilled.';

CREATE FUNCTION comind.episode(tenant text, id uuid) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    c_most_known constant integer := 12;
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v episodes := (SELECT e FROM episodes e WHERE e.tenant = v_tenant AND e.id = episode.id);
    v_sources memories[] := ARRAY(
        SELECT ROW(m.*)::memories FROM memories m
        WHERE m.tenant = v_tenant AND m.id = ANY (v.memory_ids) AND m.valid_until IS NULL
            -- A forgotten conclusion bars its sources, and one summary of a message is enough.
            AND barred_by(v_tenant, CASE v.job WHEN 'summarise' THEN 'SUMMARY' END, m.id, m.context) IS NULL
            AND (v.job <> 'summarise' OR NOT EXISTS (
                SELECT FROM edges e WHERE e.tenant = v_tenant AND e.to_id = m.id AND e.relation = 'derived_from'
                    AND (memory_by_id(v_tenant, e.from_id)).type = 'SUMMARY'))
        ORDER BY m.at, m.id);
    v_context text := (SELECT coalesce(max(s.context), '') FROM unnest(v_sources) s);
    v_terms integer[] := ARRAY(SELECT DISTINCT unnest(s.terms) FROM unnest(v_sources) s);
    v_episode jsonb;
BEGIN
    v_episode := jsonb_build_object(
        'context', v_context, 'notes', ARRAY(SELECT note(s) FROM unnest(v_sources) s),
        'goals', ARRAY(SELECT to_jsonb(g) FROM comind.goals(v_tenant, v_context, 'active') g WHERE g.steering),
        -- So that a new value can reuse the key of the old one.
        'known', ARRAY(
            SELECT note(ROW(m.*)) FROM memories m
            WHERE v.job = 'distil' AND m.tenant = v_tenant AND m.context = v_context AND m.fact_key IS NOT NULL AND m.valid_until IS NULL
                AND m.scratch IS NULL AND m.terms && v_terms AND m.type <> 'PROCEDURE' AND m.id <> ALL (v.memory_ids)
            ORDER BY (SELECT count(*) FROM unnest(m.terms) term WHERE term = ANY (v_terms)) DESC, m.at DESC LIMIT c_most_known));
    PERFORM leave_tenant(v_outer);
    RETURN v_episode;
END
$$;
COMMENT ON FUNCTION comind.episode IS 'An episode is a run of memories that a job summarises or distils together. This gives those of a claimed one that are still there, with the goals and keyed conclusions of their context.';

CREATE FUNCTION comind.finish_episode(tenant text, id uuid, shown uuid[], artifacts jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_job text;
    v_is_whole boolean;
    v_place turns;
    v_kept jsonb := '[]';
    v_artifact jsonb;
BEGIN
    PERFORM begin_job(tenant);
    v_place.tenant := tenant;
    v_place.context := (SELECT max(m.context) FROM memories m WHERE m.tenant = v_place.tenant AND m.id = ANY (shown));
    PERFORM lock_contexts_for_job(tenant, ARRAY[v_place.context]) WHERE v_place.context IS NOT NULL AND artifacts <> '[]';
    -- What the model wrote may repeat a memory that was erased while it worked. The episode then stays in line.
    v_is_whole := NOT any_erased(tenant, shown);
    DELETE FROM episodes e WHERE e.tenant = finish_episode.tenant AND e.id = finish_episode.id AND v_is_whole
    RETURNING e.job INTO v_job;
    IF FOUND THEN
        FOR v_artifact IN SELECT jsonb_array_elements(artifacts) LOOP
            v_kept := v_kept || keep_artifact(v_place, v_artifact, NULL, NULL);
        END LOOP;
        DELETE FROM rederivations r WHERE r.tenant = v_place.tenant AND r.erased_id = finish_episode.id;
        PERFORM audit(tenant, v_job, id, jsonb_build_object(
            'proposed', jsonb_array_length(v_kept), 'kept', jsonb_path_query_array(v_kept, '$[*].id ? (@ != null)')));
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN v_kept;
END
$$;
COMMENT ON FUNCTION comind.finish_episode IS 'Stores what was drawn from an episode and takes it out of line, once. Returns each artifact with its id or its rejection.';

CREATE FUNCTION comind_private.request_in_brief(m comind_private.memories) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN format('For a request like %s', to_json(left(regexp_replace((m).content, '\s+', ' ', 'g'), 200)));

-- One memory serves the requests that resemble its first, and a sequence has a few such memories at most.
CREATE FUNCTION comind_private.learn_sequence(p_input comind_private.memories, p_operations text[]) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    c_most_wordings constant integer := 5;
    c_least_resemblance constant float8 := 0.5;
    c_turns_to_promote constant integer := 3;
    c_most_sources constant integer := 20;
    v_key text := 'procedure/' || digest(VARIADIC p_operations) || '/';
    v_keys text[] := ARRAY(SELECT v_key || wording FROM generate_series(1, c_most_wordings) wording);
    v_known memories[] := ARRAY(
        SELECT ROW(m.*)::memories FROM memories m
        WHERE m.tenant = p_input.tenant AND m.context = p_input.context AND m.fact_key = ANY (v_keys) AND m.valid_until IS NULL);
    v memories := (
        SELECT k FROM unnest(v_known) k,
            LATERAL (SELECT count(*)::float8 / greatest(cardinality(p_input.terms), 1) AS share FROM unnest(p_input.terms) t WHERE t = ANY (k.terms)) r
        WHERE r.share >= c_least_resemblance OR cardinality(v_known) = c_most_wordings ORDER BY r.share DESC LIMIT 1);
    v_turns bigint := (SELECT count(*) FROM edges e WHERE e.tenant = v.tenant AND e.from_id = v.id AND e.relation = 'derived_from');
    v_kept comind.remembered;
BEGIN
    PERFORM locked_for_job(v.tenant, v.id) WHERE v.id IS NOT NULL;
    IF v_turns < c_most_sources THEN
        SELECT * INTO v_kept FROM comind.conclude(
            p_input.tenant, 'PROCEDURE',
            coalesce(v.content, format('%s, this worked: %s.', request_in_brief(p_input), array_to_string(p_operations, ', then '))),
            ARRAY[p_input.id], at => greatest(v.at, p_input.at), skip_erased => true, metadata => jsonb_build_object('operations', p_operations),
            key => coalesce(v.fact_key, (SELECT min(k) FROM unnest(v_keys) k WHERE k NOT IN (SELECT n.fact_key FROM unnest(v_known) n))));
        IF v_kept.outcome = 'erased' THEN
            RETURN NULL;
        END IF;
        v_turns := cardinality(v_kept.sources);
    END IF;
    v := locked_memory(p_input.tenant, coalesce(v_kept.id, v.id));
    PERFORM touch(v.tenant, v.id, 'worked again'), promote_if(v, v_turns >= c_turns_to_promote AND is_stable(v), 'stable');
    RETURN v.id;
END
$$;

-- An erasure or archiving may have taken a turn's texts. Its request and the names of its tools are enough.
CREATE FUNCTION comind_private.has_request(t comind_private.turns) RETURNS boolean
LANGUAGE sql STABLE
RETURN NOT (t).is_erased OR NOT any_erased((t).tenant, ARRAY[(t).input_id]);

-- Puts the turns that had these requests back in line.
CREATE FUNCTION comind_private.learn_again(p_tenant text, p_inputs uuid[]) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO unlearnt
    SELECT t.tenant, t.id FROM turn_memories h JOIN turns t ON t.tenant = h.tenant AND t.id = h.turn_id AND t.input_id = h.memory_id
    WHERE h.tenant = p_tenant AND h.memory_id = ANY (p_inputs) AND t.response_id IS NOT NULL AND t.branch_id IS NULL
    ON CONFLICT DO NOTHING
$$;

-- A warning stands from an operation's second failing turn in a row in a context, until it next works there.
CREATE FUNCTION comind_private.learn_failure(p_input comind_private.memories, p_operation text) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    c_turns constant integer := 2;
    c_most_calls constant integer := 200;
    v_key text := 'failing/' || digest(p_operation);
    v_warning uuid := (
        SELECT m.id FROM memories m
        WHERE m.tenant = p_input.tenant AND m.context = p_input.context AND m.fact_key = v_key AND m.valid_until IS NULL);
    v_inputs uuid[];
    v_has_worked boolean;
BEGIN
    SELECT array_agg(latest.input_id), bool_or(latest.has_worked) INTO v_inputs, v_has_worked
    FROM (
        SELECT t.input_id, bool_or(c.status = 'succeeded') AS has_worked
        FROM (
            SELECT c.turn_id, c.status FROM tool_calls c WHERE c.tenant = p_input.tenant AND c.operation = p_operation AND c.attempts > 0
            ORDER BY c.at DESC LIMIT c_most_calls) c
        JOIN turns t ON t.tenant = p_input.tenant AND t.id = c.turn_id AND t.context = p_input.context AND t.branch_id IS NULL AND has_request(ROW(t.*))
        GROUP BY t.id, t.input_id ORDER BY t.id DESC LIMIT c_turns) latest;
    IF v_has_worked AND v_warning IS NOT NULL THEN
        PERFORM set_valid_until(p_input.tenant, v_warning, greatest(clock_timestamp(), (locked_for_job(p_input.tenant, v_warning)).at));
    ELSIF NOT v_has_worked AND v_warning IS NULL AND cardinality(v_inputs) = c_turns AND p_input.id = ANY (v_inputs) THEN
        RETURN (SELECT c.id FROM comind.conclude(
            p_input.tenant, 'PROCEDURE', format('%s, %s has failed repeatedly. Another way may be needed.', request_in_brief(p_input), p_operation),
            v_inputs, key => v_key, at => clock_timestamp(), metadata => jsonb_build_object('failing', p_operation), skip_erased => true) c);
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION comind.learn(tenant text, "limit" integer DEFAULT 50) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET lock_timeout = '2s' AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    v_ids uuid[];
    v_turn turns;
    v_input memories;
    v_operations text[];
    v_learnt uuid[] := '{}';
BEGIN
    PERFORM begin_job(tenant);
    v_ids := ARRAY(SELECT u.turn_id FROM unlearnt u WHERE u.tenant = v_tenant ORDER BY u.turn_id LIMIT "limit");
    PERFORM lock_contexts_for_job(tenant, ARRAY(SELECT t.context FROM turns t WHERE t.tenant = v_tenant AND t.id = ANY (v_ids)));
    v_ids := ARRAY(SELECT u.turn_id FROM unlearnt u WHERE u.tenant = v_tenant AND u.turn_id = ANY (v_ids) FOR UPDATE SKIP LOCKED);
    DELETE FROM unlearnt u WHERE u.tenant = v_tenant AND u.turn_id = ANY (v_ids);
    FOR v_turn IN SELECT * FROM turns t WHERE t.tenant = v_tenant AND t.id = ANY (v_ids) AND has_request(ROW(t.*)) ORDER BY t.context, t.id LOOP
        v_input := memory_by_id(tenant, v_turn.input_id);
        v_operations := ARRAY(
            SELECT c.operation FROM (
                SELECT c.place, c.operation, lag(c.operation) OVER (ORDER BY c.place) AS previous FROM tool_calls c
                WHERE c.tenant = v_tenant AND c.turn_id = v_turn.id AND c.status = 'succeeded') c
            WHERE c.operation IS DISTINCT FROM c.previous ORDER BY c.place);
        IF v_turn.status = 'completed' AND v_operations <> '{}' THEN
            v_learnt := v_learnt || learn_sequence(v_input, v_operations);
        END IF;
        v_learnt := v_learnt || ARRAY(
            SELECT learn_failure(v_input, tried.operation)
            FROM (SELECT DISTINCT c.operation FROM tool_calls c WHERE c.tenant = v_tenant AND c.turn_id = v_turn.id AND c.attempts > 0) tried);
    END LOOP;
    -- However it became canonical, a procedure stays so only while it is stable.
    PERFORM move_tier(locked_for_job(m.tenant, m.id), 'warm', 'no longer stable')
    FROM memories m WHERE m.tenant = v_tenant AND m.tier = 'canonical' AND m.type = 'PROCEDURE' AND NOT is_stable(ROW(m.*)::memories);
    IF v_ids <> '{}' THEN
        PERFORM audit(tenant, 'learn', NULL, jsonb_build_object('turns', cardinality(v_ids), 'procedures', array_remove(v_learnt, NULL)));
    END IF;
    PERFORM leave_tenant(v_outer);
    RETURN cardinality(v_ids);
END
$$;
COMMENT ON FUNCTION comind.learn IS 'Turns the verified tool sequences and repeated failures of finished turns into PROCEDURE memories. Returns how many turns it read.';

-- What a tenant consists of is read from the catalogue, so that a new table or column travels without being listed.

-- In an order in which they can be loaded. The schedule is made again from the others.
CREATE FUNCTION comind_private.transferred_tables() RETURNS text[]
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE tables AS (
        SELECT c.oid, c.relname FROM pg_class c JOIN pg_policy p ON p.polrelid = c.oid AND p.polname = 'one_tenant'
        WHERE c.relnamespace = 'comind_private'::regnamespace AND c.relname NOT IN ('schedule', 'open_imports')
            -- Citus names a shard after its table, with a number.
            AND c.relname !~ '_\d+$'
    ),
    depths (oid, depth) AS (
        SELECT t.oid, (t.relname <> 'memories')::integer FROM tables t
        UNION
        SELECT k.conrelid, d.depth + 1 FROM depths d JOIN pg_constraint k ON k.confrelid = d.oid AND k.conrelid <> d.oid AND NOT k.condeferrable
    )
    SELECT ARRAY(SELECT t.relname::text FROM tables t JOIN depths d USING (oid) GROUP BY t.relname ORDER BY max(d.depth), t.relname)
$$;

CREATE FUNCTION comind_private.transferred_table(p_name text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (p_name = ANY (transferred_tables())) IS NOT TRUE THEN
        PERFORM refuse(format('%L is not one of a tenant''s tables', left(p_name, 63)));
    END IF;
    RETURN format('comind_private.%I', p_name)::regclass;
END
$$;

-- Identity columns draw on sequences that all tenants share, so they stay behind, and the target draws its own.
CREATE FUNCTION comind_private.transferred_columns(p_table regclass) RETURNS SETOF pg_attribute
LANGUAGE sql STABLE AS $$
    SELECT a.* FROM pg_attribute a
    WHERE a.attrelid = p_table AND a.attnum > 0 AND NOT a.attisdropped AND a.attidentity = '' AND a.attgenerated = ''
    ORDER BY a.attnum
$$;

-- The unique key that rows leave by, after the tenant. One with an identity comes first: recall breaks ties by
-- `memories.key`, so the new keys must be drawn in the order of the old.
CREATE FUNCTION comind_private.transfer_order(p_table regclass) RETURNS TABLE (name name, type text, place bigint)
LANGUAGE sql STABLE AS $$
    SELECT a.attname, format_type(a.atttypid, a.atttypmod), k.place
    FROM (
        SELECT c.conkey FROM pg_constraint c WHERE c.conrelid = p_table AND c.contype IN ('p', 'u')
        ORDER BY EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = p_table AND a.attnum = ANY (c.conkey) AND a.attidentity <> '') DESC, c.contype
        LIMIT 1) c,
        unnest(c.conkey) WITH ORDINALITY k (attnum, place) JOIN pg_attribute a ON a.attrelid = p_table AND a.attnum = k.attnum
    WHERE k.place > 1 OR cardinality(c.conkey) = 1
$$;

CREATE FUNCTION comind_private.tables_in_use(p_tenant text) RETURNS text[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    v_table text;
    v_has_rows boolean;
    v_in_use text[] := '{}';
BEGIN
    FOREACH v_table IN ARRAY transferred_tables() LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM comind_private.%I t WHERE t.tenant = $1)', v_table) INTO v_has_rows USING p_tenant;
        IF v_has_rows THEN
            v_in_use := v_in_use || v_table;
        END IF;
    END LOOP;
    RETURN v_in_use;
END
$$;

CREATE FUNCTION comind.export_tables(tenant text) RETURNS text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tables text[] := tables_in_use(tenant);
BEGIN
    PERFORM leave_tenant(v_outer);
    RETURN v_tables;
END
$$;
COMMENT ON FUNCTION comind.export_tables IS 'The tables in which the tenant has rows, in the order in which `import_rows` needs them.';

-- $1 is the tenant, and $2 the key of the last row that has been read. A `memory_key` leaves as that memory's id.
CREATE FUNCTION comind_private.export_query(p_table regclass, p_is_first_page boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(
        'SELECT (SELECT row_to_json(r)::text FROM (SELECT %s) r %s) AS fields, ARRAY[%s] AS key FROM %s t WHERE t.tenant = $1 %s ORDER BY %s',
        c.fields, CASE WHEN c.names_memory THEN 'WHERE r.memory_key IS NOT NULL' END, k.spelled, p_table,
        CASE WHEN NOT p_is_first_page THEN format('AND (%s) > (%s)', k.columns, k.after) END, k.columns)
    FROM (
        SELECT bool_or(a.attname = 'memory_key') AS names_memory, string_agg(CASE a.attname
            WHEN 'memory_key' THEN '(SELECT m.id FROM memories m WHERE m.tenant = $1 AND m.key = t.memory_key) AS memory_key'
            ELSE format('t.%I', a.attname) END, ', ' ORDER BY a.attnum) || ' OFFSET 0' AS fields
        FROM transferred_columns(p_table) a
    ) c, (
        SELECT string_agg(format('t.%I', o.name), ', ' ORDER BY o.place) AS columns,
            string_agg(format('t.%I::text', o.name), ', ' ORDER BY o.place) AS spelled,
            string_agg(format('$2[%s]::%s', greatest(o.place - 1, 1), o.type), ', ' ORDER BY o.place) AS after
        FROM transfer_order(p_table) o
    ) k
$$;

-- The settings make a value's spelling exact, and the same in every session.
CREATE FUNCTION comind.export_rows(tenant text, "table" text, after text[] DEFAULT NULL, OUT rows text[], OUT next text[])
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET enable_sort = off
SET TimeZone = 'UTC' SET DateStyle = 'ISO, YMD' SET IntervalStyle = 'iso_8601' SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
DECLARE
    c_page_bytes constant integer := 250000;
    v_outer text := enter_tenant(tenant);
    v_bytes bigint := 0;
    v_row record;
BEGIN
    IF sees_latest_commits() THEN
        PERFORM refuse('an export needs one snapshot: call this in a transaction with repeatable read isolation');
    END IF;
    rows := '{}';
    FOR v_row IN EXECUTE export_query(transferred_table("table"), after IS NULL) USING tenant, after LOOP
        -- A use can outlast its memory, and then counts for nothing.
        CONTINUE WHEN v_row.fields IS NULL;
        rows := rows || v_row.fields;
        v_bytes := v_bytes + octet_length(v_row.fields);
        IF v_bytes >= c_page_bytes THEN
            next := v_row.key;
            EXIT;
        END IF;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.export_rows IS 'About 250 kB of the tenant''s rows in a table, each as JSON. Pass `next` as `after` until it is null, in one repeatable read transaction.';

-- A row here lets its transaction write straight to a tenant's tables. It refers to a row that cannot exist, so it
-- can never be committed: no other transaction gains that right, and half an import is no import.
CREATE TABLE comind_private.open_imports (
    tenant text COLLATE "C" NOT NULL,
    is_finished boolean NOT NULL DEFAULT false CHECK (NOT is_finished),
    must_finish boolean NOT NULL DEFAULT true CHECK (must_finish),
    -- The schema that the rows come from.
    revision text NOT NULL,
    PRIMARY KEY (tenant, is_finished),
    CONSTRAINT an_import_ends_with_finish_import FOREIGN KEY (tenant, must_finish)
        REFERENCES comind_private.open_imports (tenant, is_finished) DEFERRABLE INITIALLY DEFERRED
);
CALL comind_private.isolate_by_tenant('comind_private.open_imports');

CREATE FUNCTION comind_private.revision_of_import(p_tenant text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_revision text := (SELECT i.revision FROM open_imports i WHERE i.tenant = p_tenant);
BEGIN
    PERFORM refuse(CASE WHEN v_revision IS NULL THEN 'this transaction has not begun an import of this tenant' END);
    RETURN v_revision;
END
$$;

CREATE FUNCTION comind.begin_import(tenant text, revision text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    c_not_empty constant text := 'this tenant is not empty, and an import needs one that has never been written to. '
        'Even one that has been forgotten keeps its audit log';
BEGIN
    PERFORM refuse(CASE
        WHEN (revision ~ '^[0-9]{4}$') IS NOT TRUE THEN 'a revision is four digits'
        WHEN revision COLLATE "C" > comind.schema_version() THEN format(
            'the export is of revision %s, newer than this database''s %s: upgrade comind-pg, and run `comind-pg migrate`',
            revision, comind.schema_version())
        -- An older snapshot would not show a chain that has been written since.
        WHEN NOT sees_latest_commits() THEN 'an import needs read committed isolation'
        -- Before the lock too, so that a mistake holds up none of a live tenant's writers.
        WHEN tables_in_use(tenant) <> '{}' THEN c_not_empty
    END);
    PERFORM lock_tenant(tenant, p_alone => true), pg_advisory_xact_lock(chain_lock(tenant));
    PERFORM refuse(CASE WHEN tables_in_use(tenant) <> '{}' THEN c_not_empty END);
    INSERT INTO open_imports (tenant, revision) VALUES (tenant, revision);
    -- A row may refer to a later one of its own table.
    SET CONSTRAINTS ALL DEFERRED;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.begin_import IS 'Opens an empty tenant to `import_rows`, for this transaction, which then cannot commit without `finish_import`. `revision` is that of the database that exported.';

-- $1 is the tenant, and $2 the rows. A column that they lack takes its default.
CREATE FUNCTION comind_private.import_statement(p_table regclass, p_columns text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(
        'INSERT INTO %s (%s) SELECT %s FROM jsonb_array_elements($2) WITH ORDINALITY e (fields, place), jsonb_to_record(e.fields) r (%s) ORDER BY e.place',
        p_table, string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum),
        string_agg(CASE
            WHEN a.attname = 'tenant' THEN '$1'
            WHEN a.attname = 'memory_key' THEN '(SELECT m.key FROM memories m WHERE m.tenant = $1 AND m.id = r.memory_key)'
            -- Here a null is JSON's, and not SQL's.
            WHEN a.atttypid = 'jsonb'::regtype AND a.attnotnull THEN format('e.fields -> %L', a.attname)
            ELSE format('r.%I', a.attname) END, ', ' ORDER BY a.attnum),
        string_agg(format('%I %s', a.attname, CASE a.attname WHEN 'memory_key' THEN 'uuid' ELSE format_type(a.atttypid, a.atttypmod) END), ', '))
    FROM transferred_columns(p_table) a WHERE a.attname = ANY (p_columns)
$$;

CREATE FUNCTION comind.import_rows(tenant text, "table" text, rows jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_table regclass;
    v_columns text[];
BEGIN
    PERFORM revision_of_import(tenant);
    v_table := transferred_table("table");
    PERFORM refuse(CASE WHEN jsonb_typeof(rows -> 0) IS DISTINCT FROM 'object' THEN 'rows must be an array of one or more objects' END);
    v_columns := ARRAY(SELECT jsonb_object_keys(rows -> 0));
    PERFORM refuse(format('%s has no column %L to import', "table", left(given, 63)))
    FROM unnest(v_columns) given WHERE given NOT IN (SELECT a.attname FROM transferred_columns(v_table) a);
    PERFORM refuse(CASE
        WHEN r.fields -> 'tenant' IS DISTINCT FROM to_jsonb(tenant) THEN format('a row of %s belongs to another tenant', "table")
        WHEN NOT r.fields ?& v_columns OR r.fields - v_columns <> '{}' THEN format('the rows of %s differ in their columns', "table") END)
    FROM jsonb_array_elements(rows) r (fields);
    EXECUTE import_statement(v_table, v_columns) USING tenant, rows;
    PERFORM analyse_young_tables(), leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.import_rows IS 'Loads an array of rows from `export_rows`, between `begin_import` and `finish_import`.';

CREATE FUNCTION comind.finish_import(tenant text, digest text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_revision text := revision_of_import(tenant);
BEGIN
    PERFORM refuse(text_problem('digest', digest, 128));
    DELETE FROM open_imports i WHERE i.tenant = finish_import.tenant;
    SET CONSTRAINTS ALL IMMEDIATE;
    PERFORM audit(tenant, 'import', NULL, jsonb_build_object('revision', v_revision, 'digest', digest)), leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.finish_import IS 'Checks the references among the imported rows, records the import and its file''s digest in the audit log, and lets the transaction commit.';

-- An analyst is any role with a policy of its own on the tables that the views read. The policies are the only
-- record of it, so what is listed is what is in force. Analysts cannot name those tables: they have no USAGE on
-- their schema, and a view that is `security_invoker` needs none.
CREATE VIEW comind_private.analyst_policies AS
SELECT p.polname AS name, p.polrelid::regclass AS relation, p.polroles[1]::regrole AS role,
    substring(pg_get_expr(p.polqual, p.polrelid) FROM '^\(tenant = ANY \((.*)\)\)$') AS tenants_literal
FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid
WHERE c.relnamespace = 'comind_private'::regnamespace AND starts_with(p.polname, 'analyst_');

CREATE FUNCTION comind_private.tenants_of(p_role regrole) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenants text[];
BEGIN
    EXECUTE 'SELECT ' || coalesce((SELECT min(p.tenants_literal) FROM analyst_policies p WHERE p.role = p_role), 'ARRAY[]::text[]')
    INTO v_tenants;
    RETURN v_tenants;
END
$$;

-- The views, and just the columns and functions that they use. Any other view would run with its owner's rights.
CREATE FUNCTION comind_private.analyst_needs() RETURNS TABLE (privilege text, tenant_table regclass)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE views AS (
        SELECT c.oid FROM pg_class c
        WHERE c.relnamespace = 'comind_analytics'::regnamespace AND c.relkind = 'v' AND 'security_invoker=true' = ANY (c.reloptions)
    ),
    used (catalogue, object, attribute) AS (
        SELECT 'pg_rewrite'::regclass::oid, r.oid, 0 FROM pg_rewrite r JOIN views v ON v.oid = r.ev_class
        UNION
        SELECT d.refclassid, d.refobjid, d.refobjsubid FROM used u JOIN pg_depend d ON d.classid = u.catalogue AND d.objid = u.object
        WHERE u.catalogue IN ('pg_rewrite'::regclass, 'pg_proc'::regclass)
    )
    SELECT format('SELECT ON %s', v.oid::regclass), NULL::regclass FROM views v
    UNION ALL
    SELECT format('EXECUTE ON FUNCTION %s', p.oid::regprocedure), NULL
    FROM used u JOIN pg_proc p ON u.catalogue = 'pg_proc'::regclass AND p.oid = u.object
    WHERE p.pronamespace = 'comind_private'::regnamespace AND NOT p.prosecdef
    UNION ALL
    SELECT format('SELECT (%s) ON %s', string_agg(quote_ident(a.attname), ', '), c.oid::regclass), c.oid::regclass
    FROM used u JOIN pg_class c ON u.catalogue = 'pg_class'::regclass AND c.oid = u.object
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = u.attribute
    WHERE c.relrowsecurity GROUP BY c.oid
$$;

-- Replaces all that the role has here. With no tenants it is left with nothing.
CREATE PROCEDURE comind_private.admit(p_role regrole, p_tenants text[])
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    v record;
BEGIN
    FOR v IN SELECT * FROM analyst_policies p WHERE p.role = p_role LOOP
        EXECUTE format('DROP POLICY %I ON %s', v.name, v.relation);
        EXECUTE format('REVOKE ALL ON %s FROM %s', v.relation, p_role);
    END LOOP;
    -- One by one, since Citus does not pass ON ALL to its workers whole.
    FOR v IN
        SELECT 'ROUTINE ' || p.oid::regprocedure AS name FROM pg_proc p, aclexplode(p.proacl) a
        WHERE p.pronamespace = 'comind_private'::regnamespace AND a.grantee = p_role
        UNION
        SELECT c.oid::regclass::text FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.relnamespace = 'comind_analytics'::regnamespace AND a.grantee = p_role
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', v.name, p_role);
    END LOOP;
    EXECUTE format('REVOKE ALL ON SCHEMA comind_analytics FROM %s', p_role);
    IF p_tenants <> '{}' THEN
        EXECUTE format('GRANT USAGE ON SCHEMA comind_analytics TO %s', p_role);
        FOR v IN SELECT * FROM analyst_needs() LOOP
            EXECUTE format('GRANT %s TO %s', v.privilege, p_role);
            CONTINUE WHEN v.tenant_table IS NULL;
            EXECUTE format('CREATE POLICY %I ON %s FOR SELECT TO %s USING (tenant = ANY (%L::text[]))',
                'analyst_' || gen_random_uuid(), v.tenant_table, p_role, p_tenants);
        END LOOP;
    END IF;
END
$$;

-- A change of policy locks its table whole. Giving way soon keeps agents from queueing behind it, or deadlocking with it.
CREATE PROCEDURE comind_private.admit_when_quiet(p_role regrole, p_tenants text[])
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    c_tries constant integer := 40;
BEGIN
    FOR v_try IN 1..c_tries LOOP
        BEGIN
            -- Citus passes on only this form.
            SET LOCAL lock_timeout = '100ms';
            CALL admit(p_role, p_tenants);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.15);
        END;
    END LOOP;
    RAISE EXCEPTION 'nothing was changed, since a long transaction is using the tables: try again once it has ended'
        USING ERRCODE = 'lock_not_available';
END
$$;

-- Checks the arguments of a grant or a revocation, and keeps others waiting until this one commits.
CREATE FUNCTION comind_private.locked_analyst(p_role text, p_tenants text[]) RETURNS regrole
LANGUAGE plpgsql AS $$
DECLARE
    v_role regrole := (SELECT r.oid FROM pg_roles r WHERE r.rolname = p_role);
BEGIN
    PERFORM refuse(format('there is no role %L: make it first, with CREATE ROLE and LOGIN', p_role), 'not found') WHERE v_role IS NULL;
    PERFORM refuse(CASE
        WHEN cardinality(p_tenants) = 0 THEN 'name at least one tenant'
        WHEN NOT sees_latest_commits() THEN 'changing an analyst needs read committed isolation' END);
    PERFORM refuse(text_problem('tenant', t, 512)) FROM unnest(p_tenants) t;
    PERFORM pg_advisory_xact_lock(hashtextextended('comind analysts', 0));
    RETURN v_role;
END
$$;

CREATE FUNCTION comind_private.analyst_problem(p_role regrole) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('%s cannot be held to some tenants, since %s: use a role of its own', p_role, min(why.reason))
    FROM (
        SELECT CASE WHEN r.oid = p_role THEN 'it is privileged' ELSE 'it has the rights of ' || quote_ident(r.rolname) END
        FROM pg_roles r
        WHERE pg_has_role(p_role, r.oid, 'MEMBER') AND (r.rolsuper OR r.rolbypassrls OR r.rolname IN (
            'comind_owner', 'comind_app', 'pg_read_all_data', 'pg_write_all_data', 'pg_read_server_files',
            'pg_write_server_files', 'pg_execute_server_program'))
        UNION ALL
        SELECT 'comind_owner is a member of it' WHERE p_role <> 'comind_owner'::regrole AND pg_has_role('comind_owner', p_role, 'MEMBER')
    ) why (reason)
    HAVING count(*) > 0
$$;

CREATE FUNCTION comind_analytics.grant_analyst(role text, tenants text[]) RETURNS text[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_role regrole := locked_analyst(role, coalesce(tenants, '{}'));
    v_tenants text[] := ARRAY(SELECT DISTINCT t COLLATE "C" FROM unnest(tenants_of(v_role) || tenants) t ORDER BY 1);
BEGIN
    PERFORM refuse(analyst_problem(v_role));
    CALL admit_when_quiet(v_role, v_tenants);
    RETURN v_tenants;
END
$$;
COMMENT ON FUNCTION comind_analytics.grant_analyst IS 'Lets a role read these tenants in the views, beside those that it has. Returns them all.';

CREATE FUNCTION comind_analytics.revoke_analyst(role text, tenants text[] DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_role regrole := locked_analyst(role, tenants);
    v_held text[] := tenants_of(v_role);
    v_tenants text[] := ARRAY(SELECT t FROM unnest(v_held) t WHERE t <> ALL (tenants));
BEGIN
    -- A misspelt name must not pass for a revocation.
    PERFORM refuse(format('%s is not an analyst', v_role), 'not found') WHERE v_held = '{}';
    PERFORM refuse(format('%s has not been granted the tenant %L', v_role, t), 'not found') FROM unnest(tenants) t WHERE t <> ALL (v_held);
    CALL admit_when_quiet(v_role, v_tenants);
    RETURN v_tenants;
END
$$;
COMMENT ON FUNCTION comind_analytics.revoke_analyst IS 'Takes these tenants from an analyst, or with none named all of them. Returns those that are left.';

CREATE FUNCTION comind_analytics.analysts() RETURNS TABLE (role text, tenants text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT r.rolname::text, tenants_of(r.oid) FROM pg_roles r WHERE r.oid IN (SELECT p.role FROM analyst_policies p) ORDER BY r.rolname
$$;
COMMENT ON FUNCTION comind_analytics.analysts IS 'Each analyst role, with its tenants.';

-- Describes a view, each column as 'name: meaning', and opens it to the analysts. Call it again after changing the view.
CREATE PROCEDURE comind_private.publish_view(p_name text, p_meaning text, VARIADIC p_columns text[])
LANGUAGE plpgsql AS $$
DECLARE
    v record;
BEGIN
    EXECUTE format('ALTER VIEW comind_analytics.%1$I SET (security_invoker = true); COMMENT ON VIEW comind_analytics.%1$I IS %2$L', p_name, p_meaning);
    FOR v IN SELECT regexp_match(c, '^(\w+): (.*)$') AS parts FROM unnest('tenant: The tenant. Join on it as well as on ids.'::text || p_columns) c LOOP
        EXECUTE format('COMMENT ON COLUMN comind_analytics.%I.%I IS %L', p_name, v.parts[1], v.parts[2]);
    END LOOP;
    FOR v IN SELECT DISTINCT p.role FROM analyst_policies p LOOP
        CALL admit(v.role, tenants_of(v.role));
    END LOOP;
END
$$;

CREATE VIEW comind_analytics.memories AS
SELECT m.tenant, m.id, m.type, m.context, m.thread, m.speaker, m.role, m.title, m.content, m.fact_key AS key, m.tier,
    status_of(m.retracted, m.valid_until, m.closed_at) AS status, m.stale AS is_stale, m.importance, m.confidence, m.tags, m.source_id,
    m.at, m.valid_until, m.recorded_at, greatest(m.superseded_at, m.edited_at) AS corrected_at, m.closed_at
FROM comind_private.memories m
WHERE m.expires_at IS NULL OR m.expires_at > statement_timestamp();
CALL comind_private.publish_view('memories', 'Observations and conclusions, as they are now. One that was erased or has expired has no row.',
    'id: The memory.',
    'type: OBSERVATION, or the type of a conclusion.',
    'context: Its context. The root is the empty text.',
    'thread: Its thread, if any.',
    'speaker: Who said it.',
    'role: Such as user, assistant or tool.',
    'title: Its title, if any.',
    'content: Its text.',
    'key: What a conclusion is about.',
    'tier: hot, warm, cold, canonical or ephemeral.',
    'status: active, closed, superseded or retracted. A repeat that was merged is retracted.',
    'is_stale: Whether a source has been edited since it was concluded.',
    'importance: From 0 to 1.',
    'confidence: From 0 to 1.',
    'tags: Its tags.',
    'source_id: Its id in the system that it came from.',
    'at: When it happened, or began to hold.',
    'valid_until: When it ceased to hold.',
    'recorded_at: When it was stored.',
    'corrected_at: When it was last superseded, retracted or given a new text. A merge is none of these.',
    'closed_at: When a task or a question was closed.');

CREATE VIEW comind_analytics.provenance AS
SELECT e.tenant, e.from_id, f.type AS from_type, e.relation, e.to_id, t.type AS to_type, e.weight, e.quote, e.rationale, e.recorded_at
FROM comind_private.edges e
JOIN comind_analytics.memories f ON f.tenant = e.tenant AND f.id = e.from_id
JOIN comind_analytics.memories t ON t.tenant = e.tenant AND t.id = e.to_id;
CALL comind_private.publish_view('provenance', 'The links between memories. Read a row as "from_id relation to_id".',
    'from_id: The first memory: for derived_from, the conclusion.',
    'from_type: Its type.',
    'relation: derived_from, supports, supersedes, contradicts, related or merged_into.',
    'to_id: The second memory: for derived_from, the source.',
    'to_type: Its type.',
    'weight: From 0 to 1.',
    'quote: The words of the evidence.',
    'rationale: Why they are linked.',
    'recorded_at: When they were linked.');

CREATE VIEW comind_analytics.goal_health AS
SELECT g.tenant, g.id, g.context, g.text, g.status, g.weight, g.parent AS parent_id, g.recorded_at,
    linked.memories, linked.open_items, linked.closed_items, linked.last_progress_at,
    CASE WHEN g.status <> 'active' THEN 'inactive' WHEN linked.memories = 0 THEN 'untouched'
        WHEN linked.last_progress_at < statement_timestamp() - interval '14 days' THEN 'stalled' ELSE 'moving' END AS health
FROM comind_private.goals g, LATERAL (
    SELECT count(*) AS memories,
        count(*) FILTER (WHERE m.type IN ('TASK', 'QUESTION') AND m.status = 'active') AS open_items,
        count(*) FILTER (WHERE m.status = 'closed') AS closed_items,
        max(greatest(m.at, m.closed_at)) AS last_progress_at
    FROM comind_private.goal_links l JOIN comind_analytics.memories m ON m.tenant = l.tenant AND m.id = l.memory_id
    WHERE l.tenant = g.tenant AND l.goal_id = g.id) linked;
CALL comind_private.publish_view('goal_health', 'Each goal, and what the memories that are linked to it say of its progress.',
    'id: The goal.',
    'context: Its context.',
    'text: Its text.',
    'status: active, paused, completed or archived.',
    'weight: From 0 to 1.',
    'parent_id: The goal that it is part of.',
    'recorded_at: When it was added.',
    'memories: How many memories are linked to it.',
    'open_items: The tasks and questions among them that are open.',
    'closed_items: Those that are closed.',
    'last_progress_at: The latest time at which one of them happened or was closed.',
    'health: inactive, unless its status is active; then untouched, with no memory; stalled, with no progress for 14 days; or moving.');

CREATE VIEW comind_analytics.tier_sizes AS
SELECT m.tenant, m.context, m.tier, count(*) AS memories, count(*) FILTER (WHERE m.type <> 'OBSERVATION') AS conclusions,
    sum(octet_length(m.content)) AS bytes
FROM comind_analytics.memories m
GROUP BY m.tenant, m.context, m.tier;
CALL comind_private.publish_view('tier_sizes', 'How much each context holds in each tier.',
    'context: The context, without those below it.',
    'tier: hot, warm, cold, canonical or ephemeral.',
    'memories: How many memories.',
    'conclusions: How many of them are conclusions.',
    'bytes: The size of their text, without vectors and indexes.');

CREATE VIEW comind_analytics.audit_events AS
SELECT e.tenant, e.id, e.at, e.actor, e.action, e.subject, e.payload::jsonb,
    e.commitment IS NOT NULL AND e.payload IS NULL AS is_erased, u.event_id IS NULL AS is_sealed
FROM comind_private.audit_events e
LEFT JOIN comind_private.audit_unsealed u ON u.tenant = e.tenant AND u.event_id = e.id;
CALL comind_private.publish_view('audit_events', 'Every event of the audit log, sealed or not. Reading it does not verify the chain.',
    'id: The event.',
    'at: When it happened.',
    'actor: The database user.',
    'action: Such as remember, finish_turn, forget or consolidate.',
    'subject: The memory, turn, call or goal that it is about, or an id of its own.',
    'payload: Its details. Those of a consolidation or an erasure are its counts.',
    'is_erased: Whether it had a payload that is gone.',
    'is_sealed: Whether it has entered the chain.');

-- Text is fetched by subqueries and times by outer joins, so a query pays only for the columns that it names.
CREATE VIEW comind_analytics.turns AS
SELECT t.tenant, t.id, t.context, t.thread, t.branch_id, t.started_at, t.finished_at,
    CASE WHEN t.lease_until < statement_timestamp() THEN 'failed' ELSE t.status END AS status,
    t.status = 'completed' AND coalesce(t.rounds, 0) > 0 AS is_verified,
    (SELECT coalesce(x.fields ->> 'error', x.fields ->> 'reason') FROM comind_private.turn_texts x WHERE x.tenant = t.tenant AND x.turn_id = t.id) AS reason,
    t.task_class, t.model, coalesce(t.rounds, 0) AS rounds, (t.spent).steps, (t.spent).tokens,
    CASE WHEN t.task_class IS NOT NULL THEN (t.spent).seconds * 1000 END AS milliseconds,
    t.prompt_tokens, t.prompt_characters, t.transcript_characters, coalesce(t.recalled, 0) AS recalled, coalesce(t.cited, 0) AS cited,
    t.input_id, (SELECT m.content FROM comind_analytics.memories m WHERE m.tenant = t.tenant AND m.id = t.input_id) AS message,
    t.response_id, (SELECT m.content FROM comind_analytics.memories m WHERE m.tenant = t.tenant AND m.id = t.response_id) AS response,
    t.is_erased
FROM comind_private.turns t;
CALL comind_private.publish_view('turns', 'One row for each turn. Erasing a memory takes the text of the turns that showed it, and leaves their figures.',
    'id: The turn, and its trace. Ids sort by time.',
    'context: Its context. The root is the empty text.',
    'thread: Its thread, if any.',
    'branch_id: The branch that it ran in, if any.',
    'started_at: When it began.',
    'finished_at: When it ended or paused.',
    'status: running, paused, completed, partial, blocked or failed. One whose lease has run out is failed.',
    'is_verified: Whether it completed and was checked. A turn that your own loop recorded is not checked.',
    'reason: Why it did not complete.',
    'task_class: greeting, recall, reasoning, tool_use or continuation.',
    'model: The model that answered last.',
    'rounds: How many answers were checked.',
    'steps: The tool calls that its models asked for.',
    'tokens: The tokens of all its model calls, with revisions, side runs and the critic.',
    'milliseconds: Its running time, without waits for the thread or for an approval, and without storing its results.',
    'prompt_tokens: The size of the compiled prompt, by the client''s counter.',
    'prompt_characters: The size of the compiled prompt, in characters.',
    'transcript_characters: The size of all that had been written to its thread, up to its own message. Null with no thread.',
    'recalled: How many memories recall put in the prompt.',
    'cited: How many of those the answer cited.',
    'input_id: The memory that holds its message.',
    'message: That memory''s text.',
    'response_id: The memory that holds its response.',
    'response: That memory''s text.',
    'is_erased: Whether its trace has lost its text.');

-- It has no time: even an unused join to turns would keep a query from reading the indexes alone.
CREATE VIEW comind_analytics.recalls AS
SELECT c.tenant, c.turn_id, c.place, c.memory_id, c.section, c.label IS NOT NULL AS is_shown, c.label, c.dropped,
    c.is_cited, c.outdated AS is_outdated, c.is_cut, c.tokens, c.score,
    (c.signals -> 'words')::float8 AS signal_words, (c.signals -> 'bm25')::float8 AS signal_bm25,
    (c.signals -> 'meaning')::float8 AS signal_meaning, (c.signals -> 'cosine')::float8 AS signal_cosine,
    (c.signals -> 'neighbours')::float8 AS signal_neighbours, (c.signals -> 'thread')::float8 AS signal_thread,
    (c.signals -> 'speaker')::float8 AS signal_speaker, (c.signals -> 'date')::float8 AS signal_date,
    (c.signals -> 'length')::float8 AS signal_length, (c.signals -> 'freshness')::float8 AS signal_freshness,
    (c.signals -> 'importance')::float8 AS signal_importance, (c.signals -> 'intent')::float8 AS signal_intent,
    (c.signals -> 'vagueness')::float8 AS signal_vagueness, (c.signals -> 'access')::float8 AS signal_access,
    (c.signals -> 'consolidation')::float8 AS signal_consolidation, (c.signals -> 'wording')::float8 AS signal_wording,
    (c.signals -> 'version')::float8 AS signal_version
FROM comind_private.turn_candidates c;
CALL comind_private.publish_view('recalls', 'Each memory that a turn considered for its prompt. Only those of the section `recalled` have a score and signals. A call of `recall` outside a turn leaves no row.',
    'turn_id: The turn.',
    'place: The order in which it was considered, from 1.',
    'memory_id: The memory. It stays when the memory is erased.',
    'section: recalled, if a search found it; recent, from the thread; or anchor, from the hot tier.',
    'is_shown: Whether it was in the prompt.',
    'label: Its short id in the prompt.',
    'dropped: Why it was not shown.',
    'is_cited: Whether the answer cited it.',
    'is_outdated: Whether it was marked as outdated at the time.',
    'is_cut: Whether it was shortened to fit.',
    'tokens: What it took of the prompt.',
    'score: Its score in the search.',
    'signal_words: The match by words, from 0 to 1.',
    'signal_bm25: The raw BM25.',
    'signal_meaning: The match by meaning, from 0 to 1.',
    'signal_cosine: The raw cosine.',
    'signal_neighbours: Its share of the matches beside it in its thread.',
    'signal_thread: The best match in its thread on its day.',
    'signal_speaker: 1 if the query named its speaker.',
    'signal_date: 1 if it fell in a date that the query named.',
    'signal_length: Its length over the average, at most 1.',
    'signal_freshness: From 1 down to 0, with age.',
    'signal_importance: Its importance at the time.',
    'signal_intent: How well it served the lens.',
    'signal_vagueness: How far the lens decided the ranking.',
    'signal_access: Its recent use.',
    'signal_consolidation: Its lasting use.',
    'signal_wording: What its wording multiplied its match by.',
    'signal_version: 1 if it was put first as another version of the best hit.');

CREATE VIEW comind_analytics.model_calls AS
SELECT c.tenant, c.turn_id, t.started_at, c.place, c.role, c.model, c.ok AS is_ok, c.tokens, c.prompt_tokens, c.completion_tokens, c.milliseconds
FROM comind_private.model_calls c
LEFT JOIN comind_private.turns t ON t.tenant = c.tenant AND t.id = c.turn_id;
CALL comind_private.publish_view('model_calls', 'Each call that a turn made to a language model.',
    'turn_id: The turn.',
    'started_at: When the turn began.',
    'place: Its order in the turn, from 1.',
    'role: classify, answer, judge, critic or summary.',
    'model: The model''s name.',
    'is_ok: Whether it gave a usable reply.',
    'tokens: What the turn was charged: the provider''s counts, or where it gave none, the client''s.',
    'prompt_tokens: The provider''s count, if it gave one.',
    'completion_tokens: The provider''s count, if it gave one.',
    'milliseconds: Its time, with retries.');

CREATE VIEW comind_analytics.tool_calls AS
SELECT c.tenant, c.id, c.turn_id, c.place, c.branch_id, c.at, c.tool, c.version, c.effect, c.status, c.is_approved, c.attempts,
    CASE WHEN c.attempts > 0 AND c.status <> 'running' THEN c.milliseconds END AS milliseconds,
    c.texts -> 'arguments' AS arguments, c.texts ->> 'result' AS result, c.texts ->> 'problem' AS problem
FROM comind_private.tool_calls c;
CALL comind_private.publish_view('tool_calls', 'The receipt of each tool call that a model asked for. Its text goes with its turn''s.',
    'id: The call.',
    'turn_id: The turn.',
    'place: Its order in the turn, from 1.',
    'branch_id: The branch that it was made in, if any.',
    'at: When it was asked for.',
    'tool: The tool. Null if the model made the name up.',
    'version: The version of the tool''s definition.',
    'effect: read, write or destructive.',
    'status: invalid, denied, awaiting, approved, running, succeeded, empty, failed, unknown or replayed. After a crash it stays running until its turn or thread is taken up again.',
    'is_approved: The owner''s word, if it needed that.',
    'attempts: How many times it ran.',
    'milliseconds: Its time, if it ran.',
    'arguments: Its arguments, with credentials masked.',
    'result: What it returned.',
    'problem: Why it did not succeed.');

CREATE VIEW comind_analytics.verdicts AS
SELECT v.tenant, v.turn_id, t.started_at, v.place, v.round, v.model, v."check" AS check_name, v.passed AS is_passed, v.code,
    (SELECT x.fields -> 'verdicts' -> (v.place - 1) ->> 'reason' FROM comind_private.turn_texts x WHERE x.tenant = v.tenant AND x.turn_id = v.turn_id) AS reason
FROM comind_private.verdicts v
LEFT JOIN comind_private.turns t ON t.tenant = v.tenant AND t.id = v.turn_id;
CALL comind_private.publish_view('verdicts', 'Each check of each answer, with the answers that were revised.',
    'turn_id: The turn.',
    'started_at: When the turn began.',
    'place: Its order in the turn, from 1.',
    'round: Which of the turn''s answers it is about, from 1.',
    'model: Whose answer that was.',
    'check_name: tools, output, goal, safety, coherence or proof.',
    'is_passed: Whether the answer passed.',
    'code: The kind of finding.',
    'reason: The finding in words. It goes with its turn''s text.');

CREATE VIEW comind_analytics.escalations AS
SELECT e.tenant, e.turn_id, t.started_at, e.place, e.role, e.from_model, e.to_model, e.reason
FROM comind_private.escalations e
LEFT JOIN comind_private.turns t ON t.tenant = e.tenant AND t.id = e.turn_id;
CALL comind_private.publish_view('escalations', 'Each time that a call went to another model than the first choice, or than the one before it.',
    'turn_id: The turn.',
    'started_at: When the turn began.',
    'place: Its order in the turn, from 1.',
    'role: The role of the call.',
    'from_model: The model that was left.',
    'to_model: The model that took over.',
    'reason: below_minimum, failed_verification or provider_failed.');

CREATE VIEW comind_analytics.branches AS
SELECT b.tenant, b.id, b.turn_id, b.context, b.thread,
    CASE WHEN b.status = 'open' AND b.expires_at <= statement_timestamp() THEN 'expired' ELSE b.status END AS status,
    b.opened_at, b.settled_at, b.tools, (b.budget).steps AS budget_steps, (b.budget).tokens AS budget_tokens,
    (b.budget).seconds * 1000 AS budget_milliseconds, (b.spent).steps, (b.spent).tokens, (b.spent).seconds * 1000 AS milliseconds,
    b.merged AS merged_ids, jsonb_array_length(b.conflicts) AS conflicts
FROM comind_private.branches b;
CALL comind_private.publish_view('branches', 'Side runs. What they spent is in `turns` too, so do not add the two.',
    'id: The branch.',
    'turn_id: The turn that it branched from, if any.',
    'context: Its context.',
    'thread: Its thread, if any.',
    'status: open, settled or expired.',
    'opened_at: When it was opened.',
    'settled_at: When it was settled.',
    'tools: The tools that it could use.',
    'budget_steps: The most tool calls that it could ask for.',
    'budget_tokens: The most tokens that it could spend.',
    'budget_milliseconds: The most time that it could run.',
    'steps: The tool calls that it asked for.',
    'tokens: The tokens that it spent.',
    'milliseconds: The time that it ran.',
    'merged_ids: The conclusions that it left in its parent.',
    'conflicts: How many were refused.');

CREATE TYPE comind.day_stats AS (
    day date,
    turns bigint,
    verified bigint,
    failed bigint,
    tokens bigint,
    tokens_per_success float8,
    context_ratio float8,
    recalled bigint,
    cited bigint,
    cited_ratio float8,
    p50_milliseconds float8,
    p95_milliseconds float8,
    p99_milliseconds float8
);
COMMENT ON TYPE comind.day_stats IS 'The columns of `comind_analytics.efficiency`, for the turns that began on one day in UTC.';

-- One query for the view and for the functions. A view over a function would find nothing on Citus.
DO $$
DECLARE
    c_query constant text := $query$
        SELECT %s, count(*) AS turns, count(*) FILTER (WHERE t.is_verified) AS verified,
            count(*) FILTER (WHERE t.status = 'failed') AS failed, sum(t.tokens)::bigint AS tokens,
            sum(t.tokens)::float8 / nullif(count(*) FILTER (WHERE t.is_verified), 0) AS tokens_per_success,
            sum(t.prompt_characters) FILTER (WHERE t.transcript_characters IS NOT NULL)::float8
                / nullif(sum(t.transcript_characters), 0)::float8 AS context_ratio,
            sum(t.recalled)::bigint AS recalled, sum(t.cited)::bigint AS cited, sum(t.cited)::float8 / nullif(sum(t.recalled), 0) AS cited_ratio,
            percentile_cont(0.5) WITHIN GROUP (ORDER BY t.milliseconds) AS p50_milliseconds,
            percentile_cont(0.95) WITHIN GROUP (ORDER BY t.milliseconds) AS p95_milliseconds,
            percentile_cont(0.99) WITHIN GROUP (ORDER BY t.milliseconds) AS p99_milliseconds
        FROM comind_analytics.turns t %s GROUP BY 1
    $query$;
    c_chosen constant text := 'WHERE t.tenant = p_tenant AND (p_since IS NULL OR t.started_at >= p_since) AND is_within(t.context, p_context)';
    c_function constant text :=
        'CREATE FUNCTION comind_private.%s(p_tenant text, p_since timestamptz, p_context text) RETURNS SETOF %s LANGUAGE sql STABLE AS %L';
BEGIN
    EXECUTE 'CREATE VIEW comind_analytics.efficiency AS ' || format(c_query, 't.tenant', '');
    EXECUTE format(c_function, 'efficiency', 'comind_analytics.efficiency', format(c_query, 't.tenant', c_chosen));
    EXECUTE format(c_function, 'daily_efficiency', 'comind.day_stats', format(c_query, 'utc_day(t.started_at)', c_chosen));
END
$$;
CALL comind_private.publish_view('efficiency', 'The headline figures of each tenant that has had a turn. A ratio with nothing below the line is null.',
    'turns: How many turns, with those in branches.',
    'verified: Those that completed and were checked.',
    'failed: Those that failed.',
    'tokens: The tokens of all of them.',
    'tokens_per_success: tokens over verified, so failures, revisions and branches count against it.',
    'context_ratio: The characters of the compiled prompts over those of the full transcripts, for turns with a thread.',
    'recalled: How many times recall put a memory in a prompt.',
    'cited: How many of those times the answer cited it.',
    'cited_ratio: cited over recalled.',
    'p50_milliseconds: The median running time of a turn.',
    'p95_milliseconds: Its 95th percentile.',
    'p99_milliseconds: Its 99th percentile.');

CREATE VIEW comind_analytics.latency AS
SELECT timed.tenant, timed.kind, timed.name, count(*) AS samples,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY timed.milliseconds) AS p50_milliseconds,
    percentile_cont(0.95) WITHIN GROUP (ORDER BY timed.milliseconds) AS p95_milliseconds,
    percentile_cont(0.99) WITHIN GROUP (ORDER BY timed.milliseconds) AS p99_milliseconds
FROM (
    SELECT t.tenant, 'turn' AS kind, t.task_class COLLATE "C" AS name, t.milliseconds FROM comind_analytics.turns t
    UNION ALL SELECT c.tenant, 'model', c.model COLLATE "C", c.milliseconds FROM comind_analytics.model_calls c
    UNION ALL SELECT c.tenant, 'tool', c.tool, c.milliseconds FROM comind_analytics.tool_calls c
) timed
WHERE timed.milliseconds IS NOT NULL
GROUP BY timed.tenant, timed.kind, timed.name;
CALL comind_private.publish_view('latency', 'Percentiles of time, for each class of turn, each model and each tool.',
    'kind: turn, model or tool.',
    'name: The task class, the model or the tool.',
    'samples: How many were timed.',
    'p50_milliseconds: The median.',
    'p95_milliseconds: The 95th percentile.',
    'p99_milliseconds: The 99th percentile.');

CREATE TYPE comind.tenant_stats AS (
    memories bigint,
    tiers jsonb,
    turns bigint,
    verified bigint,
    failed bigint,
    tokens bigint,
    tokens_per_success float8,
    context_ratio float8,
    recalled bigint,
    cited bigint,
    cited_ratio float8,
    p50_milliseconds float8,
    p95_milliseconds float8,
    p99_milliseconds float8
);
COMMENT ON TYPE comind.tenant_stats IS 'How many memories there are, in all and in each tier, and the columns of `comind_analytics.efficiency`.';

CREATE FUNCTION comind.stats(tenant text, since timestamptz DEFAULT NULL, context text DEFAULT '') RETURNS SETOF comind.tenant_stats
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := context_path(context);
BEGIN
    PERFORM refuse(time_problem('since', since));
    RETURN QUERY
    WITH sizes AS (
        SELECT s.tier, sum(s.memories) AS memories FROM comind_analytics.tier_sizes s
        WHERE s.tenant = stats.tenant AND is_within(s.context, v_context) GROUP BY s.tier
    )
    SELECT held.memories, held.tiers, coalesce(e.turns, 0), coalesce(e.verified, 0), coalesce(e.failed, 0), coalesce(e.tokens, 0),
        e.tokens_per_success, e.context_ratio, coalesce(e.recalled, 0), coalesce(e.cited, 0), e.cited_ratio,
        e.p50_milliseconds, e.p95_milliseconds, e.p99_milliseconds
    FROM (SELECT coalesce(sum(s.memories), 0)::bigint AS memories, coalesce(jsonb_object_agg(s.tier, s.memories), '{}') AS tiers FROM sizes s) held
    LEFT JOIN efficiency(stats.tenant, since, v_context) e ON true;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.stats IS 'The headline figures of a context and those below it: of the turns from `since` on, and of the memories as they are now.';

CREATE FUNCTION comind.daily_stats(tenant text, since timestamptz DEFAULT NULL, context text DEFAULT '') RETURNS SETOF comind.day_stats
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := context_path(context);
BEGIN
    PERFORM refuse(time_problem('since', since));
    RETURN QUERY SELECT * FROM daily_efficiency(tenant, since, v_context) d ORDER BY d.day;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.daily_stats IS 'The figures that `stats` gives for turns, for each day that had one, oldest first.';

CREATE TYPE comind.finding AS ("check" text, level text, message text, fix text, tenant text);
COMMENT ON TYPE comind.finding IS 'What one check found. Its level is ok, skipped, warning or error, and all but ok name a fix.';

-- The problems, or else one finding that says what is well.
CREATE FUNCTION comind_private.findings(p_check text, p_problems comind.finding[], p_well text, p_tenant text DEFAULT NULL)
RETURNS SETOF comind.finding
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_check, p.level, p.message, p.fix, p_tenant FROM unnest(p_problems) p
    UNION ALL
    SELECT p_check, 'ok', p_well, NULL, p_tenant WHERE p_problems = '{}'
$$;

CREATE FUNCTION comind_private.problem_found(p_level text, p_message text, p_fix text) RETURNS comind.finding
LANGUAGE sql IMMUTABLE
RETURN (NULL, p_level, p_message, p_fix, NULL)::comind.finding;

CREATE FUNCTION comind_private.guarded_tables()
RETURNS TABLE (id oid, name text, is_forced boolean)
LANGUAGE sql STABLE AS $$
    SELECT c.oid, format('comind_private.%I', c.relname), c.relrowsecurity AND c.relforcerowsecurity
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'tenant'
    WHERE c.relnamespace = 'comind_private'::regnamespace AND c.relkind IN ('r', 'p')
$$;

CREATE FUNCTION comind_private.row_security_problems() RETURNS SETOF comind.finding
LANGUAGE sql STABLE AS $body$
    WITH rule (condition) AS (VALUES ($c$(tenant = current_setting('comind.tenant'::text, true))$c$)),
    policies AS (
        SELECT t.id, t.name AS relation, p.polname AS name, p.polpermissive AS is_permissive, CASE
            WHEN p.polname = 'one_tenant' THEN p.polpermissive AND p.polcmd = '*' AND is_owners
                AND condition = (SELECT * FROM rule) AND p.polwithcheck IS NULL
            WHEN p.polname = 'every_tenant' THEN t.name = 'comind_private.schedule' AND p.polcmd = 'r' AND is_owners
            WHEN starts_with(p.polname, 'analyst_') THEN p.polcmd = 'r' AND NOT is_owners AND 0 <> ALL (p.polroles)
                AND condition ~ $c$^\(tenant = ANY \('([^']|'')*'::text\[\]\)\)$$c$
        END IS TRUE AS is_ours
        FROM guarded_tables() t JOIN pg_policy p ON p.polrelid = t.id,
            LATERAL (VALUES (pg_get_expr(p.polqual, t.id), p.polroles = ARRAY['comind_owner'::regrole::oid])) f (condition, is_owners)
    )
    SELECT problem_found('error', format('row-level security is not enabled and forced on %s', t.name),
        format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', t.name))
    FROM guarded_tables() t WHERE NOT t.is_forced
    UNION ALL
    SELECT problem_found('error', format('the policy one_tenant on %s is missing or changed', t.name),
        format('DROP POLICY IF EXISTS one_tenant ON %1$s; CREATE POLICY one_tenant ON %1$s TO comind_owner USING %2$s', t.name, r.condition))
    FROM guarded_tables() t, rule r
    WHERE NOT EXISTS (SELECT FROM policies p WHERE p.id = t.id AND p.name = 'one_tenant' AND p.is_ours)
    UNION ALL
    SELECT problem_found('error', 'workers cannot find work, since the policy every_tenant on comind_private.schedule is missing or changed',
        'DROP POLICY IF EXISTS every_tenant ON comind_private.schedule; '
        'CREATE POLICY every_tenant ON comind_private.schedule FOR SELECT TO comind_owner USING (true)')
    WHERE NOT EXISTS (SELECT FROM policies p WHERE p.name = 'every_tenant' AND p.is_ours)
    UNION ALL
    SELECT problem_found(CASE WHEN p.is_permissive THEN 'error' ELSE 'warning' END,
        format('the policy %I on %s is not one that comind-pg made, and may %s', p.name, p.relation,
            CASE WHEN p.is_permissive THEN 'show one tenant''s rows to another' ELSE 'hide rows from their tenant' END),
        format('DROP POLICY %I ON %s', p.name, p.relation))
    FROM policies p WHERE NOT p.is_ours AND p.name <> 'one_tenant' AND (p.name, p.relation) <> ('every_tenant', 'comind_private.schedule')
$body$;

CREATE FUNCTION comind_private.role_problems() RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT f.* FROM (
        SELECT problem_found('error', 'comind_owner bypasses row-level security, so that does not bind the functions',
            'ALTER ROLE comind_owner NOSUPERUSER NOBYPASSRLS')
        FROM pg_roles r WHERE r.rolname = 'comind_owner' AND (r.rolsuper OR r.rolbypassrls)
        UNION ALL
        SELECT problem_found('warning', 'comind_owner can log in', 'ALTER ROLE comind_owner NOLOGIN')
        FROM pg_roles r WHERE r.rolname = 'comind_owner' AND r.rolcanlogin
            -- Citus connects from node to node as this role.
            AND NOT EXISTS (SELECT FROM pg_extension e WHERE e.extname = 'citus')
        UNION ALL
        SELECT problem_found('error', 'comind_app has the rights of comind_owner, so the application can switch row-level security off',
            'ALTER ROLE comind_app NOSUPERUSER; REVOKE comind_owner FROM comind_app')
        WHERE pg_has_role('comind_app', 'comind_owner', 'MEMBER')
        UNION ALL
        -- As a restore with --no-owner leaves them.
        SELECT problem_found('error', format('%s public functions run as %s, and not as comind_owner', count(*), p.proowner::regrole),
            string_agg(format('ALTER ROUTINE comind.%I OWNER TO comind_owner', p.proname), '; ' ORDER BY p.proname))
        FROM pg_proc p WHERE p.pronamespace = 'comind'::regnamespace AND p.proowner <> 'comind_owner'::regrole GROUP BY p.proowner
        UNION ALL
        SELECT problem_found('warning', format('%I bypasses row-level security, and can read every tenant''s rows', r.rolname),
            format('ALTER ROLE %I NOBYPASSRLS', r.rolname))
        FROM pg_roles r
        WHERE r.rolbypassrls AND NOT r.rolsuper AND r.rolname <> 'comind_owner'
            AND EXISTS (SELECT FROM guarded_tables() t WHERE has_any_column_privilege(r.oid, t.id, 'SELECT'))
        UNION ALL
        SELECT problem_found('error', 'the analyst ' || why, format('take that right from %s, or run `comind-pg analysts revoke` for it', a.role))
        FROM (SELECT DISTINCT p.role FROM analyst_policies p WHERE p.role::oid <> 0) a, analyst_problem(a.role) why WHERE why IS NOT NULL
    ) found (problem), LATERAL (SELECT (found.problem).*) f;
END
$$;

CREATE FUNCTION comind_private.index_problems() RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH present AS (
        SELECT c.relname::text AS name, i.indisvalid AS is_valid FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
        WHERE c.relnamespace = 'comind_private'::regnamespace
    )
    SELECT f.* FROM expected_indexes() e FULL JOIN present p USING (name), problem_found(
        -- A unique index keeps a rule, where the others only save time.
        CASE WHEN e.is_unique THEN 'error' ELSE 'warning' END,
        format('the index %s is %s', name, CASE WHEN p.name IS NULL THEN 'missing' ELSE 'invalid, or still being built' END),
        CASE WHEN p.name IS NULL THEN e.definition
            WHEN e.name IS NULL THEN format('DROP INDEX CONCURRENTLY comind_private.%I', name)
            ELSE format('REINDEX INDEX CONCURRENTLY comind_private.%I', name) END) f
    WHERE p.is_valid IS NOT TRUE ORDER BY name;
END
$$;

-- Work that has been due for longer than this is taken to have no worker.
CREATE FUNCTION comind_private.overdue_after() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '10 minutes';

CREATE FUNCTION comind_private.in_minutes(p_span interval) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN floor(extract(epoch FROM p_span) / 60)::text || ' minutes';

-- From the schedule alone, of one tenant or of all.
CREATE FUNCTION comind_private.overdue_work(w comind_private.worker, p_tenant text) RETURNS SETOF comind.finding
LANGUAGE sql STABLE AS $$
    SELECT problem_found('warning',
        format('%s overdue by up to %s', CASE h.need WHEN 'survey' THEN 'a look for new work is' ELSE format('the job %s is', h.need) END,
            in_minutes(h.horizon - min(s.due_at)))
        || CASE WHEN p_tenant IS NULL
            THEN format(' (tenants waiting: %s; the longest: %L)', count(DISTINCT s.tenant), (array_agg(s.tenant ORDER BY s.due_at))[1])
            ELSE '' END,
        'run `comind-pg worker`, or a client with autonomy on' || CASE h.need WHEN 'seal' THEN ', that holds the audit key' ELSE '' END)
    FROM horizons(w) h JOIN schedule s ON s.need = h.need AND s.due_at < h.horizon - overdue_after()
    WHERE p_tenant IS NULL OR s.tenant = p_tenant
    GROUP BY h.need, h.horizon ORDER BY h.need
$$;

CREATE FUNCTION comind.check_database(worker jsonb) RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    w worker := read_worker(worker);
BEGIN
    RETURN QUERY SELECT * FROM findings('row_security', ARRAY(SELECT p FROM row_security_problems() p ORDER BY p.message),
        format('enabled and forced on %s tables, with their policies', (SELECT count(*) FROM guarded_tables())));
    RETURN QUERY SELECT * FROM findings('roles', ARRAY(SELECT p FROM role_problems() p),
        'only superusers and members of comind_owner can get past row-level security: ' || coalesce((
            SELECT string_agg(quote_ident(r.rolname), ', ' ORDER BY r.rolname) FROM pg_roles r
            WHERE r.rolcanlogin AND pg_has_role(r.oid, 'comind_owner', 'MEMBER')), 'none can log in'));
    RETURN QUERY SELECT * FROM findings('user', ARRAY(
        SELECT problem_found('warning', format('%I, the user of this connection, can get past row-level security', session_user),
            'keep this user for migrations, and connect the application as one that has only comind_app')
        WHERE pg_has_role(session_user, 'comind_owner', 'MEMBER')),
        format('%I is neither a superuser nor a member of comind_owner', session_user));
    RETURN QUERY SELECT * FROM findings('indexes', ARRAY(SELECT p FROM index_problems() p),
        format('all %s are present and valid', (SELECT count(*) FROM expected_indexes())));
    RETURN QUERY SELECT * FROM findings('queue', ARRAY(
        SELECT p FROM overdue_work(w, NULL) p
        UNION ALL
        SELECT problem_found('warning',
            format('texts wait for the embedder %s, which is not the configured one (tenants waiting: %s; the first: %L)',
                substr(s.need, length('embed ') + 1), count(DISTINCT s.tenant), min(s.tenant)),
            format('run a worker with that embedder, or move each tenant to this one: `comind-pg reembed %s`', tenant_option(min(s.tenant))))
        FROM schedule s
        WHERE starts_with(s.need, 'embed ') AND s.need <> ALL (array_remove(ARRAY['embed ' || w.embedder, 'embed ' || w.other_embedder], NULL))
            AND s.due_at < w.now - overdue_after()
        GROUP BY s.need
        UNION ALL
        SELECT problem_found('warning', format('tenants in degraded mode: %s (the first: %L)', count(*), min(s.tenant)),
            format('see the cause with `comind-pg doctor %s`', tenant_option(min(s.tenant))))
        FROM schedule s WHERE s.need = 'degraded' GROUP BY s.need), 'no tenant is degraded, and no work is overdue');
END
$$;
COMMENT ON FUNCTION comind.check_database IS 'Checks row-level security, roles, indexes and the schedule of work. It reads no other tenant table. `worker` is as for `due_tenants`.';

CREATE FUNCTION comind.check_tenant(tenant text, worker jsonb, dimensions integer DEFAULT NULL) RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    w worker := read_worker(worker);
    v_settings tenant_settings := settings_of(tenant);
    v_own text := v_settings.model || format(' (%s dimensions)', v_settings.dimensions);
    v_lag interval := w.now - (
        SELECT e.at FROM audit_events e WHERE e.tenant = v_tenant
            AND e.id = (SELECT u.event_id FROM audit_unsealed u WHERE u.tenant = v_tenant ORDER BY u.event_id LIMIT 1));
BEGIN
    IF v_settings.id IS NULL THEN
        RETURN NEXT ('tenants', 'warning', 'it has never stored anything', 'check the spelling of its name', v_tenant)::comind.finding;
    END IF;
    RETURN QUERY SELECT * FROM findings('embedder', ARRAY(
        SELECT problem_found('error',
            format('its vectors come from %s, but the configured embedder is %s', v_own, w.embedder || coalesce(' (' || dimensions || ' dimensions)', '')),
            format('configure that embedder, or move the tenant to this one: `comind-pg reembed %s`', tenant_option(v_tenant)))
        WHERE (w.embedder <> v_settings.model OR dimensions <> v_settings.dimensions) AND w.other_embedder IS DISTINCT FROM v_settings.model
        UNION ALL
        SELECT problem_found('warning', format('its vectors come from %s, but no embedder is configured, so recall goes by words alone', v_own),
            'set COMIND_EMBEDDER to that embedder')
        WHERE w.embedder IS NULL AND v_own IS NOT NULL),
        coalesce('its vectors come from the configured embedder, ' || v_own, 'it has no vectors yet'), v_tenant);
    RETURN QUERY SELECT * FROM findings('sealing', ARRAY(
        SELECT problem_found('warning', format('an audit event has waited %s for its seal, and can be changed unnoticed', in_minutes(v_lag)),
            format('run `comind-pg audit verify %s` now, and keep a worker running that holds the audit key', tenant_option(v_tenant)))
        WHERE v_lag > overdue_after()), format('no audit event has waited over %s for its seal', in_minutes(overdue_after())), v_tenant);
    RETURN QUERY SELECT * FROM findings('queue', ARRAY(
        SELECT problem_found('error', format('it is in degraded mode, since its job %s keeps failing (%s)', j.job, j.last_error),
            format('remove the cause, which is in the worker''s log, then run `comind-pg resume %s`', tenant_option(v_tenant)))
        FROM jobs j WHERE j.tenant = v_tenant AND is_stalled(ROW(j.*))
        UNION ALL
        SELECT problem_found('warning', format('work that kept failing has been set aside (episodes: %s)', count(*)),
            format('put it back in line with `comind-pg resume %s`', tenant_option(v_tenant)))
        FROM episodes e WHERE e.tenant = v_tenant AND e.is_set_aside HAVING count(*) > 0
        UNION ALL
        SELECT p FROM overdue_work(w, v_tenant) p), 'it is not degraded, and no work is overdue', v_tenant);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.check_tenant IS 'Checks a tenant''s embedder against the worker''s, its sealing lag, and its jobs.';

-- The planner is told that one tenant may own a whole table (see guide_planner). It would then compile, or start
-- workers for, a query that reads ten rows, and both cost more than any query here gains. Call it in each revision.
CREATE PROCEDURE comind_private.keep_plans_light()
LANGUAGE plpgsql AS $$
DECLARE
    v_function regprocedure;
BEGIN
    FOR v_function IN SELECT p.oid FROM pg_proc p WHERE p.pronamespace = 'comind'::regnamespace LOOP
        EXECUTE format('ALTER ROUTINE %s SET jit = off SET max_parallel_workers_per_gather = 0', v_function);
    END LOOP;
END
$$;

CALL comind_private.keep_plans_light();

-- Writes down the indexes as they now stand, for the doctor to miss. Call it at the end of a revision that changes any.
-- The bare path makes each definition name its schemas, so that it can be run as it is.
CREATE PROCEDURE comind_private.record_indexes()
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION comind_private.expected_indexes() RETURNS TABLE (name text, is_unique boolean, definition text) '
        'LANGUAGE sql IMMUTABLE AS %L', (
        SELECT 'VALUES ' || string_agg(format('(%L, %s, %L)', c.relname, i.indisunique::text, CASE
            WHEN k.oid IS NULL THEN regexp_replace(pg_get_indexdef(c.oid), 'INDEX', 'INDEX CONCURRENTLY')
            ELSE format('ALTER TABLE %s ADD CONSTRAINT %I %s', i.indrelid::regclass, k.conname, pg_get_constraintdef(k.oid))
        END), E',\n' ORDER BY c.relname)
        FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
        LEFT JOIN pg_constraint k ON k.conindid = c.oid AND k.contype IN ('p', 'u', 'x')
        WHERE c.relnamespace = 'comind_private'::regnamespace AND NOT starts_with(c.relname, 'alembic_')));
END
$$;

CALL comind_private.record_indexes();
