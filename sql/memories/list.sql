-- Listing and counting the memories that live in a context, or in a subtree.
CREATE TYPE comind_private.listing AS (contexts text[], filter comind_private.filter);

CREATE FUNCTION comind_private.listing_of(
    p_tenant text, p_context text, p_descendants boolean, p_thread text, p_speaker text, p_types text[], p_tier text,
    p_status text, p_tags text[], p_metadata jsonb, p_as_of timestamptz, p_since timestamptz, p_until timestamptz,
    p_where jsonb, p_words text, p_entity text
) RETURNS comind_private.listing
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_contexts text[] := ARRAY[p_context];
    v_filter filter;
BEGIN
    v_filter.thread := p_thread;
    v_filter.speaker := p_speaker;
    v_filter.types := upper(p_types::text)::text[];
    v_filter.tier := p_tier;
    v_filter.status := p_status;
    v_filter.tags := p_tags;
    v_filter.metadata := p_metadata;
    v_filter.since := p_since;
    v_filter.until := p_until;
    v_filter.as_of := p_as_of;
    v_filter := with_where(v_filter, p_where);
    IF p_words IS NOT NULL THEN
        v_filter := with_words(v_filter, p_words, language_of(settings_of(p_tenant)));
    END IF;
    PERFORM refuse(filter_problem(v_filter));
    IF p_descendants THEN
        v_contexts := v_contexts || descendants(p_tenant, p_context);
    END IF;
    IF p_entity IS NOT NULL THEN
        v_filter.keys := keys_about(
            p_tenant, v_contexts || lineage(p_context), p_entity, language_of(settings_of(p_tenant)));
    END IF;
    RETURN (v_contexts, v_filter)::listing;
END
$$;

CREATE FUNCTION comind_private.listed(p_tenant text, p_context text, p_filter comind_private.filter, p_scratch text)
RETURNS TABLE (at timestamptz, id uuid)
LANGUAGE sql STABLE AS $$
    SELECT f.at, f.id
    FROM filtered(p_tenant, p_context, p_filter) f
    WHERE (f.scratch IS NULL OR f.scratch = p_scratch)
        AND is_present(f.content, f.expires_at, statement_timestamp())
$$;

CREATE FUNCTION comind.list_memories(
    tenant text, context text DEFAULT '', descendants boolean DEFAULT false, thread text DEFAULT NULL,
    speaker text DEFAULT NULL, types text[] DEFAULT NULL, tier text DEFAULT NULL, status text DEFAULT NULL,
    tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL, scratch text DEFAULT NULL, as_of timestamptz DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, "limit" integer DEFAULT 100,
    after_at timestamptz DEFAULT NULL, after_id uuid DEFAULT NULL, newest_first boolean DEFAULT false,
    within text DEFAULT NULL, "where" jsonb DEFAULT NULL, words text DEFAULT NULL, entity text DEFAULT NULL
) RETURNS SETOF comind.memory
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_listing listing := listing_of(
        tenant, given_context(tenant, within, context), p_descendants => descendants, p_thread => thread,
        p_speaker => speaker, p_types => types, p_tier => tier, p_status => status, p_tags => tags,
        p_metadata => metadata, p_as_of => as_of, p_since => since, p_until => until, p_where => "where",
        p_words => words, p_entity => entity);
    v_filter filter := v_listing.filter;
BEGIN
    PERFORM refuse(range_problem('limit', "limit", p_low => 1, p_high => 10000));

    -- The index scan starts where the last page ended.
    IF newest_first THEN
        v_filter.until := least(until, after_at + interval '1 microsecond');
    ELSE
        v_filter.since := greatest(since, after_at);
    END IF;
    RETURN QUERY
    WITH page AS (
        SELECT f.id,
            row_number() OVER (ORDER BY CASE WHEN newest_first THEN (f.at, f.id) END DESC, f.at, f.id) AS place
        FROM unnest(v_listing.contexts) path,
            LATERAL (
                WITH visible AS NOT MATERIALIZED (
                    SELECT * FROM listed(list_memories.tenant, path, v_filter, list_memories.scratch)
                )
                -- Each direction has a branch of its own, so that it reads the index in order.
                (
                    SELECT * FROM visible l
                    WHERE newest_first IS NOT TRUE
                        AND (after_at IS NULL OR (l.at, l.id) > (after_at, after_id))
                    ORDER BY l.at, l.id
                    LIMIT "limit"
                )
                UNION ALL
                (
                    SELECT * FROM visible l
                    WHERE newest_first
                        AND (after_at IS NULL OR (l.at, l.id) < (after_at, after_id))
                    ORDER BY l.at DESC, l.id DESC
                    LIMIT "limit"
                )
            ) f
        ORDER BY place
        LIMIT "limit"
    )
    SELECT s.* FROM page p, memory_by_id(list_memories.tenant, p.id) m, shown(m) s ORDER BY p.place;
    PERFORM leave_tenant(v_outer);
END
$$;
COMMENT ON FUNCTION comind.list_memories IS
    'The memories that live in a context, oldest first unless `newest_first`. For the next page, pass the last '
    'row''s `at` and `id`. `where` tests the metadata, `words` keeps those that hold every word, and `entity` '
    'those about one of `entities`.';

CREATE FUNCTION comind.count_memories(
    tenant text, context text DEFAULT '', descendants boolean DEFAULT false, thread text DEFAULT NULL,
    speaker text DEFAULT NULL, types text[] DEFAULT NULL, tier text DEFAULT NULL, status text DEFAULT NULL,
    tags text[] DEFAULT NULL, metadata jsonb DEFAULT NULL, scratch text DEFAULT NULL, as_of timestamptz DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, "where" jsonb DEFAULT NULL,
    words text DEFAULT NULL, entity text DEFAULT NULL, within text DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    v_outer text := enter_tenant(tenant, within);
    v_listing listing := listing_of(
        tenant, given_context(tenant, within, context), p_descendants => descendants, p_thread => thread,
        p_speaker => speaker, p_types => types, p_tier => tier, p_status => status, p_tags => tags,
        p_metadata => metadata, p_as_of => as_of, p_since => since, p_until => until, p_where => "where",
        p_words => words, p_entity => entity);
    v_filter filter := v_listing.filter;
    v_count bigint := (
        SELECT count(*)
        FROM unnest(v_listing.contexts) path,
            LATERAL (SELECT FROM listed(count_memories.tenant, path, v_filter, count_memories.scratch) OFFSET 0) l);
BEGIN
    PERFORM leave_tenant(v_outer);
    RETURN v_count;
END
$$;
COMMENT ON FUNCTION comind.count_memories IS
    'How many memories `list_memories` gives with the same filters, in all its pages.';
