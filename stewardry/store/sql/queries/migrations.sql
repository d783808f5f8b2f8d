-- name: lock
select pg_advisory_xact_lock(hashtextextended('stewardry migrations', 0));

-- name: prepared
select to_regclass('stewardry.migrations') is not null;

-- name: prepare
-- `if not exists` would ask for the right to create schemas even of a role that has been given this one.
do $$ begin
    if to_regnamespace('stewardry') is null then create schema stewardry; end if;
end $$;
create table stewardry.migrations (name text primary key, applied_at timestamptz not null default now());

-- name: applied
select name from stewardry.migrations;

-- name: note
insert into stewardry.migrations (name) values ($1);

-- name: server
select current_setting('server_version') as version, current_setting('max_connections')::integer as most,
    (select count(*) from pg_stat_activity where backend_type = 'client backend') as used,
    exists (select from pg_available_extensions where name = 'vector') as vector;
