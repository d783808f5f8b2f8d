-- The keys that tools and models use for a tenant, for a user of one, or for a user who has none.
create table stewardry.credentials (
    tenant text check (tenant <> ''),
    "user" text check ("user" <> ''),
    name text not null,
    key_id text not null,
    -- Bound to the three columns above `key_id`, so that a copy in another row cannot be read.
    encrypted bytea not null,
    -- Changes with the value, and not when that is encrypted again.
    account text not null,
    set_at timestamptz not null default now(),
    set_by text,
    check (tenant is not null or "user" is not null)
);
create unique index credentials_by_owner on stewardry.credentials (coalesce(tenant, ''), coalesce("user", ''), name);

-- Under which accounts each attempt at a write was sent. Of workers that race for an attempt, each may add a row.
create table stewardry.write_accounts (
    task uuid not null references stewardry.tasks (key) on delete cascade,
    step int not null,
    position int not null,
    attempt int not null,
    name text not null,
    account text not null,
    primary key (task, step, position, attempt, name, account)
);
