CREATE VIEW comind_analytics.memories AS
SELECT m.tenant,
    m.id,
    m.type,
    m.context,
    m.thread,
    m.speaker,
    m.role,
    m.title,
    m.content,
    m.fact_key AS key,
    m.tier,
    status_of(m.retracted, m.valid_until, m.closed_at) AS status,
    m.stale AS is_stale,
    m.importance,
    m.confidence,
    m.tags,
    m.source_id,
    m.at,
    m.valid_until,
    m.recorded_at,
    greatest(m.superseded_at, m.edited_at) AS corrected_at,
    m.closed_at
FROM comind_private.memories m
WHERE is_present(m.content, m.expires_at, statement_timestamp());
CALL comind_private.publish_view('memories',
    'Observations and conclusions, as they are now. One that was erased, has expired or has aged out has no row.',
    'id: The memory.',
    'type: OBSERVATION, or the type of a conclusion.',
    'context: Its context. The root is the empty text.',
    'thread: Its thread, if any.',
    'speaker: Who said it.',
    'role: Such as user, assistant or tool.',
    'title: Its title, if any.',
    'content: Its text.',
    'key: What a conclusion is about.',
    'tier: hot, warm, cold, canonical or ephemeral.',
    'status: active, closed, superseded or retracted. A repeat that was merged is retracted.',
    'is_stale: Whether a source has been edited since it was concluded.',
    'importance: From 0 to 1.',
    'confidence: From 0 to 1.',
    'tags: Its tags.',
    'source_id: Its id in the system that it came from.',
    'at: When it happened, or began to hold.',
    'valid_until: When it ceased to hold.',
    'recorded_at: When it was stored.',
    'corrected_at: When it was last superseded, retracted or given a new text. A merge is none of these.',
    'closed_at: When a task or a question was closed.');

CREATE VIEW comind_analytics.provenance AS
SELECT e.tenant, e.from_id, f.type AS from_type, e.relation, e.to_id, t.type AS to_type, e.weight, e.quote, e.rationale,
    e.recorded_at
FROM comind_private.edges e
JOIN comind_analytics.memories f ON f.tenant = e.tenant AND f.id = e.from_id
JOIN comind_analytics.memories t ON t.tenant = e.tenant AND t.id = e.to_id;
CALL comind_private.publish_view('provenance', 'The links between memories. Read a row as "from_id relation to_id".',
    'from_id: The first memory: for derived_from, the conclusion.',
    'from_type: Its type.',
    'relation: derived_from, supports, supersedes, contradicts, related or merged_into.',
    'to_id: The second memory: for derived_from, the source.',
    'to_type: Its type.',
    'weight: From 0 to 1.',
    'quote: The words of the evidence.',
    'rationale: Why they are linked.',
    'recorded_at: When they were linked.');

CREATE VIEW comind_analytics.goal_health AS
SELECT g.tenant,
    g.id,
    g.context,
    g.text,
    g.status,
    g.weight,
    g.parent AS parent_id,
    g.recorded_at,
    linked.memories,
    linked.open_items,
    linked.closed_items,
    linked.last_progress_at,
    CASE
        WHEN g.status <> 'active' THEN 'inactive'
        WHEN linked.memories = 0 THEN 'untouched'
        WHEN linked.last_progress_at < statement_timestamp() - interval '14 days' THEN 'stalled'
        ELSE 'moving'
    END AS health
FROM comind_private.goals g,
    LATERAL (
        SELECT count(*) AS memories,
            count(*) FILTER (WHERE m.type IN ('TASK', 'QUESTION') AND m.status = 'active') AS open_items,
            count(*) FILTER (WHERE m.status = 'closed') AS closed_items,
            max(greatest(m.at, m.closed_at)) AS last_progress_at
        FROM comind_private.goal_links l
        JOIN comind_analytics.memories m ON m.tenant = l.tenant AND m.id = l.memory_id
        WHERE l.tenant = g.tenant AND l.goal_id = g.id) linked;
CALL comind_private.publish_view('goal_health',
    'Each goal, and what the memories that are linked to it say of its progress.',
    'id: The goal.',
    'context: Its context.',
    'text: Its text.',
    'status: active, paused, completed or archived.',
    'weight: From 0 to 1.',
    'parent_id: The goal that it is part of.',
    'recorded_at: When it was added.',
    'memories: How many memories are linked to it.',
    'open_items: The tasks and questions among them that are open.',
    'closed_items: Those that are closed.',
    'last_progress_at: The latest time at which one of them happened or was closed.',
    'health: inactive, unless its status is active; then untouched, with no memory; '
        'stalled, with no progress for 14 days; or moving.');

CREATE VIEW comind_analytics.tier_sizes AS
SELECT m.tenant,
    m.context,
    m.tier,
    count(*) AS memories,
    count(*) FILTER (WHERE m.type <> 'OBSERVATION') AS conclusions,
    sum(octet_length(m.content)) AS bytes
FROM comind_analytics.memories m
GROUP BY m.tenant, m.context, m.tier;
CALL comind_private.publish_view('tier_sizes', 'How much each context holds in each tier.',
    'context: The context, without those below it.',
    'tier: hot, warm, cold, canonical or ephemeral.',
    'memories: How many memories.',
    'conclusions: How many of them are conclusions.',
    'bytes: The size of their text, without vectors and indexes.');

CREATE VIEW comind_analytics.audit_events AS
SELECT e.tenant, e.id, e.at, e.actor, e.action, e.subject, e.payload::jsonb,
    e.commitment IS NOT NULL AND e.payload IS NULL AS is_erased, u.event_id IS NULL AS is_sealed
FROM comind_private.audit_events e
LEFT JOIN comind_private.audit_unsealed u ON u.tenant = e.tenant AND u.event_id = e.id;
CALL comind_private.publish_view('audit_events',
    'Every event of the audit log, sealed or not. Reading it does not verify the chain.',
    'id: The event.',
    'at: When it happened.',
    'actor: The database user.',
    'action: Such as remember, finish_turn, forget or consolidate.',
    'subject: The memory, turn, call or goal that it is about, or an id of its own.',
    'payload: Its details. Those of a consolidation or an erasure are its counts.',
    'is_erased: Whether it had a payload that is gone.',
    'is_sealed: Whether it has entered the chain.');
