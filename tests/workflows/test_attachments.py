"""Files on goals and messages: how they get in, whose they are, and when they go."""

import asyncio

import pytest
from temporalio.client import WorkflowUpdateFailedError

from harness.files import HEIC, OTHER_PHOTO, PHOTO, RECEIPT, encoded, picture
from harness.polling import eventually
from harness.rig import NOTE, REFUND
from stewardry import File, InvalidInput, MessageConflict, TaskConflict, media
from stewardry.records.attachments import MAX_BYTES
from stewardry.store import attachments, tasks
from stewardry.testing import call

UNKNOWN = "file_" + "a" * 20


async def stored_files(rig):
    return [row["content"] for row in await rig.sql("select content from stewardry.file_contents")]


async def conversation(rig, **options):
    rig.model.script = ["What broke?", "I see.", "Anything else?"]
    await rig.worker(rig.agent(conversation=True))
    task = await rig.start(**options)
    await task.pending("question")
    return task


async def test_a_goal_and_a_message_carry_paths_bytes_and_ids_and_history_holds_only_ids(rig):
    (path := rig.folder / "teapot 茶壶.png").write_bytes(PHOTO)
    receipt = await rig.client.attachments.upload(File(RECEIPT, "receipt.pdf"))
    task = await conversation(rig, attachments=[path, receipt.id])
    await task.message("The lid too.", attachments=[OTHER_PHOTO])

    key, read = (await task.get()).key, rig.client._database.read
    photo, second = (await read(tasks.row, key)).attachments
    ((lid,),) = [event.attachments for event in await task.events("message")]
    assert (photo.name, photo.kind, second, lid.media_type) == ("teapot 茶壶.png", "image", receipt, "image/jpeg")
    assert (await task.get()).attachments == (photo, receipt)
    assert await read(attachments.for_model, key, [photo.id, lid.id, UNKNOWN]) == {photo.id: PHOTO, lid.id: OTHER_PHOTO}
    assert (await rig.sql("select attachments -> 0 ->> 'id' as id from stewardry.inputs"))[0]["id"] == lid.id
    history = b"".join([event.SerializeToString() async for event in task.handle.fetch_history_events()])
    assert lid.id.encode() in history
    assert not any(part in history for part in (PHOTO[100:150], encoded(PHOTO)[100:150].encode(), b"teapot"))


async def test_a_task_reads_no_file_of_another(rig):
    one, other = await rig.start(attachments=[PHOTO]), await rig.start()
    (photo,), key, read = (await one.get()).attachments, (await other.get()).key, rig.client._database.read

    assert (await read(attachments.find, key, photo.id), await read(attachments.for_model, key, [photo.id])) == (
        None,
        {},
    )
    assert await read(attachments.find, (await one.get()).key, photo.id) == photo


async def test_a_start_that_is_repeated_with_the_same_file_is_the_same_task(rig):
    for _ in range(2):
        await rig.start(id=rig.settings.task_queue, attachments=[PHOTO])

    with pytest.raises(TaskConflict):
        await rig.start(id=rig.settings.task_queue, attachments=[OTHER_PHOTO])


async def test_a_message_id_again_is_a_repeat_with_the_same_files_and_a_conflict_with_others(rig):
    task = await conversation(rig)
    for _ in range(2):
        await task.message("Here.", id="m", attachments=[PHOTO])

    with pytest.raises(MessageConflict, match="other text or attachments"):
        await task.message("Here.", id="m", attachments=[OTHER_PHOTO])
    with pytest.raises(WorkflowUpdateFailedError) as failure:
        await task.handle.execute_update("message", {"text": "Here.", "id": "m"})
    assert failure.value.cause.type == "MessageConflict"
    assert len(await task.events("message")) == 1


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (lambda: [PHOTO, File(HEIC, "IMG_1.HEIC")], "IMG_1.HEIC cannot be attached: it is image/heic"),
        (lambda: ["missing.png"], "missing.png cannot be attached: No such file"),
        (lambda: [bytes(MAX_BYTES + 1)], "over the limit of 16,000,000 bytes"),
        (lambda: [PHOTO] * 21, "the limit is 20"),
        (lambda: [UNKNOWN], f"No attachment has the id {UNKNOWN}"),
    ],
)
async def test_a_goal_with_a_file_that_cannot_be_used_is_refused_and_nothing_is_stored(rig, files, cause):
    with pytest.raises(InvalidInput, match=cause):
        await rig.start(attachments=files())

    assert (await rig.client.list(), await stored_files(rig)) == ([], [])


async def test_over_temporal_a_goal_with_an_unknown_id_fails_before_the_model_is_asked(rig):
    await rig.worker(rig.agent())
    task = await rig.start_in_temporal({"agent": "refunds", "goal": "Look.", "attachments": [UNKNOWN]})

    assert f"No attachment has the id {UNKNOWN}" in (await task.reaches("failed")).reason
    assert rig.model.requests == []


async def test_over_temporal_a_message_takes_its_users_upload_and_refuses_another_users(rig):
    own, foreign = [await rig.client.attachments.upload(PHOTO, requester=name) for name in ("ana", "bo")]
    task = await conversation(rig, user={"id": "ana"})

    with pytest.raises(WorkflowUpdateFailedError) as failure:
        await task.handle.execute_update("message", {"text": "Here.", "attachments": [foreign.id]})
    await task.pending("question")
    await task.handle.execute_update("message", {"text": "Here.", "attachments": [own.id]})

    assert f"No attachment has the id {foreign.id}" in failure.value.cause.message
    assert await rig.client.attachments.list(task.id) == [own]


async def test_a_task_that_has_as_many_files_as_it_may_refuses_another(rig, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_PER_TASK", 1)
    task = await rig.start(attachments=[PHOTO])

    with pytest.raises(InvalidInput, match="The task has no room"):
        await task.message("And this.", attachments=[OTHER_PHOTO])


async def test_an_upload_that_nobody_uses_expires_and_one_that_a_task_has_stays(rig):
    await rig.start(attachments=[PHOTO])
    unused = await rig.client.attachments.upload(OTHER_PHOTO)
    await rig.sql("update stewardry.uploads set expires_at = now()")

    with pytest.raises(InvalidInput, match="has expired"):
        await rig.start(attachments=[unused])
    await rig.client.watchdog.look()
    assert await stored_files(rig) == [PHOTO]


async def test_erasing_a_user_deletes_their_files_and_uploads_but_not_anothers_copy(rig):
    rig.model.script = lambda request: "Done."
    await rig.worker(rig.agent())
    await rig.client.attachments.upload(picture("green"), requester="ana")
    await (await rig.start(user={"id": "ana"}, attachments=[PHOTO, RECEIPT])).completes()
    await (other := await rig.start(user={"id": "bo"}, attachments=[RECEIPT])).completes()
    assert len(await stored_files(rig)) == 3

    await rig.client.retention.erase("ana")

    assert await stored_files(rig) == [RECEIPT]
    assert await rig.client.attachments.read(other.id, (await other.get()).attachments[0].id) == RECEIPT


async def test_pruning_deletes_the_files_of_a_task_whose_writes_stay(rig):
    rig.model.script = [NOTE, "Done."]
    await rig.worker(rig.agent())
    await (task := await rig.start(attachments=[PHOTO])).completes()

    assert (await rig.client.retention.prune("1ms")).with_ledger == 1
    assert (await stored_files(rig), (await task.get()).attachments) == ([], ())


@pytest.mark.parametrize("untrusted", [False, True])
async def test_a_goals_file_taints_only_if_the_policy_says_so(rig, untrusted):
    rig.model.script = [NOTE, "Done."]
    await rig.worker(rig.agent(policy={"attachments": {"untrusted": untrusted}}))
    task = await rig.start(attachments=[RECEIPT])

    stopped = await task.wait()
    assert (stopped.state, stopped.taint) == (
        ("waiting_approval", "an attachment") if untrusted else ("completed", None)
    )


async def test_a_messages_file_taints_from_then_on_if_the_policy_says_so(rig):
    rig.model.script = [NOTE, "What broke?", call("add_note", text="The lid.")]
    await rig.worker(rig.agent(conversation=True, policy={"attachments": {"untrusted": True}}))
    await (task := await rig.start()).pending("question")
    await task.message("This.", attachments=[PHOTO])

    assert (await task.pending("approval")).arguments == {"text": "The lid."}


async def test_a_sub_agent_gets_only_the_files_that_its_goal_names(rig):
    photo, receipt = [await rig.client.attachments.upload(content) for content in (PHOTO, RECEIPT)]
    turns = iter([call("inspector", goal=f"Is {photo.id} cracked?"), f"{photo.id} is.", REFUND])
    rig.model.script = lambda request: next(turns)
    child = rig.agent(name="inspector")
    await rig.worker(rig.agent(tools=[{"mcp": {"url": rig.shop.url}}, {"agent": child.name}]))
    task = await rig.start(attachments=[photo, receipt])
    await task.pending("approval")

    (subtask,) = (await rig.client.archive.get(task.id)).subtasks
    assert [*subtask.task.attachments] == await rig.client.attachments.list(subtask.task.id) == [photo]
    assert (await task.call_result(1, contents=False)).attachments == (photo,)
    assert (await rig.client.inbox())[0].attachments == (photo, receipt)


async def test_erasing_leaves_no_file_of_a_start_that_was_repeated(rig):
    rig.model.script = ["Done."]
    await rig.worker(rig.agent())
    for _ in range(2):
        task = await rig.start(id=rig.settings.task_queue, user={"id": "u1"}, attachments=[PHOTO])
    await task.completes()

    await rig.client.retention.erase("u1")

    assert await stored_files(rig) == []


async def test_the_models_copy_of_a_file_never_changes_once_it_is_stored(rig, monkeypatch):
    first = await rig.client.attachments.upload(picture(size=(2000, 1000)))
    monkeypatch.setattr("stewardry.media.LONGEST_SIDE", 100)

    assert await rig.client.attachments.upload(picture(size=(2000, 1000))) == first


async def test_a_writes_outcome_is_recorded_while_its_file_is_still_being_read(rig, monkeypatch):
    examine, may_read = media.examine, asyncio.Event()

    async def slowly(*arguments):
        await may_read.wait()
        return await examine(*arguments)

    monkeypatch.setattr(media, "examine", slowly)
    tools = f'@tool(risk="write")\ndef label() -> bytes:\n    "Buy a label."\n    return {OTHER_PHOTO!r}'
    task = await rig.run([call("label"), "Done."], python=tools)
    await eventually(lambda: rig.sql("select from stewardry.writes where outcome = 'landed'"))
    may_read.set()
    await task.completes()

    assert encoded(OTHER_PHOTO) in str(rig.model.requests[-1].body)
