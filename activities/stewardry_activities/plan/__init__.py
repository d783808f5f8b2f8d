"""The `plan` activity, which says what a task does next, and `wrap_up`, which follows its last step."""
