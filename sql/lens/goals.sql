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
COMMENT ON TYPE comind.goal IS
    'Something to work towards. It is `steering` recall while it and all its parents are active.';

CREATE FUNCTION comind_private.goal_by_id(p_tenant text, p_id uuid) RETURNS comind_private.goals
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_goal goals;
BEGIN
    SELECT * INTO v_goal FROM goals g
    WHERE g.tenant = p_tenant
        AND g.id = p_id;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no goal %s', p_id), 'not found');
    END IF;
    RETURN v_goal;
END
$$;

-- Keeps erasure from the goals until this transaction ends.
CREATE FUNCTION comind_private.hold_goals(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM goals g WHERE g.tenant = p_tenant AND g.id = ANY (p_ids) FOR KEY SHARE;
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
    status text DEFAULT 'active', language text DEFAULT NULL, within text DEFAULT NULL,
    idempotency_key text DEFAULT NULL
) RETURNS SETOF comind.goal
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_now timestamptz := clock_timestamp();
    v goals;
    v_once idempotent_writes;
BEGIN
    PERFORM require_readable(tenant, within, 'goal', parent);
    IF idempotency_key IS NOT NULL THEN
        v_once := idempotent_write(
            tenant, within, idempotency_key, 'goal', jsonb_build_array(text, context, weight, parent, status));
    END IF;
    IF v_once.ids IS NOT NULL THEN
        SELECT * INTO v FROM goals g WHERE g.tenant = add_goal.tenant AND g.id = v_once.ids[1];
        RETURN NEXT shown(v);
        PERFORM leave_tenant(v_outer);
        RETURN;
    END IF;
    v.tenant := tenant;
    v.id := ordered_id(v_now);
    v.context := given_context(tenant, within, context);
    v.text := text;
    v.weight := weight;
    v.status := status;
    v.parent := parent;
    v.recorded_at := v_now;
    v.updated_at := v_now;
    PERFORM begin_write(tenant, language);
    PERFORM hold_goals(tenant, ARRAY[parent]);
    PERFORM refuse(goal_problem(v));
    INSERT INTO goals SELECT v.*;
    PERFORM add_cue(tenant, v.id, p_context => v.context, p_kind => 'goal', p_text => text);
    PERFORM audit(tenant, 'add_goal', v.id, to_jsonb(v) - '{tenant,id}'::text[]);
    PERFORM record_write(v_once, ARRAY[v.id]) WHERE idempotency_key IS NOT NULL;
    RETURN NEXT shown(v);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.add_goal IS
    'Adds a goal, which steers recall in its context and those below. `idempotency_key` is as in `remember_many`.';

CREATE FUNCTION comind.update_goal(tenant text, id uuid, changes jsonb, within text DEFAULT NULL)
RETURNS SETOF comind.goal
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_old goals;
    v_new goals;
BEGIN
    PERFORM require_writable(tenant, within, 'goal', id);
    PERFORM require_readable(tenant, within, 'goal', (changes ->> 'parent')::uuid);
    PERFORM refuse(choice_problem('a field of a goal', field, '{text,weight,status,parent}'))
    FROM jsonb_object_keys(changes) field;
    PERFORM lock_context(tenant, (goal_by_id(tenant, id)).context);
    PERFORM hold_goals(tenant, ARRAY[id, (changes ->> 'parent')::uuid]);
    v_old := goal_by_id(tenant, id);
    v_new := jsonb_populate_record(v_old, changes);
    PERFORM refuse(goal_problem(v_new));
    IF v_new <> v_old THEN
        v_new.updated_at := clock_timestamp();
        UPDATE goals g
        SET text = v_new.text,
            weight = v_new.weight,
            status = v_new.status,
            parent = v_new.parent,
            updated_at = v_new.updated_at
        WHERE g.tenant = v_old.tenant
            AND g.id = v_old.id;
        PERFORM audit(tenant, 'update_goal', id, changes);
    END IF;
    IF v_new.text <> v_old.text THEN
        DELETE FROM cues c
        WHERE c.tenant = v_old.tenant
            AND c.id = v_old.id;
        PERFORM add_cue(tenant, id, p_context => v_new.context, p_kind => 'goal', p_text => v_new.text);
    END IF;
    RETURN NEXT shown(v_new);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.update_goal IS
    'Changes a goal''s text, weight, status or parent. `{"parent": null}` takes it from its parent.';

CREATE FUNCTION comind.goals(tenant text, context text DEFAULT '', status text DEFAULT NULL, within text DEFAULT NULL)
RETURNS SETOF comind.goal
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_contexts text[] := lineage(given_context(tenant, within, context));
    v_statuses text[] := CASE WHEN status IS NULL THEN goal_statuses() ELSE ARRAY[status] END;
BEGIN
    PERFORM refuse(choice_problem('status', v_statuses[1], goal_statuses()));
    RETURN QUERY
    SELECT s.*
    FROM comind_private.goals g, shown(ROW(g.*)::comind_private.goals) s
    WHERE g.tenant = goals.tenant
        AND g.context = ANY (v_contexts)
        AND g.status = ANY (v_statuses)
    ORDER BY g.weight DESC, g.id;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.goals IS 'The goals of a context and its ancestors, heaviest first.';

-- p_links is {goal: {strength, rationale}}. A field that is not given keeps its value.
-- Returns whether anything changed.
CREATE FUNCTION comind_private.put_goal_links(p_memory comind_private.memories, p_links jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_had jsonb := (
        SELECT jsonb_agg(ROW(l.*)::goal_links)
        FROM goal_links l
        WHERE l.tenant = p_memory.tenant
            AND l.memory_id = p_memory.id);
BEGIN
    PERFORM hold_goals(p_memory.tenant, ARRAY(SELECT jsonb_object_keys(p_links)::uuid)) WHERE p_links <> '{}';
    PERFORM refuse(coalesce(details_problem(l.value, '{strength,rationale}'), CASE
        WHEN NOT is_within(p_memory.context, g.context)
            THEN format('goal %s cannot be seen from context %L', g.id, p_memory.context)
    END))
    FROM jsonb_each(p_links) l, goal_by_id(p_memory.tenant, l.key::uuid) g;
    -- Unchanged links are left out, so that FOUND says whether anything changed.
    INSERT INTO goal_links (tenant, memory_id, goal_id, strength, rationale)
    SELECT p_memory.tenant, p_memory.id, l.key::uuid, wanted.strength, wanted.rationale
    FROM jsonb_each(p_links) l
    LEFT JOIN jsonb_populate_recordset(NULL::goal_links, v_had) had ON had.goal_id = l.key::uuid,
        LATERAL (
            SELECT coalesce((l.value ->> 'strength')::float8, had.strength, 1) AS strength,
                coalesce(l.value ->> 'rationale', had.rationale) AS rationale) wanted
    WHERE (had.strength, had.rationale) IS DISTINCT FROM (wanted.strength, wanted.rationale)
    ON CONFLICT ON CONSTRAINT goal_links_pkey DO UPDATE
    SET strength = excluded.strength, rationale = excluded.rationale;
    RETURN FOUND;
END
$$;

CREATE FUNCTION comind.link_goal(
    tenant text, id uuid, goal uuid, strength float8 DEFAULT NULL, rationale text DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.memory
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM require_writable(tenant, within, 'memory', id);
    PERFORM require_readable(tenant, within, 'goal', goal);
    PERFORM lock_tenant(tenant);
    id := (locked_survivor(tenant, id)).id;
    IF put_goal_links(
        memory_by_id(tenant, id),
        jsonb_build_object(goal, jsonb_build_object('strength', strength, 'rationale', rationale))
    ) THEN
        PERFORM audit(tenant, 'link_goal', id, jsonb_build_object('goal', goal, 'strength', strength));
    END IF;
    RETURN QUERY SELECT * FROM comind.get(tenant, id);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.link_goal IS
    'Says that a memory serves a goal, whatever its words. A new link''s strength is 1 unless given.';
