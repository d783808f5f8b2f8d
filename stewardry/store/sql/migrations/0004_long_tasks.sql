alter table stewardry.messages add column short text, add column passing boolean not null default false;
create index calls_by_id on stewardry.calls (task, (body ->> 'id'));
create index events_of_results on stewardry.events (task, ((body ->> 'step')::integer)) where type = 'result';

-- What prompts have beside the transcript. A text that many steps share is stored once.
create table stewardry.texts (
    task uuid not null references stewardry.tasks on delete cascade,
    id text not null,
    text text not null,
    primary key (task, id)
);

-- Requests to a model beside the steps, so that none is bought twice.
create table stewardry.asides (
    task uuid not null references stewardry.tasks on delete cascade,
    purpose text not null,
    number integer not null,
    request json not null,
    reply text not null,
    used boolean not null default false,
    at timestamptz not null default clock_timestamp(),
    primary key (task, purpose, number)
);

alter table stewardry.tasks
    -- The working state as the latest step saw it, so that the next has only newer events to follow.
    add column working json,
    add column goal_met boolean,
    -- The tasks above a sub-task, the topmost first; and their keys and agents again, for queries.
    add column lineage json not null default '[]',
    add column above uuid[] not null default '{}',
    add column above_agents text[] not null default '{}';
create index tasks_by_above on stewardry.tasks using gin (above);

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
    lineage
from stewardry.tasks task;

-- An embedding is a plain array, so that only those who use embeddings need pgvector, and of any length.
create table stewardry.memories (
    id text primary key,
    agent text not null,
    "user" text,
    kind text not null,
    subject text,
    text text not null,
    source text not null,
    untrusted boolean not null,
    at timestamptz not null,
    expires_at timestamptz,
    words tsvector not null,
    embedder text,
    embedding real[]
);
create index memories_by_owner on stewardry.memories (agent, "user", at);
create index memories_by_words on stewardry.memories using gin (words);
