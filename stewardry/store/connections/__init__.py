"""Getting connections to Postgres, and replacing those that have gone bad."""
