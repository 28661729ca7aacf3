"""Separates a model's thinking from its answer, where a server sends both as text. No I/O."""

import re

from synapse.core.frozen import Frozen


class _Tags(Frozen):
    """The marks that a family of models puts around its thinking."""

    opening: str
    closing: str
    in_template: bool = False
    """Whether some chat templates write the opening tag, so that a reply has only the other."""
    before_answer: str = ""
    """A mark that may come between the closing tag and the answer."""


_TAGS = (
    _Tags("<think>", "</think>", in_template=True),  # DeepSeek, Qwen, GLM, MiniMax, Kimi K2.
    _Tags("<thinking>", "</thinking>", in_template=True),  # Claude, Nova.
    _Tags("<thought>", "</thought>", in_template=True),  # EXAONE, Gemini behind a gateway.
    _Tags("<seed:think>", "</seed:think>", in_template=True),  # Seed-OSS.
    _Tags("[THINK]", "[/THINK]"),  # Magistral.
    _Tags("◁think▷", "◁/think▷"),  # Kimi-VL.
    _Tags("<|channel>thought", "<channel|>"),  # Gemma 4.
    _Tags(  # gpt-oss.
        "<|channel|>analysis<|message|>",
        "<|end|>",
        before_answer="<|start|>assistant<|channel|>final<|message|>",
    ),
)
_LONGEST_TAG = max(len(tags.opening + tags.closing) for tags in _TAGS)
_MAX_BLOCKS = 20
_SENTENCE_GOES_ON = r" [a-z]|[,;]|\.(?!\.)"
_ANSWER_STARTS = r"[\w{\[<#*-]|`+\w|\Z"
_LEADING_SPACE = r"\A(?:\s*\n| )"
"""Blank lines or one space. The indentation of an answer's first line is part of the answer."""


class Content(Frozen):
    """The text of a reply, in its two parts."""

    answer: str
    thought: str = ""
    is_unfinished: bool = False
    """Whether the text ends inside the thinking."""
    starts_in_thinking: bool = False
    """Whether the opening tag was in the chat template."""


def split(text: str, *, is_cut_off: bool = False, starts_in_thinking: bool = False) -> Content:
    """Take the thinking off the start of a reply. A tag that the answer only quotes stays.

    `starts_in_thinking` says that the model's earlier replies had no opening tag.
    """
    if _opening_tags(text):
        return _split_blocks(text, is_cut_off)
    for tags in _TAGS:
        thought, closing, rest = text.partition(tags.closing)
        if not (closing and tags.in_template):
            continue
        if _is_template_form(thought, rest) and not _is_quoted(thought, tags):
            return Content(_answer_in(rest, tags), thought.strip(), starts_in_thinking=True)
    if is_cut_off and starts_in_thinking:
        return Content("", text.strip(), is_unfinished=True, starts_in_thinking=True)
    return Content(text)


def _split_blocks(text: str, is_cut_off: bool) -> Content:
    """Take off each block of thinking that the text starts with."""
    thoughts: list[str] = []
    is_unfinished = False
    while (tags := _opening_tags(text)) and len(thoughts) < _MAX_BLOCKS:
        thought, closing, rest = text.lstrip().removeprefix(tags.opening).partition(tags.closing)
        if _is_about_tags(thought, rest) and (closing or not is_cut_off):
            break
        thoughts.append(thought.strip())
        text = _answer_in(rest, tags)
        is_unfinished = not closing
    return Content(text, "\n".join(thoughts), is_unfinished)


def _opening_tags(text: str) -> _Tags | None:
    start = text.lstrip()
    return next((tags for tags in _TAGS if start.startswith(tags.opening)), None)


def _answer_in(rest: str, tags: _Tags) -> str:
    return re.sub(_LEADING_SPACE, "", rest.removeprefix(tags.before_answer))


def _is_about_tags(inside: str, rest: str) -> bool:
    """Say whether the tags are words of a sentence, as in `<think> and </think> mark it`."""
    if inside in ("...", "…"):
        return bool(re.match(_SENTENCE_GOES_ON, rest))
    if not re.match(_SENTENCE_GOES_ON, inside):
        return False
    return not rest or bool(re.match(_SENTENCE_GOES_ON, rest))


def _is_template_form(before: str, rest: str) -> bool:
    """Say whether a closing tag is spaced exactly as a chat template spaces it."""
    # Qwen, DeepSeek R1 and MiniMax put it on a line of its own, before a blank line.
    starts_line = not before or before.endswith("\n")
    if starts_line and (not rest.strip() or rest.startswith(("\n\n", "\r\n\r\n"))):
        return True
    # DeepSeek V3.1, GLM and Kimi put no space on either side.
    follows_sentence = not before or before.endswith((".", "!", "?", "。"))
    return follows_sentence and bool(re.match(_ANSWER_STARTS, rest))


def _is_quoted(before: str, tags: _Tags) -> bool:
    """Say whether a closing tag that comes after this text is in code, in JSON or in a quote."""
    line = before.rpartition("\n")[2]
    is_in_code = before.count("```") % 2 or line.count("`") % 2 or line.startswith(("    ", ">"))
    is_in_string = line.count('"') % 2 or (line and before.lstrip().startswith(("{", "[", '"')))
    is_introduced = before.rstrip().endswith(":")
    return bool(tags.opening in before or is_in_code or is_in_string or is_introduced)


class StreamFilter:
    """Leaves the thinking out of a reply's text as it streams in, for display."""

    def __init__(self, *, starts_in_thinking: bool = False) -> None:
        self._held = ""
        """Text that may be the start of a tag."""
        self._is_answering = False
        self._awaited: list[_Tags] = []
        """The tags, any of which would end the thinking that is under way."""
        if starts_in_thinking:
            self._awaited = [tags for tags in _TAGS if tags.in_template]

    def feed(self, piece: str) -> str:
        """Take the next piece of text, and return what can be shown."""
        if self._is_answering:
            return piece
        self._held += piece
        if not self._awaited and (tags := _opening_tags(self._held)):
            self._awaited = [tags]
        if self._awaited and not self._skip_thinking():
            return ""
        self._held = self._held.lstrip()
        if any(tags.opening.startswith(self._held) for tags in _TAGS):
            return ""
        self._is_answering = True
        return self._held

    def _skip_thinking(self) -> bool:
        """Drop the thinking that is held, and return whether it has ended."""
        for tags in self._awaited:
            _, closing, rest = self._held.partition(tags.closing)
            if closing:
                self._held = rest
                self._awaited = []
                return True
        self._held = self._held[-_LONGEST_TAG:]
        return False
