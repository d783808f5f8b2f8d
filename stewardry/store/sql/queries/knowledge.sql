-- name: facts
select name, keyed, key, value from stewardry.facts where task = $1 and value is not null;

-- name: lift
insert into stewardry.facts as fact (task, name, keyed, key, value, step, position)
values ($1, $2, $3::text is not null, coalesce($3, ''), $4::text::json, $5, $6)
on conflict (task, name, keyed, key) do update set value = excluded.value, step = $5, position = $6
where (fact.step, fact.position) <= ($5, $6);

-- name: forget
update stewardry.facts set value = null where task = $1 and name = $2 and (step, position) < ($3, $4);

-- name: inherit
insert into stewardry.facts select $1, name, keyed, key, value, 0, 0 from stewardry.facts where task = $2
on conflict do nothing;

-- name: taint
update stewardry.tasks set taint = $2, tainted_in = $3 where key = $1 and taint is null returning true;

-- name: set_phase
update stewardry.tasks set phase = $2 where key = $1;

-- name: save_placeholders
insert into stewardry.placeholders select $1, * from unnest($2::text[], $3::text[]) on conflict do nothing;

-- name: placeholders
select placeholder, value from stewardry.placeholders where task = $1 and placeholder = any($2::text[]);

-- name: note_private
insert into stewardry.private_reads as known values ($1, $2, $3, $4)
on conflict (root, task) do update set step = $3, tool = $4 where known.step > $3;

-- name: private_read
select tool from stewardry.private_reads where root = $1 and (task <> $2 or step < $3) limit 1;
