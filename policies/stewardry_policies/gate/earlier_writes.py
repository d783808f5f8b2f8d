"""Checks that look at earlier writes, in any task: totals, business keys, repeats, and compensations already sent."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC
from decimal import Decimal
from typing import Any

from stewardry.config.policy import SCOPES, argument
from stewardry.records.calls import EarlierWrite, Total, TotalQuery, Verdict, sameness
from stewardry.records.values import Json, JsonObject, as_text, cut
from stewardry.records.versions import Tool, ToolRule
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate.inputs import GateInputs, ask, deny

_ONCE_PER = "once_per"
_REPEATS: dict[str | None, tuple[str, str]] = {
    "landed": ("repeatable", "landed in step {}"),
    "reported": ("errors", "got an error in step {}, which does not prove that it changed nothing"),
    "not_landed": ("repeatable", "was given up in step {} by a person, who did not want it sent again"),
}
_NUMBER = re.compile(r"-?\d{1,200}(\.\d{1,200})?([eE][-+]?\d{1,3})?", re.ASCII)
"""No form that the ledger's query would leave out of a later total."""


def looks_back(tool: Tool) -> bool:
    return bool(tool.once_per) or any(applied.rule.over is not None for applied in tool.rules)


def buckets(tool: Tool, arguments: JsonObject, user: JsonObject) -> dict[str, TotalQuery]:
    """The earlier writes that the verdict on a call depends on."""
    required = tool.parameters.get("required", [])

    def bucket(tools: Sequence[str], names: Sequence[str], **rest: Any) -> TotalQuery:
        # An argument that either write leaves out matches any value, so leaving it out is no way round a limit.
        given = {name: arguments[name] for name in map(argument, names) if arguments.get(name) is not None}
        sure = {name: value for name, value in given.items() if name in required and len(tools) == 1}
        return TotalQuery(tools=tuple(tools), arguments=sure, optional=given, **rest)

    wanted = {_ONCE_PER: bucket([tool.name], tool.once_per)} if tool.once_per else {}
    for applied in tool.rules:
        if (rule := applied.rule).over is not None:
            per = rule.per or ["task"]
            wanted[str(applied.number)] = bucket(
                applied.counted,
                [name for name in per if name not in SCOPES],
                summed=argument(rule.sum).split(".") if rule.sum else (),
                task="task" in per,
                user=as_text(user.get("id")) if "user" in per else None,
                day="day" in per,
            )
    return wanted


def excess(proposal: GateInputs, applied: ToolRule) -> str | None:
    """How this write would take a rule's total over its limit. Raises `Unevaluable`."""
    rule, earlier = applied.rule, proposal.earlier.get(str(applied.number), Total())
    if "user" in rule.per and proposal.situation.user.get("id") is None:
        raise Unevaluable("this task has no user with an id")
    total, what = Decimal(earlier.count + 1), "the number of these writes"
    if rule.sum:
        path, what = argument(rule.sum).split("."), f"the total of {argument(rule.sum)}"
        total = earlier.total + _amount(proposal.arguments, path)
    limit = Decimal(repr(rule.over))
    if total <= limit:
        return None
    return f"{what} per {' and '.join(rule.per or ['task'])} would be {_plain(total)}, over {_plain(limit)}"


def _amount(value: Json, path: list[str]) -> Decimal:
    """Exact, and without its sign, so that a negative amount makes no room for a larger one."""
    if isinstance(value, list):
        return sum((_amount(item, path) for item in value), Decimal())
    if path:
        if not isinstance(value, dict) or path[0] not in value:
            raise Unevaluable(f"the call has no {path[0]}")
        return _amount(value[path[0]], path[1:])
    if _NUMBER.fullmatch(as_text(value)):
        return abs(Decimal(as_text(value)))
    raise Unevaluable(f"{cut(as_text(value), 60)} is not a number")


def _plain(amount: Decimal) -> str:
    return f"{amount.normalize():f}"


def check(proposal: GateInputs) -> Iterator[Verdict]:
    tool = proposal.tool
    if proposal.undone_by:
        yield deny("undo", f"{proposal.undone_by} has already sent this compensation")
    earlier = proposal.earlier.get(_ONCE_PER, Total())
    if last := earlier.last:
        key = " and ".join(map(argument, tool.once_per))
        others = f", and {earlier.count - 1} more before that" if earlier.count > 1 else ""
        rule = f"{tool.name} runs once per {key}, and {_told(last)}{others}"
        yield ask(_ONCE_PER, rule, tool.approval, shown=[last.idempotency_key])


def repeats(proposal: GateInputs) -> Iterator[Verdict]:
    """A write that the task has already sent asks, showing the earlier one."""
    if same := proposal.same_write:
        check, how = _REPEATS.get(same.outcome, ("repeatable", "was sent in step {}, and may have landed"))
        rule = f"the same write {how.format(same.step)}: {_told(same)}, under the key {same.idempotency_key}"
        # Whoever approved while it was thought to have failed has not approved a second one.
        yield ask(check, rule, proposal.tool.approval, shown=[f"{same.idempotency_key} {same.outcome}"])


def lost(proposal: GateInputs) -> Iterator[Verdict]:
    """A restore leaves too little of a write to tell a repeat from a new call, and its key comes round again."""
    tool, digest = proposal.tool, sameness(proposal.tool.name, proposal.arguments)
    if any(each.idempotency_key == proposal.key and each.digest not in (None, digest) for each in proposal.lost):
        yield deny("restore", "its key was used by another write, which Postgres has lost", "Make the call again.")
    earlier = [each for each in proposal.lost if each.tool in (None, tool.name)]
    if proposal.resend:  # The ledger has this call, so a write that is known to be another has no bearing on it.
        earlier = [each for each in earlier if each.digest in (None, digest)]
    if earlier:
        last = next((each for each in earlier if each.digest == digest), earlier[-1])
        rule = f"Postgres has lost the record of {'the same write' if last.digest == digest else 'a write'}: {last}"
        yield ask("restore", rule, tool.approval, shown=[str(each.claim) for each in earlier])


def counted_as_repeats(*, repeatable: bool, errors_final: bool) -> list[str]:
    """The outcomes of an earlier write after which the same write asks."""
    sent = [] if repeatable else ["landed", "accepted", "unknown", "not_landed"]
    return sent if errors_final else [*sent, "reported"]


def _told(write: EarlierWrite) -> str:
    what = (
        f"{write.task} sent {cut(as_text(write.arguments), 500)}" if write.task else "one whose record is gone was sent"
    )
    return f"{what} at {write.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
