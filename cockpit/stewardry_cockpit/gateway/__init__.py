"""Serving a gateway's tools over MCP. All of it is a front for `Client.gateway`, and none of it keeps any state."""
