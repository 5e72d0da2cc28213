-- How far an erasure reaches. docs/explanations/erasure.md gives the rule in words.

-- One thing that an erasure has come to. `origin` is the named memory whose words are looked for from here on, and
-- `cause` the memory that led here. The kinds are
--   memory, which goes;
--   source, a message that loses some words;
--   tool_call, whose text goes;
--   anchor, which goes, and has the id of the reply that wrote it; and
--   turn, which has been examined.
CREATE TYPE comind_private.reached AS (kind text, id uuid, origin uuid, reason text, cause uuid);

CREATE FUNCTION comind_private.ids_of(p_reach comind_private.reached[], VARIADIC p_kinds text[]) RETURNS uuid[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT DISTINCT r.id FROM unnest(p_reach) r WHERE r.kind = ANY (p_kinds) ORDER BY 1)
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
            SELECT step.*
            FROM reached r,
                LATERAL (
                    SELECT e.from_id, false FROM edges e
                    WHERE e.tenant = p_tenant
                        AND e.to_id = r.id
                        AND e.relation = 'derived_from'
                    UNION ALL
                    SELECT t.turn_id, true FROM holders_of(p_tenant, ARRAY[r.id]) t
                    WHERE NOT r.is_turn
                        AND t.was_shown
                    UNION ALL
                    SELECT t.memory_id, false FROM turn_memories t
                    WHERE r.is_turn
                        AND t.tenant = p_tenant
                        AND t.turn_id = r.id
                        AND t.was_written
                    UNION ALL
                    SELECT reply.id, false
                    FROM memories m, added_replies_after(ROW(m.*), p_is_next => false) reply
                    WHERE m.tenant = p_tenant
                        AND m.id = r.id
                        AND m.id = ANY (p_ids)
                    OFFSET 0) step
        )
        SELECT r.id FROM reached r
        WHERE NOT r.is_turn
        ORDER BY r.id);
END
$$;

-- The observations that a turn wrote: its response, and the evidence of a branch that it tried.
CREATE FUNCTION comind_private.written_by(p_tenant text, p_turn uuid) RETURNS SETOF comind_private.memories
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT m.* FROM turn_memories h
    JOIN memories m ON m.tenant = h.tenant AND m.id = h.memory_id
    WHERE h.tenant = p_tenant
        AND h.turn_id = p_turn
        AND h.was_written
        AND m.type = 'OBSERVATION'
$$;

CREATE FUNCTION comind_private.replies_to(p_tenant text, p_message uuid) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT reply.id FROM turn_memories h
        JOIN turns t ON t.tenant = h.tenant AND t.id = h.turn_id AND t.input_id = h.memory_id
        CROSS JOIN written_by(p_tenant, t.id) reply
        WHERE h.tenant = p_tenant
            AND h.memory_id = p_message
        UNION
        SELECT reply.id FROM memories m, added_replies_after(ROW(m.*), p_is_next => true) reply
        WHERE m.tenant = p_tenant
            AND m.id = p_message
            AND m.role = 'user');
END
$$;

-- Adds what goes whatever its words: the conclusions that cite a memory, and the reply to a message.
CREATE FUNCTION comind_private.with_certain_reach(p_tenant text, p_reach comind_private.reached[])
RETURNS comind_private.reached[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN p_reach || ARRAY(
        WITH RECURSIVE found (id, origin, reason, cause) AS (
            SELECT r.id, r.origin, r.reason, r.cause FROM unnest(p_reach) r WHERE r.kind = 'memory'
            UNION
            SELECT step.id, f.origin, step.reason, f.id
            FROM found f,
                LATERAL (
                    SELECT e.from_id, 'derived' FROM edges e
                    WHERE e.tenant = p_tenant
                        AND e.to_id = f.id
                        AND e.relation = 'derived_from'
                    UNION ALL
                    SELECT reply, 'reply' FROM unnest(replies_to(p_tenant, f.id)) reply
                    OFFSET 0) step (id, reason)
        )
        SELECT DISTINCT ON (f.origin, f.id) ('memory', f.id, f.origin, f.reason, f.cause)::reached
        FROM found f
        WHERE NOT EXISTS (SELECT FROM unnest(p_reach) r WHERE (r.kind, r.id, r.origin) = ('memory', f.id, f.origin))
        ORDER BY f.origin, f.id, f.cause);
END
$$;

CREATE FUNCTION comind_private.anchor_text(p_anchor jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN jsonb_build_array(
    p_anchor -> 'goal', p_anchor -> 'constraints', p_anchor -> 'criteria', p_anchor -> 'plan', p_anchor -> 'progress');

-- The turns that had the words before them, and have not been examined. Those are the turns that held something in
-- the reach, and the later ones of their threads whose anchor carried the words on.
CREATE FUNCTION comind_private.exposed_turns(
    e comind_private.erasure, p_reach comind_private.reached[], f comind_private.fingerprint
) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH holding AS (
            SELECT DISTINCT t.id, t.context, t.thread
            FROM holders_of(e.tenant, ids_of(p_reach, 'memory', 'source')) h
            JOIN turns t ON t.tenant = e.tenant AND t.id = h.turn_id
            WHERE e.has_erased_turns OR NOT is_in_scope(e, t.context, t.thread)
        ),
        later AS MATERIALIZED (
            SELECT t.id
            FROM (SELECT DISTINCT ON (h.context, h.thread) * FROM holding h ORDER BY h.context, h.thread, h.id) first
            JOIN turns t ON t.tenant = e.tenant AND t.context = first.context AND t.thread = first.thread
            WHERE t.id > first.id
                AND f.language IS NOT NULL
            EXCEPT SELECT h.id FROM holding h
            EXCEPT SELECT unnest(ids_of(p_reach, 'turn'))
        )
        SELECT h.id FROM holding h
        EXCEPT SELECT unnest(ids_of(p_reach, 'turn'))
        UNION
        SELECT x.turn_id FROM later l
        JOIN turn_texts x ON x.tenant = e.tenant AND x.turn_id = l.id
        WHERE repeats(anchor_text(x.fields #> '{packet,anchor}'), f)
        ORDER BY 1);
END
$$;

-- What a turn made with the origin. Unless it is a dry run, the trace loses those words at once.
CREATE FUNCTION comind_private.uses_by_turn(
    e comind_private.erasure, t comind_private.turns, p_origin uuid, p_named uuid[], f comind_private.fingerprint
) RETURNS comind_private.reached[]
LANGUAGE plpgsql AS $$
DECLARE
    v_trace text := (
        SELECT x.fields - 'quotes' FROM turn_texts x WHERE x.tenant = t.tenant AND x.turn_id = t.id);
    v_calls tool_calls[] := ARRAY(
        SELECT ROW(c.*)::tool_calls FROM tool_calls c WHERE c.tenant = t.tenant AND c.turn_id = t.id);
    v_written memories[] := ARRAY(SELECT m FROM written_by(t.tenant, t.id) m);
    v_uses reached[] := ARRAY(
        SELECT ('memory', m.id, p_origin, 'cited', c.memory_id)::reached
        FROM candidates_of(t.tenant, t.id) c, unnest(v_written) m
        WHERE c.memory_id = ANY (p_named)
            AND c.is_cited
            AND m.id = t.response_id);
    v_all text := concat_ws(' | ',
        v_trace,
        (SELECT string_agg(c.texts::text, ' | ') FROM unnest(v_calls) c),
        (SELECT string_agg(m.content, ' | ') FROM unnest(v_written) m));
BEGIN
    -- Most turns hold none of the words, and finding their excuses costs more than this.
    IF NOT repeats(v_all, f) THEN
        RETURN v_uses || ('turn', t.id, p_origin, NULL, NULL)::reached;
    END IF;
    f := unexcused(f, e, t);
    IF NOT e.is_dry_run THEN
        PERFORM replace_texts(t, struck(texts_to_change(t), f));
    END IF;
    RETURN v_uses
        || ARRAY(
            SELECT ('memory', m.id, p_origin, 'repeated', p_origin)::reached FROM unnest(v_written) m
            WHERE repeats(m.content, f)
                AND m.id <> ALL (ids_of(v_uses, 'memory')))
        || ARRAY(
            SELECT ('tool_call', c.id, p_origin, 'repeated', p_origin)::reached FROM unnest(v_calls) c
            WHERE repeats(concat_ws(' | ', c.texts -> 'arguments', c.texts -> 'result', c.texts -> 'problem'), f))
        || ('turn', t.id, p_origin, CASE WHEN repeats(v_trace, f) THEN 'repeated' END, p_origin)::reached;
END
$$;

-- The working memories that hold the words, in the threads of the turns that were examined.
CREATE FUNCTION comind_private.anchors_repeating(
    e comind_private.erasure, p_reach comind_private.reached[], p_origin uuid, f comind_private.fingerprint
) RETURNS comind_private.reached[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH suspects AS MATERIALIZED (
            SELECT a.response_id, a.context, a.thread, anchor_text(to_jsonb(a)) AS text
            FROM (
                SELECT DISTINCT t.context, t.thread
                FROM unnest(ids_of(p_reach, 'turn')) examined
                JOIN turns t ON t.tenant = e.tenant AND t.id = examined) thread
            JOIN anchors a ON a.tenant = e.tenant AND a.context = thread.context AND a.thread = thread.thread
            WHERE repeats(anchor_text(to_jsonb(a)), f)
                AND a.response_id <> ALL (ids_of(p_reach, 'anchor'))
        )
        SELECT ('anchor', s.response_id, p_origin, 'repeated', p_origin)::reached
        FROM suspects s
        JOIN turns t ON t.tenant = e.tenant AND t.context = s.context AND t.thread = s.thread
        WHERE t.response_id = s.response_id
            AND repeats(s.text, unexcused(f, e, ROW(t.*))));
END
$$;

-- The conclusions of a redacted message that go with its words: a summary or a procedure that repeats any of them,
-- and another conclusion only if it has every rare term, and so says the same.
CREATE FUNCTION comind_private.restatements(
    p_tenant text, p_reach comind_private.reached[], p_origin uuid, f comind_private.fingerprint
) RETURNS comind_private.reached[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_claim integer[] := ARRAY(
        SELECT unnest(f.terms) INTERSECT SELECT unnest((memory_by_id(p_tenant, p_origin)).terms));
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT ('memory', m.id, p_origin, 'repeated', p_origin)::reached
        FROM unnest(with_dependents(p_tenant, ids_of(p_reach, 'source'))) dependent, memory_by_id(p_tenant, dependent) m
        WHERE m.type <> 'OBSERVATION'
            AND m.id <> ALL (ids_of(p_reach, 'memory'))
            AND CASE
                WHEN m.type IN ('SUMMARY', 'PROCEDURE') THEN repeats(m.content, f)
                ELSE v_claim <> '{}' AND v_claim <@ m.terms
            END);
END
$$;

-- The origin's fingerprint, which covers the quotes that its sources are about to lose.
CREATE FUNCTION comind_private.origin_fingerprint(
    e comind_private.erasure, p_reach comind_private.reached[], p_origin uuid
) RETURNS comind_private.fingerprint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN fingerprint_of(e, p_origin, ARRAY(
        SELECT part
        FROM source_messages(e.tenant, ARRAY[p_origin]) s,
            partial_quote(s.quote, (memory_by_id(e.tenant, s.id)).content) part
        WHERE part IS NOT NULL
            AND s.id = ANY (ids_of(p_reach, 'source'))));
END
$$;

-- Extends the reach of one origin as far as its words lead. It examines no turn twice, so a second call, under lock,
-- costs only what has happened since. A turn that has not ended may yet change, and is left for that second call.
CREATE FUNCTION comind_private.with_uses(
    e comind_private.erasure, p_reach comind_private.reached[], p_origin uuid, p_is_locked boolean
) RETURNS comind_private.reached[]
LANGUAGE plpgsql AS $$
DECLARE
    v_named uuid[] := ARRAY(
        SELECT r.id FROM unnest(p_reach) r WHERE r.kind = 'memory' AND r.reason IN ('named', 'source'));
    v_origin memories := (SELECT m FROM memories m WHERE m.tenant = e.tenant AND m.id = p_origin);
    v_size integer;
    v_id uuid;
    v_turn turns;
    v_uses reached[];
    f fingerprint;
BEGIN
    IF ids_of(p_reach, 'source', 'turn') = '{}'
        AND exposed_turns(e, p_reach, f) = '{}'
        AND NOT EXISTS (SELECT FROM exposed_added_replies(e, ids_of(p_reach, 'memory')))
        AND NOT may_reach_other_threads(e, v_origin)
    THEN
        RETURN p_reach;
    END IF;
    f := origin_fingerprint(e, p_reach, p_origin);
    p_reach := with_certain_reach(e.tenant, p_reach || restatements(e.tenant, p_reach, p_origin, f));
    e.going := e.going || ids_of(p_reach, 'memory');
    LOOP
        v_size := cardinality(p_reach);
        f.reached := ids_of(p_reach, 'memory');
        FOREACH v_id IN ARRAY exposed_turns(e, p_reach, f) LOOP
            SELECT * INTO v_turn FROM turns t WHERE t.tenant = e.tenant AND t.id = v_id;
            IF v_turn.response_id IS NULL AND NOT e.is_dry_run THEN
                CONTINUE WHEN NOT p_is_locked;
                v_turn := locked_turn(e.tenant, v_id);
            END IF;
            CONTINUE WHEN v_turn.id IS NULL;
            v_uses := uses_by_turn(e, v_turn, p_origin => p_origin, p_named => v_named, f => f);
            p_reach := p_reach || v_uses;
            f.reached := f.reached || ids_of(v_uses, 'memory');
        END LOOP;
        p_reach := p_reach || ARRAY(
            SELECT ('memory', reply, p_origin, 'repeated', p_origin)::reached
            FROM unnest(added_replies_using(
                e, v_origin,
                p_seen => ARRAY(SELECT r.id FROM unnest(p_reach) r WHERE r.reason IN ('named', 'source')),
                p_reached => ids_of(p_reach, 'memory', 'source'),
                f => f)) reply);
        EXIT WHEN cardinality(p_reach) = v_size;
        p_reach := with_certain_reach(e.tenant, p_reach);
    END LOOP;
    RETURN p_reach || anchors_repeating(e, p_reach, p_origin, f);
END
$$;

-- p_reach_name is `used`, or `shown` for all that was written after showing a memory.
CREATE FUNCTION comind_private.extended_reach(
    e comind_private.erasure, p_reach comind_private.reached[], p_reach_name text, p_is_locked boolean
) RETURNS comind_private.reached[]
LANGUAGE plpgsql AS $$
DECLARE
    v_origin record;
    v_extended reached[] := '{}';
BEGIN
    p_reach := with_certain_reach(e.tenant, p_reach);
    IF p_reach_name = 'shown' THEN
        p_reach := p_reach || ARRAY(
            SELECT ('memory', later.id, NULL, 'shown', NULL)::reached
            FROM (
                SELECT unnest(reach_of_erasure(e.tenant, ids_of(p_reach, 'memory')))
                EXCEPT SELECT unnest(ids_of(p_reach, 'memory'))) later (id));
    END IF;
    e.going := ids_of(p_reach, 'memory', 'source');
    FOR v_origin IN SELECT r.origin AS id, array_agg(r) AS reach FROM unnest(p_reach) r GROUP BY r.origin LOOP
        -- The widest reach has left no word to look for, but those of a redacted message, and in added replies.
        IF p_reach_name = 'used'
            OR ids_of(v_origin.reach, 'source') <> '{}'
            OR may_reach_other_threads(e, (SELECT m FROM memories m WHERE m.tenant = e.tenant AND m.id = v_origin.id))
        THEN
            v_origin.reach := with_uses(e, v_origin.reach, v_origin.id, p_is_locked);
        END IF;
        v_extended := v_extended || v_origin.reach;
    END LOOP;
    RETURN v_extended;
END
$$;
