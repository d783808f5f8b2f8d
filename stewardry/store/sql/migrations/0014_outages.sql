-- Whether an activity's latest failure is likely to pass.
alter table stewardry.failures add column passing boolean not null default false;

-- What tasks have learnt of a model or a tool that is failing. One that is well has no row.
create unlogged table stewardry.circuits (
    endpoint text primary key,
    error text not null,
    -- The tasks for which it has failed since it last answered.
    failed_for uuid[] not null,
    failing_since timestamptz not null default clock_timestamp(),
    -- The seconds from one request to the next, and when that may go. 0 holds nothing back.
    gap float8 not null default 0,
    next_at timestamptz not null default clock_timestamp(),
    updated_at timestamptz not null default clock_timestamp()
);

-- The requests under way to a model that has a max_concurrency.
create unlogged table stewardry.model_leases (
    id uuid primary key,
    endpoint text not null,
    expires_at timestamptz not null
);

-- Each time that a process died or froze during a call. A model's request has the position -1.
create table stewardry.crashes (
    task uuid not null references stewardry.tasks on delete cascade,
    step integer not null,
    position integer not null,
    activity text not null,
    attempt text not null,
    -- False while it is only known that the attempt has begun.
    confirmed boolean not null,
    primary key (task, step, position, activity, attempt)
);

-- The Python tools that have killed or frozen a process, and so run in one of their own.
create table stewardry.quarantines (
    agent text not null,
    tool text not null,
    until timestamptz not null,
    primary key (agent, tool)
);

-- The connection that claimed the attempt. While that is open, its worker may only be frozen.
alter table stewardry.writes add column backend integer;
alter table stewardry.writes alter column backend set default pg_backend_pid();

create index items_by_outage on stewardry.items (agent, (body ->> 'outage'), opened_at, task)
where open and body ->> 'outage' is not null;
create index items_in_outage on stewardry.items (agent) where open and body ->> 'kind' = 'outage';
