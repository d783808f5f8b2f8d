import json
from datetime import timedelta

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from harness.commands import ROOT
from stewardry import AgentFileError
from stewardry.agent import Agent, load_agents
from stewardry.config.agent import json_schema

LEAST = "name: refunds\ninstructions: 处理售后。\nmodel: gpt-5-mini\n"


@pytest.fixture
def load(tmp_path):
    def written(content, **environ):
        path = tmp_path / "refunds.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Agent.load(path, environ).settings

    return written


def test_three_keys_are_enough_and_the_rest_have_the_stated_defaults(load):
    agent = load(LEAST)

    assert (agent.model.name, agent.instructions, agent.conversation, agent.mode) == (
        "gpt-5-mini",
        "处理售后。",
        False,
        "auto",
    )
    assert agent.limits.model_dump(mode="json", exclude_none=True) == {
        "steps": 20,
        "active_time": "30m",
        "repeats": 3,
        "errors": 5,
        "depth": 3,
        "daily_cost": 70,
    }
    assert agent.policy.approval.expires == timedelta(days=3)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "---\n" + text + "tools:\nlimits:\n",
        lambda text: text.rstrip(),
    ],
    ids=["BOM", "CRLF", "empty keys", "no last newline"],
)
def test_a_file_as_editors_save_it_is_the_same_agent(load, saved):
    text = "name: refunds\nmodel: m\ninstructions: |-\n  处理售后。\n  Be kind.\n"

    assert load(saved(text)) == load(text)


def test_instructions_can_be_in_a_file_beside_it(load, tmp_path):
    (tmp_path / "policy.md").write_bytes("\ufeffPay ${price}.\r\n退款。".encode())

    assert load("name: a\nmodel: m\ninstructions_file: policy.md").instructions == "Pay ${price}.\n退款。"


def test_variables_are_filled_in_but_not_in_prose_and_not_where_a_secret_would_be_stored(load):
    text = """
        name: a
        instructions: Say ${WORD}
        model: {name: "${MODEL:-small}", base_url: "${URL}"}
        limits: {steps: "${STEPS}"}
        tools: [{mcp: {url: "${URL}", headers: {Authorization: "Bearer ${TOKEN}"}}}]
    """

    agent = load(text, URL="http://user:hunter2@host", STEPS="7", TOKEN="hunter2")

    assert (agent.instructions, agent.model.name, agent.limits.steps) == ("Say ${WORD}", "small", 7)
    assert "hunter2" not in agent.model_dump_json()


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n" for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LEAST + "limts: {}", "limts is not a known key; did you mean limits?"),
        (LEAST + "limits: {stpes: 3}", "limits.stpes is not a known key; did you mean steps?"),
        (LEAST + "limits: {zzz: 3}", "the keys here are steps, active_time, outage"),
        (LEAST + "limits: {steps: many}", "limits.steps should be a valid integer"),
        (LEAST + "limits: {steps: true}", "limits.steps should be a number, not true"),
        (LEAST + "limits: {steps: 0}", "limits.steps should be greater than 0, not 0"),
        (LEAST + "limits: {active_time: 30}", "limits.active_time should be a duration with a unit, such as 500ms"),
        (
            LEAST + "policy: {tools: {refund: hihg}}",
            "policy.tools.refund.risk should be 'read', 'write' or 'high', not 'hihg'",
        ),
        (LEAST + "policy: {tools: {refund: {recovery: retry}}}", "refund.recovery should be key, ask or {check: TOOL}"),
        (
            LEAST + "policy: {tools: {refund: {recovery: {chek: x}}}}",
            "recovery.chek is not a known key; did you mean check?",
        ),
        (LEAST + "policy: {tools: {refund: }}", "policy.tools.refund is empty"),
        (LEAST + "tools: [shop.py]", "tools[0] should be a mapping of keys to values, not 'shop.py'"),
        (LEAST + "tools: [{mcp: {}}]", "tools[0].mcp needs either url or command"),
        (LEAST + "tools: [{mcp: {url: '${SHOP}'}}]", "tools[0].mcp.url uses ${SHOP}, which is not set; export SHOP"),
        (LEAST + "name: again", 'line 4 is not valid YAML: while constructing a mapping, found duplicate key "name"'),
        (LEAST + "limits:\n\tsteps: 3", "line 5 is not valid YAML"),
        (LEAST + "x: !!python/object/apply:os.getcwd []", "line 4 is not valid YAML"),
        ("{name: a, instructions: b, model: {name: m, api_key_env: '${KEY}'}}", "should be the bare name"),
        ("{name: a, instructions: b, model: {name: m, parameters: {max_tokens: 5}}}", "set model.max_output_tokens"),
        (LEAST + "conversation: true\noutput: {type: object}", "a conversation has no final answer"),
        (LEAST + "tools: [{python: a.py, builtin: compute}]", "tools[0] needs exactly one of"),
        (LEAST + "output: {team: string}", "output should be a JSON Schema"),
        (LEAST + "policy: {tools: {a: {pick: ['items[].a']}}}", "should be field names joined by dots"),
        ("name: a\ninstructions: b", "model is required"),
        ("name: a\nmodel: m", "needs either instructions or instructions_file"),
        ("name: a\nmodel: m\ninstructions_file: gone.md", "gone.md: cannot be read: No such file"),
        ("", "should be a mapping with name, instructions and model"),
        (LEAST.encode("gbk"), "is not UTF-8"),
        pytest.param("#" * 1_000_001, "larger than the limit", id="huge"),
        pytest.param(BOMB, "more than 100,000 values", id="aliases"),
    ],
)
def test_a_mistake_gets_the_file_the_key_and_a_remedy(load, tmp_path, content, message):
    with pytest.raises(AgentFileError) as error:
        load(content)

    assert str(error.value).startswith(f"{tmp_path / 'refunds.yaml'}: ")
    assert message in str(error.value)


def test_a_folder_stands_for_its_yaml_files_and_two_may_not_share_a_name(tmp_path):
    (tmp_path / "a.yaml").write_text(LEAST)
    (tmp_path / "._a.yaml").write_bytes(b"\x00\x05")
    (tmp_path / "b.yml").write_text(LEAST.replace("refunds", "other"))
    assert [file.settings.name for file in load_agents([tmp_path, tmp_path / "a.yaml"])] == ["refunds", "other"]

    (tmp_path / "c.yaml").write_text(LEAST)
    with pytest.raises(AgentFileError, match=r"c\.yaml: name refunds is also the name in .*a\.yaml"):
        load_agents([tmp_path])


def test_the_json_schema_takes_the_examples_and_refuses_a_typo():
    validator = jsonschema_rs.validator_for(json_schema())
    documents = [YAML(typ="safe").load(path) for path in ROOT.glob("examples/*/agent.yaml")]

    assert [list(validator.iter_errors(document)) for document in documents] == [[]] * max(len(documents), 1)
    assert not validator.is_valid(documents[0] | {"limits": {"stpes": 3}})
    assert not validator.is_valid(documents[0] | {"policy": {"tools": {"refund": "hihg"}}})


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "docs/agent.schema.json").read_text())

    assert published == json_schema(), "run: stewardry schema > docs/agent.schema.json"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (
            "tool: pay\n      when: ! args.ok\n      then: deny",
            "line 7 has a value that starts with !; put it in quotes",
        ),
        ("{tool: pay, over: 2,000, then: deny}", "quote a value that has a comma"),
        ("{tool: pay, then: ask, approval: {roles: }}", r"approval\.roles is empty"),
    ],
)
def test_yaml_that_would_quietly_change_a_guard_is_refused(load, rule, message):
    with pytest.raises(AgentFileError, match=message):
        load(f"name: a\nmodel: m\ninstructions: x\npolicy:\n  rules:\n    - {rule}\n")
