-- name: shadowed
select body ->> 'tool' from stewardry.calls where task = $1 and step = $2 and position = $3 and result ->> 'code' = 'shadow';

-- name: mark
insert into stewardry.marks (task, step, position, correct) values ($1, $2, $3, $4)
on conflict (task, step, position) do update set correct = $4;

-- name: unmarked
select task.id as task, task.agent, task.goal, call.step, position, body ->> 'tool' as tool, body -> 'arguments' as arguments
from stewardry.tasks task join stewardry.calls call on call.task = task.key
where ($1::text is null or task.agent = $1) and origin is null and result ->> 'code' = 'shadow' and not exists (
    select from stewardry.marks mark where (mark.task, mark.step, mark.position) = (call.task, call.step, call.position)
) and stewardry.in_scope(task.*, $3, $4) and stewardry.in_tenant(task.tenant, $own_tenant)
order by task.created_at, call.step, position limit $2;

-- name: by_tool
-- A call counts once, however many people voted on it. One that expired or was withdrawn was not judged.
with judged as (
    select task.agent, call.body ->> 'tool' as tool, mark.correct as agreed, false as asked
    from stewardry.tasks task
    join stewardry.calls call on call.task = task.key and call.result ->> 'code' = 'shadow'
    left join stewardry.marks mark on (mark.task, mark.step, mark.position) = (call.task, call.step, call.position)
    where ($1::text is null or task.agent = $1) and task.created_at > now() - $2::interval
        and task.terms ->> 'undoes' is null and origin is null and stewardry.in_tenant(task.tenant, $own_tenant)
    union all
    select task.agent, item.body ->> 'tool',
        bool_and(decision ->> 'outcome' = 'approved' and decision ->> 'arguments' is null), true
    from stewardry.tasks task
    join stewardry.items item on item.task = task.key
    where ($1::text is null or task.agent = $1) and task.created_at > now() - $2::interval
        and task.terms ->> 'undoes' is null and stewardry.in_tenant(task.tenant, $own_tenant)
        and item.body ->> 'kind' = 'approval' and decision ->> 'outcome' not in ('expired', 'withdrawn')
    group by task.key, item.step, item.body ->> 'position', item.body ->> 'tool'
)
select agent, tool, count(agreed) as judged, count(*) filter (where agreed) as agreed,
    count(*) filter (where agreed is null) as unmarked,
    count(*) filter (where asked) as asked, count(*) filter (where asked and agreed) as approved
from judged group by agent, tool order by agent, tool;

-- name: standing
select seq, at, version, body from stewardry.events
where task = $1 and type = 'marked' and (body ->> 'step')::integer = $2 and (body ->> 'position')::integer = $3
order by seq desc limit 1;
