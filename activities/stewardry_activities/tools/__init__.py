"""Where tools come from, and running them."""
