-- Rough signs in English wording. In other languages they are absent, and so neither help nor harm.
CREATE FUNCTION comind_private.is_first_person(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_text COLLATE "C" ~* '\m(i|me|my|we|our)\M';

-- A capital inside a sentence.
CREATE FUNCTION comind_private.name_pattern() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '[a-z] ([A-Z][a-z]+)';

CREATE FUNCTION comind_private.has_other_name(p_text text, p_known text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM regexp_matches(p_text COLLATE "C", name_pattern(), 'g') name
        WHERE strpos(p_known COLLATE "C", name[1]) = 0);
END
$$;

-- Five bits: it ends by asking; it speaks only of the listener; it holds a name; it tells a time; it only asks.
CREATE FUNCTION comind_private.wording_of(p_content text, p_is_spoken boolean) RETURNS smallint
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_time constant text := '\m(yesterday|today|tonight|tomorrow|ago|recently|days|weeks|months|years|(19|20)\d\d'
        '|(mon|tues|wednes|thurs|fri|satur|sun)day'
        '|(last|next|this|past) (night|week|weekend|month|year|summer|winter|spring|autumn|fall|morning))\M';
    c_bare_question constant text := '^\s*(who|whose|what|when|where|which|why|how|do|does|did|is|are|was|were)\M'
        '[^.!,;:\n]*\?\s*$';
    c_read_characters constant integer := 1000;
    v_start text COLLATE "C" := left(p_content, c_read_characters);
BEGIN
    RETURN (right(rtrim(v_start, E' \t\r\n'), 1) = '?')::integer
        + 2 * (p_is_spoken AND v_start ~* '\myour?\M' AND NOT is_first_person(v_start))::integer
        + 4 * (p_is_spoken AND v_start ~ name_pattern())::integer
        + 8 * (v_start ~* c_time)::integer
        + 16 * (v_start ~* c_bare_question)::integer;
END
$$;

-- Each of these reads one of those bits, as 0 or 1.
CREATE FUNCTION comind_private.ends_by_asking(p_wording smallint) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN p_wording & 1;

CREATE FUNCTION comind_private.is_about_listener(p_wording smallint) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN p_wording >> 1 & 1;

CREATE FUNCTION comind_private.holds_name(p_wording smallint) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN p_wording >> 2 & 1;

CREATE FUNCTION comind_private.tells_time(p_wording smallint) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN p_wording >> 3 & 1;

CREATE FUNCTION comind_private.only_asks(p_wording smallint) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN p_wording >> 4 & 1;

-- Words of change, which sway a ranking.
CREATE FUNCTION comind_private.tells_of_change(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_text COLLATE "C" ~* (
    '\m(now|nowadays|these days|any ?more|as of|since|new|actually'
    '|moved|relocated|switched|changed|left|joined|quit|instead|no longer'
    '|changing|switching|moving|migrated|transferred|replac(ed|es|ing)|swapped|traded'
    '|(up|down)graded|updated|revised|adjusted|renamed|rescheduled|reassigned|postponed|pushed|extended'
    '|raised|lowered|increased|reduced|bumped|start(ed|ing)|began|became|stopped|dropped'
    '|cancell?ed|gave up|(took|taken) (up|over)|bought|sold|signed)\M');

-- "sister", if the text begins "My sister".
CREATE FUNCTION comind_private.relative_spoken_of(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN substring(lower(p_text COLLATE "C") FROM
    '^\W*(?:my|our) (?:\w+ )?(sister|brother|mother|father|mum|mom|dad|parents|son|daughter'
    '|wife|husband|partner|aunt|uncle|cousin|grand\w+|\w*friend|colleague|coworker|neighbou?r)\M');

-- Whether a query asks about the present, the past, what came `before` the present, or `when` something happened.
CREATE FUNCTION comind_private.time_asked_about(p_query text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_read_characters constant integer := 1000;
    v_query text COLLATE "C" := lower(left(p_query, c_read_characters) COLLATE "C");
    v_is_past boolean := v_query ~ '\m(did|was|were|had)\M';
BEGIN
    RETURN CASE
        WHEN v_is_past AND v_query ~ '^\W*when\M|\m(what|which) (year|month|day|date|time)\M|\mhow long\M' THEN 'when'
        WHEN v_query ~ '\m(previous(ly)?|former(ly)?|original(ly)?|initial(ly)?|used to|at first|in the past)\M'
            OR v_is_past AND v_query ~ '\m(before|earlier|prior|use to|old)\M' THEN 'before'
        WHEN v_is_past THEN 'past'
        ELSE 'present' END;
END
$$;
