-- name: count
insert into stewardry.failures as failure (task, activity, count, error, passing) values ($1, $2, $3, $4, $5)
on conflict (task, activity) do update set count = failure.count + $3, error = $4, passing = $5 returning count;

-- name: given_up
select error, passing from stewardry.failures where task = $1 and activity = $2 and count >= $3;

-- name: note_attempt
insert into stewardry.crashes (task, step, position, activity, attempt, confirmed) values ($1, $2, $3, $4, $5, false)
on conflict do nothing;

-- name: forget_attempt
delete from stewardry.crashes where (task, step, position, activity, attempt) = ($1, $2, $3, $4, $5);

-- name: confirm_crash
update stewardry.crashes set confirmed = true where (task, step, position, activity, attempt) = ($1, $2, $3, $4, $5);

-- name: note_crash
insert into stewardry.crashes (task, step, position, activity, attempt, confirmed) values ($1, $2, $3, $4, $5, true)
on conflict (task, step, position, activity, attempt) do update set confirmed = true;

-- name: crashes
select count(*) as ever, count(*) filter (where activity = $4) as in_activity
from stewardry.crashes where task = $1 and step = $2 and position = $3 and confirmed;

-- name: quarantine
insert into stewardry.quarantines (agent, tool, until) values ($1, $2, now() + $3::interval)
on conflict (agent, tool) do update set until = excluded.until;

-- name: quarantined
select agent, tool, extract(epoch from until - now())::float8 as seconds from stewardry.quarantines where until > now();

-- name: sender_may_be_alive
select exists (
    select from stewardry.writes write join pg_stat_activity connection on connection.pid = write.backend
    where (task, step, position, number) = ($1, $2, $3, $4)
);
