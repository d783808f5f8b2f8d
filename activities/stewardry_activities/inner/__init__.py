"""The built-in tools that `act` runs. They reach nothing but the task's own journal."""
