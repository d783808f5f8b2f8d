-- name: add
insert into stewardry.deploys (id, agent, top_level, queue, build, current_build)
select $1, agent, agent = any($3::text[]), $4, $5, $6 from unnest($2::text[]) agent order by agent
on conflict do nothing;

-- name: renew
with expired as (
    delete from stewardry.worker_leases where id in (
        select id from stewardry.worker_leases where id <> $1 and until < now() - interval '1 day' for update skip locked
    )
), seen as (
    update stewardry.deploys set seen_at = now()
    where (agent, id) in (select agent, id from stewardry.deploys where id = $2 for no key update skip locked)
)
insert into stewardry.worker_leases (id, deploy, until) values ($1, $2, now() + $3::interval)
on conflict (id) do update set until = excluded.until;

-- name: leave
delete from stewardry.worker_leases where id = $1;

-- name: route
update stewardry.deploys set current_build = $2 where (agent, id) in (
    select agent, id from stewardry.deploys where queue = $1 and current_build <> $2 for no key update skip locked
);

-- name: deciding
-- For each agent, the deploy that decides: of those that run and get tasks, the newest.
select distinct on (agent) agent, id from stewardry.deploys
where id in (select deploy from stewardry.worker_leases where until > now()) and current_build in ('', build)
order by agent, build = current_build desc, since desc, id

-- name: decided_by
select name, agent.deploy from stewardry.agents agent join (
    -- include: deploys.deciding
) deciding on deciding.agent = agent.name
where deciding.id = $1;

-- name: published
-- If another deploy has been published meanwhile, Temporal may have the schedules of either.
update stewardry.agents set deploy = case when deploy is not distinct from $3 or deploy = $2 then $2 else 'contested' end
where name = $1;

-- name: settle
update stewardry.deploys set since = now() where id = $1;

-- name: removed
-- The agents of a worker's queue that no deploy decides for, and that are not just between two workers.
select name, agent.deploy, replaced
from stewardry.worker_leases lease
cross join lateral (select * from stewardry.deploys where id = lease.deploy limit 1) own
cross join stewardry.agents agent
cross join lateral (
    select * from stewardry.deploys where deploys.agent = agent.name order by seen_at desc limit 1
) last
cross join lateral (
    select own.current_build not in ('', last.build) or last.seen_at < lease.started_at + $2::interval and exists (
        select from stewardry.deploys theirs join stewardry.deploys ours using (agent)
        where theirs.id = last.id and ours.id = own.id and theirs.top_level and ours.top_level
    ) as replaced
) verdict
where lease.id = $1 and own.current_build in ('', own.build) and last.queue = own.queue
    and agent.deploy is distinct from $4 and (replaced or last.seen_at < now() - $3::interval)
    and name not in (select agent from (
        -- include: deploys.deciding
    ) deciding);

-- name: drop_triggers
update stewardry.agents set triggers = '{}' where name = $1;
