-- The words by which lists are searched. Triggers store them, so no round trip is added and any release's workers do.

-- A text's words, in lower case and without accents. Parts that punctuation joins stay together, from each part onwards:
-- ana@example.com is ana-example-com, example-com and com. In a script without spaces, each character is such a part.
-- It names its characters, since what Postgres takes for a letter depends on the database's locale.
create function stewardry.words(plain text) returns setof text immutable strict parallel safe rows 20 language plpgsql as $$
declare
    unspaced constant text := '[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]';
    unseen constant text := '[\u00ad\u0300-\u036f\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff]';
    signs constant text := '[\u0080-\u00bf\u060c\u061b\u061f\u0964\u0965\u2000-\u2bff\u3000-\u303f\u30fb\U0001f000-\U0001faff]';
begin
    if length(plain) > 20000 then
        plain := left(plain, 10000) || ' ' || right(plain, 10000);
    end if;
    if octet_length(plain) > length(plain) and getdatabaseencoding() = 'UTF8' then
        -- `normalize` takes quadratic time over a run of combining marks, so long runs are broken up.
        plain := normalize(regexp_replace(plain, '[^\x01-\x7f]{50}', '\&' || chr(8203), 'g'), nfkd);
        plain := left(plain, 30000);
        plain := regexp_replace(regexp_replace(plain, unseen, '', 'g'), '[\u2010-\u2015\u2019\u2212]', '-', 'g');
        plain := regexp_replace(regexp_replace(plain, signs, ' ', 'g'), unspaced || '+', ' \& ', 'g');
        plain := regexp_replace(plain, unspaced, '\&-', 'g');
    end if;
    plain := regexp_replace(translate(lower(upper(plain)), E'\t\r\n', '   '), '[\x01-\x1f!-/:-@[-`{-\x7f]+', '-', 'g');
    return query select word from (
        select distinct left(string_agg(part, '-') over (partition by run order by place rows between current row and 7 following), 100)
            collate "C" as word
        from unnest(string_to_array(plain, ' ')) with ordinality as runs (parts, run),
            unnest(string_to_array(parts, '-')) with ordinality as parts (part, place)
        where part <> ''
    ) found order by word !~ '[0-9]' limit 5000;
end
$$;

-- The strings and numbers in some JSON, without its keys.
create function stewardry.values_of(document jsonb) returns text immutable strict parallel safe language plpgsql as $$
begin
    return (
        select string_agg(value #>> '{}', ' ')
        from jsonb_path_query(document, 'strict $.** ? (@.type() == "string" || @.type() == "number")') value
    );
end
$$;

-- A filter's value as a word. It begins with a space, so no search finds it.
create function stewardry.filter_word(name text, value text) returns text immutable parallel safe language sql as $$
    select ' ' || name || ' ' || left(lower(btrim(value)), 300)
$$;

-- A word is of a write, by its step and position; of the task itself, as step 0; or of an item, as position -1.
create table stewardry.task_words (
    task uuid not null,
    step integer not null,
    position integer not null,
    word text collate "C" not null
);
create table stewardry.arrival_words (arrival bigint not null, word text collate "C" not null);

create function stewardry.words_of(task stewardry.tasks) returns setof stewardry.task_words stable language sql as $$
    select task.key, 0, 0, word from stewardry.words(concat_ws(
        ' ', task.id, task.terms ->> 'matter', stewardry.values_of(task."user"::jsonb), task.goal,
        stewardry.values_of((task.terms -> 'input')::jsonb)
    )) word
$$;

create function stewardry.words_of(call stewardry.calls) returns setof stewardry.task_words stable language sql as $$
    select call.task, call.step, call.position, word from (
        select stewardry.words(concat_ws(' ', call.body ->> 'tool', stewardry.values_of((call.body -> 'arguments')::jsonb)))
        union all select stewardry.filter_word('tool', call.body ->> 'tool')
    ) words (word) where call.body ->> 'writes' = 'true' and word is not null
$$;

-- Its call has the rest, and the arguments too unless they were edited.
create function stewardry.words_of(write stewardry.writes) returns setof stewardry.task_words stable language sql as $$
    select write.task, write.step, write.position, word from (
        select stewardry.words(stewardry.values_of(write.arguments::jsonb)) where not exists (
            select from stewardry.calls call
            where (call.task, call.step, call.position) = (write.task, write.step, write.position)
                and (call.body -> 'arguments')::jsonb = write.arguments::jsonb
        )
        union all select stewardry.filter_word('approver', name) from unnest(write.approvers) name
    ) words (word) where word is not null
$$;

create function stewardry.words_of(item stewardry.items) returns setof stewardry.task_words stable language sql as $$
    select item.task, item.step, -1, word from (
        select stewardry.words(concat_ws(
            ' ', item.body ->> 'tool', item.body ->> 'text', item.body ->> 'reason',
            stewardry.values_of((item.body -> 'arguments')::jsonb), stewardry.values_of((item.decision -> 'arguments')::jsonb)
        ))
        union all select stewardry.filter_word('tool', item.body ->> 'tool')
        union all select stewardry.filter_word('approver', name #>> '{}') from jsonb_path_query(
            jsonb_build_array(item.body -> 'ballot', item.decision -> 'ballot'), '$[*].votes[*].by'
        ) name
        union all select stewardry.filter_word('approver', item.decision ->> 'by') where item.decision ->> 'outcome' = 'approved'
    ) words (word) where (item.staff or item.body ->> 'kind' = 'approval') and word is not null
$$;

-- Unless its trigger says otherwise, an event's text is its JSON, so keys and escapes are taken out of that.
create function stewardry.words_of(arrival stewardry.arrivals) returns setof stewardry.arrival_words stable language sql as $$
    select arrival.number, word from stewardry.words(concat_ws(
        ' ', arrival.trigger, arrival.body ->> 'id', arrival.key, arrival.address,
        stewardry.values_of((arrival.body -> 'user')::jsonb),
        regexp_replace(arrival.body ->> 'text', '"[^"]*": |\\[nrt]', ' ', 'g')
    )) word
$$;

create view stewardry.current_task_words as
select source, (words).* from (
    select key as source, stewardry.words_of(task) as words from stewardry.tasks task
    union all select task, stewardry.words_of(call) from stewardry.calls call
    union all select task, stewardry.words_of(write) from stewardry.writes write
    union all select task, stewardry.words_of(item) from stewardry.items item
) sources;

create function stewardry.store_task_words() returns trigger language plpgsql as $$
begin
    insert into stewardry.task_words select * from stewardry.words_of(new) on conflict do nothing;
    return null;
end
$$;
create trigger store_words after insert on stewardry.tasks for each row execute function stewardry.store_task_words();
create trigger store_words after insert on stewardry.calls for each row when (new.body ->> 'writes' = 'true')
    execute function stewardry.store_task_words();
create trigger store_words after insert on stewardry.writes for each row execute function stewardry.store_task_words();
create trigger store_words after insert or update of body, decision on stewardry.items for each row
    when (new.staff or new.body ->> 'kind' = 'approval') execute function stewardry.store_task_words();

create function stewardry.store_arrival_words() returns trigger language plpgsql as $$
begin
    insert into stewardry.arrival_words select * from stewardry.words_of(new) on conflict do nothing;
    return null;
end
$$;
create trigger store_words after insert or update of address on stewardry.arrivals for each row
    execute function stewardry.store_arrival_words();

-- A pruned task keeps only the words of the rows that it keeps.
create function stewardry.prune_task_words() returns trigger language plpgsql as $$
begin
    delete from stewardry.task_words where task = new.key;
    insert into stewardry.task_words
    select task, step, position, word from stewardry.current_task_words where source = new.key on conflict do nothing;
    return null;
end
$$;
create trigger prune_words after update of pruned on stewardry.tasks for each row when (new.pruned)
    execute function stewardry.prune_task_words();

-- The rows that are there already get their words afterwards and in batches, since tasks wait while this runs.
create table stewardry.tasks_to_index (task uuid primary key);
create table stewardry.arrivals_to_index (arrival bigint primary key);
insert into stewardry.tasks_to_index select key from stewardry.tasks;
insert into stewardry.arrivals_to_index select number from stewardry.arrivals;

alter table stewardry.task_words
    add primary key (task, word, step, position), add foreign key (task) references stewardry.tasks on delete cascade;
alter table stewardry.arrival_words
    add primary key (arrival, word), add foreign key (arrival) references stewardry.arrivals on delete cascade;
create index task_words_by_word on stewardry.task_words (word);
create index arrival_words_by_word on stewardry.arrival_words (word);

create index writes_by_age on stewardry.writes (claimed_at);
create index arrivals_by_age on stewardry.arrivals (received_at);
create index arrivals_by_agent on stewardry.arrivals (agent, received_at);
