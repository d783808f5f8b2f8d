"""Showing tasks, items and events in a terminal."""
