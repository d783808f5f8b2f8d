"""The audit log, for staff with a built-in role. A tenant's staff have that tenant's log."""

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from stewardry.client.pages import Page
from stewardry.records.audit import Action, AuditEntry, AuditStatus
from stewardry_cockpit.auth import access
from stewardry_cockpit.dependencies import Admin, Anyone, Cockpit, Limit
from stewardry_cockpit.routes.lists import When

router = APIRouter(prefix="/audit", tags=["audit"])


@router.get("")
async def audit_entries(
    caller: Anyone,
    service: Cockpit,
    action: Action | None = None,
    agent: str | None = None,
    task: str | None = None,
    by: str | None = None,
    since: When = None,
    until: When = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Page[AuditEntry]:
    """The newest first. Only admins get those about tokens, sign-ins and credentials."""
    is_admin = access.refusal(caller, "administer") is None
    return await service.client.audit.list(
        action=action,
        agent=agent,
        task=task,
        by=by,
        since=since,
        until=until,
        limit=limit,
        cursor=cursor,
        access=is_admin,
    )


@router.get("/status")
async def audit_status(service: Cockpit) -> AuditStatus:
    """How far checkpoints reach. It verifies nothing."""
    return await service.client.audit.status()


@router.get("/export", response_class=StreamingResponse, responses={200: {"content": {"application/jsonl": {}}}})
async def audit_export(_: Admin, service: Cockpit) -> StreamingResponse:
    """The log up to its last checkpoint, for `stewardry audit verify FILE`."""
    headers = {"Content-Disposition": 'attachment; filename="audit.jsonl"'}
    return StreamingResponse(await service.client.audit.export(), headers=headers, media_type="application/jsonl")
