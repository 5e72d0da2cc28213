-- Marks what was erased, so that imports and automatic conclusions do not bring it back.
-- A digest identifies where a memory came from. It is never computed from the memory's text.
CREATE TABLE comind_private.tombstones (
    tenant text COLLATE "C" NOT NULL,
    digest uuid NOT NULL,
    erased_id uuid NOT NULL,
    PRIMARY KEY (tenant, digest)
);
CALL comind_private.isolate_by_tenant('comind_private.tombstones');

CREATE FUNCTION comind_private.erased_as(p_tenant text, p_digest uuid) RETURNS uuid
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (
        SELECT t.erased_id FROM tombstones t
        WHERE t.tenant = p_tenant
            AND t.digest = p_digest);
END
$$;

-- A model can word a forgotten fact anew, so its tombstones bar its sources and not its words.
CREATE FUNCTION comind_private.conclusion_digest(p_type text, p_source uuid, p_context text) RETURNS uuid
LANGUAGE sql STABLE
RETURN digest(
    CASE WHEN p_type = 'SUMMARY' THEN 'summarised' WHEN p_type = 'PROCEDURE' THEN 'learnt' ELSE 'concluded' END,
    p_source::text,
    p_context);

-- Returns the forgotten conclusion that forbids concluding from this source again, if there is one.
-- Only tombstones of the context and its ancestors count, since the context could never see the others.
CREATE FUNCTION comind_private.barred_by(p_tenant text, p_type text, p_source uuid, p_context text) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT erased
        FROM unnest(lineage(p_context)) path, erased_as(p_tenant, conclusion_digest(p_type, p_source, path)) erased
        WHERE erased IS NOT NULL
        LIMIT 1);
END
$$;

-- Marks an erased anchor by the reply that wrote it, so that a turn which was shown it cannot store it again.
CREATE FUNCTION comind_private.anchor_digest(p_response uuid) RETURNS uuid
LANGUAGE sql STABLE
RETURN digest('anchor', p_response::text);
