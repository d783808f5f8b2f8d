"""What differs between Claude's models, worked out from the name that any platform gives them."""

import re
from dataclasses import dataclass

FAMILIES = ["haiku", "sonnet", "opus", "fable"]


@dataclass(frozen=True)
class Model:
    family: str
    version: tuple[int, int]

    @classmethod
    def named(cls, name):
        found = re.search(r"claude-(haiku|sonnet|opus|fable|mythos)-(\d)(?:-(\d)(?!\d))?", name)
        if not found:
            return cls("fable", (5, 2))
        return cls(found[1].replace("mythos", "fable"), (int(found[2]), int(found[3] or 0)))

    @property
    def binds_thinking(self):
        """Whether it runs the prefix check. It is played as for a new account, where a failure is always an error."""
        return self.version > (5, 0)

    @property
    def default_thinking(self):
        return "adaptive" if self.version >= (5, 0) else "disabled"

    @property
    def thinking_types(self):
        if self.version < (4, 6):
            return {"enabled", "disabled"}
        if self.version == (4, 6):
            return {"adaptive", "enabled", "disabled"}
        if self.family == "sonnet" and self.binds_thinking:
            return {"adaptive", "between_tools"}
        if self.family == "fable" or (self.family == "opus" and self.binds_thinking):
            return {"adaptive"}
        return {"adaptive", "disabled"}

    @property
    def default_display(self):
        return "omitted" if self.version >= (4, 7) else "summarized"

    @property
    def default_effort(self):
        return "medium" if self.binds_thinking and self.family in ("opus", "haiku") else "high"

    @property
    def keeps_earlier_thinking(self):
        return self.version >= ((4, 5) if self.family == "opus" else (4, 6))

    @property
    def takes_system_messages(self):
        return self.version >= (4, 8) and self != Model("sonnet", (5, 0))

    @property
    def takes_forced_tools(self):
        return not self.binds_thinking or self.family == "haiku"

    @property
    def context_window(self):
        return 1_000_000 if self.version >= (4, 6) else 200_000

    @property
    def max_output_tokens(self):
        return 128_000 if self.version >= (4, 6) else 64_000

    @property
    def min_cached_tokens(self):
        if self.version >= (5, 0) and self != Model("sonnet", (5, 0)):
            return 512
        if self.family == "haiku" or (self.family == "opus" and self.version in ((4, 5), (4, 6))):
            return 4096
        return 2048 if self.version == (4, 7) else 1024

    def reads_thinking_of(self, other):
        """Approximates the documented table: among the newer models, one reads its own and lesser ones' thinking."""
        return self._rank >= other._rank

    @property
    def _rank(self):
        if self.version < (5, 0) or self == Model("sonnet", (5, 0)):
            return (0,)
        return (1, self.binds_thinking, FAMILIES.index(self.family), self.version)
