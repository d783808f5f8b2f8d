"""The agent file's rules."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from stewardry.config.policy import Rule
from stewardry.records.ballots import Needs
from stewardry.records.calls import Verdict
from stewardry.records.versions import Tool, ToolRule
from stewardry_policies import voting
from stewardry_policies.cel import expressions
from stewardry_policies.cel.errors import Absent, Unevaluable
from stewardry_policies.gate import earlier_writes
from stewardry_policies.gate.inputs import GateInputs, RuleVariables, ask, deny

FOR_TASK = ("user", "input", "tenant", "facts", "phase", "now")
FOR_CALL = ("args", "tool", *FOR_TASK)


def check(inputs: GateInputs) -> Iterator[Verdict]:
    """The verdict of each of the tool's rules that applies to the call. A rule that cannot be evaluated denies it."""
    if not inputs.tool.rules:
        return
    arguments = expressions.arguments(inputs.tool, inputs.arguments)
    variables = inputs.variables.for_cel | {"args": arguments, "tool": inputs.tool.name}
    for applied in inputs.tool.rules:
        rule, name = applied.rule, f"rules[{applied.number}]"
        try:
            if rule.when and not expressions.holds(rule.when, variables):
                continue
            excess = None if rule.over is None else earlier_writes.excess(inputs, applied)
        except Unevaluable as error:
            lacks_a_fact = "facts" in (rule.when or "") and isinstance(error, Absent)
            yield deny(
                name, _unevaluable(name, error), "Look up what the call is about first." if lacks_a_fact else None
            )
            continue
        if rule.over is None or excess:
            yield _verdict(inputs, applied, name, _reason(rule, name, excess))


def deny_every_call(tool: Tool, variables: RuleVariables) -> bool:
    """Whether a rule denies a tool to this user, whatever its arguments, the facts and the time are."""
    known = variables.for_bind | {"phase": variables.phase or "", "tool": tool.name}
    for rule in (applied.rule for applied in tool.rules if applied.rule.then == "deny" and applied.rule.over is None):
        with suppress(Unevaluable):
            if rule.when is None or expressions.holds(rule.when, known):
                return True
    return False


def _verdict(inputs: GateInputs, applied: ToolRule, name: str, reason: str) -> Verdict:
    match applied.rule.then:
        case "ask":
            return ask(name, reason, applied.approval)
        case "confirm" if voting.names_of(inputs.variables.user):
            needs = Needs(demands=(), confirm=True)
            return Verdict(action="confirm", checks=(name,), rule=reason, needs=needs, terms=applied.approval)
        case "confirm":
            return deny(name, f"the call needs its user's confirmation, and this task has no user with an id: {reason}")
        case action:
            return Verdict(action=action, checks=(name,), rule=reason)


def _reason(rule: Rule, name: str, detail: str | None = None) -> str:
    text = ": ".join(filter(None, [(rule.because or rule.when or "").rstrip("."), detail]))
    return f"{text or 'a rule covers every such call'} (policy.{name})"


def _unevaluable(name: str, error: Unevaluable) -> str:
    return f"policy.{name} cannot be evaluated, since {error}"


def handovers(rules: Sequence[Rule], variables: RuleVariables) -> dict[str, str]:
    """The reasons to hand the task over now, by rule name. They come from the rules that name no tool."""
    reasons = {}
    for number, rule in enumerate(rules):
        name = f"rules[{number}]"
        try:
            if not rule.tool and rule.when and expressions.holds(rule.when, variables.for_cel):
                reasons[name] = _reason(rule, name)
        except Unevaluable as error:
            reasons[f"{name} unevaluable"] = _unevaluable(name, error)
    return reasons
