"""The constraints, as a Python program states them."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from dabexp.constraints.specs import ClassifierSpec, FunctionSpec, KeywordSpec
from dabexp.engine.borrowed import Borrowed
from dabexp.errors import require
from dabexp.words import tidy_keywords


def classifier(
    model: str | os.PathLike[str] | tuple[Any, Any], label: str | int | None = None, **settings: Any
) -> ClassifierSpec:
    """Toward a classifier's `label`. `model` is a Hub id, a folder, `bundled:NAME`, or a (model, tokenizer) pair.

    `settings` are those of `constraint=classifier`: avoid, output, input, threshold and weight. One that is not given
    gets the value that the command line would use.
    """
    named = isinstance(model, str | os.PathLike)
    require(
        named or (isinstance(model, tuple | list) and len(model) == 2), "Give a name, or a (model, tokenizer) pair."
    )
    loaded = None if isinstance(model, str | os.PathLike) else Borrowed(*model)
    spec = ClassifierSpec(
        name=loaded.name if loaded else str(model), label=None if label is None else str(label), **settings
    )
    spec.loaded, spec.unstated = loaded, frozenset({"input", "threshold", "chat"} - settings.keys())
    spec.readout  # noqa: B018 - a wrong name or label is reported where it was typed
    return spec


def keywords(words: str | Sequence[str], **settings: Any) -> KeywordSpec:
    """Texts that hold any of the words or phrases, or with `require="all"` each of them."""
    return KeywordSpec(words=list(tidy_keywords(words)), **settings)


def function(score: Callable[[str, str], Any], **settings: Any) -> FunctionSpec:
    """`score(prompt, continuation)` gives a bool, or a number of which more is better.

    With a number, a chain stops at `threshold`, if one is given.
    """
    require(callable(score), f"{score!r:.60} is not a function of (prompt, continuation).")
    spec = FunctionSpec(name=getattr(score, "__qualname__", type(score).__name__), **settings)
    spec.function = score
    return spec
