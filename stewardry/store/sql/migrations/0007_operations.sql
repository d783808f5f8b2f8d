alter table stewardry.tasks
    -- The version that an upgrade moves the task to, before its next step.
    add column next_version text references stewardry.agent_versions,
    -- When the watchdog last asked Temporal about it.
    add column watched_at timestamptz,
    -- When an answer was left for it that no worker took.
    add column nudged_at timestamptz,
    -- The latest runs that have recorded anything, in order, and how long the last one's history was then.
    add column runs text[] not null default '{}',
    add column history integer not null default 0,
    -- Only its writes are left.
    add column pruned boolean not null default false;
create index tasks_nudged on stewardry.tasks (nudged_at) where nudged_at is not null;
create index items_by_expiry on stewardry.items ((body ->> 'expires_at')) where open;

create or replace view stewardry.task_rows as
select
    key, id, agent, version, goal, "user", terms, step, active_ms, input_tokens + output_tokens as tokens,
    phase, taint, tainted_in, created_at, clock_timestamp() as now,
    (
        select coalesce(json_object_agg(tool, until order by number), '{}')
        from stewardry.grants where grants.task = task.key
    ) as grants,
    (
        select to_json(halt.*) from stewardry.halts halt
        where halt.agent in ('*', task.agent) or halt.agent = any(task.above_agents) limit 1
    ) as halt,
    lineage, next_version
from stewardry.tasks task;

-- A function, since the reservations must be added up by a statement that starts once the day's row is locked.
create function stewardry.reserve_with_room(
    _id uuid, _task uuid, _agent text, _model text, _input integer, _output integer, _cost float8, _lasts interval,
    _budget float8, _share float8
) returns boolean language plpgsql as $$
declare
    _day date := (now() at time zone 'UTC')::date;
    _room float8;
begin
    perform from stewardry.tasks where key = _task for no key update;
    select coalesce(budget, _budget) * _share - spent into _room
    from stewardry.spending where agent = _agent and day = _day for no key update;
    insert into stewardry.reservations (id, task, agent, day, model, input_tokens, output_tokens, cost, expires_at)
    select _id, _task, _agent, _day, _model, _input, _output, _cost, clock_timestamp() + _lasts
    where not exists (select from stewardry.reservations where task = _task)
        and _cost + (select coalesce(sum(cost), 0) from stewardry.reservations where agent = _agent and day = _day) < _room;
    return found;
end
$$;

-- The ids of the payload keys of the worker that started last, so that nobody sends what it cannot read.
alter table stewardry.agents add column key_ids text[] not null default '{}';
