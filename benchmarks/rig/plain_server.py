"""The tool behind an MCP server of the SDK's own, with no gate. Its argument is the port."""

import sys

from mcp.server import MCPServer

from rig.work import read_page

if __name__ == "__main__":
    server = MCPServer("library", log_level="ERROR")
    server.tool()(read_page)
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]), json_response=True)
