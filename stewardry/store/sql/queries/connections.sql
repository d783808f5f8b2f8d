-- name: at_work
-- For each statement ($3) of a server process ($2): whether it waits for another, or null if nothing is running it.
-- A pooler gives out process ids of its own, as this connection's ($1) shows. A statement is then known by its text.
-- A process that cannot be seen into counts as running, and one that has long waited for the network does not.
select (
    select bool_or(coalesce(wait_event_type = 'Lock' or wait_event = 'SyncRep', false))
    from pg_stat_activity
    where datname = current_database() and pid <> pg_backend_pid()
        and case when pg_backend_pid() = $1 then pid = sent.process
            else usename = session_user and (state is null or starts_with(sent.text, query)) end
        and coalesce(state, 'disabled') in ('active', 'disabled')
        and (wait_event_type is distinct from 'Client' or state_change > now() - interval '10 s')
)
from unnest($2::integer[], $3::text[]) with ordinality as sent (process, text, place) order by place;

-- name: end_abandoned
-- Ends each session of this role that is using our tables, holds up another, and has waited $1 for its client in
-- mid-statement. No timeout of the server's runs then. A dump or a restore may well wait so, in a `copy`.
select pid, pg_terminate_backend(pid) from pg_stat_activity holder
where datname = current_database() and usename = session_user and state = 'active' and wait_event_type = 'Client'
    and state_change < now() - $1::interval and query !~* '^\s*copy\M'
    and pid in (select unnest(pg_blocking_pids(pid)) from pg_stat_activity where wait_event_type = 'Lock')
    and exists (
        select from pg_locks join pg_class on pg_class.oid = relation
        where pid = holder.pid and relnamespace = to_regnamespace('stewardry')
    );

-- name: read_only
select current_setting('transaction_read_only')::boolean;

-- name: end_if_read_only
select pg_terminate_backend(pg_backend_pid()) where current_setting('transaction_read_only')::boolean;

-- name: no_timeout
set local statement_timeout = 0;

-- name: custom_plans
-- Compiling would take longer than any of these queries runs.
set local plan_cache_mode = force_custom_plan; set local jit = off;
