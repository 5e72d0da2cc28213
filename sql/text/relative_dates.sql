-- English phrases that count from the day on which they were said. Recall and the critic both read them.
-- `unit` is day, week, month or year where the phrase names exactly one of those, and NULL where it is looser.
CREATE TYPE comind_private.relative_date AS (start integer, phrase text, unit text, days daterange);

CREATE FUNCTION comind_private.number_words() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{one,two,three,four,five,six,seven,eight,nine,ten,eleven,twelve}'::text[];

CREATE FUNCTION comind_private.weekdays() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{monday,tuesday,wednesday,thursday,friday,saturday,sunday}'::text[];

-- No part of it captures, so that a match is the whole phrase.
CREATE FUNCTION comind_private.relative_date_pattern() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN replace(replace(replace(
    '\m(?:the day before yesterday|the day after tomorrow|yesterday|last night|today|tonight|tomorrow'
    '|this (?:morning|afternoon|evening)'
    '|(?:COUNT|a couple(?: of)?|a few) UNITs? ago'
    '|in COUNT UNITs?(?:'' time| from now)'
    '|the (?:past UNIT|last (?:week|month|year)(?! of| in| at)|(?:past|last) (?:COUNT|couple of|few) UNITs)'
    '|(?:last|next|this) (?:weekend|week|month|year|WEEKDAY)'
    '|on WEEKDAY)\M',
    'COUNT', '(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)'),
    'UNIT', '(?:day|week|month|year)'),
    'WEEKDAY', '(?:mon|tues|wednes|thurs|fri|satur|sun)day');

-- The day, week, month or year that lies p_count of them from today. A week starts on Monday.
CREATE FUNCTION comind_private.shifted_days(p_today date, p_count integer, p_unit text) RETURNS daterange
LANGUAGE sql STABLE
RETURN daterange(
    (date_trunc(p_unit, p_today::timestamp) + p_count * ('1 ' || p_unit)::interval)::date,
    (date_trunc(p_unit, p_today::timestamp) + (p_count + 1) * ('1 ' || p_unit)::interval)::date);

-- p_phrase is a match of relative_date_pattern, in lower case.
CREATE FUNCTION comind_private.days_meant(p_phrase text, p_today date, OUT unit text, OUT days daterange)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_days_away constant jsonb := '{"the day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0,
        "tonight": 0, "this morning": 0, "this afternoon": 0, "this evening": 0, "tomorrow": 1,
        "the day after tomorrow": 2}';
    c_few constant integer := 5;
    v_words text[] := string_to_array(p_phrase, ' ');
    v_unit text := substring(p_phrase FROM '\m(day|week|month|year)s?\M');
    v_is_vague boolean := v_words && '{couple,few}';
    v_count integer := coalesce(
        substring(p_phrase FROM '\d+')::integer,
        (SELECT min(array_position(number_words(), word)) FROM unnest(v_words) word),
        CASE WHEN v_is_vague THEN c_few ELSE 1 END);
    v_side integer := CASE v_words[1] WHEN 'last' THEN -1 WHEN 'next' THEN 1 ELSE 0 END;
    v_weekday integer := array_position(weekdays(), v_words[2]);
    v_days_to_it integer := (v_weekday - extract(isodow FROM p_today)::integer + 7) % 7;
    v_saturday date := upper(shifted_days(p_today, v_side, 'week')) - 2;
BEGIN
    IF c_days_away ? p_phrase THEN
        unit := 'day';
        v_count := c_days_away -> p_phrase;
    ELSIF v_words[1] = 'the' OR v_is_vague THEN
        days := daterange((p_today - v_count * ('1 ' || v_unit)::interval)::date, p_today, '[]');
    ELSIF v_words[1] = 'on' THEN
        -- It may as well lie ahead, but only one that has passed has memories.
        days := shifted_days(p_today, -((7 - v_days_to_it) % 7), 'day');
    ELSIF v_words[2] = 'weekend' THEN
        days := daterange(v_saturday, v_saturday + 2);
    ELSIF v_weekday IS NOT NULL THEN
        unit := 'day';
        -- On a Friday, only "this Friday" is today.
        v_count := v_days_to_it + CASE WHEN v_side = -1 OR v_days_to_it = 0 THEN 7 * v_side ELSE 0 END;
    ELSE
        unit := v_unit;
        v_count := CASE WHEN 'ago' = ANY (v_words) THEN -v_count WHEN v_words[1] = 'in' THEN v_count ELSE v_side END;
    END IF;
    days := coalesce(days, shifted_days(p_today, v_count, unit));
END
$$;

-- `start` counts characters from 0.
CREATE FUNCTION comind_private.relative_dates_in(p_text text, p_today date) RETURNS SETOF comind_private.relative_date
LANGUAGE plpgsql STABLE ROWS 1 AS $$
DECLARE
    -- After "the", these count from some other time: the next week, the last weekend of May.
    c_counted constant text := '^(?:last|next|this) (?:week|month|year|\w+day)';
    -- Only ASCII changes, so every character keeps its place.
    v_text text COLLATE "C" := lower(p_text COLLATE "C");
    v_between text[];
    v_phrase text;
    v_meant record;
    v_place integer := 0;
    v_start integer := 0;
BEGIN
    IF v_text !~ relative_date_pattern() THEN
        RETURN;
    END IF;
    v_between := regexp_split_to_array(v_text, relative_date_pattern());
    FOR v_phrase IN SELECT match[1] FROM regexp_matches(v_text, relative_date_pattern(), 'g') match LOOP
        v_place := v_place + 1;
        v_start := v_start + length(v_between[v_place]);
        IF right(v_between[v_place], 4) <> 'the ' OR v_phrase COLLATE "C" !~ c_counted THEN
            v_meant := days_meant(v_phrase, p_today);
            RETURN NEXT (v_start, v_phrase, v_meant.unit, v_meant.days)::relative_date;
        END IF;
        v_start := v_start + length(v_phrase);
    END LOOP;
END
$$;

CREATE FUNCTION comind.relative_dates(tenant text, texts jsonb, within text DEFAULT NULL) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
BEGIN
    PERFORM refuse(CASE WHEN jsonb_typeof(texts) IS DISTINCT FROM 'array' THEN 'texts must be a list' END);
    RETURN QUERY
    SELECT (
        SELECT coalesce(jsonb_agg(
            jsonb_build_object('start', d.start, 'phrase', d.phrase, 'unit', d.unit, 'first_day', lower(d.days))
            ORDER BY d.start), '[]')
        FROM relative_dates_in(said.item ->> 'text', (said.item ->> 'day')::date) d
        WHERE d.unit IS NOT NULL
            AND lower(d.days) BETWEEN '0001-01-01' AND '9999-12-31')
    FROM jsonb_array_elements(texts) WITH ORDINALITY said (item, place)
    ORDER BY said.place;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.relative_dates IS
    'For each `{"text", "day"}`, a list of its phrases such as "yesterday" that name one day, week, month or year, '
    'counted from that day.';
