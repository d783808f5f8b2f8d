-- Set on a fork or an import, which is a record of work that this deployment never did.
alter table stewardry.tasks add column origin json;
