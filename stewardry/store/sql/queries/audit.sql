-- name: seal
-- any tenant: it changes no entry, and the count goes no further than the store.
select stewardry.seal_audit_log($1);

-- name: unsealed
select id from stewardry.audit_unsealed where $1::bigint[] is null or id = any($1) order by id limit $2;

-- name: add
select stewardry.audit($1, $own_tenant, stewardry.audit_actor($2), '{}', $3);

-- name: note_senders
insert into stewardry.audit_senders (task, id, signal, item, "by", actor)
select task.key, request.id, $4, request.item, $5, stewardry.audit_actor($5)
from unnest($1::text[], $2::text[], $3::text[]) request (task, id, item), lateral (
    select key from stewardry.tasks
    where id = request.task and origin is null and stewardry.in_tenant(tenant, $own_tenant) order by created_at desc limit 1
) task
on conflict (task, id) do update set "by" = excluded."by", actor = excluded.actor, used_at = null;

-- name: add_cancel
select stewardry.audit_task(task, null, 'cancelled', stewardry.audit_actor($2), '{}', '{}', '{}', null) from (
    select task from stewardry.tasks task
    where id = $1 and origin is null and stewardry.in_tenant(tenant, $own_tenant) order by created_at desc limit 1
) latest;

-- name: place
-- An entry's number in the log that the session reads: the whole, or its tenant's.
case when $own_tenant is null then log.number else log.tenant_number end

-- name: after
select -- include: audit.place
as number, log.entry::text, log.who::text, log.detail::text,
    case when $own_tenant is null then log.hash else log.tenant_hash end as hash, tenant_number, tenant_hash,
    to_char(at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') as at, action, tenant, task::text, owner
from stewardry.audit_log log
where stewardry.in_tenant(tenant, $own_tenant) and -- include: audit.place
    > $1::bigint
order by 1 limit $2;

-- name: links
select number, entry::text, hash, coalesce(tenant_number, 0), coalesce(tenant_hash, '')
from stewardry.audit_log where number > $1::bigint order by number limit $2;

-- name: head
select -- include: audit.place
as number, hash from stewardry.audit_log log where stewardry.in_tenant(tenant, $own_tenant) order by 1 desc limit 1;

-- name: list
select -- include: audit.place
as number, entry, who, detail from stewardry.audit_log log
where stewardry.in_tenant(tenant, $own_tenant) and ($before::bigint is null or -- include: audit.place
    < $before)
    and ($action::text is null or action = $action) and action <> all($without::text[])
    and ($agent::text is null or entry ->> 'agent' = $agent)
    and ($task::text is null or task = any(array(
        select key from stewardry.tasks where id = stewardry.task_id($own_tenant, $task)
    )))
    and ($by::text is null or who is not null and lower($by) in (lower(who ->> 'name'), lower(who -> 'token_made_by' ->> 'name')))
    and ($since::timestamptz is null or at >= $since) and ($until::timestamptz is null or at < $until)
order by 1 desc limit $limit;

-- name: first_after
select at from stewardry.audit_log log
where stewardry.in_tenant(tenant, $own_tenant) and -- include: audit.place
    > $1::bigint
order by -- include: audit.place
limit 1;

-- name: last_checkpoint
-- With `$1`, the last that is signed.
select * from stewardry.audit_checkpoints
where coalesce(tenant, '') = coalesce($own_tenant, '') and (not $1 or key is not null) order by id desc limit 1;

-- name: last_checkpoint_by
select checkpoint.* from stewardry.audit_checkpoints checkpoint
join stewardry.audit_log log on log.number = checkpoint.number and encode(log.hash, 'hex') = checkpoint.hash
where coalesce(checkpoint.tenant, '') = '' and key is not distinct from $1 order by id desc limit 1;

-- name: tenants_between
select distinct tenant from stewardry.audit_log where tenant is not null and number > $1 and number <= $2;

-- name: tenant_heads
-- Where each tenant's chain stood at the whole log's entry `$1`. It takes two steps in the index for each tenant.
with recursive known (tenant) as (
    select min(tenant) from stewardry.audit_log
    union all
    select (select min(tenant) from stewardry.audit_log where tenant > known.tenant) from known where tenant is not null
)
select known.tenant, coalesce(tenant_number, 0), coalesce(tenant_hash, '') from known, lateral (
    select tenant_number, tenant_hash from stewardry.audit_log
    where tenant = known.tenant and number + 0 <= $1::bigint order by tenant_number desc limit 1
) head;

-- name: save_checkpoints
insert into stewardry.audit_checkpoints (tenant, number, hash, at, key, signature)
select tenant, number, hash, at, key, signature from json_populate_recordset(null::stewardry.audit_checkpoints, $1);

-- name: checkpoints
-- Each with whether the log has its hash in its place.
select checkpoint.*, case
    when checkpoint.tenant is null then exists (
        select from stewardry.audit_log log where log.number = checkpoint.number and encode(log.hash, 'hex') = checkpoint.hash
    )
    else exists (
        select from stewardry.audit_log log where (log.tenant, log.tenant_number) = (checkpoint.tenant, checkpoint.number)
            and encode(log.tenant_hash, 'hex') = checkpoint.hash
    )
end as fits
from stewardry.audit_checkpoints checkpoint where id > $1::bigint order by id limit $2;

-- name: erased_after
select exists (
    select from stewardry.audit_log log
    where stewardry.in_tenant(tenant, $own_tenant) and action in ('task_deleted', 'details_erased') and -- include: audit.place
        > $1::bigint
);

-- name: note_verification
insert into stewardry.audit_verification (at, problems) values (now(), $1)
on conflict (one_row) do update set at = excluded.at, problems = excluded.problems;

-- name: last_verification
-- It is of the whole log, so no tenant is told.
select at, problems from stewardry.audit_verification where $own_tenant is null;
