-- A pause or a cancel that has been asked for, until it takes effect.
alter table stewardry.tasks add column requested json;

-- A hash, since an id may be longer than a B-tree's entry.
create index tasks_by_undone on stewardry.tasks using hash ((terms ->> 'undoes'));
