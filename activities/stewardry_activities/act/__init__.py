"""The `act` activity, which runs one call: a read, a write, a sub-task or a sleep."""
