"""The interface of a constraint."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from dabexp.engine import Drafts


@dataclass(frozen=True)
class Candidates:
    """The tokens that may be proposed at each position."""

    ids: Tensor  # [rows, length, k]; a constraint's anchors come last
    log_probabilities: Tensor | None = None  # the same shape, under the biased scores; only with anchors


class Constraint(ABC):
    hard = False  # whether a text that is not satisfied has failed
    spellings: Sequence[list[int]] = ()  # the tokens of each word that it asks for

    @abstractmethod
    def score(self, drafts: Drafts) -> Tensor:  # -> [rows]
        """Ranks texts: deterministic, and higher is better."""

    @abstractmethod
    def satisfied(self, drafts: Drafts) -> Tensor:  # -> [rows], bool
        """Whether a chain may stop."""

    @abstractmethod
    def gradient(self, drafts: Drafts, candidates: Candidates, step: int) -> Tensor:  # -> [rows, length, k]
        """The gradient of the constraint's surrogate in each candidate's entry."""

    def surrogate(self, drafts: Drafts, logits: Tensor, step: int) -> Tensor:  # [rows, length, vocabulary] -> [rows]
        """Higher is better, and differentiable in the logits from which `drafts` were chosen."""
        raise NotImplementedError

    def attainment(self, drafts: Drafts) -> Tensor:  # -> [rows]
        """The score between 0 and 1, the scale on which constraints are added up."""
        return self.score(drafts).sigmoid()

    @property
    def anchors(self) -> list[int]:
        """Tokens that are always candidates. With any, the constraint is shown the biased scores."""
        return []

    def wanted(self, drafts: Drafts) -> Tensor:  # -> [rows, length, anchors], bool
        """Where an anchor could still gain something."""
        return drafts.tokens.new_ones(*drafts.tokens.shape, len(self.anchors)).bool()

    @property
    def leaning(self) -> Tensor | None:  # [vocabulary]
        """What each token does for the score in any text, in standard deviations."""
        return None

    def arrange(self, drafts: Drafts, bias: Tensor) -> Tensor:  # [rows, length] -> the same
        """Puts in what independent draws cannot, such as the order of a phrase."""
        return bias
