"""What it means for a text to hold a keyword. Constraints and metrics share it."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

from dabexp.errors import require


def tidy_keywords(typed: Any, hint: str = "") -> tuple[str, ...]:
    """One keyword or several, each once, with its spaces and accents in one form."""
    listed = [typed] if isinstance(typed, str) or not isinstance(typed, Iterable) else list(typed)
    for word in listed:
        require(type(word) in (str, int), f"A keyword was read as {word!r}. Put it in quotes.")
    words = [" ".join(_composed(str(word)).split()) for word in listed]
    require(words and all(words), f"There are no keywords, or one is blank. {hint}".strip())
    return tuple(dict.fromkeys(words))


def holds_word(prompt: str, continuation: str, keyword: str) -> bool:
    """Whether the continuation has the keyword whole, in any case. 'mass' after 'bio' is part of a word."""
    before = _composed(prompt)[-1:]
    return _pattern(keyword).search(before + _composed(continuation), len(before)) is not None


def holds_substring(prompt: str, continuation: str, keyword: str) -> bool:
    """The paper's rule."""
    return keyword in prompt + continuation


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


@cache
def _pattern(keyword: str) -> re.Pattern[str]:
    # Not \b, which never matches after the last character of 'C++'.
    phrase = r"\s+".join(map(re.escape, _composed(keyword).split()))
    return re.compile(rf"(?<!\w){phrase}(?!\w)", re.IGNORECASE)
