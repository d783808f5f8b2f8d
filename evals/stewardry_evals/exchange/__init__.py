"""Exporting and importing records."""
