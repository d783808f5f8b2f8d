-- A halt's own columns are its first stop. These are the stops that came while it was in force, the oldest first.
alter table stewardry.halts add column later json not null default '[]';

alter table stewardry.agents
    -- `requesters` is also true for a file that left the key out, if an earlier release wrote it. This is true only if
    -- the file said so. An agent is open when both are, so a worker of either release can close it.
    add column opted_in boolean not null default false,
    alter column requesters set default false,
    -- Those that the agent file's policy names.
    add column roles text[] not null default '{}';

-- The roles that a version's approvals name, whichever release stored it.
alter table stewardry.agent_versions add column roles jsonb not null generated always as (
    jsonb_path_query_array(definition::jsonb, '$.tools.*.approval.roles[*]')
    || jsonb_path_query_array(definition::jsonb, '$.tools.*.approval.escalate_to[*]')
    || jsonb_path_query_array(definition::jsonb, '$.tools.*.rules[*].approval.roles[*]')
    || jsonb_path_query_array(definition::jsonb, '$.tools.*.rules[*].approval.escalate_to[*]')
    || jsonb_path_query_array(definition::jsonb, '$.plan_approval.roles[*]')
    || jsonb_path_query_array(definition::jsonb, '$.plan_approval.escalate_to[*]')
) stored;

-- Whether the policy of one of these agents or versions holds for a task: its own, or that of a task above it with no
-- delegate in between. A version counts only while the task may still need an answer on that version's terms.
create function stewardry.governed_by(task stewardry.tasks, agents text[], versions text[]) returns boolean
stable language sql as $$
    select exists (
        select from (
            select task.agent, task.version
            union all
            select above ->> 'agent', above ->> 'version' from json_array_elements(task.lineage) above
            where above ->> 'binds' = 'true'
        ) policy (agent, version)
        where policy.agent = any(agents) or policy.version = any(versions) and (
            task.state not in ('failed', 'completed', 'cancelled')
            or exists (select from stewardry.items item where item.task = task.key and item.open)
        )
    )
$$;

-- Whether a task is in a scope; with null for `agents`, every task is. Postgres inlines this, so most rows cost no call.
create function stewardry.in_scope(task stewardry.tasks, agents text[], versions text[]) returns boolean
stable language sql as $$
    select agents is null or task.agent = any(agents) or (
        (task.above_agents && agents or task.version = any(versions) or task.above <> '{}' and versions <> '{}')
        and stewardry.governed_by(task, agents, versions)
    ) is true
$$;
