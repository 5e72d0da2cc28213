-- The one home of every ranking weight. A profile lists only where it differs from these.
CREATE TABLE comind_private.ranking_weights (
    name text PRIMARY KEY,
    standard float8 NOT NULL,
    low float8 NOT NULL,
    high float8 NOT NULL,
    meaning text NOT NULL
);
INSERT INTO comind_private.ranking_weights VALUES
    ('words', 0.5, 0, 1, 'Weight of the BM25 match.'),
    ('meaning', 0.5, 0, 1, 'Weight of the vector match.'),
    ('bm25_k1', 1.2, 0, 5, 'How much a repeated term adds.'),
    ('bm25_b', 0.5, 0, 1, 'How much a long passage is discounted.'),
    ('full_match_terms', 3, 1, 100, 'Holding this many of the query''s rarest terms is a words signal of 1.'),
    ('speaker_term', 0.1, 0.001, 1, 'How many occurrences the speaker''s name counts as. Who said it is not what was said.'),
    ('long_query_terms', 16, 1, 100000, 'Past this many terms, a query is judged by its rarest, at most twice as many.'),
    ('scattered_stop_words', 0.3, 0, 1, 'The words signal for holding a query of stop words, but not as a phrase.'),
    ('previous', 0.4, 0, 1, 'Share of the match of the previous memory in the thread.'),
    ('second_previous', 0.25, 0, 1, 'Share of the match of the memory before the previous one.'),
    ('next', 0.25, 0, 1, 'Share of the match of the next memory in the thread.'),
    ('second_next', 0.1, 0, 1, 'Share of the match of the memory after the next one.'),
    ('thread', 0.3, 0, 1, 'Share of the best match in the thread on the same day.'),
    ('speaker', 0.7, 0, 5, 'Bonus where the query names the speaker.'),
    ('date', 2, 0, 10, 'Bonus where the memory falls in a date that the query names.'),
    ('date_alone', 0.03, 0, 1, 'The match of a memory of a named date, when nothing else of it matches.'),
    ('days_after_date', 5, 0.01, 365, 'Days after a named date over which the date bonus fades.'),
    ('length', 0.15, 0, 1, 'How much a memory shorter than the tenant''s average is discounted.'),
    ('asking', 0.3, 0, 1, 'What a memory that ends in a question loses of its own match. Its neighbours get their full share.'),
    ('only_asking', 0.4, 0, 1, 'How much an observation that is nothing but a question is discounted. It is most like the query, and answers nothing.'),
    ('about_listener', 0.2, 0, 1, 'How much a message that says "you", and not "I", is discounted.'),
    ('name', 0.15, 0, 5, 'Bonus for a message that names somebody or something.'),
    ('tells_time', 1, 0, 5, 'Bonus for a memory that tells a time, where the query asks when something happened.'),
    ('version_above', 0.55, 0, 2, 'How like the best hit a later memory must be, to go ahead of it as its update. At 2, none does.'),
    ('version_change', 0.25, 0, 1, 'What words of change, such as "moved" or "now", add to the likeness that version_above asks for.'),
    ('version_name', 0.15, 0, 1, 'What another name in place of the best hit''s adds to that likeness.'),
    ('version_wording', 0.25, 0, 1, 'What holding half of the best hit''s words, and all that matched, adds to that likeness.'),
    ('version_mismatch', 0.2, 0, 1, 'What that likeness loses if only one of the two has a number, and if it holds only some of the words that matched.'),
    ('freshness', 0.3, 0, 1, 'The share of the score that fades with age.'),
    ('half_life_days', 180, 0.01, 100000, 'The age at which an observation''s freshness is one half.'),
    ('fact_half_life_days', 365, 0.01, 100000, 'The age at which the freshness of a FACT is one half.'),
    ('decision_half_life_days', 365, 0.01, 100000, 'The age at which the freshness of a DECISION is one half.'),
    ('insight_half_life_days', 270, 0.01, 100000, 'The age at which the freshness of an INSIGHT or a PROCEDURE is one half.'),
    ('summary_half_life_days', 180, 0.01, 100000, 'The age at which the freshness of a SUMMARY is one half.'),
    ('task_half_life_days', 60, 0.01, 100000, 'The age at which the freshness of a TASK is one half.'),
    ('question_half_life_days', 60, 0.01, 100000, 'The age at which the freshness of a QUESTION is one half.'),
    ('use', 0.05, 0, 1, 'The most that use adds to the score.'),
    ('intent', 0.15, 0, 5, 'What each unit of the intent signal adds to the score.'),
    ('lens_goal', 1.5, 0, 10, 'The pull of a goal of weight 1.'),
    ('lens_directive', 0.9, 0, 10, 'The pull of a directive.'),
    ('lens_value', 0.7, 0, 10, 'The pull of a value.'),
    ('lens_watch_word', 0.6, 0, 10, 'The pull of a watch-word.'),
    ('lens_intent', 0.5, 0, 10, 'The pull of an identity''s intent.'),
    ('lens_full_meaning', 0.6, 0.01, 1, 'The meaning signal at which a memory fully serves a goal or another part of the lens.'),
    ('lens_when_vague', 0.9, 0, 1, 'How far intent stands in for relevance when the query is vague.'),
    ('vague_below', 0.08, 0.001, 1, 'A query whose best match is below this is partly vague, and below half of it wholly.'),
    ('lens_searches', 6, 0, 100, 'How many of the strongest parts of the lens bring in candidates for a vague query.'),
    ('lens_candidates', 20, 1, 1000, 'How many candidates each of the lens_searches brings, by words and by meaning.'),
    ('collapse', 1, 0, 1, 'At 0, sources never collapse under their conclusions.'),
    ('collapse_above', 0.25, 0, 1, 'The share of an observation''s match that a conclusion needs to stand for it.'),
    ('summary', 0.5, 0, 1, 'What a summary keeps of its score. It matches many queries a little, and must not crowd out what answers one.'),
    ('outdated', 0.7, 0, 0.999, 'What an outdated source keeps of its score.'),
    ('cold_below', 0.6, 0, 1, 'With no warm match this good, recall looks in the cold tier too.'),
    ('cold_margin', 1.4, 0, 100, 'How many times better than the best warm match a cold one must then be.'),
    ('product', 1, 0, 1, 'Weight of the multiplied score.'),
    ('add_relevance', 0, 0, 1, 'Weight of relevance as an added term.'),
    ('add_similarity', 0, 0, 1, 'Weight of the cosine, or where there is none the words signal, as an added term.'),
    ('add_intent', 0, 0, 1, 'Weight of intent as an added term.'),
    ('add_importance', 0, 0, 1, 'Weight of importance as an added term.'),
    ('add_access', 0, 0, 1, 'Weight of access as an added term.'),
    ('add_freshness', 0, 0, 1, 'Weight of freshness as an added term.'),
    ('add_consolidation', 0, 0, 1, 'Weight of consolidation as an added term.'),
    ('importance', 0.1, 0, 1, 'The most that importance adds to the score, or takes from it.'),
    ('candidates', 100, 10, 1000, 'Memories taken from each of words, meaning and dates.'),
    ('finalists', 25, 0, 10000, 'How many candidates beyond the limit are weighed for intent, use and provenance.'),
    ('common_above', 0.4, 0, 1, 'A term in more than this share of passages, and in over 100, counts only if the others find too little.'),
    ('exact_below', 2000, 0, 1000000000, 'A scope with fewer passages is always compared with the query one by one.'),
    ('neighbour_seeds', 30, 0, 1000, 'How many of the best matches lend to their neighbours.'),
    ('postings_budget', 10000, 100, 100000000, 'In a large scope, the rarest terms find candidates until their postings pass this. The others only add to those.');

DO $$
BEGIN
    EXECUTE format('CREATE TYPE comind_private.weights AS (%s)',
        (SELECT string_agg(format('%I float8', name), ', ' ORDER BY name COLLATE "C") FROM ranking_weights));
    -- A constant, since building it from the table would cost each recall a tenth of a millisecond.
    EXECUTE format('CREATE FUNCTION comind_private.standard_weights() RETURNS weights LANGUAGE sql IMMUTABLE RETURN %L::weights',
        (SELECT '(' || string_agg(standard::text, ',' ORDER BY name COLLATE "C") || ')' FROM ranking_weights));
END
$$;

CREATE TABLE comind_private.ranking_profiles (
    name text PRIMARY KEY,
    weights jsonb NOT NULL
);
INSERT INTO comind_private.ranking_profiles VALUES
    ('default', '{}'),
    ('blend_70_30', '{"finalists": 500, "version_above": 2, "product": 0, "add_relevance": 0.7, "add_freshness": 0.3}'),
    ('six_signal', '{"finalists": 500, "version_above": 2, "product": 0, "add_similarity": 0.3, "add_intent": 0.25, "add_importance": 0.15, "add_access": 0.15, "add_freshness": 0.1, "add_consolidation": 0.05}'),
    ('words_only', '{"words": 1, "meaning": 0, "neighbour_seeds": 0, "thread": 0, "speaker": 0, "date": 0, "date_alone": 0, "length": 0, "asking": 0, "only_asking": 0, "about_listener": 0, "name": 0, "tells_time": 0, "version_above": 2}'),
    ('vector_only', '{"words": 0, "meaning": 1, "neighbour_seeds": 0, "thread": 0, "speaker": 0, "date": 0, "date_alone": 0, "length": 0, "asking": 0, "only_asking": 0, "about_listener": 0, "name": 0, "tells_time": 0, "version_above": 2}');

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
    RETURN ARRAY(SELECT p.name FROM ranking_profiles p UNION SELECT p.name FROM tenant_profiles p WHERE p.tenant = p_tenant ORDER BY 1);
END
$$;

CREATE FUNCTION comind_private.profile_weights(p_tenant text, p_name text) RETURNS comind_private.weights
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_shipped jsonb := (SELECT p.weights FROM ranking_profiles p WHERE p.name = p_name);
    v_own jsonb := (SELECT p.weights FROM tenant_profiles p WHERE p.tenant = p_tenant AND p.name = p_name);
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
        WHEN w.name IS NULL THEN choice_problem('a weight', given.key, ARRAY(SELECT r.name FROM ranking_weights r ORDER BY 1))
        WHEN jsonb_typeof(given.value) <> 'number' THEN w.name || ' must be a number'
        ELSE range_problem(w.name, given.value::float8, w.low, w.high) END)
    FROM jsonb_each(weights) given LEFT JOIN ranking_weights w ON w.name = given.key;

    PERFORM lock_tenant(tenant), audit(tenant, 'set_profile', NULL, jsonb_build_object('name', name, 'weights', weights));
    INSERT INTO tenant_profiles VALUES (tenant, name, weights)
    ON CONFLICT ON CONSTRAINT tenant_profiles_pkey DO UPDATE SET weights = excluded.weights;
    weights := to_jsonb(profile_weights(tenant, name));
    PERFORM leave_tenant(v_outer);
    RETURN weights;
END
$$;
COMMENT ON FUNCTION comind.set_profile IS 'Replaces the tenant''s overrides for a profile, shipped or new, and returns every weight. `{}` resets it.';
