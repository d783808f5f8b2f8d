-- name: prepare
create extension if not exists vector;

-- name: save
insert into stewardry.memories as known (id, agent, tenant, "user", kind, subject, text, source, untrusted, at, expires_at, words)
select id, stewardry.agent_in(coalesce($own_tenant, tenant), $1), coalesce($own_tenant, tenant),
    "user", kind, subject, text, source, untrusted, at, expires_at, to_tsvector('english', words)
from json_to_recordset($2) as new (
    id text, tenant text, "user" text, kind text, subject text, text text, source text, untrusted boolean,
    at timestamptz, expires_at timestamptz, words text
)
on conflict (id) do update
set (text, source, untrusted, at, expires_at, words, embedder, embedding) = (
    excluded.text, excluded.source, excluded.untrusted, excluded.at, excluded.expires_at, excluded.words, null, null
)
where known.at < excluded.at
returning id;

-- name: drop_document
delete from stewardry.memories
where agent = stewardry.agent_in($own_tenant, $1) and "user" is not distinct from $2 and kind = 'document' and source = $3;

-- name: lock_documents
select pg_advisory_xact_lock(hashtextextended('stewardry documents ' || stewardry.agent_in($own_tenant, $1), 0));

-- name: documents
select distinct source, file from stewardry.memories
where agent = stewardry.agent_in($own_tenant, $1) and "user" is not distinct from $2 and kind = 'document' and (file = $3 or source = any($4::text[]));

-- name: names_of_file
select distinct source from stewardry.memories where agent = stewardry.agent_in($own_tenant, $1) and kind = 'document' and file = $2;

-- name: set_file
update stewardry.memories set file = $4
where agent = stewardry.agent_in($own_tenant, $1) and "user" is not distinct from $2 and kind = 'document' and source = $3;

-- name: list
select id, tenant, "user", kind, subject, text, source, untrusted, at, expires_at from stewardry.memories
where agent = stewardry.agent_in($own_tenant, $1) and ($2::text is null or "user" = $2) and ($3::text is null or kind = $3)
    and coalesce(expires_at, 'infinity') > now()
order by at desc, id limit $4;

-- name: forget
with gone as (
    delete from stewardry.memories
    where agent = stewardry.agent_in($own_tenant, $1) and ($2::text is null or id = $2) and ($3::text is null or "user" = $3)
        and ($4::text is null or source = $4)
    returning 1
)
select count(*) from gone;

-- name: newest_of_kind
select id, tenant, "user", kind, subject, text, source, untrusted, at, expires_at from stewardry.memories
where agent = stewardry.agent_in($own_tenant, $1) and "user" = $2 and kind = $3 and coalesce(expires_at, 'infinity') > now()
order by at desc, id limit $4;

-- name: mine
-- The memories of the user $2, the documents of their tenant, and the platform's that are for everyone. With an `or`,
-- the planner may read all of the agent's.
select * from (
    select * from stewardry.memories where agent = stewardry.agent_in($own_tenant, $1) and "user" = $2
    union all select * from stewardry.memories where agent = stewardry.agent_in($own_tenant, $1) and "user" is null
    union all select * from stewardry.memories where $own_tenant is not null and agent = $1 and "user" is null
) owned where coalesce(expires_at, 'infinity') > now()

-- name: by_words
-- A word counts for more the fewer of these memories have it.
with mine as (
    -- include: memories.mine
), matches as (
    select id, at, count(*) over (partition by word) as having_it
    from (
        values (stewardry.agent_in($own_tenant, $1), $2), (stewardry.agent_in($own_tenant, $1), null)
        union all select $1, null where $own_tenant is not null
    ) owners (agent, owner), unnest(tsvector_to_array(to_tsvector('english', $3))) word,
        stewardry.memories_with_word(agent, owner, word)
), best as (
    select id, sum(ln(1 + (select count(*) from mine)::float8 / having_it)) as score
    from matches group by id, at order by score desc, at desc, id limit $4
)
select id, tenant, "user", kind, subject, text, source, untrusted, at, expires_at
from best, lateral (
    select tenant, "user", kind, subject, text, source, untrusted, at, expires_at
    from stewardry.memories where id = best.id offset 0
) memory order by score desc, at desc, id;

-- name: by_meaning
with mine as materialized (
    -- include: memories.mine
        and embedder = $3 and cardinality(embedding) = cardinality($4::real[])
)
select id, tenant, "user", kind, subject, text, source, untrusted, at, expires_at
from mine cross join lateral (select embedding::vector <=> $4::real[]::vector as distance) measured
where distance <= 1 - $5::float8 order by distance, id limit $6;

-- name: unembedded
-- With null for the user, of all users.
select id, text from (
    -- include: memories.mine
    union all
    select * from stewardry.memories
    where $2::text is null and agent = stewardry.agent_in($own_tenant, $1) and "user" is not null and coalesce(expires_at, 'infinity') > now()
) memory where embedder is distinct from $3 order by at desc limit $4;

-- name: embed
update stewardry.memories set embedder = $3, embedding = $4
where id = $1 and text = $2 and (stewardry.in_tenant(tenant, $own_tenant) or tenant is null and "user" is null);
