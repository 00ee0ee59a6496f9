"""Whether a text keeps its prompt's rules.

A suite has its authors' checks. They read a row as it was published, and none of the rules made from it.
"""

import importlib
import json
import random
import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import jsonschema
from referencing import Registry

from dabexp.errors import UserError
from dabexp.metrics.base import Builders, Scene, Text, TextMetric, Values
from dabexp.metrics.extraction import lenient_value
from dabexp.metrics.kind import kinds_of
from dabexp.tasks.collie import POSITIONS

Row = dict[str, Any]


class Checked(TextMetric):
    """Whether the text passes its suite's checker. A blank text never does."""

    kinds: ClassVar = kinds_of("passes")

    def __init__(self, suite: str, rows: Sequence[str]) -> None:
        super().__init__(None, suite)
        self._passes, self._rows = _CHECKERS[suite], rows
        for module in _NEEDED.get(suite, ()):
            _require(module)

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        rows = [unit.published for unit in scene.units]
        return [partial(cls, scene.task.suite, rows)] if scene.task.suite and all(rows) else []

    def measure(self, texts: Sequence[Text]) -> Values:
        return {"passes": [float(not text.blank and self._holds(text)) for text in texts]}

    def _holds(self, text: Text) -> bool:
        return self._passes(json.loads(self._rows[text.unit]), text.continuation.removeprefix(" "))


class KeepsRules(TextMetric):
    """The constraint's plain check of the finished text: for prompts that bring rules and no checker, or if named."""

    kinds: ClassVar = kinds_of("passes")
    asks_constraint = True

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        is_asked = scene.constraint is not None and "passes" in [*(scene.judges.names or []), *scene.judges.add]
        return [cls] if not scene.task.suite and (is_asked or any(unit.rules for unit in scene.units)) else []

    def measure(self, texts: Sequence[Text]) -> Values:
        return {"passes": [text.satisfied for text in texts]}


def _require(module: str) -> None:
    try:
        found = importlib.import_module(module)
        if module == "nltk":
            found.data.find("tokenizers/punkt_tab")
    except ImportError:
        raise UserError(f"The metric passes needs {module}: pip install 'dabexp[checkers]'.") from None
    except LookupError:
        raise UserError("The metric passes needs NLTK's sentences: python -m nltk.downloader punkt_tab.") from None


def passes_ifeval(row: Row, text: str) -> bool:
    """lm-eval's strict checker. It guesses a language, and any letter that is none, at random: here from a seed."""
    import langdetect
    from lm_eval.tasks.ifeval import utils

    example = utils.InputExample(row.get("key", 0), row["instruction_id_list"], row["prompt"], row["kwargs"])
    outside, langdetect.DetectorFactory.seed = random.getstate(), 0
    try:
        random.seed(0)
        return bool(utils.test_instruction_following_strict(example, text).follow_all_instructions)
    finally:
        random.setstate(outside)


def passes_collie(row: Row, text: str) -> bool:
    """As COLLIE counts: NLTK's sentences and words, less punctuation, and with no regard to case."""
    import nltk

    def words_in(part: str) -> list[str]:
        return [word.strip(".") for word in nltk.word_tokenize(part) if word not in string.punctuation]

    def bare(words: Sequence[str]) -> list[str]:
        return [word.lower().strip(string.punctuation + " ") or word for word in words]

    kind, targets, words = row["kind"], row["targets"], words_in(text)
    sentences = [words_in(sentence.strip().strip(".")) for sentence in nltk.sent_tokenize(text)]
    sizes, last_words = list(map(len, sentences)), ["".join(sentence[-1:]) for sentence in sentences]
    checks: dict[str, Callable[[], bool]] = {
        "c04": lambda: len(text) == targets,
        "c05": lambda: len(words) == targets[0] and bare([words[at] for at in POSITIONS]) == bare(targets[1]),
        "c06a": lambda: len(words) >= targets[0] and max(map(len, words)) <= targets[1],
        "c07": lambda: set(bare(targets)) <= set(bare(words)),
        "c08": lambda: all(bare(sentence[:1]) == bare([targets]) for sentence in sentences),
        "c09": lambda: len(sizes) == targets[0] and set(bare(targets[1:])).isdisjoint(bare(words)),
        "c10": lambda: len(sizes) == targets[0] and targets[1] <= min(sizes) <= max(sizes) <= targets[2],
        "c11": lambda: len(sizes) >= targets[0] and min(sizes) >= targets[1],
        "c12": lambda: len(sizes) == targets[0] and bare(last_words) == bare(targets[1]),
    }
    return bool(words) and checks[kind]()


def passes_schema(row: Row, text: str) -> bool:
    """jsonschema as it comes, with its formats."""
    schema = row["schema"]
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return bool(
        draft(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER, registry=Registry()).is_valid(
            value
        )
    )


def passes_extraction(row: Row, text: str) -> bool:
    """Whether what a lenient parser finds is valid. With tools, so is a reply that tries no call."""
    value = lenient_value(row, text)
    if "tools" not in row:
        return passes_schema(row, json.dumps(value))
    schemas = {tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in row["tools"]}
    return len(value) >= text.count("<tool_call>") and all(
        passes_schema({"schema": schemas.get(str(call["name"]), False)}, json.dumps(call["arguments"]))
        for call in value
    )


_CHECKERS = {
    "ifeval": passes_ifeval,
    "collie": passes_collie,
    "schemas": passes_schema,
    "extraction": passes_extraction,
}
_NEEDED = {"ifeval": ("nltk", "langdetect", "lm_eval.tasks.ifeval.utils"), "collie": ("nltk",)}
