-- name: load
select task.key, task.id, task.agent, task.version, task.goal, task."user", task.step, task.active_ms,
    call.body, call.result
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
