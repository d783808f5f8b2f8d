"""Commands that start and read tasks."""

from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry.tasks import State
from stewardry.validation import suggest
from stewardry_cli import trajectory
from stewardry_cli.options import Agent, AsJson, Goal, Limit, TaskId, User, parse_place, parse_user
from stewardry_cli.running import with_client
from stewardry_cli.terminal import complain, one_line, print_json, print_table, say

if TYPE_CHECKING:
    from stewardry.client import Client


def start(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="The name in its agent file.")],
    goal: Goal,
    id: Annotated[str | None, typer.Option(help="The task's id. The same id again is the same task.")] = None,
    user: User = None,
    deadline: Annotated[str | None, typer.Option(help="A duration such as 4h, or a time with its zone.")] = None,
    expected_tokens: Annotated[int | None, typer.Option(help="At 1.5 times this, the task gets an alert.")] = None,
    as_json: AsJson = False,
) -> None:
    """Start a task, and print its id. A worker runs it."""
    for_user = parse_user(user)
    if "/" in agent:
        raise InvalidInput(f"start takes an agent's name, and {agent} is a path. `stewardry run` takes a path.")

    async def work(client: "Client") -> None:
        task_id = await client.start(
            agent, goal, id=id, user=for_user, deadline=deadline, expected_tokens=expected_tokens
        )
        print_json({"id": task_id}) if as_json else say(task_id)
        if agent not in (known := await client.agents()):
            remedy = suggest(agent, known) or "start one with `stewardry worker PATH`."
            complain(f"No worker has registered an agent named {agent} so far; {remedy}", "yellow")

    with_client(work)


def list_(
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    agent: Agent = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List tasks, newest first."""
    tasks = with_client(lambda client: client.list(state=state, agent=agent, limit=limit))
    if as_json:
        print_json(tasks)
    elif not tasks:
        say("No tasks.")
    else:
        rows = [
            (t.id, t.state, f"{t.created_at.astimezone():%m-%d %H:%M}", t.agent, str(t.step), one_line(t.goal))
            for t in tasks
        ]
        print_table(["TASK", "STATE", "STARTED", "AGENT", "STEPS", "GOAL"], rows, whole=4)


def inbox(agent: Agent = None, limit: Limit = 200, as_json: AsJson = False) -> None:
    """Show what waits for a person, oldest first."""
    entries = with_client(lambda client: client.inbox(agent=agent, limit=limit))
    if as_json:
        print_json([entry.model_dump(exclude={"item"}) | entry.item.model_dump() for entry in entries])
        return
    for entry in entries:
        say(f"{entry.agent}: {one_line(entry.goal)}", "bold")
        trajectory.print_item(entry.task, entry.item)
        say()
    say(f"The oldest {limit} are shown; --limit shows more." if len(entries) == limit else f"{len(entries)} waiting.")


def show(
    task_id: TaskId,
    prompt: Annotated[int | None, typer.Option(metavar="STEP", help="Print this step's exact request instead.")] = None,
    result: Annotated[
        str | None, typer.Option(metavar="STEP.CALL", help="Print all of one result, such as 3.0.")
    ] = None,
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
        task = await client.get(task_id)
        events = await client.events(task_id)
        if as_json:
            print_json({"task": task, "events": events})
            return
        trajectory.print_heading(task)
        day = task.created_at.astimezone().date()
        for event in events:
            if event.at and event.at.astimezone().date() != day:
                say(str(day := event.at.astimezone().date()), "bold")
            trajectory.print_event(event)
        trajectory.print_footing(task)
        for item in task.pending:
            trajectory.print_item(task.id, item)

    with_client(work)
