"""Recognizes a reply that is no answer: a tool call written as text, or an announced step.

The syntaxes and the wording are in `non_answers.toml`.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from synapse.agent.habits.table import load_table
from synapse.core.frozen import Frozen
from synapse.core.messages import ToolSpec

_MAX_CALLS = 50
"""The most matches of one syntax that are looked at."""
_MAX_SENTENCE = 600
_MAX_TASK = 20_000
_FENCE = r"(?m)^ {0,3}(`{3,}|~{3,})([^`\n]*)$"
_LIST_ITEM = r"\s*(?:[-*•]|\d+[.)]) +"
_SENTENCE_END = r"(?<=[.!?…])\s+|(?<=[。！？])|\n"  # noqa: RUF001
_OPENING_TAGS = r"(?:<[^<>/\n]+>\s*){1,4}\Z"
_SHELLS = ("sh", "bash", "shell", "console")


class NonAnswer(Frozen):
    """Why a reply does not seem to be an answer."""

    kind: Literal["call_as_text", "announced_step"]
    is_certain: bool = True
    """If not, the reply could also be an answer, and only the model can tell."""


_DOUBTFUL_CALL = NonAnswer("call_as_text", is_certain=False)


class _Call(Frozen):
    """Text that has the syntax of a call."""

    start: int
    is_certain: bool
    """Whether it calls one of the tools, in a syntax for calls, and the task asked for no such."""


class _Block(Frozen):
    """A fenced code block, by its positions in the reply."""

    start: int
    content_start: int
    end: int
    language: str


def find_non_answer(
    reply: str, tools: Sequence[ToolSpec], task: str = "", *, is_planner: bool = False
) -> NonAnswer | None:
    """Return why `reply` is no answer to `task`, or None if it is one."""
    text = reply.replace("\r\n", "\n").replace("\u2019", "'").strip("\n\ufeff").rstrip()
    blocks = _code_blocks(text)
    task = task[:_MAX_TASK]
    found = [_judge_call(text, call, blocks) for call in _calls(text, tools, task)]
    found.append(_judge_ending(text, blocks, task, is_planner))
    return max(filter(None, found), key=lambda each: each.is_certain, default=None)


def _calls(text: str, tools: Sequence[ToolSpec], task: str) -> Iterator[_Call]:
    """Yield everything in `text` that has the syntax of a call."""
    required = {name for tool in tools for name in tool.parameters.get("required", ())}
    for syntax in _table()["calls"].values():
        if syntax["marker"] not in text:
            continue
        for match in islice(re.finditer(syntax["pattern"], text, re.VERBOSE), _MAX_CALLS):
            groups = match.groupdict()
            name = groups.get("tool") or syntax.get("tool") or _called_name(text, match.start())
            has_argument = _is_required(groups.get("argument") or "", required)
            if syntax.get("is_code"):
                if has_argument and _is_tool(name, tools):
                    yield _Call(match.start(), is_certain=False)
            elif _is_tool(name, tools):
                is_asked_for = _search(syntax.get("asked_by", "asks_for_call"), task)
                yield _Call(match.start(), is_certain=not is_asked_for)
            elif has_argument or "tool" not in groups:
                yield _Call(match.start(), is_certain=False)


def _called_name(text: str, start: int) -> str:
    """Return the first word of a call that is no part of its syntax."""
    words = re.findall(r"[A-Za-z][\w-]*", text[start : start + _MAX_SENTENCE])
    return next((word for word in words if not _search("syntax_word", word)), "")


def _is_required(argument: str, required: set[str]) -> bool:
    """Say whether an argument is one of `required`, or another agent's name for one."""
    return any(each.own_argument(argument) in required for each in load_table().tools.values())


def _is_tool(name: str, tools: Sequence[ToolSpec]) -> bool:
    """Say whether this is the name of a tool, or another agent's name for one."""
    habits = load_table()
    names = [tool.name for tool in tools]
    return bool(habits.tool_named(name, names) or habits.variant_for(name, {}))


def _judge_call(text: str, call: _Call, blocks: Sequence[_Block]) -> NonAnswer | None:
    """Tell a call that the model meant to make from one that it quotes."""
    start = call.start
    meant = NonAnswer("call_as_text", call.is_certain)
    for block in blocks:
        if block.start <= start < block.end:
            is_first = not text[block.content_start : start].strip()
            return _judge_fenced_call(text, block, meant) if is_first else None
    # A call starts at its outermost tag, and one syntax can wrap another.
    before = re.sub(_OPENING_TAGS, "", text[max(0, start - _MAX_SENTENCE) : start])
    line = before.rpartition("\n")[2]
    if line.count("`") % 2 or line.startswith(("    ", "\t", ">")):
        return None
    lead_in = _last_sentence(before)
    is_announced = _announces(lead_in) or _search("calling", lead_in)
    is_quoted = _search("quotation", lead_in) and not is_announced
    if not line.strip() or line.rstrip().endswith(tuple(".:!…。")):
        return None if is_quoted and lead_in.endswith(":") else meant
    if is_quoted or not text.endswith(tuple(">}]")):  # The sentence goes on after the call.
        return None
    return meant if is_announced else _DOUBTFUL_CALL


def _judge_fenced_call(text: str, block: _Block, meant: NonAnswer) -> NonAnswer | None:
    lead_in = _last_sentence(text[: block.start])
    after = text[block.end :].strip()[:_MAX_SENTENCE]
    if _announces(lead_in):
        return meant
    if _search("quotation", lead_in or after):
        return None
    if not lead_in or block.language.startswith("tool_"):
        return meant
    return None if after else _DOUBTFUL_CALL


def _judge_ending(
    text: str, blocks: Sequence[_Block], task: str, is_planner: bool
) -> NonAnswer | None:
    """Find a step that the reply ends on, and weigh it against what the task asks for."""
    code = blocks[-1] if blocks and blocks[-1].end == len(text) else None
    prose = text[: code.start] if code else text
    step = _closing_step(prose, has_code=code is not None)
    if step is None:
        return None
    follows_question = "?" in prose[-_MAX_SENTENCE:].rpartition("\n")[2]
    may_be_wanted = follows_question or step in task or _search("asks_for_words", task)
    is_certain = _is_tool_work(step) and not may_be_wanted
    if code and code.language not in _SHELLS and not re.search(r"\w\.[a-z]", step):
        is_certain = False  # It names no file, so the code may be what was asked for.
    if is_planner or _search("asks_for_plan", task):
        intention = _intention(step)
        is_immediate = intention is None or bool(intention["now"])
        has_steps = _count_steps(prose) > 1
        if has_steps and not is_immediate:
            return None
        if has_steps or not is_immediate:
            is_certain = False
    return NonAnswer("announced_step", is_certain)


def _is_tool_work(step: str) -> bool:
    """Say whether a step is plainly one that the agent would take with its tools."""
    intention = _intention(step)
    if intention is None:
        return _search("work_object", step)
    if intention["verb"].lower() not in _words("tool_verbs") or _search("suggestion", step):
        return False
    if intention["need"] and intention.start("need") > 0:  # "Looks good, but I need to see it."
        return False
    without_verb = step[: intention.start("verb")] + step[intention.end("verb") :]
    return _search("at_once", intention[0]) or _search("work_object", without_verb)


def _closing_step(prose: str, *, has_code: bool) -> str | None:
    """Return the sentence that announces a step, if `prose` ends with it or with its list."""
    lines = [line for line in prose.split("\n") if line.strip()]
    sentences = _sentences(lines[-1]) if lines else []
    if len(sentences) > 1 and _search("afterthought", sentences[-1]):
        sentences.pop()
    if not sentences or lines[-1].startswith(("    ", "\t", ">")):
        return None
    last = sentences[-1]
    if _announces(last) or (not has_code and _search("other_step", last)):
        return last
    if not re.match(_LIST_ITEM, lines[-1]):
        return None
    while lines and re.match(_LIST_ITEM, lines[-1]):
        first_item = re.sub(_LIST_ITEM, "", lines.pop(), count=1)
    lead_in = _last_sentence(lines[-1]) if lines else ""
    # A list of findings can follow "Let me go through them:". A list of steps starts with a verb.
    is_list_of_steps = _is_work(first_item.strip("*").partition(" ")[0].lower())
    if is_list_of_steps and (_announces(lead_in) or lead_in.lower().endswith(("i'll:", "i will:"))):
        return lead_in
    return None


def _count_steps(prose: str) -> int:
    items = sum(bool(re.match(_LIST_ITEM, line)) for line in prose.split("\n"))
    return items or sum(_announces(sentence) for sentence in _sentences(prose))


def _announces(sentence: str) -> bool:
    return _intention(sentence) is not None and not _search("not_a_step", sentence)


def _intention(sentence: str) -> re.Match[str] | None:
    """Match the words with which the writer says that it is going to do some work."""
    for match in _pattern("intention").finditer(sentence):
        verb = match["verb"].lower()
        if _is_work(verb) or (match["now"] and verb not in _words("speech_verbs")):
            return match
    return None


def _is_work(verb: str) -> bool:
    return verb in _words("tool_verbs") or verb in _words("work_verbs")


def _sentences(text: str) -> list[str]:
    """Split text into sentences, without list marks, emphasis and quoted words."""
    sentences = []
    for line in text.split("\n"):
        unquoted = re.sub(r'"[^"]*"|“[^“”]*”', '""', line)
        unquoted = re.sub("`[^`]*`", lambda code: code[0].replace(" ", ""), unquoted)
        for part in re.split(_SENTENCE_END, re.sub(f"^{_LIST_ITEM}", "", unquoted)):
            sentences.append(part.strip(" \t*_")[:_MAX_SENTENCE])
    return [sentence for sentence in sentences if sentence]


def _last_sentence(text: str) -> str:
    sentences = _sentences(text.rstrip()[-_MAX_SENTENCE:])
    return sentences[-1] if sentences else ""


def _code_blocks(text: str) -> list[_Block]:
    """Find the fenced code blocks. One that is never closed runs to the end."""
    blocks = []
    fences = re.finditer(_FENCE, text)
    for opening in fences:
        closings = (each for each in fences if each[0].strip().startswith(opening[1]))
        end = next((each.end() for each in closings if not each[2].strip()), len(text))
        blocks.append(_Block(opening.start(), opening.end(), end, opening[2].strip().lower()))
    return blocks


def _search(wording: str, text: str) -> bool:
    return _pattern(wording).search(text) is not None


@cache
def _pattern(wording: str) -> re.Pattern[str]:
    return re.compile(_table()["wording"][wording], re.VERBOSE | re.IGNORECASE | re.MULTILINE)


@cache
def _words(wording: str) -> frozenset[str]:
    return frozenset(_table()["wording"][wording].split())


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
