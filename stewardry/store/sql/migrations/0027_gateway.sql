alter table stewardry.agents
    add gateway boolean not null default false,
    -- Some of its tools are listed only with a task's credentials, so its published version lacks them.
    add listed_per_task boolean not null default false;

-- The task that now takes a caller's calls. `conversation` is a digest of the agent, the tenant, the caller and their header,
-- and `name` of that and the caller's attributes, since a task's user never changes.
-- These two tables outlive their tasks, so that a repeat is still known. What is left of them then is digests.
create table stewardry.gateway_sessions (
    name text primary key,
    conversation text not null,
    number integer not null,
    task uuid references stewardry.tasks on delete set null,
    -- A result has had a link, which `read_link` can follow.
    links boolean not null default false,
    -- Where its caller read untrusted text, and a private result, while it had no task. Its next one starts with these.
    taint text,
    private text,
    opened_at timestamptz not null default now()
);
create index gateway_sessions_by_conversation on stewardry.gateway_sessions (conversation);
create index gateway_sessions_by_task on stewardry.gateway_sessions (task);

create table stewardry.gateway_calls (
    id text primary key,
    number bigint generated always as identity,
    -- A digest of the agent, the tenant and the caller.
    caller text not null,
    session text not null,
    conversation text not null,
    -- A digest of `caller` and the caller's own idempotency key.
    key text unique,
    written text not null,
    meant text not null,
    task uuid references stewardry.tasks on delete set null,
    tool text not null,
    writes boolean not null,
    -- As they came, until the journal has the call as its step.
    arguments text,
    size integer not null,
    step integer,
    -- A mask or a filter stands between the journal's result and the caller, who gets only `answer`.
    screened boolean not null default false,
    answer json,
    -- The workflow has nothing more to do for it.
    done boolean not null default false,
    held boolean not null default false,
    withdrawn boolean not null default false,
    -- A digest of the prompt that the caller's user was last shown, and of the connection that showed it.
    prompted text,
    prompted_at timestamptz,
    -- When a repeat last told the workflow of it again.
    signalled_at timestamptz,
    created_at timestamptz not null default clock_timestamp(),
    delivered_at timestamptz
);
create index gateway_calls_as_written on stewardry.gateway_calls (conversation, written, number);
create index gateway_calls_as_meant on stewardry.gateway_calls (conversation, meant, number);
create index gateway_calls_that_write on stewardry.gateway_calls (conversation, number) where writes;
create index gateway_calls_by_task on stewardry.gateway_calls (task, done);

create function stewardry.forget_gateway_call() returns trigger language plpgsql as $$
begin
    new.tool := '';
    new.arguments := null;
    new.answer := null;
    return new;
end
$$;
create trigger forget before update of task on stewardry.gateway_calls for each row when (new.task is null)
    execute function stewardry.forget_gateway_call();
