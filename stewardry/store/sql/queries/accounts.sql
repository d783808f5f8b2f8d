-- name: of_task
select account.*, used.spent, used.reserved
from stewardry.tasks task, stewardry.accounts(task.*, $2) account, stewardry.account_use(task.agent, account.account) used
where task.key = $1 and account.priced = $3 order by account.account;

-- name: note_refusal
insert into stewardry.account_spending as known (agent, day, account, least_refused, first_held, held_at_budget)
values ($1, (now() at time zone 'UTC')::date, $2, $3, $4, $5)
on conflict (agent, day, account) do update set least_refused = least(known.least_refused, $3), held_at_budget = $5,
    first_held = case when known.held_at_budget = $5 then coalesce(known.first_held, $4) else $4 end
returning first_held = $4;

-- name: mark_requested
-- any tenant: it stores only a digest of a task's full id.
insert into stewardry.requester_tasks (agent, digest) values ($1, stewardry.requester_digest($2, $3)) on conflict do nothing;

-- name: spent_day
-- Today and the limit, if a task that has yet to start would spend from an account that has no room.
select (now() at time zone 'UTC')::date as day, account.setting
from json_populate_record(null::stewardry.tasks, $1) task, stewardry.accounts(task.*, null) account,
    stewardry.account_use(task.agent, account.account) used, round((account.budget - used.spent)::numeric, 10) room
where (room::float8 < used.least_refused or room <= 0 and used.spent > 0)
    and stewardry.in_tenant(task.tenant, $own_tenant) and not exists (select from stewardry.tasks known where known.id = task.id)
order by account.setting limit 1;
