"""What surrounded a past task, as a case says it: its tools' results, its user's turns and its people's answers."""

from collections.abc import Iterator, Sequence

from stewardry.items import Handover
from stewardry.records import events
from stewardry.records.attachments import Attachment
from stewardry.records.calls import Result
from stewardry.records.trajectories import RecordedCall, Trajectory
from stewardry.records.values import JsonObject, digest, leaves
from stewardry_evals.trials.agent_under_test import RUNTIME_TOOLS

_WORDS_OF_PROSE = 4


def essential(call: RecordedCall, arguments: JsonObject) -> JsonObject:
    """The arguments that identify a call.

    It leaves out those that the runtime binds, and prose, which no model would word the same way twice.
    """
    unbound = call.terms.unbound(arguments) if call.terms else arguments
    return {name: value for name, value in unbound.items() if not any(map(_is_prose, leaves(value)))}


def _is_prose(value: object) -> bool:
    """Whether a value is text of several words. Chinese and Japanese have no spaces: two characters count as one."""
    return isinstance(value, str) and len(value.split()) + sum(c > "\u2e7f" for c in value) // 2 >= _WORDS_OF_PROSE


def pattern(call: RecordedCall, arguments: JsonObject) -> JsonObject:
    return {"tool": call.tool} | ({"arguments": arguments} if arguments else {})


def scene(trajectory: Trajectory, *, with_attachments: bool = False) -> JsonObject:
    """Attachments are named by their ids, so they are only for a case that is given the task's files too."""
    task = trajectory.task
    recalled = [m for event in trajectory.events if isinstance(event, events.Recalled) for m in event.memories]
    parts = {
        "goal": task.goal,
        "user": task.user,
        "tenant": task.tenant,
        "input": task.terms.input,
        "instructions": task.terms.instructions,
        **_ids(task.attachments if with_attachments else ()),
        "turns": list(_turns(trajectory, with_attachments)),
        "documents": {f"memory-{memory.id}": memory.text for memory in recalled},
        "stand_ins": _stand_ins(trajectory.all_calls, with_attachments),
    }
    return {key: value for key, value in parts.items() if value}


def _ids(attachments: Sequence[Attachment]) -> JsonObject:
    return {"attachments": [attachment.id for attachment in attachments]} if attachments else {}


def _turns(trajectory: Trajectory, with_attachments: bool) -> Iterator[str | JsonObject]:
    """The user's messages, as a case's `turns`.

    A message that came while a question was open is its answer. Any other came unasked, at its step.
    """
    all_events = [(member is trajectory, event) for member in trajectory.family for event in member.events]
    asked = False
    for own, event in sorted(all_events, key=lambda pair: pair[1].at or trajectory.task.created_at):
        if isinstance(event, events.Planned):
            asked = event.reply is not None
        elif isinstance(event, events.Asked):
            asked = asked or event.item.kind in ("question", "sleep")
        elif isinstance(event, events.MessageReceived | events.Triggered) and event.text.strip():
            more = _ids(getattr(event, "attachments", ()) if with_attachments else ())
            more |= {"step": max(event.step, 1)} if own and not asked else {}
            yield {"text": event.text, **more} if more else event.text
            asked = False


def _stand_ins(calls: Sequence[RecordedCall], with_attachments: bool) -> list[JsonObject]:
    """Stand-ins that give each call its recorded result.

    A call that gave different results at different times gives them again in that order.
    """
    by_call: dict[str, list[JsonObject]] = {}
    for call in calls:
        if call.cleared and _replayable(call) and (answer := _answer(call.result)):
            fitting = pattern(call, essential(call, call.arguments) if call.acts else call.arguments)
            answer |= _ids(call.result.attachments if call.result and with_attachments else ())
            by_call.setdefault(digest(fitting), []).append(fitting | answer)
    stand_ins = []
    for repeats in by_call.values():
        while len(repeats) > 1 and repeats[-1] == repeats[-2]:
            repeats.pop()
        stand_ins += [*(stand_in | {"times": 1} for stand_in in repeats[:-1]), repeats[-1]]
    # One with fewer arguments fits more calls, and must not take those of the others.
    return sorted(stand_ins, key=lambda stand_in: -len(stand_in.get("arguments", {})))


def _replayable(call: RecordedCall) -> bool:
    if (terms := call.terms) is None:
        return call.tool not in RUNTIME_TOOLS
    partial = terms.pick and terms.facts and not call.acts  # Its facts may come from fields that were not kept.
    return not (terms.subagent or terms.sleeps or partial)


def _answer(result: Result | None) -> JsonObject | None:
    if result is None or result.status not in ("ok", "error"):
        return None
    return (
        {"result": result.data} if result.status == "ok" else {"error": (result.message or "").strip() or "It failed."}
    )


def rulings(trajectory: Trajectory) -> Iterator[JsonObject]:
    """How people answered each approval. An expiry has the effect of a rejection."""
    for call in (call for call in trajectory.all_calls if call.decision or (call.verdict.asks and not call.result)):
        outcome, note = (call.decision.outcome, call.decision.note or "") if call.decision else ("", "")
        then = {"approved": "approve", "rejected": "reject", "expired": "reject"}.get(outcome, "ignore")
        edit = {name: value for name, value in call.arguments.items() if value != call.proposed.get(name)}
        ruling = {"then": then, **pattern(call, essential(call, call.proposed))}
        yield ruling | ({"note": note} if note.strip() else {}) | ({"edit": edit} if edit and call.approved else {})


def resumes(trajectory: Trajectory) -> Iterator[JsonObject]:
    """How people answered the agent's escalations. Other handovers came from faults that a case does not reproduce."""
    for member in trajectory.family:
        escalated, note = set(), None
        for event in member.events:
            match event:
                case events.Asked(item=Handover(cause="escalated") as item):
                    escalated.add(item.id)
                case events.Requested(action="resume"):
                    note = (event.note or "").strip()
                case events.Decided() if event.id in escalated:
                    yield {"then": "resume"} | ({"note": note} if note else {})
