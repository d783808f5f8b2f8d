-- The deployed `limits` that hold for a day. Null until a worker of this release has published them.
alter table stewardry.agents add column daily_limits json;

-- The tasks that a requester has started or written to. A row is stored before its task starts, so that the task's first
-- request already counts.
create table stewardry.requester_tasks (
    agent text not null references stewardry.agents on delete cascade,
    digest bytea not null,
    at timestamptz not null default clock_timestamp(),
    primary key (agent, digest)
);

create function stewardry.requester_digest(task_id text, requester text) returns bytea stable language sql as $$
    select sha256(convert_to(array[task_id, requester]::text, 'UTF8'))
$$;

-- An account is a part of an agent's day that may have a budget of its own, such as one user's. Its name is a digest.
create table stewardry.account_spending (
    agent text not null,
    day date not null,
    account text not null,
    spent numeric(20, 10) not null default 0,
    -- The worst case of the cheapest request that did not fit.
    least_refused float8,
    -- The first task that was held, and the budget that held it.
    first_held uuid,
    held_at_budget float8,
    primary key (agent, day, account),
    foreign key (agent, day) references stewardry.spending on delete cascade
);

alter table stewardry.reservations add column accounts text[] not null default '{}';

-- The accounts that a top-level task and its sub-tasks spend from today. One with no budget is only counted, so that a
-- limit that is deployed at noon knows of the morning. `own` are the worker's limits, for an agent that has none deployed.
create function stewardry.accounts(task stewardry.tasks, own json)
returns table (account text, setting text, budget float8) stable language sql as $$
    select scope || ' ' || left(encode(sha256(convert_to(owner, 'UTF8')), 'hex'), 32), setting, amount
    from stewardry.agents agent
    left join stewardry.spending today on (today.agent, today.day) = (agent.name, (now() at time zone 'UTC')::date)
    cross join lateral (
        select coalesce(agent.daily_limits, own) as limits, task."user" ->> 'id' as "user",
            coalesce(today.budget, agent.daily_cost, (own ->> 'daily_cost')::float8) as whole,
            exists (
                select from stewardry.requester_tasks marked
                where (marked.agent, digest) = (task.agent, stewardry.requester_digest(task.id, task."user" ->> 'id'))
            ) as requested
    ) known
    cross join lateral (values
        ('user', "user", 'user_daily_cost', (limits ->> 'user_daily_cost')::float8),
        ('requester', case when requested then "user" end, 'user_daily_cost',
            case when limits ->> 'user_daily_cost' is null then whole / 10 end)
    ) scopes (scope, owner, setting, amount)
    where agent.name = task.agent and owner is not null
$$;

-- What an account has used today. As for the agent, a reservation that has expired counts as spent.
create function stewardry.account_use(_agent text, _account text)
returns table (spent float8, reserved float8, least_refused float8) stable language sql as $$
    select (coalesce(settled.spent, 0) + coalesce(open.expired, 0))::float8, coalesce(open.held, 0), settled.least_refused
    from (
        select sum(cost::numeric) filter (where expires_at <= now()) as expired,
            sum(cost) filter (where expires_at > now()) as held
        from stewardry.reservations
        where agent = _agent and day = (now() at time zone 'UTC')::date and _account = any(accounts)
    ) open
    left join stewardry.account_spending settled
        on (agent, day, account) = (_agent, (now() at time zone 'UTC')::date, _account)
$$;

-- Having reserved with `reserve_if_room`, put the reservation on its accounts; or take it back if one has no room for it.
-- Only requests that share an account with a budget wait for each other.
create function stewardry.keep_if_accounts_have_room(_id uuid, _top uuid, _cost float8, _own json)
returns boolean language plpgsql set plan_cache_mode = force_generic_plan as $$
declare
    _each record;
    _names text[];
begin
    for _each in
        select task.agent, account, budget from stewardry.tasks task, stewardry.accounts(task.*, _own)
        where task.key = _top order by account collate "C"
    loop
        _names := _names || _each.account;
        continue when _each.budget is null;
        perform pg_advisory_xact_lock(hashtextextended('stewardry account ' || _each.agent || ' ' || _each.account, 0));
        if (select spent + reserved + _cost > _each.budget from stewardry.account_use(_each.agent, _each.account)) then
            delete from stewardry.reservations where id = _id;
            return false;
        end if;
    end loop;
    if _names is not null then
        update stewardry.reservations set accounts = _names where id = _id;
    end if;
    return true;
end
$$;

-- As before, and into the rows of their accounts too. Those of days long past are dropped.
create or replace function stewardry.add_settled(_agent text) returns void language plpgsql as $$
declare
    _day date;
begin
    for _day in
        select day from stewardry.spending
        where agent = _agent and day = any(array(select day from stewardry.reservations where agent = _agent and task is null))
        for no key update skip locked
    loop
        with gone as (
            delete from stewardry.reservations where agent = _agent and day = _day and task is null
            returning cost::numeric, accounts
        ), by_account as (
            insert into stewardry.account_spending as known (agent, day, account, spent)
            select _agent, _day, account, sum(cost) from gone, unnest(accounts) account group by account
            on conflict (agent, day, account) do update set spent = known.spent + excluded.spent
        )
        update stewardry.spending set spent = spent + (select coalesce(sum(cost), 0) from gone)
        where agent = _agent and day = _day;
    end loop;
    delete from stewardry.account_spending where ctid = any(array(
        select ctid from stewardry.account_spending
        where agent = _agent and day < (now() at time zone 'UTC')::date - 1 limit 100 for update skip locked
    ));
end
$$;
