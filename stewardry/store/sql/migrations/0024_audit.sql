-- The audit log. Triggers add its entries, so each is stored with what it records, costs no round trip, and comes from any
-- release's workers. docs/reference/audit.md has the format.

-- Entries wait here for their place in the chain, so that adding one takes no lock.
create table stewardry.audit_unsealed (
    id bigint generated always as identity primary key,
    at timestamptz not null,
    action text not null,
    tenant text,
    task uuid,
    -- The text that is hashed. It holds no personal data, only the digests of `who` and `detail`, which are salted.
    entry json not null,
    who json,
    detail json,
    -- The id of the user whose erasure takes `detail` away.
    owner text
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- An entry is in two chains: the whole log's, and its tenant's, which can be handed over alone.
create table stewardry.audit_log (
    number bigint primary key,
    hash bytea not null,
    tenant_number bigint,
    tenant_hash bytea,
    at timestamptz not null,
    action text not null,
    tenant text,
    task uuid,
    entry json not null,
    who json,
    detail json,
    owner text
);
create index audit_log_by_tenant on stewardry.audit_log (tenant, tenant_number) where tenant is not null;
create index audit_log_by_task on stewardry.audit_log (task) where task is not null;
create index audit_log_by_action on stewardry.audit_log (action, number);
create index audit_log_of_people on stewardry.audit_log (number) where who is not null;
create index audit_log_by_time on stewardry.audit_log using brin (at);

-- With no tenant, a checkpoint is of the whole log.
create table stewardry.audit_checkpoints (
    id bigint generated always as identity primary key,
    tenant text,
    number bigint not null,
    hash text not null,
    at text not null,
    key text,
    signature text
);
create index audit_checkpoints_by_log on stewardry.audit_checkpoints (coalesce(tenant, ''), id);

-- What the last `verify` found, for the cockpit to show.
create table stewardry.audit_verification (
    one_row boolean primary key default true check (one_row),
    at timestamptz not null,
    problems bigint not null
);

-- Who has sent a request that goes through Temporal, where anyone can write any name. `id` is the one that it carries.
create table stewardry.audit_senders (
    task uuid not null references stewardry.tasks on delete cascade,
    id text not null,
    signal text not null,
    item text,
    "by" text,
    actor jsonb not null,
    -- The time of the events that it led to. It vouches for no others.
    used_at timestamptz,
    primary key (task, id)
);

-- This stops a slip. The tables' owner can switch it off, and is caught by the chain.
create function stewardry.keep_audit_log() returns trigger language plpgsql as $$
begin
    if tg_op = 'UPDATE' and tg_level = 'ROW' then
        if (new.number, new.hash, new.tenant_number, new.tenant_hash, new.at, new.action, new.tenant, new.task, new.entry::text)
            is not distinct from
            (old.number, old.hash, old.tenant_number, old.tenant_hash, old.at, old.action, old.tenant, old.task, old.entry::text)
            and (new.who is null or new.who::text = old.who::text) and (new.detail is null or new.detail::text = old.detail::text)
            and (new.owner is not distinct from old.owner or new.owner is null and new.detail is null)
        then
            return new;
        end if;
    end if;
    raise exception 'The audit log is append-only.';
end
$$;
create trigger append_only before update or delete on stewardry.audit_log
    for each row execute function stewardry.keep_audit_log();
create trigger never_emptied before truncate on stewardry.audit_log execute function stewardry.keep_audit_log();
create trigger append_only before update or delete or truncate on stewardry.audit_checkpoints
    execute function stewardry.keep_audit_log();

create function stewardry.audit_digest(plain text) returns text stable parallel safe language sql as $$
    select encode(sha256(convert_to(plain, 'UTF8')), 'hex')
$$;

-- A value as an entry repeats it. A large one is left to its own row.
create function stewardry.audit_value(value json) returns json stable language sql as $$
    select case when octet_length(value::text) > 8000 then
        json_build_object('bytes', octet_length(value::text), 'sha256', stewardry.audit_digest(value::text))
    else value end
$$;

-- Who acts in this transaction: whoever has signed in, or else a name that is only claimed, or else the database's role.
create function stewardry.audit_actor(_claimed text default null) returns jsonb stable language plpgsql as $$
declare
    _principal jsonb := convert_from(decode(nullif(current_setting('stewardry_audit.principal', true), ''), 'hex'), 'UTF8');
begin
    return case
        when _principal ->> 'via' <> 'direct' then _principal
        when _claimed is not null or _principal is not null then
            jsonb_build_object('via', 'claimed', 'name', coalesce(_claimed, _principal ->> 'name'))
        else jsonb_build_object('via', 'database', 'name', session_user)
    end;
end
$$;

-- Add an entry. `_facts` can never be erased, so they must hold nothing of any user's. `_rows` has a digest for each row
-- that `verify` is to compare. `_at` is given only for what happened before there was a log.
create function stewardry.audit(
    _action text, _tenant text, _actor jsonb, _facts jsonb, _about json, _owner text default null,
    _task uuid default null, _task_id text default null, _rows jsonb default null, _at timestamptz default null
) returns void language plpgsql as $$
declare
    _time timestamptz := coalesce(_at, clock_timestamp());
    _who text := case when _actor ->> 'name' is not null then
        (_actor - 'via') || jsonb_build_object('salt', gen_random_uuid())
    end;
    _detail text := case when _about is not null then
        json_build_object('salt', gen_random_uuid(), 'task', _task_id, 'user', _owner, 'about', _about, 'rows', _rows)
    end;
begin
    insert into stewardry.audit_unsealed (at, action, tenant, task, entry, who, detail, owner) values (
        _time, _action, _tenant, _task,
        jsonb_strip_nulls(_facts || jsonb_build_object(
            'at', to_char(_time at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), 'action', _action, 'tenant', _tenant,
            'task', _task, 'via', coalesce(_actor ->> 'via', 'runtime'), 'backfilled', nullif(_at is not null, false),
            'who', stewardry.audit_digest(_who), 'detail', stewardry.audit_digest(_detail)
        ))::json,
        _who::json, _detail::json, _owner
    );
end
$$;

-- Give the oldest entries their numbers and hashes, and return how many. Only sealers wait for this lock.
create function stewardry.seal_audit_log(_most integer) returns integer language plpgsql
set enable_seqscan = off set jit = off as $$
declare
    _each stewardry.audit_unsealed;
    _number bigint;
    _hash bytea;
    _tenant_number bigint;
    _tenant_hash bytea;
    _zeros constant bytea := decode(repeat('00', 32), 'hex');
    _sealed bigint[] := '{}';
begin
    if (select min(id) from stewardry.audit_unsealed) is null then
        return 0;
    end if;
    perform pg_advisory_xact_lock(hashtextextended('stewardry audit', 0));
    select number, hash into _number, _hash from stewardry.audit_log order by number desc limit 1;
    for _each in select * from stewardry.audit_unsealed order by id limit _most loop
        _number := coalesce(_number, 0) + 1;
        _hash := sha256(coalesce(_hash, _zeros) || convert_to(_each.entry::text, 'UTF8'));
        if _each.tenant is null then
            _tenant_number := null;
            _tenant_hash := null;
        else
            select tenant_number, tenant_hash into _tenant_number, _tenant_hash from stewardry.audit_log
            where tenant = _each.tenant order by tenant_number desc limit 1;
            _tenant_number := coalesce(_tenant_number, 0) + 1;
            _tenant_hash := sha256(coalesce(_tenant_hash, _zeros) || convert_to(_each.entry::text, 'UTF8'));
        end if;
        insert into stewardry.audit_log values (
            _number, _hash, _tenant_number, _tenant_hash,
            _each.at, _each.action, _each.tenant, _each.task, _each.entry, _each.who, _each.detail, _each.owner
        );
        _sealed := _sealed || _each.id;
    end loop;
    delete from stewardry.audit_unsealed where id = any(_sealed);
    return cardinality(_sealed);
end
$$;
