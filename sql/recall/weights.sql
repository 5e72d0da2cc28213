-- Each ranking weight's default (`standard`), range and meaning. A profile lists only where it differs from these.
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
    ('speaker_term', 0.1, 0.001, 1,
        'How many occurrences the speaker''s name counts as. Who said it is not what was said.'),
    ('long_query_terms', 16, 1, 100000,
        'Past this many terms, a query is judged by its rarest, at most twice as many.'),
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
    ('asking', 0.3, 0, 1,
        'What a memory that ends in a question loses of its own match. Its neighbours get their full share.'),
    ('only_asking', 0.4, 0, 1,
        'How much an observation that is nothing but a question is discounted. It is most like the query, and '
        'answers nothing.'),
    ('about_listener', 0.2, 0, 1, 'How much a message that says "you", and not "I", is discounted.'),
    ('name', 0.15, 0, 5, 'Bonus for a message that names somebody or something.'),
    ('tells_time', 1, 0, 5, 'Bonus for a memory that tells a time, where the query asks when something happened.'),
    ('version_above', 0.55, 0, 2,
        'How like the best hit a later memory must be, to go ahead of it as its update. At 2, none does.'),
    ('version_change', 0.25, 0, 1,
        'What words of change, such as "moved" or "now", add to the likeness that version_above asks for.'),
    ('version_name', 0.15, 0, 1, 'What another name in place of the best hit''s adds to that likeness.'),
    ('version_wording', 0.25, 0, 1,
        'What holding half of the best hit''s words, and all that matched, adds to that likeness.'),
    ('version_mismatch', 0.2, 0, 1,
        'What that likeness loses if only one of the two has a number, and if it holds only some of the words that '
        'matched.'),
    ('freshness', 0.3, 0, 1, 'The share of the score that fades with age.'),
    ('half_life_days', 180, 0.01, 100000, 'The age at which an observation''s freshness is one half.'),
    ('fact_half_life_days', 365, 0.01, 100000, 'The age at which the freshness of a FACT is one half.'),
    ('decision_half_life_days', 365, 0.01, 100000, 'The age at which the freshness of a DECISION is one half.'),
    ('insight_half_life_days', 270, 0.01, 100000,
        'The age at which the freshness of an INSIGHT or a PROCEDURE is one half.'),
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
    ('lens_full_meaning', 0.6, 0.01, 1,
        'The meaning signal at which a memory fully serves a goal or another part of the lens.'),
    ('lens_when_vague', 0.9, 0, 1, 'How far intent stands in for relevance when the query is vague.'),
    ('vague_below', 0.08, 0.001, 1,
        'A query whose best match is below this is partly vague, and below half of it wholly.'),
    ('lens_searches', 6, 0, 100, 'How many of the strongest parts of the lens bring in candidates for a vague query.'),
    ('lens_candidates', 20, 1, 1000, 'How many candidates each of the lens_searches brings, by words and by meaning.'),
    ('collapse', 1, 0, 1, 'At 0, sources never collapse under their conclusions.'),
    ('collapse_above', 0.25, 0, 1, 'The share of an observation''s match that a conclusion needs to stand for it.'),
    ('summary', 0.5, 0, 1,
        'What a summary keeps of its score. It matches many queries a little, and must not crowd out what answers '
        'one.'),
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
    ('common_above', 0.4, 0, 1,
        'A term in more than this share of passages, and in over 100, counts only if the others find too little.'),
    ('exact_below', 2000, 0, 1000000000, 'A scope with fewer passages is always compared with the query one by one.'),
    ('neighbour_seeds', 30, 0, 1000, 'How many of the best matches lend to their neighbours.'),
    ('postings_budget', 10000, 100, 100000000,
        'In a large scope, the rarest terms find candidates until their postings pass this. The others only add to '
        'those.');

-- The weights as the ranking reads them, with one attribute for each row above. A new one goes last.
CREATE TYPE comind_private.weights AS (
    about_listener float8,
    add_access float8,
    add_consolidation float8,
    add_freshness float8,
    add_importance float8,
    add_intent float8,
    add_relevance float8,
    add_similarity float8,
    asking float8,
    bm25_b float8,
    bm25_k1 float8,
    candidates float8,
    cold_below float8,
    cold_margin float8,
    collapse float8,
    collapse_above float8,
    common_above float8,
    date float8,
    date_alone float8,
    days_after_date float8,
    decision_half_life_days float8,
    exact_below float8,
    fact_half_life_days float8,
    finalists float8,
    freshness float8,
    full_match_terms float8,
    half_life_days float8,
    importance float8,
    insight_half_life_days float8,
    intent float8,
    length float8,
    lens_candidates float8,
    lens_directive float8,
    lens_full_meaning float8,
    lens_goal float8,
    lens_intent float8,
    lens_searches float8,
    lens_value float8,
    lens_watch_word float8,
    lens_when_vague float8,
    long_query_terms float8,
    meaning float8,
    name float8,
    neighbour_seeds float8,
    next float8,
    only_asking float8,
    outdated float8,
    postings_budget float8,
    previous float8,
    product float8,
    question_half_life_days float8,
    scattered_stop_words float8,
    second_next float8,
    second_previous float8,
    speaker float8,
    speaker_term float8,
    summary float8,
    summary_half_life_days float8,
    task_half_life_days float8,
    tells_time float8,
    thread float8,
    use float8,
    vague_below float8,
    version_above float8,
    version_change float8,
    version_mismatch float8,
    version_name float8,
    version_wording float8,
    words float8
);

-- Reading the defaults from the table would cost each recall a tenth of a millisecond, so this copies them into the
-- constant standard_weights(). It stops the build if the table and the type disagree.
DO $$
DECLARE
    v_unmatched text;
    v_defaults weights;
BEGIN
    SELECT string_agg(name, ', ' ORDER BY name) INTO v_unmatched
    FROM ranking_weights r
    FULL JOIN jsonb_object_keys(to_jsonb(jsonb_populate_record(NULL::weights, '{}'))) attribute (name) USING (name)
    WHERE r.name IS NULL
        OR attribute.name IS NULL;
    IF v_unmatched IS NOT NULL THEN
        RAISE EXCEPTION 'a weight needs a row in ranking_weights and an attribute in the type weights: %', v_unmatched;
    END IF;

    v_defaults := jsonb_populate_record(
        NULL::weights, (SELECT jsonb_object_agg(r.name, r.standard) FROM ranking_weights r));
    EXECUTE format(
        'CREATE FUNCTION comind_private.standard_weights() RETURNS weights LANGUAGE sql IMMUTABLE RETURN %L::weights',
        v_defaults);
END
$$;
