-- name: note_users
insert into stewardry.task_digests as known (id, agent, wrote, users)
select sha256(convert_to(id, 'UTF8')), (select name from stewardry.agents where name = min(agent)), false,
    array_remove(array_agg(distinct sha256(convert_to("user" ->> 'id', 'UTF8'))), null)
from stewardry.tasks where key = any($1::uuid[]) and origin is null group by id
on conflict (id) do update set users = case when known.users is not null then known.users || excluded.users end;

-- name: forget_user
update stewardry.task_digests set users = array_remove(users, sha256(convert_to($1, 'UTF8')))
where sha256(convert_to($1, 'UTF8')) = any(users);

-- name: queues
select name from stewardry.watched_queues;

-- name: suspects
-- Of some workflows' ids, those that a deleted task of a user may have had.
select run.id, coalesce(sha256(convert_to($2, 'UTF8')) = all(users), false) as certain
from unnest($1::text[]) run (id) left join stewardry.task_digests deleted on deleted.id = sha256(convert_to(run.id, 'UTF8'))
where case
    when deleted.id is null then not exists (select from stewardry.tasks where tasks.id = run.id)
    else users is null or sha256(convert_to($2, 'UTF8')) = any(users)
end;
