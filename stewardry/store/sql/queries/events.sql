-- name: totals
-- Part of any statement that stores events. `events.append_by` gives its arguments.
last_seq = last_seq + cardinality($types::text[]),
input_tokens = input_tokens + $input_tokens::bigint,
output_tokens = output_tokens + $output_tokens::bigint,
cost = cost + $cost::float8::numeric,
active_ms = active_ms + $latency_ms,
(tool_calls, tool_failures, misuses, retries, trips, takeovers) = (
    tool_calls + $tool_calls, tool_failures + $tool_failures, misuses + $misuses,
    retries + $retries, trips + $trips, takeovers + $takeovers
),
updated_at = clock_timestamp()

-- name: rows
-- The end of such a statement. `task` is the updated row, which stays locked until the commit, so that events become
-- visible in the order of their numbers.
stored as (
    insert into stewardry.events (task, seq, at, type, version, body)
    select task.key, task.last_seq - cardinality($types::text[]) + number, updated_at, type, task.version, body::json
    from task, unnest($types::text[], $events::text[]) with ordinality as event (type, body, number)
)
select id, agent, version, above, created_at, last_seq, updated_at from task;

-- name: append
with task as (
    update stewardry.tasks set
    -- include: events.totals
    where key = $task returning *
),
-- include: events.rows

-- name: after
select seq, at, version, body from stewardry.events where task = $1 and seq > $2 order by seq limit $3;

-- name: whole
-- A condition: the task's journal has every checkpoint that Temporal knows of, and every claim of the known step.
not exists (
    select from unnest($known_seqs::bigint[], $known_times::timestamptz[]) known (seq, at)
    where at is distinct from (select at from stewardry.events where events.task = $task and events.seq = known.seq)
) and (
    cardinality($known_claims::uuid[]) = 0
    or $known_claims <@ array(select claim from stewardry.writes where writes.task = $task and writes.step = $known_step)
)

-- name: page_length
-- Each event is measured only if those before it leave room.
with recursive page (seq, size) as (
    select $2::integer, 0
    union all
    select next.seq, page.size + next.size from page, lateral (
        select seq, octet_length(body::text) as size from stewardry.events
        where task = $1 and seq > page.seq order by seq limit 1
    ) next where page.size < $3
)
select count(*) - 1 from page;
