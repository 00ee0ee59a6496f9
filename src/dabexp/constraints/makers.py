"""The constraints, as a Python program states them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Unpack

from dabexp.arguments import checked, require_one_phrase
from dabexp.constraints.affixes import EndsWith, StartsWith
from dabexp.constraints.base import Constraint
from dabexp.constraints.described import Description
from dabexp.constraints.grammar import Choice, Regex
from dabexp.constraints.keywords import Keywords
from dabexp.constraints.occurrences import Forbidden, Occurs
from dabexp.constraints.settings import ScoreSettings, Settings
from dabexp.errors import require
from dabexp.words import as_typed, listed, tidy_keywords


class DescriptionSettings(ScoreSettings, total=False):
    name: str


class KeywordSettings(Settings, total=False):
    require: Literal["any", "all"]
    match: Literal["word", "substring"]
    divisor: float
    times: int


@checked
def keywords(
    words: str | Iterable[Any] | None = None,
    forms: Literal["exact", "inflected"] = "exact",
    forbidden: str | Iterable[Any] | None = None,
    **settings: Unpack[KeywordSettings],
) -> Constraint:
    """Texts that hold any of the words or phrases, or with `require="all"` each of them, and none of `forbidden`.

    With `times`, each stands that often. A word that is listed twice must stand twice.
    A nested list gives alternatives, and `forms="inflected"` adds each word's other forms. With neither words nor
    `forbidden`, each prompt brings its own: {"prompt": …, "keywords": […]}.
    """
    require_one_phrase("words", words)
    require_one_phrase("forbidden", forbidden)
    if forbidden is not None:
        words, forbidden = _read_once(words), _read_once(forbidden)
        avoided = forbid(forbidden or (), forms=forms)
        return keywords(words, forms, **settings) & avoided if words else avoided
    require(words is not None or forms == "exact", "For the prompts' own keywords, give `forms` to `generate`.")
    if "times" in settings:
        settings.setdefault("require", "all")
    return Keywords(words=None if words is None else _with_repeats(words, forms), **settings)


def _read_once(words: Any) -> Any:
    """An iterator or an array as a list, which can be tested for emptiness and read again."""
    return words if isinstance(words, str | dict | None) else listed(words)


def _with_repeats(words: Any, forms: str) -> list[Any]:
    """The keywords in tidy form. `tidy_keywords` drops repeats, so a list is tidied one entry at a time."""
    if isinstance(words, Mapping) or not (entries := listed(words)):
        return as_typed(tidy_keywords(words, forms=forms))
    return [word for entry in entries for word in as_typed(tidy_keywords([entry], forms=forms))]


@checked
def forbid(
    words: str | Iterable[Any] = (),
    patterns: str | Iterable[str] = (),
    forms: Literal["exact", "inflected"] = "exact",
    **settings: Unpack[Settings],
) -> Forbidden:
    """Texts with none of these words, phrases or marks, in any case, and no match of these regular expressions."""
    require_one_phrase("words", words)
    words = words if isinstance(words, Mapping) else listed(words)
    tidied = as_typed(tidy_keywords(words, forms=forms)) if words else []
    return Forbidden(words=tidied, patterns=listed(patterns) or None, **settings)


@checked
def occurs(pattern: str, min: int = 1, max: int | None = None, **settings: Unpack[Settings]) -> Occurs:
    """Texts with so many matches of a regular expression."""
    return Occurs(pattern=pattern, min=min, max=max, **settings)


@checked
def starts_with(text: str, **settings: Unpack[Settings]) -> StartsWith:
    return StartsWith(text=text, **settings)


@checked
def ends_with(text: str, **settings: Unpack[Settings]) -> EndsWith:
    return EndsWith(text=text, **settings)


@checked
def regex(pattern: str, **settings: Unpack[Settings]) -> Regex:
    """Texts that match it from their first character to their last."""
    return Regex(pattern=pattern, **settings)


@checked
def choice(options: Sequence[str], **settings: Unpack[Settings]) -> Choice:
    return Choice(options=list(options), **settings)


@checked
def described(description: str, **settings: Unpack[DescriptionSettings]) -> Description:
    """Texts that fit a description, such as "about cooking"."""
    return Description(description=description, **settings)
