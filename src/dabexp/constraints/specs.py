"""Constraints as config describes them: checked, and identified, before any weights load."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dabexp.checkpoints import Checkpoint, locate
from dabexp.constraints.base import Constraint
from dabexp.constraints.classifier import ClassifierConstraint
from dabexp.constraints.combination import Combination
from dabexp.constraints.keywords import KeywordConstraint
from dabexp.engine import Engine
from dabexp.engine.classifier import Reader, Readout, load_classifier, pick_readout
from dabexp.errors import require, require_choice, require_positive


@dataclass
class ConstraintSpec(ABC):
    kind: str = "custom"  # what `Method.supports` lists
    weight: float = 1.0  # within a combination

    def __post_init__(self) -> None:
        require_positive("constraint.weight", self.weight)

    @abstractmethod
    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint: ...

    def identity(self) -> dict[str, Any]:
        """All that decides the text. A `source` is shown in tables, and left out of the run's id."""
        return dict(vars(self))

    def leaves(self) -> list["ConstraintSpec"]:
        return [self]


@dataclass
class ClassifierSpec(ConstraintSpec):
    name: str | None = None
    label: str | None = None
    avoid: bool = False
    output: str = "auto"
    input: str = "full"
    threshold: float | None = None
    chat: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.name, "This task needs your classifier: constraint.name=HUB_ID_OR_FOLDER constraint.label=LABEL.")
        require_choice("constraint.input", self.input, ["full", "continuation"])

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return locate(str(self.name))

    @cached_property
    def readout(self) -> Readout:
        return pick_readout(self.checkpoint, "constraint", self.label, self.output, self.avoid)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.checkpoint, self.input, self.chat)

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        classifier = load_classifier(self.checkpoint, engine.device, engine.lm.dtype)
        return ClassifierConstraint(engine, classifier, self.reader, self.readout, self.threshold)

    def identity(self) -> dict[str, Any]:
        found = {"source": self.checkpoint.name, "revision": self.checkpoint.fingerprint, **vars(self.readout)}
        return {"kind": self.kind, "weight": self.weight, "input": self.input, "threshold": self.threshold, **found}


@dataclass
class KeywordSpec(ConstraintSpec):
    require: str = "any"
    match: str = "word"
    divisor: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("constraint.divisor", self.divisor)

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        return KeywordConstraint(engine, keywords, self.require, self.match, self.divisor)


@dataclass
class CombinationSpec(ConstraintSpec):
    parts: dict[str, Any] = field(default_factory=dict)  # the planner turns each into a ConstraintSpec

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.parts, "constraint.parts is empty.")

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        return Combination([(part.weight, part.build(engine, keywords)) for part in self.parts.values()])

    def identity(self) -> dict[str, Any]:
        return {"kind": self.kind, "parts": {name: part.identity() for name, part in self.parts.items()}}

    def leaves(self) -> list[ConstraintSpec]:
        return [leaf for part in self.parts.values() for leaf in part.leaves()]
