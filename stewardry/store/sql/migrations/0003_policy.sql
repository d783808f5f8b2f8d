alter table stewardry.tasks
    add column terms json not null default '{}',
    add column phase text,
    -- Where the task first got untrusted text, and in which step.
    add column taint text,
    add column tainted_in integer;
create index tasks_by_user on stewardry.tasks (agent, ("user" ->> 'id'));

-- A plain fact has no key. Each has the place of the call that it was lifted from, and the latest call wins.
create table stewardry.facts (
    task uuid not null references stewardry.tasks on delete cascade,
    name text not null,
    keyed boolean not null,
    key text not null,
    value json,
    step integer not null,
    position integer not null,
    primary key (task, name, keyed, key)
);

create table stewardry.grants (
    task uuid not null references stewardry.tasks on delete cascade,
    id text not null,
    number bigint generated always as identity,
    tool text not null,
    until timestamptz not null,
    primary key (task, id)
);

-- What the model's placeholders for personal data stand for.
create table stewardry.placeholders (
    task uuid not null references stewardry.tasks on delete cascade,
    placeholder text not null,
    value text not null,
    primary key (task, placeholder)
);

create table stewardry.marks (
    task uuid not null references stewardry.tasks on delete cascade,
    step integer not null,
    position integer not null,
    correct boolean not null,
    primary key (task, step, position)
);

-- Sums and business keys are read from the ledger itself, so that a new rule counts what was sent before it.
alter table stewardry.writes add column undoes text;
create index writes_by_tool on stewardry.writes (tool, claimed_at);
create index writes_by_arguments on stewardry.writes using gin ((arguments::jsonb) jsonb_path_ops);
create index writes_by_undone on stewardry.writes (undoes) where undoes is not null;

-- The agent '*' is every agent. No agent can have that name.
create table stewardry.halts (
    agent text primary key,
    "by" text not null,
    note text,
    at timestamptz not null default clock_timestamp()
);

alter table stewardry.agents add column daily_cost float8;

-- `budget` is an operator's, for that day only.
create table stewardry.spending (
    agent text not null,
    day date not null,
    spent numeric(20, 10) not null default 0,
    budget float8,
    primary key (agent, day)
);

-- The worst case of each model call that has not been settled. One that has expired counts as spent.
create table stewardry.reservations (
    id uuid primary key,
    task uuid not null references stewardry.tasks on delete cascade,
    agent text not null,
    day date not null,
    model text not null,
    input_tokens integer not null,
    output_tokens integer not null,
    cost float8,
    expires_at timestamptz not null
);
create index reservations_by_day on stewardry.reservations (agent, day);
create index reservations_by_task on stewardry.reservations (task);

-- What activities know of a task.
create view stewardry.task_rows as
select
    key, id, agent, version, goal, "user", terms, step, active_ms, input_tokens + output_tokens as tokens,
    phase, taint, tainted_in, created_at, clock_timestamp() as now,
    (
        select coalesce(json_object_agg(tool, until order by number), '{}')
        from stewardry.grants where grants.task = task.key
    ) as grants,
    (select to_json(halt.*) from stewardry.halts halt where halt.agent in ('*', task.agent) limit 1) as halt
from stewardry.tasks task;
