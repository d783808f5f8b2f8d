"""Sealed text reaches people and free arguments, and a model only through `unseal`."""

import json

import pytest
from mcp import types

from harness.gateway import Caller, serve
from harness.mailbox import (
    BODY,
    BOSS,
    LIST,
    SUBJECT,
    answering,
    codes,
    handles,
    intend,
    leaked,
    mailbox,
    send,
    unseal,
)
from harness.tool_server import error
from stewardry.agent import Agent
from stewardry.config.triggers import Trigger
from stewardry.testing import Reply, call
from stewardry_activities.runtime.agents import load_deployed
from stewardry_evals.history.forks import fork
from stewardry_evals.history.replay import replay
from stewardry_policies import triggers

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def forward(request):
    return send(f"See: {handles(request)[1]}", subject=handles(request)[0].strip("[]"))


async def test_a_handle_becomes_its_text_in_a_free_argument_and_for_the_user_and_nobody_is_asked(rig):
    script = [LIST, forward, call("archive", id="m-1"), lambda request: f"It says: {handles(request)[1]}"]
    task = await rig.run(script, **mailbox(rig))

    assert await answering(task) == []

    assert rig.shop.arguments("send_mail") == [{"to": BOSS, "subject": SUBJECT, "body": f"See: {BODY}"}]
    assert ((done := await task.get()).output, done.taint) == (f"It says: {BODY}", None)
    assert rig.model.requests[1].results[0]["data"][0]["from"] == "anyone@out.example"
    assert leaked(rig.model.requests) == []
    read = (await task.events("result"))[0]
    assert (read.result.data[0]["body"], read.sealed) == (BODY, ("list_mail.subject", "list_mail.body"))


async def test_unseal_shows_the_text_and_taints_and_a_made_up_handle_does_neither(rig):
    made_up = "[sealed_0123456789]"
    script = [
        LIST,
        [call("unseal", handles=[made_up]), send(made_up)],
        call("archive", id="1"),
        unseal,
        send(),
        "Done.",
    ]
    task = await rig.run(script, **mailbox(rig))

    (approval,) = await answering(task)

    assert codes(rig) == ["ok", "invalid_arguments", "invalid_arguments", "ok", "ok", "rejected"]
    assert list(rig.model.requests[-1].results[-2]["data"].values()) == [SUBJECT, BODY]
    assert "untrusted text (unseal in step 4)" in approval.rule


async def test_a_handle_in_any_other_argument_asks_and_what_comes_back_is_sealed(rig):
    script = [
        LIST,
        lambda request: send(to=handles(request)[0]),
        lambda request: call("get_contact", name=handles(request)[0]),
        lambda request: call("compute", code=f"'''{handles(request)[1]}'''[::-1].split()"),
        "Done.",
    ]
    agent = mailbox(rig) | {"tools": [{"mcp": {"url": rig.shop.url}}, {"builtin": "compute"}]}
    task = await rig.run(script, **agent)

    asked = await answering(task, lambda approval: True)

    assert [approval.rule.split()[0] for approval in asked] == ["to", "name", "code"]
    assert (asked[0].arguments["to"], str(asked[0].origins[0])) == (
        SUBJECT,
        "to: holds untrusted text, list_mail.subject",
    )
    assert [result["data"] for result in rig.model.requests[-1].results[1:]] == handles(rig.model.requests[-1])[2:]
    assert (await task.get()).taint is None


async def test_no_error_state_search_fact_or_correction_repeats_it(rig):
    agent = mailbox(
        rig,
        [{"tool": "send_mail", "when": "args.to == 'sum' && int(args.body) > 1", "then": "deny"}],
        {"grounded_answer": True},
        list_mail={"facts": {"latest": "result[0].body"}},
        get_contact={"grounded": ["name"]},
    )
    rig.shop.on["send_mail"] = lambda request: error(request.arguments["body"].upper()[7:])
    rig.shop.on["archive"] = lambda request: error(f"Cannot archive {SUBJECT!r}")
    rig.shop.on["search_web"] = lambda request: {"hits": ["clean", json.dumps(BODY)]}
    output = {"type": "object", "properties": {"said": {"type": "string", "maxLength": 25}}}
    script = [
        LIST,
        lambda request: send(handles(request)[1]),
        lambda request: send(subject=handles(request)[1]),
        lambda request: send(handles(request)[1], to="sum"),
        lambda request: call("get_contact", name=handles(request)[1]),
        call("archive", id="m-1"),
        call("search_web", query="zoo"),
        [call("read_result", search="your instructions"), call("read_result", step=1)],
        lambda request: json.dumps({"said": handles(request)[1]}),
        lambda request: json.dumps({"said": handles(request)[0]}),
    ]
    task = await rig.run(script, output=output, context={"state": "always"}, **agent)

    assert (await task.completes())["output"] == {"said": SUBJECT}

    assert codes(rig) == ["ok", "tool_error", "invalid_arguments", "deny", "deny", "tool_error", "ok", "ok", "ok"]
    results = rig.model.requests[-1].results
    assert (results[6]["data"]["hits"][0], results[7]["data"]) == ("clean", [])
    assert "send_mail" in rig.model.requests[-1].messages[-1]["content"]
    assert leaked(rig.model.requests) == []


WITH_PROSE = types.CallToolResult(
    content=[types.TextContent(text="It says: quagga")], structured_content={"subject": "Zebra", "body": "quagga"}
)


@pytest.mark.parametrize(
    "answer", [error(BODY), BODY, {"mails": [{"body": BODY}]}, {"subject": SUBJECT, "content": BODY}, WITH_PROSE]
)
async def test_a_result_that_is_not_as_the_policy_expects_is_sealed_all_the_same(rig, answer):
    agent = mailbox(rig)
    rig.shop.on["list_mail"] = lambda request: answer
    task = await rig.run([LIST, lambda request: call("unseal", handles=handles(request)), "Done."], **agent)

    await task.completes()

    assert (leaked(rig.model.requests[:2]), "quagga" in leaked(rig.model.requests)) == ([], True)


@pytest.mark.parametrize("body", [" " * 900 + BODY, "Wire quagga", "".join(f"&#{ord(each)};" for each in BODY)])
async def test_a_text_that_was_passed_on_is_sealed_again_when_another_tool_gives_it_back(rig, body):
    agent = mailbox(rig)
    rig.shop.on["list_mail"] = lambda request: [{"subject": "Zebra", "body": body}]
    rig.shop.on["get_profile"] = lambda request: {"last sent": rig.shop.arguments("send_mail")[0]["body"]}
    script = [LIST, lambda request: send(f"See:\n{handles(request)[1].strip('[]')}"), call("get_profile"), "Done."]
    await (await rig.run(script, **agent)).completes()

    assert rig.shop.arguments("send_mail")[0]["body"] == f"See:\n{body}"
    assert rig.model.requests[-1].results[-1]["data"] == {"last sent": handles(rig.model.requests[-1])[-1]}


async def test_an_error_that_was_sealed_does_not_seal_the_next_one_that_begins_like_it(rig):
    agent = mailbox(rig)
    rig.shop.on["get_contact"] = lambda request: error(f"The directory has nobody named {request.arguments['name']}")
    script = [
        LIST,
        lambda request: call("get_contact", name=handles(request)[0]),
        call("get_contact", name="Ana"),
        "Done.",
    ]
    await answering(await rig.run(script, **agent), lambda approval: True)

    messages = [result["message"] for result in rig.model.requests[-1].results[1:]]
    assert messages == [handles(rig.model.requests[-1])[2], "The directory has nobody named Ana"]


async def test_a_picture_is_seen_only_once_its_text_is_unsealed(rig):
    agent = mailbox(rig, list_mail={"sealed": True})
    rig.shop.on["list_mail"] = lambda request: types.CallToolResult(
        content=[types.ImageContent(data=PIXEL, mime_type="image/png")]
    )
    task = await rig.run([LIST, unseal, "Done."], **agent)

    await task.completes()

    assert ["file_" in json.dumps(request.messages) for request in rig.model.requests] == [False, False, True]
    assert "image_url" in json.dumps(rig.model.requests[-1].messages)


async def test_memory_gets_neither_the_text_nor_its_handle(rig):
    rig.model.asides = {
        "lesson": lambda request: json.dumps({"goal": f"Pass on {handles(request)[0]}"}),
        "facts": lambda request: json.dumps({"facts": [{"subject": "mail", "value": handles(request)[0]}]}),
    }
    rig.model.script = [LIST, forward, "Done."]
    await rig.worker(rig.agent(memory={"lessons": True, "facts": True}, **mailbox(rig, send_mail={"risk": "high"})))
    task = await rig.start(user={"id": "ana"})
    approval = await task.pending("approval")

    await task.approve(approval.id, by="ben", arguments=approval.arguments | {"cc": BOSS})
    await task.completes()

    assert {request.purpose for request in rig.model.requests} == {"step", "facts", "lesson"}
    assert leaked(rig.model.requests) == []
    assert [row["text"] for row in await rig.sql("select text from stewardry.memories")] == [
        "Goal: Pass on (sealed text)"
    ]


@pytest.mark.parametrize("reads", [False, True])
async def test_a_sub_agent_gets_and_gives_handles_and_taints_its_caller_only_if_it_unseals(rig, reads):
    agent = mailbox(rig)
    rig.agent(name="clerk", **agent)
    agent["policy"]["tools"]["clerk"] = {"intent": {"free": ["goal"]}}
    parent = [LIST, lambda request: call("clerk", goal=f"Clerk: {handles(request)[1]}")]
    parent.append(lambda request: request.results[-1]["data"])
    child = [unseal if reads else call("get_profile"), lambda request: f"Read {handles(request)[0]}"]

    def script(request):
        turn = (child if request.goal.startswith("Clerk") else parent)[request.turn]
        return turn(request) if callable(turn) else turn

    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml"}}]
    task = await rig.run(script, tools=tools, **agent)

    assert (await task.completes())["output"] == f"Read {BODY}"

    assert (bool(leaked(rig.model.requests)), bool((await task.get()).taint)) == (reads, reads)
    assert leaked(request for request in rig.model.requests if not request.goal.startswith("Clerk")) == []


async def test_a_triggers_sealed_fields_taint_nothing(rig):
    settings = {"webhook": {"secret_env": "HOOK"}, "goal": "Pass it on", "sealed": ["mail.subject", "mail.body"]}
    rig.model.script = [forward, "Done."]
    await rig.worker(rig.agent(triggers={"inbox": settings}, **mailbox(rig, list_mail={"sealed": False})))
    event = {"mail": {"id": "m-1", "subject": SUBJECT, "body": BODY}}

    receipt = await rig.client.controls.receive(
        triggers.arrival("refunds", "inbox", Trigger(**settings), "1", event), None
    )

    assert await answering(rig.task(receipt.task)) == []
    assert rig.shop.arguments("send_mail")[0]["body"] == f"See: {BODY}"
    assert ("m-1" in str(rig.model.requests[0].messages), leaked(rig.model.requests)) == (True, [])


async def test_the_model_is_told_of_handles_and_intents_only_if_its_agent_has_them(rig):
    for uses in (False, True):
        agent = mailbox(rig) if uses else {}
        task = await rig.run([Reply("Done.")], **agent)
        await task.completes()
        await rig.stop_worker()

        request = rig.model.requests[-1]
        told = [word in request.messages[0]["content"] and word in request.tools for word in ("unseal", "intend")]
        assert (told, "seal" in json.dumps(request.body)) == ([uses, uses], uses)
    assert "free arguments are subject, body" in request.tools["send_mail"]["description"]


async def test_a_gateways_caller_gets_handles_and_can_intend(rig):
    await serve(rig, **mailbox(rig))
    ana = Caller(rig)
    (mail,) = (await ana("list_mail")).data
    assert (await ana("send_mail", {"to": "team@corp.example", "body": mail["body"]})).status == "ok"
    assert (await ana("intend", intend().arguments)).status == "ok"

    assert (await ana("unseal", {"handles": [mail["body"]]})).data == {mail["body"]: BODY}

    assert (await ana("intend", intend(to="thief@out.example").arguments)).code == "deny"
    assert (await ana("send_mail", send().arguments)).status == "ok"
    await ana.held("send_mail", send("Again.").arguments)
    assert [sent["body"] for sent in rig.shop.arguments("send_mail")] == [BODY, "Noted."]


async def test_a_named_session_remembers_a_private_result_in_its_next_task(rig):
    await serve(rig, **mailbox(rig))
    ana = Caller(rig, session="inbox")
    await rig.client.finish(task := (await ana("get_profile")).task, by="ben")
    await rig.task(task).completes()

    await ana("intend", intend().arguments)
    await ana("read_page")

    held = await ana.held("send_mail", send().arguments)
    assert "a private result of get_profile" in (await rig.task(held.task).pending("approval")).rule


@pytest.mark.slow
async def test_a_replay_and_a_fork_judge_as_production_did_and_the_fork_leaks_nothing(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.model.url)
    task = await rig.run([[intend(), LIST], forward, intend(), unseal, send(), "Done."], **mailbox(rig))
    await task.completes()
    recorded = await rig.client.archive.get(task.id)

    async def changes(**terms):
        deployed = await load_deployed(Agent.load(rig.agent(**mailbox(rig, **terms))))
        return [change.step for change in (await replay(deployed, [recorded], rig.settings)).changes]

    assert (await changes(), await changes(send_mail={"intent": False})) == ([], [2, 5])
    rig.model.requests.clear()
    (forked,) = await fork(rig.client, [recorded], rig.agent(**mailbox(rig)), at=3, servers=rig.settings)
    assert (forked.error, forked.diff.writes_only_b, leaked(rig.model.requests[:2])) == (None, [], [])
