    IF v_revision = '{revision}' THEN
{lock}
        DECLARE
            c_script constant text := {script};
        BEGIN
{guard}
            EXECUTE c_script;
        END;
        v_revision := '{previous}';
        IF v_revision <> 'base' THEN
            UPDATE comind_private.alembic_version SET version_num = v_revision;
        END IF;
    END IF;
