"""Talking to the issuers of users' tokens. Workers, the cockpit and `Client` share it."""
