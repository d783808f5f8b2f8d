-- name: attempts
select -- include: ledger.attempt
from stewardry.writes where task = $1 and step = $2 and position = $3 order by number;

-- name: claim
with claimed as (
    insert into stewardry.writes (
        task, step, position, number, claim, tool, arguments, with_defaults, digest, basis, approvers, undoes
    )
    select $task, $step, $position, $attempt, $token, $tool, $arguments, $with_defaults, $digest, $basis, $approvers, $undoes
    where stewardry.obstacle_to_claim($task, $step, $position, $attempt, $token, $basis, false) is null
        and -- include: events.whole
    returning 1
), task as (
    update stewardry.tasks set
    -- include: events.totals
    where key = $task and exists (select from claimed) returning *
),
-- include: events.rows

-- name: settle
-- Only an attempt whose outcome was unknown can be settled again, by its late outcome.
with settled as (
    update stewardry.writes set outcome = $outcome, settlement = $settlement, settled_at = clock_timestamp()
    where task = (select key from stewardry.tasks where key = $task for no key update)
        and step = $step and position = $position and number = $attempt
        and (settlement is null or (settlement ->> 'outcome' = 'unknown' and $outcome <> 'unknown'))
        and ($even_overtaken or not stewardry.overtaken($task, $step, $position, $attempt))
    returning 1
), task as (
    update stewardry.tasks set
    -- include: events.totals
    where key = $task and exists (select from settled) returning *
),
-- include: events.rows

-- name: unfinished
select -- include: ledger.attempt
from stewardry.writes write join stewardry.calls call using (task, step, position)
where task = $1 and call.result is null order by step, position, number;

-- name: conclude
update stewardry.writes set outcome = $4, settlement = $5, settled_at = clock_timestamp()
where task = $1 and step = $2 and position = $3 and coalesce(outcome, 'unknown') in ('accepted', 'unknown');

-- name: all
select call.result, -- include: ledger.attempt
from stewardry.writes write join stewardry.calls call using (task, step, position)
where task = $1 order by step, position, number;

-- name: answers
-- An answer that came before its item has a row with no kind.
select id, decision from stewardry.items
where task = $1 and decision is not null and coalesce(body ->> 'kind', 'callback') in ('unknown_outcome', 'callback');

-- name: rule_out
update stewardry.writes set outcome = 'not_landed'
where task = $1 and step = $2 and position = $3 and coalesce(outcome, 'unknown') in ('unknown', 'accepted');

-- name: attempt
-- The columns of an `Attempt`.
step, position, number, tool, arguments, basis, extract(epoch from clock_timestamp() - claimed_at)::float8 as age, settlement

-- name: obstacle
select coalesce(
    stewardry.obstacle_to_claim($1, $2, $3, $4, $5, $6, $7),
    (select 'paused' from stewardry.tasks where key = $1 and above <> '{}' and stewardry.paused_above(above)),
    (select 'unswept' from stewardry.watched_queues where $7 and -- include: sweeps.in_doubt
    limit 1)
);

-- name: overtaken
select stewardry.overtaken($1, $2, $3, $4);
