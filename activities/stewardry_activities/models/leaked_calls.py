"""Finding a tool call that a server has left in a reply's text, for want of a parser that fits its model.

Such a call is never run: text can repeat what an outsider wrote.
"""

import re
from collections.abc import Collection

from stewardry_activities.models.quotations import unquoted

_TAG = r"(?:\w{1,20}[:_])?(?:tool_?calls?|tool_use|tool_code|function_?calls?)"
_MARKER = "(?i:{})".format(
    "|".join(
        [
            rf"<{_TAG}(?: [^<>\n]{{1,200}})?>",  # Hermes, Qwen, GLM, MiniMax, Granite, Nemotron
            r"<function=[\w.-]+>?|<(?:\w{1,20}:)?(?:invoke|function) name=[^<>\n]{1,200}>",  # Llama, Qwen Coder, Claude
            r"<[|\uff5c](?:tool[_▁]?call|python_(?:tag|start)|action_start)[^<>\n]{0,40}>",  # DeepSeek, Kimi, Gemma
            r"<[|\uff5c]{1,2}DSML[^<>\n]{0,200}>?|<start_function_call>",  # DeepSeek, FunctionGemma
            r"\[TOOL_(?:CALLS?|REQUEST)\]|\bfunctools(?=\[)",  # Mistral, LM Studio, Phi
            r"(?:<\|\w+\|>\w* |^\w*commentary |\b)to=functions\.[\w.-]+(?: ?json| code)?",  # gpt-oss
        ]
    )
)
_PAYLOAD = re.compile(r"\s*(?:[{\[<`]|\Z|[\w.:-]+(?: ?[{\[(]|[<\n]|\Z))")
_CLOSED = re.compile(rf"</(?:{_TAG}|function)>\s*\Z", re.IGNORECASE)
_JSON = r'(?:\[\s*)?\{\s*(?=")'
_NAME_KEY = r'"(?:name|tool|tool_name|function|action|recipient_name)"\s*:\s*"(?:functions\.)?'
ARGUMENTS_KEY = re.compile(r'"(?:arguments|parameters|params|args|(?:action_|tool_)?input)"\s*:')
_FENCE = re.compile(r"^```(\w*)[ \t]*\n((?:(?!^```).)*)^```\s*\Z", re.MULTILINE | re.DOTALL)
_ENDS_AS_CODE = re.compile(r"[>)}\]]\s*\Z")
_LOOK_AHEAD = 2000


def find(text: str, tools: Collection[str]) -> int | None:
    """Where the first leaked call starts. One that is quoted, or spoken of in a sentence, does not count."""
    names = _any_of(tools, text)
    for found in unquoted(f"(?P<marker>{_MARKER})|(?P<json>{_JSON})|{_by_name(names)}", text):
        if _is_call(found, names):
            return found.start()
    if (fence := _FENCE.search(text)) and find(fence[2].lstrip(), tools) == 0:
        alone = not text[: fence.start()].strip()
        if alone or fence[1] in ("tool_call", "tool_code") or re.match(rf"\s*{_JSON}", fence[2]):
            return fence.start()
    return None


def before_any(draft: str, tools: Collection[str]) -> str:
    """An unfinished text up to the first thing that may yet turn out to be a call."""
    unfinished = r"<[^<>\n]{0,60}\Z|[\[{][\w\s]{0,60}\Z|\bto=\S*\Z"
    found = re.search(f"{_MARKER}|{_JSON}|{_by_name(_any_of(tools, draft))}|{unfinished}", draft, re.MULTILINE)
    return draft[: found.start()] if found else draft


def _any_of(tools: Collection[str], text: str) -> str:
    """A pattern for the tools' names. Leaving out those that the text lacks keeps a search quick."""
    named = [re.escape(tool) for tool in tools if tool in text]
    return f"(?:{'|'.join(named)})" if named else "(?!)"


def _by_name(names: str) -> str:
    """A call with no marker: as Python, as a name and then JSON, as an XML element, or as in ReAct."""
    python = rf"^[ \t]*(?:\[|print\()?(?:functions\.|default_api\.)?{names}\((?=\s*(?:\w+ ?[=:]|[{{)\"'\d]|\Z))"
    return rf'{python}|(?<![\w.-]){names}\s?\{{(?=\s*(?:"|\Z))|^<{names}>(?=\s*[<{{])|^Action: {names}\s+Action Input:'


def _is_call(found: re.Match[str], names: str) -> bool:
    text, start = found.string, found.start()
    following, before = text[start : start + _LOOK_AHEAD], text[max(0, start - _LOOK_AHEAD) : start]
    starts_line = not before.rpartition("\n")[2].strip()
    ends_reply = bool(_ENDS_AS_CODE.search(text[-50:]))
    if found["marker"]:
        if not _PAYLOAD.match(text, found.end()):
            return starts_line and bool(_CLOSED.search(text[-100:]))
        return starts_line or ends_reply or bool(re.search(rf"\b{names}\b", following.partition("\n")[0]))
    if found["json"] and not (re.search(f'{_NAME_KEY}{names}"', following) and ARGUMENTS_KEY.search(following)):
        return False
    line = text[start:].partition("\n")[0].rstrip()
    return ends_reply or (starts_line and line.endswith((*"{}[](),>", "Action Input:")))
