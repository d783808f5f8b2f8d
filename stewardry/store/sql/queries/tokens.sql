-- name: create
-- A tenant's hash is marked, so that a cockpit of a release without tenants does not take the token for the platform's.
with swept as (
    delete from stewardry.tokens
    where id in (select id from stewardry.tokens where expires_at < now() for update skip locked)
)
insert into stewardry.tokens (id, hash, name, roles, session, made_from, expires_at, tenant, attributes, made_by)
select $1, case when owner.tenant is null then $2 else 'tenant ' || $2 end, $3, $4, $5, $6,
    least(now() + $7::interval, origin.expires_at), owner.tenant, $9, coalesce($10, origin.made_by)
from (select coalesce($own_tenant, $8) as tenant) owner left join stewardry.tokens origin on origin.id = $6;

-- name: find
select * from stewardry.tokens
where hash in ($1, 'tenant ' || $1) and coalesce(expires_at, 'infinity') > now() and stewardry.in_tenant(tenant, $own_tenant);

-- name: list
select * from stewardry.tokens
where not session and coalesce(expires_at, 'infinity') > now() and stewardry.in_tenant(tenant, $own_tenant)
order by tenant nulls first, name, created_at;

-- name: named
-- The platform reaches any token by its id. A name is one person's, so it means nobody in another tenant.
(id = $1 and stewardry.in_tenant(tenant, $own_tenant) or name = $1 and tenant is not distinct from $own_tenant)

-- name: revoke
with gone as (
    delete from stewardry.tokens where -- include: tokens.named
    returning 1
) select count(*) from gone;

-- name: lock_admins
-- Whether each token that has the role admin goes by this name or id.
select coalesce(-- include: tokens.named
, false) as named from stewardry.tokens
where tenant is not distinct from $own_tenant
    and 'admin' = any(roles) and not session and coalesce(expires_at, 'infinity') > now() order by id for no key update;

-- name: page
select * from stewardry.tokens
where not session and coalesce(expires_at, 'infinity') > now() and ($1::text is null or name = $1)
    and stewardry.in_tenant(tenant, $own_tenant) and ($2::timestamptz is null or (created_at, id) > ($2, $3::text))
order by created_at, id limit $4;

-- name: of_staff
-- A session that was made from a token only repeats it, and a sign-in replaces the roles of the one before.
select * from (
    select distinct on (case when session then null else id end) * from stewardry.tokens
    where name = $1 and tenant is not distinct from $own_tenant
        and made_from is null and coalesce(expires_at, 'infinity') > now()
    order by case when session then null else id end, created_at desc
) held where 'requester' <> all(roles) order by created_at desc;
