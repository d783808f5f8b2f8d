"""What `stewardry check` finds wrong with an agent, before any task runs."""
