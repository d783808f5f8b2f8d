"""Talking to Temporal: what the workflow and its activities exchange, and starting and reading workflows."""
