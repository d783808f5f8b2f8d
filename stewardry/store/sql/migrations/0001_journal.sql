-- JSON is stored as json, not jsonb, which would reorder keys: an approver and a tool must see the same arguments.

create table stewardry.agent_versions (
    id text primary key,
    definition json not null,
    created_at timestamptz not null default now()
);

-- The names that some worker has served. A task for any other name fails.
create table stewardry.agents (
    name text primary key,
    version text references stewardry.agent_versions,
    registered_at timestamptz not null default now()
);

create table stewardry.tasks (
    key uuid primary key,
    id text not null,
    agent text not null,
    version text references stewardry.agent_versions,
    goal text not null,
    "user" json,
    state text not null default 'created',
    cancelling boolean not null default false,
    reason text,
    reply text,
    output json,
    step integer not null default 0,
    last_seq integer not null default 0,
    input_tokens bigint not null default 0,
    output_tokens bigint not null default 0,
    cost numeric(20, 10) not null default 0,
    active_ms bigint not null default 0,
    created_at timestamptz not null default clock_timestamp(),
    updated_at timestamptz not null default clock_timestamp()
);
create index tasks_by_id on stewardry.tasks (id, created_at);
create index tasks_by_age on stewardry.tasks (created_at);
create index tasks_by_state on stewardry.tasks (state, created_at);

create table stewardry.events (
    task uuid not null references stewardry.tasks on delete cascade,
    seq integer not null,
    at timestamptz not null default clock_timestamp(),
    type text not null,
    version text,
    body json not null,
    primary key (task, seq)
);

-- The batches of workflow events that are stored, so that a retry does not store one twice.
create table stewardry.batches (
    task uuid not null references stewardry.tasks on delete cascade,
    id uuid not null,
    primary key (task, id)
);

create table stewardry.items (
    task uuid not null references stewardry.tasks on delete cascade,
    id text not null,
    step integer not null,
    body json not null,
    open boolean not null,
    decision json,
    opened_at timestamptz not null default clock_timestamp(),
    primary key (task, id)
);
create index items_by_step on stewardry.items (task, step);
create index items_open on stewardry.items (opened_at) where open;

-- What people have said to a task. `step` is the step whose prompt first had it.
create table stewardry.inputs (
    task uuid not null references stewardry.tasks on delete cascade,
    id text not null,
    number bigint generated always as identity,
    text text not null,
    step integer,
    primary key (task, id)
);
create index inputs_unread on stewardry.inputs (task, number) where step is null;

create table stewardry.prompt_heads (
    id text primary key,
    body json not null
);

create table stewardry.messages (
    task uuid not null references stewardry.tasks on delete cascade,
    number integer not null,
    body json not null,
    origin text,
    primary key (task, number)
);

create table stewardry.steps (
    task uuid not null references stewardry.tasks on delete cascade,
    number integer not null,
    body json not null,
    primary key (task, number)
);

create table stewardry.calls (
    task uuid not null references stewardry.tasks on delete cascade,
    step integer not null,
    position integer not null,
    digest text not null,
    body json not null,
    result json,
    result_digest text,
    primary key (task, step, position)
);
create index calls_by_digest on stewardry.calls (task, digest, step);

-- The ledger: one row for each attempt to send a write, stored before it is sent.
create table stewardry.writes (
    task uuid not null references stewardry.tasks on delete cascade,
    step integer not null,
    position integer not null,
    number integer not null,
    claim uuid not null,
    tool text not null,
    arguments json not null,
    digest text not null,
    basis text not null,
    approvers text[] not null,
    claimed_at timestamptz not null default clock_timestamp(),
    outcome text,
    settlement json,
    settled_at timestamptz,
    primary key (task, step, position, number)
);

-- Failed attempts of one activity. Temporal's own count also includes workers that died or lacked the agent.
create table stewardry.failures (
    task uuid not null references stewardry.tasks on delete cascade,
    activity text not null,
    count integer not null,
    primary key (task, activity)
);
