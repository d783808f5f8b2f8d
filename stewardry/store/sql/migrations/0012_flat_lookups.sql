-- Totals, business keys and recall read only the rows that concern them, however many others there are.

-- A GIN index keeps new entries in a list of up to 4 MB, which every search reads whole. These keep none.
alter index stewardry.tasks_by_above set (fastupdate = off);
select gin_clean_pending_list('stewardry.tasks_by_above');

-- A memory's words, each marked with whose memory it is. The high cost keeps the planner to the index.
create function stewardry.owned_words(agent text, owner text, words tsvector) returns bigint[]
immutable parallel safe cost 10000 language plpgsql as $$
begin
    return array(select hashtextextended(array[agent, owner, word]::text, 0) from unnest(tsvector_to_array(words)) word);
end
$$;
drop index stewardry.memories_by_words;
create index memories_by_words on stewardry.memories using gin (stewardry.owned_words(agent, "user", words))
    with (fastupdate = off);
create index memories_by_kind on stewardry.memories (agent, "user", kind, at);

-- The memories of one owner that have a word. A function, so that its high cost does not set off JIT in its caller.
create function stewardry.memories_with_word(_agent text, _owner text, _word text) returns table (id text, at timestamptz)
stable rows 10 language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    _wanted bigint[] := stewardry.owned_words(_agent, _owner, array_to_tsvector(array[_word]));
begin
    return query select memory.id, memory.at from (
        select found.id, found.at, agent, "user", expires_at from stewardry.memories found
        where stewardry.owned_words(agent, "user", words) @> _wanted offset 0
    ) memory
    where agent = _agent and "user" is not distinct from _owner and coalesce(expires_at, 'infinity') > now();
end
$$;

-- A write names its agents and a digest of its user, so that one index can find a total's rows. A trigger fills them in,
-- since an earlier release's workers do not.
drop index stewardry.writes_by_keys, stewardry.write_digests_by_keys;
alter table stewardry.writes add column agents text[], add column user_digest text;
update stewardry.writes
set agents = task.above_agents || task.agent, user_digest = stewardry.key_digest(to_jsonb(task."user" ->> 'id'))
from stewardry.tasks task where task.key = writes.task;

create function stewardry.name_the_writer() returns trigger language plpgsql as $$
begin
    select above_agents || agent, stewardry.key_digest(to_jsonb("user" ->> 'id')) into new.agents, new.user_digest
    from stewardry.tasks where key = new.task;
    return new;
end
$$;
create trigger name_the_writer before insert on stewardry.writes for each row execute function stewardry.name_the_writer();

-- A hash of which arguments a write has. By it, the writes that leave one out are found without reading the others.
create function stewardry.shape(keys jsonb, digested boolean) returns bigint
immutable parallel safe cost 10000 language plpgsql as $$
begin
    return hashtextextended(
        jsonb_path_query_array(keys, '$.keyvalue().key')::text || jsonb_path_query_array(keys, '$.*.type()')::text,
        digested::integer
    );
end
$$;

-- What a write can be searched by. A search gives null for whatever may be anything.
create function stewardry.search_terms(agents text[], tool text, user_digest text, keys jsonb, shape bigint, at timestamptz)
returns bigint[] immutable parallel safe cost 10000 language plpgsql as $$
begin
    return array(
        select hashtextextended(term, 0) from (
            select 'tool ' || tool || ' of ' || agent from unnest(agents) agent
            union all select 'argument ' || key || ' ' || value from jsonb_each_text(keys)
            union all values ('user ' || user_digest), ('shape ' || shape), ('day ' || floor(extract(epoch from at) / 86400))
        ) terms (term) where term is not null
    );
end
$$;

create index writes_by_shape on stewardry.writes (tool, stewardry.shape(keys, false));
create index write_digests_by_shape on stewardry.write_digests (tool, stewardry.shape(keys, true));
create index writes_by_terms on stewardry.writes using gin (
    stewardry.search_terms(agents, tool, user_digest, keys, stewardry.shape(keys, false), claimed_at)
) with (fastupdate = off);
create index write_digests_by_terms on stewardry.write_digests using gin (
    stewardry.search_terms(above_agents || agent, tool, "user", keys, stewardry.shape(keys, true), claimed_at)
) with (fastupdate = off);

-- All that a total may count: the ledger's attempts, and the digests of writes whose rows are gone.
create view stewardry.countable as
select task, step, position, number, null::text as digested, agents, tool, user_digest, keys,
    coalesce(with_defaults, arguments) as arguments, null::jsonb as amounts, outcome, claimed_at,
    stewardry.shape(keys, false) as shape,
    stewardry.search_terms(agents, tool, user_digest, keys, stewardry.shape(keys, false), claimed_at) as terms
from stewardry.writes
union all
select null::uuid, null::integer, null::integer, null::integer, id, above_agents || agent, tool, "user", keys,
    null::json, amounts, 'landed'::text, claimed_at, stewardry.shape(keys, true),
    stewardry.search_terms(above_agents || agent, tool, "user", keys, stewardry.shape(keys, true), claimed_at)
from stewardry.write_digests;

-- Whether an attempt counts. `final` says that its tool's errors prove that nothing changed.
create function stewardry.counts(outcome text, final boolean) returns boolean immutable parallel safe language sql as $$
    select coalesce(outcome, 'unknown') not in ('refused', 'unsent', 'not_landed')
        and not (final and coalesce(outcome, 'unknown') = 'reported')
$$;

-- What a total with many rows came to before `until`, so that the next reads only the rows since. It is a cache: it is
-- made from the ledger, and holds only while its tool's row of `ledger_changes` is the one that it saw.
create unlogged table stewardry.subtotals (
    query bytea primary key,
    until timestamptz not null,
    changed_at timestamptz,
    count bigint not null,
    total numeric not null,
    -- Which write was the latest.
    last jsonb
);
create index subtotals_by_age on stewardry.subtotals (until);

-- When a tool's writes were last changed in a way that a subtotal may have missed.
--
-- A subtotal covers rows that are over 15 s old, so an ordinary claim or outcome, within 5 s, need not be noted. One that
-- then takes 10 s more to commit is missed, on the safe side: a claim so late is never sent, and a refusal counts as sent.
create table stewardry.ledger_changes (tool text primary key, at timestamptz not null);

create function stewardry.note_ledger_change() returns trigger language plpgsql as $$
begin
    insert into stewardry.ledger_changes as known values (coalesce(new.tool, old.tool), now())
    on conflict (tool) do update set at = now() where known.at <> now();
    return null;
end
$$;

create function stewardry.follows_counted_attempt(write stewardry.writes) returns boolean stable language sql as $$
    select exists (
        select from stewardry.writes
        where (task, step, position) = (write.task, write.step, write.position) and number < write.number
            and stewardry.counts(outcome, false)
    )
$$;

-- These are deferred, so that a tool's row is the last lock that a transaction takes.
create constraint trigger note_late_claim after insert on stewardry.writes initially deferred for each row when (
    new.claimed_at < clock_timestamp() - interval '5 seconds' or new.number > 1 and stewardry.follows_counted_attempt(new)
) execute function stewardry.note_ledger_change();
create constraint trigger note_late_outcome after update on stewardry.writes initially deferred for each row when (
    (stewardry.counts(old.outcome, true), stewardry.counts(old.outcome, false))
        <> (stewardry.counts(new.outcome, true), stewardry.counts(new.outcome, false))
    and (
        new.claimed_at < clock_timestamp() - interval '5 seconds' or not stewardry.counts(old.outcome, true)
        or new.number > 1 and stewardry.follows_counted_attempt(new)
    )
    or (old.claimed_at, old.keys) <> (new.claimed_at, new.keys)
) execute function stewardry.note_ledger_change();
create constraint trigger note_deletion after delete on stewardry.writes initially deferred
    for each row execute function stewardry.note_ledger_change();
create constraint trigger note_change after insert or update or delete on stewardry.write_digests initially deferred
    for each row execute function stewardry.note_ledger_change();

-- The shapes of a tool's writes that leave out some of these arguments, but none that is required; and what each lacks.
-- It steps through the index from one shape to the next.
create function stewardry.shapes_lacking(_tool text, _names text[], _required text[])
returns table (missing text[], shape bigint) stable rows 2 language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    _sample record;
begin
    shape := '-9223372036854775808';
    while not _names <@ _required loop
        select write.shape, keys, digested into _sample from stewardry.countable write
        where tool = _tool and write.shape > shapes_lacking.shape order by write.shape limit 1;
        exit when not found;
        shape := _sample.shape;
        missing := array(select name from unnest(_names) name where _sample.keys ->> name is null);
        -- A digest has null for an argument that was left out, and knows nothing of one that no policy named.
        if missing <> '{}' and not missing && _required and (_sample.digested is null or _sample.keys ?& missing) then
            return next;
        end if;
    end loop;
end
$$;

-- The count, the sum and the latest of one tool's writes that have some keys and lack others, without the call's own.
-- Each write counts once. `_shapes` are all that lack just those, or one null if none is missing. With `_day`, only
-- those from then to the end of that day count.
--
-- It reads one of three sets of rows: those of the task `_under` and its sub-tasks; those that a search finds; or, if they
-- are fewer, all of the tool's since a subtotal. It is stable, so all of that is as of one moment. `subtotal` is a newer
-- one, if that is worth keeping.
create function stewardry.part_of_total(
    _task uuid, _step integer, _position integer, _resend boolean, _agent text, _tool text, _final boolean,
    _keys jsonb, _missing text[], _shapes bigint[], _under uuid, _user text, _day timestamptz, _path text,
    out count bigint, out total numeric, out last jsonb, out subtotal stewardry.subtotals
) stable language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
#variable_conflict use_column
declare
    _user_digest text := stewardry.key_digest(to_jsonb(_user));
    _query bytea := sha256(convert_to(
        (_agent, _tool, _final, _keys, _missing, _user, extract(epoch from _day), _path)::text, 'UTF8'
    ));
    _changed timestamptz := (select at from stewardry.ledger_changes where tool = _tool);
    _until timestamptz := statement_timestamp() - interval '15 seconds';
    _family uuid[];
    _base stewardry.subtotals;
    _own record;
    _sums record;
begin
    -- A resend is no new write, so it sees only what the call saw at first.
    select min(claimed_at) filter (where _resend or stewardry.counts(outcome, false)) as first,
        coalesce(min(claimed_at) filter (where _resend and coalesce(outcome, 'unknown') = 'unknown'), 'infinity') as cutoff
    into _own from stewardry.writes where (task, step, position) = (_task, _step, _position);
    if _under is not null then
        _family := _under || array(select key from stewardry.tasks where above @> array[_under]);
    else
        select * into _base from stewardry.subtotals
        where query = _query and changed_at is not distinct from _changed and until <= least(_own.first, _until);
        if found and exists (
            select from stewardry.countable where tool = _tool and claimed_at >= _base.until offset _base.count + 32
        ) then
            _base := null;
        end if;
    end if;

    with candidates as materialized (
        select own.* from unnest(_family) member, lateral (
            select task, step, position, number, digested, agents, tool, user_digest, keys, arguments, amounts, outcome, claimed_at
            from stewardry.countable where task = member and digested is null offset 0
        ) own
        union all
        select task, step, position, number, digested, agents, tool, user_digest, keys, arguments, amounts, outcome, claimed_at
        from stewardry.countable where _base.until is not null and tool = _tool and claimed_at >= _base.until
        union all
        select hit.* from unnest(_shapes) wanted, lateral (
            select task, step, position, number, digested, agents, tool, user_digest, keys, arguments, amounts, outcome, claimed_at
            from stewardry.countable
            where terms @> stewardry.search_terms(array[_agent], _tool, _user_digest, _keys, wanted, _day) offset 0
        ) hit where _family is null and _base.until is null
    ), counted as (
        select claimed_at, claimed_at < _until as old, task, step, position, number, digested, case
            when _path is null then 0
            when digested is null then stewardry.amount(arguments::jsonb, _path)
            else coalesce((amounts ->> _path)::numeric, 0)
        end as amount
        from candidates write
        where _agent = any(agents) and tool = _tool and stewardry.counts(outcome, _final)
            and keys @> _keys and not jsonb_strip_nulls(keys) ?| _missing and claimed_at >= coalesce(_day, '-infinity')
            and claimed_at < coalesce(date_trunc('day', _day, 'UTC') + interval '24 hours', 'infinity')
            and case when digested is null then
                (task, step, position) <> (_task, _step, _position) and claimed_at < _own.cutoff
                and (_user is null or _user = (select "user" ->> 'id' from stewardry.tasks where key = write.task))
                and not exists (
                    select from (
                        select * from stewardry.writes later
                        where (later.task, later.step, later.position) = (write.task, write.step, write.position)
                            and later.number > write.number offset 0
                    ) later where later.keys = write.keys and later.claimed_at < _own.cutoff
                        and stewardry.counts(later.outcome, _final)
                )
            else
                keys ?& _missing and (_user is null or user_digest = _user_digest)
                and (_resend and _own.first < claimed_at) is not true
            end
    )
    select count(*) + coalesce(_base.count, 0) as count,
        count(*) filter (where old) + coalesce(_base.count, 0) as old_count,
        coalesce(sum(amount), 0) + coalesce(_base.total, 0) as total,
        coalesce(sum(amount) filter (where old), 0) + coalesce(_base.total, 0) as old_total,
        (select to_jsonb(latest) - 'amount' from (select * from counted order by claimed_at desc limit 1) latest) as last,
        (
            select to_jsonb(latest) - 'amount' from (select * from counted where old order by claimed_at desc limit 1) latest
        ) as old_last,
        (select count(*) from candidates where claimed_at < _until) as old_read
    into _sums from counted;

    select _sums.count, _sums.total, coalesce(_sums.last, _base.last) into count, total, last;
    if _under is null and _own.first is null and _sums.old_read >= 32 then
        subtotal := (_query, _until, _changed, _sums.old_count, _sums.old_total, coalesce(_sums.old_last, _base.last));
    end if;
end
$$;

-- Store a subtotal, unless someone else is storing it. It never waits, since its caller may hold other locks.
create function stewardry.keep_subtotal(kept stewardry.subtotals) returns void language plpgsql as $$
begin
    if kept.query is not null and pg_try_advisory_xact_lock(hashtextextended('stewardry subtotal ' || kept.query::text, 0)) then
        delete from stewardry.subtotals where query = kept.query;
        insert into stewardry.subtotals select kept.*;
        delete from stewardry.subtotals where query = any(array(
            select query from (
                select query from stewardry.subtotals where until < now() - interval '30 days' order by until limit 10
            ) stale where pg_try_advisory_xact_lock(hashtextextended('stewardry subtotal ' || query::text, 0))
        ));
    end if;
end
$$;
