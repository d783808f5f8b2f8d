-- name: select
-- Whole tasks: no sub-task, and no undo.
select key from stewardry.tasks task
where above = '{}' and not pruned and terms ->> 'undoes' is null and coalesce(origin ->> 'kind', 'production') = any($1::text[])
    and stewardry.in_tenant(tenant, $own_tenant)
    and ($2::text is null or agent = $2) and ($3::interval is null or created_at > now() - $3::interval)
    and (not $4 or state = 'failed' or goal_met is false or rating is false or takeovers > 0 or exists (
        select from stewardry.items where items.task = task.key
            and (decision ->> 'outcome' = 'rejected' or decision ->> 'arguments' is not null)
    ) or exists (select from stewardry.marks where marks.task = task.key and not correct))
order by created_at, key;

-- name: results
select step, position, result from stewardry.calls where task = $1 and result is not null;

-- name: placeholders
select placeholder, value from stewardry.placeholders where task = $1;

-- name: children
select key from stewardry.tasks where above @> array[$1::uuid] and above[cardinality(above)] = $1 order by created_at;

-- name: origins
select agent, origin from stewardry.tasks
where origin ->> 'kind' = 'import' and ($1::text is null or agent = $1) and created_at > now() - $2::interval
    and stewardry.in_tenant(tenant, $own_tenant);

-- name: create
insert into stewardry.tasks (key, id, agent, goal, "user", state, output, step, goal_met, origin)
values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: add_call
insert into stewardry.calls (task, step, position, digest, body, result) values ($1, $2, $3, $4, $5, $6);

-- name: add_write
insert into stewardry.writes (task, step, position, number, claim, tool, arguments, digest, basis, approvers, claimed_at, outcome)
values ($1, $2, $3, 1, gen_random_uuid(), $4, $5, $6, 'first', '{}', $7, $8);

-- name: dump
-- Each row stays text, so that its JSON columns come back exactly as they are.
select array(select to_json(each.*)::text from stewardry.agent_versions each) as versions,
    array(select to_json(each.*)::text from stewardry.prompt_heads each) as heads,
    array(select to_json(each.*)::text from stewardry.tasks each) as tasks,
    array(select to_json(each.*)::text from stewardry.events each) as events,
    array(select to_json(each.*)::text from stewardry.calls each) as calls,
    array(select to_json(each.*)::text from stewardry.steps each) as steps,
    array(select to_json(each.*)::text from stewardry.messages each) as messages,
    array(select to_json(each.*)::text from stewardry.texts each) as texts,
    array(select to_json(each.*)::text from stewardry.asides each) as asides,
    array(select to_json(each.*)::text from stewardry.placeholders each) as placeholders,
    array(
        select to_json(each.*)::text from stewardry.file_contents each
        where digest in (select digest from stewardry.attachments)
    ) as file_contents,
    array(select to_json(each.*)::text from stewardry.attachments each) as attachments,
    array(select to_json(each.*)::text from stewardry.sealed_texts each) as sealed_texts;

-- name: set_origin
-- A fork that was left waiting will never be answered. Its unpriced requests are counted again as its events are restored.
update stewardry.tasks set origin = $1, unpriced_requests = null,
    state = case when state in ('completed', 'failed') then state else 'cancelled' end,
    reason = case when state in ('completed', 'failed', 'cancelled') then reason
        else concat('The fork stops here, where it is ', state, ': ' || reason) end;

-- name: restore
with versions as (
    insert into stewardry.agent_versions (id, definition)
    select id, definition from unnest($1::text[]) each, json_populate_record(null::stewardry.agent_versions, each::json)
    on conflict do nothing
), heads as (
    insert into stewardry.prompt_heads
    select made.* from unnest($2::text[]) each, json_populate_record(null::stewardry.prompt_heads, each::json) made
    on conflict do nothing
), tasks as (
    insert into stewardry.tasks
    select made.* from unnest($3::text[]) each, json_populate_record(null::stewardry.tasks, each::json) made
    where stewardry.in_tenant(made.tenant, $own_tenant)
), events as (
    insert into stewardry.events
    select made.* from unnest($4::text[]) each, json_populate_record(null::stewardry.events, each::json) made
), calls as (
    insert into stewardry.calls
    select made.* from unnest($5::text[]) each, json_populate_record(null::stewardry.calls, each::json) made
), steps as (
    insert into stewardry.steps
    select made.* from unnest($6::text[]) each, json_populate_record(null::stewardry.steps, each::json) made
), messages as (
    insert into stewardry.messages
    select made.* from unnest($7::text[]) each, json_populate_record(null::stewardry.messages, each::json) made
), texts as (
    insert into stewardry.texts
    select made.* from unnest($8::text[]) each, json_populate_record(null::stewardry.texts, each::json) made
), asides as (
    insert into stewardry.asides
    select made.* from unnest($9::text[]) each, json_populate_record(null::stewardry.asides, each::json) made
), file_contents as (
    insert into stewardry.file_contents
    select made.* from unnest($11::text[]) each, json_populate_record(null::stewardry.file_contents, each::json) made
    on conflict do nothing
), attachments as (
    insert into stewardry.attachments
    select made.* from unnest($12::text[]) each, json_populate_record(null::stewardry.attachments, each::json) made
), sealed_texts as (
    insert into stewardry.sealed_texts
    select made.* from unnest($13::text[]) each, json_populate_record(null::stewardry.sealed_texts, each::json) made
)
insert into stewardry.placeholders
select made.* from unnest($10::text[]) each, json_populate_record(null::stewardry.placeholders, each::json) made;

-- name: wipe
with tasks as (delete from stewardry.tasks), spending as (delete from stewardry.spending),
    settled as (delete from stewardry.reservations where task is null),
    circuits as (delete from stewardry.circuits), uploads as (delete from stewardry.uploads)
delete from stewardry.memories;
