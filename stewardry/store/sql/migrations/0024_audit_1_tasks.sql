-- The audit log's entries for what tasks do.
--
-- A write, a decision or a grant gets its entry when its event is stored, and not its row. So a row that someone inserts
-- or changes has no entry to match it. `audit.differences` computes the same digests, without trusting these functions.

-- Add an entry about a task, which also covers the event that tells of it. Forks and imports did nothing here.
create function stewardry.audit_task(
    _task stewardry.tasks, _event stewardry.events, _action text, _actor jsonb, _facts jsonb, _about json, _rows jsonb,
    _at timestamptz
) returns void language plpgsql as $$
begin
    if _task.key is null or _task.origin is not null then
        return;
    end if;
    if _event.seq is not null then
        _rows := _rows || jsonb_build_object('event ' || _event.seq, stewardry.audit_digest(
            (_event.type, (extract(epoch from _event.at) * 1000000)::bigint, _event.body::text)::text
        ));
    end if;
    _facts := _facts || jsonb_build_object('agent', _task.agent, 'version', coalesce(_event.version, _task.version));
    perform stewardry.audit(
        _action, _task.tenant, _actor, _facts, _about, _task."user" ->> 'id', _task.key, _task.id, _rows, _at
    );
end
$$;

-- Who sent the request that an event stands for. If no sender is on record for exactly that, its name is only claimed.
create function stewardry.audit_sender(_event stewardry.events, _signals text[], _by text) returns jsonb language plpgsql as $$
declare
    _actor jsonb;
begin
    update stewardry.audit_senders set used_at = _event.at
    where task = _event.task and signal = any(_signals) and coalesce(used_at, _event.at) = _event.at
        and id = _event.body ->> 'delivery' and "by" is not distinct from _by
        and (item is null or item = _event.body ->> 'id' or signal = 'complete' or _event.type = 'requested')
    returning actor into _actor;
    if _actor is null and _by is not null then
        return stewardry.audit_actor(_by);
    end if;
    return coalesce(_actor, '{"via": "claimed"}');
end
$$;

create function stewardry.audit_claim(_task stewardry.tasks, _event stewardry.events, w stewardry.writes, _at timestamptz)
returns void language plpgsql as $$
begin
    perform stewardry.audit_task(
        _task, _event, 'write_claimed', null, jsonb_build_object('tool', w.tool, 'attempt', concat_ws('.', w.step, w.position, w.number)),
        json_build_object(
            'arguments', stewardry.audit_value(w.arguments), 'approvers', w.approvers, 'basis', w.basis, 'undoes', w.undoes
        ),
        jsonb_build_object('write ' || concat_ws('.', w.step, w.position, w.number), stewardry.audit_digest((
            w.claim, w.tool, w.arguments::text, w.with_defaults::text, w.digest, w.basis, w.approvers, w.undoes, w.agents,
            w.user_digest, w.backend, (extract(epoch from w.claimed_at) * 1000000)::bigint,
            _task.id, _task.agent, _task.tenant, _task."user"::text
        )::text)), _at
    );
end
$$;

create function stewardry.audit_outcome(_task stewardry.tasks, _event stewardry.events, w stewardry.writes, _at timestamptz)
returns void language plpgsql as $$
begin
    perform stewardry.audit_task(
        _task, _event, 'write_settled', null,
        jsonb_build_object('tool', w.tool, 'attempt', concat_ws('.', w.step, w.position, w.number), 'outcome', w.outcome), '{}',
        jsonb_build_object('outcome ' || concat_ws('.', w.step, w.position, w.number), stewardry.audit_digest(
            (w.outcome, w.settlement::text, (extract(epoch from w.settled_at) * 1000000)::bigint)::text
        )), _at
    );
end
$$;

-- Whether a decision is one of authority. The end of a question, a sleep, a sub-task or a hold is not.
create function stewardry.audit_covers(item stewardry.items) returns boolean immutable language sql as $$
    select item.decision is not null and (
        item.decision ->> 'outcome' in ('answered', 'resumed', 'completed', 'expired', 'withdrawn')
        and (item.body ->> 'kind' in ('question', 'sleep', 'subtask', 'outage') or item.body ->> 'hold' is not null)
    ) is not true
$$;

create function stewardry.audit_decision(_task stewardry.tasks, _event stewardry.events, item stewardry.items, _at timestamptz)
returns void language plpgsql as $$
declare
    _outcome text := item.decision ->> 'outcome';
    _by text := item.decision ->> 'by';
    _action text := case item.body ->> 'kind'
        when 'approval' then case when item.decision ->> 'arguments' is null then _outcome else 'edited' end
        when 'handover' then 'handover_closed'
        when 'unknown_outcome' then 'resolved'
        else case when _outcome in ('completed', 'failed', 'expired') then 'called_back' else 'resolved' end
    end;
    -- A timer, the model or a late answer closed it; or an escalation made the votes that it had enough.
    _by_itself boolean := _event.body ->> 'delivery' is null and case
        when _by is null then
            _outcome in ('expired', 'withdrawn') or _outcome in ('resumed', 'landed') and item.decision ->> 'note' is not null
        else _action = 'approved' and exists (
            select from json_array_elements(item.body -> 'ballot' -> 'votes') vote where vote ->> 'by' = _by
        ) and json_array_length(item.decision -> 'ballot' -> 'escalated') > 0
    end;
begin
    perform stewardry.audit_task(
        _task, _event, _action,
        case when _by_itself is not true then stewardry.audit_sender(_event, case _outcome
            when 'rejected' then '{reject}' when 'resumed' then '{resume}' when 'approved' then '{approve}'
            when 'edited' then '{approve}' else '{resolve,complete}'::text[]
        end, _by) end,
        jsonb_build_object('tool', item.body ->> 'tool', 'outcome', _outcome),
        json_build_object(
            'item', item.id, 'note', item.decision -> 'note', 'votes', item.decision -> 'ballot' -> 'votes',
            'arguments', stewardry.audit_value(item.body -> 'arguments'),
            'edited_to', stewardry.audit_value(item.decision -> 'arguments'),
            'result', stewardry.audit_value(item.decision -> 'result'), 'cause', item.body -> 'cause'
        ),
        jsonb_build_object('decision ' || item.id, stewardry.audit_digest(
            (item.decision::text, item.body ->> 'kind', item.body ->> 'tool', item.body ->> 'arguments')::text
        )), _at
    );
end
$$;

create function stewardry.audit_grant(_task stewardry.tasks, _event stewardry.events, given stewardry.grants, _at timestamptz)
returns void language plpgsql as $$
begin
    perform stewardry.audit_task(
        _task, _event, 'granted', stewardry.audit_sender(_event, '{grant}', _event.body ->> 'by'),
        jsonb_build_object('tool', given.tool), json_build_object('until', given.until, 'note', _event.body -> 'note'),
        jsonb_build_object('grant ' || given.id, stewardry.audit_digest(
            (given.tool, (extract(epoch from given.until) * 1000000)::bigint)::text
        )), _at
    );
end
$$;

-- A vote that was not yet enough, or a request to stop or go on. A workflow that is reset tells of some of these again.
create function stewardry.audit_request(_task stewardry.tasks, _event stewardry.events, _at timestamptz)
returns void language plpgsql as $$
declare
    _signal text := coalesce(_event.body ->> 'action', 'approve');
    _said json := coalesce(_event.body -> 'vote', _event.body);
    _item json := (select body from stewardry.items where task = _event.task and id = _event.body ->> 'id');
begin
    if exists (
        select from stewardry.events where task = _event.task and seq < _event.seq and type = _event.type and (
            _signal = 'cancel' and body ->> 'action' = _signal
            or body ->> 'id' = _event.body ->> 'id' and body -> 'vote' ->> 'by' is not distinct from _event.body -> 'vote' ->> 'by'
        )
    ) or _signal = 'cancel' and exists (
        -- Temporal passes on only one of several cancels, so a client enters its own.
        select from stewardry.audit_senders where (task, id) = (_event.task, 'cancel')
    ) or _signal = 'resume' and _said ->> 'note' is null and array(
        -- This is how a task hears of a lift or a new budget, which has an entry of its own.
        select item.body ->> 'hold' is not null
        from stewardry.events next join stewardry.items item on (item.task, item.id) = (next.task, next.body ->> 'id')
        where next.task = _event.task and next.seq = _event.seq + 1 and next.type = 'decided'
    ) = '{true}' then
        return;
    end if;
    perform stewardry.audit_task(
        _task, _event,
        '{"approve": "voted", "pause": "paused", "resume": "resumed", "finish": "finished", "cancel": "cancelled"}'::json ->> _signal,
        stewardry.audit_sender(_event, array[_signal], _said ->> 'by'), jsonb_build_object('tool', _item ->> 'tool'),
        case _signal when 'approve' then json_build_object(
            'item', _event.body -> 'id', 'arguments', stewardry.audit_value(_item -> 'arguments'),
            'roles', _said -> 'roles', 'note', _said -> 'note'
        ) else json_build_object('note', _said -> 'note') end, '{}', _at
    );
end
$$;

create function stewardry.audit_event() returns trigger language plpgsql as $$
declare
    _task stewardry.tasks;
begin
    select * into _task from stewardry.tasks where key = new.task;
    if new.type = 'write_claimed' then
        perform stewardry.audit_claim(_task, new, w, null) from stewardry.writes w
        where (task, step, position, number)
            = (new.task, (new.body ->> 'step')::integer, (new.body ->> 'position')::integer, (new.body ->> 'attempt')::integer);
    elsif new.type = 'decided' then
        perform stewardry.audit_decision(_task, new, item, null) from stewardry.items item
        where (task, id) = (new.task, new.body ->> 'id') and stewardry.audit_covers(item)
            and (decision ->> 'outcome', decision ->> 'by')
                is not distinct from (new.body -> 'decision' ->> 'outcome', new.body -> 'decision' ->> 'by');
    elsif new.type = 'granted' then
        perform stewardry.audit_grant(_task, new, given, null) from stewardry.grants given
        where (task, id) = (new.task, new.body ->> 'id');
    elsif new.type = 'voted' or new.body ->> 'action' in ('pause', 'resume', 'finish', 'cancel') then
        perform stewardry.audit_request(_task, new, null);
    end if;
    return null;
end
$$;
create trigger audit after insert on stewardry.events for each row
when (new.type in ('write_claimed', 'decided', 'granted', 'voted', 'requested')) execute function stewardry.audit_event();

-- Only an outcome that was open can change, and only with its event or after a decision. It is deferred to see those.
create function stewardry.audit_settlement() returns trigger language plpgsql as $$
declare
    _event stewardry.events;
begin
    select * into _event from stewardry.events
    where task = new.task and type = 'write_settled' and (body ->> 'step', body ->> 'position', body ->> 'attempt')
        = (new.step::text, new.position::text, new.number::text)
    order by seq desc limit 1;
    if (_event.at >= now() and _event.body ->> 'outcome' = new.outcome) is not true then
        _event := null;
        perform from stewardry.items where task = new.task and (new.outcome, decision ->> 'outcome') in (
            ('not_landed', 'not_landed'), ('not_landed', 'failed'), ('landed', 'completed'), ('refused', 'failed')
        );
        if not found then
            return null;
        end if;
    end if;
    perform stewardry.audit_outcome(task.*, _event, new, null) from stewardry.tasks task where key = new.task;
    return null;
end
$$;
create constraint trigger audit after update of outcome on stewardry.writes initially deferred for each row when (
    coalesce(old.outcome, 'unknown') in ('unknown', 'accepted')
    and (old.outcome, old.settled_at) is distinct from (new.outcome, new.settled_at)
) execute function stewardry.audit_settlement();

create function stewardry.audit_undo() returns trigger language plpgsql as $$
declare
    _undone stewardry.tasks;
    _actor jsonb;
begin
    select * into _undone from stewardry.tasks where id = new.terms ->> 'undoes' order by created_at desc limit 1;
    update stewardry.audit_senders set used_at = now()
    where (task, id, signal) = (_undone.key, new.id, 'undo') and used_at is null returning actor into _actor;
    -- An undo starts sub-tasks of its own for those of its task.
    if _actor is not null or _undone.above = '{}' then
        perform stewardry.audit_task(
            new, null, 'undo_started', coalesce(_actor, '{"via": "claimed"}'), '{}', json_build_object('undoes', _undone.id), '{}', null
        );
    end if;
    return null;
end
$$;
create trigger audit_undo after insert on stewardry.tasks for each row when (new.terms ->> 'undoes' is not null)
    execute function stewardry.audit_undo();

create function stewardry.audit_upgrade() returns trigger language plpgsql as $$
begin
    perform stewardry.audit_task(
        new, null, 'upgraded', stewardry.audit_actor(), '{}', json_build_object('to', new.next_version), '{}', null
    );
    return null;
end
$$;
create trigger audit_upgrade after update of next_version on stewardry.tasks for each row
when (new.next_version is not null and new.next_version is distinct from old.next_version) execute function stewardry.audit_upgrade();
