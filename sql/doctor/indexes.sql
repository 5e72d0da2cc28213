-- Records the present indexes, so that the doctor can report a missing one. End a revision that changes any with it.
-- The bare path makes each definition name its schemas, so that it can be run as it is.
CREATE PROCEDURE comind_private.record_indexes()
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION comind_private.expected_indexes() '
        'RETURNS TABLE (name text, is_unique boolean, definition text) '
        'LANGUAGE sql IMMUTABLE AS %L',
        (
            SELECT 'VALUES ' || string_agg(
                format('(%L, %s, %L)', c.relname, i.indisunique::text, CASE
                    WHEN k.oid IS NULL THEN regexp_replace(pg_get_indexdef(c.oid), 'INDEX', 'INDEX CONCURRENTLY')
                    ELSE format(
                        'ALTER TABLE %s ADD CONSTRAINT %I %s',
                        i.indrelid::regclass, k.conname, pg_get_constraintdef(k.oid))
                END),
                E',\n' ORDER BY c.relname)
            FROM pg_index i
            JOIN pg_class c ON c.oid = i.indexrelid
            LEFT JOIN pg_constraint k ON k.conindid = c.oid AND k.contype IN ('p', 'u', 'x')
            WHERE c.relnamespace = 'comind_private'::regnamespace AND NOT starts_with(c.relname, 'alembic_')));
END
$$;

CALL comind_private.record_indexes();
