"""What an agent file may say under `policy`. The docstrings on the fields are the help that editors show."""

from datetime import timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, StringConstraints, ValidationInfo, model_validator

from stewardry.config.field_types import (
    Amount,
    Count,
    Expression,
    FieldPath,
    Name,
    Names,
    SealedPaths,
    one_or_many,
    short_for,
)
from stewardry.config.validation import ConfigModel
from stewardry.records.values import Duration, JsonObject, is_none

Risk = Literal["read", "write", "high"]
Mode = Literal["auto", "guarded", "shadow"]
Effect = Literal["money", "delete", "publish"]
PersonalData = Literal["email", "phone", "card", "national_id"]
Reason = Annotated[str, StringConstraints(min_length=1, max_length=1000)]


class ApprovalSettings(ConfigModel):
    """Who must approve, how long they have, and what follows a no."""

    quorum: Annotated[Count, Field(le=20)] = 1
    """How many different people."""
    roles: Names = Field(default_factory=list)
    """Each of them must hold one of these. The default is anyone."""
    self_approval: bool = False
    """true: the task's own user may be one of them."""
    expires: Duration = timedelta(days=3)
    remind_every: Duration | None = None
    escalate_to: Names = Field(default_factory=list)
    """At expiry these roles may approve too, and the request stays open as long again."""
    on_expiry: Literal["reject", "pause"] = "reject"
    """Either way the call does not run. reject: as if rejected; pause: the task is handed over."""
    on_reject: Literal["replan", "pause"] = "replan"
    signed: bool = False
    """true, anywhere in the file: all of the agent's decisions count only if they come through the cockpit."""

    def changed_by(self, other: "ApprovalSettings | None") -> "ApprovalSettings":
        """These settings, but for the keys that `other` has written out."""
        return self.model_copy(update=other.model_dump(exclude_unset=True)) if other else self


class CheckRecovery(ConfigModel):
    check: Name
    """A read tool that says whether the write landed."""


class ImpactTool(ConfigModel):
    tool: Name
    """A read tool whose result the approver sees."""


def _recovery(data: object, info: ValidationInfo) -> object:
    if isinstance(data, dict | CheckRecovery):
        return CheckRecovery.model_validate(data, context=info.context)
    if data not in ("key", "ask"):
        raise ValueError(f"should be key, ask or {{check: TOOL}}, not {data!r}")
    return data


def _impact(data: object, info: ValidationInfo) -> object:
    return data if isinstance(data, str) else ImpactTool.model_validate(data, context=info.context)


# A plain union would report one mistake once for each of its members.
Recovery = Literal["key", "ask"] | CheckRecovery
Impact = str | ImpactTool


SCOPES = ("task", "user", "day")
"""What a total may be `per`, beside arguments."""


def argument(name: str) -> str:
    """Return an argument's name without `args.`.

    The prefix is optional, except on an argument that is named like a scope.
    """
    return name.removeprefix("args.")


class Lift(ConfigModel):
    """How a fact is taken from a tool's result."""

    value: Expression
    """CEL over result and user."""
    key: Expression | None = None
    """CEL over result, args and user. With it, the fact is a map that keeps the latest value for each key."""


class Requirement(ConfigModel):
    tool: Name
    same: Names = Field(default_factory=list)
    """Arguments that the earlier call must have had the same values for."""


class Precheck(ConfigModel):
    """A read that is made just before the write is sent."""

    tool: Name
    arguments: dict[Name, Expression] | None = None
    """Each in CEL over args, user, input and facts. The default is the arguments that the two tools share."""
    holds: Expression
    """CEL over result, args, user, input, facts and now. Unless it is true, the write is not sent."""
    because: Reason | None = None


class Compensation(ConfigModel):
    """The call that undoes a write."""

    tool: Name
    arguments: dict[Name, Expression] | None = None
    """Each in CEL over the write's args and result, and user. The default is the arguments that the two share."""


class Intent(ConfigModel):
    """A call that the model has declared while its task was clean is spared the taint's approval."""

    free: Names = Field(default_factory=list)
    """The arguments that it need not declare, and that may hold sealed text. Name only those whose wording is all."""


def _intent(data: object, info: ValidationInfo) -> object:
    return False if data is False else Intent.model_validate({} if data is True else data, context=info.context)


def _from_any_tool(data: object) -> object:
    names = [data] if isinstance(data, str) else data
    return {name: [] for name in names} if isinstance(names, list) and all(isinstance(n, str) for n in names) else data


Grounded = Annotated[dict[Name, Names], BeforeValidator(_from_any_tool, Name | list[Name] | dict[Name, Names])]
Required = Annotated[Requirement, short_for("tool", Requirement, str)]


class ToolPolicy(ConfigModel):
    """What is said of a tool, by its decorator, a pattern or its name. What is left out falls to the others."""

    risk: Risk | None = None
    """read: runs freely; write: runs once, through the ledger; high: a write that always asks a person."""
    effect: Effect | None = None
    """Any of these makes the risk high, unless the file gives the tool another by its exact name."""
    mode: Mode | None = None
    """For this tool's writes, in place of the agent's."""
    withheld: bool | None = None
    """true: offered and run only while a person has granted it to a task, and for undo."""
    untrusted: bool | None = None
    """true: outsiders can write what it returns. A task that has read it asks before it writes or sends."""
    sends: bool | None = None
    """true, for a read: its arguments leave your systems, as a URL or a search does."""
    sealed: SealedPaths | None = Field(default=None, exclude_if=is_none)
    """The fields of a result that outsiders can write, or true for all. The model gets handles for them."""
    private: bool | None = Field(default=None, exclude_if=is_none)
    """true: what it returns must not leave in free text, so no intent spares a task that has read it."""
    intent: Annotated[Intent | Literal[False], BeforeValidator(_intent, Intent | bool)] | None = Field(
        default=None, exclude_if=is_none
    )
    """Lets the model declare calls before it reads untrusted text. true: with no free arguments."""
    bind: dict[Name, Expression] | None = None
    """Arguments that are filled by CEL over user and input, and hidden from the model."""
    facts: dict[Name, Annotated[Lift, short_for("value", Lift, str)]] | None = None
    """What rules may know from this tool's results."""
    grounded: Grounded | None = None
    """Arguments whose values must have appeared in a tool's result: a list, or a mapping to the tools that count."""
    requires: Annotated[list[Required], one_or_many(Required)] | None = None
    """Calls that must have succeeded earlier in the task."""
    precheck: Precheck | None = None
    once_per: Names | None = None
    """The arguments that make a business key. Another write with the same, in any task, asks a person."""
    undo: Annotated[Compensation, short_for("tool", Compensation, str)] | None = None
    recovery: Annotated[Recovery, BeforeValidator(_recovery, Recovery)] | None = None
    """When a write's outcome is unknown. key: send it again; check: ask a read tool; ask (the default): a person."""
    timeout: Duration | None = None
    """For one attempt. The default is 10s."""
    max_timeout: Annotated[Duration | None, Field(exclude_if=is_none)] = None
    """Progress from an MCP tool starts its timeout again, up to this long in all. The default is 10m."""
    settles_within: Duration | None = None
    """How long after it is sent a write can still land."""
    key_lifetime: Duration | None = None
    """Under recovery: key, how long after its first attempt a write is sent again by itself. The default is 1h."""
    repeatable: bool | None = None
    """true: the same arguments may be sent again in one task without asking."""
    errors: Literal["final", "uncertain"] | None = None
    """final: an MCP error from this tool proves that nothing changed."""
    key_argument: Name | None = None
    """An argument that is filled with the idempotency key and hidden from the model."""
    impact: Annotated[Impact, BeforeValidator(_impact, Impact)] | None = None
    """What the approver reads: a template with {argument} in it, or {tool: NAME}."""
    approval: ApprovalSettings | None = None
    description: str | None = None
    """Replaces the tool's own."""
    examples: list[JsonObject] | None = None
    """Arguments of good calls, shown to the model."""
    hint: str | None = None
    """A suggestion that goes with each result."""
    error_hint: str | None = None
    """A suggestion that goes with each error."""
    pick: list[FieldPath] | None = None
    """The only fields of a result that are kept, such as items.price."""
    as_of: FieldPath | None = None
    """The field of a result that says when its data was true."""
    age: Duration | None = None
    """How old the data may be when it is fetched."""
    max_calls: Count | None = None
    """In one task."""
    cache: Duration | None = None
    """For a read: how long a task reuses its result. Any write by the task clears it."""
    task_queue: Name | None = None
    """A Temporal task queue of its own, so that a slow tool holds up no other work."""
    completes_within: Duration | None = None
    """How long a callback or a server's task may take. Setting it lets an MCP or HTTP tool answer "pending"."""


class Rule(ConfigModel):
    """A hard constraint. Rules only tighten, and one that cannot be evaluated denies."""

    tool: Names = Field(default_factory=list)
    """Names or patterns. With none, the rule is about the task, and is checked before each model call."""
    when: Expression | None = None
    """CEL over args, user, input, facts, phase, tool and now. The default is always."""
    sum: FieldPath | None = None
    """The argument that `over` adds up. The default is to count the writes."""
    per: Names = Field(default_factory=list)
    """Which writes are added up: any of task, user, day and arguments' names, all at once. The default is task."""
    within: Annotated[Duration, Field(le=timedelta(days=366))] | None = Field(default=None, exclude_if=is_none)
    """Only the writes of this long before count, such as 24h. Without `per`, those of every task do."""
    over: Amount | None = None
    """The rule applies only if this write would take the total past it."""
    then: Literal["confirm", "ask", "deny", "handover"]
    """confirm: the task's user must accept the call; ask: staff must; handover: denied, and a person takes over."""
    because: Reason | None = None
    approval: ApprovalSettings | None = None
    """What it leaves out falls to the tool's."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.over is None and (self.sum or self.per or self.within):
            raise ValueError("has sum, per or within, so it needs over: the most that the total may be")
        if self.within and "day" in self.per:
            raise ValueError("has both within and per: day, which are two kinds of window; take day out")
        if self.approval and self.then not in ("confirm", "ask"):
            raise ValueError(f"has approval, but nobody is asked to approve with then: {self.then}; remove one")
        if not self.tool and (self.then != "handover" or self.when is None or self.over is not None):
            raise ValueError('needs tool ("*" is every tool). Only a rule with when and then: handover may have none')
        return self

    @property
    def shared(self) -> list[str]:
        """What the writes that its total adds up have in common."""
        return self.per or ([] if self.within else ["task"])


class Phase(ConfigModel):
    tools: Names = Field(default_factory=list)
    """Names or patterns of all the tools that the phase has."""
    next: Names = Field(default_factory=list)
    """The phases that the model may move on to."""
    when: Expression | None = None
    """CEL over user, input, facts, phase and now, which must be true to enter this phase."""


class Filter(ConfigModel):
    match: Annotated[str, StringConstraints(min_length=1, max_length=5000)]
    """A regular expression, in RE2's syntax."""
    then: Literal["redact", "block", "handover"]
    """redact: the match is taken out; block: all of the text is; handover: a person looks first."""
    because: Reason | None = None


class Filters(ConfigModel):
    input: list[Filter] = Field(default_factory=list)
    """On the goal and on messages, before the model reads them."""
    results: list[Filter] = Field(default_factory=list)
    """On tools' results, before the model reads them."""
    output: list[Filter] = Field(default_factory=list)
    """On what the model says to the user."""


class Masking(ConfigModel):
    kinds: Annotated[list[PersonalData], one_or_many(PersonalData)] = Field(default=list(get_args(PersonalData)))
    regions: Names = Field(default=["US", "CN"])
    """Whose telephone numbers are recognised without a country code."""


class AttachmentPolicy(ConfigModel):
    untrusted: bool = False
    """true: a file on a goal or a message taints the task, as an untrusted tool's result does."""
    unscreened: bool = False
    """true: the model gets files even if the agent has a mask, or filters on input or results. None can read a file."""


def _masking(data: object) -> object:
    if isinstance(data, bool):
        return {} if data else {"kinds": []}
    return {"kinds": data} if isinstance(data, list | str) else data


def _sources(data: object) -> object:
    if isinstance(data, bool):
        return [] if data else None
    return data


class Safeguards(ConfigModel):
    """The part of a policy that is not about one tool."""

    rules: list[Rule] = Field(default_factory=list, max_length=1000)
    preferences: Annotated[list[Reason], one_or_many(Reason)] = Field(default_factory=list)
    """Soft constraints. They go into the prompt, and nothing enforces them."""
    phases: dict[Name, Phase] = Field(default_factory=dict)
    """A task starts in the first."""
    filters: Filters = Filters()
    mask: Annotated[Masking, BeforeValidator(_masking, bool | list[PersonalData] | Masking)] = Masking(kinds=[])
    """Personal data that the model and the logs get only placeholders for. true: every kind."""
    grounded_answer: Annotated[Names | None, BeforeValidator(_sources, bool | Names)] = None
    """true, or the tools that count: each figure in an answer must have appeared in a result."""
    attachments: AttachmentPolicy = Field(
        default=AttachmentPolicy(), exclude_if=lambda policy: not (policy.untrusted or policy.unscreened)
    )

    @property
    def withholds_attachments(self) -> bool:
        """Whether it keeps text from the model that a picture or a PDF could carry past it."""
        screens = self.mask.kinds or self.filters.input or self.filters.results
        return bool(screens) and not self.attachments.unscreened


class Policy(Safeguards):
    tools: dict[str, Annotated[ToolPolicy, short_for("risk", ToolPolicy, Risk)]] = Field(default_factory=dict)
    """By name or pattern. A tool with no risk, here or in its decorator, is neither offered nor run."""
    approval: ApprovalSettings = ApprovalSettings()

    def _approvals(self) -> list[ApprovalSettings]:
        every = [self.approval, *(tool.approval for tool in self.tools.values()), *(r.approval for r in self.rules)]
        return list(filter(None, every))

    @property
    def roles(self) -> set[str]:
        """The roles that the policy's approvals name."""
        return {role for approval in self._approvals() for role in (*approval.roles, *approval.escalate_to)}

    @property
    def signed(self) -> bool:
        return any(approval.signed for approval in self._approvals())
