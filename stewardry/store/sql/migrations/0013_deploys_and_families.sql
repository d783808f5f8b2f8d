-- What workers have been started with. A deploy's id is a digest of its queue, its build and its agents' settings.
create table stewardry.deploys (
    id text not null,
    agent text not null references stewardry.agents on delete cascade,
    -- No other agent of the deploy has it as a sub-agent.
    top_level boolean not null,
    queue text not null,
    build text not null,
    -- When it was first seen, or a rollback to it had settled.
    since timestamptz not null default now(),
    -- When a worker of it last renewed its lease.
    seen_at timestamptz not null default now(),
    -- The build that Temporal gave the queue's tasks to, when that was last asked. Empty: to workers with no build.
    current_build text not null,
    primary key (agent, id)
);
create index deploys_by_id on stewardry.deploys (id);

-- The workers that run.
create table stewardry.worker_leases (
    id uuid primary key,
    deploy text not null,
    started_at timestamptz not null default now(),
    until timestamptz not null
);

-- The deploy whose budget, triggers and channels the row has.
alter table stewardry.agents add column deploy text;

-- Digests of the ids of the users whose pruned tasks had this id. Null if they were not kept.
alter table stewardry.task_digests add column users bytea[];

-- The file that a document was read from, if it has no name of its own.
alter table stewardry.memories add column file text;

-- The idempotency keys of the writes that a sub-task of an undo is to compensate.
create table stewardry.undo_shares (
    task uuid primary key references stewardry.tasks on delete cascade,
    writes text[] not null
);

-- Whether a person has paused a task above this one. A function, so that it sees what was committed a moment ago.
create function stewardry.paused_above(_above uuid[]) returns boolean language plpgsql as $$
begin
    return exists (
        select from stewardry.tasks task join stewardry.items item on item.task = task.key
        where task.key = any(_above) and task.state = 'paused' and item.open and item.body ->> 'cause' = 'paused'
    );
end
$$;
