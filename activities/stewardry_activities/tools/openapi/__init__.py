"""Tools that are the operations of an HTTP API."""
