-- name: watch
insert into stewardry.watched_queues (name, until)
select $1, coalesce((select max(updated_at) from stewardry.tasks), now())
where not exists (select from stewardry.watched_queues where name = $1)
on conflict do nothing;

-- name: in_doubt
-- A condition on a watched queue: Postgres may have gone back since its workflows were last held against it.
(server is distinct from stewardry.server() or until < now() - interval '30 seconds')

-- name: vouch
-- $1 is what this returned last time, which only a restore can have taken back.
with marked as (
    update stewardry.watched_queues set
        server = case when until >= $1 or $1 is null then server end,
        until = case when until >= $1 or $1 is null then greatest(until, now()) else until end
    where not -- include: sweeps.in_doubt
    returning until
)
select min(until) from marked;

-- name: claim
update stewardry.watched_queues set leased_at = now()
where $1 or (coalesce(leased_at, '-infinity') < now() - interval '15 seconds' and -- include: sweeps.in_doubt
)
returning name, until, stewardry.server() as server;

-- name: renew
update stewardry.watched_queues set leased_at = now() where name = any($1::text[]) and leased_at is not null;

-- name: finish
-- After a restore during the sweep, `until` must still say how old that backup is.
update stewardry.watched_queues set server = $2, until = now(), leased_at = null
where name = $1 and stewardry.server() = $2;

-- name: pending
select exists (select from stewardry.watched_queues where -- include: sweeps.in_doubt
);

-- name: ended
-- Of some closed workflows, by id and start, those whose end the journal has, or whose tasks were deleted on purpose.
select run.id from unnest($1::text[], $2::timestamptz[]) run (id, started)
where exists (
    select from stewardry.tasks task
    where task.id = run.id and state in ('failed', 'completed', 'cancelled') and updated_at > started - interval '1 minute'
) or exists (
    select from stewardry.task_digests
    where id = sha256(convert_to(run.id, 'UTF8')) and deleted_at > started - interval '1 minute'
);
