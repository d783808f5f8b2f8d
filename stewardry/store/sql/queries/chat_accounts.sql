-- name: link
insert into stewardry.chat_accounts as linked (app, account, name, tenant) values ($1, $2, $3, $own_tenant)
on conflict (app, account) do update set name = linked.name where linked.tenant is not distinct from $own_tenant
returning name;

-- name: unlink
with gone as (
    delete from stewardry.chat_accounts where app = $1
        and (account = $2 and stewardry.in_tenant(tenant, $own_tenant) or name = $2 and tenant is not distinct from $own_tenant)
    returning 1
)
select count(*) from gone;

-- name: list
select * from stewardry.chat_accounts where app = $1 and stewardry.in_tenant(tenant, $own_tenant) order by name, account;

-- name: owner
select * from stewardry.chat_accounts where app = $1 and account = $2;
