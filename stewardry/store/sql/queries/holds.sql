-- name: share
select pg_advisory_xact_lock_shared(hashtextextended('stewardry holds', 0));

-- name: lock
select pg_advisory_xact_lock(hashtextextended('stewardry holds', 0));

-- name: halts
select * from stewardry.halts where $1::text is null or agent in ('*', $1) order by at;

-- name: halt
insert into stewardry.halts as halt (agent, "by", note) values ($1, $2, $3)
on conflict (agent) do update
set later = (halt.later::jsonb || jsonb_build_object('by', excluded."by", 'note', excluded.note, 'at', excluded.at))::json;

-- name: holding
select task.id as task, halt.* from stewardry.tasks task
join stewardry.halts halt on halt.agent in ('*', task.agent) or halt.agent = any(task.above_agents)
where task.id = any($1::text[]) and task.state not in ('failed', 'completed', 'cancelled');

-- name: lift
delete from stewardry.halts where agent = $1 returning true;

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
where item.open and ($1::uuid is null or item.task = $1) and case item.body ->> 'hold'
    when 'halt' then not exists (
        select from stewardry.halts where agent in ('*', task.agent) or agent = any(task.above_agents)
    )
    when 'parent' then not stewardry.paused_above(task.above)
    when 'daily_cost' then case
        when item.body -> 'account' is null then (item.body ->> 'budget')::float8 < coalesce(
            (select budget from stewardry.spending where agent = payer and day = (now() at time zone 'UTC')::date),
            (select daily_cost from stewardry.agents where name = payer)
        )
        else (select daily_limits is not null from stewardry.agents where name = payer) and not exists (
            select from stewardry.tasks top, stewardry.accounts(top.*, null) account
            where top.key = coalesce(task.above[1], task.key) and account.account = item.body -> 'account' ->> 'name'
                and account.budget <= (item.body -> 'account' ->> 'budget')::float8
        )
    end
end;
