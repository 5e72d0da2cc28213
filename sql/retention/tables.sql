-- A policy covers its context and those below it, down to the next policy.
CREATE TABLE comind_private.retention_policies (
    tenant text COLLATE "C" NOT NULL,
    context text COLLATE "C" NOT NULL,
    days float8 NOT NULL,
    keep text[] NOT NULL,
    PRIMARY KEY (tenant, context)
);
CREATE INDEX retention_policies_by_days ON comind_private.retention_policies (tenant, days);
CALL comind_private.isolate_by_tenant('comind_private.retention_policies');

-- The job's last pass over the tenant. `place` is where it has got to, and NULL once it has ended.
CREATE TABLE comind_private.retention_sweeps (
    tenant text COLLATE "C" PRIMARY KEY,
    at timestamptz NOT NULL,
    place jsonb
);
CALL comind_private.isolate_by_tenant('comind_private.retention_sweeps');
