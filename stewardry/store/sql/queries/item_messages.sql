-- name: lock_below
select key from stewardry.tasks
where above @> array[$1::uuid] and state not in ('failed', 'completed', 'cancelled')
order by created_at for no key update;

-- name: open_items
select task, body from stewardry.items where task = any($1::uuid[]) and open;

-- name: store
update stewardry.items set body = $3 where task = $1 and id = $2;

-- name: unread_inputs
select input.task, input.id from stewardry.tasks task
join stewardry.inputs input on input.task = any(task.above || task.key) and input.step is null
where task.key = $1;

-- name: of_inputs
select left(text, 1000) as text, "by", "trigger" from (
    select at, body ->> 'text' as text, body ->> 'by' as "by", null as "trigger" from stewardry.events
    where task = any($1::uuid[]) and type = 'message' and (task, body ->> 'id') in (select * from unnest($1, $2::text[]))
    union all
    select received_at, body ->> 'text', null, body ->> 'trigger' from stewardry.arrivals
    where task = any($1::uuid[]) and (task, input) in (select * from unnest($1, $2::text[]))
) said order by at;

-- name: latest
select said.text, said."by", said."trigger" from stewardry.tasks task, unnest(task.above || task.key) each, lateral (
    select at, seq, body ->> 'text' as text, body ->> 'by' as "by", body ->> 'trigger' as "trigger" from stewardry.events
    where events.task = each and type in ('message', 'triggered') order by seq desc limit $2
) said where task.key = $1 order by said.at, said.seq;
