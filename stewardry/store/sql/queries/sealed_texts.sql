-- name: save
insert into stewardry.sealed_texts (root, handle, task, source, value, opening, of_error)
select distinct on (handle) $1, handle, $2, source, case when count(*) over (partition by handle) = 1 then value::json end, opening, $7
from unnest($3::text[], $4::text[], $5::text[], $6::text[]) given (handle, source, value, opening)
on conflict (root, handle) do update set value = null;

-- name: some
select handle, task, source, value from stewardry.sealed_texts
where root = $1 and ($2::text[] is null or handle = any($2::text[])) and value is not null;

-- name: openings
-- An error begins with its tool's own words, as the next error will.
select opening, passed_on from stewardry.sealed_texts where root = $1 and (passed_on or not of_error)
order by number desc limit $2;

-- name: mark_passed_on
update stewardry.sealed_texts set passed_on = true where root = $1 and handle = any($2::text[]) and not passed_on;
