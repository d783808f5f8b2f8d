-- name: stored
select clock_timestamp() as now, (
    select accepted -> 'continuation' from stewardry.calls call join stewardry.tasks task on task.key = call.task
    where (call.task, call.step, position) = ($1, $2, $3) and result is null
        and state not in ('failed', 'completed', 'cancelled') and not cancelling
) as continuation;

-- name: replace
update stewardry.calls set accepted = $5
where task = $1 and step = $2 and position = $3 and result is null and accepted -> 'continuation' ->> 'id' = $4
returning true;

-- name: settle
update stewardry.writes set outcome = $4, settlement = $5, settled_at = clock_timestamp()
where task = $1 and step = $2 and position = $3 and outcome = 'accepted' returning number;

-- name: unfinished
select body, accepted from stewardry.calls where task = $1 and result is null and accepted -> 'continuation' is not null;
