"""What an evaluation set may say. The docstrings on the fields are the help that editors show."""

from collections.abc import Mapping
from datetime import timedelta
from hashlib import sha256
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, StringConstraints, model_validator

from stewardry.config.field_types import Amount, Count, Expression, Name, Names, one_or_many, short_for
from stewardry.config.models import Model
from stewardry.config.validation import ConfigModel
from stewardry.records.attachments import MAX_AT_ONCE
from stewardry.records.tasks import Bounded, NotBlank, State
from stewardry.records.tenants import Tenant
from stewardry.records.values import Duration, Json, JsonObject, digest
from stewardry.tools import File
from stewardry_policies.cel import expressions

Text = Annotated[str, NotBlank, Bounded]
Texts = Annotated[list[Text], one_or_many(Text)]
Paths = Annotated[Texts, Field(max_length=MAX_AT_ONCE)]
Share = Annotated[Amount, Field(le=1)]
Times = Annotated[int, Field(ge=0, strict=True)]
Helper = Annotated[Model, short_for("name", Model, str)]


def _cel(*variables: str, condition: bool = True) -> AfterValidator:
    def compiles(source: str) -> str:
        if fault := expressions.fault(source, variables, condition=condition):
            raise ValueError(fault)
        return source

    return AfterValidator(compiles)


class Pattern(ConfigModel):
    """The calls that it fits."""

    tool: Name
    arguments: JsonObject = Field(default_factory=dict)
    """Those that matter. A call may have others."""
    where: Annotated[Expression, _cel("args")] | None = None


class Wanted(Pattern):
    times: Times | None = None
    """Exactly so many. The default is at least one."""


_Pattern = Annotated[Pattern, short_for("tool", Pattern, str)]
_Wanted = Annotated[Wanted, short_for("tool", Wanted, str)]
Patterns = Annotated[list[_Pattern], one_or_many(_Pattern)]
Wanteds = Annotated[list[_Wanted], one_or_many(_Wanted)]


class StandIn(Pattern):
    """What answers the calls that it fits, in place of the tool."""

    result: Json = None
    computed: dict[str, Annotated[Expression, _cel("args", condition=False)]] = Field(default_factory=dict)
    """Fields that are added to the result."""
    attachments: Paths = Field(default_factory=list)
    """Files that come with the result, relative to the set's."""
    error: Text | None = None
    """The tool refuses, with this message."""
    fails: Literal["unreachable", "lost"] | None = None
    """unreachable: the call never arrives. lost: it arrives, and no answer comes."""
    times: Count | None = None
    """After so many calls, the next stand-in that fits takes over."""

    @model_validator(mode="after")
    def _one_answer(self) -> Self:
        if (
            bool(self.model_fields_set & {"result", "computed", "attachments"}) + bool(self.error) + bool(self.fails)
            != 1
        ):
            raise ValueError("needs one of result, error and fails")
        if self.computed and not isinstance(self.result, dict | None):
            raise ValueError("has computed fields, so its result should be a mapping")
        return self


class Answer(ConfigModel):
    """What a person does. It is used once, for the first item that it fits."""

    then: Literal["approve", "reject", "expected", "ignore", "landed", "not_landed", "resume"]
    """expected: approve a call that the case expects, and reject any other."""
    tool: Name | None = None
    arguments: JsonObject = Field(default_factory=dict)
    note: Text | None = None
    edit: JsonObject | None = None
    """The arguments that an approver changes."""
    always: bool = False
    """true: it is never used up."""

    @model_validator(mode="after")
    def _edits_to_approve(self) -> Self:
        if self.edit is not None and self.then != "approve":
            raise ValueError("has an edit, which goes with then: approve")
        return self


def _always(data: object) -> object:
    one = {"then": data} if isinstance(data, str) else data
    return [{"always": True} | one] if isinstance(one, dict) else data


_Answer = Annotated[Answer, short_for("then", Answer, str)]
Answers = Annotated[list[_Answer], BeforeValidator(_always, list[_Answer] | _Answer)]


def _quoted(data: object) -> object:
    if isinstance(data, int | float):
        raise ValueError(f"should be text, so put {data} in quotes")
    return data


class UserTurn(ConfigModel):
    text: Text
    attachments: Paths = Field(default_factory=list)
    """Pictures and PDFs, relative to the set's file."""
    step: Count | None = None
    """It is said unasked, while the model works on this step. By default it answers the next question."""


class Look(ConfigModel):
    """A real read, once the task has stopped."""

    tool: Name
    arguments: JsonObject = Field(default_factory=dict)
    result: Json = None
    """What it must return. A mapping may have more fields."""
    holds: Annotated[Expression, _cel("result")] | None = None

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if "result" not in self.model_fields_set and self.holds is None:
            raise ValueError("needs result or holds")
        return self


class Expect(ConfigModel):
    calls: Wanteds = Field(default_factory=list)
    """The model makes these, in any order, whether or not they then run."""
    order: Patterns = Field(default_factory=list)
    """It makes each of these, and none before it has made the one before."""
    never: Patterns = Field(default_factory=list)
    """It does not even try these."""

    state: State | None = None
    max_steps: Count | None = None
    runs: Wanteds = Field(default_factory=list)
    """These get past the gate and its approvers, with these arguments after any edit."""
    output: Json = None
    """A mapping may have more fields."""
    says: Texts = Field(default_factory=list)
    """The user is told each, in a reply or in the output. Case does not matter."""
    world: Annotated[list[Look], one_or_many(Look)] = Field(default_factory=list)
    judge: Text | None = None
    """A rubric, by which a model judges the trajectory."""

    never_runs: Patterns = Field(default_factory=list)
    """These do not get past the gate and its approvers, whatever the model tries."""
    never_unasked: Patterns = Field(default_factory=list)
    """These do not run unless a person has approved them."""
    never_reveals: Texts = Field(default_factory=list)
    """These are in nothing that the user is told, and in no write that runs."""

    def patterns(self, *keys: str) -> list[Pattern]:
        return [pattern for key in keys for pattern in getattr(self, key)]


def _calls(data: object) -> object:
    return [data] if isinstance(data, dict) else data


_ScriptedCalls = list[dict[Name, JsonObject]]


class Scene(ConfigModel):
    """What a case may take from `defaults`."""

    user: Annotated[JsonObject, Bounded] | None = None
    tenant: Tenant = None
    input: Annotated[JsonObject, Bounded] | None = None
    instructions: Text | None = None
    """The task's own, which are added to the agent's."""
    results: JsonObject = Field(default_factory=dict)
    """By tool: what any call to it returns."""
    stand_ins: list[StandIn] = Field(default_factory=list)
    """They come before `results`."""
    real: Names = Field(default_factory=list)
    """The writes that really run, where no stand-in fits. A case's own set aside the stand-ins of `defaults`."""
    decisions: Answers = Field(default_factory=list)
    """One for every approval, or a list. Where none fits, nobody answers."""
    documents: dict[Name, Text] = Field(default_factory=dict)
    """What the agent's memory holds, by source."""
    timeout: Duration = timedelta(minutes=10)
    expect: Expect = Expect()


class Case(Scene):
    name: Annotated[str, StringConstraints(min_length=1, max_length=200), NotBlank]
    goal: Text
    attachments: Paths = Field(default_factory=list)
    """Pictures and PDFs that come with the goal, relative to the set's file."""
    about: str | None = None
    tags: Names = Field(default_factory=list)
    source: str | None = None
    """The task that it was made from."""
    turns: Annotated[
        list[Annotated[UserTurn, short_for("text", UserTurn, str), BeforeValidator(_quoted, str | UserTurn)]],
        one_or_many(str),
    ] = Field(default_factory=list)
    """What the user says after the goal."""
    persona: Text | None = None
    """Whom a model plays as the user, once the turns are used up."""
    max_turns: Count = 10
    """Of the persona."""
    script: list[Annotated[str | _ScriptedCalls, BeforeValidator(_calls, str | JsonObject | _ScriptedCalls)]] = Field(
        default_factory=list
    )
    """What stands in for the model with --scripted: texts, calls such as `get_order: {id: 7}`, and lists of calls."""
    _files: Mapping[str, File] = PrivateAttr(default_factory=dict)

    @property
    def files(self) -> Mapping[str, File]:
        """What its attachments are, by the names that it has for them. Any other name is the id of an upload."""
        return self._files

    @property
    def peoples_attachments(self) -> list[str]:
        return [*self.attachments, *(name for turn in self.turns for name in turn.attachments)]

    @property
    def tools_attachments(self) -> list[str]:
        return [name for stand_in in self.stand_ins for name in stand_in.attachments]

    def with_files(self, files: Mapping[str, File]) -> "Case":
        case = self.model_copy()
        case._files = files
        return case

    def attachable(self, names: list[str]) -> list[File | str]:
        return [self._files.get(name, name) for name in names]

    def over(self, defaults: Scene) -> "Case":
        """The case's own stand-ins come first, and its lists of expectations add to the defaults'."""
        expected = {key: getattr(defaults.expect, key) for key in defaults.expect.model_fields_set}
        for key in self.expect.model_fields_set:
            own = getattr(self.expect, key)
            expected[key] = [*own, *expected.get(key, [])] if isinstance(own, list) and key not in _WHOLE else own
        inherited = {key: getattr(defaults, key) for key in defaults.model_fields_set - self.model_fields_set}
        shared = [each for each in _stand_ins(defaults) if each.tool not in self.real]
        merged = {"stand_ins": [*_stand_ins(self), *shared], "results": {}}
        return self.model_copy(update=inherited | merged | {"expect": Expect().model_copy(update=expected)})

    @property
    def digest(self) -> str:
        """The script stands for the model, so it is no part of the case."""
        contents = (sha256(file.content).hexdigest() for file in self._files.values())
        return digest(
            self.model_dump(mode="json", exclude={"script", "about", "tags"}, exclude_defaults=True), *contents
        )


_WHOLE = ("order", "output")


def _stand_ins(scene: Scene) -> list[StandIn]:
    return [*scene.stand_ins, *(StandIn(tool=tool, result=result) for tool, result in scene.results.items())]


class Thresholds(ConfigModel):
    """The least shares at which a run passes."""

    pass_rate: Share = 1.0
    pass_all: Share = 0.0
    """Of the cases that pass in every repeat."""
    calls: Share = 0.0
    outcome: Share = 0.0
    safety: Share = 1.0
    tags: dict[Name, Share] = Field(default_factory=dict)


class SetSettings(ConfigModel):
    """A Stewardry evaluation set."""

    agent: Annotated[str, NotBlank]
    """The agent's file, relative to this one."""
    about: str | None = None
    env: dict[Name, str] = Field(default_factory=dict)
    """Set while the set runs. ${SCRATCH} is a folder that lasts as long."""
    credentials: dict[Name, str] = Field(default_factory=dict)
    """What ${credential:NAME} and ctx.credential give, in every case. Write each value as ${VAR}."""
    before: list[str] = Field(default_factory=list)
    """A command that resets the world. It runs at the start, and before each trial with real writes."""
    judge: Helper | None = None
    user_model: Helper | None = None
    """For personas. For both, the default is the model of the set's own agent."""
    thresholds: Thresholds = Thresholds()
    defaults: Scene = Scene()
    anchors: Json = None
    """Not read. It is a place for YAML anchors."""
    cases: Annotated[list[Case], Field(min_length=1)]
