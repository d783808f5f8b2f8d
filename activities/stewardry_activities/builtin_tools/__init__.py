"""The tools that Stewardry itself provides."""
