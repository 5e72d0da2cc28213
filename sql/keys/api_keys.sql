-- The keys of the HTTP API. A key spells its tenant, so none is ever looked up across tenants.
CREATE TABLE comind_private.api_keys (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    -- The key itself never reaches the database.
    digest text COLLATE "C" NOT NULL,
    name text,
    -- NULL for a key of the whole tenant.
    context text COLLATE "C",
    read_only boolean NOT NULL,
    grants text[] NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, digest)
);
CREATE INDEX api_keys_by_context ON comind_private.api_keys (tenant, context);
CALL comind_private.isolate_by_tenant('comind_private.api_keys');

CREATE TYPE comind.api_key AS (
    id uuid, tenant text, name text, context text, read_only boolean, grants text[], created_at timestamptz
);
COMMENT ON TYPE comind.api_key IS
    'What a key of the HTTP API may do. A key of the whole tenant has no `context`, and has every grant unless it is '
    'read-only.';

CREATE FUNCTION comind_private.key_grants() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{approvals,goals,identity}'::text[];

CREATE FUNCTION comind_private.shown_key(k comind_private.api_keys) RETURNS comind.api_key
LANGUAGE sql IMMUTABLE
RETURN (
    (k).id, (k).tenant, (k).name, (k).context, (k).read_only,
    CASE WHEN (k).context IS NULL AND NOT (k).read_only THEN key_grants() ELSE (k).grants END,
    (k).created_at)::comind.api_key;

CREATE FUNCTION comind.create_key(
    tenant text, digest text, context text DEFAULT NULL, read_only boolean DEFAULT false, grants text[] DEFAULT '{}',
    name text DEFAULT NULL
) RETURNS SETOF comind.api_key
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v api_keys;
BEGIN
    PERFORM refuse(coalesce(
        text_problem('digest', digest, 128),
        -- An empty id in place of a context must not give a key of the whole tenant.
        CASE WHEN context IS NOT NULL THEN text_problem('context', context, 1024) END,
        CASE WHEN name IS NOT NULL THEN text_problem('name', name, 256) END,
        (SELECT min(choice_problem('a grant', granted, key_grants())) FROM unnest(grants) granted),
        CASE
            WHEN read_only IS NULL THEN 'read_only must be true or false'
            WHEN read_only AND grants <> '{}' THEN 'a read-only key changes nothing, so it can have no grants'
            WHEN context IS NULL AND grants <> '{}'
                THEN 'grants are for a key with a context: a key of the whole tenant has them all'
        END));
    v.tenant := tenant;
    v.created_at := clock_timestamp();
    v.id := ordered_id(v.created_at);
    v.digest := digest;
    v.name := name;
    v.context := nullif(strict_context_path(context), '');
    v.read_only := read_only;
    v.grants := ARRAY(SELECT DISTINCT unnest(grants) ORDER BY 1);
    PERFORM lock_tenant(tenant);
    INSERT INTO api_keys SELECT v.*;
    PERFORM audit(tenant, 'create_key', v.id, to_jsonb(shown_key(v)) - '{tenant,id,created_at}'::text[]);
    RETURN NEXT shown_key(v);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.create_key IS
    'Records a key of the HTTP API by its `digest`, the SHA-256 of the key in hexadecimal. '
    '`grants` are any of approvals, goals and identity, and are for a key with a `context`.';

CREATE FUNCTION comind.find_key(tenant text, digest text) RETURNS SETOF comind.api_key
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v api_keys;
BEGIN
    SELECT * INTO v FROM api_keys k
    WHERE k.tenant = find_key.tenant
        AND k.digest = find_key.digest;
    IF FOUND THEN
        RETURN NEXT shown_key(v);
    END IF;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.find_key IS 'The key with this digest, or no row if there is none or it has been revoked.';

CREATE FUNCTION comind.list_keys(tenant text, context text DEFAULT NULL) RETURNS SETOF comind.api_key
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_context text := strict_context_path(context);
BEGIN
    RETURN QUERY
    SELECT s.* FROM unnest(keys_within(tenant, v_context)) k, shown_key(k) s ORDER BY s.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.list_keys IS
    'The tenant''s keys, oldest first. With a `context`, only those of that context and the contexts below it.';

CREATE FUNCTION comind_private.keys_within(p_tenant text, p_context text) RETURNS comind_private.api_keys[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(k.*)::api_keys FROM api_keys k
        WHERE k.tenant = p_tenant
            AND k.context >= p_context
            AND k.context < end_of_subtree(p_context)
            AND is_within(k.context, p_context)
        UNION ALL
        SELECT ROW(k.*)::api_keys FROM api_keys k
        WHERE k.tenant = p_tenant
            AND k.context IS NULL
            AND p_context = '');
END
$$;

-- Revokes the keys of a context that is being erased, and says how many there are. The root's are all the tenant's.
CREATE FUNCTION comind_private.erase_keys(p_tenant text, p_context text, p_is_dry_run boolean) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[] := ARRAY(SELECT k.id FROM unnest(keys_within(p_tenant, p_context)) k);
BEGIN
    IF v_ids <> '{}' AND NOT p_is_dry_run THEN
        PERFORM delete_keys(p_tenant, v_ids);
    END IF;
    RETURN cardinality(v_ids);
END
$$;

-- A key's context and name may say who a user is, so they leave the audit log with it.
CREATE FUNCTION comind_private.delete_keys(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM api_keys k
    WHERE k.tenant = p_tenant
        AND k.id = ANY (p_ids);
    PERFORM audit_each(p_tenant, 'revoke_key', p_ids, NULL), audit_erasure(p_tenant, p_ids);
END
$$;

CREATE FUNCTION comind.revoke_key(tenant text, id uuid) RETURNS SETOF comind.api_key
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v api_keys;
BEGIN
    PERFORM lock_tenant(tenant);
    SELECT * INTO v FROM api_keys k
    WHERE k.tenant = revoke_key.tenant
        AND k.id = revoke_key.id
    FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no key %s in tenant %L', id, tenant), 'not found');
    END IF;
    PERFORM delete_keys(tenant, ARRAY[id]);
    RETURN NEXT shown_key(v);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.revoke_key IS 'Deletes a key, which then fails from the next request on.';
