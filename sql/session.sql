-- The role and the path that every object is created under. Public functions pin this path
-- (SET search_path FROM CURRENT), so they find pgvector in whichever schema holds it.
SET LOCAL ROLE comind_owner;
SELECT set_config('search_path', format('pg_catalog, comind_private, %s, pg_temp', extnamespace::regnamespace), true)
FROM pg_extension
WHERE extname = 'vector';
