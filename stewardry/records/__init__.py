"""What is stored, or crosses a boundary. Records gain fields with defaults, and never lose or rename one."""
