"""One test's world: an empty database, a task queue, a model, a tool server and as many workers as it wants."""

import asyncio
import json
import os
import signal
import textwrap
from contextlib import AsyncExitStack, suppress
from functools import partial
from uuid import uuid4

import asyncpg

from harness import commands
from harness.cockpit import Cockpit
from harness.polling import eventually
from harness.tool_server import ToolServer
from stewardry import Client, TaskNotFound
from stewardry.agent import load_agents
from stewardry.store.session import Session
from stewardry.testing import ScriptedModel, call
from stewardry_cli.runtime import apply_migrations
from stewardry_workers.embedded.throwaway import isolated
from stewardry_workers.worker import running_worker

LOOK = call("get_order", order_id="7")
REFUND = call("refund", order_id="7", amount=80)
NOTE = call("add_note", text="Refunded.")
RISKS = {"get_*": "read", "find_*": "read", "add_note": "write", "refund": "high"}


async def migrated(servers):
    settings = await isolated(servers)
    await apply_migrations(settings.database_url)
    return settings


class Rig:
    def __init__(self, settings, folder):
        self.settings, self.folder = settings.model_copy(update={"task_queue": f"test-{uuid4().hex[:12]}"}), folder
        self.model = ScriptedModel([])
        self.shop = ToolServer()
        self._exit = AsyncExitStack()

    async def __aenter__(self):
        # Emptying one database is several times cheaper than making one for each test.
        tables = ("tasks", "agents", "agent_versions", "prompt_heads", "listings", "halts", "spending", "memories")
        tables += ("tokens", "arrivals", "schedules", "task_digests", "watched_queues", "reservations")
        tables += ("circuits", "model_leases", "quarantines", "uploads")
        tables += ("chat_accounts", "chat_messages", "chat_clicks")
        tables += ("credentials", "tenant_halts", "consents", "oauth_clients", "gateway_calls", "gateway_sessions")
        rows = "".join(f"delete from stewardry.{table};" for table in tables)
        audit = "".join(f"delete from stewardry.audit_{table};" for table in ("unsealed", "log", "checkpoints"))
        await self._exit.enter_async_context(self.model)
        await self._exit.enter_async_context(self.shop)
        self.client = await self._exit.enter_async_context(await Client.connect(self.settings))
        for script in (rows, f"set local session_replication_role = replica; {audit}"):
            await self.client._database.change(Session.script, script, "emptying")
        self.temporal = await self.client.temporal()
        self.env = {
            "TEMPORAL_ADDRESS": self.settings.temporal_address,
            "STEWARDRY_DATABASE_URL": self.settings.database_url,
            "STEWARDRY_TASK_QUEUE": self.settings.task_queue,
            "OPENAI_BASE_URL": self.model.url,
        }
        return self

    async def __aexit__(self, *exception):
        await self._exit.aclose()

    def agent(self, *, risks=None, approval=None, python=None, policy=None, **settings):
        """Write an agent file. Its tools are the shop's, or else the Python that is given."""
        tools, by_tool = [{"mcp": {"url": self.shop.url}}], RISKS | (risks or {})
        if python:
            imports = "import asyncio, time\nfrom decimal import Decimal\nfrom stewardry import *\n"
            file = self.folder / f"tools_{len(list(self.folder.glob('tools_*')))}.py"
            file.write_text(imports + textwrap.dedent(python))
            tools, by_tool = [{"python": file.name}], risks or {}
        document = {
            "name": "refunds",
            "instructions": "You settle tickets.",
            "model": {"name": "played", "price": {"input": 1, "output": 2}},
            "tools": tools,
            "policy": {"tools": {name: terms for name, terms in by_tool.items() if terms}, "approval": approval}
            | (policy or {}),
        } | settings
        if document.get("gateway"):
            del document["instructions"], document["model"]
        path = self.folder / f"{document['name']}.yaml"
        path.write_text(json.dumps(document))
        return path

    async def worker(self, path, *, env=None, **options):
        """A worker in this process. Returns the function that stops it."""
        environ = os.environ | self.env | (env or {})
        started, stopping = asyncio.Event(), asyncio.Event()

        async def serve():
            async with running_worker(load_agents([path], environ), self.settings, environ=environ, drain=0, **options):
                started.set()
                await stopping.wait()

        async def stop():
            stopping.set()
            await serving

        serving = asyncio.create_task(serve())
        await eventually(lambda: started.is_set() or (serving.done() and serving.result()))
        self._exit.push_async_callback(stop)
        self.stop_worker = stop
        return stop

    async def cockpit(self, **options):
        return await self._exit.enter_async_context(Cockpit(self, **options))

    def task(self, task_id):
        return TaskUnderTest(self, task_id)

    async def spawn(self, *arguments, ready="Serving", env=None, cwd=None):
        """A `stewardry` command in a process of its own, once it has printed `ready`."""
        log = self.folder / f"process-{len(list(self.folder.glob('process-*')))}.log"
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                commands.STEWARDRY,
                *arguments,
                env=os.environ | self.env | (env or {}),
                cwd=cwd,
                stdin=asyncio.subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.output = log.read_text

        async def end():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()

        self._exit.push_async_callback(end)
        await eventually(lambda: ready in log.read_text() or process.returncode is not None)
        assert process.returncode is None, log.read_text()
        return process

    async def stewardry(self, *arguments, **options):
        return await commands.stewardry(*arguments, env=self.env, **options)

    async def start(self, goal="Order 7 came broken", agent="refunds", **options):
        return TaskUnderTest(self, await self.client.start(agent, goal, **options))

    async def start_in_temporal(self, *inputs):
        task_id = f"{self.settings.task_queue}-direct"
        await self.temporal.start_workflow("AgentTask", args=inputs, id=task_id, task_queue=self.settings.task_queue)
        return TaskUnderTest(self, task_id)

    async def run(self, script, **agent):
        """Start a worker and one task."""
        self.model.script = script
        await self.worker(self.agent(**agent))
        return await self.start()

    async def sql(self, query, *arguments):
        connection = await asyncpg.connect(self.settings.database_url)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()


class TaskUnderTest:
    def __init__(self, rig, task_id):
        self.id, self._client = task_id, rig.client
        self.handle = rig.temporal.get_workflow_handle(task_id)

    def __getattr__(self, name):
        """The client's methods, for this task."""
        by = {"by": "ana"} if name in ("approve", "reject", "resolve") else {}
        return partial(getattr(self._client, name), self.id, **by)

    async def until(self, condition):
        last = None

        async def probe():
            nonlocal last
            try:
                last = await self._client.get(self.id)
            except TaskNotFound:
                return None
            assert condition(last) or not last.closed, f"the task ended first: {last.state}, {last.reason}"
            return last if condition(last) else None

        try:
            return await eventually(probe)
        except AssertionError as error:
            raise AssertionError(f"{error}; the task is {last!r}") from None

    async def reaches(self, state):
        return await self.until(lambda task: task.state == state)

    async def pending(self, kind):
        task = await self.until(lambda task: any(item.kind == kind for item in task.pending))
        return next(item for item in task.pending if item.kind == kind)

    async def completes(self):
        await self.reaches("completed")
        return await self.handle.result()

    async def events(self, *types):
        return [event for event in await self._client.events(self.id) if not types or event.type in types]

    async def states(self):
        return [event.state for event in await self.events("state")]

    async def is_retrying(self, because):
        waiting = (await self.handle.describe()).raw_description.pending_activities
        return any(because in activity.last_failure.message for activity in waiting)

    async def history(self, kind):
        """The attributes of each history event of a kind, such as timer_started."""
        field = f"{kind}_event_attributes"
        return [getattr(e, field) async for e in self.handle.fetch_history_events() if e.HasField(field)]
