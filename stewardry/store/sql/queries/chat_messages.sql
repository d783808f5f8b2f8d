-- name: claim
-- Approvals go before notifications and deletions.
update stewardry.chat_messages set tries = tries + 1, leased_until = clock_timestamp() + $2::interval
where id = (
    select id from stewardry.chat_messages where app = $1 and next_try <= now() and leased_until <= now()
    order by text is not null or erased, next_try limit 1 for update skip locked
)
returning *;

-- name: find
select * from stewardry.chat_messages where app = $1 and id = $2;

-- name: subject
select task.id as task, task.agent, task.goal, task."user", task.tenant, task.state, item.open, item.decision,
    case when item.body ->> 'kind' = 'approval' then item.body end as approval, -- include: attachments.on_card
as attachments
from stewardry.tasks task left join stewardry.items item on item.task = task.key and item.id = $2 where task.key = $1;

-- name: sent
update stewardry.chat_messages
set posted_as = coalesce($3, posted_as), shown = $4, seen = coalesce($5, seen), tries = 0, error = null,
    seen_at = case when seen < $5 then clock_timestamp() else seen_at end,
    next_try = case when revision <> $2 then next_try end, leased_until = '-infinity'
where id = $1;

-- name: failed
-- The app may have taken the request, so what the message shows is no longer known.
update stewardry.chat_messages
set shown = null, error = $3, leased_until = '-infinity',
    next_try = coalesce(clock_timestamp() + $4::interval, case when revision <> $2 then next_try end)
where id = $1;

-- name: redraw
update stewardry.chat_messages
set shown = null, revision = revision + 1, next_try = coalesce(next_try, clock_timestamp()) where id = $1;

-- name: forget
delete from stewardry.chat_messages where id = $1;

-- name: erase
-- With null for the user, all of the session's tenant.
update stewardry.chat_messages
set erased = true, user_digest = null, revision = revision + 1, next_try = clock_timestamp()
where user_digest = stewardry.user_digest($own_tenant, $1) or $1 is null and tenant = $own_tenant;

-- name: drop_stale
-- Of pruned tasks. One that an erasure could ask for is kept.
delete from stewardry.chat_messages message
where next_try is null and (user_digest is null and tenant is null or posted_as is null)
    and not exists (select from stewardry.tasks where key = message.task and not pruned);

-- name: backlog
select count(*) as count, max(error) as error from stewardry.chat_messages
where app = $1 and next_try is not null and (error is not null or next_try < now() - interval '1 minute');
