"""A task's working state. It follows from the task's events alone, so it is known for every step, and it is bounded."""

from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from stewardry.items import Approval
from stewardry.records import events
from stewardry.records.event_fields import CallEventFields
from stewardry.records.memory import Recollection
from stewardry.records.tasks import CLOSED
from stewardry.records.values import Json, JsonObject, Record, as_text, in_strings, is_falsy

Item = TypeVar("Item")

FOLLOWS = ("call", "write_claimed", "result", "fact", "asked", "decided", "state_updated", "recalled")
"""The types of the events that can change it while the task is open."""
KEPT = {"facts": 50, "notes": 20, "actions": 20, "failed": 10, "tools": 10}
"""How many of the latest entries each part keeps. The trajectory has the rest."""
_BRIEF = 400


class PlanStep(Record):
    text: str
    done: bool = False


class Fact(Record):
    value: Json
    event: int
    """The `seq` of the event that it came from."""
    by: Literal["rule", "model"]
    """Who noted it. Rules see only their own facts.

    The model's values are checked against the event, but what they mean is only the model's claim.
    """
    tool: str | None = None
    sealed: bool = Field(default=False, exclude_if=is_falsy)


class Action(Record):
    step: int
    tool: str
    arguments: Json
    outcome: str | None = None
    wrote: bool = Field(default=False, exclude_if=is_falsy)


class WorkingState(BaseModel):
    version: int = 0
    """How often it has changed."""
    goal: str | None = None
    phase: str | None = None
    plan: list[PlanStep] = Field(default_factory=list)
    replan: bool = False
    """A call has failed since the plan was made."""
    facts: dict[str, Fact] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    confirmations: dict[str, Action] = Field(default_factory=dict)
    """The calls that wait for a person, by the approval's id."""
    actions: list[Action] = Field(default_factory=list)
    """The writes that landed."""
    failed: list[Action | str] = Field(default_factory=list)
    tools: list[str] = Field(default_factory=list)
    """The tools that the model has searched for."""
    recalled: list[Recollection] = Field(default_factory=list)
    seq: int = 0
    """The `seq` of the last event that was applied."""
    under_way: dict[str, Action] = Field(default_factory=dict)
    with_handles: dict[str, Json] = Field(default_factory=dict, exclude_if=is_falsy)
    """For each unfinished call that passes sealed text on, its arguments as the model wrote them."""

    def with_calls_through(self, step: int) -> "WorkingState":
        """Return the state without the writes and the failed calls of later steps."""
        actions = [action for action in self.actions if action.step <= step]
        failed = [call for call in self.failed if isinstance(call, str) or call.step <= step]
        return self.model_copy(update={"actions": actions, "failed": failed})

    def after(self, new_events: Iterable[events.Event]) -> "WorkingState":
        """Return a copy of the state with these events applied."""
        state = self.model_copy(update={name: part.copy() for name, part in self if isinstance(part, dict | list)})
        for event in new_events:
            state.version += state._apply(event)
            state.seq = max(state.seq, event.seq)
        return state

    def _apply(self, event: events.Event) -> bool:
        """Apply one event, and return whether it changed anything that is shown."""
        match event:
            case events.Called() | events.WriteClaimed():
                wrote = isinstance(event, events.WriteClaimed)
                if isinstance(event, events.Called) and event.with_handles:
                    self.with_handles[_place(event)] = brief(event.with_handles)
                action = self._action(event).model_copy(update={"wrote": wrote})
                earlier = {key: other for key, other in self.under_way.items() if other.step == event.step}
                self.under_way = earlier | {str(event.position): action}
                return False
            case events.Observed():
                return self._apply_result(event)
            case events.Lifted():
                self._apply_fact(event)
            case events.Asked(item=Approval() as approval):
                self.confirmations[approval.id] = self._action(approval)
            case events.Decided():
                return self.confirmations.pop(event.id, None) is not None
            case events.StateChanged() if event.state in CLOSED and self.confirmations:
                self.confirmations = {}
            case events.StateUpdated():
                self._apply_update(event)
            case events.Recalled():
                self.recalled = list(event.memories)
            case _:
                return False
        return True

    def _action(self, call: events.Called | events.WriteClaimed | Approval) -> Action:
        arguments = self.with_handles.get(_place(call)) or brief(call.arguments)
        return Action(step=call.step, tool=call.tool, arguments=arguments)

    def _apply_result(self, event: events.Observed) -> bool:
        self.with_handles.pop(_place(event), None)
        action, result = self.under_way.pop(str(event.position), None), event.result
        if action is None or action.step != event.step or (result.status == "ok" and not action.wrote):
            return False
        if result.status == "ok":
            self.actions = _latest([*self.actions, action], "actions")
        elif result.fault != "model" and result.code not in ("shadow", "no_plan"):
            self.failed = _latest([*self.failed, action.model_copy(update={"outcome": result.code})], "failed")
            self.replan = bool(self.plan)
        else:
            return False
        return True

    def _apply_fact(self, event: events.Lifted) -> None:
        name = event.name if event.key is None else f"{event.name}[{event.key}]"
        for stale in [known for known in self.facts if known == name or (event.error and known.startswith(f"{name}["))]:
            del self.facts[stale]
        if not event.error:
            fact = Fact(value=brief(event.value), event=event.seq, by="rule", tool=event.tool, sealed=event.sealed)
            self._add_facts({name: fact})

    def _add_facts(self, facts: dict[str, Fact]) -> None:
        others = [(name, fact) for name, fact in self.facts.items() if name not in facts]
        self.facts = dict(_latest([*others, *facts.items()], "facts"))

    def _apply_update(self, event: events.StateUpdated) -> None:
        self.phase = event.phase or self.phase
        if event.plan is not None:
            done = {step.text for step in self.plan if step.done}
            self.plan, self.replan = [PlanStep(text=text, done=text in done) for text in event.plan], False
        self.plan = [PlanStep(text=s.text, done=s.done or n in event.done) for n, s in enumerate(self.plan, 1)]
        self._add_facts({cited.name: Fact(value=cited.value, event=cited.event, by="model") for cited in event.facts})
        self.facts = {name: f for name, f in self.facts.items() if name not in event.forget or f.by == "rule"}
        notes = [note for note in self.notes if note not in (*event.forget, *event.notes)]
        self.notes = _latest([*notes, *event.notes], "notes")
        self.failed = _latest([*self.failed, *event.failed], "failed")
        self.tools = _latest([*(name for name in self.tools if name not in event.tools), *event.tools], "tools")

    def shown(self) -> JsonObject:
        """Return the state as people are shown it, without the bookkeeping."""
        return self.model_dump(mode="json", exclude={"seq", "under_way", "with_handles"})


def _place(call: CallEventFields | Approval) -> str:
    return f"{call.step}.{call.position}"


def _latest(items: list[Item], part: str) -> list[Item]:
    return items[-KEPT[part] :]


def brief(value: Json) -> Any:
    """Shorten a value for the working state.

    Long strings and later fields are left out whole, since a cut could leave half of something that is to be masked.
    """
    value = in_strings(value, lambda text: text if len(text) <= _BRIEF // 2 else f"({len(text):,} characters)")
    if len(as_text(value)) <= _BRIEF:
        return value
    if not isinstance(value, dict):
        return f"({len(value):,} items)"
    kept: JsonObject = {}
    for key, item in list(value.items())[:50]:
        kept |= {key: item} if len(as_text(kept | {key: item})) <= _BRIEF else {}
    return kept | {"…": f"{len(value) - len(kept)} more"}
