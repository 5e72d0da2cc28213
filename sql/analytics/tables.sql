-- The model calls that no turn's row holds: those made outside turns, and those of turns that have been erased.
CREATE TABLE comind_private.other_model_calls (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    -- Erasing a context moves its calls to its parent.
    context text COLLATE "C" NOT NULL,
    -- turn, compile_context, wait, or the name of a job.
    origin text COLLATE "C" NOT NULL,
    turn_id uuid,
    place integer,
    started_at timestamptz NOT NULL,
    -- A row with no role is no one call: it holds the tokens of a turn that crashed before it listed its calls.
    role text,
    model text,
    ok boolean,
    prompt_tokens integer,
    completion_tokens integer,
    milliseconds float8,
    tokens integer,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX other_model_calls_by_context ON comind_private.other_model_calls (tenant, context);
CREATE INDEX model_calls_waited_for ON comind_private.other_model_calls (tenant, started_at) WHERE origin = 'wait';
CALL comind_private.isolate_by_tenant('comind_private.other_model_calls');

-- The conclusions that a model proposed and that were not kept. The reason may quote the proposal.
CREATE TABLE comind_private.rejections (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    turn_id uuid,
    at timestamptz NOT NULL,
    type text,
    content text NOT NULL,
    reason text NOT NULL,
    -- The terms of the content and the reason, by which an erasure passes over most rows unread.
    terms integer[] NOT NULL,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX rejections_by_context ON comind_private.rejections (tenant, context);
CREATE INDEX rejections_by_turn ON comind_private.rejections (tenant, turn_id) WHERE turn_id IS NOT NULL;
CALL comind_private.isolate_by_tenant('comind_private.rejections');

-- The memories that a rejection goes with.
CREATE TABLE comind_private.rejection_sources (
    tenant text COLLATE "C" NOT NULL,
    rejection_id uuid NOT NULL,
    memory_id uuid NOT NULL,
    PRIMARY KEY (tenant, rejection_id, memory_id),
    FOREIGN KEY (tenant, rejection_id) REFERENCES comind_private.rejections (tenant, id) ON DELETE CASCADE
);
CREATE INDEX rejection_sources_by_memory ON comind_private.rejection_sources (tenant, memory_id);
CALL comind_private.isolate_by_tenant('comind_private.rejection_sources');
