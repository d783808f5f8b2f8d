-- name: load
select task.key, task.id, task.agent, task.version, task.goal, task."user", task.step, task.active_ms,
    call.body, call.result, call.accepted
from stewardry.tasks task
left join stewardry.calls call on call.task = task.key and call.step = $2 and call.position = $3
where task.key = $1;

-- name: finish
update stewardry.calls set result = $4, result_digest = $5
where task = $1 and step = $2 and position = $3 and result is null returning true;

-- name: failed_write_before
select body ->> 'tool' from stewardry.calls
where task = $1 and step = $2 and position < $3
    and body ->> 'writes' = 'true' and result ->> 'status' <> 'ok' and result ->> 'code' <> 'shadow'
order by position limit 1;

-- name: accept
update stewardry.calls set accepted = $4 where task = $1 and step = $2 and position = $3;

-- name: made_before
select count(*) from stewardry.calls
where task = $1 and (step, position) < ($2, $3) and body ->> 'tool' = $4
    and body -> 'verdict' ->> 'action' <> 'deny' and (result is null or result ->> 'status' <> 'not_run');

-- name: same_since_last_write
select result from stewardry.calls call
where task = $1 and digest = $2 and result ->> 'status' = 'ok' and not exists (
    select from stewardry.writes write
    where write.task = $1 and (write.step, write.position) > (call.step, call.position)
)
order by step desc, position desc limit 1;

-- name: result_by_id
select result from stewardry.calls where task = $1 and body ->> 'id' = $2;

-- name: result
select result from stewardry.calls where task = $1 and step = $2 and position = $3;
