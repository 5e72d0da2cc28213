-- What an importer must know at its next run, such as the options that a file was read with. Without it, a new
-- reading could not find the tombstones of an old one, so it outlives an erasure as they do. It holds no row's text.
CREATE TABLE comind_private.import_records (
    tenant text COLLATE "C" NOT NULL,
    -- Of the context and the name.
    name_digest uuid NOT NULL,
    record_digest uuid NOT NULL,
    record jsonb NOT NULL,
    PRIMARY KEY (tenant, name_digest, record_digest)
);
CALL comind_private.isolate_by_tenant('comind_private.import_records');

CREATE FUNCTION comind_private.import_name_digests(p_context text, p_names text[]) RETURNS uuid[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT digest(p_context, name) FROM unnest(p_names) name);

CREATE FUNCTION comind.add_import_record(
    tenant text, names text[], record jsonb, context text DEFAULT '', within text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_names uuid[] := import_name_digests(given_context(tenant, within, strict_context_path(context)), names);
    v_record uuid := digest(record::text);
    v_name uuid;
BEGIN
    PERFORM refuse(CASE
        WHEN jsonb_typeof(record) IS DISTINCT FROM 'object' THEN 'record must be an object'
        WHEN octet_length(record::text) > 65536 THEN 'record is longer than the limit of 65536 bytes'
    END);
    PERFORM lock_tenant(tenant);
    FOREACH v_name IN ARRAY v_names LOOP
        INSERT INTO import_records (tenant, name_digest, record_digest, record)
        VALUES (add_import_record.tenant, v_name, v_record, add_import_record.record)
        ON CONFLICT DO NOTHING;
    END LOOP;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.add_import_record IS
    'Keeps a JSON object under each of the names, for an importer''s next run. No erasure removes it, so it must hold '
    'nobody''s words.';

CREATE FUNCTION comind.import_records(tenant text, names text[], context text DEFAULT '', within text DEFAULT NULL)
RETURNS TABLE (record jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_names uuid[] := import_name_digests(given_context(tenant, within, strict_context_path(context)), names);
BEGIN
    RETURN QUERY
    SELECT DISTINCT r.record
    FROM comind_private.import_records r
    WHERE r.tenant = import_records.tenant
        AND r.name_digest = ANY (v_names)
    ORDER BY r.record;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.import_records IS
    'The objects that `add_import_record` has kept under any of the names in that very context, each once.';
