-- name: create
with swept as (
    delete from stewardry.tokens
    where id in (select id from stewardry.tokens where expires_at < now() for update skip locked)
)
insert into stewardry.tokens (id, hash, name, roles, session, made_from, expires_at)
values ($1, $2, $3, $4, $5, $6, least(now() + $7::interval, (select expires_at from stewardry.tokens where id = $6)));

-- name: find
select * from stewardry.tokens where hash = $1 and coalesce(expires_at, 'infinity') > now();

-- name: list
select * from stewardry.tokens where not session and coalesce(expires_at, 'infinity') > now() order by name, created_at;

-- name: revoke
with gone as (delete from stewardry.tokens where $1 in (id, name) returning 1) select count(*) from gone;

-- name: page
select * from stewardry.tokens
where not session and coalesce(expires_at, 'infinity') > now() and ($1::text is null or name = $1)
    and ($2::timestamptz is null or (created_at, id) > ($2, $3::text))
order by created_at, id limit $4;
