-- Null is the platform.
alter table stewardry.tasks add column tenant text;
create index tasks_by_tenant on stewardry.tasks (tenant, created_at) where tenant is not null;

alter table stewardry.tokens
    add column tenant text,
    add column attributes json not null default '{}',
    add column made_by json;
create index tokens_by_tenant on stewardry.tokens (tenant, created_at) where tenant is not null;

alter table stewardry.uploads add column tenant text;
alter table stewardry.chat_accounts add column tenant text;

-- Whether a row of `tenant` is within reach of a session of `own`. The platform's reaches all. Postgres inlines this.
create function stewardry.in_tenant(tenant text, own text) returns boolean immutable parallel safe language sql as $$
    select own is null or tenant is not null and tenant = own
$$;

-- The full id that a tenant's choice of an id stands for.
create function stewardry.task_id(tenant text, id text) returns text immutable parallel safe language sql as $$
    select case when tenant is null or starts_with(id, 'tenant~' || tenant || '~') then id else 'tenant~' || tenant || '~' || id end
$$;

create or replace view stewardry.task_rows as
select
    key, id, agent, version, goal, "user", terms, step, active_ms, input_tokens + output_tokens as tokens,
    phase, taint, tainted_in, created_at, clock_timestamp() as now,
    (
        select coalesce(json_object_agg(tool, until order by number), '{}')
        from stewardry.grants where grants.task = task.key
    ) as grants,
    (
        select to_json(halt.*) from stewardry.halts halt
        where halt.agent in ('*', task.agent) or halt.agent = any(task.above_agents) limit 1
    ) as halt,
    lineage, next_version, coalesce(attachments, '[]') as attachments, tenant
from stewardry.tasks task;
