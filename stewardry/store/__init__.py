"""The journal in Postgres.

Each module holds plain functions that take a `Session`, and is named after its file in `sql/queries`. `Database.read`,
`change` and `write` run them. Reads that are wanted together return a `Lookup` instead, and share a round trip.
A function that changes a task's rows locks the task's own row first, so two of them never deadlock.
A session may be confined to a tenant, and `tenants` says which statements it then runs.

A statement that waits for that lock still sees other rows as they were when it began. So it may test only the rows that
it updates, which Postgres reads again. Any other test is in a SQL function, which takes the lock and then looks afresh.
"""
