-- Each list has the same shape, which `lists._rows` explains. The inner query walks at most $window rows that pass the
-- plain filters, in the list's order. The outer one keeps those that have every term, and the window's last.

-- name: task_in_scope
-- A condition on the row named `task`. This and the next are all that decides who may read a row of a list.
(stewardry.in_tenant(task.tenant, $own_tenant) and stewardry.in_scope(task.*, $scope_agents, $scope_versions))

-- name: arrival_in_scope
($scope_agents::text[] is null or arrival.agent = any($scope_agents)) and stewardry.in_tenant(arrival.tenant, $own_tenant)

-- name: asked
-- The words of the search, less those that are only the end of another.
with words as (select stewardry.words($search) collate "C" as word)
select word from words where not exists (select from words longer where longer.word like '%-' || words.word)

-- name: task_terms
-- Each word stands for a range of stored words: those that begin with it, or else, for a number that some task has
-- whole, only those. `-` joins a word's parts, and is the one character in them that sorts before `.`.
select low, high, is_word, (
    select count(*) from (select from stewardry.task_words where word >= low and word < high order by word limit $reach) few
) from (
    select asked.word, asked.word || coalesce((
        select '.' from stewardry.task_words stored, lateral (
            select from stewardry.tasks task where key = stored.task and -- include: lists.task_in_scope
            offset 0
        ) readable
        where asked.word ~ '[0-9]$' and stored.word >= asked.word and stored.word < asked.word || '.' order by stored.word limit 1
    ), $last_character), true from (
        -- include: lists.asked
    ) asked
    union all
    select word, word || chr(1), false
    from unnest(array[stewardry.filter_word('tool', $tool), stewardry.filter_word('approver', $approver)]) word
    where word is not null
) term (low, high, is_word);

-- name: arrival_terms
select low, high, true as is_word, (
    select count(*) from (select from stewardry.arrival_words where word >= low and word < high order by word limit $reach) few
) from (
    select asked.word, asked.word || coalesce((
        select '.' from stewardry.arrival_words stored, lateral (
            select from stewardry.arrivals arrival where number = stored.arrival and -- include: lists.arrival_in_scope
            offset 0
        ) readable
        where asked.word ~ '[0-9]$' and stored.word >= asked.word and stored.word < asked.word || '.' order by stored.word limit 1
    ), $last_character) from (
        -- include: lists.asked
    ) asked
    offset 0
) term (low, high);

-- name: with_rare_term
-- The keys of the tasks that have it.
array(select distinct task from stewardry.task_words where word >= $rare_low and word < $rare_high)

-- name: has_terms
-- A condition on the row named `task`.
not exists (
    select from unnest($lows::text[], $highs::text[]) term (low, high)
    where not exists (select from stewardry.task_words where task = task.key and word >= low and word < high offset 0)
)

-- name: tasks
select task.*, (
    -- include: tasks.usage
) as usage, array(
    select body::text from stewardry.items where items.task = task.key and open order by opened_at
) as pending, -- include: task_writes.undos
as undos
from (
    select task.*, row_number() over (order by created_at desc, key desc) as place from stewardry.tasks task
    -- Postgres knows how many have no origin. It would guess that few have any one kind, and then read them all.
    where case $origin::text when 'production' then origin is null else origin ->> 'kind' = $origin end
        and -- include: lists.task_in_scope
        and ($rare_low::text is null or key = any(-- include: lists.with_rare_term
        ))
        and ($state::text is null or state = $state) and ($agent::text is null or agent = $agent)
        and ($user::text is null or "user" ->> 'id' = $user) and ($rating::boolean is null or rating = $rating)
        and ($since::timestamptz is null or created_at >= $since) and ($until::timestamptz is null or created_at < $until)
        and (not $for_requester or (
            tenant is not distinct from $own_tenant and above = '{}' and terms ->> 'undoes' is null
            and agent in (select name from stewardry.agents where requesters and opted_in and stewardry.open_to(tenants, $own_tenant))
        ))
        and ($after::timestamptz is null or (created_at <= $after and (created_at, key::text) < ($after, $after_id::text)))
    order by created_at desc, key desc limit $window
) task
where place = $window or -- include: lists.has_terms
order by created_at desc, key desc limit $limit;

-- name: inbox
-- For staff, it leaves out what tasks' own users answer, and adds `events`. If $grouped, one item stands for an outage.
select task.id as task, task.agent, task.goal, task."user", task.tenant, task.terms ->> 'session' is not null as session,
    item.opened_at, item.body as item, place, array(
    select body ->> 'text' from stewardry.events
    where $for_staff and events.task = task.key and seq > task.last_seq - 100 and type = 'triggered' and at > item.opened_at
    order by seq
) as events, case when $grouped then -- include: items.others
else 0 end as others, -- include: attachments.on_card
as attachments
from (
    select item.*, row_number() over (order by item.opened_at, item.id) as place
    from stewardry.items item join stewardry.tasks task on task.key = item.task
    where item.open and -- include: lists.task_in_scope
        and ($rare_low::text is null or item.task = any(-- include: lists.with_rare_term
        ))
        and case when $for_staff then item.staff and item.body ->> 'kind' not in ('callback', 'subtask') else
            item.body ->> 'kind' not in ('callback', 'subtask', 'sleep', 'outage')
            and item.body ->> 'hold' is distinct from 'parent'
            and ($family::uuid is not null or item.body -> 'account' ->> 'first' is distinct from 'false')
        end
        and (not $grouped or -- include: items.leads
        )
        and ($family::uuid is null or item.task = any(
            array(select key from stewardry.tasks where above @> array[$family::uuid]) || $family::uuid
        ))
        and ($agent::text is null or case when $for_staff then item.agent else task.agent end = $agent)
        and ($kind::text is null or item.body ->> 'kind' = $kind)
        and ($since::timestamptz is null or opened_at >= $since) and ($until::timestamptz is null or opened_at < $until)
        and ($after::timestamptz is null or (opened_at >= $after and (opened_at, item.id) > ($after, $after_id::text)))
    order by item.opened_at, item.id limit $window
) item, lateral (select * from stewardry.tasks where key = item.task offset 0) task
where place = $window or (
    ($tool::text is null or lower(item.body ->> 'tool') = lower($tool))
    and ($approver::text is null or exists (
        select from json_array_elements(item.body -> 'ballot' -> 'votes') vote where lower(btrim(vote ->> 'by')) = lower($approver)
    ))
    and -- include: lists.has_terms
)
order by item.opened_at, item.id limit $limit;

-- name: write_order
-- The planner drops whichever half is constant.
case when $oldest_first then claimed_at end, case when $oldest_first then claim end,
case when not $oldest_first then claimed_at end desc, case when not $oldest_first then claim end desc

-- name: writes
-- A write has its own words and its task's, and not those of the task's other writes.
select claimed_at as at, task.agent, task.version, task.id as task, task."user" ->> 'id' as "user", task.key, claim, place,
    step, position, tool, arguments, number as attempt, basis, coalesce(outcome, 'unknown') as outcome, approvers, undoes, (
        select result ->> 'status' from stewardry.calls call
        where (call.task, call.step, call.position) = (write.task, write.step, write.position)
    ) as result, array(
        select body ->> 'idempotency_key' from stewardry.items item
        where item.task = write.task and item.step = write.step and decision ->> 'outcome' = 'landed'
    ) as resolved_as_landed
from (
    select write.*, row_number() over (order by -- include: lists.write_order
    ) as place
    from stewardry.writes write join stewardry.tasks task on task.key = write.task
    where -- include: lists.task_in_scope
        and ($rare_low::text is null or write.task = any(-- include: lists.with_rare_term
        ))
        and ($agent::text is null or task.agent = $agent or $agent = any(task.above_agents))
        and ($since::timestamptz is null or claimed_at >= $since) and ($until::timestamptz is null or claimed_at < $until)
        and ($after::timestamptz is null or case
            when $oldest_first then claimed_at >= $after and (claimed_at, claim::text) > ($after, $after_id::text)
            else claimed_at <= $after and (claimed_at, claim::text) < ($after, $after_id::text)
        end)
    order by -- include: lists.write_order
    limit $window
) write, lateral (select key, id, agent, version, "user" from stewardry.tasks where key = write.task offset 0) task
where place = $window or not exists (
    select from unnest($lows::text[], $highs::text[]) term (low, high) where not exists (
        select from stewardry.task_words
        where task = write.task and word >= low and word < high and (step = 0 or (step, position) = (write.step, write.position))
        offset 0
    )
)
order by -- include: lists.write_order
limit $limit;

-- name: arrivals
select number, agent, trigger, body ->> 'id' as id, key, left(body ->> 'text', 1000) as text, address as task, received_at,
    case when task is not null then 'delivered' when address is null then 'unmatched' else 'waiting' end as state, tenant, place
from (
    select *, row_number() over (order by received_at desc, number desc) as place from stewardry.arrivals arrival
    where -- include: lists.arrival_in_scope
        and ($rare_low::text is null or number = any(array(
            select distinct stored.arrival from stewardry.arrival_words stored where word >= $rare_low and word < $rare_high
        )))
        and ($agent::text is null or agent = $agent)
        and ($since::timestamptz is null or received_at >= $since) and ($until::timestamptz is null or received_at < $until)
        and ($after::timestamptz is null or (received_at <= $after and (received_at, number) < ($after, $after_number::bigint)))
    order by received_at desc, number desc limit $window
) listed
where place = $window or not exists (
    select from unnest($lows::text[], $highs::text[]) term (low, high)
    where not exists (select from stewardry.arrival_words where arrival = number and word >= low and word < high offset 0)
)
order by received_at desc, number desc limit $limit;
