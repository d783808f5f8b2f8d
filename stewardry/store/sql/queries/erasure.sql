-- name: note_users
insert into stewardry.task_digests as known (id, agent, wrote, users, tenant)
select sha256(convert_to(id, 'UTF8')), (select name from stewardry.agents where name = min(agent)), false,
    array_remove(array_agg(distinct stewardry.user_digest(tenant, "user" ->> 'id')), null), min(tenant)
from stewardry.tasks where key = any($1::uuid[]) and origin is null group by id
on conflict (id) do update
set tenant = coalesce(excluded.tenant, known.tenant), users = case when known.users is not null then known.users || excluded.users end;

-- name: forget_user
update stewardry.task_digests set users = array_remove(users, stewardry.user_digest($own_tenant, $1))
where stewardry.user_digest($own_tenant, $1) = any(users);

-- name: queues
-- any tenant: all share them.
select name from stewardry.watched_queues;

-- name: suspects
-- Of some workflows' ids, those that a deleted task of a user may have had; or, with null, any deleted task.
select run.id, coalesce(stewardry.user_digest($own_tenant, $2) = all(users), false) as certain
from unnest($1::text[]) run (id) left join stewardry.task_digests deleted on deleted.id = sha256(convert_to(run.id, 'UTF8'))
where case
    when deleted.id is null then not exists (select from stewardry.tasks where tasks.id = run.id)
    else users is null or $2 is null or stewardry.user_digest($own_tenant, $2) = any(users)
end;
