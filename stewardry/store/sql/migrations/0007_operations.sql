alter table stewardry.tasks
    -- The version that an upgrade moves the task to, before its next step.
    add column next_version text references stewardry.agent_versions,
    -- When the watchdog last asked Temporal about it.
    add column watched_at timestamptz,
    -- Only its writes are left.
    add column pruned boolean not null default false;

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
