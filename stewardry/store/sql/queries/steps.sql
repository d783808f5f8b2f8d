-- name: latest
-- One statement, so that all of it is from one moment.
select
    to_json(task.*) as task,
    last.body as last,
    (
        select coalesce(json_agg(json_build_array(body, -- include: calls.result_unless_large
        ) order by position), '[]')
        from stewardry.calls where calls.task = task.key and step = task.step
    ) as calls,
    (
        select coalesce(json_agg(json_build_array(body, -- include: calls.result_unless_large
        ) order by position), '[]')
        from json_array_elements(last.body -> 'parked') place join stewardry.calls
            on (calls.task, step, position) = (task.key, (place ->> 0)::integer, (place ->> 1)::integer)
    ) as parked,
    (
        select coalesce(json_object_agg(id, decision), '{}') from stewardry.items
        where items.task = task.key and step in (task.step, (last.body -> 'parked' -> 0 ->> 0)::integer)
            and decision is not null
    ) as decisions,
    (
        select coalesce(json_object_agg(id, text order by number), '{}')
        from stewardry.inputs where inputs.task = task.key and step is null
    ) as unread,
    (
        select coalesce(json_object_agg(id, attachments), '{}')
        from stewardry.inputs where inputs.task = task.key and step is null and attachments is not null
    ) as attached,
    (
        -- What the latest prompt had, and the reply that followed it, unless the reader holds that.
        select coalesce(json_agg(message.* order by number), '[]')
        from json_array_elements(ranges) with ordinality as run (ends, place)
        cross join lateral (
            select number, body, origin, short, passing from stewardry.messages
            where messages.task = task.key and number >= (ends ->> 0)::integer
                and number <= (ends ->> 1)::integer + (place = json_array_length(ranges))::integer
            offset 0
        ) message
        where task.step is distinct from $held_step::integer
    ) as transcript,
    (select text from stewardry.texts where texts.task = task.key and id = last.body -> 'prompt' ->> 'lead') as lead,
    (
        -- The call of the latest step that has most often given the same result within the step's allowance.
        select json_build_array(latest.body ->> 'tool', count) from stewardry.calls latest cross join lateral (
            select count(*) from stewardry.calls
            where calls.task = task.key and digest = latest.digest and result_digest = latest.result_digest
                and step > (last.body -> 'allowance' ->> 'repeats_after')::integer
        ) same
        where latest.task = task.key and latest.step = task.step order by count desc limit 1
    ) as repeats,
    stored.working,
    (
        select coalesce(json_agg(json_build_array(seq, body) order by seq), '[]') from stewardry.events
        where events.task = task.key and seq > coalesce((stored.working ->> 'seq')::integer, 0) and type = any($followed::text[])
    ) as happened,
    stored.last_seq,
    exists (
        select from stewardry.events
        where events.task = task.key and seq > $since::integer and type in ('requested', 'asked')
    ) as interrupted,
    task.step >= $known_step and -- include: events.whole
    as whole
from stewardry.task_rows task
join stewardry.tasks stored using (key)
left join stewardry.steps last on last.task = task.key and last.number = task.step
cross join lateral (select last.body -> 'prompt' -> 'ranges' as ranges) prompt
where key = $task;

-- name: working
select working, (
    select coalesce(json_agg(json_build_array(seq, body) order by seq), '[]') from stewardry.events
    where events.task = $1 and seq > coalesce((working ->> 'seq')::integer, 0) and type = any($2::text[])
) as happened
from stewardry.tasks where key = $1;

-- name: allowance
select body -> 'allowance' from stewardry.steps where task = $1 and number = $2;

-- name: file_tokens
select (body ->> 'file_tokens')::integer from stewardry.steps where task = $1 and number = $2;

-- name: save
-- Only the attempt that moves the task on stores anything. Either way, the reply is paid for.
with task as (
    update stewardry.tasks set step = $number::integer, reply = coalesce($reply, reply), working = $working,
    -- include: events.totals
    where key = $task and step = $number::integer - 1 and -- include: events.whole
    returning *
), step as (
    insert into stewardry.steps (task, number, body) select key, $number, $step from task
), head as (
    insert into stewardry.prompt_heads (id, body) select $head_id, $head::json from task where $head::json is not null
    on conflict do nothing
), delivered as (
    update stewardry.inputs set step = $number from task where inputs.task = task.key and inputs.id = any($inputs::text[])
), said as (
    insert into stewardry.messages (task, number, body, origin, short, passing)
    select key, number, body, message.origin, short, passing
    from task, json_to_recordset($messages) as message (number integer, body json, origin text, short text, passing boolean)
), texts as (
    insert into stewardry.texts select key, text.* from task, unnest($text_ids::text[], $texts::text[]) text
    on conflict do nothing
), called as (
    insert into stewardry.calls (task, step, position, digest, body, result, result_digest)
    select key, $number, number - 1, digest, body::json, result::json, result_digest
    from task, unnest($digests::text[], $calls::text[], $results::text[], $result_digests::text[])
    with ordinality as call (digest, body, result, result_digest, number)
), paid as (
    -- Counting makes this wait for the task's row, which is always locked before any reservation.
    update stewardry.reservations set -- include: spending.settled
    where id = $reservation and (select count(*) from task) < 2
),
-- include: events.rows

-- name: step
select step.body, head.body as head,
    (select text from stewardry.texts where task = $1 and id = step.body -> 'prompt' ->> 'lead') as lead,
    (select text from stewardry.texts where task = $1 and id = step.body -> 'prompt' ->> 'tail') as tail,
    (select text from stewardry.texts where task = $1 and id = step.body -> 'prompt' ->> 'instructions') as instructions
from stewardry.steps step join stewardry.prompt_heads head on head.id = step.body -> 'prompt' ->> 'head'
where task = $1 and number = $2;

-- name: messages
select number, body, origin, short from stewardry.messages where task = $1 and number between $2 and $3 order by number;
