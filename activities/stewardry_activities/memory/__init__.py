"""What a task takes from its agent's memory, and what it leaves there."""
