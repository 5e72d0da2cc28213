    IF v_revision = '{previous}' THEN
        CREATE TABLE IF NOT EXISTS comind_private.alembic_version (
            version_num varchar(32) CONSTRAINT alembic_version_pkc PRIMARY KEY
        );
{lock}
        EXECUTE {script};
        v_revision := '{revision}';
        DELETE FROM comind_private.alembic_version;
        INSERT INTO comind_private.alembic_version VALUES (v_revision);
    END IF;
