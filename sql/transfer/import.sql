-- A row here lets its transaction write straight to a tenant's tables. It refers to a row that cannot exist, so it
-- can never be committed: no other transaction gains that right, and half an import is no import.
CREATE TABLE comind_private.open_imports (
    tenant text COLLATE "C" NOT NULL,
    is_finished boolean NOT NULL DEFAULT false CHECK (NOT is_finished),
    must_finish boolean NOT NULL DEFAULT true CHECK (must_finish),
    -- The schema that the rows come from.
    revision text NOT NULL,
    PRIMARY KEY (tenant, is_finished),
    CONSTRAINT an_import_ends_with_finish_import FOREIGN KEY (tenant, must_finish)
        REFERENCES comind_private.open_imports (tenant, is_finished) DEFERRABLE INITIALLY DEFERRED
);
CALL comind_private.isolate_by_tenant('comind_private.open_imports');

CREATE FUNCTION comind_private.revision_of_import(p_tenant text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_revision text := (SELECT i.revision FROM open_imports i WHERE i.tenant = p_tenant);
BEGIN
    PERFORM refuse(CASE WHEN v_revision IS NULL THEN 'this transaction has not begun an import of this tenant' END);
    RETURN v_revision;
END
$$;

CREATE FUNCTION comind.begin_import(tenant text, revision text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    c_not_empty constant text := 'this tenant is not empty, and an import needs one that has never been written to. '
        'Even one that has been forgotten keeps its audit log';
BEGIN
    PERFORM refuse(CASE
        WHEN (revision ~ '^[0-9]{4}$') IS NOT TRUE THEN 'a revision is four digits'
        WHEN revision COLLATE "C" > comind.schema_version()
            THEN format(
                'the export is of revision %s, newer than this database''s %s: '
                'upgrade comind-pg, and run `comind-pg migrate`',
                revision, comind.schema_version())
        -- An older snapshot would not show a chain that has been written since.
        WHEN NOT sees_latest_commits() THEN 'an import needs read committed isolation'
        -- This is checked before taking the lock as well as after, so that a mistake blocks no live tenant's writers.
        WHEN tables_in_use(tenant) <> '{}' THEN c_not_empty
    END);
    PERFORM lock_tenant(tenant, p_alone => true);
    PERFORM pg_advisory_xact_lock(chain_lock(tenant));
    PERFORM refuse(CASE WHEN tables_in_use(tenant) <> '{}' THEN c_not_empty END);
    INSERT INTO open_imports (tenant, revision) VALUES (tenant, revision);
    -- A row may refer to a later one of its own table.
    SET CONSTRAINTS ALL DEFERRED;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.begin_import IS
    'Opens an empty tenant to `import_rows`, for this transaction, which then cannot commit without `finish_import`. '
    '`revision` is that of the database that exported.';

-- $1 is the tenant, and $2 the rows. A column that they lack takes its default.
CREATE FUNCTION comind_private.import_statement(p_table regclass, p_columns text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(
        'INSERT INTO %s (%s) SELECT %s FROM jsonb_array_elements($2) WITH ORDINALITY e (fields, place), '
        'jsonb_to_record(e.fields) r (%s) ORDER BY e.place',
        p_table,
        string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum),
        string_agg(
            CASE
                WHEN a.attname = 'tenant' THEN '$1'
                WHEN a.attname = 'memory_key'
                    THEN '(SELECT m.key FROM memories m WHERE m.tenant = $1 AND m.id = r.memory_key)'
                -- Here a null is JSON's, and not SQL's.
                WHEN a.atttypid = 'jsonb'::regtype AND a.attnotnull THEN format('e.fields -> %L', a.attname)
                ELSE format('r.%I', a.attname)
            END,
            ', ' ORDER BY a.attnum),
        string_agg(
            format('%I %s', a.attname, CASE a.attname
                WHEN 'memory_key' THEN 'uuid'
                ELSE format_type(a.atttypid, a.atttypmod)
            END),
            ', '))
    FROM transferred_columns(p_table) a
    WHERE a.attname = ANY (p_columns)
$$;

CREATE FUNCTION comind.import_rows(tenant text, "table" text, rows jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_table regclass;
    v_columns text[];
BEGIN
    PERFORM revision_of_import(tenant);
    -- Older files carry these, which finish_import makes anew.
    IF "table" = ANY (derived_index_tables()) THEN
        PERFORM leave_tenant(v_outer);
        RETURN;
    END IF;
    v_table := transferred_table("table");
    PERFORM refuse(CASE
        WHEN jsonb_typeof(rows -> 0) IS DISTINCT FROM 'object' THEN 'rows must be an array of one or more objects'
    END);
    v_columns := ARRAY(SELECT jsonb_object_keys(rows -> 0));
    PERFORM refuse(format('%s has no column %L to import', "table", left(given, 63)))
    FROM unnest(v_columns) given WHERE given NOT IN (SELECT a.attname FROM transferred_columns(v_table) a);
    PERFORM refuse(CASE
        WHEN r.fields -> 'tenant' IS DISTINCT FROM to_jsonb(tenant)
            THEN format('a row of %s belongs to another tenant', "table")
        WHEN NOT r.fields ?& v_columns OR r.fields - v_columns <> '{}'
            THEN format('the rows of %s differ in their columns', "table")
    END)
    FROM jsonb_array_elements(rows) r (fields);
    EXECUTE import_statement(v_table, v_columns) USING tenant, rows;
    PERFORM analyse_young_tables();
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.import_rows IS
    'Loads an array of rows from `export_rows`, between `begin_import` and `finish_import`.';

CREATE FUNCTION comind.finish_import(tenant text, digest text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_revision text := revision_of_import(tenant);
BEGIN
    PERFORM refuse(text_problem('digest', digest, 128));
    DELETE FROM open_imports i WHERE i.tenant = finish_import.tenant;
    SET CONSTRAINTS ALL IMMEDIATE;
    PERFORM rebuild_word_index(tenant);
    PERFORM audit(tenant, 'import', NULL, jsonb_build_object('revision', v_revision, 'digest', digest));
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.finish_import IS
    'Checks the references among the imported rows, indexes their words, records the import and its file''s digest in '
    'the audit log, and lets the transaction commit.';
