-- Whose each account in a chat app is. Their roles are those of the tokens and sign-ins that have this name.
create table stewardry.chat_accounts (
    app text not null,
    account text not null,
    name text not null,
    linked_at timestamptz not null default clock_timestamp(),
    primary key (app, account)
);

-- The messages that a cockpit posts in chat apps, and keeps up to date. A row outlives its task, so that the message
-- can still be deleted when the task's user is erased.
create table stewardry.chat_messages (
    id uuid primary key default gen_random_uuid(),
    app text not null,
    channel text not null,
    -- What it is about. A channel is told of that once.
    cause text not null,
    task uuid not null,
    item text,
    -- Null for an approval, whose message is drawn from its item.
    text text,
    user_digest bytea,
    erased boolean not null default false,
    -- The app's own id for it, once it is posted.
    posted_as text,
    -- A digest of what it shows, how many of the item's messages are among that, and when that number last rose.
    shown text,
    seen integer,
    seen_at timestamptz,
    -- Goes up with each change to what it should show, so that none is lost while it is being sent.
    revision integer not null default 0,
    tries integer not null default 0,
    error text,
    -- Null while it is up to date.
    next_try timestamptz default clock_timestamp(),
    leased_until timestamptz not null default '-infinity',
    created_at timestamptz not null default clock_timestamp(),
    unique (app, channel, cause)
);
create index chat_messages_due on stewardry.chat_messages (app, next_try) where next_try is not null;
create index chat_messages_by_item on stewardry.chat_messages (task, item);
create index chat_messages_by_user on stewardry.chat_messages (user_digest) where user_digest is not null;

-- A trigger, so that no way of voting on, deciding or closing an approval can leave its messages behind.
create function stewardry.redraw_chat_messages() returns trigger language plpgsql as $$
begin
    update stewardry.chat_messages set revision = revision + 1, next_try = coalesce(next_try, clock_timestamp())
    where task = new.task and item = new.id and text is null;
    return null;
end
$$;
create trigger redraw_chat_messages after update on stewardry.items for each row
when (
    new.body ->> 'kind' = 'approval'
    and (old.open, old.body::text, old.decision::text) is distinct from (new.open, new.body::text, new.decision::text)
)
execute function stewardry.redraw_chat_messages();

-- Clicks on those messages' buttons. Once one is dealt with, only its id is kept, by which a repeat is known.
create table stewardry.chat_clicks (
    app text not null,
    id text not null,
    -- The approval's id. Clicks on one approval are cast in the order that they came.
    item text,
    body json,
    tries integer not null default 0,
    next_try timestamptz default clock_timestamp(),
    received_at timestamptz not null default clock_timestamp(),
    primary key (app, id)
);
create index chat_clicks_waiting on stewardry.chat_clicks (item, received_at) where next_try is not null;
create index chat_clicks_done on stewardry.chat_clicks (received_at) where next_try is null;
