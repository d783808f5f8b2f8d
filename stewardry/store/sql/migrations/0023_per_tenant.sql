-- Totals, memory, trigger events, halts, budgets and erasure within a tenant. Rows with no tenant stay as they are.

-- The name under which a tenant's share of an agent's writes and memories is kept. Neither name can have a slash.
create function stewardry.agent_in(tenant text, agent text) returns text immutable parallel safe language sql as $$
    select case when tenant is null then agent else tenant || '/' || agent end
$$;

create function stewardry.agents_in(tenant text, agents text[]) returns text[] immutable parallel safe language plpgsql as $$
begin
    if tenant is null then
        return agents;
    end if;
    return array(select stewardry.agent_in(tenant, agent) from unnest(agents) agent);
end
$$;

-- The tenants whose tasks an agent takes. Null is all of them.
alter table stewardry.agents add column tenants text[];

create function stewardry.open_to(tenants text[], tenant text) returns boolean immutable parallel safe language sql as $$
    select tenant is null or tenants is null or tenant = any(tenants)
$$;

create index uploads_by_tenant on stewardry.uploads (tenant) where tenant is not null;

-- Totals, subtotals and business keys all go by a write's `agents`.
create or replace function stewardry.name_the_writer() returns trigger language plpgsql as $$
begin
    select stewardry.agents_in(tenant, above_agents || agent), stewardry.key_digest(to_jsonb("user" ->> 'id'))
    into new.agents, new.user_digest from stewardry.tasks where key = new.task;
    return new;
end
$$;

alter table stewardry.write_digests add column tenant text;
alter table stewardry.write_digests
    add column agents text[] generated always as (stewardry.agents_in(tenant, above_agents || agent)) stored;
drop index stewardry.write_digests_by_terms;
create index write_digests_by_terms on stewardry.write_digests using gin (
    stewardry.search_terms(agents, tool, "user", keys, stewardry.shape(keys, true), claimed_at)
) with (fastupdate = off);

create or replace view stewardry.countable as
select task, step, position, number, null::text as digested, agents, tool, user_digest, keys,
    coalesce(with_defaults, arguments) as arguments, null::jsonb as amounts, outcome, claimed_at,
    stewardry.shape(keys, false) as shape,
    stewardry.search_terms(agents, tool, user_digest, keys, stewardry.shape(keys, false), claimed_at) as terms
from stewardry.writes
union all
select null::uuid, null::integer, null::integer, null::integer, id, agents, tool, "user", keys,
    null::json, amounts, 'landed'::text, claimed_at, stewardry.shape(keys, true),
    stewardry.search_terms(agents, tool, "user", keys, stewardry.shape(keys, true), claimed_at)
from stewardry.write_digests;

-- A memory's `agent` is as `agent_in` gives it, so a release that knows no tenants recalls none of theirs.
alter table stewardry.memories add column tenant text;
create index memories_by_tenant on stewardry.memories (tenant) where tenant is not null;

alter table stewardry.arrivals add column tenant text;
create index arrivals_by_tenant on stewardry.arrivals (tenant, received_at) where tenant is not null;

-- These two outlive their tasks, and an erasure must find them.
alter table stewardry.chat_messages add column tenant text;
alter table stewardry.task_digests add column tenant text;

-- Stands for a user in such rows. No id has a zero byte, so none of the platform's users has a tenant's user's digest.
create function stewardry.user_digest(tenant text, "user" text) returns bytea stable language sql as $$
    select sha256(coalesce(convert_to(tenant, 'UTF8') || decode('00', 'hex'), '') || convert_to("user", 'UTF8'))
$$;

-- As `halts`, which hold every tenant's tasks, for the tasks of one. Each stop says whether the platform made it.
create table stewardry.tenant_halts (
    agent text not null,
    "by" text not null,
    note text,
    at timestamptz not null default clock_timestamp(),
    later json not null default '[]',
    tenant text not null,
    by_platform boolean not null,
    primary key (tenant, agent)
);

create view stewardry.all_halts as
select agent, "by", note, at, later, null::text as tenant, false as by_platform from stewardry.halts
union all
select agent, "by", note, at, later, tenant, by_platform from stewardry.tenant_halts;

-- The halts that hold a task. `_agents` are its own and those above it. Postgres inlines this.
create function stewardry.halts_on(_agents text[], _tenant text) returns setof stewardry.all_halts stable language sql as $$
    select * from stewardry.all_halts where (agent = '*' or agent = any(_agents)) and (tenant is null or tenant = _tenant)
$$;

create or replace view stewardry.task_rows as
select
    key, id, agent, version, goal, "user", terms, step, active_ms, input_tokens + output_tokens as tokens,
    phase, taint, tainted_in, created_at, clock_timestamp() as now,
    (
        select coalesce(json_object_agg(tool, until order by number), '{}')
        from stewardry.grants where grants.task = task.key
    ) as grants,
    (select to_json(halt.*) from stewardry.halts_on(task.above_agents || task.agent, task.tenant) halt limit 1) as halt,
    lineage, next_version, coalesce(attachments, '[]') as attachments, tenant
from stewardry.tasks task;

-- What stands in the way of an attempt at a write, if anything. It takes the locks that keep it so.
create or replace function stewardry.obstacle_to_claim(
    _task uuid, _step integer, _position integer, _number integer, _claim uuid, _basis text, _contested boolean
) returns text language plpgsql as $$
declare
    _row record;
    _holder uuid;
    _agent text;
begin
    select above_agents || agent as agents, tenant, state, cancelling into _row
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
    if exists (select from stewardry.halts_on(_row.agents, _row.tenant)) then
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
            perform pg_advisory_xact_lock(hashtextextended('stewardry ledger ' || stewardry.agent_in(_row.tenant, _agent), 0));
        end loop;
    end if;
    return null;
end
$$;

-- For a tenant's account and that day only: what the platform allows it, and what its own admin has lowered that to.
alter table stewardry.account_spending add column allowed float8, add column lowered_to float8;

-- The agent's budget when that last held a tenant's task. The handover leaves it out, since it is what all have spent.
alter table stewardry.tasks add column held_at_budget float8;

create function stewardry.account_name(scope text, owner text, tenant text, priced boolean) returns text stable language sql as $$
    select scope || ' ' || left(encode(sha256(convert_to(owner, 'UTF8')), 'hex'), 32)
        || coalesce(' of ' || tenant, '') || case when priced then '' else ' tokens' end
$$;

-- A tenant's budget for today, and the most that it may make that itself. `_limits` are the agent's deployed ones.
create function stewardry.tenant_budget(
    _agent text, _tenant text, _priced boolean, _limits json, out budget float8, out most float8
) stable strict language plpgsql as $$
declare
    _setting text := case when _priced then 'daily_cost' else 'daily_unpriced_tokens' end;
begin
    select allowed, lowered_to into most, budget from stewardry.account_spending
    where agent = _agent and day = (now() at time zone 'UTC')::date
        and account = stewardry.account_name('tenant', _tenant, _tenant, _priced);
    most := coalesce(
        most, (_limits ->> ('tenant_' || _setting))::float8,
        coalesce(stewardry.day_budget(_agent, _priced), (_limits ->> _setting)::float8) / 2
    );
    budget := least(budget, most);
end
$$;

-- The accounts that a top-level task and its sub-tasks spend from today. One with no budget is only counted, so that a
-- limit that is deployed at noon knows of the morning. `own` are the worker's limits, for an agent that has none deployed.
create or replace function stewardry.accounts(task stewardry.tasks, own json)
returns table (account text, setting text, budget float8, priced boolean) stable language sql as $$
    select stewardry.account_name(scope, owner, task.tenant, priced), prefix || of_agent, amount, priced
    from stewardry.agents agent
    cross join (values (true, 'daily_cost'), (false, 'daily_unpriced_tokens')) units (priced, of_agent)
    cross join lateral (
        select (coalesce(agent.daily_limits, own) ->> ('user_' || of_agent))::float8 as of_user,
            (stewardry.tenant_budget(agent.name, task.tenant, priced, coalesce(agent.daily_limits, own, '{}'))).budget
                as of_tenant,
            coalesce(stewardry.day_budget(agent.name, priced), (own ->> of_agent)::float8) as whole,
            task."user" ->> 'id' as "user", exists (
                select from stewardry.requester_tasks marked
                where (marked.agent, digest) = (task.agent, stewardry.requester_digest(task.id, task."user" ->> 'id'))
            ) as requested
    ) known
    cross join lateral (values
        ('tenant', task.tenant, 'tenant_', of_tenant),
        ('user', "user", 'user_', of_user),
        ('requester', case when requested then "user" end, 'user_',
            case when of_user is null then coalesce(of_tenant, whole) / 10 end)
    ) scopes (scope, owner, prefix, amount)
    where agent.name = task.agent and owner is not null
$$;
