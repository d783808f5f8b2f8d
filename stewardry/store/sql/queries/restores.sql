-- name: standing
select task.step, task.updated_at, last.seq, last.at, array(
    select number from unnest($2::bigint[], $3::timestamptz[]) with ordinality wanted (seq, at, number)
    where not exists (select from stewardry.events where (events.task, seq, at) = ($1, wanted.seq, wanted.at))
) as missing, array(
    select unnest($4::uuid[]) except select claim from stewardry.writes where writes.task = $1 and cardinality($4) > 0
) as unclaimed
from stewardry.tasks task left join stewardry.events last on last.task = task.key and last.seq = task.last_seq
where task.key = $1;

-- name: accounted_for
-- Whether the journal can tell what became of a call.
select exists (select from stewardry.writes where (task, step, position) = ($1, $2, $3))
    or exists (select from stewardry.calls where (task, step, position) = ($1, $2, $3) and result is not null);

-- name: keep_lost
insert into stewardry.lost_writes (claim, task, body) values ($1, $2, $3) on conflict do nothing returning true;

-- name: lost
select body from stewardry.lost_writes
where task = any(array(select key from stewardry.tasks where key = $1 or above @> array[$1::uuid]))
order by body ->> 'at';

-- name: lost_by_caller
-- A write of which not even the digest is known could be any, so it counts for a shorter time.
select lost.body from stewardry.lost_writes lost
join stewardry.tasks other on other.key = lost.task
join stewardry.tasks task on task.key = $1 and task.key <> other.key and task.agent = other.agent
    and task.tenant is not distinct from other.tenant and task."user" ->> 'id' = other."user" ->> 'id'
where coalesce(lost.body ->> 'digest', $2) = $2
    and (lost.body ->> 'at')::timestamptz > now() - case when lost.body ->> 'digest' is null then $4::interval else $3::interval end
order by lost.body ->> 'at';
