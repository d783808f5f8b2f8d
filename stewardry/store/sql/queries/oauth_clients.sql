-- name: find
select * from stewardry.oauth_clients
where id = $1 and accepted_at > now() - $2::interval and coalesce(expires_at, 'infinity') > now() + $2::interval;

-- name: save
insert into stewardry.oauth_clients (id, key_id, encrypted, expires_at) values ($1, $2, $3, $4)
on conflict (id) do update set key_id = $2, encrypted = $3, expires_at = $4, accepted_at = now();

-- name: accepted
-- any tenant: A client is the cockpit's, and has nothing of a tenant's.
update stewardry.oauth_clients set accepted_at = now() where id = $1 and accepted_at < now() - interval '1 hour';

-- name: forget
-- any tenant: A client is the cockpit's, and has nothing of a tenant's.
delete from stewardry.oauth_clients where id = $1;
