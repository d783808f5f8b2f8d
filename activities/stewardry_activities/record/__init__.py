"""The `record` activity, which stores the workflow's own events."""
