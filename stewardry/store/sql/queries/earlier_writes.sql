-- name: may_have_landed
-- A condition on a row of the ledger named `write`.
coalesce(write.outcome, 'unknown') not in ('refused', 'unsent', 'not_landed')

-- name: total
-- Each write of the agent, or of a sub-agent below it, that may have landed counts once.
-- Those that leave out the same arguments are added up together, so that their subtotal serves whatever the call gives.
-- A window is added up day by day, from the times in `$11`. One that starts within its day is never asked for again.
with wanted as materialized (
    select stewardry.key_digests($8::json::jsonb) as keys, array(select json_object_keys($8::json)) as names
), parts as materialized (
    select part.count, part.total, part.last,
        case when start is null or start = date_trunc('day', start, 'UTC') then stewardry.keep_subtotal(part.subtotal) end
    from wanted, unnest($11::timestamptz[]) days (start), (select distinct unnest($5::text[])) tools (tool), lateral (
        select '{}'::text[] as missing, '{null}'::bigint[] as shapes
        union all
        select missing, array_agg(shape)
        from stewardry.shapes_lacking(tool, names, array(select json_object_keys($7::json))) group by missing
    ) lacking, stewardry.part_of_total(
        $1, $2, $3, $13, $4, tool, tool = any($6::text[]), keys - missing, missing, shapes,
        $9, $10, start, $12
    ) part
)
select sum(count)::bigint as count, sum(total)::text as total, (
    select to_json(last.*) from (
        select (select id from stewardry.tasks where key = latest.task), task as key, step, position, digested, claimed_at, (
            select arguments from stewardry.writes
            where (task, step, position, number) = (latest.task, latest.step, latest.position, latest.number)
        )
        from parts, jsonb_to_record(parts.last) latest (
            task uuid, step integer, position integer, number integer, digested text, claimed_at timestamptz
        )
        where parts.last is not null order by claimed_at desc limit 1
    ) last
) as last
from parts;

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
-- any tenant: it reads no table.
select (
    select coalesce(json_object_agg(name, stewardry.key_digests($1::json::jsonb) -> name), '{}') from unnest($2::text[]) name
) as keys, (
    select coalesce(json_object_agg(path, stewardry.amount($1::json::jsonb, path)::text), '{}') from unnest($3::text[]) path
) as amounts, stewardry.key_digest(to_jsonb($4::text)) as "user";

-- name: keep_digest
insert into stewardry.write_digests (id, agent, above_agents, tool, keys, amounts, "user", claimed_at, tenant)
select $2, agent, above_agents || $8::text[], $3, $4::json::jsonb, $5::json::jsonb, $6, $7, tenant from stewardry.tasks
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
where undoes = any($1::text[]) and write.task is distinct from $2 and stewardry.in_tenant(task.tenant, $own_tenant)
    and coalesce(outcome, 'unknown') not in ('refused', 'unsent', 'not_landed')
    and not exists (
        select from stewardry.calls call
        where (call.task, call.step, call.position) = (write.task, write.step, write.position)
            and result ->> 'status' <> 'ok'
    )
union all
select body ->> 'undoes', task.id from stewardry.lost_writes lost join stewardry.tasks task on task.key = lost.task
where body ->> 'undoes' = any($1::text[]) and stewardry.in_tenant(task.tenant, $own_tenant);
