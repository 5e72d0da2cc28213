-- A tenant's settings hold no text of its users, so this one function may read them across tenants.
CREATE FUNCTION comind_analytics.tenants() RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT DISTINCT s.tenant FROM tenant_settings s ORDER BY 1
$$;
COMMENT ON FUNCTION comind_analytics.tenants IS
    'The name of each tenant that has written, and has not been erased since. `comind.tenant_size` gives its size.';

CREATE FUNCTION comind.tenant_size(tenant text)
RETURNS TABLE (name text, memories bigint, text_bytes bigint, turns bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT
SET plan_cache_mode = force_custom_plan ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
BEGIN
    name := v_tenant;
    SELECT count(*), coalesce(sum(octet_length(m.content)), 0) INTO memories, text_bytes
    FROM comind_private.memories m
    WHERE m.tenant = v_tenant;
    SELECT count(*) INTO turns FROM comind_private.turns t WHERE t.tenant = v_tenant;
    RETURN NEXT;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.tenant_size IS
    'How many memories and turns the tenant has, and the bytes of the memories'' text.';
