"""Calling a gateway's tools, through `Client.gateway`. The MCP server and the HTTP routes do the same."""

import asyncio
import json
import math
import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, StringConstraints

from stewardry.client.gateway_sessions import GatewaySession, Submitted
from stewardry.client.signals import with_exact_decimals
from stewardry.config.field_types import Name
from stewardry.config.validation import ConfigModel, read
from stewardry.errors import InvalidInput, Refused, TaskNotFound
from stewardry.items import Approval
from stewardry.records import coercion, gateway_repeats
from stewardry.records.calls import MAX_ARGUMENTS
from stewardry.records.gateway import ANSWER_WITHIN, GatewayCall, Prompt, StoredCall
from stewardry.records.tasks import CLOSED, Bounded, user_id
from stewardry.records.values import JsonObject, clean, cut, digest
from stewardry.store import gateway_calls
from stewardry.store.gateway_calls import NewCall
from stewardry.store.gateway_sessions import SessionStanding

if TYPE_CHECKING:
    from stewardry.client.client import Client

Until = Callable[[GatewayCall], bool]
Label = Annotated[str, StringConstraints(min_length=1, max_length=255)]
_POLL_SECONDS = (0.001, 0.25)
_TO_REACH_A_WORKER = 0.005
_submitting: set[asyncio.Task[Submitted]] = set()


def _with_id(user: JsonObject) -> JsonObject:
    if not (user_id(user) or "").strip():
        raise ValueError("needs an id, by which their calls are told from other people's")
    return user


class GatewayCaller(ConfigModel):
    agent: Name
    user: Annotated[JsonObject, Bounded, AfterValidator(_with_id)]
    session: Label | None


class _Names(ConfigModel):
    tool: Name
    key: Label | None


def asks_its_user(call: GatewayCall) -> bool:
    return call.asks is not None


class Gateway:
    """One user's calls to one gateway, in one session."""

    def __init__(self, client: "Client", session: GatewaySession) -> None:
        self._client, self._database = client, session.database
        self.session = session
        self._looked: SessionStanding | None = None

    async def look(self) -> SessionStanding:
        """Return how the gateway and the session stand. The next call goes by that, and does not read it again."""
        self._looked = await self.session.standing()
        return self._looked

    async def call(
        self,
        tool: str,
        arguments: JsonObject | None = None,
        *,
        key: str | None = None,
        wait: float | None = ANSWER_WITHIN,
        until: Until = asks_its_user,
    ) -> GatewayCall:
        """Make a call, or join the same one if it has been made, and return how it stands.

        Once it is taken, it runs to its end whatever becomes of this process. After `Unavailable` a write may have been
        taken: make the same call again to find out.

        Args:
            key: Your own idempotency key. The same key again is the same call, and raises `TaskConflict` if the
                arguments differ. Without one, a call is known by its arguments.
            wait: Seconds after which it is returned as pending. None waits for as long as it takes.
            until: Ends the wait early. The default ends it when the user is asked something.
        """
        deadline, names = _deadline(wait), read(_Names, {"tool": tool, "key": key}, "The call")
        text = _as_json_text({} if arguments is None else arguments)
        for last_try in (False, True):
            submitting = asyncio.create_task(self._submit(names, text))
            _submitting.add(submitting)
            submitting.add_done_callback(_forget)
            submitted = await asyncio.shield(submitting)
            if submitted.untaken_by and wait != 0:
                await asyncio.sleep(_TO_REACH_A_WORKER)
            stored = await self._wait(submitted.id, deadline, until)
            if last_try or not stored.missed_its_session:
                break
        return await self._told(stored, repeat=submitted.repeat)

    async def get(self, id: str, *, wait: float | None = 0, until: Until = asks_its_user) -> GatewayCall:
        """Return how one of this user's calls stands, in any of their sessions. The rest is as for `call`."""
        return await self._told(await self._wait(id, _deadline(wait), until))

    async def prompt(self, id: str) -> Prompt | None:
        """Return what a call's user is asked just now, in full. It is for them, and never for a model."""
        return (await self._find(id)).prompt

    async def confirm(self, id: str, prompt: str, *, accept: bool = True) -> None:
        """Confirm a call as its user, or decline it. `prompt` is the id in its `asks`."""
        task = await self._asking(id, prompt, "confirmation")
        await (self._client.approve if accept else self._client.reject)(task, prompt, by=self._name)

    async def answer(self, id: str, prompt: str, text: str) -> None:
        """Answer the question that a call's tool has asked. `prompt` is the id in its `asks`."""
        task = await self._asking(id, prompt, "question")
        await self._client.message(task, text, by=self._name, item=prompt)

    async def withdraw(self, id: str) -> None:
        """Take back a call that is queued, or waits for approval. Raises `Refused` once it is past that."""
        stored = await self._find(id)
        if stored.result is None and stored.step is None:
            await self._database.change(gateway_calls.withdraw, stored)
            stored = await self._wait(id, _deadline(ANSWER_WITHIN), lambda call: call.waits_for != "tool")
        approval = next((item for item in stored.items if isinstance(item, Approval)), None)
        if approval and stored.task_id:
            await self._database.change(gateway_calls.withdraw, stored)
            await self._client.reject(stored.task_id, approval.id, by=self._name, note="Its caller withdrew it.")
        elif not stored.for_caller().withdrawn:
            raise Refused("Only a call that is queued or waits for approval can be withdrawn, and this is past that.")

    async def claim_prompt(self, id: str, shown: str | None) -> bool:
        """Note that a call's user is shown a prompt, or with None that it is gone. False if it is on their screen."""
        return await self._database.change(gateway_calls.claim_prompt, self.session.caller, id, shown)

    @property
    def _name(self) -> str:
        return user_id(self.session.user) or ""

    async def _submit(self, names: _Names, arguments: str) -> Submitted:
        session, looked, self._looked = self.session, self._looked, None
        standing = looked or await session.standing()
        tools = (await self._client.browse.version(standing.version)).tools if standing.version else {}
        tool = tools.get(names.tool)
        written, meant = gateway_repeats.digests(names.tool, json.loads(arguments), tool, session.user)
        new = NewCall(
            id=f"call_{secrets.token_hex(16)}",
            caller=session.caller,
            session=session.key,
            conversation=session.conversation,
            key=names.key and digest(session.caller, names.key, length=32),
            written=written,
            meant=meant,
            tool=names.tool,
            writes=tool is None or tool.writes,
            arguments=arguments,
        )
        return await session.submit(new, standing, repeatable=tool is not None and tool.repeatable)

    async def _find(self, call_id: str) -> StoredCall:
        if stored := await self._database.read(gateway_calls.find, self.session.caller, clean(call_id)):
            return stored
        raise TaskNotFound(f"You have made no call to {self.session.agent} with the id {cut(clean(call_id), 100)}.")

    async def _wait(self, call_id: str, deadline: float, until: Until) -> StoredCall:
        began = time.monotonic()
        while (stored := await self._find(call_id)).result is None and not until(stored.for_caller()):
            if (now := time.monotonic()) >= deadline:
                break
            shortest, longest = _POLL_SECONDS
            await asyncio.sleep(min(max(shortest, (now - began) / 8), longest, deadline - now))
        return stored

    async def _told(self, stored: StoredCall, *, repeat: bool = False) -> GatewayCall:
        """What the caller is told, once that is on record. It decides whether the same call again is a new one."""
        elsewhere = stored.session != self.session.key or stored.state in CLOSED
        if elsewhere and stored.result and stored.result.status != "not_run":
            await self._note_read_elsewhere(stored)
        if stored.result is None and not stored.held:
            await self._database.change(gateway_calls.mark_held, stored)
        elif stored.result and stored.delivered_at is None and (stored.writes or stored.held):
            await self._database.change(gateway_calls.mark_delivered, self.session.caller, stored.id)
        return stored.for_caller(repeat=repeat)

    async def _note_read_elsewhere(self, stored: StoredCall) -> None:
        """A result from another task counts in this session as if it had been read here."""
        version = (await self.session.standing()).version
        tool = (await self._client.browse.version(version)).tools.get(stored.tool) if version else None
        untrusted = stored.tainted and (tool is None or tool.untrusted)
        private = stored.tool if tool and tool.private else None
        if untrusted or private:
            await self.session.note_read(f"{stored.tool} of {stored.task_id}" if untrusted else None, private)

    async def _asking(self, call_id: str, prompt: str, kind: str) -> str:
        call = (await self._find(call_id)).for_caller()
        if call.task is None or call.asks is None or (call.asks.id, call.asks.kind) != (prompt, kind):
            raise Refused(f"The call awaits no {kind} with the id {cut(clean(prompt), 100)}. Read it again.")
        return call.task


def _deadline(wait: float | None) -> float:
    return math.inf if wait is None else time.monotonic() + wait


def _forget(submitting: asyncio.Task[Submitted]) -> None:
    """Its caller may have gone, and then nobody reads its error."""
    _submitting.discard(submitting)
    if not submitting.cancelled():
        submitting.exception()


def _as_json_text(arguments: JsonObject) -> str:
    """Raises `InvalidInput` for what could be stored only if it were changed."""
    if not isinstance(arguments, dict):
        raise InvalidInput(f"The arguments should be an object, not {type(arguments).__name__}.")
    try:
        text = json.dumps(with_exact_decimals(arguments), ensure_ascii=False)
        if len(text.encode(errors="replace")) > MAX_ARGUMENTS:
            raise InvalidInput(f"they are over the limit of {MAX_ARGUMENTS:,} bytes")
        coercion.parse(text, MAX_ARGUMENTS, exact=True)
    except (InvalidInput, TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The arguments cannot be used: {error}.") from None
    return text
