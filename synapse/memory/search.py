"""Searching notes, ranked in the manner of BM25. There is no index, so none can go stale."""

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
"""A run of an unspaced script, or a word. Compiled on use: that is slow, and few runs search."""
_ACCENTS = re.compile("[\u0300-\u036f]")
_ENGLISH_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ies|e[sd]?|y)$|(?<=[a-z]{2}[^s])s$")
_LENGTH_WEIGHT = 0.4
"""How much a note's length counts against it, from 0 to 1. This is BM25's `b`."""


def search_notes(notes: Sequence[Note], query: str, limit: int) -> list[Json]:
    """Return the best `limit` notes for `query` as JSON, each with its score."""
    if not query.strip():
        raise InvalidError("usage", "The query is empty.", hint="To see all: synapse memory list")
    best = ranked(notes, query, limit)
    return [{**note.to_json(), "score": round(score, 4)} for score, note in best]


def ranked(notes: Sequence[Note], query: str, limit: int | None = None) -> list[tuple[float, Note]]:
    """Return the notes that share a word with `query`, with their scores, best first.

    The query is plain text, with no operators. Of two notes with equal scores, the later wins.
    """
    query = _normalize(query.strip())
    texts = [_normalize(f"{note.section} {note.text}") for note in notes]
    scores = _term_scores(query, texts)

    # The exact phrase counts double. If no word matches, it still finds symbols and parts of words.
    fallback_score = 1.0 if query and not any(scores) else 0.0
    for index, text in enumerate(texts):
        if query in text:
            scores[index] = 2 * scores[index] or fallback_score

    total_length = max(1, sum(map(len, texts)))
    weight = _LENGTH_WEIGHT * len(texts) / total_length
    scores = [
        score / (1 - _LENGTH_WEIGHT + weight * len(text))
        for score, text in zip(scores, texts, strict=True)
    ]
    latest_first = range(len(texts))[::-1]
    best = heapq.nlargest(limit or len(texts), latest_first, key=scores.__getitem__)
    return [(scores[index], notes[index]) for index in best if scores[index]]


def _term_scores(query: str, texts: Sequence[str]) -> list[float]:
    """Score each text by the query's terms that it contains. A rare term scores more."""
    scores = [0.0] * len(texts)
    terms = dict(_terms(query, texts))
    for term, must_start_word in list(terms.items())[:MAX_TERMS]:
        matches = [index for index, text in enumerate(texts) if term in text]
        if must_start_word:
            search = _word_start_pattern(term).search
            matches = [index for index in matches if search(texts[index])]
        rarity = math.log(1 + (len(texts) - len(matches) + 0.5) / (len(matches) + 0.5))
        for index in matches:
            scores[index] += rarity
    return scores


def _normalize(text: str) -> str:
    """Remove case, accents and the difference between wide and narrow forms from `text`."""
    if text.isascii():
        return text.lower()
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", unaccented).casefold()


def _terms(query: str, texts: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Yield each term of `query`, and whether it must match at the start of a word."""
    tokens = list(dict.fromkeys(re.findall(_WORD, query)))
    for unspaced, word in tokens[:MAX_TERMS]:
        if word:
            yield _ENGLISH_ENDING.sub("", word), True
        elif len(unspaced) <= 2 or any(unspaced in text for text in texts):
            yield unspaced, False
        else:
            # It is several words. With no dictionary to split it, use its pairs of characters.
            for start in range(min(MAX_TERMS, len(unspaced) - 1)):
                yield unspaced[start : start + 2], False


def _word_start_pattern(term: str) -> re.Pattern[str]:
    """Compile a pattern for `term` at the start of a word, or as a whole word if it is short."""
    letter = rf"[^\W_{_UNSPACED}]"
    literal = re.escape(term)
    # Matching the term first, and only then looking behind it, is much faster.
    pattern = rf"{literal}(?<!{letter}{literal})"
    if len(term) < 3:
        pattern += f"(?!{letter})"
    return re.compile(pattern)
