-- A secret is stored only as its hash. A session is what a browser's cookie holds, and ends with the token that made it.
create table stewardry.tokens (
    id text primary key,
    hash text not null unique,
    name text not null,
    roles text[] not null,
    session boolean not null,
    made_from text references stewardry.tokens on delete cascade,
    created_at timestamptz not null default clock_timestamp(),
    expires_at timestamptz
);
create index tokens_by_expiry on stewardry.tokens (expires_at);
create index tokens_by_origin on stewardry.tokens (made_from);

-- The answers that the cockpit has sent, each under the id that its signal carries. `run` is the run that took it.
create table stewardry.signatures (
    task uuid not null references stewardry.tasks on delete cascade,
    id text not null,
    signal text not null,
    payload json not null,
    run text,
    at timestamptz not null default clock_timestamp(),
    primary key (task, id)
);

alter table stewardry.agent_versions
    add column signed boolean not null generated always as (definition ->> 'signed' is not distinct from 'true') stored;

-- By the version that the task or one above it has pinned, or by their agents' latest.
create function stewardry.demands_signatures(task stewardry.tasks) returns boolean stable language sql as $$
    select exists (
        select from stewardry.agent_versions where signed and id = any(
            array(select version from stewardry.agents where name = any(task.above_agents || task.agent))
            || array(select above ->> 'version' from json_array_elements(task.lineage) above)
            || task.version
        )
    )
$$;

alter table stewardry.tasks
    add column started_by text,
    -- Its user answers its questions and confirmations, so staff are not shown them.
    add column attended boolean not null default false,
    add column rating boolean,
    -- Kept by `events.append`, so that figures are read without reading events.
    add column tool_calls integer not null default 0,
    add column tool_failures integer not null default 0,
    add column misuses integer not null default 0,
    add column retries integer not null default 0,
    add column trips integer not null default 0,
    add column takeovers integer not null default 0;
create index tasks_by_agent on stewardry.tasks (agent, created_at);
create index tasks_by_rating on stewardry.tasks (rating, created_at) where rating is not null;
create index tasks_of_user on stewardry.tasks (("user" ->> 'id'), created_at);
create index tasks_by_matter on stewardry.tasks (agent, (terms ->> 'matter')) where terms ->> 'matter' is not null;
create index facts_by_value on stewardry.facts (name, md5(case when keyed then key else value #>> '{}' end));

update stewardry.tasks task
set (tool_calls, tool_failures, misuses, retries, trips, takeovers) = (
    select count(*) filter (where body -> 'result' ->> 'status' in ('ok', 'error')),
        count(*) filter (where body -> 'result' ->> 'fault' = 'tool'),
        count(*) filter (where body -> 'result' ->> 'fault' = 'model'),
        count(*) filter (where type in ('model_failed', 'tool_failed') or body ->> 'basis' <> 'first'),
        count(*) filter (
            where type = 'filtered' or body -> 'result' ->> 'code' in ('deny', 'handover', 'rejected', 'precheck')
                and body -> 'result' ->> 'status' = 'not_run'
                or body -> 'item' ->> 'kind' = 'handover' and body -> 'item' ->> 'reason' ~ '^The \w+ limit '
        ),
        count(*) filter (
            where body -> 'item' ->> 'kind' in ('handover', 'unknown_outcome') and body -> 'item' ->> 'hold' is null
        )
    from stewardry.events where events.task = task.key
), attended = "user" ->> 'id' is not null and exists (
    select from stewardry.agent_versions where id = task.version and definition ->> 'conversation' = 'true'
);

-- Whether an item is in the staff's inbox.
alter table stewardry.items add column staff boolean not null default true;
update stewardry.items set staff = false from stewardry.tasks task
where open and task.key = items.task
    and (body ->> 'kind' in ('callback', 'subtask') or (attended and body ->> 'kind' = 'question'));
create index items_for_staff on stewardry.items (opened_at) where open and staff;
create index items_by_kind on stewardry.items ((body ->> 'kind'), opened_at) where open and staff;

-- The task's, so that one agent's inbox has an index. A trigger fills it, since an earlier release's workers do not.
alter table stewardry.items add column agent text;
create function stewardry.name_the_agent() returns trigger language plpgsql as $$
begin
    new.agent := (select agent from stewardry.tasks where key = new.task);
    return new;
end
$$;
create trigger name_the_agent before insert on stewardry.items for each row execute function stewardry.name_the_agent();
update stewardry.items set agent = task.agent from stewardry.tasks task where decision is null and task.key = items.task;
create index items_by_agent on stewardry.items (agent, opened_at) where open and staff;

-- As much of a reply as the model has written. It is of no use after a crash.
create unlogged table stewardry.drafts (
    task uuid primary key references stewardry.tasks on delete cascade,
    step integer not null,
    text text not null
);

-- As the worker that started last has them. Of a channel only its digest and its topics are kept.
alter table stewardry.agents
    add column triggers json not null default '{}',
    add column channels json not null default '[]',
    add column requesters boolean not null default true;

-- The Temporal Schedules that may exist for an agent.
create table stewardry.schedules (
    id text primary key,
    agent text not null
);

-- Events from webhooks. One is on its way to the task with the id `address` until `task` says which has taken it.
create table stewardry.arrivals (
    number bigint generated always as identity primary key,
    agent text not null,
    trigger text not null,
    id text not null,
    key text,
    body json not null,
    address text,
    -- No task has that id yet, and this event is among those that start it.
    starts boolean not null default false,
    task uuid references stewardry.tasks on delete cascade,
    -- The ids of the tasks that ended before they had read it.
    missed_by text[] not null default '{}',
    input text,
    tries integer not null default 0,
    due timestamptz not null,
    next_try timestamptz not null,
    received_at timestamptz not null default clock_timestamp(),
    unique (agent, trigger, id)
);
create index arrivals_due on stewardry.arrivals (next_try) where task is null and address is not null;
create index arrivals_on_their_way on stewardry.arrivals (agent, key) where task is null and address is not null;
create index arrivals_by_address on stewardry.arrivals (address) where task is null;
create index arrivals_by_task on stewardry.arrivals (task);

-- Notifications, stored with the events that they tell of. `next_try` is null once one is sent or given up.
create table stewardry.notices (
    id text not null,
    channel text not null,
    agent text not null,
    task uuid not null references stewardry.tasks on delete cascade,
    body json not null,
    tries integer not null default 0,
    error text,
    next_try timestamptz default clock_timestamp(),
    created_at timestamptz not null default clock_timestamp(),
    primary key (channel, id)
);
create index notices_due on stewardry.notices (next_try) where next_try is not null;
create index notices_by_task on stewardry.notices (task);

-- The budget for which the day's alert has been given.
alter table stewardry.spending add column alerted float8;

-- It has used up a signature.
alter table stewardry.grants add column signed boolean not null default false;
