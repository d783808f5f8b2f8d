-- The bytes of each file, once, however many tasks have it. No id and no access follows from this table.
create table stewardry.file_contents (
    digest bytea primary key,
    content bytea not null,
    -- Null if the model gets the content itself, or nothing.
    for_model bytea,
    -- The fields of an attachment that describe that copy.
    about_copy json not null
);
-- Pictures and PDFs are compressed already.
alter table stewardry.file_contents alter content set storage external, alter for_model set storage external;

-- An upload's id is a MAC under this key: the same for the same upload again, and of no use to anyone who guesses.
create table stewardry.upload_key as select uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) as key;

-- The files that may be given to a goal or a message.
create table stewardry.uploads (
    id text primary key,
    digest bytea not null references stewardry.file_contents,
    body json not null,
    -- Set if a requester uploaded it. It is then for their own tasks alone.
    requester text,
    uploaded_at timestamptz not null default clock_timestamp(),
    expires_at timestamptz not null
);
create index uploads_by_digest on stewardry.uploads (digest);
create index uploads_by_expiry on stewardry.uploads (expires_at);
create index uploads_by_requester on stewardry.uploads (requester) where requester is not null;

-- The files that a task has, and so may read.
create table stewardry.attachments (
    task uuid not null references stewardry.tasks on delete cascade,
    id text not null,
    digest bytea not null references stewardry.file_contents,
    body json not null,
    from_tool boolean not null,
    -- Who gave it to the task, if that is known.
    sender text,
    -- Whether a prompt of this task has shown it.
    shown boolean not null default false,
    added_at timestamptz not null default clock_timestamp(),
    primary key (task, id)
);
create index attachments_by_digest on stewardry.attachments (digest);

-- However a task is deleted, the uploads that it used go with it, and so do the bytes that nothing else has.
create function stewardry.release_file() returns trigger language plpgsql as $$
begin
    if tg_table_name = 'attachments' then
        delete from stewardry.uploads where id = old.id and uploaded_at <= old.added_at;
    end if;
    -- The lock comes first, so that the next statement sees whoever has just taken or released the same bytes.
    perform from stewardry.file_contents where digest = old.digest for update;
    delete from stewardry.file_contents where digest = old.digest
        and not exists (select from stewardry.attachments where digest = old.digest)
        and not exists (select from stewardry.uploads where digest = old.digest);
    return null;
end
$$;
create trigger release_file after delete on stewardry.attachments for each row execute function stewardry.release_file();
create trigger release_file after delete on stewardry.uploads for each row execute function stewardry.release_file();

-- The references, in the order that they were given. Null if there are none.
alter table stewardry.tasks add column attachments json;
alter table stewardry.inputs add column attachments json;

create or replace view stewardry.task_rows as
select
    key, id, agent, version, goal, "user", terms, step, active_ms, input_tokens + output_tokens as tokens,
    phase, taint, tainted_in, created_at, clock_timestamp() as now,
    (
        select coalesce(json_object_agg(tool, until order by number), '{}')
        from stewardry.grants where grants.task = task.key
    ) as grants,
    (
        select to_json(halt.*) from stewardry.halts halt
        where halt.agent in ('*', task.agent) or halt.agent = any(task.above_agents) limit 1
    ) as halt,
    lineage, next_version, coalesce(attachments, '[]') as attachments
from stewardry.tasks task;
