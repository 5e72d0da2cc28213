-- The lines of the standing part that fit. Constraints may take the whole budget, and the rest only fills a share of
-- it. That share is the same with a query and without, or the part would change with the query.
CREATE FUNCTION comind_private.standing_lines(
    p_standing comind_private.memories[], p_tokens integer, p_is_short boolean,
    OUT lines comind_private.brief_line[], OUT tokens_left integer
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_kept_for_recall constant float8 := 0.5;
    c_share_of_one_constraint constant float8 := 0.5;
    c_share_of_one_fact constant float8 := 0.15;
    c_least_cut_tokens constant integer := 60;
    v_share float8;
    v_memory memories;
    v_line brief_line;
    v_parts text[] := '{}';
    v_cost integer;
    v_room integer;
    v_has_dropped_constraint boolean := false;
BEGIN
    lines := '{}';
    tokens_left := p_tokens;
    FOREACH v_memory IN ARRAY p_standing LOOP
        IF v_memory.type = 'CONSTRAINT' THEN
            v_share := c_share_of_one_constraint;
            v_room := tokens_left;
        ELSE
            EXIT WHEN v_has_dropped_constraint;
            v_share := c_share_of_one_fact;
            -- What the constraints have left is shared with recall.
            v_room := CASE WHEN v_parts <@ '{constraints}' THEN tokens_left * (1 - c_kept_for_recall) ELSE v_room END;
        END IF;
        v_line := line_of(
            v_memory, standing_part_of(v_memory.type), v_memory.content,
            p_most_tokens => greatest(p_tokens * v_share, c_least_cut_tokens)::integer,
            p_is_short => p_is_short);
        v_cost := cost_of(v_line, v_parts);
        IF v_cost <= v_room THEN
            lines := lines || v_line;
            v_parts := v_parts || v_line.part;
            tokens_left := tokens_left - v_cost;
            v_room := v_room - v_cost;
        ELSE
            -- Ids and dates go before any memory does.
            EXIT WHEN NOT p_is_short;
            v_has_dropped_constraint := v_has_dropped_constraint OR v_memory.type = 'CONSTRAINT';
        END IF;
    END LOOP;
    IF v_has_dropped_constraint THEN
        tokens_left := 0;
    END IF;
END
$$;

-- The lines for the best hits that fit, apart from the memories that are shown already.
CREATE FUNCTION comind_private.recalled_lines(
    p_tenant text, p_context text, p_hits comind.hit[], p_shown uuid[], p_tokens integer, p_now timestamptz
) RETURNS comind_private.brief_line[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_least_line_tokens constant integer := 40;
    c_least_cut_tokens constant integer := 60;
    -- A hit with less than this share of the best score would only distract.
    c_least_share_of_best constant float8 := 0.1;
    v_contexts text[] := lineage(p_context);
    v_left integer := p_tokens;
    v_hit comind.hit;
    v_memory memories;
    v_line brief_line;
    v_lines brief_line[] := '{}';
    v_parts text[] := '{}';
    v_cost integer;
BEGIN
    FOREACH v_hit IN ARRAY p_hits LOOP
        EXIT WHEN v_left < c_least_line_tokens OR v_hit.score < c_least_share_of_best * (p_hits[1]).score;
        CONTINUE WHEN v_hit.outdated AND v_hit.type <> 'OBSERVATION';
        FOREACH v_memory IN ARRAY in_place_of(memory_by_id(p_tenant, v_hit.id), v_contexts, p_now) LOOP
            CONTINUE WHEN v_memory.id = ANY (p_shown);
            v_line := line_of(
                v_memory, 'recalled', CASE v_memory.id WHEN v_hit.id THEN v_hit.passage ELSE v_memory.content END,
                p_most_tokens => greatest(p_tokens / 2, c_least_cut_tokens));
            v_cost := cost_of(v_line, v_parts);
            CONTINUE WHEN v_cost > v_left;
            v_lines := v_lines || v_line;
            v_parts := ARRAY[v_line.part];
            p_shown := p_shown || v_line.id;
            v_left := v_left - v_cost;
        END LOOP;
    END LOOP;
    RETURN v_lines;
END
$$;

CREATE TYPE comind.briefing AS (text text, standing text, tokens integer, memories comind.memory[]);
COMMENT ON TYPE comind.briefing IS
    'A brief. `text` starts with `standing`, which no query changes. `tokens` is an estimate that errs high. '
    '`memories` has one for each line, in the order of the text.';

CREATE FUNCTION comind.brief(
    tenant text, query text DEFAULT NULL, embedding halfvec DEFAULT NULL, context text DEFAULT '',
    tokens integer DEFAULT 1000, speaker text DEFAULT NULL, now timestamptz DEFAULT NULL, model text DEFAULT NULL,
    within text DEFAULT NULL
) RETURNS SETOF comind.briefing
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    -- These only bound how many memories are worth fetching.
    c_tokens_per_short_line constant integer := 8;
    c_tokens_per_hit constant integer := 40;
    c_spare constant integer := 10;
    c_most_hits constant integer := 500;
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, strict_context_path(context));
    v_now timestamptz := coalesce(now, statement_timestamp());
    v_standing memories[];
    v_fitted record;
    v_lines brief_line[];
    v_hits comind.hit[];
    v comind.briefing;
BEGIN
    PERFORM refuse(coalesce(
        range_problem('tokens', tokens, p_low => 1, p_high => 100000),
        CASE WHEN speaker IS NOT NULL THEN field_problem('speaker', to_jsonb(speaker)) END,
        time_problem('now', v_now)));
    v_standing := standing_memories(tenant, v_context, speaker, v_now, tokens / c_tokens_per_short_line + c_spare);
    v_fitted := standing_lines(v_standing, tokens, p_is_short => false);
    IF cardinality(v_fitted.lines) < cardinality(v_standing) THEN
        v_fitted := standing_lines(v_standing, tokens, p_is_short => true);
    END IF;
    v_lines := v_fitted.lines;
    v.standing := text_of(v_lines);

    -- A blank query is none: the user's last message may have been only an image.
    IF text_problem('query', query, p_most_bytes => NULL) IS NULL THEN
        -- Standing facts are searched too, so that their sources collapse under them.
        v_hits := ARRAY(
            SELECT h
            FROM comind.recall(
                tenant, query, embedding, v_context, now => v_now, skip_repeats => true, model => model,
                "limit" => least(v_fitted.tokens_left / c_tokens_per_hit + 2 * c_spare, c_most_hits)) h);
        v_lines := v_lines || recalled_lines(
            tenant, v_context, v_hits, ARRAY(SELECT l.id FROM unnest(v_lines) l), v_fitted.tokens_left, v_now);
    END IF;

    v.text := text_of(v_lines);
    v.tokens := estimate_tokens(v.text);
    v.memories := ARRAY(
        SELECT s
        FROM unnest(v_lines) l, comind.get(tenant, l.id) s
        ORDER BY array_position(brief_parts(), l.part), l.at, l.id);
    RETURN NEXT v;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.brief IS
    'A block of text for a prompt, within `tokens`: the constraints, main facts and open tasks that stand in a '
    'context, and then what the query recalls. `speaker` names the user, where several speak. Changes nothing.';
