"""Which keys of an agent file mean something for a gateway. The others would be ignored, and so are refused."""

from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

from pydantic import BaseModel

if TYPE_CHECKING:
    from stewardry.config.agent import AgentSettings

_KEYS = ("name", "gateway", "tools", "secrets", "policy", "limits", "mode", "idle_timeout")
_KEYS_FOR_PEOPLE = ("requesters", "tenants", "notify")
_POLICY = ("tools", "approval", "rules", "phases", "filters", "mask", "attachments")


def keys_for_a_model(settings: "AgentSettings") -> Iterator[str]:
    """Yield each key that is given, and that only an agent with a model can use."""
    yield from _given(settings, "", but=(*_KEYS, *_KEYS_FOR_PEOPLE))
    yield from _given(settings.limits, "limits.", but=("outage",))
    yield from _given(settings.policy, "policy.", but=_POLICY)
    yield from _given(settings.policy.filters, "policy.filters.", but=("results",))
    yield from _given(settings.policy.attachments, "policy.attachments.", but=("unscreened",))
    for index, source in enumerate(settings.tools):
        if source.agent or source.builtin == "wait":
            yield f"tools[{index}].{source.kind}"


def _given(part: BaseModel, path: str, but: Container[str]) -> Iterator[str]:
    for name, field in type(part).model_fields.items():
        if name not in but and getattr(part, name) != field.get_default(call_default_factory=True):
            yield path + name
