-- name: add
insert into stewardry.consent_requests (
    id, task, step, position, number, tenant, "user", consent, replaces, page, item, ends_on_message, pauses_on,
    key_id, encrypted
) values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) on conflict do nothing;

-- name: answer
-- How the user has answered `request`, or null.
case when exists (
    select from stewardry.consents given
    where given.id = request.consent and given.account is distinct from request.replaces
        and to_jsonb(given.asked) @> (request.item -> 'scopes')::jsonb
) then 'given' when request.declined then 'declined' end

-- name: of_step
select request.item, position, consent, pauses_on, coalesce(shown.decision ->> 'outcome', -- include: consent_requests.answer
) as outcome
from stewardry.consent_requests request left join stewardry.items shown on (shown.task, shown.id) = (request.task, request.id)
where request.task = $1 and request.step = $2 order by number;

-- name: answered
select id, step, "user", outcome from stewardry.consent_requests request, coalesce(-- include: consent_requests.answer
, case when ends_on_message and exists (select from stewardry.inputs where task = $1 and step is null) then 'answered' end
) outcome where task = $1 and id = any($2::text[]) and outcome is not null;

-- name: unheard
select true from stewardry.consent_requests request
join stewardry.items shown on (shown.task, shown.id) = (request.task, request.id)
where request.task = $1 and shown.open and (-- include: consent_requests.answer
) is not null;

-- name: open
select request.* from stewardry.consent_requests request
join stewardry.items shown on (shown.task, shown.id) = (request.task, request.id)
where request.tenant is not distinct from $own_tenant and request."user" = $1 and (page is not null) = any($2::boolean[])
    and shown.open and (-- include: consent_requests.answer
    ) is null
order by shown.opened_at;

-- name: start
update stewardry.consent_requests set state = $2, verifier = $3, asked = $4, started_at = now()
where id = $1 and tenant is not distinct from $own_tenant;

-- name: page
select page from stewardry.consent_requests where state = $1 and stewardry.in_tenant(tenant, $own_tenant);

-- name: finish
with started as (
    select * from stewardry.consent_requests where state = $1 and stewardry.in_tenant(tenant, $own_tenant) for update
), ended as (
    update stewardry.consent_requests set state = null, verifier = null where id in (select id from started)
)
select * from started where started_at > now() - $2::interval;

-- name: waiting
-- An item may be yet to open, so this goes by the tasks.
select distinct task.key, task.id from stewardry.consent_requests request join stewardry.tasks task on task.key = request.task
left join stewardry.items shown on (shown.task, shown.id) = (request.task, request.id)
where request.tenant is not distinct from $own_tenant and request."user" = $1 and consent = $2 and shown.decision is null
    and task.state not in ('completed', 'failed', 'cancelled');

-- name: decline
update stewardry.consent_requests set declined = true
where tenant is not distinct from $own_tenant and "user" = $1 and consent = $2 and not declined;

-- name: drop
delete from stewardry.consent_requests where task = any($1::uuid[]);
