-- What is there already is entered as it stands, so that it cannot change from now on either.
do $$
begin
    perform stewardry.audit_claim(task.*, event, w, w.claimed_at)
    from stewardry.writes w join stewardry.tasks task on task.key = w.task
    left join stewardry.events event on event.task = w.task and event.type = 'write_claimed'
        and (event.body ->> 'step', event.body ->> 'position', event.body ->> 'attempt')
            = (w.step::text, w.position::text, w.number::text);
    perform stewardry.audit_outcome(task.*, event, w, coalesce(w.settled_at, w.claimed_at))
    from stewardry.writes w join stewardry.tasks task on task.key = w.task
    left join stewardry.events event on event.task = w.task and event.type = 'write_settled'
        and (event.body ->> 'step', event.body ->> 'position', event.body ->> 'attempt', event.body ->> 'outcome')
            = (w.step::text, w.position::text, w.number::text, w.outcome)
    where w.outcome is not null or w.settlement is not null;
    perform stewardry.audit_decision(task.*, event, item, coalesce(event.at, item.opened_at))
    from stewardry.items item join stewardry.tasks task on task.key = item.task
    left join stewardry.events event on event.task = item.task and event.type = 'decided' and event.body ->> 'id' = item.id
    where stewardry.audit_covers(item);
    perform stewardry.audit_grant(task.*, event, given, coalesce(event.at, task.updated_at))
    from stewardry.grants given join stewardry.tasks task on task.key = given.task
    left join stewardry.events event on event.task = given.task and event.type = 'granted' and event.body ->> 'id' = given.id;
    perform stewardry.audit_request(task.*, event, event.at)
    from stewardry.events event join stewardry.tasks task on task.key = event.task where type in ('voted', 'requested');
    perform stewardry.audit_token('token_created', token, token.created_at)
    from stewardry.tokens token where not session and coalesce(expires_at, 'infinity') > now();

    with found as (delete from stewardry.audit_unsealed returning *)
    insert into stewardry.audit_unsealed (at, action, tenant, task, entry, who, detail, owner)
    select at, action, tenant, task, entry, who, detail, owner from found order by at, id;
end
$$;
