-- A day, a month or a year, by how much is given. With no year, that day or month in the years up to today's.
CREATE FUNCTION comind_private.calendar_days(p_year integer, p_month integer, p_day integer, p_today date)
RETURNS datemultirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_years_back constant integer := 5;
    v_this_year integer := extract(year FROM p_today);
    v_unit text := CASE WHEN p_month IS NULL THEN 'year' WHEN p_day IS NULL THEN 'month' ELSE 'day' END;
BEGIN
    RETURN (
        SELECT coalesce(range_agg(shifted_days(spelled::date, 0, v_unit)), '{}')
        FROM generate_series(coalesce(p_year, v_this_year - c_years_back), coalesce(p_year, v_this_year)) year,
            format('%s-%s-%s', lpad(year::text, 4, '0'), coalesce(p_month, 1), coalesce(p_day, 1)) spelled
        WHERE pg_input_is_valid(spelled, 'date'));
END
$$;

-- The days that a query names: ISO dates, years, English months, and relative dates.
CREATE FUNCTION comind_private.named_days(p_query text, p_today date) RETURNS datemultirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_months constant text[] := '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}';
    c_month constant text := '(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?'
        '|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)';
    c_day constant text := '(\d\d?)(?:st|nd|rd|th)?';
    c_year constant text := '((?:19|20)\d\d)';
    c_iso constant text := '\m' || c_year || '[-/](\d\d?)(?:[-/](\d\d?))?(?!\d)';
    -- "April's" is somebody's.
    c_spelled constant text := '(?:\m(in|of|during|since|last|early|late|mid) )?(?:\m' || c_day || ' (?:of )?)?\m'
        || c_month || '\M(?![''’]s)\.?,?(?: ' || c_day || '\M,?)?(?: ?' || c_year || '\M)?';
    -- Without such a word, 2024 is as likely a port or a room.
    c_year_alone constant text := '\m(?:in|of|during|since|from|year|early|late|mid|spring|summer|autumn|fall|winter) '
        || c_year || '(?![-\w])';
    c_read_characters constant integer := 2000;
    v_query text COLLATE "C" := lower(left(p_query, c_read_characters) COLLATE "C");
    v_days datemultirange := '{}';
    v_part text[];
BEGIN
    IF v_query ~ ('\d{4}|\m' || c_month || '\M') THEN
        FOR v_part IN SELECT regexp_matches(v_query, c_iso, 'g') LOOP
            v_days := v_days + calendar_days(
                p_year => v_part[1]::integer, p_month => v_part[2]::integer, p_day => v_part[3]::integer,
                p_today => p_today);
        END LOOP;
        FOR v_part IN SELECT regexp_matches(v_query, c_spelled, 'g') LOOP
            -- Alone, "may" or "April" is as likely a verb or a person.
            CONTINUE WHEN num_nonnulls(v_part[1], v_part[2], v_part[4], v_part[5]) = 0;
            v_days := v_days + calendar_days(
                p_year => v_part[5]::integer, p_month => array_position(c_months, left(v_part[3], 3)),
                p_day => coalesce(v_part[2], v_part[4])::integer, p_today => p_today);
        END LOOP;
        IF isempty(v_days) THEN
            FOR v_part IN SELECT regexp_matches(v_query, c_year_alone, 'g') LOOP
                v_days := v_days
                    + calendar_days(p_year => v_part[1]::integer, p_month => NULL, p_day => NULL, p_today => p_today);
            END LOOP;
        END IF;
    END IF;
    -- Beside a date, "last week" counts from that date and not from now.
    IF isempty(v_days) AND v_query ~ relative_date_pattern() THEN
        v_days := (SELECT coalesce(range_agg(d.days), '{}') FROM relative_dates_in(v_query, p_today) d);
    END IF;
    RETURN v_days;
END
$$;

-- The times that a query names, for somebody whose clock is p_utc_offset seconds ahead of UTC.
CREATE FUNCTION comind_private.named_dates(p_query text, p_now timestamptz, p_utc_offset integer) RETURNS tstzmultirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_zone interval := make_interval(secs => p_utc_offset);
    v_days datemultirange := named_days(p_query, (p_now AT TIME ZONE v_zone)::date);
BEGIN
    IF isempty(v_days) THEN
        RETURN '{}';
    END IF;
    RETURN (
        SELECT range_agg(tstzrange(lower(d)::timestamp AT TIME ZONE v_zone, upper(d)::timestamp AT TIME ZONE v_zone))
        FROM unnest(v_days) d);
END
$$;

-- 1 within the dates, and from 0.8 down to 0 over the days after: people tell of things once they have happened.
CREATE FUNCTION comind_private.nearness_to_dates(p_at timestamptz, p_dates tstzmultirange, p_days_after float8)
RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN p_at <@ p_dates THEN 1 ELSE 0.8 * greatest(
        0, 1 - date_part('epoch', p_at - upper(p_dates * tstzmultirange(tstzrange(NULL, p_at)))) / 86400 / p_days_after
    ) END;
END
$$;
