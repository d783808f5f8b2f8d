"""The deterministic loop and its waiting. Nothing here does I/O."""
