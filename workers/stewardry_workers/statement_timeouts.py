"""What becomes of an activity when one of its statements keeps timing out in Postgres: its task is handed over."""

import logging
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from stewardry.errors import Unavailable
from stewardry.store.database import Database
from stewardry.store.session import StatementTimeout
from stewardry.temporal import protocol
from stewardry.watchdog import stalls
from stewardry_activities.retries import heartbeats

_MAY_FAIL = (protocol.PLAN, protocol.ACT, protocol.WRAP_UP, protocol.REVIEW, protocol.GRANT)
"""The workflow deals with a failure of these. It cannot do without the others, such as `record`, which would have to
store the handover. Those go on trying, and the task is reported as stalled meanwhile."""
_log = logging.getLogger("stewardry.worker")


class StatementTimeouts(Interceptor):
    def __init__(self, database: Database) -> None:
        self._database = database

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _HandingOver(next, self._database)


class _HandingOver(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, database: Database) -> None:
        super().__init__(next)
        self._database = database

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        try:
            return await super().execute_activity(input)
        except StatementTimeout as error:
            reason, info = str(error), activity.info()
        task_id, final = info.workflow_id or "", info.activity_type in _MAY_FAIL
        _log.error("The activity %s of %s failed. %s", info.activity_type, task_id, reason, extra={"task": task_id})
        if not final:
            try:
                async with heartbeats():
                    await stalls.report(self._database, task_id, stalls.keeps_failing(info.activity_type, reason))
            except Unavailable as error:
                _log.error("The stall of %s could not be stored in full. %s", task_id, error, extra={"task": task_id})
        raise ApplicationError(reason, type=StatementTimeout.__name__, non_retryable=final)
