from harness.cockpit import refusal
from harness.polling import eventually
from harness.rig import REFUND


async def waiting(rig):
    rig.model.script = [REFUND]
    await rig.worker(rig.agent(requesters=True))
    task = await rig.start(user={"id": "u1"})
    await task.pending("approval")
    return task


async def test_a_caller_at_their_limit_of_streams_is_refused_until_one_closes_and_nobody_else_is(rig):
    task, cockpit = await waiting(rig), await rig.cockpit(requester_max_streams=2)
    user, staff, path = (
        await cockpit.person("u1", "requester"),
        await cockpit.person("ana", "viewer"),
        f"/tasks/{task.id}",
    )
    streams = [user.follow(f"{path}/events"), user.follow(f"{path}/replies")]
    for stream in streams:
        await stream.got("status")

    assert "the limit is 2 for each caller" in refusal(await user.get(f"{path}/replies"), 429)
    await staff.follow(f"{path}/events").got("asked")

    async def admitted():
        async with user.stream("GET", f"{path}/replies") as response:
            return response.status_code == 200

    streams[0].reading.cancel()
    await eventually(admitted)


async def test_a_stream_reads_long_events_one_at_a_time_and_misses_none(rig):
    task = await waiting(rig)
    last = (await task.events())[-1].seq
    for letter in "abc":
        await task.message(letter * 99_000)
    stream = (await (await rig.cockpit()).person("ana", "viewer")).follow(f"/tasks/{task.id}/events")

    await stream.got("message", 3)

    assert [frame["seq"] for frame in stream] == list(range(1, last + 4))
    assert [event.text[0] for event in await rig.client.browse.events(await task.get(), last, 64_000)] == ["a"]
