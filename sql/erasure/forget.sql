-- Locks all that the erasure reaches, and nothing else. Whoever derives from a memory, or stores a turn that showed it,
-- holds its row. So once a search under lock finds nothing new, nothing new can come.
CREATE FUNCTION comind_private.locked_reach(
    e comind_private.erasure, p_reach comind_private.reached[], p_reach_name text
) RETURNS comind_private.reached[]
LANGUAGE plpgsql AS $$
DECLARE
    v_locked uuid[];
    v_wanted uuid[];
BEGIN
    LOOP
        v_wanted := ids_of(p_reach, 'memory', 'source', 'anchor');
        EXIT WHEN v_wanted = v_locked;
        PERFORM lock_context(e.tenant, reached.context)
        FROM (
            SELECT DISTINCT m.context FROM memories m
            WHERE m.tenant = e.tenant
                AND m.id = ANY (v_wanted)
            ORDER BY 1) reached;
        PERFORM FROM memories m WHERE m.tenant = e.tenant AND m.id = ANY (v_wanted) ORDER BY m.id FOR UPDATE;
        -- Another erasure may have taken some meanwhile.
        p_reach := ARRAY(
            SELECT r FROM unnest(p_reach) r
            WHERE NOT any_erased(e.tenant, array_remove(ARRAY[r.origin], NULL))
                AND (r.kind NOT IN ('memory', 'source') OR NOT any_erased(e.tenant, ARRAY[r.id])));
        v_locked := ids_of(p_reach, 'memory', 'source', 'anchor');
        p_reach := extended_reach(e, p_reach, p_reach_name, p_is_locked => true);
    END LOOP;
    RETURN p_reach;
END
$$;

-- Carries out what the receipt lists. All of it is locked.
CREATE FUNCTION comind_private.erase_reach(
    e comind_private.erasure, p_reach comind_private.reached[], p_reach_name text, v comind.receipt
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_going uuid[] := v.erased || v.derived;
    v_again rederivations[] := ARRAY(SELECT r FROM to_derive_again(e.tenant, v) r);
    v_anchors uuid[] := ids_of(p_reach, 'anchor');
    v_redaction record;
    v_calls record;
BEGIN
    PERFORM queue_rederivations(e.tenant, v_again);

    -- The tombstones are made from the memories, so they must be written before those are deleted.
    INSERT INTO tombstones (tenant, digest, erased_id)
    SELECT m.tenant, m.source_key, m.id FROM memories m
    WHERE m.tenant = e.tenant
        AND m.id = ANY (v.erased || v.redacted)
        AND m.source_key IS NOT NULL
    UNION ALL
    SELECT m.tenant, conclusion_digest(m.type, edge.to_id, m.context), m.id
    FROM memories m
    JOIN edges edge ON edge.tenant = m.tenant AND edge.from_id = m.id AND edge.relation = 'derived_from'
    WHERE m.tenant = e.tenant
        AND m.id = ANY (v.erased)
        AND edge.to_id NOT IN (SELECT unnest(v_going))
    UNION ALL
    SELECT e.tenant, anchor_digest(reply), reply FROM unnest(v_anchors) reply
    ON CONFLICT DO NOTHING;

    DELETE FROM anchors a WHERE a.tenant = e.tenant AND a.response_id = ANY (v_anchors);
    FOR v_calls IN
        SELECT c.turn_id, array_agg(c.id) AS ids FROM tool_calls c
        WHERE c.tenant = e.tenant
            AND c.id = ANY (ids_of(p_reach, 'tool_call'))
        GROUP BY c.turn_id
    LOOP
        PERFORM erase_call_texts(turn_by_id(e.tenant, v_calls.turn_id), v_calls.ids);
    END LOOP;
    IF p_reach_name = 'shown' THEN
        PERFORM erase_turn_texts(e.tenant, turns_holding(e.tenant, v_going));
    END IF;
    -- Copies are found by the memories' text, so the traces come before any redaction.
    PERFORM erase_from_traces(e.tenant, v_going, p_redacted => v.redacted);
    e.going := v_going || v.redacted;
    PERFORM erase_rejections(e);
    FOR v_redaction IN SELECT * FROM redactions(e, p_reach) r WHERE r.id = ANY (v.redacted) LOOP
        PERFORM redact_message(memory_by_id(e.tenant, v_redaction.id), v_redaction.content, v_redaction.words);
    END LOOP;
    PERFORM delete_memories(e.tenant, v_going);
END
$$;

-- The turns of a thread or a context that go with this batch, which for the last are all of them. It gives those that
-- still had text, and what a thread's turns wrote outside it, to which nothing leads once they have gone.
CREATE FUNCTION comind_private.erase_turns(
    e comind_private.erasure, p_inputs uuid[], OUT with_text uuid[], OUT written uuid[]
)
LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[];
BEGIN
    SELECT array_agg(t.id), coalesce(array_agg(t.id) FILTER (WHERE NOT t.is_erased), '{}') INTO v_ids, with_text
    FROM (
        SELECT t.* FROM turns t
        WHERE t.tenant = e.tenant
            AND t.context >= e.context
            AND t.context < end_of_subtree(e.context)
            AND p_inputs IS NULL
        UNION ALL
        SELECT t.* FROM turn_memories h
        JOIN turns t ON t.tenant = h.tenant AND t.id = h.turn_id AND t.input_id = h.memory_id
        WHERE h.tenant = e.tenant
            AND h.memory_id = ANY (p_inputs)) t
    WHERE is_in_scope(e, t.context, t.thread);
    IF NOT e.is_dry_run THEN
        PERFORM keep_costs_of_turns(
            e.tenant, v_ids, p_context => CASE WHEN e.thread IS NULL THEN parent_context(e.context) ELSE e.context END);
    END IF;
    written := ARRAY(
        SELECT m.id FROM unnest(v_ids) turn, written_by(e.tenant, turn) m
        WHERE e.thread IS NOT NULL
            AND m.thread IS NULL);
    IF NOT e.is_dry_run THEN
        DELETE FROM turns t WHERE t.tenant = e.tenant AND t.id = ANY (v_ids);
    END IF;
END
$$;

-- One try at one batch, or a dry run of it. p_found is what a search without locks has found for the ids.
CREATE FUNCTION comind_private.erase_batch(
    e comind_private.erasure, p_found comind_private.reached[], p_reach_name text, p_sources boolean, p_limit integer
) RETURNS comind.receipt
LANGUAGE plpgsql AS $$
DECLARE
    v_is_everything boolean := e.context = '' AND e.thread IS NULL;
    v_is_last boolean := true;
    v_targets uuid[];
    v_turns uuid[] := '{}';
    v_written uuid[];
    v comind.receipt;
BEGIN
    IF NOT e.is_dry_run THEN
        PERFORM lock_tenant(e.tenant, p_alone => v_is_everything IS TRUE);
    END IF;
    IF e.context IS NOT NULL THEN
        v_targets := erasure_targets(e, NULL, p_limit);
        v_is_last := p_limit IS NULL OR cardinality(v_targets) < p_limit;
        SELECT t.with_text, t.written INTO v_turns, v_written
        FROM erase_turns(e, p_inputs => CASE WHEN NOT v_is_last THEN v_targets END) t;
        IF v_is_last AND NOT e.is_dry_run THEN
            -- Those turns may have written more before they went. Any turn that is there from now on is a later one.
            v_targets := erasure_targets(e, NULL, NULL);
            e.has_erased_turns := true;
        END IF;
        p_found := extended_reach(
            e, named_reach(e, v_targets || v_written, p_sources), p_reach_name, p_is_locked => false);
    END IF;
    IF NOT e.is_dry_run THEN
        p_found := locked_reach(e, p_found, p_reach_name);
    END IF;
    v := receipt_for(e, p_found, v_turns);
    v.is_complete := v_is_last;
    IF NOT e.is_dry_run THEN
        PERFORM erase_reach(e, p_found, p_reach_name, v);
    END IF;

    IF e.context IS NOT NULL AND v_is_last THEN
        IF e.thread IS NULL THEN
            v.goals := (SELECT count(*) FROM goals g WHERE g.tenant = e.tenant AND is_within(g.context, e.context));
            v.identities := (
                SELECT count(DISTINCT i.context) FROM identities i
                WHERE i.tenant = e.tenant
                    AND is_within(i.context, e.context));
            v.keys := erase_keys(e.tenant, e.context, e.is_dry_run);
        END IF;
        IF NOT e.is_dry_run THEN
            PERFORM erase_threads(e.tenant, p_context => e.context, p_thread => e.thread);
            PERFORM erase_lenses(e.tenant, e.context) WHERE e.thread IS NULL;
            PERFORM erase_context_from_costs(e.tenant, e.context, p_if_empty => e.thread IS NOT NULL);
            PERFORM erase_settings(e.tenant) WHERE v_is_everything;
        END IF;
    END IF;
    RETURN v;
END
$$;

CREATE FUNCTION comind.forget(
    tenant text, ids uuid[] DEFAULT NULL, context text DEFAULT NULL, thread text DEFAULT NULL,
    everything boolean DEFAULT false, dry_run boolean DEFAULT false, reach text DEFAULT 'used',
    sources boolean DEFAULT false, wait float8 DEFAULT 5, "limit" integer DEFAULT NULL, continues uuid DEFAULT NULL,
    identity boolean DEFAULT false, until timestamptz DEFAULT NULL, within text DEFAULT NULL
) RETURNS SETOF comind.receipt
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
SET enable_seqscan = off SET lock_timeout = 0 ROWS 1 AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, context);
    -- A default context is never the scope, or a missing argument would erase all of it.
    v_names_context boolean := btrim(coalesce(context, ''), '/') <> '';
    v_deadline timestamptz;
    v_found reached[];
    e erasure;
    v_lens lens_erasure;
    v comind.receipt;
BEGIN
    PERFORM refuse(until_problem(
        until, p_context => context, p_reach => reach,
        p_has_scope => ids IS NULL AND identity IS NOT TRUE AND (v_names_context OR thread IS NOT NULL OR everything)));
    PERFORM refuse(CASE
        WHEN everything AND within IS NOT NULL
            THEN 'everything is the whole tenant, which a confined call cannot forget: name its context'
        WHEN (ids IS NOT NULL)::integer
                + (v_names_context OR thread IS NOT NULL OR identity IS TRUE)::integer
                + (everything IS TRUE)::integer <> 1
            OR ids = '{}'
            OR identity AND thread IS NOT NULL
            THEN 'name one scope to forget: ids, a thread, a context other than the root, an identity, or everything'
        WHEN dry_run IS NULL THEN 'dry_run must be true or false'
        WHEN sources IS NULL THEN 'sources must be true or false'
        WHEN sources AND ids IS NULL THEN 'sources is for forgetting conclusions by their ids'
        WHEN NOT dry_run AND NOT sees_latest_commits()
            THEN 'forget needs read committed isolation: an older snapshot could miss what has been derived since'
        ELSE coalesce(
            choice_problem('reach', reach, '{used,shown}'),
            range_problem('wait', wait, 0, 86400),
            range_problem('limit', coalesce("limit", 1), 1, 2147483647))
    END);
    v_lens.tenant := tenant;
    v_lens.goals := goals_among(tenant, ids);
    IF within IS NOT NULL THEN
        -- A goal that the caller cannot see is taken for a memory, like any id that does not exist.
        v_lens.goals := ARRAY(SELECT id FROM unnest(v_lens.goals) id WHERE NOT is_hidden(tenant, within, 'goal', id));
    END IF;
    IF identity THEN
        v_lens.identity := v_context;
    END IF;
    IF identity OR v_lens.goals <> '{}' THEN
        ids := ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(v_lens.goals));
    END IF;
    PERFORM require_writable(tenant, within, 'memory', VARIADIC ids);
    PERFORM require_writable(tenant, within, 'goal', VARIADIC v_lens.goals);
    e.tenant := tenant;
    e.context := CASE WHEN ids IS NULL THEN v_context END;
    e.thread := thread;
    e.is_dry_run := dry_run;
    e.has_erased_turns := false;

    -- It never queues for long, since others would queue behind what it holds. It lets go of all, and tries again.
    PERFORM set_config('lock_timeout', ceil(date_part('epoch', deadlock_timeout() / 10) * 1000)::text, true);
    WHILE v.is_complete IS NULL LOOP
        BEGIN
            IF until IS NOT NULL THEN
                v := forget_older(e, until, p_limit => "limit");
            ELSIF ids IS NOT NULL AND v_found IS NULL THEN
                -- A memory may have been shown to very many turns, so they are read before anything is locked.
                v_found := extended_reach(
                    e, named_reach(e, erasure_targets(e, ids, NULL), sources), reach, p_is_locked => false);
            ELSE
                v := with_lens_erased(
                    erase_batch(e, v_found, p_reach_name => reach, p_sources => sources, p_limit => "limit"),
                    v_lens, p_is_dry_run => dry_run);
            END IF;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            v_deadline := coalesce(v_deadline, clock_timestamp() + wait * interval '1 second');
            IF clock_timestamp() >= v_deadline THEN
                RAISE lock_not_available USING MESSAGE = format(
                    'this call erased nothing, since an open transaction%s still held a context or a memory that it '
                    'reaches after %s seconds: try again once that has ended, or raise wait',
                    CASE WHEN until IS NOT NULL THEN ' or a running turn' END, wait);
            END IF;
            PERFORM pg_sleep_for(deadlock_timeout() / 5 * random());
        END;
    END LOOP;

    v.at := clock_timestamp();
    v.dry_run := dry_run;
    IF NOT dry_run THEN
        v.id := coalesce(continues, gen_random_uuid());
        PERFORM audit(tenant, 'forget', v.id, jsonb_build_object(
            'erased', cardinality(v.erased),
            'derived', cardinality(v.derived),
            'goals', v.goals,
            'identities', v.identities));
    END IF;
    RETURN NEXT v;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.forget IS
    'Erases memories, a thread of a context, a context with its descendants, or everything. With them go their copies, '
    'the conclusions that cite them, and the replies that used them; or with the reach `shown`, all that was written '
    'after showing them. With `until` it takes only what is older, and nothing that used it. '
    '`sources` also takes the words that a conclusion was drawn from, in its own context. It waits up to `wait` '
    'seconds for transactions that hold what it reaches. With `limit` it takes one batch of a thread or a context: '
    'call it until the receipt `is_complete`, with the first receipt''s id as `continues`. '
    '`ids` may name goals. With `identity` it erases only the context''s own identity.';
