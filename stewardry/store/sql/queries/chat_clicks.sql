-- name: store
with swept as (
    delete from stewardry.chat_clicks where (app, id) in (
        select app, id from stewardry.chat_clicks where next_try is null and received_at < now() - interval '7 days'
        limit 100 for update skip locked
    )
)
insert into stewardry.chat_clicks (app, id, item, body)
values ($1, $2, (select item from stewardry.chat_messages where id = $3), $4) on conflict do nothing;

-- name: claim
update stewardry.chat_clicks set tries = tries + 1, next_try = clock_timestamp() + $3::interval
where (app, id) in (
    select app, id from stewardry.chat_clicks click
    where app = $1 and next_try <= now() and not exists (
        select from stewardry.chat_clicks earlier
        where earlier.next_try is not null and earlier.item = click.item and earlier.received_at < click.received_at
    )
    order by received_at limit $2 for update skip locked
)
returning body as click, tries, received_at;

-- name: put_off
update stewardry.chat_clicks set next_try = clock_timestamp() + $3::interval
where app = $1 and id = $2 and next_try is not null;

-- name: finish
update stewardry.chat_clicks set next_try = null, body = null where app = $1 and id = $2;
