CREATE FUNCTION comind_private.artifact_types() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{FACT,DECISION,CONSTRAINT,QUESTION,TASK,INSIGHT,SUMMARY,PROCEDURE}'::text[];

CREATE FUNCTION comind_private.tiers() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{hot,warm,cold,canonical,ephemeral}'::text[];

-- Observations and conclusions share one table, and so one index and one ranking.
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
    -- Seconds east of UTC, as `at` was written: what "today" meant to the speaker.
    utc_offset integer NOT NULL,
    shelf integer NOT NULL,
    -- Terms in the whole memory, counting repeats.
    length integer NOT NULL,
    -- See wording_of.
    wording smallint NOT NULL,
    type text COLLATE "C" NOT NULL,
    tier text COLLATE "C" NOT NULL,
    stale boolean NOT NULL,
    retracted boolean NOT NULL,
    -- Canonical by consolidation, and not by the owner's word.
    is_promoted boolean NOT NULL,
    scratch text COLLATE "C",
    expires_at timestamptz,
    last_stated_at timestamptz,
    speaker_terms integer[] NOT NULL,
    title text,
    fact_key text COLLATE "C",
    -- A digest of what a conclusion says, to find what it may repeat.
    claim uuid,
    -- One of a conclusion's sources: the constraints on it are what refuse a conclusion with none.
    first_source uuid,
    valid_until timestamptz,
    superseded_at timestamptz,
    closed_at timestamptz,
    -- Disuse counts from here or from the last use, never from `at`.
    touched_at timestamptz NOT NULL,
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
    -- When its content last changed.
    edited_at timestamptz,
    content text NOT NULL,
    passage_ends integer[] NOT NULL,
    -- Finds the memory's postings again, whatever has become of the stemmer since.
    terms integer[] NOT NULL,
    -- Whether a conclusion is so, planned, wished or somebody else's words. NULL counts as the first.
    modality text,
    -- Why a conclusion may be untrue, if nothing has confirmed it.
    doubt text,
    -- How fast a conclusion loses freshness, in place of its type's half-life.
    half_life_days float8,
    -- Read them with names_of.
    names text[],
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, key),
    FOREIGN KEY (tenant, first_source) REFERENCES comind_private.memories (tenant, id) DEFERRABLE,
    CONSTRAINT a_conclusion_has_a_source CHECK ((type = 'OBSERVATION') = (first_source IS NULL) AND first_source <> id)
);
ALTER TABLE comind_private.memories ADD CONSTRAINT scratch_is_ephemeral
CHECK ((tier = 'ephemeral') = (scratch IS NOT NULL) AND (scratch IS NULL OR expires_at IS NOT NULL)) NOT VALID;
CREATE UNIQUE INDEX one_live_fact_per_key ON comind_private.memories (tenant, context, fact_key, scratch)
NULLS NOT DISTINCT
WHERE fact_key IS NOT NULL AND valid_until IS NULL;
CREATE INDEX memories_by_fact_key ON comind_private.memories (tenant, context, fact_key, at) WHERE fact_key IS NOT NULL;
CREATE INDEX memories_by_claim ON comind_private.memories (tenant, claim, context) WHERE claim IS NOT NULL;
CREATE INDEX memories_by_first_source ON comind_private.memories (tenant, first_source) WHERE first_source IS NOT NULL;
CREATE INDEX memories_by_disuse ON comind_private.memories (tenant, touched_at)
WHERE tier = 'warm'
    AND NOT (valid_until IS NULL AND closed_at IS NULL AND (type IN ('CONSTRAINT', 'TASK') OR fact_key IS NOT NULL));
CREATE INDEX canonical_procedures ON comind_private.memories (tenant) WHERE tier = 'canonical' AND type = 'PROCEDURE';
CREATE INDEX memories_by_expiry ON comind_private.memories (tenant, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX memories_by_tier ON comind_private.memories (tenant, context, tier) WHERE tier IN ('hot', 'cold');
CREATE UNIQUE INDEX memories_by_source ON comind_private.memories (tenant, source_key) WHERE source_key IS NOT NULL;
CREATE INDEX memories_by_time ON comind_private.memories (tenant, context, at, id);
CREATE INDEX memories_by_thread ON comind_private.memories (tenant, context, thread, at, id) WHERE thread IS NOT NULL;
-- Tells the planner how few memories have been corrected.
CREATE STATISTICS comind_private.corrections ON (greatest(superseded_at, edited_at)) FROM comind_private.memories;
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
