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
-- For comind_analytics.tenants.
CREATE POLICY every_tenant ON comind_private.tenant_settings FOR SELECT TO comind_owner USING (true);

-- Every field is NULL for a tenant that has not written yet.
CREATE FUNCTION comind_private.settings_of(p_tenant text) RETURNS comind_private.tenant_settings
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_settings tenant_settings;
BEGIN
    SELECT * INTO v_settings FROM tenant_settings s WHERE s.tenant = p_tenant ORDER BY s.id DESC LIMIT 1;
    RETURN v_settings;
END
$$;

-- A tenant that has stored nothing has no language yet, and can still be searched.
CREATE FUNCTION comind_private.language_of(p_settings comind_private.tenant_settings) RETURNS regconfig
LANGUAGE sql STABLE
RETURN coalesce((p_settings).language, 'simple')::regconfig;

CREATE FUNCTION comind_private.record_settings(p_tenant text, p_language text, p_model text, p_dimensions integer)
RETURNS comind_private.tenant_settings
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings;
BEGIN
    v_settings.tenant := p_tenant;
    v_settings.id := ordered_id(clock_timestamp());
    v_settings.language := p_language;
    v_settings.model := p_model;
    v_settings.dimensions := p_dimensions;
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
        PERFORM record_settings(p_tenant, coalesce(p_language, 'english'), p_model => NULL, p_dimensions => NULL);
    END IF;
END
$$;
