-- name: save_content
-- The update locks bytes that are there already, so that nobody deletes them before this transaction refers to them.
-- The first copy for the model stands, since stored prompts have it and a newer library would make another.
-- any tenant: whoever stores these bytes has them already, and no access follows from the row.
insert into stewardry.file_contents as stored (digest, content, for_model, about_copy) values ($1, $2, $3, $4)
on conflict (digest) do update set about_copy = stored.about_copy returning about_copy;

-- name: add_from_tool
insert into stewardry.attachments (task, id, digest, body, from_tool) values ($1, $2, $3, $4, true);

-- name: add_uploads
with upload as (
    update stewardry.uploads set expires_at = uploaded_at + $4 where id = any($2::text[]) returning *
)
insert into stewardry.attachments (task, id, digest, body, from_tool, sender)
select $1, id, digest, body, false, coalesce(requester, $3) from upload order by array_position($2::text[], id)
on conflict do nothing;

-- name: share
insert into stewardry.attachments (task, id, digest, body, from_tool)
select $2, id, digest, body, from_tool from stewardry.attachments where task = $1 and id = any($3::text[])
order by array_position($3::text[], id) on conflict do nothing;

-- name: mark_shown
update stewardry.attachments set shown = true where task = $1 and id = any($2::text[]) and not shown;

-- name: set_goal
update stewardry.tasks set attachments = $2 where key = $1;

-- name: used
select count(*) as count, coalesce(sum((body ->> 'size')::bigint), 0)::bigint as size
from stewardry.attachments where task = $1 and from_tool = $2;

-- name: some
select body from stewardry.attachments where task = $1 and id = any($2::text[]) order by array_position($2::text[], id);

-- name: all
select body from stewardry.attachments
where task = $1 and ($2::text is null or (sender = $2 and not from_tool)) and ($3::text is null or id = $3)
order by added_at;

-- name: for_model
select id, coalesce(for_model, content) as content from stewardry.attachments join stewardry.file_contents using (digest)
where task = $1 and id = any($2::text[]) and body ->> 'model_media_type' is not null;

-- name: content
select content from stewardry.attachments join stewardry.file_contents using (digest) where task = $1 and id = $2;

-- name: on_card
-- Of the row named `task`: the latest few, and people's before tools'.
to_json(array(
    select body::jsonb || jsonb_build_object('unseen', not shown and task.step > 0) from (
        select * from stewardry.attachments where attachments.task = task.key order by from_tool, added_at desc limit 20
    ) latest order by from_tool, added_at
))

-- name: latest
select -- include: attachments.on_card
from stewardry.tasks task where key = $1;

-- name: distrusted
-- Whether the task has a person's file, and a policy over it, pinned or deployed, says that those are untrusted.
select step from stewardry.tasks task
where key = $1 and exists (select from stewardry.attachments where attachments.task = $1 and not from_tool) and exists (
    select from stewardry.agent_versions
    where definition -> 'policy' -> 'attachments' ->> 'untrusted' = 'true' and id = any(
        array(select ancestor ->> 'version' from json_array_elements(task.lineage) ancestor) || task.version
        || array(select version from stewardry.agents where name = task.agent or name = any(task.above_agents))
    )
);

-- name: upload_key
select key from stewardry.upload_key;

-- name: lock_quota
select pg_advisory_xact_lock(hashtextextended(concat('stewardry uploads ', $1::text, ' ' || $own_tenant), 0));

-- name: uploaded_by
select count(*) as count,
    coalesce(sum(octet_length(content) + coalesce(octet_length(for_model), 0)), 0)::bigint as size
from stewardry.uploads join stewardry.file_contents using (digest)
where requester = $1 and tenant is not distinct from $own_tenant and id is distinct from $2 and expires_at > now();

-- name: uploaded_in_tenant
-- By the tenant's requesters if $1 is one, and otherwise by its staff.
select count(*) as count,
    coalesce(sum(octet_length(content) + coalesce(octet_length(for_model), 0)), 0)::bigint as size
from stewardry.uploads join stewardry.file_contents using (digest)
where tenant = $own_tenant and (requester is null) = ($1::text is null) and id is distinct from $2 and expires_at > now();

-- name: upload
insert into stewardry.uploads as upload (id, digest, body, requester, expires_at, tenant)
values ($1, $2, $3, $4, clock_timestamp() + $5, $own_tenant)
on conflict (id) do update
set body = $3, uploaded_at = excluded.uploaded_at, expires_at = greatest(upload.expires_at, excluded.expires_at);

-- name: uploads
-- Those that may go to a task of the tenant $2: its own, and those of the platform's staff if it is they who ask.
select id, body, requester from stewardry.uploads
where id = any($1::text[]) and expires_at > now() and stewardry.in_tenant(tenant, $own_tenant)
    and (tenant is not distinct from $2 or tenant is null and requester is null);

-- name: tenant
select tenant from stewardry.tasks where key = $1;

-- name: keep_uploads
update stewardry.uploads set expires_at = greatest(expires_at, now() + $2)
where id = any($1::text[]) and stewardry.in_tenant(tenant, $own_tenant);

-- name: drop_expired
delete from stewardry.uploads
where id = any(array(select id from stewardry.uploads where expires_at < now() limit 1000 for update skip locked));

-- name: drop_uploads_of
delete from stewardry.uploads where id in (select id from stewardry.attachments where task = any($1::uuid[]));
