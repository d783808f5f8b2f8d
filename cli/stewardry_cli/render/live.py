"""Following one task in the terminal, and answering it there."""

import asyncio
import sys
from concurrent.futures import Future
from contextlib import suppress

from stewardry.client.client import Client
from stewardry.errors import InvalidInput, Refused
from stewardry.items import Approval, ConsentRequest, Handover, Item, Question, Subtask, UnknownOutcome
from stewardry.records.ballots import Ballot, Needs
from stewardry.records.tasks import Task
from stewardry_cli.options import me, parse_json, parse_roles
from stewardry_cli.render import events, items
from stewardry_cli.render.terminal import complain, next_line, out, plain, say
from stewardry_policies import voting

_POLL_SECONDS = 0.05
_PRECEDENCE = ["handover", "unknown_outcome", "approval", "question", "consent"]


class LiveView:
    def __init__(self, client: Client, task_id: str, *, approve_all: bool = False) -> None:
        self._client, self._task_id, self._approve_all = client, task_id, approve_all
        self._seen = 0
        self._followed: set[str] = set()
        self._line: Future[bytes] | None = None

    async def follow(self) -> Task:
        """Print the task's events as they come, and ask about what it waits for.

        It returns the task once that has ended, or waits for an answer that this terminal cannot give.
        """
        events.print_heading(await self._client.get(self._task_id))
        while True:
            task = await self._client.get(self._task_id)
            for event in await self._client.events(self._task_id, after=self._seen):
                events.print_event(event)
                self._seen = event.seq
            if task.closed:
                events.print_footing(task)
                return task
            waited_for = [item for item in task.pending if not (isinstance(item, UnknownOutcome) and item.discrepancy)]
            for_people = [item for item in waited_for if item.kind in _PRECEDENCE]
            subtask_ids = [
                item.task for item in task.pending if isinstance(item, Subtask) and item.task not in self._followed
            ]
            if subtask_ids and not for_people:
                self._followed.add(subtask_ids[0])
                say()
                if not (await LiveView(self._client, subtask_ids[0], approve_all=self._approve_all).follow()).closed:
                    return task
                say()
                continue
            if not for_people:
                await asyncio.sleep(_POLL_SECONDS)
                continue
            item = min(for_people, key=lambda item: _PRECEDENCE.index(item.kind))
            approved = (await self._client.browse.approved_writes([task.id]))[task.id]
            items.print_item(task.id, item, await self._client.attachments.latest(task), approved, with_commands=False)
            try:
                await self._answer(item)
            except (InvalidInput, Refused) as refusal:
                complain(str(refusal))
            except _AnsweredElsewhere:
                say("\nAnswered elsewhere.")
            except EOFError:
                say()
                return task

    async def linger(self, prompt: str) -> None:
        """Show a prompt, and wait until a line is typed.

        A question that was answered elsewhere has left a reader waiting for a line, so that reader is used.
        """
        say(prompt, "bold")
        await asyncio.wrap_future(self._line if self._line and not self._line.done() else next_line())

    async def _answer(self, item: Item) -> None:
        client, task_id, by, seen = self._client, self._task_id, me(), item.message_count
        if self._approve_all:
            if not isinstance(item, Approval):
                raise EOFError
            await client.approve(task_id, item.id, by=by, note="approved by --yes")
            return
        match item:
            case Approval():
                by, roles = await self._voter(item, item.ballot)
                choice = await self._choose(item, "Approve?", "yes", "no", *([] if item.undoes else ["edit"]))
                if choice == "no":
                    await client.reject(task_id, item.id, by=by, roles=roles, note=await self._note(item))
                    return
                edit = None
                if choice == "edit":
                    changes = parse_json(await self._ask(item, "The arguments to change, as JSON:"), "That")
                    if not isinstance(changes, dict):
                        raise InvalidInput('That should be a JSON object, such as {"amount": 20}.')
                    edit = item.arguments | changes
                await client.approve(task_id, item.id, by=by, roles=roles, arguments=edit, seen=seen)
            case UnknownOutcome():
                question = "Did it land? With no it is sent again, and with failed it is given up."
                choice = await self._choose(item, question, "yes", "no", "failed")
                landed, resend = choice == "yes", choice != "failed"
                by, roles = (by, []) if landed or not item.ballot else await self._voter(item, item.ballot)
                await client.resolve(task_id, item.id, by=by, roles=roles, landed=landed, resend=resend, seen=seen)
            case Question():
                while not (text := await self._ask(item, "Your answer (/finish ends the task):")):
                    pass
                if text == "/finish":
                    await client.finish(task_id, by=by, item=item.id)
                else:
                    await client.message(task_id, text, by=by, item=item.id)
            case ConsentRequest():
                while True:
                    await self._ask(item, f"The task goes on once {item.user} has answered at their link.")
            case Handover():
                if await self._choose(item, "Go on?", "resume", "finish") == "finish":
                    await client.finish(task_id, by=by, item=item.id, seen=seen)
                else:
                    await client.resume(task_id, by=by, note=await self._note(item), id=item.id, seen=seen)

    async def _voter(self, item: Item, ballot: Ballot) -> tuple[str, list[str]]:
        """The name and the roles to answer with. Where it matters who answers, this terminal plays each in turn."""
        if ballot.awaits_user:
            say(f"You answer as {ballot.user[0]}.")
            return ballot.user[0], []
        if ballot.needs.demands == Needs().demands and not voting.vote_of(ballot, me(), ()).own:
            return me(), []
        name, *roles = (await self._ask(item, "Who answers? A name, then any roles:")).split() or [me()]
        return name, parse_roles(roles)

    async def _choose(self, item: Item, question: str, *choices: str) -> str:
        while True:
            typed = (await self._ask(item, f"{question} [{'/'.join(choices)}]")).lower()
            if chosen := [choice for choice in choices if typed and choice.startswith(typed)]:
                return chosen[0]
            say(f"Type one of {', '.join(choices)}.")

    async def _note(self, item: Item) -> str | None:
        with suppress(EOFError):
            return await self._ask(item, "A note for the agent (optional):") or None
        return None

    async def _ask(self, item: Item, prompt: str) -> str:
        out.print(plain(f"{prompt} ", "bold"), end="")
        if self._line and self._line.done():
            self._line = None  # It was typed for an item that has since been answered elsewhere.
        line = self._line = self._line or next_line()
        while not line.done():
            await asyncio.sleep(_POLL_SECONDS * 2)
            if item.id not in [pending.id for pending in (await self._client.get(self._task_id)).pending]:
                raise _AnsweredElsewhere
        if not line.result():
            raise EOFError
        if not sys.stdin.isatty():
            say()
        return line.result().decode(errors="replace").strip()


class _AnsweredElsewhere(Exception):
    """The item was closed, from another terminal or by its deadline, while this one waited for a line."""
