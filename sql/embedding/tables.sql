-- A change of model that is under way. `swept_through` is the last id that has been looked at, and NULL once all have.
CREATE TABLE comind_private.reembeddings (
    tenant text COLLATE "C" PRIMARY KEY,
    model text COLLATE "C" NOT NULL,
    dimensions integer NOT NULL,
    swept_through uuid
);
CALL comind_private.isolate_by_tenant('comind_private.reembeddings');

-- The memories and cues that lack vectors from that model. With this queue, the switch has no table to scan.
CREATE TABLE comind_private.to_reembed (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    -- Written since the change began. The switch does not wait for these, or steady writes would put it off for ever.
    is_late boolean NOT NULL,
    PRIMARY KEY (tenant, id)
);
CALL comind_private.isolate_by_tenant('comind_private.to_reembed');

-- Call when texts are new or have changed.
CREATE FUNCTION comind_private.queue_for_next_model(p_tenant text, p_ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM reembeddings r WHERE r.tenant = p_tenant) THEN
        INSERT INTO to_reembed (tenant, id, is_late)
        SELECT p_tenant, unnest(p_ids), true
        ON CONFLICT ON CONSTRAINT to_reembed_pkey DO UPDATE SET is_late = true;
    END IF;
END
$$;

CREATE FUNCTION comind_private.end_reembedding(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM reembeddings r WHERE r.tenant = p_tenant;
    DELETE FROM to_reembed q WHERE q.tenant = p_tenant;
END
$$;
