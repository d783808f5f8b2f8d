"""The tools that a source has listed."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from stewardry_policies.tool_policy import ToolSpec

TOOLS = TypeAdapter(list[ToolSpec])


@dataclass(frozen=True)
class Listing:
    tools: list[ToolSpec] | None
    """None if the source is down and no worker has ever listed it."""
    down: str | None = None
    left_out: tuple[tuple[str, str], ...] = ()
    """Each malformed tool of an MCP server, and what is wrong with it."""
    per_task: bool = False
    """The source needs a credential, so it has no tools until a task has them listed."""
    content: str | None = None
    """A digest of a list that was made for a task."""
