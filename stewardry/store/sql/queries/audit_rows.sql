-- name: differences
-- The rows that are not as their entries say, of the tasks `$1`, or of all. The digests are those of the migration's
-- triggers. They are spelt out again, since whoever can change a row can also replace a function.
with logged as (
    select number, number::numeric as turn, task, action, entry, detail from stewardry.audit_log
    where task is not null and ($1::uuid[] is null or task = any($1))
    union all
    select null, id::numeric + 2e19, task, action, entry, detail from stewardry.audit_unsealed
    where task is not null and ($1::uuid[] is null or task = any($1))
), covered as (
    -- Whatever its id, an entry that is not sealed comes after all that are.
    -- The first entry about a row stands, but an outcome that is still open gives way to the next.
    select distinct on (task, place) task, place, digest, number, action
    from logged, json_each_text(case json_typeof(detail -> 'rows') when 'object' then detail -> 'rows' end) row (place, digest),
        lateral (select place like 'outcome %' and entry ->> 'outcome' in ('unknown', 'accepted') as open) state
    order by task, place, open, case when open then -turn else turn end
), present (task, place, content, needs_entry) as (
    select w.task, part.place || concat_ws('.', w.step, w.position, w.number), part.content, true
    from stewardry.writes w join stewardry.tasks task on task.key = w.task, lateral (
        select 'write ', (
            w.claim, w.tool, w.arguments::text, w.with_defaults::text, w.digest, w.basis, w.approvers, w.undoes, w.agents,
            w.user_digest, w.backend, (extract(epoch from w.claimed_at) * 1000000)::bigint,
            task.id, task.agent, task.tenant, task."user"::text
        )::text
        union all
        select 'outcome ', (w.outcome, w.settlement::text, (extract(epoch from w.settled_at) * 1000000)::bigint)::text
        where w.outcome is not null or w.settlement is not null or w.settled_at is not null
    ) part (place, content)
    where $1::uuid[] is null or w.task = any($1)
    union all
    select task, 'decision ' || id, (decision::text, body ->> 'kind', body ->> 'tool', body ->> 'arguments')::text, (
        decision ->> 'outcome' in ('answered', 'resumed', 'completed', 'expired', 'withdrawn')
        and (body ->> 'kind' in ('question', 'sleep', 'subtask', 'outage') or body ->> 'hold' is not null)
        or body ->> 'kind' = 'consent' and decision ->> 'outcome' in ('given', 'declined', 'answered', 'expired')
    ) is not true
    from stewardry.items where decision is not null and ($1::uuid[] is null or task = any($1))
    union all
    select task, 'grant ' || id, (tool, (extract(epoch from until) * 1000000)::bigint)::text, true
    from stewardry.grants where $1::uuid[] is null or task = any($1)
    union all
    select task, 'event ' || seq, (type, (extract(epoch from at) * 1000000)::bigint, body::text)::text, case type
        when 'decided' then body -> 'decision' ->> 'outcome' in ('approved', 'edited', 'rejected', 'landed', 'not_landed')
        when 'voted' then not exists (
            select from stewardry.events twin
            where twin.task = event.task and twin.seq < event.seq and twin.type = 'voted'
                and (twin.body ->> 'id', twin.body -> 'vote' ->> 'by') = (event.body ->> 'id', event.body -> 'vote' ->> 'by')
        )
        else type in ('write_claimed', 'granted')
    end
    from stewardry.events event
    where type in ('write_claimed', 'write_settled', 'decided', 'granted', 'voted', 'requested')
        and ($1::uuid[] is null or task = any($1))
), compared as materialized (
    select task, place, number, action, digest, needs_entry, encode(sha256(convert_to(content, 'UTF8')), 'hex') as found
    from covered full join present using (task, place)
    where digest is distinct from encode(sha256(convert_to(content, 'UTF8')), 'hex') and (digest is not null or needs_entry)
), different as (
    select compared.*, task.id as task_id, task.tenant from compared left join stewardry.tasks task on task.key = compared.task
    where case
        when digest is null then task.origin is null or place not like 'event %'
        -- Pruning takes a task's events, approvals and handovers.
        when found is null and (place like 'event %' or place like 'decision %' and action not in ('resolved', 'called_back')) then
            not exists (select from stewardry.audit_log log where log.task = compared.task and log.action || '' = 'task_pruned')
        else true
    end
)
select task, task_id, place, number, action, found,
    case when digest is null then 'inserted' when found is null then 'removed' else 'changed' end as how,
    count(*) over () as count, sum(hashtextextended((task, place, found)::text, 0)) over () as checksum
from different order by number, task, place collate "C" limit $2;

-- name: damaged_parts
-- The entries that are about to lose a part which is not the one that they hold the digest of.
select number, task from stewardry.audit_log
where number = any($1::bigint[]) and stewardry.in_tenant(tenant, $own_tenant) and (
    detail is not null and owner is distinct from detail ->> 'user'
    or who is not null and encode(sha256(convert_to(who::text, 'UTF8')), 'hex') is distinct from entry ->> 'who'
    or (detail is not null or task = any($2::uuid[]))
        and encode(sha256(convert_to(detail::text, 'UTF8')), 'hex') is distinct from entry ->> 'detail'
)
order by number;

-- name: lock
-- any tenant: it is the sealers' lock, and reads nothing.
select pg_advisory_xact_lock(hashtextextended('stewardry audit', 0));

-- name: not_yet_deleted
select given.key from unnest($1::uuid[]) given (key)
where exists (select from stewardry.tasks where key = given.key and stewardry.in_tenant(tenant, $own_tenant))
    or not exists (select from stewardry.audit_log where task = given.key and action || '' = 'task_deleted');

-- name: of_tasks
select number from stewardry.audit_log where task = any($1::uuid[]) and stewardry.in_tenant(tenant, $own_tenant);

-- name: of_user
-- What is left of a user once their tasks are gone: their tokens and credentials, and tasks that went without a word.
select number, case when detail is not null then task end as unaccounted from stewardry.audit_log log
where (owner = $1 and tenant is not distinct from $own_tenant or $1 is null and tenant = $own_tenant and action <> 'erased')
    and not exists (select from stewardry.tasks where key = log.task);

-- name: note_tampering
select stewardry.audit(
    'tampering_found', coalesce(
        (select tenant from stewardry.audit_log where task = found.task limit 1),
        (select tenant from stewardry.tasks where key = found.task), $own_tenant
    ), null, jsonb_build_object('problem', problem), null, _task => task
) from unnest($1::uuid[], $2::text[]) found (task, problem);

-- name: note_pruned
with senders as (delete from stewardry.audit_senders where task = any($1::uuid[]))
select stewardry.audit('task_pruned', tenant, stewardry.audit_actor(), jsonb_build_object('agent', agent), null, _task => key)
from stewardry.tasks where key = any($1::uuid[]) and stewardry.in_tenant(tenant, $own_tenant);

-- name: erase
-- Take the detail from the entries `$1`, and the name too where it is the user's own, or with `$4` of the tenant's staff.
-- Say so for each of the tasks `$3`, and once for the rest.
with target as (
    select number, case when log.task = any($3::uuid[]) then log.task end as task, log.tenant, entry,
        detail is not null as had_detail, who is not null and (
        $4 and who ->> 'tenant' = log.tenant or (who -> 'roles')::jsonb ? 'requester' or stewardry.folded(to_jsonb(who ->> 'name')) in (
            select stewardry.folded(to_jsonb(value)) from jsonb_each_text(
                coalesce(nullif(task."user"::jsonb, 'null'), jsonb_build_object('id', owner))
            )
        )
    ) is true as own
    from stewardry.audit_log log left join stewardry.tasks task on task.key = log.task
    where number = any($1::bigint[]) and stewardry.in_tenant(log.tenant, $own_tenant)
), erased as (
    update stewardry.audit_log log set detail = null, owner = null, who = case when not own then who end
    from target where log.number = target.number and (had_detail or own)
)
select stewardry.audit(
    case when task is null then 'details_erased' else 'task_deleted' end, tenant, stewardry.audit_actor(),
    jsonb_build_object('outcome', $2::text, 'erases', to_jsonb(nullif(array_remove(
        array_agg(case when own then entry ->> 'who' end)
            || array_agg(case when task is null and had_detail then entry ->> 'detail' end), null
    ), '{}'))), null, _task => task
) from target where had_detail or own or task is not null group by tenant, task;
