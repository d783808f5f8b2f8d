"""Evaluations, forks and replays, run on the workflow and the gate that production runs."""
