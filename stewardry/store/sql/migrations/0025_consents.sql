-- In each of these tables `encrypted` is under STEWARDRY_CREDENTIAL_KEYS, and bound to the row's id.

-- A user's OAuth tokens for one service. The id is a digest of the tenant, the user and the service.
create table stewardry.consents (
    id text primary key,
    tenant text,
    "user" text not null,
    -- Whether it is a requester's. Otherwise it is that of the member of staff who has this name.
    requester boolean not null,
    service text not null,
    asked text[] not null,
    scopes text[] not null,
    -- New each time that the user consents, since they may have chosen another account.
    account text not null,
    given_at timestamptz not null default now(),
    key_id text not null,
    encrypted bytea not null,
    -- Counts the refreshes.
    version integer not null default 0,
    issued_at timestamptz not null default now(),
    -- Whoever refreshes the tokens holds this, and no lock.
    lease text,
    leased_at timestamptz
);
create index consents_by_user on stewardry.consents ("user");

-- What the cockpit needs in order to ask for a consent. The id is that of the task's item.
create table stewardry.consent_requests (
    id text primary key,
    task uuid not null references stewardry.tasks on delete cascade,
    step integer not null,
    position integer not null,
    number integer not null,
    tenant text,
    "user" text not null,
    consent text not null,
    -- The account that did not suffice, if there was one.
    replaces text,
    page text,
    item json not null,
    ends_on_message boolean not null,
    pauses_on text[] not null,
    declined boolean not null default false,
    key_id text not null,
    encrypted bytea not null,
    -- The visit to the issuer that is under way: a hash of its state, its PKCE verifier and its scopes.
    state text unique,
    verifier text,
    asked text[],
    started_at timestamptz
);
create index consent_requests_by_task on stewardry.consent_requests (task, step);
create index consent_requests_by_user on stewardry.consent_requests ("user");

-- Clients that issuers have registered. The id is a digest of the issuer and the redirect URI.
create table stewardry.oauth_clients (
    id text primary key,
    key_id text not null,
    encrypted bytea not null,
    accepted_at timestamptz not null default now(),
    expires_at timestamptz
);

create function stewardry.audit_consent() returns trigger language plpgsql as $$
declare
    _row stewardry.consents := case tg_op when 'DELETE' then old else new end;
    _lapsed boolean := tg_op = 'DELETE' and current_setting('stewardry_audit.lapsed', true) is not distinct from 'on';
begin
    perform stewardry.audit(
        case when _lapsed then 'consent_lapsed' when tg_op = 'DELETE' then 'consent_revoked' else 'consent_given' end,
        _row.tenant, case when not _lapsed then stewardry.audit_actor() end, '{}',
        json_build_object('consent', _row.id, 'service', _row.service, 'scopes', _row.scopes), _row."user"
    );
    return null;
end
$$;
create trigger audit after insert or update of account or delete on stewardry.consents
for each row execute function stewardry.audit_consent();

-- The consent is what confers authority, and not the end of a task's wait for it.
create or replace function stewardry.audit_covers(item stewardry.items) returns boolean immutable language sql as $$
    select item.decision is not null and (
        item.decision ->> 'outcome' in ('answered', 'resumed', 'completed', 'expired', 'withdrawn')
        and (item.body ->> 'kind' in ('question', 'sleep', 'subtask', 'outage') or item.body ->> 'hold' is not null)
        or item.body ->> 'kind' = 'consent' and item.decision ->> 'outcome' in ('given', 'declined', 'answered', 'expired')
    ) is not true
$$;
