-- name: results
-- The latest results before a step: at most `$3`, and as many of those as fit in `$4` bytes. One of a quarter of that is left out.
select step, body ->> 'tool' as tool, body -> 'arguments' as arguments, result ->> 'status' = 'ok' as ok,
    case when json_typeof(result -> 'data') <> 'null' then result -> 'data' else result -> 'message' end as data,
    coalesce(result ->> 'untrusted' = 'true', false) as untrusted
from (
    select *, sum(size) over (order by step desc, position desc) as so_far from (
        select step, position, body, result, octet_length(result::text) as size from stewardry.calls
        where task = $1 and step < $2 and result is not null order by step desc, position desc limit $3
    ) latest where size <= $4::integer / 4
) sized where so_far <= $4 order by step desc, position desc;

-- name: sealed
-- Within the same limits.
select source as name, value as data from (
    select *, sum(octet_length(value::text)) over (order by number desc) as so_far
    from (select * from stewardry.sealed_texts where root = $1 order by number desc limit $2) latest
    where octet_length(value::text) <= $3::integer / 4
) sized where so_far <= $3 order by number desc;

-- name: events
select body from stewardry.arrivals where task = $1 order by number desc limit $2;

-- name: goal
select goal from stewardry.tasks where key = $1;

-- name: messages
select body ->> 'text' as text from stewardry.events where task = $1 and type = 'message' order by seq desc limit $2;

-- name: intents
-- Before a call, in order: what `intend` has accepted, and the calls to one tool that may have used any of that up.
select step, body ->> 'tool' as tool, body -> 'arguments' as arguments,
    case when body ->> 'tool' = $5 then result -> 'data' end as data
from stewardry.calls
where task = $1 and (step, position) < ($2, $3) and body ->> 'tool' in ($4, $5) and case
    when body ->> 'tool' = $5 then result ->> 'status' = 'ok' and body -> 'verdict' -> 'checks' ->> 0 = $5
    else (
        result ->> 'status' = 'not_run' and result ->> 'code' = any($6::text[])
        or result ->> 'fault' = 'model'
    ) is not true
end
order by step, position;
