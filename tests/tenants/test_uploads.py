"""A tenant's quota for uploads."""

from io import BytesIO

import pytest
from PIL import Image

from stewardry.store import uploads
from stewardry.tools import File


async def test_a_tenants_staff_share_one_quota_and_its_requesters_another(rig, monkeypatch):
    monkeypatch.setattr(uploads, "TENANT_FILES", 1)
    Image.new("RGB", (8, 8)).save(picture := BytesIO(), "PNG")

    async def upload(tenant, name, requester=None):
        await rig.client.for_tenant(tenant).attachments.upload(File(picture.getvalue(), name), requester=requester)

    for allowed in [("acme", "a", "bo"), ("acme", "a"), ("acme", "a"), ("globex", "a"), (None, "a"), (None, "b")]:
        await upload(*allowed)
    for refused in [("acme", "b"), ("acme", "b", "cy")]:
        with pytest.raises(uploads.QuotaSpent, match="your organisation's uploads"):
            await upload(*refused)
