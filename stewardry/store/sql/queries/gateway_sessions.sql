-- name: standing
select agent.gateway, agent.listed_per_task, agent.version as published, agent.requesters and agent.opted_in as requesters,
    coalesce(session.number, 0) as number, coalesce(session.links, false) as links,
    task.key as task, task.id as task_id, task.version as pinned, task.phase, array(
        select tool from (
            select distinct on (tool) tool, until from stewardry.grants where grants.task = task.key order by tool, number desc
        ) latest where until > now()
    ) as granted
from stewardry.agents agent
left join stewardry.gateway_sessions session on session.name = $2
left join stewardry.tasks task on task.key = session.task and task.state not in ('failed', 'completed', 'cancelled')
    and not task.cancelling
where agent.name = $1 and stewardry.open_to(agent.tenants, $own_tenant);

-- name: lock
select pg_advisory_xact_lock(hashtextextended('stewardry gateway ' || $1, 0));

-- name: open
-- A row if this has made the task the session's, with what it is to start with. `$5`: what ended tasks have read counts too.
with earlier as (
    select task.id, task.taint, (select tool from stewardry.private_reads where root = task.key) as private
    from stewardry.gateway_sessions session join stewardry.tasks task on task.key = session.task
    where conversation = $2 and ($5 or task.state not in ('failed', 'completed', 'cancelled'))
), carried as (select taint, private from stewardry.gateway_sessions where name = $1)
insert into stewardry.gateway_sessions as session (name, conversation, number, task) values ($1, $2, $3, $4)
on conflict (name) do update set number = $3, task = $4, links = false, taint = null, private = null, opened_at = now()
where session.number < $3
returning coalesce((select taint from carried), (select 'its earlier task ' || min(id) from earlier where taint is not null)) as taint,
    coalesce((select private from carried), (select min(private) from earlier)) as private;

-- name: carry
-- any tenant: the session's digest is also of its tenant.
insert into stewardry.gateway_sessions as session (name, conversation, number, taint, private) values ($1, $2, 0, $3, $4)
on conflict (name) do update set taint = coalesce(session.taint, $3), private = coalesce(session.private, $4);

-- name: superseded
select from stewardry.gateway_calls request join stewardry.gateway_sessions session on session.name = request.session
where request.task = $1 and request.id = $2 and session.task is distinct from request.task;

-- name: same_write
-- The latest write of the conversation's other tasks that a call would repeat, while that could still be joined.
select task.id, write.task as key, write.step, write.position, write.arguments, write.claimed_at,
    coalesce(write.outcome, 'unknown') as outcome
from stewardry.gateway_calls own
join stewardry.gateway_calls earlier on (earlier.conversation, earlier.meant) = (own.conversation, own.meant)
    and earlier.number < own.number and earlier.task <> own.task and earlier.delivered_at > own.created_at - $4::interval
join stewardry.writes write on (write.task, write.step) = (earlier.task, earlier.step)
join stewardry.tasks task on task.key = write.task
where own.task = $1 and own.id = $2 and coalesce(write.outcome, 'unknown') = any($3::text[])
order by write.claimed_at desc limit 1;
