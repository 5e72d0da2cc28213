-- Work that has been due for longer than this is taken to have no worker.
CREATE FUNCTION comind_private.overdue_after() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '10 minutes';

CREATE FUNCTION comind_private.in_minutes(p_span interval) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN floor(extract(epoch FROM p_span) / 60)::text || ' minutes';

-- The overdue work of one tenant, or of all if p_tenant is NULL. It reads only the schedule.
CREATE FUNCTION comind_private.overdue_work(w comind_private.worker, p_tenant text) RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT (problem_found(
        'warning',
        format(
            '%s overdue by up to %s',
            CASE h.need WHEN 'survey' THEN 'a look for new work is' ELSE format('the job %s is', h.need) END,
            in_minutes(h.horizon - min(s.due_at)))
            || CASE
                WHEN p_tenant IS NULL
                    THEN format(
                        ' (tenants waiting: %s; the longest: %L)',
                        count(DISTINCT s.tenant), (array_agg(s.tenant ORDER BY s.due_at))[1])
                ELSE ''
            END,
        'run `comind-pg worker`, or a client with autonomy on'
            || CASE h.need WHEN 'seal' THEN ', that holds the audit key' ELSE '' END
            || '. A client that is asleep finds the work of other processes only once an hour')).*
    FROM horizons(w) h
    JOIN schedule s ON s.need = h.need AND s.due_at < h.horizon - overdue_after()
    WHERE p_tenant IS NULL OR s.tenant = p_tenant
    GROUP BY h.need, h.horizon
    ORDER BY h.need;
END
$$;

CREATE FUNCTION comind.check_database(worker jsonb) RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    w worker := read_worker(worker);
BEGIN
    RETURN QUERY SELECT * FROM findings(
        'row_security',
        ARRAY(SELECT p FROM row_security_problems() p ORDER BY p.message),
        p_well => format(
            'enabled and forced on %s tables, with their policies', (SELECT count(*) FROM guarded_tables())));
    RETURN QUERY SELECT * FROM findings('roles', ARRAY(SELECT p FROM role_problems() p),
        p_well => 'only superusers and members of comind_owner can get past row-level security: ' || coalesce((
            SELECT string_agg(quote_ident(r.rolname), ', ' ORDER BY r.rolname) FROM pg_roles r
            WHERE r.rolcanlogin AND pg_has_role(r.oid, 'comind_owner', 'MEMBER')), 'none can log in'));
    RETURN QUERY SELECT * FROM findings(
        'user',
        ARRAY(
            SELECT problem_found(
                'warning',
                format('%I, the user of this connection, can get past row-level security', session_user),
                'keep this user for migrations, and connect the application as one that has only comind_app')
            WHERE pg_has_role(session_user, 'comind_owner', 'MEMBER')),
        p_well => format('%I is neither a superuser nor a member of comind_owner', session_user));
    RETURN QUERY SELECT * FROM findings('indexes', ARRAY(SELECT p FROM index_problems() p),
        p_well => format('all %s are present and valid', (SELECT count(*) FROM expected_indexes())));
    RETURN QUERY SELECT * FROM findings(
        'queue',
        ARRAY(
            SELECT p FROM overdue_work(w, NULL) p
            UNION ALL
            SELECT problem_found(
                'warning',
                format(
                    'texts wait for the embedder %s, which is not the configured one '
                    '(tenants waiting: %s; the first: %L)',
                    substr(s.need, length('embed ') + 1), count(DISTINCT s.tenant), min(s.tenant)),
                format(
                    'run a worker with that embedder, or move each tenant to this one: `comind-pg reembed %s`',
                    tenant_option(min(s.tenant))))
            FROM schedule s
            WHERE starts_with(s.need, 'embed ')
                AND s.need <> ALL (array_remove(ARRAY['embed ' || w.embedder, 'embed ' || w.other_embedder], NULL))
                AND s.due_at < w.now - overdue_after()
            GROUP BY s.need
            UNION ALL
            SELECT problem_found(
                'warning',
                format('tenants in degraded mode: %s (the first: %L)', count(*), min(s.tenant)),
                format('see the cause with `comind-pg doctor %s`', tenant_option(min(s.tenant))))
            FROM schedule s
            WHERE s.need = 'degraded'
            GROUP BY s.need),
        p_well => 'no tenant is degraded, and no work is overdue');
END
$$;
COMMENT ON FUNCTION comind.check_database IS
    'Checks row-level security, roles, indexes and the schedule of work. It reads no other tenant table. '
    '`worker` is as for `due_tenants`.';

CREATE FUNCTION comind_private.rejection_problems(p_tenant text) RETURNS SETOF comind.finding
LANGUAGE sql STABLE AS $$
    SELECT problem_found(
        'warning',
        format(
            'texts that the embedder rejects are set aside, and found by words (%s, such as %s)',
            count(*), array_to_string((array_agg(rejected.id ORDER BY rejected.id))[1:3], ', ')),
        format(
            'edit them, or remove the cause, which is in the worker''s log, and run `comind-pg reembed %s`',
            tenant_option(p_tenant)))
    FROM (
        SELECT m.id
        FROM unembedded u
        JOIN memories m ON m.tenant = p_tenant AND m.key = u.memory_key
        WHERE u.tenant = p_tenant AND u.is_set_aside
        UNION ALL
        SELECT u.cue_id FROM unembedded_cues u WHERE u.tenant = p_tenant AND u.is_set_aside) rejected
    HAVING count(*) > 0
$$;

CREATE FUNCTION comind.check_tenant(tenant text, worker jsonb, dimensions integer DEFAULT NULL)
RETURNS SETOF comind.finding
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant);
    v_tenant text := tenant;
    w worker := read_worker(worker);
    v_settings tenant_settings := settings_of(tenant);
    v_own text := v_settings.model || format(' (%s dimensions)', v_settings.dimensions);
    v_lag interval := w.now - (
        SELECT e.at FROM audit_events e WHERE e.tenant = v_tenant
            AND e.id = (SELECT u.event_id FROM audit_unsealed u WHERE u.tenant = v_tenant ORDER BY u.event_id LIMIT 1));
BEGIN
    IF v_settings.id IS NULL THEN
        RETURN QUERY SELECT * FROM findings(
            'tenants',
            ARRAY[problem_found('warning', 'it has never stored anything', 'check the spelling of its name')],
            p_well => NULL,
            p_tenant => v_tenant);
    END IF;
    RETURN QUERY SELECT * FROM findings(
        'embedder',
        ARRAY(
            SELECT problem_found(
                'error',
                format(
                    'its vectors come from %s, but the configured embedder is %s',
                    v_own, w.embedder || coalesce(' (' || dimensions || ' dimensions)', '')),
                format(
                    'configure that embedder, or move the tenant to this one: `comind-pg reembed %s`',
                    tenant_option(v_tenant)))
            WHERE (w.embedder <> v_settings.model OR dimensions <> v_settings.dimensions)
                AND w.other_embedder IS DISTINCT FROM v_settings.model
            UNION ALL
            SELECT problem_found(
                'warning',
                format('its vectors come from %s, but no embedder is configured, so recall goes by words alone', v_own),
                'set COMIND_EMBEDDER to that embedder')
            WHERE w.embedder IS NULL AND v_own IS NOT NULL
            UNION ALL
            SELECT p FROM rejection_problems(v_tenant) p
            UNION ALL
            SELECT p FROM language_problems(v_tenant, v_settings.model) p),
        p_well => coalesce('its vectors come from the configured embedder, ' || v_own, 'it has no vectors yet'),
        p_tenant => v_tenant);
    RETURN QUERY SELECT * FROM findings(
        'sealing',
        ARRAY(
            SELECT problem_found(
                'warning',
                format('an audit event has waited %s for its seal, and can be changed unnoticed', in_minutes(v_lag)),
                format(
                    'run `comind-pg audit verify %s` now, and keep a worker running that holds the audit key',
                    tenant_option(v_tenant)))
            WHERE v_lag > overdue_after()),
        p_well => format('no audit event has waited over %s for its seal', in_minutes(overdue_after())),
        p_tenant => v_tenant);
    RETURN QUERY SELECT * FROM findings(
        'queue',
        ARRAY(
            SELECT problem_found(
                'error',
                format('it is in degraded mode, since its job %s keeps failing (%s)', j.job, j.last_error),
                format(
                    'remove the cause, which is in the worker''s log, then run `comind-pg resume %s`',
                    tenant_option(v_tenant)))
            FROM jobs j
            WHERE j.tenant = v_tenant AND is_stalled(ROW(j.*))
            UNION ALL
            SELECT problem_found(
                'warning',
                format(
                    'its job %s has failed %s, and will be retried (%s)',
                    j.job, CASE j.stalls WHEN 1 THEN 'once' ELSE j.stalls || ' times in a row' END,
                    coalesce(j.last_error, j.last_outcome)),
                'look for the cause in the worker''s log')
            FROM jobs j
            WHERE j.tenant = v_tenant AND j.stalls > 0 AND NOT is_stalled(ROW(j.*))
            UNION ALL
            SELECT problem_found(
                'warning',
                format('work that kept failing has been set aside (episodes: %s)', count(*)),
                format('put it back in line with `comind-pg resume %s`', tenant_option(v_tenant)))
            FROM episodes e
            WHERE e.tenant = v_tenant AND e.is_set_aside
            HAVING count(*) > 0
            UNION ALL
            SELECT problem_found(
                'warning',
                CASE capped
                    WHEN 'all' THEN 'its spend cap is reached, so nothing is extracted until the next day in UTC'
                    ELSE 'its backlog has had its share of the spend cap, and waits for the next day in UTC'
                END,
                format('raise the cap with `comind-pg set-spend-cap TOKENS %s`', tenant_option(v_tenant)))
            FROM capped_work(v_tenant, w.now) capped
            WHERE capped IS NOT NULL
            UNION ALL
            SELECT p FROM overdue_work(w, v_tenant) p),
        p_well => 'it is not degraded, and no work is overdue',
        p_tenant => v_tenant);
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.check_tenant IS
    'Checks a tenant''s embedder against the worker''s and against its text, its sealing lag, and its jobs.';
