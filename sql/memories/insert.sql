CREATE FUNCTION comind_private.utc_offset(p_spelled text) RETURNS integer
LANGUAGE sql STABLE
RETURN date_part('epoch', p_spelled::timestamp - (p_spelled::timestamptz AT TIME ZONE 'UTC'));

CREATE FUNCTION comind_private.scratch_life() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '24 hours';

-- A row for the given fields, with the defaults of all others. insert_memories fills in what the text decides.
CREATE FUNCTION comind_private.new_memory(p_tenant text, p_fields jsonb, p_id uuid, p_now timestamptz)
RETURNS comind_private.memories
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v memories;
BEGIN
    v.tenant := p_tenant;
    v.id := p_id;
    v.at := p_now;
    v.tags := '{}';
    v.metadata := '{}';
    v.importance := 0.5;
    v.confidence := 1;
    v.attribution := 'told';
    v.type := 'OBSERVATION';
    v.stale := false;
    v.retracted := false;
    v.is_promoted := false;
    v.version := 1;
    v.touched_at := p_now;
    v.recorded_at := p_now;
    v.updated_at := p_now;
    v := jsonb_populate_record(v, p_fields);
    v.utc_offset := coalesce(utc_offset(p_fields ->> 'at'), 0);
    v.context := context_path(v.context);
    v.tier := CASE WHEN v.scratch IS NULL THEN 'warm' ELSE 'ephemeral' END;
    v.expires_at := coalesce(v.expires_at, CASE WHEN v.scratch IS NOT NULL THEN p_now + scratch_life() END);
    v.shelf := shelf_of(v);
    v.source_key := source_key(p_fields);
    RETURN v;
END
$$;

-- Queues new memories for extraction, consolidation and any next model, removes their sources' tombstones, and audits
-- them.
CREATE FUNCTION comind_private.record_new_memories(p_tenant text, p_memories comind_private.memories[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memories;
    v_waiting unconsolidated[];
    v_messages memories[];
    v_sources uuid[];
    v_ids uuid[];
    v_payloads jsonb[];
BEGIN
    FOREACH v_memory IN ARRAY p_memories LOOP
        IF v_memory.scratch IS NULL AND v_memory.type NOT IN ('SUMMARY', 'PROCEDURE') THEN
            v_waiting := v_waiting
                || (p_tenant, v_memory.id, v_memory.recorded_at, nullif(is_message(v_memory), false))::unconsolidated;
        END IF;
        IF is_message(v_memory) THEN
            v_messages := v_messages || v_memory;
        END IF;
        v_sources := v_sources || v_memory.source_key;
        v_ids := v_ids || v_memory.id;
        v_payloads := v_payloads
            || jsonb_build_object('context', v_memory.context, 'digest', text_digest(NULL, v_memory.content));
    END LOOP;
    INSERT INTO unconsolidated SELECT * FROM unnest(v_waiting);
    IF v_messages IS NOT NULL THEN
        PERFORM queue_messages(p_tenant, v_messages);
    END IF;
    PERFORM queue_for_next_model(p_tenant, v_ids);
    DELETE FROM tombstones t
    WHERE t.tenant = p_tenant
        AND t.digest = ANY (v_sources);
    PERFORM audit_each(
        p_tenant, CASE v_memory.type WHEN 'OBSERVATION' THEN 'remember' ELSE 'conclude' END, v_ids, v_payloads);
END
$$;

-- Stores the memories whose source is new, and returns them as stored, in order of id.
CREATE FUNCTION comind_private.insert_memories(
    p_tenant text, p_memories comind_private.memories[], p_model text, p_vectors jsonb
) RETURNS comind_private.memories[]
LANGUAGE plpgsql AS $$
DECLARE
    v_settings tenant_settings := settings_of(p_tenant);
    v_all analysed[] := analyse_memories(p_memories, v_settings.language::regconfig);
    v_analysed analysed;
    v_ids uuid[];
    v_memories memories[];
    v_inserted memories[];
    v_indexed analysed[];
BEGIN
    FOREACH v_analysed IN ARRAY v_all LOOP
        v_ids := v_ids || (v_analysed.memory).id;
        v_memories := v_memories || v_analysed.memory;
    END LOOP;
    WITH inserted AS (
        -- Rows go in by order of source, so that two calls that overlap cannot deadlock.
        INSERT INTO memories AS m OVERRIDING USER VALUE
        SELECT * FROM unnest(v_memories) n ORDER BY n.source_key, n.id
        ON CONFLICT (tenant, source_key) WHERE source_key IS NOT NULL DO NOTHING
        RETURNING m.id, ROW(m.*)::memories AS memory
    )
    SELECT array_agg(i.memory), array_agg((i.memory, (v_all[array_position(v_ids, i.id)]).passages)::analysed)
    INTO v_inserted, v_indexed
    FROM (SELECT * FROM inserted ORDER BY id) i;

    IF v_inserted IS NULL THEN
        PERFORM refuse_other_model(v_settings, p_model, dimensions_of(p_vectors));
        RETURN '{}';
    END IF;
    PERFORM insert_postings(p_tenant, v_indexed),
        tally_memories(p_tenant, v_inserted, p_sign => 1),
        index_vectors(p_tenant, v_settings, v_inserted, p_model, p_vectors),
        record_new_memories(p_tenant, v_inserted);
    RETURN v_inserted;
END
$$;
