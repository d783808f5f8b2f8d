-- name: unread
-- With the trigger events that the task has yet to collect. A task that they will start has only its id.
select count(*) as count, coalesce(sum(size), 0) as size from (
    select octet_length(text) as size from stewardry.inputs where task = $1 and step is null
    union all
    select octet_length(body ->> 'text') from stewardry.arrivals where address = $2 and task is null
) waiting;

-- name: task
select id, "user" from stewardry.tasks where key = $1;

-- name: add
insert into stewardry.inputs (task, id, text, attachments) values ($1, $2, $3, $4);

-- name: same
-- A condition: the row has the text $3 and the attachments $4.
text = $3 and array(select each ->> 'id' from json_array_elements(attachments) each) = $4::text[]

-- name: is_same
select -- include: inputs.same
from stewardry.inputs where task = $1 and id = $2;

-- name: is_same_in_family
select bool_or(-- include: inputs.same
) from stewardry.inputs
where id = $2 and task = any(array(select key from stewardry.tasks where key = $1 or above @> array[$1::uuid]));

-- name: read_ids
select id from stewardry.inputs where task = $1 and step is not null;

-- name: text
select text from stewardry.inputs where task = $1 and id = $2;

-- name: of_step
select text from stewardry.inputs where task = $1 and step = $2 order by number;
