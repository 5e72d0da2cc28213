CREATE FUNCTION comind_private.turn_by_id(p_tenant text, p_id uuid) RETURNS comind_private.turns
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_turn turns;
BEGIN
    SELECT * INTO v_turn FROM turns t
    WHERE t.tenant = p_tenant
        AND t.id = p_id;
    IF NOT FOUND THEN
        PERFORM refuse(format('there is no turn %s', p_id), 'not found');
    END IF;
    RETURN v_turn;
END
$$;

-- Locks the turn and returns it. Every field is NULL if its thread has been erased.
CREATE FUNCTION comind_private.locked_turn(p_tenant text, p_id uuid) RETURNS comind_private.turns
LANGUAGE plpgsql AS $$
DECLARE
    v_turn turns;
BEGIN
    PERFORM lock_tenant(p_tenant);
    SELECT * INTO v_turn FROM turns t
    WHERE t.tenant = p_tenant
        AND t.id = p_id
    FOR NO KEY UPDATE;
    RETURN v_turn;
END
$$;

CREATE FUNCTION comind_private.put_texts(p_turn comind_private.turns, p_fields jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_texts AS x (tenant, turn_id, fields)
    SELECT p_turn.tenant, p_turn.id, p_fields
    WHERE NOT p_turn.is_erased
    ON CONFLICT ON CONSTRAINT turn_texts_pkey DO UPDATE
    SET fields = x.fields || excluded.fields;
END
$$;

-- What the turn declared before it began: its tools, policies and criteria.
CREATE FUNCTION comind_private.terms_of(p_turn comind_private.turns) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT x.fields -> 'terms' FROM turn_texts x
        WHERE x.tenant = p_turn.tenant
            AND x.turn_id = p_turn.id);
END
$$;

-- Records a turn's total so far, and charges its branch for the increase.
CREATE FUNCTION comind_private.spend(p_turn comind_private.turns, p_spent jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_old spending := p_turn.spent;
    v_new spending := jsonb_populate_record(v_old, coalesce(p_spent, '{}'));
BEGIN
    UPDATE turns t SET spent = v_new
    WHERE t.tenant = p_turn.tenant
        AND t.id = p_turn.id;
    IF p_turn.branch_id IS NOT NULL THEN
        UPDATE branches b
        SET spent = (
            (b.spent).steps + v_new.steps - v_old.steps,
            (b.spent).tokens + v_new.tokens - v_old.tokens,
            (b.spent).seconds + v_new.seconds - v_old.seconds)::spending
        WHERE b.tenant = p_turn.tenant
            AND b.id = p_turn.branch_id;
    END IF;
END
$$;
