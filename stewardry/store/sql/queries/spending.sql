-- name: lock_day
insert into stewardry.spending as today (agent, day)
select $1, (now() at time zone 'UTC')::date from pg_advisory_xact_lock(hashtextextended('stewardry spending ' || $1, 0))
on conflict (agent, day) do update set spent = today.spent;

-- name: today
select agent.name as agent, today.day, coalesce(spending.budget, agent.daily_cost) as budget,
    (coalesce(spending.spent, 0) + coalesce(open.expired, 0))::float8 as spent, coalesce(open.held, 0) as reserved
from stewardry.agents agent
cross join (select (now() at time zone 'UTC')::date as day) today
left join stewardry.spending on spending.agent = agent.name and spending.day = today.day
cross join lateral (
    select sum(cost::numeric) filter (where expires_at <= clock_timestamp()) as expired,
        sum(cost) filter (where expires_at > clock_timestamp()) as held
    from stewardry.reservations where reservations.agent = agent.name and reservations.day = today.day
) open
where $1::text is null or agent.name = $1 order by agent.name;

-- name: reserve
insert into stewardry.reservations (id, task, agent, day, model, input_tokens, output_tokens, cost, expires_at, accounts)
values ($1, $2, $3, (now() at time zone 'UTC')::date, $4, $5, $6, $7, clock_timestamp() + $8::interval, $9);

-- name: open
select id, model, input_tokens, output_tokens, cost from stewardry.reservations where task = $1 order by day;

-- name: settle
update stewardry.reservations set -- include: spending.settled
where id = $reservation returning true;

-- name: set_budget
insert into stewardry.spending (agent, day, budget) values ($1, (now() at time zone 'UTC')::date, $2)
on conflict (agent, day) do update set budget = $2;

-- name: family
-- What a task and those below it have used, and what they have reserved for calls under way.
with family as (select * from stewardry.tasks where key = $1 or above @> array[$1::uuid])
select used.*, held.* from
    (select sum(input_tokens + output_tokens)::float8 as tokens, sum(cost)::float8 as cost from family) used,
    (
        select coalesce(sum(open.input_tokens + open.output_tokens), 0)::float8 as tokens_held,
            coalesce(sum(open.cost), 0) as cost_held
        from stewardry.reservations open join family on family.key = open.task where expires_at > clock_timestamp()
    ) held;

-- name: alert_once
update stewardry.spending set alerted = $3 where agent = $1 and day = $2 and alerted is distinct from $3 returning true;

-- name: settled
-- A settled reservation is no task's, and has expired, so it counts as spent. It is added to the day's row later, by
-- `reserve_if_room`, so that an agent's steps do not queue for that row.
-- It takes a new id, so that nobody settles it again.
id = gen_random_uuid(), task = null, cost = $cost::float8, expires_at = '-infinity'

-- name: reserve_if_room
select case when stewardry.reserve_if_room($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
    then stewardry.keep_if_accounts_have_room($1, coalesce($13::uuid, $2), $7, $14) else false end;

-- name: add_settled
select stewardry.add_settled($1);
