-- A value as business keys compare it: whatever its case, the space around it, its type, or the order of its items.
create function stewardry.folded(value jsonb) returns text immutable strict parallel safe language plpgsql as $$
declare
    plain text := value #>> '{}';
begin
    if jsonb_typeof(value) = 'array' then
        return array(select stewardry.folded(item) from jsonb_array_elements(value) item order by 1)::text;
    elsif jsonb_typeof(value) = 'object' then
        return (
            select coalesce(jsonb_object_agg(key, stewardry.folded(part.value)), '{}')
            from jsonb_each(value) part where part.value <> 'null'
        );
    elsif getdatabaseencoding() = 'UTF8' then
        plain := regexp_replace(normalize(plain, nfkd), '[\u00ad\u200b-\u200f\u2060\ufeff]', '', 'g');
        plain := regexp_replace(plain, '[\u2010-\u2015\u2212]', '-', 'g');
    end if;
    plain := lower(upper(btrim(plain, E' \t\r\n')));
    if plain ~ '^[-+]?[0-9]{1,200}(\.[0-9]{1,200})?(e[-+]?[0-9]{1,3})?$' then
        return trim_scale(plain::numeric);
    end if;
    return plain;
end
$$;

create function stewardry.key_digest(value jsonb) returns text immutable strict parallel safe language sql as $$
    select left(encode(sha256(convert_to(stewardry.folded(value), 'UTF8')), 'hex'), 32)
$$;

-- The digest of each argument that is given. In PL/pgSQL, since a dump may create the ledger's table before `key_digest`,
-- and Postgres reads the body of an SQL function as it creates a column that uses it.
create function stewardry.key_digests(arguments jsonb) returns jsonb immutable strict parallel safe language plpgsql as $$
begin
    return (
        select coalesce(jsonb_object_agg(key, stewardry.key_digest(value)), '{}')
        from jsonb_each(arguments) where value <> 'null'
    );
end
$$;

-- What a write adds to the total at a path: each number there, without its sign.
create function stewardry.amount(arguments jsonb, path text) returns numeric immutable parallel safe language sql as $$
    select coalesce(sum(abs((amount #>> '{}')::numeric)), 0) from jsonb_path_query(arguments, path::jsonpath) amount
    where amount #>> '{}' ~ '^-?[0-9]{1,200}(\.[0-9]{1,200})?([eE][-+]?[0-9]{1,3})?$'
$$;

alter table stewardry.writes
    add column keys jsonb not null generated always as (stewardry.key_digests(arguments::jsonb)) stored,
    -- The arguments with the defaults that applied, if there were any.
    add column with_defaults json;
drop index stewardry.writes_by_arguments;
create index writes_by_keys on stewardry.writes using gin (keys jsonb_path_ops);
create index writes_by_digest on stewardry.writes (task, digest);

-- What business keys and totals need of a write whose rows are gone: pruned, erased, or lost in a restore.
create table stewardry.write_digests (
    id text primary key,
    agent text not null references stewardry.agents on delete cascade,
    above_agents text[] not null,
    tool text not null,
    -- Only those arguments that a policy names. One that was left out is null.
    keys jsonb not null,
    amounts jsonb not null,
    "user" text,
    claimed_at timestamptz not null
);
create index write_digests_by_tool on stewardry.write_digests (tool, claimed_at);
create index write_digests_by_keys on stewardry.write_digests using gin (keys jsonb_path_ops);

-- The digests of the ids of events from webhooks that have been pruned or erased.
create table stewardry.event_digests (
    agent text not null references stewardry.agents on delete cascade,
    trigger text not null,
    id text not null,
    primary key (agent, trigger, id)
);

-- The digests of the ids of tasks that have been pruned or erased.
create table stewardry.task_digests (
    id bytea primary key,
    agent text references stewardry.agents on delete cascade,
    wrote boolean not null,
    deleted_at timestamptz not null default clock_timestamp()
);

-- The writes that Temporal knows of and that a restore or a failover has taken from the ledger.
create table stewardry.lost_writes (
    claim uuid primary key,
    task uuid not null references stewardry.tasks on delete cascade,
    body json not null
);
create index lost_writes_by_task on stewardry.lost_writes (task);

-- Something that a restore or a failover changes, as does a restart.
create function stewardry.server() returns text stable language sql as $$
    select concat_ws(' ', extract(epoch from pg_postmaster_start_time()), oid, pg_relation_filenode('stewardry.tasks'))
    from pg_database where datname = current_database()
$$;

-- Until when, and on which server, the journal is known to have all that the workflows of a task queue did.
create table stewardry.watched_queues (
    name text primary key,
    server text,
    until timestamptz not null,
    leased_at timestamptz
);
