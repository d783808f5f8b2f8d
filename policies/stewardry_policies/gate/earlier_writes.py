"""Checks that look at earlier writes, in any task: totals, business keys, repeats, and compensations already sent."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, timedelta
from decimal import Decimal
from typing import Any

from stewardry.config.policy import SCOPES, argument
from stewardry.records.calls import EarlierWrite, Total, TotalQuery, Verdict, sameness
from stewardry.records.values import Json, JsonObject, as_text, cut, format_duration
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
"""The forms that an amount may have. It allows none that the ledger's query would leave out of a later total."""


def looks_back(tool: Tool) -> bool:
    """Whether the tool has `once_per` or a rule with a total, so that its verdicts depend on earlier writes."""
    return bool(tool.once_per) or any(applied.rule.over is not None for applied in tool.rules)


def total_queries(tool: Tool, arguments: JsonObject, user: JsonObject) -> dict[str, TotalQuery]:
    """The queries for the earlier writes that a call's verdict depends on: one for `once_per`, and one per total."""
    required = tool.parameters.get("required", [])

    def query(tools: Sequence[str], names: Sequence[str], **rest: Any) -> TotalQuery:
        # An argument that either write leaves out matches any value, so leaving it out is no way round a limit.
        present = {name: arguments[name] for name in map(argument, names) if arguments.get(name) is not None}
        always_present = {name: value for name, value in present.items() if name in required and len(tools) == 1}
        return TotalQuery(tools=tuple(tools), arguments=always_present, optional=present, **rest)

    queries = {_ONCE_PER: query([tool.name], tool.once_per)} if tool.once_per else {}
    for applied in tool.rules:
        if (rule := applied.rule).over is not None:
            per = rule.shared
            queries[str(applied.number)] = query(
                applied.counted,
                [name for name in per if name not in SCOPES],
                summed=argument(rule.sum).split(".") if rule.sum else (),
                task="task" in per,
                user=as_text(user.get("id")) if "user" in per else None,
                day="day" in per,
                within=rule.within,
            )
    return queries


def excess(inputs: GateInputs, applied: ToolRule) -> str | None:
    """Say how this write would take a rule's total over its limit, or None if it would not. Raises `Unevaluable`."""
    rule, earlier = applied.rule, inputs.earlier.get(str(applied.number), Total())
    if "user" in rule.per and inputs.variables.user.get("id") is None:
        raise Unevaluable("this task has no user with an id")
    total, what = Decimal(earlier.count + 1), "the number of these writes"
    if rule.sum:
        path, what = argument(rule.sum).split("."), f"the total of {argument(rule.sum)}"
        total = earlier.total + _amount(inputs.arguments, path)
    limit = Decimal(repr(rule.over))
    if total <= limit:
        return None
    what += f" per {' and '.join(rule.shared)}" if rule.shared else ""
    what += f" within {_window(rule.within)}" if rule.within else ""
    return f"{what} would be {_formatted(total)}, over {_formatted(limit)}"


def _window(within: timedelta) -> str:
    return "24h" if within == timedelta(days=1) else format_duration(within)


def _amount(value: Json, path: list[str]) -> Decimal:
    """The amount at `path`, summed over any lists on the way.

    It is exact, and without its sign, so that a negative amount makes no room for a larger one.
    """
    if isinstance(value, list):
        return sum((_amount(item, path) for item in value), Decimal())
    if path:
        if not isinstance(value, dict) or path[0] not in value:
            raise Unevaluable(f"the call has no {path[0]}")
        return _amount(value[path[0]], path[1:])
    if _NUMBER.fullmatch(as_text(value)):
        return abs(Decimal(as_text(value)))
    raise Unevaluable(f"{cut(as_text(value), 60)} is not a number")


def _formatted(amount: Decimal) -> str:
    return f"{amount.normalize():f}"


def check(inputs: GateInputs) -> Iterator[Verdict]:
    """Deny a compensation that has already been sent, and ask about a write whose `once_per` key has been used."""
    tool = inputs.tool
    if inputs.undone_by:
        yield deny("undo", f"{inputs.undone_by} has already sent this compensation")
    earlier = inputs.earlier.get(_ONCE_PER, Total())
    if last := earlier.last:
        key = " and ".join(map(argument, tool.once_per))
        others = f", and {earlier.count - 1} more before that" if earlier.count > 1 else ""
        rule = f"{tool.name} runs once per {key}, and {_describe(last)}{others}"
        yield ask(_ONCE_PER, rule, tool.approval, shown=[last.idempotency_key])


def repeats(inputs: GateInputs) -> Iterator[Verdict]:
    """Ask about a write that the task has already sent, and show the earlier one."""
    if same := inputs.same_write:
        check, how = _REPEATS.get(same.outcome, ("repeatable", "was sent in step {}, and may have landed"))
        rule = f"the same write {how.format(same.step)}: {_describe(same)}, under the key {same.idempotency_key}"
        # Whoever approved while it was thought to have failed has not approved a second one.
        yield ask(check, rule, inputs.tool.approval, shown=[f"{same.idempotency_key} {same.outcome}"])


def lost(inputs: GateInputs) -> Iterator[Verdict]:
    """Guard against writes that a restore of Postgres has taken from the ledger.

    A restore leaves too little of a write to tell a repeat from a new call, so a call that may be a repeat asks. A lost
    write's idempotency key also comes round again, so a different call under that key is denied.
    """
    tool, digest = inputs.tool, sameness(inputs.tool.name, inputs.arguments)
    if any(write.idempotency_key == inputs.key and write.digest not in (None, digest) for write in inputs.lost):
        yield deny("restore", "its key was used by another write, which Postgres has lost", "Make the call again.")
    earlier = [write for write in inputs.lost if write.tool in (None, tool.name)]
    if inputs.resend:  # The ledger has this call, so a write that is known to be another has no bearing on it.
        earlier = [write for write in earlier if write.digest in (None, digest)]
    if earlier:
        last = next((write for write in earlier if write.digest == digest), earlier[-1])
        rule = f"Postgres has lost the record of {'the same write' if last.digest == digest else 'a write'}: {last}"
        yield ask("restore", rule, tool.approval, shown=[str(write.claim) for write in earlier])


def counted_as_repeats(*, repeatable: bool, errors_final: bool) -> list[str]:
    """The outcomes of an earlier write after which the same write asks."""
    sent = [] if repeatable else ["landed", "accepted", "unknown", "not_landed"]
    return sent if errors_final else [*sent, "reported"]


def _describe(write: EarlierWrite) -> str:
    what = (
        f"{write.task} sent {cut(as_text(write.arguments), 500)}" if write.task else "one whose record is gone was sent"
    )
    return f"{what} at {write.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
