"""The call that undoes a write: its arguments, which an undo and its preview share, and whether it will ask."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stewardry.errors import InvalidInput
from stewardry.records.argument_defaults import defaults_for, with_defaults
from stewardry.records.ballots import Ballot
from stewardry.records.undo import Reversal, SentWrite
from stewardry.records.values import JsonObject
from stewardry.records.versions import AgentVersion, Tool
from stewardry_policies import gate, voting
from stewardry_policies.cel import expressions
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate import access, rules
from stewardry_policies.gate.inputs import GateInputs, RuleVariables


def arguments_for(write: SentWrite, tools: Mapping[str, Tool], variables: RuleVariables) -> JsonObject:
    """Return them as they are before the compensating tool validates them. Raises `InvalidInput`."""
    tool = tools[write.tool]
    assert tool.undo is not None
    if (compensating := tools.get(tool.undo.tool)) is None:
        raise InvalidInput(f"the agent no longer has the tool {tool.undo.tool}")
    # Inside an argument, such as a patch, what the write left out stays left out.
    written = defaults_for(tool, write.arguments) | write.arguments
    arguments = {
        name: value for name, value in written.items() if name in compensating.parameters.get("properties", {})
    }
    try:
        if tool.undo.arguments is not None:
            known = {
                "args": expressions.arguments(tool, write.arguments),
                "result": write.result,
                "user": variables.user,
            }
            arguments = expressions.values(tool.undo.arguments, known)
        return arguments | access.bound_arguments(compensating, variables)
    except Unevaluable as error:
        raise InvalidInput(str(error)) from None


def with_policy(
    write: Reversal, versions: Sequence[AgentVersion], facts: JsonObject, asked: Ballot | None, variables: RuleVariables
) -> Reversal:
    """Return a previewed write with what the gate will ask of its compensation, by its risk, its mode and its rules.

    `versions` are the writer's and then those that bind it. `asked` is the ballot that the write's own approval calls
    for, if the starter does not meet it. What depends on other writes, or on the phase, only makes it `may_ask`.
    """
    name, verdicts, open_question = write.compensation or "", [], False
    for version in versions:
        tool = version.tools.get(name) or versions[0].tools[name].model_copy(update={"mode": None})
        settled = tuple(each for each in tool.rules if each.rule.over is None and "phase" not in (each.rule.when or ""))
        inputs = GateInputs(
            tool=tool.model_copy(update={"rules": settled}),
            mode=version.mode,
            arguments=with_defaults(tool, write.compensation_arguments or {}),
            variables=replace(variables, facts=facts),
        )
        verdicts += [gate.at_least(tool, version.mode), *rules.check(inputs)]
        unsettled = [each.rule.then for each in tool.rules if each not in settled]
        open_question |= bool(tool.once_per) or "ask" in unsettled or "confirm" in unsettled
    verdict = gate.strictest(*verdicts)
    if verdict.action == "shadow":
        return write.model_copy(update={"asks": False, "warning": f"it will not be sent: {verdict.rule}"})
    if verdict.action in ("deny", "handover"):
        return write.model_copy(update={"warning": f"the policy is likely to stop it: {verdict.rule}"})
    if verdict.needs is None:
        return write.model_copy(update={"may_ask": open_question and not write.asks})
    needs = voting.together([verdict.needs, *([asked.needs] if asked else [])])
    takes = voting.awaits(Ballot(needs=needs, user=voting.names_of(variables.user)))
    return write.model_copy(update={"asks": True, "takes": takes, "because": verdict.rule})
