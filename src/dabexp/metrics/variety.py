"""Variety across prompts. Texts that all follow one pattern can still vary within each prompt."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
import regex

from dabexp.metrics.base import Builders, Scene, Text, TextMetric, Values, rows_by_unit
from dabexp.metrics.kind import kinds_of
from dabexp.metrics.lexical import jackknife_shares, ngrams
from dabexp.words import folded, forms_of, words_of

_LONG_WORD = regex.compile(r"(?:\p{L}\p{M}*){5,}")
_WORD = regex.compile(r"\w+(?:'\w+)*")


def _has_several_prompts(scene: Scene) -> bool:
    return len({unit.prompt_index for unit in scene.units}) > 1


class DistinctAcross(TextMetric):
    """Distinct word pairs over all, in each prompt's first text, then in each one's second, and so on."""

    kinds: ClassVar = kinds_of("distinct_2_across")

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        return [cls] if _has_several_prompts(scene) else []

    def measure(self, texts: Sequence[Text]) -> Values:
        pairs = [Counter(ngrams(text.continuation, 2)) for text in texts]
        values: dict[int, float] = {}
        # A round that some prompts lack would look more varied, for being smaller.
        for one_of_each in zip(*rows_by_unit(texts).values(), strict=False):
            if len(rows := [row for row in one_of_each if pairs[row]]) > 1:
                values.update(zip(rows, _distinct_shares([pairs[row] for row in rows]), strict=True))
        return {"distinct_2_across": list(map(values.get, range(len(texts))))}


def _distinct_shares(pairs: Sequence[Counter[tuple[str, ...]]]) -> list[float]:
    holders = Counter(pair for counts in pairs for pair in counts)
    alone = np.array([sum(holders[pair] == 1 for pair in counts) for counts in pairs])
    sizes = np.array([counts.total() for counts in pairs])
    return jackknife_shares(len(holders) / sizes.sum(), (len(holders) - alone) / (sizes.sum() - sizes))


class Commonest(TextMetric):
    """Whether a text has the three words, and the long word, that most texts have. Case and marks do not count."""

    kinds: ClassVar = kinds_of("common_phrase", "common_word")

    def __init__(self, description: str | None = None) -> None:
        super().__init__(None, *filter(None, [description]))
        self.asked = _bare_words(description or "")

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        return [partial(cls, scene.task.description)] if _has_several_prompts(scene) else []

    def measure(self, texts: Sequence[Text]) -> Values:
        values: Values = {}
        for name, held in self._held(texts).items():
            commonest = _commonest(held)
            values[name] = [None if text.blank else commonest in found for text, found in zip(texts, held, strict=True)]
        return values

    def findings(self, texts: Sequence[Text]) -> dict[str, str]:
        return {name: found for name, held in self._held(texts).items() if (found := _commonest(held))}

    def _held(self, texts: Sequence[Text]) -> dict[str, list[set[str]]]:
        """Each text's phrases and long words, apart from those that were asked for."""
        phrases, long_words = [], []
        for text in texts:
            forms = " ".join(form for keyword in text.keywords for form in forms_of(keyword))
            asked, words = {*self.asked, *_bare_words(forms)}, _bare_words(text.continuation)
            triples = zip(words, words[1:], words[2:], strict=False)
            phrases.append({" ".join(triple) for triple in triples if not asked.issuperset(triple)})
            long_words.append(set(filter(_LONG_WORD.fullmatch, words)) - asked)
        return {"common_phrase": phrases, "common_word": long_words}


def _bare_words(text: str) -> list[str]:
    return [word for part in words_of(folded(text)) for word in _WORD.findall(part)]


def _commonest(held: Sequence[set[str]]) -> str | None:
    counts = Counter(entry for found in held for entry in found)
    return max(sorted(counts), key=counts.__getitem__, default=None)
