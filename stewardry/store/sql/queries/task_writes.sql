-- name: approved
select write.* from stewardry.tasks root, lateral (
-- include: task_writes.approved_below
) write where root.key = $1;

-- name: approved_by_id
select root.id as root, write.* from stewardry.tasks root, lateral (
-- include: task_writes.approved_below
) write where root.id = any($1::text[]) and stewardry.in_tenant(root.tenant, $own_tenant);

-- name: approved_below
-- Of the task named `root` and those below it: each call whose latest approval has carried, and of which nothing has left.
select task.id as task, call.step, call.position, call.body ->> 'tool' as tool, approval.decision ->> 'by' as approved_by,
    coalesce(approval.decision ->> 'arguments', approval.body ->> 'arguments')::json as arguments
from stewardry.tasks task join stewardry.calls call on call.task = task.key
cross join lateral (
    select body, decision from stewardry.items item
    where item.task = task.key and item.step = call.step and item.body ->> 'kind' = 'approval'
        and (item.body ->> 'position')::integer = call.position
    order by opened_at desc limit 1
) approval
where task.key = any(array(select key from stewardry.tasks where above <> '{}' and above @> array[root.key]) || root.key)
    and stewardry.in_scope(task.*, $2, $3)
    and (task.key = root.key or task.state not in ('failed', 'completed', 'cancelled')
        or root.state in ('failed', 'completed', 'cancelled'))
    and call.result is null and call.body ->> 'writes' = 'true' and approval.decision ->> 'outcome' = 'approved'
    and not exists (
        select from stewardry.writes write
        where (write.task, write.step, write.position) = (call.task, call.step, call.position)
            and outcome is distinct from 'unsent'
    ) and not exists (
        select from stewardry.lost_writes lost
        where lost.task = task.key
            and ((lost.body ->> 'step')::integer, (lost.body ->> 'position')::integer) = (call.step, call.position)
    )
order by task.created_at, call.step, call.position

-- name: compensation_landed
-- A condition on the row of the ledger named `write`.
(write.outcome = 'landed' or exists (
    select from stewardry.calls call
    where (call.task, call.step, call.position) = (write.task, write.step, write.position) and result ->> 'status' = 'ok'
))

-- name: undone
select undoes, task.id from stewardry.writes write join stewardry.tasks task on task.key = write.task
where undoes = any($1::text[]) and stewardry.in_tenant(task.tenant, $own_tenant) and -- include: task_writes.compensation_landed
;

-- name: undos
-- Of the row named `task`: each task that undoes it, the oldest first.
to_json(array(
    select json_build_object('task', undo.id, 'state', undo.state, 'by', undo.started_by, 'undone', (
        select count(distinct undoes) from stewardry.writes write
        where write.task = any(array(select key from stewardry.tasks where above @> array[undo.key]) || undo.key)
            and -- include: task_writes.compensation_landed
    )) from stewardry.tasks undo
    where undo.terms ->> 'undoes' = task.id and undo.created_at > task.created_at
        and undo.tenant is not distinct from task.tenant
    order by undo.created_at
))

-- name: of_approval
-- Where the call of the approval $2 stands.
select call.body ->> 'writes' = 'true' as writes, call.result ->> 'status' as status, exists (
    select from stewardry.writes write
    where (write.task, write.step, write.position) = (call.task, call.step, call.position) and outcome <> 'unsent'
) as tried, exists (
    select from stewardry.lost_writes lost
    where lost.task = call.task
        and ((lost.body ->> 'step')::integer, (lost.body ->> 'position')::integer) = (call.step, call.position)
) as lost, exists (
    select from stewardry.items later
    where later.task = item.task and later.step = item.step and later.body ->> 'kind' = 'approval'
        and later.body ->> 'position' = item.body ->> 'position' and later.opened_at > item.opened_at
) as asked_again
from stewardry.items item
join stewardry.calls call on (call.task, call.step, call.position) = (item.task, item.step, (item.body ->> 'position')::integer)
where item.task = $1 and item.id = $2;
