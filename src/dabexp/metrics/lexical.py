"""Metrics that count words, and need no model."""

import re
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from sacrebleu.metrics import BLEU

from dabexp.metrics.base import Offers, Text, TextMetric, Values, rows_by_unit
from dabexp.metrics.kind import Kind
from dabexp.metrics.scene import Scene
from dabexp.words import holds_substring, holds_word


def ngrams(text: str, n: int) -> list[tuple[str, ...]]:
    words = text.split()
    return [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]


def distinct_share(grams: Sequence[tuple[str, ...]]) -> float | None:
    return len(set(grams)) / len(grams) if grams else None


def repeated_share(text: str, reach: int) -> float:
    """The share of its words that also stand among the `reach` before them."""
    words = re.findall(r"\w+", text.casefold())
    return sum(word in words[max(at - reach, 0) : at] for at, word in enumerate(words)) / max(len(words), 1)


class Repetition(TextMetric):
    """The share of a continuation's word trigrams that repeat an earlier one."""

    kinds: ClassVar = {"rep_3gram": Kind("Repeated trigrams", lower_is_better=True, headline=False, order=250)}

    def measure(self, texts: Sequence[Text]) -> Values:
        shares = [distinct_share(ngrams(text.continuation, 3)) for text in texts]
        return {"rep_3gram": [None if share is None else 1 - share for share in shares]}


class Distinct(TextMetric):
    """Distinct word n-grams over all word n-grams, within one prompt's samples."""

    kinds: ClassVar = {
        "distinct_1": Kind("Distinct-1", per_unit=True, headline=False, order=260),
        "distinct_2": Kind("Distinct-2", per_unit=True, order=270, fluency=True),
        "distinct_3": Kind("Distinct-3", per_unit=True, headline=False, order=280),
    }

    def measure(self, texts: Sequence[Text]) -> Values:
        values: Values = {}
        for n, output in enumerate(self.outputs, start=1):
            by_unit = {
                unit: distinct_share([gram for row in rows for gram in ngrams(texts[row].continuation, n)])
                for unit, rows in rows_by_unit(texts).items()
            }
            values[output] = [by_unit[text.unit] for text in texts]
        return values


class SelfBleu(TextMetric):
    """Each sample's BLEU against the others of its prompt."""

    kinds: ClassVar = {"self_bleu": Kind("Self-BLEU", lower_is_better=True, headline=False, order=290)}

    def measure(self, texts: Sequence[Text]) -> Values:
        bleu = BLEU(effective_order=True)
        values: list[float | None] = [None] * len(texts)
        for rows in rows_by_unit(texts).values():
            written = [row for row in rows if not texts[row].blank]
            for row in written if len(written) > 1 else []:
                others = [texts[other].continuation for other in written if other != row]
                values[row] = min(bleu.sentence_score(texts[row].continuation, others).score / 100, 1.0)
        return {"self_bleu": values}


def has_keywords(text: Text, require: str) -> bool:
    hits = [holds_word(text.prompt, text.continuation, keyword) for keyword in text.keywords]
    return all(hits) if require == "all" else any(hits)


class Keywords(TextMetric):
    """Whether, and how many of, the keywords are in the text. An empty continuation is a failure."""

    kinds: ClassVar = {
        "keyword_success": Kind("Keyword success", order=160, control=50),
        "keyword_success_substring": Kind("Substring success", headline=False, order=170),
        "keyword_coverage": Kind("Keyword coverage", order=180),
    }

    def __init__(self, require: str) -> None:
        self.require = require

    @classmethod
    def offers(cls, scene: Scene) -> Offers:
        return [partial(cls, scene.task.require)] if scene.units[0].keywords else []

    def measure(self, texts: Sequence[Text]) -> Values:
        enough = all if self.require == "all" else any
        values: Values = {output: [] for output in self.outputs}
        for text in texts:
            words = [holds_word(text.prompt, text.continuation, keyword) for keyword in text.keywords]
            substrings = [holds_substring(text.prompt, text.continuation, keyword) for keyword in text.keywords]
            values["keyword_success"].append(float(enough(words)))
            values["keyword_success_substring"].append(float(enough(substrings)))
            values["keyword_coverage"].append(sum(words) / len(words))
        return values
