"""`check --call`: the gate's verdict on a call that is not made, in a task that has done nothing else."""

from collections.abc import Iterator
from dataclasses import replace

from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records.argument_defaults import with_defaults
from stewardry.records.ballots import Ballot
from stewardry.records.calls import Verdict
from stewardry.records.values import JsonObject, as_text, clean, format_duration
from stewardry.records.versions import Tool
from stewardry_activities.builtin_tools.set_phase import SET_PHASE
from stewardry_activities.runtime.agents import DeployedAgent
from stewardry_cli.render.terminal import print_table, say
from stewardry_policies import gate, voting
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate import access
from stewardry_policies.gate.inputs import GateInputs, RuleVariables


def explain(
    deployed: DeployedAgent, name: str, arguments: JsonObject, variables: RuleVariables, *, tainted: bool
) -> None:
    version, phase = deployed.version, variables.phase
    if phase is not None and phase not in version.policy.phases:
        raise InvalidInput(f"{version.name} has no phase {phase}; it has {', '.join(version.policy.phases) or 'none'}")
    if name == SET_PHASE.name and version.policy.phases:
        phase = phase or next(iter(version.policy.phases))
        variables = replace(variables, phase=phase)
        moved = access.move(version.policy.phases, variables, as_text(arguments.get("phase")))
        say(f"{moved.action}: {moved.rule}", "bold")
        return
    if name not in deployed.listed:
        raise InvalidInput(f"{version.name} has no tool {name}; {suggest(name, deployed.listed) or 'check lists them'}")
    if (tool := version.tools.get(name)) is None or (runner := deployed.bind(tool)) is None:
        say(f"deny: {name} has no risk, so it is neither offered nor run", "bold")
        return
    try:
        arguments = runner.accept(clean(arguments) | access.bound_arguments(tool, variables))
    except Unevaluable as error:
        say(f"deny: {access.unbindable(tool, error).rule}. --user gives one.", "bold")
        return
    except InvalidInput as error:
        raise InvalidInput(f"These are not valid arguments for {name}: {error}") from None
    phase = phase or next(iter(tool.phases or version.policy.phases), None)
    inputs = GateInputs(
        tool=tool,
        mode=version.mode,
        arguments=with_defaults(tool, arguments),
        variables=replace(variables, phase=phase),
        taint="--tainted" if tainted else None,
        vouched=arguments,
    )
    findings = gate.findings(inputs)
    say(f"{name} {as_text(arguments)}" + (f", in the phase {phase}" if phase else ""))
    print_table(["CHECK", "SAYS", "BECAUSE"], _rows(tool, findings), whole=2)
    verdict = gate.judge(inputs)
    say(f"{verdict.action}: {verdict.rule}", "bold")
    if verdict.needs and verdict.terms:
        awaited = voting.awaits(Ballot(needs=verdict.needs, user=voting.names_of(variables.user)))
        say(f"It needs {awaited}, within {format_duration(verdict.terms.expires)}.")


def _rows(tool: Tool, findings: list[Verdict]) -> Iterator[tuple[str, str, str]]:
    yield from ((finding.checks[0], finding.action, finding.rule) for finding in findings)
    for applied in tool.rules:
        name, rule = f"rules[{applied.number}]", applied.rule
        if all(name not in finding.checks for finding in findings):
            total = None if rule.over is None else f"with earlier writes, the total is over {rule.over:.15g}"
            yield name, "-", f"applies only when {' and '.join(filter(None, [rule.when, total]))}"
    depends = {
        "intent": tool.intent and "taint does not make it ask if it was intended while the task was clean",
        "requires": tool.requires and f"a successful {' and '.join(first.tool for first in tool.requires)} comes first",
        "grounded": tool.grounded and f"{' and '.join(tool.grounded)} must have appeared in a result",
        "once_per": tool.once_per and f"another write with the same {' and '.join(tool.once_per)} makes it ask",
        "precheck": tool.precheck and f"a fresh {tool.precheck.tool} must show {tool.precheck.holds}",
        "max_calls": tool.max_calls and f"at most {tool.max_calls} in a task",
    }
    yield from ((check, "?", f"depends on the task: {text}") for check, text in depends.items() if text)
