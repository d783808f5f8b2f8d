"""A task whose tools include those of a server that lists them only for a user's token."""

from stewardry.items import ConsentRequest, Handover
from stewardry.records.calls import Result
from stewardry.store import inputs
from stewardry.store.tasks import TaskRow
from stewardry_activities.consent.requests import BEFORE_FIRST_STEP, Asker
from stewardry_activities.consent.service import Service
from stewardry_activities.consent.user_tokens import NeedsConsent
from stewardry_activities.runtime.agents import DeployedAgent
from stewardry_activities.runtime.runtime import Runtime, ToolsUnlisted
from stewardry_activities.tools.source import Unsent


class AwaitsConsent(Exception):
    """The task cannot pin its version until this item is closed."""

    def __init__(self, item: ConsentRequest | Handover) -> None:
        self.item = item


async def deployed_to_pin(runtime: Runtime, task: TaskRow) -> DeployedAgent:
    """Return the agent with the task's own tools. A server whose consent is refused has none, and the model is told."""
    refused: list[Service] = []
    while True:
        try:
            return await runtime.deployed_for(task, to_pin=True, asks_but_for=refused)
        except NeedsConsent as need:
            try:
                answer = await Asker(runtime, task, task.step, BEFORE_FIRST_STEP).ask(need)
            except Unsent as error:
                raise ToolsUnlisted.of(runtime.agents[task.agent], error) from None
            if not isinstance(answer, Result):
                raise AwaitsConsent(answer) from None
            refused.append(need.service)
            note = f"{answer.message} So you have none of its tools."
            await runtime.database.write(inputs.add_note, task.key, f"consent:{need.service.name}", note)
