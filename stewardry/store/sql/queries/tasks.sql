-- name: lock_id
select pg_advisory_xact_lock(hashtextextended('stewardry task ' || $1, 0));

-- name: lock
select agent, above_agents, goal_met, state, cancelling, step, last_seq, input_tokens, output_tokens, cost
from stewardry.tasks where key = $1 for no key update;

-- name: create
insert into stewardry.tasks (key, id, agent, goal, "user", terms, tenant) values ($1, $2, $3, $4, $5, $6, coalesce($own_tenant, $7))
on conflict do nothing returning true;

-- name: closed
select state in ('failed', 'completed', 'cancelled') from stewardry.tasks where key = $1;

-- name: usage
-- Of the row named `task`, with all below it. Each row has only its own, which is what statistics add up.
select json_build_object(
    'steps', task.step + coalesce(sum(below.step), 0),
    'input_tokens', task.input_tokens + coalesce(sum(below.input_tokens), 0),
    'output_tokens', task.output_tokens + coalesce(sum(below.output_tokens), 0),
    'cost', task.cost + coalesce(sum(below.cost), 0),
    'unpriced_requests', coalesce(task.unpriced_requests, 0) + coalesce(sum(below.unpriced_requests), 0)
) from stewardry.tasks below where below.above @> array[task.key]

-- name: usage_of
select (
    -- include: tasks.usage
) from stewardry.tasks task where key = $1;

-- name: find
-- Only the latest counts, even if it is another tenant's: an answer that is sent to this id would reach that one.
select task.*, (
    -- include: tasks.usage
) as usage, array(
    select body::text from stewardry.items where items.task = task.key and open order by opened_at
) as pending, -- include: task_writes.undos
as undos
from (
    select * from stewardry.tasks where id = $1 and created_at < coalesce($2::timestamptz, 'infinity')
    order by created_at desc limit 1
) task where stewardry.in_tenant(tenant, $own_tenant);

-- name: in_scope
select stewardry.in_scope(task.*, $2, $3) from stewardry.tasks task where key = $1;

-- name: started_by
update stewardry.tasks set started_by = $2, attended = attended or $3 where key = $1 and started_by is null;

-- name: rate
update stewardry.tasks set rating = $2 where key = $1 returning step;

-- name: pulses
-- For each task, something that changes whenever it or a task below it does; and its reply under way.
select task.key, task.last_seq + coalesce(
    (select sum(last_seq) from stewardry.tasks below where below.above @> array[task.key]), 0
) as events, coalesce(draft.text, '') as draft
from stewardry.tasks task
left join stewardry.drafts draft
    on draft.task = task.key and draft.step > task.step and task.state in ('running', 'waiting_approval')
where task.key = any($1::uuid[]);

-- name: draft
insert into stewardry.drafts (task, step, text) values ($1, $2, $3) on conflict (task) do update set step = $2, text = $3;

-- name: drop_draft
delete from stewardry.drafts where task = $1;

-- name: said_last
select coalesce(body ->> 'reply', body ->> 'text') from stewardry.events
where task = $1 and (type = 'replied' or (type = 'planned' and body ->> 'reply' is not null)) order by seq desc limit 1;

-- name: set_state
-- After a request to cancel, the state changes only when the task ends or is reset.
update stewardry.tasks set state = $2, reason = $3, output = $4, cancelling = false,
    requested = case when not cancelling and $2 not in ('failed', 'completed', 'cancelled') then requested end
where key = $1 and (cancelling or (state, reason) is distinct from ($2::text, $3::text))
returning true;

-- name: set_cancelling
update stewardry.tasks set cancelling = true where key = $1;

-- name: request_stop
-- A cancel replaces a pause. Otherwise the first request stands.
update stewardry.tasks task set requested = $2
where key = $1 and state not in ('failed', 'completed', 'cancelled') and case $2::json ->> 'action'
    when 'cancel' then requested ->> 'action' is distinct from 'cancel' or requested ->> 'by' is null
    else requested is null
        and not exists (select from stewardry.items where items.task = task.key and open and body ->> 'cause' = 'paused')
end;

-- name: end_pause_request
update stewardry.tasks set requested = null where key = $1 and requested ->> 'action' = 'pause';

-- name: claim_batch
-- No row if the batch is stored. It is in order unless a later run, or a later place in this one, has stored one.
with claimed as (
    insert into stewardry.batches (task, id) values ($1, $2) on conflict do nothing returning true
), reached as (
    update stewardry.tasks
    set history = $4, runs = case when $3::text = any(runs) then runs else runs[cardinality(runs) - 8:] || $3::text end
    where key = $1 and $3::text is not null and exists (select from claimed)
        and (not $3::text = any(runs) or ($3::text = runs[cardinality(runs)] and $4 >= history))
    returning true
)
select exists (select from reached) as in_order from claimed;

-- name: add_input
insert into stewardry.inputs (task, id, text) values ($1, $2, $3) on conflict do nothing returning true;

-- name: row
select to_json(task.*) as task from stewardry.task_rows task where key = $1;

-- name: grant
insert into stewardry.grants (task, id, tool, until, signed)
select $1, $2, $3, $4, stewardry.demands_signatures(task) from stewardry.tasks task where key = $1
on conflict do nothing returning true;

-- name: handed_over
select task.id as task, item.body from stewardry.items item join stewardry.tasks task on task.key = item.task
where item.open and item.body ->> 'kind' = 'handover' and ($1::text is null or task.agent = $1)
    and strpos(lower(item.body ->> 'reason'), lower($2)) > 0 and ($3::text is null or item.body ->> 'outage' = $3)
    and item.body ->> 'hold' is null and item.body ->> 'stalled' is null
    and not stewardry.demands_signatures(task.*) and stewardry.in_tenant(task.tenant, $own_tenant)
order by item.opened_at;

-- name: outages
select distinct body ->> 'outage' as subject from stewardry.items item join stewardry.tasks task on task.key = item.task
where open and body ->> 'outage' is not null and ($1::text is null or item.agent = $1)
    and stewardry.in_tenant(task.tenant, $own_tenant)
order by subject;

-- name: adopt
update stewardry.tasks set lineage = $2, above = $3, above_agents = $4, taint = $5,
    attended = (select attended from stewardry.tasks where key = ($3::uuid[])[1])
where key = $1;

-- name: by_key
select task.*, (
    -- include: tasks.usage
) as usage, '{}'::text[] as pending from stewardry.tasks task where key = $1 and stewardry.in_tenant(tenant, $own_tenant);

-- name: set_goal_met
update stewardry.tasks set goal_met = $2 where key = $1;

-- name: family
select key from stewardry.tasks where key = $1 or above @> array[$1::uuid] order by created_at;

-- name: root
select root.key, root.step from stewardry.tasks task join stewardry.tasks root on root.key = task.above[1] where task.key = $1;
