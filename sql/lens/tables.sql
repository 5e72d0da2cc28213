-- Each change adds a version; the highest is in force.
CREATE TABLE comind_private.identities (
    tenant text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    id uuid NOT NULL,
    fields jsonb NOT NULL,
    recorded_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, context, version)
);
CALL comind_private.isolate_by_tenant('comind_private.identities');

CREATE TABLE comind_private.goals (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    text text NOT NULL,
    weight float8 NOT NULL,
    status text NOT NULL,
    parent uuid,
    recorded_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, parent) REFERENCES comind_private.goals (tenant, id) DEFERRABLE
);
CREATE INDEX goals_by_context ON comind_private.goals (tenant, context, status);
CALL comind_private.isolate_by_tenant('comind_private.goals');

CREATE TABLE comind_private.goal_links (
    tenant text COLLATE "C" NOT NULL,
    memory_id uuid NOT NULL,
    goal_id uuid NOT NULL,
    strength float8 NOT NULL,
    rationale text,
    PRIMARY KEY (tenant, memory_id, goal_id),
    FOREIGN KEY (tenant, memory_id) REFERENCES comind_private.memories (tenant, id) ON DELETE CASCADE,
    FOREIGN KEY (tenant, goal_id) REFERENCES comind_private.goals (tenant, id) ON DELETE CASCADE
);
CREATE INDEX goal_links_by_goal ON comind_private.goal_links (tenant, goal_id, memory_id);
CALL comind_private.isolate_by_tenant('comind_private.goal_links');

-- Each text that steers recall, ready to be compared. A goal's cue has the goal's id.
CREATE TABLE comind_private.cues (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    context text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    text text NOT NULL,
    terms integer[] NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX cues_by_context ON comind_private.cues (tenant, context, kind);
CALL comind_private.isolate_by_tenant('comind_private.cues');

CREATE TABLE comind_private.cue_vectors (
    tenant text COLLATE "C" NOT NULL,
    cue_id uuid NOT NULL,
    model text COLLATE "C" NOT NULL,
    dimensions smallint NOT NULL,
    embedding halfvec STORAGE MAIN NOT NULL,
    PRIMARY KEY (tenant, cue_id, model, dimensions),
    FOREIGN KEY (tenant, cue_id) REFERENCES comind_private.cues (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.cue_vectors');

-- Cues that have no vector yet from the tenant's model.
CREATE TABLE comind_private.unembedded_cues (
    tenant text COLLATE "C" NOT NULL,
    cue_id uuid NOT NULL,
    -- The embedder rejects it, so it is out of the backlog.
    is_set_aside boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, cue_id),
    FOREIGN KEY (tenant, cue_id) REFERENCES comind_private.cues (tenant, id) ON DELETE CASCADE
);
CALL comind_private.isolate_by_tenant('comind_private.unembedded_cues');

CREATE FUNCTION comind_private.cue_terms(p_tenant text, p_text text) RETURNS integer[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT t.term FROM terms(p_text, (settings_of(p_tenant)).language::regconfig) t)
$$;

CREATE FUNCTION comind_private.add_cue(p_tenant text, p_id uuid, p_context text, p_kind text, p_text text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO cues (tenant, id, context, kind, text, terms)
    VALUES (p_tenant, p_id, p_context, p_kind, p_text, cue_terms(p_tenant, p_text));
    INSERT INTO unembedded_cues (tenant, cue_id) VALUES (p_tenant, p_id);
    SELECT queue_for_next_model(p_tenant, ARRAY[p_id]);
$$;

CREATE FUNCTION comind_private.identity_fields() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{intent,description,values,directives,watch_words,constraints,assumptions,worth_keeping}'::text[];

-- Those whose texts become cues.
CREATE FUNCTION comind_private.steering_fields() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{intent,values,directives,watch_words}'::text[];
