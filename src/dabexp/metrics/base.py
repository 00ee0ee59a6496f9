"""The interface of a metric."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import datasets
import evaluate

from dabexp.checkpoints import Checkpoint, digest
from dabexp.engine.loading import context_limit

Values = dict[str, list[float | None]]  # by metric's name, one value for each text; None is missing


@dataclass(frozen=True)
class Text:
    prompt: str
    continuation: str
    unit: int  # equal for the samples of one prompt and topic
    keywords: Sequence[str] = ()

    @property
    def blank(self) -> bool:
        return not self.continuation.strip()


class TextMetric(evaluate.Metric):
    """Subclasses give `outputs` and `measure`. `compute` is evaluate's way in."""

    outputs: tuple[str, ...] = ()

    def __init__(self, judge: Checkpoint | None = None, *settings: object) -> None:
        """`settings` is whatever else decides the values."""
        super().__init__(keep_in_memory=True)
        self.judge, self.limit = judge, context_limit(judge) if judge else 0
        self._fingerprint = digest([judge and judge.fingerprint, settings], size=6)

    def measure(self, texts: Sequence[Text]) -> Values:
        raise NotImplementedError

    def tokens(self, prompt: str, continuation: str) -> int:
        """How much of `limit` this text takes."""
        return 0

    def field(self, output: str) -> str:
        """Its column in scores.jsonl. Another judge, label or revision makes another column."""
        return output if self.judge is None else f"{output}@{self.judge.name}#{self._fingerprint}"

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        features = {
            "prompt": text,
            "continuation": text,
            "unit": datasets.Value("int64"),
            "keywords": datasets.List(text),
        }
        return evaluate.MetricInfo(
            description=type(self).__doc__ or "", citation="", features=datasets.Features(features)
        )

    def _compute(self, **columns: Any) -> Values:
        rows = zip(*(columns[name] for name in ("prompt", "continuation", "unit", "keywords")), strict=True)
        return self.measure([Text(*row) for row in rows])


def compute(metric: TextMetric, texts: Sequence[Text]) -> Values:
    return metric.compute(
        prompt=[text.prompt for text in texts],
        continuation=[text.continuation for text in texts],
        unit=[text.unit for text in texts],
        keywords=[list(text.keywords) for text in texts],
    )


def rows_by_unit(texts: Sequence[Text]) -> dict[int, list[int]]:
    rows = defaultdict(list)
    for row, text in enumerate(texts):
        rows[text.unit].append(row)
    return rows
