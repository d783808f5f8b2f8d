"""An export, in the hands of an auditor who has no server."""

import base64
import hashlib
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from harness.audit import NEXT_PUBLIC, PUBLIC, entries, signing
from stewardry import InvalidInput, Refused
from stewardry.audit import exports


@pytest.fixture
async def client(rig):
    client = signing(rig)
    for name, tenant in [("ana", "acme"), ("gus", "globex"), ("root", None), ("zoë", "acme"), ("cy", "acme")]:
        await client.tokens.create(name, ["viewer"], tenant=tenant)
    await client.audit.checkpoint()
    return client


async def exported(client):
    return "".join([piece async for piece in await client.audit.export()])


def verify(folder, text, keys=(PUBLIC,), kept=()):
    (folder / "audit.jsonl").write_bytes(text.encode())
    return exports.verify(folder / "audit.jsonl", keys, kept).problems


@pytest.mark.parametrize(("tenant", "count"), [(None, 5), ("acme", 3)])
async def test_the_documented_format_is_enough_to_write_another_verifier(client, tenant, count):
    checkpoint, *lines = map(json.loads, (await exported(client.for_tenant(tenant))).splitlines())

    running = bytes(32)
    for number, line in enumerate(lines, 1):
        running = hashlib.sha256(running + line["entry"].encode()).digest()
        assert (line["number"], line["hash"]) == (number, running.hex())
        for part in ("who", "detail"):
            assert json.loads(line["entry"])[part] == hashlib.sha256(line[part].encode()).hexdigest()
    message = f"stewardry-audit-1\n{tenant or ''}\n{count}\n{running.hex()}\n{checkpoint['at']}"
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(PUBLIC))
    key.verify(base64.b64decode(checkpoint["signature"]), message.encode())


async def test_a_tenants_log_shows_nothing_of_the_others_not_even_how_much_they_do(client, tmp_path):
    acme = client.for_tenant("acme")
    text, listed = await exported(acme), await entries(acme)
    await client.tokens.create("gil", ["viewer"], tenant="globex")
    await client.audit.checkpoint()

    assert [(entry.number, entry.about["name"]) for entry in listed] == [(1, "ana"), (2, "zoë"), (3, "cy")]
    assert [word for word in ("globex", "gus", "root") if word in text] == []
    assert (await exported(acme), verify(tmp_path, text)) == (text, [])


async def test_an_export_that_was_edited_does_not_verify(client, tmp_path):
    first, *lines = (text := await exported(client)).splitlines(keepends=True)
    unsigned = json.dumps(json.loads(first) | {"key": None, "signature": None}) + "\n"
    edits = {
        text.replace("gus", "eve"): "The `detail` of entry 2 was changed",
        text.replace("globex", "initech"): "Entry 2 does not follow",
        first + "".join(lines[:1] + lines[2:]): "Entry 2 is missing",
        first + "".join(lines[:2] + lines[1:]): "Entry 2 stands where entry 3 should",
        first + "".join(lines[:3]): "The log ends at entry 3, before",
        text[:-20]: "Line 6 is not an entry",
        first.replace('"number":5', '"number":3') + "".join(lines[:3]): "has a false signature",
        unsigned + "".join(lines): "is not signed",
    }

    assert verify(tmp_path, "\ufeff" + text.replace("\n", "\r\n") + "\r\n") == []
    for edited, place in edits.items():
        assert place in verify(tmp_path, edited)[0]
    assert "not one of yours" in verify(tmp_path, text, [NEXT_PUBLIC])[0]
    await client.tokens.create("di", ["viewer"])
    assert "that you kept" in verify(tmp_path, text, kept=[await client.audit.checkpoint()])[0]
    with pytest.raises(InvalidInput, match=r"Line 1 of .* is not a checkpoint"):
        verify(tmp_path, "".join(lines))


async def test_an_export_waits_for_the_checkpoint_that_covers_an_erasure(client, tmp_path):
    await client.tokens.create("jane", ["requester"], tenant="acme")
    await client.audit.checkpoint()
    await client.retention.erase("jane", tenant="acme")
    with pytest.raises(Refused, match="since the latest erasure"):
        await client.for_tenant("acme").audit.export()

    await client.audit.checkpoint()

    text = await exported(client.for_tenant("acme"))
    assert ("jane" in text, verify(tmp_path, text)) == (False, [])
