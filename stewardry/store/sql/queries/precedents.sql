-- name: lock
select pg_advisory_xact_lock(hashtextextended('stewardry ledger ' || $1, 0));

-- name: matching
-- Each write of the agent that may have landed, once. A resend sees only what its first attempt could have seen.
select distinct on (write.task, write.step, position)
    task.id, write.task as key, write.step, write.position, arguments, claimed_at, outcome
from stewardry.writes write join stewardry.tasks task on task.key = write.task
where task.agent = $4 and tool = any($5::text[]) and (write.task, write.step, position) <> ($1, $2, $3)
    and coalesce(outcome, 'unknown') not in ('refused', 'unsent')
    and not (outcome is not distinct from 'reported' and tool = any($6::text[]))
    and arguments::jsonb @> $7::json::jsonb
    and (not $8 or write.task = $1)
    and ($9::text is null or task."user" ->> 'id' = $9)
    and (not $10 or claimed_at >= date_trunc('day', clock_timestamp(), 'UTC'))
    and claimed_at < coalesce((
        select min(claimed_at) from stewardry.writes
        where task = $1 and step = $2 and position = $3 and coalesce(outcome, 'unknown') = 'unknown'
    ), 'infinity')
order by write.task, write.step, position, number desc;

-- name: undone
select undoes, task.id from stewardry.writes write join stewardry.tasks task on task.key = write.task
where undoes = any($1::text[]) and write.task is distinct from $2
    and coalesce(outcome, 'unknown') not in ('refused', 'unsent')
    and not exists (
        select from stewardry.calls call
        where (call.task, call.step, call.position) = (write.task, write.step, write.position)
            and result ->> 'status' <> 'ok'
    );
