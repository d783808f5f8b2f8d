-- A task's `cost` is that of its priced requests, and this counts the others. Null is none.
alter table stewardry.tasks add column unpriced_requests integer;

update stewardry.tasks set unpriced_requests = counted.requests
from (
    select task, count(*) as requests from stewardry.events
    where type in ('planned', 'consulted', 'charged') and body ->> 'cost' is null group by task
) counted where key = counted.task;

-- An import never told its cost. A pruned task has no events left to tell whether its tokens were free.
update stewardry.tasks set unpriced_requests = greatest(step, 1)
where (origin ->> 'kind' = 'import' and step > 0) or (pruned and cost = 0 and input_tokens + output_tokens > 0);

-- A trigger, so that the requests of a worker of the last release are counted too.
create function stewardry.count_unpriced_request() returns trigger language plpgsql as $$
begin
    update stewardry.tasks set unpriced_requests = coalesce(unpriced_requests, 0) + 1 where key = new.task;
    return null;
end
$$;

create trigger count_unpriced_request after insert on stewardry.events for each row
when (new.type in ('planned', 'consulted', 'charged', 'embedded') and new.body ->> 'cost' is null)
execute function stewardry.count_unpriced_request();

-- A day has two budgets: money for priced requests, and tokens for the others. A reservation has a `cost` or `tokens`.
alter table stewardry.spending
    add column tokens bigint not null default 0, add column token_budget bigint, add column tokens_alerted bigint;
alter table stewardry.reservations add column tokens bigint;
-- An account is kept in one of the two.
alter table stewardry.account_spending alter column spent type numeric(30, 10);

-- An agent's budget for today, in money or in tokens: an operator's, or else the current deploy's.
create function stewardry.day_budget(_agent text, _priced boolean) returns float8 stable language plpgsql as $$
begin
    return (
        select case when _priced then coalesce(budget, daily_cost)
            else coalesce(token_budget, (daily_limits ->> 'daily_unpriced_tokens')::float8) end
        from stewardry.agents
        left join stewardry.spending on agent = name and day = (now() at time zone 'UTC')::date
        where name = _agent
    );
end
$$;

-- The accounts that a top-level task and its sub-tasks spend from today. One with no budget is only counted, so that a
-- limit that is deployed at noon knows of the morning. `own` are the worker's limits, for an agent that has none deployed.
drop function stewardry.accounts;
create function stewardry.accounts(task stewardry.tasks, own json)
returns table (account text, setting text, budget float8, priced boolean) stable language sql as $$
    select scope || ' ' || left(encode(sha256(convert_to(owner, 'UTF8')), 'hex'), 32) || suffix, of_user, amount, priced
    from stewardry.agents agent
    cross join (values
        (true, '', 'daily_cost', 'user_daily_cost'),
        (false, ' tokens', 'daily_unpriced_tokens', 'user_daily_unpriced_tokens')
    ) units (priced, suffix, of_agent, of_user)
    cross join lateral (
        select coalesce(agent.daily_limits, own) as limits, task."user" ->> 'id' as "user",
            coalesce(stewardry.day_budget(agent.name, priced), (own ->> of_agent)::float8) as whole,
            exists (
                select from stewardry.requester_tasks marked
                where (marked.agent, digest) = (task.agent, stewardry.requester_digest(task.id, task."user" ->> 'id'))
            ) as requested
    ) known
    cross join lateral (values
        ('user', "user", (limits ->> of_user)::float8),
        ('requester', case when requested then "user" end, case when limits ->> of_user is null then whole / 10 end)
    ) scopes (scope, owner, amount)
    where agent.name = task.agent and owner is not null
$$;

-- What an account has used today. As for the agent, a reservation that has expired counts as spent.
create or replace function stewardry.account_use(_agent text, _account text)
returns table (spent float8, reserved float8, least_refused float8) stable language sql as $$
    select (coalesce(settled.spent, 0) + coalesce(open.expired, 0))::float8, coalesce(open.held, 0), settled.least_refused
    from (
        select sum(coalesce(cost::numeric, tokens)) filter (where expires_at <= now()) as expired,
            sum(coalesce(cost, tokens)) filter (where expires_at > now()) as held
        from stewardry.reservations
        where agent = _agent and day = (now() at time zone 'UTC')::date and _account = any(accounts)
    ) open
    left join stewardry.account_spending settled
        on (agent, day, account) = (_agent, (now() at time zone 'UTC')::date, _account)
$$;

-- Having reserved with `reserve_if_room`, put the reservation on its accounts; or take it back if one has no room for it.
-- Only requests that share an account with a budget wait for each other.
drop function stewardry.keep_if_accounts_have_room;
create function stewardry.keep_if_accounts_have_room(_id uuid, _top uuid, _cost float8, _tokens bigint, _own json)
returns boolean language plpgsql set plan_cache_mode = force_generic_plan as $$
declare
    _amount float8 := coalesce(_cost, _tokens);
    _each record;
    _names text[];
begin
    for _each in
        select task.agent, account, budget from stewardry.tasks task, stewardry.accounts(task.*, _own)
        where task.key = _top and priced = (_cost is not null) order by account collate "C"
    loop
        _names := _names || _each.account;
        continue when _each.budget is null;
        perform pg_advisory_xact_lock(hashtextextended('stewardry account ' || _each.agent || ' ' || _each.account, 0));
        if (select spent + reserved + _amount > _each.budget from stewardry.account_use(_each.agent, _each.account)) then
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

-- Move an agent's settled reservations into the rows of their days and accounts. A day whose row is locked is left for
-- next time. The accounts of days long past are dropped.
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
            returning cost::numeric, tokens, accounts
        ), by_account as (
            insert into stewardry.account_spending as known (agent, day, account, spent)
            select _agent, _day, account, sum(coalesce(cost, tokens)) from gone, unnest(accounts) account group by account
            on conflict (agent, day, account) do update set spent = known.spent + excluded.spent
        )
        update stewardry.spending set spent = spent + (select coalesce(sum(cost), 0) from gone),
            tokens = tokens + (select coalesce(sum(gone.tokens), 0) from gone)
        where agent = _agent and day = _day;
    end loop;
    delete from stewardry.account_spending where ctid = any(array(
        select ctid from stewardry.account_spending
        where agent = _agent and day < (now() at time zone 'UTC')::date - 1 limit 100 for update skip locked
    ));
end
$$;

-- Reserve the worst case of a request, if that leaves the day below a share of its budget and the task within its limits.
-- The budget is in money if the request has a cost, and otherwise in tokens. `_budget` is for an agent with none deployed.
-- Requests do not wait for each other if one from every connection fits in the rest of the budget, since no more can be
-- hidden from this one. Whoever goes beyond the share waits for them all.
create or replace function stewardry.reserve_if_room(
    _id uuid, _task uuid, _agent text, _model text, _input integer, _output integer, _cost float8, _lasts interval,
    _budget float8, _share float8, _task_tokens float8, _task_cost float8
) returns boolean language plpgsql as $$
declare
    _day date := (now() at time zone 'UTC')::date;
    _lock bigint := hashtextextended('stewardry spending ' || _agent, 0);
    _priced boolean := _cost is not null;
    _tokens bigint := case when not _priced then _input::bigint + _output end;
    _amount float8 := coalesce(_cost, _tokens);
    _taken float8;
    _settled bigint;
begin
    perform from stewardry.tasks where key = _task for no key update;
    select coalesce(stewardry.day_budget(_agent, _priced), _budget) into _budget
    from stewardry.spending where agent = _agent and day = _day;
    if not found or exists (select from stewardry.reservations where task = _task) then
        return false;
    end if;
    if _amount * current_setting('max_connections')::integer <= _budget * (1 - _share) then
        perform pg_advisory_xact_lock_shared(_lock);
    else
        perform pg_advisory_xact_lock(_lock);
        -- This is the lock that a worker of format 1 takes.
        perform from stewardry.spending where agent = _agent and day = _day for no key update;
    end if;
    if (_task_tokens is not null or _task_cost is not null) and (
        select sum(input_tokens + output_tokens) + _input + _output > _task_tokens or sum(cost) + _cost > _task_cost
            or count(*) filter (where key <> _task and state not in ('failed', 'completed', 'cancelled')) > 0
            or count(*) filter (where exists (select from stewardry.reservations where task = key)) > 0
        from stewardry.tasks where key = _task or above @> array[_task]
    ) then
        return false;
    end if;
    select coalesce(sum(case when _priced then cost else tokens end), 0) + (
        select case when _priced then spent else spending.tokens end
        from stewardry.spending where agent = _agent and day = _day
    ), count(*) filter (where task is null)
    into _taken, _settled from stewardry.reservations where agent = _agent and day = _day;
    if _taken + _amount >= _budget * _share then
        return false;
    end if;
    insert into stewardry.reservations (id, task, agent, day, model, input_tokens, output_tokens, cost, tokens, expires_at)
    values (_id, _task, _agent, _day, _model, _input, _output, _cost, _tokens, clock_timestamp() + _lasts);
    if _settled >= 20 then
        perform stewardry.add_settled(_agent);
    end if;
    return true;
end
$$;
