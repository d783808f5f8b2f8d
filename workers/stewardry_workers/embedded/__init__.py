"""Temporal and Postgres on this machine, for when nothing is configured."""
