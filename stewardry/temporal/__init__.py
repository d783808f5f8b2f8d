"""Talking to Temporal: what the workflow and its activities exchange, and starting, signalling and reading workflows."""
