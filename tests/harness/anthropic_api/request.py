"""A request as it was received, and what became of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from uuid import uuid4

from harness.anthropic_api.models import Model


@dataclass
class Request:
    path: str
    headers: Mapping[str, str]
    platform: str
    """`anthropic`, `bedrock` (its Messages endpoint), `bedrock-runtime` (InvokeModel) or `vertex`."""
    body: dict = field(default_factory=dict)
    model_name: str = ""
    """From the body or the path, wherever the platform has it."""
    streamed: bool = False
    status: int | None = None
    usage: dict | None = None
    """As the reply gave it. A request that was answered with an HTTP error has none."""
    id: str = field(default_factory=lambda: f"req_{uuid4().hex[:24]}")

    @property
    def model(self):
        return Model.named(self.model_name)

    @property
    def version(self):
        if self.platform in ("bedrock-runtime", "vertex"):
            return self.body.get("anthropic_version")
        return self.headers.get("anthropic-version")

    @property
    def betas(self):
        if self.platform == "bedrock-runtime":
            return set(self.body.get("anthropic_beta", []))
        return {beta.strip() for beta in self.headers.get("anthropic-beta", "").split(",")}

    @property
    def thinking(self):
        """The `thinking` parameter, or the model's default."""
        return self.body.get("thinking") or {"type": self.model.default_thinking}

    @property
    def effort(self):
        return self.body.get("output_config", {}).get("effort") or self.model.default_effort

    @property
    def tool_choice(self):
        return self.body.get("tool_choice", {"type": "auto"})

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        """The `tools` parameter, by name."""
        return {tool["name"]: tool for tool in self.body.get("tools", [])}

    @property
    def purpose(self):
        """`step`, or what else Stewardry says that the request is for, such as `summary`."""
        return self.headers.get("Stewardry-Purpose", "step")

    @property
    def turn(self):
        """How many replies the task has had before this one."""
        if step := self.headers.get("Stewardry-Step"):
            return int(step) - (self.purpose == "step")
        return [message["role"] for message in self.messages].count("assistant")
