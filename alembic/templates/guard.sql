            -- A rehearsal shows which of the tenants' columns would go. None of them may hold a value.
            DECLARE
                c_columns constant text := $query$
                    SELECT array_agg(a.attrelid || '.' || a.attnum) FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
                    WHERE c.relnamespace = 'comind_private'::regnamespace AND c.relrowsecurity AND a.attnum > 0 AND NOT a.attisdropped
                $query$;
                v_before text[];
                v_after text[];
                v_table record;
                v_is_used boolean;
                v_used text;
            BEGIN
                IF current_setting('transaction_isolation') <> 'read committed' THEN
                    RAISE EXCEPTION 'a downgrade needs read committed isolation, to see all the data' USING ERRCODE = 'CM005';
                END IF;
                EXECUTE c_columns INTO v_before;
                BEGIN
                    EXECUTE c_script;
                    EXECUTE c_columns INTO v_after;
                    RAISE SQLSTATE 'CM999';
                EXCEPTION WHEN SQLSTATE 'CM999' THEN NULL;
                END;
                FOR v_table IN
                    SELECT a.attrelid::regclass AS name, string_agg(quote_ident(a.attname), ', ') AS columns
                    FROM pg_attribute a
                    WHERE a.attrelid || '.' || a.attnum IN (SELECT unnest(v_before) EXCEPT SELECT unnest(v_after))
                    GROUP BY a.attrelid ORDER BY a.attrelid
                LOOP
                    -- Row-level security hides every row from the owner. The lock taken here also keeps writers out.
                    EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', v_table.name);
                    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE num_nonnulls(%s) > 0)', v_table.name, v_table.columns)
                    INTO v_is_used;
                    EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', v_table.name);
                    v_used := CASE WHEN v_is_used THEN concat_ws(', ', v_used, v_table.name) ELSE v_used END;
                END LOOP;
                IF v_used IS NOT NULL THEN
                    RAISE EXCEPTION 'nothing was changed, since undoing revision % would drop data from %: to allow that, pass --drop-data to the command, or drop_data=True to downgrade() in your revision',
                        v_revision, v_used USING ERRCODE = 'CM005';
                END IF;
            END;
