"""A strict stand-in for Anthropic's Messages API, written from https://platform.claude.com/docs.

    async with AnthropicStandIn(lambda request: call("refund", order="A1") if request.turn == 0 else "Done.") as api:
        ...  # base_url is api.url; for Bedrock's Messages endpoint add /anthropic, and for Vertex /v1
    assert api.refusals == []

The model's name decides which rules apply: `claude-haiku-4-5` takes `thinking: enabled` and binds nothing, and a name
that is not Claude's gets the rules of the newest model. Where the documents leave a point open, the stand-in mostly
takes the stricter reading, and a comment says so. It refuses what it cannot play: server tools, files by URL or id,
citations, and compaction or context editing by the server.
"""

from harness.anthropic_api.request import Request
from harness.anthropic_api.script import ClaudeReply, RedactedThinking, Thinking
from harness.anthropic_api.server import AnthropicStandIn

__all__ = ["AnthropicStandIn", "ClaudeReply", "RedactedThinking", "Request", "Thinking"]
