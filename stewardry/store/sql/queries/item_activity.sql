-- name: note_queued
insert into stewardry.queued_answers (task, item, delivery, action, sender, sent_at, after_seq)
select task.key, item.id, $4, $5, $6, now() - $7::interval, coalesce((
    select seq from stewardry.events where events.task = task.key and at < now() - $7::interval order by seq desc limit 1
), 0)
from stewardry.tasks task join stewardry.items item on item.task = task.key
where task.id = $1 and item.open and (item.id = $2 or ($2::text is null and item.body ->> 'kind' = any($3::text[])))
    and stewardry.in_tenant(task.tenant, $own_tenant)
on conflict do nothing;

-- name: of_items
select task.id as task, item.id as item, -- include: item_activity.replies
as replies, -- include: item_activity.queued
as queued
from unnest($1::text[], $2::text[]) wanted (task, item)
join stewardry.tasks task on task.id = wanted.task
join stewardry.items item on item.task = task.key and item.id = wanted.item
where item.open and stewardry.in_tenant(task.tenant, $own_tenant);

-- name: replies
-- What staff have told the user since the agent's last step.
case when item.body ->> 'kind' <> 'handover' then '[]' else (
    select coalesce(json_agg(sent.* order by seq), '[]') from (
        select seq, at, body ->> 'by' as "by", body ->> 'text' as text, (
            select count(*) from stewardry.events later
            where later.task = task.key and later.seq > events.seq and later.type = 'message'
        ) as messages_since
        from stewardry.events
        where events.task = task.key and type = 'replied' and seq > coalesce((
            select seq from stewardry.events where events.task = task.key and type = 'planned' order by seq desc limit 1
        ), 0)
        order by seq desc limit $3
    ) sent
) end

-- name: queued
-- A worker that starts takes all that is queued, so the first sign of any answer means that none waits.
(
    select coalesce(json_agg(answer.* order by at), '[]') from (
        select action, sender as "by", sent_at as at, since.refusal
        from stewardry.queued_answers queued, lateral (
            select count(*) > 0 as taken,
                min(body ->> 'reason') filter (where strpos(body ->> 'payload', queued.delivery) > 0) as refusal
            from stewardry.events
            where events.task = task.key and seq > queued.after_seq
                and type in ('voted', 'decided', 'refused', 'message', 'replied')
        ) since
        where queued.task = task.key and queued.item = item.id and (not since.taken or since.refusal is not null)
        order by sent_at desc limit $3
    ) answer
)
