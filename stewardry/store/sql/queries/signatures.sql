-- name: sign
insert into stewardry.signatures (task, id, signal, payload) values ($1, $2, $3, $4) on conflict do nothing;

-- name: demanded
select stewardry.demands_signatures(task) from stewardry.tasks task where key = $1;

-- name: take
update stewardry.signatures set run = $4
where task = $1 and id = $2 and signal = $3 and coalesce(run, $4) = $4 returning payload;

-- name: on_items
select signal, payload from stewardry.signatures where task = $1 and payload ->> 'id' = any($2::text[]);
