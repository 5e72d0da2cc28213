-- Rough signs in English wording. In other languages they are absent, and so neither help nor harm.
CREATE FUNCTION comind_private.is_first_person(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_text COLLATE "C" ~* '\m(i|me|my|we|our)\M';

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
        + 4 * (p_is_spoken AND v_start ~ '[a-z] [A-Z][a-z]')::integer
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

-- Whether a query asks `when` something happened, or for an `amount`. NULL if neither.
CREATE FUNCTION comind_private.answer_wanted(p_query text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN p_query COLLATE "C" ~* '\m(did|was|were|had)\M'
        AND p_query COLLATE "C" ~* '^\W*when\M|\m(what|which) (year|month|day|date|time)\M|\mhow long\M' THEN 'when'
    WHEN p_query COLLATE "C" ~* '\mhow (many|much|long|often|old|far)\M|\mtotal\M' THEN 'amount'
END;

CREATE FUNCTION comind_private.holds_number(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_text COLLATE "C" ~ '\d|\m(two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twice|dozen)\M';

-- Whether a query looks back at what its listener said or did. "Can you suggest one?" does not.
CREATE FUNCTION comind_private.asks_about_assistant(p_query text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN p_query COLLATE "C" ~* (
    '\massistant\M|\myour\M|\m(did|had|have|were) you\M'
    '|\myou(''ve|''d)? (\w+ )?(\w{2,}[a-df-z]ed|said|told|gave|given|wrote|written|made|sent|shown|came|were)\M'
    '|\mwe (\w+ )?(discussed|talked|spoke)\M|\mour (\w+ )?(chat|conversation|discussion)\M');
