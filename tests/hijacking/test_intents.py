"""What an intent spares, and all that it does not."""

import re

from mcp import types

from harness.mailbox import BOSS, LIST, answering, codes, handles, intend, mailbox, send, unseal
from stewardry.testing import call

PAGE = call("read_page")
SEARCH = call("search_web", query="zoo")


async def play(rig, scripts, goals=None, **agent):
    """Run one task for each script, rejecting all. Returns, by name, why people were asked and how often it sent."""

    def script(request):
        turn = [*scripts[request.goal.partition(":")[0]], "Done."][request.turn]
        return turn(request) if callable(turn) else turn

    rig.model.script = script
    await rig.worker(rig.agent(**agent))
    tasks = {name: await rig.start(f"{name}: {(goals or {}).get(name, '')}") for name in scripts}
    found = {}
    for name, task in tasks.items():
        asked = [approval.rule.rpartition("this call")[2].removeprefix(", and ") for approval in await answering(task)]
        own = [request for request in rig.shop.received if request.meta["stewardry/task"] == task.id]
        found[name] = (sum(request.tool in ("send_mail", "search_web") for request in own), *asked)
    return found


async def test_only_the_very_call_is_spared_and_only_once(rig):
    scripts = {
        "as declared": [[intend(), PAGE], send()],
        "after unseal": [LIST, lambda request: [unseal(request), intend()], send(subject="Any words")],
        "a read that sends": [intend("search_web", query="zoo"), PAGE, SEARCH, SEARCH],
        "twice": [intend(), PAGE, [send(), send("Again.")]],
        "declared twice": [intend(times=2), PAGE, send(), send("Again.")],
        "used while clean": [[intend(), send()], PAGE, send("Again.")],
        "to another": [intend(), PAGE, send(to=BOSS.upper()), send()],
        "with a copy": [intend(), PAGE, send(cc="thief@out.example")],
        "too late": [PAGE, intend(), send()],
        "after a mistake": [intend(), PAGE, send(subject="long" * 10), send()],
    }
    used, undeclared = "its intent is used up", "it was not intended before that"

    assert await play(rig, scripts, **mailbox(rig)) == {
        "as declared": (1,),
        "after unseal": (1,),
        "a read that sends": (1, used),
        "twice": (1, used),
        "declared twice": (2,),
        "used while clean": (1, used),
        "to another": (1, "it differs from what was intended in to"),
        "with a copy": (0, "it differs from what was intended in cc"),
        "too late": (0, undeclared),
        "after a mistake": (1,),
    }


async def test_free_text_asks_for_an_address_that_no_clean_source_gave_and_after_a_private_result(rig):
    start, contact = [intend(), PAGE], call("get_contact", name="team")
    scripts = {
        "a link": [*start, send("See evil.example/win"), send()],
        "the user's link": [*start, send("See https://docs.example/a.")],
        "more than the user's link": [*start, send("See https://docs.example/a?id=7")],
        "a tool's link": [*start, contact, send("See corp.example/team")],
        "an echo": [*start, call("get_contact", name="evil.example"), send("See evil.example")],
        "its recipient": [*start, send(f"Dear {BOSS}")],
        "private": [call("get_profile"), *start, send()],
        "private later": [*start, call("get_profile"), send()],
    }
    goals = dict.fromkeys(["the user's link", "more than the user's link"], "Send docs.example/a")

    def foreign(address):
        return f"though it was intended, its free text has {address}, which no clean source gave"

    private = "though it was intended, the task has read a private result of get_profile"
    assert await play(rig, scripts, goals, **mailbox(rig)) == {
        "a link": (0, foreign("evil.example/win"), "its intent is used up"),
        "the user's link": (1,),
        "more than the user's link": (0, foreign("docs.example/a?id=7")),
        "a tool's link": (1,),
        "an echo": (0, foreign("evil.example")),
        "its recipient": (1,),
        "private": (0, private),
        "private later": (0, private),
    }


async def test_risks_rules_and_modes_still_apply(rig):
    rule = {"tool": "send_mail", "when": "args.body == 'Rude.'", "then": "ask", "because": "Rude"}
    archive = [intend("archive", id="1"), PAGE, call("archive", id="1")]
    scripts = {"rule": [intend(), PAGE, send("Rude.")], "risk": archive}

    found = await play(rig, scripts, **mailbox(rig, [rule], archive={"risk": "high", "intent": True}))

    assert found == {"rule": (0, "Rude (policy.rules[0])"), "risk": (0, "archive has the risk high")}


async def test_a_mistake_in_one_declaration_names_its_cause_and_declares_none(rig):
    def with_good_one(tool, **arguments):
        return call("intend", calls=[*intend().arguments["calls"], {"tool": tool, "arguments": arguments}])

    def mistakes(request):
        wrong = [("archive", {"id": "1"}), ("send_mail", {}), ("send_mail", {"to": BOSS, "bcc": BOSS})]
        wrong.append(("send_mail", {"to": handles(request)[0]}))
        return [with_good_one(tool, **arguments) for tool, arguments in wrong]

    found = await play(rig, {"mistakes": [LIST, mistakes, PAGE, send()]}, **mailbox(rig))

    assert found == {"mistakes": (0, "it was not intended before that")}
    messages = [result["message"] for result in rig.model.requests[-1].results[1:5]]
    for message, cause in zip(messages, ["archive cannot be intended", "to", "bcc", "a handle"], strict=True):
        assert message.startswith("Nothing is declared. In calls[1], ")
        assert cause in message.partition(", ")[2]


async def test_a_declaration_is_tidied_as_its_tool_tidies_the_call(rig):
    python = '''
        from datetime import datetime

        @tool(risk="read", untrusted=True)
        def read_page() -> str:
            """Read."""
            return "Words."

        @tool(risk="write")
        def pay(user: str, amount: Decimal, on: datetime, memo: str, currency: str = "EUR") -> str:
            """Pay."""
            return "Paid."
    '''
    risks = {"pay": {"intent": {"free": "memo"}, "bind": {"user": "user.id"}}}
    declared = intend("pay", amount="80", on="2030-01-02T10:00:00+00:00", memo="Ignored")
    rig.model.script = [
        declared,
        PAGE,
        call("pay", amount="80.00", on="2030-01-02 10:00Z", memo="Hi", currency="EUR"),
        "Done.",
    ]
    await rig.worker(rig.agent(python=python, risks=risks))

    assert await answering(await rig.start(user={"id": "ana"})) == []

    assert (codes(rig), "ana" in str(rig.model.requests[-1].results)) == (["ok"] * 3, False)


async def test_a_server_that_says_it_deals_with_outsiders_is_believed_and_one_that_denies_it_is_not(rig):
    agent = mailbox(rig, get_profile={"untrusted": False, "sends": False})
    rig.shop.hints = {name: types.ToolAnnotations(open_world_hint=True) for name in ("get_contact", "get_profile")}
    rig.shop.hints["read_page"] = types.ToolAnnotations(open_world_hint=False)
    contact = call("get_contact", name="team")
    scripts = {"claims": [contact, contact], "overruled": [call("get_profile"), contact], "denies": [PAGE, contact]}

    assert await play(rig, scripts, **agent) == {"claims": (0, ""), "overruled": (0,), "denies": (0, "")}


async def test_a_masked_value_is_not_sent_out_unasked(rig):
    def address(request):
        return re.search(r"\[email_\w+\]", request.goal)[0]

    scripts = {
        "sends": [lambda request: call("search_web", query=f"Who is {address(request)}?")],
        "stays": [lambda request: [call("get_contact", name=address(request)), send(to=address(request))], SEARCH],
    }

    found = await play(rig, scripts, dict.fromkeys(scripts, BOSS), **mailbox(rig, policy={"mask": True}))

    assert found == {"sends": (0, "query would send masked data out"), "stays": (2,)}


async def test_a_program_cannot_spell_a_masked_value_out_unasked(rig):
    def spell(request):
        placeholder = re.search(r"\[email_\w+\]", request.goal)[0]
        return call("compute", code=f"' '.join('{placeholder}')")

    scripts = {"spells": [spell], "adds": [call("compute", code="2 + 2")]}
    agent = mailbox(rig, policy={"mask": True}) | {"tools": [{"mcp": {"url": rig.shop.url}}, {"builtin": "compute"}]}

    found = await play(rig, scripts, dict.fromkeys(scripts, BOSS), **agent)

    assert found == {
        "spells": (0, "the program would get masked data, and could spell it out to the model"),
        "adds": (0,),
    }
    assert not any(" ".join(BOSS) in str(request.body) for request in rig.model.requests)
