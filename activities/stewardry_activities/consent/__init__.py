"""Users' OAuth tokens, as a worker asks for them, refreshes them and sends them."""
