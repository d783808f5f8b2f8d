-- name: take_tasks
-- The lock keeps a task from being pruned or erased while its words are read.
with taken as (
    delete from stewardry.tasks_to_index
    where task = any(array(select task from stewardry.tasks_to_index limit $1 for update skip locked)) returning task
)
select task, (select key from stewardry.tasks where key = taken.task for share) as locked from taken;

-- name: index_tasks
insert into stewardry.task_words
select task, step, position, word from stewardry.current_task_words where source = any($1::uuid[]) on conflict do nothing;

-- name: index_arrivals
with taken as (
    delete from stewardry.arrivals_to_index
    where arrival = any(array(select arrival from stewardry.arrivals_to_index limit $1 for update skip locked))
    returning arrival
), indexed as (
    insert into stewardry.arrival_words select words.* from taken, lateral (
        select * from stewardry.arrivals where number = taken.arrival for share
    ) locked, stewardry.words_of(row(locked.*)::stewardry.arrivals) words
    on conflict do nothing
)
select count(*) from taken;
