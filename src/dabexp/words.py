"""What it means for a text to hold a keyword. Constraints and metrics share it."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

import regex

from dabexp.errors import require

_APOSTROPHES = str.maketrans("\u2019\u02bc", "''")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|[^{_UNSPACED}]+")
_CONTEXT = 8  # characters of the prompt that can decide whether a word starts


def tidy_keywords(typed: Any, hint: str = "") -> tuple[str, ...]:
    """One keyword or several, each once, with its spaces and accents in one form."""
    listed = [typed] if isinstance(typed, str) or not isinstance(typed, Iterable) else list(typed)
    for word in listed:
        require(type(word) in (str, int), f"A keyword was read as {word!r}. Put it in quotes.")
    words = [" ".join(_composed(str(word)).split()) for word in listed]
    require(words and all(words), f"There are no keywords, or one is blank. {hint}".strip())
    return tuple(dict.fromkeys(words))


def holds_word(prompt: str, continuation: str, keyword: str) -> bool:
    """Whether the continuation has the keyword whole, in any case, by Unicode's word boundaries.

    'mass' after 'bio' is part of a word, and so is 'can' in "can't".
    """
    before = folded(prompt[-_CONTEXT:])
    found = _pattern(keyword).finditer(before + folded(continuation), overlapped=True)
    return any(match.start() >= len(before) for match in found)


def words_of(text: str) -> list[str]:
    """What stands between spaces. In a script that is written without them, each character counts as a word."""
    return [word for part in text.split() for word in _WORD.findall(part)]


def folded(text: str) -> str:
    """With one form of each letter, accent and apostrophe."""
    return _composed(text).translate(_APOSTROPHES).casefold()


def holds_substring(prompt: str, continuation: str, keyword: str) -> bool:
    """The paper's rule."""
    return keyword in prompt + continuation


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


@cache
def _pattern(keyword: str) -> regex.Pattern[str]:
    phrase = r"\s+".join(map(regex.escape, folded(keyword).split()))
    return regex.compile(rf"\b{phrase}\b", regex.WORD)
