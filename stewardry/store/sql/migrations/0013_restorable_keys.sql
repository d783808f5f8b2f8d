-- As before, in PL/pgSQL. A dump may create the ledger's table before `key_digest`, and Postgres reads the body of an SQL
-- function as it creates a column that uses it, so the restore would fail.
create or replace function stewardry.key_digests(arguments jsonb) returns jsonb
immutable strict parallel safe language plpgsql as $$
begin
    return (
        select coalesce(jsonb_object_agg(key, stewardry.key_digest(value)), '{}')
        from jsonb_each(arguments) where value <> 'null'
    );
end
$$;
