-- name: latest
-- One statement, so that all of it is from one moment.
select
    to_json(task.*) as task,
    (select body from stewardry.steps where steps.task = task.key and number = task.step) as last,
    (
        select coalesce(json_agg(json_build_array(body, result) order by position), '[]')
        from stewardry.calls where calls.task = task.key and step = task.step
    ) as calls,
    (
        select coalesce(json_object_agg(id, decision), '{}')
        from stewardry.items where items.task = task.key and step = task.step and decision is not null
    ) as decisions,
    (
        select coalesce(json_object_agg(id, text order by number), '{}')
        from stewardry.inputs where inputs.task = task.key and step is null
    ) as unread,
    (
        select coalesce(json_agg(json_build_object('body', body, 'origin', origin) order by number), '[]')
        from stewardry.messages where messages.task = task.key
    ) as transcript
from stewardry.task_rows task where key = $1;

-- name: repeats
-- The call of step $2 that has most often given the same result since step $3.
select latest.body ->> 'tool' as tool, (
    select count(*) from stewardry.calls
    where task = $1 and digest = latest.digest and step > $3 and result_digest = latest.result_digest
) as count
from stewardry.calls latest where task = $1 and step = $2
order by count desc limit 1;

-- name: advance
update stewardry.tasks set step = $2::integer, reply = coalesce($3, reply)
where key = $1 and step = $2::integer - 1 returning true;

-- name: save
with
    head as (insert into stewardry.prompt_heads (id, body) select $4, $5::json where $5::json is not null on conflict do nothing),
    delivered as (update stewardry.inputs set step = $2 where task = $1 and id = any($6::text[])),
    said as (
        insert into stewardry.messages (task, number, body, origin)
        select $1, $7::integer + number, body::json, origin
        from unnest($8::text[], $9::text[]) with ordinality as message (body, origin, number)
    ),
    called as (
        insert into stewardry.calls (task, step, position, digest, body, result, result_digest)
        select $1, $2, number - 1, digest, body::json, result::json, result_digest
        from unnest($10::text[], $11::text[], $12::text[], $13::text[])
        with ordinality as call (digest, body, result, result_digest, number)
    )
insert into stewardry.steps (task, number, body) values ($1, $2, $3);

-- name: step
select step.body, head.body as head
from stewardry.steps step join stewardry.prompt_heads head on head.id = step.body -> 'prompt' ->> 'head'
where task = $1 and number = $2;

-- name: messages
select body, origin from stewardry.messages where task = $1 and number between $2 and $3 order by number;
