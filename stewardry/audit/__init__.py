"""Checking the audit log, and its checkpoints and exports. Postgres adds and seals its entries."""
