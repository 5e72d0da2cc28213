-- The one table that workers read across tenants. `need` is a job's name, with the embedder that it needs.
-- The need `degraded` is no work, but a mark for the doctor.
-- A change only adds a row, so that writers never queue on one; the worker that surveys the tenant rewrites them.
CREATE TABLE comind_private.schedule (
    tenant text COLLATE "C" NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    need text COLLATE "C" NOT NULL,
    due_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX schedule_by_need ON comind_private.schedule (need, due_at) INCLUDE (tenant);
CALL comind_private.isolate_by_tenant('comind_private.schedule');
CREATE POLICY every_tenant ON comind_private.schedule FOR SELECT TO comind_owner USING (true);

-- Asks for a survey of the tenant's work, once in a transaction.
CREATE FUNCTION comind_private.wake(p_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_mark text := transaction_timestamp() || p_tenant;
BEGIN
    IF current_setting('comind.woken', true) IS DISTINCT FROM v_mark THEN
        INSERT INTO schedule (tenant, need, due_at) VALUES (p_tenant, 'survey', statement_timestamp());
        PERFORM set_config('comind.woken', v_mark, true);
    END IF;
END
$$;
