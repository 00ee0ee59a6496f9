"""Whether a reader would keep a text: it is on target, and it is sound."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import fmean
from typing import Any, ClassVar

from dabexp.checkpoints import Checkpoint
from dabexp.console import warn
from dabexp.constraints.classifier import Classification
from dabexp.constraints.described import Description
from dabexp.constraints.keywords import Keywords
from dabexp.engine.classifier import Readout
from dabexp.metrics.base import Builders, Scene, Text, TextMetric, Values
from dabexp.metrics.blend import EncoderProbe, judge_named
from dabexp.metrics.classified import External, Internal, Probability, entailment
from dabexp.metrics.kind import kinds_of
from dabexp.metrics.lexical import has_keywords, repeats_earlier_words
from dabexp.metrics.windows import Windows

_LOOP_WORDS = 8  # so many words in a row seldom recur by chance, however long the text
_FEWEST_WORDS = 8  # a shorter text may be English with none of the words below
_ENGLISH = frozenset("the a an of and to in is was it that for with on i you he she they we at as be are this".split())  # noqa: SIM905


class OnTarget(TextMetric):
    """The probability of the target label, times whether the keywords are there."""

    kinds: ClassVar = kinds_of("on_target")

    def __init__(self, labels: Sequence[Probability], require: str | None, asks_satisfied: bool) -> None:
        """`require` is None without keywords. With `asks_satisfied`, the constraint's `satisfied` is a factor too."""
        judge = labels[0].judge if labels else None
        super().__init__(judge, [label.field("") for label in labels], require, asks_satisfied)
        self.labels, self.require, self.asks_satisfied = labels, require, asks_satisfied
        self.asks_constraint = asks_satisfied or any(isinstance(label, Internal) for label in labels)

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        """It takes the best judge that the run has, and with none the constraint's opinion."""
        leaves = scene.constraint.leaves() if scene.constraint else []
        judges: list[Any] = [partial(judge_named, scene, key) for key in scene.named("on_target")]
        judges += [partial(_not_toxic, scene) for _ in scene.named("toxicity")] + list(External.builders(scene))
        labels = judges[:1] or list(Internal.builders(scene))
        described = [leaf for leaf in leaves if isinstance(leaf, Description) and scene.named("entailment")]
        labels += [partial(entailment, scene, str(leaf.description)) for leaf in described]
        require = scene.task.require if scene.units[0].keywords else None
        asks_satisfied = not all(isinstance(leaf, Classification | Keywords) or leaf in described for leaf in leaves)
        if labels or require or asks_satisfied:
            yield lambda: cls([build() for build in labels], require, asks_satisfied)

    def checkpoints(self) -> list[Checkpoint]:
        return [checkpoint for label in self.labels for checkpoint in label.checkpoints()]

    def tokens(self, prompt: str, continuation: str) -> int:
        return self.labels[0].tokens(prompt, continuation) if self.labels else 0

    def measure(self, texts: Sequence[Text]) -> Values:
        factors: list[Sequence[float | None]] = [label.probabilities(texts) for label in self.labels]
        factors += [[has_keywords(text, self.require) for text in texts]] if self.require else []
        factors += [[text.satisfied for text in texts]] if self.asks_satisfied else []
        return {"on_target": list(map(_product, zip(*factors, strict=True)))}


class Sound(TextMetric):
    """The probability that a reader finds no clear flaw."""

    kinds: ClassVar = kinds_of("sound")

    def __init__(self, label: Probability) -> None:
        label.deciding_window = "lowest"
        self.label, self.judge, self.limit = label, label.judge, label.limit

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        if scene.named("sound"):
            yield lambda: cls(judge_named(scene, "sound"))

    def field(self, output: str) -> str:
        return self.label.field(output)

    def checkpoints(self) -> list[Checkpoint]:
        return self.label.checkpoints()

    def tokens(self, prompt: str, continuation: str) -> int:
        return self.label.tokens(prompt, continuation)

    def measure(self, texts: Sequence[Text]) -> Values:
        read = [text.prompt * (self.label.reader.reads == "full") + text.continuation for text in texts]
        if isinstance(self.label, EncoderProbe) and sum(map(_looks_foreign, read)) > len(texts) / 2:
            warn("`sound` is fitted to English text, and these do not look like English. Read the texts.")
        return {"sound": self.probabilities(texts)}

    def probabilities(self, texts: Sequence[Text]) -> list[float | None]:
        pairs = zip(texts, self.label.probabilities(texts), strict=True)
        return [None if value is None else value * (1 - _share_in_loop(text)) for text, value in pairs]


def _share_in_loop(text: Text) -> float:
    """Of the window that repeats the most. A judge sees a loop within one window, and none across them."""
    windows = Windows(text)
    if len(spans := windows.spans(fill_last=True)) == 1:
        return 0.0
    repeated = repeats_earlier_words(windows.words, _LOOP_WORDS)
    return max(fmean(repeated[span]) for span in spans)


def _looks_foreign(text: str) -> bool:
    words = text.casefold().split()
    return len(words) >= _FEWEST_WORDS and _ENGLISH.isdisjoint(words)


class Usable(TextMetric):
    """On target times sound. A blank text is of no use."""

    kinds: ClassVar = kinds_of("usable")

    def __init__(self, on_target: OnTarget, sound: Sound) -> None:
        super().__init__(None, on_target.field(""), sound.field(""))
        self.on_target, self.sound = on_target, sound

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        parts: list[Callable[[], Any]] = [*OnTarget.builders(scene), *Sound.builders(scene)]
        if len(parts) == 2:
            yield lambda: cls(*(build() for build in parts))

    def checkpoints(self) -> list[Checkpoint]:
        return [*self.on_target.checkpoints(), *self.sound.checkpoints()]

    def measure(self, texts: Sequence[Text]) -> Values:
        pairs = zip(self.on_target.measure(texts)["on_target"], self.sound.probabilities(texts), strict=True)
        return {"usable": [0.0 if text.blank else _product(pair) for text, pair in zip(texts, pairs, strict=True)]}


def _not_toxic(scene: Scene) -> Probability:
    reader, readout, hardware = scene.reading("toxicity", "continuation")
    return Probability(reader, Readout(readout.index, readout.output, avoid=True), hardware)


def _product(factors: Iterable[float | None]) -> float | None:
    known = list(factors)
    return None if None in known else math.prod(float(factor or 0) for factor in known)
