    IF v_revision = '{previous}' THEN
        CREATE TABLE IF NOT EXISTS comind_private.alembic_version (
            version_num varchar(32) CONSTRAINT alembic_version_pkc PRIMARY KEY
        );
        DECLARE
            v_is_distributed boolean := false;
            v_statement text;
        BEGIN
            IF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
                v_is_distributed := to_regclass('comind_private.memories') IN (SELECT logicalrelid FROM pg_dist_partition);
            END IF;
            IF v_is_distributed THEN
                EXECUTE {drop_copies};
            END IF;
{lock}
            -- One by one, since Citus sends its workers all the text that a statement was executed with.
            FOREACH v_statement IN ARRAY ARRAY[{statements}]::text[] LOOP
                EXECUTE v_statement;
                -- Nothing that the workers have may come to depend on a table that they lack.
                IF v_is_distributed AND v_statement ~ 'CREATE TABLE' THEN
                    EXECUTE {distribute_tables};
                END IF;
            END LOOP;
        END;
        v_revision := '{revision}';
        DELETE FROM comind_private.alembic_version;
        INSERT INTO comind_private.alembic_version VALUES (v_revision);
    END IF;
