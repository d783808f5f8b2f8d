"""The keys of an agent as Python writes them, for type checkers and editors.

The models in this package say what each key means, and check its value. A test holds the two to the same keys.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict

from pydantic import BaseModel

from stewardry.config.models import Api, FileKind, Platform
from stewardry.config.policy import Effect, Mode, PersonalData, Risk
from stewardry.config.tool_sources import Slashes
from stewardry.config.triggers import SenderName, Topic

if TYPE_CHECKING:
    from stewardry.agent import Agent

_Duration = str | timedelta
_Names = str | Sequence[str]
_Texts = Mapping[str, str]
_Object = Mapping[str, Any]


class Price(TypedDict, total=False):
    input: Required[float]
    output: Required[float]
    cached_input: float
    cache_write: float


class Model(TypedDict, total=False):
    name: Required[str]
    base_url: str | None
    api_key_env: str | None
    api_key: str
    price: Price
    max_output_tokens: int
    max_tokens_parameter: Literal["max_tokens", "max_completion_tokens"]
    timeout: _Duration
    api: Api
    stream: bool
    parameters: _Object
    headers: _Texts
    max_concurrency: int
    platform: Platform
    region: str
    project: str
    attachments: Sequence[FileKind]


class ModelSettings(Model, total=False):
    fallback: str | Model | Sequence[str | Model]
    routine: str | Model


class Limits(TypedDict, total=False):
    steps: int
    active_time: _Duration
    outage: _Duration
    repeats: int
    errors: int
    depth: int
    tokens: int
    cost: float
    daily_cost: float
    tenant_daily_cost: float
    user_daily_cost: float
    daily_unpriced_tokens: int
    tenant_daily_unpriced_tokens: int
    user_daily_unpriced_tokens: int
    expected_tokens: int
    deadline: _Duration


class Split(TypedDict, total=False):
    instructions: int
    state: int
    history: int
    recall: int


class Context(TypedDict, total=False):
    tokens: int
    split: Split
    summary: Literal["digests", "model"]
    state: Literal["auto", "always", "never"]
    tools: int


class EmbeddingPrice(TypedDict):
    input: float


class Embeddings(TypedDict, total=False):
    name: str
    base_url: str
    api_key_env: str
    api_key: str
    headers: _Texts
    price: EmbeddingPrice
    local: str | Path
    similarity: float


class MemorySettings(TypedDict, total=False):
    lessons: bool
    facts: bool
    expires: _Duration
    embeddings: str | Embeddings


class McpConsentSettings(TypedDict, total=False):
    page: str
    scopes: str | Sequence[str]
    issuer: str
    client_id: str
    client_secret: str
    send: Literal["basic", "body"]
    registration: Literal["document", "dynamic"]
    parameters: _Texts
    expires: _Duration
    on_reject: Literal["replan", "pause"]
    on_expiry: Literal["reject", "pause"]


class OpenApiConsentSettings(McpConsentSettings, total=False):
    scheme: str
    authorization_url: str
    token_url: str
    revocation_url: str
    resource: str


class McpSettings(TypedDict, total=False):
    url: str
    headers: _Texts
    command: Sequence[str | Path]
    env: _Texts
    consent: bool | McpConsentSettings
    prefix: str


class OAuthSettings(TypedDict, total=False):
    token_url: Required[str]
    client_id: Required[str]
    client_secret: Required[str]
    scopes: Sequence[str]
    send: Literal["basic", "body"]
    parameters: _Texts


class OpenApiSettings(TypedDict, total=False):
    spec: Required[str | Path]
    operations: Sequence[str]
    tags: Sequence[str]
    exclude: Sequence[str]
    uploads: Sequence[str]
    slashes: Mapping[str, Slashes]
    url: str
    servers: _Texts
    headers: _Texts
    query: _Texts
    oauth: OAuthSettings
    consent: bool | OpenApiConsentSettings
    prefix: str


class SubAgentSettings(TypedDict, total=False):
    file: Required["str | Path | Agent"]
    description: str
    timeout: _Duration
    delegate: bool


class SourceSettings(TypedDict, total=False):
    python: object
    mcp: McpSettings
    openapi: OpenApiSettings
    builtin: Literal["compute", "wait"]
    agent: "str | Path | Agent | SubAgentSettings"
    prefix: str


class ApprovalSettings(TypedDict, total=False):
    quorum: int
    roles: _Names
    self_approval: bool
    expires: _Duration
    remind_every: _Duration
    escalate_to: _Names
    on_expiry: Literal["reject", "pause"]
    on_reject: Literal["replan", "pause"]
    signed: bool


class CheckRecovery(TypedDict):
    check: str


class ImpactTool(TypedDict):
    tool: str


class Lift(TypedDict, total=False):
    value: Required[str]
    key: str


class Requirement(TypedDict, total=False):
    tool: Required[str]
    same: _Names


class Precheck(TypedDict, total=False):
    tool: Required[str]
    arguments: _Texts
    holds: Required[str]
    because: str


class Compensation(TypedDict, total=False):
    tool: Required[str]
    arguments: _Texts


class Intent(TypedDict, total=False):
    free: _Names


class ToolPolicy(TypedDict, total=False):
    risk: Risk
    effect: Effect
    mode: Mode
    withheld: bool
    untrusted: bool
    sends: bool
    sealed: bool | _Names
    private: bool
    intent: bool | Intent
    bind: _Texts
    facts: Mapping[str, str | Lift]
    grounded: _Names | Mapping[str, _Names]
    requires: str | Requirement | Sequence[str | Requirement]
    precheck: Precheck
    once_per: _Names
    undo: str | Compensation
    recovery: Literal["key", "ask"] | CheckRecovery
    timeout: _Duration
    max_timeout: _Duration
    settles_within: _Duration
    key_lifetime: _Duration
    repeatable: bool
    errors: Literal["final", "uncertain"]
    key_argument: str
    impact: str | ImpactTool
    approval: ApprovalSettings
    description: str
    examples: Sequence[_Object]
    hint: str
    error_hint: str
    pick: Sequence[str]
    as_of: str
    age: _Duration
    max_calls: int
    cache: _Duration
    task_queue: str
    completes_within: _Duration


class Rule(TypedDict, total=False):
    tool: _Names
    when: str
    sum: str
    per: _Names
    within: _Duration
    over: float
    then: Required[Literal["confirm", "ask", "deny", "handover"]]
    because: str
    approval: ApprovalSettings


class Phase(TypedDict, total=False):
    tools: _Names
    next: _Names
    when: str


class Filter(TypedDict, total=False):
    match: Required[str]
    then: Required[Literal["redact", "block", "handover"]]
    because: str


class Filters(TypedDict, total=False):
    input: Sequence[Filter]
    results: Sequence[Filter]
    output: Sequence[Filter]


class Masking(TypedDict, total=False):
    kinds: PersonalData | Sequence[PersonalData]
    regions: _Names


class AttachmentPolicy(TypedDict, total=False):
    untrusted: bool
    unscreened: bool


class Policy(TypedDict, total=False):
    tools: Mapping[str, Risk | ToolPolicy]
    approval: ApprovalSettings
    rules: Sequence[Rule]
    preferences: _Names
    phases: Mapping[str, Phase]
    filters: Filters
    mask: bool | PersonalData | Sequence[PersonalData] | Masking
    grounded_answer: bool | _Names
    attachments: AttachmentPolicy


class WebhookSource(TypedDict, total=False):
    sender: SenderName
    secret_env: Required[str]
    previous_secret_env: str
    topics: _Names


class Trigger(TypedDict, total=False):
    webhook: WebhookSource
    cron: str
    time_zone: str
    overlap: Literal["skip", "allow"]
    goal: str
    user: str | _Texts
    tenant: str
    priority: int
    when: str
    key: str
    match_fact: str
    batch: _Duration
    facts: Mapping[str, str | Lift]
    tell: str
    sealed: bool | _Names
    untrusted: bool


class WebhookTarget(TypedDict):
    url: str
    secret_env: str


class Channel(TypedDict, total=False):
    slack: str
    webhook: WebhookTarget
    apprise: str
    about: Topic | Sequence[Topic]
    tenant: str


class AgentKeys(TypedDict, total=False):
    name: Required[str]
    gateway: bool
    instructions: str
    instructions_file: str | Path
    model: str | ModelSettings
    conversation: bool
    idle_timeout: _Duration
    mode: Mode
    dispatch: Literal["queued", "local"]
    tools: Sequence[SourceSettings | Callable[..., Any] | Hashable]
    """`Hashable` is any object, module or agent, but no mapping, so that the keys of a source are still checked."""
    secrets: Sequence[str]
    policy: Policy
    limits: Limits
    context: Context
    memory: bool | MemorySettings
    strategy: Literal["react", "plan"]
    approve_plan: bool
    success: _Names
    reflect: Literal["end", "steps"]
    input: type[BaseModel] | _Object
    output: type[BaseModel] | _Object
    requesters: bool
    tenants: bool | Sequence[str]
    triggers: Mapping[str, Trigger]
    notify: Channel | Sequence[Channel]
