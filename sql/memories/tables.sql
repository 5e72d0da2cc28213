CREATE TABLE comind_private.memories (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    -- Half the size of the id, for the search index, which names a memory many times.
    key bigint GENERATED ALWAYS AS IDENTITY,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C",
    at timestamptz NOT NULL,
    importance float8 NOT NULL,
    confidence float8 NOT NULL,
    shelf integer NOT NULL,
    -- Terms in the whole memory, counting repeats.
    length integer NOT NULL,
    speaker_terms integer[] NOT NULL,
    speaker text,
    role text,
    attribution text NOT NULL,
    tags text[] NOT NULL,
    metadata jsonb NOT NULL,
    source_type text,
    source_id text,
    source_uri text,
    source_scope text,
    -- A digest of what makes two writes the same memory.
    source_key uuid,
    version integer NOT NULL,
    recorded_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    content text NOT NULL,
    passage_ends integer[] NOT NULL,
    -- Finds the memory's postings again, whatever has become of the stemmer since.
    terms integer[] NOT NULL,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, key)
);
CREATE UNIQUE INDEX memories_by_source ON comind_private.memories (tenant, source_key) WHERE source_key IS NOT NULL;
CREATE INDEX memories_by_time ON comind_private.memories (tenant, context, at, id);
CREATE INDEX memories_by_thread ON comind_private.memories (tenant, context, thread, at, id) WHERE thread IS NOT NULL;
CALL comind_private.isolate_by_tenant('comind_private.memories');

-- What a memory was before each edit.
CREATE TABLE comind_private.memory_versions (
    tenant text COLLATE "C" NOT NULL,
    memory_id uuid NOT NULL,
    version integer NOT NULL,
    fields jsonb NOT NULL,
    PRIMARY KEY (tenant, memory_id, version),
    FOREIGN KEY (tenant, memory_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.memory_versions');
