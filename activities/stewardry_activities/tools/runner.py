"""A tool joined to its source, and one attempt to run it."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from stewardry.config.validation import key_path
from stewardry.errors import InvalidInput
from stewardry.records import coercion, schemas
from stewardry.records.argument_defaults import defaults_for
from stewardry.records.calls import Result, Settlement
from stewardry.records.continuations import Continuation
from stewardry.records.credentials import NO_CREDENTIAL, REJECTED_CREDENTIAL
from stewardry.records.large_values import is_large, off_loop, within
from stewardry.records.values import Json, JsonObject, NoJsonForm, as_text, clean, cut, format_duration
from stewardry.records.versions import Tool
from stewardry.tools import Pending, ToolContext, ToolError, ToolResult
from stewardry_activities import tracing
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.runtime import http
from stewardry_activities.runtime.secrets import Secrets
from stewardry_activities.tools import large_results
from stewardry_activities.tools.call_timer import CallTimer
from stewardry_activities.tools.files import Files
from stewardry_activities.tools.python import exceptions, results, tracebacks
from stewardry_activities.tools.python.source import PythonSource
from stewardry_activities.tools.redaction import without_secrets
from stewardry_activities.tools.source import (
    MAX_RESULT,
    ErrorStatus,
    Invocation,
    Lost,
    NoCredential,
    Rehearsed,
    Reported,
    ToolSource,
    Unsent,
    WithAttachments,
    is_unauthorized,
)
from stewardry_policies.outcomes import Failure, outcome_of
from stewardry_policies.tool_policy import ToolSpec

_KEY_STAND_IN = "00000000-0000-4000-8000-000000000000"
_log = logging.getLogger("stewardry.tools")


class BrokenTool(InvalidInput):
    """The arguments cannot be checked, through no fault of theirs."""


@dataclass(frozen=True)
class ToolRunner:
    tool: Tool
    source: ToolSource
    listed: ToolSpec
    """The tool as its deployed source lists it."""
    secrets: Secrets | None = None
    credentials: CallCredentials = field(default_factory=CallCredentials)
    link: str | None = None
    continuation: Continuation | None = None
    """These two are as `Invocation` has them."""

    def accept(self, arguments: JsonObject, *, shared: bool = False) -> JsonObject:
        """Final arguments from those that a model or an approver wrote. Raises `InvalidInput`.

        `shared` arguments are another call's, so it is no mistake if this tool takes only some of their nested keys.
        """
        schema = self.listed.parameters
        if fault := schemas.fault(schema):
            raise BrokenTool(fault)
        meant = coercion.coerce(self._keyed(arguments, _KEY_STAND_IN), schema, long_numbers=self.listed.long_numbers)
        schemas.validate(schema, meant)
        final: JsonObject = schemas.plain(self.final_arguments(meant))
        if not shared:
            schemas.refuse_unknown_keys(schema, meant, unless_in=self._keyed(final, _KEY_STAND_IN))
        return final

    def final_arguments(self, arguments: JsonObject) -> JsonObject:
        """What an approver sees and the tool gets, but for the `key_argument`. Raises `InvalidInput`."""
        try:
            final = self.source.final_arguments(self.listed, self._keyed(arguments, _KEY_STAND_IN))
        except InvalidInput:
            raise
        except Exception as error:  # A validator is the tool's own code.
            raise BrokenTool(f"its validation raised {type(error).__name__}: {error}") from error
        if self.tool.acts and self.tool.parameters != self.listed.parameters:
            self._ensure_same_defaults(final)
        return {name: value for name, value in final.items() if name != self.tool.key_argument}

    def would_run_with(self, stored: JsonObject) -> JsonObject:
        """What the deployed tool makes of arguments that were final when they were judged. Raises `InvalidInput`."""
        final, source = self.final_arguments(stored), self.source
        if final == stored or not isinstance(source, PythonSource):
            return final
        return stored if source.is_full_dump(self.listed, self._keyed(stored, _KEY_STAND_IN)) else final

    def _ensure_same_defaults(self, arguments: JsonObject) -> None:
        """Raise `InvalidInput` if a default that the call relies on has changed since the task's version.

        Approvers are shown the defaults of that version, and the deployed tool will use its own.
        """
        deployed = self.tool.model_copy(update={"parameters": self.listed.parameters})
        shown, applied = (dict(_by_place(defaults_for(tool, arguments))) for tool in (self.tool, deployed))
        for place in shown | applied:
            if shown.get(place) != applied.get(place):
                now = f"now {as_text(applied[place])}" if place in applied else f"no longer {as_text(shown[place])}"
                raise InvalidInput(f"the default of {key_path(place)} is {now}, so it must be given")

    def relevant(self, arguments: JsonObject) -> JsonObject:
        """Those of another call's arguments that this tool takes too."""
        taken = self.tool.parameters.get("properties", {})
        return {name: value for name, value in arguments.items() if name in taken}

    def converted(self, arguments: JsonObject) -> JsonObject:
        """Another call's arguments in this tool's types, such as a number for the `Decimal` "80.10"."""
        with suppress(InvalidInput):  # Validation then names the argument.
            return dict(coercion.coerce(arguments, self.listed.parameters))
        return arguments

    def _keyed(self, arguments: JsonObject, key: str) -> JsonObject:
        return arguments | {self.tool.key_argument: key} if self.tool.key_argument else arguments

    async def connect(self, *, writing: bool) -> None:
        """Read the credentials as they now are, and get ready to send. Raises `Unsent`."""
        await self.credentials.renew()
        try:
            await self.source.connect(self.listed.name, self.credentials, writing=writing)
        except Unsent as error:
            error.args = (self.credentials.out_of(str(error)),)
            raise

    async def send(
        self, arguments: JsonObject, context: ToolContext, send_by: float = float("inf"), *, resend: bool = False
    ) -> Settlement:
        """Run the tool for as long as it takes, and say how it ended. `resend` is as `outcome_of` takes it."""
        sending = self._without_secrets(self._send(arguments, context, send_by, resend))
        return await tracing.tool(self.tool.name, arguments, context, sending)

    async def _without_secrets(self, sending: Awaitable[Settlement]) -> Settlement:
        return await without_secrets(await sending, self.secrets, self.credentials)

    async def _send(self, arguments: JsonObject, context: ToolContext, send_by: float, resend: bool) -> Settlement:
        invocation = Invocation(
            tool=self.listed.name,
            writes=self.tool.writes,
            errors_final=self.tool.errors == "final" and not resend,
            may_pend=self.tool.completes_within is not None,
            arguments=self._keyed(arguments, context.idempotency_key),
            context=context,
            credentials=self.credentials,
            timeout=self.tool.timeout.total_seconds(),
            send_by=send_by,
            resend=resend,
            link=self.link,
            continuation=self.continuation,
        )
        try:
            if isinstance(value := await self.source.call(invocation), Continuation):
                return _unfinished(value)
            if large := isinstance(value, large_results.Unparsed) or is_large(value):
                await large_results.take_turn()
            if isinstance(value, large_results.Unparsed):
                value = await off_loop(value.value)
        except Rehearsed as error:
            return Settlement(outcome="landed", result=Result(status="not_run", code="shadow", message=str(error)))
        except (ToolError, Reported, Unsent, ErrorStatus, Lost) as error:
            return self.failed(error, resend=resend)
        except Exception as error:
            if not self.tool.writes and (status := exceptions.refusal_status(error)):
                refusal = ErrorStatus(
                    f"{type(error).__name__}: {error}", status, passing=status == 401, retry_after=None
                )
                return self.failed(refusal)
            raised = (type(error), error, tracebacks.own_frames(error) or error.__traceback__)
            _log.warning("The tool %s raised an exception in task %r", self.tool.name, context.task_id, exc_info=raised)
            lost = Lost(f"{type(error).__name__}: {error}", passing=exceptions.is_passing(error))
            lost.__cause__ = error
            return self.failed(lost, resend=resend)
        try:
            result = await off_loop(_returned, value, True) if large else _returned(value, False)
        except results.Unfinished as error:
            lost = Lost(str(error), passing=False)
            return self.failed(lost, resend=resend) if self.tool.writes else _unreadable(str(error))
        except Exception as error:
            if not self.tool.writes:
                return _unreadable(_why_lost(error))
            result = _without_data(error)
        return Settlement(outcome="accepted" if result.status == "pending" else "landed", result=result)

    def timer(self) -> CallTimer:
        """A timer for one attempt at the tool."""
        return CallTimer(self.tool.timeout.total_seconds(), self.tool.longest_attempt.total_seconds())

    def timed_out(self, timer: CallTimer) -> Settlement:
        """How an attempt has ended whose time is up."""
        tool = self.tool
        why = f"no answer within {format_duration(tool.timeout)}"
        if timer.capped:
            why = f"no answer within {format_duration(tool.longest_attempt)} (max_timeout), though it reported progress"
        return Settlement(
            outcome=outcome_of(Failure("other")),
            result=Result.unavailable(why),
            passing=True,
            outlasted=tool.settles_within is not None and timer.seen_at_work > tool.settles_within.total_seconds(),
        )

    async def read(self, arguments: JsonObject, context: ToolContext) -> Settlement:
        """Run a tool that changes nothing, and give up on it at its timeout."""
        timer = self.timer()
        try:
            if not self.link:
                self.final_arguments(arguments)
            await self.connect(writing=False)
            return await timer.run(self.send(arguments, context))
        except Unsent as error:
            return self.failed(error)
        except InvalidInput as error:
            return Settlement(outcome="refused", result=invalid_arguments(error))
        except TimeoutError:
            return self.timed_out(timer)

    async def poll(self, arguments: JsonObject, context: ToolContext, *, resend: bool = False) -> Settlement:
        """Ask how the `continuation` stands. Only an outcome that is not `passing` is the call's."""
        timer = self.timer()
        await self.credentials.renew()
        try:
            return await timer.run(self._without_secrets(self._send(arguments, context, float("inf"), resend)))
        except TimeoutError:
            return self.timed_out(timer)

    def failed(self, error: Exception, *, resend: bool = False) -> Settlement:
        """How an attempt has ended in which the tool's source raised an error."""
        failure = _seen(error)
        refusal = outcome_of(failure) in ("refused", "reported")
        result = _refusal(error) if refusal else Result.unavailable(_error_text(error))
        if not refusal and is_unauthorized(error) and (whose := self.credentials.rejection()):
            message = f"{(result.message or '').rstrip('.')}. {whose}"
            result = result.model_copy(update={"code": REJECTED_CREDENTIAL, "message": message})
        return Settlement(
            outcome=outcome_of(failure, errors_final=self.tool.errors == "final", resend=resend),
            result=result.model_copy(update={"code": NO_CREDENTIAL}) if isinstance(error, NoCredential) else result,
            resend_refused=resend and refusal,
            retry_after=error.retry_after if isinstance(error, Unsent | ErrorStatus) and not refusal else None,
            passing=not refusal and self._is_passing(error),
            traceback=tracebacks.of(error.__cause__) if isinstance(error, Lost | Unsent) else None,
        )

    def _is_passing(self, error: Exception) -> bool:
        if isinstance(error, ErrorStatus):
            # A service may answer every resend with the 500 that it gave the first, as Stripe does.
            replayed = error.status == 500 and self.tool.writes
            return error.status >= 400 and error.status not in http.BAD_CREDENTIALS and not replayed
        return error.passing if isinstance(error, Unsent | Lost) else True


def _by_place(value: Json, place: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _by_place(item, (*place, key))
    else:
        yield place, value


def _seen(error: Exception) -> Failure:
    match error:
        case Unsent():
            return Failure("never_left")
        case ToolError():
            return Failure("tool_error", passing=error.then == "retry")
        case ErrorStatus():
            return Failure("http_status", error.status, error.passing)
        case Reported():
            return Failure("mcp_error")
    return Failure("other")


def _refusal(error: Exception) -> Result:
    """What the model is told of a call that its tool answered with an error."""
    result = Result(status="error", code="tool_error", fault="tool", message=_error_text(error))
    match error:
        case ToolError():
            suggestion = error.suggestion and _error_text(error.suggestion)
            details = {
                "code": _error_text(error.code),
                "suggestion": suggestion,
                "needs_person": error.then == "handover",
            }
            return result.model_copy(update=details)
        case ErrorStatus():
            return result.model_copy(update={"code": f"http_{error.status}"})
        case Reported():
            return result.model_copy(update={"data": success(error.data).data})
    return result


def success(value: Json) -> Result:
    """Return the result of a call that has succeeded.

    The call has happened, so a value that cannot be stored is still a success.
    """
    try:
        return _result_of(value, lambda data: within(data, MAX_RESULT, clean) if is_large(data) else clean(data))
    except Exception as error:
        return _without_data(error)


def _result_of(value: object, to_json: Callable[[object], Json]) -> Result:
    match value:
        case Pending():
            return Result(status="pending", suggestion=value.note and _error_text(value.note))
        case WithAttachments():
            parts = {"attachments": value.attachments, "links": value.links, "added_field": value.added_field}
            return _result_of(value.data, to_json).model_copy(update=parts)
        case ToolResult():
            hints = Result(status="ok", suggestion=value.hint and _error_text(value.hint), as_of=value.as_of)
            result = _result_of(value.data, to_json)
            return result.model_copy(update={"suggestion": hints.suggestion, "as_of": hints.as_of})
    return Result(status="ok", data=to_json(value), fetched_at=datetime.now(UTC))


def _unfinished(continuation: Continuation) -> Settlement:
    """A call that is to be sent again with answers is `reported`: nothing says that it has changed nothing so far."""
    message = "Its server is at work on it." if continuation.at_server else "Its server wants it to be sent again."
    message = "It has a question for the user." if continuation.questions else message
    result = Result(status="pending", message=message, continuation=continuation)
    return Settlement(outcome="accepted" if continuation.at_server else "reported", result=result)


def _returned(value: object, large: bool) -> Result:
    """The result of a tool that has returned a value, with the files that were in that as attachments."""
    to_json = partial(results.as_data, files=(files := Files()))
    result = _result_of(
        value, partial(within, limit=MAX_RESULT, to_json=to_json) if large else lambda data: _small(to_json(data))
    )
    return result.model_copy(update={"attachments": result.attachments + files.attachments})


def _small(data: Json) -> Json:
    """Limit what looked small, since an object in it may have turned out to stand for a great deal."""
    return within(data, MAX_RESULT, lambda part, depth: part) if is_large(data) else data


def _without_data(error: Exception) -> Result:
    message = f"The call succeeded, but what it returned is lost: {_why_lost(error)}."
    return Result(status="ok", message=message, suggestion="Do not make it again.", fetched_at=datetime.now(UTC))


def _why_lost(error: Exception) -> str:
    if type(error) in (ValueError, NoJsonForm):
        return f"its result {_error_text(error)}"
    return f"reading its result raised {type(error).__name__}: {_error_text(error)}"


def _unreadable(why: str) -> Settlement:
    """Return the outcome of a read whose result cannot be read, and which would fail in the same way again."""
    result = Result(status="error", code="unreadable", fault="tool", message=f"The tool is broken: {_error_text(why)}.")
    return Settlement(outcome="refused", result=result)


def invalid_arguments(error: InvalidInput) -> Result:
    if isinstance(error, BrokenTool):
        return Result.unavailable(f"The tool is broken: {_error_text(error)}")
    return Result(
        status="error",
        code="invalid_arguments",
        fault="model",
        message=_error_text(error),
        suggestion="Correct the arguments.",
    )


def not_called(why: str) -> Settlement:
    """Return the outcome of a call that could not be made at all."""
    return Settlement(outcome="refused", result=Result.unavailable(why))


def _error_text(error: object) -> str:
    return cut(as_text(clean(str(error))), 4000)
