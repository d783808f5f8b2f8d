-- name: sign
insert into stewardry.signatures (task, id, signal, payload) values ($1, $2, $3, $4) on conflict do nothing;

-- name: demanded
select stewardry.demands_signatures(task) from stewardry.tasks task where key = $1;

-- name: take
-- From here on `at` is when it was taken, which tells the handovers that a resume can have been for.
update stewardry.signatures set run = $4, at = case when run is null then clock_timestamp() else at end
where task = $1 and id = $2 and signal = $3 and coalesce(run, $4) = $4 returning payload;

-- name: on_items
select signal, payload from stewardry.signatures where task = $1 and payload ->> 'id' = any($2::text[]);

-- name: backs_grant
-- Each signature is good for one grant of its tool.
select not stewardry.demands_signatures(task) or (
    select count(*) from stewardry.signatures
    where signatures.task = $1 and signal = 'grant' and run is not null and payload ->> 'tool' = $2
) > (
    select count(*) from stewardry.grants where grants.task = $1 and tool = $2 and signed
) from stewardry.tasks task where key = $1;

-- name: resumes_since
select signal, payload from stewardry.signatures where task = $1 and signal = 'resume' and at >= $2;

-- name: calls
select body, -- include: calls.result_unless_large
as result, accepted from stewardry.calls where task = $1 and (result is null or step = any($2::integer[]));
