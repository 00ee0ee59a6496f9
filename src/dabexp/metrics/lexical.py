"""Metrics that count words, and need no model."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
from sacrebleu.metrics import BLEU
from sacrebleu.metrics.helpers import extract_all_word_ngrams

from dabexp.checkpoints import digest
from dabexp.metrics.base import Builders, Scene, Text, TextMetric, Values, rows_by_unit
from dabexp.metrics.kind import kinds_of
from dabexp.words import holds_substring, holds_word, words_of


def ngrams(text: str, n: int) -> list[tuple[str, ...]]:
    words = words_of(text)
    return [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]


def distinct_share(grams: Sequence[tuple[str, ...]]) -> float | None:
    return len(set(grams)) / len(grams) if grams else None


def repeated_pairs(text: str, reach: int) -> float:
    """The share of its pairs of words or marks that also stand among the `reach` pairs before them."""
    pairs = list(pairwise(re.findall(r"\w+|\S", text.casefold())))
    return sum(pair in pairs[max(at - reach, 0) : at] for at, pair in enumerate(pairs)) / max(len(pairs), 1)


def repeats_earlier_words(words: Sequence[str], size: int) -> list[bool]:
    """For each word, whether it is in a run of `size` words that also stands earlier."""
    plain = [word.strip().casefold() for word in words]
    repeated, seen = [False] * len(words), set[tuple[str, ...]]()
    for start in range(len(words) - size + 1):
        if (run := tuple(plain[start : start + size])) in seen:
            repeated[start : start + size] = [True] * size
        seen.add(run)
    return repeated


class Repetition(TextMetric):
    """The share of a continuation's word trigrams that repeat an earlier one."""

    kinds: ClassVar = kinds_of("rep_3gram")

    def measure(self, texts: Sequence[Text]) -> Values:
        shares = [distinct_share(ngrams(text.continuation, 3)) for text in texts]
        return {"rep_3gram": [None if share is None else 1 - share for share in shares]}


class Distinct(TextMetric):
    """Distinct word n-grams over all word n-grams, within one prompt's samples."""

    kinds: ClassVar = kinds_of("distinct_1", "distinct_2", "distinct_3")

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

    kinds: ClassVar = kinds_of("self_bleu")

    def measure(self, texts: Sequence[Text]) -> Values:
        values: list[float | None] = [None] * len(texts)
        for rows in rows_by_unit(texts).values():
            written = [row for row in rows if not texts[row].blank]
            scores = _against_the_others([texts[row].continuation for row in written]) if len(written) > 1 else []
            for row, score in zip(written, scores, strict=False):
                values[row] = score
        return {"self_bleu": values}


def _against_the_others(texts: Sequence[str]) -> list[float]:
    """sacrebleu's sentence score, in linear time: of all the others, only an n-gram's two highest counts matter."""
    tokenise = BLEU().tokenizer
    counted = [extract_all_word_ngrams(tokenise(" ".join(words_of(text))), 1, 4) for text in texts]
    lengths, highest, scores = Counter(length for _, length in counted), dict[tuple[str, ...], list[int]](), []
    for grams, _ in counted:
        for gram, count in grams.items():
            highest[gram] = sorted([count, *highest.get(gram, [0])], reverse=True)[:2]
    for grams, length in counted:
        matched, total = [0] * 4, [0] * 4
        for gram, count in grams.items():
            total[len(gram) - 1] += count
            matched[len(gram) - 1] += min(count, highest[gram][count == highest[gram][0]])
        others = (other for other, times in lengths.items() if times > (other == length))
        closest = min(others, key=lambda other: (abs(other - length), other))
        score = BLEU.compute_bleu(matched, total, length, closest, "exp", effective_order=True).score
        scores.append(min(score / 100, 1.0))
    return scores


def has_keywords(text: Text, require: str) -> bool:
    hits = [holds_word(text.prompt, text.continuation, keyword) for keyword in text.keywords]
    return all(hits) if require == "all" else any(hits)


class Keywords(TextMetric):
    """Whether, and how many of, the keywords are in the text. An empty continuation is a failure."""

    kinds: ClassVar = kinds_of("keyword_success", "keyword_success_substring", "keyword_coverage")

    def __init__(self, require: str) -> None:
        self.require = require

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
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


def jackknife_shares(whole: float, without: np.ndarray) -> list[float]:
    """From a figure of a whole set, and that figure without each text. Their mean is the figure, and has its error."""
    return list(whole + (len(without) - 1) * (without.sum() / max(len(without), 1) - without))


class Bleu(TextMetric):
    """BLEU belongs to a whole set of texts, so a text's value is its jackknife share."""

    kinds: ClassVar = kinds_of("bleu")

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        if any(unit.references for unit in scene.units):
            yield lambda: cls(None, digest([unit.references for unit in scene.units]))

    def measure(self, texts: Sequence[Text]) -> Values:
        scorer = BLEU(effective_order=True)
        scored = [scorer.sentence_score(text.continuation, text.references) for text in texts if text.references]
        counts = np.array([[*one.counts, *one.totals, one.sys_len, one.ref_len] for one in scored]).reshape(-1, 10)
        total = counts.sum(0)
        without = np.array([_bleu(total - row) for row in counts])
        shares = iter(jackknife_shares(_bleu(total), without))
        return {"bleu": [next(shares) if text.references else None for text in texts]}


def _bleu(counts: np.ndarray) -> float:
    *grams, length, reference_length = counts.tolist()
    return BLEU.compute_bleu(grams[:4], grams[4:], length, reference_length, "exp").score
