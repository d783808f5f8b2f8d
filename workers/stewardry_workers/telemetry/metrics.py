"""A worker's Prometheus metrics. Every label's values come from agent files, and none from a user or a model."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from stewardry.errors import Unavailable
from stewardry.records import events
from stewardry.records.oversight import Spending
from stewardry.records.statistics import COUNTERS, counts
from stewardry.records.tasks import CLOSED, State
from stewardry.store import spending, statistics
from stewardry.store.database import Database
from stewardry.store.session import Appended, Session
from stewardry_activities.builtin_tools import catalogue
from stewardry_activities.runtime.agents import AgentLoader

OTHER = "(other)"
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_KINDS = ("approval", "question", "unknown_outcome", "handover", "stalled")
_TIMEOUT_SECONDS = 3.0


class Metrics(Interceptor):
    def __init__(self, agents: Mapping[str, AgentLoader]) -> None:
        self._agents = agents
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        common: dict[str, Any] = {"namespace": "stewardry", "registry": self.registry}
        model, tool = ["agent", "model"], ["agent", "tool"]
        self._ended = Counter("tasks_ended", "Tasks that have ended.", ["agent", "state"], **common)
        self._steps = Counter("steps", "Replies of a model.", ["agent"], **common)
        self._trips = Counter(
            "trips", "Calls that were stopped, filters that matched, limits reached.", ["agent"], **common
        )
        self._model_errors = Counter("model_errors", "Failed requests.", [*model, "cause"], **common)
        self._tokens = Counter(
            "tokens", "Tokens. Those that are cached are among the input.", [*model, "kind"], **common
        )
        self._cost = Counter("cost", "Money, in the currency of the prices.", model, **common)
        self._unpriced = Counter("unpriced_requests", "Requests whose cost is not known.", model, **common)
        self._calls = Counter("tool_calls", "Calls, by their result.", [*tool, "status"], **common)
        self._tool_errors = Counter("tool_errors", "Errors, misuses and failed attempts.", [*tool, "kind"], **common)
        self._writes = Counter("writes", "Attempts to send a write.", [*tool, "outcome"], **common)
        self._model_seconds = Histogram("model_seconds", "A request's time.", model, buckets=_SECONDS, **common)
        self._tool_seconds = Histogram("tool_seconds", "An attempt's time.", tool, buckets=_SECONDS, **common)
        self.delay = Histogram("queue_delay_seconds", "An activity's wait.", ["activity"], buckets=_SECONDS, **common)
        self._tasks = Gauge("tasks", "Open tasks.", ["agent", "state"], **common)
        self._waiting = Gauge("items_waiting", "Items in the inbox.", ["agent", "kind"], **common)
        self._oldest = Gauge("oldest_item_seconds", "The age of the oldest.", ["agent", "kind"], **common)
        self._outages = Gauge("outage_tasks", "Tasks that wait for what is failing.", ["agent", "subject"], **common)
        self._budget = Gauge("budget", "Today's budget.", ["agent"], **common)
        self._spent = Gauge("budget_spent", "What is spent of it.", ["agent"], **common)
        self._token_budget = Gauge("token_budget", "Today's budget for models with no price.", ["agent"], **common)
        self._tokens_spent = Gauge("token_budget_spent", "What is spent of it.", ["agent"], **common)
        self._database_up = Gauge("database_up", "Whether Postgres has answered this scrape.", **common)
        for name, agent in agents.items():  # A rate misses the first rise of a series that did not start at zero.
            for state in CLOSED:
                self._ended.labels(name, state)
            for candidate in agent.agent.settings.billed_models():
                (self._unpriced if candidate.name in agent.unpriced else self._cost).labels(name, candidate.name)
            self._steps.labels(name)
            self._trips.labels(name)

    def count(self, appended: Appended) -> None:
        """Add newly stored events to the counters and histograms."""
        agent = appended.agent if appended.agent in self._agents else OTHER
        if trips := counts(appended.events)[COUNTERS.index("trips")]:
            self._trips.labels(agent).inc(trips)
        for event in appended.events:
            match event:
                case events.StateChanged() if event.state in CLOSED:
                    self._ended.labels(agent, event.state).inc()
                case _ if isinstance(event, events.ModelEvent):
                    self._count_model_event(agent, event)
                case events.Observed() | events.ToolFailed() | events.WriteSettled():
                    self._count_tool_event(agent, event)

    def _count_model_event(self, agent: str, event: events.ModelEvent) -> None:
        labels = (agent, event.model)
        self._tokens.labels(*labels, "input").inc(event.input_tokens)
        self._tokens.labels(*labels, "output").inc(event.output_tokens)
        if event.cost is None:
            self._unpriced.labels(*labels).inc()
        elif event.cost:
            self._cost.labels(*labels).inc(event.cost)
        if event.type != "charged":
            self._model_seconds.labels(*labels).observe(event.latency_ms / 1000)
        if isinstance(event, events.Planned):
            self._steps.labels(agent).inc()
            self._tokens.labels(*labels, "cached").inc(event.cached_tokens)
        if isinstance(event, events.ModelFailed):
            self._model_errors.labels(*labels, event.cause).inc()

    def _count_tool_event(self, agent: str, event: events.Observed | events.ToolFailed | events.WriteSettled) -> None:
        tool = self._agents[agent].tools.get(event.tool) if agent in self._agents else None
        labels = (agent, event.tool if tool or event.tool in catalogue.NAMES else OTHER)
        timed = True
        if isinstance(event, events.Observed):
            result = event.result
            self._calls.labels(*labels, result.status).inc()
            if result.fault:
                self._tool_errors.labels(*labels, "misuse" if result.fault == "model" else "result").inc()
            timed = bool(tool and not tool.writes) and result.status != "not_run" and result.fault != "model"
        elif isinstance(event, events.WriteSettled):
            self._writes.labels(*labels, event.outcome).inc()
        else:
            self._tool_errors.labels(*labels, "attempt").inc()
        if timed:
            self._tool_seconds.labels(*labels).observe(event.latency_ms / 1000)

    async def refresh(self, database: Database) -> None:
        """Read the gauges, which are of the whole deployment, from Postgres.

        If it does not answer they are left out, so they are never stale.
        """
        readings = None
        with suppress(TimeoutError, Unavailable):
            readings = await asyncio.wait_for(database.read(_gauges), _TIMEOUT_SECONDS)
        self._database_up.set(readings is not None)
        budgets = (self._budget, self._spent, self._token_budget, self._tokens_spent)
        for gauge in (self._tasks, self._waiting, self._oldest, self._outages, *budgets):
            gauge.clear()
        if readings is None:
            return
        tasks, items, outages, days = readings
        for labels, count in outages.items():
            self._outages.labels(*labels).set(count)
        for day in days:
            for state in (state for state in get_args(State) if state not in CLOSED):
                self._tasks.labels(day.agent, state).set(tasks.get((day.agent, state), 0))
            for kind in _KINDS:
                count, age = items.get((day.agent, kind), (0, 0))
                self._waiting.labels(day.agent, kind).set(count)
                self._oldest.labels(day.agent, kind).set(age)
            for gauge, amount in zip(
                budgets, (day.budget, day.spent, day.token_budget, day.unpriced_tokens), strict=True
            ):
                if amount is not None:
                    gauge.labels(day.agent).set(amount)

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _QueueDelay(next, self.delay)


_Key = tuple[str, str]


async def _gauges(
    sql: Session,
) -> tuple[dict[_Key, int], dict[_Key, tuple[int, float]], dict[_Key, int], list[Spending]]:
    tasks, items = await statistics.open_tasks(sql), await statistics.open_items(sql)
    return tasks, items, await statistics.outages(sql), await spending.today(sql)


class _QueueDelay(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, delay: Histogram) -> None:
        super().__init__(next)
        self._delay = delay

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if not (info := activity.info()).is_local:
            waited = info.started_time - info.current_attempt_scheduled_time
            self._delay.labels(info.activity_type).observe(max(waited.total_seconds(), 0))
        return await super().execute_activity(input)
