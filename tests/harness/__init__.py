"""What the tests are built from: a real MCP server, real workers, and ways to watch them."""
