-- The search index files a memory under a shelf: a small stand-in for its context and for who may see
-- it there. So a search never wades through cold, superseded or scratch memories that it must leave out.
-- Two shelves can collide, so recall checks the memory itself before it returns one.
CREATE FUNCTION comind_private.shelf(p_context text, p_section text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN hashtext(p_context || '//' || p_section COLLATE "C");

CREATE FUNCTION comind_private.shelf_of(m comind_private.memories) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN shelf((m).context, CASE
    WHEN (m).valid_until IS NOT NULL THEN 'past'
    WHEN (m).scratch IS NOT NULL THEN 'scratch ' || (m).scratch
    WHEN (m).tier = 'cold' THEN 'cold'
    ELSE 'warm' END);

-- Call after a change of tier or validity.
CREATE FUNCTION comind_private.reshelve(p_tenant text, p_id uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories := memory_by_id(p_tenant, p_id);
    v_shelf integer := shelf_of(v_memory);
BEGIN
    IF v_shelf <> v_memory.shelf THEN
        INSERT INTO postings (tenant, term, shelf, memory_key, passage, occurrences, passage_length)
        SELECT p_tenant, term, v_shelf, p.*
        FROM unnest(v_memory.terms) term,
            LATERAL (SELECT * FROM postings_in(p_tenant, term, ARRAY[v_memory.shelf], ARRAY[v_memory.key]) OFFSET 0) p;
        PERFORM delete_postings(p_tenant, ARRAY[v_memory]), tally_memories(p_tenant, ARRAY[v_memory], p_sign => 0);
        UPDATE vectors v SET shelf = v_shelf
        WHERE v.tenant = p_tenant
            AND v.memory_key = v_memory.key;
        UPDATE memories m SET shelf = v_shelf
        WHERE m.tenant = p_tenant
            AND m.id = p_id;
    END IF;
END
$$;
