"""All that the gate sees of a call. The model has chosen nothing here but `arguments`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from stewardry.config.policy import ApprovalSettings, Mode, Requirement
from stewardry.records.ballots import Demand, Needs
from stewardry.records.calls import EarlierWrite, Evidence, Total, Verdict
from stewardry.records.checkpoints import Sent
from stewardry.records.sources import PastCall
from stewardry.records.values import JsonObject
from stewardry.records.versions import Tool

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, kw_only=True)
class RuleVariables:
    """What rules may read about the task."""

    user: JsonObject = field(default_factory=dict)
    input: JsonObject = field(default_factory=dict)
    tenant: str | None = None
    facts: JsonObject = field(default_factory=dict)
    phase: str | None = None
    now: datetime = _EPOCH

    @property
    def for_cel(self) -> dict[str, object]:
        return self.for_bind | {"facts": self.facts, "phase": self.phase or "", "now": self.now}

    @property
    def for_bind(self) -> dict[str, object]:
        return {"user": self.user, "input": self.input, "tenant": self.tenant or ""}


@dataclass(frozen=True, kw_only=True)
class GateInputs:
    tool: Tool
    mode: Mode
    """The agent's mode."""
    arguments: JsonObject = field(default_factory=dict)
    variables: RuleVariables = field(default_factory=RuleVariables)
    granted: bool = False
    """A person has given the task this tool, by a grant or by asking for an undo."""
    taint: str | None = None
    """Where the model had read untrusted text before it planned this call."""
    intents: Sequence[PastCall] = ()
    """The task's earlier declarations, and its earlier calls to this tool, in order."""
    private: str | None = None
    """A `private` tool whose result the task has had."""
    sourced: frozenset[str] = frozenset()
    """The addresses in the call's free text that a clean source has given."""
    sealed: Collection[str] = ()
    """The arguments in which the model put a handle."""
    unmasked: Collection[str] = ()
    """Those in which it put a mask's placeholder."""
    same_write: EarlierWrite | None = None
    """The latest write of the task that this one would repeat."""
    key: str = ""
    """The call's idempotency key."""
    lost: Sequence[Sent] = ()
    """The writes of the task that a restore of Postgres has taken from the ledger."""
    made_before: int = 0
    """How many calls to this tool the task has made."""
    missing: Sequence[Requirement] = ()
    """Those of the tool's `requires` that no earlier call has met."""
    evidence: Sequence[Evidence] = ()
    sources: Collection[str] = ()
    """The tools whose results ground an argument that names none."""
    resend: bool = False
    """The call is being sent again under its idempotency key, and so is no new write."""
    vouched: Collection[str] = ()
    """The arguments that are not the model's, and so need no grounding."""
    earlier: Mapping[str, Total] = field(default_factory=dict)
    """The total for each query of `earlier_writes.total_queries`, under the same key."""
    undone_by: str | None = None
    """For a compensation: the task that has sent it already."""
    plan: Literal["needless", "none", "stale", "good"] = "needless"


def deny(check: str, rule: str, hint: str | None = None) -> Verdict:
    return Verdict(action="deny", checks=(check,), rule=rule, hint=hint)


def ask(check: str, rule: str, terms: ApprovalSettings, shown: Sequence[str] = ()) -> Verdict:
    needs = Needs(demands=(Demand.of(terms),), shown=tuple(shown))
    return Verdict(action="ask", checks=(check,), rule=rule, needs=needs, terms=terms)
