-- A tool's answer that the call's result will come by a callback.
alter table stewardry.calls add column accepted json;

-- The latest failure, for the handover that follows once a fallback has failed too.
alter table stewardry.failures add column error text;

-- The tools that each MCP server last listed, for a worker that starts while the server is down.
create table stewardry.listings (
    source text primary key,
    tools json not null
);
