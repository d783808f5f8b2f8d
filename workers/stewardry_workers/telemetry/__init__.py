"""A worker's health checks, logs, metrics and traces."""
