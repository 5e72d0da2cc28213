-- Procedural memory: each definition that a tool has had.
CREATE TABLE comind_private.tool_versions (
    tenant text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    digest uuid NOT NULL,
    definition jsonb NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, name, version),
    UNIQUE (tenant, name, digest)
);
CALL comind_private.isolate_by_tenant('comind_private.tool_versions');

-- An operation's key is made of the owner's names and constants, never of a user's text.
CREATE TABLE comind_private.capabilities (
    tenant text COLLATE "C" NOT NULL,
    operation text COLLATE "C" NOT NULL,
    tool text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    successes integer NOT NULL,
    faults integer NOT NULL,
    resting_until timestamptz,
    PRIMARY KEY (tenant, operation)
);
CALL comind_private.isolate_by_tenant('comind_private.capabilities');

-- Receipts. They commit as they happen, so their text is here and not with the turn's; erasure empties `texts`.
CREATE TABLE comind_private.tool_calls (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    id uuid NOT NULL,
    branch_id uuid,
    -- NULL if the model made the name up.
    tool text COLLATE "C",
    version integer,
    effect text COLLATE "C",
    operation text COLLATE "C",
    status text COLLATE "C" NOT NULL,
    -- The owner's decision. It is NULL unless the call needed approval and has been decided.
    is_approved boolean,
    is_stable boolean NOT NULL,
    had_secret boolean NOT NULL,
    attempts integer NOT NULL,
    milliseconds float8 NOT NULL,
    at timestamptz NOT NULL,
    -- The arguments, a fingerprint of them, where their values came from, the result and the problem.
    texts jsonb NOT NULL,
    -- Whether a write held a value that neither the owner nor the user gave. `texts` has its origins.
    is_untrusted boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, turn_id, place),
    UNIQUE (tenant, id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX tool_calls_by_operation ON comind_private.tool_calls (tenant, operation, at);
CREATE INDEX tool_calls_awaiting ON comind_private.tool_calls (tenant, at) WHERE status = 'awaiting';
CALL comind_private.isolate_by_tenant('comind_private.tool_calls');

-- Finds a context's approvals. Their values stay in the receipts, and so go when those are erased.
CREATE TABLE comind_private.approved_calls (
    tenant text COLLATE "C" NOT NULL,
    call_id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant, call_id),
    FOREIGN KEY (tenant, call_id) REFERENCES comind_private.tool_calls (tenant, id) ON DELETE CASCADE
);
CREATE INDEX approved_calls_by_context ON comind_private.approved_calls (tenant, context, call_id);
CALL comind_private.isolate_by_tenant('comind_private.approved_calls');

CREATE TABLE comind_private.verdicts (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    round integer NOT NULL,
    "check" text NOT NULL,
    passed boolean NOT NULL,
    code text NOT NULL,
    model text,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.verdicts');

CREATE TABLE comind_private.escalations (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    place integer NOT NULL,
    role text NOT NULL,
    from_model text NOT NULL,
    to_model text NOT NULL,
    reason text NOT NULL,
    PRIMARY KEY (tenant, turn_id, place),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.escalations');

-- A branch's id, as text, is the scratch scope of its memories.
CREATE TABLE comind_private.branches (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    status text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    thread text COLLATE "C",
    turn_id uuid,
    tools text[] NOT NULL,
    policies jsonb NOT NULL,
    budget comind_private.spending NOT NULL,
    spent comind_private.spending NOT NULL,
    opened_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    settled_at timestamptz,
    merged uuid[] NOT NULL,
    conflicts jsonb NOT NULL,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX branches_by_turn ON comind_private.branches (tenant, turn_id) WHERE turn_id IS NOT NULL;
CREATE INDEX branches_by_expiry ON comind_private.branches (tenant, expires_at) WHERE status = 'open';
CALL comind_private.isolate_by_tenant('comind_private.branches');
