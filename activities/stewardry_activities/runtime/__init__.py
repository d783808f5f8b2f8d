"""What a worker holds for all of its activities: its agents, their versions, its secrets and its HTTP clients."""
