-- name: all
select 'consent' as kind, id, key_id, encrypted from stewardry.consents
union all select 'request', id, key_id, encrypted from stewardry.consent_requests
union all select 'client', id, key_id, encrypted from stewardry.oauth_clients

-- name: by_key
select key_id, count(*) from (-- include: oauth_secrets.all
) stored group by key_id;

-- name: under_other_keys
select * from (-- include: oauth_secrets.all
) stored where key_id <> $1 and id > $2 order by id limit $3;

-- name: reencrypt
-- A value that was stored meanwhile stands.
with consent as (
    update stewardry.consents set key_id = $3, encrypted = $4 where id = $1 and encrypted = $2 returning 1
), request as (
    update stewardry.consent_requests set key_id = $3, encrypted = $4 where id = $1 and encrypted = $2 returning 1
), client as (
    update stewardry.oauth_clients set key_id = $3, encrypted = $4 where id = $1 and encrypted = $2 returning 1
)
select exists (table consent union all table request union all table client);
