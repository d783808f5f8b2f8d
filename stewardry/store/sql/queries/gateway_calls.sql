-- name: stored
-- The start of a query for a `StoredCall`. `$1` is the most bytes of a result that it reads, and `$2` the caller.
-- any tenant: the caller's digest is also of their tenant.
select request.id, request.number, request.tool, array[request.written, request.meant] as digests, request.writes,
    request.step, request.held, request.withdrawn, request.created_at, request.delivered_at, clock_timestamp() as now,
    request.session, task.taint is not null as tainted,
    request.screened or call.body -> 'with_handles' is not null as screened,
    coalesce(call.body -> 'verdict' ->> 'action' = 'deny' and call.result ->> 'fault' = 'model', false) as invalid,
    task.key as task, task.id as task_id, task.state, task.reason, task.updated_at,
    case
        when $1 = 0 then case when call.result is not null or request.answer is not null then '{"status": "ok"}'::json end
        when request.answer is null and not request.screened and octet_length(call.result::text) <= $1 then call.result
        else request.answer
    end as answer,
    case when task.state in ('failed', 'completed', 'cancelled') and call.result is not null then
        json_build_object('status', call.result -> 'status', 'code', call.result -> 'code')
    end as ended,
    coalesce(call.body -> 'verdict' ->> 'action' in ('ask', 'confirm'), false) as asked,
    exists (
        select from stewardry.items
        where (items.task, items.step) = (task.key, request.step) and decision ->> 'outcome' = 'rejected'
            and decision ->> 'by' is distinct from task."user" ->> 'id'
    ) as rejected_by_staff,
    (
        select min(case when outcome in ('landed', 'reported') then outcome else 'unknown' end) from stewardry.writes
        where (writes.task, writes.step) = (task.key, request.step) and coalesce(outcome, 'unknown') not in ('refused', 'unsent')
    ) as sent,
    exists (
        select from stewardry.gateway_calls later where later.conversation = request.conversation and later.writes
            and later.number > request.number
    ) as written_since,
    to_json(array(
        select body from stewardry.items where (items.task, items.step) = (task.key, request.step) and open
        union all
        select body from stewardry.items
        where call.result is null and (task.state = 'paused' or task.version is null) and items.task = task.key and open
            and (body ->> 'kind' = 'handover' and body ->> 'cause' <> all($3::text[]) or task.version is null)
    )) as items
from stewardry.gateway_calls request
left join stewardry.tasks task on task.key = request.task
left join stewardry.calls call on (call.task, call.step, call.position) = (request.task, request.step, 0)
where request.caller = $2

-- name: by_id
-- include: gateway_calls.stored
and request.id = $4;

-- name: by_key
-- include: gateway_calls.stored
and request.key = $4;

-- name: latest_like
-- include: gateway_calls.stored
and request.id = (
    select id from (
        (select id, number from stewardry.gateway_calls where conversation = $4 and written = $5 order by number desc limit 1)
        union all
        (select id, number from stewardry.gateway_calls where conversation = $4 and meant = $6 order by number desc limit 1)
    ) alike order by number desc limit 1
);

-- name: overwritten
-- Whether a later write of the conversation has landed that takes the same arguments, and has the same value for an id.
-- any tenant: the caller's digest is also of their tenant.
select true from stewardry.gateway_calls request
join stewardry.calls call on (call.task, call.step) = (request.task, request.step)
join stewardry.gateway_calls later on later.conversation = request.conversation and later.writes and later.number > request.number
join stewardry.calls other on (other.task, other.step) = (later.task, later.step) and other.result ->> 'status' = 'ok'
where request.id = $1 and request.caller = $2
    and array(select json_object_keys(call.body -> 'arguments') order by 1)
        = array(select json_object_keys(other.body -> 'arguments') order by 1)
    and exists (
        select from json_each_text(call.body -> 'arguments') given
        where given.key ~ '(^|_)id$|[a-z]I[dD]$' and given.value = other.body -> 'arguments' ->> given.key
    )
limit 1;

-- name: free_key
-- any tenant: the caller's digest is also of their tenant.
update stewardry.gateway_calls set key = null where id = $1 and caller = $2;

-- name: claim_signal
-- any tenant: the caller's digest is also of their tenant.
update stewardry.gateway_calls set signalled_at = now()
where id = $1 and caller = $2 and coalesce(signalled_at, '-infinity') < now() - interval '1 minute' returning true;

-- name: release_signal
-- any tenant: the caller's digest is also of their tenant.
update stewardry.gateway_calls set signalled_at = null where id = $1 and caller = $2;

-- name: add
insert into stewardry.gateway_calls (id, caller, session, conversation, key, written, meant, task, tool, writes, arguments, size)
select $id, $caller, $session, $conversation, $key, $written, $meant, $task, $tool, $writes, $arguments, octet_length($arguments)
from (
    select count(*), coalesce(sum(size), 0) as size from stewardry.gateway_calls
    where task = $task and not done and writes = $writes
) unfinished
where count < $most and size + octet_length($arguments) <= $most_bytes
returning true;

-- name: drop
-- any tenant: the caller's digest is also of their tenant.
delete from stewardry.gateway_calls where id = $1 and caller = $2 and step is null;

-- name: hold
-- The watchdog is to look at the task if it does not move. Waiting for its row would only delay the answer.
with held as (update stewardry.gateway_calls set held = true where id = $1 and task = $2)
update stewardry.tasks set nudged_at = coalesce(nudged_at, now())
where key = (select key from stewardry.tasks where key = $2 for no key update skip locked);

-- name: deliver
-- any tenant: the caller's digest is also of their tenant.
update stewardry.gateway_calls set delivered_at = clock_timestamp() where id = $1 and caller = $2 and delivered_at is null;

-- name: withdraw
update stewardry.gateway_calls
set withdrawn = true, done = done or step is null, answer = case when step is null then $3 else answer end, arguments = null
where id = $1 and task = $2;

-- name: prompt
-- any tenant: the caller's digest is also of their tenant.
update stewardry.gateway_calls set prompted = $3, prompted_at = now()
where id = $1 and caller = $2 and (prompted is distinct from $3 or prompted_at < now() - $4::interval) returning true;

-- name: load
select to_json(task.*) as task, to_json(request.*) as request, array(
        select id from stewardry.gateway_calls
        where task = $task and not done and step is null and created_at < now() - $overdue::interval order by number
    ) as untaken,
    task.step >= $known_step and -- include: events.whole
    as whole
from stewardry.task_rows task
left join lateral (select id, tool, arguments, step, done from stewardry.gateway_calls where id = $id and task = $task) request on true
where task.key = $task;

-- name: unfinished
select request.id, call.body ->> 'tool' as tool from stewardry.gateway_calls request
left join stewardry.calls call on (call.task, call.step) = (request.task, request.step) and call.result is null
where request.task = $1 and not done order by number;

-- name: admit
-- A session has no model to read its messages, so each counts as read by the next call.
with request as (
    update stewardry.gateway_calls set step = $step, writes = $writes, screened = $screened, arguments = null
    where id = $id and task = $task and step is null and not done and -- include: events.whole
    returning 1
), task as (
    update stewardry.tasks set step = $step::integer,
    -- include: events.totals
    where key = $task and exists (select from request) returning *
), delivered as (
    update stewardry.inputs set step = $step from task where inputs.task = task.key and inputs.step is null
), called as (
    insert into stewardry.calls (task, step, position, digest, body, result)
    select key, $step, 0, $digest, $call::text::json, $result::text::json from task
),
-- include: events.rows

-- name: finish
-- Without an answer, only if the caller can be given the journal's result as it is.
with finished as (
    update stewardry.gateway_calls request set done = true, answer = coalesce(request.answer, $3)
    from stewardry.calls call
    where id = $1 and request.task = $2 and (call.task, call.step) = (request.task, request.step)
        and ($3::json is not null or not screened and octet_length(call.result::text) <= $4)
    returning session, case when strpos(call.result::text, '"links"') > 0 then call.result -> 'links' end as links
), linked as (
    update stewardry.gateway_sessions set links = true from finished where name = session and finished.links is not null
)
select true from finished;
