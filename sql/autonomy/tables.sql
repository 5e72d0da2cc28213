-- None of these holds a memory's text.

-- Memories that are new, or have been said again, since the last consolidation. Ids sort by time.
CREATE TABLE comind_private.unconsolidated (
    tenant text COLLATE "C" NOT NULL,
    memory_id uuid NOT NULL,
    at timestamptz NOT NULL,
    -- Whether it was queued for extraction when it was written, so that consolidation must not queue it. It is true or
    -- NULL, as a downgrade takes any other value for data.
    is_message boolean,
    PRIMARY KEY (tenant, memory_id)
);
CALL comind_private.isolate_by_tenant('comind_private.unconsolidated');

-- A few memories of one line of contexts, to be summarised or distilled together.
CREATE TABLE comind_private.episodes (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    job text COLLATE "C" NOT NULL,
    memory_ids uuid[] NOT NULL,
    -- Each failed run moves the episode to the back of the queue. `failures` counts the runs that it may have caused
    -- to fail, which leaves out those where the model was unavailable.
    tries integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,
    is_set_aside boolean NOT NULL DEFAULT false,
    -- Who is reading it: a worker, or a caller that waits for it.
    held_by uuid,
    held_until timestamptz,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX episodes_in_line ON comind_private.episodes (tenant, job, is_set_aside, tries, id);
CALL comind_private.isolate_by_tenant('comind_private.episodes');

-- Messages that no critic has read. A row goes with its memory, or when its episode is finished.
CREATE TABLE comind_private.unextracted (
    tenant text COLLATE "C" NOT NULL,
    memory_id uuid NOT NULL,
    -- live; backlog; or failed, if its episode keeps failing, and later messages may pass it.
    lane text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C",
    at timestamptz NOT NULL,
    queued_at timestamptz NOT NULL,
    episode_id uuid,
    PRIMARY KEY (tenant, memory_id),
    FOREIGN KEY (tenant, memory_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE,
    FOREIGN KEY (tenant, episode_id) REFERENCES comind_private.episodes (tenant, id) ON DELETE CASCADE
);
CREATE INDEX unextracted_by_arrival ON comind_private.unextracted (tenant, lane, queued_at) WHERE episode_id IS NULL;
CREATE INDEX unextracted_by_time ON comind_private.unextracted (tenant, lane, context, at, memory_id);
CREATE INDEX unextracted_by_episode ON comind_private.unextracted (tenant, episode_id) WHERE episode_id IS NOT NULL;
CALL comind_private.isolate_by_tenant('comind_private.unextracted');

-- Turns whose tool calls have not been learnt from.
CREATE TABLE comind_private.unlearnt (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    PRIMARY KEY (tenant, turn_id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.unlearnt');

-- The lease and the record of each job. `stalls` are its cycles in a row that had work and made no progress.
CREATE TABLE comind_private.jobs (
    tenant text COLLATE "C" NOT NULL,
    job text COLLATE "C" NOT NULL,
    token uuid,
    lease_until timestamptz,
    episode_id uuid,
    reserved_tokens integer NOT NULL DEFAULT 0,
    stalls integer NOT NULL DEFAULT 0,
    not_before timestamptz,
    last_run_at timestamptz,
    last_outcome text,
    -- The class of the error. Its message, which may quote anything, goes to the log.
    last_error text,
    -- Whether it was a batch of the backlog that failed last, so that live talk need not wait for the backoff.
    has_backlog_failed boolean,
    PRIMARY KEY (tenant, job)
);
CALL comind_private.isolate_by_tenant('comind_private.jobs');

CREATE TABLE comind_private.remediations (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    job text COLLATE "C" NOT NULL,
    -- open, needs_owner, repaired or resumed.
    status text NOT NULL,
    error text,
    repairs text[] NOT NULL,
    opened_at timestamptz NOT NULL,
    closed_at timestamptz,
    PRIMARY KEY (tenant, id)
);
CREATE UNIQUE INDEX one_open_remediation_per_job ON comind_private.remediations (tenant, job) WHERE closed_at IS NULL;
CALL comind_private.isolate_by_tenant('comind_private.remediations');

-- What the engine has spent on models in one UTC day. With no cap of its own, the worker's setting holds.
CREATE TABLE comind_private.allowances (
    tenant text COLLATE "C" PRIMARY KEY,
    daily_tokens integer,
    day date,
    spent bigint NOT NULL DEFAULT 0,
    -- Set once the backlog has had its share of a day's cap.
    backlog_waits_until timestamptz
);
CALL comind_private.isolate_by_tenant('comind_private.allowances');
