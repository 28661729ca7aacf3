"""Ranks notes for a query, in the manner of BM25. There is no index to go stale."""

import heapq
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.memory.notes import Note

MAX_TERMS = 64

# Scripts without spaces between words: Thai, Lao, Myanmar, Khmer, kana, Han. Hangul joins endings.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\U00020000-\U000323af"
)
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"
_WORD = rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+)"
"""It is slow to compile, and most runs search nothing."""
_ACCENTS = re.compile("[\u0300-\u036f]")
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ies|e[sd]?|y)$|(?<=[a-z]{2}[^s])s$")
_LENGTH_WEIGHT = 0.4


def results(notes: Sequence[Note], query: str, limit: int) -> list[Json]:
    if not query.strip():
        raise InvalidError("usage", "The query is empty.", hint="To see all: synapse memory list")
    best = ranked(notes, query, limit)
    return [{**note.to_json(), "score": round(score, 4)} for score, note in best]


def ranked(notes: Sequence[Note], query: str, limit: int | None = None) -> list[tuple[float, Note]]:
    """The notes that share a word with `query`, best first. No character of it is special."""
    query = _folded(query.strip())
    texts = [_folded(f"{note.section} {note.text}") for note in notes]
    scores = [0.0] * len(texts)
    for term, is_word in list(dict(_terms(query, texts)).items())[:MAX_TERMS]:
        found = [at for at, text in enumerate(texts) if term in text]
        if is_word:
            starts = _starting_a_word(term).search
            found = [at for at in found if starts(texts[at])]
        rarity = math.log(1 + (len(texts) - len(found) + 0.5) / (len(found) + 0.5))
        for at in found:
            scores[at] += rarity
    # The very phrase counts double. Where no word matches, it finds signs and parts of words.
    otherwise = float(bool(query) and not any(scores))
    for at in [at for at, text in enumerate(texts) if query in text]:
        scores[at] = 2 * scores[at] or otherwise
    weight = _LENGTH_WEIGHT * len(texts) / max(1, sum(map(len, texts)))
    scores = [
        score / (1 - _LENGTH_WEIGHT + weight * len(text))
        for score, text in zip(scores, texts, strict=True)
    ]
    latest_first = range(len(texts))[::-1]
    best = heapq.nlargest(limit or len(texts), latest_first, key=scores.__getitem__)
    return [(scores[at], notes[at]) for at in best if scores[at]]


def _folded(text: str) -> str:
    """Without case, accents or the difference between wide and narrow forms."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold()


def _terms(query: str, texts: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each term, and whether it must start a word."""
    for run, word in list(dict.fromkeys(re.findall(_WORD, query)))[:MAX_TERMS]:
        if word:
            yield _ENDING.sub("", word), True
        elif len(run) <= 2 or any(run in text for text in texts):
            yield run, False
        else:  # It is several words, and without a dictionary their pairs must stand for them.
            yield from ((run[at : at + 2], False) for at in range(min(MAX_TERMS, len(run) - 1)))


def _starting_a_word(term: str) -> re.Pattern[str]:
    """One or two letters must be the whole word. The term comes first, which is much faster."""
    letter, word = rf"[^\W_{_UNSPACED}]", re.escape(term)
    return re.compile(rf"{word}(?<!{letter}{word})" + (f"(?!{letter})" if len(term) < 3 else ""))
