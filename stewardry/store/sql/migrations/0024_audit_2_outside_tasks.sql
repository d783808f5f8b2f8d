-- The audit log's entries for what is done outside tasks.
--
-- These follow the rows themselves, so a change by plain SQL has an entry too, under the database's role.

create function stewardry.audit_halt() returns trigger language plpgsql as $$
declare
    _row jsonb := to_jsonb(case tg_op when 'DELETE' then old else new end);
    _stop jsonb := coalesce(_row -> 'later' -> -1, _row);
begin
    perform stewardry.audit(
        case tg_op when 'DELETE' then 'halt_lifted' else 'halted' end, _row ->> 'tenant',
        stewardry.audit_actor(case when tg_op <> 'DELETE' then _stop ->> 'by' end), jsonb_build_object('agent', _row -> 'agent'),
        case when tg_op <> 'DELETE' then json_build_object('note', _stop -> 'note') end
    );
    return null;
end
$$;
create trigger audit after insert or update or delete on stewardry.halts for each row execute function stewardry.audit_halt();
create trigger audit after insert or update or delete on stewardry.tenant_halts
for each row execute function stewardry.audit_halt();

-- The arguments are the action, and then the columns to repeat. The row is an agent's, or a tenant's account with one.
create function stewardry.audit_setting() returns trigger language plpgsql as $$
declare
    _row jsonb := to_jsonb(new);
begin
    _row := _row || jsonb_build_object('in_tokens', split_part(_row ->> 'account', ' ', 5) = 'tokens');
    perform stewardry.audit(
        tg_argv[0], split_part(_row ->> 'account', ' ', 4), stewardry.audit_actor(),
        jsonb_build_object('agent', coalesce(_row -> 'agent', _row -> 'name'), 'version', _row -> 'version'),
        (select json_object_agg(name, _row -> name) from unnest(tg_argv[1:]) name)
    );
    return null;
end
$$;
create trigger audit_budget after insert on stewardry.spending for each row
when (new.budget is not null or new.token_budget is not null)
execute function stewardry.audit_setting('budget_set', 'day', 'budget', 'token_budget');
create trigger audit_budget_change after update of budget, token_budget on stewardry.spending for each row
when ((old.budget, old.token_budget) is distinct from (new.budget, new.token_budget))
execute function stewardry.audit_setting('budget_set', 'day', 'budget', 'token_budget');
create trigger audit_budget after insert on stewardry.account_spending for each row
when (new.allowed is not null or new.lowered_to is not null)
execute function stewardry.audit_setting('budget_set', 'day', 'allowed', 'lowered_to', 'in_tokens');
create trigger audit_budget_change after update of allowed, lowered_to on stewardry.account_spending for each row
when ((old.allowed, old.lowered_to) is distinct from (new.allowed, new.lowered_to))
execute function stewardry.audit_setting('budget_set', 'day', 'allowed', 'lowered_to', 'in_tokens');
create trigger audit_limits after update of daily_limits on stewardry.agents for each row
when (old.daily_limits::text is distinct from new.daily_limits::text)
execute function stewardry.audit_setting('budget_set', 'daily_limits');
create trigger audit_version after insert on stewardry.agents for each row when (new.version is not null)
execute function stewardry.audit_setting('deployed', 'version');
create trigger audit_version_change after update of version on stewardry.agents for each row
when (old.version is distinct from new.version) execute function stewardry.audit_setting('deployed', 'version');

create function stewardry.audit_token(_action text, token stewardry.tokens, _at timestamptz) returns void language sql as $$
    select stewardry.audit(
        _action, token.tenant, case when _at is null then stewardry.audit_actor() else '{"via": "claimed"}' end, '{}',
        json_build_object(
            'token', token.id, 'name', token.name, 'roles', token.roles, 'attributes', token.attributes,
            'expires_at', token.expires_at
        ),
        case when 'requester' = any(token.roles) then token.name end, _at => _at
    )
$$;

create function stewardry.audit_token_change() returns trigger language plpgsql as $$
begin
    if tg_op <> 'DELETE' then
        perform stewardry.audit_token(
            case when tg_op = 'UPDATE' then 'token_changed' when new.session then 'signed_in' else 'token_created' end, new, null
        );
    elsif coalesce(old.expires_at, 'infinity') > now() then
        perform stewardry.audit_token(case when old.session then 'signed_out' else 'token_revoked' end, old, null);
    end if;
    return null;
end
$$;
create trigger audit after insert or update of hash, name, roles, tenant, attributes, made_by, expires_at or delete
on stewardry.tokens for each row execute function stewardry.audit_token_change();

create function stewardry.audit_credential() returns trigger language plpgsql as $$
declare
    _row stewardry.credentials := case tg_op when 'DELETE' then old else new end;
    _action text := case
        when tg_op = 'DELETE' then 'credential_deleted'
        when old.set_at = new.set_at and old.key_id <> new.key_id then 'credential_reencrypted'
        else 'credential_set'
    end;
begin
    perform stewardry.audit(
        _action, _row.tenant, stewardry.audit_actor(case _action when 'credential_set' then _row.set_by end), '{}',
        json_build_object('credential', _row.name, 'key_id', _row.key_id), _row."user"
    );
    return null;
end
$$;
create trigger audit after insert or update of tenant, "user", name, encrypted or delete on stewardry.credentials
for each row execute function stewardry.audit_credential();

create function stewardry.audit_chat_account() returns trigger language plpgsql as $$
declare
    _row stewardry.chat_accounts := case tg_op when 'DELETE' then old else new end;
begin
    if old is distinct from new then
        perform stewardry.audit(
            case tg_op when 'DELETE' then 'account_unlinked' else 'account_linked' end, _row.tenant, stewardry.audit_actor(), '{}',
            json_build_object('app', _row.app, 'account', _row.account, 'name', _row.name)
        );
    end if;
    return null;
end
$$;
create trigger audit after insert or update or delete on stewardry.chat_accounts
for each row execute function stewardry.audit_chat_account();
