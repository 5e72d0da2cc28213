CREATE FUNCTION comind_private.corpus_size(
    p_tenant text, OUT memories bigint, OUT passages bigint, OUT terms bigint, OUT changes bigint
)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT coalesce(sum(c.memories), 0), coalesce(sum(c.passages), 0), coalesce(sum(c.terms), 0),
        coalesce(sum(c.changes), 0)
    INTO memories, passages, terms, changes
    FROM corpus_counts c
    WHERE c.tenant = p_tenant;
END
$$;

-- Replaces the tenant's rows of counts with their sum, so that corpus_size has few to read.
CREATE FUNCTION comind_private.fold_counts(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sees_latest_commits() THEN
        WITH folded AS (
            DELETE FROM corpus_counts c
            WHERE c.tenant = p_tenant
                AND c.id = ANY (ARRAY(
                    SELECT f.id FROM corpus_counts f WHERE f.tenant = p_tenant FOR UPDATE SKIP LOCKED))
            RETURNING c.*
        )
        INSERT INTO corpus_counts (tenant, memories, passages, terms, changes)
        SELECT p_tenant, sum(f.memories), sum(f.passages), sum(f.terms), sum(f.changes)
        FROM folded f
        HAVING count(*) > 0;
    END IF;
END
$$;

-- Adds the memories to the tenant's totals, or with a sign of -1 takes them out. With 0 they only count as changed.
CREATE FUNCTION comind_private.tally_memories(p_tenant text, p_memories comind_private.memories[], p_sign integer)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_fold_every constant integer := 16;
    v_memory memories;
    v_passages bigint := 0;
    v_terms bigint := 0;
    v_changes bigint := 0;
    v_id bigint;
BEGIN
    FOREACH v_memory IN ARRAY p_memories LOOP
        v_changes := v_changes + cardinality(v_memory.passage_ends);
        -- Summaries are long. Counted, they would make every message look brief, and so change its rank.
        CONTINUE WHEN v_memory.type = 'SUMMARY';
        v_passages := v_passages + cardinality(v_memory.passage_ends);
        v_terms := v_terms + v_memory.length;
    END LOOP;
    INSERT INTO corpus_counts (tenant, memories, passages, terms, changes)
    VALUES (p_tenant, p_sign * cardinality(p_memories), p_sign * v_passages, p_sign * v_terms, v_changes)
    RETURNING id INTO v_id;

    IF hashint8(v_id) % c_fold_every = 0 OR cardinality(p_memories) >= c_fold_every THEN
        PERFORM analyse_young_tables();
    END IF;
    IF hashint8(v_id) % c_fold_every = 0 THEN
        PERFORM fold_counts(p_tenant);
    END IF;
END
$$;
