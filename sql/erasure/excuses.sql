-- The words of a fingerprint that do not count against one reply, since it may have had them from elsewhere.

-- All that a turn's model had before it. NULL if the trace no longer says.
CREATE FUNCTION comind_private.seen_by(t comind_private.turns) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_texts jsonb := (
        SELECT whole_texts(t, x.fields) FROM turn_texts x WHERE x.tenant = t.tenant AND x.turn_id = t.id);
BEGIN
    RETURN (v_texts ->> 'packet')
        || jsonb_path_query_array(v_texts, '$.model_calls[*] ? (@.role == "answer").prompt')::text;
END
$$;

-- The terms that a turn could well have come to by itself: a day or a month, and a plain word of a shared note.
-- None is weak if the turn's message was about the memory, since the answer to a question may be a single word.
CREATE FUNCTION comind_private.weak_terms(f comind_private.fingerprint, p_message text, t comind_private.turns)
RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_weak integer[] := stems(calendar_words(), f.language);
    v_subject integer[] := f.companions;
    v_asked integer[] := stems(spaced_words(p_message), f.language);
BEGIN
    IF f.shared_from <> t.context THEN
        v_subject := f.telling;
        -- Once a reply or a fact of the turn's own context has used a term, it is that user's own.
        v_weak := v_weak || ARRAY(
            SELECT unnest(f.plain_terms)
            EXCEPT
            SELECT unnest(m.terms) FROM held_by_turn(t.tenant, t.id) h
            JOIN memories m ON m.tenant = t.tenant AND m.id = h.memory_id
            WHERE m.id = ANY (f.reached)
                AND m.context = t.context);
    END IF;
    RETURN ARRAY(
        SELECT term FROM (SELECT unnest(f.terms) INTERSECT SELECT unnest(v_weak)) weak (term)
        WHERE NOT array_remove(v_asked, term) && v_subject);
END
$$;

-- A fingerprint without the words that a reply had from elsewhere. p_own is its own message if that stays, with its
-- participants, and p_others are the independent memories that it saw. Only its own message excuses an identifier.
CREATE FUNCTION comind_private.without_excused(
    f comind_private.fingerprint, p_own text, p_others text[], p_weak integer[]
) RETURNS comind_private.fingerprint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_own text := spaced_words(p_own);
    v_own_terms integer[] := stems(v_own, f.language);
    v_others text := (SELECT coalesce(string_agg(spaced_words(other), '|'), '') FROM unnest(p_others) other);
BEGIN
    f.terms := ARRAY(
        SELECT unnest(f.terms)
        EXCEPT SELECT unnest(v_own_terms)
        EXCEPT (SELECT unnest(stems(v_others, f.language)) EXCEPT SELECT unnest(f.identifiers)));
    f.weak_terms := ARRAY(SELECT unnest(f.terms) INTERSECT SELECT unnest(p_weak));
    f.terms := ARRAY(SELECT unnest(f.terms) EXCEPT SELECT unnest(f.weak_terms));
    f.spellings := ARRAY(
        SELECT spelling FROM unnest(f.spellings) spelling
        WHERE strpos(replace(v_own, ' ', ''), replace(spelling, ' ', '')) = 0);
    f.runs := ARRAY(
        SELECT run FROM unnest(f.runs) run
        WHERE strpos(v_own || '|' || v_others, run) = 0
            -- A reply may turn the message's words round, as "my code" into "your code".
            AND NOT (bare_words(run) = btrim(run) AND stems(run, f.language) <@ v_own_terms));
    RETURN f;
END
$$;

-- What is left of a fingerprint for one turn. A recalled memory is shown only in part, so words that were not in the
-- prompt do not count.
CREATE FUNCTION comind_private.unexcused(f comind_private.fingerprint, e comind_private.erasure, t comind_private.turns)
RETURNS comind_private.fingerprint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_message memories := (SELECT m FROM memories m WHERE m.tenant = t.tenant AND m.id = t.input_id);
    v_stays boolean := v_message.id <> ALL (e.going) AND NOT is_in_scope(e, t.context, t.thread);
    v_seen text := spaced_words(seen_by(t));
BEGIN
    IF v_seen IS NOT NULL THEN
        f.terms := ARRAY(SELECT unnest(f.terms) INTERSECT SELECT unnest(stems(v_seen, f.language) || f.identifiers));
        f.runs := ARRAY(SELECT run FROM unnest(f.runs) run WHERE strpos(v_seen, run) > 0);
    END IF;
    RETURN without_excused(
        f,
        p_own => concat_ws(' ', t.context, v_message.speaker, CASE WHEN v_stays THEN v_message.content END),
        p_others => ARRAY(
            SELECT n.text FROM held_by_turn(t.tenant, t.id) h
            JOIN memories m ON m.tenant = t.tenant AND m.id = h.memory_id
            CROSS JOIN note_fields(ROW(m.*)) n
            WHERE h.was_shown
                AND NOT h.was_written
                AND is_independent(ROW(m.*), e, f)),
        p_weak => weak_terms(f, v_message.content, t));
END
$$;
