"""Taking the worker's secrets, and the credentials of tenants and users, out of how a call has ended."""

from stewardry.records.calls import Settlement
from stewardry.records.large_values import is_large, off_loop
from stewardry.records.values import as_text
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.seen import SEEN
from stewardry_activities.runtime.secrets import Redaction


async def without_secrets(
    settlement: Settlement, secrets: Redaction | None, credentials: CallCredentials
) -> Settlement:
    if not (secrets or SEEN):
        return settlement
    if settlement.result.attachments or is_large(settlement.result.data):
        return await off_loop(_redacted, settlement, secrets, credentials)
    return _redacted(settlement, secrets, credentials)


def _redacted(settlement: Settlement, secrets: Redaction | None, credentials: CallCredentials) -> Settlement:
    result, trace = settlement.result, settlement.traceback
    for redaction in filter(None, (credentials.redaction(_all_text(settlement)) if SEEN else None, secrets)):
        result, trace = redaction.out_of_result(result), trace and redaction.out_of(trace)
    return settlement.model_copy(update={"result": result, "traceback": trace})


def _all_text(settlement: Settlement) -> str:
    result = settlement.result
    rest = result.model_dump(mode="json", exclude={"data", "attachments"})
    files = [[file.name, file.base64] for file in result.attachments]
    return as_text([result.data, rest, files, settlement.traceback])
