-- Text is fetched by subqueries and times by outer joins, so a query pays only for the columns that it names.
CREATE VIEW comind_analytics.turns AS
SELECT t.tenant,
    t.id,
    t.context,
    t.thread,
    t.branch_id,
    t.started_at,
    t.finished_at,
    CASE WHEN t.lease_until < statement_timestamp() THEN 'failed' ELSE t.status END AS status,
    t.status = 'completed' AND coalesce(t.rounds, 0) > 0 AS is_verified,
    (
        SELECT coalesce(x.fields ->> 'error', x.fields ->> 'reason')
        FROM comind_private.turn_texts x
        WHERE x.tenant = t.tenant AND x.turn_id = t.id) AS reason,
    t.task_class,
    t.model,
    coalesce(t.rounds, 0) AS rounds,
    (t.spent).steps,
    (t.spent).tokens,
    CASE WHEN t.task_class IS NOT NULL THEN (t.spent).seconds * 1000 END AS milliseconds,
    t.prompt_tokens,
    t.prompt_characters,
    t.transcript_characters,
    coalesce(t.recalled, 0) AS recalled,
    coalesce(t.cited, 0) AS cited,
    t.input_id,
    (SELECT m.content FROM comind_analytics.memories m WHERE m.tenant = t.tenant AND m.id = t.input_id) AS message,
    t.response_id,
    (SELECT m.content FROM comind_analytics.memories m WHERE m.tenant = t.tenant AND m.id = t.response_id) AS response,
    t.is_erased
FROM comind_private.turns t;
CALL comind_private.publish_view('turns',
    'One row for each turn. An erasure may take a turn''s text, and leaves its figures.',
    'id: The turn, and its trace. Ids sort by time.',
    'context: Its context. The root is the empty text.',
    'thread: Its thread, if any.',
    'branch_id: The branch that it ran in, if any.',
    'started_at: When it began.',
    'finished_at: When it ended or paused.',
    'status: running, paused, completed, partial, blocked or failed. One whose lease has run out is failed.',
    'is_verified: Whether it completed and was checked. A turn that your own loop recorded is not checked.',
    'reason: Why it did not complete.',
    'task_class: greeting, recall, reasoning, tool_use or continuation.',
    'model: The model that answered last.',
    'rounds: How many answers were checked.',
    'steps: The tool calls that its models asked for.',
    'tokens: The tokens of all its model calls, with revisions, side runs and the critic.',
    'milliseconds: Its running time, without waits for the thread or for an approval, and without storing its results.',
    'prompt_tokens: The size of the compiled prompt, by the client''s counter.',
    'prompt_characters: The size of the compiled prompt, in characters.',
    'transcript_characters: The size of all that had been written to its thread, up to its own message. '
        'Null with no thread.',
    'recalled: How many memories recall put in the prompt.',
    'cited: How many of those the answer cited.',
    'input_id: The memory that holds its message.',
    'message: That memory''s text.',
    'response_id: The memory that holds its response.',
    'response: That memory''s text.',
    'is_erased: Whether its trace has lost its text.');

-- The union is of packs, and not of candidates, so that a join on the turn can use the tables' keys. A row from
-- revision 0001 is a pack of one.
CREATE VIEW comind_analytics.recalls AS
SELECT p.tenant, p.turn_id, p.places[c.nth]::integer AS place, c.memory_id, p.section, p.is_shown,
    p.labels[c.nth] AS label, p.dropped, p.is_cited, p.outdated AS is_outdated, p.is_cut, p.tokens[c.nth] AS tokens,
    p.scores[c.nth] AS score,
    comind_private.signal('words', p.signals, c.nth, p.named_signals) AS signal_words,
    comind_private.signal('bm25', p.signals, c.nth, p.named_signals) AS signal_bm25,
    comind_private.signal('meaning', p.signals, c.nth, p.named_signals) AS signal_meaning,
    comind_private.signal('cosine', p.signals, c.nth, p.named_signals) AS signal_cosine,
    comind_private.signal('neighbours', p.signals, c.nth, p.named_signals) AS signal_neighbours,
    comind_private.signal('thread', p.signals, c.nth, p.named_signals) AS signal_thread,
    comind_private.signal('speaker', p.signals, c.nth, p.named_signals) AS signal_speaker,
    comind_private.signal('date', p.signals, c.nth, p.named_signals) AS signal_date,
    comind_private.signal('length', p.signals, c.nth, p.named_signals) AS signal_length,
    comind_private.signal('freshness', p.signals, c.nth, p.named_signals) AS signal_freshness,
    comind_private.signal('importance', p.signals, c.nth, p.named_signals) AS signal_importance,
    comind_private.signal('intent', p.signals, c.nth, p.named_signals) AS signal_intent,
    comind_private.signal('vagueness', p.signals, c.nth, p.named_signals) AS signal_vagueness,
    comind_private.signal('access', p.signals, c.nth, p.named_signals) AS signal_access,
    comind_private.signal('consolidation', p.signals, c.nth, p.named_signals) AS signal_consolidation,
    comind_private.signal('wording', p.signals, c.nth, p.named_signals) AS signal_wording,
    comind_private.signal('version', p.signals, c.nth, p.named_signals) AS signal_version,
    comind_private.signal('role', p.signals, c.nth, p.named_signals) AS signal_role,
    comind_private.signal('passages', p.signals, c.nth, p.named_signals) AS signal_passages,
    comind_private.signal('entities', p.signals, c.nth, p.named_signals) AS signal_entities
FROM (
    -- The slices decompress an array once, and not for each candidate.
    SELECT p.tenant, p.turn_id, p.section, p.is_shown, p.dropped, p.is_cited, p.outdated, p.is_cut, p.memory_ids,
        p.places[:], p.labels[:], p.tokens[:], p.scores[:], p.signals[:], NULL::jsonb AS named_signals
    FROM comind_private.candidate_packs p
    UNION ALL
    SELECT c.tenant, c.turn_id, c.section, c.label IS NOT NULL, c.dropped, c.is_cited, c.outdated, c.is_cut,
        ARRAY[c.memory_id], ARRAY[c.place::smallint], ARRAY[c.label], ARRAY[c.tokens], ARRAY[c.score], NULL::float8[],
        c.signals
    FROM comind_private.turn_candidates c
) p
-- Citus can only join a union to anything once it has been joined to a table on the tenant.
JOIN comind_private.turns t ON t.tenant = p.tenant AND t.id = p.turn_id,
    LATERAL (SELECT unnest(p.memory_ids) AS memory_id, generate_series(1, cardinality(p.memory_ids)) AS nth) c;
CALL comind_private.publish_view('recalls',
    'Each memory that a turn considered for its prompt. Archiving a trace takes those that were not shown. '
    'Only those of the section `recalled` have a score and signals. A call of `recall` outside a turn leaves no row.',
    'turn_id: The turn.',
    'place: The order in which it was considered, from 1.',
    'memory_id: The memory. It stays when the memory is erased.',
    'section: recalled, if a search found it; recent, from the thread; or anchor, from the hot tier.',
    'is_shown: Whether it was in the prompt.',
    'label: Its short id in the prompt.',
    'dropped: Why it was not shown.',
    'is_cited: Whether the answer cited it.',
    'is_outdated: Whether it was marked as outdated at the time.',
    'is_cut: Whether it was shortened to fit.',
    'tokens: What it took of the prompt.',
    'score: Its score in the search.',
    'signal_words: The match by words, from 0 to 1.',
    'signal_bm25: The raw BM25.',
    'signal_meaning: The match by meaning, from 0 to 1.',
    'signal_cosine: The raw cosine.',
    'signal_neighbours: Its share of the matches beside it in its thread.',
    'signal_thread: The best match in its thread on its day.',
    'signal_speaker: 1 if the query named its speaker.',
    'signal_date: 1 if it fell in a date that the query named.',
    'signal_length: Its length over the average, at most 1.',
    'signal_freshness: From 1 down to 0, with age.',
    'signal_importance: Its importance at the time.',
    'signal_intent: How well it served the lens.',
    'signal_vagueness: How far the lens decided the ranking.',
    'signal_access: Its recent use.',
    'signal_consolidation: Its lasting use.',
    'signal_wording: What its wording multiplied its match by.',
    'signal_version: 0. In turns of version 0.1, 1 if it was put first as an update of the best hit.',
    'signal_role: What its speaker''s role multiplied its match by.',
    'signal_passages: What its number of passages multiplied its match by.',
    'signal_entities: Its share of a match with which it has a rare name in common.');

CREATE VIEW comind_analytics.model_calls AS
SELECT c.tenant, c.turn_id, t.started_at, c.place, c.role, c.model, c.ok AS is_ok, c.tokens, c.prompt_tokens,
    c.completion_tokens, c.milliseconds, 'turn' COLLATE "C" AS origin, t.context
FROM comind_private.model_calls c
LEFT JOIN comind_private.turns t ON t.tenant = c.tenant AND t.id = c.turn_id
UNION ALL
SELECT c.tenant, c.turn_id, c.started_at, c.place, c.role, c.model, c.ok, c.tokens, c.prompt_tokens,
    c.completion_tokens, c.milliseconds, c.origin, c.context
FROM comind_private.other_model_calls c
WHERE c.role IS NOT NULL;
CALL comind_private.publish_view('model_calls',
    'Each call to a language model, in a turn or outside one, with those that failed. No erasure takes a row.',
    'turn_id: The turn, if it was made in one. It stays when the turn is erased.',
    'started_at: When the turn began, or outside a turn the call.',
    'place: Its order in the turn, from 1.',
    'role: classify, answer, judge, critic or summary.',
    'model: The model''s name.',
    'is_ok: Whether it gave a usable reply.',
    'tokens: What it cost: the provider''s counts, or where it gave none, the client''s.',
    'prompt_tokens: The provider''s count, if it gave one.',
    'completion_tokens: The provider''s count, if it gave one.',
    'milliseconds: Its time, with retries.',
    'origin: turn; distil or summarise, for a background job; wait, for `add_messages`; or compile_context.',
    'context: The context that it served. Once that is erased, one above it.');
