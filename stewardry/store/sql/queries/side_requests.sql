-- name: find
select number, request, reply, at from stewardry.asides where task = $1 and purpose = $2 and number = $3;

-- name: latest
select number, request, reply, at from stewardry.asides where task = $1 and purpose = $2 and number < $3
order by number desc limit $4;

-- name: save
insert into stewardry.asides (task, purpose, number, request, reply) values ($1, $2, $3, $4, $5)
on conflict do nothing returning true;

-- name: use
update stewardry.asides set used = true where task = $1 and purpose = $2 and number = $3 and not used returning true;
