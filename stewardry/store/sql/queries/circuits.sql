-- name: admit
-- No row if nothing is known against the endpoint.
with circuit as (
    select * from stewardry.circuits where endpoint = $1 and updated_at > clock_timestamp() - $2::interval
), turn as (
    update stewardry.circuits set next_at = clock_timestamp() + make_interval(secs => gap)
    where endpoint = (select endpoint from circuit) and gap > 0 and next_at <= clock_timestamp() returning true
)
select gap = 0 or exists (select from turn) as admitted, error, cardinality(failed_for) < $3 as recovering,
    greatest(extract(epoch from next_at - clock_timestamp()), 0)::float8 as wait
from circuit;

-- name: note_failure
insert into stewardry.circuits as circuit (endpoint, error, failed_for) values ($1, $2, array[$3::uuid])
on conflict (endpoint) do update set error = $2, updated_at = clock_timestamp(),
    gap = case when circuit.updated_at > clock_timestamp() - $4::interval then circuit.gap else 0 end,
    failing_since = case
        when circuit.updated_at <= clock_timestamp() - $4::interval or circuit.failed_for = '{}' then clock_timestamp()
        else circuit.failing_since
    end,
    failed_for = case
        when circuit.updated_at <= clock_timestamp() - $4::interval then array[$3::uuid]
        else ($3::uuid || array_remove(circuit.failed_for, $3::uuid))[:$5]
    end
returning cardinality(failed_for) as tasks, extract(epoch from clock_timestamp() - failing_since)::float8 as seconds;

-- name: open
update stewardry.circuits set gap = $2, next_at = greatest(next_at, clock_timestamp() + make_interval(secs => $3))
where endpoint = $1;

-- name: note_success
update stewardry.circuits set failed_for = '{}', gap = least(gap, $2) / 2, updated_at = clock_timestamp(),
    next_at = least(next_at, clock_timestamp() + make_interval(secs => least(gap, $2) / 2))
where endpoint = $1 returning gap;

-- name: close
delete from stewardry.circuits where endpoint = $1 and failed_for = '{}';

-- name: lock_leases
select pg_advisory_xact_lock(hashtextextended('stewardry leases ' || $1, 0));

-- name: lease
with expired as (delete from stewardry.model_leases where endpoint = $2 and expires_at <= clock_timestamp() and id <> $1)
insert into stewardry.model_leases (id, endpoint, expires_at)
select $1, $2, clock_timestamp() + $4::interval
where (
    select count(*) from stewardry.model_leases where endpoint = $2 and expires_at > clock_timestamp() and id <> $1
) < $3
on conflict (id) do update set expires_at = excluded.expires_at returning true;

-- name: renew
insert into stewardry.model_leases (id, endpoint, expires_at) values ($1, $2, clock_timestamp() + $3::interval)
on conflict (id) do update set expires_at = excluded.expires_at;

-- name: release
delete from stewardry.model_leases where id = $1;
