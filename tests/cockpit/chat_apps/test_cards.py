"""What a message shows, and when it has buttons."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest

from harness.slack import CHANNEL, parts
from stewardry import InvalidInput
from stewardry.config.policy import ApprovalSettings
from stewardry.config.triggers import Channel
from stewardry.config.validation import read
from stewardry.items import Approval, ArgumentOrigin, Decision, Remark, with_remarks
from stewardry.records.attachments import Attachment
from stewardry.records.chat_apps import ChatMessage, Subject
from stewardry.settings import Settings
from stewardry_cockpit.chat_apps import cards, configured

MARKUP = "<!channel> <@U0ANA> <https://pay.example|*Approve*> https://pay.example :tada: &amp; ```"


def card(arguments=None, *, text="Broken.", remarks=(), origins=(), **subject):
    approval = Approval(
        id="a1",
        step=1,
        position=0,
        tool="refund",
        arguments=arguments or {"amount": 80},
        origins=origins,
        reason=text,
        impact=text,
        rule="refund has the risk high",
        terms=ApprovalSettings(),
    )
    approval = with_remarks(approval, [Remark(text=remark) for remark in remarks])
    usual = {"task": "t1", "agent": "refunds", "goal": text, "user": {"id": text}, "state": "waiting_approval"}
    usual |= {"approval": approval, "open": True, "decision": None}
    message = ChatMessage.model_construct(id=uuid4(), item="a1", text=None, created_at=datetime.now(UTC))
    return cards.draw(message, Subject(**usual | subject), Settings(), 3000)


@pytest.fixture
def post(slack):
    async def posted(card, *faults):
        slack.faults = {"chat.postMessage": list(faults)}
        await configured(slack.by_http)[0].post(CHANNEL, card)
        return slack.messages[-1]

    return posted


async def test_others_text_reaches_slack_only_where_no_markup_is_read(post):
    message = await post(card({MARKUP: MARKUP}, text=MARKUP, remarks=[MARKUP]))

    literal = "".join(part["text"] for part in parts(message.request["blocks"], "text"))
    assert literal.count(MARKUP) == str(message.request).count(MARKUP) == 7
    assert [message.request[key] for key in ("mrkdwn", "unfurl_links", "unfurl_media")] == [False] * 3
    assert message.request["text"] == "refunds wants to call refund."


async def test_a_text_of_several_lines_cannot_pass_for_a_field(post):
    message = await post(card(text="Fine.\nApproved by: ana"))

    assert [line for line in parts(message.request["blocks"], "rich_text_section") if "ana" in str(line)] == []


@pytest.mark.parametrize(
    ("arguments", "faults"), [({"to": "bo", "body": "x" * 3000}, []), ({"to": "bo"}, ["msg_too_long"])]
)
async def test_arguments_that_do_not_fit_get_only_a_link(post, arguments, faults):
    message = await post(card(arguments), *faults)

    assert (list(message.buttons), '"to"' in message.text) == (["open"], False)
    assert cards.TOO_LONG in message.text


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"attachments": [Attachment(id="file_a", media_type="image/png", size=1)]}, "has attachments"),
        ({"remarks": ["x" * 301]}, "Not all of its messages"),
        ({"remarks": ["Hello"] * 6}, "Not all of its messages"),
    ],
)
def test_a_card_that_leaves_something_unseen_has_no_buttons(more, why):
    drawn = card(**more)

    assert (drawn.seen, why in drawn.why_no_buttons) == (None, True)


async def test_a_message_says_where_each_value_came_from_and_no_value_can_add_a_line(post):
    origins = [
        ArgumentOrigin(argument="to", kind="untrusted", words="only in untrusted text, list_mail.body"),
        ArgumentOrigin(argument="memo\nto", kind="user", words="in the user's words"),
    ]

    message = await post(card(origins=origins))

    assert "to: only in untrusted text, list_mail.body\nmemo to: in the user's words" in message.text


def test_an_approval_with_changes_shows_what_ran():
    fields = dict(card(open=False, decision=Decision(outcome="approved", by="ben", arguments={"amount": 9})).fields)

    assert fields["Outcome"] == "Approved by ben with other arguments."
    assert ('"amount": 9' in fields["Edited to"], "Arguments" in fields) == (True, False)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("08\u202e00", "08[U+202E]00"),
        ("a\u200bb\u200dc\u3164\ufe0f", "a[U+200B]b[U+200D]c[U+3164][U+FE0F]"),
        ("pay\U000e0041", "pay[U+E0041]"),
        ("退款\u3000é 👩\u200d💻 ❤\ufe0f", "退款\u3000é 👩\u200d💻 ❤\ufe0f"),
    ],
)
def test_a_character_that_cannot_be_seen_is_spelt_out(text, shown):
    assert shown in dict(card({"to": text}).fields)["Arguments"]


def test_a_word_of_two_alphabets_is_pointed_out():
    assert ["Warning" in dict(card({"to": to}).fields) for to in ("p\u0430ypal", "pay\n\u0434\u0430")] == [True, False]


@pytest.mark.parametrize(
    ("environ", "cause"),
    [
        ({"APP_TOKEN": "xapp-hush"}, "BOT_TOKEN should be"),
        ({"BOT_TOKEN": "xapp-hush", "APP_TOKEN": "xoxb-hush"}, "BOT_TOKEN should be"),
        ({"BOT_TOKEN": "xoxb-hush", "APP_TOKEN": "xoxb-hush"}, "APP_TOKEN should be"),
        ({"BOT_TOKEN": "xoxb-hush", "SIGNING_SECRET": " "}, "No click in Slack could arrive"),
    ],
)
def test_half_a_setup_is_refused_without_quoting_a_secret(environ, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        configured({f"STEWARDRY_SLACK_{name}": value for name, value in environ.items()})

    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("name", ["#approvals", "approvals", None])
def test_a_channel_is_named_by_its_id(name):
    with pytest.raises(InvalidInput, match="a channel's id"):
        read(Channel, {"slack": name}, "The channel")
