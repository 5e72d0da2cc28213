-- Begins each transaction of `distribute`, which a superuser runs on the coordinator. It works from the catalogue and
-- may run again, so it can follow every migration.
SET LOCAL citus.multi_shard_modify_mode = sequential;
SET LOCAL check_function_bodies = off;
SET LOCAL client_min_messages = warning;
-- With this path, every name is sent to the workers with its schema.
SET LOCAL search_path = pg_catalog, pg_temp;
SELECT pg_advisory_xact_lock(hashtextextended('comind migration', 0));
