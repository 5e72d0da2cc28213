-- Says why a conclusion of the branch cannot merge into the parent, or returns NULL if it can.
-- p_merged maps the branch's conclusions that have merged so far to the parent's.
CREATE FUNCTION comind_private.conflict_of(
    p_branch comind_private.branches, p_new comind_private.memories, p_merged jsonb
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_sources memories[] := ARRAY(
        SELECT memory_by_id(e.tenant, e.to_id)
        FROM edges e
        WHERE e.tenant = p_new.tenant
            AND e.from_id = p_new.id
            AND e.relation = 'derived_from');
    v_rivals memories[];
BEGIN
    p_new.scratch := NULL;
    v_rivals := ARRAY(SELECT k FROM same_key(p_new) k WHERE NOT is_repeat(k, p_new));
    RETURN CASE
        WHEN p_new.stale
            OR EXISTS (
                SELECT FROM unnest(v_sources) s
                WHERE s.scratch IS NULL
                    AND s.superseded_at > p_branch.opened_at)
            THEN 'one of its sources has changed meanwhile'
        WHEN EXISTS (
            SELECT FROM unnest(v_sources) s
            WHERE s.scratch IS NOT NULL
                AND s.type <> 'OBSERVATION'
                AND NOT p_merged ? s.id::text)
            THEN 'it rests on a conclusion that did not merge'
        WHEN EXISTS (
            SELECT FROM unnest(v_rivals) k
            WHERE k.valid_until IS NULL
                AND greatest(k.updated_at, k.touched_at) > p_branch.opened_at)
            THEN 'the parent has changed the conclusion with its key meanwhile'
        WHEN EXISTS (
            SELECT FROM unnest(v_rivals) k
            WHERE k.valid_until IS NULL
                AND is_owners_canon(k))
            THEN 'its key belongs to a canonical conclusion'
    END;
END
$$;

-- Stores the conclusion again outside the branch, so that the parent's rules for keys and repeats apply to it.
-- The scratch observations that it cites are kept with it.
CREATE FUNCTION comind_private.merge_conclusion(p_new comind_private.memories, p_merged jsonb) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant text := p_new.tenant;
    v_edges edges[] := ARRAY(
        SELECT ROW(e.*)::edges FROM edges e
        WHERE e.tenant = v_tenant
            AND e.from_id = p_new.id
            AND e.relation = 'derived_from');
    v_evidence jsonb;
    v_kept comind.remembered;
BEGIN
    PERFORM move_tier(s, p_tier => 'warm', p_reason => 'evidence from a branch')
    FROM unnest(v_edges) e, locked_memory(v_tenant, e.to_id) s
    WHERE s.scratch IS NOT NULL
        AND s.type = 'OBSERVATION';
    SELECT jsonb_object_agg(
        coalesce(p_merged ->> e.to_id::text, e.to_id::text),
        given(jsonb_build_object(
            'quote', CASE WHEN NOT p_merged ? e.to_id::text THEN e.quote END,
            'weight', e.weight,
            'rationale', e.rationale)))
    INTO v_evidence
    FROM unnest(v_edges) e;
    SELECT * INTO v_kept
    FROM comind.conclude(
        v_tenant,
        type => p_new.type,
        content => p_new.content,
        sources => ARRAY(SELECT jsonb_object_keys(v_evidence)::uuid),
        context => p_new.context,
        key => p_new.fact_key,
        at => p_new.at,
        title => p_new.title,
        confidence => p_new.confidence,
        importance => p_new.importance,
        tags => p_new.tags,
        metadata => p_new.metadata,
        attribution => p_new.attribution,
        modality => p_new.modality,
        doubt => p_new.doubt,
        half_life_days => p_new.half_life_days,
        source_type => p_new.source_type,
        evidence => v_evidence,
        goals => (
            SELECT coalesce(
                jsonb_object_agg(
                    l.goal_id, given(jsonb_build_object('strength', l.strength, 'rationale', l.rationale))),
                '{}')
            FROM goal_links l
            WHERE l.tenant = v_tenant
                AND l.memory_id = p_new.id),
        skip_erased => true,
        model => (settings_of(v_tenant)).model,
        vectors => vectors_of(p_new));
    PERFORM refuse(CASE v_kept.outcome
        WHEN 'erased' THEN 'the owner has forgotten a conclusion from one of its sources'
    END);
    -- The copy is tied to the turn that wrote the original, so that erasing what that turn was shown reaches it too.
    INSERT INTO turn_memories (tenant, turn_id, memory_id, was_shown, was_written)
    SELECT v_tenant, t.turn_id, v_kept.id, false, true
    FROM turn_memories t
    WHERE t.tenant = v_tenant
        AND t.memory_id = p_new.id
        AND t.was_written
        AND v_kept.outcome = 'created'
    ON CONFLICT DO NOTHING;
    RETURN v_kept.id;
END
$$;

CREATE FUNCTION comind_private.settle(p_branch comind_private.branches, p_verified uuid[])
RETURNS comind_private.branches
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_merged jsonb := '{}';
    v_new memories;
BEGIN
    -- An erasure of a conclusion needs its context, and one of a source's words needs that source.
    PERFORM lock_context(p_branch.tenant, merging.context)
    FROM (
        SELECT DISTINCT m.context FROM memories m
        WHERE m.tenant = p_branch.tenant
            AND m.id = ANY (p_verified)
        ORDER BY 1) merging;
    PERFORM hold_memories(p_branch.tenant, ARRAY(
        SELECT e.to_id FROM edges e
        WHERE e.tenant = p_branch.tenant
            AND e.from_id = ANY (p_verified)
            AND e.relation = 'derived_from'));
    FOR v_new IN
        SELECT * FROM memories m
        WHERE m.tenant = p_branch.tenant
            AND m.id = ANY (p_verified)
            AND m.scratch = p_branch.id::text
            AND m.expires_at > v_now
            AND m.valid_until IS NULL
        ORDER BY m.id
    LOOP
        BEGIN
            PERFORM refuse(conflict_of(p_branch, v_new, v_merged));
            v_merged := v_merged || jsonb_build_object(v_new.id, merge_conclusion(v_new, v_merged));
        EXCEPTION WHEN SQLSTATE 'CM001' THEN
            p_branch.conflicts := p_branch.conflicts || jsonb_build_object('id', v_new.id, 'reason', SQLERRM);
        END;
    END LOOP;
    UPDATE memories m SET expires_at = v_now
    WHERE m.tenant = p_branch.tenant
        AND m.expires_at > v_now
        AND m.scratch = p_branch.id::text;
    p_branch.merged := ARRAY(SELECT DISTINCT j.value::uuid FROM jsonb_each_text(v_merged) j ORDER BY 1);
    UPDATE branches b
    SET status = 'settled',
        settled_at = v_now,
        spent = p_branch.spent,
        conflicts = p_branch.conflicts,
        merged = p_branch.merged
    WHERE b.tenant = p_branch.tenant
        AND b.id = p_branch.id
    RETURNING * INTO p_branch;
    PERFORM audit(p_branch.tenant, 'settle_branch', p_branch.id, jsonb_build_object(
        'merged', p_branch.merged, 'conflicts', p_branch.conflicts));
    RETURN p_branch;
END
$$;

CREATE FUNCTION comind.settle(
    tenant text, id uuid, verified uuid[] DEFAULT '{}', discard boolean DEFAULT false, within text DEFAULT NULL
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v branches;
    v_turns uuid[];
BEGIN
    PERFORM require_writable(tenant, within, 'branch', id);
    PERFORM require_writable(tenant, within, 'memory', VARIADIC verified);
    PERFORM refuse('discard merges nothing, so it does not go with verified')
    WHERE discard
        AND cardinality(verified) > 0;
    PERFORM lock_tenant(tenant);
    v := live_branch(tenant, id);
    v_turns := ARRAY(
        SELECT t.id FROM turns t
        WHERE t.tenant = v.tenant
            AND t.branch_id = v.id);
    PERFORM refuse(format('memory %s is not a conclusion of this branch', m.id))
    FROM unnest(verified) wanted, memory_by_id(v.tenant, wanted) m
    WHERE m.scratch IS DISTINCT FROM v.id::text OR m.type = 'OBSERVATION';
    PERFORM refuse('a turn is still running in this branch')
    FROM turns t
    WHERE t.tenant = v.tenant
        AND t.id = ANY (v_turns)
        AND t.lease_until > clock_timestamp();
    PERFORM close_calls(tenant, v_turns, p_is_over => true);
    v := settle(v, CASE
        WHEN NOT discard
            THEN verified || ARRAY(
                SELECT a.memory_id FROM turns t
                JOIN turn_artifacts a ON a.tenant = t.tenant AND a.turn_id = t.id
                WHERE t.tenant = v.tenant
                    AND t.id = ANY (v_turns)
                    AND t.status = 'completed')
    END);
    PERFORM leave_tenant(v_outer);
    RETURN branch_of(v);
END
$$;
COMMENT ON FUNCTION comind.settle IS
    'Ends a branch, once. '
    'The conclusions of its completed turns, and those that the owner names as `verified`, '
    'merge with their evidence unless they conflict with the parent''s changes. The rest expires. '
    '`discard` merges nothing, and is refused together with `verified`.';

-- Settles a branch that a turn opened for itself. If the branch found a way that works, that lesson is stored as an
-- insight, with the branch's tool calls as evidence.
CREATE FUNCTION comind_private.settle_side_run(p_turn comind_private.turns, p_run jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v branches;
    v_evidence uuid[] := '{}';
    v_lesson uuid;
BEGIN
    SELECT * INTO v FROM branches b
    WHERE b.tenant = p_turn.tenant
        AND b.id = (p_run ->> 'id')::uuid
        AND b.turn_id = p_turn.id
        AND b.status = 'open'
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    v.spent := jsonb_populate_record(v.spent, p_run -> 'spent');
    IF p_turn.status = 'completed' AND p_run ->> 'lesson' IS NOT NULL THEN
        v_evidence := ARRAY(
            SELECT r.id
            FROM comind.remember_many(v.tenant, (
                SELECT jsonb_agg(jsonb_build_object(
                    'content', said, 'role', 'tool', 'context', v.context, 'scratch', v.id, 'importance', 0.2))
                FROM jsonb_array_elements_text(p_run -> 'evidence') said)) r);
        SELECT c.id INTO v_lesson
        FROM comind.conclude(v.tenant, type => 'INSIGHT', content => p_run ->> 'lesson', sources => v_evidence) c;
    END IF;
    v := settle(v, ARRAY[v_lesson]);
    INSERT INTO turn_memories (tenant, turn_id, memory_id, was_shown, was_written)
    SELECT v.tenant, p_turn.id, unnest(v_evidence), false, true
    WHERE v.merged <> '{}';
END
$$;
