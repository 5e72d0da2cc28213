CREATE VIEW comind_analytics.tool_calls AS
SELECT c.tenant,
    c.id,
    c.turn_id,
    c.place,
    c.branch_id,
    c.at,
    c.tool,
    c.version,
    c.effect,
    c.status,
    c.is_approved,
    c.attempts,
    CASE WHEN c.attempts > 0 AND c.status <> 'running' THEN c.milliseconds END AS milliseconds,
    c.texts -> 'arguments' AS arguments,
    c.texts ->> 'result' AS result,
    c.texts ->> 'problem' AS problem,
    c.is_untrusted
FROM comind_private.tool_calls c;
CALL comind_private.publish_view('tool_calls',
    'The receipt of each tool call that a model asked for. Its text goes with its turn''s.',
    'id: The call.',
    'turn_id: The turn.',
    'place: Its order in the turn, from 1.',
    'branch_id: The branch that it was made in, if any.',
    'at: When it was asked for.',
    'tool: The tool. Null if the model made the name up.',
    'version: The version of the tool''s definition.',
    'effect: read, write or destructive.',
    'status: invalid, denied, awaiting, approved, running, succeeded, empty, failed, unknown or replayed. '
        'After a crash it stays running until its turn or thread is taken up again.',
    'is_approved: The owner''s word, if it needed that.',
    'attempts: How many times it ran.',
    'milliseconds: Its time, if it ran.',
    'arguments: Its arguments, with credentials masked.',
    'result: What it returned.',
    'problem: Why it did not succeed.',
    'is_untrusted: Whether it is a write with a value that neither the owner nor the user gave. See `origins`.');

CREATE VIEW comind_analytics.origins AS
SELECT c.tenant,
    c.id AS call_id,
    c.turn_id,
    c.at,
    c.tool,
    c.status,
    o.argument,
    o.value,
    o.source,
    o.source_id,
    o.is_untrusted
FROM comind_private.tool_calls c,
    jsonb_to_recordset(c.texts -> 'origins') o (
        argument text, value text, source text, source_id uuid, is_untrusted boolean);
CALL comind_private.publish_view('origins',
    'Where each distinctive value in a write''s arguments came from. The rows go with the call''s text.',
    'call_id: The tool call.',
    'turn_id: Its turn.',
    'at: When it was asked for.',
    'tool: The tool.',
    'status: The call''s status.',
    'argument: The argument that holds the value.',
    'value: An address, a link, an account, a code, or the call''s target.',
    'source: user, approved, tool, memory or unknown.',
    'source_id: The call or the memory that it came from.',
    'is_untrusted: Whether a policy with untrusted="approve" holds a write for it.');

CREATE VIEW comind_analytics.verdicts AS
SELECT v.tenant,
    v.turn_id,
    t.started_at,
    v.place,
    v.round,
    v.model,
    v."check" AS check_name,
    v.passed AS is_passed,
    v.code,
    (
        SELECT x.fields -> 'verdicts' -> (v.place - 1) ->> 'reason'
        FROM comind_private.turn_texts x
        WHERE x.tenant = v.tenant AND x.turn_id = v.turn_id) AS reason
FROM comind_private.verdicts v
LEFT JOIN comind_private.turns t ON t.tenant = v.tenant AND t.id = v.turn_id;
CALL comind_private.publish_view('verdicts', 'Each check of each answer, with the answers that were revised.',
    'turn_id: The turn.',
    'started_at: When the turn began.',
    'place: Its order in the turn, from 1.',
    'round: Which of the turn''s answers it is about, from 1.',
    'model: Whose answer that was.',
    'check_name: tools, output, goal, safety, coherence or proof.',
    'is_passed: Whether the answer passed.',
    'code: The kind of finding.',
    'reason: The finding in words. It goes with its turn''s text.');

CREATE VIEW comind_analytics.escalations AS
SELECT e.tenant, e.turn_id, t.started_at, e.place, e.role, e.from_model, e.to_model, e.reason
FROM comind_private.escalations e
LEFT JOIN comind_private.turns t ON t.tenant = e.tenant AND t.id = e.turn_id;
CALL comind_private.publish_view('escalations',
    'Each time that a call went to another model than the first choice, or than the one before it.',
    'turn_id: The turn.',
    'started_at: When the turn began.',
    'place: Its order in the turn, from 1.',
    'role: The role of the call.',
    'from_model: The model that was left.',
    'to_model: The model that took over.',
    'reason: below_minimum, failed_verification or provider_failed.');

CREATE VIEW comind_analytics.branches AS
SELECT b.tenant,
    b.id,
    b.turn_id,
    b.context,
    b.thread,
    CASE WHEN b.status = 'open' AND b.expires_at <= statement_timestamp() THEN 'expired' ELSE b.status END AS status,
    b.opened_at,
    b.settled_at,
    b.tools,
    (b.budget).steps AS budget_steps,
    (b.budget).tokens AS budget_tokens,
    (b.budget).seconds * 1000 AS budget_milliseconds,
    (b.spent).steps,
    (b.spent).tokens,
    (b.spent).seconds * 1000 AS milliseconds,
    b.merged AS merged_ids,
    jsonb_array_length(b.conflicts) AS conflicts
FROM comind_private.branches b;
CALL comind_private.publish_view('branches', 'Side runs. What they spent is in `turns` too, so do not add the two.',
    'id: The branch.',
    'turn_id: The turn that it branched from, if any.',
    'context: Its context.',
    'thread: Its thread, if any.',
    'status: open, settled or expired.',
    'opened_at: When it was opened.',
    'settled_at: When it was settled.',
    'tools: The tools that it could use.',
    'budget_steps: The most tool calls that it could ask for.',
    'budget_tokens: The most tokens that it could spend.',
    'budget_milliseconds: The most time that it could run.',
    'steps: The tool calls that it asked for.',
    'tokens: The tokens that it spent.',
    'milliseconds: The time that it ran.',
    'merged_ids: The conclusions that it left in its parent.',
    'conflicts: How many were refused.');
