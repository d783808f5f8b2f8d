-- The statement that opens an item names its agent.
drop trigger name_the_agent on stewardry.items;
drop function stewardry.name_the_agent;

-- What stands in the way of an attempt at a write, if anything. It takes the locks that keep it so.
-- A function, since each look must be made by a statement that starts once those are held.
create function stewardry.obstacle_to_claim(
    _task uuid, _step integer, _position integer, _number integer, _claim uuid, _basis text, _contested boolean
) returns text language plpgsql as $$
declare
    _row record;
    _holder uuid;
    _agent text;
begin
    select above_agents || agent as agents, state, cancelling into _row
    from stewardry.tasks where key = _task for no key update;
    select claim into _holder from stewardry.writes
    where (task, step, position, number) = (_task, _step, _position, _number);
    if found then
        return case _holder when _claim then 'claimed_before' else 'taken' end;
    end if;
    -- A task that is being cancelled sends only what settles an earlier attempt.
    if _row.state in ('failed', 'completed', 'cancelled') or (_row.cancelling and _basis <> 'key') then
        return 'ending';
    end if;
    perform pg_advisory_xact_lock_shared(hashtextextended('stewardry holds', 0));
    if exists (select from stewardry.halts where agent = '*' or agent = any(_row.agents)) then
        return 'halted';
    end if;
    if not exists (
        select from stewardry.calls where (task, step, position) = (_task, _step, _position) and result is null
    ) or exists (
        select from stewardry.writes
        where (task, step, position) = (_task, _step, _position) and outcome in ('landed', 'accepted')
    ) then
        return 'taken';
    end if;
    if _contested then
        for _agent in select distinct name collate "C" from unnest(_row.agents) name order by 1 loop
            perform pg_advisory_xact_lock(hashtextextended('stewardry ledger ' || _agent, 0));
        end loop;
    end if;
    return null;
end
$$;

-- Whether a task has gone on without an attempt's outcome: a person has been asked, or another attempt has followed.
create function stewardry.overtaken(_task uuid, _step integer, _position integer, _number integer)
returns boolean language plpgsql as $$
begin
    perform from stewardry.tasks where key = _task for no key update;
    return exists (
        select from stewardry.writes where (task, step, position) = (_task, _step, _position) and number > _number
    ) or exists (
        select from stewardry.items item join stewardry.writes write using (task, step)
        where (task, step, position, number) = (_task, _step, _position, _number)
            and item.body ->> 'kind' = 'unknown_outcome' and opened_at > claimed_at
    );
end
$$;

-- Give a task its version, unless it has one, and its events so far too.
create function stewardry.pin_version(_task uuid, _version text, _definition json, _conversation boolean)
returns void language plpgsql as $$
begin
    perform from stewardry.tasks where key = _task and version is null for no key update;
    if found then
        insert into stewardry.agent_versions (id, definition) values (_version, _definition) on conflict do nothing;
        update stewardry.events set version = _version where task = _task and version is null;
        update stewardry.tasks set version = _version, attended = attended or (
            _conversation and "user" ->> 'id' is not null
            and agent in (select name from stewardry.agents where requesters and opted_in)
        )
        where key = _task;
    end if;
end
$$;

-- A reservation with no task is settled: its cost is what was spent.
alter table stewardry.reservations alter column task drop not null;

-- Move an agent's settled reservations into the rows of their days. A day whose row is locked is left for next time.
create function stewardry.add_settled(_agent text) returns void language plpgsql as $$
declare
    _day date;
begin
    for _day in
        select day from stewardry.spending
        where agent = _agent and day in (select day from stewardry.reservations where agent = _agent and task is null)
        for no key update skip locked
    loop
        with gone as (delete from stewardry.reservations where agent = _agent and day = _day and task is null returning cost)
        update stewardry.spending set spent = spent + (select coalesce(sum(cost::numeric), 0) from gone)
        where agent = _agent and day = _day;
    end loop;
end
$$;

-- Reserve the worst case of a request, if that leaves the day below a share of its budget and the task within its limits.
-- Requests do not wait for each other if one from every connection fits in the rest of the budget, since no more can be
-- hidden from this one. Whoever goes beyond the share waits for them all.
create function stewardry.reserve_if_room(
    _id uuid, _task uuid, _agent text, _model text, _input integer, _output integer, _cost float8, _lasts interval,
    _budget float8, _share float8, _task_tokens float8, _task_cost float8
) returns boolean language plpgsql as $$
declare
    _day date := (now() at time zone 'UTC')::date;
    _lock bigint := hashtextextended('stewardry spending ' || _agent, 0);
    _taken float8;
    _settled bigint;
begin
    perform from stewardry.tasks where key = _task for no key update;
    select coalesce(budget, _budget) into _budget from stewardry.spending where agent = _agent and day = _day;
    if not found or _cost is null or exists (select from stewardry.reservations where task = _task) then
        return false;
    end if;
    if _cost * current_setting('max_connections')::integer <= _budget * (1 - _share) then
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
    select (select spent from stewardry.spending where agent = _agent and day = _day) + coalesce(sum(cost), 0),
        count(*) filter (where task is null)
    into _taken, _settled from stewardry.reservations where agent = _agent and day = _day;
    if _taken + _cost >= _budget * _share then
        return false;
    end if;
    insert into stewardry.reservations (id, task, agent, day, model, input_tokens, output_tokens, cost, expires_at)
    values (_id, _task, _agent, _day, _model, _input, _output, _cost, clock_timestamp() + _lasts);
    if _settled >= 20 then
        perform stewardry.add_settled(_agent);
    end if;
    return true;
end
$$;
