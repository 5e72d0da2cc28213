-- A shard has no identity columns, and the functions' copies insert straight into it. A trigger moves with the shard.
-- Citus calls triggers unsafe because one could reach beyond its shard, and these only draw a number.
SET LOCAL citus.enable_unsafe_triggers = on;
DO $$
DECLARE
    -- In a call the column is GENERATED ALWAYS. Rows that Citus itself copies keep their values.
    c_body constant text := $body$
        BEGIN
            IF NEW.tenant = current_setting('comind.tenant', true) THEN
                NEW.%I := nextval(%L);
            END IF;
            RETURN NEW;
        END
    $body$;
    v record;
BEGIN
    FOR v IN
        SELECT a.attrelid::regclass AS relation, a.attname, format('draw_%s_%s', c.relname, a.attname) AS name
        FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
        WHERE c.relnamespace = 'comind_private'::regnamespace AND a.attidentity <> '' AND NOT a.attisdropped
    LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = v.relation AND t.tgname = v.name);
        EXECUTE format(
            'CREATE OR REPLACE FUNCTION comind_private.%I() RETURNS trigger LANGUAGE plpgsql AS %L',
            v.name, format(c_body, v.attname, pg_get_serial_sequence(v.relation::text, v.attname)));
        EXECUTE format('ALTER FUNCTION comind_private.%I OWNER TO comind_owner', v.name);
        EXECUTE format('REVOKE ALL ON FUNCTION comind_private.%I FROM PUBLIC', v.name);
        EXECUTE format(
            'CREATE TRIGGER %1$I BEFORE INSERT ON %2$s FOR EACH ROW EXECUTE FUNCTION comind_private.%1$I()',
            v.name, v.relation);
    END LOOP;
END
$$;
