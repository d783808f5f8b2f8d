-- name: by_group
select agent, version, day,
    case grouping(agent, version, day) when 7 then 'total' when 6 then 'days' when 3 then 'agents' else 'versions' end as by,
    count(*) as tasks, count(*) filter (where ended) as ended,
    count(*) filter (where state = 'completed' and goal_met is not false) as succeeded,
    coalesce(sum(step) filter (where ended), 0) as steps,
    sum(tool_calls) as tool_calls, sum(tool_failures) as tool_failures, sum(misuses) as misuses,
    sum(retries) as retries, sum(trips) as trips, count(*) filter (where takeovers > 0) as taken_over,
    sum(input_tokens + output_tokens)::bigint as tokens, sum(cost)::float8 as cost,
    coalesce(sum(unpriced_requests), 0) as unpriced_requests
from stewardry.tasks cross join lateral (
    select (created_at at time zone 'UTC')::date as day, state in ('failed', 'completed', 'cancelled') as ended
) derived
where ($1::text is null or agent = $1) and created_at > now() - $2::interval and terms ->> 'undoes' is null
    and coalesce(origin ->> 'kind', 'production') = $3 and ($4::text[] is null or agent = any($4))
    and stewardry.in_tenant(tenant, $own_tenant)
group by grouping sets ((), (day), (agent), (agent, version)) having count(*) > 0
order by agent, day, min(created_at);

-- name: open_tasks
select agent, state, count(*) from stewardry.tasks
where state in ('created', 'running', 'waiting_input', 'waiting_approval', 'paused')
    and agent in (select name from stewardry.agents)
group by agent, state;

-- name: open_items
select agent, case when body ->> 'stalled' is null then body ->> 'kind' else 'stalled' end as kind, count(*),
    extract(epoch from now() - min(opened_at))::float8 as oldest
from stewardry.items
where open and staff and body ->> 'kind' in ('approval', 'question', 'unknown_outcome', 'handover')
    and agent in (select name from stewardry.agents)
group by 1, 2;

-- name: outages
select agent, coalesce(body ->> 'outage', body ->> 'subject') as subject, count(distinct task) from stewardry.items
where open and (body ->> 'kind' = 'outage' or body ->> 'outage' is not null) group by 1, 2;
