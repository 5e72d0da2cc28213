-- Read as "from_id <relation> to_id".
CREATE TABLE comind_private.edges (
    tenant text COLLATE "C" NOT NULL,
    from_id uuid NOT NULL,
    relation text COLLATE "C" NOT NULL,
    to_id uuid NOT NULL,
    weight float8 NOT NULL,
    attribution text NOT NULL,
    rationale text,
    quote text,
    -- The event times at which this source was cited, so that a merged fact can be split again.
    stated_at timestamptz[] NOT NULL,
    recorded_at timestamptz NOT NULL,
    -- On a merged_into edge: what the survivor gained from the repeat, so that the merge can be undone.
    gains jsonb,
    -- The quote lay in pasted text, which its source may have lost since.
    was_pasted boolean,
    PRIMARY KEY (tenant, from_id, relation, to_id),
    FOREIGN KEY (tenant, from_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE,
    FOREIGN KEY (tenant, to_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE,
    CHECK (from_id <> to_id)
);
CREATE INDEX edges_by_target ON comind_private.edges (tenant, to_id, relation) INCLUDE (from_id);
CALL comind_private.isolate_by_tenant('comind_private.edges');

-- The memories that cite this one.
CREATE FUNCTION comind_private.citing(p_tenant text, p_id uuid) RETURNS SETOF uuid
LANGUAGE sql STABLE ROWS 2 AS $$
    SELECT e.from_id FROM edges e
    WHERE e.tenant = p_tenant
        AND e.to_id = p_id
        AND e.relation = 'derived_from'
    OFFSET 0
$$;

-- Conclusions that an erasure took, and that their other sources may still bear. No text is kept.
CREATE TABLE comind_private.rederivations (
    tenant text COLLATE "C" NOT NULL,
    erased_id uuid NOT NULL,
    source_id uuid NOT NULL,
    type text NOT NULL,
    PRIMARY KEY (tenant, erased_id, source_id),
    FOREIGN KEY (tenant, source_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE
);
CREATE INDEX rederivations_by_source ON comind_private.rederivations (tenant, source_id);
CALL comind_private.isolate_by_tenant('comind_private.rederivations');
