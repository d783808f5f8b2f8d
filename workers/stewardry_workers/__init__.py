"""Starting and stopping workers, and the embedded Temporal and Postgres."""
