-- name: quiet
-- Tasks that should be at work and have recorded nothing for a while. Each goes to one watchdog at a time.
update stewardry.tasks set watched_at = now() where key in (
    select key from stewardry.tasks task
    where state in ('created', 'running') and origin is null and coalesce(watched_at, '-infinity') < now() - $2::interval
        and updated_at < now() - $1::interval
    order by watched_at nulls first limit $3 for no key update skip locked
) returning key, id;

-- name: overdue
-- Tasks that wait and should have woken: an answer was queued, or a timer is long past. Times are in UTC, as text.
with nudged as (
    update stewardry.tasks set nudged_at = null where key in (
        select key from stewardry.tasks where nudged_at < now() - $1::interval limit $2 for no key update skip locked
    ) returning key, id
)
select * from nudged union all (
    select task.key, task.id from stewardry.items item join stewardry.tasks task on task.key = item.task
    where item.open and item.body ->> 'expires_at' < to_char((now() - $1::interval) at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS')
    order by item.body ->> 'expires_at' desc limit $2
);

-- name: expect_movement
update stewardry.tasks set nudged_at = coalesce(nudged_at, now())
where id = $1 and origin is null and stewardry.in_tenant(tenant, $own_tenant);

-- name: expect_movement_by_key
update stewardry.tasks set nudged_at = coalesce(nudged_at, now()) where key = $1 and origin is null;

-- name: reported
select task.key, task.id from stewardry.items item join stewardry.tasks task on task.key = item.task
where item.open and item.staff and item.body ->> 'kind' = 'handover' and item.body ->> 'stalled' is not null
order by task.watched_at nulls first limit $1;

-- name: open
select key, id from stewardry.tasks
where state in ('created', 'running', 'waiting_input', 'waiting_approval', 'paused') and origin is null;

-- name: named
select key, id from stewardry.tasks where id = any($1::text[]) and origin is null;

-- name: close_stall
update stewardry.items set open = false where task = $1 and open and body ->> 'stalled' is not null returning true;

-- name: stalled
select true from stewardry.items where task = $1 and open and body ->> 'stalled' is not null;

-- name: name_agents
-- A worker of format 1, while a deploy rolls, opens items without their agent.
update stewardry.items set agent = task.agent from stewardry.tasks task
where items.agent is null and open and staff and task.key = items.task;
