    -- A call that waits for a migration would go on with the old function's body, among the new ones. So every call first
    -- passes this gate. One that had to wait there fails as if it had lost a race, and clients retry that.
    -- A gate that is left behind does no harm. On Citus, calls stop until the schema has been distributed again.
    IF pg_has_role(to_regrole('comind_owner'), 'SET') AND to_regnamespace('comind_private') IS NOT NULL
        AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
    THEN
        SET LOCAL ROLE comind_owner;
        IF to_regclass('comind_private.alembic_version') IS NOT NULL THEN
            SELECT coalesce(max(version_num), 'base') INTO v_revision FROM comind_private.alembic_version;
        END IF;
        IF v_revision <> 'base' AND v_revision < '{revision}' THEN
            EXECUTE format($gate$
                CREATE OR REPLACE FUNCTION comind_private.is_tenant_here(p_tenant text) RETURNS boolean
                LANGUAGE plpgsql AS $body$
                BEGIN
                    LOCK comind_private.alembic_version IN ACCESS SHARE MODE NOWAIT;
                    RETURN true;
                EXCEPTION WHEN lock_not_available THEN
                    IF (SELECT version_num FROM comind_private.alembic_version) <> %L THEN
                        RAISE serialization_failure USING MESSAGE = 'the schema was migrated during this call: send it again';
                    END IF;
                    RETURN true;
                END
                $body$ $gate$, v_revision);
        END IF;
    END IF;
