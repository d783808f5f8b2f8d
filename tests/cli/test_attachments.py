import pytest

from harness import commands
from harness.files import PHOTO, RECEIPT
from harness.rig import REFUND

pytestmark = pytest.mark.slow


@pytest.mark.release
async def test_files_are_attached_listed_and_written_out_again(rig):
    (photo := rig.folder / "[red]teapot.png").write_bytes(PHOTO)
    (bill := rig.folder / "bill.pdf").write_bytes(RECEIPT)
    rig.model.script = [REFUND]
    ran = await rig.stewardry("run", rig.agent(), "It came broken", "--attach", photo)
    task = rig.task((await rig.client.list())[0].id)
    await rig.worker(rig.agent())
    (await rig.stewardry("message", task.id, "The bill.", "--attach", bill)).ok()

    shown = (await rig.stewardry("show", task.id)).ok().out
    first, second = await rig.client.attachments.list(task.id)
    saving = f"{commands.STEWARDRY} show {task.id} --attachment {first.id} > saved"
    (await commands.execute("sh", "-c", saving, env=rig.env, cwd=rig.folder)).ok()

    assert ran.out.count(f"{first.id}: [red]teapot.png") == 2  # Under the goal, and on the card.
    assert shown.count(f"{second.id}: bill.pdf") == 2
    assert (rig.folder / "saved").read_bytes() == PHOTO
