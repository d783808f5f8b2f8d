"""What people write: the agent file's keys, and reading and validating files."""
