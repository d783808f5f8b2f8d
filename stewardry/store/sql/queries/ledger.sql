-- name: attempts
select step, position, number, tool, arguments, basis, clock_timestamp() - claimed_at as age, settlement
from stewardry.writes where task = $1 and step = $2 and position = $3 order by number;

-- name: claim
insert into stewardry.writes (
    task, step, position, number, claim, tool, arguments, with_defaults, digest, basis, approvers, undoes
)
select $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12
where exists (select from stewardry.calls where task = $1 and step = $2 and position = $3 and result is null)
    and not exists (select from stewardry.writes where task = $1 and step = $2 and position = $3 
        and outcome in ('landed', 'accepted'))
on conflict do nothing returning true;

-- name: claimed_by
select claim from stewardry.writes where task = $1 and step = $2 and position = $3 and number = $4;

-- name: settle
-- Only an attempt whose outcome was unknown can be settled again, by its late outcome.
update stewardry.writes set outcome = $5, settlement = $6, settled_at = clock_timestamp()
where task = $1 and step = $2 and position = $3 and number = $4
    and (settlement is null or (settlement ->> 'outcome' = 'unknown' and $5 <> 'unknown'))
returning exists (
    select from stewardry.items where task = $1 and step = $2 and body ->> 'kind' = 'unknown_outcome' and opened_at > claimed_at
) or exists (select from stewardry.writes later where (later.task, later.step, later.position) = ($1, $2, $3) and later.number > $4);

-- name: unfinished
select write.step, write.position, number, tool, arguments, basis, clock_timestamp() - claimed_at as age, settlement
from stewardry.writes write join stewardry.calls call using (task, step, position)
where task = $1 and call.result is null order by step, position, number;

-- name: conclude
update stewardry.writes set outcome = $4, settlement = $5, settled_at = clock_timestamp()
where task = $1 and step = $2 and position = $3 and coalesce(outcome, 'unknown') in ('accepted', 'unknown');

-- name: all
select write.step, write.position, number, tool, arguments, basis, clock_timestamp() - claimed_at as age, settlement,
    call.result
from stewardry.writes write join stewardry.calls call using (task, step, position)
where task = $1 order by step, position, number;

-- name: rule_out
update stewardry.writes set outcome = 'not_landed'
where task = $1 and step = $2 and position = $3 and coalesce(outcome, 'unknown') in ('unknown', 'accepted');
