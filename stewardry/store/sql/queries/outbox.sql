-- name: store
-- To the channels of the task's agent and of those above it, each once. Staff are not told of what is the user's.
insert into stewardry.notices (id, channel, agent, task, body)
select md5(coalesce(task.above_agents[1], task.agent) || $2), channel ->> 'id', agent.name, task.key, $5
from stewardry.tasks task
join stewardry.agents agent on agent.name = any(task.above_agents || task.agent)
cross join json_array_elements(agent.channels) channel
where task.key = $1 and task.origin is null and (channel -> 'about')::jsonb ? $3 and ($3 <> 'finished' or task.above = '{}')
    and not exists (select from stewardry.items where items.task = $1 and id = $4 and not staff)
on conflict do nothing;

-- name: claim
update stewardry.notices notice set tries = tries + 1, next_try = clock_timestamp() + $3::interval
where (channel, id) = (
    select channel, id from stewardry.notices where agent = $1 and channel = $2 and next_try <= now()
    order by next_try limit 1 for update skip locked
)
returning id, channel, agent, body, tries, created_at,
    (select id from stewardry.tasks where key = notice.task) as task,
    (select body from stewardry.items where items.task = notice.task and id = notice.body -> 'notice' ->> 'item') as item;

-- name: settle
update stewardry.notices set error = $3, next_try = clock_timestamp() + $4::interval where channel = $1 and id = $2;

-- name: lock_outages
select pg_advisory_xact_lock(hashtextextended('stewardry outages', 0));

-- name: outage_known
select exists (
    select from stewardry.items
    where open and agent = (select agent from stewardry.tasks where key = $1) and body ->> 'outage' = $3
        and (task, id) <> ($1, $2)
);
