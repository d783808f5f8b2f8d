-- name: own_keys
select key from stewardry.tasks where key = any($1::uuid[]) and tenant = $own_tenant;

-- name: names
-- It steps through the index from one tenant to the next.
with recursive found (tenant) as (
    select min(tenant) from stewardry.tasks where stewardry.in_tenant(tenant, $own_tenant)
    union all
    select (select min(tenant) from stewardry.tasks where tenant > found.tenant) from found
    where tenant is not null and $own_tenant is null
)
(select tenant from found where tenant is not null limit 1000)
union select tenant from stewardry.tokens where tenant is not null and stewardry.in_tenant(tenant, $own_tenant)
order by tenant limit 1000;

-- name: unknown
select name from unnest($1::text[]) given (name)
where not exists (select from stewardry.tasks where tenant = given.name and stewardry.in_tenant(tenant, $own_tenant))
    and not exists (select from stewardry.tokens where tenant = given.name and stewardry.in_tenant(tenant, $own_tenant));
