"""What a trigger makes of an event."""

from collections.abc import Iterator, Mapping

from stewardry.config.agent import AgentSettings
from stewardry.config.triggers import Trigger
from stewardry.config.validation import read
from stewardry.errors import InvalidInput
from stewardry.records.events import Lifted
from stewardry.records.tasks import TaskInput
from stewardry.records.tenants import valid_tenant
from stewardry.records.trigger_events import TriggerEvent
from stewardry.records.values import Json, JsonObject, as_text, cut
from stewardry_policies import facts
from stewardry_policies.cel import expressions
from stewardry_policies.cel.expressions import Unevaluable

_MAX_KEY = 200


def mistakes(triggers: Mapping[str, Trigger]) -> Iterator[str]:
    for name, trigger in triggers.items():
        sources = {part: getattr(trigger, part) for part in ("when", "key", "user", "tell")}
        for fact, lift in trigger.facts.items():
            sources |= {f"facts.{fact}": lift.value, f"facts.{fact}.key": lift.key}
        variables = ["event"] if trigger.webhook else []
        for part, source in sources.items():
            if source and (fault := expressions.fault(source, variables, condition=part == "when")):
                yield f"triggers.{name}.{part} {fault}"
        yield from _tenant_mistakes(name, trigger, variables)


def shut_out(settings: AgentSettings) -> Iterator[str]:
    """The triggers whose every event the agent's `tenants` would refuse."""
    for name, trigger in settings.triggers.items():
        if not trigger.tenant or any(mistakes({name: trigger})):
            continue
        if not settings.tenants or (_is_constant(trigger.tenant) and not settings.takes(_tenant(name, trigger, {}))):
            yield f"triggers.{name}.tenant gives a tenant that `tenants` leaves out"


def _tenant_mistakes(name: str, trigger: Trigger, variables: list[str]) -> Iterator[str]:
    if trigger.tenant and (fault := expressions.fault(trigger.tenant, variables)):
        yield f"""triggers.{name}.tenant {fault.partition(";")[0]}; write a fixed tenant as "'acme'", quoted twice"""
    elif trigger.tenant and _is_constant(trigger.tenant):
        try:
            _tenant(name, trigger, {})
        except InvalidInput as error:
            yield str(error)


def may_reach(trigger: Trigger, tenant: str) -> bool:
    """Whether a trigger can start or wake a tenant's tasks."""
    return trigger.tenant is not None and (not _is_constant(trigger.tenant) or _tenant("", trigger, {}) == tenant)


def arrival(agent: str, name: str, trigger: Trigger, event_id: str, event: JsonObject) -> TriggerEvent | None:
    """Make a trigger event of what a webhook delivered, or return None if the trigger's `when` drops it.

    Raises `InvalidInput` for an event that the trigger cannot read.
    """
    variables = {"event": event}
    if trigger.when and (wanted := _value(name, trigger, "when", variables)) is not True:
        if wanted is False:
            return None
        raise InvalidInput(f"triggers.{name}.when is neither true nor false for this event.")
    key = _correlation_key(name, _value(name, trigger, "key", variables)) if trigger.key else None
    place = Lifted(position=0, tool=f"the trigger {name}", name="")
    told = _value(name, trigger, "tell", variables) if trigger.tell else event
    return TriggerEvent(
        agent=agent,
        trigger=name,
        id=event_id,
        key=key,
        match_fact=trigger.match_fact,
        text=as_text(told),
        untrusted=trigger.untrusted and trigger.sealed is not True,
        sealed=trigger.sealed if isinstance(told, dict | list) else bool(trigger.sealed),
        facts=list(facts.lift_from(trigger.facts, place, variables, {})),
        start=task_input(agent, name, trigger, variables, key) if trigger.goal else None,
        priority=trigger.priority,
        tenant=_tenant(name, trigger, variables),
        user=_user(name, trigger, variables) if trigger.user and not _is_constant(trigger.user) else None,
    )


def task_input(agent: str, name: str, trigger: Trigger, variables: JsonObject, key: str | None = None) -> TaskInput:
    whose = {"user": _user(name, trigger, variables), "tenant": _tenant(name, trigger, variables)}
    return read(TaskInput, {"agent": agent, "goal": trigger.goal, "matter": key, **whose}, f"The task of {name}")


def _tenant(name: str, trigger: Trigger, variables: JsonObject) -> str | None:
    """The event's tenant. One that names none is refused, or it would reach the platform's tasks."""
    if trigger.tenant is None:
        return None
    value = _value(name, trigger, "tenant", variables)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InvalidInput(f"triggers.{name}.tenant should give a name, not {cut(as_text([value])[1:-1], 60)}.")
    try:
        return valid_tenant(str(value))
    except InvalidInput as error:
        raise InvalidInput(f"triggers.{name}.tenant: {error}") from None


def _user(name: str, trigger: Trigger, variables: JsonObject) -> JsonObject | None:
    user = _value(name, trigger, "user", variables) if trigger.user else None
    return user if isinstance(user, dict | None) else {"id": user}


def _is_constant(source: str) -> bool:
    return expressions.fault(source, []) is None


def _value(name: str, trigger: Trigger, part: str, variables: JsonObject) -> Json:
    try:
        return expressions.value(getattr(trigger, part), variables)
    except Unevaluable as error:
        raise InvalidInput(f"triggers.{name}.{part} cannot be evaluated, since {error}.") from None


def _correlation_key(name: str, value: Json) -> str:
    """The value as a correlation key. An empty one is refused, or all events that lack their key would share one."""
    if isinstance(value, bool) or not isinstance(value, str | int) or not 0 < len(str(value)) <= _MAX_KEY:
        shown = cut(as_text([value])[1:-1], 60)
        raise InvalidInput(
            f"triggers.{name}.key should give 1 to {_MAX_KEY} characters or a whole number, not {shown}."
        )
    return str(value)
