"""The interface of a metric."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from dabexp.checkpoints import Checkpoint, digest, locate
from dabexp.console import warn
from dabexp.constraints import Constraint
from dabexp.constraints.classifier import Classification
from dabexp.engine.chat import Turns
from dabexp.engine.classifier import Reader, Readout, pick_readout
from dabexp.engine.hardware import short_of_memory
from dabexp.engine.weights import context_limit
from dabexp.errors import require
from dabexp.fingerprint import code_hash, plain
from dabexp.metrics.config import MetricsConfig
from dabexp.metrics.kind import Kind
from dabexp.tasks import TaskConfig, Unit

Values = dict[str, list[float | None]]  # by metric's name, one value for each text; None is missing
Builders = Iterable[Callable[[], "TextMetric"]]  # built only if wanted, since building finds the judge
Hardware = tuple[torch.device, torch.dtype]


@dataclass(frozen=True)
class Scene:
    """What a shipped metric may know of a run, to tell whether it applies and to find its judge."""

    judges: MetricsConfig
    task: TaskConfig
    constraint: Constraint | None
    units: Sequence[Unit]
    model: str | None  # its name, where it is known
    chat: bool
    hardware: Hardware

    @property
    def classifiers(self) -> list[Classification]:
        leaves = self.constraint.leaves() if self.constraint else []
        return [leaf for leaf in leaves if isinstance(leaf, Classification)]

    @property
    def reads(self) -> str:
        """What a judge reads by default. A chat's prompt is a request, and no part of the text."""
        return "continuation" if self.chat else "full"

    def named(self, *keys: str) -> list[str]:
        """Those of these judges that the run has."""
        return [key for key in keys if getattr(self.judges, key).name]

    def reading(self, key: str, reads: str | None = None) -> tuple[Reader, Readout, Hardware]:
        """The arguments of a metric that asks the classifier of `metrics.KEY`."""
        judge = getattr(self.judges, key)
        checkpoint = locate(judge.name)
        readout = pick_readout(checkpoint, f"metrics.{key}", judge.label, judge.output, False)
        return Reader(checkpoint, reads or self.reads), readout, self.hardware


@dataclass(frozen=True)
class Text:
    prompt: str
    continuation: str
    unit: int  # equal for the samples of one prompt and topic
    keywords: Sequence[str] = ()
    history: Turns = ()
    satisfied: bool | None = None  # by the constraint itself, where it is known
    references: Sequence[str] = ()  # what people wrote for its prompt

    @property
    def blank(self) -> bool:
        return not self.continuation.strip()


class TextMetric:
    """Give `kinds` and `measure`. A subclass may be a dataclass of settings."""

    kinds: ClassVar[dict[str, Kind]] = {}  # by the name of each value that it measures
    on_request: ClassVar[bool] = False  # whether a run must ask for it
    judge: Checkpoint | None = None
    limit = 0  # the most tokens that its judge reads
    asks_constraint = False  # whether its values are the constraint's opinion
    _fingerprint = ""
    _stated: tuple[Any, ...]

    def __new__(cls, *arguments: Any, **settings: Any) -> "TextMetric":
        metric = super().__new__(cls)
        metric._stated = arguments, settings  # kept here, so that a subclass need not call `__init__`
        return metric

    def __init__(self, judge: Checkpoint | None = None, *settings: object) -> None:
        """`settings` is whatever else decides the values."""
        self.judge, self.limit = judge, context_limit(judge) if judge else 0
        self._fingerprint = digest([judge and judge.fingerprint, settings], size=6) if judge or settings else ""

    def depends_on(self, *settings: object) -> None:
        """Adds to what decides its values."""
        self._fingerprint = digest([self._fingerprint, settings], size=6)

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        """For a shipped metric: one for each judge that it has in this run, and none if it does not apply."""
        return [cls]

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.kinds)

    def measure(self, texts: Sequence[Text]) -> Values:
        raise NotImplementedError

    def findings(self, texts: Sequence[Text]) -> dict[str, str]:
        """By name, any words that a table should give with a figure, such as the phrase that was counted."""
        return {}

    def tokens(self, prompt: str, continuation: str) -> int:
        """How much of `limit` this text takes."""
        return 0

    def checkpoints(self) -> list[Checkpoint]:
        """Every model that it loads."""
        return [self.judge] if self.judge else []

    def readable(self, inputs: Sequence[Any], size: Callable[[Any], int] = len) -> list[Any]:
        """None in the place of each input that has grown past the limit in the judge's own tokens."""
        kept = [entry if entry and size(entry) <= self.limit else None for entry in inputs]
        if lost := sum(bool(entry) and other is None for entry, other in zip(inputs, kept, strict=True)):
            warn(f"{lost} texts exceed the {self.limit} tokens that {self.judge and self.judge.name} reads: no score.")
        return kept

    def field(self, output: str) -> str:
        """Its column in scores.jsonl. Another judge, label, revision or edit of a user's code makes another."""
        if code := code_hash(type(self)):
            return f"{output}#{digest([code, plain(self._stated), self._fingerprint], size=6)}"
        if self.judge is None:
            return f"{output}#{self._fingerprint}" if self._fingerprint else output
        return f"{output}@{self.judge.name}#{self._fingerprint}"


def compute(metric: TextMetric, texts: Sequence[Text]) -> Values:
    """A value that is not finite is missing."""
    with short_of_memory(f"scoring {metric.outputs[0]}"):
        values = metric.measure(texts)
    require(
        isinstance(values, dict)
        and {name: len(found) for name, found in values.items()} == dict.fromkeys(metric.kinds, len(texts)),
        f"{type(metric).__name__}.measure must return a dict that has, for each of its kinds "
        f"({', '.join(metric.kinds)}), one value for each text.",
    )
    return {
        name: [float(value) if value is not None and math.isfinite(value) else None for value in found]
        for name, found in values.items()
    }


def rows_by_unit(texts: Sequence[Text]) -> dict[int, list[int]]:
    rows = defaultdict(list)
    for row, text in enumerate(texts):
        rows[text.unit].append(row)
    return rows
