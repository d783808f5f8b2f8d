-- name: save_version
insert into stewardry.agent_versions (id, definition) values ($1, $2) on conflict do nothing;

-- name: register
insert into stewardry.agents as agent (name, version, daily_cost) values ($1, $2, $3)
on conflict (name) do update
-- A trial has no budget to give, and its draft must not become what tasks are upgraded to.
set version = case when $3 is null then coalesce(agent.version, $2) else coalesce($2, agent.version) end,
    daily_cost = coalesce($3, agent.daily_cost), registered_at = now();

-- name: names
select name from stewardry.agents where stewardry.open_to(tenants, $own_tenant) order by name;

-- name: closed_to
select $2::text <> all(tenants) from stewardry.agents where name = $1;

-- name: latest_version
select version from stewardry.agents where name = $1;

-- name: version
select definition from stewardry.agent_versions where id = $1;

-- name: pin
select stewardry.pin_version($1, $2, $3, $4);

-- name: listing
select tools from stewardry.listings where source = $1;

-- name: save_listing
insert into stewardry.listings (source, tools) values ($1, $2) on conflict (source) do update set tools = $2;

-- name: publish
update stewardry.agents set triggers = $2, channels = $3, requesters = $4, opted_in = $4, key_ids = $5, roles = $6,
    daily_limits = $7, tenants = $8, gateway = $9, listed_per_task = $10
where name = $1;

-- name: give_to_staff
-- The questions and confirmations that requesters were to answer. Waiting for a task's row here could deadlock with
-- the claim of a write, so a task that is busy is left for the next worker that starts.
with unattended as (
    update stewardry.tasks set attended = false where key in (
        select key from stewardry.tasks
        where state in ('created', 'running', 'waiting_input', 'waiting_approval', 'paused')
            and attended and coalesce(above_agents[1], agent) = $1
        for no key update skip locked
    ) returning key
)
update stewardry.items set staff = true
where open and not staff and body ->> 'kind' in ('question', 'approval') and task in (select key from unattended);

-- name: naming
with naming as (select id from stewardry.agent_versions where roles ?| $1::text[])
select array(select id from naming) as versions,
    array(select name from stewardry.agents where roles && $1::text[] or version in (select id from naming)) as agents;

-- name: registered
select name, version, triggers, requesters and opted_in as requesters, gateway from stewardry.agents
where ($1::text is null or name = $1) and stewardry.open_to(tenants, $own_tenant) order by name;

-- name: add_schedules
with added as (insert into stewardry.schedules select unnest($2::text[]), $1 on conflict do nothing)
select id from stewardry.schedules where agent = $1 and id <> all($2::text[]);

-- name: drop_schedule
delete from stewardry.schedules where id = $1;

-- name: ask_to_upgrade
update stewardry.tasks task set next_version = agent.version from stewardry.agents agent
where agent.name = task.agent and task.state not in ('failed', 'completed', 'cancelled') and task.version is not null
    and coalesce(task.next_version, task.version) <> agent.version
    and ($1::uuid is null or task.key = $1 or task.above @> array[$1::uuid]) and ($2::text is null or task.agent = $2)
    and stewardry.in_tenant(task.tenant, $own_tenant)
returning task.id;

-- name: upgrade
-- A phase that the new version lacks gives way to its first.
update stewardry.tasks set version = $3, next_version = null, phase = case when phase = any($4::text[]) then phase end
where key = $1 and next_version is not distinct from $2 returning true;

-- name: key_ids
select distinct key_ids from stewardry.agents;
