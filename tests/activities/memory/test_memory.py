import asyncio
import json

import pytest
from aiohttp import web

from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry import InvalidInput
from stewardry_policies.masking import PLACEHOLDER

MINILM = {"local": "Xenova/all-MiniLM-L6-v2"}
POLICIES = {
    "damage.md": "Goods that are damaged or broken in transit are paid back in full.",
    "hours.md": "Our office is closed on Sundays and public holidays.",
    "privacy.md": "We never sell personal data to advertisers.",
}
LESSON = json.dumps({"goal": "Refund a broken order", "worked": "Looking it up", "corrections": "Refund only half"})


def recalled(request):
    last = request.messages[-1]["content"]
    return [line for line in last.splitlines() if line.startswith("- (")]


async def first_request(rig, goal, **options):
    task = await rig.start(goal, **options)
    await task.until(lambda task: task.step)
    return type(rig.model.requests[0])(await task.prompt(1))


def facts(**values):
    return json.dumps({"facts": [{"subject": subject, "value": value} for subject, value in values.items()]})


async def test_a_real_embedding_model_recalls_by_meaning_and_two_users_memories_do_not_mix(rig):
    rig.model.script, memory = ["Done."], rig.client.memory
    await rig.worker(rig.agent(memory={"lessons": False, "embeddings": MINILM}))
    for source, text in POLICIES.items():
        await memory.add("refunds", text, source=source)
    for user in ("ana", "bo"):
        await memory.add(
            "refunds", f"The china vase of {user} came cracked; we sent another.", source="case", user=user
        )
    goal = "My teapot arrived shattered, can I get a refund?"
    assert await memory.search("refunds", goal, user="ana") == []

    found = {user: recalled(await first_request(rig, goal, user=user and {"id": user})) for user in ("ana", "bo", None)}

    for user, lines in found.items():
        own = [f"- (case, new) The china vase of {user} came cracked; we sent another."] if user else []
        assert sorted(lines) == [*own, f"- (damage.md, new) {POLICIES['damage.md']}"]


async def test_without_embeddings_recall_is_by_words_in_chinese_and_english_and_only_of_this_agent(rig):
    rig.model.script, memory = ["Done."], rig.client.memory
    rig.agent(name="other", memory=True)
    await rig.worker(rig.agent(memory={"lessons": False}).parent)
    await memory.add("other", "退款规则：别的代理的秘密。", source="theirs")
    await memory.add("refunds", "# 退款\n\n商品破损可在三十天内申请退款。\n\n# 配送\n\n配送需要十天。", source="规则")
    await memory.add("refunds", "Damaged goods are refunded.", source="old", expires="1ms")
    await memory.add("refunds", "Damaged goods are refunded in full.", source="en")

    chinese = await first_request(rig, "我的茶壶破损了，想要退款")
    english = await first_request(rig, "Refund the damage'; -- & !x:*")

    assert chinese.messages[-1]["content"].endswith("- (规则, new) # 退款\n商品破损可在三十天内申请退款。")
    assert ("秘密" in str(chinese.body), recalled(english)) == (
        False,
        ["- (en, new) Damaged goods are refunded in full."],
    )


async def test_a_lesson_has_peoples_corrections_and_comes_back_with_its_age_to_its_own_user(rig):
    rig.model.script, rig.model.asides["lesson"] = [REFUND, "Done."], LESSON
    await rig.worker(rig.agent(memory=True))
    task = await rig.start(user={"id": "ana"})
    await task.reject((await task.pending("approval")).id, note="Refund only half.")
    await task.completes()
    assert '"outcome": "rejected", "note": "Refund only half."' in rig.model.requests[-1].goal
    await rig.sql("update stewardry.memories set at = at - interval '3 days 1 hour'")

    own, others = [await first_request(rig, "Another broken order", user={"id": user}) for user in ("ana", "bo")]

    lesson = "Goal: Refund a broken order Worked: Looking it up Corrections: Refund only half"
    assert (recalled(own), recalled(others)) == ([f"- (lesson, 3 days old) {lesson}"], [])


async def test_a_cancelled_task_leaves_a_lesson_too(rig):
    rig.model.asides["lesson"] = LESSON
    task = await rig.run([REFUND], memory=True)
    await task.pending("approval")

    await task.cancel()

    await task.reaches("cancelled")
    assert "ended as cancelled" in rig.model.requests[-1].goal
    assert [each.source for each in await rig.client.memory.list("refunds")] == [task.id]


async def test_a_turn_whose_extraction_is_cut_short_by_the_end_is_remembered_once(rig):
    ended = asyncio.Event()

    async def extract(request):
        if len(rig.model.requests) == 2:
            await ended.wait()
        return facts(**{"user: city": "Oslo"})

    rig.model.script, rig.model.asides["facts"] = ["Noted."], extract
    await rig.worker(rig.agent(memory={"lessons": False, "facts": True}, conversation=True))
    task = await rig.start("I live in Oslo", user={"id": "ana"})
    await eventually(lambda: len(rig.model.requests) == 2)
    await task.finish()
    await task.completes()
    ended.set()

    assert [request.purpose for request in rig.model.requests] == ["step", "facts", "facts"]
    assert [each.text for each in await rig.client.memory.list("refunds")] == ["user: city: Oslo"]
    assert len(await task.events("remembered")) == 1


async def test_facts_are_extracted_after_each_turn_with_masked_data_and_newer_ones_supersede(rig):
    def extract(request):
        return facts(**{"User: e-mail" if request.turn == 1 else "user e-mail": PLACEHOLDER.findall(request.goal)[-1]})

    rig.model.script, rig.model.asides["facts"] = ["Noted.", "Changed."], extract
    await rig.worker(rig.agent(memory={"lessons": False, "facts": True}, conversation=True, policy={"mask": True}))
    task = await rig.start("I am old@example.com", user={"id": "ana"})
    await eventually(lambda: task.events("remembered"))
    await task.message("No, new@example.com")
    await eventually(lambda: rig.sql("select from stewardry.memories where text like '%new@%'"))
    await task.finish()
    await task.completes()

    assert [each.text for each in await rig.client.memory.list("refunds")] == ["user e-mail: new@example.com"]
    assert [request.purpose for request in rig.model.requests] == ["step", "facts"] * 2
    (line,) = recalled(await first_request(rig, "Hello", user={"id": "ana"}))
    assert line.startswith("- (fact, new) user e-mail: [email_")
    assert "@example.com" not in str([request.body for request in rig.model.requests])


async def test_taint_passes_through_memory(rig):
    rig.model.asides["lesson"] = LESSON
    await (await rig.run([LOOK, "Done."], memory=True, risks={"get_order": {"untrusted": True}})).completes()
    rig.model.script = [NOTE, "Done."]

    similar, unrelated = await rig.start("A broken order"), await rig.start("Say hello")

    assert "untrusted text (a memory)" in (await similar.pending("approval")).rule
    await unrelated.completes()


async def test_embeddings_come_from_an_endpoint_and_its_outage_leaves_recall_by_words(rig):
    heard, up = [], False

    async def embed(request):
        heard.extend(texts := (await request.json())["input"])
        data = [
            {"index": n, "embedding": [1, 0] if "cup" in text or "mug" in text else [0, 1]}
            for n, text in enumerate(texts)
        ]
        return web.json_response({"data": data}, status=200 if up else 500)

    application = web.Application()
    application.router.add_post("/v1/embeddings", embed)
    await (runner := web.AppRunner(application)).setup()
    rig._exit.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    embeddings = {"name": "vectors", "base_url": f"http://127.0.0.1:{runner.addresses[0][1]}/v1"}
    rig.model.script = ["Done."]
    await rig.worker(rig.agent(memory={"lessons": False, "embeddings": embeddings}, policy={"mask": True}))
    for text in ("A mug costs 5.", "Tea costs 3."):
        await rig.client.memory.add("refunds", text, source=text[:3])

    by_words = await first_request(rig, "Tea, or a cup?")
    up = True
    by_meaning = await first_request(rig, "One cup for li@example.cn")

    assert (recalled(by_words), recalled(by_meaning)) == (
        ["- (Tea, new) Tea costs 3."],
        ["- (A m, new) A mug costs 5."],
    )
    assert heard[-1] == "One cup for [email]"


@pytest.mark.slow
async def test_documents_are_added_replaced_searched_and_forgotten_from_the_terminal(rig):
    rig.agent(name="forgetful")
    await rig.worker(rig.agent(memory=True).parent)
    with pytest.raises(InvalidInput, match="would never recall this"):
        await rig.client.memory.add("forgetful", "Text.", source="a")
    await rig.client.memory.add("refunds", "An older version about refunds.", source="rules.md")
    (rig.folder / "rules.md").write_bytes("\ufeffRefunds take a week.\r\n\r\n".encode() + b"Filler. " * 200)

    added = await rig.stewardry("memory", "add", "refunds", rig.folder / "rules.md")
    found, listed = await asyncio.gather(
        rig.stewardry("memory", "search", "refunds", "refund", "--json"), rig.stewardry("memory", "list", "refunds")
    )
    forgot = await rig.stewardry("memory", "forget", "refunds", "--source", "rules.md")

    assert (added.ok().out, [each["text"] for each in found.json]) == (
        "rules.md: 3 passages, in place of the earlier one\n",
        ["Refunds take a week."],
    )
    assert (listed.ok().out.count("rules.md"), forgot.ok().out) == (3, "Forgot 3.\n")


async def test_a_filter_hands_over_before_the_model_reads_a_memory(rig):
    await rig.worker(rig.agent(memory=True, policy={"filters": {"results": [{"match": "fraud", "then": "handover"}]}}))
    await rig.client.memory.add("refunds", "This order is fraud.", source="case")

    await (await rig.start()).pending("handover")

    assert rig.model.requests == []


async def test_each_passage_of_a_long_table_has_its_headings_its_header_and_whole_rows(rig):
    await rig.worker(rig.agent(memory=True))
    rows = [f"| Land{number} | {number}.50 |" for number in range(200)]
    text = "\n".join(["# Fees", "## Gold", "| Country | Fee |", "| --- | --- |", *rows, "## Basic", "", "None."])

    *table, last = [each.text.splitlines() for each in await rig.client.memory.add("refunds", text, source="fees")]

    assert {tuple(lines[:3]) for lines in table} == {("# Fees", "## Gold", "| Country | Fee |")}
    assert ([row for lines in table for row in lines[3:]], last) == (rows, ["# Fees", "## Basic", "None."])
