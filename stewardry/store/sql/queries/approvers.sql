-- name: writes
select call.step, call.position, call.body ->> 'tool' as tool, call.body -> 'verdict' as verdict, (
    select decision -> 'ballot' from stewardry.items item
    where item.task = $1 and item.step = call.step and item.body ->> 'kind' = 'approval'
        and (item.body ->> 'position')::integer = call.position and decision ->> 'outcome' = 'approved'
    order by opened_at desc limit 1
) as ballot, exists (select from stewardry.grants where task = $1 and tool = call.body ->> 'tool') as granted
from stewardry.calls call
where call.task = $1 and ($2::integer is null or call.step = $2) and call.body ->> 'writes' = 'true';

-- name: propose_undo
insert into stewardry.signatures as earlier (task, id, signal, payload) values ($1, $2, 'undo', $3)
on conflict (task, id) do update set payload = $3 where earlier.run is null;

-- name: take_undo
update stewardry.signatures set run = $3 where task = $1 and id = $2 and signal = 'undo' and run is null;

-- name: undo_starter
select payload from stewardry.signatures where task = $1 and signal = 'undo' and run = $2;
