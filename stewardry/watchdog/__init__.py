"""Checking the journal against Temporal from outside any workflow: stalls, terminations and restores."""
