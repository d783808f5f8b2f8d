"""Running one case once, on the production workflow."""
