CREATE TABLE comind_private.ranking_profiles (
    name text PRIMARY KEY,
    weights jsonb NOT NULL
);
INSERT INTO comind_private.ranking_profiles VALUES
    ('default', '{}'),
    ('blend_70_30', '{"finalists": 500, "product": 0, "add_relevance": 0.7, "add_freshness": 0.3}'),
    ('six_signal',
        '{"finalists": 500, "product": 0, "add_similarity": 0.3, "add_intent": 0.25, '
        '"add_importance": 0.15, "add_access": 0.15, "add_freshness": 0.1, "add_consolidation": 0.05}'),
    ('words_only',
        '{"words": 1, "meaning": 0, "neighbour_seeds": 0, "thread": 0, "speaker": 0, "date": 0, "date_alone": 0, '
        '"length": 0, "asking": 0, "only_asking": 0, "about_listener": 0, "name": 0, "tells_time": 0, '
        '"event": 0, "tells_number": 0, "assistant": 0, "asked_assistant": 0, "passages": 0, "entities": 0}'),
    ('vector_only',
        '{"words": 0, "meaning": 1, "neighbour_seeds": 0, "thread": 0, "speaker": 0, "date": 0, "date_alone": 0, '
        '"length": 0, "asking": 0, "only_asking": 0, "about_listener": 0, "name": 0, "tells_time": 0, '
        '"event": 0, "tells_number": 0, "assistant": 0, "asked_assistant": 0, "passages": 0, "entities": 0}');

-- profile_weights would silently ignore a misspelt weight, so the build stops at one.
DO $$
DECLARE
    v_unknown text := (
        SELECT string_agg(used, ', ')
        FROM ranking_profiles p, jsonb_object_keys(p.weights) used
        WHERE used NOT IN (SELECT r.name FROM ranking_weights r));
BEGIN
    IF v_unknown IS NOT NULL THEN
        RAISE EXCEPTION 'a shipped profile sets a weight that ranking_weights lacks: %', v_unknown;
    END IF;
END
$$;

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
    RETURN ARRAY(
        SELECT p.name FROM ranking_profiles p
        UNION
        SELECT p.name FROM tenant_profiles p WHERE p.tenant = p_tenant
        ORDER BY 1);
END
$$;

CREATE FUNCTION comind_private.profile_weights(p_tenant text, p_name text) RETURNS comind_private.weights
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_shipped jsonb := (SELECT p.weights FROM ranking_profiles p WHERE p.name = p_name);
    v_own jsonb := (
        SELECT p.weights
        FROM tenant_profiles p
        WHERE p.tenant = p_tenant
            AND p.name = p_name);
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
        WHEN w.name IS NULL
            THEN choice_problem('a weight', given.key, ARRAY(SELECT r.name FROM ranking_weights r ORDER BY 1))
        WHEN jsonb_typeof(given.value) <> 'number' THEN w.name || ' must be a number'
        ELSE range_problem(w.name, given.value::float8, p_low => w.low, p_high => w.high)
    END)
    FROM jsonb_each(weights) given
    LEFT JOIN ranking_weights w ON w.name = given.key;

    PERFORM lock_tenant(tenant),
        audit(tenant, 'set_profile', NULL, jsonb_build_object('name', name, 'weights', weights));
    INSERT INTO tenant_profiles (tenant, name, weights) VALUES (tenant, name, weights)
    ON CONFLICT ON CONSTRAINT tenant_profiles_pkey DO UPDATE SET weights = excluded.weights;
    weights := to_jsonb(profile_weights(tenant, name));
    PERFORM leave_tenant(v_outer);
    RETURN weights;
END
$$;
COMMENT ON FUNCTION comind.set_profile IS
    'Replaces the tenant''s overrides for a profile, shipped or new, and returns every weight. `{}` resets it.';
