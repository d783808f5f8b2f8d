-- name: above
select stewardry.paused_above($1);

-- name: held_below
select task.id as task, item.id from stewardry.tasks task join stewardry.items item on item.task = task.key
where task.above @> array[$1::uuid] and task.state = 'paused' and item.open and item.body ->> 'hold' = 'parent'
    and not stewardry.paused_above(task.above);

-- name: first_expiry
select (body -> 'item' ->> 'expires_at')::timestamptz as expires_at, at as asked_at, clock_timestamp() as now
from stewardry.events where task = $1 and type = 'asked' and body -> 'item' ->> 'id' = $2 order by seq limit 1;

-- name: periods
-- The pauses of a task and of those above it. One that goes on has no end.
select item.opened_at as began, decided.at as ended
from stewardry.tasks task join stewardry.items item on item.task = any(task.above || task.key)
left join lateral (
    select min(at) as at from stewardry.events where events.task = item.task and type = 'decided' and body ->> 'id' = item.id
) decided on true
where task.key = $1 and item.body ->> 'cause' = 'paused' and (item.open or decided.at is not null)
order by began;
