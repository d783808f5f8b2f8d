"""Commands that start and read tasks."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import Field

from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.items import Subtask
from stewardry.records.events import Asked, Event
from stewardry.records.filters import FilterArguments
from stewardry.records.task_writes import TaskWrite
from stewardry.records.tasks import InboxEntry, Provenance, State, Task
from stewardry.records.values import Record, is_falsy
from stewardry_cli.options import (
    Approver,
    AsJson,
    Attach,
    From,
    Goal,
    Input,
    Instructions,
    Limit,
    OnlyAgent,
    OnlyTool,
    Search,
    TaskId,
    Until,
    User,
    parse_object,
    parse_place,
    parse_user,
)
from stewardry_cli.render import events, items
from stewardry_cli.render.terminal import complain, one_line, print_json, print_table, say
from stewardry_cli.runtime import with_client, within_tenant

if TYPE_CHECKING:
    from stewardry.client.client import Client


@within_tenant
def start(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="The agent's name.")],
    goal: Goal,
    id: Annotated[str | None, typer.Option(help="The task's id. The same id again is the same task.")] = None,
    user: User = None,
    task_input: Input = None,
    instructions: Instructions = None,
    attach: Attach = None,
    deadline: Annotated[str | None, typer.Option(help="A duration such as 4h, or a time with its zone.")] = None,
    expected_tokens: Annotated[int | None, typer.Option(help="At 1.5 times this, the task gets an alert.")] = None,
    matter: Annotated[str | None, typer.Option(help="The task gets the events whose key is this.")] = None,
    as_json: AsJson = False,
) -> None:
    """Start a task, and print its id. A worker runs it."""
    for_user, given = parse_user(user), parse_object(task_input, "--input")
    if "/" in agent:
        raise InvalidInput(f"start takes an agent's name, and {agent} is a path. `stewardry run` takes a path.")

    async def work(client: "Client") -> None:
        task_id = await client.start(
            agent,
            goal,
            id=id,
            user=for_user,
            input=given,
            instructions=instructions,
            attachments=attach,
            deadline=deadline,
            expected_tokens=expected_tokens,
            matter=matter,
        )
        print_json({"id": task_id}) if as_json else say(task_id)
        if agent not in (known := await client.agents()):
            remedy = suggest(agent, known) or "start one with `stewardry worker PATH`."
            complain(f"No worker has registered an agent named {agent} so far; {remedy}", "yellow")

    with_client(work)


@within_tenant
def list_(
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    agent: OnlyAgent = None,
    search: Search = None,
    since: From = None,
    until: Until = None,
    tool: OnlyTool = None,
    approver: Approver = None,
    limit: Limit = 50,
    origin: Annotated[Provenance, typer.Option(help="Which kind of task.")] = "production",
    as_json: AsJson = False,
) -> None:
    """List tasks, newest first."""
    filters = FilterArguments(agent=agent, search=search, since=since, until=until, tool=tool, approver=approver)
    tasks = with_client(lambda client: client.list(state=state, limit=limit, origin=origin, **filters))
    if as_json:
        print_json(tasks)
    elif not tasks:
        say("No tasks.")
    else:
        rows = [
            (t.id, _state(t), f"{t.created_at.astimezone():%m-%d %H:%M}", t.agent, str(t.step), one_line(t.goal))
            for t in tasks
        ]
        print_table(["TASK", "STATE", "STARTED", "AGENT", "STEPS", "GOAL"], rows, whole=4)


def _state(task: Task) -> str:
    return task.state + " (outage)" * any(item.kind == "outage" for item in task.pending)


@within_tenant
def inbox(
    agent: OnlyAgent = None,
    search: Search = None,
    since: From = None,
    until: Until = None,
    tool: OnlyTool = None,
    approver: Approver = None,
    limit: Limit = 200,
    as_json: AsJson = False,
) -> None:
    """Show what waits for a person, oldest first."""
    filters = FilterArguments(agent=agent, search=search, since=since, until=until, tool=tool, approver=approver)

    async def read(client: "Client") -> tuple[list[InboxEntry], dict[str, list[TaskWrite]], str | None]:
        entries = await client.inbox(limit=limit, **filters)
        return entries, await client.browse.approved_writes([entry.task for entry in entries]), client.tenant

    entries, approved, tenant = with_client(read)
    if as_json:
        print_json([entry.model_dump(exclude={"item"}) | entry.item.model_dump() for entry in entries])
        return
    for entry in entries:
        say(f"{entry.agent}{f' for {entry.tenant}' if entry.tenant else ''}: {one_line(entry.goal)}", "bold")
        items.print_entry(entry, approved[entry.task], tenant)
        say()
    say(f"The oldest {limit} are shown; --limit shows more." if len(entries) == limit else f"{len(entries)} waiting.")


@within_tenant
def show(
    task_id: TaskId,
    prompt: Annotated[int | None, typer.Option(metavar="STEP", help="Print this step's exact request instead.")] = None,
    result: Annotated[
        str | None, typer.Option(metavar="STEP.CALL", help="Print all of one result, such as 3.0.")
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="STEP", help="Print the working state after this step, or `now`.")
    ] = None,
    aside: Annotated[str | None, typer.Option(metavar="ID", help="Print a request that was not a step's.")] = None,
    attachment: Annotated[str | None, typer.Option(metavar="ID", help="Write this file's bytes instead.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a task and everything that has happened in it."""

    async def work(client: "Client") -> None:
        if prompt is not None:
            print_json(await client.prompt(task_id, prompt))
            return
        if result is not None:
            print_json(await client.call_result(task_id, *parse_place(result, "--result")))
            return
        if state is not None:
            if state != "now" and not (state.isdecimal() and len(state) < 10):
                raise InvalidInput(f"--state takes a step's number or now, not {state}.")
            print_json((await client.state(task_id, None if state == "now" else int(state))).shown())
            return
        if aside is not None:
            print_json(await client.aside(task_id, aside))
            return
        if attachment is not None:
            if sys.stdout.isatty():
                raise InvalidInput("--attachment writes bytes, which a terminal cannot show. Add `> FILE`.")
            sys.stdout.buffer.write(await client.attachments.read(task_id, attachment))
            return
        tree = await _tree(client, task_id)
        if as_json:
            print_json(tree)
            return
        events.print_heading(tree.task)
        _print_events(tree, 0)
        events.print_footing(tree.task)
        await _print_pending(client, tree)

    with_client(work)


class _Tree(Record):
    task: Task
    events: list[Event]
    subtasks: list["_Tree"] = Field(exclude_if=is_falsy)


def _subtask(event: Event) -> str | None:
    return event.item.task if isinstance(event, Asked) and isinstance(event.item, Subtask) else None


async def _tree(client: "Client", task_id: str) -> _Tree:
    task, events = await client.get(task_id), await client.events(task_id)
    subtask_ids = dict.fromkeys(filter(None, map(_subtask, events)))
    return _Tree(task=task, events=events, subtasks=[await _tree(client, subtask_id) for subtask_id in subtask_ids])


def _print_events(tree: _Tree, depth: int) -> None:
    day, subtasks = tree.task.created_at.astimezone().date(), {child.task.id: child for child in tree.subtasks}
    last_trace = None
    for event in tree.events:
        if event.at and event.at.astimezone().date() != day:
            say(str(day := event.at.astimezone().date()), "bold")
        events.print_event(event, depth)
        if (trace := getattr(event, "traceback", None)) and trace != last_trace:
            events.print_traceback(last_trace := trace, depth)
        if subtask := subtasks.pop(_subtask(event) or "", None):
            _print_events(subtask, depth + 1)


async def _print_pending(client: "Client", tree: _Tree) -> None:
    for item in tree.task.pending:
        approved = (await client.browse.approved_writes([tree.task.id]))[tree.task.id]
        items.print_item(tree.task.id, item, await client.attachments.latest(tree.task), approved)
    for subtask in tree.subtasks:
        await _print_pending(client, subtask)
