-- name: prunable
-- A family goes together, once none of it is open or has an item that is.
select key from stewardry.tasks root
where above = '{}' and created_at < now() - $1::interval and ($2::text is null or agent = $2) and ($3 or not pruned)
    and stewardry.in_tenant(tenant, $own_tenant)
    and not exists (
        select from stewardry.tasks task
        where (task.key = root.key or task.above @> array[root.key]) and (
            task.state not in ('failed', 'completed', 'cancelled') or task.updated_at >= now() - $1::interval
            or exists (select from stewardry.items where items.task = task.key and open)
        )
    )
order by created_at;

-- name: families
-- `wrote` is for the family as a whole.
select key, above = '{}' as is_root, bool_or(exists (select from stewardry.writes where writes.task = tasks.key))
    over (partition by coalesce(above[1], key)) as wrote
from stewardry.tasks where key = any($1::uuid[]) or above && $1::uuid[];

-- name: keep_event_digests
insert into stewardry.event_digests (agent, trigger, id)
select agent, trigger, id from stewardry.arrivals
where task = any($1::uuid[]) and agent in (select name from stewardry.agents)
on conflict do nothing;

-- name: drop_tasks
with gone as (
    delete from stewardry.tasks task where key = any($1::uuid[])
    returning id, tenant, agent, origin, exists (
        select from stewardry.writes
        where writes.task = any(array(select key from stewardry.tasks below where below.above @> array[task.key]) || task.key)
            and coalesce(outcome, 'unknown') not in ('refused', 'unsent', 'not_landed')
    ) or exists (select from stewardry.lost_writes lost where lost.task = task.key) as wrote
)
insert into stewardry.task_digests as known (id, agent, wrote)
select sha256(convert_to(spelling, 'UTF8')), (select name from stewardry.agents where name = min(agent)), bool_or(wrote)
from gone, unnest(array[id, stewardry.task_id(tenant, id)]) spelling where origin is null group by spelling
on conflict (id) do update set wrote = known.wrote or excluded.wrote, deleted_at = excluded.deleted_at;

-- name: deleted
select wrote, deleted_at from stewardry.task_digests where id = sha256(convert_to(stewardry.task_id($own_tenant, $1), 'UTF8'));

-- name: prune_trajectory
with events as (delete from stewardry.events where task = any($1::uuid[])),
    attachments as (delete from stewardry.attachments where task = any($1::uuid[])),
    batches as (delete from stewardry.batches where task = any($1::uuid[])),
    inputs as (delete from stewardry.inputs where task = any($1::uuid[])),
    messages as (delete from stewardry.messages where task = any($1::uuid[])),
    steps as (delete from stewardry.steps where task = any($1::uuid[])),
    texts as (delete from stewardry.texts where task = any($1::uuid[])),
    asides as (delete from stewardry.asides where task = any($1::uuid[])),
    crashes as (delete from stewardry.crashes where task = any($1::uuid[])),
    failures as (delete from stewardry.failures where task = any($1::uuid[])),
    facts as (delete from stewardry.facts where task = any($1::uuid[])),
    placeholders as (delete from stewardry.placeholders where task = any($1::uuid[])),
    sealed_texts as (delete from stewardry.sealed_texts where root = any($1::uuid[])),
    marks as (delete from stewardry.marks where task = any($1::uuid[])),
    signatures as (delete from stewardry.signatures where task = any($1::uuid[])),
    arrivals as (delete from stewardry.arrivals where task = any($1::uuid[])),
    notices as (delete from stewardry.notices where task = any($1::uuid[])),
    gateway_calls as (update stewardry.gateway_calls set task = null where task = any($1::uuid[])),
    items as (
        delete from stewardry.items
        where task = any($1::uuid[]) and coalesce(body ->> 'kind', 'callback') not in ('unknown_outcome', 'callback')
    ),
    calls as (delete from stewardry.calls where task = any($1::uuid[]) and body ->> 'writes' = 'false')
update stewardry.tasks set pruned = true, working = null, reply = null, output = null, attachments = null
where key = any($1::uuid[]);

-- name: drop_stale
with arrivals as (
    delete from stewardry.arrivals
    where address is null and received_at < now() - $1::interval and ($2::text is null or agent = $2)
        and stewardry.in_tenant(tenant, $own_tenant)
    returning agent, trigger, id
), events as (
    insert into stewardry.event_digests select * from arrivals where agent in (select name from stewardry.agents)
    on conflict do nothing
)
delete from stewardry.memories
where expires_at < now() and ($2::text is null or agent = stewardry.agent_in(tenant, $2))
    and stewardry.in_tenant(tenant, $own_tenant);

-- name: drop_stale_digests
with tasks as (
    -- These only keep the watchdog from taking a task for lost, while Temporal still has its workflow.
    delete from stewardry.task_digests where not wrote and deleted_at < now() - interval '100 days'
), gateway_calls as (
    delete from stewardry.gateway_calls
    where task is null and (not writes or step is null or greatest(created_at, delivered_at) < now() - interval '100 days')
), gateway_sessions as (
    delete from stewardry.gateway_sessions where task is null and opened_at < now() - interval '100 days'
)
delete from stewardry.requester_tasks marked where at < now() - interval '1 day' and not exists (
    select from stewardry.tasks where stewardry.requester_digest(id, "user" ->> 'id') = marked.digest
);

-- name: of_user
-- A sub-task, an undo and a fork each have the user of the task that they come from. Here and below, the user is one
-- of the session's tenant, or of none, and null is the whole tenant.
select key, id, origin is null as ran, state in ('failed', 'completed', 'cancelled') and not exists (
    select from stewardry.items where items.task = task.key and open
) as settled
from stewardry.tasks task
where "user" ->> 'id' = $1 and tenant is not distinct from $own_tenant or $1 is null and tenant = $own_tenant;

-- name: namesakes
select tenant from stewardry.tasks where "user" ->> 'id' = $1 and tenant is not null
union select tenant from stewardry.memories where "user" = $1 and tenant is not null
order by tenant;

-- name: whose
-- A condition on a row with `tenant` and `user`.
("user" = $1 and tenant is not distinct from $own_tenant or $1 is null and tenant = $own_tenant)

-- name: access_of
select
    (select count(*) from stewardry.tokens where tenant is not distinct from $own_tenant
        and (name = $1 and 'requester' = any(roles) or $1 is null and tenant is not null)) as tokens,
    (select count(*) from stewardry.credentials where -- include: retention.whose
    ) as credentials,
    (select count(*) from stewardry.consents where -- include: retention.whose
    ) as consents;

-- name: erase
with tokens as (
    delete from stewardry.tokens where name = $1 and 'requester' = any(roles) and tenant is not distinct from $own_tenant
), uploads as (
    delete from stewardry.uploads where requester = $1 and tenant is not distinct from $own_tenant
), credentials as (
    delete from stewardry.credentials where -- include: retention.whose
), memories as (
    delete from stewardry.memories where -- include: retention.whose
    returning 1
)
select count(*) from memories;

-- name: erase_tenant
-- What a tenant has beside what a user can have.
with tokens as (delete from stewardry.tokens where tenant = $own_tenant),
    uploads as (delete from stewardry.uploads where tenant = $own_tenant),
    accounts as (delete from stewardry.chat_accounts where tenant = $own_tenant),
    users as (update stewardry.task_digests set users = null where tenant = $own_tenant),
    arrivals as (delete from stewardry.arrivals where tenant = $own_tenant returning agent, trigger, id)
insert into stewardry.event_digests select * from arrivals where agent in (select name from stewardry.agents)
on conflict do nothing;

-- name: memories_of
select count(*) from stewardry.memories where -- include: retention.whose
