-- name: lock_day
insert into stewardry.spending as today (agent, day)
select $1, (now() at time zone 'UTC')::date from pg_advisory_xact_lock(hashtextextended('stewardry spending ' || $1, 0))
on conflict (agent, day) do update set spent = today.spent;

-- name: today
select agent.name as agent, today.day, stewardry.day_budget(agent.name, true) as budget,
    (coalesce(spending.spent, 0) + coalesce(open.expired, 0))::float8 as spent, coalesce(open.held, 0) as reserved,
    stewardry.day_budget(agent.name, false)::bigint as token_budget,
    (coalesce(spending.tokens, 0) + coalesce(open.tokens_expired, 0))::bigint as unpriced_tokens,
    coalesce(open.tokens_held, 0)::bigint as reserved_tokens
from stewardry.agents agent
cross join (select (now() at time zone 'UTC')::date as day) today
left join stewardry.spending on spending.agent = agent.name and spending.day = today.day
cross join lateral (
    select sum(cost::numeric) filter (where expires_at <= clock_timestamp()) as expired,
        sum(cost) filter (where expires_at > clock_timestamp()) as held,
        sum(tokens) filter (where expires_at <= clock_timestamp()) as tokens_expired,
        sum(tokens) filter (where expires_at > clock_timestamp()) as tokens_held
    from stewardry.reservations where reservations.agent = agent.name and reservations.day = today.day
) open
where $1::text is null or agent.name = $1 order by agent.name;

-- name: reserve
insert into stewardry.reservations (id, task, agent, day, model, input_tokens, output_tokens, cost, expires_at, accounts, tokens)
values (
    $1, $2, $3, (now() at time zone 'UTC')::date, $4, $5, $6, $7, clock_timestamp() + $8::interval, $9,
    case when $7::float8 is null then $5::integer::bigint + $6::integer end
);

-- name: open
select id, model, input_tokens, output_tokens, cost from stewardry.reservations where task = $1 order by day;

-- name: settle
update stewardry.reservations set -- include: spending.settled
where id = $reservation returning true;

-- name: set_budget
insert into stewardry.spending as today (agent, day, budget, token_budget) values ($1, (now() at time zone 'UTC')::date, $2, $3)
on conflict (agent, day) do update set budget = coalesce($2, today.budget), token_budget = coalesce($3, today.token_budget);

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

-- name: alert_once_on_tokens
update stewardry.spending set tokens_alerted = $3
where agent = $1 and day = $2 and tokens_alerted is distinct from $3 returning true;

-- name: settled
-- A settled reservation is no task's, and has expired, so it counts as spent. It is added to the day's row later, by
-- `reserve_if_room`, so that an agent's steps do not queue for that row.
-- It takes a new id, so that nobody settles it again.
id = gen_random_uuid(), task = null, expires_at = '-infinity', cost = case when cost is not null then $cost::float8 end,
tokens = case when cost is null then $input_tokens::bigint + $output_tokens::bigint end

-- name: reserve_if_room
select case when stewardry.reserve_if_room($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
    then stewardry.keep_if_accounts_have_room($1, coalesce($13::uuid, $2), $7, $5::bigint + $6, $14) else false end;

-- name: add_settled
select stewardry.add_settled($1);

-- name: tenants_today
-- As `today`, for the session's tenant.
select agent.name as agent, $own_tenant as tenant, (now() at time zone 'UTC')::date as day, money.spent, money.reserved,
    tokens.spent::bigint as unpriced_tokens, tokens.reserved::bigint as reserved_tokens,
    (stewardry.tenant_budget(name, $own_tenant, true, coalesce(daily_limits, '{}'))).budget,
    (stewardry.tenant_budget(name, $own_tenant, false, coalesce(daily_limits, '{}'))).budget::bigint as token_budget
from stewardry.agents agent,
    stewardry.account_use(name, stewardry.account_name('tenant', $own_tenant, $own_tenant, true)) money,
    stewardry.account_use(name, stewardry.account_name('tenant', $own_tenant, $own_tenant, false)) tokens
where ($1::text is null or name = $1) and stewardry.open_to(tenants, $own_tenant) order by name;

-- name: tenants_most
select (stewardry.tenant_budget(name, $own_tenant, $2, coalesce(daily_limits, '{}'))).most from stewardry.agents where name = $1;

-- name: set_tenants_budget
-- $5 says that it is the tenant itself that asks.
with today as (
    insert into stewardry.spending (agent, day) values ($1, (now() at time zone 'UTC')::date) on conflict do nothing
)
insert into stewardry.account_spending as known (agent, day, account, allowed, lowered_to)
select $1, (now() at time zone 'UTC')::date, stewardry.account_name('tenant', tenant, tenant, $3),
    case when not $5::boolean then $4::float8 end, case when $5 then $4::float8 end
from coalesce($own_tenant, $2::text) tenant
on conflict (agent, day, account) do update
set allowed = coalesce(excluded.allowed, known.allowed), lowered_to = excluded.lowered_to;

-- name: note_hold
update stewardry.tasks set held_at_budget = $2 where key = $1;
