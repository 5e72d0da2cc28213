-- Spreads over the cluster the tables that are not there yet, each after those that it refers to.
DO $$
DECLARE
    v record;
    v_first regclass := (
        SELECT p.logicalrelid FROM pg_dist_partition p WHERE p.logicalrelid = 'comind_private.memories'::regclass);
    v_copied regclass[] := '{}';
    v_table regclass;
BEGIN
    LOOP
        SELECT c.oid::regclass AS name,
            EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attname = 'tenant') AS has_tenant
        INTO v
        FROM pg_class c
        WHERE c.relnamespace = 'comind_private'::regnamespace
            AND c.relkind IN ('r', 'p')
            AND NOT c.relispartition
            AND NOT relation_is_a_known_shard(c.oid)
            AND c.oid NOT IN (
                SELECT p.logicalrelid FROM pg_dist_partition p WHERE p.partmethod = 'h' OR p.repmodel = 't')
        ORDER BY has_tenant,
            EXISTS (
                SELECT FROM pg_constraint k
                WHERE k.conrelid = c.oid
                    AND k.contype = 'f'
                    AND k.confrelid <> c.oid
                    AND k.confrelid NOT IN (SELECT p.logicalrelid FROM pg_dist_partition p)),
            c.oid
        LIMIT 1;
        EXIT WHEN NOT FOUND;
        IF v.has_tenant THEN
            PERFORM create_distributed_table(v.name, 'tenant', colocate_with => coalesce(v_first::text, 'none'));
            v_first := coalesce(v_first, v.name);
        ELSE
            PERFORM create_reference_table(v.name);
        END IF;
        v_copied := v_copied || v.name;
    END LOOP;
    -- The coordinator's own copy would keep users' text past its erasure.
    FOREACH v_table IN ARRAY v_copied LOOP
        PERFORM truncate_local_data_after_distributing_table(v_table);
    END LOOP;
END
$$;
