-- name: may_have_landed
-- A condition on a row of the ledger named `write`.
coalesce(write.outcome, 'unknown') not in ('refused', 'unsent', 'not_landed')

-- name: total
-- Each write of the agent, or of a sub-agent below it, that may have landed counts once.
with wanted as (
    select key, value from jsonb_each(stewardry.key_digests($8::json::jsonb))
), counted as (
    (
        select distinct on (write.task, write.step, position)
            task.id, write.task as key, write.step, position, null as digested, arguments, claimed_at,
            stewardry.amount(coalesce(with_defaults, arguments)::jsonb, $12) as amount
        from stewardry.writes write join stewardry.tasks task on task.key = write.task
        where (task.agent = $4 or $4 = any(task.above_agents)) and tool = any($5::text[])
            and (write.task, write.step, position) <> ($1, $2, $3)
            and -- include: earlier_writes.may_have_landed
            and not (outcome is not distinct from 'reported' and tool = any($6::text[]))
            and keys @> stewardry.key_digests($7::json::jsonb)
            and not exists (select from wanted where keys -> wanted.key <> wanted.value)
            and ($9::uuid is null or write.task = $9 or $9 = any(task.above))
            and ($10::text is null or task."user" ->> 'id' = $10)
            and ($11::timestamptz is null or claimed_at >= date_trunc('day', $11, 'UTC'))
            and claimed_at < coalesce((
                select min(claimed_at) from stewardry.writes
                where $13 and task = $1 and step = $2 and position = $3 and coalesce(outcome, 'unknown') = 'unknown'
            ), 'infinity')
        order by write.task, write.step, position, number desc
    )
    union all
    select null, null, null, null, id, null, claimed_at, coalesce((amounts ->> $12)::numeric, 0)
    from stewardry.write_digests
    where (agent = $4 or $4 = any(above_agents)) and tool = any($5::text[]) and $9::uuid is null
        and keys @> stewardry.key_digests($7::json::jsonb)
        and not exists (select from wanted where coalesce(keys -> wanted.key, 'false') not in ('null', wanted.value))
        and ($10::text is null or "user" = stewardry.key_digest(to_jsonb($10)))
        and ($11::timestamptz is null or claimed_at >= date_trunc('day', $11, 'UTC'))
        and not ($13 and exists (
            select from stewardry.writes own
            where own.task = $1 and own.step = $2 and own.position = $3 and own.claimed_at < write_digests.claimed_at
        ))
)
select (select count(*) from counted) as count, (select coalesce(sum(amount), 0)::text from counted) as total,
    (select to_json(counted.*) from counted order by claimed_at desc limit 1) as last;

-- name: same_write
-- The latest other write with one of some digests in a task or below it, or the latest compensation of the same write.
select task.id, write.task as key, write.step, position, arguments, claimed_at, case
    when call.result ->> 'status' = 'ok' then 'landed' else coalesce(outcome, 'unknown')
end as outcome
from stewardry.writes write join stewardry.calls call using (task, step, position)
    join stewardry.tasks task on task.key = write.task
where (write.task, write.step, position) <> ($1, $2, $3) and coalesce(outcome, 'unknown') = any($7::text[]) and (
    undoes = $6 or (
        write.digest = any($5::text[])
        and write.task = any(array(select key from stewardry.tasks where key = $4 or above @> array[$4::uuid]))
    )
)
order by claimed_at desc limit 1;

-- name: digest
select (
    select coalesce(json_object_agg(name, stewardry.key_digests($1::json::jsonb) -> name), '{}') from unnest($2::text[]) name
) as keys, (
    select coalesce(json_object_agg(path, stewardry.amount($1::json::jsonb, path)::text), '{}') from unnest($3::text[]) path
) as amounts, stewardry.key_digest(to_jsonb($4::text)) as "user";

-- name: keep_digest
insert into stewardry.write_digests (id, agent, above_agents, tool, keys, amounts, "user", claimed_at)
select $2, agent, above_agents || $8::text[], $3, $4::json::jsonb, $5::json::jsonb, $6, $7 from stewardry.tasks
where key = $1 and agent in (select name from stewardry.agents)
on conflict do nothing;

-- name: to_digest
-- The writes of some tasks that may have landed, each with the versions whose policy may count it.
select distinct on (write.task, write.step, position)
    write.task, write.step, position, tool, coalesce(with_defaults, arguments) as arguments, claimed_at, outcome,
    task."user" ->> 'id' as "user", array_remove(
        array(select version from stewardry.agents where name = any(task.above_agents || task.agent))
        || array(select level ->> 'version' from json_array_elements(task.lineage) level) || task.version, null
    ) as versions
from stewardry.writes write join stewardry.tasks task on task.key = write.task
where write.task = any($1::uuid[]) and -- include: earlier_writes.may_have_landed
order by write.task, write.step, position, number desc;

-- name: undone
select undoes, task.id from stewardry.writes write join stewardry.tasks task on task.key = write.task
where undoes = any($1::text[]) and write.task is distinct from $2
    and coalesce(outcome, 'unknown') not in ('refused', 'unsent', 'not_landed')
    and not exists (
        select from stewardry.calls call
        where (call.task, call.step, call.position) = (write.task, write.step, write.position)
            and result ->> 'status' <> 'ok'
    )
union all
select body ->> 'undoes', task.id from stewardry.lost_writes lost join stewardry.tasks task on task.key = lost.task
where body ->> 'undoes' = any($1::text[]);
