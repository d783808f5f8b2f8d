-- name: totals
-- Part of any statement that stores events. Its first 13 arguments are those that `events.append_by` gives.
last_seq = last_seq + cardinality($2::text[]),
input_tokens = input_tokens + $4,
output_tokens = output_tokens + $5,
cost = cost + $6::float8::numeric,
active_ms = active_ms + $7,
(tool_calls, tool_failures, misuses, retries, trips, takeovers) = (
    tool_calls + $8, tool_failures + $9, misuses + $10, retries + $11, trips + $12, takeovers + $13
),
updated_at = clock_timestamp()

-- name: rows
-- The end of such a statement. `task` is the updated row, which stays locked until the commit, so that events become
-- visible in the order of their numbers.
stored as (
    insert into stewardry.events (task, seq, type, version, body)
    select $1, task.last_seq - cardinality($2::text[]) + event.number, event.type, task.version, event.body::json
    from task, unnest($2::text[], $3::text[]) with ordinality as event (type, body, number)
)
select id, agent, version, above, created_at from task;

-- name: append
with task as (
    update stewardry.tasks set
    -- include: events.totals
    where key = $1 returning *
),
-- include: events.rows

-- name: after
select seq, at, version, body from stewardry.events where task = $1 and seq > $2 order by seq limit $3;
