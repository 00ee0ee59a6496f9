"""The constraints, as a Python program states them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

from dabexp.arguments import checked, require_one_phrase
from dabexp.constraints.affixes import EndsWith, StartsWith
from dabexp.constraints.base import Constraint, with_kind
from dabexp.constraints.classifier import Classification
from dabexp.constraints.counts import Count
from dabexp.constraints.described import Description
from dabexp.constraints.function import Function
from dabexp.constraints.grammar import Choice, Regex
from dabexp.constraints.json import Json
from dabexp.constraints.keywords import Keywords
from dabexp.constraints.occurrences import Forbidden, Occurs
from dabexp.constraints.units import Each
from dabexp.engine.borrowed import Borrowed
from dabexp.errors import require
from dabexp.words import as_typed, listed, tidy_keywords


class Settings(TypedDict, total=False):
    kind: str
    weight: float


class ScoreSettings(Settings, total=False):
    threshold: float | None


class ClassifierSettings(ScoreSettings, total=False):
    avoid: bool
    output: Literal["auto", "margin", "logit", "sigmoid"]
    input: Literal["full", "continuation"]
    chat: bool
    between: Sequence[float] | None


class DescriptionSettings(ScoreSettings, total=False):
    name: str


class KeywordSettings(Settings, total=False):
    require: Literal["any", "all"]
    match: Literal["word", "substring"]
    divisor: float
    times: int


@checked
def classifier(
    model: str | os.PathLike[str] | tuple[Any, Any] | list[Any],
    label: str | int | None = None,
    **settings: Unpack[ClassifierSettings],
) -> Classification:
    """Toward a classifier's `label`. `model` is a Hub id, a folder, `bundled:NAME`, or a (model, tokenizer) pair.

    `between=(0.6, 0.9)` aims at that range of the label's probability, and not at the most.
    A setting that is not given gets the value that the command line would use for this classifier.
    """
    require(isinstance(model, str | os.PathLike) or len(model) == 2, "Give a name, or a (model, tokenizer) pair.")
    require(
        settings.get("between") is None or settings.get("threshold") is None, "Give between or threshold, not both."
    )
    loaded = None if isinstance(model, str | os.PathLike) else Borrowed(*model)
    made = Classification(
        name=loaded.name if loaded else str(model), label=None if label is None else str(label), **settings
    )
    made.loaded, made.unstated = loaded, frozenset({"input", "threshold", "chat"} - settings.keys())
    made.readout  # noqa: B018 - a wrong name or label is reported where it was typed
    return made.with_presets()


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
        words, forbidden = (one if isinstance(one, str | dict | None) else listed(one) for one in (words, forbidden))
        avoided = forbid(forbidden or (), forms=forms)
        return keywords(words, forms, **settings) & avoided if words else avoided
    require(words is not None or forms == "exact", "For the prompts' own keywords, give `forms` to `generate`.")
    if "times" in settings:
        settings.setdefault("require", "all")
    entries = (
        [] if words is None else [words] if isinstance(words, Mapping) else [[word] for word in listed(words)] or [[]]
    )
    return Keywords(
        words=[word for entry in entries for word in as_typed(tidy_keywords(entry, forms=forms))] or None, **settings
    )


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
def count(
    unit: Literal["characters", "words", "sentences", "lines", "bullets", "paragraphs"],
    min: int = 0,
    max: int | None = None,
    **settings: Unpack[Settings],
) -> Count:
    """Texts with so many of a unit."""
    return Count(unit=unit, min=min, max=max, **settings)


@checked
def each(
    unit: Literal["word", "sentence", "line", "bullet", "paragraph"],
    rule: Constraint | Sequence[Constraint | None],
    **settings: Unpack[Settings],
) -> Each:
    """Texts in which each unit keeps the rule. A list gives the first, the second and so on their own, or None."""
    if isinstance(rule, Constraint):
        return Each(unit=unit, rule=with_kind(rule), **settings)
    return Each(unit=unit, rules=[None if entry is None else with_kind(entry) for entry in rule], **settings)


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
def json(
    schema: Mapping[str, Any] | type | bool | None = None,
    fields: Mapping[str, Constraint] | None = None,
    **settings: Unpack[Settings],
) -> Json:
    """JSON for a schema or a pydantic class, or any JSON.

    `fields` puts a constraint on the content of each string at a key, or at a path such as "author.name".
    """
    return Json(schema=schema, fields={str(path): with_kind(rule) for path, rule in (fields or {}).items()}, **settings)


@checked
def described(description: str, **settings: Unpack[DescriptionSettings]) -> Description:
    """Texts that fit a description, such as "about cooking"."""
    return Description(description=description, **settings)


@checked
def function(
    score: Callable[[str, str], Any],
    prefix: bool | Callable[[str, str], Any] = False,
    **settings: Unpack[ScoreSettings],
) -> Function:
    """`score(prompt, continuation)` gives a bool, or a number of which more is better.

    A number passes above 0. With a `threshold` it passes from there on, and a chain then stops.
    `prefix` is a function that says whether an unfinished text can still pass, so that `search` can check each token.
    True means that `score` itself does.
    """
    made = Function(name=getattr(score, "__qualname__", type(score).__name__), prefix=prefix, **settings)
    made.function = score
    return made
