-- Erasing goals and identities. Traces hold their text only in prompt_parts, which are mended where they stand.

-- What an erasure takes of the lens. `identity` is the context that loses its own identity, if one does.
CREATE TYPE comind_private.lens_erasure AS (tenant text, goals uuid[], identity text);

-- Whether p_shown is whole lines of p_text, apart from what a prompt has cut or masked.
CREATE FUNCTION comind_private.is_copy_of(p_shown text, p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN E'\n' || p_text || E'\n' LIKE E'%\n'
    || regexp_replace(regexp_replace(p_shown COLLATE "C", '[\\%_]', '\\\&', 'g'), cut_notices(), '%', 'g') || E'\n%';

CREATE FUNCTION comind_private.identity_texts(p_fields jsonb) RETURNS SETOF text
LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_path_query(p_fields -> field, 'lax $[*] ? (@.type() == "string")') #>> '{}'
    FROM unnest(identity_fields()) field
$$;

-- The texts in a trace's lens whose goal or identity has gone, or is about to.
CREATE FUNCTION comind_private.orphaned_texts(e comind_private.lens_erasure, p_context text, p_lens jsonb)
RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN array_remove(ARRAY(
        SELECT shown.text FROM jsonb_to_recordset(p_lens -> 'goals') shown (id text, text text)
        WHERE NOT EXISTS (
            SELECT FROM goals g
            WHERE g.tenant = e.tenant
                AND g.id = shown.id::uuid
                AND g.id <> ALL (e.goals))
        UNION
        SELECT shown FROM identity_texts(p_lens) shown
        WHERE NOT EXISTS (
            SELECT FROM identities i, identity_texts(i.fields) held
            WHERE i.tenant = e.tenant
                AND i.context = ANY (lineage(p_context))
                AND i.context IS DISTINCT FROM e.identity
                AND is_copy_of(shown, held))
    ), erased_mark());
END
$$;

CREATE FUNCTION comind_private.lens_without(p_value jsonb, p_texts text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    CASE jsonb_typeof(p_value)
        WHEN 'object' THEN
            RETURN (
                SELECT coalesce(jsonb_object_agg(o.key, lens_without(o.value, p_texts)), '{}')
                FROM jsonb_each(p_value) o);
        WHEN 'array' THEN
            RETURN to_jsonb(ARRAY(
                SELECT lens_without(a.item, p_texts) FROM jsonb_array_elements(p_value) WITH ORDINALITY a (item, place)
                ORDER BY a.place));
        ELSE
            RETURN CASE WHEN to_jsonb(p_texts) @> p_value THEN to_jsonb(erased_mark()) ELSE p_value END;
    END CASE;
END
$$;

-- A line of the lens is a heading such as `Value: ` or `[g1] `, and its text, which for a goal is quoted.
CREATE FUNCTION comind_private.prompt_without(p_prompt text, p_texts text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(
        CASE
            WHEN EXISTS (
                SELECT FROM unnest(p_texts) gone
                WHERE is_copy_of(parts[2], gone) OR is_copy_of(parts[2], quoted(gone)))
                THEN concat(parts[1], erased_mark())
            WHEN l.line <> '' AND EXISTS (SELECT FROM unnest(p_texts) gone WHERE is_copy_of(l.line, gone))
                THEN erased_mark()
            ELSE l.line
        END,
        E'\n' ORDER BY l.place)
    FROM string_to_table(p_prompt, E'\n') WITH ORDINALITY l (line, place),
        regexp_match(
            regexp_replace(l.line COLLATE "C", '" \(weight [^)]*\)$', '"'),
            '^((?:Goal: )?\[g\d+\] |[A-Z][a-z]+(?: [a-z]+)?: )(.+)$') parts
$$;

-- Takes from one context's prompt parts the texts that no goal or identity holds any more.
CREATE FUNCTION comind_private.erase_lens_copies(p_tenant text, p_context text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_texts text[] := ARRAY(
        SELECT DISTINCT unnest(orphaned_texts((p_tenant, '{}', NULL), p_context, p.text::jsonb))
        FROM prompt_parts p
        WHERE p.tenant = p_tenant
            AND p.context = p_context
            AND p.kind = 'lens');
    v_part prompt_parts;
    v_left text;
BEGIN
    FOR v_part IN SELECT * FROM prompt_parts p WHERE p.tenant = p_tenant AND p.context = p_context LOOP
        IF v_part.kind = 'lens' THEN
            v_left := lens_without(v_part.text::jsonb, v_texts);
        ELSE
            v_left := prompt_without(v_part.text, v_texts);
        END IF;
        CONTINUE WHEN v_left = v_part.text;
        v_part.digest := digest(v_part.kind, v_left);
        UPDATE prompt_parts p SET text = v_left, digest = v_part.digest
        WHERE p.tenant = p_tenant
            AND p.id = v_part.id;
    END LOOP;
END
$$;

-- For a turn that has just stored its trace: its prompt may be older than an erasure. The locks keep a later erasure
-- waiting until it can see that trace.
CREATE FUNCTION comind_private.erase_lost_lens(p_turn comind_private.turns, p_lens jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hold_lens(p_turn);
    IF orphaned_texts((p_turn.tenant, '{}', NULL), p_turn.context, p_lens) <> '{}' THEN
        PERFORM erase_lens_copies(p_turn.tenant, p_turn.context);
    END IF;
END
$$;

-- Those of the ids that are goals'.
CREATE FUNCTION comind_private.goals_among(p_tenant text, p_ids uuid[]) RETURNS uuid[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT g.id FROM goals g WHERE g.tenant = p_tenant AND g.id = ANY (p_ids) ORDER BY g.id)
$$;

-- The contexts that hold what goes.
CREATE FUNCTION comind_private.contexts_of(e comind_private.lens_erasure) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    SELECT g.context FROM goals g WHERE g.tenant = e.tenant AND g.id = ANY (e.goals)
    UNION
    SELECT i.context FROM identities i WHERE i.tenant = e.tenant AND i.context = e.identity
    ORDER BY 1
$$;

CREATE FUNCTION comind_private.turns_showing(e comind_private.lens_erasure) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH turns_by_lens AS MATERIALIZED (
            SELECT t.context, x.fields #> '{packet,lens}' AS lens, array_agg(t.id) AS ids
            FROM contexts_of(e) top
            JOIN turns t ON t.tenant = e.tenant AND t.context >= top AND t.context < end_of_subtree(top)
            JOIN turn_texts x ON x.tenant = e.tenant AND x.turn_id = t.id
            WHERE is_within(t.context, top)
            GROUP BY 1, 2
        )
        SELECT DISTINCT unnest(l.ids) FROM turns_by_lens l
        -- A trace from revision 0001 holds its lens itself.
        WHERE orphaned_texts(e, l.context, coalesce(part_text(e.tenant, l.lens)::jsonb, l.lens)) <> '{}'
        ORDER BY 1);
END
$$;

-- Its subgoals stay, and move up to its parent.
CREATE FUNCTION comind_private.delete_goal(p_goal comind_private.goals) RETURNS void
LANGUAGE sql AS $$
    UPDATE goals g SET parent = p_goal.parent WHERE g.tenant = p_goal.tenant AND g.parent = p_goal.id;
    UPDATE memory_versions v
    SET fields = jsonb_set(v.fields, '{goals}', jsonb_path_query_array(
        v.fields, '$.goals[*] ? (@.id != $id)', jsonb_build_object('id', p_goal.id)))
    WHERE v.tenant = p_goal.tenant
        AND v.fields -> 'goals' @> jsonb_build_array(jsonb_build_object('id', p_goal.id));
    DELETE FROM cues c WHERE c.tenant = p_goal.tenant AND c.id = p_goal.id;
    DELETE FROM goals g WHERE g.tenant = p_goal.tenant AND g.id = p_goal.id;
    SELECT audit_erasure(p_goal.tenant, ARRAY[p_goal.id]);
$$;

CREATE FUNCTION comind_private.delete_identity(p_tenant text, p_context text) RETURNS void
LANGUAGE sql AS $$
    SELECT audit_erasure(p_tenant, ARRAY(
        SELECT i.id FROM identities i WHERE i.tenant = p_tenant AND i.context = p_context));
    DELETE FROM cues c WHERE c.tenant = p_tenant AND c.context = p_context AND c.kind <> 'goal';
    DELETE FROM identities i WHERE i.tenant = p_tenant AND i.context = p_context;
$$;

-- Erases the goals and the identity, or makes a dry run of that, and adds them to the receipt.
CREATE FUNCTION comind_private.with_lens_erased(v comind.receipt, e comind_private.lens_erasure, p_is_dry_run boolean)
RETURNS comind.receipt
LANGUAGE plpgsql AS $$
DECLARE
    v_turns uuid[];
    v_turn turns;
    v_contexts text[];
    v_goal uuid;
BEGIN
    IF NOT p_is_dry_run THEN
        PERFORM lock_context(e.tenant, held) FROM contexts_of(e) held;
        PERFORM FROM goals g WHERE g.tenant = e.tenant AND g.id = ANY (e.goals) FOR UPDATE;
        PERFORM FROM identities i WHERE i.tenant = e.tenant AND i.context = e.identity FOR UPDATE;
        e.goals := goals_among(e.tenant, e.goals);
    END IF;
    v_turns := turns_showing(e);
    v.goals := v.goals + cardinality(e.goals);
    v.identities := v.identities + (SELECT count(*) FROM own_identity(e.tenant, e.identity));
    v.reasons := v.reasons || to_jsonb(ARRAY(
        SELECT jsonb_build_object('id', id, 'kind', 'trace', 'reason', 'copy', 'cause', NULL)
        FROM unnest(v_turns) id
        WHERE id <> ALL (v.traces)));
    v.traces := ARRAY(SELECT DISTINCT unnest(v.traces || v_turns) ORDER BY 1);
    IF p_is_dry_run THEN
        RETURN v;
    END IF;

    FOR v_turn IN SELECT * FROM turns t WHERE t.tenant = e.tenant AND t.id = ANY (v_turns) ORDER BY t.id LOOP
        PERFORM replace_texts(v_turn, texts_to_change(v_turn));
    END LOOP;
    v_contexts := ARRAY(
        SELECT DISTINCT p.context FROM contexts_of(e) top
        JOIN prompt_parts p ON p.tenant = e.tenant AND p.context >= top AND p.context < end_of_subtree(top));
    FOREACH v_goal IN ARRAY e.goals LOOP
        PERFORM delete_goal(goal_by_id(e.tenant, v_goal));
    END LOOP;
    PERFORM delete_identity(e.tenant, e.identity) WHERE e.identity IS NOT NULL;
    PERFORM erase_lens_copies(e.tenant, path) FROM unnest(v_contexts) path;
    RETURN v;
END
$$;
