"""The `stewardry` command."""
