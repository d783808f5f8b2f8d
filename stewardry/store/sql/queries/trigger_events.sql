-- name: receive
-- $7 is the id's digest with no tenant, under which the event came if the trigger had no `tenant` then.
insert into stewardry.arrivals (agent, trigger, id, key, body, tenant, due, next_try)
select $1, $2, $3, $4, $5, $6, now(), now()
where not exists (select from stewardry.event_digests where agent = $1 and trigger = $2 and id in ($3::text, $7::text))
    and not exists (select from stewardry.arrivals where agent = $1 and trigger = $2 and id = $7)
on conflict do nothing returning number;

-- name: add_fingerprint
insert into stewardry.event_digests (agent, trigger, id) values ($1, $2, $3) on conflict do nothing returning true;

-- name: address
select address from stewardry.arrivals where agent = $1 and trigger = $2 and id = $3;

-- name: lock
select pg_advisory_xact_lock(hashtextextended('stewardry matter ' || $1 || ' ' || $2, 0));

-- name: by_correlation_key
-- The newest open task on the matter, or else one that is about to start. With no key, only a batch of the
-- same user is joined. Where requesters read their tasks, an event about one user never goes to the task of another.
select id, starts from (
    select id, false as starts, created_at as since, "user" ->> 'id' as user_id from stewardry.tasks
    where agent = $1 and state not in ('failed', 'completed', 'cancelled') and not cancelling
        and tenant is not distinct from $7::text
        and above = '{}' and terms ->> 'undoes' is null and key = any(array(
            select key from stewardry.tasks where agent = $1 and terms ->> 'matter' = $2
            union all
            select task from stewardry.facts
            where name = $3 and md5(case when keyed then key else value #>> '{}' end) = md5($2) and value is not null
        ))
    union all
    select address, true, '-infinity', body #>> '{start,user,id}' from stewardry.arrivals
    where agent = $1 and task is null and address is not null and starts and tenant is not distinct from $7
        and (key = $2 or (
            $2 is null and key is null and trigger = $4 and due > clock_timestamp()
            and coalesce(body -> 'user', 'null')::jsonb = coalesce($6::json, 'null')::jsonb
        ))
) candidates
where id <> all($5::text[]) and (
    user_id <> $6::json ->> 'id' and exists (select from stewardry.agents where name = $1 and requesters and opted_in)
) is not true
order by since desc limit 1;

-- name: route
with burst as (
    select coalesce(min(due), clock_timestamp() + coalesce($5::interval, '0')) as due from stewardry.arrivals
    where $5 is not null and address = $2 and task is null and due > clock_timestamp()
)
update stewardry.arrivals set address = $2, starts = $3, missed_by = $4, tries = 0, due = burst.due, next_try = burst.due
from burst where number = $1;

-- name: claim
with claimed as (
    update stewardry.arrivals
    set tries = tries + 1, next_try = clock_timestamp() + least(300, 2 * 2 ^ least(tries, 10)) * interval '1 second'
    where number = any(array(
        select number from stewardry.arrivals
        where task is null and address is not null and next_try <= now() and agent = any($1::text[])
        order by (body ->> 'priority')::integer, number limit $2 for update skip locked
    ))
    returning address, agent
)
select address, agent, (
    select body from stewardry.arrivals other
    where other.address = claimed.address and task is null and starts order by number limit 1
) as first
from claimed group by address, agent;

-- name: waiting
select number, body, missed_by, tenant from stewardry.arrivals
where address = $1 and agent = $2 and task is null and (not $3 or starts or due <= clock_timestamp())
order by number for update;

-- name: take
update stewardry.arrivals set task = $2, input = $3,
    starts = starts and not exists (select from stewardry.arrivals earlier where earlier.task = $2)
where number = any($1::bigint[]);

-- name: unread
select exists (
    select from stewardry.inputs where task = $1 and step is null and starts_with(id, 'event:')
);

-- name: return_unread
update stewardry.arrivals arrival set task = null, next_try = now() from stewardry.inputs input
where arrival.task = $1 and not starts and (input.task, input.id) = ($1, arrival.input) and input.step is null;
