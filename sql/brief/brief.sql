-- The standing lines that fit, and the tokens that they leave for recall.
CREATE TYPE comind_private.fitted AS (lines comind_private.brief_line[], tokens_left integer, lacks_constraint boolean);

-- Constraints may take the whole budget, and facts and tasks a share of what they leave. That share is the same with a
-- query and without, or the standing part would change with the query.
CREATE FUNCTION comind_private.fit_standing(
    p_standing comind_private.memories[], p_tokens integer, p_is_short boolean, p_most_constraint_tokens integer
) RETURNS comind_private.fitted
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_share_of_facts constant float8 := 0.5;
    c_most_fact_tokens constant integer := greatest(p_tokens / 7, 60);
    c_most_misses constant integer := 5;
    v_memory memories;
    v_is_constraint boolean;
    v_line brief_line;
    v_parts text[] := '{}';
    v_cost integer;
    v_fact_room integer;
    v_misses integer := 0;
    v fitted;
BEGIN
    v.lines := '{}';
    v.tokens_left := p_tokens;
    v.lacks_constraint := false;
    FOREACH v_memory IN ARRAY p_standing LOOP
        v_is_constraint := v_memory.type = 'CONSTRAINT';
        IF NOT v_is_constraint THEN
            EXIT WHEN v.lacks_constraint OR v_misses >= c_most_misses;
            v_fact_room := coalesce(v_fact_room, v.tokens_left * c_share_of_facts);
        END IF;
        v_line := line_of(
            v_memory, standing_part_of(v_memory.type), v_memory.content, p_is_short => p_is_short,
            p_most_tokens => CASE WHEN v_is_constraint THEN p_most_constraint_tokens ELSE c_most_fact_tokens END);
        v_cost := cost_of(v_line, v_parts);
        IF v_cost <= coalesce(v_fact_room, v.tokens_left) THEN
            v.lines := v.lines || v_line;
            v.tokens_left := v.tokens_left - v_cost;
            v_fact_room := v_fact_room - v_cost;
            v_parts := v_parts || v_line.part;
        ELSE
            v.lacks_constraint := v_is_constraint;
            v_misses := v_misses + 1;
            -- Long lines are of use only if all fit.
            EXIT WHEN NOT p_is_short;
        END IF;
    END LOOP;
    IF v.lacks_constraint THEN
        v.tokens_left := 0;
    END IF;
    RETURN v;
END
$$;

-- Ids and dates go before any memory does, and a constraint is cut only if they do not all fit whole.
CREATE FUNCTION comind_private.standing_lines(p_standing comind_private.memories[], p_tokens integer)
RETURNS comind_private.fitted
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- What is cut to this many tokens is still too long to fit.
    c_uncut constant integer := 2 * p_tokens;
    c_cut constant integer := greatest(p_tokens / 3, 20);
    v fitted := fit_standing(p_standing, p_tokens, p_is_short => false, p_most_constraint_tokens => c_uncut);
BEGIN
    IF cardinality(v.lines) < cardinality(p_standing) THEN
        v := fit_standing(p_standing, p_tokens, p_is_short => true, p_most_constraint_tokens => c_uncut);
    END IF;
    IF v.lacks_constraint THEN
        v := fit_standing(p_standing, p_tokens, p_is_short => true, p_most_constraint_tokens => c_cut);
    END IF;
    RETURN v;
END
$$;

-- The lines for the best hits that fit, apart from the memories that are shown already.
CREATE FUNCTION comind_private.recalled_lines(
    p_tenant text, p_context text, p_query text, p_hits comind.hit[], p_shown uuid[], p_excluded uuid[],
    p_tokens integer, p_now timestamptz
) RETURNS comind_private.brief_line[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_least_line_tokens constant integer := 45;
    c_least_cut_tokens constant integer := 60;
    -- A hit with less than this share of the best score would only distract.
    c_least_share_of_best constant float8 := 0.1;
    v_contexts text[] := lineage(p_context);
    v_language regconfig := language_of(settings_of(p_tenant));
    v_query_terms integer[] := ARRAY(SELECT t.term FROM terms(p_query, v_language) t);
    v_left integer := p_tokens;
    v_best_score float8;
    v_hit comind.hit;
    v_found memories;
    v_text text;
    v_memory memories;
    v_line brief_line;
    v_lines brief_line[] := '{}';
    v_parts text[] := '{}';
    v_cost integer;
BEGIN
    FOREACH v_hit IN ARRAY p_hits LOOP
        EXIT WHEN v_left < c_least_line_tokens OR v_hit.score < c_least_share_of_best * v_best_score;
        CONTINUE WHEN v_hit.outdated AND v_hit.type <> 'OBSERVATION';
        v_found := memory_by_id(p_tenant, v_hit.id);
        CONTINUE WHEN is_pleasantry(v_found, v_query_terms);
        v_best_score := coalesce(v_best_score, v_hit.score);
        FOREACH v_memory IN ARRAY in_place_of(v_found, v_contexts, p_now) LOOP
            CONTINUE WHEN v_memory.id = ANY (p_shown || p_excluded);
            -- A brief goes into a system message, where an instruction from a tool's result must not come.
            CONTINUE WHEN rests_on_tool(v_memory);
            CONTINUE WHEN v_memory.type = 'OBSERVATION' AND adds_nothing(v_memory, p_shown);
            v_text := CASE v_memory.id WHEN v_hit.id THEN v_hit.passage ELSE v_memory.content END;
            v_line := line_of(
                v_memory, 'recalled', v_text, p_most_tokens => greatest(p_tokens / 2, c_least_cut_tokens));
            -- The best hit gives up its id and date, and not its place.
            IF v_lines = '{}' AND cost_of(v_line, v_parts) > v_left THEN
                v_cost := cost_of(line_of(v_memory, 'recalled', '', p_most_tokens => 2, p_is_short => true), v_parts);
                v_line := line_of(
                    v_memory, 'recalled', v_text, p_most_tokens => greatest(v_left - v_cost, 2), p_is_short => true);
            END IF;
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
    utc_offset integer DEFAULT NULL, within text DEFAULT NULL, exclude uuid[] DEFAULT NULL
) RETURNS SETOF comind.briefing
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT ROWS 1
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    -- These only bound how many memories are worth fetching.
    c_tokens_per_short_line constant integer := 6;
    c_tokens_per_hit constant integer := 40;
    c_spare constant integer := 10;
    c_most_hits constant integer := 500;
    v_outer text := enter_tenant(tenant, within);
    v_context text := given_context(tenant, within, strict_context_path(context));
    v_now timestamptz := coalesce(now, statement_timestamp());
    v_excluded uuid[] := coalesce(array_remove(exclude, NULL), '{}');
    v_standing memories[];
    v_fitted fitted;
    v_lines brief_line[];
    v_hits comind.hit[];
    v comind.briefing;
BEGIN
    PERFORM refuse(coalesce(
        range_problem('tokens', tokens, p_low => 1, p_high => 100000),
        CASE WHEN speaker IS NOT NULL THEN field_problem('speaker', to_jsonb(speaker)) END,
        time_problem('now', v_now)));
    v_standing := standing_memories(tenant, v_context, speaker, v_now, tokens / c_tokens_per_short_line + c_spare);
    v_fitted := standing_lines(v_standing, tokens);
    v_lines := v_fitted.lines;
    v.standing := text_of(v_lines);

    -- A blank query is none: the user's last message may have been only an image.
    IF text_problem('query', query, p_most_bytes => NULL) IS NULL THEN
        -- Standing facts are searched too, so that their sources collapse under them.
        v_hits := ARRAY(
            SELECT h
            FROM comind.recall(
                tenant, query, embedding, v_context, now => v_now, skip_repeats => true, model => model,
                utc_offset => utc_offset,
                "limit" => least(
                    v_fitted.tokens_left / c_tokens_per_hit + 2 * c_spare + least(cardinality(v_excluded), 4 * c_spare),
                    c_most_hits)) h
            WHERE h.id <> ALL (v_excluded));
        v_lines := v_lines || recalled_lines(
            tenant, v_context, query, v_hits, p_shown => ARRAY(SELECT l.id FROM unnest(v_lines) l),
            p_excluded => v_excluded, p_tokens => v_fitted.tokens_left, p_now => v_now);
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
    'context, and then what the query recalls. `speaker` names the user, where several speak. The memories in '
    '`exclude` are not recalled. Changes nothing.';
