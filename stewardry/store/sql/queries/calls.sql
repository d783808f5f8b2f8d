-- name: load
select to_json(task.*) as task, call.body, call.result, call.accepted,
    (
        select coalesce(json_object_agg(id, decision), '{}')
        from stewardry.items where items.task = $task and step = $step and decision is not null
    ) as decisions,
    array(select id from stewardry.items where items.task = $task and step = $step and open) as asked,
    to_json(array(
        select attempt from (
            select -- include: ledger.attempt
            from stewardry.writes where writes.task = $task and step = $step and position = $position
        ) attempt order by number
    )) as attempts,
    (
        select body ->> 'tool' from stewardry.calls
        where calls.task = $task and step = $step and position < $position
            and body ->> 'writes' = 'true' and result ->> 'status' <> 'ok' and result ->> 'code' <> 'shadow'
        order by position limit 1
    ) as failed_write_before,
    exists (select from stewardry.inputs where inputs.task = $task and step is null) as has_unread_input,
    task.step >= $known_step and -- include: events.whole
    as whole
from stewardry.task_rows task
left join stewardry.calls call on call.task = task.key and call.step = $step and call.position = $position
where task.key = $task;

-- name: result_unless_large
-- Of a large result, only what says how the call went.
case when octet_length(result::text) > 250000 then (
    select json_build_object('status', status, 'code', code, 'message', message, 'large', true)
    from json_to_record(result) as outcome (status text, code text, message text)
) else result end

-- name: finish
with finished as (
    update stewardry.calls set result = $result, result_digest = $result_digest,
        -- A server's state, a user's answers, and a result from before `pick` are not kept.
        accepted = case when accepted ->> 'status' = 'pending' and accepted -> 'continuation' is null then accepted end
    where task = (select key from stewardry.tasks where key = $task for no key update)
        and step = $step and position = $position and result is null and -- include: events.whole
    returning 1
), task as (
    update stewardry.tasks set
    -- include: events.totals
    where key = $task and exists (select from finished) returning *
),
-- include: events.rows

-- name: accept
update stewardry.calls set accepted = $4 where task = $1 and step = $2 and position = $3;

-- name: made_before
select count(*) from stewardry.calls
where task = any(array(select key from stewardry.tasks where key = $5 or above @> array[$5::uuid]))
    and (task <> $1 or (step, position) < ($2, $3)) and body ->> 'tool' = $4
    and (result is null or (result ->> 'status' <> 'not_run' and body -> 'verdict' ->> 'action' <> 'deny'));

-- name: rejudge
update stewardry.calls set body = $4
where task = $1 and step = $2 and position = $3 and result is null and (body -> 'verdict')::jsonb <> $5::json::jsonb
returning true;

-- name: succeeded_before
-- The ledger has the arguments that were really sent, which an approver may have edited. A call that has
-- landed there and is in shadow all the same was rehearsed by an evaluation.
select step from stewardry.calls call left join stewardry.writes write using (task, step, position)
where task = $1 and (step, position) < ($2, $3) and body ->> 'tool' = $4
    and (result ->> 'status' = 'ok' or (result ->> 'code' = 'shadow' and ($6 or write.outcome = 'landed')))
    and not exists (
        select from jsonb_each($5::json::jsonb) wanted,
            jsonb_extract_path($7::json::jsonb || coalesce(write.arguments, body -> 'arguments')::jsonb, wanted.key) had
        where had is distinct from wanted.value
            -- A Decimal may be stored as a string: "80.10" is the number 80.1.
            and (
                jsonb_typeof(had) <> jsonb_typeof(wanted.value) and had::text || wanted.value::text ~ '"-?[0-9]+[.][0-9]+"'
                and stewardry.folded(had) = stewardry.folded(wanted.value)
            ) is not true
    )
limit 1;

-- name: evidence
select body ->> 'tool' as tool, body -> 'arguments' as arguments, result -> 'data' as data from stewardry.calls
where task = $1 and step < $2 and body ->> 'tool' = any($3::text[]) and result ->> 'status' = 'ok'
order by step desc, position desc;

-- name: same_since_last_write
select result from stewardry.calls call
where task = $1 and digest = $2 and result ->> 'status' = 'ok' and not exists (
    select from stewardry.writes write
    where write.task = $1 and (write.step, write.position) > (call.step, call.position)
)
order by step desc, position desc limit 1;

-- name: result_text
select case when octet_length(result::text) > $3::integer then '' else result::text end
from stewardry.calls where task = $1 and body ->> 'id' = $2;

-- name: result
select result from stewardry.calls where task = $1 and step = $2 and position = $3;

-- name: ids_taken
select body ->> 'id' as id from stewardry.calls where task = $1 and body ->> 'id' = any($2::text[]);

-- name: result_event
select event.seq, call.result from stewardry.calls call join stewardry.events event using (task)
where task = $1 and call.body ->> 'id' = $2 and type = 'result' and (event.body ->> 'step')::integer = call.step
    and (event.body ->> 'position')::integer = call.position;

-- name: of_step
select body ->> 'id' from stewardry.calls where task = $1 and step = $2 order by position limit 1;

-- name: containing
select body from stewardry.calls
where task = $1 and body ->> 'tool' = any($3::text[]) and result is not null
    and strpos(
        replace(lower(concat(
            coalesce(body ->> 'with_handles', body ->> 'arguments'), result ->> 'data', result ->> 'message'
        )), ' ', ''),
        replace(lower($2), ' ', '')
    ) > 0
order by step desc, position desc limit $4;

-- name: said
-- What people have said: the goal, under the task's first event, and each message.
select * from (
    select 1 as seq, concat_ws(e'\n\nInput: ', goal, case when above = '{}' then terms ->> 'input' end) as text
    from stewardry.tasks where key = $1
    union all
    select seq, body ->> 'text' from stewardry.events where task = $1 and type = 'message'
) said where strpos(lower(text), lower($2)) > 0 order by seq desc limit $3;

-- name: tool_that_linked
select body ->> 'tool' from stewardry.calls
where task = $1 and step < $3 and (result -> 'links')::jsonb ? $2 order by step desc, position desc limit 1;

-- name: unsent
select body, exists (
    select from stewardry.writes write where (write.task, write.step, write.position) = (call.task, call.step, call.position)
) as sent
from stewardry.calls call where task = $1 and body ->> 'id' = $2 and step < $3 and result is null and accepted is null;

-- name: unasked_after
select body from stewardry.calls
where task = $1 and step = $2 and position > $3 and result is null
    and body -> 'verdict' ->> 'action' not in ('ask', 'confirm')
order by position;
