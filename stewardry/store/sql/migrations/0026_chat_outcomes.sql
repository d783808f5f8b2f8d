-- An approval's message also says what became of its call, so it is due again whenever that may have changed.
create function stewardry.redraw_chat_outcomes() returns trigger language plpgsql as $$
declare
    _task uuid;
    _step integer;
begin
    if tg_table_name = 'tasks' then
        _task := new.key;
    else
        _task := new.task;
        _step := new.step;
    end if;
    update stewardry.chat_messages message set revision = revision + 1, next_try = coalesce(next_try, clock_timestamp())
    where task = _task and text is null and exists (
        select from stewardry.items item
        where item.task = _task and item.id = message.item and item.step = coalesce(_step, item.step)
            and item.decision ->> 'outcome' = 'approved'
    );
    return null;
end
$$;
create trigger redraw_chat_outcomes after insert or update of outcome on stewardry.writes for each row
execute function stewardry.redraw_chat_outcomes();
create trigger redraw_chat_outcomes after update of result on stewardry.calls for each row
when (old.result is null and new.result is not null) execute function stewardry.redraw_chat_outcomes();
create trigger redraw_chat_outcomes after update of decision on stewardry.items for each row
when (old.decision is null and new.body ->> 'kind' in ('unknown_outcome', 'callback'))
execute function stewardry.redraw_chat_outcomes();
create trigger redraw_chat_outcomes after update of state on stewardry.tasks for each row
when (old.state <> new.state and new.state in ('failed', 'completed', 'cancelled'))
execute function stewardry.redraw_chat_outcomes();
