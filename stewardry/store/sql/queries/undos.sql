-- name: writers
-- A task, and those below it that have sent a write or are above one that has. Each comes after its parent.
with wrote as (
    select above || key as chain from stewardry.tasks task
    where (key = $1 or above @> array[$1::uuid]) and exists (select from stewardry.writes where writes.task = task.key)
)
select key, id, agent, lineage, state from stewardry.tasks
where key = $1 or (above @> array[$1::uuid] and key in (select unnest(chain) from wrote))
order by cardinality(above), created_at;

-- name: order
select task, step, position from stewardry.writes where task = any($1::uuid[])
group by task, step, position order by max(claimed_at) desc, step desc, position desc;

-- name: compensations
select body ->> 'undoes' as undoes, result from stewardry.calls
where task = any(array(select key from stewardry.tasks where key = $1 or above @> array[$1::uuid]))
    and body ->> 'undoes' is not null;

-- name: share
select writes from stewardry.undo_shares where task = $1;

-- name: give_share
insert into stewardry.undo_shares (task, writes) values ($1, $2);

-- name: shares
select key, id, agent, goal, state, reason, created_at, writes
from stewardry.tasks task join stewardry.undo_shares share on share.task = task.key
where above @> array[$1::uuid] and above[cardinality(above)] = $1 order by created_at;
