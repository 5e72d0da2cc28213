-- What a probe found. It is the same for every tenant, and holds no prompt and no reply.
CREATE TABLE comind_private.model_probes (
    -- The digest of both names: two processes may give one name to different models.
    model_key uuid PRIMARY KEY,
    model text NOT NULL,
    provider text NOT NULL,
    json_schema float8 NOT NULL,
    native_tools float8 NOT NULL,
    instructions float8 NOT NULL,
    milliseconds float8 NOT NULL,
    probed_at timestamptz NOT NULL
);

-- Each model that a turn asked for an answer: what was chosen for it, and how it did. Rates are sums of these rows.
CREATE TABLE comind_private.turn_models (
    tenant text COLLATE "C" NOT NULL,
    turn_id uuid NOT NULL,
    model_key uuid NOT NULL,
    place integer NOT NULL,
    model text NOT NULL,
    provider text NOT NULL,
    tier text NOT NULL,
    task_class text,
    -- NULL if it was offered no tool.
    tool_format text,
    prompt_style text NOT NULL,
    budget comind_private.spending NOT NULL,
    chosen_by jsonb NOT NULL,
    replies integer NOT NULL,
    valid_replies integer NOT NULL,
    calls integer NOT NULL,
    valid_calls integer NOT NULL,
    -- A turn can ask for several. Those that failed through no fault of the model's do not count.
    answers integer NOT NULL,
    verified_answers integer NOT NULL,
    -- The mean of its calls that succeeded.
    milliseconds float8,
    -- The budget that the turn ended on, unfinished: steps, tokens or seconds.
    ran_out_of text,
    PRIMARY KEY (tenant, turn_id, model_key),
    FOREIGN KEY (tenant, turn_id) REFERENCES comind_private.turns (tenant, id) ON DELETE CASCADE
);
CREATE INDEX turn_models_by_model ON comind_private.turn_models (tenant, model_key, turn_id);
CALL comind_private.isolate_by_tenant('comind_private.turn_models');

-- Recommendations that the owner has applied. Of those for one setting, the latest that is not reverted is in force.
CREATE TABLE comind_private.adjustments (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    setting uuid NOT NULL,
    recommendation jsonb NOT NULL,
    applied_at timestamptz NOT NULL,
    is_reverted boolean NOT NULL,
    PRIMARY KEY (tenant, id)
);
CALL comind_private.isolate_by_tenant('comind_private.adjustments');

CREATE FUNCTION comind_private.tuning_rule(p_name text) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE p_name
    WHEN 'least turns' THEN 20
    WHEN 'turns in a rate' THEN 200
    WHEN 'turns in a recommendation' THEN 2000
    WHEN 'good rate' THEN 0.8
    WHEN 'poor rate' THEN 0.5
    WHEN 'weak share of budget' THEN 0.5
    WHEN 'share that ran out' THEN 0.25
END;
