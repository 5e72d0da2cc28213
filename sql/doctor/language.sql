-- Whether a text has more stop words of some other language than of English, or is mostly in another script.
CREATE FUNCTION comind_private.seems_not_english(p_text text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_other_scripts constant text := '[\u0370-\u1dff\u3040-\ud7af]';
    c_least_stop_words constant integer := 2;
    v_text text COLLATE "C" := p_text;
    v_words text[] := string_to_array(bare_words(lower(p_text COLLATE unicode_case)), ' ');
BEGIN
    RETURN regexp_count(v_text, c_other_scripts) > regexp_count(v_text, '[A-Za-z]') / 2 OR (
        SELECT max(s.found) FILTER (WHERE s.name <> 'english_stem')
            >= greatest(max(s.found) FILTER (WHERE s.name = 'english_stem') + 1, c_least_stop_words)
        FROM (
            SELECT d.dictname, (SELECT count(*) FROM unnest(v_words) word WHERE ts_lexize(d.oid, word) = '{}')
            FROM pg_ts_dict d
            WHERE d.dictnamespace = 'pg_catalog'::regnamespace
                AND d.dictinitoption LIKE '%stopwords%'
        ) s (name, found));
END
$$;

-- It judges by a sample of the newest memories. Only a model's name can say that it reads English alone.
CREATE FUNCTION comind_private.language_problems(p_tenant text, p_model text) RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_english_models constant text := 'all-(minilm|mpnet|distilroberta)|multi-qa-|/e5-|[-_]en\M';
    c_sample constant integer := 100;
    c_read_characters constant integer := 300;
    c_least_share constant float8 := 0.25;
    v_texts text[] := ARRAY(
        SELECT left(m.content, c_read_characters)
        FROM memories m
        WHERE m.tenant = p_tenant
            AND p_model ~* c_english_models
        ORDER BY m.key DESC
        LIMIT c_sample);
    v_foreign bigint := (SELECT count(*) FROM unnest(v_texts) text WHERE seems_not_english(text));
BEGIN
    IF v_foreign > c_least_share * cardinality(v_texts) THEN
        RETURN NEXT problem_found(
            'warning',
            format(
                '%s of its %s newest memories seem to be in another language than English, which is all that %s reads',
                v_foreign, cardinality(v_texts), p_model),
            format(
                'set COMIND_EMBEDDER=multilingual, and move the tenant to it: `comind-pg reembed %s`',
                tenant_option(p_tenant)));
    END IF;
END
$$;
