"""The agent file's rules."""

from collections.abc import Iterator, Sequence

from stewardry.config.policy import Rule
from stewardry.records.ballots import Needs
from stewardry.records.calls import Verdict
from stewardry.records.versions import ToolRule
from stewardry_policies import voting
from stewardry_policies.cel import expressions
from stewardry_policies.cel.errors import Absent, Unevaluable
from stewardry_policies.gate import earlier_writes
from stewardry_policies.gate.inputs import GateInputs, RuleVariables, ask, deny

FOR_TASK = ("user", "facts", "phase", "now")
FOR_CALL = ("args", "tool", *FOR_TASK)


def check(proposal: GateInputs) -> Iterator[Verdict]:
    if not proposal.tool.rules:
        return
    arguments = expressions.arguments(proposal.tool, proposal.arguments)
    variables = proposal.situation.variables | {"args": arguments, "tool": proposal.tool.name}
    for applied in proposal.tool.rules:
        rule, name = applied.rule, f"rules[{applied.number}]"
        try:
            if rule.when and not expressions.holds(rule.when, variables):
                continue
            excess = None if rule.over is None else earlier_writes.excess(proposal, applied)
        except Unevaluable as error:
            lacks_a_fact = "facts" in (rule.when or "") and isinstance(error, Absent)
            yield deny(
                name, _unevaluable(name, error), "Look up what the call is about first." if lacks_a_fact else None
            )
            continue
        if rule.over is None or excess:
            yield _verdict(proposal, applied, name, _said(rule, name, excess))


def _verdict(proposal: GateInputs, applied: ToolRule, name: str, said: str) -> Verdict:
    match applied.rule.then:
        case "ask":
            return ask(name, said, applied.approval)
        case "confirm" if voting.names_of(proposal.situation.user):
            needs = Needs(demands=(), confirm=True)
            return Verdict(action="confirm", checks=(name,), rule=said, needs=needs, terms=applied.approval)
        case "confirm":
            return deny(name, f"the call needs its user's confirmation, and this task has no user with an id: {said}")
        case action:
            return Verdict(action=action, checks=(name,), rule=said)


def _said(rule: Rule, name: str, detail: str | None = None) -> str:
    text = ": ".join(filter(None, [(rule.because or rule.when or "").rstrip("."), detail]))
    return f"{text or 'a rule covers every such call'} (policy.{name})"


def _unevaluable(name: str, error: Unevaluable) -> str:
    return f"policy.{name} cannot be evaluated, since {error}"


def handovers(rules: Sequence[Rule], situation: RuleVariables) -> dict[str, str]:
    """The reason of each rule about the task itself that wants a person now, by the rule's name."""
    found = {}
    for number, rule in enumerate(rules):
        name = f"rules[{number}]"
        try:
            if not rule.tool and rule.when and expressions.holds(rule.when, situation.variables):
                found[name] = _said(rule, name)
        except Unevaluable as error:
            found[f"{name} unevaluable"] = _unevaluable(name, error)
    return found
