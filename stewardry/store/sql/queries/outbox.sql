-- name: store
-- To the channels of the task's agent and of those above it, each once. Staff are not told of what is the user's.
-- Workers send the notices, and cockpits the messages to chat apps, where an approval has one message for all its life.
-- A tenant's channel hears only of its tasks. None hears of the outage $6 while it has another task that waits for that.
with told as (
    select channel, agent.name as agent, task."user", task.tenant,
        md5(concat(coalesce(task.above_agents[1], task.agent), $2::text, case when $3 = 'budget' then held_at_budget end)) as id
    from stewardry.tasks task
    join stewardry.agents agent on agent.name = any(task.above_agents || task.agent)
    cross join json_array_elements(agent.channels) channel
    where task.key = $1 and task.origin is null and (channel -> 'about')::jsonb ? $3
        and ($3 <> 'finished' or task.above = '{}')
        and not exists (select from stewardry.items where items.task = $1 and id = $4 and not staff)
        and stewardry.in_tenant(task.tenant, channel ->> 'tenant')
        and ($6::text is null or not exists (
            select from stewardry.items item join stewardry.tasks other on other.key = item.task
            where open and item.agent = task.agent and body ->> 'outage' = $6 and (item.task, item.id) <> ($1, $4)
                and stewardry.in_tenant(other.tenant, channel ->> 'tenant')
        ))
), notices as (
    insert into stewardry.notices (id, channel, agent, task, body)
    select id, channel ->> 'id', agent, $1, $5::json from told where channel ->> 'app' is null
    on conflict do nothing
)
insert into stewardry.chat_messages (app, channel, cause, task, item, text, user_digest, tenant)
select channel ->> 'app', channel ->> 'to', case when $3 = 'approval' then $1::text || $4 else id end, $1, $4,
    case when $3 <> 'approval' then agent || ' ' || rtrim($5 -> 'notice' ->> 'summary', '.') || '.' end,
    stewardry.user_digest(tenant, "user" ->> 'id'), tenant
from told where channel ->> 'app' is not null
on conflict do nothing;

-- name: claim
update stewardry.notices notice set tries = tries + 1, next_try = clock_timestamp() + $3::interval
where (channel, id) = (
    select channel, id from stewardry.notices where agent = $1 and channel = $2 and next_try <= now()
    order by next_try limit 1 for update skip locked
)
returning id, channel, agent, body, tries, created_at,
    (select id from stewardry.tasks where key = notice.task) as task,
    (select tenant from stewardry.tasks where key = notice.task) as tenant,
    (select body from stewardry.items where items.task = notice.task and id = notice.body -> 'notice' ->> 'item') as item;

-- name: settle
update stewardry.notices set error = $3, next_try = clock_timestamp() + $4::interval where channel = $1 and id = $2;

-- name: lock_outages
select pg_advisory_xact_lock(hashtextextended('stewardry outages', 0));
