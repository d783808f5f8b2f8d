-- name: save
insert into stewardry.consents (id, tenant, "user", requester, service, asked, scopes, account, key_id, encrypted)
select $1, $2, $3, $4, $5, $6, $7, $8, $9, $10 where stewardry.in_tenant($2, $own_tenant)
on conflict (id) do update set asked = $6, scopes = $7, account = $8, key_id = $9, encrypted = $10, version = 0,
    given_at = now(), issued_at = now(), lease = null, leased_at = null;

-- name: find
select *, now() - issued_at as age, now() - leased_at as leased_for from stewardry.consents
where id = $1 and stewardry.in_tenant(tenant, $own_tenant);

-- name: list
select id, tenant, "user", service, scopes, given_at from stewardry.consents
where stewardry.in_tenant(tenant, $own_tenant) and ($1::text is null or "user" = $1)
order by tenant nulls first, "user", service, given_at;

-- name: of_user
-- A name is one person's, so it means nobody in another tenant.
select id, tenant, "user", service, scopes, given_at from stewardry.consents
where tenant is not distinct from $own_tenant and "user" = $1 and requester = any($2::boolean[]) order by service, given_at;

-- name: delete
delete from stewardry.consents where id = $1 and stewardry.in_tenant(tenant, $own_tenant)
returning *, now() - issued_at as age, now() - leased_at as leased_for;

-- name: lease
update stewardry.consents set lease = $4, leased_at = now()
where id = $1 and account = $2 and version = $3 and (lease is null or lease = $4 or leased_at < now() - $5::interval)
returning true;

-- name: release
update stewardry.consents set lease = null, leased_at = null where id = $1 and lease = $2;

-- name: renew
-- It needs no lease: tokens that come late are still the only ones that follow from this version.
update stewardry.consents
set version = version + 1, scopes = $4, key_id = $5, encrypted = $6, issued_at = now(), lease = null, leased_at = null
where id = $1 and account = $2 and version = $3;

-- name: drop
-- The setting tells the audit log that nobody has revoked it here.
delete from stewardry.consents
where id = $1 and account = $2 and version = $3 and set_config('stewardry_audit.lapsed', 'on', true) = 'on' returning true;
