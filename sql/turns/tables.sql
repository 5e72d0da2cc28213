CREATE TYPE comind_private.spending AS (steps integer, tokens bigint, seconds float8);

-- A trace's figures and ids are in columns, for analysis. All its text is in turn_texts, for erasure.
CREATE TABLE comind_private.turns (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C",
    branch_id uuid,
    -- running or paused; or the outcome: completed, partial, blocked or failed.
    status text COLLATE "C" NOT NULL,
    -- A fencing token: it rises with each resumption, so that a process that has lost the turn cannot change it.
    run integer NOT NULL,
    idempotency uuid,
    task_class text,
    model text,
    spent comind_private.spending NOT NULL,
    input_id uuid NOT NULL,
    response_id uuid,
    prompt_tokens integer,
    prompt_characters integer,
    transcript_characters bigint,
    rounds integer,
    recalled integer,
    cited integer,
    is_erased boolean NOT NULL,
    started_at timestamptz NOT NULL,
    finished_at timestamptz,
    lease_until timestamptz,
    PRIMARY KEY (tenant, id)
);
CREATE UNIQUE INDEX one_running_turn_per_thread ON comind_private.turns (tenant, context, thread)
WHERE status = 'running' AND branch_id IS NULL;
CREATE INDEX turns_by_branch ON comind_private.turns (tenant, branch_id) WHERE branch_id IS NOT NULL;
CREATE INDEX turns_with_text ON comind_private.turns (tenant, finished_at)
WHERE NOT is_erased AND status <> 'paused' AND finished_at IS NOT NULL;
CREATE INDEX turns_by_thread ON comind_private.turns (tenant, context, thread, id);
CREATE INDEX turns_by_idempotency ON comind_private.turns (tenant, idempotency, id) WHERE idempotency IS NOT NULL;
CALL comind_private.isolate_by_tenant('comind_private.turns');

CREATE TABLE comind_private.turn_texts (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    fields jsonb NOT NULL,
    PRIMARY KEY (tenant, turn_id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.turn_texts');
-- lz4 is quicker than the default compression, and it sees far enough back to store a repeated prompt once.
DO $$
BEGIN
    ALTER TABLE comind_private.turn_texts ALTER fields SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;

-- The memories whose text the trace may hold, but for those that its packs list as shown: see held_by_turn.
CREATE TABLE comind_private.turn_memories (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    memory_id uuid NOT NULL,
    was_shown boolean NOT NULL,
    was_written boolean NOT NULL,
    PRIMARY KEY (tenant, turn_id, memory_id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX turn_memories_by_memory ON comind_private.turn_memories (tenant, memory_id);
CALL comind_private.isolate_by_tenant('comind_private.turn_memories');

-- Text that the prompts of a context's turns share. The kind is `prompt`, or `lens` for a packet's lens as JSON.
CREATE TABLE comind_private.prompt_parts (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    digest uuid NOT NULL,
    kind text NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX prompt_parts_by_digest ON comind_private.prompt_parts (tenant, context, digest);
CALL comind_private.isolate_by_tenant('comind_private.prompt_parts');

CREATE TABLE comind_private.turn_sections (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    name text NOT NULL,
    budget integer NOT NULL,
    tokens integer NOT NULL,
    is_cut boolean NOT NULL,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.turn_sections');

-- Successive turns of a context show much the same memories, so the way from a memory to the turns that showed it is
-- stored once for a group of them. An index on the packs' arrays would go unused under row-level security.
CREATE TABLE comind_private.turn_groups (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    turns integer NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX turn_groups_by_context ON comind_private.turn_groups (tenant, context, id);
CALL comind_private.isolate_by_tenant('comind_private.turn_groups');

-- Each memory that some turn of a group has shown. The group's packs say which.
CREATE TABLE comind_private.group_memories (
    tenant text COLLATE "C" NOT NULL,
    memory_id uuid NOT NULL,
    group_id uuid NOT NULL,
    PRIMARY KEY (tenant, memory_id, group_id),
    FOREIGN KEY (tenant, group_id) REFERENCES comind_private.turn_groups (tenant, id) ON DELETE CASCADE
);
CREATE INDEX group_memories_by_group ON comind_private.group_memories (tenant, group_id);
CALL comind_private.isolate_by_tenant('comind_private.group_memories');

-- A pack is those candidates of a turn that fared alike. Each array has one element for each of them.
CREATE TABLE comind_private.candidate_packs (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    first_place smallint NOT NULL,
    -- NULL if the trace never held their text: they were not shown, or the turn was erased before it ended.
    group_id uuid,
    section text NOT NULL,
    is_shown boolean NOT NULL,
    dropped text,
    is_cut boolean NOT NULL,
    outdated boolean NOT NULL,
    is_cited boolean NOT NULL,
    reinforced_by float8,
    places smallint[] NOT NULL,
    memory_ids uuid[] NOT NULL,
    labels text[],
    tokens integer[] NOT NULL,
    scores float8[] NOT NULL,
    -- By candidate, and then in the order of signal_names().
    signals float8[],
    PRIMARY KEY (tenant, turn_id, first_place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE,
    FOREIGN KEY (tenant, group_id) REFERENCES comind_private.turn_groups (tenant, id)
);
CREATE INDEX candidate_packs_by_group ON comind_private.candidate_packs (tenant, group_id) WHERE group_id IS NOT NULL;
CREATE INDEX cited_packs ON comind_private.candidate_packs (tenant) WHERE is_cited;
CALL comind_private.isolate_by_tenant('comind_private.candidate_packs');

-- The candidates of turns from revision 0001, a row for each. Nothing adds to it.
CREATE TABLE comind_private.turn_candidates (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    memory_id uuid NOT NULL,
    section text NOT NULL,
    label text,
    tokens integer NOT NULL,
    is_cut boolean NOT NULL,
    dropped text,
    score float8,
    signals jsonb NOT NULL,
    outdated boolean NOT NULL,
    is_cited boolean NOT NULL,
    reinforced_by float8,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
-- For analysis by memory. The first holds no other column, so that a memory's many entries shrink to one list.
CREATE INDEX recalls_by_memory ON comind_private.turn_candidates (tenant, memory_id)
WHERE section = 'recalled' AND label IS NOT NULL;
CREATE INDEX citations_by_memory ON comind_private.turn_candidates (tenant, memory_id) INCLUDE (turn_id) WHERE is_cited;
CALL comind_private.isolate_by_tenant('comind_private.turn_candidates');

CREATE TABLE comind_private.model_calls (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    role text NOT NULL,
    model text NOT NULL,
    ok boolean NOT NULL,
    prompt_tokens integer,
    completion_tokens integer,
    milliseconds float8 NOT NULL,
    tokens integer,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.model_calls');

-- The conclusions that a turn proposed. A rejected one has no memory_id.
CREATE TABLE comind_private.turn_artifacts (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    type text,
    memory_id uuid,
    outcome text,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.turn_artifacts');

-- Working memory: the task that a thread is on. It is deleted with the reply that last wrote it.
CREATE TABLE comind_private.anchors (
    tenant text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C" NOT NULL,
    response_id uuid NOT NULL,
    goal text NOT NULL,
    constraints text[] NOT NULL,
    criteria text[] NOT NULL,
    plan text[] NOT NULL,
    progress text NOT NULL,
    PRIMARY KEY (tenant, context, thread),
    FOREIGN KEY (tenant, response_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE
);
CREATE INDEX anchors_by_response ON comind_private.anchors (tenant, response_id);
CALL comind_private.isolate_by_tenant('comind_private.anchors');

-- How far a thread has been summarised. It outlives the summary, so that an erased one is not written again.
CREATE TABLE comind_private.compactions (
    tenant text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C" NOT NULL,
    through_at timestamptz NOT NULL,
    through_id uuid NOT NULL,
    summary_id uuid,
    PRIMARY KEY (tenant, context, thread)
);
CALL comind_private.isolate_by_tenant('comind_private.compactions');
