CREATE FUNCTION comind_private.period(p_start timestamp, p_length interval) RETURNS tstzmultirange
LANGUAGE sql IMMUTABLE
RETURN tstzmultirange(tstzrange(p_start AT TIME ZONE 'UTC', (p_start + p_length) AT TIME ZONE 'UTC'));

-- A day, a month or a year, by how much is given. With no year, that day or month in the years around p_now.
CREATE FUNCTION comind_private.calendar_period(p_year integer, p_month integer, p_day integer, p_now timestamptz)
RETURNS tstzmultirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_years_back constant integer := 5;
    v_this_year integer := extract(year FROM p_now AT TIME ZONE 'UTC');
BEGIN
    RETURN (
        SELECT coalesce(range_agg(period(spelled::timestamp, CASE
            WHEN p_month IS NULL THEN interval '1 year'
            WHEN p_day IS NULL THEN '1 month'
            ELSE '1 day'
        END)), '{}')
        FROM generate_series(coalesce(p_year, v_this_year - c_years_back), coalesce(p_year, v_this_year)) year,
            format('%s-%s-%s', lpad(year::text, 4, '0'), coalesce(p_month, 1), coalesce(p_day, 1)) spelled
        WHERE pg_input_is_valid(spelled, 'timestamp'));
END
$$;

-- The times that a query names, in UTC: ISO dates, years, and English months and relative days.
CREATE FUNCTION comind_private.named_dates(p_query text, p_now timestamptz) RETURNS tstzmultirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_months constant text[] := '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}';
    c_month constant text := '(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?'
        '|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)';
    c_day constant text := '(\d\d?)(?:st|nd|rd|th)?';
    c_year constant text := '((?:19|20)\d\d)';
    c_iso constant text := '\m' || c_year || '[-/](\d\d?)(?:[-/](\d\d?))?(?!\d)';
    c_spelled constant text := '(?:\m(in|of|during|since|last|early|late|mid) )?(?:\m' || c_day || ' (?:of )?)?\m'
        || c_month || '\M\.?,?(?: ' || c_day || '\M,?)?(?: ?' || c_year || '\M)?';
    -- Without such a word, 2024 is as likely a port or a room.
    c_year_alone constant text := '\m(?:in|of|during|since|from|year|early|late|mid|spring|summer|autumn|fall|winter) '
        || c_year || '(?![-\w])';
    c_read_characters constant integer := 2000;
    v_query text COLLATE "C" := lower(left(p_query, c_read_characters) COLLATE "C");
    v_today timestamp := date_trunc('day', p_now AT TIME ZONE 'UTC');
    v_dates tstzmultirange := '{}';
    v_part text[];
BEGIN
    IF v_query ~ ('\d{4}|\m' || c_month || '\M') THEN
        FOR v_part IN SELECT regexp_matches(v_query, c_iso, 'g') LOOP
            v_dates := v_dates + calendar_period(
                p_year => v_part[1]::integer, p_month => v_part[2]::integer, p_day => v_part[3]::integer,
                p_now => p_now);
        END LOOP;
        FOR v_part IN SELECT regexp_matches(v_query, c_spelled, 'g') LOOP
            -- Alone, "may" or "April" is as likely a verb or a person.
            CONTINUE WHEN num_nonnulls(v_part[1], v_part[2], v_part[4], v_part[5]) = 0;
            v_dates := v_dates + calendar_period(
                p_year => v_part[5]::integer, p_month => array_position(c_months, left(v_part[3], 3)),
                p_day => coalesce(v_part[2], v_part[4])::integer, p_now => p_now);
        END LOOP;
        IF isempty(v_dates) THEN
            FOR v_part IN SELECT regexp_matches(v_query, c_year_alone, 'g') LOOP
                v_dates := v_dates
                    + calendar_period(p_year => v_part[1]::integer, p_month => NULL, p_day => NULL, p_now => p_now);
            END LOOP;
        END IF;
    END IF;
    -- Beside a date, "last week" counts from that date and not from now.
    IF isempty(v_dates) THEN
        FOR v_part IN
            SELECT regexp_matches(v_query, '\m(?:(today|yesterday)|(this|last) (week|month|year))\M', 'g')
        LOOP
            v_dates := v_dates + period(
                date_trunc(unit, v_today)
                    - ('1 ' || unit)::interval * (coalesce(v_part[1], v_part[2]) IN ('yesterday', 'last'))::integer,
                ('1 ' || unit)::interval)
            FROM coalesce(v_part[3], 'day') unit;
        END LOOP;
    END IF;
    RETURN v_dates;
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
