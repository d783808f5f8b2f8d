-- name: lock
select pg_advisory_xact_lock(hashtextextended('stewardry ledger ' || $1, 0));

-- name: tally
-- Each write of the agent, or of a sub-agent below it, that may have landed counts once.
with counted as (
    select distinct on (write.task, write.step, position)
        task.id, write.task as key, write.step, position, arguments, claimed_at
    from stewardry.writes write join stewardry.tasks task on task.key = write.task
    where (task.agent = $4 or $4 = any(task.above_agents)) and tool = any($5::text[]) and (write.task, write.step, position) <> ($1, $2, $3)
        and coalesce(outcome, 'unknown') not in ('refused', 'unsent', 'not_landed')
        and not (outcome is not distinct from 'reported' and tool = any($6::text[]))
        and arguments::jsonb @> $7::json::jsonb
        and not exists (
            select from jsonb_each($8::json::jsonb) shared
            where coalesce(arguments::jsonb -> shared.key, 'null') not in ('null', shared.value)
        )
        and ($9::uuid is null or write.task = $9 or $9 = any(task.above))
        and ($10::text is null or task."user" ->> 'id' = $10)
        and ($11::timestamptz is null or claimed_at >= date_trunc('day', $11, 'UTC'))
        and claimed_at < coalesce((
            select min(claimed_at) from stewardry.writes
            where $13 and task = $1 and step = $2 and position = $3 and coalesce(outcome, 'unknown') = 'unknown'
        ), 'infinity')
    order by write.task, write.step, position, number desc
)
select (select count(*) from counted) as count, (
    select coalesce(sum(abs((amount #>> '{}')::numeric)), 0)
    from counted, jsonb_path_query(arguments::jsonb, $12::text::jsonpath) amount
    where amount #>> '{}' ~ '^-?[0-9]{1,200}(\.[0-9]{1,200})?([eE][-+]?[0-9]{1,3})?$'
) as total, (select to_json(counted.*) from counted order by claimed_at desc limit 1) as last;

-- name: undone
select undoes, task.id from stewardry.writes write join stewardry.tasks task on task.key = write.task
where undoes = any($1::text[]) and write.task is distinct from $2
    and coalesce(outcome, 'unknown') not in ('refused', 'unsent', 'not_landed')
    and not exists (
        select from stewardry.calls call
        where (call.task, call.step, call.position) = (write.task, write.step, write.position)
            and result ->> 'status' <> 'ok'
    );
