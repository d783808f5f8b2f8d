-- name: save
insert into stewardry.credentials as known (tenant, "user", name, key_id, encrypted, account, set_by)
select $1, $2, $3, $4, $5, $6, $7 where stewardry.in_tenant($1, $own_tenant)
on conflict (coalesce(tenant, ''), coalesce("user", ''), name) do update
set key_id = $4, encrypted = $5, account = $6, set_by = $7, set_at = now()
returning name, tenant, "user", key_id, set_at, set_by;

-- name: count
select count(*) from stewardry.credentials
where coalesce(tenant, '') = coalesce($1, '') and coalesce("user", '') = coalesce($2, '')
    and stewardry.in_tenant(tenant, $own_tenant);

-- name: usable
-- A user's own and their tenant's. One who has a tenant never gets those of a user of the same id who has none.
select * from stewardry.credentials
where coalesce(tenant, '') = coalesce($1, '') and coalesce("user", '') in ('', coalesce($2, ''))
    and stewardry.in_tenant(tenant, $own_tenant);

-- name: list
select name, tenant, "user", key_id, set_at, set_by from stewardry.credentials
where ($1::text is null or coalesce(tenant, '') = $1) and ($2::text is null or coalesce("user", '') = $2)
    and stewardry.in_tenant(tenant, $own_tenant) and (coalesce(tenant, ''), coalesce("user", ''), name) > ($3, $4, $5)
order by coalesce(tenant, ''), coalesce("user", ''), name limit $6;

-- name: delete
delete from stewardry.credentials
where coalesce(tenant, '') = coalesce($1, '') and coalesce("user", '') = coalesce($2, '') and name = $3
    and stewardry.in_tenant(tenant, $own_tenant) returning true;

-- name: by_key
select key_id, count(*) from stewardry.credentials group by key_id order by key_id;

-- name: under_keys
select * from stewardry.credentials
where key_id = any($1::text[]) and (coalesce(tenant, ''), coalesce("user", ''), name) > ($2, $3, $4)
order by coalesce(tenant, ''), coalesce("user", ''), name limit $5;

-- name: reencrypt
-- A value that was set meanwhile stands.
update stewardry.credentials set key_id = $5, encrypted = $6
where coalesce(tenant, '') = coalesce($1, '') and coalesce("user", '') = coalesce($2, '') and name = $3 and encrypted = $4
returning true;

-- name: note_accounts
insert into stewardry.write_accounts (task, step, position, attempt, name, account)
select key, $2, $3, $4, used.* from stewardry.tasks, unnest($5::text[], $6::text[]) used where key = $1
on conflict do nothing;

-- name: accounts
select distinct name, account from stewardry.write_accounts
where task = $1 and step = $2 and position = $3 and attempt = any($4::int[]) order by name;
