"""How right a reply is, where its prompt has a known answer: a JSON value, or calls of tools."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from dabexp.metrics.base import Builders, Scene, Text, TextMetric, Values
from dabexp.metrics.kind import kinds_of

Row = dict[str, Any]
_OPENING = re.compile(r"[{\[]")


class KnownAnswers(TextMetric):
    """Every method's replies are read by the same lenient parser. Strings are compared without regard to case."""

    kinds: ClassVar = kinds_of("wholly_right", "right_fields", "right_tool")

    def __init__(self, rows: Sequence[str]) -> None:
        super().__init__()
        self._rows = rows

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        rows = [unit.published for unit in scene.units]
        return [partial(cls, rows)] if scene.task.suite == "extraction" and all(rows) else []

    def measure(self, texts: Sequence[Text]) -> Values:
        scores = [_scores(json.loads(self._rows[text.unit]), text.continuation) for text in texts]
        return {name: [score.get(name) for score in scores] for name in self.kinds}


def _scores(row: Row, text: str) -> dict[str, float]:
    found, answer = lenient_value(row, text), row["answer"]
    scores = {}
    if "tools" in row:  # in any order
        found, answer = sorted(found, key=_order), sorted(answer, key=_order)
        scores["right_tool"] = float([call["name"] for call in found] == [call["name"] for call in answer])
    given, wanted = dict(_fields(found)), dict(_fields(answer))
    right = sum(path in given and given[path] == value for path, value in wanted.items())
    share = right / len(given | wanted) if given or wanted else 1.0
    return scores | {"right_fields": share, "wholly_right": float(given == wanted)}


def _order(call: Row) -> tuple[str, list[str]]:
    return str(call["name"]), sorted(map(repr, _fields(call["arguments"])))


def _fields(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Each scalar by its path. A null counts as left out."""
    if isinstance(value, dict | list):
        for member, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fields(inner, (*path, member))
    elif isinstance(value, str):
        yield path, value.strip().casefold()
    elif value is not None:
        yield path, (isinstance(value, bool), value)


def lenient_value(row: Row, text: str) -> Any:
    """What a program that forgives would make of a reply: it looks past code fences, tags and words."""
    values = list(_json_values(text))
    if "tools" in row:
        calls = (call for value in values for call in (value if isinstance(value, list) else [value]))
        return [_call(call) for call in calls if isinstance(call, dict) and "name" in call]
    if options := row["schema"].get("enum"):
        return _first_named(options, text)
    return next((value for value in values if isinstance(value, list) == (row["schema"].get("type") == "array")), None)


def _json_values(text: str) -> Iterator[Any]:
    """The objects and arrays that stand in it."""
    end = 0
    for opening in _OPENING.finditer(text):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
                yield value


def _call(call: dict[str, Any]) -> dict[str, Any]:
    arguments = call.get("arguments", call.get("parameters", {}))
    arguments = next(_json_values(arguments), {}) if isinstance(arguments, str) else arguments
    return {"name": call["name"], "arguments": arguments}


def _first_named(options: Sequence[Any], text: str) -> Any:
    """Of two that start at one place, the longer."""
    found = ((re.search(rf"(?<!\w){re.escape(str(option))}(?!\w)", text, re.IGNORECASE), option) for option in options)
    return min(((match.start(), -match.end(), option) for match, option in found if match), default=[None])[-1]
