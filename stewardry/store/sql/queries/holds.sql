-- name: share
select pg_advisory_xact_lock_shared(hashtextextended('stewardry holds', 0));

-- name: lock
select pg_advisory_xact_lock(hashtextextended('stewardry holds', 0));

-- name: halts
select * from stewardry.all_halts
where ($1::text is null or agent in ('*', $1)) and (tenant is null or stewardry.in_tenant(tenant, $own_tenant)) order by at;

-- name: add_stop
later = (
    select json_agg(stop order by place) from (
        -- Each side keeps its own latest, so a tenant cannot push out the stop that keeps it from lifting.
        select stop, place, row_number() over (partition by stop -> 'by_platform' order by place desc) as age
        from jsonb_array_elements(halt.later::jsonb || (to_jsonb(excluded) - 'agent' - 'tenant' - 'later'))
            with ordinality stops (stop, place)
    ) aged where age <= 20
)

-- name: halt_tenant
insert into stewardry.tenant_halts as halt (agent, "by", note, tenant, by_platform)
values ($1, $2, $3, coalesce($own_tenant, $4), $5)
on conflict (tenant, agent) do update set -- include: holds.add_stop

-- name: halt
insert into stewardry.halts as halt (agent, "by", note) values ($1, $2, $3)
on conflict (agent) do update set -- include: holds.add_stop

-- name: holding
select task.id as task, task.tenant as held, halt.*
from stewardry.tasks task, stewardry.halts_on(task.above_agents || task.agent, task.tenant) halt
where task.id = any($1::text[]) and task.state not in ('failed', 'completed', 'cancelled')
    and stewardry.in_tenant(task.tenant, $own_tenant);

-- name: lift
delete from stewardry.halts where agent = $1 returning true;

-- name: lift_tenant
delete from stewardry.tenant_halts where agent = $1 and tenant = coalesce($own_tenant, $2) returning true;

-- name: in_flight
-- Of open tasks, and of those that have ended with a write in doubt.
with live as (
    select key from stewardry.tasks where state not in ('failed', 'completed', 'cancelled')
    union select task from stewardry.items where open and body ->> 'kind' = 'unknown_outcome'
)
select task.id as task, task.agent, tool, arguments, claimed_at,
    settlement is null and claimed_at > clock_timestamp() - $2::interval as may_start
from live join stewardry.tasks task using (key)
join stewardry.writes write on write.task = task.key
join stewardry.calls call on (call.task, call.step, call.position) = (write.task, write.step, write.position)
where call.result is null and ($1 in ('*', task.agent) or $1 = any(task.above_agents))
    and stewardry.in_tenant(task.tenant, $own_tenant)
    and (settlement is null or settlement ->> 'stopped' = 'false' or outcome = 'accepted')
    and not exists (
        select from stewardry.writes later
        where (later.task, later.step, later.position) = (write.task, write.step, write.position)
            and later.number > write.number
    )
order by claimed_at;

-- name: released
-- Open holds whose cause is gone.
select task.id as task, item.id, item.step
from stewardry.items item join stewardry.tasks task on task.key = item.task
cross join lateral coalesce(task.above_agents[1], task.agent) as payer
where item.open and ($1::uuid is null or item.task = $1) and stewardry.in_tenant(task.tenant, $own_tenant) and case item.body ->> 'hold'
    when 'halt' then not exists (select from stewardry.halts_on(task.above_agents || task.agent, task.tenant))
    when 'parent' then not stewardry.paused_above(task.above)
    when 'daily_cost' then case
        when item.body -> 'account' is null then
            coalesce((item.body ->> 'budget')::float8, task.held_at_budget)
                < stewardry.day_budget(payer, item.body ->> 'cause' is distinct from 'daily_unpriced_tokens')
        else (select daily_limits is not null from stewardry.agents where name = payer) and not exists (
            select from stewardry.tasks top, stewardry.accounts(top.*, null) account
            where top.key = coalesce(task.above[1], task.key) and account.account = item.body -> 'account' ->> 'name'
                and account.budget <= (item.body -> 'account' ->> 'budget')::float8
        )
    end
end;

-- name: last_events
select distinct on (id) id, key, last_seq from stewardry.tasks
where id = any($1::text[]) and stewardry.in_tenant(tenant, $own_tenant) order by id, created_at desc;

-- name: going_on
-- Null while a task has neither done anything since the event `seq`, nor is stopped by an item other than `$3`.
select task.id, case
    when task.state <> 'paused' and (task.state <> 'running' or exists (
        select from stewardry.items where items.task = task.key and open
    )) then true
    when exists (select from stewardry.reservations where reservations.task = task.key) or exists (
        select from stewardry.events where events.task = task.key and events.seq > since.seq
            and type in ('planned', 'model_failed', 'write_claimed', 'tool_failed', 'result')
    ) then true
    when exists (
        select from stewardry.items where items.task = task.key and open and items.id <> all($3::text[])
            and body ->> 'kind' in ('handover', 'unknown_outcome') and body ->> 'discrepancy' is distinct from 'true'
    ) then false
end as goes_on
from unnest($1::uuid[], $2::bigint[]) since (key, seq) join stewardry.tasks task using (key);
