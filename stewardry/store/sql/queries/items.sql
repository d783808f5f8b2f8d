-- name: open
insert into stewardry.items as item (task, agent, id, step, body, open, staff)
select $1, agent, $2, $3, $4, true, $5::text is not null and ($5 = 'staff' or not attended)
from stewardry.tasks where key = $1
on conflict (task, id) do update set agent = excluded.agent, body = excluded.body, open = true, staff = excluded.staff
where item.decision is null and not item.open
returning true;

-- name: refresh
update stewardry.items set body = $3, open = true, staff = staff or $4::text is not distinct from 'staff'
where task = $1 and id = $2 and decision is null;

-- name: close_others
-- No workflow knows of a discrepancy.
update stewardry.items set open = false
where task = $1 and open and id <> all($2::text[]) and body ->> 'discrepancy' is distinct from 'true';

-- name: decide
update stewardry.items set decision = $3, open = false where task = $1 and id = $2 and decision is null returning true;

-- name: answer_tool
update stewardry.items set decision = $3, open = false
where task = $1 and id = $2 and decision is null and body ->> 'kind' = 'question' and body ->> 'call' is not null;

-- name: expect
-- A callback may come before the item that waits for it has been opened.
insert into stewardry.items (task, id, step, body, open) values ($1, $2, $3, '{}', false) on conflict do nothing;

-- name: decisions
select id, decision from stewardry.items where task = $1 and id = any($2::text[]) and decision is not null;

-- name: same_outage
-- The items about the same outage as `item`, within the session's tenant.
stewardry.items alike where open and agent = item.agent and body ->> 'outage' = item.body ->> 'outage'
    and ($own_tenant is null or exists (select from stewardry.tasks where key = alike.task and tenant = $own_tenant))

-- name: leads
-- A condition: `item` is not about an outage, or is the agent's oldest about its own, and so stands for the others.
(item.body ->> 'outage' is null or (item.task, item.id) = (
    select task, id from -- include: items.same_outage
    order by opened_at, task limit 1
))

-- name: others
case when item.body ->> 'outage' is null then 0 else (
    select count(distinct task) - 1 from -- include: items.same_outage
) end

-- name: below
select task.id as task, task.agent, task.goal, task."user", task.tenant, item.opened_at, item.body as item,
-- include: attachments.on_card
as attachments
from stewardry.items item join stewardry.tasks task on task.key = item.task
where item.open and item.body ->> 'kind' not in ('callback', 'subtask', 'sleep', 'outage')
    and (task.key = $1 or task.above @> array[$1::uuid])
    and item.body ->> 'hold' is distinct from 'parent'
order by item.opened_at;

-- name: withdraw
update stewardry.items set decision = $4, open = false
where task = $1 and step = $2 and body ->> 'kind' = 'approval' and (body ->> 'position')::integer = $3
    and decision is null
returning id;

-- name: withdrawn
select id from stewardry.items where task = $1 and decision ->> 'outcome' = 'withdrawn'
order by rank() over (order by step desc) fetch first 1 row with ties;

-- name: wake_sleepers
update stewardry.items set decision = $3, open = false
where task = $1 and id = any($2::text[]) and decision is null
    and exists (select from stewardry.inputs where task = $1 and step is null)
returning id, step;

-- name: corrections
-- A model reads these, so of a call that held sealed text they have the handles, and not what it was edited to.
select item.body ->> 'tool' as tool, coalesce(call.body -> 'with_handles', item.body -> 'arguments') as asked,
    case when call.body -> 'with_handles' is null then decision else (decision::jsonb || '{"arguments": null}')::json end as decision
from stewardry.items item left join stewardry.calls call
    on (call.task, call.step, call.position::text) = (item.task, item.step, item.body ->> 'position')
where item.task = $1 and item.body ->> 'kind' = 'approval'
    and (decision ->> 'outcome' = 'rejected' or decision ->> 'arguments' is not null)
order by opened_at desc limit 10;

-- name: without_workflow
-- An id may have been reused since, so this looks at every task that has had it.
select task.key, item.body from stewardry.items item join stewardry.tasks task on task.key = item.task
where task.id = $1 and item.id = $2 and item.body ->> 'kind' = 'unknown_outcome' and (item.open or decision is not null)
    and (task.state in ('failed', 'completed', 'cancelled') or item.body ->> 'discrepancy' = 'true')
    and stewardry.in_tenant(task.tenant, $own_tenant);

-- name: stored
select id, body, open, decision, opened_at from stewardry.items where task = $1 and id = any($2::text[]);

-- name: unanswered
-- A handover is among these even if a reset or the task's end has taken it out of the inbox.
select id, body, open, decision, opened_at from stewardry.items
where task = $1 and decision is null and (open or body ->> 'kind' = 'handover') order by opened_at;

-- name: of_step
select id from stewardry.items where task = $1 and step = $2;

-- name: forget_decisions
update stewardry.items set decision = null where task = $1 and id = any($2::text[]) and body ->> 'hold' is not null;

-- name: answer
select body ->> 'by' as "by", body ->> 'text' as text from stewardry.events
where task = $1 and type in ('message', 'triggered') and seq > (
    select max(seq) from stewardry.events
    where task = $1 and type = 'asked' and body -> 'item' ->> 'id' = $2 and body -> 'item' ->> 'kind' = 'question'
)
order by seq limit 1;
