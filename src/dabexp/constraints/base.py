"""The two faces of a constraint: as a user states it, and as a method asks it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from dabexp.checkpoints import Checkpoint
from dabexp.constraints.capabilities import Candidates as Candidates
from dabexp.constraints.capabilities import Capabilities, Capability, offered_by
from dabexp.engine import Drafts, Engine
from dabexp.engine.classifier import Reader
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require, require_positive
from dabexp.fingerprint import Fingerprinted


class Combinable:
    def __and__(self, other: "Combinable") -> "ConstraintSpec":
        """Both at once."""
        from dabexp.constraints.combination import CombinationSpec

        return CombinationSpec.of([*as_spec(self).leaves(), *as_spec(other).leaves()])


class Constraint(Capabilities, Combinable, ABC):
    """Give `score` and `satisfied`. capabilities.py has what it may add, for the methods that need more."""

    hard = False  # whether a text that is not satisfied has failed, whatever else it scores

    @abstractmethod
    def score(self, drafts: Drafts) -> Tensor:  # -> [rows]
        """Ranks texts: deterministic, and higher is better."""

    @abstractmethod
    def satisfied(self, drafts: Drafts) -> Tensor:  # -> [rows], bool
        """Whether a chain may stop."""

    def achieved(self, drafts: Drafts) -> Tensor:  # -> [rows], bool
        """The verdict on a finished text. It differs from `satisfied` where a chain never stops early."""
        return self.satisfied(drafts)

    def attainment(self, drafts: Drafts) -> Tensor:  # -> [rows]
        """The score between 0 and 1, the scale on which constraints are added up."""
        return self.score(drafts).sigmoid()


@dataclass
class ConstraintSpec(Fingerprinted, Combinable, ABC):
    """A constraint's settings: checked and identified before any weights load, and then built for a model."""

    kind: str = "custom"  # names it in messages, and picks the methods' presets
    weight: float = 1.0  # within a combination

    builds: ClassVar[type[Constraint] | None] = None  # stated, a method that does not fit is refused before loading

    def __post_init__(self) -> None:
        require_positive("constraint.weight", self.weight)

    @abstractmethod
    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        """`keywords` are the task's."""

    def offers(self, built: Constraint | None = None) -> frozenset[Capability] | None:
        """None if only the `built` constraint can tell."""
        known = self.builds if built is None else built
        labelled = {Capability.LABEL} if self.kind == "classifier" else set()
        return None if known is None else offered_by(known) | labelled

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        """Raises UserError if no text of `length` tokens can meet it."""

    def asks_for(self, keywords: Sequence[str]) -> Sequence[str]:
        """The words that it wants written, given the task's."""
        return ()

    def readers(self) -> list[Reader]:
        """One for each model that reads the text."""
        return []

    def checkpoints(self) -> list[Checkpoint]:
        return [reader.checkpoint for leaf in self.leaves() for reader in leaf.readers()]

    def leaves(self) -> list["ConstraintSpec"]:
        return [self]


@dataclass
class Ready(ConstraintSpec):
    """A constraint that needs no model to be built."""

    own: Any = field(default=None)

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        return self.own

    def offers(self, built: Constraint | None = None) -> frozenset[Capability] | None:
        return super().offers(self.own)


def as_spec(constraint: object) -> ConstraintSpec:
    if isinstance(constraint, ConstraintSpec):
        return constraint
    require(
        isinstance(constraint, Constraint),
        f"{constraint!r:.60} is no constraint. Make one with dabexp.constraints: classifier, keywords or function.",
    )
    return Ready(type(constraint).__name__, own=constraint)
